from lcm_tui.core.messages import Message
from lcm_tui.engine import steering
from lcm_tui.engine.recorded import record_compaction
from lcm_tui.present.changes import itemized, last_change
from tests.support.sessions import human, replayed, session_with, turns


def test_a_pin_that_lowers_the_prompt_names_the_thinking_that_went(store):
    thought = [{"type": "thinking", "thinking": "Hmm. " * 2000, "signature": "s"}, {"type": "text", "text": "Done."}]
    recorded = session_with(store, [human("Keep amounts in cents. " * 20), human("Go on")], "recorded")
    record_compaction(recorded, 1, "Something about money.")
    recorded.append(Message.of("assistant", thought))
    fork = steering.fork(recorded.ledger)
    outcome = steering.pin(fork, fork.ledger.entry(1))
    thinking, pin = last_change(fork.ledger)
    assert thinking.what.startswith("earlier thinking") and pin.what == "pinned #1"
    assert pin.tokens > 0 > thinking.tokens + pin.tokens == outcome.after - outcome.before


def test_the_items_of_every_compaction_add_up_to_it(store):
    session = replayed(store, turns(30))
    for event in session.ledger.find_events("compaction"):
        items = itemized(session.view(event.step - 1), session.view(event.step))
        assert sum(item.tokens for item in items) == event.data["after"] - event.data["before"]
        assert items[0].what.endswith("messages folded")
