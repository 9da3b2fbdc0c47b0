"""Ranks texts for a query by BM25.

The word index's own scores rest on the whole store, a replay's future included, and it knows nothing of files.
"""

import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

_SATURATION = 1.2
_LENGTH_WEIGHT = 0.75
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ies|ied|ed|es|ly|(?<!s)s|e|(?<![aeou])y)$")
_DOUBLED = re.compile(r"(?<=\w\w([^\W\dls]))\1$")


class Counted(NamedTuple):
    """All that ranking needs of a text."""

    counts: tuple[int, ...]
    """Of each term."""
    length: int


class Ranked(NamedTuple):
    place: int
    """In the texts as they were given."""
    score: float
    coverage: float
    """The share of the query that the text has, with rare terms counting for more. Unlike scores, shares compare."""


class Terms:
    """A query's words, which are in lower case. Each matches with any English ending."""

    def __init__(self, words: Iterable[str]) -> None:
        self.stems = list(dict.fromkeys(map(stem_of, words)))

    def count(self, text: str) -> Counted:
        lowered = text.lower()
        counts = [len(_forms(stem).findall(lowered)) if stem in lowered else 0 for stem in self.stems]
        return Counted(tuple(counts), len(text))


def stem_of(word: str) -> str:
    return _DOUBLED.sub("", _ENDING.sub("", word))


@lru_cache(maxsize=4096)
def _forms(stem: str) -> re.Pattern[str]:
    # The stem comes first, so that the search can skip to it.
    stem, last = re.escape(stem), re.escape(stem[-1])
    return re.compile(rf"{stem}(?<![^\W_]{stem})(?:{last}?(?:ing|ed)|ies|ied|es|ly|s|e|y)?(?![^\W_])")


def rarity(holders: int, total: int) -> float:
    """The worth of a term that `holders` of so many texts have."""
    return math.log(1 + (total - holders + 0.5) / (holders + 0.5))


def weight(count: int, relative_length: float) -> float:
    """The share of that worth which goes to a text that has the term `count` times."""
    return count / (count + _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * relative_length))


def rank(texts: Sequence[Counted], total: int = 0, rarities: Sequence[float] = ()) -> list[Ranked]:
    """The texts that have any term, best first and else in order.

    If they are only the hits of a search, give the `total` that it went through, or the terms' `rarities`.
    """
    holders = (sum(map(bool, counts)) for counts in zip(*(text.counts for text in texts), strict=True))
    rarities = rarities or [rarity(count, max(total, len(texts))) for count in holders]
    usual = max(1, sum(text.length for text in texts) / max(1, len(texts)))
    found = []
    for place, (counts, length) in enumerate(texts):
        if held := [(worth, count) for worth, count in zip(rarities, counts, strict=True) if count]:
            score = sum(worth * weight(count, length / usual) for worth, count in held)
            found.append(Ranked(place, score, sum(worth for worth, _ in held) / sum(rarities)))
    return sorted(found, key=lambda each: -each.score)
