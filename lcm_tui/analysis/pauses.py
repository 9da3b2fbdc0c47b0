"""What each way of taking a break would have saved, worked out from the pauses that the person took."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lcm_tui.analysis.prices import Price, dollars
from lcm_tui.core.messages import Usage

HOUR = 3600
_SUMMARY_TOKENS, _HAND_OFF_TOKENS = 5000, 1500
_READ_AGAIN = 15_000
"""Tokens that an agent fetches again after a compaction, where the session has none to go by."""
_CALLS_TO_SETTLE = 10
_LEAST_SHARE, _LEAST_DOLLARS = 0.01, 0.05


class Savings(NamedTuple):
    """In dollars. What would have cost more is negative."""

    one_hour_cache: float = 0.0
    compact: float = 0.0
    hand_off: float = 0.0

    @classmethod
    def sum(cls, savings: Iterable["Savings | None"]) -> "Savings":
        return cls(*map(sum, zip(cls(), *filter(None, savings), strict=True)))


CHOICES = {
    "one_hour_cache": "Keep the five-minute cache for an hour",
    "compact": "Compact a large prompt before a break",
    "hand_off": "Ask for a hand-off note before a break, and start afresh",
}


class RestartSizes(NamedTuple):
    """How large this person's prompt is once the agent is back at work."""

    after_compaction: int
    fresh: int

    @classmethod
    def of(cls, prompts: Sequence[int], after_compactions: Sequence[int]) -> "RestartSizes":
        """From each call's prompt, and the indexes of the calls that followed a compaction."""
        settled = [prompts[min(at + _CALLS_TO_SETTLE, len(prompts) - 1)] for at in after_compactions]
        compacted = sum(settled) // len(settled) if settled else prompts[0] + _SUMMARY_TOKENS + _READ_AGAIN
        return cls(compacted, max(prompts[: _CALLS_TO_SETTLE + 1]) + _HAND_OFF_TOKENS + _READ_AGAIN)


def one_hour_saving(usage: Usage, rates: Price, missed: int) -> float:
    """For one call. Every write is dearer, and `missed` are the tokens that it would have found instead."""
    missed = min(missed, usage.cache_write)
    surcharge = (usage.cache_write - missed) * (rates.cache_write_1h - rates.cache_write)
    return (missed * (rates.cache_write - rates.cache_read) - surcharge) / 1e6


def restart_savings(usage: Usage, rates: Price, missed: int, restart: RestartSizes) -> tuple[float, float]:
    """Of compacting and of a hand-off before one pause; nothing where the prompt was too small for that to pay."""
    before = usage.cache_read + missed

    def saving(written: int, prompt: int) -> float:
        writing = before * rates.cache_read + written * rates.output
        return max(0, (before - prompt) * rates.uncached(usage) - writing) / 1e6

    return saving(_SUMMARY_TOKENS, restart.after_compaction), saving(_HAND_OFF_TOKENS, restart.fresh)


def best(savings: Savings, total: float) -> str | None:
    """The name of the choice that saves most, if any saves enough to be worth a habit."""
    name, saved = max(savings._asdict().items(), key=lambda pair: pair[1])
    return name if saved >= max(_LEAST_DOLLARS, total * _LEAST_SHARE) else None


def advice(savings: Savings, total: float, one_hour_setting: str = "") -> str:
    if not total:
        return "Compact or start a new session before a long break; after one, the whole prompt is paid for again."
    if not (name := best(savings, total)):
        return (
            "Nothing to change: a longer cache, compacting first or a fresh session would have saved next to nothing."
        )
    saved = getattr(savings, name)
    how = f" {one_hour_setting}" if one_hour_setting and name == "one_hour_cache" else ""
    return f"{CHOICES[name]}: that would have saved {dollars(saved)}, {saved / total:.0%} of the cost.{how}"
