"""Slow work, kept off the thread that draws; and failures, each of which is one line while the app stays up."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, TypeVar

from textual import events
from textual.dom import DOMNode
from textual.message import Message
from textual.message_pump import MessagePump
from textual.worker import Worker

from lcm_tui.core.errors import Interrupted, LcmError
from lcm_tui.core.progress import Progress
from lcm_tui.core.strings import displayable
from lcm_tui.engine import background

T = TypeVar("T")
_PATIENCE_SECONDS = 0.25
_LONG_TO_READ = 80


class Failed(Message):
    """For the app, which says what went wrong."""

    def __init__(self, error: BaseException) -> None:
        super().__init__()
        self.error = error


class Guarded(MessagePump):
    """Textual stops a widget for good when one of its handlers raises. One of these reports the error and goes on."""

    async def on_event(self, event: events.Event) -> None:
        try:
            await super().on_event(event)
        except Exception as error:
            self.app.post_message(Failed(error))


async def in_thread(work: Callable[[], T]) -> T:
    future = asyncio.wrap_future(background.start(work))
    # If nobody waits for it any longer, asyncio would print its failure as a traceback.
    future.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
    return await asyncio.shield(future)


def start_worker(owner: DOMNode, work: Callable[[], Coroutine[Any, Any, None]], group: str = "default") -> Worker[None]:
    """Takes a function, because Python prints a warning for a coroutine whose worker is cancelled before it begins."""
    return owner.run_worker(work, group=group)


def tell(node: DOMNode, text: str, *, failed: bool = False, title: str = "") -> None:
    """A toast whose text stays text. It takes the place of the last, so that they never pile up."""
    node.app.clear_notifications()
    node.app.notify(
        displayable(text),
        title=title,
        severity="error" if failed else "information",
        timeout=8 if failed or len(text) > _LONG_TO_READ else 4,
        markup=False,
    )


class Latest:
    """One job at a time, of which only the newest matters.

    A quick job is left to finish, so that playback cannot starve a pane; a slow one is stopped at its next progress.
    """

    def __init__(
        self, owner: DOMNode, on_progress: Progress | None = None, on_error: Callable[[str], None] | None = None
    ) -> None:
        self._owner = owner
        self._on_progress = on_progress
        self._on_error = on_error or (lambda text: tell(owner, text, failed=True))
        self._key: Hashable = None
        self._next: tuple[Callable[[Progress], Any], Callable[[Any], object]] | None = None
        self._running = False

    def run(self, key: Hashable, work: Callable[[Progress], T], done: Callable[[T], object]) -> None:
        """Does nothing if the last job had the same key."""
        if key != self._key:
            self._key, self._next = key, (work, done)
            if not self._running:
                self._running = True
                start_worker(self._owner, self._drain)

    def drop(self) -> None:
        self._key = self._next = None

    async def _drain(self) -> None:
        try:
            while self._next:
                (work, done), self._next = self._next, None
                await self._run(work, done)
        finally:
            self._running = False
            self._key = None if self._next else self._key

    async def _run(self, work: Callable[[Progress], T], done: Callable[[T], object]) -> None:
        loop, key, due = asyncio.get_running_loop(), self._key, time.monotonic() + _PATIENCE_SECONDS

        def progress(count: int, total: int) -> None:
            nonlocal due
            if (now := time.monotonic()) > due:
                if key != self._key or not self._running:
                    raise Interrupted("Something newer was asked for.")
                due = now + _PATIENCE_SECONDS
                if self._on_progress:
                    loop.call_soon_threadsafe(self._owner.call_later, self._report, key, count, total)

        try:
            result = await in_thread(lambda: work(progress))
        except Interrupted:
            return
        except LcmError as error:
            self._on_error(str(error))
            return
        if self._key is not None:
            done(result)

    def _report(self, key: Hashable, count: int, total: int) -> None:
        if self._on_progress and self._running and key == self._key:
            self._on_progress(count, total)
