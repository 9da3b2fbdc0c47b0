"""Runs the compaction hook as an agent would."""

import json
import random
import subprocess
import sys
from contextlib import ExitStack, closing

from lcm_tui.clients.claude_code.install import INSTALL
from lcm_tui.engine import steering
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.engine.session import Session
from lcm_tui.engine.verify import verify
from lcm_tui.hooks import preparing, receipts
from lcm_tui.hooks.plan import Plan
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from lcm_tui.transcripts.importer import import_file
from tests.support.commands import PROGRAM

RULE = "Never touch the lexer."
PATIENT = "from lcm_tui.hooks import receipts; receipts.DEADLINE = 100"
"""So that a busy machine does not decide a test."""
_DYING = """
import itertools, os, sqlite3
connect, count = sqlite3.connect, itertools.count()
def watched(*arguments, **options):
    connection = connect(*arguments, **options)
    connection.set_trace_callback(lambda sql: next(count) == {moment} and os.kill(os.getpid(), 9))
    return connection
sqlite3.connect = watched"""
_GO_ON = "\n\nContinue the conversation from where it left off."
_LEAST_STATEMENTS = 150
"""That the hook runs for ten new turns."""


def claude_log(path, texts, padding=0):
    """Appends a turn for each text: the person's message, a tool call, its result, and a reply."""
    start = path.read_text().count("\n") if path.exists() else 0
    with path.open("a") as file:
        for turn, text in enumerate(texts):
            id, first = f"call_{start}_{turn}", start + 4 * turn
            use = {"type": "tool_use", "id": id, "name": "Edit", "input": {"file_path": f"/app/file_{first}.py"}}
            done = {"type": "tool_result", "tool_use_id": id, "content": f"{id} is done. " * (1 + padding // 20)}
            for number, content in enumerate([text, [use], [done], "Done."], first):
                role = "assistant" if number % 2 else "user"
                links = {"uuid": f"u{number}", "parentUuid": f"u{number - 1}" if number else None, "cwd": "/app"}
                file.write(json.dumps({"type": role, **links, "message": {"role": role, "content": content}}) + "\n")
    return path


def claude_compaction(path, summary):
    """Appends a compaction that keeps no message, with Claude Code's words around the summary."""
    number = path.read_text().count("\n")
    boundary = {"type": "system", "subtype": "compact_boundary", "parentUuid": None, "uuid": f"u{number}"}
    text = f"This session is being continued from a previous one.\n\nSummary:\n{summary}{_GO_ON}"
    row = {"type": "user", "isCompactSummary": True, "parentUuid": f"u{number}", "uuid": f"u{number + 1}"}
    with path.open("a") as file:
        file.write(json.dumps(boundary | {"logicalParentUuid": f"u{number - 1}"}) + "\n")
        file.write(json.dumps(row | {"message": {"role": "user", "content": text}}) + "\n")
    return path


def event(log, **more):
    return json.dumps({"hook_event_name": "SessionStart", "source": "compact", "transcript_path": str(log), **more})


def command(db, agent="claude-code", before=""):
    """`before` is Python to run in the hook's process first."""
    program = [sys.executable, "-c", f"{before}\nfrom lcm_tui.cli import main; main()"] if before else PROGRAM
    return [*program, "--db", str(db), "hook", agent]


def note_from(hook, given):
    """What the agent would add to its prompt."""
    done = subprocess.run(hook, input=given, capture_output=True, text=True, timeout=120, check=True)
    return json.loads(done.stdout)["hookSpecificOutput"]["additionalContext"] if done.stdout else ""


def kill_trial(folder, seed):
    db, log = folder / "lcm.db", claude_log(folder / "log.jsonl", ["Never touch the lexer."])
    with closing(Store(db)) as store:
        session = import_file(store, log).session
        claude_log(log, [f"Request {number}." for number in range(10)])
        dying = PATIENT + _DYING.format(moment=random.Random(seed).randrange(_LEAST_STATEMENTS))
        killed = subprocess.run(command(db, before=dying), input=event(log), capture_output=True, text=True)
        assert killed.returncode and not killed.stdout and verify(store) == []
        assert [receipt.error for receipt in receipts.recent(db)] == [receipts.STOPPED]
        note = note_from(command(db, before=PATIENT), event(log))
        assert "[#1] Never touch the lexer." in note and "[#41] Request 9." in note
        assert verify(store) == [] and [info.id for info in catalog.sessions(store)] == [session]


class PluginAgent:
    """Compacts as a plugin would."""

    def __init__(self, store, folder):
        self.store, self.log = store, claude_log(folder / "log.jsonl", [f"Fix the build. {RULE}"])

    def plan(self):
        with ExitStack() as cleanup:
            plan = preparing.plan_of(preparing.read(self.store.path, self.log, cleanup), INSTALL.wrapper)
        return json.loads(json.dumps(plan.to_json()))

    def compact(self, summary, condensed=""):
        return self.given(Plan.from_json(self.plan()).condensed(condensed).text(summary))

    def given(self, text):
        claude_compaction(self.log, text)
        claude_log(self.log, [f"Look at thing {self.log.stat().st_size}."])
        return text

    def view(self, store=None):
        store = store or self.store
        return view_at(catalog.find(store, import_file(store, self.log).session))

    def leaves(self, store=None):
        view = self.view(store)
        assert verify(view.ledger.store) == []
        return view.dag.below(view.summaries[0])

    def edit(self, summary, text):
        session = Session(self.view().ledger)
        assert steering.commit(session, steering.plan_edit(session, summary, text)).changed
