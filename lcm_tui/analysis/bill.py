"""What the input's cost pays for: the system prompt, each tool, server, skill and memory file, and the conversation.

The provider's count of each prompt is shared out among its parts by their size in bytes. Parts at the front of the
prompt get the cache's price first, so the items add up to what the calls' input cost.
"""

import json
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from lcm_tui.analysis.costs import Charge, Tariff
from lcm_tui.analysis.history import BYTES_PER_TOKEN, Cut, History, MessageInfo, Preamble, ToolUse, text_size
from lcm_tui.clients.billing import things_used, tool_source
from lcm_tui.clients.standing import pieces
from lcm_tui.core.meter import expected_scale

ItemKind = Literal["system", "memory_file", "tool", "mcp_server", "skill", "hook", "summary", "conversation", "unknown"]
Source = tuple[ItemKind, str]

PERSON: Source = ("conversation", "person")
MODEL: Source = ("conversation", "model")
OTHER_CALLS: Source = ("conversation", "other calls")
"""Whose prompts we do not split: abandoned branches, summaries, side requests, and what only a client's total shows."""
UNKNOWN: Source = ("unknown", "not in the log")
_SYSTEM: Source = ("system", "system prompt")
_ADDED: Source = ("system", "added by the client")
_SUMMARY: Source = ("summary", "summaries")
_OPTIONAL: tuple[ItemKind, ...] = ("tool", "mcp_server", "skill")
"""The kinds whose use a log shows."""

_RATIOS, _SLACK = (0.25, 2.0), 50
"""How far a prompt's growth may be from our estimate of the new text, and still be that text's doing."""
_MOST_FOR_WHOLE_PROMPT = 1.6
_SHORTEST_SPLIT = 120
"""Bytes. A shorter message of the client's names nothing that is worth a line."""


class BillItem(NamedTuple):
    kind: ItemKind
    name: str
    tokens: int
    """Its mean size in the calls that held it."""
    calls: int
    uses: int | None
    """None where a log cannot show that, as for a memory file."""
    cost: float | None

    @property
    def source(self) -> Source:
        return self.kind, self.name


class Stay(Struct, array_like=True):
    """Some tokens that were in the prompt from one call up to another."""

    source: int
    tokens: float
    first: int
    end: int
    is_front: bool


class Rates(Struct, array_like=True):
    """What one call made of each token at the front, in earlier messages and in new ones: its weight and price."""

    key: int
    is_priced: bool
    front_weight: float
    old_weight: float
    front: float
    old: float
    new: float


@dataclass
class PromptContents:
    """What one agent's prompts held, call by call, so that a bill can be made for any of its calls."""

    sources: list[Source] = field(default_factory=list)
    stays: list[Stay] = field(default_factory=list)
    rates: list[Rates] = field(default_factory=list)
    uses: list[tuple[int, int]] = field(default_factory=list)
    """A source and a call."""


def is_overhead(item: BillItem) -> bool:
    """Whether it is there before the person has said anything."""
    return item.calls > 0 and item.kind not in ("conversation", "summary") and item.source != _ADDED


def bill_of(contents: Iterable[PromptContents], charges: Sequence[Charge]) -> list[BillItem]:
    """For these calls alone, dearest first. What was used but is not in the log has no calls, and is not to show."""
    wanted = Counter(charge.key for charge in charges)
    items = [item for each in contents for item in _items(each, wanted)]
    rest = [charge for charge in charges if charge.usage and charge.is_paid and _take(wanted, charge.key)]
    if tokens := sum(charge.usage.prompt for charge in rest if charge.usage):
        costs = [charge.input_cost for charge in rest if charge.cost is not None]
        items.append(BillItem(*OTHER_CALLS, tokens // len(rest), len(rest), None, sum(costs) if costs else None))
    return merged(items)


def merged(items: Iterable[BillItem]) -> list[BillItem]:
    """One for each source, dearest first."""
    groups: dict[Source, list[BillItem]] = defaultdict(list)
    for item in items:
        groups[item[:2]].append(item)
    sums = [_sum(group) if len(group) > 1 else group[0] for group in groups.values()]
    return sorted(sums, key=lambda item: (-(item.cost or 0), -item.tokens * item.calls, item.source))


def _sum(items: list[BillItem]) -> BillItem:
    calls = sum(item.calls for item in items)
    tokens = round(sum(item.tokens * item.calls for item in items) / max(1, calls))
    uses = [item.uses for item in items if item.uses is not None]
    costs = [item.cost for item in items if item.cost is not None]
    return BillItem(*items[0].source, tokens, calls, sum(uses) if uses else None, sum(costs) if costs else None)


def _take(wanted: Counter[int], key: int) -> bool:
    wanted[key] -= 1
    return wanted[key] >= 0


def _items(contents: PromptContents, wanted: Counter[int]) -> Iterator[BillItem]:
    """The calls that it counts are taken out of `wanted`."""
    counted = [_take(wanted, rates.key) for rates in contents.rates]
    if not any(counted):
        return
    rows = (
        (True, *astuple(rates)[1:]) if is_counted else (0,) * 7
        for rates, is_counted in zip(contents.rates, counted, strict=True)
    )
    columns = list(zip(*rows, strict=True))
    calls, priced, front_weight, old_weight, front, old = ([0, *accumulate(column)] for column in columns[:-1])
    stays: dict[int, list[Stay]] = defaultdict(list)
    for stay in sorted(contents.stays, key=lambda stay: stay.first):
        stays[stay.source].append(stay)
    uses = Counter(source for source, call in contents.uses if counted[call])
    for source, (kind, name) in enumerate(contents.sources):
        volume = cost = 0.0
        held = held_priced = reached = 0
        for _, tokens, first, end, is_front in map(astuple, stays[source]):
            if is_front:
                volume += tokens * (front_weight[end] - front_weight[first])
                cost += tokens * (front[end] - front[first])
            else:
                volume += tokens * (counted[first] + old_weight[end] - old_weight[first + 1])
                cost += tokens * (columns[-1][first] + old[end] - old[first + 1])
            if end > reached:
                first, reached = max(first, reached), end
                held, held_priced = held + calls[end] - calls[first], held_priced + priced[end] - priced[first]
        used = uses[source] if kind in _OPTIONAL or source in uses else None
        if held and volume:
            yield BillItem(kind, name, round(volume / held), held, used, cost / 1e6 if held_priced else None)
        elif used:
            yield BillItem(kind, name, 0, 0, used, None)


def contents_of(history: History, charges: Sequence[Charge], tariff: Tariff) -> PromptContents:
    """`charges` are those of the history's own calls."""
    is_metered = any(charge.usage and charge.usage.prompt for charge in charges)
    counted = [charge for charge in charges if not is_metered or (charge.usage and charge.usage.prompt)]
    prompt = _Prompt(history)
    for charge in counted:
        rates = tariff.price(charge.model, charge.usage) if charge.usage and charge.cost is not None else None
        prompt.send(charge, rates.cache_read if rates else None)
    return prompt.finish([charge.step for charge in counted])


class _Prompt:
    """Follows what the prompt holds from one call to the next."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._contents = PromptContents()
        self._numbers: dict[Source, int] = {}
        self._results: dict[int, list[ToolUse]] = defaultdict(list)
        for use in history.tool_uses:
            self._results[use.answered].append(use)
        self._preamble: Preamble | None = None
        self._held: dict[object, list[tuple[Source, float, int]]] = defaultdict(list)
        """Tokens with their first call: by a message's position, or else by "preamble", "unsaved" or "epoch"."""
        self._position = self._cut = 0
        self._unit = 0.0
        """Tokens for each byte."""
        self._front = self._old = 0.0
        self._old_weight = 1.0
        """Below 1 where the client has dropped text that its log still has, such as old thinking."""

    def send(self, charge: Charge, cached_rate: float | None) -> None:
        history, is_first = self._history, not self._contents.rates
        self._unit = self._unit or expected_scale(charge.model) / BYTES_PER_TOKEN
        new = self._new_messages(charge.step)
        compaction = self._apply_cuts(charge.step, new)
        request, reported = history.requests[charge.number - 1], charge.usage.prompt if charge.usage else 0
        size = sum([size for parts in new.values() for _, size in parts])
        if request.preamble is not self._preamble and request.preamble != self._preamble:
            front = list(_preamble_sizes(request.preamble))
            if is_first and reported:
                ratio = reported / (self._unit * max(1, size + sum(size for _, size in front)))
                is_whole = request.is_steered or all(request.preamble)
                self._unit *= ratio if ratio <= (_MOST_FOR_WHOLE_PROMPT if is_whole else 1) else 1
            self._set_front("preamble", [(source, size * self._unit) for source, size in front])
        self._preamble = request.preamble
        unit, rest = self._share(reported, size, is_first or compaction is not None)
        at = len(self._contents.rates)
        for place, parts in new.items():
            self._held[place] += [(source, size * unit, at) for source, size in parts]
        if rest:
            self._held["epoch"].append((_SUMMARY if compaction and compaction.summary() is None else UNKNOWN, rest, at))
        self._charge(charge, cached_rate, size * unit + rest)

    def _share(self, reported: int, size: int, is_rewritten: bool) -> tuple[float, float]:
        """The tokens for each new byte, and those that the new text cannot explain."""
        if not reported:
            return self._unit, 0
        room, estimate = reported - self._front - self._old * self._old_weight, size * self._unit
        unsaved = sum(tokens for _, tokens, _ in self._held["unsaved"]) if is_rewritten else 0
        if not self._contents.rates or (is_rewritten and unsaved and room < estimate):
            # What the log lacks is known at its first call. If that was earlier history, a compaction ends it.
            left = unsaved + room - estimate
            self._set_front("unsaved", [(UNKNOWN, left)] if left >= 1 else [])
            room = reported - self._front - self._old * self._old_weight
        if room > estimate * _RATIOS[1] + _SLACK or (room > estimate and not size):
            return self._unit, room - estimate
        tokens = room if room >= estimate * _RATIOS[0] else max(0, min(estimate, reported - self._front))
        return tokens / max(1, size), 0

    def _charge(self, charge: Charge, cached_rate: float | None, new: float) -> None:
        usage = charge.usage
        total = usage.prompt if usage else self._front + self._old + new
        front = min(self._front, total) if self._old else total - new
        old = max(0, total - front - new)
        cached = min(usage.cache_read, total) if usage and cached_rate is not None else 0
        hit = cached_rate or 0
        missed = (charge.input_cost * 1e6 - cached * hit) / (total - cached) if total > cached else 0

        def rate(start: float, tokens: float, nominal: float) -> float:
            found = min(max(cached - start, 0), tokens)
            return (found * hit + (tokens - found) * missed) / nominal if nominal else 0

        weights = front / (self._front or 1), old / (self._old or 1)
        prices = rate(0, front, self._front), rate(front, old, self._old), rate(front + old, new, new)
        self._contents.rates.append(Rates(charge.key, cached_rate is not None, *weights, *prices))
        self._old += new
        self._old_weight = (old + new) / self._old if self._old else 1

    def _new_messages(self, step: int) -> dict[object, list[tuple[Source, int]]]:
        messages, new = self._history.messages, dict[object, list[tuple[Source, int]]]()
        while self._position < len(messages) and (message := messages[self._position]).step < step:
            self._position += 1
            new[message.position] = [(MODEL, message.size)] if message.origin == "agent" else self._sizes(message)
        return new

    def _sizes(self, message: MessageInfo) -> list[tuple[Source, int]]:
        sizes: list[tuple[Source, int]] = []
        left = message.size
        for use in self._results.get(message.position, ()):
            sizes.append((("conversation", use.name), use.result_size))
            left -= use.result_size
        if left < _SHORTEST_SPLIT:
            if sizes:
                return [*sizes[1:], (sizes[0][0], sizes[0][1] + left)]
            return [(PERSON if message.origin == "human" else _ADDED, left)]
        content = self._history.read(message.position)
        prose, typed = content.prose, content.typed
        named = [pair for pair in _text_sizes(prose, _ADDED) if pair[0] != _ADDED] if prose != typed else []
        left -= sum(size for _, size in named)
        own = left - (text_size(prose) - text_size(typed) - sum(size for _, size in named)) if typed else 0
        own = min(max(own, 0), left)
        return [*sizes, *named, (PERSON, own), (_ADDED, left - own)]

    def _apply_cuts(self, step: int, new: dict[object, list[tuple[Source, int]]]) -> Cut | None:
        """Takes out what left before this step, and returns the last compaction."""
        cuts, compaction = self._history.cuts, None
        while self._cut < len(cuts) and (cut := cuts[self._cut]).step < step:
            self._cut += 1
            compaction = cut if cut.is_compaction else compaction
            for place in [*cut.gone, *["epoch"] * cut.is_compaction]:
                new.pop(place, None)
                self._old -= self._end(place, False)
        if compaction:
            new["epoch"] = [(_SUMMARY, text_size((compaction.summary() or "") + compaction.notes()))]
        self._old = self._old if self._old > 0.5 else 0  # All but the error of rounding.
        return compaction

    def _set_front(self, place: str, parts: list[tuple[Source, float]]) -> None:
        self._front += sum(tokens for _, tokens in parts) - self._end(place, True)
        self._held[place] = [(source, tokens, len(self._contents.rates)) for source, tokens in parts]

    def _end(self, place: object, is_front: bool) -> float:
        parts, end = self._held.pop(place, ()), len(self._contents.rates)
        total = 0.0
        for source, tokens, first in parts:
            total += tokens
            if tokens and first < end:
                self._contents.stays.append(Stay(self._number(source), tokens, first, end, is_front))
        return total

    def _number(self, source: Source) -> int:
        return self._numbers.setdefault(source, len(self._numbers))

    def finish(self, steps: list[int]) -> PromptContents:
        for place in list(self._held):
            self._end(place, place in ("preamble", "unsaved"))
        history, contents = self._history, self._contents
        for position, kind, name in things_used(((use.call[0], use.block) for use in history.tool_uses), history.typed):
            call = max(0, bisect_left(steps, history.message(position).step) - 1)
            contents.uses.append((self._number((kind, name)), call))
        contents.sources = list(self._numbers)
        return contents


def _preamble_sizes(preamble: Preamble) -> Iterator[tuple[Source, int]]:
    yield from _text_sizes(preamble.system, _SYSTEM)
    for tool in preamble.tools:
        if not tool.get("defer_loading"):
            definition = json.dumps(tool, ensure_ascii=False, separators=(",", ":"))
            yield tool_source(str(tool.get("name") or tool.get("type"))), text_size(definition)


def _text_sizes(text: str, rest: Source) -> Iterator[tuple[Source, int]]:
    for kind, name, piece in pieces(text):
        yield rest if kind == "system" else (kind, name), text_size(piece)
