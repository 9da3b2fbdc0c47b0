"""Work on many items, shared among the cores."""

import gc
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from lcm_tui.core.errors import LcmError

if TYPE_CHECKING:
    from concurrent.futures import Executor

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_PROCESSES = 4
"""Each takes some 50 MB."""


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item], is_large: bool) -> Generator[Result]:
    """The results in order. Only work that `is_large` repays starting processes, for which all must be picklable."""
    count = min(len(items), cores())
    if count < 2 or not is_large:
        yield from map(work, items)
        return
    with processes(count) as pool:
        yield from pool.map(work, items)


def cores() -> int:
    """How many processes may work at once. One that the app started can have none of its own."""
    from multiprocessing import current_process

    if current_process().daemon:
        return 1
    present = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(present, _MOST_PROCESSES)


@contextmanager
def processes(count: int, prepare: Callable[[], None] | None = None) -> "Iterator[Executor]":
    """Each runs `prepare` first. None outlives the block, or this process."""
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
    from multiprocessing import get_context

    # A forked process would share this one's connection to the store.
    pool = ProcessPoolExecutor(count, get_context("spawn"), _begin, (prepare,))
    try:
        with _uninterrupted():  # They inherit that, or Ctrl+C would make one that is starting print a traceback.
            for _ in range(count):
                pool.submit(os.getpid)
        yield pool
    except BrokenExecutor:
        raise LcmError("A process that shared the work died, perhaps for lack of memory; try again.") from None
    finally:
        with _uninterrupted():  # After a shutdown that was broken off, Python waits for them for ever.
            pool.shutdown(cancel_futures=True)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN) if is_main else None
    try:
        yield
    finally:
        if handler is not None:
            signal.signal(signal.SIGINT, handler)


def _begin(prepare: Callable[[], None] | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # An interrupt is for the parent to handle.
    gc.set_threshold(300_000, 2, 2)  # A file's records all live until it is done, so looking sooner finds nothing.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if prepare:
        prepare()


def _end_with_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)
