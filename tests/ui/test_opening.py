import json
from pathlib import Path

from lcm_tui.core.session_kind import SessionKind
from lcm_tui.core.settings import Settings
from lcm_tui.engine.recorded import record_compaction
from lcm_tui.engine.session import Session
from lcm_tui.store import catalog
from lcm_tui.transcripts import samples
from lcm_tui.transcripts.importer import import_file
from lcm_tui.ui.app import Navigator
from tests.support.app import NARROW, using, viewing
from tests.support.hooks import PluginAgent
from tests.support.sessions import SHARED, call, needs_shared, reply, result, session_with, turns


def line(role, text):
    return json.dumps({"role": role, "content": text}) + "\n"


async def test_the_picker_filters_found_files_and_imports_only_the_one_opened(store):
    project = Path.home() / ".claude" / "projects" / "-shop"
    project.mkdir(parents=True)
    for name in ("apples", "pears"):
        record = {"type": "user", "uuid": name, "parentUuid": None, "sessionId": name, "cwd": "/shop"}
        message = {"role": "user", "content": f"Count the {name}"}
        (project / f"{name}.jsonl").write_text(json.dumps(record | {"message": message}) + "\n")
    async with using(store, Navigator.pick) as person:
        assert "Count the apples shop" in person.sees() and not catalog.sessions(store)
        person.screen.query_one("Input").value = "pears"
        person.screen.on_input_submitted()  # Before the list has caught up.
        await person.until_seeing("as recorded Count the pears")
        assert "as recorded Count the pears" in person.sees("#title")
        assert [info.title for info in catalog.sessions(store)] == ["Count the pears"]
        await person.press("escape")
        assert person.sees("Choices").count("Count the pears") == 1


async def test_the_picker_starts_the_demo_and_a_small_chat(store, tmp_path):
    async with using(store, Navigator.pick, NARROW, folder=tmp_path) as person:
        await person.press("down", "enter")
        assert person.scene.view.layout.settings.window == 16_000
        await person.press("escape", "escape", "down", "enter")
        await person.until(lambda: person.scene.view.position > 1)
        assert "scripted" in person.screen.state.info.title


async def test_the_demo_fits_a_small_screen_and_its_trace_begins_with_the_verdict(store):
    ledger = catalog.find(store, import_file(store, samples.demo_path()).session)
    async with using(store, lambda navigator: navigator.open(ledger), NARROW) as person:
        await person.until_seeing("Said only in an earlier session", "#findings")
        await person.press("down", "down", "enter")
        assert "a compaction had removed it before the model acted." in person.sees("#why")
        await person.press("end")
        assert "L replays" in person.sees("#why") and not person.toasts
        await person.press("!", "!")
        assert "This log names no model" in person.sees() and person.screen.focused.id == "model"
        await person.press("escape", "escape", "escape", "escape", "t", "enter")
        assert person.sees("#trace").startswith("“Old migrations are frozen") and "Leaves at" in person.sees("#trace")


async def test_a_followed_file_is_shown_as_it_grows_and_when_it_is_replaced(store, tmp_path):
    path = tmp_path / "run.jsonl"
    path.write_text(line("user", "First request") + line("assistant", "First answer"))
    ledger = catalog.find(store, import_file(store, path).session)
    async with using(store, lambda navigator: navigator.follow(ledger, path)) as person:
        with path.open("a") as file:
            file.write(line("user", "Second request"))
        await person.until_seeing("Second request", "#chat")
        path.write_text(line("user", "Another story") + line("assistant", "Indeed"))
        await person.until_seeing("Another story")
        assert "following" in person.sees("#status") and ledger.head().position == 3


async def test_one_key_replays_a_recorded_session_under_lcm(store):
    session = session_with(store, turns(12), "recorded")
    record_compaction(session, 40, None)
    async with viewing(session) as person:
        assert "⚠ encrypted" in person.sees("#dag")
        await person.press("L")
        await person.type("8k")
        await person.press("enter", "}")
        view = person.scene.view
        assert (view.layout.session_kind, view.layout.settings.window, view.position) == ("simulated", 8000, 48)
        assert view.summaries


async def test_compare_opens_a_replay_and_the_trace_of_a_missed_name(store):
    late = [call("z", path="src/module_0.py"), result("z", "ok"), reply("Done")]
    async with viewing(session_with(store, [*turns(30), *late], "recorded")) as person:
        await person.press("K")
        await person.type("8k")
        await person.press("tab")
        await person.type("lcm truncate")
        await person.press("enter")
        await person.until(lambda: len(person.screen.runs) == 3)
        await person.press("down", "enter")
        assert person.scene.view.layout.settings.strategy == "truncate"
        await person.press("escape")
        assert "not that the task would succeed" in person.sees()
        await person.press("tab", "enter")
        await person.until_seeing("module_0.py”", "#trace")


@needs_shared
async def test_a_real_transcript_shows_its_own_compactions_and_what_they_dropped(store):
    ledger = catalog.find(store, import_file(store, SHARED / "transcripts/pi/v1-compact.jsonl").session)
    async with using(store, lambda navigator: navigator.open(ledger)) as person:
        await person.press("2", "enter", "a")
        assert person.sees("#dag").count("tokens") >= 2 and "Refactor coding-agent" in person.sees("#dag")
        assert "Dropped, then used by the agent" in person.sees("#loss")


async def test_sub_agents_open_from_the_message_at_which_they_began(store):
    parent = session_with(store, [call("a", "task")], "recorded")
    for title in ("Count the geese", "Count the ducks"):
        Session.create(
            store, Settings(), title, SessionKind.RECORDED, parent=parent.id, relation="subagent", parent_step=2
        )
    async with viewing(parent) as person:
        assert "» subagent Count the geese" in person.sees("#chat")
        await person.press("1", "enter", "down", "enter")
        assert person.screen.state.info.title == "Count the ducks"


async def test_a_key_that_reaches_a_screen_before_its_widgets_exist_does_nothing(store):
    async with viewing(session_with(store, turns(1))) as person:
        opening = person.app.navigator.open(session_with(store, turns(2)).ledger)
        assert not await person.app.run_action("perform('show:dag', False)", opening.screen)
        await person.until_seeing("Request 1")


async def test_the_plugins_summaries_are_in_the_graph_and_an_edit_of_one_needs_no_fork(store, tmp_path):
    agent = PluginAgent(store, tmp_path)
    agent.compact("The port is 8123.")
    agent.compact("Caching was ruled out.")
    async with using(store, lambda navigator: navigator.open(agent.view().ledger)) as person:
        await person.press("2", "enter", "e")
        assert person.screen.query_one("TextArea").text == "The port is 8123."
        person.screen.query_one("TextArea").text = "The port is 9000."
        await person.press("ctrl+s", "enter")
        assert "at its next compaction" in person.toasts and len(catalog.sessions(store)) == 1
    assert "9000" in agent.compact("Nothing happened.")


async def test_a_fork_of_another_agents_session_says_who_will_answer(store):
    async with viewing(session_with(store, turns(1), "recorded")) as person:
        await person.press("f")
        await person.until_seeing("the built-in agent answers, not the original", "#chat")
