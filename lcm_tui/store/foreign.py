"""A look into a SQLite file that is not ours. It is only ever read, also while its own program writes to it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from lcm_tui.core.errors import BadInput
from lcm_tui.core.strings import one_line

MAGIC = b"SQLite format 3\0"


class ForeignTable(NamedTuple):
    name: str
    kind: str
    """`table`, `view` or `virtual table`."""
    columns: list[str]
    rows: int | None
    """None where counting would run the file's own queries or modules."""


class Unusable(BadInput):
    """The database cannot be read, at least not now."""


class Snapshot:
    """The database as it was at the first read."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection = connection
        self.path = path

    def rows(self, sql: str, *parameters: object) -> Iterator[Any]:
        return self._connection.execute(sql, parameters)

    def tables(self) -> set[str]:
        """Without views and virtual tables, which would run the file's own queries."""
        return {name for (name,) in self.rows("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage")}

    def columns(self, table: str) -> set[str]:
        return {name for (name,) in self.rows("SELECT name FROM pragma_table_info(?)", table)}


@contextmanager
def snapshot(path: Path) -> Iterator[Snapshot]:
    with _connected(path) as connection:
        yield Snapshot(connection, path)


def tables(path: Path) -> list[ForeignTable]:
    with _connected(path) as connection:
        sql = """SELECT name, iif(type = 'table' AND NOT rootpage, 'virtual table', type) FROM sqlite_master
            WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"""
        return [_table(connection, name, kind) for name, kind in connection.execute(sql).fetchall()]


@contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    # Even a read-only connection creates a write-ahead log's files, unless it takes the database as immutable.
    path = path.resolve()
    before = _written(path)
    is_in_use = any(path.with_name(path.name + suffix).exists() for suffix in ("-wal", "-journal"))
    uri = f"{path.as_uri()}?{'mode=ro' if is_in_use else 'immutable=1'}"
    try:
        with closing(sqlite3.connect(uri, uri=True, timeout=2, isolation_level=None)) as connection:
            connection.text_factory = lambda data: data.decode(errors="replace")
            connection.execute("PRAGMA trusted_schema = OFF")
            connection.execute("BEGIN")
            yield connection
    except (sqlite3.Error, UnicodeDecodeError) as error:
        raise Unusable(f"It is a SQLite database that cannot be read: {one_line(str(error))}.") from error
    if not is_in_use and _written(path) != before:
        raise Unusable("Its program began to write to it while it was being read; try again.")


def _written(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _table(connection: sqlite3.Connection, name: str, kind: str) -> ForeignTable:
    try:
        found = connection.execute("SELECT name, type, pk FROM pragma_table_info(?)", [name]).fetchall()
    except sqlite3.OperationalError:  # A module that we lack, or a view of a dropped table.
        return ForeignTable(name, kind, [], None)
    links = dict(connection.execute('SELECT "from", "table" FROM pragma_foreign_key_list(?)', [name]))
    columns = [
        " ".join(filter(None, [column, type, "key" if is_key else "", f"→ {links[column]}" if column in links else ""]))
        for column, type, is_key in found
    ]
    quoted = name.replace('"', '""')
    rows = connection.execute(f'SELECT count(*) FROM "{quoted}"').fetchone()[0] if kind == "table" else None
    return ForeignTable(name, kind, columns, rows)
