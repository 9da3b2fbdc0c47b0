"""What the agent fetched again, unchanged, after a compaction had taken it out of the prompt.

Results are compared line by line, because a file is seldom read twice by the same call.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import chain, islice, repeat, takewhile
from typing import NamedTuple

from lcm_tui.analysis import prices
from lcm_tui.analysis.findings.finding import SUBJECT, Evidence, Finding, HoldingCosts
from lcm_tui.analysis.history import History, MessageInfo, Place
from lcm_tui.analysis.tool_calls import file_read, name_of
from lcm_tui.core.messages import Block, Message, content_text
from lcm_tui.core.strings import compact_number, counted
from lcm_tui.core.tokens import block_tokens
from lcm_tui.text.actions import input_text

_SMALLEST_RESULT = 150
_FEWEST_TOKENS = 1000
_UNCHANGED = 0.97
_MOSTLY_KNOWN = 0.7
_MOST_COMPARED = 60
_CUTS_REMEMBERED = 4
_NUMBERING = "0123456789→:|+- \t\r"
_FRAME = ("Chunk ID", "Wall time", "Original token count", "Process exited", "Exit code", "Command:", "[Showing lines")
_FRAME_LINES = 6
_REMEDY = (
    "Before compacting, say which files the work still needs, or compact between tasks; "
    "`lcm-tui wrap --manage` keeps old results within the agent's reach."
)


class _Use(NamedTuple):
    """A result that showed the agent something, or a call in which it wrote something."""

    place: Place
    call: Place
    is_change: bool

    @property
    def position(self) -> int:
        return self.place[0]


class _Again(NamedTuple):
    line: MessageInfo
    tokens: int
    first: int
    call: Block


def rereads(history: History, costs: HoldingCosts) -> Iterator[tuple[Finding, list[int]]]:
    """Each finding with the positions of the results that it is about, old and new."""
    groups: dict[tuple[int, str], list[_Again]] = defaultdict(list)
    for key, again in _fetched_again(history, costs) if history.cuts else ():
        groups[history.left[again.first].step, key].append(again)
    for group in groups.values():
        if sum(again.tokens for again in group) >= _FEWEST_TOKENS:
            positions = [position for again in group for position in (again.first, again.line.position)]
            yield _finding(history, group, costs), positions


def _fetched_again(history: History, costs: HoldingCosts) -> Iterator[tuple[str, _Again]]:
    seen: dict[str, list[_Use]] = defaultdict(list)
    comparer = _Comparer(history)
    for tool in history.tool_uses:
        if not (place := tool.call if tool.kind == "change" else tool.result):
            continue
        now, line = _Use(place, tool.call, tool.kind == "change"), history.message(place[0])
        if not now.is_change and line.most_tokens < _SMALLEST_RESULT:
            continue
        keys = tool.files[:5] or [f"{tool.name} {history.block(tool.call).get('input')}"[:600]]
        is_late = line.step > history.cuts[0].step and not now.is_change
        earlier = _remembered(history, [seen[key] for key in keys], line.step) if is_late else []
        for key in keys:
            seen[key].append(now)
        if earlier and (known := comparer.known(now, earlier)):
            first, tokens = known
            yield keys[0], _Again(line, costs.tokens(line, tokens), first, history.block(tool.call))


def _remembered(history: History, histories: list[list[_Use]], step: int) -> list[_Use]:
    """What left the prompt many compactions ago could not have been kept, and comparing with it all is slow."""
    passed = bisect_left(history.cuts, step, key=lambda cut: cut.step)
    horizon = history.cuts[max(0, passed - _CUTS_REMEMBERED)].step
    newest_first = (islice(reversed(uses), _MOST_COMPARED) for uses in histories)
    recent = (takewhile(lambda use: not history.is_gone(use.position, horizon), uses) for uses in newest_first)
    return sorted(set(chain.from_iterable(recent)))


class _Comparer:
    def __init__(self, history: History) -> None:
        self._history = history
        self._lines = lru_cache(maxsize=512)(partial(_lines_of, history))

    def known(self, now: _Use, earlier: list[_Use]) -> tuple[int, int] | None:
        """If the result is one that had left the prompt: the message that held most of it, and its tokens."""
        history, call = self._history, self._history.block(now.call)
        step = history.message(now.position).step
        gone = [use for use in earlier if history.is_gone(use.position, step)]
        if not gone:
            return None
        present = [use for use in earlier if not history.is_gone(use.position, step)]
        left = max(history.left[use.position].step for use in gone)
        if any(use.is_change and history.message(use.position).step > left for use in present):
            return None
        text = self._lines(now)
        since_change = takewhile(lambda use: not use.is_change, reversed(earlier))
        same = next((use for use in since_change if history.block(use.call).get("input") == call.get("input")), None)
        if not (size := _size(text)) or (same and text != self._lines(same)):
            return None
        had = text - text.difference(*map(self._lines, gone))
        if not same and any(use.is_change for use in earlier) and _size(had) < _UNCHANGED * size:
            return None
        # A command may be run again and again as a check, so it counts only until its output is back.
        share = _size(had if file_read(call) else had.difference(*map(self._lines, present))) / size
        if share < _MOSTLY_KNOWN or (tokens := block_tokens(history.block(now.place))) < _SMALLEST_RESULT:
            return None
        return max(reversed(gone), key=lambda use: len(text & self._lines(use))).position, round(tokens * share)


def _lines_of(history: History, use: _Use) -> frozenset[str]:
    """Without their numbers, and without the lines in which a client frames a result."""
    block = history.block(use.place)
    text = input_text(Message("assistant", [block], "agent")) if use.is_change else content_text([block])
    lines = text.splitlines()
    framing = {line for line in lines[:_FRAME_LINES] + lines[-_FRAME_LINES:] if line.startswith(_FRAME)}
    return frozenset(map(str.lstrip, lines, repeat(_NUMBERING))) - framing


def _size(lines: frozenset[str]) -> int:
    return sum(map(len, lines))


def _finding(history: History, group: list[_Again], costs: HoldingCosts) -> Finding:
    lead, tokens = group[0], sum(again.tokens for again in group)
    cut = history.left[lead.first]
    left = history.position_at(cut.step)
    call = max(group, key=lambda again: again.tokens).call
    held = [costs.held(again.tokens, again.line.step, costs.last_step(again.line)) for again in group]
    dollars = [each.cost for each in held if each.calls]
    cost = prices.summed(dollars) if dollars else None
    after = "After the compaction" if cut.is_compaction else "After old results were cleared"
    did = f"read {SUBJECT} again, unchanged" if file_read(call) else f"ran {SUBJECT} and got what it had before"
    parts = f" in {len(group)} calls" if len(group) > 1 else ""
    wording = f"{after} at #{left} the agent {did}: {compact_number(tokens)} tokens{parts}."
    evidence = (
        Evidence(f"It had most of this in #{lead.first}, which left the prompt after #{left}", "", lead.first),
        Evidence(f"It came back in #{lead.line.position}", "", lead.line.position),
        Evidence(f"It then stayed in the prompt for {counted(held[0].calls, 'call')}"),
    )
    harm = sum(each.harm for each in held)
    place = (lead.line.step, lead.line.position)
    return Finding("reread", "reread", *place, tokens, cost, harm, wording, name_of(call), evidence, _REMEDY)
