"""Many sessions added up, with each call paid for once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cache, cached_property
from itertools import chain
from typing import NamedTuple, TypeVar

from lcm_tui.analysis.bill import BillItem, merged
from lcm_tui.analysis.costs import Charge, Tally
from lcm_tui.analysis.findings.finding import Finding
from lcm_tui.analysis.pauses import Savings, advice
from lcm_tui.analysis.projects import project_of
from lcm_tui.analysis.report.facts import Facts, Glance, QuarterHour, Sums
from lcm_tui.analysis.report.gathering import in_project
from lcm_tui.analysis.why.recurring import Patterns
from lcm_tui.clients import CLIENTS
from lcm_tui.clients.billing import REMEDIES, Remedies
from lcm_tui.clients.client import Client

K = TypeVar("K")
_SAME_CALL_WITHIN = 600
"""Seconds between the times that the proxy and a client's own log give one call."""


@dataclass(frozen=True, eq=False)
class Covered:
    """A session, less what another one paid for and what lies before the report's beginning."""

    session: str
    """What other commands take as SESSION|FILE."""
    source: str
    glance: Glance
    sums: Sums
    findings: list[Finding]
    shared: int
    """How many of its calls another session of the report paid for."""
    calls: Callable[[], list[Charge]]
    facts: Facts
    """Of the whole session."""
    first_step: int = 0
    """Before it, the session is a copy of another one in the report."""

    @cached_property
    def project(self) -> str:
        """The repository of the folder that it worked in."""
        return self.glance.project and project_of(self.glance.project)

    @property
    def curve(self) -> list[int]:
        return self.sums.curve

    @cached_property
    def tally(self) -> Tally:
        return Tally.sum(quarter.tally for quarter in self.sums.quarters)

    @cached_property
    def client(self) -> Client | None:
        return next(
            (each for each in CLIENTS if each.name == self.glance.format or each.title == self.facts.client), None
        )

    @property
    def remedies(self) -> Remedies | None:
        return _remedies(self.client) if self.client else None

    @property
    def savings(self) -> Savings:
        """Of the choices that its client offers."""
        lacks_setting = self.client and not (self.remedies and self.remedies.one_hour_cache)
        return self.sums.savings._replace(one_hour_cache=0) if lacks_setting else self.sums.savings


@cache
def _remedies(client: Client) -> Remedies | None:
    return client.part(REMEDIES)


class Placed(NamedTuple):
    finding: Finding
    session: Covered


@dataclass(frozen=True)
class Report:
    sessions: list[Covered]
    """Newest first."""
    since: float | None = None
    warnings: list[str] = field(default_factory=list)
    patterns: Patterns = field(default_factory=Patterns)

    @cached_property
    def total(self) -> Tally:
        return Tally.sum(session.tally for session in self.sessions)

    @cached_property
    def findings(self) -> list[Placed]:
        """Worst first."""
        longer = (each.remedies.one_hour_cache for each in self.sessions if each.remedies and each.savings[0] > 0)
        settings = " ".join(f"In {where}: `{text}`" for where, text in dict.fromkeys(filter(None, longer)))
        remedy = advice(self.savings, self.total.dollars, settings)
        placed = (
            Placed(finding._replace(remedy=remedy) if finding.cause == "idle" else finding, session)
            for session in self.sessions
            for finding in session.findings
        )
        return sorted(placed, key=lambda each: -each.finding.harm)

    @cached_property
    def savings(self) -> Savings:
        return Savings.sum(session.savings for session in self.sessions)

    @cached_property
    def bill(self) -> list[BillItem]:
        """Dearest first."""
        return [item for item in merged(item for each in self.sessions for item in each.sums.bill) if item.calls]

    def by(self, key: Callable[[Covered, QuarterHour], K]) -> dict[K, Tally]:
        """Dearest first."""
        groups: dict[K, list[Tally]] = defaultdict(list)
        for session in self.sessions:
            for quarter in session.sums.quarters:
                groups[key(session, quarter)].append(quarter.tally)
        sums = ((name, Tally.sum(tallies)) for name, tallies in groups.items())
        return dict(sorted(sums, key=lambda pair: (-pair[1].dollars, -pair[1].prompt)))

    @cached_property
    def by_day(self) -> dict[date, Tally]:
        """Local days, in order."""
        return dict(sorted(self.by(lambda _, quarter: date.fromtimestamp(quarter.time)).items()))

    @cached_property
    def by_project(self) -> dict[str, Tally]:
        return self.by(lambda session, _: session.project)

    @cached_property
    def by_model(self) -> dict[str, Tally]:
        return self.by(lambda _, quarter: quarter.model)


def combine(
    gathered: Mapping[str, Facts | str],
    ids: Mapping[str, str],
    since: float | None = None,
    project: str | None = None,
    unreadable: Sequence[str] = (),
) -> Report:
    """`ids` are the stored sessions that files have been imported as. `unreadable` says what could not be listed."""
    parts = {part for facts in gathered.values() if isinstance(facts, Facts) for part in facts.parts}
    whole = {source: facts for source, facts in gathered.items() if source not in parts}
    readable = {source: facts for source, facts in whole.items() if isinstance(facts, Facts)}
    covered = list(_paid_once(readable, ids, since))
    if project:
        folders = in_project((folder for each in covered for folder in (each.glance.project, each.project)), project)
        covered = [each for each in covered if each.glance.project in folders or each.project in folders]
    warnings = [*unreadable, *(problem for problem in whole.values() if isinstance(problem, str))]
    warnings += [warning for each in covered for warning in readable[each.source].warnings]
    return Report(sorted(covered, key=lambda each: -each.glance.ended), since, warnings)


def _paid_once(readable: Mapping[str, Facts], ids: Mapping[str, str], since: float | None) -> Iterator[Covered]:
    """A session that was resumed or forked begins with a copy of another, so the one that ended first pays.

    A wrapped run is also in its client's log. There the proxy's record pays, since it has every call as it was sent.
    """
    paid: set[int] = set()
    shared: dict[str, frozenset[int]] = {}
    wrapped = _wrapped_calls(readable)
    for source, facts in sorted(readable.items(), key=lambda pair: _order_of_paying(pair[1])):
        keys = facts.keys
        shared[source] = frozenset(paid.intersection(keys)) | wrapped.get(source, set())
        paid.update(keys)
    for source, keys_shared in shared.items():
        facts = readable[source]
        is_copy = keys_shared and keys_shared.issuperset(facts.keys)
        if not is_copy and (since is None or facts.glance.ended >= since):
            first_step = facts.last_copy[1] + 2 if facts.last_copy and facts.last_copy[0] in paid else 0
            yield _covered(ids.get(source, source), source, facts, keys_shared, first_step, since or 0)


def _order_of_paying(facts: Facts) -> tuple[bool, float, int]:
    return not facts.is_proxied, facts.glance.ended, facts.glance.messages


def _wrapped_calls(readable: Mapping[str, Facts]) -> dict[str, set[int]]:
    """For each client's log, the keys of the calls that the proxy recorded too."""
    seen: dict[str, set[int]] = defaultdict(set)
    matched: set[int] = set()
    for proxied in (facts for facts in readable.values() if facts.is_proxied):
        start, end = proxied.glance.started - _SAME_CALL_WITHIN, proxied.glance.ended + _SAME_CALL_WITHIN
        near = {
            source: log
            for source, log in readable.items()
            if not log.is_proxied and log.glance.started <= end and start <= log.glance.ended
        }
        # Not every log has the provider's ids, so calls are also known by their counts and their time.
        keys = set(proxied.keys)
        same = [source for source, log in near.items() if not keys.isdisjoint(log.keys)]
        same = same or [source for source, log in near.items() if proxied.glance.project in ("", log.glance.project)]
        logged = {source: [call for call in near[source].details().calls if call.usage] for source in same}
        if logged:
            _match(proxied.details().calls, chain.from_iterable(logged.values()), matched)
        for source, calls in logged.items():
            if found := matched.intersection(call.key for call in calls):
                # A client's own total adds the calls that it did not log, and the proxy has those.
                seen[source] |= found | {call.key for call in calls if call.is_unlisted}
    return seen


def _match(recorded: Iterable[Charge], logged: Iterable[Charge], matched: set[int]) -> None:
    """Adds the key of each recorded call's twin. The runs of a script can look alike, so it is the nearest free one."""
    alike: dict[object, list[Charge]] = defaultdict(list)
    for call in logged:
        alike[_counts(call)].append(call)
    for call in recorded:
        free = (each for each in alike[_counts(call)] if each.key not in matched)
        twins = [(each.key != call.key, abs(each.time - call.time), each.key) for each in free]
        if near := [twin for twin in twins if twin[1] < _SAME_CALL_WITHIN]:
            matched.add(min(near)[2])


def _counts(call: Charge) -> object:
    """Without the output, which some logs undercount."""
    return call.usage and (call.usage.prompt, call.usage.cache_read)


def _covered(session: str, source: str, facts: Facts, shared: frozenset[int], first_step: int, since: float) -> Covered:
    def is_own(call: Charge) -> bool:
        return call.time >= since and not (call.usage and call.key in shared)

    def calls() -> list[Charge]:
        return [call for call in facts.details().calls if call.usage and is_own(call)]

    glance, sums = facts.glance, facts.sums
    if shared or first_step or glance.started < since:
        whole, contents, timeline = facts.details()
        # The session's own part begins just after the reply to the last call that it shares.
        first_step = max([first_step, *(call.step + 2 for call in whole if call.number and call.key in shared)])
        own, timeline = list(filter(is_own, whole)), timeline.part(first_step, since)
        sums = Sums.of(own, contents)
        glance = glance._replace(
            started=timeline.span[0] or glance.ended,
            active=timeline.active,
            cost=Tally.of(own).known_cost,
            calls=sum(call.number > 0 for call in own),
            compactions=len(timeline.compactions),
            messages=len(timeline.messages),
        )
    findings = [finding for finding, time in facts.findings if time >= since and finding.step >= first_step]
    return Covered(session, source, glance, sums, findings, len(shared), calls, facts, first_step)
