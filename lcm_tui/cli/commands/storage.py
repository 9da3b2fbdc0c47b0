"""Commands that keep the store: `import`, `export`, `verify` and `forget`."""

import json
import re
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lcm_tui.cli import flags, output, render
from lcm_tui.cli.flags import command
from lcm_tui.cli.invocation import Invocation
from lcm_tui.core.errors import BadInput, Interrupted, StoreError
from lcm_tui.core.strings import counted, displayable
from lcm_tui.present.shapes import ForgottenJson, ImportedFileJson, ImportJson, VerifiedJson
from lcm_tui.store import catalog
from lcm_tui.store import forget as forgetting
from lcm_tui.store.database import RESTORE

if TYPE_CHECKING:
    from lcm_tui.transcripts.importer import ImportReport


@command("import")
@click.argument("paths", nargs=-1, required=True, type=Path, metavar="FILE|FOLDER…")
def import_(invocation: Invocation, paths: tuple[Path, ...]) -> None:
    """Store logs as they were recorded, or restore exports.

    A folder or a database stands for all the sessions in it. Bad files are named and skipped, and nothing is stored
    twice.

    JSON: `{session, format, messages, tool_calls, tool_results, compactions, warnings}`; for several, an array of these
    with `file`
    """
    from lcm_tui.transcripts.discovery import found_in

    if len(paths) == 1 and not paths[0].expanduser().is_dir() and len(found_in(paths[0])) <= 1:
        report = _as_json(invocation.import_file(paths[0]))
        invocation.report(report, lambda: [_imported(report)], f"`lcm-tui open {report['session']}`.")
    else:
        _import_all(invocation, paths)


def _import_all(invocation: Invocation, paths: tuple[Path, ...]) -> None:
    from lcm_tui.transcripts.importer import import_all

    with output.progress("Importing") as progress:
        batch = import_all(invocation.store, paths, progress)
    output.warn(*batch.problems, lead="Skipped")
    if not batch.reports:
        raise BadInput("There is no session to import there; `lcm-tui import --help` says what it takes.")
    rows = [ImportedFileJson(**_as_json(report), file=file) for file, report in batch.reports.items()]

    def for_people() -> Iterator[output.Line]:
        for row in rows:
            yield [*_imported(row), (f"  {Path(row['file']).name}", "dim")]
            for warning in row["warnings"]:
                yield ["  ", ("Warning: ", "yellow"), warning]
        skipped = f", and skipped {counted(len(batch.problems), 'file')}" if batch.problems else ""
        yield [f"Imported {counted(len({row['session'] for row in rows}), 'session')}{skipped}."]

    invocation.report(rows, for_people, "`lcm-tui` lists them.")


def _as_json(report: "ImportReport") -> ImportJson:
    return {
        "session": report.session,
        "format": report.format,
        "messages": report.messages,
        "tool_calls": report.tool_calls,
        "tool_results": report.tool_results,
        "compactions": report.compactions,
        "warnings": report.warnings,
    }


def _imported(report: ImportJson) -> output.Line:
    numbers = {"message": report["messages"], "tool call": report["tool_calls"], "compaction": report["compactions"]}
    counts = ", ".join(counted(number, noun) for noun, number in numbers.items())
    return [f"Imported {report['format']} as session ", (report["session"], render.ID), f": {counts}."]


@command("export")
@flags.source
@click.option("--original", is_flag=True, help="The imported file's own bytes.")
def export(invocation: Invocation, source: str, original: bool) -> None:
    """Write a session to stdout, as JSON Lines that `import` restores."""
    from lcm_tui.transcripts.importer import original_chunks
    from lcm_tui.transcripts.native import export_lines

    if original and invocation.json:
        raise click.UsageError("--original gives the file's own bytes, so it cannot be used with --json.")
    ledger = invocation.source(source)
    if invocation.json:
        output.print_json(map(json.loads, export_lines(ledger)))
    else:
        _write(original_chunks(ledger) if original else map(str.encode, export_lines(ledger)))


def _write(chunks: Iterable[bytes]) -> None:
    """Exactly, except to a terminal, which the bytes could steer."""
    if sys.stdout.isatty():
        sys.stdout.writelines(displayable(chunk.decode(errors="replace")) for chunk in chunks)
    else:
        sys.stdout.buffer.writelines(chunks)


@command("verify")
def verify(invocation: Invocation) -> None:
    """Check the store, and exit with 1 if it has a problem.

    JSON: `{ok, problems}`
    """
    from lcm_tui.engine.verify import verify as problems_in

    try:
        with output.progress("Verifying") as progress:
            problems = problems_in(invocation.existing_store, progress)
    except StoreError as error:
        invocation.report(VerifiedJson(ok=False, problems=[str(error)]), list)
        raise
    result = VerifiedJson(ok=not problems, problems=problems)
    if problems:
        invocation.report(result, lambda: ([("✗ ", "red"), problem] for problem in problems))
        found = counted(len(problems), "problem")
        raise StoreError(f"The store has {found}; {RESTORE}, or `export` the sessions that are whole.")
    checked = counted(len(catalog.sessions(invocation.existing_store)), "session")
    invocation.report(result, lambda: [[("✓ ", "green"), f"No problems in {checked}."]])


_SECONDS = {"h": 3600, "d": 86_400, "": 86_400, "w": 7 * 86_400}


def age_in_seconds(text: str) -> float:
    if not (match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([hdw]?)", text)):
        raise ValueError(f"{text[:40]!r} is not an age, such as 12h, 30d or 8w.")
    return float(match[1]) * _SECONDS[match[2]]


@command("forget")
@click.argument("session", type=flags.SESSION, required=False)
@click.option("--yes", is_flag=True, help="Do not ask.")
@click.option("--with-derived", is_flag=True, help="Also delete its forks, its replays and other imports of its file.")
@click.option("--older-than", type=age_in_seconds, metavar="AGE", help="All sessions untouched for 12h, 30d, 8w…")
def forget(
    invocation: Invocation, session: str | None, yes: bool, with_derived: bool, older_than: float | None
) -> None:
    """Delete a session for good, with its sub-agents and branches.

    JSON: `{forgotten, kept_for}`. `kept_for` names the sessions for which shared messages stayed.
    """
    if (session is None) == (older_than is None):
        raise click.UsageError("Give either SESSION or --older-than.")
    store = invocation.existing_store
    ledgers = (
        forgetting.older_than(store, time.time() - (older_than or 0))
        if session is None
        else [invocation.source(session)]
    )
    if ledgers and not yes:
        _confirm(invocation, forgetting.plan(store, ledgers, with_derived=with_derived))
    with output.progress("Forgetting"):
        done = forgetting.forget(store, ledgers, with_derived=with_derived)
    result: ForgottenJson = {
        "forgotten": [info.id for info in done.sessions],
        "kept_for": [info.id for info in done.kept_for],
    }
    invocation.report(result, lambda: _listed(done, "Forgot") if done.sessions else [["No session is that old."]])


def _confirm(invocation: Invocation, plan: forgetting.Forgetting) -> None:
    if not invocation.has_screen:
        raise BadInput(f"This would delete {counted(len(plan.sessions), 'session')} for good; add --yes to confirm.")
    output.print_lines(_listed(plan, "This deletes"))
    if not click.confirm("Delete for good?"):
        raise Interrupted("Nothing was deleted.")


def _listed(plan: forgetting.Forgetting, verb: str) -> Iterator[output.Line]:
    yield [f"{verb} {counted(len(plan.sessions), 'session')}:"]
    yield from render.sessions(plan.sessions)
    if plan.kept_for:
        yield []
        yield [("Some messages stay in the store, because these sessions hold them too:", "yellow")]
        yield from render.sessions(plan.kept_for)
