import pytest

from lcm_tui.engine import steering
from lcm_tui.engine.prompt.assembly import build_request
from tests.support.app import viewing
from tests.support.sessions import human, prompt_holds, session_with, turns


async def test_compact_reports_before_and_after_and_undo_takes_it_back(store):
    session = session_with(store, turns(8), window=16_000)
    before = session.view()
    async with viewing(session) as person:
        await person.press("c")
        after = session.view()
        assert after.tokens < before.tokens and person.scene.view.step == after.step
        assert f"{before.tokens:,} → {after.tokens:,} tokens" in person.toasts
        await person.press("u", "u")
        assert build_request(session.view()) == build_request(before)
        assert "Nothing to undo" in person.toasts and "then undone" in person.sees("#chat")


async def test_a_message_is_dropped_or_reworded_and_its_original_stays(store):
    session = session_with(store, turns(2), window=16_000)
    async with viewing(session) as person:
        await person.press("home", "down", "down", "X", "escape")
        assert prompt_holds(session.view(), "def handler_0():")
        await person.press("X", "enter")
        assert not prompt_holds(session.view(), "def handler_0():") and "dropped" in person.sees("#chat")
        await person.press("u", "home", "e")
        person.screen.query_one("TextArea").text = "Look at the parser."
        await person.press("ctrl+s")
        assert prompt_holds(session.view(), "def handler_0():") and prompt_holds(session.view(), "Look at the parser.")
        assert "Request 0" in session.ledger.message(session.ledger.entry(1)).text


async def test_nothing_to_compact_says_why(store):
    async with viewing(session_with(store, [human("Hello")])) as person:
        await person.press("c")
        assert "Nothing to compact" in person.toasts


async def test_a_range_is_previewed_then_cancelled_or_edited_and_accepted(store):
    session = session_with(store, turns(8), window=16_000)
    async with viewing(session) as person:
        await person.press("home", "down", "v", "down", "down", "down", "down", "c")
        await person.type("handler_1")
        await person.press("enter")
        assert "#2–7" in person.sees() and "wording, not meaning" in person.sees()
        await person.press("escape")
        assert not session.view().summaries
        await person.press("C", "enter", "e")
        person.screen.query_one("TextArea").text = "I changed src/invented_file.py."
        await person.press("ctrl+s")
        assert "in none of its messages" in person.sees()
        await person.press("enter")
        [summary] = session.view().summaries
        assert (summary.first, summary.last, summary.text) == (2, 7, "I changed src/invented_file.py.")
        assert "#2–7" in person.sees("#dag")


async def test_a_rewrite_shows_a_diff_and_makes_ancestors_stale_until_they_are_redone(session):
    async with viewing(session) as person:
        await person.press("2", "enter", "e")
        person.screen.query_one("TextArea").text = "Something else."
        await person.press("ctrl+s")
        assert "+Something else." in person.sees()
        await person.press("enter")
        assert session.view().summaries[0].stale and "⚠ out of date" in person.sees("#dag")
        await person.press("R", "enter")
        assert not session.view().summaries[0].stale
        await person.press("r")
        await person.type("module_3")
        await person.press("enter", "enter")
        assert session.view().summaries[0].focus == "module_3"


async def test_unfolding_too_much_is_refused_with_the_numbers(session):
    async with viewing(session) as person:
        top = session.view().summaries[0]
        await person.press("2", "down", "x")
        assert top not in session.view().summaries
        for _ in range(12):
            await person.press("home" if person.scene.selection else "down")
            person.screen.state.select(session.view().summaries[0])
            await person.press("x")
            if "over the limit of 6,000" in person.toasts:
                break
        assert "over the limit of 6,000" in person.toasts and session.view().tokens <= 6000


async def test_pin_and_unpin(session):
    async with viewing(session) as person:
        await person.press("home", "down", "down", "p", "4")
        assert prompt_holds(session.view(), "def handler_0():") and "pinned #3" in person.sees("#prompt")
        await person.press("p")
        assert session.layout.pins == ()


async def test_settings_keep_what_was_typed_until_it_is_right(session):
    async with viewing(session) as person:
        await person.press(",")
        await person.type("12")
        await person.press("enter")
        assert "too small" in person.sees()
        await person.press("end", "k", "tab")
        await person.type("80")
        await person.press("enter")
        assert (session.settings.window, session.settings.threshold) == (12_000, 0.8)
        assert "/ 9k" in person.sees("BudgetBar")


async def test_steering_a_transcript_forks_it(store):
    session = session_with(store, turns(8), "recorded")
    before = session.ledger.head()
    async with viewing(session) as person:
        await person.press("c")
        await person.until(lambda: person.scene.view.summaries)
        assert person.screen.state.info.parent == session.id and session.ledger.head() == before


async def test_a_summary_that_has_been_replaced_is_not_offered_for_editing(store):
    session = session_with(store, turns(8), window=16_000)
    async with viewing(session) as person:
        await person.press("c", "u", "left", "e")
        assert "has been replaced since" in person.toasts and person.scene.view.summaries


async def test_a_marked_range_is_cut_to_the_step_that_is_shown(session):
    async with viewing(session) as person:
        await person.press("end", "v", "up", "up", "left")
        assert person.scene.span == (238, 239)
        await person.press("[", "[")
        assert person.scene.span is None


@pytest.mark.parametrize("session_kind", ["simulated", "recorded"])
async def test_every_key_that_would_save_says_that_the_store_has_gone(store, session_kind):
    session = session_with(store, turns(8), session_kind)
    steering.compact(session)
    async with viewing(session) as person:
        screen = person.screen
        await person.press("1", "home")
        store.path.unlink()
        await person.until_seeing("nothing more is saved", "#status")
        for key in "cCuxerRpwfL,":
            await person.until(lambda: "deleted or moved" in person.toasts)
            person.app.clear_notifications()
            await person.press("comma" if key == "," else key)
            await person.until(lambda: "deleted or moved" in person.toasts)
            assert person.screen is screen
