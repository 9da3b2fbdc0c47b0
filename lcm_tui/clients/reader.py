"""The protocol of a reader, and what it makes of a record."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from pathlib import Path
from typing import Any, ClassVar, Protocol

from msgspec import Struct

from lcm_tui.clients import CLIENTS
from lcm_tui.clients.client import Feature
from lcm_tui.clients.sources.records import Record
from lcm_tui.core.layout import Frame, StandIn
from lcm_tui.core.messages import Message, Usage
from lcm_tui.core.requests import Sent
from lcm_tui.text.composed import was_condensing


class Said(Struct, frozen=True):
    message: Message
    reply: str | None = None
    """Shared by the parts of one model reply. None if no model call produced the message."""
    model: str = ""
    usage: Usage | None = None
    request: Callable[[], Sent | None] | None = None
    """Gives the body that the call sent, where the file holds it."""
    also: Sequence[tuple[str, Usage]] = ()
    """The model and usage of each further pass that the server made for the call."""
    unsent: bool = False
    """Whether the agent keeps it out of its prompt, as it does with a reply that failed."""
    shown: Sequence[str | None] = ()
    """For each block, the shorter text that the agent sends in its place, if any."""
    is_streaming: bool = False
    """Whether the model is known to be still writing the reply, so that whoever follows it waits for the rest."""

    @property
    def stand_in(self) -> StandIn | None:
        if self.unsent:
            return StandIn.instead(self.message.content, None)
        return StandIn.of("reference", self.message.content, list(self.shown)) if self.shown else None

    @property
    def as_sent(self) -> Message:
        message = self.message
        return (
            Message(message.role, shown.apply(message.content), message.origin) if (shown := self.stand_in) else message
        )


class Spent(Struct, frozen=True):
    """The usage of the newest reply, where a format reports it afterwards."""

    usage: Usage


class Paid(Struct, frozen=True):
    """Spending that is no call of the session, such as a tool's. It revises an earlier one with its usage's id."""

    model: str
    usage: Usage


class Compacted(Struct, frozen=True):
    summary: str
    """Empty if the file does not hold it in readable form."""
    kept_from: int | None = None
    """The number of the record from which the history stayed as it was."""
    kept_texts: Sequence[str | None] = ()
    """The texts of single messages that stayed, in the order of sending. None is the summary, if it is not first."""
    kept_records: Set[int] = frozenset()
    """The numbers of single records that stayed."""
    first: int | None = None
    """The number of the record at which the summary begins, if the history before it stayed."""
    frame: Frame | None = None
    """Where the file leaves it out."""
    model: str = ""
    usage: Usage | None = None
    """Of the call that wrote it."""
    follows_its_reply: bool = False
    """Whether that call may have been logged as an ordinary reply just before."""

    @property
    def spent(self) -> list[Usage]:
        unlogged = [Usage(0, fee="the plugin's call to condense summaries")] * was_condensing(self.summary)
        return [self.usage, *unlogged] if self.usage else unlogged


class Masked(Struct, frozen=True):
    call_ids: frozenset[str]
    saved: int = 0


class Edited(Struct, frozen=True):
    texts: Mapping[int, str | None]
    """By the number of a message's record: the text that the prompt has in its place from now on, or nothing."""


class Configured(Struct, frozen=True):
    system: str
    tools: list[Record]


class Rewound(Struct, frozen=True):
    """The history goes back to the reading's parent, whether or not anything follows."""


Act = Said | Spent | Paid | Compacted | Masked | Edited | Configured | Rewound
ROOT = ""


class Reading(Struct):
    """One record. Bookkeeping has no acts, but may still be a link in the chain."""

    acts: Sequence[Act] = ()
    time: float | None = None
    key: str = ""
    parent: str | None = None
    """An earlier record's key, or ROOT. With None, or a key that the file lacks, it follows the record before."""
    attached: bool = False
    """Whether it only adds context to its parent's turn, so that it is no branch."""
    aside: bool = False
    """Whether it belongs to a sub-agent that wrote into its parent's file."""
    known: bool = True
    """False for an unknown kind of record that the chain runs through."""
    restarts: bool = False
    """Whether a reader that begins here, with this one's header and `lasting` attributes, would read on alike."""
    mentions: Sequence[str] = ()
    """The keys of other records that such a reader must have seen to understand it. ROOT stands for all."""


class Header(Struct):
    """What a reader has learnt about the whole session so far."""

    title: str = ""
    first_request: str = ""
    """Stands in for the title, where the first message would make a poor one."""
    folder: str = ""
    system: str = ""
    tools: list[dict[str, Any]] = []
    window: int = 0
    compacts_at: int = 0
    no_result: str = ""
    bills: dict[str, Usage] = {}
    """By model, the totals and the cost that the agent states for the whole session."""
    warnings: list[str] = []
    spawns: dict[str, int] = {}
    """The number of the record that started a sub-agent, by the sub-agent's name or by its task."""

    def note_request(self, text: str) -> None:
        self.first_request = self.first_request or text[:400]


class Standing:
    """Follows the system prompt and tools: in the header until a call has used them, and as acts from then on."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self.system, self.tools = header.system, header.tools
        self.is_in_use = False

    def change(self, system: str | None = None, tools: list[Record] | None = None) -> list[Act]:
        before = (self.system, self.tools)
        self.system, self.tools = self.system if system is None else system, self.tools if tools is None else tools
        if not self.is_in_use:
            self._header.system, self._header.tools = self.system, self.tools
        return [Configured(self.system, self.tools)] if self.is_in_use and before != (self.system, self.tools) else []


class SubagentFile(Struct, frozen=True):
    path: Path
    name: str
    title: str = ""
    data: bytes = b""
    """The transcript itself, where it lies inside its parent's file. `path` is then only a name for it."""


class Reader(Protocol):
    """Reads one file's records in order. It raises BadInput for a record that it knows but cannot use."""

    format: ClassVar[str]
    reads_lines: ClassVar[bool] = True
    """False for a format that is always one JSON document."""
    fields: ClassVar[object] = Record
    """The type as which a line is decoded; `only` makes one that skips what is never read."""
    lasting: ClassVar[Sequence[str]] = ()
    """The attributes that outlast a restart. Their values must be JSON."""
    header: Header
    path: Path | None = None
    """Set before the first record, unless only the file's head is read."""

    def __init__(self, envelope: Record) -> None:
        self.header = Header()

    @staticmethod
    def recognizes(envelope: Record, records: Sequence[Record]) -> bool: ...

    @staticmethod
    def kinship(location: str) -> tuple[str, str]:
        """Where sub-agents' files lie among the sessions: a file's own id, and its parent's. Must be quick."""
        return "", ""

    def folder_of(self, path: Path) -> str:
        """The one that the agent of the session at `path` worked in."""
        return self.header.folder

    def in_order_of_writing(self, records: list[Record | None]) -> list[Record | None]:
        """A document's records as a list that only grows at its end, however its agent revises them."""
        return records

    def inherited(self, path: Path) -> Iterator[Record]:
        """Asked after the first record: those of other files that the session at `path` begins with."""
        return iter(())

    def read(self, number: int, record: Record) -> Reading | None:
        """None for a kind of record that the reader does not know."""

    def pass_over(self, number: int) -> None:
        """Called in place of `read` for a damaged line."""
        return

    def subagents(self, path: Path) -> list[SubagentFile]:
        """The files of the sub-agents of the session at `path`."""
        return []


READERS = Feature[Sequence[type[Reader]]]("reader", "READERS")


def readers() -> Iterator[type[Reader]]:
    """Each is loaded only when its turn comes."""
    return (reader for client in CLIENTS for reader in client.part(READERS) or ())


def reader_for(records: Sequence[Record], envelope: Record | None = None) -> Reader | None:
    """From a file's first records, and the envelope if it is one document."""
    able = (reader for reader in readers() if reader.reads_lines or envelope is not None)
    return next((reader(envelope or {}) for reader in able if reader.recognizes(envelope or {}, records)), None)
