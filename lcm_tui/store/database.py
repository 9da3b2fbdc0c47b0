"""The store's file: connections, transactions, and SQLite's failures in plain words."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lcm_tui.core.errors import StoreError
from lcm_tui.store import schema

if TYPE_CHECKING:
    from sqlite_utils import Database

_BUSY_SECONDS = 120
_LOG_PAGES = 4000
"""Appends rewrite the same few pages, so a longer log is copied back with far fewer writes."""
_CAUSES = {
    "SQLITE_FULL": "cannot grow because the disk is full; free some space",
    "SQLITE_READONLY": "is read-only; check its permissions and its folder's, or choose another --db",
    "SQLITE_CANTOPEN": "cannot be opened; check its permissions and its folder's, or choose another --db",
    "SQLITE_NOTADB": "is not an lcm-tui store; choose another --db",
    "SQLITE_CORRUPT": "is damaged; restore a backup, or choose another --db",
    "SQLITE_BUSY": "is held by another program's long write; try again when it ends",
    "SQLITE_IOERR": "cannot be read or written; check the disk and its free space",
}


class Store:
    """One SQLite file, usable from any thread: each gets its own connection."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser().resolve()
        self.rollbacks = 0
        """Counts failed transactions, after which a cached row may no longer exist."""
        self._local = threading.local()
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.path.exists():
                self.path.touch(mode=0o600)
            if not self.path.is_file():
                raise StoreError(f"The store {self.path} is not a file; give --db a file's path.")
            self._prepare()
        except StoreError:
            self.close()
            raise
        except OSError as error:
            raise StoreError(f"Cannot create the store {self.path}: {error.strerror}; choose another --db.") from error
        except sqlite3.Error as error:
            self.close()
            raise self._explained(error) from error

    def _prepare(self) -> None:
        if schema.is_current(self.connection, self.path):
            return
        from filelock import FileLock

        # Switching to WAL does not wait for other processes, so first openers take turns.
        with FileLock(self.lock_path("schema"), mode=0o600):
            self.path.chmod(0o600)
            self.db.enable_wal()
            with self.transaction():
                schema.migrate(self.db)

    def lock_path(self, name: str) -> Path:
        folder = self.path.with_name(self.path.name + "-locks")
        folder.mkdir(mode=0o700, exist_ok=True)
        return folder / name

    @property
    def connection(self) -> sqlite3.Connection:
        connection: sqlite3.Connection | None = getattr(self._local, "connection", None)
        if connection is None:
            connection = sqlite3.connect(self.path, timeout=_BUSY_SECONDS, isolation_level=None)
            self._local.connection = connection
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute(f"PRAGMA wal_autocheckpoint = {_LOG_PAGES}")
            connection.execute(f"PRAGMA journal_size_limit = {_LOG_PAGES * 5000}")
        return connection

    @property
    def db(self) -> "Database":
        """Importing sqlite-utils takes as long as all the rest of a command's start, so only migrations do."""
        from sqlite_utils import Database

        return Database(self.connection, execute_plugins=False)

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> sqlite3.Cursor:
        try:
            cursor: sqlite3.Cursor = self.connection.execute(sql, parameters)
        except sqlite3.Error as error:
            raise self._explained(error) from error
        return cursor

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        try:
            return list(self.connection.execute(sql, parameters))
        except sqlite3.Error as error:
            raise self._explained(error) from error

    def value(self, sql: str, parameters: Sequence[Any] = ()) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, parameters)
        return rows[0][0] if rows else None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. An inner transaction joins the outer one."""
        if self._is_in_transaction:
            yield
            return
        # A deferred transaction that reads first fails at once, without waiting, if another writer gets in between.
        self.execute("BEGIN IMMEDIATE")
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            self.rollbacks += 1
            self.connection.rollback()
            raise

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Reads see the store as it was at the first of them, and hold up no writer. Nothing written is kept."""
        self.execute("SAVEPOINT snapshot")
        try:
            yield
        finally:
            if self._is_in_transaction:
                self.execute("ROLLBACK TO snapshot")
                self.execute("RELEASE snapshot")

    def close(self) -> None:
        """Close this thread's connection. Those of other threads close when their threads end."""
        if connection := vars(self._local).pop("connection", None):
            connection.close()

    @property
    def _is_in_transaction(self) -> bool:
        return getattr(getattr(self._local, "connection", None), "in_transaction", False)

    def damaged(self, what: str) -> StoreError:
        return StoreError(f"The store {self.path} is damaged: {what} is unreadable; restore a backup.")

    def _explained(self, error: sqlite3.Error) -> StoreError:
        name = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
        return StoreError(f"The store {self.path} {_CAUSES.get(name, f'failed: {error}; run `lcm-tui verify`')}.")
