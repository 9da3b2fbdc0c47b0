"""Findings as a person reads them: those of one kind and cause folded into one line."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lcm_tui.analysis.costs import Charge, Tally
from lcm_tui.analysis.findings.finding import Finding, Kind
from lcm_tui.analysis.prices import dollars
from lcm_tui.core.strings import compact_number, counted, duration

SHOWN = 5
CLEAN = "This session is clean: no cache miss, re-read, lost instruction or dead weight was found."
_CLEAN_BUT_UNCOUNTED = (
    "No re-read, lost instruction or dead weight was found. Without token counts, cache misses cannot be seen."
)
TITLES: dict[Kind, str] = {
    "cache_miss": "Cache miss",
    "reread": "Read again",
    "lost_words": "Possibly lost",
    "repeated_words": "Said again",
    "dead_weight": "Dead weight",
}
_MISSES = {
    "idle": " after pauses in which the cache expired",
    "model": " after a change of model",
    "tools": " after the tools changed",
    "system": " after the system prompt changed",
    "compaction": " after compactions",
    "clearing": " after old results were cleared",
    "edit": " after earlier messages changed",
    "new_turn": " just after you wrote; the cause is unknown",
    "steering": " after a pin, an undo or a setting",
}


class Headline(NamedTuple):
    findings: Sequence[Finding]
    """Worst first."""

    @property
    def lead(self) -> Finding:
        return self.findings[0]

    @property
    def kind(self) -> Kind:
        return self.lead.kind

    @property
    def title(self) -> str:
        return TITLES[self.kind]

    @property
    def tokens(self) -> int:
        return sum(finding.tokens for finding in self.findings)

    @property
    def cost(self) -> float | None:
        """Of those that have one."""
        costs = [finding.cost for finding in self.findings if finding.cost is not None]
        return sum(costs) if costs else None

    @property
    def remedy(self) -> str:
        return self.lead.remedy

    @property
    def text(self) -> str:
        lead, count, tokens = self.lead, len(self.findings), compact_number(self.tokens)
        if count == 1:
            return lead.text
        if lead.kind == "cache_miss":
            return f"{count:,} calls paid again for {tokens} tokens{_MISSES.get(lead.cause, '; the cause is unknown')}."
        if lead.kind == "lost_words":
            return f"Compactions possibly lost {count:,} of your instructions, such as “{lead.subject}”"
        if lead.kind == "repeated_words":
            return f"{count:,} times you had to say again what a compaction had dropped, such as “{lead.subject}”"
        if lead.kind == "reread":
            subjects = list(dict.fromkeys(finding.subject for finding in self.findings))
            named = ", ".join(subjects[:2]) + (f" and {len(subjects) - 2:,} more" if len(subjects) > 2 else "")
            return f"After compacting, the agent fetched {tokens} tokens again, unchanged: {named}."
        if count == 2:
            return f"{lead.text} {self.findings[1].text}"
        others = compact_number(self.tokens - lead.tokens)
        return f"{lead.text.removesuffix('.')}; {count - 1:,} more like it took {others}."

    @property
    def price(self) -> str:
        return price_of(self.cost, self.tokens, self.kind)


def headlines(findings: Iterable[Finding]) -> list[Headline]:
    """Worst first. A person is shown the first `SHOWN`."""
    groups: dict[tuple[Kind, str], list[Finding]] = defaultdict(list)
    for finding in sorted(findings, key=lambda finding: -finding.harm):
        groups[finding.kind, finding.cause].append(finding)
    return [Headline(group) for group in sorted(groups.values(), key=lambda group: -sum(f.harm for f in group))]


def price_of(cost: float | None, tokens: int, kind: Kind) -> str:
    """Dollars where they are known; lost words have no price."""
    if kind in ("lost_words", "repeated_words"):
        return ""
    return f"{compact_number(tokens)} tokens" if cost is None else dollars(cost)


def nothing_found(calls: Iterable[Charge]) -> str:
    return CLEAN if any(call.usage and call.step for call in calls) else _CLEAN_BUT_UNCOUNTED


def uncounted(own: int, paid: int) -> list[str]:
    """Why the calls' numbers go higher than their count, as in a fork."""
    if not 0 < paid < own:
        return []
    return [f"Only {paid:,} of its {own:,} calls count; the rest are copies from another session, or have no usage."]


def figures(active: float, calls: int, total: Tally, compactions: int) -> list[str]:
    """What heads the findings. The cost is followed by any doubts about it, in brackets."""
    cost = total.cost_in_words
    return [
        *([duration(active)] if active >= 1 else []),
        counted(calls, "call"),
        f"cost {cost}" if cost.startswith("unknown") else cost,
        counted(compactions, "compaction"),
    ]
