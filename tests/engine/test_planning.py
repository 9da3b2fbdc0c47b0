"""The arithmetic of a compaction: where it cuts, and how much it takes."""

from dataclasses import replace

from lcm_tui.core.messages import Message
from lcm_tui.core.meter import Meter
from lcm_tui.core.settings import Settings
from lcm_tui.engine import steering
from lcm_tui.engine.compaction import planning
from lcm_tui.engine.compaction.draft import Draft
from lcm_tui.engine.compaction.folding import fold_leaves, roll, spans
from lcm_tui.engine.driver import _max_tokens
from lcm_tui.engine.prompt.assembly import build_request, row_text, their_summary
from lcm_tui.engine.recorded import record_compaction, record_edits
from lcm_tui.engine.replay import Replay
from lcm_tui.engine.summarize.protocol import Written
from tests.support.sessions import call, human, reply, session_with, turns


def draft_of(store, messages, summarizer=None, **settings):
    return Draft(session_with(store, messages, **settings).view(), "compaction", summarizer)


def test_a_long_run_is_cut_into_even_leaves_between_exchanges(store):
    draft = draft_of(store, turns(24), window=8000)
    cut = spans(draft, draft.messages)
    sizes = [draft.cost(span) for span in cut]
    assert [entry for span in cut for entry in span] == draft.messages and not any(span[-1].calls for span in cut)
    assert len(cut) > 3 and draft.budget.leaf / 2 < min(sizes[:-1]) and max(sizes) <= draft.budget.leaf


def test_rolling_takes_a_single_message_but_leaves_a_single_summary(store):
    draft = draft_of(store, [reply("word " * 500), *turns(1)])
    roll(draft, draft.context[:1])
    [summary] = draft.summaries
    roll(draft, [summary])
    assert draft.summaries == [summary]


def test_a_call_that_awaits_its_result_stays_with_what_came_since(store):
    draft = draft_of(store, [*turns(2), call("open"), Message.of("user", "A notice.", "injected"), human("Well?")])
    assert planning.old_messages(draft, 0)[-1].position == 8


def test_pressure_condenses_no_more_than_it_must(store, monkeypatch):
    monkeypatch.setattr(planning, "_shrink", lambda draft, old: None)

    class Wordy:
        model = ""

        def write(self, brief):
            return Written("word " * 150, "model")

    draft = draft_of(store, turns(12), Wordy(), words=False)
    for start in range(0, 44, 4):
        fold_leaves(draft, [entry for entry in draft.messages if entry.position <= start + 4])
        if start == 4:
            draft.fold(draft.summaries)  # So that there are two rows to choose from.
    fold_leaves(draft, draft.messages[:-1])
    draft.change(settings=replace(draft.layout.settings, window=(draft.size - 20) * 4 // 3))
    planning._squeeze(draft)
    assert draft.size <= draft.budget.limit and len(draft.summaries) > 1


def test_a_retrieved_message_is_estimated_on_the_high_side(store):
    draft = draft_of(store, [human("Go."), call("a", "write", content='    print("the total is", total)\n' * 800)])
    entry = draft.messages[1]
    assert draft.retrieved_size(entry) >= draft.quote_size(entry.position, "pin")


def test_text_that_the_provider_has_not_counted_leaves_less_room_for_the_reply():
    settings = Settings(window=8000)
    counted, uncounted = (Meter(5900, 5900, pending=pending) for pending in (0, 2000))
    assert (_max_tokens(settings, counted, False), _max_tokens(settings, uncounted, False)) == (2000, 1300)


def test_only_another_agents_own_summary_is_shown_as_it_sent_it(store):
    session = session_with(store, turns(8), "recorded")
    record_compaction(session, 4, "Theirs.")
    steering.commit(session, steering.plan_compaction(session, span=(5, 16)))
    view = session.view()
    assert [their_summary(view.layout, summary) for summary in view.summaries] == ["Theirs.", None]
    assert row_text(view, view.rows[0]) == "Theirs."


def test_a_replay_keeps_out_what_the_recorded_agent_never_sent(store):
    session = session_with(store, [human("Go."), reply("Hello."), human("An unsent draft.")], "recorded")
    record_edits(session, {3: None}, 1.0)
    replay = Replay.start(session.ledger)
    replay.run()
    assert "unsent" not in str(build_request(replay.session.view()))
