from lcm_tui.engine.replay import Replay
from lcm_tui.store import catalog
from lcm_tui.transcripts import samples
from lcm_tui.transcripts.importer import import_file
from tests.support.app import using
from tests.support.sessions import human, prompt_holds, replayed, session_with, turns


def paused_replay(store, messages, **settings):
    replay = Replay.start(session_with(store, messages, "recorded").ledger, window=8000, **settings)
    return using(store, lambda navigator: navigator.open(replay.session.ledger))


async def test_a_replay_is_computed_as_it_is_stepped_jumped_clicked_and_played(store):
    async with paused_replay(store, turns(30)) as person:
        ledger = person.screen.state.ledger
        await person.press("right")
        assert (person.scene.view.step, ledger.head().position) == (2, 1)
        await person.press("]")
        first = person.scene.view.step
        assert ledger.event(first).kind == "compaction" and ledger.head().position < 60
        await person.press("left")
        assert not person.scene.view.summaries and "Being summarized" in person.sees("#dag")
        await person.pilot.click("Chart", offset=(120, 1))
        await person.settle()
        assert 120 < person.scene.view.step < 160
        await person.press("{", "]")
        assert person.scene.view.step == first
        await person.press("space")
        await person.until(lambda: person.scene.view.step > first + 2)
        await person.press("space", "+", "+", "+", "+", "+", "-")
        assert not person.screen.state.playback.is_playing and "paused 100/s" in person.sees("#status")
        await person.press("space")
        await person.until(lambda: not person.screen.state.playback.is_playing)
        assert person.scene.view.position == 120
        assert person.scene.view.layout.summaries == replayed(store, turns(30)).layout.summaries


async def test_breakpoints_hold_a_replay_for_steering(store):
    rule = "the lighthouse stays lit"
    async with paused_replay(store, [human(f"Note that {rule}."), *turns(20)], strategy="truncate") as person:
        await person.press("b")
        await person.type(rule)
        await person.press("ctrl+s", "+", "+", "+", "+", "space")
        await person.until_seeing("before a watched text leaves", "#status")
        await person.settle()
        assert not person.scene.view.summaries and "comes next drops it" in person.sees("#trace")
        await person.press("p", "s")
        await person.until_seeing("before a model call", "#status")
        assert person.scene.view.summaries and prompt_holds(person.scene.view, rule)
        await person.press("space")
        await person.until(lambda: person.scene.view.position == 81)
        assert prompt_holds(person.scene.view, rule)


async def test_the_tutorial_goes_from_a_lost_rule_to_a_replay_that_keeps_it(store):
    demo = catalog.find(store, import_file(store, samples.demo_path()).session)
    async with using(store, lambda navigator: navigator.open(demo)) as person:
        await person.until_seeing("Said only in an earlier session", "#findings")
        await person.press("down", "down", "enter")
        assert "Lost in compaction" in person.sees("#why") and "Old migrations are frozen" in person.sees("#why")
        await person.press("enter", "/")
        await person.type("frozen")
        assert "Not in this prompt." in person.sees() and not prompt_holds(
            person.app.screen_stack[1].state.scene.view, "frozen"
        )
        await person.press("enter")
        await person.until_seeing("after being out from #71", "#trace")
        await person.press("L", "enter")
        await person.until(lambda: hasattr(person.screen, "state") and person.screen.state.info.parent == demo.id)
        await person.press("}")
        await person.until(lambda: person.scene.view.position == demo.head().position)
        assert person.scene.view.layout.settings.window == samples.DEMO_WINDOW
        await person.press("w")
        await person.until_seeing("#1 kept Old migrations are frozen")
