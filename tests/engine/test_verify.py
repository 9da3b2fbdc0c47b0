import json
import shutil
import sqlite3
import threading
import zlib

import pytest

from lcm_tui.engine import steering
from lcm_tui.engine.compaction.draft import Draft
from lcm_tui.engine.verify import verify
from lcm_tui.store import search
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger
from tests.support.format1 import FOLDER
from tests.support.sessions import human, session_with, turns

LAST_CALL = "session = 1 AND step = (SELECT max(step) FROM events WHERE session = 1 AND kind = 'call')"


def relaid(data, change):
    return zlib.compress(json.dumps(json.loads(zlib.decompress(data)) | json.loads(change)).encode())


@pytest.mark.parametrize(
    ("tampering", "problem"),
    [
        ("UPDATE messages SET text = CAST(replace(text, 'Reading', 'Writing') AS BLOB)", "does not match its id"),
        ("UPDATE messages SET text = CAST(text || ' more' AS BLOB) WHERE key = 2", "message #2 does not match"),
        ("UPDATE messages SET origin = 'human' WHERE key = 5", "message #5 does not match"),
        ("UPDATE messages SET shape = x'00' WHERE key = 3", "message #3 of session"),
        ("UPDATE messages SET tokens = tokens + 1 WHERE key = 3", "the meter is not the sum"),
        ("UPDATE messages SET text = 'not bytes' WHERE key = 3", "message #3 of session"),
        ("UPDATE messages SET results = results + 1 WHERE key = 2", "results of message #2 are wrong"),
        ("DELETE FROM messages WHERE key = 4", "its message is missing"),
        ("DELETE FROM events WHERE session = 1 AND step = 7", "jumps"),
        ("DELETE FROM events WHERE session = 2", "sessions have no events"),
        ("DELETE FROM sessions WHERE key = 2", "events belong to no session"),
        ("UPDATE summaries SET text = packed('Nothing happened.')", "do not match its id"),
        ("UPDATE summaries SET last = last - 1", "do not match its id"),
        ("UPDATE summaries SET source_tokens = source_tokens + 1", "the size of the sources of"),
        ("UPDATE session_summaries SET source_tokens = 5", "the size of the sources of"),
        ("UPDATE sessions SET truth = 'recorded' WHERE key = 1", "listed as recorded, but its ledger is not"),
        ("UPDATE sessions SET truth = 'other'", "not a valid SessionKind"),
        ("UPDATE messages SET text = x'ff00' WHERE key = 3", "message #3 of session"),
        ("UPDATE summaries SET depth = 7", "the depth of"),
        ("UPDATE summaries SET text = x'00'", "is unreadable"),
        ("DELETE FROM summaries", "summaries are missing"),
        ("DELETE FROM session_summaries", "a summary that the session had not made"),
        ("DELETE FROM layouts WHERE key = 2", "a layout of session"),
        ("""UPDATE layouts SET data = relaid(data, '{"quotes": []}')""", "message #1 has left the prompt"),
        ("""UPDATE layouts SET data = relaid(data, '{"as_text_from": 1}')""", "not the request that was sent"),
        (f"UPDATE events SET data = json_set(data, '$.hash', 'x') WHERE {LAST_CALL}", "not the request that was sent"),
        (f"UPDATE events SET surplus = 3001 - base WHERE {LAST_CALL}", "3,001 tokens is over the limit of 3,000"),
        ("UPDATE events SET data = '{' WHERE step = 5", "cannot be read"),
        ("INSERT INTO words (words, rowid, text) VALUES ('delete', 2, 'Understood.')", "word index"),
        ("UPDATE original_chunks SET data = substr(data, 1, 20)", "imported from is stored incomplete"),
        ("DELETE FROM original_chunks", "imported from is stored incomplete"),
        ("UPDATE file_chunks SET data = packed('other')", "The content of file_"),
    ],
)
def test_a_tampered_store_fails(tmp_path, tampering, problem):
    store = Store(shutil.copy(FOLDER / "store.db", tmp_path))
    search.catch_up(store)
    with sqlite3.connect(store.path) as db:
        db.create_function("packed", 1, lambda text: zlib.compress(text.encode()))
        db.create_function("relaid", 2, relaid)
        db.execute(tampering)
    problems = verify(store)
    assert any(problem in line for line in problems), problems
    assert not any("\n" in line for line in problems)


@pytest.mark.parametrize("table", ["summaries", "session_summaries"])
def test_a_changed_size_is_found_in_a_new_store_too(store, table):
    steering.compact(session_with(store, turns(8)))
    store.execute(f"UPDATE {table} SET source_tokens = 5")
    assert any("the size of the sources of" in line for line in verify(store))


def test_a_summary_that_parts_a_call_from_its_result_fails(store):
    session = session_with(store, [human("long " * 500), *turns(2)])
    draft = Draft(session.view(), "compaction")
    assert draft.fold(draft.context[:3])
    session.apply(draft)
    assert verify(store) == [f"Session {session.id}, step 11: a summary parts a call from its result after message #3."]


def test_verify_sees_one_moment_while_another_thread_writes(store):
    session = session_with(store, turns(2))
    reports = []

    def progress(done, total):
        reports.append((done, total))
        writer = threading.Thread(target=lambda: [session.append(human(f"more {n}")) for n in range(3)])
        writer.start()
        writer.join()

    assert verify(store, progress) == verify(store) == []
    assert reports == sorted(reports) and [done == total for done, total in reports[-2:]] == [False, True]
    assert reports[0] == (9, 14) and session.ledger.head().position == 8 + 3 * len(reports)


def test_checking_every_call_reads_each_message_a_few_times(tmp_path, monkeypatch):
    store, reads, read = Store(shutil.copy(FOLDER / "store.db", tmp_path)), [], Ledger.message
    monkeypatch.setattr(Ledger, "message", lambda ledger, entry: reads.append(entry) or read(ledger, entry))
    assert verify(store) == []
    assert len(reads) < 4 * store.value("SELECT count(*) FROM messages")
