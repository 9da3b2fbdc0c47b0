"""The summarizer that needs no model. It selects passages and never rewrites them, so it cannot make anything up."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import filterfalse, groupby, pairwise
from operator import attrgetter
from typing import NamedTuple

from lcm_tui.core.events import Original
from lcm_tui.core.settings import OFFLINE
from lcm_tui.core.summaries import Summary
from lcm_tui.core.tokens import text_tokens
from lcm_tui.engine.prompt.wording import inert
from lcm_tui.engine.summarize.excerpts import (
    ANSWERS,
    CHANGED,
    COMMANDS,
    DECISIONS,
    ERRORS,
    FOCUS,
    GAP,
    GOAL,
    HEADINGS,
    HEADLINE,
    NEXT,
    NOTES,
    NOTHING_OPEN,
    OTHER,
    PROSE,
    READ,
    REQUESTS,
    STATE,
    Excerpt,
    excerpts_of_messages,
    excerpts_of_summary,
)
from lcm_tui.engine.summarize.protocol import Brief, Written
from lcm_tui.text import passages
from lcm_tui.text.names import folder_of, is_file, names_in, shared_folder

# Each heading's share of the target, in the order of their claims. What one leaves goes to the others.
_SHARES = {
    FOCUS: 0.5, REQUESTS: 0.35, GOAL: 0.25, NEXT: 0.2, STATE: 0.4, DECISIONS: 0.25,
    CHANGED: 0.12, ANSWERS: 0.15, NOTES: 0.15, ERRORS: 0.07, COMMANDS: 0.1, READ: 0.06,
}  # fmt: skip
_CONDENSING_SHARES = _SHARES | {REQUESTS: 0.6}
"""What the person asked for matters for longer than what was done about it."""
_MOST_LINES = {GOAL: 3, COMMANDS: 4, ERRORS: 3, READ: 12, OTHER: 5, NEXT: 6}
_STATEMENTS = (STATE, DECISIONS, ANSWERS, NOTES)
_MOST_FOCUS_WORDS = 24
_RECENCY = 0.8
_LONG_FOLDER = 16
_LINE_TOKENS = 6
_MISFITS_TOLERATED = 4
_SAME = 0.6
"""Two passages say the same if they share this much of the shorter one's key words."""
_RARE = 3
"""A name that is in more reports than this does not show that two of them are about the same thing."""
_USUAL_TURN = 16
_THIN = 0.25
"""A summary that fills less of its target than this also takes passages of little worth."""


class _Candidate(NamedTuple):
    place: int
    """Where in the history it comes from."""
    excerpt: Excerpt
    worth: float
    """The excerpt's own, with what the focus, repetition and recency add."""


class OfflineSummarizer:
    model = ""

    def write(self, brief: Brief) -> Written:
        focus = frozenset(passages.key_words(brief.focus)[:_MOST_FOCUS_WORDS])
        is_condensing = all(isinstance(source, Summary) for source in brief.sources)
        ranked = _ranked(list(_placed(brief, focus)), focus, "\n".join(brief.beside))
        if brief.has_index and is_condensing and (ranked[STATE] or ranked[DECISIONS]):
            ranked[CHANGED] = ranked[READ] = []  # The index knows where they are now.
        elif brief.has_index:
            ranked[READ] = [candidate._replace(worth=0.5) for candidate in ranked[READ]]
        if is_condensing and ranked[STATE]:
            ranked[ANSWERS] = []
        if ranked[GOAL] and not ranked[NEXT] and brief.last_reply and not (brief.answer or brief.is_followed):
            ranked[NEXT] = [_Candidate(0, Excerpt(NEXT, brief.last_reply, 0, NOTHING_OPEN, 1), 1)]
        chosen = _choose(ranked, brief.target, _CONDENSING_SHARES if is_condensing else _SHARES)
        while chosen and text_tokens(inert(text := _render(chosen))) > brief.target:
            chosen.pop()
        return Written(text if chosen else _fragment(ranked, brief.target), OFFLINE)


def _placed(brief: Brief, focus: frozenset[str]) -> Iterator[tuple[int, Excerpt]]:
    messages = [source for source in brief.sources if isinstance(source, Original)]
    summaries = [source for source in brief.sources if isinstance(source, Summary)]
    # A few messages that say nothing of the work do not outdate the summary before them.
    telling = [summary.last for summary in summaries if summary.text.count("\n") > 1]
    newest = max([0, *telling, *(entry.position for entry, _ in messages if entry.origin == "agent")])
    for summary in summaries:
        for excerpt in excerpts_of_summary(summary, summary.last >= newest, brief.has_words):
            yield excerpt.position or summary.first, excerpt
    for excerpt in excerpts_of_messages(messages, brief, focus) if messages else ():
        yield excerpt.position or messages[-1].entry.position, excerpt


def _ranked(placed: list[tuple[int, Excerpt]], focus: frozenset[str], beside: str) -> dict[str, list[_Candidate]]:
    """The candidates under each heading, best first. Of equal passages the newest stands for all."""
    places = [place for place, _ in placed]
    first, last = min(places, default=0), max(places, default=0)
    unique: dict[tuple[str, str], _Candidate] = {}
    for place, excerpt in placed:
        heading, _, _, text, worth = excerpt
        if focus and (relevance := passages.relevance(text, focus)):
            heading, worth = heading if heading in (REQUESTS, CHANGED, READ) else FOCUS, worth + 4 * relevance
            excerpt = excerpt._replace(heading=heading)
        key = heading, text.partition(" → ")[0] if heading == COMMANDS else text
        if heading in (CHANGED, READ) and key in unique:
            worth = unique[key].worth + 0.2
        elif worth >= passages.WORTHWHILE:
            worth += _RECENCY * (place - first) / (last - first + 1)
        if text and not (worth >= passages.WORTHWHILE and heading in _STATEMENTS and text in beside):
            unique[key] = _Candidate(place, excerpt, worth)
    ranked: dict[str, list[_Candidate]] = defaultdict(list)
    for (heading, text), candidate in unique.items():
        if heading != READ or (CHANGED, text) not in unique:
            ranked[heading].append(candidate)
    _weigh_by_what_came_later(ranked)
    for candidates in ranked.values():
        candidates.sort(key=attrgetter("worth"), reverse=True)
    return ranked


def _weigh_by_what_came_later(ranked: dict[str, list[_Candidate]]) -> None:
    """A report outdates what was said on the way to it, and earlier ones on the same thing. The newest comes first.

    The others count by the length of the work that led up to them.
    """
    said = [one for one in ranked[STATE] + ranked[DECISIONS] if one.worth >= passages.WORTHWHILE]
    reports = [one for one in said if one.excerpt.heading == STATE]
    newest = max([one.place for one in reports], default=0)
    ends = sorted({one.place for one in said})
    work = {end: end - start for start, end in pairwise(ends)}
    retracted = max([one.place for one in said if passages.retracts(one.excerpt.text)], default=0)
    laid_out = max([one.place for one in said if passages.is_layout(one.excerpt.text)], default=0)
    places: dict[str, list[int]] = defaultdict(list)
    for report in reports:
        for name in filterfalse(is_file, names_in(report.excerpt.text)):
            places[name].append(report.place)
    last_word = {name: max(found) for name, found in places.items() if len(found) <= _RARE}

    def weighed(one: _Candidate) -> _Candidate:
        place, (heading, _, _, text, own_worth), worth = one
        if worth < passages.WORTHWHILE:
            return one
        if heading == NOTES:
            is_outdated = bool(ends) and place < ends[-1]
        elif heading == STATE:
            is_outdated = any(last_word[name] > place for name in last_word if name in text)
        elif passages.is_layout(text):
            is_outdated = place < laid_out
        else:
            is_outdated = place < retracted and passages.diagnoses(text)
        worth += 3 * (place == newest) + 0.3 * math.log2(work.get(place, _USUAL_TURN)) * (own_worth >= HEADLINE)
        return _Candidate(place, one.excerpt, 0 if is_outdated else worth)

    for heading in _STATEMENTS:
        ranked[heading] = list(map(weighed, ranked[heading]))


class _Choice:
    """The passages taken so far, in the order in which they were taken."""

    def __init__(self, target: int) -> None:
        self.left = target
        self.taken: dict[_Candidate, None] = {}
        self._lines: dict[str, int] = defaultdict(int)
        self._folders: set[tuple[str, str]] = set()
        self._said: list[set[str]] = []

    def take(self, candidates: list[_Candidate], allowance: float, least: float = passages.WORTHWHILE) -> None:
        misfits = 0
        for candidate in candidates:
            _, (heading, _, _, text, _), worth = candidate
            if worth < least or misfits > _MISFITS_TOLERATED or self._lines[heading] == _MOST_LINES.get(heading):
                return
            if candidate in self.taken:
                continue
            folder, _, name = text.rpartition("/") if heading in (CHANGED, READ) else ("", "", "")
            is_sibling = name and (heading, folder) in self._folders
            cost = text_tokens(name) + 1 if is_sibling else text_tokens(text) + _LINE_TOKENS
            opening = 0 if self._lines[heading] else text_tokens(heading) + 3
            if cost > allowance or cost + opening > self.left:
                misfits += 1
                continue
            if heading in _STATEMENTS and self._is_said(text):
                continue
            self.taken[candidate] = None
            self._lines[heading] += 1
            self._folders.add((heading, folder))
            self.left -= cost + opening
            allowance -= cost

    def _is_said(self, text: str) -> bool:
        """If not, it counts as said from now on."""
        words = set(passages.key_words(text))
        least = _SAME * len(words)
        for other in self._said:
            if (shared := len(words & other)) > 1 and (shared >= least or shared >= _SAME * len(other)):
                return True
        self._said.append(words)
        return False


def _choose(ranked: dict[str, list[_Candidate]], target: int, shares: dict[str, float]) -> list[_Candidate]:
    choice = _Choice(target)
    choice.take((ranked[FOCUS] or ranked[REQUESTS])[:1], target, least=0)
    for heading, share in shares.items():
        choice.take(ranked[heading], share * target)
    for heading in _SHARES:
        choice.take(ranked[heading], target)
    for heading in (REQUESTS, READ, COMMANDS, OTHER, ERRORS):
        if (used := target - choice.left) < _THIN * target and (heading in (REQUESTS, READ) or not choice.taken):
            choice.take(ranked[heading], 1.5 * _THIN * target - used, least=0 if choice.taken else -math.inf)
    for heading in _STATEMENTS:
        if not choice.taken:
            choice.take(ranked[heading], _THIN * target, least=-math.inf)
    return list(choice.taken)


def _render(chosen: list[_Candidate]) -> str:
    sections = []
    in_order = sorted(chosen, key=lambda candidate: (candidate.place, candidate.excerpt.rank))
    for heading in HEADINGS:
        if members := [candidate for candidate in in_order if candidate.excerpt.heading == heading]:
            if heading in (CHANGED, READ):
                root, lines = _file_lines([member.excerpt.text for member in members])
            else:
                root, lines = "", list(_lines(heading, members))
            sections.append("\n- ".join([f"{heading} in {root}:" if root else f"{heading}:", *lines]))
    return "\n\n".join(sections)


def _file_lines(paths: list[str]) -> tuple[str, list[str]]:
    """A long folder that all share, and a line for each below it: the first file with its path, the others by name."""
    by_folder: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        folder = folder_of(path)
        by_folder[folder].append(path.removeprefix(folder) if by_folder[folder] else path)
    root = shared_folder(paths)
    root = root if len(by_folder) > 1 and len(root) >= _LONG_FOLDER else ""
    return root, [", ".join(files).removeprefix(root) for files in by_folder.values()]


def _lines(heading: str, members: list[_Candidate]) -> Iterator[str]:
    """Prose of one message shares a line, which begins with the message's number."""

    def line_of(member: _Candidate) -> object:
        return member.excerpt.position if member.excerpt.position and heading in PROSE else member

    for _, group in groupby(members, line_of):
        excerpts = [member.excerpt for member in group]
        yield (f"#{excerpts[0].position} " if excerpts[0].position else "") + GAP.join(one.text for one in excerpts)


def _fragment(ranked: dict[str, list[_Candidate]], target: int) -> str:
    """For a target too small for any whole passage: the start of the best one."""
    best = next((ranked[heading][0].excerpt.text for heading in (*_SHARES, OTHER) if ranked[heading]), "")
    text = best or passages.NOTHING
    while text and text_tokens(inert(text)) > target:
        text = passages.cut(text, max(0, len(text) * 4 // 5 - 1))
    return text or "…"
