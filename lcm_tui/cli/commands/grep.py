"""`grep`: searches the originals, the summaries and the system prompts."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

import click

from lcm_tui.cli import flags, output, render
from lcm_tui.cli.flags import command
from lcm_tui.cli.invocation import Invocation
from lcm_tui.cli.terminal import opening_command
from lcm_tui.core.strings import counted, one_line
from lcm_tui.engine.search import finding
from lcm_tui.present.document import Moment
from lcm_tui.store import catalog
from lcm_tui.store.ledger import END

if TYPE_CHECKING:
    from lcm_tui.analysis.search import Match

_SHARERS_NAMED = 3


@command("grep")
@click.argument("arguments", nargs=-1, required=True, metavar="[SESSION] PATTERN")
@click.option("--session", type=flags.SESSION, metavar="SESSION", help="Another way to name the session.")
@click.option("--all", "everywhere", is_flag=True, help="Also search your agents' sessions that are not imported.")
@click.option(
    "--mode",
    type=click.Choice(finding.MODES),
    default="text",
    metavar="M",
    help="`text` (the default), `regex`, or ranked: `words`, or `hybrid` by meaning too.",
)
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Stop after N hits. Default: give all.")
def grep(
    invocation: Invocation,
    arguments: tuple[str, ...],
    session: str | None,
    everywhere: bool,
    mode: str,
    limit: int | None,
) -> None:
    """Search the messages, summaries and system prompts of one session, or of all that are stored.

    JSON: `{hits: [{session, id, step, snippet, covered_by, kind, position, time, title, project, imported,
    sessions}]}`. `kind` is `message`, `summary` or `system`; `covered_by` is the summary that stands for the message.
    """
    from lcm_tui.analysis.search import Query, not_imported, search
    from lcm_tui.present import hits
    from lcm_tui.transcripts.discovery import discover

    *named, pattern = arguments
    if len(named) + (session is not None) + everywhere > 1:
        raise click.UsageError("Give one session or --all, then the pattern; quote a pattern that has spaces.")
    if named:
        session = invocation.meant(named[0])
    if everywhere and mode == "hybrid":
        raise click.UsageError("Only imported sessions can be searched by meaning; with --all, use --mode words.")
    only = None if session is None else invocation.source(session)
    store = invocation.store_or_empty()
    sessions = [catalog.info(only)] if only else catalog.sessions(store)
    files = not_imported(store, discover(output.warn)) if everywhere else []
    with output.progress("Searching") as progress:
        results = search(store, Query(pattern, mode), sessions, files, min(limit or END, END), progress)
    output.warn(*results.problems, lead="Skipped")

    def for_people() -> Iterator[output.Line]:
        yield from _listed(results.matches)
        yield [counted(len(results.matches), "hit") + "." if results.matches else "No hits."]
        if not (results.matches or everywhere or session) and (more := not_imported(store, discover())):
            yield [
                (f"Add --all to search the {counted(len(more), 'session')} on disk that you have not imported.", "dim")
            ]

    first = next((match for match in results.matches if match.kind == "message"), None)
    opening = (
        f"`{opening_command(Moment(first.places[0].session, first.position))}` goes to the first." if first else ""
    )
    invocation.report({"hits": map(hits.as_json, results.matches)}, for_people, opening)


def _listed(matches: list["Match"]) -> Iterator[output.Line]:
    from lcm_tui.present import hits

    for place, group in groupby(matches, lambda match: match.places[0]):
        yield [
            (one_line(place.title, 60) or "(untitled)", "bold"),
            (f"  {hits.about(place)}  ", "dim"),
            (place.session, render.ID),
        ]
        for match in group:
            before, matched, after = hits.around(match)
            yield [*_heading(match), (_remarks(match), "dim")]
            yield ["  ", before, (matched, "bold red"), after]
        yield []


def _heading(match: "Match") -> output.Line:
    if match.origin:
        return [f"#{match.position} ", render.speaker(match.origin), " ", (match.id, render.ID)]
    if match.kind == "system":
        return [("system prompt", "bold magenta")]
    return [("summary", "bold magenta"), (f" {match.id}" if match.places[0].is_stored else "", render.ID)]


def _remarks(match: "Match") -> str:
    first, *others = match.places
    is_open = first.is_stored and match.kind == "message"
    where = f"  under {match.covered_by}" if match.covered_by else "  not summarized" if is_open else ""
    named = ", ".join(place.session for place in others[:_SHARERS_NAMED])
    more = f" and {len(others) - _SHARERS_NAMED:,} more" if len(others) > _SHARERS_NAMED else ""
    return f"{where}  also in {named}{more}" if others else where
