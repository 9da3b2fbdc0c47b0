import asyncio
import gc

import pytest
from textual.events import Key

from lcm_tui.ui.panes.prompt import PromptPane
from lcm_tui.ui.screens.session import SessionScreen
from lcm_tui.ui.work import Latest
from tests.support.app import viewing
from tests.support.sessions import human, reply, session_with
from tests.support.terminal import Terminal


def broken(*_):
    private = "a local value"
    raise ZeroDivisionError(len(private))


@pytest.mark.parametrize(
    ("target", "keys"),
    [
        ((SessionScreen, "copy"), ["y"]),
        ((SessionScreen, "on_select"), ["1", "home"]),
        ((PromptPane, "moved_to"), ["4", "down"]),
        ((PromptPane, "paint"), ["4", "left", "right"]),
        (("lcm_tui.ui.panes.prompt.diff",), ["d"]),
        (("lcm_tui.engine.steering.compact",), ["c"]),
        (("lcm_tui.engine.steering.plan_compaction",), ["C", "enter", "escape"]),
    ],
    ids=["a key", "a message", "a pane's handler", "drawing", "a pane's worker", "a change", "a form"],
)
async def test_an_unexpected_error_is_one_line_and_the_app_goes_on(store, monkeypatch, target, keys):
    async with viewing(session_with(store, [human("One"), reply("Two")], "simulated")) as person:
        with monkeypatch.context() as patch:
            patch.setattr(*target, broken)
            await person.press(*keys)
            await person.until(lambda: "Unexpected ZeroDivisionError in " in person.toasts)
        assert "\n" not in person.toasts and "a local value" not in person.toasts
        await person.press("4", "end")
        assert person.scene.selection.position == 2
        person.app.faults.clear()


async def test_an_error_that_stops_a_dialog_closes_the_app_with_one_line(store, monkeypatch):
    monkeypatch.setattr("lcm_tui.ui.dialogs.base.Form.on_input_submitted", broken)
    async with viewing(session_with(store, [human("One"), reply("Two")], "simulated")) as person:
        await person.press("C")
        person.app.post_message(Key("enter", None))
        async with asyncio.timeout(20):
            while not person.app.failure:
                await asyncio.sleep(0.02)
        assert str(person.app.failure).startswith("Unexpected ZeroDivisionError")
        person.app.failure, person.app.faults = None, {}


async def test_quitting_before_a_job_has_begun_prints_no_warning(store, recwarn):
    async with viewing(session_with(store, [human("One"), reply("Two")], "simulated")) as person:
        Latest(person.screen).run("key", broken, broken)
        person.screen.state.attempt("working", broken, broken)
        person.app.workers.cancel_all()
    del person
    gc.collect()
    assert [str(warning.message) for warning in recwarn if warning.category is RuntimeWarning] == []


def test_an_error_before_the_first_screen_ends_with_one_line(store, tmp_path):
    (tmp_path / "broken_start.py").write_text(
        "from lcm_tui.cli import main\n"
        "from lcm_tui.ui.app import Navigator\n"
        "Navigator.pick = lambda self, private='a local value': 1 / 0\n"
        "main()\n"
    )
    with Terminal("broken_start", "--db", store.path, PYTHONPATH=str(tmp_path)) as terminal:
        terminal.press("", "Unexpected ZeroDivisionError")
    assert b"Traceback" not in terminal.output and b"a local value" not in terminal.output
