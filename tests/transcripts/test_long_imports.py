"""An import in many transactions, and one that takes up where another process left off."""

import threading

import pytest
from msgspec.structs import asdict

from lcm_tui.engine.verify import verify
from lcm_tui.store import catalog, originals
from lcm_tui.store.database import Store
from lcm_tui.store.forget import forget
from lcm_tui.transcripts import mirror, writing
from lcm_tui.transcripts.importer import import_file
from tests.support import transcripts
from tests.support.transcripts import ClaudeLog, imported, lines, prompt, said, spy_on_lines, text


@pytest.fixture
def many_transactions(monkeypatch):
    monkeypatch.setattr(mirror, "_HOLD_SECONDS", -1)
    monkeypatch.setattr(mirror, "_PAUSE_SECONDS", 0)
    monkeypatch.setattr(writing, "_RECORDS_IN_A_PIECE", 1)


def contents(store):
    ledgers = [catalog.find(store, info.id) for info in catalog.sessions(store)]
    events = ([(each.kind, each.position, each.meter.tokens) for each in ledger.events()] for ledger in ledgers)
    return sorted(zip(map(said, ledgers), map(prompt, ledgers), events, strict=True))


@pytest.mark.parametrize("name", ["claude-code", "codex", "pi"])
def test_an_import_that_dies_shows_nothing_and_is_finished_by_the_next(tmp_path, name, request):
    path, whole = tmp_path / "s.jsonl", Store(tmp_path / "whole.db")
    imported(whole, path, transcripts.SAMPLES[name]())
    request.getfixturevalue("many_transactions")
    store = Store(tmp_path / "pieces.db")

    def die(done, total):
        if store.value("SELECT count(*) FROM placements") > 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        import_file(store, path, die)
    assert (catalog.sessions(store), originals.paths(store), verify(store)) == ([], {}, [])
    import_file(store, path)
    assert (contents(store), verify(store), originals.grown(store)) == (contents(whole), [], set())


def test_others_write_between_its_transactions_even_the_same_file(store, tmp_path, many_transactions):
    path, others = tmp_path / "s.jsonl", []
    path.write_bytes(lines(transcripts.claude_code()))

    def meanwhile(done, total):
        if not others and store.value("SELECT count(*) FROM placements"):
            thread = threading.Thread(target=lambda: others.append(import_file(Store(store.path, patience=0), path)))
            thread.start()
            thread.join()

    assert [import_file(store, path, meanwhile)] == others
    import_file(whole := Store(tmp_path / "whole.db"), path)
    assert contents(store) == contents(whole)


def test_forgetting_takes_what_an_unfinished_import_holds(store, tmp_path):
    _, other = imported(store, tmp_path / "other.jsonl", transcripts.pi())
    imported(store, tmp_path / "s.jsonl", transcripts.claude_code())
    store.execute("UPDATE imports SET is_unfinished = session != ?", [other.key])
    forget(store, [other])
    assert store.value("SELECT count(*) FROM messages") == 0


def claude_code_that_looks_back():
    log = transcripts.claude_code()
    log.user("Go on.")
    log.append(log[1])
    log.user("Back to the first turn.", parent=log[3]["uuid"])
    log.part("m9", text("Back."))
    return log


def codex_that_looks_back():
    log = transcripts.codex()
    rollback = {"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 2}}
    return [*log, log[3], *log[-4:], rollback, log[3]]


def pi_that_looks_back():
    again = {"type": "compaction", "id": "c2", "parentId": "e9", "summary": "Again.", "firstKeptEntryId": "e5"}
    return [*transcripts.pi(), again, transcripts.pi()[1] | {"id": "last", "parentId": "e2"}]


@pytest.mark.parametrize("sample", [claude_code_that_looks_back, codex_that_looks_back, pi_that_looks_back])
def test_reading_on_from_a_bookmark_gives_what_reading_from_the_start_does(tmp_path, sample):
    log, path = sample(), tmp_path / "s.jsonl"
    marked, plain = Store(tmp_path / "marked.db"), Store(tmp_path / "plain.db")
    for end in range(6, len(log) + 1):
        path.write_bytes(lines(log[:end]))
        plain.execute("DELETE FROM bookmarks")
        first, second = (asdict(import_file(store, path)) | {"session": ""} for store in (marked, plain))
        assert first == second
    assert contents(marked) == contents(plain) and originals.grown(marked) == {path}


def test_a_grown_log_is_read_from_its_last_compaction_and_its_finished_sub_agents_not_at_all(
    store, tmp_path, monkeypatch
):
    log, child, path = transcripts.claude_code(), ClaudeLog(), tmp_path / "s.jsonl"
    child.user("Look.", isSidechain=True)
    (tmp_path / "s" / "subagents").mkdir(parents=True)
    (tmp_path / "s" / "subagents" / "agent-a.jsonl").write_bytes(lines(child))
    imported(store, path, log)
    log.user("More.")
    parsed = spy_on_lines(monkeypatch)
    _, ledger = imported(store, path, log)
    assert b"".join(parsed) == lines(log[-4:]) and said(ledger)[-1] == ("human", "More.")


@pytest.mark.parametrize("heartbeat", [False, True])
def test_the_last_release_s_import_goes_on_unless_the_log_now_reads_differently(
    store, tmp_path, monkeypatch, heartbeat
):
    log, path = transcripts.pi(), tmp_path / "s.jsonl"
    log[1]["message"]["content"] = "[OpenClaw heartbeat poll]" if heartbeat else "Hello."
    with monkeypatch.context() as release:
        release.setattr(mirror, "READING", 2)
        release.setattr("lcm_tui.clients.authorship.is_notice", lambda text: False)
        _, old = imported(store, path, log)
    report, ledger = imported(store, path, [*log, {"type": "message", "message": {"role": "user", "content": "More."}}])
    assert (ledger.id != old.id, len(report.warnings), said(ledger)[-1][1]) == (heartbeat, heartbeat, "More.")
