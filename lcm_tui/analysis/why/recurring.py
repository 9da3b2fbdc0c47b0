"""Corrections across the sessions of a project: what was said earlier, what recurs, and whether a fix held."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from lcm_tui.analysis.projects import projects_of
from lcm_tui.analysis.why.deeds import Deed
from lcm_tui.analysis.why.evidence import Index
from lcm_tui.analysis.why.explanation import Explanation, Remarks
from lcm_tui.analysis.why.fixes import Fix, Project, digests_of, in_general, named_by
from lcm_tui.analysis.why.statements import Statement, forbids
from lcm_tui.analysis.why.wishes import alike, best_wording, by_signature
from lcm_tui.clients.permissions import Target
from lcm_tui.core.ids import digest
from lcm_tui.engine.prompt.presence import Presence
from lcm_tui.store import corrections as decisions
from lcm_tui.store.corrections import Applied, line_of
from lcm_tui.store.database import Store

_FEWEST_REFUSALS = 3


class SessionRemarks(NamedTuple):
    name: str
    """What commands take as SESSION|FILE."""
    folder: str
    format: str
    remarks: Remarks
    log: str = ""
    """Its file. If it names no folder, the logs beside it are taken for its project."""
    started: float = 0.0
    ended: float = 0.0
    is_asked: bool = True
    """The others are only searched for what was said earlier."""
    first_step: int = 0
    """Before it, the session is a copy of another."""


class Occasion(NamedTuple):
    session: str
    message: int
    text: str
    time: float


class Recurrence(NamedTuple):
    kind: Literal["repeated", "broken", "refused"]
    wish: str
    """The wish, the rule that was broken, or what was refused."""
    at: list[Occasion]
    fix: Fix | None
    """None if the client has no rule for it, or if the memory file says it already."""


class FixOutcome(NamedTuple):
    """Of a fix that was written."""

    applied: Applied
    line: str
    sessions: int
    """Of its project, since then."""
    came_back: list[Occasion]


@dataclass
class Patterns:
    corrections: list[Explanation] = field(default_factory=list)
    """In the order of time."""
    recurring: list[Recurrence] = field(default_factory=list)
    """The most frequent first."""
    outcomes: list[FixOutcome] = field(default_factory=list)


def patterns_in(store: Store, sessions: Sequence[SessionRemarks], since: float = 0) -> Patterns:
    found, dismissed, fixes = Patterns(), decisions.dismissed(store), decisions.fixes(store)
    for project in by_project(sessions):
        corrections = [each for each in project.corrections(since) if each.key not in dismissed]
        outcomes = list(project.outcomes(fixes, corrections))
        fixed = {signature for outcome in outcomes for signature in outcome.applied.signatures}
        recurring = [*project.broken(corrections), *project.repeated(since, fixed), *project.refused(since)]
        written = {outcome.line for outcome in outcomes}
        found.corrections += [
            each._replace(fix=None) if each.fix and each.fix.is_rule and each.fix.line in written else each
            for each in corrections
        ]
        found.recurring += [each for each in recurring if not (each.fix and fixed.intersection(each.fix.signatures))]
        found.outcomes += outcomes
    found.corrections.sort(key=lambda each: (each.time, each.message))
    found.recurring.sort(key=lambda each: -len(each.at))
    return found


def by_project(sessions: Iterable[SessionRemarks]) -> list["ProjectSessions"]:
    sessions = list(sessions)
    roots = projects_of(each.folder for each in sessions if each.folder)
    groups: dict[tuple[str, object], list[SessionRemarks]] = defaultdict(list)
    for each in sessions:
        beside = Path(each.log).parent if each.log else each.name
        groups[(roots[each.folder], "") if each.folder else ("", beside)].append(each)
    return [ProjectSessions(root, group) for (root, _), group in groups.items()]


class ProjectSessions:
    def __init__(self, root: str, sessions: list[SessionRemarks]) -> None:
        self.sessions = sorted(sessions, key=lambda each: each.ended)
        self._root = root
        self._asked = [each for each in self.sessions if each.is_asked]
        self._places = {each.name: Project(root, each.folder, each.format) for each in sessions}
        self._memory = cache(lambda format: Index(Project(root, root, format).memory()))
        # A resumed or forked session repeats messages with their times, and they were typed only once.
        said = ((wish, session) for session in reversed(self.sessions) for wish in session.remarks.wishes)
        self._wishes = list({(wish.text, wish.time): wish._replace(session=each.name) for wish, each in said}.values())
        self._earlier, self._signed = Index(self._wishes), by_signature(self._wishes)
        self._starts = sorted(each.started for each in sessions if each.started)

    def corrections(self, since: float) -> Iterator[Explanation]:
        for session in self._asked:
            for each in session.remarks.corrections:
                if each.time >= since and each.step >= session.first_step:
                    yield self.completed(each, session)

    def completed(self, found: Explanation, session: SessionRemarks) -> Explanation:
        """With what was said outside its session, and what can be done."""
        place = self._places[session.name]
        acted = found.deed.time
        if "memory_file" not in found.searched and (memory := self._memory(session.format)).statements:
            # The client puts the file into every prompt, so the model had it unless it has changed since.
            presence = Presence("verbatim" if memory.statements[0].time < acted else "unknown")
            found = found.with_told(memory.told(found.subject, presence))
            found = found._replace(searched=[*found.searched, "file_on_disk"])
        if found.verdict == "not_found":

            def is_earlier(wish: Statement) -> bool:
                return wish.session != session.name and wish.time < acted

            found = found.with_told(self._earlier.told(found.subject, Presence("absent"), is_earlier))
            found = found._replace(earlier_sessions=bisect_left(self._starts, acted) - (0 < session.started < acted))
        return found._replace(session=session.name, fix=_fix_for(found, place))

    def repeated(self, since: float, fixed: set[str]) -> Iterator[Recurrence]:
        """Those with a `fixed` signature are left to the fix's outcome."""
        asked = {each.name for each in self._asked}
        for group in alike(self._signed):
            signatures = set.intersection(*(digests_of(each.text, each.is_rule) for each in group))
            if signatures.isdisjoint(fixed) and any(each.session in asked and each.time >= since for each in group):
                wish, place = best_wording(group), self._places[group[-1].session]
                is_kept = any(signatures & digests_of(each.text) for each in self._memory(place.format).statements)
                fix = place.line_for(wish, signatures)
                yield Recurrence("repeated", wish, list(map(_occasion, group)), None if is_kept else fix)

    def broken(self, corrections: list[Explanation]) -> Iterator[Recurrence]:
        groups: list[tuple[set[str], Statement, list[Explanation]]] = []
        for each in corrections:
            if each.verdict == "in_prompt" and each.decisive and (rule := each.decisive.statement).is_rule:
                signatures = {rule.text, *digests_of(rule.text)}
                if not (group := next((group for group in groups if group[0] & signatures), None)):
                    groups.append(group := (signatures, rule, []))
                group[2].append(each)
        for _, rule, breaches in groups:
            if len({(each.session, each.action) for each in breaches}) > 1:
                fix = next((each.fix for each in reversed(breaches) if each.fix), None)
                yield Recurrence("broken", rule.text, list(map(_occasion, breaches)), fix)

    def refused(self, since: float) -> Iterator[Recurrence]:
        """In several sessions, since refusals within one are mostly the revising of one change."""
        groups: dict[Target, dict[str, Occasion]] = defaultdict(dict)
        for session in self._asked:
            for deed, key in session.remarks.refusals:
                for target in self._targets(deed, session.name)[-1:] if deed.time >= since else ():
                    occasion = Occasion(session.name, deed.position, deed.text, deed.time)
                    groups[in_general(target)].setdefault(key, occasion)
        for target, group in groups.items():
            at = list(group.values())
            if len(at) >= _FEWEST_REFUSALS and len({each.session for each in at}) > 1:
                yield Recurrence("refused", target.name, at, self._places[at[-1].session].rule_for(target))

    def _targets(self, deed: Deed, session: str) -> list[Target]:
        return list(filter(None, map(self._places[session].inside, deed.targets)))

    def outcomes(self, fixes: list[Applied], corrections: list[Explanation]) -> Iterator[FixOutcome]:
        for fix in fixes:
            if self._root and Path(fix.file).is_relative_to(self._root) and (line := line_of(fix)):
                signatures = set(fix.signatures)
                again = [_occasion(each) for each in self._wishes if signatures & digests_of(each.text, each.is_rule)]
                again += [_occasion(each) for each in corrections if _is_about(each, line, signatures)]
                since = {(each.session, each.message): each for each in again if each.time > fix.time}
                sessions = sum(each.ended > fix.time for each in self.sessions)
                yield FixOutcome(fix, line, sessions, sorted(since.values(), key=lambda each: each.time))


def _fix_for(found: Explanation, place: Project) -> Fix | None:
    said = found.decisive.statement if found.decisive else None
    if said and found.verdict == "in_prompt":
        target = (
            named_by(said.text, filter(None, map(place.inside, found.deed.targets)))
            if said.is_rule and forbids(said.text)
            else None
        )
        return place.rule_for(target) if target else None
    wish = best_wording([said]) if said and said.is_rule else found.wish or (said.text if said else "")
    return place.line_for(wish) if wish else None


def _is_about(correction: Explanation, line: str, signatures: set[str]) -> bool:
    said = correction.decisive.statement.text if correction.decisive else ""
    is_same_target = correction.fix and signatures.intersection(correction.fix.signatures)
    targets = {digest(in_general(target)) for target in correction.deed.targets}
    return bool((said and said in line) or is_same_target or signatures & targets)


def _occasion(found: Statement | Explanation) -> Occasion:
    return Occasion(found.session, found.message, found.text, found.time)
