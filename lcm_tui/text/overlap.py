"""Whether a text says much the same as a sentence, judged by the content words that they share."""

import re
from collections import Counter
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from lcm_tui.text.passages import split_sentences

SAME = 0.42
"""From this overlap on, a sentence counts as kept. On real summaries, embeddings judged no better."""
_RELATED = 0.2
"""Below this, the closest sentence is about something else."""
NEGATION = "¬"
_NEGATIVE = re.compile(
    r"\b(?:no|not|never|cannot|dont|avoid\w*|without|forbid\w*|frozen|off[ -]limits|hands off|untouched|alone)\b"
    r"|\b\w+n['’]t\b"
)
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]+|{NEGATION}|[^\\W_{_UNSPACED}]+")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match
_ENDING = re.compile(r"(?<=...)(?:ing|ed|es|e|(?<!s)s)$")
_FILLERS = """a about actually after again all also always am an and any anything are as at be because been before btw
but by can could did do does else ensure ever every for from get go had has have how i if in into is it its just keep
let like ll m make me more must my now of ok okay on one or our out please re really remember s should so some sure
than that the their them then there these they this to up us use ve want was we were what when where which while who
why will with would yes you your"""
_IS_FILLER = frozenset(_FILLERS.split()).__contains__
_LIST_MARK = re.compile(r"^\s*(?:[-*•>]|#+|\d+[.)])\s+")


class Closest(NamedTuple):
    sentence: str = ""
    overlap: float = 0.0


def content_words(sentence: str) -> frozenset[str]:
    """Stems. Every negation is one and the same word, so that "edited the schema" does not keep "never edit it"."""
    words = _WORD.findall(_NEGATIVE.sub(f" {NEGATION} ", sentence.casefold()))
    return frozenset(chain.from_iterable(map(_stems, words)))


@lru_cache(maxsize=10_000)
def _stems(word: str) -> tuple[str, ...]:
    if _IS_UNSPACED(word):
        return tuple(word[start : start + 2] for start in range(max(1, len(word) - 1)))
    return () if _IS_FILLER(word) else (_ENDING.sub("", word),)


class Sentences:
    """A text, ready to be asked which of its sentences is closest to another."""

    def __init__(self, text: str) -> None:
        lines = (_LIST_MARK.sub("", line).strip() for line in text.splitlines())
        self._sentences = [sentence for line in lines for sentence in split_sentences(line) if sentence]
        self._holding: dict[str, list[int]] = {}
        for index, sentence in enumerate(self._sentences):
            for word in content_words(sentence):
                self._holding.setdefault(word, []).append(index)

    def closest(self, sentence: str) -> Closest:
        """The overlap is the share of the given sentence's content words that the closest one has."""
        words = content_words(sentence)
        shared = Counter(chain.from_iterable(self._holding.get(word, ()) for word in words - {NEGATION}))
        if not shared:
            return Closest()
        if NEGATION in words:
            shared.update(shared.keys() & self._holding.get(NEGATION, ()))
        best = max(shared, key=lambda index: (shared[index], -len(self._sentences[index]), index))
        overlap = shared[best] / len(words)
        return Closest(self._sentences[best] if overlap >= _RELATED else "", overlap)
