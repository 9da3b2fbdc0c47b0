"""The content of large files, in compressed chunks under its hash. `file` events say what it is."""

import base64
import hashlib
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypedDict

from lcm_tui.core.errors import StoreError
from lcm_tui.core.events import Event, EventData
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import END, Ledger

RECORD = "file_chunk"
_CHUNK = 256 * 1024
_REFERRED_TO = """SELECT DISTINCT json_extract(data, '$.sha256'), json_extract(data, '$.id')
    FROM events INDEXED BY marks
    WHERE kind NOT IN ('message', 'call') AND kind = 'file' AND json_extract(data, '$.stored')"""


@dataclass(frozen=True, slots=True)
class FileVersion:
    """A `file` event: a file as the agent found it at one step."""

    id: str
    path: str
    """Relative to the session's folder."""
    size: int
    sha256: str
    stored: bool
    """False if it was too large or held our API key, so that only its path and hash are kept."""
    kind: str
    outline: str
    modified: int
    """The file's time of last change, in nanoseconds."""
    step: int = 0

    @classmethod
    def of(cls, event: Event) -> "FileVersion":
        data = event.data
        about = (data["size"], data["sha256"], data["stored"], data["format"], data["outline"], data["modified"])
        return cls(data["id"], data["path"], *about, event.step)

    @property
    def event_data(self) -> EventData:
        return {
            "id": self.id,
            "path": self.path,
            "size": self.size,
            "sha256": self.sha256,
            "stored": self.stored,
            "outline": self.outline,
            "modified": self.modified,
            "format": self.kind,
        }


def versions(ledger: Ledger, step: int = END) -> list[FileVersion]:
    """Oldest first."""
    return [FileVersion.of(event) for event in ledger.find_events("file", last=step)]


def put(store: Store, sha256: str, content: bytes) -> None:
    if store.value("SELECT 1 FROM file_chunks WHERE sha256 = ?", [sha256]):
        return
    with store.transaction():
        for number, start in enumerate(range(0, len(content), _CHUNK)):
            _put_chunk(store, sha256, number, zlib.compress(content[start : start + _CHUNK], 1))


def read(store: Store, sha256: str, offset: int, count: int) -> bytes:
    first, last = offset // _CHUNK, (offset + count) // _CHUNK
    data = b"".join(_chunks(store, sha256, first, last))
    return data[offset - first * _CHUNK :][:count]


def _chunks(store: Store, sha256: str, first: int = 0, last: int = END) -> Iterator[bytes]:
    sql = "SELECT data FROM file_chunks WHERE sha256 = ? AND number BETWEEN ? AND ? ORDER BY number"
    for (data,) in store.rows(sql, [sha256, first, last]):
        try:
            yield zlib.decompress(data)
        except zlib.error as error:
            raise StoreError(f"A file in the store {store.path} is damaged; restore a backup.") from error


def _put_chunk(store: Store, sha256: str, number: int, data: bytes) -> None:
    store.execute("INSERT OR IGNORE INTO file_chunks VALUES (?, ?, ?)", [sha256, number, data])


def forget_unused(store: Store) -> None:
    kept = f"WITH kept (sha256, id) AS ({_REFERRED_TO})"
    store.execute(f"{kept} DELETE FROM file_chunks WHERE sha256 NOT IN (SELECT sha256 FROM kept)")


def problems(store: Store) -> list[str]:
    return [
        f"The content of {id} is missing or damaged."
        for sha256, id in store.rows(_REFERRED_TO)
        if not _is_intact(store, sha256)
    ]


def _is_intact(store: Store, sha256: str) -> bool:
    try:
        return hashlib.sha256(b"".join(_chunks(store, sha256))).hexdigest() == sha256
    except StoreError:
        return False


class ChunkRecord(TypedDict):
    """A piece of a stored file in an export."""

    type: str
    sha256: str
    number: int
    data: str
    """Base64."""


def export_records(ledger: Ledger) -> Iterator[ChunkRecord]:
    sql = "SELECT number, data FROM file_chunks WHERE sha256 = ? ORDER BY number"
    for sha256 in dict.fromkeys(version.sha256 for version in versions(ledger)):
        for number, data in ledger.store.rows(sql, [sha256]):
            yield {"type": RECORD, "sha256": sha256, "number": number, "data": base64.b64encode(data).decode()}


def restore_record(store: Store, record: ChunkRecord) -> None:
    _put_chunk(store, record["sha256"], int(record["number"]), base64.b64decode(record["data"], validate=True))
