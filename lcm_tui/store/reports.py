"""What reports keep in SQLite: the cache of facts, and the tables of `--sqlite`."""

import os
import sqlite3
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from lcm_tui.core.errors import StoreError
from lcm_tui.core.strings import sendable
from lcm_tui.store.database import Store
from lcm_tui.store.foreign import MAGIC


class Cached(NamedTuple):
    stamp: str
    """What the facts were worked out from. With another stamp they are out of date."""
    data: bytes
    calls: bytes


def get(store: Store, source: str) -> Cached | None:
    rows = store.rows("SELECT stamp, data, calls FROM facts WHERE source = ?", [os.fsencode(source)])
    return Cached(*rows[0]) if rows else None


def put(store: Store, rows: Iterable[tuple[str, Cached]]) -> None:
    with store.transaction():
        for source, cached in rows:
            store.execute("INSERT OR REPLACE INTO facts VALUES (?, ?, ?, ?)", [os.fsencode(source), *cached])


def sources(store: Store) -> list[str]:
    return [os.fsdecode(source) for (source,) in store.rows("SELECT source FROM facts")]


def drop(store: Store, gone: Collection[str]) -> None:
    if gone:
        with store.transaction():
            for source in gone:
                store.execute("DELETE FROM facts WHERE source = ?", [os.fsencode(source)])


def clear(store: Store) -> None:
    """All of it, since a forgotten session's words can be in the facts of any copy of its file."""
    store.execute("DELETE FROM facts")


# A new SQLite file of plain tables, for sqlite-utils, Datasette and the like.

APPLICATION_ID = 0x4C434D52  # "LCMR"


class ReportTable(NamedTuple):
    name: str
    columns: Mapping[str, type]
    rows: Iterable[Mapping[str, object]]


def write(path: Path, parent: ReportTable, children: Sequence[ReportTable]) -> None:
    """The first column of `parent` is its key, and each of `children` refers to it by a column of the same name."""
    from sqlite_utils import Database

    key = next(iter(parent.columns))
    try:
        db = Database(sqlite3.connect(path), execute_plugins=False)
        try:
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute("PRAGMA synchronous = OFF")
            db.table(parent.name).create(dict(parent.columns), pk=key)
            for child in children:
                db.table(child.name).create(dict(child.columns), foreign_keys=[(key, parent.name, key)])
                db.table(child.name).create_index([key])
            for table in (parent, *children):
                rows = ({name: _storable(row[name]) for name in table.columns} for row in table.rows)
                db.table(table.name).insert_all(rows)
        finally:
            db.close()
    except sqlite3.Error as error:
        raise StoreError(f"Cannot write the tables: {error}.") from error


def _storable(value: object) -> object:
    """A log can hold half an emoji, which SQLite's text cannot."""
    return sendable(value) if isinstance(value, str) else value


def is_another_database(path: Path) -> bool:
    """Whether the file is an SQLite database that no report wrote, such as the store."""
    with path.open("rb") as file:
        header = file.read(72)
    return header.startswith(MAGIC) and int.from_bytes(header[68:]) != APPLICATION_ID
