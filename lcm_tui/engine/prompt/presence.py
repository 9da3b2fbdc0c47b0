"""Was this text in the prompt at that step, and through what? `Prompt` answers with a `Presence`.

A report has no ledger, so it follows a text through a log's summaries with `in_summary`, as `Prompt` does.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate, chain, takewhile
from typing import Literal, NamedTuple

from lcm_tui.core.events import Entry, Event
from lcm_tui.core.strings import compact_number
from lcm_tui.core.summaries import OPAQUE, uncovered
from lcm_tui.engine.prompt.assembly import row_text
from lcm_tui.engine.prompt.view import Row, View, view_at
from lcm_tui.store.ledger import END, Ledger
from lcm_tui.text.named_things import NameFinder, names_of
from lcm_tui.text.names import base_name
from lcm_tui.text.overlap import NEGATION, SAME, Sentences, content_words
from lcm_tui.text.rules import is_rule

_LEAST_UNSAVED = 500
"""Tokens. Less is within the error of our estimate of the prompt."""
_MOST_ADDED = 40
_MESSAGE = ("message", "tool_result")
_LASTING = ("system", "pin", "task", "retrieved", "kept", "standing", "words")
"""Kinds of row that outlast the messages, and so are the better answer where both have a text."""
_PATH = re.compile(r"(?<!\S)\S*/\S*")


class Presence(NamedTuple):
    state: Literal["verbatim", "reworded", "absent", "unknown"]
    detail: str = ""
    """A summary's closest sentence, through which it is there if reworded; or, if unknown, what cannot be read."""
    dropped_at: int = 0
    """The last message before the compaction that removed it."""

    @property
    def is_there(self) -> bool | None:
        return None if self.state == "unknown" else self.state != "absent"


def in_summary(text: str, summary: str) -> Presence:
    """A summary lists the files that a wish names, and tells of the deeds that it forbids, without saying the wish."""
    if text in summary:
        return Presence("verbatim")
    sentence, overlap = _sentences(summary).closest(text)
    asked, said = (content_words(_PATH.sub(" ", each)) for each in (text, sentence))
    is_related = not asked - {NEGATION} or asked & said - {NEGATION}
    has_sense = NEGATION not in asked or NEGATION in said or is_rule(sentence)
    return Presence("reworded" if overlap >= SAME and is_related and has_sense else "absent", sentence)


class Prompt:
    """The text that one view puts before the model. Messages are read only when a question needs them."""

    def __init__(self, view: View) -> None:
        self.view = view

    @classmethod
    def at(cls, ledger: Ledger, step: int | None = None) -> "Prompt":
        return cls(view_at(ledger, step, most_messages=1))

    @classmethod
    def before(cls, ledger: Ledger, position: int) -> "Prompt":
        """What the model had as it wrote a message."""
        return cls.at(ledger, ledger.entry(position).step - 1)

    @classmethod
    def after(cls, ledger: Ledger, step: int) -> "Prompt":
        """What a compaction left, with what the client then added by itself, such as files and our note."""
        event = ledger.event(step)
        following = ledger.entries(event.position + 1, event.position + _MOST_ADDED)
        added = takewhile(lambda entry: entry.origin == "injected", following)
        same_epoch = [entry.step for entry in added if ledger.event(entry.step).layout_key == event.layout_key]
        return cls.at(ledger, max(same_epoch, default=step))

    def __contains__(self, text: str) -> bool:
        return text in self.text

    def presence(self, text: str, positions: Sequence[int] | None = None, *, typed: bool = False) -> Presence:
        """`typed` says that the person wrote it in this session, so that it is not the client's unsaved text."""
        if self.holder(text, positions):
            return Presence("verbatim")
        if found := self.restatement(text, any_sentence=False):
            return found
        gap = self.encrypted or ("" if typed else self.unsaved)
        return Presence("unknown" if gap else "absent", gap)

    def holder(self, text: str, positions: Sequence[int] | None = None) -> Row | None:
        """The best row that has a text word for word: what lasts, then an original, then what we wrote.

        `positions` are those of all the messages that contain it, in order. With them no other message is read.
        """
        if positions is None:
            return self._found(text, 0)
        return next((row for row in self._candidates(positions) if text in row_text(self.view, row)), None)

    def held_before(self, position: int, text: str) -> bool:
        """Within an epoch the prompt only grows, so its last one can answer for every message of it."""
        row = self._found(text, 0)
        if row and row.kind in _MESSAGE and isinstance(row.source, Entry) and row.source.position >= position:
            first_of_ours = sum(_rank(row) <= len(_LASTING) for row, _ in self.parts)
            row = self._found(text, self._starts[first_of_ours])
        return row is not None

    def restatement(self, text: str, *, any_sentence: bool = True) -> Presence | None:
        """A summary's sentence that seems to say the same. Only for names and rules is that a safe guess."""
        kind = names_of(text).get(text)
        for summary in self.view.summaries if kind or any_sentence or is_rule(text) else ():
            if summary.method == OPAQUE:
                continue
            if kind and NameFinder(summary.text).has(text, kind):
                if sentence := _sentences(summary.text).closest(base_name(text) if kind == "path" else text).sentence:
                    return Presence("reworded", sentence)
            elif not kind and (found := in_summary(text, summary.text)).is_there:
                return found
        return None

    @property
    def encrypted(self) -> str:
        return "an encrypted summary" if any(summary.method == OPAQUE for summary in self.view.summaries) else ""

    @property
    def unsaved(self) -> str:
        """What another agent sent and did not log, in words."""
        meter = self.view.event.meter
        if meter.pending >= meter.base and not meter.unseen and not self.view.layout.session_kind.is_ours:
            meter = self.view.ledger.head().meter  # The provider had not counted anything yet.
        is_lacking = meter.unseen >= _LEAST_UNSAVED
        return f"the {compact_number(meter.unseen)} tokens of prompt that the log lacks" if is_lacking else ""

    @cached_property
    def parts(self) -> list[tuple[Row, str]]:
        """Each row with its text, in `holder`'s order."""
        view = view_at(self.view.ledger, self.view.step) if self.view.abridged else self.view
        return [(row, row_text(view, row)) for row in sorted(view.estimated_rows(), key=_rank)]

    @cached_property
    def text(self) -> str:
        return "\0".join(text for _, text in self.parts)

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate((len(text) + 1 for _, text in self.parts), initial=0))

    def _found(self, text: str, start: int) -> Row | None:
        found = self.text.find(text, start)
        return self.parts[bisect_right(self._starts, found) - 1][0] if found >= 0 else None

    @cached_property
    def _beside_messages(self) -> list[Row]:
        return sorted((row for row in self.view.estimated_rows() if row.kind not in _MESSAGE), key=_rank)

    def _candidates(self, positions: Sequence[int]) -> Iterator[Row]:
        view = self.view
        yield from (row for row in self._beside_messages if row.kind in _LASTING)
        spans = uncovered(view.summaries, 1, view.position)
        # A stand-in has words of its own, which no search of the messages finds.
        for position in chain(*(between(positions, *span) for span in spans), view.layout.stand_ins):
            if not view.covering(position):
                yield row_of(view.ledger.entry(position))
        yield from (row for row in self._beside_messages if row.kind not in _LASTING)


class PastPrompts:
    """The prompts of a session's epochs, one at a time. Ask in the order of the messages."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._ends = [*(event.step - 1 for event in epochs(ledger)[1:]), ledger.head().step]
        self._at = lru_cache(maxsize=1)(lambda step: Prompt.at(ledger, step))

    def around(self, position: int) -> Prompt:
        """The last prompt of the epoch in which a message was written."""
        return self._at(self._ends[bisect_right(self._ends, self._ledger.entry(position).step - 1)])

    def held_before(self, position: int, text: str) -> bool:
        """Whether the agent could see a text as it wrote a message."""
        return self.around(position).held_before(position, text)


def epochs(ledger: Ledger, last: int = END) -> list[Event]:
    """The event that began each."""
    starts: list[Event] = []
    for event in ledger.find_events(last=last):
        if not starts or event.layout_key != starts[-1].layout_key:
            starts.append(event)
    return starts


def between(positions: Sequence[int], first: int, last: int) -> Sequence[int]:
    return positions[bisect_left(positions, first) : bisect_right(positions, last)]


def row_of(entry: Entry) -> Row:
    return Row(entry.id, "tool_result" if entry.results else "message", entry.tokens, entry)


def _rank(row: Row) -> int:
    if row.kind in _LASTING:
        return _LASTING.index(row.kind)
    return len(_LASTING) + (0 if row.kind in _MESSAGE else 1 if row.kind == "summary" else 2)


_sentences = lru_cache(maxsize=64)(Sentences)
"""An audit asks the same summaries again for each summary below them."""
