"""`open`, `replay` and `demo`: the app, or the same work without it."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from lcm_tui.cli import flags, output, render
from lcm_tui.cli.flags import command
from lcm_tui.cli.invocation import Invocation
from lcm_tui.core.strings import counted
from lcm_tui.engine.replay import Replay, overhead_note
from lcm_tui.present import shapes
from lcm_tui.present.shapes import DemoJson, ReplayJson
from lcm_tui.store import catalog

if TYPE_CHECKING:
    from lcm_tui.agent.options import ChatOptions


def _options() -> "ChatOptions":
    from lcm_tui.cli.commands.chat import chat_options

    return chat_options({})


def pick(invocation: Invocation) -> None:
    if invocation.json:
        output.print_json(map(shapes.session, catalog.sessions(invocation.store_or_empty())))
        return
    invocation.need_screen("`lcm-tui --help` lists the commands that work without one")
    from lcm_tui.ui import app

    with invocation.store_if_used() as store:
        app.pick(store, _options())


@command("open")
@flags.source
@flags.at
@click.option("--follow", is_flag=True, help="Watch the file even if it has not changed lately.")
def open_(invocation: Invocation, source: str, at: int | None, follow: bool) -> None:
    """Step through a session in the app, and see what the model saw.

    JSON: its row of `sessions`
    """
    if invocation.json:
        output.print_json(shapes.session(catalog.info(invocation.source(source))))
        return
    invocation.need_screen("use `lcm-tui import`, then `dag`, `prompt` or `messages`")
    from lcm_tui.ui import app

    followed = Path(source) if follow and invocation.is_file(source) else None
    ledger = invocation.source(source)
    app.inspect(invocation.store, _options(), ledger, followed, None if at is None else ledger.event(at).step)


@command("replay")
@flags.source
@flags.engine
def replay(invocation: Invocation, source: str, **chosen: object) -> None:
    """Feed a session's messages through the engine, as a new session.

    JSON: `{session, steps, summaries, peak_tokens, caveat}`
    """
    settings = invocation.replay_settings(chosen)
    started = Replay.start(invocation.source(source), **settings)
    if invocation.has_screen:
        from lcm_tui.ui import app

        app.play(invocation.store, _options(), started)
    else:
        result, lines = _replayed(started)
        invocation.report(result, lambda: lines)


@command("demo")
def demo(invocation: Invocation) -> None:
    """Try it on a sample session. It needs no key.

    JSON: as `replay`, and `recorded`, the sample's session
    """
    from lcm_tui.analysis.trace import trace
    from lcm_tui.transcripts import samples

    recorded = invocation.source(str(samples.demo_path()))
    if invocation.has_screen:
        from lcm_tui.ui import app

        app.inspect(invocation.store, _options(), recorded)
        return
    replay = Replay.start(recorded, window=samples.DEMO_WINDOW)
    result, lines = _replayed(replay)
    story: list[output.Line] = [[f"The person began with a rule: “Old {samples.DEMO_RULE}…”"], []]
    for heading, ledger in [("As recorded", recorded), ("Under lcm", replay.session.ledger)]:
        found = trace(ledger, samples.DEMO_RULE)
        fate = (
            f"After #{ledger.event(left.step).position}: {left.words}" if (left := found.departure) else found.verdict
        )
        story += [[(heading, "bold"), " in session ", (ledger.id, render.ID)], *output.indented(fate), []]
    invocation.report(DemoJson(**result, recorded=recorded.id), lambda: [*story, *lines])


def _replayed(replay: Replay) -> tuple[ReplayJson, list[output.Line]]:
    with output.progress("Replaying") as progress:
        replay.run(progress)
    view = replay.session.view()
    id, summaries = replay.session.id, len(view.ledger.summaries.steps())
    result: ReplayJson = {
        "session": id,
        "steps": view.step,
        "summaries": summaries,
        "peak_tokens": replay.peak_tokens,
        "caveat": overhead_note(view.ledger),
    }
    made = counted(summaries, "summary", "summaries")
    lines: list[output.Line] = [
        [f"Replayed {counted(view.position, 'message')} as session ", (id, render.ID), f": {made}."],
        [f"The largest prompt had {replay.peak_tokens:,} tokens, of a limit of {view.layout.settings.limit:,}."],
        *([[result["caveat"]]] if result["caveat"] else []),
        [(f"Next: `lcm-tui dag {id}`, or in a terminal `lcm-tui open {id}`.", "dim")],
    ]
    return result, lines
