"""Finds, among parts in order, the one without which a behaviour stops. Every answer of the model is noisy.

It keeps a posterior over "part N is the cause" and "none is", and each try leaves out everything from the middle of the
doubt on. So a wrong turn is put right by later samples, and nearly all of a try is a prefix that is cached.
"""

from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from math import comb, exp, lgamma, log

Lead = Callable[[range], None]
"""Hears after each try which parts are suspected."""

CHANCE = 0.05
"""A difference that chance would give more often than this is not called one."""
_CONFIRMED = 0.003
"""Stricter, since it is looked at after every sample."""
_SURE, _LIKELY = 0.97, 0.9
"""That no part is the cause; that one is, which new samples then have to confirm."""
_NONE_AT_FIRST = 0.15
_NEAR_ENOUGH = 0.12
_MOST_TRIES, _MOST_CONFIRMING = 70, 16
_WITH, _WITHOUT = (3, 1), (1, 9)
"""Beta priors on how often the behaviour comes with its cause and without."""


@dataclass
class Rate:
    matched: int = 0
    samples: int = 0

    def add(self, is_match: bool) -> None:
        self.matched += is_match
        self.samples += 1


def is_rarer(before: Rate, after: Rate) -> bool:
    return after.matched * before.samples < before.matched * after.samples


def chance_of(before: Rate, after: Rate) -> float:
    """How often chance alone would give so large a difference in that direction, by Fisher's exact test."""
    high, low = (before, after) if is_rarer(before, after) else (after, before)
    matched = high.matched + low.matched
    ways = sum(comb(high.samples, n) * comb(low.samples, matched - n) for n in range(high.matched, matched + 1))
    return ways / comb(high.samples + low.samples, matched)


def recurs(before: Rate, sample: Callable[[], object]) -> bool:
    """Whether the behaviour comes often enough to search by. `sample` adds to `before`."""
    while before.matched < 3 and before.samples < 6 + 2 * before.matched:
        sample()
    return before.matched >= 3


def locate(
    starts: Sequence[bool], before: Rate, comes_with: Callable[[int], bool], lead: Lead | None = None
) -> int | None:
    """`comes_with` is told how many parts to keep. `starts` marks where a new source begins: a good place to cut."""
    count = len(starts)
    without, total = [Rate() for _ in starts], Rate(before.matched, before.samples)
    cuts: set[int] = set()
    for _ in range(_MOST_TRIES):
        *shares, none = _posterior(without, total)
        if lead:
            lead(_likeliest(shares) if none < _NONE_AT_FIRST / 2 else range(0))
        if none >= _SURE or max(shares) >= _LIKELY:
            break
        cuts.add(kept := _next_cut(shares, none, starts, cuts))
        total.add(is_match := comes_with(kept))
        for rate in without[kept:]:
            rate.add(is_match)
    shares = _posterior(without, total)
    return best if (best := shares.index(max(shares))) < count else None


def confirm(comes: Callable[[bool], bool]) -> bool:
    """With new samples, since those that led here flatter the answer. `comes` is told whether to leave the part out."""
    before, after = Rate(), Rate()
    while after.samples < _MOST_CONFIRMING and after.matched < 5:
        is_changed = after.samples <= before.samples
        (after if is_changed else before).add(comes(is_changed))
        if is_rarer(before, after) and chance_of(before, after) <= _CONFIRMED:
            return True
    return False


def _posterior(without: list[Rate], total: Rate) -> list[float]:
    """For each part, and last for none."""
    each = log((1 - _NONE_AT_FIRST) / len(without))
    logs = [
        each
        + _evidence(rate.matched, rate.samples, _WITHOUT)
        + _evidence(total.matched - rate.matched, total.samples - rate.samples, _WITH)
        for rate in without
    ]
    logs.append(log(_NONE_AT_FIRST) + _evidence(total.matched, total.samples, _WITH))
    top = max(logs)
    whole = sum(weights := [exp(value - top) for value in logs])
    return [weight / whole for weight in weights]


@cache
def _evidence(matched: int, samples: int, prior: tuple[int, int]) -> float:
    """The log of how likely those answers are, whatever the rate."""

    def log_beta(hits: int, misses: int) -> float:
        return lgamma(hits) + lgamma(misses) - lgamma(hits + misses)

    return log_beta(prior[0] + matched, prior[1] + samples - matched) - log_beta(*prior)


def _likeliest(shares: list[float]) -> range:
    """The parts that hold nine tenths of the doubt."""
    sums = list(accumulate(shares))
    return range(bisect(sums, 0.05 * sums[-1]), bisect(sums, 0.95 * sums[-1]) + 1)


def _next_cut(shares: list[float], none: float, starts: Sequence[bool], cuts: set[int]) -> int:
    """Where the behaviour is as likely to stop as to stay; near that, a cut that is cached or between sources."""
    stays = list(accumulate(shares, initial=none))

    def preference(cut: int) -> tuple[bool, bool, bool, float]:
        is_near = (off := abs(stays[cut] - 0.5)) <= _NEAR_ENOUGH
        return is_near, is_near and cut in cuts, is_near and cut < len(starts) and starts[cut], -off

    return max(range(len(stays)), key=preference)
