"""One thing that hurt."""

from bisect import bisect_left
from itertools import accumulate
from typing import Literal, NamedTuple

from lcm_tui.analysis import prices
from lcm_tui.analysis.costs import Tariff
from lcm_tui.analysis.history import History, MessageInfo
from lcm_tui.core.messages import Usage
from lcm_tui.core.meter import expected_scale
from lcm_tui.store.ledger import END

Kind = Literal["cache_miss", "reread", "lost_words", "done_twice", "dead_weight"]

SUBJECT = "{subject}"


class Evidence(NamedTuple):
    label: str
    """Our own words and figures."""
    quote: str = ""
    """Text from the transcript."""
    position: int = 0
    """The message that shows it, if one does."""


class Finding(NamedTuple):
    """Transcript text is only in `subject` and the quotes, so that a shared report can mask it or leave it out."""

    kind: Kind
    cause: str
    """Findings of one kind and cause have one remedy, and are shown together."""
    step: int
    position: int
    tokens: int
    cost: float | None
    harm: float
    """What it is ranked by: dollars at usual prices where the real ones are unknown, weighted by what can be done."""
    wording: str
    subject: str
    evidence: tuple[Evidence, ...]
    remedy: str
    is_delegated: bool = False
    """Whether it happened in a sub-agent, and leads to the call that started that."""

    @property
    def text(self) -> str:
        return self.wording.replace(SUBJECT, self.subject)


# What it cost to have some tokens in the prompt, from the call that first held them to the last.

_MOSTLY = 0.8


class Holding(NamedTuple):
    calls: int
    cost: float | None
    harm: float
    """The cost, at usual prices where the real ones are unknown."""


class HoldingCosts:
    def __init__(self, history: History, tariff: Tariff) -> None:
        self._history = history
        self._calls = [call for call in history.calls if not (call.usage and call.usage.copied)]
        self._steps = [call.step for call in self._calls]
        self._fresh: list[float] = []
        """For each call, the price of a token that it is the first to hold."""
        held, unknown, before = [], [], 0
        is_metered = any(call.usage for call in self._calls)
        for call in self._calls:
            usage = call.usage or Usage(0)
            known = tariff.price(call.model, usage) if call.usage else None
            rates = known or prices.USUAL
            self._fresh.append(fresh := rates.uncached(usage))
            cached = min(1, usage.cache_read / before) if before else 0
            held.append(rates.cache_read if cached > _MOSTLY else cached * rates.cache_read + (1 - cached) * fresh)
            if is_metered and not call.usage:
                self._fresh[-1] = held[-1] = 0  # An aborted call among metered ones.
            unknown.append(known is None and (call.usage is not None or not is_metered))
            before = usage.prompt or before
        self._held = [0.0, *accumulate(held)]
        self._unknown = [0, *accumulate(unknown)]
        self.volume = sum(call.usage.prompt for call in self._calls if call.usage) or sum(
            history.tokens(message.position) * self.calls_between(message.step, END) for message in history.messages
        )
        """The tokens of all prompts together."""
        self.worth = self.held(self.volume // max(1, len(self._calls)), 1, END).harm
        """About what they cost."""

    def calls_between(self, first: int, last: int) -> int:
        return max(0, bisect_left(self._steps, last) - bisect_left(self._steps, first))

    def last_step(self, message: MessageInfo) -> int:
        cut = self._history.left.get(message.position)
        return cut.step if cut else END

    def tokens(self, message: MessageInfo, estimate: int) -> int:
        """An estimate in the provider's tokens, and no more than the prompt grew by."""
        at = bisect_left(self._steps, message.step)
        if not self._calls:
            return estimate
        after = self._calls[min(at, len(self._calls) - 1)]
        tokens = round(estimate * expected_scale(after.model))
        if 0 < at < len(self._calls) and (before := self._calls[at - 1].usage) and after.usage:
            growth = after.usage.prompt - before.prompt
            return min(tokens, growth) if growth > tokens // 2 else tokens
        return tokens

    def held(self, tokens: int, first: int, last: int) -> Holding:
        """Between two steps."""
        start, end = bisect_left(self._steps, first), bisect_left(self._steps, last)
        if start >= end:
            return Holding(0, None, 0.0)
        cost = tokens * (self._fresh[start] + self._held[end] - self._held[start + 1]) / 1e6
        return Holding(end - start, None if self._unknown[end] > self._unknown[start] else cost, cost)
