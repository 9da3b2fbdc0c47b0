"""The hook itself. Whatever goes wrong, the agent gets nothing, soon, with a status of 0."""

import json
import os
import queue
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import NoReturn

from lcm_tui.core.errors import BadInput, LcmError
from lcm_tui.core.strings import one_line
from lcm_tui.hooks import faults

_LARGE_LOG = 5_000_000


def run(agent: str, store: Path) -> NoReturn:
    """Reads the agent's event on stdin, and writes the note to stdout. Ends the process."""
    job = _Job(agent, store)
    # In a thread, since no signal would interrupt a wait for the store's lock, and Windows has no alarm.
    threading.Thread(target=job.work, daemon=True).start()
    try:
        outcome = job.outcome.get(timeout=faults.DEADLINE)
    except queue.Empty:
        is_large = _import_later(job.log, store)
        remedy = " The log is large, so it is stored in the background for next time." if is_large else ""
        outcome = LcmError(f"It gave up after {faults.DEADLINE} seconds.{remedy}")
    if isinstance(outcome, str):
        try:
            _answer(outcome)
        except OSError as error:
            outcome = LcmError(f"The agent did not take it: {error.strerror}.")
    if isinstance(outcome, Exception):
        cause = str(outcome) if isinstance(outcome, LcmError) else f"{type(outcome).__name__}: {outcome}"
        faults.record(store, faults.Fault(time.time(), job.log, one_line(cause, 600)))
        with suppress(OSError):
            print(f"lcm-tui added no note. {one_line(cause, 600)}", file=sys.stderr, flush=True)
    elif job.log:
        faults.clear(store, job.log)
    os._exit(0)  # A write that is under way is one transaction, so none of it stays.


class _Job:
    def __init__(self, agent: str, store: Path) -> None:
        self._agent = agent
        self._store = store
        self.log = ""
        self.outcome: queue.Queue[str | Exception] = queue.Queue()

    def work(self) -> None:
        try:
            self.outcome.put(self._note())
        except Exception as error:
            self.outcome.put(error)

    def _note(self) -> str:
        try:
            event = json.loads(sys.stdin.buffer.read())
        except ValueError:
            raise BadInput("The agent's event was not JSON.") from None
        # A sub-agent's event names its parent's log, whose words were never meant for it.
        if isinstance(event, dict) and (event.get("agent_id") or event.get("source", "compact") != "compact"):
            return ""
        if not isinstance(event, dict) or not isinstance(log := event.get("transcript_path"), str) or not log:
            raise BadInput("The agent named no log; it may be set to keep none.")
        self.log = log
        faults.expect(self._store, log)

        from lcm_tui.analysis.note import note_of
        from lcm_tui.store import catalog
        from lcm_tui.store.database import Store
        from lcm_tui.transcripts.importer import import_file

        with closing(Store(self._store)) as store:
            ledger = catalog.find(store, import_file(store, log).session)
            # Claude Code logs the compaction only after its hooks have run, so all that the log holds is leaving.
            return note_of(ledger, everything=self._agent == "claude-code").text


def _import_later(log: str, store: Path) -> bool:
    """An import is all or nothing, so without this a very large log would miss the deadline at every compaction."""
    with suppress(OSError, ValueError):
        if os.path.getsize(log) >= _LARGE_LOG:
            command = [sys.executable, "-P", "-m", "lcm_tui", "--db", str(store), "import", "--", log]
            nowhere = subprocess.DEVNULL
            subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True)
            return True
    return False


def _answer(note: str) -> None:
    if note:
        output = {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": note}}
        print(json.dumps(output), flush=True)
