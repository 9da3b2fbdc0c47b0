"""A session's records: JSON Lines, read on from where the last reading stopped, one JSON document, or database rows."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, BinaryIO, NamedTuple, TypedDict

import msgspec
from msgspec import Struct

from lcm_tui.clients.client import Feature
from lcm_tui.core.errors import BadInput
from lcm_tui.core.messages import MAX_NESTING
from lcm_tui.dialects.fields import DECODER, Json, as_dict, as_list, as_time, is_too_deep
from lcm_tui.store.foreign import Snapshot

MAX_FILE = 2 << 30
MAX_RECORD = 64 << 20
Record = Json

_BLANK = codecs.BOM_UTF8 + b" \t\r\n"
_NEWLINE = ord("\n")
_SHORT_LINE = 1 << 20
_LISTS = ("messages", "history", "steps")
_OPENS_LIST = re.compile(rb'\A\W{0,8}\[|"(?:messages|history|steps)"\s*:\s*\[')
_VISIBLE = re.compile(r"\S")


class Unreadable(BadInput):
    """The file is no transcript. The message gives the cause alone."""


class OverLimit(BadInput):
    """The file is past a stated limit. The message gives the cause alone."""


def parsed(line: bytes, where: str) -> object:
    try:
        value = DECODER.decode(line.removeprefix(codecs.BOM_UTF8).decode())
    except ValueError:
        return None
    except RecursionError:
        raise _too_deep(where) from None
    if is_too_deep(value):
        raise _too_deep(where)
    return value


def _too_deep(where: str) -> OverLimit:
    return OverLimit(f"{where} is nested deeper than the limit of {MAX_NESTING} levels")


def only(names: str, **inner: object) -> Any:
    """A type for `Lines.decode_as`: an object of which only these fields are built, or a text or a list."""
    fields = TypedDict("fields", dict.fromkeys(names.split(), Any) | inner, total=False)  # type: ignore[misc]
    return fields | str | list[Any] | None


class Lines:
    """A position in a JSON Lines file."""

    def __init__(self, offset: int = 0, number: int = 1) -> None:
        self.offset, self.number = offset, number
        self.start, self.last = offset, number - 1
        """The offset and the number of the record that was read last."""
        self.seen = offset
        """How far the file was read: beyond `offset` while its last line is half written."""
        self.decode_as(Record)

    def decode_as(self, fields: object) -> None:
        self._decode = msgspec.json.Decoder(fields).decode

    def read(self, file: BinaryIO) -> Iterator[tuple[int, Record | None]]:
        """Each further line's number and record, or None if it is damaged. A half-written line is left unread."""
        file.seek(self.offset)
        while line := file.readline(MAX_RECORD + 1):
            number, size, ended = self.number, len(line), line[-1] == _NEWLINE
            if size > MAX_RECORD:
                raise OverLimit(f"line {number:,} is longer than the limit of {MAX_RECORD >> 20} MB")
            self.seen = self.offset + size
            record = self._record(line)
            blank = record is None and not line.strip(_BLANK)
            if not (ended or blank or record is not None):
                return
            start, self.offset, self.number = self.offset, self.seen, number + ended
            if not blank:
                self.start, self.last = start, number
                yield number, record

    def _record(self, line: bytes) -> Record | None:
        try:
            value = self._decode(line)
        except (msgspec.MsgspecError, ValueError, RecursionError):
            value = parsed(line, f"line {self.number}")  # It also takes half an emoji, which JavaScript writes.
        else:
            if is_too_deep(value):
                raise _too_deep(f"line {self.number}")
        return value if isinstance(value, dict) else None


class JsonDocument(Struct, frozen=True):
    envelope: Record
    """What surrounds the records, such as a request's `system`."""
    records: list[object]


def is_document(file: BinaryIO) -> bool:
    """Whether the file has to be parsed whole. A damaged first line does not make it so."""
    file.seek(0)
    lines = (line for line in iter(lambda: file.readline(MAX_RECORD + 1), b"") if line.strip(_BLANK))
    first = next(lines, b"")
    if len(first) > MAX_RECORD or (len(first) > _SHORT_LINE and _OPENS_LIST.match(first)):
        return bool(_OPENS_LIST.search(first))
    if isinstance(value := parsed(first, "line 1"), dict):
        return _list_key(value) is not None
    if not (rest := list(islice(lines, 3))):
        return bool(_OPENS_LIST.search(first))
    if len(rest) > 1 and all(map(_is_object, rest[:2])):
        return False  # In a document there would be a comma between them.
    head = b"".join([first, *rest]).decode("utf-8-sig", "replace").strip()
    if first.strip(_BLANK) in (b"[", b"{"):
        return True
    try:
        return isinstance(DECODER.raw_decode(head)[0], dict | list)
    except json.JSONDecodeError as error:
        return error.pos >= len(head)
    except (ValueError, RecursionError):
        return False


def _is_object(line: bytes) -> bool:
    return isinstance(parsed(line, "it"), dict)


def read_document(data: bytes) -> JsonDocument:
    """An array, an object around one, or indented records one after another."""
    values = []
    try:
        text, end = data.decode("utf-8-sig"), 0
        while start := _VISIBLE.search(text, end):
            value, end = DECODER.raw_decode(text, start.start())
            values.append(value)
    except json.JSONDecodeError as error:
        raise Unreadable(f"its JSON is damaged or cut off at line {error.lineno:,}, column {error.colno:,}") from None
    except ValueError:
        raise Unreadable("it is not JSON in UTF-8") from None
    except RecursionError:
        raise _too_deep("it") from None
    document = _document(values)
    if is_too_deep(document.envelope):
        raise _too_deep("it")
    for number, record in enumerate(document.records, 1):
        if is_too_deep(record):
            raise _too_deep(f"record {number}")
        if len(data) > MAX_RECORD and len(json.dumps(record, ensure_ascii=False)) > MAX_RECORD:
            raise OverLimit(f"record {number:,} is longer than the limit of {MAX_RECORD >> 20} MB")
    return document


def _document(values: list[object]) -> JsonDocument:
    first = values[0] if values else None
    key = _list_key(first)
    if not (key or isinstance(first, list)):
        return JsonDocument({}, values)
    if len(values) > 1:
        raise Unreadable(f"it holds {len(values):,} documents; save each conversation in a file of its own")
    return JsonDocument(as_dict(first), as_dict(first).pop(key)) if key else JsonDocument({}, as_list(first))


def _list_key(value: object) -> str | None:
    if not isinstance(value, dict) or "role" in value:
        return None
    return next((key for key in _LISTS if isinstance(value.get(key), list)), None)


SETTLING_SECONDS = 1.0
"""Rows that belong together may be written one by one, so the newest can be held back for this long."""


class SessionRow(NamedTuple):
    id: str
    size: int
    """In rows."""
    modified: float
    title: str = ""
    folder: str = ""


class Database(NamedTuple):
    recognizes: Callable[[set[str]], bool]
    """By the names of the tables."""
    sessions: Callable[[Snapshot], list[SessionRow]]
    """Without those of sub-agents."""
    children: Callable[[Snapshot, str], list[tuple[str, str]]]
    """The id and title of each of a session's sub-agents."""
    version: Callable[[Snapshot, str], tuple[int, float] | None]
    """A session's number of rows and the time of its last change, or None if there is no such session."""
    read: Callable[[Snapshot, str], Iterator[bytes]]
    """The session as JSON Lines or as a document."""


DATABASE = Feature[Database]("database")


def stored_json(text: object) -> Record:
    """A column that holds a JSON object; empty if it holds anything else."""
    value = parsed(text.encode() if isinstance(text, str) else b"", "a row")
    return value if isinstance(value, dict) else {}


def dumped(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), default=str).encode()


def seconds(value: object) -> float:
    """A column that holds a time; 0 if it holds anything else, as SQLite lets any column do."""
    return as_time(value) or 0
