"""Commands that show what is stored: sessions, messages, summaries, prompts, calls and events."""

from collections.abc import Iterable
from datetime import datetime

import click

from lcm_tui.analysis.costs import Tariff
from lcm_tui.cli import flags, render
from lcm_tui.cli.config import configured
from lcm_tui.cli.flags import command
from lcm_tui.cli.invocation import Invocation
from lcm_tui.core.events import Original
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.present import shapes
from lcm_tui.store import catalog
from lcm_tui.store.ledger import Ledger


@command("sessions")
def sessions(invocation: Invocation) -> None:
    """List the stored sessions, newest first.

    JSON: `[{session, title, messages, steps, truth, parent, relation, updated}]`. `truth` is the kind of session.
    """
    found = catalog.sessions(invocation.store_or_empty())
    invocation.report(
        [shapes.session(info) for info in found],
        lambda: render.main_sessions(found),
        "`lcm-tui report SESSION` or `lcm-tui open SESSION`." * bool(found),
    )


@command("messages")
@flags.source
def messages(invocation: Invocation, source: str) -> None:
    """Print the original messages, in order.

    JSON: `[{id, step, position, role, origin, typed, tokens, content}]`
    """
    ledger = invocation.source(source)
    _print_messages(invocation, ledger, ledger.originals())


@command("expand")
@flags.source
@click.argument("id")
def expand(invocation: Invocation, source: str, id: str) -> None:
    """Print all the messages under a summary.

    JSON: as `messages`
    """
    ledger = invocation.source(source)
    _print_messages(invocation, ledger, shapes.originals_under(ledger, id))


def _print_messages(invocation: Invocation, ledger: Ledger, originals: Iterable[Original]) -> None:
    retyped = ledger.retyped()
    invocation.report((shapes.message(each, retyped) for each in originals), lambda: render.messages(originals))


@command("dag")
@flags.source
@flags.at
def dag(invocation: Invocation, source: str, at: int | None) -> None:
    """Show the graph of summaries that stands for the history.

    JSON: `{step, context, summaries: [{id, depth, first, last, children, tokens, source_tokens, method, failures,
    stale, text}]}`
    """
    view = view_at(invocation.source(source), at)
    id = view.ledger.id
    next = f"`lcm-tui expand {id} SUMMARY` prints what is under one, and `lcm-tui audit {id}` what they lost."
    invocation.report(shapes.dag(view), lambda: render.dag(view), next if view.summaries else "")


@command("prompt")
@flags.source
@flags.at
@click.option("--call", type=int, metavar="N", help="The request of the Nth model call, as it was sent.")
def prompt(invocation: Invocation, source: str, at: int | None, call: int | None) -> None:
    """Show what the model saw, part by part.

    JSON: `{step, request, dialect, exact, tokens, limit, parts: [{id, kind, tokens}]}`. `exact` is true if this is the
    request that was sent, and not a reconstruction.
    """
    if at is not None and call is not None:
        raise click.UsageError("Give --at or --call, not both.")
    ledger = invocation.source(source)
    view = view_at(ledger, at if call is None else shapes.step_of_call(ledger, call))
    invocation.report(
        shapes.prompt(view),
        lambda: render.prompt(view),
        f"add --json for the whole text, or ask `lcm-tui trace {ledger.id} TEXT` where a text went.",
    )


@command("calls")
@flags.source
def calls(invocation: Invocation, source: str) -> None:
    """List the model calls, with their sizes and costs.

    JSON: `[{call, step, estimated, recorded, time, model, input, cache_read, cache_write, output, cost}]`, and
    `latency` for a call through the proxy. `estimated` is our count of the prompt and `recorded` the provider's;
    `input` is the uncached part.
    """
    configured()
    ledger = invocation.source(source)
    tariff = Tariff.of(ledger)
    found = [(call, tariff.charge(call)) for call in ledger.calls()]
    invocation.report(
        [shapes.call(call, charge) for call, charge in found],
        lambda: render.calls(ledger, found),
        f"`lcm-tui prompt {ledger.id} --call N` shows what one sent." * bool(found),
    )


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
    """List every step: messages, calls, compactions and changes.

    JSON: `[{step, kind, time, tokens, data, undone}]`. The keys of `data` may change.
    """
    from lcm_tui.engine.steering import undone_steps

    ledger = invocation.source(source)
    everything, undone = ledger.events(), undone_steps(ledger)
    found = [event for event in everything if kind in (None, event.kind) and (since is None or event.time >= since)]
    kinds = ", ".join(sorted({event.kind for event in everything}))
    nothing = [[f"No events match. This session has the kinds {kinds}."]]
    invocation.report(
        (shapes.event(each, undone) for each in found), lambda: render.events(found, undone) if found else nothing
    )
