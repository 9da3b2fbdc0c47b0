"""Which part of the prompt holds a text, found for a whole epoch at once, since within one the prompt only grows."""

import json
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, chain, takewhile
from typing import NamedTuple

from lcm_tui.core.events import Entry, Event
from lcm_tui.core.layout import Layout, StandIn
from lcm_tui.core.summaries import Summary, uncovered
from lcm_tui.engine.prompt.assembly import row_text, their_summary
from lcm_tui.engine.prompt.view import Row, View, shown_message, stand_in_for, view_at
from lcm_tui.engine.prompt.wording import wording_of
from lcm_tui.store.ledger import END, Ledger
from lcm_tui.text.passages import split_sentences


class Holder(NamedTuple):
    kind: str
    """`message`, `summary`, `system`, `tools`, or a Quote's or a Note's kind."""
    item: Entry | Summary | None = None


class Presence:
    def __init__(self, ledger: Ledger, text: str, positions: list[int]) -> None:
        """`positions` are those of the messages that contain the text, in order."""
        self._ledger = ledger
        self._text = text
        self._positions = positions
        self._entries: dict[int, Entry] = {}
        self._shown: dict[tuple[int, StandIn | None, bool, bool], bool] = {}

    def at_start(self, layout: Layout, position: int) -> Holder | None:
        """The best holder as an epoch begins with `position` messages: what lasts, then originals, then ours."""
        return next(self._holders(layout, position), None)

    def arriving(self, layout: Layout, after: int, last: int) -> Entry | None:
        """The first message of a range that brings the text into the prompt."""
        return next(self._showing(layout, after + 1, last), None)

    def entry(self, position: int) -> Entry:
        if position not in self._entries:
            self._entries[position] = self._ledger.entry(position)
        return self._entries[position]

    def _holders(self, layout: Layout, position: int) -> Iterator[Holder]:
        text, settings = self._text, layout.settings
        if text in settings.system:
            yield Holder("system")
        for quote in sorted(layout.quotes, key=lambda quote: quote.kind != "pin"):
            yield from (
                Holder(quote.kind, e) for e in self._showing(layout, quote.position, quote.position, quote.kind)
            )
        wording = wording_of(layout)
        notes = [Holder(note.kind) for note in layout.notes if note.text and text in wording.note_text(note)]
        yield from (note for note in notes if note.kind == "words")
        summaries = [self._ledger.summaries.get(id) for id in layout.summaries]
        for first, last in uncovered(summaries, 1, position):
            yield from (Holder("message", entry) for entry in self._showing(layout, first, last))
        for summary in summaries:
            theirs = their_summary(layout, summary)
            if text in (wording.summary_text(summary) if theirs is None else theirs):
                yield Holder("summary", summary)
        yield from notes
        if settings.tools and text in json.dumps(settings.tools, indent=2, ensure_ascii=False):
            yield Holder("tools")
        for masked, stand_in in layout.stand_ins.items():
            if masked not in layout.pins and any(text in shown for shown in stand_in.texts if shown):
                yield Holder("message", self.entry(masked))

    def _showing(self, layout: Layout, first: int, last: int, kind: str = "message") -> Iterator[Entry]:
        for index in range(bisect_left(self._positions, first), bisect_right(self._positions, last)):
            if self._shows(layout, entry := self.entry(self._positions[index]), kind == "task"):
                yield entry

    def _shows(self, layout: Layout, entry: Entry, prose_only: bool) -> bool:
        stand_in, lost_thinking = stand_in_for(layout, entry), entry.thinking > 0 and entry.position <= layout.position
        if not (stand_in or lost_thinking or prose_only):
            return True
        key = (entry.position, stand_in, lost_thinking, prose_only)
        if key not in self._shown:
            message = shown_message(self._ledger, layout, entry)
            self._shown[key] = self._text in (message.prose if prose_only else message.text)
        return self._shown[key]


# What the prompt held around a compaction, as text.

_MOST_ADDED = 40


class PromptText:
    def __init__(self, view: View) -> None:
        view = view_at(view.ledger, view.step) if view.abridged else view
        self.rows = view.estimated_rows()
        self.texts = [row_text(view, row) for row in self.rows]
        self.whole = "\0".join(self.texts)
        self._ends = list(accumulate(len(text) + 1 for text in self.texts))

    def holder(self, text: str) -> Row | None:
        """The first row that has the text."""
        start = self.whole.find(text)
        return self.rows[bisect_right(self._ends, start)] if start >= 0 else None


def made_at(view: View, summary: Summary) -> int:
    """How many messages there were when the summary was written."""
    step = view.ledger.summaries.step(summary.id)
    return view.position if step is None else view.ledger.event(step).position


def epochs(ledger: Ledger, last: int = END) -> list[Event]:
    """The event that began each."""
    starts: list[Event] = []
    for event in ledger.marks(last=last):
        if not starts or event.layout_key != starts[-1].layout_key:
            starts.append(event)
    return starts


def view_after(ledger: Ledger, step: int) -> View:
    """The prompt that a compaction left, with what the client then added by itself, such as files and our note."""
    event = ledger.event(step)
    following = ledger.entries(event.position + 1, event.position + _MOST_ADDED)
    added = list(takewhile(lambda entry: entry.origin == "injected", following))
    same_epoch = [entry.step for entry in added if ledger.event(entry.step).layout_key == event.layout_key]
    return view_at(ledger, max(same_epoch, default=step))


class PastPrompts:
    """Says whether the agent could see a text as it wrote a message. Ask in the order of the messages."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._ends = [*(event.step - 1 for event in epochs(ledger)[1:]), ledger.head().step]
        self._at = lru_cache(maxsize=1)(lambda step: PromptText(view_at(ledger, step)))

    def held_before(self, position: int, text: str) -> bool:
        # Within an epoch the prompt only grows, so its last one serves for all of it.
        row = self._at(self._ends[bisect_right(self._ends, self._ledger.entry(position).step - 1)]).holder(text)
        return row is not None and not (isinstance(row.source, Entry) and row.source.position >= position)


# Whether a text says much the same as a sentence, judged by the content words that they share.

SAME = 0.42
"""From this overlap on, a sentence counts as kept. On real summaries, embeddings judged no better."""
_RELATED = 0.2
"""Below this, the closest sentence is about something else."""
_NEGATION = "¬"
_NEGATIVE = re.compile(
    r"\b(?:no|not|never|cannot|dont|avoid\w*|without|forbid\w*|frozen|off[ -]limits|hands off|untouched|alone)\b"
    r"|\b\w+n['’]t\b"
)
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]+|{_NEGATION}|[^\\W_{_UNSPACED}]+")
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
    words = _WORD.findall(_NEGATIVE.sub(f" {_NEGATION} ", sentence.casefold()))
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
        shared = Counter(chain.from_iterable(self._holding.get(word, ()) for word in words - {_NEGATION}))
        if not shared:
            return Closest()
        if _NEGATION in words:
            shared.update(shared.keys() & self._holding.get(_NEGATION, ()))
        best = max(shared, key=lambda index: (shared[index], -len(self._sentences[index]), index))
        overlap = shared[best] / len(words)
        return Closest(self._sentences[best] if overlap >= _RELATED else "", overlap)
