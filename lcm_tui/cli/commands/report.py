"""`report`: what sessions cost and what hurt in them."""

import sys
import time
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lcm_tui.cli import flags, output
from lcm_tui.cli.commands.storage import age_in_seconds
from lcm_tui.cli.config import configured
from lcm_tui.cli.flags import command
from lcm_tui.cli.invocation import Invocation
from lcm_tui.core.errors import BadInput, Interrupted

if TYPE_CHECKING:
    from lcm_tui.analysis.report.report import Report

_MOST_WARNINGS = 20


def _moment(text: str) -> float:
    try:
        return datetime.fromisoformat(text).timestamp() if "-" in text else time.time() - age_in_seconds(text)
    except (ValueError, OverflowError):
        raise ValueError(
            f"{text[:40]!r} is neither an age, such as 12h, 7d or 4w, nor a date, such as 2026-12-01."
        ) from None


filters = flags.together(
    click.option("--since", type=_moment, metavar="AGE|DATE", help="Only what happened since 12h, 7d, 2026-12-01…"),
    click.option("--project", metavar="P", help="Only the sessions of this project: its folder's name or path."),
)


@command("report")
@flags.sources
@filters
@click.option("--html", type=Path, metavar="FILE", help="Write one page that needs no network.")
@click.option("--markdown", type=Path, metavar="FILE", help="Write the findings for a bug report; - prints them.")
@click.option("--sqlite", type=Path, metavar="FILE", help="Write sessions, calls and findings as tables.")
@click.option(
    "--text/--no-text", default=None, help="Put the sessions' text in the files, masked; or leave it out everywhere."
)
@click.option("--no-mask", is_flag=True, help="Put the text in the files with its secrets, addresses and home folders.")
def report(
    invocation: Invocation,
    names: Sequence[str],
    since: float | None,
    project: str | None,
    html: Path | None,
    markdown: Path | None,
    sqlite: Path | None,
    text: bool | None,
    no_mask: bool,
) -> None:
    """Say what went wrong, what to do about it, and what it cost.

    With no argument it covers every session on disk. It imports nothing.

    JSON: `{cost, caveats, sessions, days, projects, models, warnings, corrections, repeated, bill, input_cost, growth,
    savings, findings: [{kind, cause, session, step, tokens, cost, text, evidence, remedy}]}`
    """
    from lcm_tui.analysis.why.answers import with_patterns
    from lcm_tui.present.privacy import Privacy
    from lcm_tui.present.report import contents, records, sharing

    if text is False and no_mask:
        raise click.UsageError("Give either --no-text or --no-mask.")
    prints_markdown = markdown == Path("-")
    if Path("-") in (html, sqlite) or (prints_markdown and invocation.json):
        raise click.UsageError("Only --markdown can be printed with -, and not together with --json.")
    files = [path for path in (html, None if prints_markdown else markdown, sqlite) if path]
    if len({path.resolve() for path in files}) < len(files):
        raise click.UsageError("Give --html, --markdown and --sqlite a file each.")
    for path in files:
        sharing.check_target(path)
    configured()
    found = gathered_report(invocation, names, since, project)
    found = with_patterns(store := invocation.store_or_empty(), found)
    is_shared = bool(files or prints_markdown)
    shared = sharing.privacy_for(found, store, bool(text or no_mask) and is_shared, not no_mask)
    if html:
        sharing.save_text(html, sharing.as_page(found, shared, store))
    if prints_markdown:
        sys.stdout.write(sharing.as_markdown(found, shared))
    elif markdown:
        sharing.save_text(markdown, sharing.as_markdown(found, shared))
    if sqlite:
        sharing.save(sqlite, lambda draft: records.write_tables(found, shared, draft))
    on_screen = Privacy(has_text=text is not False, is_masked=text is False)
    if invocation.json or not is_shared:
        next = "add --html FILE for a page with charts, which you can share." * bool(found.sessions)
        invocation.answer(records.as_json(found, on_screen), lambda: on_screen.document(contents.document(found)), next)
    elif files:
        output.print_lines([[f"Wrote {', '.join(map(str, files))}. {shared.notice}"]], err=prints_markdown)
    output.warn(*found.warnings[:_MOST_WARNINGS])
    if unsaid := found.warnings[_MOST_WARNINGS:]:
        output.warn(f"and {len(unsaid):,} more, which --json lists.")


def gathered_report(invocation: Invocation, names: Sequence[str], since: float | None, project: str | None) -> "Report":
    from lcm_tui.analysis.report import gathering
    from lcm_tui.analysis.report.report import combine

    unreadable: list[str] = []
    named, problems = _named(invocation, names, since, unreadable.append)
    store = invocation.store_or_empty()
    sources = named if names else gathering.everything(store, since, unreadable.append)
    try:
        with output.progress("Reading sessions") as progress:
            gathered = gathering.gather(store, sources, progress) | problems
    except KeyboardInterrupt:
        raise Interrupted("Stopped. What was read is remembered, so the same command carries on.") from None
    if len(names) == 1 and not Path(names[0]).is_dir() and len(gathered) == 1:
        [only] = gathered.values()
        if isinstance(only, str):
            raise BadInput(only)
    if not names:
        gathering.drop_missing(store, sources)
    return combine(gathered, gathering.imported_ids(store, sources), since, project, unreadable)


def _named(
    invocation: Invocation, names: Sequence[str], since: float | None, warn: Callable[[str], None]
) -> tuple[list[str], dict[str, str]]:
    """The sources, and why some of the named files cannot be listed."""
    from lcm_tui.analysis.report.gathering import locations
    from lcm_tui.transcripts.discovery import found_in

    sources, problems = [], {}
    for name in names:
        if not name or not (invocation.is_file(name) or Path(name).is_dir()):
            sources.append(invocation.source(name).id)
            continue
        try:
            sources += locations(found_in(name, warn), since if Path(name).is_dir() else None)
        except BadInput as error:
            problems[name] = str(error)
    return list(dict.fromkeys(sources)), problems
