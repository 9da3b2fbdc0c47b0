"""Importing again, and following."""

import json
import queue
import random
import threading

import pytest

from lcm_tui.engine.prompt.assembly import build_request
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.engine.prompt.wording import Wording
from lcm_tui.engine.verify import verify
from lcm_tui.store import catalog, originals
from lcm_tui.store.database import Store
from lcm_tui.transcripts.importer import Follower, original_chunks
from tests.support import transcripts as samples
from tests.support.transcripts import (
    LINE_FORMATS,
    SAMPLES,
    ClaudeLog,
    encoded,
    imported,
    lines,
    said,
    spy_on_lines,
    text,
    use,
)


def talk(*texts):
    return [{"role": "user", "content": value, "timestamp": "2026-03-01T10:00:00Z"} for value in texts]


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def shown(store, follower):
    return [value for _, value in said(catalog.find(store, follower.session))]


def blocks(ledger):
    return sorted(json.dumps(block) for _, message in ledger.originals() for block in message.content)


@pytest.mark.parametrize("format", SAMPLES)
def test_importing_again_or_a_copy_adds_nothing(store, tmp_path, format):
    report, _ = imported(store, tmp_path / "a", encoded(SAMPLES[format]()))
    before = catalog.sessions(store)
    assert imported(store, tmp_path / "a")[0] == report
    assert imported(store, tmp_path / "copy", encoded(SAMPLES[format]()))[0] == report
    assert catalog.sessions(store) == before


@pytest.mark.parametrize("encode", [lines, lambda messages: json.dumps(messages, indent=1).encode()])
def test_a_grown_file_adds_what_is_new_and_keeps_real_repeats(store, tmp_path, encode):
    first, _ = imported(store, tmp_path / "a", encode(talk("ok", "ok")))
    second, ledger = imported(store, tmp_path / "moved", encode(talk(*["ok"] * 5)))
    assert second.session == first.session and said(ledger) == [("human", "ok")] * 5
    assert b"".join(original_chunks(ledger)) == encode(talk(*["ok"] * 5))


def test_a_half_written_line_is_imported_once_it_is_whole(store, tmp_path):
    data = lines(talk("one", "two"))
    first, ledger = imported(store, tmp_path / "a", data[:-9])
    assert "line 2," in first.warnings[0] and b"".join(original_chunks(ledger)) == data[:-9]
    second, ledger = imported(store, tmp_path / "a", data)
    assert (second.session, second.warnings, len(said(ledger))) == (first.session, [], 2)


def test_a_truncated_or_replaced_file_loses_nothing(store, tmp_path):
    whole, ledger = imported(store, tmp_path / "a", talk("one", "two", "three"))
    cut, _ = imported(store, tmp_path / "a", talk("one"))
    assert cut.session == whole.session and "shorter" in cut.warnings[0]
    other, replaced = imported(store, tmp_path / "a", talk("one", "deux"))
    assert other.session != whole.session and len(said(replaced)) == 2
    assert len(said(ledger)) == 3 and b"".join(original_chunks(ledger)) == lines(talk("one", "two", "three"))


def test_the_original_spans_chunks(store, tmp_path, monkeypatch):
    monkeypatch.setattr(originals, "CHUNK", 70_000)
    messages = talk(*(f"{number} " * 20_000 for number in range(6)))
    for count in (1, 2, 6):
        _, ledger = imported(store, tmp_path / "a", messages[:count])
    chunks = list(original_chunks(ledger))
    assert len(chunks) > 2 and b"".join(chunks) == lines(messages)


@pytest.mark.parametrize("format", LINE_FORMATS)
@pytest.mark.parametrize("seed", range(4))
def test_however_a_file_arrives_all_is_stored_once(store, tmp_path, format, seed):
    """Two followers and now and then an import take turns on a file that grows by odd amounts."""
    rng, data, path = random.Random(seed), encoded(SAMPLES[format]()), tmp_path / "live"
    _, whole = imported(Store(tmp_path / "whole.db"), tmp_path / "whole", data)
    followers = [Follower(store, path), Follower(store, path)]
    cuts = sorted(rng.sample(range(len(data)), 25))
    for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True):
        append(path, data[start:end])
        rng.choice(followers).poll()
        if followers[0].session and rng.random() < 0.2:
            imported(store, path)
    for follower in followers:
        follower.poll()
        ledger = catalog.find(store, follower.session)
        assert blocks(ledger) == blocks(whole)
        assert [call.usage and call.usage.prompt for call in ledger.calls()] == [
            call.usage and call.usage.prompt for call in whole.calls()
        ]
        assert b"".join(original_chunks(ledger)) == data
    assert verify(store) == []


def test_a_reply_that_arrives_in_parts_keeps_each_call_beside_its_result(store, tmp_path):
    log, path = ClaudeLog(), tmp_path / "live"
    log.user("Read both.")
    log.part("m1", {"type": "thinking", "thinking": "Two files.", "signature": "s"})
    first, second = log.part("m1", use("t1")), log.part("m1", use("t2"))
    log.result("t2", "second", parent=second)
    log.result("t1", "first", parent=first)
    log.part("m2", text("Done."))
    follower = Follower(store, path)
    for record in log:
        append(path, lines([record]))
        follower.poll()
    ledger = catalog.find(store, follower.session)
    assert shown(store, follower) == ["Read both.", "Two files.\nRead", "first", "Read", "second", "Done."]
    assert len(ledger.calls()) == 2 and Wording.no_result not in json.dumps(build_request(view_at(ledger)))


def test_going_back_to_an_earlier_turn_moves_on_to_a_branch(store, tmp_path):
    log, path = samples.claude_code(), tmp_path / "live"
    follower = Follower(store, path)
    append(path, lines(log[:13]))
    before = follower.poll()
    append(path, lines(log[13:]))
    assert follower.poll() != before and shown(store, follower)[-3:] == ["Fixed.", "Add a test instead.", "Added."]
    assert said(catalog.find(store, before))[-1] == ("agent", "Tried it.")
    assert imported(store, path)[0].session == follower.session


def test_following_survives_absence_truncation_and_replacement(store, tmp_path):
    path = tmp_path / "live"
    follower = Follower(store, path)
    assert follower.poll() is None and "no file" in follower.problem
    path.write_bytes(lines(talk("one", "two")))
    first = follower.poll()
    assert first and follower.poll() is None and not follower.problem
    for count in (0, 1, 3):
        path.write_bytes(lines(talk("one", "two", "three")[:count]))
        follower.poll()
    assert (follower.session, shown(store, follower)) == (first, ["one", "two", "three"])
    (tmp_path / "new").write_bytes(lines(talk("uno", "dos", "tres", "cuatro")))
    (tmp_path / "new").replace(path)
    assert follower.poll() not in (None, first) and len(shown(store, follower)) == 4
    assert len(said(catalog.find(store, first))) == 3


def test_following_parses_only_new_lines(store, tmp_path, monkeypatch):
    path = tmp_path / "live"
    path.write_bytes(lines(talk(*"abcdef")))
    follower = Follower(store, path)
    follower.poll()
    parsed = spy_on_lines(monkeypatch)
    append(path, lines(talk("g")))
    assert follower.poll() and parsed == [lines(talk("g"))]


def test_run_reports_changes_until_it_is_stopped(store, tmp_path):
    path, changes, stop = tmp_path / "live", queue.Queue(), threading.Event()
    path.write_bytes(lines(talk("one")))
    follower = Follower(store, path)
    thread = threading.Thread(target=follower.run, args=(stop, changes.put))
    thread.start()
    try:
        session = changes.get(timeout=30)
        append(path, lines(talk("two")))
        assert changes.get(timeout=30) == session and shown(store, follower) == ["one", "two"]
    finally:
        stop.set()
        thread.join(30)
    assert not thread.is_alive()
