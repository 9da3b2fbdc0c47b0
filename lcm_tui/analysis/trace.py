"""The life of a text in a session's prompt: when it came, what carried it, and when and why it left."""

from dataclasses import dataclass
from typing import Literal

import re2

from lcm_tui.core.errors import BadInput
from lcm_tui.core.events import Entry, Event
from lcm_tui.core.ids import short
from lcm_tui.core.layout import Layout
from lcm_tui.core.progress import Progress
from lcm_tui.core.strings import from_bytes, one_line, sendable, span_label, to_bytes
from lcm_tui.core.summaries import OPAQUE, POINTER, Summary
from lcm_tui.engine.prompt.assembly import row_text
from lcm_tui.engine.prompt.presence import Presence, Prompt, between, epochs, row_of
from lcm_tui.engine.prompt.view import Row, stand_in_for
from lcm_tui.engine.steering import undone_steps
from lcm_tui.engine.words import why_left_out
from lcm_tui.store import search
from lcm_tui.store.ledger import Ledger

_AUTHORS = {
    "human": "your message",
    "agent": "the agent's message",
    "tool": "tool result",
    "injected": "client message",
}
_PLACES = {
    "system": "the system prompt",
    "tools": "the tool definitions",
    "names": "the name index",
    "state": "the explicit state",
    "memory": "the memory file",
    "words": "your kept words",
    "skills": "the list of skills",
}
_QUOTED = {"pin": "pinned", "task": "quoted as the latest request", "retrieved": "retrieved", "kept": "kept"}
_UNQUOTED = {
    "pin": "is no longer pinned",
    "task": "is no longer the latest request",
    "retrieved": "is no longer retrieved",
    "kept": "is no longer kept",
}
_SHORTENED = {
    "mask": "masked",
    "prune": "pruned",
    "clip": "cut to its head and tail",
    "reference": "cut to an outline",
    "unsent": "left out by the agent",
    "edited": "replaced by the agent",
    "dropped": "dropped by you",
    "reworded": "reworded by you",
}
_EVENTS = {
    "words": "edit of your words",
    "epoch": "fresh start of the prompt",
    "settings": "change of settings",
    "turn": "new turn",
}


def why_gone(ledger: Ledger, layout: Layout, old: Row) -> tuple[str, Entry | Summary | None]:
    item = _item(old)
    if item is None:
        return f"{place(ledger, old)} no longer has it", None
    roots = [ledger.summaries.get(id) for id in layout.summaries]
    cover = next((root for root in roots if root.first <= item.first and item.last <= root.last), None)
    if isinstance(item, Summary):
        if cover is None:
            return f"{named(item)}, which had it, was taken out", item
        how = "rewritten as" if (cover.first, cover.last) == (item.first, item.last) else "condensed into"
        return f"{named(item)} was {how} {_lacking(cover)}", cover
    label = f"#{item.position}"
    if cover and not any(quote.position == item.position for quote in layout.quotes):
        if old.kind in _UNQUOTED:
            return f"{label} {_UNQUOTED[old.kind]}, and is under {_lacking(cover)}", cover
        return f"{label} was folded into {_lacking(cover)}", cover
    if stand_in := stand_in_for(layout, item):
        return f"{label} was {_SHORTENED.get(stand_in.kind, 'shortened')}", item
    if item.thinking:
        return f"it was only in the thinking of {label}, which is not sent once the prompt has been rewritten", item
    return f"the prompt no longer shows that part of {label}", item


def _item(row: Row) -> Entry | Summary | None:
    return row.source if isinstance(row.source, Entry | Summary) else None


def _lacking(summary: Summary) -> str:
    clauses = {POINTER: "which is only a pointer", OPAQUE: "which is encrypted"}
    return f"{named(summary)}, {clauses.get(summary.method, 'which lacks this wording')}"


def named(summary: Summary) -> str:
    return f"{short(summary.id)} ({span_label(summary.first, summary.last)})"


def event_name(event: Event) -> str:
    trigger = event.data.get("trigger")
    if event.kind != "compaction":
        return _EVENTS.get(event.kind, event.kind)
    return {"manual": "manual compaction", "recorded": "agent's own compaction"}.get(str(trigger), "compaction")


def place(ledger: Ledger, holder: Row) -> str:
    item = _item(holder)
    if item is None:
        return _PLACES.get(holder.kind, f"the {holder.kind} note")
    if isinstance(item, Summary):
        return f"summary {named(item)}"
    words = f"{_AUTHORS[item.origin]} #{item.position}"
    if item.origin == "tool" and item.position > 1:
        tools = {call["name"] for call in ledger.message(ledger.entry(item.position - 1)).blocks("tool_use")}
        words += f" ({one_line(tools.pop(), 40)})" if len(tools) == 1 else ""
    return f"{words}, {_QUOTED[holder.kind]}" if holder.kind in _QUOTED else words


MomentKind = Literal["appeared", "withheld", "carried", "left", "returned"]

_LONGEST_RESPELLED = 500


@dataclass(frozen=True, slots=True)
class TraceEvent:
    step: int
    position: int
    """Of the newest message then."""
    kind: MomentKind
    words: str
    item: Entry | Summary | None = None
    """What to select: the holder; for `left`, the summary that dropped the text, or the message that was shortened."""


@dataclass(frozen=True, slots=True)
class Trace:
    text: str
    step: int
    """The trace knows nothing after this step."""
    moments: list[TraceEvent]
    intervals: list[tuple[int, int]]
    """The first and last step of each stretch in which the prompt held the text."""
    source: Entry | None
    """The message in which it first appeared. None if that was somewhere else, such as in the system prompt."""
    to_pin: Entry | None
    """The first message in which the person typed it, else anybody's first with it."""
    covering: list[Summary]
    """The summaries over `source`, from the one in the prompt down."""
    carried_by: list[Summary]
    """Every summary that had the text while it was in the prompt, oldest first."""
    held_by: str
    """What holds it at `step`, in words; empty if nothing does."""
    similar: str = ""
    """If the text is nowhere, a spelling that the session has, differing only in case or white space."""
    reworded: str = ""
    """If it has left, the sentence of a summary in the prompt that seems to say the same."""
    may_be_in: str = ""
    """If nothing readable holds it, the part of the prompt that we cannot read and that might."""

    @property
    def is_certain(self) -> bool:
        return not self.may_be_in

    @property
    def in_prompt(self) -> bool:
        return bool(self.held_by)

    @property
    def first_step(self) -> int | None:
        return self.moments[0].step if self.moments else None

    @property
    def departure(self) -> TraceEvent | None:
        """The last time that it left, even if it has come back since."""
        return next((moment for moment in reversed(self.moments) if moment.kind == "left"), None)

    @property
    def left_at_step(self) -> int | None:
        return self.departure.step if self.departure else None

    @property
    def came_back(self) -> bool:
        return any(moment.kind == "returned" for moment in self.moments)

    @property
    def covered_by(self) -> str | None:
        return self.covering[0].id if self.covering else None

    @property
    def verdict(self) -> str:
        if not self.moments:
            hint = f" It does have {one_line(self.similar, 80)!r}." if self.similar else ""
            if self.may_be_in:
                return f"Unknown. The log does not have this exact text, but {self.may_be_in} may have it.{hint}"
            return f"So far, the session does not have this exact text.{hint}"
        covered = ""
        if self.source and self.covering:
            covered = f" Its source, #{self.source.position}, is under {named(self.covering[0])}."
        since = f"since just after #{self.departure.position}" if self.departure else "and never was"
        if not self.is_certain:
            return f"Unknown. Not in what we can read of the prompt {since}, but {self.may_be_in} may have it.{covered}"
        if self.reworded:
            return (
                f"Not in the prompt word for word, but a summary seems to keep it: “{one_line(self.reworded)}”{covered}"
            )
        if not self.in_prompt:
            return f"Not in the prompt {since}.{covered}"
        absence = ""
        if left := self.departure:
            is_hidden = isinstance(left.item, Summary) and left.item.method == OPAQUE
            back = next(moment for moment in reversed(self.moments) if moment.kind == "returned")
            state = "gone or encrypted" if is_hidden else "out"
            absence = f", after being {state} from #{left.position} to #{back.position}"
        return f"In the prompt through {self.held_by}{absence}.{covered}"


def trace(ledger: Ledger, text: str, step: int | None = None, progress: Progress | None = None) -> Trace:
    """Follow an exact text up to a step. `progress` is told of each epoch, and may raise Interrupted."""
    if not text.strip():
        raise BadInput("The text to trace is empty.")
    end = ledger.event(step)
    positions = search.exact(ledger, text, last=end.position)
    life = _Life(ledger, text, positions)
    starts = epochs(ledger, end.step)
    for done, (event, following) in enumerate(zip(starts, [*starts[1:], end], strict=True)):
        if progress:
            progress(done, len(starts))
        life.live_through(event, following.position)
    source = ledger.entry(positions[0]) if positions else None
    if source and life.moments and source.step > life.moments[0].step:
        source = None
    prompt, is_typed = Prompt.at(ledger, end.step), bool(source and text in ledger.message(source).typed)
    now = Presence("verbatim") if life.holder else prompt.presence(text, positions, typed=is_typed)
    return Trace(
        text,
        end.step,
        life.moments,
        life.intervals(end.step),
        source,
        _to_pin(ledger, text, positions),
        prompt.view.path(source.position) if source else [],
        list(life.carried_by.values()),
        place(ledger, life.holder) if life.holder else "",
        "" if life.moments else _respelled(ledger, text, end.position),
        now.detail if now.state == "reworded" and life.moments else "",
        now.detail if now.state == "unknown" else "",
    )


class _Life:
    """Collects the moments, an epoch at a time."""

    def __init__(self, ledger: Ledger, text: str, positions: list[int]) -> None:
        self._ledger = ledger
        self._text = text
        self._positions = positions
        self._first = positions[0] if positions else None
        self._undone = undone_steps(self._ledger)
        self._turns: list[int] = []
        """The steps at which the text entered and left, in turn."""
        self.holder: Row | None = None
        self.moments: list[TraceEvent] = []
        self.carried_by: dict[str, Summary] = {}

    def intervals(self, end: int) -> list[tuple[int, int]]:
        exits = [*self._turns[1::2], end + 1]
        return [(first, after - 1) for first, after in zip(self._turns[::2], exits, strict=False)]

    def live_through(self, event: Event, last: int) -> None:
        """`event` begins the epoch, and `last` is the position of its last message."""
        prompt = Prompt.at(self._ledger, event.step)
        self.carried_by |= {summary.id: summary for summary in prompt.view.summaries if self._text in summary.text}
        self._cross(event, prompt.view.layout, prompt.holder(self._text, self._positions))
        if self.holder:
            return
        arriving = map(self._ledger.entry, between(self._positions, event.position + 1, last))
        arrival = next((entry for entry in arriving if self._text in row_text(prompt.view, row_of(entry))), None)
        if not self.moments and self._first and self._first <= last:
            first = self._ledger.entry(self._first)
            if first != arrival:
                is_unsent = first.stand_in and first.stand_in.kind == "unsent"
                why = (
                    "the agent kept out of its prompt"
                    if is_unsent
                    else "is too large for the prompt; its outline lacks the text"
                )
                words = f"Arrives in {place(self._ledger, row_of(first))}, which {why}."
                self.moments.append(TraceEvent(first.step, first.position, "withheld", words, first))
        if arrival:
            self._enter(arrival, row_of(arrival), "")

    def _cross(self, event: Event, layout: Layout, holder: Row | None) -> None:
        old, name = self.holder, event_name(event) + " (undone)" * (event.step in self._undone)
        if holder and not old:
            self._enter(event, holder, f" with the {name}" if event.step > 1 else "")
        elif old and not holder:
            why, item = why_gone(self._ledger, layout, old)
            held = (
                self._positions
                if old.kind == "words"
                else [old.source.position]
                if isinstance(old.source, Entry)
                else []
            )
            if cause := why_left_out(self._ledger, event, held, self._text):
                why = cause if old.kind == "words" else f"{why}, and {cause}"
            self._turns.append(event.step)
            self.moments.append(TraceEvent(event.step, event.position, "left", f"Leaves at the {name}: {why}.", item))
        elif old and holder and holder[:2] != old[:2] and not {old.kind, holder.kind} <= {"message", "tool_result"}:
            words = f"After the {name}, it stays through {place(self._ledger, holder)}."
            self.moments.append(TraceEvent(event.step, event.position, "carried", words, _item(holder)))
        self.holder = holder

    def _enter(self, at: Event | Entry, holder: Row, occasion: str) -> None:
        verb = "Comes back" if self._turns else "Enters the prompt" if self.moments else "First appears"
        words = f"{verb}{occasion} in {place(self._ledger, holder)}."
        self.moments.append(
            TraceEvent(at.step, at.position, "returned" if self._turns else "appeared", words, _item(holder))
        )
        self._turns.append(at.step)
        self.holder = holder


def _to_pin(ledger: Ledger, text: str, positions: list[int]) -> Entry | None:
    if not positions:
        return None
    typed = (entry for entry, words in ledger.typed(positions[0], positions[-1]) if text in words)
    return next(typed, None) or ledger.entry(positions[0])


def _respelled(ledger: Ledger, text: str, last: int) -> str:
    if len(text) > _LONGEST_RESPELLED or text != sendable(text):
        return ""
    pattern = "(?i)" + r"\s+".join(re2.escape(word) for word in text.split())
    for position in search.matching(ledger, pattern, last=last, limit=1):
        [(_, whole)] = search.texts(ledger, position, position)
        return from_bytes(search.compile_pattern(pattern).search(to_bytes(whole))[0])
    return ""
