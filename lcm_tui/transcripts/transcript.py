"""What has been read of one file so far. Nothing here touches the store."""

import hashlib
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import BinaryIO, NamedTuple

from lcm_tui.clients.authorship import is_notice
from lcm_tui.clients.reader import ROOT, Compacted, Reader, Reading, Said, Spent, SubagentFile, reader_for, readers
from lcm_tui.clients.sources import opening
from lcm_tui.clients.sources.records import Lines, Record, Unreadable, is_document, read_document
from lcm_tui.core.errors import BadInput
from lcm_tui.core.ids import digest
from lcm_tui.core.meter import expected_scale
from lcm_tui.core.settings import DEFAULT_WINDOW, MAX_WINDOW, MIN_WINDOW, Settings
from lcm_tui.core.strings import counted, one_line, to_bytes
from lcm_tui.core.tokens import message_tokens
from lcm_tui.dialects.fields import as_dict, as_text
from lcm_tui.transcripts.tree import Tree

EXPORT_FORMAT = "lcm-tui"
_FIRST_INHERITED = -(1 << 40)
"""Records from other files are numbered before the file's own."""
_HEAD = 50
_LONGEST_PREAMBLE = 2000
_MOST_WARNINGS = 100
_LARGE_WINDOW = 1_000_000
_HEADER = [
    f"header.{name}"
    for name in ("title", "first_request", "folder", "system", "tools", "window", "compacts_at", "warnings")
]
_UNKNOWN = "it is JSON of an unknown format"
Numbered = tuple[int, Record | None]


class IsExport(BadInput):
    """The file is our own export, which is restored rather than read."""


def is_export(first_record: object) -> bool:
    return isinstance(first_record, dict) and first_record.get("format") == EXPORT_FORMAT and "version" in first_record


class Behind(Exception):
    """A record refers to others from before the place at which the reading was taken up."""


@dataclass
class Totals:
    """Of all the records so far."""

    known: int = 0
    damaged: int = 0
    messages: int = 0
    tool_calls: int = 0
    tool_results: int = 0
    compactions: int = 0
    has_content: bool = False
    unknown: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)
    first_message: str = ""
    first_request: str = ""
    first_time: float | None = None
    model: str = ""
    largest_prompt: int = 0
    estimate: int = 0
    """Of the prompt, for as long as the file has recorded no usage."""
    largest_estimate: int = 0


class Restart(NamedTuple):
    """A line from which a new reader can read on, as a rule that of the last compaction."""

    offset: int
    number: int
    state: dict[str, object]
    """The reader's attributes that outlast it."""


class Earlier(NamedTuple):
    """What another process has read of a file, as far as is needed to read on."""

    format: str
    restart: Restart
    keys: "array[int]"
    """A hash of the key of each record before the restart."""
    end: int
    """The number of the first line that it has not read."""
    totals: Totals


class Transcript:
    def __init__(
        self,
        file: BinaryIO,
        tick: Callable[[int], None] = lambda offset: None,
        path: Path | None = None,
        earlier: Earlier | None = None,
    ) -> None:
        """Reads the whole file, or raises Unreadable or OverLimit. With its `path`, also any inherited history.

        With `earlier`, the tree begins at the restart, and any reading may raise Behind.
        """
        self.totals = earlier.totals if earlier else Totals()
        self.lines: Lines | None = None
        self.data = b""
        """The bytes of a file that is one document."""
        self.digests: list[str] = []
        """For a document, one digest for each number of its first records."""
        self.restart = earlier.restart if earlier else None
        self._earlier = earlier
        self._strangers: set[str] = set()
        """Keys that new records name, and that the tree lacked."""
        self._keys_before_restart = 0
        self._next_restart: tuple[Restart, int] | None = None
        """It counts from the next reply on, since a compaction can take several records."""
        self._reply: str | None = None
        records: Iterable[Numbered]
        if earlier:
            self.lines = Lines(earlier.restart.offset, earlier.restart.number)
            self.reader, self.fingerprint, records = _restarted(earlier), "", self.lines.read(file)
        elif is_document(file):
            self.reader, self.fingerprint, records = self._open_document(file)
        else:
            self.lines = Lines()
            self.reader, self.fingerprint = _recognized(Lines().read(file))
            records = self.lines.read(file)
        if self.lines:
            self.lines.decode_as(self.reader.fields)
        self.reader.path, inherits = path, not earlier
        self.tree = Tree(self.reader.header.spawns)
        for number, record in records:
            self._take(number, record)
            if inherits and path:
                for before, inherited in enumerate(self.reader.inherited(path), _FIRST_INHERITED):
                    self._take(before, inherited)
                inherits = False
            if self.lines and number % 500 == 0:
                tick(self.lines.offset)
        self._check_strangers()
        # A format that only shares its envelope with a known one must not pass as an empty session.
        has_unread = self.totals.damaged or self.totals.messages or self.totals.unknown
        if not self.totals.known or (has_unread and not self.totals.has_content):
            raise Unreadable("it is JSON, but holds no message that can be read")

    @property
    def first_time(self) -> float | None:
        return self.totals.first_time

    def _open_document(self, file: BinaryIO) -> tuple[Reader, str, Iterable[Numbered]]:
        file.seek(0)
        self.data = file.read()
        document = read_document(self.data)
        records = [record if isinstance(record, dict) else None for record in document.records]
        if not (reader := _reader([record for record in records if record], document.envelope)):
            raise Unreadable(_UNKNOWN if records else "it is JSON, but holds no messages")
        records = reader.in_order_of_writing(records)
        running = hashlib.sha256(digest([reader.header.system, reader.header.tools]).encode())
        self.digests.append(running.hexdigest())
        for record in records:
            running.update(digest(record).encode())
            self.digests.append(running.hexdigest())
        return reader, digest(["document", records[:1]]), enumerate(records, 1)

    def read_on(self, file: BinaryIO) -> None:
        """Take in the lines that were appended."""
        for number, record in self.lines.read(file) if self.lines else ():
            self._take(number, record)
        self._check_strangers()

    def _take(self, number: int, record: Record | None) -> None:
        totals, is_new = self.totals, not self._earlier or number >= self._earlier.end
        try:
            if record is None:
                self.reader.pass_over(number)
                raise BadInput("It is not a JSON object in UTF-8.")
            reading = self.reader.read(number, record)
        except BadInput as error:
            totals.damaged += is_new
            if is_new and len(totals.warnings) < _MOST_WARNINGS:
                where = f"{'line' if self.lines else 'record'} {number}" if number > 0 else "an inherited record"
                totals.warnings.append(f"Skipped {where}, which is damaged. {error}")
            return
        if is_new and not (reading and reading.known):
            inner = as_dict(record.get("payload") or record.get("attachment"))
            kind = inner.get("type") or record.get("type") or record.get("role")
            totals.unknown[one_line(as_text(kind), 40) or "untyped"] += 1
        if not reading:
            return
        if is_new:
            totals.known += reading.known
            if reading.acts or not totals.first_time:
                self._count(reading)
        elif reading.acts and isinstance(said := reading.acts[-1], Said):
            self._reply = said.reply or self._reply
        if self._earlier and ROOT in reading.mentions:
            raise Behind
        if self._earlier and is_new:
            named = (reading.key, reading.parent, *reading.mentions)
            self._strangers.update(key for key in named if key and key not in self.tree.keys)
        if reading.restarts and self.lines and number > (self.restart.number if self.restart else 0):
            state = {name: copy(attrgetter(name)(self.reader)) for name in (*_HEADER, *self.reader.lasting)}
            self._next_restart = Restart(self.lines.start, number, state), len(self.tree.keys)
        elif self._next_restart and any(isinstance(act, Said) and act.reply for act in reading.acts):
            (self.restart, self._keys_before_restart), self._next_restart = self._next_restart, None
        self.tree.add(number, reading)

    def _check_strangers(self) -> None:
        strangers, self._strangers = self._strangers, set()
        if self._earlier and strangers and not set(_hashed(strangers)).isdisjoint(self._earlier.keys):
            raise Behind

    def as_earlier(self) -> Earlier | None:
        """None if the next reading has to begin at the start."""
        if not (self.restart and self.lines):
            return None
        keys = array("q", self._earlier.keys if self._earlier else ())
        keys.extend(_hashed(islice(self.tree.keys, self._keys_before_restart)))
        # The last line may be whole without its newline.
        return Earlier(self.reader.format, self.restart, keys, self.lines.last + 1, self.totals)

    def _count(self, reading: Reading) -> None:
        totals = self.totals
        totals.first_time = totals.first_time or reading.time
        for act in reading.acts:
            if isinstance(act, Said):
                message = act.message
                totals.messages += act.reply is None or act.reply != self._reply
                for block in message.content:
                    totals.has_content = True
                    totals.tool_calls += block["type"] == "tool_use"
                    totals.tool_results += block["type"] == "tool_result"
                self._reply, totals.model = act.reply or self._reply, act.model or totals.model
                totals.first_message = totals.first_message or message.prose
                totals.first_request = totals.first_request or message.typed
            elif isinstance(act, Compacted):
                totals.compactions += 1
            if isinstance(act, (Said, Spent)) and act.usage and act.usage.prompt > totals.largest_prompt:
                totals.largest_prompt = act.usage.prompt
            if not totals.largest_prompt:
                totals.estimate = 0 if isinstance(act, Compacted) else totals.estimate
                totals.estimate += message_tokens(act.message) if isinstance(act, Said) else 0
                totals.largest_estimate = max(totals.largest_estimate, totals.estimate)

    def subagents(self, path: Path) -> list[SubagentFile]:
        """Those of the session at `path`: in its database, or else in the files that its reader finds."""
        beside = [SubagentFile(member.path, member.id, title) for member, title in opening.children(path)]
        return beside or self.reader.subagents(path)

    @property
    def size(self) -> int:
        return self.lines.seen if self.lines else len(self.data)

    @property
    def subject(self) -> str:
        """The session's own title, or else the first thing that was asked for."""
        return self.reader.header.title or self.reader.header.first_request or self.totals.first_request

    @property
    def title(self) -> str:
        return self.subject or ("" if is_notice(self.totals.first_message) else self.totals.first_message)

    @property
    def window(self) -> int:
        """The one that the file names, or else the smallest usual one that holds its prompts."""
        windows = [self.reader.header.window, DEFAULT_WINDOW, _LARGE_WINDOW, 2 * _LARGE_WINDOW, 10 * _LARGE_WINDOW]
        return next((window for window in windows if window >= MIN_WINDOW and self._fits(window)), MAX_WINDOW)

    def _fits(self, window: int) -> bool:
        header = self.reader.header
        if self.totals.largest_prompt or window == header.window:
            return window >= self.totals.largest_prompt
        settings = Settings(window, system=header.system, tools=header.tools)
        estimate = settings.system_tokens + settings.tools_tokens + self.totals.largest_estimate
        return estimate * expected_scale(self.totals.model) <= settings.limit

    @property
    def warnings(self) -> list[str]:
        warnings = [*self.totals.warnings, *self.reader.header.warnings]
        if more := self.totals.damaged - len(self.totals.warnings):
            warnings.append(f"Skipped {counted(more, 'more damaged record')}.")
        if self.lines and self.lines.seen > self.lines.offset:
            warnings.append(f"Skipped line {self.lines.number}, which is damaged or still being written.")
        if self.totals.unknown:
            kinds = ", ".join(f"{kind} ({count:,})" for kind, count in self.totals.unknown.most_common(10))
            warnings.append(
                f"Kept {counted(self.totals.unknown.total(), 'unknown record')} in the original only: {kinds}."
            )
        return warnings


def _restarted(earlier: Earlier) -> Reader:
    reader = next(each for each in readers() if each.format == earlier.format)({})
    if earlier.restart.state.keys() != {*_HEADER, *reader.lasting}:
        raise Behind
    for name, value in earlier.restart.state.items():
        owner, _, attribute = name.rpartition(".")
        setattr(attrgetter(owner)(reader) if owner else reader, attribute, copy(value))
    return reader


def _hashed(keys: Iterable[str]) -> Iterator[int]:
    return (int.from_bytes(hashlib.sha256(to_bytes(key)).digest()[:8], signed=True) for key in keys)


def _reader(records: list[Record], envelope: Record | None = None) -> Reader | None:
    if records and is_export(records[0]):
        raise IsExport("This is an lcm-tui export, which does not grow; open it without --follow.")
    return reader_for(records, envelope)


def _recognized(lines: Iterator[Numbered]) -> tuple[Reader, str]:
    """The reader, and the file's fingerprint. Bookkeeping may come before the first telling record."""
    head: list[Numbered] = []
    records: list[Record] = []
    while len(head) < _LONGEST_PREAMBLE and (more := list(islice(lines, _HEAD))):
        head += more
        records += [record for _, record in more if record is not None]
        if reader := _reader(records):
            return reader, digest(records[0])
    if damaged := next((number for number, record in head if record is None), None):
        raise Unreadable(f"line {damaged} is not a JSON object in UTF-8, and no other holds a message")
    raise Unreadable(_UNKNOWN if records else "it is empty, or not JSON in UTF-8")
