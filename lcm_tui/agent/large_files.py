"""Files that are too large for the prompt: taken in, and read back a page at a time."""

import codecs
import hashlib
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from lcm_tui.core.errors import BadInput, NotFound
from lcm_tui.core.ids import make_id
from lcm_tui.core.strings import counted, one_line
from lcm_tui.core.tokens import text_tokens
from lcm_tui.engine.session import Session
from lcm_tui.llm.credentials import holds_secret, redact
from lcm_tui.store import catalog, files, foreign
from lcm_tui.store.files import FileVersion
from lcm_tui.store.ledger import Ledger
from lcm_tui.text.outlines import Outline, outline
from lcm_tui.text.outlines.lines import listed

LARGEST_STORED = 32 * 1024 * 1024
_LARGEST_OUTLINE = 1500
_HEAD = 8192


def shelve(session: Session, path: Path, shown: str, budget: int) -> str:
    """Record the file in the ledger, and return what the model is told of it, in well under `budget` tokens."""
    try:
        version, content = _examine(path, shown, min(_LARGEST_OUTLINE, budget // 2))
    except OSError as error:
        raise BadInput(f"Cannot read {shown}: {error.strerror}.") from error
    earlier = [known for known in files.versions(session.ledger) if known.path == shown]
    with session.store.transaction():
        if content is not None:
            files.put(session.store, version.sha256, content)
        session.record("file", **version.event_data)
    remark = f" It has changed since it was {earlier[-1].id}." if earlier and earlier[-1].id != version.id else ""
    hint = "" if version.kind in ("binary", "sqlite") else " Page through it with lcm_describe."
    return f"[{heading(version)}{remark}{hint}]\n{version.outline}"


def heading(version: FileVersion) -> str:
    kept = "stored whole" if version.stored else "of which only the path and hash are kept"
    return f"{version.id} is {version.path}: {counted(version.size, 'byte')}, {kept}."


def _examine(path: Path, shown: str, budget: int) -> tuple[FileVersion, bytes | None]:
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        content = file.read(LARGEST_STORED) if status.st_size <= LARGEST_STORED else None
        source = file if content is None else io.BytesIO(content)
        sha256, size = hashlib.file_digest(source, "sha256").hexdigest(), source.seek(0, os.SEEK_END)
        kind, text = _outline(source, path, budget)
    if content and holds_secret(content):
        content = None
    id, is_stored = make_id("file", shown, sha256), content is not None
    return FileVersion(id, shown, size, sha256, is_stored, kind, redact(text), status.st_mtime_ns), content


def _outline(source: BinaryIO, path: Path, budget: int) -> Outline:
    source.seek(0)
    head = source.read(_HEAD)
    if head.startswith(foreign.MAGIC):
        return Outline("sqlite", _outline_database(path, budget))
    if b"\0" in head:
        return Outline(
            "binary",
            f"Not UTF-8 text: it has NUL bytes, as binary and UTF-16 files do. It begins {head[:16].hex(' ')}.",
        )
    source.seek(0)
    with io.TextIOWrapper(source, encoding="utf-8-sig", errors="replace") as stream:
        return outline(stream, path.name, budget)


def _outline_database(path: Path, budget: int) -> str:
    try:
        tables = foreign.tables(path)
    except BadInput as error:
        return str(error)
    lines = []
    for table in tables:
        size = table.kind if table.rows is None else counted(table.rows, "row")
        lines.append(one_line(f"{table.name} ({size}): {', '.join(table.columns)}", 600))
    return "\n".join([f"SQLite database: {counted(len(tables), 'table')}.", *listed(lines, budget - 20, "tables")])


# Reads a large file back by its id, a page at a time.

_FRAME_TOKENS = 200
_MOST_BYTES_PER_TOKEN = 4
_LONGEST_CHARACTER = 4


def describe_file(ledgers: Sequence[Ledger], id: str, offset: int, budget: int) -> str:
    """A line on the file, then its text from byte `offset`, in at most `budget` tokens. The pages join exactly."""
    ledger, version = _find(ledgers, id)
    if not 0 <= offset <= version.size:
        raise BadInput(f"The offset must be between 0 and {version.size}, the size of {version.id}.")
    path = Path(catalog.info(ledger).folder, version.path)
    change = _change(path, version)
    if change and not version.stored:
        advice = "Its content was not kept; call read_file for the file as it is now."
        return f"[{heading(version)} {change} {advice}]\n{version.outline}"
    about = f"{heading(version)} {change} This is the stored version." if change else heading(version)
    if version.kind in ("binary", "sqlite"):
        return f"[{about}]\n{version.outline}"
    room = max(budget // 2, budget - _FRAME_TOKENS)
    count = room * _MOST_BYTES_PER_TOKEN + _LONGEST_CHARACTER
    data = files.read(ledger.store, version.sha256, offset, count) if version.stored else _read(path, offset, count)
    text, length = _page(data, room, is_last=offset + len(data) >= version.size)
    end = offset + length
    onward = f"Next: offset {end}." if end < version.size else "This is the end."
    return f"[{about} Bytes {offset} to {end}. {onward}]\n{text}"


def _find(ledgers: Sequence[Ledger], prefix: str) -> tuple[Ledger, FileVersion]:
    for ledger in ledgers:
        found = {version.id: version for version in files.versions(ledger) if version.id.startswith(prefix)}
        if len(found) > 1:
            raise BadInput(f"More than one file's id starts with {prefix!r}; give more of it.")
        if found:
            return ledger, found.popitem()[1]
    raise NotFound(f"No file in this session has the id {one_line(prefix, 60)!r}.")


def _change(path: Path, version: FileVersion) -> str:
    """How the file on disk differs from the version. It is hashed again only if its time has changed."""
    try:
        status = path.stat()
        if status.st_size == version.size and path.is_file():
            if status.st_mtime_ns == version.modified:
                return ""
            with path.open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() == version.sha256:
                    return ""
    except OSError:
        return "The file on disk is gone."
    return "The file on disk has changed since."


def _read(path: Path, offset: int, count: int) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(count)
    except OSError as error:
        raise BadInput(f"Cannot read {path.name}: {error.strerror}.") from error


def _page(data: bytes, budget: int, *, is_last: bool) -> tuple[str, int]:
    """The longest start of `data` that fits and ends between characters, and its length in bytes."""
    while True:
        text, length = codecs.utf_8_decode(data, "replace", is_last)
        if (tokens := text_tokens(text)) <= budget or len(data) <= _LONGEST_CHARACTER:
            return text, length
        data, is_last = data[: max(_LONGEST_CHARACTER, int(len(data) * budget / tokens * 0.98))], False
