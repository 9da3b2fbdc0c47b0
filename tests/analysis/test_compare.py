from dataclasses import replace
from itertools import pairwise

import pytest

from lcm_tui.analysis.compare import compare
from lcm_tui.analysis.diff import diff
from lcm_tui.core.errors import BadInput, Interrupted
from lcm_tui.core.messages import Usage
from lcm_tui.engine.compaction.strategies import STRATEGIES
from lcm_tui.engine.recorded import record_compaction
from lcm_tui.engine.session import Session
from lcm_tui.engine.verify import verify
from lcm_tui.store import catalog
from tests.analysis.test_carry import revisiting
from tests.support.costs import PREAMBLE, Work
from tests.support.costs import source as source_code
from tests.support.sessions import human, reply, session_with
from tests.support.transcripts import imported


@pytest.fixture
def source(store):
    return session_with(store, revisiting(24), "recorded").ledger


def test_the_index_carries_what_truncation_loses(store, source):
    lcm, truncate = compare(source, ["lcm", "truncate"], [8000])
    assert lcm.carry > truncate.carry == 0
    assert lcm.words == lcm.words_kept == 24 > truncate.words_kept > 0
    assert lcm.summarizer_tokens > truncate.summarizer_tokens == 0
    replay = Session.open(store, truncate.session)
    assert truncate.curve == tuple(call.estimated for call in replay.ledger.calls())
    assert replay.view(truncate.missed[0].step).event.kind == "call"
    assert truncate.missed[0].name == "handler_0"


def test_the_recorded_row_is_the_session_itself_with_its_own_usage(store):
    session = session_with(store, [human("Never edit the schema. Add an export.")], "recorded")
    for text, usage in [("Added.", Usage(1000, 10)), ("Tested.", Usage(3000, 10, 1000))]:
        session.record("call", model="claude-sonnet-4-5")
        session.append(reply(text), usage)
    record_compaction(session, 2, "The user said: Add an export.")
    lcm, recorded = compare(session.ledger, ["lcm", "recorded"])
    assert (recorded.session, recorded.curve, recorded.compactions) == (session.id, (1000, 3000), 1)
    assert (recorded.words_kept, recorded.instructions_kept, lcm.words_kept, lcm.instructions_kept) == (1, 0, 2, 1)
    assert recorded.cacheable == 0.25
    assert recorded.cost == pytest.approx((3000 * 3 + 1000 * 0.3 + 20 * 15) / 1e6)


@pytest.fixture
def logged(store, tmp_path):
    work = Work(for_an_hour=True)
    for number in range(6):
        work.tool("Read", source_code(f"part{number}", 100), file_path="cart.py")
        work.time += 4000
        work.turn(miss=True)
    return imported(store, work.save(tmp_path / "log.jsonl"))[1]


def test_a_replay_that_never_compacts_costs_what_the_session_did(logged):
    replay, recorded = compare(logged, ["lcm", "recorded"])
    assert (replay.cost, replay.mean_tokens) == pytest.approx((recorded.cost, recorded.mean_tokens), rel=0.01)
    assert "20,000 tokens of system prompt and tools" in replay.note and "too small" not in replay.note


def test_a_window_too_small_for_the_unsaved_prompt_is_the_room_for_the_history(store, logged):
    [run] = compare(logged, ["lcm"], [8000])
    assert run.window == 8000 and run.compactions and "room for the history" in run.note
    assert PREAMBLE <= min(run.curve) <= run.peak_tokens <= PREAMBLE + 6000
    assert not verify(store)


@pytest.mark.parametrize("strategy", ["retrieve", "mask"])
def test_the_cacheable_share_is_that_of_the_whole_prompts(store, source, strategy):
    [run] = compare(source, [strategy], [4000])
    replay = Session.open(store, run.session)
    views = [replay.view(call.step) for call in replay.ledger.calls()]
    cached = sum(diff(before, after).cached_tokens for before, after in pairwise(views))
    assert run.cacheable == pytest.approx(cached / sum(run.curve), abs=0.001)


def test_a_replay_in_another_process_gives_the_same_row(source, monkeypatch):
    monkeypatch.setattr("lcm_tui.analysis.compare._WORTH_A_PROCESS", 1)
    here, there = (
        compare(source, ["retrieve", "flat", "recorded", "mask"], [4000], may_spawn=may) for may in (False, True)
    )
    assert [replace(run, session="") for run in there] == [replace(run, session="") for run in here]


def test_without_compaction_all_but_the_new_text_is_cacheable(source):
    small, large = compare(source, ["lcm"], [8000, 100_000])
    assert large.compactions == 0 < small.compactions
    assert large.cacheable == sum(large.curve[:-1]) / sum(large.curve) > small.cacheable


def test_cost_is_unknown_until_a_priced_model_is_named(source):
    assert compare(source, ["lcm"])[0].cost is None
    [run] = compare(source, ["lcm"], model="claude-sonnet-4-5")
    assert 0.3 < run.cost / sum(run.curve) * 1e6 < 3


def test_progress_runs_to_the_end_and_can_stop_the_work(source):
    seen, rows = [], []
    runs = compare(source, progress=lambda _, done, total: seen.append(done / total), on_run=rows.append)
    assert [run.strategy for run in runs] == [*STRATEGIES, "recorded"]
    assert (rows, seen, seen[-1]) == (runs, sorted(seen), 1)

    def stop(*_):
        raise Interrupted("Stopped.")

    with pytest.raises(Interrupted):
        compare(source, progress=stop)


@pytest.mark.parametrize("arguments", [(["lcm", "nope"], []), (["lcm"], [8000, 5])])
def test_a_bad_choice_is_refused_before_any_replay(store, source, arguments):
    with pytest.raises(BadInput):
        compare(source, *arguments)
    assert len(catalog.sessions(store)) == 1


def test_an_empty_session_compares(store):
    [run] = compare(session_with(store, []).ledger, ["lcm"])
    assert (run.carry, run.mean_tokens, run.curve) == (None, 0, ())
