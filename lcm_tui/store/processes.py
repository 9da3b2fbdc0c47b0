"""How processes that share a store meet: locks, and a mailbox for breakpoints, in a folder beside it."""

import json
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, cast
from weakref import WeakValueDictionary

from lcm_tui.core.errors import Busy, StoreError
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger

if TYPE_CHECKING:
    from filelock import BaseFileLock
if TYPE_CHECKING:
    from filelock import BaseFileLock

# One process at a time drives a session. The operating system frees the lock of one that dies.

_in_use: "WeakValueDictionary[tuple[Path, str], BaseFileLock]" = WeakValueDictionary()
"""A replay may enter again at every turn, and FileLock is slow to find its singleton."""


@contextmanager
def driving(ledger: Ledger) -> Iterator[None]:
    """Hold the session for this process, or raise Busy. Any thread of the holder may enter again."""
    from filelock import FileLock, Timeout

    try:
        if not (lock := _in_use.get(key := (ledger.store.path, ledger.id))):
            path = ledger.store.lock_path(ledger.id)
            lock = _in_use[key] = FileLock(path, timeout=0, mode=0o600, thread_local=False, is_singleton=True)
        lock.acquire()
    except Timeout:
        raise Busy(
            f"Another process is driving session {ledger.id}; wait for it to end, or fork the session."
        ) from None
    except OSError as error:
        raise StoreError(f"Cannot write beside the store {ledger.store.path}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


def is_held(path: Path) -> bool:
    """Whether a living process has this lock. To find out, it is taken for an instant."""
    from filelock import FileLock, Timeout

    try:
        if path.exists():
            with FileLock(path, timeout=0, mode=0o600):
                pass
    except OSError as error:
        return isinstance(error, Timeout)
    return False


# Which sessions have an agent connected through a proxy. The operating system frees the locks of one that dies.

_PREFIX = "running-"
_LONGEST_LOOK = 0.2
"""Seconds for which `running` might hold a lock that it only tries."""


def announce(ledger: Ledger) -> Callable[[], None]:
    """Mark a session as running until the returned function is called. Raises Busy if another proxy has it."""
    from filelock import FileLock, Timeout

    path = ledger.store.lock_path(_PREFIX + ledger.id)
    lock = FileLock(path, timeout=_LONGEST_LOOK, mode=0o600, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise Busy(f"Another proxy serves session {ledger.id}.") from None

    def withdraw() -> None:
        with suppress(OSError):
            path.unlink()
        lock.release()

    return withdraw


def running(store: Store) -> set[str]:
    """The sessions' ids."""
    return {path.name.removeprefix(_PREFIX) for path in store.lock_folder.glob(f"{_PREFIX}*") if is_held(path)}


def running_branch(ledger: Ledger) -> Ledger | None:
    """Where the session's agent goes on, if it has left the session by going back to an earlier turn."""
    connected = running(ledger.store)
    left = [] if ledger.id in connected or not connected else [ledger]
    while left:
        if (branch := left.pop()).id in connected:
            return branch
        left += catalog.branches(branch)
    return None


# Two small files beside the store, through which a process that watches a session holds the one that drives it.
# The watcher's word counts only while it holds a lock, which the operating system frees when it dies.

_PATIENCE_SECONDS = 0.5
"""A driver takes the lock for an instant, to see whether it is free."""


class Orders(TypedDict):
    before_call: bool
    before_compaction: bool
    watches: list[str]
    round: str
    """Changes each time that the watcher lets the driver go on."""


class Held(TypedDict):
    reason: str
    watched: str
    is_compaction: bool
    round: str


class Mailbox:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._orders = ledger.store.lock_folder / f"{ledger.id}.orders"
        self._held = self._orders.with_suffix(".held")
        self._lock: BaseFileLock | None = None

    @property
    def is_watcher(self) -> bool:
        return self._lock is not None

    def give(self, orders: Orders) -> None:
        """Raises Busy if another watcher has the session."""
        from filelock import Timeout

        try:
            if self._lock is None:
                lock = self._new_lock()
                lock.acquire(_PATIENCE_SECONDS)
                self._lock = lock
            _write(self._orders, orders)
        except Timeout:
            raise Busy(f"Another lcm-tui has breakpoints on session {self._ledger.id}; clear them there.") from None
        except OSError as error:
            raise StoreError(f"Cannot write beside the store {self._ledger.store.path}: {error.strerror}.") from error

    def withdraw(self) -> None:
        if lock := self._lock:
            self._lock = None
            with suppress(OSError):
                self._orders.unlink()
            lock.release()

    def orders(self) -> Orders | None:
        """Those of a living watcher elsewhere. No fault here may stop the agent, so any gives None."""
        if self._lock or (orders := _read(self._orders)) is None:
            return None
        from filelock import Timeout

        try:
            with self._new_lock().acquire(0):
                self._orders.unlink()
        except Timeout:
            return cast(Orders, orders)
        except OSError:
            pass
        return None

    def held(self) -> Held | None:
        return cast(Held | None, _read(self._held))

    def report(self, held: Held | None) -> bool:
        """Returns whether the watcher can know."""
        try:
            _write(self._held, held) if held else self._held.unlink(missing_ok=True)
        except OSError:
            return False
        return True

    def _new_lock(self) -> "BaseFileLock":
        from filelock import FileLock

        return FileLock(self._ledger.store.lock_path(f"{self._ledger.id}.watcher"), mode=0o600, thread_local=False)


def has_orders(store: Store) -> bool:
    """Whether any session of the store may have a watcher."""
    try:
        return any(name.endswith(".orders") for name in os.listdir(store.lock_folder))
    except OSError:
        return False


def _write(path: Path, value: object) -> None:
    """A reader sees the old file or the new one."""
    draft = path.with_suffix(f".{secrets.token_hex(4)}")
    draft.touch(mode=0o600)
    draft.write_text(json.dumps(value), "ascii")
    draft.replace(path)


def _read(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
