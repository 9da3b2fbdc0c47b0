"""What appending a message does besides storing it."""

import pytest

from lcm_tui.core.messages import Usage
from lcm_tui.store import catalog
from tests.support.sessions import call, human, prompt_holds, reply, result, session_with


@pytest.mark.parametrize(
    ("session_kind", "is_whole"),
    [("live", False), ("simulated", False), ("managed", True), ("proxied", True), ("recorded", True)],
)
def test_a_large_result_arrives_as_a_reference_unless_another_agent_asked_for_it(store, session_kind, is_whole):
    output = "\n".join(f"line {number} of the log" for number in range(400))
    session = session_with(store, [human("Go."), call("a"), result("a", output)], session_kind, window=8000)
    view = session.view()
    assert prompt_holds(view, output) == is_whole
    assert prompt_holds(view, f"Stored whole as {session.ledger.entry(3).id}") != is_whole


def test_the_first_request_stays_the_title(store):
    session = session_with(store, [human("Fix the parser."), reply("Done."), human("Thanks.")])
    assert catalog.info(session.ledger).title == "Fix the parser."


@pytest.mark.parametrize(("times", "has_unseen"), [(1.9, False), (2.1, True)])
def test_a_count_of_over_twice_a_logged_request_includes_text_that_it_lacks(store, times, has_unseen):
    session = session_with(store, [human("word " * 1000)], "recorded")
    estimate = session.record("call", request="req_1").meter.base
    session.append(reply("Done."), Usage(int(estimate * times)))
    assert bool(session.ledger.head().meter.unseen) == has_unseen
