"""What a client's hook or plugin runs. Whatever goes wrong, it gets nothing, soon, with a status of 0."""

import gc
import json
import os
import queue
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NoReturn

from lcm_tui.core.errors import BadInput, LcmError
from lcm_tui.core.strings import one_line
from lcm_tui.hooks import receipts
from lcm_tui.hooks.plan import Plan, listed
from lcm_tui.store.location import default_path

_LARGE_LOG = 5_000_000
_PLUGIN_LOG = "LCM_PLUGIN_LOG"
"""A plugin sets this variable to the log whose compactions it looks after, so that no note comes as well."""


def run(client: str, store: str | None = None) -> NoReturn:
    """Reads an event on stdin, and writes the answer to stdout. Ends the process."""
    gc.disable()  # The process lives for seconds at most, and an agent is waiting.
    job = _Job(client, Path(store or default_path()))
    # In a thread, since no signal would interrupt a wait for the store's lock, and Windows has no alarm.
    threading.Thread(target=job.work, daemon=True).start()
    try:
        outcome = job.outcome.get(timeout=receipts.DEADLINE)
    except queue.Empty:
        remedy = " The log is large, so it is stored in the background for next time." * job.import_later()
        outcome = LcmError(f"It gave up after {receipts.DEADLINE} seconds.{remedy}")
    try:
        if isinstance(outcome, Exception):
            raise outcome
        if outcome:
            print(json.dumps(outcome), flush=True)
    except Exception as error:
        cause = one_line(str(error) if isinstance(error, LcmError) else f"{type(error).__name__}: {error}", 600)
        job.record(error=cause + job.consolation)
        with suppress(OSError):
            print(f"lcm-tui: {cause}", file=sys.stderr, flush=True)
    with suppress(Exception):
        job.cleanup.close()
    os._exit(0)  # A write that is under way is one transaction, so none of it stays.


class _Job:
    def __init__(self, client: str, store: Path) -> None:
        self._store = store
        self._receipt = receipts.Receipt(time.time(), client)
        self.consolation = ""
        self.cleanup = ExitStack()
        self.outcome: queue.Queue[dict[str, Any] | Exception] = queue.Queue()

    def record(self, **fields: Any) -> None:
        self._receipt = self._receipt._replace(**fields)
        receipts.record(self._store, self._receipt)

    def import_later(self) -> bool:
        """Or else a log that is too large to be read in time would miss the deadline at every compaction."""
        import subprocess

        with suppress(OSError, ValueError):
            if os.path.getsize(log := self._receipt.log) >= _LARGE_LOG:
                command = [sys.executable, "-P", "-m", "lcm_tui", "--db", str(self._store), "import", "--", log]
                nowhere = subprocess.DEVNULL
                subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True)
                return True
        return False

    def work(self) -> None:
        try:
            try:
                event = dict(json.loads(sys.stdin.buffer.read()))
            except (ValueError, TypeError):
                raise BadInput("The agent's event was not JSON.") from None
            self.outcome.put(self._finish(event) if event.get("step") == "finish" else self._begin(event))
        except Exception as error:
            self.outcome.put(error)

    def _begin(self, event: dict[str, Any]) -> dict[str, Any]:
        is_plugin = event.get("step") == "prepare"
        name = event.get("session" if is_plugin else "transcript_path")
        # A sub-agent's event names its parent's log, whose words were never meant for it.
        is_for_others = event.get("agent_id") or event.get("source", "compact") != "compact"
        if not is_plugin and (is_for_others or (name and os.environ.get(_PLUGIN_LOG) == name)):
            return {}
        if not isinstance(name, str) or not name:
            raise BadInput("The agent named no log; it may be set to keep none.")
        self.record(log=name, error=receipts.STOPPED)  # So that even a hook that is killed leaves a receipt.

        from lcm_tui.analysis.note import MAX_CHARS
        from lcm_tui.clients import client_named
        from lcm_tui.clients.installing import INSTALL
        from lcm_tui.hooks import preparing

        if not (client := client_named(self._receipt.client)) or not (install := client.part(INSTALL)):
            raise BadInput(f"lcm-tui cannot be installed in {self._receipt.client}.")
        log = install.log_of(name)
        if event.get("last"):
            preparing.wait_for(log, event["last"])
        reading = preparing.read(self._store, log, self.cleanup)
        self._receipt = self._receipt._replace(log=str(log), session=reading.stored.id)
        if not is_plugin:
            note = reading.note(MAX_CHARS, everything=not install.logs_summary_first)
            added = listed("a note", note.state, len({sentence.position for sentence in note.words}))
            self.record(added=note.text and added.replace(",", " with", 1), chars=len(note.text), error="")
            output = {"hookEventName": "SessionStart", "additionalContext": note.text}
            return {"hookSpecificOutput": output} if note.text else {}
        plan = preparing.plan_of(reading, install.wrapper)
        answer = plan.to_json()
        self.record(added=plan.added, chars=len(answer["before"] + answer["after"]), error=receipts.AWAITED)
        if event.get("is_ahead"):
            receipts.withdraw(self._store, self._receipt)
        return answer | {"receipt": self._receipt}

    def _finish(self, event: dict[str, Any]) -> dict[str, Any]:
        self._receipt = receipts.Receipt(*event["plan"]["receipt"])
        self.consolation = " The prepared text was added as it was."
        plan = Plan.from_json(event["plan"]).condensed(event.get("condensed") or "")
        plan = plan.without_quotes_of(event.get("kept") or [])
        text = plan.text(event["summary"])
        error = "The model did not condense the oldest summaries, so they stay as they are." * bool(plan.to_condense)
        self.record(added=plan.added, chars=len(plan.text("")), error=error)
        return {"text": text}
