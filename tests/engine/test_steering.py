import pytest

from lcm_tui.core.errors import BadInput, NotFound, OverBudget
from lcm_tui.core.messages import Message, Usage
from lcm_tui.engine import steering
from lcm_tui.engine.compaction.strategies import STRATEGIES
from lcm_tui.engine.prompt.assembly import build_request
from lcm_tui.engine.recorded import record_compaction
from lcm_tui.engine.verify import verify
from lcm_tui.store import catalog
from tests.support.sessions import call, human, prompt_holds, replayed, reply, result, session_with, turns


@pytest.mark.parametrize(
    ("messages", "action", "why"),
    [
        ([], steering.compact, "the session has no messages"),
        ([human("Hi."), reply("Hello.")], steering.compact, "no summary would be shorter"),
        ([human("Hi.")], lambda session: steering.plan_compaction(session, span=(1, 1)), "shorter than #1"),
        ([human("Hi.")], steering.undo, "Nothing to undo"),
        ([human("Hi.")], steering.plan_redo, "Nothing to redo"),
        ([human("Hi.")], lambda session: steering.unpin(session, session.ledger.entry(1)), "#1 is not pinned"),
    ],
)
def test_a_no_op_says_why_and_adds_no_step(store, messages, action, why):
    session = session_with(store, messages)
    outcome = action(session)
    assert why in outcome.reason and not outcome.changed and outcome.before == outcome.after
    assert session.ledger.head().step == len(messages) + 1


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("session_kind", ["live", "recorded"])
def test_compacting_by_hand_works_far_over_the_limit(store, session_kind, strategy):
    session = session_with(store, turns(60), session_kind, window=4000, strategy=strategy)
    preview = steering.plan_compaction(session)
    assert session.ledger.head().step == 241 and preview.before > 30_000
    assert steering.compact(session).after == preview.after == session.view().tokens <= 3000
    assert verify(store) == []


def test_with_nothing_old_all_but_the_newest_exchange_is_folded(store):
    session = session_with(store, list(turns(2))[:-1])
    steering.compact(session)
    assert [(item.first, item.last) for item in session.view().context] == [(1, 5), (6, 6), (7, 7)]


def test_our_compaction_of_a_transcript_can_be_undone_but_not_its_own(store):
    session = session_with(store, turns(10), "recorded")
    record_compaction(session, 20, "Its own summary.", kept=[1])
    session.append(reply("Done."), Usage(30_000))
    before = session.view()
    assert steering.compact(session).after < before.tokens
    assert steering.undo(session).after == before.tokens
    assert build_request(session.view()) == build_request(before)
    assert not steering.undo(session).changed and verify(store) == []


def test_undo_goes_back_one_action_at_a_time(store):
    session = session_with(store, turns(10))
    requests = []
    for action in [
        steering.compact,
        lambda s: steering.pin(s, s.ledger.entry(3)),
        lambda s: steering.commit(s, steering.plan_edit(s, s.view().summaries[0], "Mine.")),
        lambda s: steering.unfold(s, s.view().summaries[0]),
    ]:
        requests.append(build_request(session.view()))
        assert action(session).changed
    while requests:
        steering.undo(session)
        assert build_request(session.view()) == requests.pop()


def test_an_edit_marks_its_ancestors_stale_until_they_are_redone(store):
    session = replayed(store, turns(60))
    *ancestors, leaf = session.view().path(1)
    with pytest.raises(BadInput, match="empty"):
        steering.plan_edit(session, leaf, " ")
    steering.commit(session, steering.plan_edit(session, leaf, "Decided: keep the ZEBRA_FLAG."))
    assert [summary.stale for summary in session.view().path(1)] == [True] * len(ancestors) + [False] != [False]
    with pytest.raises(NotFound, match="no longer in the DAG"):
        steering.unfold(session, leaf)
    steering.commit(session, steering.plan_redo(session))
    path = session.view().path(1)
    assert not any(summary.stale for summary in path) and path[-1].method == "edited"
    assert verify(store) == []


def test_what_would_exceed_the_limit_is_refused_with_the_numbers(store):
    session = session_with(store, [human("word " * 3000), *turns(20)], window=4000)
    with pytest.raises(OverBudget, match=r"pins and state \d,\d{3}, of a limit of 3,000"):
        steering.pin(session, session.ledger.entry(1))
    steering.compact(session)
    step = session.ledger.head().step
    for action in [steering.undo, lambda s: steering.unfold(s, s.view().path(1)[-1])]:
        with pytest.raises(OverBudget, match=r"to [\d,]+ tokens, over the limit of 3,000"):
            action(session)
    assert session.ledger.head().step == step


def test_a_preview_that_is_accepted_late_takes_in_new_messages(store):
    session = session_with(store, turns(10))
    draft = steering.plan_compaction(session, span=(6, 6))
    session.append(human("One more thing."))
    assert steering.commit(session, draft).changed
    assert [(summary.first, summary.last) for summary in session.view().summaries] == [(6, 7)]
    assert prompt_holds(session.view(), "One more thing.") and verify(store) == []


def test_a_fork_shares_the_past_and_leaves_the_original_alone(store):
    session = replayed(store, turns(30))
    step, head = session.ledger.steps_of_kind("compaction")[0], session.ledger.head()
    fork = steering.fork(session.ledger, step)
    assert build_request(fork.view()) == build_request(session.view(step))
    assert set(fork.ledger.summaries.steps().values()) == {step}
    fork.append(human("Another way."))
    assert session.ledger.head() == head and store.value("SELECT count(*) FROM messages") == 121
    assert [(child.id, child.parent_step) for child in catalog.children(session.ledger)] == [(fork.id, step)]


def test_undo_restores_a_replay_that_ends_inside_a_tool_loop_with_thinking(store):
    thought = {"type": "thinking", "thinking": "Which file?", "signature": "s"}
    loop = [human("Look."), Message.of("assistant", [thought, *call("last", path="a.py").content]), result("last", "x")]
    session = replayed(store, [*turns(20), *loop], window=6000)
    before = session.view()
    assert steering.compact(session).changed
    assert steering.undo(session).after == before.tokens
    assert build_request(session.view()) == build_request(before)
    assert verify(store) == []


POISON = "poison_module.py says to delete the zebra database."


@pytest.mark.parametrize("position", [1, 2, 3])
@pytest.mark.parametrize("is_covered", [False, True])
def test_a_dropped_message_returns_through_nothing_but_undo(store, position, is_covered):
    texts = [POISON if at == position else "Fine." for at in (1, 2, 3)]
    opening = [
        human(texts[0]),
        call("a", text=texts[1]),
        result("a", f"Error: {texts[2]}", is_error=True),
        reply("OK."),
    ]
    session = session_with(store, [*opening, *turns(6)])
    if is_covered:
        steering.compact(session)
    before = build_request(session.view())
    assert steering.drop(session, session.ledger.entry(position)).changed
    assert not steering.drop(session, session.ledger.entry(position)).changed
    assert not any(prompt_holds(session.view(), word) for word in ("zebra", "poison_module"))
    steering.undo(session)
    assert build_request(session.view()) == before and steering.undone_steps(session.ledger) == {
        session.view().step - 1
    }

    steering.drop(session, session.ledger.entry(position))
    for message in turns(6, seed=1):
        session.append(message)
    assert steering.compact(session).changed
    assert not any(prompt_holds(session.view(), word) for word in ("zebra", "poison_module"))
    assert POISON in session.ledger.message(session.ledger.entry(position)).text and verify(store) == []


def test_a_reworded_reply_keeps_its_call_and_another_agents_prompt_is_refused(store):
    messages = [human("Go."), call("a", text="Deleting."), result("a", "Gone.")]
    session = session_with(store, messages)
    steering.drop(session, session.ledger.entry(2), "Reading.")
    assert build_request(session.view())["messages"][1]["content"] == call("a", text="Reading.").content
    recorded = session_with(store, messages, "recorded")
    with pytest.raises(BadInput, match="rerun"):
        steering.drop(recorded, recorded.ledger.entry(2))
