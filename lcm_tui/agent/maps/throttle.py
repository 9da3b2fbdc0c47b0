"""Slows a pool of workers down when the server says that it is busy, and speeds it up again."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from lcm_tui.llm.replies import RateLimited

T = TypeVar("T")
_FIRST_WAIT = 0.25
_LONGEST_GUESS = 8.0
PATIENCE = 300.0
"""Seconds of nothing but rate limits, after which they count as failures."""


class Throttle:
    """Each burst of rate limits pauses all calls and halves how many may overlap. Each success allows one more."""

    def __init__(self, workers: int) -> None:
        self.limit = self._most = workers
        self._active = 0
        self._bursts = 0
        self._guess = _FIRST_WAIT
        self._resume_at = 0.0
        self._limited_since: float | None = None
        self._freed = asyncio.Event()

    async def call(self, send: Callable[[], Awaitable[T]]) -> T:
        while True:
            await self._wait_for_room()
            burst = self._bursts
            self._active += 1
            try:
                result = await send()
            except RateLimited as error:
                self._slow_down(error, is_new_burst=burst == self._bursts)
            else:
                self.limit, self._guess, self._limited_since = min(self._most, self.limit + 1), _FIRST_WAIT, None
                return result
            finally:
                self._active -= 1
                self._freed.set()

    async def _wait_for_room(self) -> None:
        while True:
            if (pause := self._resume_at - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            elif self._active < self.limit:
                return
            else:
                self._freed.clear()
                await self._freed.wait()

    def _slow_down(self, error: RateLimited, *, is_new_burst: bool) -> None:
        now = time.monotonic()
        self._limited_since = self._limited_since or now
        wait = self._guess if error.retry_after is None else max(0.02, error.retry_after)
        if now + wait > self._limited_since + PATIENCE:
            raise error
        if is_new_burst or error.retry_after is not None:
            self._resume_at = max(self._resume_at, now + wait)
        if is_new_burst:
            self._bursts += 1
            self.limit = max(self.limit // 2, self._most // 4, 1)
            self._guess = min(2 * self._guess, _LONGEST_GUESS)
