"""The corrections that the person dismissed, and the fixes that they let us write."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lcm_tui.core.ids import digest
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger

RECORD = "dismissal"
_LARGEST_FILE = 1 << 20
_STRING = re.compile(r'"([^"\\]*)"')


class Applied(NamedTuple):
    file: str
    line: str
    """Its digest. The words are in the file, and the fix ends when they are taken out of it."""
    signatures: list[str]
    """Digests by which the same complaint is known again."""
    time: float


def dismiss(ledger: Ledger, key: str) -> None:
    ledger.store.execute("INSERT OR IGNORE INTO dismissed VALUES (?, ?)", [ledger.key, key])


def restore(store: Store, key: str) -> None:
    store.execute("DELETE FROM dismissed WHERE key = ?", [key])


def export_records(ledger: Ledger) -> Iterator[dict[str, object]]:
    rows = ledger.store.rows("SELECT key FROM dismissed WHERE session = ?", [ledger.key])
    return ({"type": RECORD, "key": key} for (key,) in rows)


def dismissed(store: Store) -> set[str]:
    return {key for (key,) in store.rows("SELECT key FROM dismissed")}


def add_fix(store: Store, fix: Applied) -> None:
    values = [os.fsencode(fix.file), fix.line, " ".join(fix.signatures), fix.time]
    store.execute("INSERT OR REPLACE INTO fixes VALUES (?, ?, ?, ?)", values)


def fixes(store: Store) -> list[Applied]:
    rows = store.rows("SELECT file, line, signatures, time FROM fixes ORDER BY time")
    return [Applied(os.fsdecode(file), line, signatures.split(), time) for file, line, signatures, time in rows]


def forget_undone(store: Store) -> None:
    """A fix belongs to its file and to no session. While its line is there, the row says less than the file does."""
    for fix in fixes(store):
        if not line_of(fix):
            store.execute("DELETE FROM fixes WHERE file = ? AND line = ?", [os.fsencode(fix.file), fix.line])


def line_of(fix: Applied) -> str:
    """Empty if the person has taken it out again."""
    text = text_of(Path(fix.file))
    return next((each for each in [*text.splitlines(), *_STRING.findall(text)] if digest(each) == fix.line), "")


def text_of(path: Path) -> str:
    with suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size < _LARGEST_FILE:
            return path.read_text("utf-8-sig", "replace")
    return ""
