"""Commands that move sessions into and out of the store, and check it."""

import json
import re
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from lcm_tui.cli import flags, output, render
from lcm_tui.cli.flags import command
from lcm_tui.cli.invocation import Invocation
from lcm_tui.core.errors import BadInput, Interrupted, StoreError
from lcm_tui.core.text import counted, displayable
from lcm_tui.store import catalog
from lcm_tui.store import forget as forgetting

_SECONDS = {"h": 3600, "d": 86_400, "": 86_400, "w": 7 * 86_400}


@command("import")
@click.argument("file", type=Path)
def import_(invocation: Invocation, file: Path) -> None:
    """Store a transcript as it was recorded, or restore an export."""
    report = invocation.import_file(file)
    nouns = {"messages": "message", "tool_calls": "tool call", "compactions": "compaction"}
    counts = ", ".join(counted(report[key], noun) for key, noun in nouns.items())
    line: output.Line = [f"Imported {report['format']} as session ", (report["session"], render.ID), f": {counts}."]
    invocation.report(report, lambda: [line])


@command("export")
@flags.session
@click.option("--original", is_flag=True, help="The imported file's own bytes.")
def export(invocation: Invocation, session: str, original: bool) -> None:
    """Write a session to stdout, as JSONL that `import` restores."""
    from lcm_tui.transcripts.importer import original_chunks
    from lcm_tui.transcripts.native import export_lines

    if original and invocation.json:
        raise click.UsageError("--original gives the file's own bytes, so it cannot be used with --json.")
    ledger = invocation.ledger(session)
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
    """Check the store's invariants."""
    from lcm_tui.engine.verify import verify as problems_in

    try:
        with output.progress("Verifying") as progress:
            problems = problems_in(invocation.store, progress)
    except StoreError as error:
        invocation.report({"ok": False, "problems": [str(error)]}, list)
        raise
    lines: list[output.Line] = [[("✗ ", "red"), problem] for problem in problems]
    if not problems:
        # A mistyped --db is a new, empty store, which the count gives away.
        lines = [[("✓ ", "green"), f"No problems in {counted(len(catalog.sessions(invocation.store)), 'session')}."]]
    invocation.report({"ok": not problems, "problems": problems}, lambda: lines)
    if problems:
        found = counted(len(problems), "problem")
        raise StoreError(f"The store has {found}; restore a backup, or `export` the sessions that are whole.")


def _age_in_seconds(text: str) -> float:
    if not (match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([hdw]?)", text)):
        raise ValueError(f"{text[:40]!r} is not an age, such as 12h, 30d or 8w.")
    return float(match[1]) * _SECONDS[match[2]]


@command("forget")
@click.argument("session", required=False)
@click.option("--yes", is_flag=True, help="Do not ask.")
@click.option("--with-derived", is_flag=True, help="Also delete its forks, its replays and other imports of its file.")
@click.option("--older-than", type=_age_in_seconds, metavar="AGE", help="All sessions untouched for 12h, 30d, 8w…")
def forget(
    invocation: Invocation, session: str | None, yes: bool, with_derived: bool, older_than: float | None
) -> None:
    """Delete a session for good, from indexes and free pages too."""
    if (session is None) == (older_than is None):
        raise click.UsageError("Give either SESSION or --older-than.")
    store = invocation.store
    ledgers = (
        forgetting.older_than(store, time.time() - (older_than or 0))
        if session is None
        else [invocation.ledger(session)]
    )
    if ledgers and not yes:
        _confirm(invocation, forgetting.plan(store, ledgers, with_derived=with_derived))
    with output.progress("Forgetting"):
        done = forgetting.forget(store, ledgers, with_derived=with_derived)
    result = {"forgotten": [info.id for info in done.sessions], "kept_for": [info.id for info in done.kept_for]}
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
