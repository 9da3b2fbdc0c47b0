"""Feeds a stored session's messages through the engine, as a new session that shares them."""

import time
from bisect import bisect_left
from collections import deque
from dataclasses import replace
from typing import Unpack

from msgspec import structs

from lcm_tui.core.events import Entry, Event, EventKind
from lcm_tui.core.layout import SYSTEM_NOTES, StandIn
from lcm_tui.core.progress import Progress
from lcm_tui.core.session_kind import SessionKind
from lcm_tui.core.settings import DEFAULT_WINDOW, OFFLINE, SettingChanges, Settings
from lcm_tui.engine.driver import Driver
from lcm_tui.engine.session import Session
from lcm_tui.engine.summarize.protocol import Summarizer
from lcm_tui.store import catalog
from lcm_tui.store.ledger import Ledger
from lcm_tui.store.processes import driving

_BATCH = 400
_LEAST_ROOM = 1500
"""Tokens for the history, as in the smallest window."""
_LARGEST_PREAMBLE = 50_000
_COPIED: tuple[EventKind, ...] = ("file", "state", "swap")
"""What tools recorded beside their results."""


class Replay:
    def __init__(self, source: Ledger, session: Session, summarizer: Summarizer | None = None) -> None:
        """Carries on from wherever `session` has got to."""
        self.source = source
        self.session = session
        self.driver = Driver(session, summarizer)
        self.total = source.event(catalog.info(session.ledger).parent_step).position
        self.position = session.ledger.head().position
        self.peak_tokens = 0
        """The largest prompt of a call that this object made."""
        self._never_sent = _edited_before_sending(source)

    @classmethod
    def start(cls, source: Ledger, writer: Summarizer | None = None, **changes: Unpack[SettingChanges]) -> "Replay":
        """With the source's settings, but for `changes`. The summarizer is offline unless one is named."""
        head, info = source.head(), catalog.info(source)
        layout = source.layout(head)
        window = layout.settings.window
        if info.session_kind.is_imported:
            window = min(window, DEFAULT_WINDOW)
        chosen: SettingChanges = {"summarizer": OFFLINE, "window": window, "compacts_at": 0}
        chosen |= changes
        settings, unsaved = replace(layout.settings, **chosen), _unsaved_tokens(source)
        is_theirs = unsaved or not info.session_kind.is_ours
        session = Session.create(
            source.store,
            _with_room(settings, unsaved, head.meter.scale) if is_theirs else settings,
            info.title,
            SessionKind.SIMULATED,
            notes=tuple(note for note in layout.notes if note.kind in SYSTEM_NOTES),
            unseen=unsaved,
            asked_window=settings.window,
            folder=info.folder,
            parent=source.id,
            relation="replay",
            parent_step=head.step,
        )
        return cls(source, session, writer)

    @property
    def done(self) -> bool:
        return self.position >= self.total

    def run(self, progress: Progress | None = None) -> None:
        with driving(self.session.ledger):
            while not self.done:
                self.advance(_BATCH)
                if progress:
                    progress(self.position, self.total)

    def advance(self, count: int = 1) -> None:
        """Feed the next messages, settling the budget before each reply. May block at a breakpoint.

        A breakpoint that is set meanwhile holds from the next call of this method.
        """
        ledger, driver = self.session.ledger, self.driver
        may_block = driver.breakpoints.armed or bool(driver.summarizer(self.session.settings).model)
        try:
            position = ledger.head().position
            if entries := self.source.entries(position + 1, min(self.total, position + count)):
                self._feed(entries, may_block)
        finally:
            self.position = ledger.head().position

    def _feed(self, entries: list[Entry], may_block: bool) -> None:
        first = self.source.entry(entries[0].position - 1).step if entries[0].position > 1 else 1
        scales = self.source.scales(first, entries[-1].step)
        events = deque(self.source.find_events(*_COPIED, first=first, last=entries[-1].step))
        waiting = deque(entries)
        while waiting:
            # Compactions are planned outside any transaction, so that other writers are not kept waiting.
            if waiting[0].role == "assistant":
                self.driver.settle(wait=True, may_pause=may_block)
                if may_block:
                    self.driver.breakpoints.at_call(self.driver.interrupted)
                    self._fit(may_block)
            with self.session.store.transaction():
                if (head := self.session.ledger.head()).position != waiting[0].position - 1:
                    return  # Another process has fed them.
                while True:
                    entry = waiting.popleft()
                    while events and events[0].step < entry.step:
                        event = events.popleft()
                        head = self.session.record(event.kind, None, None, **event.data)
                    head = self._link(head, entry, scales[entry.step])
                    if not waiting or (waiting[0].role == "assistant" and (may_block or self.driver.may_be_due())):
                        break
        if entries[-1].position == self.total:
            self._fit(may_block)

    def _link(self, head: Event, entry: Entry, scale: float) -> Event:
        # The source's calibration as it stood at this message, so that sizes are in its provider's tokens.
        if scale != head.meter.scale:
            head = structs.replace(head, meter=structs.replace(head.meter, scale=scale))
        if entry.role == "assistant":
            head = Event(head.step + 1, "call", time.time(), head.position, head.layout_key, head.meter, {})
            self.session.ledger.put_event(head)
            self.peak_tokens = max(self.peak_tokens, head.meter.tokens)
        if stand_in := self._never_sent.get(entry.position):
            entry = structs.replace(entry, stand_in=stand_in)
        return self.session.link(head, entry, None, None, {})[1]

    def _fit(self, may_pause: bool) -> None:
        if self.session.ledger.head().meter.tokens > self.session.settings.limit:
            self.driver.settle(wait=True, may_pause=may_pause)


def overhead_note(replay: Ledger) -> str:
    """What a replay did about a system prompt and tools that are not ours, if there is anything to say."""
    start = replay.event(1)
    asked, used = start.data.get("window", 0), replay.layout(start).settings.window
    notes = []
    if unsaved := start.meter.unseen:
        notes.append(f"Every call counts {unsaved:,} tokens of system prompt and tools that the log did not save.")
    elif asked < used:
        notes.append("Every call counts the client's system prompt and tools.")
    if asked < used:
        notes.append(f"A window of {asked:,} is too small for those, so it was taken as the room for the history.")
    return " ".join(notes)


def _unsaved_tokens(source: Ledger) -> int:
    """What the provider counted in every prompt, and the log lacks."""
    if not catalog.info(source).session_kind.is_imported:
        return source.head().meter.unseen
    counted = (event.meter.unseen for event in source.events_with_usage())
    first = next(counted, 0)
    # So much is also history from before the file began, which lasts only until a compaction.
    return min([first, *counted]) if first > _LARGEST_PREAMBLE else first


def _with_room(settings: Settings, unsaved: int, scale: float) -> Settings:
    """If what no compaction can shrink fills the window, it comes on top."""
    fixed = unsaved + round((settings.system_tokens + settings.tools_tokens) * max(1, scale))
    if not fixed or settings.limit - fixed >= min(_LEAST_ROOM, settings.limit // 4):
        return settings
    windows = range(settings.window, 2 * (settings.window + fixed))
    at = bisect_left(windows, settings.limit + fixed, key=lambda window: replace(settings, window=window).limit)
    return replace(settings, window=windows[at])


def _edited_before_sending(source: Ledger) -> dict[int, StandIn]:
    """By position, what another agent replaced or left out before any call sent it.

    Its later edits are its way of making room, for which a replay has its own.
    """
    edits: dict[int, StandIn] = {}
    events = source.find_events("microcompaction")
    calls = source.call_events() if events else []
    for event in events:
        before = bisect_left(calls, event.step, key=lambda call: call.step)
        sent = calls[before - 1].position if before else 0
        edits |= {at: each for at, each in source.layout(event).stand_ins.items() if at > sent and each.is_whole}
    return edits
