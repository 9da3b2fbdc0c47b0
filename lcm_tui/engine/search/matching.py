"""Ranks earlier messages for a request, from nothing but what the session held at the time."""

from collections import defaultdict
from weakref import WeakKeyDictionary

from lcm_tui.engine.search import bm25, finding
from lcm_tui.store.ledger import Ledger
from lcm_tui.store.search import Postings, query_words
from lcm_tui.text.passages import key_words

_MOST_WORDS = 8
_MOST_HOLDERS = 150
"""A commoner word is followed only this far back, so that a turn costs no more as the session grows."""
_CANDIDATES = 12
_postings: WeakKeyDictionary[Ledger, Postings] = WeakKeyDictionary()


def best_matches(ledger: Ledger, request: str, last: int, hybrid: bool = False) -> list[int]:
    """Positions up to `last`, best first. The word index is asked only which messages hold each word."""
    words = sorted(query_words(" ".join(key_words(request))), key=len, reverse=True)[:_MOST_WORDS]
    if not words:
        return []
    if hybrid:
        return finding.find(ledger, request, "hybrid", last=last, limit=_CANDIDATES)
    postings = _postings.setdefault(ledger, Postings(_MOST_HOLDERS))
    held: dict[int, float] = defaultdict(float)
    holders: list[tuple[str, float, set[int]]] = []
    for word in words:
        positions = postings.holding(ledger, word, last)
        searched = last if len(positions) < _MOST_HOLDERS else last - min(positions) + 1
        rarity = bm25.rarity(len(positions), searched)
        for position in positions:
            held[position] += rarity
        holders.append((word, rarity, set(positions)))
    candidates = sorted(sorted(held), key=held.__getitem__)[-_CANDIDATES:]
    lowered = {entry.position: text.lower() for entry, text in ledger.texts_at(candidates)}
    usual = sum(map(len, lowered.values())) / max(1, len(lowered))

    def score(position: int) -> tuple[float, int]:
        text = lowered[position]
        # The index matches stems, so a word that it found may not be there as written.
        counts = ((max(1, text.count(word)), rarity) for word, rarity, positions in holders if position in positions)
        return sum(rarity * bm25.weight(count, len(text) / usual) for count, rarity in counts), position

    return sorted(candidates, key=score, reverse=True)
