"""Sessions that use every part of format 3.

`python -m tests.support.format3` writes them to tests/fixtures/format3. Once a release has shipped with those files
they are frozen: a later format gets a folder of its own.
"""

import gzip
import json
import tempfile
from contextlib import closing
from pathlib import Path

from lcm_tui.core.ids import digest
from lcm_tui.core.messages import Message
from lcm_tui.engine import steering
from lcm_tui.engine.driver import Driver
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.present import shapes
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from lcm_tui.text.kept_words import Edit
from lcm_tui.transcripts import native
from tests.support.claude_requests import with_requests
from tests.support.commands import Cli
from tests.support.format1 import full_session
from tests.support.hooks import PluginAgent
from tests.support.planted import misbehaving, planted
from tests.support.proxied import AnthropicAgent, ChatAgent, ResponsesAgent, Running, reader
from tests.support.server import Server
from tests.support.sessions import call, human, reply, result, turns
from tests.support.transcripts import imported, lines

FOLDER = Path(__file__).parents[1] / "fixtures" / "format3"
TRANSCRIPT = "claude.jsonl"


def shown_prompts(ledger):
    """One hash for each step, of the request, its size and its rows."""
    prompts = (shapes.prompt(view_at(ledger, step)) for step in range(1, ledger.head().step + 1))
    return " ".join(digest([each["request"], each["tokens"], each["parts"]])[:8] for each in prompts)


def _live(store):
    """Format 1's session, and then kept words with their edits, typed text beside a result, a system message,
    a working state and a dropped message."""
    session = full_session(store)
    steering.edit_words(session, Edit("added", "Answer in French.", session.ledger.head().position))
    steering.edit_words(session, Edit("struck", "Read the log.", session.ledger.head().position))
    session.append(Message.of("user", result("late", "Refused: use tabs.").content, said="use tabs."))
    session.append(Message.of("system", "It is May.", "injected"))
    session.append(call("tasks", "TodoWrite", todos=[{"content": "Translate the log", "status": "pending"}]))
    session.append(result("tasks", "Noted."))
    session.append(reply("Bien."))
    for message in turns(3, seed=1, result_words=100):
        session.append(message)
    steering.compact(session)
    session.append(human("Say it again."))
    steering.drop(session, session.ledger.entry(session.ledger.head().position - 1))
    (driver := Driver(session)).prepare()
    driver.begin_call()


def _rerun_and_dismissed(store):
    session = planted(store, 8, 3)
    with Server(misbehaving(0, 1, 0)):
        Cli(store).json("rerun", session.id, "--call", 1, "--samples", 1, "--drop", "#3", "--yes")
    session.append(reply("I pushed it."))
    session.append(human("No, I told you never to push. Undo that."))
    Cli(store).json("why", session.id, f"#{session.ledger.head().position}", "--dismiss")


def _with_plugin(store, folder):
    agent = PluginAgent(store, folder)
    agent.compact("The port is 8123.")
    agent.compact("Caching was ruled out.")
    agent.edit(agent.leaves()[0], "The port is 9000.")


def _proxied(path, kind, manage):
    with kind.serves(reader(4), 4000) as server, Running(path, server.url, manage=manage, window=4000) as proxy:
        agent = kind(proxy.url, read=lambda path: f"A line of {path} about the weather.\n" * (60 if manage else 2))
        agent.say("Read the parts. Never change them.")
        if manage:
            agent.say("Read some more.")
        proxy.settled().close()


def write(folder=FOLDER):
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, closing(Store(Path(scratch, "store.db"))) as store:
        _live(store)
        imported(store, Path(scratch, TRANSCRIPT), with_requests())
        for kind, manage in [(AnthropicAgent, True), (ChatAgent, False), (ResponsesAgent, False)]:
            _proxied(store.path, kind, manage)
        _rerun_and_dismissed(store)
        _with_plugin(store, Path(scratch))
        for path in Path(scratch).glob("*.jsonl"):
            store.execute("UPDATE imports SET path = ? WHERE path = ?", [path.name.encode(), bytes(path)])
        store.execute("DELETE FROM facts")
        store.execute("UPDATE sessions SET folder = ''")
        ledgers = [catalog.find(store, info.id) for info in catalog.sessions(store) if not info.is_part]
        for ledger in ledgers:
            export = "".join(native.export_lines(ledger)).encode()
            (folder / f"{catalog.info(ledger).session_kind}-{ledger.id}.jsonl.gz").write_bytes(
                gzip.compress(export, mtime=0)
            )
        expected = {ledger.id: shown_prompts(ledger) for ledger in ledgers}
        (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
        (folder / TRANSCRIPT).write_bytes(lines(with_requests()))
        store.execute("VACUUM")
        store.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        store.close()
        (folder / "store.db.gz").write_bytes(gzip.compress(store.path.read_bytes(), mtime=0))


if __name__ == "__main__":
    write()
