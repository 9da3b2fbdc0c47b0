"""Compaction gets under the limit in a bounded number of calls, whatever the history and the summarizer."""

import random
from itertools import pairwise
from types import SimpleNamespace

import pytest

from lcm_tui.core.errors import OverBudget
from lcm_tui.core.messages import Message, Usage, content_text
from lcm_tui.core.tokens import text_tokens
from lcm_tui.engine import steering
from lcm_tui.engine.compaction.draft import Draft
from lcm_tui.engine.driver import Driver
from lcm_tui.engine.prompt.assembly import build_request
from lcm_tui.engine.summarize.protocol import Brief, Written
from lcm_tui.engine.verify import verify
from lcm_tui.llm.replies import ModelError, PromptTooLong, Reply
from tests.support.sessions import call, filler, human, replayed, reply, result, session_with, turns
from tests.support.summarizers import SUMMARY, Model, said
from tests.support.untidy import IMAGE
from tests.support.validity import assert_valid, request_tokens

TASK = "Fix the retries, and never touch db/schema.sql."
WINDOW = 16_000


def text(words):
    return filler(random.Random(words), words)


def rounds(count, words):
    return [message for n in range(count) for message in (call(f"c{n}", path=f"{n}.py"), result(f"c{n}", text(words)))]


def parallel(count, words):
    halves = [[message.content[0] for message in rounds(count, words)[side::2]] for side in (0, 1)]
    return [Message.of("assistant", halves[0]), Message.of("user", halves[1])]


def sent(driver):
    driver.prepare()
    request = driver.begin_call().request
    assert_valid(request)
    assert request_tokens(request) <= driver.session.settings.limit
    return request


HISTORIES = {
    "200 exchanges": lambda: [human(TASK), *rounds(200, 100)],
    "a tail larger than the window": lambda: [human(TASK), *rounds(6, 1500), call("x", text=text(20_000))],
    "a result of 2 MB": lambda: [human(TASK), *rounds(1, 320_000)],
    "sixteen results of 70 kB": lambda: [human(TASK), *parallel(16, 11_000)],
    "300 small results at once": lambda: [human(TASK), *parallel(300, 30)],
    "five windows": lambda: [*turns(110), human(TASK)],
}


@pytest.mark.parametrize("name", HISTORIES)
@pytest.mark.parametrize("session_kind", ["live", "recorded"])
def test_a_resumed_session_ends_in_a_fitting_request(store, name, session_kind):
    session = steering.live_session(session_with(store, HISTORIES[name](), session_kind, window=WINDOW).ledger)
    model = Model()
    request = sent(Driver(session, model.summarizer(session)))
    assert TASK in [block.get("text") for turn in request["messages"] for block in turn["content"]]
    assert len(model.requests) <= 25
    assert all(text_tokens(prompt) * 1.4 + most <= WINDOW for prompt, most in model.requests)


FAILURES = {
    "the reply was empty": lambda prompt: said(" "),
    "only thinking": lambda prompt: Reply([{"type": "thinking", "thinking": "hm"}], "end_turn", Usage(1)),
    "echoed": said,
    "echoed the request": lambda prompt: said("Fixed.\n</lcm_history>"),
    "cut off": lambda prompt: said("Goal and", "max_tokens"),
    "refused": lambda prompt: said("No.", "refusal"),
    "too long": lambda prompt: said(prompt.split("lcm_history>")[1][:-8]),
    "529": lambda prompt: ModelError("The server is overloaded (529)."),
    "prompt is too long": lambda prompt: PromptTooLong("The prompt is too long."),
}


@pytest.mark.parametrize("cause", FAILURES)
def test_a_failure_is_never_stored_as_a_summary_and_can_be_redone(store, cause, monkeypatch):
    session, model = session_with(store, turns(30), window=WINDOW), Model(FAILURES[cause])
    sent(Driver(session, model.summarizer(session)))
    summaries, [event] = session.view().summaries, session.ledger.find_events("compaction")
    assert all(summary.is_fallback and cause in summary.failures[0] for summary in summaries)
    assert (event.data["trigger"], event.data["methods"]) == ("hard", ["offline"]) and event.data["failures"]
    assert len(model.requests) <= (1 if cause == "529" else 2 * len(event.data["summaries"]))
    monkeypatch.setattr("lcm_tui.engine.summarize.escalation._complete", lambda _, *call: Model()(*call))
    assert steering.commit(session, steering.plan_redo(session, summarizer="another")).changed
    assert {(summary.method, summary.text) for summary in session.view().summaries} == {("model", SUMMARY)}


def test_a_summary_that_would_not_shrink_the_prompt_gives_way_to_a_pointer_that_says_so(store):
    draft = Draft(session_with(store, turns(2)).view(), "compaction")
    verbose = SimpleNamespace(write=lambda brief: Written(text(2000), "model", usage=(Usage(1),)))
    assert draft.fold(draft.context[:4], summarizer=verbose)
    [summary] = draft.summaries
    assert (summary.method, summary.failures) == ("pointer", ("model: it was no shorter than its sources",))


def test_bullets_come_second_at_half_the_length(store):
    session = session_with(store, turns(6), window=4000)
    model = Model(lambda prompt: said("- fixed" if "bullet points" in prompt else ""))
    sent(Driver(session, model.summarizer(session)))
    assert {(s.method, s.failures) for s in session.view().summaries} == {("bullets", ("model: the reply was empty",))}
    first, second = (int(prompt.split("at most ")[1].split()[0]) for prompt, _ in model.requests[:2])
    assert second == pytest.approx(first / 2, abs=1)


@pytest.mark.parametrize("content", ["HEAD " + "x y " * 40_000 + "TAIL", [IMAGE] * 30], ids=["text", "images"])
def test_a_request_too_large_to_fit_shows_its_ends_and_id(store, content):
    session = session_with(store, [*turns(2), human(content)], window=WINDOW)
    shown = content_text(sent(Driver(session))["messages"][-1]["content"])
    assert session.ledger.entry(9).id in shown
    assert isinstance(content, list) or ("HEAD" in shown and shown.endswith("TAIL"))
    assert "head and tail" in session.ledger.find_events("compaction")[-1].data["warnings"][0]


def test_fixed_parts_over_the_limit_are_refused_with_the_numbers(store):
    with pytest.raises(OverBudget, match=r"leaves 1,500 for the prompt.*alone take \d,\d{3}"):
        session_with(store, [], window=2000, system=text(2000))


def test_a_servers_refusal_recalibrates_and_compacts(store):
    driver = Driver(session_with(store, [*turns(8), human(TASK)], window=WINDOW))
    estimate = request_tokens(sent(driver))
    driver.overflowed("prompt is too long", estimate * 3, WINDOW)
    assert request_tokens(sent(driver)) * 3 <= driver.session.settings.limit


def test_a_pin_and_the_newest_request_outlast_compactions(store):
    session = session_with(store, [human("Rule: use tabs."), *turns(3), human(TASK)], window=6000)
    steering.pin(session, session.ledger.entry(1))
    steering.pin(session, session.ledger.entry(4))
    driver = Driver(session)
    for message in rounds(30, 300):
        if message.role == "assistant":
            sent(driver)
        session.append(message)
    texts = [block.get("text", "") for block in sent(driver)["messages"][0]["content"]]
    assert len(session.ledger.find_events("compaction")) >= 5
    assert "Rule: use tabs." in texts and TASK in texts
    assert any(session.ledger.message(session.ledger.entry(4)).text in text for text in texts)


def test_every_span_over_parallel_calls_leaves_a_valid_request(store):
    calls, results = parallel(2, 200)
    split = [Message.of("user", [block]) for block in results.content]
    source = session_with(store, [human(text(200)), calls, split[0], human(TASK), split[1], reply(text(200)), calls])
    for first in range(1, 8):
        for last in range(first, 8):
            session = steering.fork(source.ledger)
            if not isinstance(plan := steering.plan_compaction(session, span=(first, last)), steering.Outcome):
                steering.commit(session, plan)
            session.append(results)
            assert not [s for s in session.view().summaries if {s.first - 1, s.last} & {2, 3, 4, 7}]
            assert_valid(build_request(session.view()))
    assert verify(store) == []


def test_the_prefix_is_stable_between_compactions_and_each_frees_much(store):
    session = replayed(store, turns(200, result_words=100), WINDOW)
    views = [session.view(call.step) for call in session.ledger.calls()[::7]]
    for earlier, later in pairwise(views):
        if earlier.layout.step == later.layout.step:
            prefix = build_request(earlier)["messages"]
            assert build_request(later)["messages"][: len(prefix)] == prefix
    compactions = session.ledger.find_events("compaction")
    assert 5 <= len(compactions) <= 30
    assert all(event.data["after"] < 0.75 * event.data["before"] for event in compactions)


def test_a_summarizer_with_a_smaller_window_is_asked_again_with_less(store):
    def answer(prompt):
        return PromptTooLong("The prompt is too long.") if text_tokens(prompt) > 5500 else said(SUMMARY)

    session = session_with(store, turns(40), window=WINDOW)
    brief = Brief(list(session.ledger.originals()), 300)
    written = Model(answer).summarizer(session).write(brief)
    assert (written.text, written.failures) == (SUMMARY, ("model: The prompt is too long.",))
