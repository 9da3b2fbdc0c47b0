"""`audit`, `trace` and `compare`: what compaction kept and lost."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from lcm_tui.cli import flags, output, render
from lcm_tui.cli.flags import command
from lcm_tui.cli.invocation import Invocation
from lcm_tui.cli.output import Line
from lcm_tui.core.errors import BadInput
from lcm_tui.core.strings import counted, one_line
from lcm_tui.core.summaries import Summary
from lcm_tui.engine.prompt.dag import find_item
from lcm_tui.engine.prompt.view import View, view_at
from lcm_tui.store.ledger import Ledger

if TYPE_CHECKING:
    from lcm_tui.analysis.audit import Audit
    from lcm_tui.analysis.compare import Run
    from lcm_tui.analysis.trace import Trace

_FINDINGS_IN_AN_OVERVIEW = 5
_MOST_CLEAN_SHOWN = 20
_MOST_FAINT = 20
_STYLES = {"bad": "bold red", "warn": "bold yellow", "good": "bold green", "dim": "bold", "faint": "dim"}


@command("audit")
@flags.source
@click.argument("id", required=False)
def audit(invocation: Invocation, source: str, id: str | None) -> None:
    """List the instructions and names that summaries lost or made up.

    It checks wording, not meaning. Give a summary's ID for all its findings.

    JSON: `[{id, readable, instructions, closest, lost_earlier, used_later, kept, dropped, unsupported, unverified,
    retention}]`
    """
    from lcm_tui.analysis import audit as auditing
    from lcm_tui.present.audit import audit_json

    view = view_at(invocation.source(source))
    item = None if id is None else find_item(view.ledger, id)
    if item is not None and not isinstance(item, Summary):
        raise BadInput(f"{item.id} is a message, and audits are of summaries; `lcm-tui dag` lists them.")
    with output.progress("Auditing") as progress:
        audits = [auditing.audit(view, item, progress)] if item else auditing.audit_all(view, progress)
    invocation.report(map(audit_json, audits), lambda: _audits(view, audits, in_full=item is not None))


def _audits(view: View, audits: Sequence["Audit"], *, in_full: bool) -> Iterator[Line]:
    from lcm_tui.present.audit import CAVEAT, comparison, details, headline, subheadings, warnings, whereabouts

    shown = audits if len(audits) <= _MOST_CLEAN_SHOWN else [each for each in audits if warnings(each)]
    for each in shown:
        yield render.summary_heading(view, each.summary)
        yield ["  ", (headline(each), "bold")]
        yield from (["  ", line] for line in subheadings(each))
        for title, _, tone, findings, doubt in warnings(each) + (details(each) if in_full else []):
            most = _FINDINGS_IN_AN_OVERVIEW if not in_full else _MOST_FAINT if tone == "faint" else len(findings)
            yield ["  ", (title, _STYLES[tone]), (f" ({len(findings):,})", "dim")]
            if doubt:
                yield [(f"    {doubt}", "dim")]
            for finding in findings[:most]:
                yield ["    ", one_line(finding.text, 200), (f"  {whereabouts(finding)}".rstrip(), "dim")]
                if compared := comparison(finding):
                    yield [(f"      {one_line(compared, 200)}", "dim")]
            if in_full and len(findings) > most:
                yield [(f"    and {len(findings) - most:,} more, which --json lists", "dim")]
        yield []
    if hidden := len(audits) - len(shown):
        yield [f"Nothing was flagged in {'the other ' * bool(shown)}{counted(hidden, 'summary', 'summaries')}."]
    if not audits:
        yield ["This session has no summaries to audit."]
    elif any(each.is_readable for each in audits):
        more = "" if in_full else " Give a summary's id after the session to see all that it kept and dropped."
        yield [(CAVEAT + more, "dim")]


# `trace`: the life of a text in the prompt.

_MOMENT_STYLES = {"left": "bold red", "withheld": "yellow", "returned": "green"}


@command("trace")
@flags.source
@click.argument("text")
@flags.at
def trace(invocation: Invocation, source: str, text: str, at: int | None) -> None:
    """Show when a text entered the prompt, and when and why it left.

    JSON: `{in_prompt, certain, reworded, first_step, left_at_step, covered_by, came_back, source, carried_by, moments}`
    """
    from lcm_tui.analysis.trace import trace as trace_of
    from lcm_tui.present.audit import trace_json

    ledger = invocation.source(source)
    with output.progress("Tracing") as progress:
        life = trace_of(ledger, text, at, progress)
    invocation.report(trace_json(life), lambda: _life(life, ledger))


def _life(life: "Trace", ledger: Ledger) -> Iterator[Line]:
    session, is_ours = ledger.id, ledger.layout(ledger.head()).session_kind.is_ours
    yield [(life.verdict, "bold")]
    for moment in life.moments:
        yield [
            (f"  #{ledger.event(moment.step).position:<5}", "dim"),
            (moment.words, _MOMENT_STYLES.get(moment.kind, "")),
        ]
    if life.to_pin and not life.in_prompt:
        pin, note = f"lcm-tui pin {session} {life.to_pin.id}", f"lcm-tui note {session}"
        if is_ours:
            yield [(f"To bring it back: {pin}", "dim")]
        elif life.to_pin.origin == "human":
            yield [(f"To hand it back to that agent: {note}", "dim")]
        else:
            yield [(f"To hand it back to that agent: {pin}, then {note}", "dim")]


# `compare`: one session under several strategies.


@command("compare")
@flags.source
@click.option("--window", "windows", type=int, multiple=True, metavar="N", help="In tokens; repeat it for several.")
@click.option(
    "--strategy", "strategies", multiple=True, metavar="S", help="Repeat it for several. Default: all, and `recorded`."
)
@flags.summarizer
@flags.tuning
def compare(
    invocation: Invocation, source: str, windows: tuple[int, ...], strategies: tuple[str, ...], **chosen: object
) -> None:
    """Replay a session under several strategies, beside what really happened.

    JSON: `[{strategy, window, session, carry, mean_tokens, peak_tokens, compactions, words_kept, words,
    instructions_kept, instructions, summarizer_tokens, cacheable, cost, caveat}]`
    """
    from lcm_tui.analysis.compare import RECORDED
    from lcm_tui.analysis.compare import compare as compared
    from lcm_tui.present import comparison

    settings = invocation.replay_settings(chosen)
    settings.pop("strategy", None)
    configured_window = [settings.pop("window")] if "window" in settings else []
    if strategies:
        strategies += (RECORDED,)
    ledger = invocation.source(source)
    with output.progress("Comparing") as progress:
        runs = compared(
            ledger,
            strategies,
            windows or configured_window,
            lambda _, *work: progress(*work),
            may_spawn=True,
            **settings,
        )
    invocation.report(map(comparison.row, runs), lambda: _table(runs))


def _table(runs: Sequence["Run"]) -> Iterator[Line]:
    from lcm_tui.present.comparison import COLUMNS, legend

    def row(run: "Run") -> Line:
        cells = [(column.value(run), "bold green" if column.is_best(run, runs) else "") for column in COLUMNS]
        return [run.strategy, *cells, (run.session, render.ID)]

    yield from output.table(["strategy", *(f">{column.heading}" for column in COLUMNS), "session"], map(row, runs))
    yield []
    yield from ([(line, "dim")] for line in legend(runs))
