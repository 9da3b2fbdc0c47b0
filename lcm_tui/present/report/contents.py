"""What a report says, in order: what recurs, the findings with their advice, and only then the tables."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from pathlib import PureWindowsPath

from lcm_tui.analysis.costs import Tally
from lcm_tui.analysis.findings.finding import Finding
from lcm_tui.analysis.prices import dollars
from lcm_tui.analysis.report.report import Covered, Report
from lcm_tui.core.strings import counted
from lcm_tui.present import bill, findings, why
from lcm_tui.present.document import (
    Block,
    Document,
    Listing,
    Moment,
    More,
    Paragraph,
    Quoted,
    Section,
    Table,
    TableRow,
    Text,
    aside,
    joined,
)

SESSIONS = "Sessions, dearest first"
_EMPTY = "No sessions were found. Name a file or a folder, widen --since or --project, or try `lcm-tui demo`."
_MOST_DAYS, _MOST_ROWS, _MOST_SESSIONS = 14, 6, 500


def document(report: Report) -> Document:
    if not report.sessions:
        return Document("No sessions", [Paragraph(_EMPTY)])
    blocks = [block for part in _PARTS for block in part(report)]
    title = title_of(session) if (session := only(report)) else counted(len(report.sessions), "session")
    return Document(title, blocks, _subtitle(report))


def of_one(session: Covered) -> Document:
    """What a report on many says of each."""
    report = Report([session])
    cards = [block for section in _findings(report) for block in section.blocks]
    opening = Listing(["lcm-tui open ", Quoted(shlex.quote(session.session), 0, "session", session.session)])
    return Document(title_of(session), [*_overview(report), *cards, opening], _subtitle(report))


def only(report: Report) -> Covered | None:
    return report.sessions[0] if len(report.sessions) == 1 else None


def title_of(session: Covered, width: int = 100) -> Text:
    return Quoted(session.glance.title or "Untitled", width, "session", session.session)


def _subtitle(report: Report) -> Text:
    first = max(report.since or 0, min(session.glance.started for session in report.sessions))
    days = dict.fromkeys(day(date.fromtimestamp(time)) for time in (first, report.sessions[0].glance.ended))
    where: list[Text] = [counted(len({each.project for each in report.sessions}), "project")]
    if session := only(report):
        where = [session.glance.project and Quoted(session.glance.project, noun="project"), session.glance.format]
    return joined([" to ".join(days), *where])


def _overview(report: Report) -> Iterator[Block]:
    glances, total = [session.glance for session in report.sessions], report.total
    own_calls = sum(glance.calls for glance in glances)
    active = glances[0].active if only(report) else 0
    yield from findings.overview(active, own_calls, total, sum(glance.compactions for glance in glances))
    if shared := sum(session.shared for session in report.sessions):
        yield aside(f"Calls that resumed or forked sessions share ({shared:,}) count once.")
    elif only(report) and not report.since:
        yield from map(aside, findings.uncounted(own_calls, total.calls))


def _findings(report: Report) -> Iterator[Section]:
    homes = {id(each.finding): each.session for each in report.findings}

    def home(finding: Finding) -> findings.FoundIn:
        session = homes[id(finding)]
        return findings.FoundIn(session.session, "" if only(report) else title_of(session, 60))

    calls = (call for session in report.sessions for call in session.calls())
    yield findings.section([each.finding for each in report.findings], calls, home)


def _spending(report: Report) -> Iterator[Block]:
    """A table of one row would only repeat the total."""
    projects = _project_names(report)
    days: list[tuple[Text, Tally]] = [(day(each), tally) for each, tally in report.by_day.items()]
    if earlier := days[:-_MOST_DAYS]:
        days[:-_MOST_DAYS] = [(counted(len(earlier), "earlier day"), Tally.sum(tally for _, tally in earlier))]
    tables = {
        "By day": days,
        "By project": _largest([(projects[folder], tally) for folder, tally in report.by_project.items()]),
        "By model": _largest([(model or "unnamed", tally) for model, tally in report.by_model.items()]),
    }
    shown = [_table(heading, rows) for heading, rows in tables.items() if len(rows) > 1]
    if shown:
        yield Section("Spending", shown)


def _largest(rows: list[tuple[Text, Tally]]) -> list[tuple[Text, Tally]]:
    """The last row stands for all that do not fit."""
    if len(rows) <= _MOST_ROWS:
        return rows
    rest = rows[_MOST_ROWS - 1 :]
    return [*rows[: _MOST_ROWS - 1], (f"{len(rest):,} others", Tally.sum(tally for _, tally in rest))]


def _table(heading: str, rows: Sequence[tuple[Text, Tally]]) -> Table:
    """The bars show dollars, or tokens where nothing has a price."""
    sizes = [tally.dollars for _, tally in rows]
    sizes = sizes if any(sizes) else [tally.prompt for _, tally in rows]
    return Table(
        [heading, ">cost", ">calls"],
        [
            TableRow([name, cost(tally), f"{tally.calls:,}"], size / (max(sizes) or 1))
            for (name, tally), size in zip(rows, sizes, strict=True)
        ],
    )


def _sessions(report: Report) -> Iterator[Block]:
    if only(report):
        return
    projects, headings = _project_names(report), ["ended", ">cost", ">findings", "project", "session"]
    rows = [
        TableRow(
            [
                day(date.fromtimestamp(each.glance.ended)),
                cost(each.tally),
                f"{len(each.findings):,}",
                projects[each.project],
                title_of(each),
            ],
            moment=Moment(each.session),
        )
        for each in dearest(report)
    ]
    first, rest = rows[: findings.SHOWN], rows[findings.SHOWN :]
    more = [More(counted(len(rest), "more session"), [Table(headings, rest)])] if rest else []
    yield Section(SESSIONS, [Table(headings, first), *more])


_PARTS: Sequence[Callable[[Report], Iterable[Block]]] = (
    _overview,
    why.report_blocks,
    _findings,
    bill.report_blocks,
    _spending,
    _sessions,
)


def dearest(report: Report) -> list[Covered]:
    return sorted(report.sessions, key=lambda each: (-each.tally.dollars, -each.tally.prompt))[:_MOST_SESSIONS]


def _project_names(report: Report) -> Mapping[str, Text]:
    """A folder by its last part, or by its last two where another ends the same."""
    paths = {each.project: PureWindowsPath(each.project) for each in report.sessions}
    counts = Counter(path.name for path in paths.values())
    names = {}
    for folder, path in paths.items():
        taken = 1 + (counts[path.name] > 1)
        is_home = path.parts[-taken - 1 : -taken] in (("home",), ("Users",))  # Only whole is it known for one.
        names[folder] = folder if is_home else "/".join(path.parts[-taken:])
    return {folder: Quoted(name, 40, "project", folder) if name else "no project" for folder, name in names.items()}


def cost(tally: Tally) -> str:
    """A plus sign says that the true cost is higher; the total's caveats say why."""
    if tally.known_cost is None:
        return "unknown" if tally.calls else "–"
    return dollars(tally.dollars) + "+" * bool(tally.caveats)


def day(moment: date) -> str:
    return f"{moment.day} {moment:%b %Y}"
