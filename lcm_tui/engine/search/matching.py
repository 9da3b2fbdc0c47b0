"""Ranks earlier messages for a request, from nothing but what the session held at the time."""

from collections import defaultdict
from weakref import WeakKeyDictionary

from lcm_tui.engine.search import finding
from lcm_tui.store.ledger import Ledger
from lcm_tui.store.search import Postings, query_words
from lcm_tui.text import ranking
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
    words = list({ranking.stem_of(word): word for word in words}.values())
    terms = ranking.Terms(words)
    postings = _postings.setdefault(ledger, Postings(_MOST_HOLDERS))
    held: dict[int, float] = defaultdict(float)
    rarities = []
    for word in words:
        positions = postings.holding(ledger, word, last)
        searched = last if len(positions) < _MOST_HOLDERS else last - min(positions) + 1
        rarities.append(ranking.rarity(len(positions), searched))
        for position in positions:
            held[position] += rarities[-1]
    candidates = sorted(sorted(sorted(held), key=held.__getitem__)[-_CANDIDATES:], reverse=True)
    counted = [terms.count(text) for _, text in ledger.texts_at(candidates)]
    best = [candidates[each.place] for each in ranking.rank(counted, rarities=rarities)]
    return list(dict.fromkeys(best + candidates))  # The index knows more forms of a word.
