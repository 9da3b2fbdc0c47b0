"""Commands that show what is stored: sessions, messages, summaries, prompts, calls and events."""

from datetime import datetime

import click

from lcm_tui.analysis.costs import Tariff
from lcm_tui.cli import flags, render
from lcm_tui.cli.config import configured
from lcm_tui.cli.flags import command
from lcm_tui.cli.invocation import Invocation
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.present import shapes
from lcm_tui.store import catalog


@command("sessions")
def sessions(invocation: Invocation) -> None:
    """List the stored sessions, newest first."""
    found = catalog.sessions(invocation.store_or_empty())
    invocation.report([shapes.session(info) for info in found], lambda: render.main_sessions(found))


@command("messages")
@flags.source
def messages(invocation: Invocation, source: str) -> None:
    """Print the original messages, in order."""
    originals = invocation.source(source).originals()
    invocation.report(map(shapes.message, originals), lambda: render.messages(originals))


@command("expand")
@flags.source
@click.argument("id")
def expand(invocation: Invocation, source: str, id: str) -> None:
    """Print all the originals under a summary."""
    originals = shapes.originals_under(invocation.source(source), id)
    invocation.report(map(shapes.message, originals), lambda: render.messages(originals))


# `dag` and `prompt`: a session at one step.


@command("dag")
@flags.source
@flags.at
def dag(invocation: Invocation, source: str, at: int | None) -> None:
    """Show the context and every summary under it."""
    view = view_at(invocation.source(source), at)
    invocation.report(shapes.dag(view), lambda: render.dag(view))


@command("prompt")
@flags.source
@flags.at
@click.option("--call", type=int, metavar="N", help="The request of the Nth model call, as it was sent.")
def prompt(invocation: Invocation, source: str, at: int | None, call: int | None) -> None:
    """Show the assembled request: its rows, or with --json all of it."""
    if at is not None and call is not None:
        raise click.UsageError("Give --at or --call, not both.")
    ledger = invocation.source(source)
    view = view_at(ledger, at if call is None else shapes.step_of_call(ledger, call))
    invocation.report(shapes.prompt(view), lambda: render.prompt(view))


# `calls` and `events`: a session's ledger.


@command("calls")
@flags.source
def calls(invocation: Invocation, source: str) -> None:
    """List the model calls, with their prompt sizes and costs."""
    configured()
    ledger = invocation.source(source)
    tariff = Tariff.of(ledger)
    found = [(call, tariff.charge(call)) for call in ledger.calls()]
    invocation.report([shapes.call(call, charge) for call, charge in found], lambda: render.calls(found))


def _seconds(text: str) -> float:
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise ValueError(f"{text[:40]!r} is not an ISO 8601 time, such as 2026-12-24 or 2026-12-24T09:30Z.") from None


@command("events")
@flags.source
@click.option("--kind", metavar="K", help="Only this kind, such as message, call, compaction or pin.")
@click.option(
    "--since", type=_seconds, metavar="TIME", help="Only from this ISO 8601 time on; local unless it has a zone."
)
def events(invocation: Invocation, source: str, kind: str | None, since: float | None) -> None:
    """List the ledger's events."""
    from lcm_tui.engine.steering import undone_steps

    ledger = invocation.source(source)
    everything, undone = ledger.events(), undone_steps(ledger)
    found = [event for event in everything if kind in (None, event.kind) and (since is None or event.time >= since)]
    kinds = ", ".join(sorted({event.kind for event in everything}))
    nothing = [[f"No events match. This session has the kinds {kinds}."]]
    invocation.report(
        (shapes.event(each, undone) for each in found), lambda: render.events(found, undone) if found else nothing
    )
