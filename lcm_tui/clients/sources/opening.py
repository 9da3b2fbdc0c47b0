"""The bytes of a session, wherever they are: in a file, in a compressed file or in another program's database."""

import fnmatch
import io
import os
import stat
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast
from urllib.parse import quote, unquote

from lcm_tui.clients import CLIENTS, parts
from lcm_tui.clients.sources.records import (
    DATABASE,
    MAX_FILE,
    SETTLING_SECONDS,
    Database,
    OverLimit,
    SessionRow,
    Unreadable,
)
from lcm_tui.core.errors import BadInput, NotFound
from lcm_tui.core.strings import one_line, sendable
from lcm_tui.store import foreign

_ZSTANDARD = b"\x28\xb5\x2f\xfd"
_ARCHIVES = (b"\x1f\x8b", b"PK\x03\x04")
"""How gzip and zip files begin."""
_PACKED_PIECE = 2048
"""Small, since one byte can unpack to 32,000."""
_BUFFER = 1 << 18
_MOST_IN_MEMORY = 64 << 20


class Member(NamedTuple):
    """A session in a database. It has a path of its own: the database's, then `#` and its id."""

    file: Path
    id: str

    @property
    def path(self) -> Path:
        return self.file.with_name(f"{self.file.name}#{quote(self.id, safe='')}")


class Contents(NamedTuple):
    agent: str
    sessions: list[SessionRow]
    """Newest first."""


def member_at(path: Path) -> Member | None:
    """A file that really has such a name comes first."""
    name, _, id = path.name.rpartition("#")
    if name and id and not path.exists() and (file := path.parent / name).is_file():
        return Member(file, sendable(unquote(id)))
    return None


def _only_member(file: Path) -> Member:
    """The session that a database's own path stands for."""
    agent, sessions = _contents(file)
    if not sessions:
        raise Unreadable(f"it is a database of {agent} that has no sessions yet")
    newest = Member(file, sessions[0].id)
    if len(sessions) > 1:
        raise BadInput(
            f"{one_line(file.name, 100)} holds {len(sessions):,} sessions of {agent}. Name one, such as the newest, "
            f"{one_line(str(newest.path), 300)}; or run `lcm-tui import` on the database to store them all."
        )
    return newest


def sessions_in(database: Path) -> Contents:
    with _explained(database):
        return _contents(database)


def _contents(file: Path) -> Contents:
    with _reading(file) as (agent, schema, db):
        return Contents(agent, sorted(schema.sessions(db), key=lambda listed: -listed.modified))


def children(path: Path) -> list[tuple[Member, str]]:
    """The sessions of the sub-agents of the one at `path`, with their titles. None unless it is in a database."""
    with _explained(path):
        if not (member := _member(path) if path.is_file() else member_at(path)):
            return []
        with _reading(member.file) as (_, schema, db):
            found = schema.children(db, member.id)
    return [(Member(member.file, id), title) for id, title in found if id != member.id]


def _version(schema: Database, db: foreign.Snapshot, member: Member) -> tuple[int, float]:
    if (found := schema.version(db, member.id)) is None:
        raise NotFound(f"{one_line(str(member.file), 300)} has no session {one_line(member.id, 80)!r}.")
    return found


@contextmanager
def _reading(file: Path) -> Iterator[tuple[str, Database, foreign.Snapshot]]:
    with foreign.snapshot(file) as db:
        tables = db.tables()
        for client, schema in parts(DATABASE).items():
            if schema.recognizes(tables):
                yield client.title, schema, db
                return
        raise Unreadable("it is a SQLite database of an unknown format")


class Stamp(NamedTuple):
    """It differs whenever the session's bytes may. For a session in a database, `size` counts rows."""

    identity: int
    size: int
    modified: float
    settling: bool = False
    """Whether a database was written to so lately that its last rows may be held back."""


def real_path(path: Path | str) -> Path:
    """The one name of a session, by whatever links it was reached."""
    path = Path(path).expanduser()
    with suppress(OSError):
        if member := member_at(path):
            return Member(Path(os.path.realpath(member.file)), member.id).path
    return Path(os.path.realpath(path))


def files_below(folder: Path, pattern: str) -> list[Path]:
    """At any depth. A folder that cannot be read is among them, so that opening it says why."""
    found: list[Path] = []

    def note(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            found.append(Path(error.filename))

    for inner, _, names in os.walk(folder, onerror=note):
        found += [Path(inner, name) for name in fnmatch.filter(names, pattern)]
    return sorted(found)


def stamp_of(path: Path) -> Stamp:
    with _explained(path):
        if member := _member(path):
            with _reading(member.file) as (_, schema, db):
                size, modified = _version(schema, db, member)
            return Stamp(0, size, modified, abs(time.time() - modified) < 2 * SETTLING_SECONDS)
        status = path.stat()
        return Stamp(status.st_ino, status.st_size, status.st_mtime)


@contextmanager
def opened(path: Path, most: int | None = None) -> Iterator[BinaryIO]:
    """JSON Lines or a JSON document, or only its first `most` bytes. Every way in which it is unfit is one line."""
    with _explained(path):
        if member := _member(path):
            with _reading(member.file) as (_, schema, db):
                _version(schema, db, member)
                spool = _spooled(schema.read(db, member.id), most)
            with spool:
                yield spool
            return
        with path.open("rb", _BUFFER if most is None else -1) as file:
            if os.fstat(file.fileno()).st_size > MAX_FILE:
                raise _too_large()
            magic = file.read(len(_ZSTANDARD))
            file.seek(0)
            if magic.startswith(_ARCHIVES):
                raise Unreadable("it is compressed; unpack it first")
            if magic == _ZSTANDARD:
                with _spooled(_unpacked(file), most) as spool:
                    yield spool
            else:
                yield file if most is None else io.BytesIO(file.read(most))


def is_database(path: Path) -> bool:
    """Whether the path names a whole database, rather than a file of one session or one session in a database."""
    with _explained(path):
        return not member_at(path) and _is_database(path)


def _member(path: Path) -> Member | None:
    return member_at(path) or (_only_member(path) if _is_database(path) else None)


def _is_database(path: Path) -> bool:
    if not stat.S_ISREG(mode := path.stat().st_mode):
        if stat.S_ISDIR(mode):
            os.scandir(path).close()
        raise Unreadable("it is a folder" if stat.S_ISDIR(mode) else "it is not a regular file")
    with path.open("rb") as file:
        return file.read(len(foreign.MAGIC)) == foreign.MAGIC


def _unpacked(file: BinaryIO) -> Iterator[bytes]:
    import zstandard

    decompressor, data = zstandard.ZstdDecompressor(), b""
    frame = decompressor.decompressobj()
    try:
        while data := data or file.read(_PACKED_PIECE):
            frame = decompressor.decompressobj() if frame.eof else frame
            yield frame.decompress(data)
            data = frame.unused_data
    except zstandard.ZstdError:
        raise Unreadable("it is compressed, and damaged") from None
    if not frame.eof:
        raise Unreadable("it is compressed, and cut off")


def _spooled(pieces: Iterable[bytes], most: int | None) -> BinaryIO:
    spool = tempfile.SpooledTemporaryFile(_MOST_IN_MEMORY)  # noqa: SIM115 (the caller closes it)
    try:
        for piece in pieces:
            spool.write(piece)
            if most is not None and spool.tell() >= most:
                spool.truncate(most)
                break
            if spool.tell() > MAX_FILE:
                raise _too_large()
    except BaseException:
        spool.close()
        raise
    spool.seek(0)
    return cast(BinaryIO, spool)


def _too_large() -> OverLimit:
    return OverLimit(f"it is larger than the limit of {MAX_FILE >> 30} GB")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    name = one_line(str(path), 300)
    try:
        yield
    except FileNotFoundError:
        raise NotFound(f"There is no file {name}; check the path.") from None
    except OSError as error:
        raise BadInput(f"Cannot read {name}: {error.strerror}.") from error
    except foreign.Unusable as error:
        raise BadInput(f"Cannot read {name}. {error}") from error
    except Unreadable as error:
        formats = ", ".join(client.title for client in CLIENTS)
        raise Unreadable(f"{name} is not a transcript: {error}. lcm-tui reads {formats} and its own export.") from None
    except OverLimit as error:
        raise OverLimit(f"Cannot import {name}: {error}; split the file or remove that part.") from None
