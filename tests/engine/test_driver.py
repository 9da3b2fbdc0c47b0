"""The control loop: background compaction, epochs and breakpoints."""

import threading
import time

import pytest

from lcm_tui.core.errors import Interrupted
from lcm_tui.core.messages import Message, Usage
from lcm_tui.core.meter import Meter
from lcm_tui.engine import background, steering
from lcm_tui.engine.compaction.strategies import STRATEGIES
from lcm_tui.engine.driver import Driver
from lcm_tui.engine.replay import Replay
from lcm_tui.engine.verify import verify
from tests.support.sessions import call, human, prompt_holds, reply, result, session_with, turns
from tests.support.summarizers import Model
from tests.support.validity import assert_valid

THOUGHT = {"type": "thinking", "thinking": "Let me see.", "signature": "sig"}


def until(condition):
    deadline = time.monotonic() + 30
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return value


def filled(store, share):
    """A live session whose prompt has just passed a share of its limit."""
    session = session_with(store, [], window=16_000)
    for message in turns(100):
        session.append(message)
        if message.origin == "human" and session.view().tokens > share * session.settings.limit:
            return session
    raise AssertionError("The session is too short.")


def slow_driver(session):
    model = Model()
    model.gate.clear()
    return Driver(session, model.summarizer(session)), model


def kinds(session):
    return [event.kind for event in session.ledger.find_events()[1:]]


def test_below_the_threshold_no_summarizer_is_called(store):
    driver, model = slow_driver(filled(store, 0.5))
    driver.prepare()
    assert (model.requests, kinds(driver.session), driver.is_compacting) == ([], [], False)


def test_calls_go_on_while_a_summary_is_written_and_it_lands_between_them(store):
    driver, model = slow_driver(session := filled(store, 0.7))
    for message in [reply("Meanwhile."), human("And this.")]:
        driver.prepare()
        driver.begin_call()
        session.append(message)
    assert driver.is_compacting and kinds(session) == []
    model.gate.set()
    until(lambda: not driver.is_compacting)
    assert kinds(session) == []
    driver.prepare()
    [event] = session.ledger.find_events("compaction")
    assert (event.data["trigger"], event.data["methods"]) == ("soft", ["model"])
    assert len(event.data["spent"]) == len(model.requests)
    assert prompt_holds(session.view(), "Meanwhile.") and verify(store) == []


def test_over_the_limit_a_call_waits_and_the_wait_can_be_stopped(store):
    driver, model = slow_driver(session := filled(store, 1))
    preparing = background.start(driver.prepare)
    until(lambda: model.requests)
    session.append(human("Typed meanwhile."))
    driver.interrupted.set()
    assert isinstance(preparing.exception(30), Interrupted)
    driver.interrupted.clear()
    model.gate.set()
    driver.prepare()
    assert kinds(session) == ["compaction"] and len(model.requests) == len(session.ledger.head().data["spent"])


def test_a_summary_of_a_prompt_that_has_changed_is_discarded_with_its_cost(store):
    driver, model = slow_driver(session := filled(store, 0.7))
    driver.prepare()
    steering.compact(session)
    model.gate.set()
    driver.finish()
    assert kinds(session) == ["compaction", "discarded"] and session.ledger.head().data["spent"]


@pytest.mark.parametrize("action", [steering.undo, lambda s: steering.unfold(s, s.view().summaries[0])])
def test_taking_a_summary_back_holds_soft_compaction_until_the_next_request(store, action):
    driver = Driver(session := filled(store, 0.7))
    driver.prepare()
    while session.view().summaries:
        action(session)
    for message in [call("c"), result("c", "ok"), reply("Done.")]:
        session.append(message)
        driver.prepare()
    assert kinds(session).count("compaction") == 1
    session.append(human("Next."))
    driver.prepare()
    assert kinds(session).count("compaction") == 2


def test_a_compaction_that_frees_nothing_says_so_once(store, monkeypatch):
    monkeypatch.setattr(STRATEGIES["lcm"], "shrink", lambda draft, old: None)
    driver = Driver(session := filled(store, 0.7))
    for _ in range(3):
        driver.prepare()
    assert kinds(session) == ["discarded"] and "freed too little" in session.ledger.head().data["reason"]


def test_an_epoch_inside_a_tool_loop_quotes_the_loop_as_text(store):
    session = session_with(store, [*turns(3), human("Go.")])
    session.append(Message.of("assistant", [THOUGHT, *call("c", path="a.py").content]))
    session.append(result("c", "the content"))
    driver = Driver(session)
    assert driver.begin_call().request["messages"][-2]["content"][0] == THOUGHT
    steering.compact(session)
    [turn] = driver.begin_call().request["messages"]
    assert {block["type"] for block in turn["content"]} == {"text"} and "the content" in turn["content"][-1]["text"]


@pytest.mark.parametrize("meanwhile", [steering.compact, lambda session: session.append(human("Also this."))])
def test_a_reply_to_a_prompt_that_has_changed_lends_it_neither_usage_nor_thinking(store, meanwhile):
    driver = Driver(session := filled(store, 0.5))
    usage = Usage(driver.begin_call().tokens * 2)
    meanwhile(session)
    before = session.view().tokens
    session.append(Message.of("assistant", [THOUGHT, *reply("Done.").content]), usage)
    assert session.view().tokens - before < 20 and session.ledger.calls()[0].usage == usage
    assert all(THOUGHT not in turn["content"] for turn in driver.begin_call().request["messages"])


def test_a_fork_of_a_transcript_goes_live_without_what_the_file_lacked(store):
    source = session_with(store, turns(3), "recorded", window=16_000)
    source.append(Message.of("assistant", [THOUGHT, *call("open").content]), Usage(40_000))
    driver = Driver(steering.live_session(source.ledger))
    assert driver.session.view().totals["unseen"] > 30_000
    driver.prepare()
    prepared = driver.begin_call()
    assert_valid(prepared.request)
    assert prepared.tokens < 5000 and "signature" not in str(prepared.request)
    assert (driver.session.layout.session_kind, source.layout.session_kind) == ("live", "recorded")


@pytest.mark.parametrize("session_kind", ["proxied", "managed"])
def test_a_fork_of_a_clients_session_goes_live_once_and_binds_thinking_again(store, session_kind):
    source = session_with(store, turns(2), session_kind, thinking_is_bound=False)
    driver = Driver(steering.live_session(source.ledger))
    driver.prepare()
    driver.prepare()
    assert driver.session.layout.session_kind == "live" and len(driver.ledger.find_events("epoch")) == 1
    driver.session.append(Message.of("assistant", [THOUGHT, *reply("Done.").content]))
    driver.session.append(human("Go on."))
    steering.pin(driver.session, driver.ledger.entry(1))
    assert "signature" not in str(driver.begin_call().request) and verify(store) == []


def test_a_lenient_calibration_is_not_carried_over_to_another_model(store):
    source = session_with(store, [], "recorded")
    source.record("call", meter=Meter(scale=0.7))
    source.append(human("word " * 1000))
    session = steering.live_session(source.ledger)
    session.configure(model="claude-sonnet-5-5")
    Driver(session).prepare()
    assert session.view().tokens == round(session.ledger.entry(1).tokens * 1.3)


def started(store, messages):
    return Replay.start(session_with(store, messages, "recorded").ledger, window=4000, strategy="truncate")


def test_a_watch_holds_a_replay_until_a_pin_saves_the_text(store):
    replay = started(store, [human("Never touch the schema."), *turns(12)])
    breakpoints, session = replay.driver.breakpoints, replay.session
    breakpoints.watches.append("touch the schema")
    running = background.start(replay.run)
    assert until(lambda: breakpoints.paused).watched == "touch the schema"
    steering.pin(session, session.ledger.entry(1))
    breakpoints.resume()
    running.result(30)
    assert all(prompt_holds(session.view(call.step), "touch the schema") for call in session.ledger.calls())
    assert replay.done and session.view().covering(1) and verify(store) == []


def test_a_replay_steps_from_a_compaction_to_the_next_call_and_survives_a_stop(store):
    replay = started(store, turns(12))
    breakpoints = replay.driver.breakpoints
    breakpoints.before_compaction = True
    running = background.start(replay.run)
    draft = until(lambda: breakpoints.paused).draft
    assert draft.after < draft.before and kinds(replay.session) == []
    breakpoints.before_compaction = False
    breakpoints.resume(step=True)
    assert until(lambda: breakpoints.paused).draft is None and kinds(replay.session) == ["compaction"]
    replay.driver.interrupted.set()
    assert isinstance(running.exception(30), Interrupted)
    replay.driver.interrupted.clear()
    replay.run()
    assert len(replay.session.ledger.calls()) == 24 and verify(store) == []


def test_a_breakpoint_set_during_a_batch_never_holds_the_stores_write_lock(store, monkeypatch):
    replay = started(store, turns(12))
    link, breakpoints = replay.session.link, replay.driver.breakpoints
    monkeypatch.setattr(replay.session, "link", lambda *a: setattr(breakpoints, "before_compaction", True) or link(*a))
    stop = threading.Timer(20, replay.driver.interrupted.set)
    stop.start()
    replay.advance(48)
    stop.cancel()
    assert replay.done and "compaction" in kinds(replay.session)
