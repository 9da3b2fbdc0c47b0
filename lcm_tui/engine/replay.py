"""Feeds a stored session's messages through the engine, as a new session that shares them."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from lcm_tui.core.events import Entry, Event
from lcm_tui.core.layout import SYSTEM_NOTES
from lcm_tui.core.settings import DEFAULT_WINDOW, OFFLINE
from lcm_tui.engine.driver import Driver
from lcm_tui.engine.session import Session
from lcm_tui.engine.summarizing import Summarizer
from lcm_tui.store import catalog
from lcm_tui.store.ledger import Ledger
from lcm_tui.store.locks import driving

_BATCH = 400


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

    @classmethod
    def start(cls, source: Ledger, writer: Summarizer | None = None, **changes: Any) -> "Replay":
        """`changes` are Settings fields; None keeps the source's. The summarizer is offline unless one is named."""
        head, info = source.head(), catalog.info(source)
        layout = source.layout(head)
        window = layout.settings.window
        if info.truth == "recorded":
            window = min(window, DEFAULT_WINDOW)
        chosen: dict[str, Any] = {"summarizer": OFFLINE, "window": window}
        chosen |= {name: value for name, value in changes.items() if value is not None}
        session = Session.create(
            source.store,
            replace(layout.settings, **chosen),
            info.title,
            "simulated",
            notes=tuple(note for note in layout.notes if note.kind in SYSTEM_NOTES),
            folder=info.folder,
            parent=source.id,
            relation="replay",
            parent_step=head.step,
        )
        return cls(source, session, writer)

    @property
    def done(self) -> bool:
        return self.position >= self.total

    def run(self, progress: Callable[[int, int], None] | None = None) -> None:
        with driving(self.session.ledger):
            while not self.done:
                self.advance(_BATCH)
                if progress:
                    progress(self.position, self.total)

    def advance(self, count: int = 1) -> None:
        """Feed the next messages, settling the budget before each reply. May block at a breakpoint."""
        ledger = self.session.ledger
        may_block = self.driver.breakpoints.armed or self.driver.summarizer(self.session.settings).model
        try:
            with nullcontext() if may_block else ledger.store.transaction():
                position = ledger.head().position
                entries = self.source.entries(position + 1, min(self.total, position + count))
                scales = self.source.scales(entries[0].step, entries[-1].step) if entries else {}
                for entry in entries:
                    self._feed(entry, scales[entry.step])
                if entries and entries[-1].position == self.total:
                    self._fit()
        finally:
            self.position = ledger.head().position

    def _feed(self, entry: Entry, scale: float) -> None:
        ledger, driver = self.session.ledger, self.driver
        if entry.role == "assistant":
            driver.settle(wait=True)
            if driver.breakpoints.armed:
                driver.breakpoints.at_call(driver.interrupted)
                self._fit()
        with ledger.store.transaction():
            head = ledger.head()
            # The source's calibration as it stood at this message, so that sizes are in its provider's tokens.
            head = head._replace(meter=head.meter._replace(scale=scale))
            if entry.role == "assistant":
                head = Event(head.step + 1, "call", time.time(), head.position, head.layout_key, head.meter, {})
                ledger.put_event(head)
                self.peak_tokens = max(self.peak_tokens, head.meter.tokens)
            self.session.link(head, entry, None, None, {})

    def _fit(self) -> None:
        if self.session.ledger.head().meter.tokens > self.session.settings.limit:
            self.driver.settle(wait=True)
