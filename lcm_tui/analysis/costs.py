"""What model calls cost: each one, and added up."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, cast
from weakref import WeakKeyDictionary

from msgspec import Struct, structs

from lcm_tui.analysis import prices
from lcm_tui.analysis.activity import maps_at
from lcm_tui.analysis.pauses import Savings
from lcm_tui.analysis.prices import Price
from lcm_tui.core.events import Call, Event
from lcm_tui.core.messages import Usage
from lcm_tui.core.strings import counted
from lcm_tui.store import catalog
from lcm_tui.store.ledger import END, Ledger


class Tally(NamedTuple):
    calls: int = 0
    prompt: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    dollars: float = 0.0
    """For what has a known price."""
    undercounted: int = 0
    """Calls for which the log has fewer tokens than they must have used."""
    unpriced: frozenset[str] = frozenset()
    """The models, tiers and fees whose price is unknown."""

    @classmethod
    def of(cls, charges: Iterable["Charge"]) -> "Tally":
        paid = [
            (1, *each.usage.counts, each.cost or 0.0, each.is_undercounted, each.unpriced)
            for each in charges
            if each.usage and not each.usage.copied
        ]
        return cls.sum(cast(list[Tally], paid))

    @classmethod
    def sum(cls, tallies: Iterable["Tally"]) -> "Tally":
        *counts, unpriced = zip(cls(), *tallies, strict=True)
        return cls._make([*map(sum, counts), frozenset().union(*unpriced)])

    @property
    def cost(self) -> float | None:
        """None if there was no call, or the price of any is unknown."""
        return self.dollars if self.calls and not self.unpriced else None

    @property
    def known_cost(self) -> float | None:
        """None if nothing could be priced."""
        return self.dollars or self.cost

    @property
    def cached_share(self) -> float | None:
        return self.cache_read / self.prompt if self.prompt else None

    @property
    def caveats(self) -> list[str]:
        """Why the true cost is higher."""
        caveats = [f"no price for {', '.join(sorted(self.unpriced))}"] if self.unpriced else []
        if self.undercounted:
            caveats.append(f"the log undercounts the tokens of {counted(self.undercounted, 'call')}")
        return caveats


Bills = Mapping[str, Usage]
"""By model, an agent's own totals for a session and its sub-agents, with their cost."""


class Charge(Struct, frozen=True, array_like=True):
    number: int
    """0 for spending that is none of the session's own calls, such as a summarizer's."""
    step: int
    time: float
    model: str
    usage: Usage | None
    cost: float | None
    input_cost: float = 0.0
    unpriced: tuple[str, ...] = ()
    is_undercounted: bool = False
    is_unlisted: bool = False
    """Whether it is no call, but what the client's own total holds beyond those that it logged."""
    savings: Savings | None = None
    """What another way of taking breaks would have saved on it."""

    @property
    def is_paid(self) -> bool:
        return self.usage is not None and not self.usage.copied

    @property
    def is_copy(self) -> bool:
        """Whether the log itself says that the session it was forked from paid."""
        return self.usage is not None and bool(self.usage.copied)

    @property
    def key(self) -> int:
        """Equal in every copy of the call. Without the provider's id, a copy is known by its time and its counts."""
        usage = self.usage or Usage(0)
        mark = (usage.id, usage.prompt) if usage.id else (round(self.time * 1000), *usage.counts)
        return hash(mark)  # Of whole numbers, so the same in every process.


class Tariff:
    """The prices of one session. Its log's own figures come first, then the settings', then the bundled ones."""

    def __init__(self, bills: Bills | None = None) -> None:
        self.bills = bills or {}
        self._billed = {model: _fitted(model, bill, 0) for model, bill in self.bills.items()}

    @classmethod
    def of(cls, ledger: Ledger) -> "Tariff":
        """A sub-agent is on its parent's bill."""
        while not (stated := ledger.find_events("bill")):
            if not (info := catalog.info(ledger)).is_part or not info.parent:
                return cls()
            ledger = catalog.find(ledger.store, info.parent)
        return cls(_bills(stated[-1]))

    def price(self, model: str, usage: Usage) -> Price | None:
        if usage.billed:
            return _fitted(model, usage, usage.prompt)
        return self._billed.get(model) or prices.price(model, usage.prompt, usage.tier)

    def charge(self, call: Call, is_undercounted: bool = False) -> Charge:
        model, usage = call.model, call.usage
        known = (call.number, call.step, call.time, model, usage)
        if not usage or usage.copied:
            return Charge(*known, 0.0 if usage else None)
        if not (rates := self.price(model, usage)):
            unknown = (model or "an unnamed model") if usage.prompt or usage.output else usage.fee
            return Charge(*known, None, 0.0, (unknown,) if unknown else (), is_undercounted)
        cost, unpriced = usage.own_cost or rates.of(usage), list[str]()
        if (usage.tier or usage.searches or usage.fee) and not usage.billed and model not in self.bills:
            cost, unpriced = cost + prices.search_fees(model, usage), prices.unpriced(model, usage)
        return Charge(*known, cost, rates.of_input(usage), tuple(unpriced), is_undercounted)

    def tally(self, model: str, usage: Usage) -> Tally:
        return Tally.of([self.charge(Call(0, 0, 0, usage, model, 0))])

    def unlisted(self, listed: Iterable[Charge], time: float) -> list[Charge]:
        """What the bills hold beyond the listed calls: an agent does not log its compactions and side requests."""
        if not self.bills:
            return []
        by_model: dict[str, list[Charge]] = defaultdict(list)
        for charge in listed:
            by_model[charge.model].append(charge)
        # A gateway's replies may name a model differently from the bill, so the sum of all is a bound too.
        unpaid = sum(bill.own_cost for bill in self.bills.values())
        unpaid -= sum(charge.cost or 0 for group in by_model.values() for charge in group)
        rest = []
        for model, bill in self.bills.items():
            seen = Tally.of(by_model[model])
            if (cost := min(unpaid, bill.own_cost - seen.dollars)) > 1e-6:
                unpaid -= cost
                prompt, output, read, write = (max(0, a - b) for a, b in zip(bill.counts, seen[1:5], strict=True))
                usage = Usage(prompt, output, read, write, billed=round(cost * 1e9))
                rest.append(structs.replace(self.charge(Call(0, 0, 0, usage, model, time)), is_unlisted=True))
        return rest


def _bills(event: Event) -> Bills:
    return {model: Usage(*values) for model, values in event.data["bills"].items()}


def _fitted(model: str, usage: Usage, prompt: int) -> Price:
    """The model's prices, or usual ones, in the proportion at which this usage costs what the file says."""
    rates = prices.price(model, prompt) or prices.USUAL
    listed = rates.of(usage)
    return rates.times(usage.own_cost / listed) if listed else rates


_CHECKPOINT = 200


@dataclass(frozen=True, slots=True)
class Spending:
    agent: Tally
    summarizer: Tally
    side: Tally
    """Requests that are no turn, such as for a title, and what a client's own total holds beyond its logged calls."""
    delegated: Tally
    """Maps, and all that the sub-agents begun so far have used."""
    last_call: Usage | None

    @property
    def total(self) -> Tally:
        return Tally.sum([self.agent, self.summarizer, self.side, self.delegated])


class _Running(NamedTuple):
    agent: Tally = Tally()
    summarizer: Tally = Tally()
    side: Tally = Tally()
    last_call: Usage | None = None
    model: str = ""
    has_delegated: bool = False


_checkpoints: WeakKeyDictionary[Ledger, dict[int, _Running]] = WeakKeyDictionary()
_tariffs: WeakKeyDictionary[Ledger, Tariff] = WeakKeyDictionary()
_children: WeakKeyDictionary[Ledger, dict[str, Ledger]] = WeakKeyDictionary()
"""Kept so that their checkpoints are."""


def spending(ledger: Ledger, step: int | None = None) -> Spending:
    """Up to a step. The first call reads the ledger and may load the prices; later ones read a few events."""
    last = ledger.event(step).step
    running = _running(ledger, last)
    delegated = Tally.sum([_maps(ledger, last), _delegated(ledger, running, last)])
    for child in _subagents(ledger, last):
        own = _running(child, child.head().step)
        delegated = Tally.sum(
            [delegated, own.agent, own.summarizer, own.side, _delegated(child, own, END), _maps(child, END)]
        )
    listed = Spending(running.agent, running.summarizer, running.side, delegated, running.last_call)
    stated = ledger.find_events("bill", last=last)
    unlisted = sum(bill.own_cost for bill in _bills(stated[-1]).values()) - listed.total.dollars if stated else 0
    return replace(listed, side=Tally.sum([listed.side, Tally(1, dollars=unlisted)])) if unlisted > 1e-6 else listed


def _delegated(ledger: Ledger, running: _Running, last: int) -> Tally:
    """What a log shows of sub-agents whose own logs are missing. It repeats a call while the reply grows."""
    asides = ledger.find_events("aside", last=last) if running.has_delegated else ()
    shown = (event for event in asides if event.data.get("reason") == "delegated")
    calls = [call for event in shown for call in side_calls(event)]
    newest = {(call.usage and call.usage.id) or call: call for call in calls}
    return Tally.of(map(_tariffs[ledger].charge, newest.values()))


def side_calls(event: Event) -> list[Call]:
    """What was paid for beside the replies: summaries, side requests and an advisor's passes."""
    spent = [(event.data.get("model", ""), values) for values in event.data.get("spent", ())]
    paid = [*event.data.get("also", ()), *spent]
    return [Call(0, event.step, 0, Usage(*values), model, event.time) for model, values in paid]


def _maps(ledger: Ledger, last: int) -> Tally:
    total = Tally()
    for run in maps_at(ledger, last):
        unpriced = frozenset([run.model] if run.cost is None and run.calls else [])
        total = Tally.sum([total, Tally(run.calls, *run.usage.counts, run.cost or 0.0, unpriced=unpriced)])
    return total


def _subagents(ledger: Ledger, last: int = END) -> Iterator[Ledger]:
    known = _children.setdefault(ledger, {})
    for info in catalog.children(ledger):
        if info.relation == "subagent" and info.parent_step <= last:
            child = known[info.id] = known.get(info.id) or catalog.find(ledger.store, info.id)
            yield child
            yield from _subagents(child)


def _running(ledger: Ledger, last: int) -> _Running:
    known = _checkpoints.setdefault(ledger, {0: _Running()})
    done = min(last // _CHECKPOINT, len(known) - 1) * _CHECKPOINT
    running, tariff = known[done], _tariffs.get(ledger) or _tariffs.setdefault(ledger, Tariff.of(ledger))
    for start in range(done, last, _CHECKPOINT):
        for event in ledger.events(start + 1, min(last, start + _CHECKPOINT)):
            running = _after(running, event, tariff) if event.data or event.kind == "call" else running
        if start + _CHECKPOINT <= last:
            known[start + _CHECKPOINT] = running
    return running


def _after(running: _Running, event: Event, tariff: Tariff) -> _Running:
    if event.kind == "call":
        further = (tariff.tally(model, Usage(*values)) for model, values in event.data.get("also", ()))
        agent = Tally.sum([running.agent, *further]) if "also" in event.data else running.agent
        return running._replace(agent=agent, model=event.data.get("model", ""))
    if usage := event.usage:
        agent = Tally.sum([running.agent, tariff.tally(running.model, usage)])
        running = running._replace(agent=agent, last_call=usage)
    for values in event.data.get("spent", ()):
        tally = tariff.tally(event.data.get("model", ""), Usage(*values))
        if event.data.get("reason") == "delegated":
            running = running._replace(has_delegated=True)
        elif event.kind == "aside" and event.data.get("reason") != "summary":
            running = running._replace(side=Tally.sum([running.side, tally]))
        else:
            running = running._replace(summarizer=Tally.sum([running.summarizer, tally]))
    return running
