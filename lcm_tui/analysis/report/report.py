"""Many sessions added up, with each call paid for once."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import NamedTuple, TypeVar

from lcm_tui.analysis.costs import Charge, Tally
from lcm_tui.analysis.findings.finding import Finding
from lcm_tui.analysis.report.facts import Facts, Glance, Spell, spells_of
from lcm_tui.analysis.report.gathering import in_project

K = TypeVar("K")


@dataclass(frozen=True, eq=False)
class Covered:
    """A session, less what an earlier one paid for and what lies before the report's beginning."""

    session: str
    """What other commands take as SESSION|FILE."""
    source: str
    glance: Glance
    spells: list[Spell]
    findings: list[Finding]
    curve: list[int]
    shared: int
    """How many of its calls another session of the report paid for."""
    calls: Callable[[], list[Charge]]

    @cached_property
    def tally(self) -> Tally:
        return Tally.sum(spell.tally for spell in self.spells)


class Placed(NamedTuple):
    finding: Finding
    session: Covered


@dataclass(frozen=True)
class Report:
    sessions: list[Covered]
    """Newest first."""
    since: float | None = None
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def total(self) -> Tally:
        return Tally.sum(session.tally for session in self.sessions)

    @cached_property
    def findings(self) -> list[Placed]:
        """Worst first."""
        placed = (Placed(finding, session) for session in self.sessions for finding in session.findings)
        return sorted(placed, key=lambda each: -each.finding.harm)

    def by(self, key: Callable[[Covered, Spell], K]) -> dict[K, Tally]:
        """Dearest first."""
        groups: dict[K, list[Tally]] = defaultdict(list)
        for session in self.sessions:
            for spell in session.spells:
                groups[key(session, spell)].append(spell.tally)
        sums = ((name, Tally.sum(tallies)) for name, tallies in groups.items())
        return dict(sorted(sums, key=lambda pair: (-pair[1].dollars, -pair[1].prompt)))

    @cached_property
    def by_day(self) -> dict[date, Tally]:
        """Local days, in order."""
        return dict(sorted(self.by(lambda _, spell: date.fromtimestamp(spell.time)).items()))

    @cached_property
    def by_project(self) -> dict[str, Tally]:
        return self.by(lambda session, _: session.glance.project)

    @cached_property
    def by_model(self) -> dict[str, Tally]:
        return self.by(lambda _, spell: spell.model)


def combine(
    gathered: Mapping[str, Facts | str], ids: Mapping[str, str], since: float | None = None, project: str | None = None
) -> Report:
    """`ids` are the stored sessions that files have been imported as."""
    parts = {part for facts in gathered.values() if isinstance(facts, Facts) for part in facts.parts}
    whole = {source: facts for source, facts in gathered.items() if source not in parts}
    readable = {source: facts for source, facts in whole.items() if isinstance(facts, Facts)}
    covered = list(_paid_once(readable, ids, since))
    if project:
        folders = in_project((each.glance.project for each in covered), project)
        covered = [each for each in covered if each.glance.project in folders]
    warnings = [problem for problem in whole.values() if isinstance(problem, str)]
    warnings += [warning for each in covered for warning in readable[each.source].warnings]
    return Report(sorted(covered, key=lambda each: -each.glance.ended), since, warnings)


def _paid_once(readable: Mapping[str, Facts], ids: Mapping[str, str], since: float | None) -> Iterator[Covered]:
    """A session that was resumed or forked begins with a copy of another, so the one that ended first pays."""
    paid: set[int] = set()
    for source, facts in sorted(readable.items(), key=lambda pair: (pair[1].glance.ended, pair[1].glance.messages)):
        keys = facts.keys
        shared = frozenset(paid.intersection(keys))
        paid.update(keys)
        if since is None or facts.glance.ended >= since:
            yield _covered(ids.get(source, source), source, facts, shared, since or 0)


def _covered(session: str, source: str, facts: Facts, shared: frozenset[int], since: float) -> Covered:
    def calls() -> list[Charge]:
        pairs = zip(facts.keys, facts.calls(), strict=True)
        return [call for key, call in pairs if key not in shared and call.time >= since]

    spells, own_from = facts.spells, 0.0
    if shared and shared.issuperset(facts.keys):
        spells, own_from = [], math.inf
    elif shared or facts.glance.started < since:
        spells, own_from = spells_of(calls()), _first_own_step(facts.keys, facts.calls(), shared) if shared else 0
    findings = [finding for finding, time in facts.findings if time >= since and finding.step >= own_from]
    return Covered(session, source, facts.glance, spells, findings, facts.curve, len(shared), calls)


def _first_own_step(keys: Sequence[int], calls: list[Charge], shared: frozenset[int]) -> int:
    """Just after the reply to the last call that it shares."""
    return max((call.step + 2 for key, call in zip(keys, calls, strict=True) if key in shared), default=0)
