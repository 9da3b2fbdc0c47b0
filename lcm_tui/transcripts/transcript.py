"""What has been read of one file so far. Nothing here touches the store."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

from lcm_tui.clients.authorship import is_notice
from lcm_tui.clients.reader import Compacted, Reader, Reading, Said, Spent, SubagentFile, reader_for
from lcm_tui.clients.sources import opening
from lcm_tui.clients.sources.records import Lines, Record, Unreadable, is_document, read_document
from lcm_tui.core.errors import BadInput
from lcm_tui.core.ids import digest
from lcm_tui.core.meter import expected_scale
from lcm_tui.core.settings import DEFAULT_WINDOW, MAX_WINDOW, MIN_WINDOW, Settings
from lcm_tui.core.strings import counted, one_line
from lcm_tui.core.tokens import message_tokens
from lcm_tui.dialects.fields import as_dict, as_text
from lcm_tui.transcripts.native import is_native
from lcm_tui.transcripts.tree import Tree

_FIRST_INHERITED = -(1 << 40)
"""Records from other files are numbered before the file's own."""
_HEAD = 50
_LONGEST_PREAMBLE = 2000
_MOST_WARNINGS = 100
_COUNTED_BLOCKS = {"tool_use": "tool_calls", "tool_result": "tool_results"}
_LARGE_WINDOW = 1_000_000
_UNKNOWN = "it is JSON of an unknown format"
Numbered = tuple[int, Record | None]


class IsExport(BadInput):
    """The file is our own export, which is restored rather than read."""


class Transcript:
    def __init__(
        self, file: BinaryIO, tick: Callable[[int], None] = lambda offset: None, path: Path | None = None
    ) -> None:
        """Reads the whole file, or raises Unreadable or OverLimit. With its `path`, also any inherited history."""
        self.counts: Counter[str] = Counter()
        self.unknown: Counter[str] = Counter()
        self.first_message = ""
        self.first_time: float | None = None
        self.model = ""
        self.lines: Lines | None = None
        self.data = b""
        """The bytes of a file that is one document."""
        self.digests: list[str] = []
        """For a document, one digest for each number of its first records."""
        self._skipped: list[str] = []
        self._largest_prompt = 0
        self._reply: str | None = None
        self._first_request = ""
        self._estimate = 0
        """Of the prompt, for as long as the file has recorded no usage."""
        self._largest_estimate = 0
        records: Iterable[Numbered]
        if is_document(file):
            self.reader, self.fingerprint, records = self._open_document(file)
        else:
            self.lines = Lines()
            self.reader, self.fingerprint, records = _open_lines(self.lines.read(file))
            self.lines.decode_as(self.reader.fields)
        self.reader.path = path
        self.tree = Tree(self.reader.header.spawns)
        for number, record in records:
            self._take(number, record)
            if path:
                for earlier, inherited in enumerate(self.reader.inherited(path), _FIRST_INHERITED):
                    self._take(earlier, inherited)
                path = None
            if self.lines and number % 500 == 0:
                tick(self.lines.offset)
        # A format that only shares its envelope with a known one must not pass as an empty session.
        if not self.counts["known"] or (not self.counts["with_content"] and self._has_unread_messages):
            raise Unreadable("it is JSON, but holds no message that can be read")

    @property
    def _has_unread_messages(self) -> bool:
        return bool(self.counts["skipped"] or self.counts["messages"] or self.unknown)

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

    def _take(self, number: int, record: Record | None) -> None:
        try:
            if record is None:
                self.reader.pass_over(number)
                raise BadInput("It is not a JSON object in UTF-8.")
            reading = self.reader.read(number, record)
        except BadInput as error:
            self.counts["skipped"] += 1
            if len(self._skipped) < _MOST_WARNINGS:
                where = f"{'line' if self.lines else 'record'} {number}" if number > 0 else "an inherited record"
                self._skipped.append(f"Skipped {where}, which is damaged. {error}")
            return
        if not reading or not reading.known:
            inner = as_dict(record.get("payload") or record.get("attachment"))
            kind = inner.get("type") or record.get("type") or record.get("role")
            self.unknown[one_line(as_text(kind), 40) or "untyped"] += 1
        if reading:
            self._count(reading)
            self.tree.add(number, reading)

    def _count(self, reading: Reading) -> None:
        self.counts["known"] += reading.known
        self.first_time = self.first_time or reading.time
        for act in reading.acts:
            if isinstance(act, Said):
                message = act.message
                self.counts["messages"] += act.reply is None or act.reply != self._reply
                self.counts["with_content"] += bool(message.content)
                for block in message.content:
                    if counted_as := _COUNTED_BLOCKS.get(block["type"]):
                        self.counts[counted_as] += 1
                self._reply, self.model = act.reply or self._reply, act.model or self.model
                self.first_message = self.first_message or message.prose
                self._first_request = self._first_request or message.typed
            elif isinstance(act, Compacted):
                self.counts["compactions"] += 1
            if isinstance(act, (Said, Spent)) and act.usage and act.usage.prompt > self._largest_prompt:
                self._largest_prompt = act.usage.prompt
            if not self._largest_prompt:
                self._estimate = 0 if isinstance(act, Compacted) else self._estimate
                self._estimate += message_tokens(act.message) if isinstance(act, Said) else 0
                self._largest_estimate = max(self._largest_estimate, self._estimate)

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
        return self.reader.header.title or self.reader.header.first_request or self._first_request

    @property
    def title(self) -> str:
        return self.subject or ("" if is_notice(self.first_message) else self.first_message)

    @property
    def window(self) -> int:
        """The one that the file names, or else the smallest usual one that holds its prompts."""
        windows = [self.reader.header.window, DEFAULT_WINDOW, _LARGE_WINDOW, 2 * _LARGE_WINDOW, 10 * _LARGE_WINDOW]
        return next((window for window in windows if window >= MIN_WINDOW and self._fits(window)), MAX_WINDOW)

    def _fits(self, window: int) -> bool:
        header = self.reader.header
        if self._largest_prompt or window == header.window:
            return window >= self._largest_prompt
        settings = Settings(window, system=header.system, tools=header.tools)
        estimate = settings.system_tokens + settings.tools_tokens + self._largest_estimate
        return estimate * expected_scale(self.model) <= settings.limit

    @property
    def warnings(self) -> list[str]:
        warnings = [*self._skipped, *self.reader.header.warnings]
        if more := self.counts["skipped"] - len(self._skipped):
            warnings.append(f"Skipped {counted(more, 'more damaged record')}.")
        if self.lines and self.lines.seen > self.lines.offset:
            warnings.append(f"Skipped line {self.lines.number}, which is damaged or still being written.")
        if self.unknown:
            kinds = ", ".join(f"{kind} ({count:,})" for kind, count in self.unknown.most_common(10))
            warnings.append(f"Kept {counted(self.unknown.total(), 'unknown record')} in the original only: {kinds}.")
        return warnings


def _reader(records: list[Record], envelope: Record | None = None) -> Reader | None:
    if records and is_native(records[0]):
        raise IsExport("This is an lcm-tui export, which does not grow; open it without --follow.")
    return reader_for(records, envelope)


def _open_lines(lines: Iterator[Numbered]) -> tuple[Reader, str, Iterable[Numbered]]:
    """The reader, the file's fingerprint and all the lines. Bookkeeping may come before the first telling record."""
    head: list[Numbered] = []
    records: list[Record] = []
    while len(head) < _LONGEST_PREAMBLE and (more := list(islice(lines, _HEAD))):
        head += more
        records += [record for _, record in more if record is not None]
        if reader := _reader(records):
            return reader, digest(records[0]), chain(head, lines)
    if damaged := next((number for number, record in head if record is None), None):
        raise Unreadable(f"line {damaged} is not a JSON object in UTF-8, and no other holds a message")
    raise Unreadable(_UNKNOWN if records else "it is empty, or not JSON in UTF-8")
