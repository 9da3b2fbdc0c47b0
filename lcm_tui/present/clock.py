"""When things happened in a session, in local time."""

import time
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

from lcm_tui.core.errors import NotFound
from lcm_tui.core.events import Event
from lcm_tui.store import catalog
from lcm_tui.store.ledger import Ledger

_LOOK_SECONDS = 2
_TIME_TO_IMPORT = 0.01
"""Seconds a step. Steps that are closer than this have the times at which they were stored, not their own."""


class Clock:
    """A replay is computed in moments, so it shows the times of the messages that it replays."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = self._source = ledger
        info = catalog.info(ledger)
        with suppress(NotFound):
            while info.relation == "replay":
                self._source = catalog.find(ledger.store, info.parent or "")
                info = catalog.info(self._source)
        self._is_known = info.session_kind.is_sent or info.session_kind.is_proxied
        self._can_be = not info.session_kind.is_replay
        self._next_look = 0.0

    @property
    def is_known(self) -> bool:
        """A file without times gets those of its import. Once it is followed, they are its own."""
        if self._can_be and not self._is_known and time.monotonic() > self._next_look:
            self._next_look = time.monotonic() + _LOOK_SECONDS
            head = self._source.head()
            lasted = abs(head.time - self._source.event(min(2, head.step)).time)
            self._is_known = lasted > max(1, head.step * _TIME_TO_IMPORT)
        return self._is_known

    def of(self, event: Event) -> datetime | None:
        if not self.is_known:
            return None
        try:
            if self._source is not self._ledger:
                event = self._source.event(self._source.entry(max(1, event.position)).step)
            return datetime.fromtimestamp(event.time)
        except (NotFound, OverflowError, OSError, ValueError):  # A log can hold any number as a time.
            return None

    def short(self, event: Event) -> str:
        return f"{at:%H:%M}" if (at := self.of(event)) else ""

    def full(self, event: Event) -> str:
        return f"{at:%a} {at.day} {at:%b %Y, %H:%M:%S}" if (at := self.of(event)) else ""


clock_of = lru_cache(maxsize=4)(Clock)
