import json
import shutil
import subprocess
import sys
import time

import pytest

from lcm_tui.core.errors import Busy
from lcm_tui.core.settings import Settings
from lcm_tui.engine import steering
from lcm_tui.engine.replay import Replay
from lcm_tui.engine.search import finding
from lcm_tui.engine.session import Session
from lcm_tui.engine.verify import verify
from lcm_tui.store import catalog, search
from lcm_tui.store.database import Store
from lcm_tui.store.forget import forget, older_than, plan
from lcm_tui.transcripts.importer import import_file
from tests.support.format1 import FOLDER, prompt_hashes
from tests.support.sessions import human, replayed, reply, session_with, turns

SECRET = "zq7xkvw9hunter"


def on_disk(store):
    paths = [path for path in store.path.parent.rglob("*") if path.is_file()]
    # Another process reads them: closing a file would drop this process's SQLite locks on it.
    content = subprocess.run(["cat", *paths], capture_output=True, check=True).stdout
    return content + " ".join(map(str, paths)).encode()


def ids(infos):
    return {info.id for info in infos}


def imported(store, path, texts):
    roles = ["user", "assistant"] * len(texts)
    path.write_text("".join(json.dumps({"role": r, "content": t}) + "\n" for r, t in zip(roles, texts, strict=False)))
    return catalog.find(store, import_file(store, path).session)


def test_no_byte_of_a_forgotten_session_stays_in_any_file(store):
    kept = replayed(store, turns(20, seed=1))
    before = prompt_hashes(kept)
    doomed = session_with(store, [human(f"The password is {SECRET}."), *turns(10, seed=2)], system=SECRET)
    steering.compact(doomed, SECRET)
    doomed.record("state", key="password", value=SECRET, reason="")
    search.catch_up(store)
    doomed.append(human(f"Not indexed yet: {SECRET}."))
    packed = [
        store.value(f"SELECT {c} FROM {t} ORDER BY rowid DESC") for c, t in [("data", "layouts"), ("text", "summaries")]
    ]
    traces = [SECRET.encode()[3:10], doomed.id.encode(), *(blob[-24:] for blob in packed)]
    assert all(trace in on_disk(store) for trace in traces)
    assert ids(forget(store, [doomed.ledger]).sessions) == {doomed.id}
    assert not [trace for trace in traces if trace in on_disk(store)]
    assert prompt_hashes(kept) == before
    later = session_with(store, [human("a password of its own")])
    assert finding.find(later.ledger, "password", "words") == [1]
    assert finding.find(later.ledger, SECRET, "words") == []
    assert verify(store) == []


def test_forgetting_everything_empties_every_table(tmp_path):
    store = Store(shutil.copy(FOLDER / "store.db", tmp_path))
    search.catch_up(store)
    assert len(forget(store, older_than(store, float("inf"))).sessions) == 3
    tables = [name for (name,) in store.rows("SELECT name FROM sqlite_master WHERE type = 'table'")]
    left = {table for table in tables if store.value(f"SELECT count(*) FROM {table}")}
    assert left <= {"_sqlite_migrations", "sqlite_sequence", "words_config", "words_data"}
    assert b"schema.sql" not in on_disk(store) and b"backoff" not in on_disk(store)


def test_what_forks_and_replays_need_is_kept_and_they_are_named(store):
    source = session_with(store, turns(12))
    steering.compact(source)
    fork, replay = steering.fork(source.ledger), Replay.start(source.ledger, window=4000)
    replay.run()
    source.append(human(SECRET))
    session_with(store, [human("unrelated")])
    before = prompt_hashes(fork)
    assert ids(forget(store, [source.ledger]).kept_for) == {fork.id, replay.session.id}
    assert prompt_hashes(Session.open(store, fork.id)) == before
    assert SECRET.encode() not in on_disk(store)
    assert verify(store) == []


def test_with_derived_reaches_forks_of_forks_that_are_gone(store):
    source = session_with(store, [human(SECRET), reply("ok")])
    middle = steering.fork(source.ledger, 2)
    last = steering.fork(middle.ledger)
    assert ids(forget(store, [middle.ledger], with_derived=False).kept_for) == {source.id, last.id}
    forgetting = forget(store, [source.ledger], with_derived=True)
    assert (ids(forgetting.sessions), forgetting.kept_for) == ({source.id, last.id}, [])
    assert SECRET.encode() not in on_disk(store)


def test_with_derived_takes_a_copy_of_the_file_but_not_one_that_only_begins_alike(store, tmp_path):
    first = imported(store, tmp_path / "a.jsonl", ["hello", SECRET])
    alike = imported(store, tmp_path / "b.jsonl", ["hello", "something else"])
    copy = session_with(store, [*(o.message for o in first.originals()), human("more")], "recorded")
    assert ids(plan(store, [first]).kept_for) == {alike.id, copy.id}
    forgetting = forget(store, [first], with_derived=True)
    assert (ids(forgetting.sessions), ids(forgetting.kept_for)) == ({first.id, copy.id}, {alike.id})
    assert verify(store) == []


def test_parts_go_with_their_parent_and_keep_it_young(store):
    parent = session_with(store, [human("old")])
    cutoff = time.time() + 10
    parts = [Session.create(store, Settings(), parent=parent.id, relation=r) for r in ("subagent", "branch", "map")]
    assert [ledger.id for ledger in older_than(store, cutoff)] == [parent.id]
    parts[0].append(human("new"), time=cutoff + 1)
    assert older_than(store, cutoff) == []
    assert len(forget(store, [parent.ledger]).sessions) == 4
    assert catalog.sessions(store) == []


def test_those_that_share_no_message_but_other_content_are_named_too(store):
    source = session_with(store, [human("hello")], system=SECRET)
    empty_fork = steering.fork(source.ledger, 1)
    branch = Session.create(store, Settings(), parent=source.id, relation="branch")
    assert ids(plan(store, [source.ledger]).kept_for) == {empty_fork.id}
    assert ids(plan(store, [branch.ledger]).kept_for) == {source.id}


def test_a_session_that_another_process_drives_is_not_forgotten(store):
    idle, driven = session_with(store, [human("idle")]), session_with(store, [human("driven")])
    code = "import sys, filelock; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); print(flush=True); input()"
    command = [sys.executable, "-c", code, store.lock_path(driven.id)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(Busy, match=driven.id):
            forget(store, [idle.ledger, driven.ledger])
        holder.communicate(b"\n")
    assert len(catalog.sessions(store)) == 2
