"""Runs inside the measured app's process: presses keys and times the frames. `app.py` starts it on a terminal."""

import asyncio
import json
import resource
import sys
import time
from pathlib import Path

from textual.events import Key

PRESSES = 120
KEY_GAP_SECONDS = 0.04


async def frame_when(app, condition):
    """Until a frame has been written while the condition held."""
    shown = asyncio.Event()
    app.post_display_hook = lambda: shown.set() if condition() else None
    await asyncio.wait_for(shown.wait(), 60)


async def latencies(app, keys, state):
    """Seconds from each key to the first frame after `state` changed."""
    times = []
    for key in keys:
        before, start = state(), time.perf_counter()
        app.post_message(Key(key, None))
        await frame_when(app, lambda before=before: state() != before)
        times.append(time.perf_counter() - start)
        await asyncio.sleep(KEY_GAP_SECONDS)
    return times


async def until(condition):
    while not condition():
        await asyncio.sleep(0.05)


async def idle_share():
    await asyncio.sleep(3)
    start = time.process_time()
    await asyncio.sleep(5)
    return (time.process_time() - start) / 5


async def drive_bare(app, found):
    pane = app.query("OptionList").first()
    pane.highlighted = 60
    await asyncio.sleep(0.5)
    found["scroll"] = await latencies(app, ["down"] * PRESSES, lambda: pane.highlighted)
    found["idle"] = await idle_share()


async def drive_ours(app, found):
    from lcm_tui.engine.replay import Replay
    from lcm_tui.store import catalog

    def selection():
        return app.screen.state.scene.selection

    def scrolling():
        return latencies(app, ["up"] * PRESSES, selection)

    screen = app.screen
    await until(lambda: not list(app.workers))
    found["idle"] = await idle_share()
    found["scroll"] = await scrolling()
    screen.player.previous_compaction()
    keys = ["left", "left_square_bracket", "right_square_bracket", "right"] * (PRESSES // 4)
    found["scrub"] = await latencies(app, keys, lambda: screen.state.scene.view.step)
    screen.state.go_to(None)
    top = screen.state.scene.view.summaries[0]
    screen.state.select(top)
    screen.panes.show("dag")
    levels = len(screen.state.scene.view.path(1))
    await asyncio.sleep(0.3)
    found["drill"] = await latencies(
        app, (["enter"] * levels + ["backspace"] * levels) * (PRESSES // 2 // levels), selection
    )

    screen.state.select(screen.state.ledger.entry(top.last // 2))
    found["walk the graph"] = await latencies(app, ["down"] * PRESSES, selection)

    screen.panes.show("loss")
    screen.state.select(screen.state.ledger.entry(top.last))
    screen.panes.show("chat")
    found["scroll during an audit"] = await scrolling()
    screen.panes.show("detail")

    app.navigator.play(Replay.start(catalog.find(screen.state.ledger.store, screen.state.info.parent)))
    await until(lambda: app.screen is not screen and app.screen.is_mounted)
    app.screen.state.playback.speed = 100
    await until(lambda: app.screen.state.scene.view.summaries)
    found["scroll during compaction"] = await scrolling()
    app.pop_screen()
    found["megabytes"] = peak_megabytes()

    screen.sessions.fork()
    await until(lambda: getattr(app.screen, "state", screen.state).info.relation == "fork" and app.screen.is_mounted)
    app.screen.submit("Go on")
    await until(lambda: app.screen.chat.activity == "replying")
    app.screen.panes.show("chat")
    await latencies(app, ["up"], selection)
    found["scroll during streaming"] = await latencies(app, ["up", "down"] * (PRESSES // 2), selection)
    assert app.screen.chat.activity == "replying"
    found["megabytes with the SDK"] = peak_megabytes()

    app.screen.chat.stop()
    await until(lambda: not app.screen.chat.is_working)
    app.screen.submit("Map the items")
    await until(lambda: app.screen.chat.activity == "running llm_map")
    app.screen.panes.show("work", focus=False)
    await asyncio.sleep(1)
    await latencies(app, ["up"], selection)
    found["scroll during a map"] = await latencies(app, ["up", "down"] * (PRESSES // 2), selection)
    assert app.screen.chat.activity == "running llm_map"


async def drive_recorded(app, found):
    async def burst():
        await asyncio.sleep(0.3)  # So that keys meet every stage of the review.
        return await latencies(app, ["up"] * 3, lambda: screen.state.scene.selection)

    screen, start = app.screen, time.perf_counter()
    screen.panes.show("chat")
    found["scroll while findings are sought"] = times = []
    while not screen.state.scene.overview.review:
        times += await burst()
    found["seconds"], found["megabytes"] = time.perf_counter() - start, peak_megabytes()
    await until(lambda: not list(app.workers))
    found["scroll once they are found"] = [each for _ in range(PRESSES // 6) for each in await burst()]


async def drive_images(app, found):
    pane = app.screen.panes.named["request"]
    app.screen.panes.show("request")
    await until(lambda: pane.count and not list(app.workers))
    pane.action_edge(True)  # Where each step changes it.
    found["step"] = await latencies(app, ["left"] * (PRESSES // 4), lambda: pane._edition)
    found["megabytes"] = peak_megabytes()


async def drive_follow(app, found, path):
    await asyncio.sleep(1)
    found["follow"] = []
    for number in range(30):
        count, start = app.screen.state.scene.view.position, time.perf_counter()
        with path.open("a") as file:
            file.write(json.dumps({"role": ("user", "assistant")[number % 2], "content": f"Line {number}"}) + "\n")
        await frame_when(app, lambda count=count: app.screen.state.scene.view.position > count)
        found["follow"].append(time.perf_counter() - start)
        await asyncio.sleep(0.2)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


DRIVES = {"ours": drive_ours, "recorded": drive_recorded, "images": drive_images}


def main(mode, output, db="", session="", followed=""):
    found = {}
    if mode == "bare":
        from tests.bench.bare_app import BareApp

        app, drive = BareApp(), drive_bare
    else:
        from lcm_tui.agent.options import ChatOptions
        from lcm_tui.store import catalog
        from lcm_tui.store.database import Store
        from lcm_tui.ui.app import make_app

        ledger, path = catalog.find(Store(db), session), Path(followed)
        options = ChatOptions(Path(output).parent, summarizer="offline", yes=True)
        app = make_app(ledger.store, options, lambda to: to.follow(ledger, path) if followed else to.open(ledger))
        drive = (lambda app, found: drive_follow(app, found, path)) if followed else DRIVES[mode]

    async def pilot(_):
        await asyncio.sleep(0.5)
        await drive(app, found)
        Path(output).write_text(json.dumps(found))
        app.exit()

    app.run(auto_pilot=pilot)


if __name__ == "__main__":
    main(*sys.argv[1:])
