"""Commands that change a session's prompt, or hold its agent."""

import json
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

import click

from lcm_tui.cli import flags, output, render
from lcm_tui.cli.flags import command
from lcm_tui.cli.invocation import Invocation
from lcm_tui.core.errors import BadInput
from lcm_tui.core.events import Entry
from lcm_tui.core.strings import one_line
from lcm_tui.engine import steering
from lcm_tui.engine.breakpoints import Breakpoints, Pause
from lcm_tui.engine.compaction.draft import Draft
from lcm_tui.engine.prompt.dag import find_item
from lcm_tui.engine.prompt.view import View
from lcm_tui.engine.session import Outcome, Session
from lcm_tui.engine.words import Fate, fates, find_sentence
from lcm_tui.present import shapes
from lcm_tui.present import words as present
from lcm_tui.present.changes import itemized, last_change
from lcm_tui.present.shapes import CreatedJson, PauseJson
from lcm_tui.store import catalog
from lcm_tui.store.ledger import Ledger
from lcm_tui.store.processes import running_branch
from lcm_tui.text.kept_words import Edit, Mark


@command("compact")
@flags.session
@click.option("--dry-run", is_flag=True, help="Show the summaries, and change nothing.")
@click.option("--focus", default="", metavar="TEXT", help="What the summaries should keep above all.")
@flags.summarizer
def compact(invocation: Invocation, session: str, dry_run: bool, focus: str, summarizer: str | None) -> None:
    """Compact now.

    JSON: `{changed, reason, before, after}`, the last two in tokens. A dry run adds `summaries`.
    """
    target = Session(invocation.source(session))
    with output.progress("Compacting"):
        result = (
            steering.plan_compaction(target, focus, summarizer=summarizer)
            if dry_run
            else steering.compact(target, focus, summarizer)
        )
    if isinstance(result, Outcome):
        _report(invocation, session, result)
        return
    outcome = Outcome(False, f"Dry run, so nothing changed. {result.data['reason']}", result.before, result.after)
    summaries = [shapes.summary(summary, result.dag) for summary in result.created]
    invocation.report(
        shapes.DryRunJson(**shapes.outcome(outcome), summaries=summaries),
        lambda: _preview(result, outcome),
        "leave out --dry-run to do it.",
    )


def _preview(draft: Draft, outcome: Outcome) -> Iterator[output.Line]:
    after = draft.preview()
    for summary in draft.summaries:
        if summary.id in draft.dag.unsaved:
            yield render.summary_heading(after, summary)
            yield from output.indented(summary.text)
            yield []
    yield from render.outcome(outcome, itemized(draft.basis, after))


@command("undo")
@flags.session
def undo(invocation: Invocation, session: str) -> None:
    """Take back the last compaction or edit, as a new step.

    JSON: as `compact`
    """
    _report(invocation, session, steering.undo(Session(invocation.source(session))))


@command("pin")
@flags.session
@click.argument("id")
def pin(invocation: Invocation, session: str, id: str) -> None:
    """Keep a message word for word in every prompt.

    JSON: as `compact`
    """
    _report(invocation, session, steering.pin(*_message(invocation, session, id)))


@command("unpin")
@flags.session
@click.argument("id")
def unpin(invocation: Invocation, session: str, id: str) -> None:
    """Let a pinned message leave the prompt again.

    JSON: as `compact`
    """
    _report(invocation, session, steering.unpin(*_message(invocation, session, id)))


@command("drop")
@flags.session
@click.argument("id")
@click.option("--text", metavar="TEXT", help="Put this text in its place.")
def drop(invocation: Invocation, session: str, id: str, text: str | None) -> None:
    """Take a message out of a running agent's prompt, or reword it.

    A short notice stands in its place. The original stays in the store, and `undo` brings it back.

    JSON: as `compact`
    """
    _report(invocation, session, steering.drop(*_message(invocation, session, id), text))


@command("fork")
@flags.session
@flags.at
def fork(invocation: Invocation, session: str, at: int | None) -> None:
    """Start a new session from a moment of this one.

    JSON: `{session}`
    """
    from lcm_tui.agent.setup import takeover_notice

    forked = steering.fork(invocation.source(session), at)
    if notice := takeover_notice(forked):
        output.note(notice)
    invocation.report(
        CreatedJson(session=forked.id),
        lambda: [["Forked as ", (forked.id, render.ID), f". Carry on with `lcm-tui chat --session {forked.id}`."]],
    )


def _message(invocation: Invocation, session: str, id: str) -> tuple[Session, Entry]:
    ledger = invocation.source(session)
    if not isinstance(item := find_item(ledger, id), Entry):
        raise BadInput(f"{item.id} is a summary, and this is for messages; `lcm-tui expand` lists those under it.")
    return Session(ledger), item


def _report(invocation: Invocation, session: str, outcome: Outcome) -> None:
    def lines() -> Iterator[output.Line]:
        return render.outcome(outcome, last_change(invocation.source(session)) if outcome.changed else [])

    next = f"`lcm-tui prompt {invocation.source(session).id}` shows the prompt now." * outcome.changed
    invocation.report(shapes.outcome(outcome), lines, next)


# `words`: what the person typed, and their strikes, pins and added rules.

_STYLES = {"good": "green", "edited": "yellow", "lost": "red", "quiet": "dim"}


@command("words")
@flags.source
@click.option("--strike", "struck", metavar="TEXT", help="Stop keeping the sentence, or the rule, that has this text.")
@click.option("--pin", "pinned", metavar="TEXT", help="Keep the sentence that has this text, however short the room.")
@click.option("--rule", "added", metavar="TEXT", help="Add a rule that every prompt will hold.")
@click.option("--reset", "plain", metavar="TEXT", help="Take back a strike or a pin.")
@flags.at
def words(invocation: Invocation, source: str, at: int | None, **texts: str | None) -> None:
    """List what you typed and what the prompt still has; strike or pin a sentence, or add a rule.

    JSON: `[{position, text, place, mark, is_rule}]`, or for a change as `compact`. `place` is `message`, `words`,
    `summary` or `out`.
    """
    marks: tuple[Mark, ...] = ("struck", "pinned", "added", "plain")
    asked = [(mark, text) for mark in marks if (text := texts[mark]) is not None]
    if len(asked) + (at is not None) > 1:
        raise click.UsageError("Give only one of --strike, --pin, --rule, --reset and --at.")
    session = Session(invocation.source(source))
    view = session.view(at)
    if not asked:
        found = fates(view)
        invocation.report(
            map(present.sentence, found),
            lambda: _listing(view, found),
            "--strike, --pin or --rule changes what is kept." * bool(found),
        )
        return
    [(mark, text)] = asked
    edit = Edit(mark, text, view.position)
    if mark != "added":
        sentence = find_sentence(view, text).sentence
        edit = Edit(mark, sentence.text, sentence.position)
    outcome = steering.edit_words(session, edit)
    is_for_note = outcome.changed and not view.layout.session_kind.is_ours
    lines: list[output.Line] = [[outcome.reason], [(present.FOR_THE_NOTE, "dim")]]
    invocation.report(shapes.outcome(outcome), lambda: lines if is_for_note else render.outcome(outcome))


def _listing(view: View, found: Sequence[Fate]) -> Iterator[output.Line]:
    def row(fate: Fate) -> output.Line:
        label, tone = present.status(fate)
        return [f"#{fate.sentence.position}", (label, _STYLES[tone]), one_line(fate.sentence.text, 600)]

    if found:
        yield from output.table([">message", "state", "sentence"], map(row, found))
        yield []
    yield [present.headline(view, found)]


# `break`: breakpoints on an agent that runs in another process.

_POLL_SECONDS = 0.1


@command("break")
@flags.session
@click.option("--call", is_flag=True, help="Before each model call. This is the default.")
@click.option("--compaction", is_flag=True, help="Before each compaction.")
@click.option("--watch", multiple=True, metavar="TEXT", help="Before this text leaves the prompt; repeat it for more.")
def break_(invocation: Invocation, session: str, call: bool, compaction: bool, watch: tuple[str, ...]) -> None:
    """Hold a running agent while you look at its prompt and change it.

    Enter lets the agent go on. Ending this command lets it go for good.

    JSON: `{session, step, reason, watched}`, a line for each pause
    """
    ledger = invocation.source(session)
    session_kind = catalog.info(ledger).session_kind
    if session_kind.is_imported or session_kind.is_replay:
        raise BadInput(f"No agent runs in session {ledger.id}; `lcm-tui wrap` starts one that can be held.")
    if (compaction or watch) and not ledger.layout(ledger.head()).session_kind.is_ours:
        raise BadInput("This agent compacts by itself, so only --call can hold it; start it with --manage.")
    points = Breakpoints(ledger)
    points.before_call = call or not (compaction or watch)
    points.before_compaction, points.watches = compaction, list(watch)
    try:
        with suppress(KeyboardInterrupt):
            points.share()
            while branch := _attend(invocation, ledger, points):
                left, ledger, points = points, branch, Breakpoints(branch)
                left.hand_over(points)
    finally:
        points.close()


def _attend(invocation: Invocation, ledger: Ledger, points: Breakpoints) -> Ledger | None:
    """Until stdin ends, or the agent goes on in a branch, which it returns."""
    output.note((f"Breakpoints are set on session {ledger.id}. Ctrl+C clears them.", "dim"))
    while True:
        while (pause := points.paused) is None:
            if branch := running_branch(ledger):
                output.note("The agent went back to an earlier turn, and goes on in a branch.")
                return branch
            time.sleep(_POLL_SECONDS)
        _announce(invocation, ledger, pause)
        if not sys.stdin.readline():
            return None
        points.resume()


def _announce(invocation: Invocation, ledger: Ledger, pause: Pause) -> None:
    head = ledger.head()
    if invocation.json:
        print(json.dumps(PauseJson(session=ledger.id, step=head.step, reason=pause.reason, watched=pause.watched)))
    else:
        watched = f" ({one_line(pause.watched, 60)})" if pause.watched else ""
        size = f", after #{head.position} with {head.meter.tokens:,} tokens. "
        output.print_lines([[(f"Held {pause.reason}{watched}", "bold"), size, ("Enter goes on.", "dim")]])
    sys.stdout.flush()
