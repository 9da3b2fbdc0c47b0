"""The corrections that the person dismissed, and the fixes that they let us write."""

import os
from typing import NamedTuple

from lcm_tui.store.database import Store


class Applied(NamedTuple):
    file: str
    line: str
    """Its digest. The words are in the file, and the fix ends when they are taken out of it."""
    marks: list[str]
    """Digests by which the same complaint is known again."""
    time: float


def dismiss(store: Store, key: str) -> None:
    store.execute("INSERT OR IGNORE INTO dismissed VALUES (?)", [key])


def dismissed(store: Store) -> set[str]:
    return {key for (key,) in store.rows("SELECT key FROM dismissed")}


def add_fix(store: Store, fix: Applied) -> None:
    values = [os.fsencode(fix.file), fix.line, " ".join(fix.marks), fix.time]
    store.execute("INSERT OR REPLACE INTO fixes VALUES (?, ?, ?, ?)", values)


def fixes(store: Store) -> list[Applied]:
    rows = store.rows("SELECT file, line, marks, time FROM fixes ORDER BY time")
    return [Applied(os.fsdecode(file), line, marks.split(), time) for file, line, marks, time in rows]
