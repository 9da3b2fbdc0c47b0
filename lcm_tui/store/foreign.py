"""A look into a SQLite file that is not ours. Nothing is written to it or beside it."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from lcm_tui.core.errors import BadInput

MAGIC = b"SQLite format 3\0"


class Table(NamedTuple):
    name: str
    kind: str
    """`table`, `view` or `virtual table`."""
    columns: list[str]
    rows: int | None
    """None where counting would run the file's own queries or modules."""


def tables(path: Path) -> list[Table]:
    # Even a read-only connection creates a write-ahead log's files, unless it takes the database as immutable.
    is_in_use = path.with_name(path.name + "-wal").exists()
    uri = f"{path.resolve().as_uri()}?{'mode=ro' if is_in_use else 'immutable=1'}"
    try:
        with closing(sqlite3.connect(uri, uri=True, timeout=2)) as connection:
            connection.text_factory = lambda data: data.decode(errors="replace")
            connection.execute("PRAGMA trusted_schema = OFF")
            sql = """SELECT name, iif(type = 'table' AND NOT rootpage, 'virtual table', type) FROM sqlite_master
                WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"""
            return [_table(connection, name, kind) for name, kind in connection.execute(sql).fetchall()]
    except sqlite3.Error as error:
        raise BadInput(f"It is a SQLite database that cannot be read: {error}.") from error


def _table(connection: sqlite3.Connection, name: str, kind: str) -> Table:
    try:
        found = connection.execute("SELECT name, type, pk FROM pragma_table_info(?)", [name]).fetchall()
    except sqlite3.OperationalError:  # A module that we lack, or a view of a dropped table.
        return Table(name, kind, [], None)
    links = dict(connection.execute('SELECT "from", "table" FROM pragma_foreign_key_list(?)', [name]))
    columns = [
        " ".join(filter(None, [column, type, "key" if is_key else "", f"→ {links[column]}" if column in links else ""]))
        for column, type, is_key in found
    ]
    quoted = name.replace('"', '""')
    rows = connection.execute(f'SELECT count(*) FROM "{quoted}"').fetchone()[0] if kind == "table" else None
    return Table(name, kind, columns, rows)
