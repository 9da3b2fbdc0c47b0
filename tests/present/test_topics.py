import pytest

from lcm_tui.engine.recorded import record_compaction
from lcm_tui.present.turns import topic
from tests.support.sessions import call, human, reply, result, session_with

WORK = [call("a", "edit_file", path="src/tax.py"), result("a", "ok")]


@pytest.mark.parametrize(
    ("messages", "text", "expected"),
    [
        ([human("go")], "## Goal\nSplit `main.ts` into modes.\n\n## Done", "Split main.ts into modes"),
        ([human("go")], "1. **Initial Request**: User asked to review the branch", "Review the branch"),
        ([human("ok. can you make the totals in a/b/cart.py add up?")], None, "Make the totals in cart.py add up?"),
        ([human("yes"), reply("I'll move the rounding into one place.")], None, "Move the rounding into one place"),
        ([human("請把結帳頁面的運費改成只收一次。謝謝")], None, "請把結帳頁面的運費改成只收一次。"),
        (WORK, None, "Changed tax.py"),
    ],
)  # fmt: skip
def test_a_summary_is_named_by_its_goal_or_else_by_what_was_asked_said_or_done(store, messages, text, expected):
    session = session_with(store, messages, "recorded")
    record_compaction(session, len(messages), text)
    view = session.view()
    assert topic(view.dag, view.summaries[0]) == expected


def test_a_rolling_summary_is_named_by_the_work_that_it_adds(store):
    asked = ["Find out why the checkout charges shipping twice", "Write the release notes for the spring version"]
    session = session_with(store, map(human, asked), "recorded")
    for last in (1, 2):
        record_compaction(session, last, f"## Goal\nFix the shipping\n{last}")
    view = session.view()
    assert [topic(view.dag, summary) for summary in view.path(1)] == [asked[1], "Fix the shipping"]
