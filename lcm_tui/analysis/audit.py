"""What summaries kept, dropped and made up, against the original messages under them.

Each message is read once, however many summaries stand above it: a summary takes over what its children gathered.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from lcm_tui.analysis.instructions import Instruction, given_in, judged, possibly_lost
from lcm_tui.analysis.mentions import Claim, Vocabulary, claims_of, mentions_of, unprompted_uses, unsupported, use_key
from lcm_tui.core.progress import Progress
from lcm_tui.core.summaries import OPAQUE, RECORDED, Summary, uncovered
from lcm_tui.engine.prompt.presence import Prompt
from lcm_tui.engine.prompt.view import View
from lcm_tui.engine.words import edits_at
from lcm_tui.store.ledger import Ledger
from lcm_tui.text.named_things import Kind
from lcm_tui.text.names import base_name

# What an audit finds.

_PATH_START = re.compile(r"^(?:[ab]/|[./~]*/)")
"""What a diff or a relative path puts before a file's folders."""


class AuditItem(NamedTuple):
    text: str
    """As its source has it, so that it can be highlighted or traced."""
    kind: Kind
    position: int | None = None
    """The source message; None for a name that only the summary has."""
    used_at: int | None = None
    """The message in which the agent wrote a dropped name before it saw it again."""
    incidental: bool = False
    """Whether it only went by in a tool's output or in code, with nobody naming it."""
    held_by: str = ""
    """The kind of the prompt's row that has it although the summary does not."""
    also: tuple[str, ...] = ()
    """Other ways in which the sources write the same path."""
    closest: str = ""
    """For an instruction, the summary's sentence that is most like it."""


class Retention(NamedTuple):
    """Of the names that the person or the agent said under a summary, how many it kept."""

    kept: int
    total: int

    @property
    def share(self) -> float | None:
        return self.kept / self.total if self.total else None


class Instructions(NamedTuple):
    """The person's standing instructions under a summary."""

    lost: list[AuditItem]
    """Possibly lost by this summary. The prompt has them nowhere else."""
    lost_earlier: list[AuditItem]
    """By a summary below."""
    kept: list[AuditItem]


@dataclass(frozen=True)
class Audit:
    summary: Summary
    retention: Retention
    instructions: Instructions
    kept_spellings: list[AuditItem]
    dropped_spellings: list[AuditItem]
    """First those used later, then the rest that somebody said and errors, then the incidental."""
    used_later: list[AuditItem]
    unsupported: list[AuditItem]
    unverified: list[AuditItem]
    """Names in the summary that the messages lack, but that its writer may have seen in what we cannot read."""
    gap: str = ""
    """What that is, in words."""

    @property
    def is_readable(self) -> bool:
        return self.summary.method != OPAQUE

    @cached_property
    def kept(self) -> list[AuditItem]:
        return one_for_each_file(self.kept_spellings)

    @cached_property
    def dropped(self) -> list[AuditItem]:
        return one_for_each_file(self.dropped_spellings)


def one_for_each_file(findings: list[AuditItem]) -> list[AuditItem]:
    """Of a path's longer and shorter spellings, the first stands for all."""
    merged: list[AuditItem] = []
    places: dict[str, int] = {}
    for finding in findings:
        if finding.kind == "path":
            ending = "/".join(finding.text.removeprefix("./").rsplit("/", 2)[-2:])
            if (place := places.get(ending)) is not None and is_same_file(merged[place].text, finding.text):
                merged[place] = merged[place]._replace(also=(*merged[place].also, finding.text))
                continue
            places.setdefault(ending, len(merged))
            places.setdefault(base_name(ending), len(merged))
        merged.append(finding)
    return merged


def is_same_file(one: str, other: str) -> bool:
    shorter, longer = sorted(("/" + _PATH_START.sub("", path) for path in (one, other)), key=len)
    return longer.endswith(shorter)


# What became of the person's standing instructions in a stored session. Only what they typed is read.


def lost_at(ledger: Ledger, step: int) -> list[Instruction]:
    """The instructions that the prompt had just before a step, and possibly has not just after it."""
    gone = _absent(Prompt.after(ledger, step))
    earlier = {each[:2] for each in _absent(Prompt.at(ledger, step - 1))} if gone else set()
    return [each for each in gone if each[:2] not in earlier]


def _absent(prompt: Prompt) -> list[Instruction]:
    view = prompt.view
    readable = [summary for summary in view.summaries if summary.method != OPAQUE]
    typed = [pair for summary in readable for pair in _typed(view.ledger, summary.first, summary.last)]
    struck = _struck(view.ledger)
    return [each for each in possibly_lost(typed, _joined(readable), prompt.text) if each.text not in struck]


def fates(
    view: View, prompt: Prompt, upward: Sequence[Summary], tick: Callable[[], None]
) -> Iterator[tuple[Summary, Instructions]]:
    """`upward` has every summary after those below it. A loss is laid at the one summary at which it happened."""
    passed_on: dict[str, tuple[list[Instruction], list[AuditItem]]] = {}
    in_prompt = {summary.id for summary in view.summaries}
    struck = _struck(view.ledger)
    for summary in upward:
        below = view.dag.below(summary)
        spans = uncovered(below, summary.first, summary.last)
        given = [each for span in spans for each in given_in(_typed(view.ledger, *span))]
        given = [each for each in given if each.text not in struck]
        earlier: list[AuditItem] = []
        for child in below:
            surviving, lost = passed_on.pop(child.id)
            given += surviving
            earlier += lost
        given = list({each.text: each for each in sorted(given, key=lambda each: each.position)}.values())
        if summary.method == OPAQUE:
            passed_on[summary.id] = given, earlier
            yield summary, Instructions([], earlier, [])
            continue
        kept: list[AuditItem] = []
        missing: list[Instruction] = []
        for each in judged(given, summary.text):
            row = None if each.is_kept else prompt.holder(each.text)
            if each.is_kept or row:
                kept.append(_finding(each, row.kind if row else ""))
            else:
                missing.append(each)
        missing = [each for each in missing if not prompt.restatement(each.text)]
        if missing and summary.id not in in_prompt:
            missing = _gone_at_once(view.ledger, summary, missing)
        lost, gone = [_finding(each) for each in missing], {each.text for each in missing}
        # What the prompt still holds by itself needs no summary above this one.
        gone |= {finding.text for finding in kept if finding.held_by}
        passed_on[summary.id] = [each for each in given if each.text not in gone], earlier + lost
        yield summary, Instructions(lost, earlier, kept)
        tick()


def _gone_at_once(ledger: Ledger, summary: Summary, missing: list[Instruction]) -> list[Instruction]:
    """Without those that stayed beside the summary for a while. A later one lost them."""
    step = ledger.summaries.step(summary.id)
    if step is None:
        return missing
    beside = Prompt.after(ledger, step)
    return [each for each in missing if each.text not in beside]


def _typed(ledger: Ledger, first: int, last: int) -> list[tuple[int, str]]:
    return [(entry.position, text) for entry, text in ledger.typed(first, last)]


def _struck(ledger: Ledger) -> set[str]:
    """What the person no longer wants kept is no loss."""
    return {edit.text for edit in edits_at(ledger) if edit.mark == "struck"}


def _joined(summaries: Sequence[Summary]) -> str:
    return "\n".join(summary.text for summary in summaries)


def _finding(instruction: Instruction, held_by: str = "") -> AuditItem:
    closest = "" if held_by else instruction.closest
    return AuditItem(instruction.text, "instruction", instruction.position, held_by=held_by, closest=closest)


# What summaries kept, dropped and made up, against the original messages under them.

_READING_WEIGHT = 8
"""How much longer the first reading of a message takes than each later pass over it."""


def audit(view: View, summary: Summary, progress: Progress | None = None) -> Audit:
    """`view` may be a draft's preview. Later uses are looked for to the end of the session, whatever its step."""
    return _Auditor(view, [summary], progress).audits(whole=False)[0]


def audit_all(view: View, progress: Progress | None = None) -> list[Audit]:
    """Of the summaries in the prompt and all below them, each before its children."""
    return _Auditor(view, view.summaries, progress).audits(whole=True) if view.summaries else []


@dataclass(slots=True)
class _Sources:
    """The names under a summary, each with the first message that has it."""

    said: dict[str, AuditItem] = field(default_factory=dict)
    passing: dict[str, AuditItem] = field(default_factory=dict)
    has_picture: bool = False

    def __contains__(self, name: object) -> bool:
        return name in self.said or name in self.passing

    def __getitem__(self, name: str) -> AuditItem:
        return self.said.get(name) or self.passing[name]

    def absorb(self, later: "_Sources") -> None:
        self.said |= {name: finding for name, finding in later.said.items() if name not in self.said}
        self.passing |= {name: finding for name, finding in later.passing.items() if name not in self}
        for name in later.said.keys() & self.passing.keys():
            del self.passing[name]
        self.has_picture |= later.has_picture


class _Auditor:
    def __init__(self, view: View, roots: Sequence[Summary], progress: Progress | None) -> None:
        self._view = view
        self._ledger = view.ledger
        self._roots = roots
        self._mentions = mentions_of(view.ledger)
        self._vocabulary = Vocabulary()
        self._spellings: dict[str, set[str]] = {}
        """The names read so far, by their `use_key`."""
        self._holders: dict[str, str] = {}
        self._claims: list[Claim] = []
        self._progress = progress
        self._done = self._total = 0

    def audits(self, *, whole: bool) -> list[Audit]:
        view, first, end = self._view, self._roots[0].first, self._ledger.head().position
        downward = list(view.dag.walk(self._roots))
        audited = downward if whole else self._roots
        self._total = (_READING_WEIGHT + 3) * (end - first + 1)
        self._learn_names(end)
        prompt = Prompt(view)
        self._find_holders(prompt)
        uses = unprompted_uses(self._ledger, first, [summary.last for summary in audited], self._advance)
        instructions = {s.id: fate for s, fate in fates(view, prompt, downward[::-1], lambda: self._advance(0))}
        gathered: dict[str, _Sources] = {}
        found: list[Audit] = []
        for summary in audited[::-1]:
            sources = gathered[summary.id] = self._gather(summary, view.dag.below(summary) if whole else [], gathered)
            found.append(self._judged(summary, sources, instructions[summary.id], uses[summary.last]))
        return self._with_support(found[::-1])

    def _advance(self, count: int) -> None:
        self._done = min(self._total, self._done + count)
        if self._progress:
            self._progress(self._done, self._total)

    def _learn_names(self, end: int) -> None:
        names: set[str] = set()
        first, last = self._roots[0].first, self._roots[-1].last
        for mention in self._mentions.between(self._ledger, first, end, lambda n: self._advance(_READING_WEIGHT * n)):
            if mention.position <= last:
                for name in {*mention.said, *mention.passing} - names:
                    kind = self._mentions.kinds[name]
                    names.add(name)
                    self._vocabulary.add(name, kind)
                    self._spellings.setdefault(use_key(name, kind), set()).add(name)

    def _find_holders(self, prompt: Prompt) -> None:
        texts: dict[str, list[str]] = {}
        for row, text in prompt.parts:
            texts.setdefault(row.kind, []).append(text)
        for kind, parts in texts.items():
            self._holders = dict.fromkeys(self._vocabulary.held_by("\n".join(parts)), kind) | self._holders
            self._advance(0)

    def _gather(self, summary: Summary, below: list[Summary], gathered: dict[str, _Sources]) -> _Sources:
        parts = [self._read(*stretch) for stretch in uncovered(below, summary.first, summary.last)]
        for index, child in enumerate(below):
            parts.insert(2 * index + 1, gathered.pop(child.id))
        # The first child's is extended rather than copied, since a rolling summary's holds the whole past.
        sources, *later = [part for part in parts if part != _Sources()] or [_Sources()]
        for part in later:
            sources.absorb(part)
        return sources

    def _read(self, first: int, last: int) -> _Sources:
        sources, kinds, holders = _Sources(), self._mentions.kinds, self._holders
        for position, _, said, passing, has_picture in self._mentions.between(self._ledger, first, last, self._advance):
            for name in said:
                if name not in sources.said:
                    sources.said[name] = AuditItem(name, kinds[name], position, held_by=holders.get(name, ""))
                    sources.passing.pop(name, None)
            for name in passing:
                if name not in sources:
                    incidental = kinds[name] != "error"
                    sources.passing[name] = AuditItem(
                        name, kinds[name], position, None, incidental, holders.get(name, "")
                    )
            sources.has_picture |= has_picture
        return sources

    def _judged(
        self, summary: Summary, sources: _Sources, instructions: Instructions, uses: dict[str, tuple[str, int]]
    ) -> Audit:
        """All but what it made up."""
        if summary.method == OPAQUE:
            return Audit(summary, Retention(0, 0), instructions, [], [], [], [], [])
        self._claims += claims_of(summary, sources)
        kept = {name for name in self._vocabulary.held_by(summary.text) if name in sources}
        used = [
            sources[name]._replace(used_at=position, held_by="")
            for key, (written, position) in uses.items()
            for name in self._spellings.get(key, ())
            if name in sources and name not in kept and (name == written or is_same_file(name, written))
        ]
        used.sort(key=lambda finding: (finding.incidental, finding.used_at, finding.position, finding.text))
        listed = kept | {finding.text for finding in used}
        dropped = used + _without(sources.said, listed) + sorted(_without(sources.passing, listed), key=_INCIDENTAL)
        in_order = sorted((sources[name]._replace(held_by="") for name in kept), key=_SAID_FIRST)
        figure = Retention(len(kept & sources.said.keys()), len(sources.said))
        gap = self._gap(summary) or ("a picture or document" if sources.has_picture else "")
        return Audit(summary, figure, instructions, in_order, dropped, one_for_each_file(used), [], [], gap)

    def _gap(self, summary: Summary) -> str:
        step = self._ledger.summaries.step(summary.id) if summary.method == RECORDED else None
        if step and (unsaved := Prompt.at(self._ledger, step - 1).unsaved):
            return unsaved
        return "an encrypted summary" if any(s.method == OPAQUE for s in self._view.dag.below(summary)) else ""

    def _with_support(self, audits: Iterable[Audit]) -> list[Audit]:
        lacking, finished = unsupported(self._view, self._claims, self._advance), []
        for each in audits:
            findings = [AuditItem(name, kind) for name, kind in lacking.get(each.summary.id, {}).items()]
            finished.append(replace(each, unverified=findings) if each.gap else replace(each, unsupported=findings))
        return finished


_INCIDENTAL = attrgetter("incidental")
_SAID_FIRST = attrgetter("incidental", "position", "text")


def _without(findings: dict[str, AuditItem], names: set[str]) -> list[AuditItem]:
    rest = findings.copy()
    for name in names:
        rest.pop(name, None)
    return list(rest.values())
