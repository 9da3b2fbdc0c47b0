"""What happened in one session: how long it took, what it cost and what hurt."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from msgspec import structs

from lcm_tui.analysis.activity import maps_at
from lcm_tui.analysis.bill import BillItem, PromptContents, bill_of, contents_of
from lcm_tui.analysis.costs import Charge, Tally, Tariff, side_calls
from lcm_tui.analysis.findings.cache_misses import cache_misses
from lcm_tui.analysis.findings.dead_weight import dead_weight
from lcm_tui.analysis.findings.finding import Evidence, Finding, HoldingCosts
from lcm_tui.analysis.findings.forgetting import done_twice, lost_rules
from lcm_tui.analysis.findings.rereads import rereads
from lcm_tui.analysis.history import BYTES_PER_TOKEN, History, history_of_ledger
from lcm_tui.analysis.pauses import Savings, advice
from lcm_tui.analysis.tool_calls import shortened
from lcm_tui.analysis.why.explanation import Remarks, remarks_of
from lcm_tui.core.events import Call
from lcm_tui.core.progress import Progress
from lcm_tui.store import catalog
from lcm_tui.store.ledger import Ledger

_LONGEST_PAUSE = 1800
_LEAST_SHARE, _LARGE_MISS, _LARGE_REREAD = 0.015, 16_000, 5000
"""What is neither this share of the session's cost nor this many tokens is not worth a person's time."""
_LOST_SHARE, _TWICE_SHARE = 0.05, 0.15
"""What was forgotten has no price, so it ranks as this share of all that the session's prompts cost."""
_LEAST_WORTH = 10.0
"""Dollars. In a cheaper session they rank as if it had cost this much."""
_SMALLEST_TELLING_REPLY = 60
_LEAST_CREDIBLE_OUTPUT = 0.25
_LEAST_UNDERCOUNTED = 0.1
"""Of a session's calls. Fewer are replies that were broken off, and hardly move its total."""


class Timeline(NamedTuple):
    """The step and time of each message, and of each compaction."""

    messages: list[tuple[int, float]]
    compactions: list[tuple[int, float]]

    def part(self, first_step: float, since: float) -> "Timeline":
        return Timeline(*([each for each in whole if each[0] >= first_step and each[1] >= since] for whole in self))

    @property
    def span(self) -> tuple[float, float]:
        times = [time for _, time in self.messages] or [0.0]
        return min(times), max(times)

    @property
    def active(self) -> float:
        """Seconds, without the long pauses."""
        times = sorted(time for _, time in self.messages)
        return sum(gap for before, after in pairwise(times) if (gap := after - before) < _LONGEST_PAUSE)


@dataclass(frozen=True)
class Review:
    timeline: Timeline
    last_typed: str
    calls: list[Charge]
    """The session's own, in order."""
    other_calls: list[Charge]
    """All else that it paid for: sub-agents, abandoned branches, summaries, and what only the agent's bill shows."""
    findings: list[Finding]
    """Worst first."""
    contents: list[PromptContents]
    """What its prompts held, and its sub-agents'."""
    remarks: Remarks

    @property
    def total(self) -> Tally:
        return Tally.of([*self.calls, *self.other_calls])

    @property
    def bill(self) -> list[BillItem]:
        own = [charge for charge in [*self.calls, *self.other_calls] if not charge.is_copy]
        return [item for item in bill_of(self.contents, own) if item.calls]

    @property
    def active(self) -> float:
        return self.timeline.active

    @property
    def compactions(self) -> int:
        return len(self.timeline.compactions)

    def time_at(self, step: int) -> float:
        """Of the first call from that step on."""
        at = bisect_left(self.calls, step, key=lambda call: call.step)
        return self.calls[at].time if at < len(self.calls) else self.timeline.span[1]

    def with_calls(self, charges: Iterable[Charge]) -> "Review":
        """With more spending, less what repeats a call that it has already."""
        own, others = {charge.key for charge in self.calls}, dict[object, Charge]()
        more = (structs.replace(charge, number=0, step=0, savings=None) for charge in charges if charge.is_paid)
        for index, charge in enumerate([*self.other_calls, *more]):
            key = charge.key if charge.usage and charge.usage.id else (index,)
            # A parent's log may show a sub-agent's call from before its reply was whole.
            if key not in own and (key not in others or (charge.cost or 0) > (others[key].cost or 0)):
                others[key] = charge
        return replace(self, other_calls=list(others.values()))

    def with_subagents(self, subagents: Sequence[tuple[str, "Review"]]) -> "Review":
        """Each with its title. A sub-agent's findings lead to the call that started it."""
        findings = list(self.findings)
        for title, child in subagents:
            started = child.timeline.span[0]
            step = max((call.step for call in self.calls if call.time <= started), default=1)
            position = min(bisect_left(self.timeline.messages, (step,)) + 1, len(self.timeline.messages))
            findings += [_delegated(finding, title, step, position) for finding in child.findings]
        spent = (charge for _, child in subagents for charge in [*child.calls, *child.other_calls])
        contents = [each for _, child in subagents for each in child.contents]
        return replace(self.with_calls(spent), findings=_ranked(findings), contents=self.contents + contents)

    def with_unlisted(self, tariff: Tariff) -> "Review":
        rest = tariff.unlisted([*self.calls, *self.other_calls], self.timeline.span[1])
        return replace(self, other_calls=self.other_calls + rest)


def review(ledger: Ledger, progress: Progress | None = None) -> Review:
    tariff = Tariff.of(ledger)
    whole = _review(ledger, tariff, progress)
    return whole.with_unlisted(tariff) if ledger.find_events("bill") else whole


def _review(ledger: Ledger, tariff: Tariff, progress: Progress | None) -> Review:
    own = review_of(history_of_ledger(ledger, progress), tariff)
    charges, subagents = [], []
    waiting = [(ledger, 0)]
    while waiting:
        host, shared = waiting.pop()
        for run in maps_at(host):
            if run.step > shared and run.calls:
                charge = tariff.charge(Call(0, 0, 0, run.usage, run.model, host.event(run.step).time))
                charges.append(structs.replace(charge, cost=run.cost))
        if host is not ledger:
            aside = (call for event, _ in host.history() for call in side_calls(event))
            charges += [tariff.charge(call) for call in [*host.calls(), *aside] if call.step > shared]
        for info in catalog.children(host):
            if info.relation == "subagent":
                subagents.append((info.title, _review(catalog.find(ledger.store, info.id), tariff, None)))
            elif info.relation == "branch":
                branch = catalog.find(ledger.store, info.id)
                # Where a file has very many branches, some are stored without their shared beginning.
                begins_alike = branch.event(1).layout_key == host.event(1).layout_key
                waiting.append((branch, info.parent_step if begins_alike else 0))
    return own.with_calls(charges).with_subagents(subagents)


def review_of(history: History, tariff: Tariff) -> Review:
    misses, savings = cache_misses(history, tariff)
    short = {call.number for call in history.calls if _is_undercounted(history, call)}
    is_habit = len(short) >= len(history.calls) * _LEAST_UNDERCOUNTED
    calls = [tariff.charge(call, is_habit and call.number in short) for call in history.calls]
    calls = [structs.replace(call, savings=savings[call.number]) if call.number in savings else call for call in calls]
    remedy = advice(Savings.sum(savings.values()), sum(call.cost or 0 for call in calls))
    messages = [(message.step, message.time) for message in history.messages]
    compacted = (cut.step for cut in history.cuts if cut.is_compaction and messages)
    return Review(
        Timeline(messages, [(step, messages[max(0, history.position_at(step) - 1)][1]) for step in compacted]),
        history.typed[-1][1] if history.typed else "",
        calls,
        [tariff.charge(call) for call in history.other_calls],
        _ranked(_findings(history, tariff, [miss._replace(remedy=miss.remedy or remedy) for miss in misses])),
        [contents_of(history, calls, tariff)],
        remarks_of(history),
    ).with_subagents([(each.read(1).prose, review_of(each, tariff)) for each in history.subagents if each.messages])


def _findings(history: History, tariff: Tariff, misses: list[Finding]) -> Iterator[Finding]:
    costs = HoldingCosts(history, tariff)
    least = costs.worth * _LEAST_SHARE
    yield from (miss for miss in misses if miss.harm >= least or miss.tokens >= _LARGE_MISS)
    explained: set[int] = set()
    for finding, positions in rereads(history, costs):
        if finding.harm >= least or finding.tokens >= _LARGE_REREAD:
            explained.update(positions)
            yield finding
    yield from dead_weight(history, costs, explained)
    worth = max(_LEAST_WORTH, costs.worth)
    yield from lost_rules(history, worth * _LOST_SHARE)
    yield from done_twice(history, worth * _TWICE_SHARE)


def _is_undercounted(history: History, call: Call) -> bool:
    """Some clients log the count from the start of the stream, which is far less than the reply holds."""
    if not (usage := call.usage):
        return False
    at = history.position_at(call.step)
    reply = history.messages[at] if at < len(history.messages) else None
    written = (reply.size - reply.thinking) / BYTES_PER_TOKEN if reply and reply.origin == "agent" else 0
    is_short = written > max(_SMALLEST_TELLING_REPLY, usage.output / _LEAST_CREDIBLE_OUTPUT)
    return is_short or usage.cache_read + usage.cache_write > usage.prompt


def _delegated(finding: Finding, title: str, step: int, position: int) -> Finding:
    where = Evidence(f"At message #{finding.position} of the sub-agent", shortened(title, 100))
    evidence = (where, *(each._replace(position=0) for each in finding.evidence))
    wording = f"In a sub-agent: {finding.wording}"
    return finding._replace(step=step, position=position, wording=wording, evidence=evidence, is_delegated=True)


def _ranked(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: (-finding.harm, finding.step))
