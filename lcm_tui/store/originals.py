"""Imported files: their own bytes, in compressed chunks that can be appended to, and where their records went."""

import bz2
import hashlib
import json
import os
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger
from lcm_tui.store.packing import packed_whole, to_json, unpacked

CHUNK = 1 << 23
_SMALL_CHUNK = 1 << 16
_FORMAT_1 = b"BZh"


class Chunk(NamedTuple):
    start: int
    size: int
    sha256: bytes
    data: bytes

    @classmethod
    def of(cls, start: int, data: bytes) -> "Chunk":
        return cls(start, len(data), hashlib.sha256(data).digest(), packed_whole(data))


class Import(NamedTuple):
    ledger: Ledger
    parent: str | None
    path: Path
    records: int
    digest: str
    reading: int


class Placement(NamedTuple):
    key: int
    ledger: Ledger
    steps: dict[int, int]
    """By record number."""


def register(ledger: Ledger, path: Path, fingerprint: str, reading: int, records: int = 0, digest: str = "") -> None:
    """A session that is new here is unfinished."""
    sql = """INSERT INTO imports VALUES (?1, ?2, ?3, ?4, ?5, ?6, 1, 0) ON CONFLICT
        DO UPDATE SET path = ?2, fingerprint = ?3, records = ?4, digest = ?5, reading = ?6"""
    ledger.store.execute(sql, [ledger.key, os.fsencode(path), fingerprint, records, digest, reading])


def finish(ledger: Ledger, *, has_added: bool) -> None:
    sql = """UPDATE imports SET has_grown = has_grown OR (?2 AND NOT is_unfinished), is_unfinished = 0
        WHERE session = ?1 AND (is_unfinished OR (?2 AND NOT has_grown))"""
    ledger.store.execute(sql, [ledger.key, has_added])


def grown(store: Store) -> set[Path]:
    """The files that were stored piece by piece as they grew."""
    return {_path(path) for (path,) in store.rows("SELECT path FROM imports WHERE has_grown")}


def put_bookmark(ledger: Ledger, data: bytes) -> None:
    ledger.store.execute("INSERT OR REPLACE INTO bookmarks VALUES (?, ?)", [ledger.key, packed_whole(data)])


def bookmark(store: Store, path: Path, reading: int, parents: Collection[str] | None) -> tuple[Ledger, bytes] | None:
    """That of the newest session from this path; for a sub-agent's file, below one of `parents`."""
    sql = """SELECT key, id, parent, data FROM imports i JOIN sessions ON key = i.session JOIN bookmarks USING (session)
        WHERE path = ? AND reading = ? ORDER BY key DESC"""
    for key, id, parent, data in store.rows(sql, [os.fsencode(path), reading]):
        if parents is None or parent in parents:
            with suppress(ValueError):
                return Ledger(store, key, id), unpacked(data)
    return None


def session_ids(root: Ledger) -> set[str]:
    """Of all that hold records of its file."""
    sql = "SELECT id FROM sessions WHERE key IN (SELECT session FROM placements WHERE root = ?)"
    return {root.id, *(id for (id,) in root.store.rows(sql, [root.key]))}


def _path(stored: bytes) -> Path:
    """Earlier releases kept a path as it was given."""
    path = Path(os.fsdecode(stored))
    return Path(os.path.realpath(path)) if path.is_absolute() else path


def imports(store: Store, fingerprint: str) -> list[Import]:
    """The imports of files that begin with the same record."""
    sql = """SELECT key, id, parent, path, records, digest, reading FROM imports JOIN sessions ON key = session
        WHERE fingerprint = ? ORDER BY key"""
    return [
        Import(Ledger(store, key, id), parent, _path(path), *rest)
        for key, id, parent, path, *rest in store.rows(sql, [fingerprint])
    ]


def root_of(ledger: Ledger) -> Ledger | None:
    """The session that keeps the file which `ledger` came from: itself, unless it is a branch."""
    sql = """SELECT key, id FROM imports i JOIN sessions ON key = i.session
        WHERE key = ? OR key IN (SELECT root FROM placements WHERE session = ?)"""
    return next((Ledger(ledger.store, *row) for row in ledger.store.rows(sql, [ledger.key] * 2)), None)


def sources(store: Store) -> dict[str, Path]:
    """The path that each session was imported from, oldest first."""
    rows = store.rows(
        "SELECT id, path FROM imports JOIN sessions ON key = session WHERE NOT is_unfinished ORDER BY key"
    )
    return {id: _path(path) for id, path in rows}


def paths(store: Store) -> dict[Path, str]:
    """The newest session imported from each path."""
    return {path: id for id, path in sources(store).items()}


def is_subagent(store: Store, path: Path) -> bool:
    """Whether the file has been imported as the sub-agent of another."""
    sql = "SELECT 1 FROM imports JOIN sessions ON key = session WHERE path = ? AND relation = 'subagent'"
    return bool(store.value(sql, [os.fsencode(path)]))


def size(ledger: Ledger) -> int:
    sql = "SELECT start + size FROM original_chunks WHERE session = ? ORDER BY start DESC LIMIT 1"
    return ledger.store.value(sql, [ledger.key]) or 0


def next_start(ledger: Ledger) -> int:
    """Where the next chunk begins. It replaces a small last one, since single lines compress badly."""
    sql = "SELECT start + size * (size >= ?) FROM original_chunks WHERE session = ? ORDER BY start DESC LIMIT 1"
    return ledger.store.value(sql, [_SMALL_CHUNK, ledger.key]) or 0


def put(ledger: Ledger, chunk: Chunk) -> None:
    ledger.store.execute("INSERT OR REPLACE INTO original_chunks VALUES (?, ?, ?, ?, ?)", [ledger.key, *chunk])


def agrees(ledger: Ledger, file: BinaryIO, since: int = 0) -> bool:
    """Whether a file and the original are the same for as long as both last."""
    sql = "SELECT start, size, sha256 FROM original_chunks WHERE session = ? AND start + size > ? ORDER BY start"
    for start, length, sha256 in ledger.store.rows(sql, [ledger.key, since]):
        file.seek(start)
        if len(data := file.read(length)) < length:
            return _chunk(ledger, start).startswith(data)
        if hashlib.sha256(data).digest() != sha256:
            return False
    return True


def clear(ledger: Ledger) -> None:
    """Make way for a later version of the file that holds all the same records."""
    ledger.store.execute("DELETE FROM original_chunks WHERE session = ?", [ledger.key])


def chunks(ledger: Ledger) -> Iterator[bytes]:
    sql = "SELECT start FROM original_chunks WHERE session = ? ORDER BY start"
    for (start,) in ledger.store.rows(sql, [ledger.key]):
        yield _chunk(ledger, start)


def _chunk(ledger: Ledger, start: int) -> bytes:
    sql = "SELECT data FROM original_chunks WHERE session = ? AND start = ?"
    data = ledger.store.value(sql, [ledger.key, start])
    return _decompressed(ledger, bz2.decompress if data[:3] == _FORMAT_1 else unpacked, data)


def place(root: Ledger, ledger: Ledger, records: Sequence[int], steps: Sequence[int]) -> None:
    """Note that `ledger` holds these records of `root`'s file."""
    gaps = [[after - before for before, after in pairwise([0, *numbers])] for numbers in (records, steps)]
    row = [root.key, ledger.key, zlib.compress(to_json(gaps).encode())]
    root.store.execute("INSERT INTO placements VALUES (NULL, ?, ?, ?)", row)


def placements(root: Ledger, after: int = 0) -> Iterator[Placement]:
    sql = """SELECT p.key, s.key, s.id, data FROM placements p JOIN sessions s ON s.key = p.session
        WHERE root = ? AND p.key > ? ORDER BY p.key"""
    ledgers = {root.key: root}
    for key, session, id, data in root.store.rows(sql, [root.key, after]):
        if session not in ledgers:
            ledgers[session] = Ledger(root.store, session, id)
        records, steps = map(accumulate, json.loads(_decompressed(root, zlib.decompress, data)))
        yield Placement(key, ledgers[session], dict(zip(records, steps, strict=True)))


def _decompressed(ledger: Ledger, decompress: Callable[[bytes], bytes], data: bytes) -> bytes:
    try:
        return decompress(data)
    except (zlib.error, OSError, ValueError, TypeError) as error:
        raise ledger.store.damaged(f"the original of session {ledger.id}") from error
