import json

import pytest

from lcm_tui.core.events import Entry
from lcm_tui.core.messages import Message
from lcm_tui.core.summaries import Summary
from lcm_tui.engine.prompt.assembly import build_request
from lcm_tui.ui.keys import KEYS
from lcm_tui.ui.look.lines import style
from tests.support.app import NARROW, WIDE, viewing
from tests.support.sessions import call, human, reply, result, session_with


@pytest.mark.parametrize("size", [WIDE, (120, 30), NARROW])
async def test_enter_drills_from_the_top_summary_to_a_source_message(session, size):
    top = session.view().summaries[0]
    assert top.children
    async with viewing(session, size) as person:
        await person.press("2", "down")
        assert person.scene.selection == top
        while isinstance(person.scene.selection, Summary):
            above = person.scene.selection
            await person.press("enter")
            assert person.scene.selection == person.scene.view.dag.children(above)[0]
        await person.press("enter")
        assert "Request 0: look at module_0.py" in person.sees("#detail")
        assert f"inside the summary of #1–{top.last}" in person.sees("#detail")
        await person.press("2", "backspace")
        assert person.scene.selection == above


async def test_one_selection_drives_every_pane(session):
    view = session.view()
    async with viewing(session) as person:
        await person.press("home")
        assert person.scene.selection.position == 1
        assert f"#1–{view.path(1)[-1].last} " in person.sees("#dag") and "Request 0: look" in person.sees("#detail")
        await person.press("4")
        prompt = person.screen.panes.named["prompt"]
        assert view.rows[prompt.cursor].id == view.summaries[0].id
        await person.pilot.click("Icicle", offset=(12, 0))
        assert person.scene.selection == view.summaries[0]
        assert "┃ 1 you" in person.sees("#chat")
        await person.press("escape")
        assert person.scene.selection is None


async def test_search_jumps_to_each_hit_and_names_a_bad_pattern(session):
    async with viewing(session) as person:
        await person.press("/")
        await person.type("handler_7(")
        await person.until_seeing("1 message")
        await person.press("tab")
        assert "Bad regular expression" in person.sees()
        await person.press("escape", "/")
        await person.type("module_17.py")
        await person.press("enter")
        assert (person.scene.selection.position, person.scene.needle) == (69, "module_17.py")
        assert "Request 17" in person.sees("#detail")
        await person.press("n")
        assert person.scene.selection.position == 70
        await person.press("N", "y")
        assert person.app.clipboard.startswith("Request 17: look at module_17.py")


async def test_the_inspectors_show_the_step_that_is_chosen(session):
    step = session.ledger.steps_of_kind("compaction")[-1]
    data = session.ledger.event(step).data
    async with viewing(session) as person:
        await person.press("[", "d")
        assert person.scene.view.step == step
        assert f"{data['before']:,} → {data['after']:,} tokens" in person.sees("#diff")
        assert "cached prefix breaks" in person.sees("#diff")
        await person.press("m", "right", "right")
        assert f"From #{session.ledger.event(step).position} to #{person.scene.view.position}" in person.sees("#diff")
        await person.press("5")
        assert "Not due" in (cost := person.screen.panes.named["cost"].text) and "read_file" in cost
        await person.press("J", "y")
        assert json.loads(person.app.clipboard) == build_request(session.view(step + 2))
        await person.press("E", "up", "up")
        assert person.scene.view.step == step
        assert "compaction" in person.sees("#events")


async def test_a_finding_of_the_audit_leads_to_its_source(session):
    async with viewing(session) as person:
        await person.press("2", "down", "a")
        assert "This checks wording, not meaning." in person.sees("#loss")
        await person.press("enter")
        source, name = person.scene.selection, person.scene.needle
        assert isinstance(source, Entry) and name and name in session.ledger.message(source).text
        assert name in person.sees("#detail")


async def test_code_is_highlighted_in_both_themes(store):
    session = session_with(store, [human("Read it"), call("a", path="x.py"), result("a", "def f():\n    return 1")])
    async with viewing(session) as person:
        await person.press("D")
        detail = person.screen.panes.named["detail"]
        for dark in (True, False):
            colours = {s.text: s.style.color for y in range(8) for s in detail.render_line(y)}
            assert colours["def"] == style("purple", dark).color
            await person.press("T")


async def test_huge_messages_can_be_read_to_their_end(store):
    line = "x" * 1_000_000 + " needle " + "y" * 1_000_000 + " the end"
    session = session_with(store, [human("Go"), call("a", path="a.js"), result("a", line)])
    async with viewing(session) as person:
        await person.press("D")
        assert "What the model sees" in person.sees("#detail")
        await person.press("end")
        assert "the end" in person.sees("#detail")
        await person.press("/")
        await person.type("needle")
        await person.press("enter")
        assert "needle" in person.sees("#detail")


async def test_every_action_is_in_the_palette_and_the_help(session):
    async with viewing(session) as person:
        titles = {command.title for command in person.app.get_system_commands(person.screen)}
        await person.press("?")
        help = person.screen.query_one("TextView").text
        assert all(key.title in titles and (key.title in help or not key.keys) for key in KEYS)
        await person.press("escape", "ctrl+p")
        await person.type("The beginning")
        await person.until(lambda: person.screen.query_one("CommandList").option_count == 1)
        await person.press("enter")
        await person.until(lambda: hasattr(person.screen, "state") and person.scene.view.step == 1)


@pytest.mark.parametrize("size", [NARROW, (20, 6)])
async def test_an_empty_session_and_a_tiny_screen_survive_every_key(store, size):
    session = session_with(store, [], "simulated")
    async with viewing(session, size) as person:
        await person.press(*"12345DdJSEag", "escape", "1", "down", "enter", "end", "pageup")
        await person.press(*"[]{}xerRpvuyczm$Z2Z", "space", "left", "right")
        await person.pilot.resize_terminal(*WIDE)
        await person.settle()
        await person.press("2")
        await person.until_still()
        assert "No messages yet" in person.sees("#dag")
        assert session.ledger.head().step == 1


async def test_a_session_that_another_writer_grows_is_followed_unless_one_looks_at_the_past(store):
    session = session_with(store, [human("One"), reply("Two")])
    async with viewing(session) as person:
        session.append(human("Three"))
        await person.until_seeing("Three", "#chat")
        await person.press("left")
        session.append(Message.of("assistant", "Four"))
        await person.until_seeing("#2 of 4")
        assert "Three" not in person.sees("#chat")
