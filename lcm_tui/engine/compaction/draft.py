"""A change to the prompt that is not in the ledger yet. Compactions and edits alike are made, previewed and
discarded as drafts; `Session.apply` turns one into an event and a new epoch.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from operator import attrgetter
from typing import TypedDict, Unpack

from msgspec import structs

from lcm_tui.core.errors import NotFound
from lcm_tui.core.events import Entry, EventData, EventKind, Original
from lcm_tui.core.layout import STRATEGY_NOTES, SYSTEM_NOTES, VERSION, Layout, Note, Quote, StandIn
from lcm_tui.core.messages import Usage
from lcm_tui.core.meter import Meter
from lcm_tui.core.session_kind import SessionKind
from lcm_tui.core.settings import Settings
from lcm_tui.core.summaries import POINTER, Summary, summary_id
from lcm_tui.core.tokens import MESSAGE_FRAME, content_tokens, text_tokens
from lcm_tui.engine import words
from lcm_tui.engine.prompt.budget import Budget
from lcm_tui.engine.prompt.dag import Dag, Item, fill_gaps, runs
from lcm_tui.engine.prompt.state import standing_at, state_at, state_note
from lcm_tui.engine.prompt.view import View, item_tokens, originals_for_prompt, shown_message
from lcm_tui.engine.prompt.wording import wording_of
from lcm_tui.engine.summarize.offline import OfflineSummarizer
from lcm_tui.engine.summarize.protocol import Brief, Summarizer, Written
from lcm_tui.engine.words import edits_at

_spans: dict[str, tuple[int, int]] = {}
"""What this process is summarizing just now, so that a screen can show a compaction as it happens."""


@contextmanager
def summarizing(session: str, first: int, last: int) -> Iterator[None]:
    _spans[session] = (first, last)
    try:
        yield
    finally:
        _spans.pop(session, None)


def being_summarized(session: str) -> tuple[int, int] | None:
    return _spans.get(session)


_LOOK_AHEAD = 60
WRAPPER_TOKENS = 60
OWN_QUOTES = ("task", "pin", "standing")
"""Kinds of quote that every draft works out afresh."""
_SHORTEST_SUMMARY = 30
_QUOTE_FRAME, _BLOCK_FRAME = 60, 10


class _LayoutChanges(TypedDict, total=False):
    settings: Settings
    session_kind: SessionKind
    position: int
    pins: tuple[int, ...]
    stand_ins: dict[int, StandIn]
    notes: tuple[Note, ...]
    as_text_from: int | None
    undo_step: int | None
    held_at: int | None
    version: int
    order: tuple[int, ...]
    frame: tuple[str, ...]


class Draft:
    """All sizes but `before` and `after` are in base tokens."""

    def __init__(
        self,
        view: View,
        kind: EventKind,
        summarizer: Summarizer | None = None,
        focus: str = "",
        *,
        foreign: bool = False,
    ) -> None:
        """`kind` is the event's. A `foreign` draft records another agent's change, so our own rules add nothing."""
        self.kind = kind
        self.summarizer = summarizer or OfflineSummarizer()
        self.focus = focus
        self.foreign = foreign
        self.ledger = view.ledger
        self.dag = Dag(view.ledger)
        self.layout = view.layout
        self.context = list(view.context)
        self.extra_quotes = {q.position: q.kind for q in view.layout.quotes if foreign or q.kind not in OWN_QUOTES}
        """Covered messages to show besides the task and the pins, by position, with their Quote kind."""
        self.data: EventData = {}
        """What the event will record."""
        self.warnings: list[str] = []
        self.usage: list[Usage] = []
        self._quote_sizes: dict[tuple[int, str, bool, StandIn | None], int] = {}
        self.edits = [] if foreign else edits_at(self.ledger, view.step)
        self.most_words: int | None = None
        """Set when the person's words must take less than their room, so that the prompt fits."""
        self._words: tuple[object, words.Kept] | None = None
        self._entries: dict[int, Entry] = {}
        self._originals: dict[int, Original] = {}
        self._stand_on(view)
        if foreign and kind == "compaction":
            self.change(notes=tuple(note for note in self.layout.notes if note.kind not in STRATEGY_NOTES))

    def _stand_on(self, view: View) -> None:
        self.basis = view
        self.meter = view.event.meter
        self.task = None if self.foreign else self.ledger.newest_human(view.position)
        self.standing = [] if self.foreign else standing_at(view)
        """The positions of a managed client's standing text, such as its project's rules."""
        if not self.foreign:
            self.change(position=view.position if self.layout.settings.thinking_is_bound else 0, version=VERSION)
            self.set_note(state_note(state_at(self.ledger, view.step)))

    def catch_up(self, view: View) -> bool:
        """Take in the messages appended since the draft began. False if the epoch has changed under it."""
        if view.event.layout_key != self.basis.event.layout_key:
            return False
        if view.step != self.basis.step:
            self.context += self.ledger.entries(self.basis.position + 1, view.position)
            self._stand_on(view)
        return True

    @property
    def budget(self) -> Budget:
        return Budget.in_base(self.layout, self.meter)

    @property
    def messages(self) -> list[Entry]:
        """Those that no summary covers."""
        return [item for item in self.context if isinstance(item, Entry)]

    @property
    def summaries(self) -> list[Summary]:
        return [item for item in self.context if type(item) is Summary]

    @property
    def created(self) -> list[Summary]:
        """The new summaries that the context leads to, children first."""
        new, stack = [], self.summaries
        while stack:
            if (summary := stack.pop()).id in self.dag.unsaved:
                new.append(summary)
                stack += self.dag.below(summary)
        return new[::-1]

    @property
    def size(self) -> int:
        return self._size_without_words() + self.words.note.tokens

    def _size_without_words(self) -> int:
        notes = sum(note.tokens for note in self.layout.notes if note.kind not in (*SYSTEM_NOTES, words.KIND))
        return self.layout.fixed_tokens + notes + self.cost(self.context) + sum(q.tokens for q in self.quotes())

    @property
    def words(self) -> words.Kept:
        """Like the quotes, they follow from the context. The layout's own note is the one that they are made from."""
        layout, previous = self.layout, self.layout.note(words.KIND)
        is_compaction = self.kind == "compaction"
        is_wanted = (layout.session_kind.is_ours or is_compaction) and (layout.settings.keeps_words or self.edits)
        if self.foreign or not (is_wanted or previous):
            return words.Kept(previous or Note.of(words.KIND, ""), [])
        gone = words.gone_from(self.summaries, self.wanted_verbatim().keys() | layout.dropped.keys())
        settings = layout.settings
        wanted = words.Wanted(gone, tuple(self.edits), settings.keeps_words, settings.limit, frozenset(layout.dropped))
        if previous and self.most_words is None and words.is_current(previous, wanted, is_compaction):
            return words.Kept(previous, [])
        budget = self.budget
        most = budget.words if self.most_words is None else self.most_words
        if not is_compaction:
            # Only a compaction makes room, so nothing else lets them grow past the limit.
            most = min(most, max(previous.tokens if previous else 0, budget.limit - self._size_without_words()))
        key = (wanted, most, id(previous))
        if not self._words or self._words[0] != key:
            self._words = key, words.keep(self.ledger, previous, wanted, budget.words, most)
        return self._words[1]

    @property
    def pointer(self) -> Written:
        search = self.layout.settings.tool_named("lcm_grep")
        return Written(f"Not summarized; search with {search}." if search else "Not summarized.", POINTER)

    @property
    def before(self) -> int:
        return self.basis.tokens

    @property
    def after(self) -> int:
        return self.new_meter().tokens

    def new_meter(self) -> Meter:
        return self.meter.rebased(self.size)

    def cost(self, items: Sequence[Item]) -> int:
        return sum([item_tokens(self.layout, item) for item in items])

    def wanted_verbatim(self) -> dict[int, str]:
        """The messages that stay in the prompt when a summary covers them."""
        task = {self.task.position: "task"} if self.task else {}
        return (
            self.extra_quotes | dict.fromkeys(self.standing, "standing") | task | dict.fromkeys(self.layout.pins, "pin")
        )

    def quotes(self) -> tuple[Quote, ...]:
        summaries = self.summaries
        return tuple(
            Quote(position, kind, self.quote_size(position, kind))
            for position, kind in sorted(self.wanted_verbatim().items())
            if any(summary.covers(position) for summary in summaries)
        )

    def quote_size(self, position: int, kind: str) -> int:
        if kind == "retrieved":
            return self.retrieved_size(self._entries.get(position) or self.ledger.entry(position))
        if kind == "kept" and self.layout.is_theirs:
            return item_tokens(self.layout, self.ledger.entry(position))  # It was sent without our heading.
        key = (position, kind, position in self.layout.pins, self.layout.stand_ins.get(position))
        if key not in self._quote_sizes:
            entry = self.ledger.entry(position)
            message = shown_message(self.ledger, self.layout, entry)
            self._quote_sizes[key] = content_tokens(wording_of(self.layout).quote_blocks(message, entry.id, kind))
        return self._quote_sizes[key]

    def retrieved_size(self, entry: Entry) -> int:
        """Estimated on the high side and without reading it, since each turn weighs dozens."""
        self._entries[entry.position] = entry
        size = item_tokens(self.layout, entry)
        return size + (size // 8 if entry.calls else 0) + _QUOTE_FRAME + _BLOCK_FRAME * (entry.calls + entry.results)

    def change(self, **fields: Unpack[_LayoutChanges]) -> None:
        self.layout = replace(self.layout, **fields)

    def set_note(self, note: Note) -> None:
        """Replace the note of that kind. One with neither text nor data removes it."""
        self.change(notes=self._notes_with(note))

    def _notes_with(self, note: Note) -> tuple[Note, ...]:
        others = [other for other in self.layout.notes if other.kind != note.kind]
        return tuple(sorted([*others, note] if note.text or note.data else others, key=attrgetter("kind")))

    def set_stand_ins(self, stand_ins: dict[int, StandIn]) -> None:
        self.change(stand_ins=self.layout.stand_ins | stand_ins | self.layout.dropped)

    def set_summaries(self, summaries: Sequence[Summary]) -> None:
        self.context = fill_gaps(self.ledger, summaries, 1, self.basis.position)

    def fold(self, items: Sequence[Item], target: int | None = None, summarizer: Summarizer | None = None) -> bool:
        """Replace adjacent items by a summary of about `target` tokens, or by a pointer if that is 0.

        Does nothing, and says so, if that would not shrink the prompt.
        """
        wanted = self.wanted_verbatim()
        staying = [item.position for item in items if isinstance(item, Entry) and item.position in wanted]
        freed = self.cost(items) - sum(self.quote_size(position, wanted[position]) for position in staying)
        if target is None:
            target = self.budget.summary_target(sum(_source_tokens(item) for item in items))
        fifths_kept = 4 if all(isinstance(item, Summary) for item in items) else 3
        target = min(target, (freed - WRAPPER_TOKENS) * fifths_kept // 5)
        written = self.write(items, target, summarizer) if target >= _SHORTEST_SUMMARY else self.pointer
        wasted = (f"{written.method}: it was no shorter than its sources",) if written.usage else ()
        for choice in (written, Written(self.pointer.text, POINTER, written.failures + wasted)):
            if (summary := self.make_summary(items, choice)).tokens < freed:
                self.put(summary)
                return True
        return False

    def write(self, items: Sequence[Item], target: int, summarizer: Summarizer | None = None) -> Written:
        with summarizing(self.ledger.id, items[0].first, items[-1].last):
            written = (summarizer or self.summarizer).write(self._brief(items, target))
        self.usage += written.usage
        return written

    def _brief(self, items: Sequence[Item], target: int) -> Brief:
        read = iter(self.originals([item for item in items if isinstance(item, Entry)]))
        first, last = items[0].first, items[-1].last
        later = self.ledger.entries(last + 1, min(last + _LOOK_AHEAD, self.basis.position))
        following = [*later[:3], *(entry for entry in later[3:] if not (entry.calls or entry.results))]
        request = asked.position if (asked := self.ledger.newest_human(first)) else 0
        return Brief(
            [item if isinstance(item, Summary) else next(read) for item in items],
            target,
            self.focus,
            self.meter.ratio,
            has_words=self.layout.settings.keeps_words,
            beside=[other.text for other in self.summaries if other.last < first or other.first > last],
            request=request if self.ledger.answered(request, request).get(request, first) >= first else 0,
            after=self.originals([entry for entry in following if entry.position not in self.layout.dropped]),
        )

    def originals(self, entries: Sequence[Entry]) -> list[Original]:
        """The summarizer and the notes read the same messages, so they are unpacked once."""
        if unread := [entry for entry in entries if entry.position not in self._originals]:
            read = originals_for_prompt(self.ledger, self.layout, unread)
            self._originals |= {original.entry.position: original for original in read}
        return [self._originals[entry.position] for entry in entries]

    def make_summary(self, items: Sequence[Item], written: Written, *, stale: bool = False) -> Summary:
        below = [item for item in items if isinstance(item, Summary)]
        files = [file for summary in below for file in summary.files]
        for run in runs([item for item in items if isinstance(item, Entry)]):
            files += [
                event.data["id"] for event in self.ledger.find_events("file", first=run[0].step, last=run[-1].step)
            ]
        details = (written.failures, tuple(dict.fromkeys(files)), self.focus, stale)
        summary = Summary(
            "",
            max((summary.depth + 1 for summary in below), default=0),
            items[0].first,
            items[-1].last,
            tuple(summary.id for summary in below),
            written.text,
            written.method,
            0,
            sum(map(_source_tokens, items)),
            *details,
        )
        summary = replace(summary, id=summary_id([item.id for item in items], summary))
        if self.ledger.summaries.step(summary.id):
            summary = self.ledger.summaries.get(summary.id)  # Made before and undone; earlier steps rest on its size.
        else:
            summary = replace(
                summary, tokens=text_tokens(wording_of(self.layout).summary_text(summary)) + MESSAGE_FRAME
            )
        self.dag.unsaved[summary.id] = summary
        return summary

    def put(self, summary: Summary) -> None:
        """Put a summary into the context in place of all that it covers."""
        start = bisect_left(self.context, summary.first, key=attrgetter("last"))
        end = bisect_right(self.context, summary.last, key=attrgetter("first"))
        self.context = [*self.context[:start], summary, *self.context[end:]]

    def path_to(self, summary: Summary) -> list[Summary]:
        """From the context down to the summary."""
        path = self.dag.path(self.summaries, summary.first)
        if summary not in path:
            raise NotFound(f"{summary.id} is no longer in the DAG: it was undone, unfolded or rewritten.")
        return path[: path.index(summary) + 1]

    def rewrite(self, summary: Summary, written: Written) -> Summary:
        """Give a summary new text. Its ancestors keep theirs, as new nodes that are marked stale."""
        *ancestors, _ = self.path_to(summary)
        rewritten = new = self.make_summary(self.dag.children(summary), written)
        for ancestor in reversed(ancestors):
            children = [new if child.first == new.first else child for child in self.dag.children(ancestor)]
            new = self.make_summary(children, Written(ancestor.text, ancestor.method, ancestor.failures), stale=True)
        self.put(new)
        return rewritten

    def new_layout(self) -> Layout:
        quotes = self.quotes()
        shown = (
            {entry.position for entry in self.messages}
            | {quote.position for quote in quotes}
            | self.layout.dropped.keys()
        )
        return replace(
            self.layout,
            step=self.basis.step + 1,
            summaries=tuple(summary.id for summary in self.summaries),
            quotes=quotes,
            notes=self._notes_with(self.words.note),
            stand_ins={position: item for position, item in self.layout.stand_ins.items() if position in shown},
            as_text_from=self.layout.as_text_from if self.foreign else self.thinking_loop_start(),
        )

    def thinking_loop_start(self) -> int | None:
        """Where the tool loop in progress begins, if it holds thinking, which a new epoch cannot send."""
        if not self.layout.settings.thinking_is_bound:
            return None
        loop: list[Entry] = []
        for item in reversed(self.context):
            if not isinstance(item, Entry) or (item.role == "assistant" and not item.calls):
                break
            loop.append(item)
        replies = [entry for entry in loop if entry.role == "assistant"]
        return replies[-1].position if any(entry.thinking for entry in replies) else None

    def preview(self) -> View:
        """The state that applying the draft would give."""
        event = structs.replace(
            self.basis.event, step=self.basis.step + 1, kind=self.kind, meter=self.new_meter(), data={}
        )
        return View(self.dag, event, self.new_layout(), list(self.context))


def _source_tokens(item: Item) -> int:
    return item.source_tokens if isinstance(item, Summary) else item.tokens
