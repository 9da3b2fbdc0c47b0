from lcm_tui.engine.recorded import record_compaction
from lcm_tui.engine.words import edits_at
from lcm_tui.store import catalog
from tests.support.app import NARROW, viewing
from tests.support.sessions import human, prompt_holds, replayed, reply, session_with, turns

OPENING = [human("Use [bold]tabs[/]. Never touch the schema."), reply("OK.")]


async def test_a_sentence_is_struck_another_pinned_a_rule_added_and_one_edit_undone(store):
    session = replayed(store, [*OPENING, *turns(12)])
    async with viewing(session, NARROW) as person:
        await person.press("w")
        await person.until_seeing("#1 kept Use [bold]tabs[/].")
        await person.press("s", "down", "p")
        assert "#1 struck Use [bold]tabs[/]. #1 pinned Never touch the schema." in person.sees("PointList")
        assert not prompt_holds(session.view(), "tabs")
        await person.press("a")
        await person.type("Ask first.")
        await person.press("enter")
        await person.until_seeing("added rule Ask first.")
        assert prompt_holds(session.view(), "Ask first.")
        await person.press("u", "escape")
        assert not prompt_holds(person.scene.view, "Ask first.") and person.scene.view.event.kind == "undo"


async def test_on_a_recorded_session_an_edit_is_for_the_note_and_makes_no_fork(store):
    session = session_with(store, [*OPENING, *turns(1)], "recorded")
    record_compaction(session, 6, "Never touch the schema.")
    async with viewing(session) as person:
        await person.press("w")
        await person.until_seeing("#1 left out Use [bold]tabs[/]. #1 in summary Never touch the schema.", "PointList")
        assert "edits reach the agent" in person.sees("#about")
        await person.press("p")
    assert [edit.mark for edit in edits_at(session.ledger)] == ["pinned"] and len(catalog.sessions(store)) == 1
