"""Imported files: their own bytes, in compressed chunks that can be appended to, and where their records went."""

import bz2
import hashlib
import json
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

from lcm_tui.store.compression import packed_whole, unpacked
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger
from lcm_tui.store.packing import to_json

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
    row = [ledger.key, os.fsencode(path), fingerprint, records, digest, reading]
    ledger.store.execute("INSERT OR REPLACE INTO imports VALUES (?, ?, ?, ?, ?, ?)", row)


def imports(store: Store, fingerprint: str) -> list[Import]:
    """The imports of files that begin with the same record."""
    sql = """SELECT key, id, parent, path, records, digest, reading FROM imports JOIN sessions ON key = session
        WHERE fingerprint = ? ORDER BY key"""
    return [
        Import(Ledger(store, key, id), parent, Path(os.fsdecode(path)), *rest)
        for key, id, parent, path, *rest in store.rows(sql, [fingerprint])
    ]


def root_of(ledger: Ledger) -> Ledger | None:
    """The session that keeps the file which `ledger` came from: itself, unless it is a branch."""
    sql = """SELECT key, id FROM imports i JOIN sessions ON key = i.session
        WHERE key = ? OR key IN (SELECT root FROM placements WHERE session = ?)"""
    return next((Ledger(ledger.store, *row) for row in ledger.store.rows(sql, [ledger.key] * 2)), None)


def sources(store: Store) -> dict[str, Path]:
    """The path that each session was imported from, oldest first."""
    rows = store.rows("SELECT id, path FROM imports JOIN sessions ON key = session ORDER BY key")
    return {id: Path(os.fsdecode(path)) for id, path in rows}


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


def agrees(ledger: Ledger, file: BinaryIO) -> bool:
    """Whether a file and the original are the same for as long as both last."""
    sql = "SELECT start, size, sha256 FROM original_chunks WHERE session = ? ORDER BY start"
    file.seek(0)
    for start, length, sha256 in ledger.store.rows(sql, [ledger.key]):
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
