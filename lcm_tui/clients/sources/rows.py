"""What a program's database has to offer for its sessions to be read like files."""

import json
from collections.abc import Callable, Iterator
from typing import NamedTuple

from lcm_tui.clients.client import Part
from lcm_tui.clients.sources.records import Record, parsed
from lcm_tui.dialects.fields import as_time
from lcm_tui.store.foreign import Snapshot

SETTLING_SECONDS = 1.0
"""Rows that belong together may be written one by one, so the newest can be held back for this long."""


class Listed(NamedTuple):
    id: str
    size: int
    """In rows."""
    modified: float
    title: str = ""
    folder: str = ""


class Database(NamedTuple):
    recognizes: Callable[[set[str]], bool]
    """By the names of the tables."""
    sessions: Callable[[Snapshot], list[Listed]]
    """Without those of sub-agents."""
    children: Callable[[Snapshot, str], list[tuple[str, str]]]
    """The id and title of each of a session's sub-agents."""
    version: Callable[[Snapshot, str], tuple[int, float] | None]
    """A session's number of rows and the time of its last change, or None if there is no such session."""
    read: Callable[[Snapshot, str], Iterator[bytes]]
    """The session as JSON Lines or as a document."""


DATABASE = Part[Database]("database")


def stored_json(text: object) -> Record:
    """A column that holds a JSON object; empty if it holds anything else."""
    value = parsed(text.encode() if isinstance(text, str) else b"", "a row")
    return value if isinstance(value, dict) else {}


def dumped(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), default=str).encode()


def seconds(value: object) -> float:
    """A column that holds a time; 0 if it holds anything else, as SQLite lets any column do."""
    return as_time(value) or 0
