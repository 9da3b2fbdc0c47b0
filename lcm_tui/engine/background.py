"""Slow work off the caller's thread."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from lcm_tui.core.errors import Interrupted

T = TypeVar("T")
_POLL_SECONDS = 0.05


def start(work: Callable[[], T]) -> Future[T]:
    """On a daemon thread, so that a summarizer that hangs cannot keep the program from ending."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="compaction", daemon=True).start()
    return future


def wait_for(future: Future[T], interrupted: threading.Event) -> None:
    while not wait([future], _POLL_SECONDS).done:
        if interrupted.is_set():
            raise Interrupted("Stopped while waiting for a compaction.")
