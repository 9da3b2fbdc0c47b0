"""One ranking from two: by words and by meaning. It needs numpy, so it is imported only for a hybrid search."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from lcm_tui.text import ranking

Scores = NDArray[np.float64]
"""One for each message, in order."""

_LENT = (0.4, 0.2)
"""What a message lends to those one and two places away. An answer follows its question, and a result its call."""


def fused(
    lengths: list[int], holders: Iterable[list[int]], query: bytes, pages: Iterable[list[tuple[int, bytes]]]
) -> list[int]:
    """The positions of the messages that have text, best first.

    `holders` are the positions that have each word of the query, and `pages` hold the messages' vectors.
    """
    count = len(lengths)
    meaning = np.full(count, np.nan)
    for page in filter(None, pages):
        meaning[[position - 1 for position, _ in page]] = _best_passages(query, [data for _, data in page])
    has_text = ~np.isnan(meaning)
    if not has_text.any():
        return []
    words, own = _bm25(lengths, holders), np.zeros(count)
    own[has_text] = _standardized(words[has_text]) + _standardized(meaning[has_text])
    order = np.argsort(-_with_neighbours(own), kind="stable")
    positions: list[int] = (order[has_text[order]] + 1).tolist()
    return positions


def _bm25(lengths: list[int], holders: Iterable[list[int]]) -> Scores:
    """With each word counted once."""
    rarity = np.zeros(len(lengths))
    for positions in filter(None, holders):
        rarity[np.array(positions) - 1] += ranking.rarity(len(positions), len(lengths))
    usual = sum(lengths) / len(lengths)
    scores: Scores = rarity * np.array([ranking.weight(1, length / usual) for length in lengths])
    return scores


def _best_passages(query: bytes, vectors: list[bytes]) -> Scores:
    passages = np.frombuffer(b"".join(vectors), np.int8).reshape(-1, len(query))
    similarity = passages.astype(np.float32) @ np.frombuffer(query, np.int8).astype(np.float32)
    starts = np.cumsum([0, *(len(data) // len(query) for data in vectors[:-1])])
    return np.maximum.reduceat(similarity, starts).astype(np.float64)


def _standardized(scores: Scores) -> Scores:
    return (scores - float(scores.mean())) / (float(scores.std()) or 1.0)


def _with_neighbours(own: Scores) -> Scores:
    """Each borrows from its best neighbour alone, so that a crowd of weak matches cannot outrank a strong one."""
    borrowed = np.zeros_like(own)
    for distance, share in enumerate(_LENT, 1):
        borrowed[distance:] = np.maximum(borrowed[distance:], share * own[:-distance])
        borrowed[:-distance] = np.maximum(borrowed[:-distance], share * own[distance:])
    return own + borrowed
