"""The store's file: connections, transactions, and SQLite's failures in plain words."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lcm_tui.core.errors import StoreError
from lcm_tui.store.packing import unpacked

if TYPE_CHECKING:
    from sqlite_utils import Database
if TYPE_CHECKING:
    from sqlite_utils import Database

# Which file the store is, and which file its write-ahead log belongs to.
# SQLite pairs the two by name alone. If a backup is moved over a store that is open, or whose process was killed, it
# would play the old log into the backup and destroy it.

_SUFFIXES = ("", "-wal", "-shm")
SET_ASIDE = "replaced-wal"


def file_number(path: Path | str) -> int:
    """The inode, or 0 if there is no such file."""
    try:
        return os.stat(path).st_ino
    except OSError:
        return 0


def _numbers(path: Path) -> list[str]:
    return [str(file_number(f"{path}{suffix}")) for suffix in _SUFFIXES]


def note_pairing(path: Path, folder: Path) -> None:
    """Call it once the log is open."""
    with suppress(OSError):
        if (numbers := _numbers(path)) != _noted(folder):
            folder.mkdir(mode=0o700, exist_ok=True)
            (folder / "pairing").touch(mode=0o600)
            (folder / "pairing").write_text(" ".join(numbers), "ascii")


def part_stale_log(path: Path, folder: Path) -> None:
    """Take away a log that stayed while its store went. In a copy of the whole folder all three files are new."""
    now, noted = _numbers(path), _noted(folder)
    if now[1] != "0" and now[1:] == noted[1:] and now[0] != noted[0]:
        with suppress(FileNotFoundError):
            (folder / "pairing").unlink()  # Only one of several processes gets past this.
            os.unlink(f"{path}-shm")
            os.replace(f"{path}-wal", folder / SET_ASIDE)


def _noted(folder: Path) -> list[str]:
    try:
        return (folder / "pairing").read_text("ascii", "replace").split()
    except OSError:
        return []


# Named migrations: the SQL files in `migrations/`, applied in the order of their names.

APPLICATION_ID = 0x4C434D54  # "LCMT"
_SCRIPTS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))


def is_current(db: sqlite3.Connection, path: Path) -> bool:
    """Whether the store needs no migration. Refuses another program's database and a newer store."""
    application, objects = db.execute(
        "SELECT application_id, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"
    ).fetchone()
    if application != APPLICATION_ID:
        if application or objects:
            raise StoreError(f"{path} is another program's database, not an lcm-tui store; choose another --db.")
        if path.stat().st_size == 1:  # SQLite takes a file of one byte for an empty one, and would overwrite it.
            raise StoreError(f"{path} is not an lcm-tui store; choose another --db.")
        return False
    applied = {name for (name,) in db.execute("SELECT name FROM _sqlite_migrations")}
    known = {script.stem for script in _SCRIPTS}
    if applied - known:
        raise StoreError(f"{path} was written by a newer lcm-tui; upgrade to open it.")
    return applied == known


def migrate(db: "Database") -> None:
    from sqlite_utils import Migrations

    migrations = Migrations("lcm")
    for script in _SCRIPTS:
        migrations(name=script.stem)(lambda db, script=script: db.executescript(script.read_text("utf-8")))
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    migrations.apply(db)


# The store's file: connections, transactions, and SQLite's failures in plain words.

_JOINED = nullcontext()
_BUSY_SECONDS = 120
_LOG_PAGES = 4000
"""Appends rewrite the same few pages, so a longer log is copied back with far fewer writes."""
RESTORE = "quit lcm-tui and move a backup into its place (docs/store.md)"
_NO_ROOM_FOR_LOG = ("SQLITE_FULL", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_IOERR")
_CAUSES = {
    "SQLITE_FULL": "cannot grow because the disk is full; free some space",
    "SQLITE_READONLY": "is read-only; check its permissions and its folder's, or choose another --db",
    "SQLITE_CANTOPEN": "cannot be opened; check its permissions and its folder's, or choose another --db",
    "SQLITE_NOTADB": "is not an lcm-tui store; choose another --db",
    "SQLITE_CORRUPT": f"is damaged; {RESTORE}, or choose another --db",
    "SQLITE_BUSY": "is held by another program's long write; try again when it ends",
    "SQLITE_IOERR": "cannot be read or written; check the disk and its free space",
}


class _PerThread(threading.local):
    connection: sqlite3.Connection | None = None
    transaction: object = None
    """A new object for as long as each writing transaction lasts."""


class Store:
    """One SQLite file, usable from any thread: each gets its own connection."""

    def __init__(self, path: Path | str, *, create: bool = True, patience: float = _BUSY_SECONDS) -> None:
        """`patience` is the seconds for which a write waits for another."""
        self._patience = patience
        self.path = Path(path).expanduser().resolve()
        self.lock_folder = self.path.with_name(self.path.name + "-locks")
        self.rollbacks = 0
        """Counts failed transactions, after which a cached row may no longer exist."""
        self._local = _PerThread()
        self._file_number = 0
        self._unwritable: StoreError | None = None
        """Why the store could only be opened for reading."""
        try:
            part_stale_log(self.path, self.lock_folder)
            if not self.path.exists():
                if not create:
                    raise StoreError(f"There is no store {self.path}; check --db.")
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self.path.touch(mode=0o600)
            self._file_number = file_number(self.path)
            if not self.path.is_file():
                raise StoreError(f"The store {self.path} is not a file; give --db a file's path.")
            self._prepare()
            note_pairing(self.path, self.lock_folder)
        except StoreError:
            self.close()
            raise
        except OSError as error:
            raise StoreError(f"Cannot create the store {self.path}: {error.strerror}; choose another --db.") from error
        except sqlite3.Error as error:
            self.close()
            raise self._explained(error) from error

    def _prepare(self) -> None:
        if self._is_current():
            return
        if self._unwritable:
            raise self._unwritable
        from filelock import FileLock

        # Switching to WAL does not wait for other processes, so first openers take turns.
        with FileLock(self.lock_path("schema"), mode=0o600):
            self.path.chmod(0o600)
            self.db.enable_wal()
            with self.transaction():
                migrate(self.db)

    def _is_current(self) -> bool:
        try:
            return is_current(self.connection, self.path)
        except sqlite3.OperationalError as error:
            # Even a reader makes the log's files. Without them the file alone is the store, if no log is left over.
            log = Path(f"{self.path}-wal")
            if _cause(error) not in _NO_ROOM_FOR_LOG or (log.exists() and log.stat().st_size):
                raise
            self.close()
            self._unwritable = self._explained(error)
            return is_current(self.connection, self.path)

    @property
    def is_read_only(self) -> bool:
        return self._unwritable is not None

    def lock_path(self, name: str) -> Path:
        self.lock_folder.mkdir(mode=0o700, exist_ok=True)
        return self.lock_folder / name

    def wait_at_most(self, seconds: float) -> None:
        """Change this thread's patience."""
        self.execute(f"PRAGMA busy_timeout = {round(seconds * 1000)}")

    def check_file(self) -> None:
        """Raises StoreError if the file was deleted, moved or replaced since it was opened."""
        if (number := file_number(self.path)) == self._file_number:
            return
        if connection := self._local.connection:
            with suppress(sqlite3.Error):  # Into the file that we opened, which may only have been moved.
                connection.execute("PRAGMA busy_timeout = 0")
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        with suppress(OSError):
            part_stale_log(self.path, self.lock_folder)
        fate = "replaced by another file" if number else "deleted or moved"
        raise StoreError(f"The store {self.path} was {fate} while open, so nothing more is saved; start lcm-tui again.")

    @property
    def connection(self) -> sqlite3.Connection:
        connection = self._local.connection
        if connection is None:
            self.check_file()
            address = f"{self.path.as_uri()}?{'immutable=1' if self._unwritable else 'mode=rw'}"
            connection = sqlite3.connect(address, timeout=self._patience, isolation_level=None, uri=True)
            self._local.connection = connection
            connection.create_function("unpacked", 1, unpacked, deterministic=True)
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute(f"PRAGMA wal_autocheckpoint = {_LOG_PAGES}")
            connection.execute(f"PRAGMA journal_size_limit = {_LOG_PAGES * 5000}")
        return connection

    @property
    def db(self) -> "Database":
        """Importing sqlite-utils takes as long as all the rest of a command's start, so only migrations do."""
        from sqlite_utils import Database

        return Database(self.connection, execute_plugins=False)

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> sqlite3.Cursor:
        try:
            cursor: sqlite3.Cursor = self.connection.execute(sql, parameters)
        except sqlite3.Error as error:
            raise self._explained(error) from error
        return cursor

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        try:
            return list(self.connection.execute(sql, parameters))
        except sqlite3.Error as error:
            raise self._explained(error) from error

    def value(self, sql: str, parameters: Sequence[object] = ()) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, parameters)
        return rows[0][0] if rows else None

    def transaction(self) -> AbstractContextManager[None]:
        """All or nothing. An inner transaction joins the outer one."""
        return _JOINED if self._is_in_transaction else self._transaction()

    @property
    def moment(self) -> object:
        """Inside a transaction, equal values mean that nothing was written in between. Outside one it is None."""
        local = self._local
        return local.transaction and local.connection and (local.transaction, local.connection.total_changes)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        if self._unwritable:
            raise StoreError(str(self._unwritable))
        self.check_file()
        # A deferred transaction that reads first fails at once, without waiting, if another writer gets in between.
        self.execute("BEGIN IMMEDIATE")
        self._local.transaction = object()
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            self.rollbacks += 1
            self.connection.rollback()
            raise
        finally:
            self._local.transaction = None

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
        if connection := self._local.connection:
            with suppress(StoreError):
                self.check_file()
            self._local.connection = None
            connection.close()

    @property
    def _is_in_transaction(self) -> bool:
        return (connection := self._local.connection) is not None and connection.in_transaction

    def damaged(self, what: str) -> StoreError:
        return StoreError(f"The store {self.path} is damaged: {what} is unreadable; {RESTORE}.")

    def _explained(self, error: sqlite3.Error) -> StoreError:
        cause = _CAUSES.get(_cause(error), f"failed: {error}; run `lcm-tui verify`")
        return StoreError(f"The store {self.path} {cause}.")


def _cause(error: sqlite3.Error) -> str:
    return "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
