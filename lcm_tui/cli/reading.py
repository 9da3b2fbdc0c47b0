"""Commands that show what is stored."""

from datetime import datetime

import click

from lcm_tui.cli import flags, output, render
from lcm_tui.cli.flags import command
from lcm_tui.cli.invocation import Invocation
from lcm_tui.engine import search, shapes
from lcm_tui.engine.view import view_at
from lcm_tui.store import catalog


@command("sessions")
def sessions(invocation: Invocation) -> None:
    """List the stored sessions, newest first."""
    found = catalog.sessions(invocation.store)
    invocation.report([shapes.session(info) for info in found], lambda: render.sessions(found))


@command("messages")
@flags.session
def messages(invocation: Invocation, session: str) -> None:
    """Print the original messages, in order."""
    originals = invocation.ledger(session).originals()
    invocation.report(map(shapes.message, originals), lambda: render.messages(originals))


@command("expand")
@flags.session
@click.argument("id")
def expand(invocation: Invocation, session: str, id: str) -> None:
    """Print all the originals under a summary."""
    originals = shapes.originals_under(invocation.ledger(session), id)
    invocation.report(map(shapes.message, originals), lambda: render.messages(originals))


@command("dag")
@flags.session
@flags.at
def dag(invocation: Invocation, session: str, at: int | None) -> None:
    """Show the context and every summary under it."""
    view = view_at(invocation.ledger(session), at)
    invocation.report(shapes.dag(view), lambda: render.dag(view))


@command("prompt")
@flags.session
@flags.at
@click.option("--call", type=int, metavar="N", help="The request of the Nth model call, as it was sent.")
def prompt(invocation: Invocation, session: str, at: int | None, call: int | None) -> None:
    """Show the assembled request: its rows, or with --json all of it."""
    if at is not None and call is not None:
        raise click.UsageError("Give --at or --call, not both.")
    ledger = invocation.ledger(session)
    view = view_at(ledger, at if call is None else shapes.step_of_call(ledger, call))
    invocation.report(shapes.prompt(view), lambda: render.prompt(view))


@command("calls")
@flags.session
def calls(invocation: Invocation, session: str) -> None:
    """List the model calls, with estimated and recorded prompt sizes."""
    found = invocation.ledger(session).calls()
    invocation.report(map(shapes.call, found), lambda: render.calls(found))


def _seconds(text: str) -> float:
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise ValueError(f"{text[:40]!r} is not an ISO 8601 time, such as 2026-12-24 or 2026-12-24T09:30Z.") from None


@command("events")
@flags.session
@click.option("--kind", metavar="K", help="Only this kind, such as message, call, compaction or pin.")
@click.option(
    "--since", type=_seconds, metavar="TIME", help="Only from this ISO 8601 time on; local unless it has a zone."
)
def events(invocation: Invocation, session: str, kind: str | None, since: float | None) -> None:
    """List the ledger's events."""
    everything = invocation.ledger(session).events()
    found = [event for event in everything if kind in (None, event.kind) and (since is None or event.time >= since)]
    kinds = ", ".join(sorted({event.kind for event in everything}))
    nothing = [[f"No events match. This session has the kinds {kinds}."]]
    invocation.report(map(shapes.event, found), lambda: render.events(found) if found else nothing)


@command("grep")
@click.argument("pattern")
@click.option("--session", metavar="S", help="Search this session alone. Default: all.")
@click.option("--mode", type=click.Choice(search.MODES), default="text", help="Default: text.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Stop after N hits. Default: give all.")
def grep(invocation: Invocation, pattern: str, session: str | None, mode: str, limit: int | None) -> None:
    """Search the originals, tool inputs included.

    The mode `text` finds an exact substring and `regex` an RE2 pattern, oldest first. `words` ranks by BM25 and
    `hybrid` by meaning too, best first.
    """
    everything = (info.id for info in catalog.sessions(invocation.store))
    found: list[tuple[str, search.Hit]] = []
    with output.progress("Searching") as progress:
        for ledger in map(invocation.ledger, everything if session is None else [session]):
            room = None if limit is None else limit - len(found)
            if room == 0:
                break
            found += [(ledger.id, hit) for hit in shapes.find_hits(ledger, pattern, mode, room, progress)]
    invocation.report({"hits": [shapes.hit(*each) for each in found]}, lambda: render.hits(found))
