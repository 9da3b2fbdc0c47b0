import json
import os
import re
import sqlite3
import tracemalloc
from contextlib import closing

import pytest

from lcm_tui.agent import large_files
from lcm_tui.agent.large_files import describe_file
from lcm_tui.analysis.activity import files_at
from lcm_tui.core.errors import BadInput, NotFound
from lcm_tui.core.settings import Settings
from lcm_tui.core.tokens import text_tokens
from lcm_tui.engine import steering
from lcm_tui.engine.session import Session
from lcm_tui.store import files
from lcm_tui.store.database import Store
from tests.support.server import Server, in_order, tool
from tests.support.sessions import turns

TEXT = "".join(f"línea {number} 数据 🙂\r\n" for number in range(12_000))


@pytest.fixture
def session(store, folder):
    return Session.create(store, Settings(), folder=str(folder))


def shelve(session, path, data=None):
    if data is not None:
        path.write_bytes(data.encode())
    said = large_files.shelve(session, path, path.name, 2000)
    return re.search(r"file_\w+", said)[0], said


def read_back(ledger, id):
    pieces, offset = [], 0
    while True:
        page = describe_file([ledger], id, offset, 5000)
        assert text_tokens(page) <= 5000
        heading, text = page.split("\n", 1)
        pieces.append(text)
        if not (onward := re.search(r"Next: offset (\d+)", heading)):
            return "".join(pieces)
        offset = int(onward[1])


async def test_a_large_file_enters_the_prompt_as_an_id_that_every_summary_above_carries(make_agent, folder):
    (folder / "big.csv").write_text("city,people\n" + "Oslo,700000\n" * 5000)
    agent = make_agent()
    with Server(in_order(tool("read_file", path="big.csv"))) as server:
        await agent.turn("Look.")
    [history] = files_at(agent.session.ledger)
    [result] = server.calls[1].results
    assert history.newest.id in result and "5,000 rows of 2 columns" in result and len(result) < 400
    while not any(summary.depth > 1 for summary in agent.session.view().summaries):
        for message in turns(6):
            agent.session.append(message)
        steering.compact(agent.session)
    assert all(summary.files == (history.newest.id,) for summary in agent.session.view().path(3))


def test_a_later_edit_loses_nothing(session, folder):
    old, _ = shelve(session, folder / "a.txt", TEXT)
    step = session.ledger.head().step
    assert shelve(session, folder / "a.txt", TEXT)[0] == old
    new, said = shelve(session, folder / "a.txt", "changed")
    assert f"changed since it was {old}" in said and "has changed since" in describe_file([session.ledger], old, 0, 500)
    assert [version.id for version in files_at(session.ledger)[0].versions] == [old, new]
    fork = steering.fork(session.ledger, step).ledger
    (folder / "a.txt").unlink()
    assert read_back(fork, old) == TEXT
    with pytest.raises(NotFound):
        describe_file([fork], new, 0, 500)
    with pytest.raises(BadInput, match="offset"):
        describe_file([fork], old, 10**7, 500)


def test_above_the_limit_a_file_is_read_from_disk_until_it_changes(session, folder, store, monkeypatch):
    monkeypatch.setattr(large_files, "LARGEST_STORED", 1000)
    id, said = shelve(session, folder / "a.txt", TEXT)
    assert "only the path and hash" in said and not list(files.export_records(session.ledger))
    os.utime(folder / "a.txt", (1, 1))
    assert read_back(session.ledger, id) == TEXT
    (folder / "a.txt").write_bytes(TEXT.replace("línea 7 ", "línea 8 ").encode())
    assert "has changed since. Its content was not kept" in describe_file([session.ledger], id, 0, 500)


def test_memory_does_not_grow_with_a_file_that_is_not_stored(session, folder, monkeypatch):
    monkeypatch.setattr(large_files, "LARGEST_STORED", 1000)
    (folder / "a.json").write_text(json.dumps({"rows": [{"text": "x" * 10_000}] * 2000}))
    tracemalloc.start()
    _, said = shelve(session, folder / "a.json")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ".rows: array of 2000" in said and peak < 5_000_000


def test_a_file_that_holds_our_key_is_not_stored(session, folder, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key := "dummy-key-1234567890")
    _, said = shelve(session, folder / "env.log", f"key={key}\n{TEXT}")
    [version] = files.versions(session.ledger)
    assert not version.stored and key not in said + version.outline and not list(files.export_records(session.ledger))


def test_a_database_is_outlined_without_a_trace(session, folder):
    path = folder / "shop #1?.db"
    with closing(sqlite3.connect(path)) as db:
        db.executescript("""PRAGMA journal_mode = WAL; CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT);
            CREATE TABLE "odd "" name" (user INTEGER REFERENCES users); CREATE VIEW everyone AS SELECT name FROM users;
            INSERT INTO users VALUES (1, 'a'), (2, 'b');""")
        assert "users (2 rows)" in shelve(session, path)[1]
    before = path.read_bytes()
    assert shelve(session, path)[1].splitlines()[1:] == [
        "SQLite database: 3 tables.",
        "users (2 rows): id INTEGER key, name TEXT",
        'odd " name (0 rows): user INTEGER → users',
        "everyone (view): name TEXT",
    ]
    assert list(folder.iterdir()) == [path] and path.read_bytes() == before
    path.write_bytes(before[:60])
    assert "cannot be read" in shelve(session, path)[1]


def test_stored_files_are_exported_verified_and_forgotten(session, folder, store, tmp_path):
    shelve(session, folder / "a.txt", TEXT)
    [version], other = files.versions(session.ledger), Store(tmp_path / "other.db")
    for record in files.export_records(session.ledger):
        files.restore_record(other, json.loads(json.dumps(record)))
    assert files.read(other, version.sha256, 0, version.size) == TEXT.encode()
    files.forget_unused(other)
    files.forget_unused(store)
    assert files.read(other, version.sha256, 0, 10) == b"" and files.problems(store) == []
    store.execute("DELETE FROM file_chunks WHERE number = 1")
    assert files.problems(store) == [f"The content of {version.id} is missing or damaged."]
