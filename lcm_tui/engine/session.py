"""Writes to a session's ledger. It keeps no state of its own, so any thread or process can hold one."""

import time as clock
from dataclasses import replace
from typing import Unpack

from msgspec import Struct, structs

from lcm_tui.core.errors import OverBudget
from lcm_tui.core.events import Entry, Event, EventData, EventKind, Lineage
from lcm_tui.core.layout import STRATEGY_NOTES, VERSION, Layout, Note, StandIn
from lcm_tui.core.messages import Message, Usage
from lcm_tui.core.meter import Meter, expected_scale
from lcm_tui.core.session_kind import SessionKind
from lcm_tui.core.settings import SettingChanges, Settings
from lcm_tui.engine.compaction.draft import Draft
from lcm_tui.engine.compaction.strategies import strategy_named
from lcm_tui.engine.prompt.budget import largest_result, reference
from lcm_tui.engine.prompt.view import View, view_at
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger

_UNDOABLE = ("compaction", "unfold", "rewrite", "pin", "unpin", "drop")
_MOST_PER_ESTIMATE = 2
"""A count further above our estimate of a logged request includes something that the request does not show."""
_TITLE_WITHIN = 50


class Outcome(Struct, frozen=True):
    changed: bool
    reason: str
    before: int
    after: int


class Session:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.store = ledger.store
        self.id = ledger.id

    @classmethod
    def create(
        cls,
        store: Store,
        settings: Settings,
        title: str = "",
        session_kind: SessionKind = SessionKind.LIVE,
        *,
        notes: tuple[Note, ...] = (),
        time: float | None = None,
        unseen: int = 0,
        asked_window: int = 0,
        **lineage: Unpack[Lineage],
    ) -> "Session":
        """`unseen` tokens count in every prompt without being in it. A replay may widen the window for them."""
        layout = Layout(settings, session_kind, notes=notes, version=VERSION)
        scale = expected_scale(settings.model) if session_kind.is_sent else 1.0
        _check(layout, scale)
        with store.transaction():
            ledger = catalog.create(store, catalog.new_info(title, session_kind, **lineage))
            meter = Meter(unseen=unseen, scale=scale).rebased(layout.fixed_tokens)
            data: EventData = {"window": asked_window or settings.window, "strategy": settings.strategy}
            ledger.put_event(Event(1, "start", time or clock.time(), 0, ledger.put_layout(layout), meter, data))
        return cls(ledger)

    @classmethod
    def open(cls, store: Store, prefix: str) -> "Session":
        return cls(catalog.find(store, prefix))

    def view(self, step: int | None = None) -> View:
        return view_at(self.ledger, step)

    @property
    def layout(self) -> Layout:
        return self.ledger.layout(self.ledger.head())

    @property
    def settings(self) -> Settings:
        return self.layout.settings

    def append(
        self,
        message: Message,
        usage: Usage | None = None,
        time: float | None = None,
        *,
        data: EventData | None = None,
    ) -> Entry:
        """Store a message. A reply comes with the `usage` of the call that produced it."""
        data = data or {}
        with self.store.transaction():
            head = self.ledger.head()
            entry = self.ledger.put_message(message, head.position + 1, head.step + 1)
            if entry.origin == "human" and entry.position <= _TITLE_WITHIN:
                catalog.rename(self.ledger, message.typed, only_if_untitled=True)
            if not (usage or entry.thinking) or not self._changed_since_call(head):
                return self.link(head, entry, usage, time, data)[0]
            # The reply's usage and thinking belong to a prompt that is no longer this session's.
            entry = self.link(head, entry, None, time, data | {"usage": usage.as_list()} if usage else data)[0]
            if entry.thinking:
                draft = Draft(self.view(), "epoch")
                draft.data["reason"] = "the prompt changed while the model was answering"
                self.apply(draft)
            return entry

    def _changed_since_call(self, head: Event) -> bool:
        if head.kind == "call" or not self.ledger.layout(head).session_kind.is_sent:
            return False
        call = self.ledger.open_call()
        return call is not None and (call.layout_key, call.position) != (head.layout_key, head.position)

    def link(
        self, head: Event, entry: Entry, usage: Usage | None, time: float | None, data: EventData
    ) -> tuple[Entry, Event]:
        """Make a stored message the next one. Call it inside the transaction in which `head` was read."""
        layout, meter = self.ledger.layout(head), head.meter
        may_refer = entry.results and layout.session_kind.is_ours and not layout.session_kind.is_managed
        stand_in = self._reference(entry, layout, meter) if may_refer else None
        if not layout.session_kind.is_ours or (entry.stand_in and entry.stand_in.is_whole):
            stand_in = entry.stand_in  # Another agent's doing.
        if stand_in:
            data = {**data, "stand_in": stand_in.to_json()}
        if entry.has_own_sizes:
            data = {**data, "sizes": [entry.tokens, entry.thinking]}
        size, ours = (stand_in or entry).tokens, layout.session_kind.is_ours
        meter = meter.grown(size)
        if usage:
            data = {**data, "usage": usage.as_list()}
            usage = usage if size else Usage(usage.prompt)  # A reply that is not sent again adds nothing.
            is_exact = "request" in head.data and usage.prompt <= head.meter.base * _MOST_PER_ESTIMATE
            is_whole = is_exact or not layout.session_kind.is_imported
            counted = head.meter.anchored(usage.prompt, whole=is_whole).grown(size, usage.output)
            # Such a count, say a total over a server's own tool loop, would refuse every call that could correct it.
            if not (ours and counted.is_hopeless(layout.fixed_tokens, layout.settings.limit)):
                meter = counted
        event = Event(head.step + 1, "message", time or clock.time(), entry.position, head.layout_key, meter, data)
        self.ledger.put_event(event, entry.key)
        is_same = (entry.step, entry.stand_in) == (event.step, stand_in)
        return entry if is_same else structs.replace(entry, step=event.step, stand_in=stand_in), event

    def _reference(self, entry: Entry, layout: Layout, meter: Meter) -> StandIn | None:
        largest = int(largest_result(layout.settings.limit) / meter.scale)
        if entry.tokens > largest:
            return reference(self.ledger.message(entry), entry.id, largest, layout.settings)
        return None

    def record(
        self, kind: EventKind, /, time: float | None = None, meter: Meter | None = None, **data: Unpack[EventData]
    ) -> Event:
        """Add an event that leaves the prompt as it is."""
        with self.store.transaction():
            head = self.ledger.head()
            meter = meter or head.meter
            event = Event(head.step + 1, kind, time or clock.time(), head.position, head.layout_key, meter, data)
            self.ledger.put_event(event)
        return event

    def configure(self, *notes: Note, time: float | None = None, **wanted: Unpack[SettingChanges]) -> bool:
        """Change settings and system notes, in a new epoch. Returns False if all was already so."""
        with self.store.transaction():
            layout = self.layout
            changes = layout.settings.differing(wanted)
            notes = tuple(note for note in notes if note.text != (old.text if (old := layout.note(note.kind)) else ""))
            if not changes and not notes:
                return False
            draft = Draft(self.view(), "settings", foreign=not layout.session_kind.is_ours)
            draft.change(settings=replace(layout.settings, **changes))
            if "names" in changes:
                draft.set_note(Note.of("names", ""))
            if "strategy" in changes:
                draft.extra_quotes = {at: kind for at, kind in draft.extra_quotes.items() if kind != "retrieved"}
                notes += tuple(Note.of(kind, "") for kind in STRATEGY_NOTES)
            for note in notes:
                draft.set_note(note)
            _check(draft.layout, draft.meter.ratio)
            draft.data["changed"] = [*changes, *(note.kind for note in notes if note.kind not in STRATEGY_NOTES)]
            draft.data["values"] = {name: value for name, value in changes.items() if name not in ("system", "tools")}
            self.apply(draft, time)
        return True

    def apply(self, draft: Draft, time: float | None = None) -> Outcome:
        """Make a draft the next event, unless the prompt was rewritten after it was begun."""
        with self.store.transaction():
            head = self.ledger.head()
            if head.step != draft.basis.step and not draft.catch_up(self.view()):
                return self.discard(draft, "The prompt was rewritten while this change was being made.")
            layout, meter, created = draft.new_layout(), draft.new_meter(), draft.created
            if draft.kind in _UNDOABLE:
                layout = replace(layout, undo_step=None if draft.foreign else head.step)
            data: EventData = {**draft.data, "before": draft.before, "after": meter.tokens, **_spending(draft)}
            if created:
                data["summaries"] = [summary.id for summary in created]
                data["methods"] = sorted({summary.method for summary in created})
                data["failures"] = list(dict.fromkeys(failure for s in created for failure in s.failures))
            if left_out := draft.words.left_out:
                data["left_out"] = left_out
            if draft.warnings:
                data["warnings"] = draft.warnings
            for summary in created:
                self.ledger.summaries.put(summary, layout.step)
            key = self.ledger.put_layout(layout)
            self.ledger.put_event(Event(layout.step, draft.kind, time or clock.time(), head.position, key, meter, data))
        return Outcome(True, draft.data.get("reason", draft.kind), draft.before, meter.tokens)

    def discard(self, draft: Draft, why: str) -> Outcome:
        """Record that a draft was not applied, and what it cost."""
        reason = f"{why.removesuffix('.')}, so it was discarded."
        tokens = self.record("discarded", **({"of": draft.kind, "reason": reason} | _spending(draft))).meter.tokens
        return Outcome(False, reason, tokens, tokens)


def _spending(draft: Draft) -> EventData:
    """What the summarizer's calls used."""
    return {"model": draft.summarizer.model, "spent": [usage.as_list() for usage in draft.usage]} if draft.usage else {}


def _check(layout: Layout, ratio: float) -> None:
    settings = layout.settings
    strategy_named(settings.strategy)
    if layout.session_kind.is_ours and (fixed := round(layout.fixed_tokens * ratio)) >= settings.limit:
        raise OverBudget(
            f"A window of {settings.window:,} tokens is too small: it leaves {settings.limit:,} for the prompt, and "
            f"the system prompt and tools alone take {fixed:,}; use a larger window."
        )
