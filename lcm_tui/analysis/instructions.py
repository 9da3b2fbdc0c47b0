"""Standing instructions that a summary has possibly lost. Nothing here needs a store."""

from collections.abc import Iterable
from typing import NamedTuple

from lcm_tui.engine.prompt.presence import Prompt
from lcm_tui.engine.prompt.view import View
from lcm_tui.text.overlap import SAME, Sentences
from lcm_tui.text.typed import rules_in, sentences_of


class Instruction(NamedTuple):
    text: str
    position: int
    closest: str = ""
    """The summary's sentence that shares most content words with it, if any does."""
    overlap: float = 0.0

    @property
    def is_kept(self) -> bool:
        return self.overlap >= SAME


def possibly_lost(typed: Iterable[tuple[int, str]], summary: str, beside: str = "") -> list[Instruction]:
    """`typed` is what the person wrote under the summary, by position; `beside` is the rest of the prompt.

    Of an empty summary, which is how an encrypted one is read, nothing can be told.
    """
    found = judged(given_in(typed), summary) if summary else []
    return [each for each in found if not each.is_kept and each.text not in beside]


def given_in(typed: Iterable[tuple[int, str]]) -> list[Instruction]:
    """Each once, where it was last given."""
    latest = {sentence: position for position, text in typed for sentence in rules_in(text)}
    return [Instruction(*pair) for pair in latest.items()]


def judged(instructions: list[Instruction], summary: str) -> list[Instruction]:
    """Each with the summary's closest sentence."""
    sentences = Sentences(summary if instructions else "")
    return [
        Instruction(text, position, *((text, 1.0) if text in summary else sentences.closest(text)))
        for text, position, *_ in instructions
    ]


# What the person asked for in a session, to offer as texts to trace.

_MESSAGES_AT_EACH_END = 1000
_SHORTEST = 12


class Asked(NamedTuple):
    text: str
    position: int
    is_rule: bool
    is_dropped: bool
    """Whether its message is compacted, and neither the summary nor a quote has it word for word."""


def asked_so_far(view: View) -> list[Asked]:
    """Rules, the dropped first, then each message's opening. Of a very long session only the two ends are read."""
    ledger, end = view.ledger, view.position
    early = ledger.typed(1, min(end, _MESSAGES_AT_EACH_END))
    late = ledger.typed(max(_MESSAGES_AT_EACH_END, end - _MESSAGES_AT_EACH_END) + 1, end)
    prompt = Prompt(view)
    found: dict[str, Asked] = {}
    for entry, typed in early + late:
        for sentence in sentences_of(typed):
            text = sentence.text
            if sentence.is_rule or (sentence.place == 0 and sentence.kind == "typed" and len(text) >= _SHORTEST):
                is_dropped = view.covering(entry.position) is not None and not prompt.holder(text, [entry.position])
                found.setdefault(text, Asked(text, entry.position, sentence.is_rule, is_dropped))
    return sorted(found.values(), key=lambda asked: (not asked.is_rule, not asked.is_dropped))
