"""What every call carries, across sessions: what went unused and can be turned off, and what grew."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from lcm_tui.analysis.bill import BillItem, Source, is_overhead
from lcm_tui.analysis.report.report import Covered, Report
from lcm_tui.clients.billing import Setting

ENOUGH_SESSIONS = 3
_NAME_ONLY = 20
"""Tokens. A tool that is loaded on demand costs no more than its name."""
_LEAST_GROWTH = 1000
_FEWEST_SINCE = 2
_MOST_COMPARED = 200


class Remedy(NamedTuple):
    settings: list[Setting]
    """One for each client that carried the item."""
    sessions: int


class Growth(NamedTuple):
    project: str
    source: Source
    since: Covered
    """The first session that had more of it."""
    tokens: int
    cost: float | None
    """Of the added part, so far."""


def remedies(report: Report) -> dict[Source, Remedy]:
    """For what was never used, although enough sessions had it."""
    unused = {
        item.source for item in report.bill if item.uses == 0 and (item.kind != "tool" or item.tokens > _NAME_ONLY)
    }
    holders: dict[Source, list[Covered]] = defaultdict(list)
    for session in report.sessions:
        for item in session.sums.bill:
            if item.source in unused:
                holders[item.source].append(session)
    # Of one project's sessions we cannot tell whether another project needs the item.
    is_one_project = len({session.project for session in report.sessions}) == 1
    found = {}
    for source, sessions in holders.items():
        settings = [
            Setting((is_one_project and client.project_file) or client.user_file, text)
            for client in dict.fromkeys(session.remedies for session in sessions)
            if client and (text := client.turn_off(*source))
        ]
        if settings and len(sessions) >= ENOUGH_SESSIONS:
            found[source] = Remedy(settings, len(sessions))
    return found


def growth(report: Report) -> list[Growth]:
    """Largest first."""
    series: dict[tuple[str, object], list[Covered]] = defaultdict(list)
    for session in sorted(report.sessions, key=lambda each: each.glance.started):
        if session.sums.bill:
            series[session.project, session.client or session.glance.format].append(session)
    found = (each for sessions in series.values() for each in _growth_in(sessions[-_MOST_COMPARED:]))
    return sorted(found, key=lambda each: -each.tokens)


def _growth_in(sessions: Sequence[Covered]) -> Iterator[Growth]:
    bills = [{item.source: item for item in each.sums.bill if is_overhead(item)} for each in sessions]
    totals = [sum(item.tokens for item in bill.values()) for bill in bills]
    for source in bills[-1]:
        sizes = [bill[source].tokens if source in bill else 0 for bill in bills]
        if source[0] == "unknown" or not (at := _last_rise(sizes)):
            continue
        added = round(median(sizes[at:]) - sizes[at - 1])
        # A newer client may only have begun to log what it always sent.
        if median(totals[at:]) - median(totals[max(0, at - ENOUGH_SESSIONS) : at]) >= added / 2:
            cost = _cost_of(added, [bill[source] for bill in bills[at:]])
            yield Growth(sessions[at].project, source, sessions[at], added, cost)


def _last_rise(sizes: Sequence[int]) -> int:
    """The index from which all are well above those just before; 0 if there is none."""
    for at in range(len(sizes) - _FEWEST_SINCE, 0, -1):
        before = max(sizes[max(0, at - ENOUGH_SESSIONS) : at])
        if min(sizes[at:]) - before >= max(_LEAST_GROWTH, before / 5):
            return at
    return 0


def _cost_of(tokens: int, items: list[BillItem]) -> float | None:
    costs = [item.cost * min(1, tokens / item.tokens) for item in items if item.cost is not None]
    return sum(costs) if costs else None
