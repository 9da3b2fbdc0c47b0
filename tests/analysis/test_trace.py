import random
from contextlib import suppress

import pytest

from lcm_tui.analysis.trace import trace
from lcm_tui.core.errors import BadInput, OverBudget
from lcm_tui.core.messages import Message
from lcm_tui.engine import steering
from lcm_tui.engine.compaction.draft import Draft
from lcm_tui.engine.driver import Driver
from lcm_tui.engine.recorded import record_compaction, record_masks
from lcm_tui.engine.summarize.protocol import Written
from lcm_tui.present.audit import trace_json
from tests.support.sessions import call, filler, human, prompt_holds, reply, result, session_with, turns


def fold(session, text, count):
    draft = Draft(session.view(), "compaction")
    draft.put(summary := draft.make_summary(draft.context[:count], Written(text, "model")))
    session.apply(draft)
    return summary


def kinds(found):
    return [(moment.step, moment.kind) for moment in found.moments]


def test_a_rule_is_carried_dropped_and_pinned_back(store):
    session = session_with(
        store, [human("Hands off the lexer."), reply("OK."), human("Next."), reply("Done.")], words=False
    )
    leaf = fold(session, "Hands off the lexer.", 2)
    top = fold(session, "Some work.", 2)
    gone = trace(session.ledger, "off the lexer")
    expected = {"in_prompt": False, "first_step": 2, "left_at_step": 7, "covered_by": top.id}
    assert expected.items() <= trace_json(gone).items()
    assert (gone.carried_by, gone.covering, gone.departure.item) == ([leaf], [top, leaf], top)
    assert "condensed into" in gone.departure.words and not gone.came_back

    steering.pin(session, gone.source)
    back = trace(session.ledger, "off the lexer")
    assert kinds(back) == [(2, "appeared"), (6, "carried"), (7, "left"), (8, "returned")]
    assert back.intervals == [(2, 6), (8, 8)] and back.came_back and "pinned" in back.verdict
    assert trace(session.ledger, "off the lexer", 7) == gone


def test_the_source_is_the_first_appearance_and_the_message_to_pin_is_the_persons(store):
    session = session_with(store, [human("Hi."), reply("Shall I use tabs?"), human("Yes, use tabs.")])
    found = trace(session.ledger, "use tabs")
    assert (found.first_step, found.source.step, found.to_pin.position) == (3, 3, 3)


def test_a_text_that_first_appears_outside_the_messages_has_no_source(store):
    found = trace(session_with(store, [human("Yes, use tabs.")], system="We use tabs.").ledger, "use tabs")
    assert (found.first_step, found.source, found.to_pin.position) == (1, None, 1)


def test_a_path_that_the_audit_calls_kept_is_reworded_for_the_trace(store):
    session = session_with(store, [reply("I changed /srv/app/src/main.go."), human("Next.")])
    fold(session, "Work.\nChanged src/main.go.", 1)
    assert trace(session.ledger, "/srv/app/src/main.go").reworded == "Changed src/main.go."


def test_a_text_that_is_nowhere_offers_the_sessions_spelling(store):
    ledger = session_with(store, [human("Never  touch\nfoo.bar( here")]).ledger
    found = trace(ledger, "never touch foo.bar(")
    assert (found.in_prompt, found.first_step, found.left_at_step, found.covered_by) == (False, None, None, None)
    assert found.similar == "Never  touch\nfoo.bar("
    assert trace(ledger, "absent \ud800\0").similar == trace(ledger, "absent\0").similar == ""
    with pytest.raises(BadInput):
        trace(ledger, " ")


def test_the_middle_of_an_oversized_result_never_enters(store):
    padding = filler(random.Random(0), 3000)
    session = session_with(store, [call("a"), result("a", f"{padding}\nthe needle\n{padding}")], window=8000)
    found = trace(session.ledger, "the needle")
    assert kinds(found) == [(3, "withheld")] and not found.intervals and "never was" in found.verdict
    assert "is too large for the prompt" in found.moments[0].words


def test_another_agents_masks_and_encrypted_summaries(store):
    session = session_with(store, [human("alpha"), call("a"), result("a", "beta"), human("gamma")], "recorded")
    record_masks(session, ["a"])
    record_compaction(session, 4, None, kept=[4])
    assert "#3 was masked" in trace(session.ledger, "beta").departure.words
    assert "encrypted" in trace(session.ledger, "alpha").departure.words
    assert trace(session.ledger, "gamma").in_prompt


def test_thinking_leaves_with_its_epoch(store):
    thought = {"type": "thinking", "thinking": "a private idea", "signature": "x"}
    session = session_with(store, [human("Hi."), Message.of("assistant", [thought, {"type": "text", "text": "Hi."}])])
    session.configure(window=50_000)
    assert "thinking" in trace(session.ledger, "private idea").departure.words


@pytest.mark.parametrize("strategy", ["lcm", "flat", "mask", "verbatim", "retrieve", "truncate"])
def test_the_intervals_are_the_steps_whose_prompt_holds_the_text(store, strategy):
    rng = random.Random(strategy)
    session = session_with(store, [], window=4000, strategy=strategy, system="Be brief.")
    driver = Driver(session)
    for message in turns(14, result_words=250):
        if message.role == "assistant":
            driver.settle(wait=True)
        entry = session.append(message)
        if rng.random() < 0.3:
            some = session.ledger.entry(rng.randrange(1, entry.position + 1, 4))
            summaries = session.view().summaries
            actions = [(steering.pin, some), (steering.unpin, some), (steering.undo,), (steering.compact,)]
            action, *arguments = rng.choice(actions + [(steering.unfold, summary) for summary in summaries[:1]])
            with suppress(OverBudget):
                action(session, *arguments)
    views = [session.view(step) for step in range(1, session.ledger.head().step + 1)]
    departures = 0
    for text in ["Request 1:", "module_2.py", "def handler_0", "def handler_5", "Fixed handler_3", "Be brief"]:
        found = trace(session.ledger, text)
        held = [step for first, last in found.intervals for step in range(first, last + 1)]
        assert held == [view.step for view in views if prompt_holds(view, text)], text
        departures += found.departure is not None
    assert departures


def test_a_history_may_begin_with_a_tool_s_result(store):
    found = trace(session_with(store, [result("a", "the needle")], "recorded").ledger, "the needle")
    assert found.in_prompt and "#1" in found.moments[0].words


@pytest.mark.parametrize("summary", ["Renamed the <lcm_x> tag.", None])
@pytest.mark.parametrize("text", ["lcm_summary", "context engine", "encrypted", "<lcm_x>", "&lt;", "Renamed"])
def test_another_agents_summary_holds_what_it_sent_and_no_words_of_ours(store, summary, text):
    session = session_with(store, [human("Go on."), reply("OK.")], "recorded")
    record_compaction(session, 2, summary)
    assert trace(session.ledger, text).in_prompt == (text in (summary or ""))


def test_a_message_that_another_agent_kept_is_no_larger_for_it(store):
    session = session_with(store, [human("Hands off the lexer."), reply("OK.")], "recorded")
    [before] = [row.tokens for row in session.view().rows if row.source == session.ledger.entry(1)]
    record_compaction(session, 2, "Some work.", kept=[1])
    assert [row.tokens for row in session.view().rows if row.kind == "kept"] == [before]


def test_a_text_that_may_be_in_the_unsaved_part_of_the_prompt_is_unknown(store):
    session = session_with(store, [human("Hands off the lexer."), call("a"), result("a", "Use tabs.")], "recorded")
    session.record("usage", meter=session.ledger.head().meter.anchored(20_000, whole=False))
    record_compaction(session, 3, "Some work.")
    for text, step in [("Never push to main", None), ("Never push to main", 2), ("Use tabs.", None)]:
        found = trace(session.ledger, text, step)
        assert not found.in_prompt and not trace_json(found)["certain"] and found.verdict.startswith("Unknown")
    assert trace(session.ledger, "Hands off the lexer.").is_certain
    assert trace(session_with(store, [human("Hi.")], "recorded").ledger, "Never push to main").is_certain
