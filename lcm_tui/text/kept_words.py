"""Which of the person's sentences to keep in a given room, and how they are written out."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from lcm_tui.core.strings import translation
from lcm_tui.core.tokens import text_tokens
from lcm_tui.text.rules import RULE
from lcm_tui.text.typed import Sentence

Mark = Literal["struck", "pinned", "added", "plain"]
"""`plain` takes any of the others back."""
GAP = "[…]"
ANSWERED = "[answered]"

_HELD = 100.0
_AFTER_ITS_MESSAGE = 1 << 30
_RECENCY = 0.4
_FIRST_MESSAGE = 1.0
_WORTH_PER_TOKEN = 0.04
"""Cues miss most rules, so more of them stay if many short sentences do rather than a few long ones."""
_RULES_LAST = 3.0
_REPEATED = 6.0
_DIGITS = translation("0123456789", "")


class Edit(NamedTuple):
    """What the person has decided about a sentence."""

    mark: Mark
    text: str
    position: int
    """The sentence's message. For an added rule, the newest message at the time."""


def edited(sentences: Iterable[Sentence], edits: Sequence[Edit]) -> list[Sentence]:
    """In order: without the struck ones, and with all that are pinned or added, whether or not they were given.

    A sentence that the person types again after striking it counts again.
    """
    if not edits:
        return sorted(sentences)
    struck = {edit.text: edit.position for edit in edits if edit.mark == "struck"}
    held = {(edit.position, edit.text): edit for edit in edits if edit.mark in ("pinned", "added")}
    found = []
    for sentence in sentences:
        if held.pop((sentence.position, sentence.text), None):
            found.append(sentence._replace(kind="pinned", worth=_HELD))
        elif sentence.position > struck.get(sentence.text, -1):
            found.append(sentence)
    for place, (mark, text, position) in enumerate(held.values(), _AFTER_ITS_MESSAGE):
        kind: Literal["pinned", "added"] = "added" if mark == "added" else "pinned"
        found.append(Sentence(position, place, text, "", kind, _HELD, text_tokens(text), True))
    return sorted(found)


def choose(sentences: Sequence[Sentence], room: int, measure: Callable[[str], int] = text_tokens) -> list[Sentence]:
    """Those to keep, in order, so that `measure(written(kept))` is at most `room`. Give `len` for characters.

    All stay if they fit. Else pastes go first and rules last. Pinned and added ones stay even beyond the room.
    """
    sizes = [
        (s.tokens if measure is text_tokens else measure(s.text)) + (measure(asked(s.question)) if s.question else 0)
        for s in sentences
    ]
    if sum(sizes) <= room + len(sizes) // 2 and measure(written(sentences)) <= room:
        return list(sentences)
    taken: list[int] = []
    labelled: set[int] = set()
    left, label, gap = room, measure(f" {ANSWERED}\n[#1000] "), measure(f" {GAP}") * 2 // 3
    for index in _best_first(sentences):
        sentence = sentences[index]
        cost = sizes[index] + gap + (0 if sentence.position in labelled else label)
        if cost <= left or sentence.worth == _HELD:
            taken.append(index)
            labelled.add(sentence.position)
            left -= cost
    while True:
        kept = [sentences[index] for index in sorted(taken)]
        if (excess := measure(written(kept)) - room) <= 0 or not taken or sentences[taken[-1]].worth == _HELD:
            return kept
        while excess > 0 and taken and sentences[taken[-1]].worth != _HELD:
            excess -= sizes[taken.pop()]


def _best_first(sentences: Sequence[Sentence]) -> list[int]:
    """Among equals the short and the new stay, and the first message, which sets the task."""
    worths, later = [], set[str]()
    first, recency = (sentences[0].position, _RECENCY / len(sentences)) if sentences else (0, 0)
    for index in range(len(sentences) - 1, -1, -1):
        position, _, text, _, _, worth, tokens, *_ = sentences[index]
        if worth != _HELD:
            shape = text if worth >= RULE else _without_digits(text)
            worth += (
                _RULES_LAST * (worth >= RULE) + recency * index - _WORTH_PER_TOKEN * (tokens if tokens < 60 else 60)
            )
            worth += _FIRST_MESSAGE * (position == first) - _REPEATED * (shape in later)
            later.add(shape)
        worths.append(worth)
    return sorted(range(len(sentences)), key=worths[::-1].__getitem__, reverse=True)


@lru_cache(maxsize=4096)
def _without_digits(text: str) -> str:
    return text.translate(_DIGITS)


def written(sentences: Iterable[Sentence]) -> str:
    """Each message after its number, as it was typed. `[…]` stands where part of one is left out."""
    parts: list[str] = []
    at, expected, end = -1, 0, ""
    is_request = False
    for sentence in sentences:
        position, place, text, lead, kind = sentence[:5]
        if position != at or place >= _AFTER_ITS_MESSAGE:
            parts.append(f"{end}\n[{'added rule' if kind == 'added' else f'#{position}'}] ")
            parts.append(f"{GAP} " if 0 < place < _AFTER_ITS_MESSAGE else asked(sentence.question) + lead.lstrip())
            is_request = False
        else:
            parts.append(lead if place == expected else f" {GAP}{lead or ' '}")
        parts.append(text)
        at, expected, is_request = position, place + 1, is_request or not sentence.is_rule
        end = f" {GAP}" * (not sentence.is_last) + f" {ANSWERED}" * (sentence.was_answered and is_request)
    return "".join(parts)[1:] + end


def asked(question: str) -> str:
    return f"[after the agent said: “{question}”] " if question else ""
