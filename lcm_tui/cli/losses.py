"""Commands that show what compaction lost."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from lcm_tui.cli import flags, output, render
from lcm_tui.cli.flags import command
from lcm_tui.cli.invocation import Invocation
from lcm_tui.cli.output import Line
from lcm_tui.core.errors import BadInput
from lcm_tui.core.summaries import Summary
from lcm_tui.core.text import compact_number, one_line
from lcm_tui.engine.dag import find_item
from lcm_tui.engine.view import view_at

if TYPE_CHECKING:
    from lcm_tui.analysis.audit import Audit, Finding
    from lcm_tui.analysis.compare import Run
    from lcm_tui.analysis.trace import Trace

_FINDINGS_IN_AN_OVERVIEW = 5
_RUN_KEYS = {
    *("strategy", "window", "session", "carry", "mean_tokens", "peak_tokens", "compactions"),
    *("instructions_kept", "instructions", "summarizer_tokens", "cacheable", "cost", "caveat"),
}
"""Those of a Run's fields that scripts may rely on."""
_MOMENT_STYLES = {"left": "bold red", "withheld": "yellow", "returned": "green"}


@command("audit")
@flags.session
@click.argument("id", required=False)
def audit(invocation: Invocation, session: str, id: str | None) -> None:
    """List the exact names that summaries kept, dropped or made up.

    It checks wording, not meaning. Give a summary's ID for all its findings.
    """
    from lcm_tui.analysis.audit import audit as audit_of

    view = view_at(invocation.ledger(session), most_messages=1)
    item = None if id is None else find_item(view.ledger, id)
    if item is not None and not isinstance(item, Summary):
        raise BadInput(f"{item.id} is a message, and audits are of summaries; `lcm-tui dag` lists them.")
    summaries = [item] if item else list(view.dag.walk(view.summaries))
    audits = []
    with output.progress("Auditing") as progress:
        for summary in summaries:
            audits.append(audit_of(view, summary))
            progress(len(audits), len(summaries))
    most = None if item else _FINDINGS_IN_AN_OVERVIEW
    invocation.report([each.to_json() for each in audits], lambda: _audits(audits, most))


def _audits(audits: Sequence["Audit"], most: int | None) -> Iterator[Line]:
    for each in audits:
        yield render.summary_heading(each.summary)
        yield ["  ", each.headline]
        said = [finding for finding in each.dropped if not finding.used_at and not finding.incidental]
        yield from _findings(("Dropped, and used later", "bold red"), each.used_later, most)
        yield from _findings(("In no source", "bold yellow"), each.unsupported, most)
        yield from _findings(("Instructions not carried", "bold yellow"), each.instructions, most)
        if most is None:
            yield from _findings(("Dropped", "bold"), said, most)
            yield from _findings(("Kept", "bold green"), each.kept, most)
            if rest := len(each.dropped) - len(said) - len(each.used_later):
                yield [(f"  {rest:,} more dropped names only went by in code or output; --json lists them.", "dim")]
        yield []
    if not audits:
        yield ["This session has no summaries to audit."]
    elif most:
        yield [("`lcm-tui audit SESSION ID` lists all the findings of one summary.", "dim")]


def _findings(title: tuple[str, str], findings: Sequence["Finding"], most: int | None) -> Iterator[Line]:
    if findings:
        yield ["  ", title, (f" ({len(findings):,})", "dim")]
    for finding in findings[:most]:
        yield ["    ", one_line(finding.text, 100), (f"  {finding.remark}", "dim")]


@command("trace")
@flags.session
@click.argument("text")
@flags.at
def trace(invocation: Invocation, session: str, text: str, at: int | None) -> None:
    """Show when a text entered the prompt, and when and why it left."""
    from lcm_tui.analysis.trace import trace as trace_of

    with output.progress("Tracing") as progress:
        life = trace_of(invocation.ledger(session), text, at, progress)
    invocation.report(life.to_json(), lambda: _life(life, session))


def _life(life: "Trace", session: str) -> Iterator[Line]:
    yield [(life.verdict, "bold")]
    for moment in life.moments:
        yield [
            (f"  step {moment.step:<{len(str(life.step))}}  ", "dim"),
            (moment.words, _MOMENT_STYLES.get(moment.kind, "")),
        ]
    if life.source and not life.in_prompt:
        yield [(f"To bring it back: lcm-tui pin {session} {life.source.id}", "dim")]


@command("compare")
@flags.source
@click.option("--window", "windows", type=int, multiple=True, metavar="N", help="In tokens; repeat it for several.")
@click.option("--strategy", "strategies", multiple=True, metavar="S", help="Repeat it for several. Default: all.")
@flags.summarizer
@flags.tuning
def compare(
    invocation: Invocation, source: str, windows: tuple[int, ...], strategies: tuple[str, ...], **chosen: Any
) -> None:
    """Replay a session under several strategies, side by side."""
    from lcm_tui.analysis.compare import compare as compared

    settings = invocation.replay_settings(chosen)
    settings.pop("strategy", None)
    configured_window = [settings.pop("window")] if "window" in settings else []
    ledger = invocation.source(source)
    with output.progress("Comparing") as progress:
        runs = compared(ledger, strategies, windows or configured_window, lambda _, *work: progress(*work), **settings)
    rows = [{key: value for key, value in run.to_json().items() if key in _RUN_KEYS} for run in runs]
    invocation.report(rows, lambda: _comparison(runs))


def _comparison(runs: Sequence["Run"]) -> Iterator[Line]:
    from lcm_tui.analysis.carry import CAVEAT
    from lcm_tui.analysis.prices import dollars

    headings = [
        "strategy",
        ">window",
        ">carry",
        ">rules",
        ">mean",
        ">peak",
        ">folds",
        ">cached",
        ">cost",
        "session",
    ]
    best = max(run.carry or 0 for run in runs)
    rows: list[Line] = [
        [
            run.strategy,
            compact_number(run.window),
            "–" if run.carry is None else (f"{run.carry:.0%}", "bold green" if run.carry == best else ""),
            f"{run.instructions_kept}/{run.instructions}",
            compact_number(run.mean_tokens),
            compact_number(run.peak_tokens),
            f"{run.compactions:,}",
            f"{run.cacheable:.0%}",
            dollars(run.cost),
            (run.session, render.ID),
        ]
        for run in runs
    ]
    yield from output.table(headings, rows)
    yield []
    yield [("carry: of the older names that tool calls used, the share in the prompt.", "dim")]
    yield [(CAVEAT, "dim")]
    yield [("rules: your instructions still verbatim at the end. folds: compactions.", "dim")]
    yield [("mean, peak: prompt tokens. They, the cached share and the cost are estimates.", "dim")]
