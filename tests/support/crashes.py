"""Kills a writing process with SIGKILL at a seeded moment, then checks the store and carries the session on.

The moment is a share of the SQL statements that the work takes. With an even seed the process dies exactly there.
With an odd one it runs on until its parent's signal lands, which can be inside a commit.
"""

import asyncio
import json
import os
import random
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path
from unittest.mock import patch

from lcm_tui.core.settings import Settings
from lcm_tui.dialects import anthropic
from lcm_tui.dialects.dialect import Answer
from lcm_tui.engine import steering
from lcm_tui.engine.driver import Driver
from lcm_tui.engine.session import Session
from lcm_tui.engine.verify import verify
from lcm_tui.proxy.callers import Caller
from lcm_tui.proxy.directory import Options
from lcm_tui.proxy.recorder import Recorder
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from lcm_tui.transcripts.importer import import_file, original_chunks
from tests.support.sessions import human, session_with, turns
from tests.support.validity import assert_valid

KINDS = ("import", "append", "compaction", "proxy")
MESSAGES = list(turns(70, result_words=100))
_ROOT = Path(__file__).parents[2]


def trial(kind, folder, seed):
    moment = random.Random(f"{kind}{seed}").randrange(_statements(kind))
    _set_up(kind, folder)
    command = [sys.executable, "-m", "tests.support.crashes", kind, folder, str(moment), str(seed % 2)]
    with subprocess.Popen(command, cwd=_ROOT, stdout=subprocess.PIPE, text=True) as process:
        acknowledged = []
        for line in process.stdout:
            process.kill() if line == "now\n" else acknowledged.append(line.strip())
    assert process.returncode == -signal.SIGKILL
    with closing(Store(folder / "lcm.db")) as store:
        assert verify(store) == []
        _carry_on(kind, store, [id for id in acknowledged if id])
        assert verify(store) == []


def _set_up(kind, folder):
    lines = [json.dumps({"role": message.role, "content": message.content}) + "\n" for message in MESSAGES]
    (folder / "transcript.jsonl").write_text("".join(lines))
    with closing(Store(folder / "lcm.db")) as store:
        if kind == "append":
            Session.create(store, Settings())
        elif kind == "compaction":
            session_with(store, MESSAGES, window=4000)


def _converse(store, acknowledge, answered):
    """A managed client, which has had so many replies. Each is acknowledged before it is stored, as in the proxy."""
    faults, items = [], [{"role": message.role, "content": message.content} for message in MESSAGES]
    with closing(Recorder(store.path, Options(True, {"window": 4000}), faults.append)) as recorder:
        for at in range(1 + 2 * answered, len(MESSAGES), 2):
            arrival = recorder.arrive(
                anthropic, Caller.of({}), json.dumps({"messages": items[:at]}).encode(), ahead=False
            )
            call = arrival.result()
            assert asyncio.run(recorder.prepare(call)) and recorder.do(call, call.depart).result()
            recorder.finish(arrival, Answer(MESSAGES[at], None, "", "end_turn"), 0)
            acknowledge(at)
    assert not faults


def _work(kind, store, acknowledge, acknowledged=()):
    if kind == "proxy":
        _converse(store, acknowledge, min(len(acknowledged), len(MESSAGES) // 2 - 1))
        return
    if kind == "import":
        import_file(store, store.path.with_name("transcript.jsonl"))
        return
    session = Session.open(store, catalog.sessions(store)[0].id)
    if kind == "compaction":
        steering.compact(session)
        return
    for message in MESSAGES[session.ledger.head().position :]:
        acknowledge(session.append(message).id)


def _carry_on(kind, store, acknowledged):
    if kind == "append":
        stored = [entry.id for entry in catalog.find(store, catalog.sessions(store)[0].id).entries()]
        assert stored[: len(acknowledged)] == acknowledged and len(stored) <= len(acknowledged) + 1
    _work(kind, store, lambda id: None, acknowledged)
    [info] = catalog.sessions(store)
    ledger = catalog.find(store, info.id)
    assert [original.message for original in ledger.originals()] == MESSAGES
    if kind == "import":
        assert b"".join(original_chunks(ledger)) == store.path.with_name("transcript.jsonl").read_bytes()
    driver = Driver(steering.live_session(ledger))
    driver.session.append(human("Carry on."))
    driver.prepare()
    assert_valid(driver.begin_call().request)


def _watched_work(kind, folder, on_statement, acknowledge):
    """Without the statements that the word index runs inside others, which would outnumber the rest."""
    connect = sqlite3.connect

    def watched(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(lambda sql: sql.startswith("--") or on_statement())
        return connection

    with patch.object(sqlite3, "connect", watched), closing(Store(folder / "lcm.db")) as store:
        _work(kind, store, acknowledge)


@cache
def _statements(kind):
    seen = []
    with tempfile.TemporaryDirectory() as folder:
        _set_up(kind, Path(folder))
        _watched_work(kind, Path(folder), lambda: seen.append(1), lambda id: None)
    return len(seen)


def _victim(kind, folder, moment, races):
    countdown = iter(range(int(moment), -sys.maxsize, -1))

    def say(line):
        os.write(sys.stdout.fileno(), f"{line}\n".encode())

    def on_statement():
        if next(countdown) == 0:
            say("now") if int(races) else os.kill(os.getpid(), signal.SIGKILL)

    _watched_work(kind, Path(folder), on_statement, say)
    say("now")
    signal.pause()


if __name__ == "__main__":
    _victim(*sys.argv[1:])
