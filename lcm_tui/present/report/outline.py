"""What every form of a report says, in the same words."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import date, datetime
from pathlib import PureWindowsPath
from typing import NamedTuple

from lcm_tui.analysis.costs import Tally
from lcm_tui.analysis.prices import dollars
from lcm_tui.analysis.report.report import Covered, Placed, Report
from lcm_tui.core.strings import compact_number, counted, displayable
from lcm_tui.present.findings import Headline, figures, headlines, nothing_found, price_of, uncounted
from lcm_tui.present.report.privacy import Privacy

EMPTY = "No sessions were found."


class Topic(NamedTuple):
    """A headline, with the session of each of its findings."""

    headline: Headline
    placed: list[Placed]

    @property
    def spread(self) -> str:
        return f"in {counted(len({each.session for each in self.placed}), 'session')}"


class Share(NamedTuple):
    name: str
    tally: Tally
    part: float
    """Of the largest in its table."""


def topics(report: Report) -> list[Topic]:
    """Worst first. Over several sessions, what recurs adds up."""
    placed = {id(each.finding): each for each in report.findings}
    found = headlines(each.finding for each in report.findings)
    return [Topic(headline, [placed[id(finding)] for finding in headline.findings]) for headline in found]


def only(report: Report) -> Covered | None:
    return report.sessions[0] if len(report.sessions) == 1 else None


def title(report: Report) -> str:
    if session := only(report):
        return session.glance.title or "Untitled session"
    return counted(len(report.sessions), "session")


def subtitle(report: Report) -> str:
    if not report.sessions:
        return ""
    first = max(report.since or 0, min(session.glance.started for session in report.sessions))
    days = dict.fromkeys(day(date.fromtimestamp(time)) for time in (first, report.sessions[0].glance.ended))
    if session := only(report):
        where = [session.glance.project, session.glance.format]
    else:
        where = [counted(len({each.glance.project for each in report.sessions}), "project")]
    return " · ".join(filter(None, [" to ".join(days), *where]))


def overview(report: Report) -> str:
    active = session.glance.active if (session := only(report)) else 0
    compactions = sum(each.glance.compactions for each in report.sessions)
    return " · ".join(figures(active, calls(report), report.total, compactions))


def calls(report: Report) -> int:
    """Those that were paid for, or all if the sessions report no usage."""
    return report.total.calls or sum(session.glance.calls for session in report.sessions)


def notes(report: Report) -> list[str]:
    """What the total leaves out on purpose."""
    shared = sum(session.shared for session in report.sessions)
    if shared:
        return [f"Calls that resumed or forked sessions share ({shared:,}) count once."]
    session = only(report)
    return uncounted(session.glance.calls, report.total.calls) if session and not report.since else []


def clean(report: Report) -> str:
    said = nothing_found(call for session in report.sessions for call in session.calls())
    return said if only(report) else said.replace("This session is", "These sessions are")


def tables(report: Report) -> dict[str, list[Share]]:
    """Spending, by heading. A table of one row would only repeat the total."""
    days = {day(each): tally for each, tally in report.by_day.items()}
    names = project_names(report)
    projects = {names[folder]: tally for folder, tally in report.by_project.items()}
    models = {model or "unnamed": tally for model, tally in report.by_model.items()}
    found = {"By day": days, "By project": projects, "By model": models}
    return {heading: shares(rows) for heading, rows in found.items() if len(rows) > 1 or (rows and not only(report))}


def shares(rows: Mapping[str, Tally]) -> list[Share]:
    """By dollars, or by tokens where nothing has a price."""
    sizes = [tally.dollars for tally in rows.values()]
    sizes = sizes if any(sizes) else [tally.prompt for tally in rows.values()]
    return [Share(*row, size / (max(sizes) or 1)) for row, size in zip(rows.items(), sizes, strict=True)]


def at_most(rows: list[Share], count: int) -> list[Share]:
    """The last row stands for all that do not fit."""
    if len(rows) <= count:
        return rows
    rest = Tally.sum(row.tally for row in rows[count - 1 :])
    return shares({row.name: row.tally for row in rows[: count - 1]} | {f"{len(rows) - count + 1:,} others": rest})


def shortened(heading: str, rows: list[Share], most_days: int, most_rows: int) -> list[Share]:
    """One of `tables`, with one row for all that it leaves out."""
    return _latest(rows, most_days) if heading == "By day" else at_most(rows, most_rows)


def _latest(days: list[Share], count: int) -> list[Share]:
    """A first row stands for all the days before those."""
    earlier, shown = days[:-count], days[-count:]
    rest = [Share(counted(len(earlier), "earlier day"), Tally.sum(row.tally for row in earlier), 0)] if earlier else []
    return rest + shares({row.name: row.tally for row in shown})


def dearest(report: Report) -> list[Covered]:
    return sorted(report.sessions, key=lambda each: (-each.tally.dollars, -each.tally.prompt))


def project_names(report: Report) -> dict[str, str]:
    """A folder by its last part, unless another has the same."""
    lasts = {each.glance.project: PureWindowsPath(each.glance.project).name for each in report.sessions}
    counts = Counter(lasts.values())
    return {folder: (last if last and counts[last] == 1 else folder) or "no project" for folder, last in lasts.items()}


def cost(tally: Tally) -> str:
    """A plus sign says that the true cost is higher; the total's caveats say why."""
    if tally.known_cost is None:
        return "unknown" if tally.calls else "–"
    return dollars(tally.dollars) + "+" * bool(tally.unpriced)


def volume(tally: Tally) -> str:
    cached = f", {tally.cached_share:.0%} cached" if tally.cached_share else ""
    return f"{compact_number(tally.prompt)} tokens in{cached}"


def day(moment: date) -> str:
    return f"{moment.day} {moment:%b %Y}"


def day_of(seconds: float) -> str:
    return day(datetime.fromtimestamp(seconds))


def opening_command(placed: Placed) -> str:
    return f"lcm-tui open {shlex.quote(placed.session.session)} --at {placed.finding.step}"


# The findings as Markdown, for a bug report.

_MOST_DAYS, _MOST_ROWS = 31, 10
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LITERAL = re.compile(r"(`[^`]+`|(?<!\w)(?:@[\w/-]+|#\d+(?:–\d+)?)|(?:\b\w{1,10}://|www\.)[^\s`”]+)")


def markdown(report: Report, privacy: Privacy) -> str:
    """Of a report that is veiled already."""
    return "\n".join(_lines(report, privacy)) + "\n"


def _lines(report: Report, privacy: Privacy) -> Iterator[str]:
    yield f"# {_text(title(report))}\n"
    if report.sessions:
        yield f"{_text(subtitle(report))}\n\n**{_text(overview(report))}**\n"
        yield from (f"{note}\n" for note in notes(report))
        yield "## Findings\n"
        for number, topic in enumerate(topics(report), 1):
            yield from _topic(number, topic, has_many=not only(report))
        if not report.findings:
            yield f"{clean(report)}\n"
    for heading, rows in tables(report).items():
        yield f"## {heading}\n\n| | Cost | Calls | Prompts |\n|---|--:|--:|---|"
        for name, tally, _ in shortened(heading, rows, _MOST_DAYS, _MOST_ROWS):
            yield f"| {_cell(name)} | {_text(cost(tally))} | {tally.calls:,} | {volume(tally)} |"
        yield ""
    yield f"_Written by lcm-tui. {privacy.value}_"


def _topic(number: int, topic: Topic, has_many: bool) -> Iterator[str]:
    headline = topic.headline
    parts = [f"{number}. {headline.title}", headline.price, topic.spread if has_many else ""]
    yield f"### {_text(' · '.join(filter(None, parts)))}\n\n{_text(headline.text)}\n"
    for index, (finding, session) in enumerate(topic.placed[:_MOST_ROWS]):
        where = f"Step {finding.step}" + (f" of “{session.glance.title}”" if has_many else "")
        price = price_of(finding.cost, finding.tokens, finding.kind)
        said = f": {finding.text}" + (f" ({price})" if price else "") if len(topic.placed) > 1 else ""
        yield f"- {_text(where + said)}"
        for label, quote, _ in () if index else finding.evidence:
            yield f"  - {_text(f'{label}: “{quote}”' if quote else label)}"
    if (more := len(topic.placed) - _MOST_ROWS) > 0:
        yield f"- and {more:,} more"
    yield f"\n**What to do:** {headline.remedy}\n"


def _text(text: str) -> str:
    """On one line, and with nothing that Markdown or a forge would act on: no link, tag, mention or issue number."""
    pieces = _LITERAL.split(" ".join(displayable(text).split()))
    return "".join(
        f"`{piece.strip('`')}`" if index % 2 else _MARKUP.sub(r"\\\g<0>", piece).translate(_ENTITIES)
        for index, piece in enumerate(pieces)
    )


def _cell(text: str) -> str:
    """A bar ends a table's cell even inside code."""
    return _text(text.replace("|", "¦"))
