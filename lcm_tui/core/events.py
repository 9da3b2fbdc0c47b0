"""The records of a session's ledger."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypedDict

from msgspec import Struct

from lcm_tui.core.layout import StandIn, StandInJson
from lcm_tui.core.messages import Message, Origin, Role, StoredUsage, Usage
from lcm_tui.core.meter import Meter
from lcm_tui.core.session_kind import SessionKind

# The kinds of event, and what each records. These keys are stored, so they may be added but never renamed.

EventKind = Literal[
    "start",
    "message",
    "call",
    "usage",
    "bill",
    "error",
    "queued",
    "cancelled",
    "compaction",
    "microcompaction",
    "discarded",
    "rewrite",
    "unfold",
    "drop",
    "undo",
    "pin",
    "unpin",
    "words",
    "epoch",
    "settings",
    "state",
    "swap",
    "file",
    "map",
    "map_end",
    "client",
    "aside",
    "standing",
]
Trigger = Literal["soft", "hard", "turn", "manual", "recorded"]


class StartData(TypedDict, total=False):
    window: int
    strategy: str


class MessageData(TypedDict, total=False):
    usage: StoredUsage
    """Also on `usage` and `error` events."""
    stop_reason: str
    stop_details: dict[str, str]
    stand_in: StandInJson
    sizes: list[int]
    """Its tokens and those of its thinking, where this session's estimate differs from the shared message's."""


class CallData(TypedDict, total=False):
    bills: dict[str, StoredUsage]
    """On `bill` events: by model, the totals and the cost that another agent states for its whole session."""
    model: str
    max_tokens: int
    hash: str
    """Of the request that the engine assembled."""
    request: str
    """The id of the body that was sent, where it is stored."""
    also: list[tuple[str, StoredUsage]]
    """The model and usage of each further pass that the server made for this call, such as an advisor's."""


class EditJson(TypedDict):
    mark: Literal["struck", "pinned", "added", "plain"]
    text: str
    position: int


class ChangeData(TypedDict, total=False):
    """Of every event that begins an epoch, and of `discarded`."""

    reason: str
    before: int
    after: int
    trigger: Trigger
    focus: str
    summaries: list[str]
    methods: list[str]
    failures: list[str]
    warnings: list[str]
    spent: list[StoredUsage]
    """The usage of each of the summarizer's calls."""
    replaced: dict[str, str]
    id: str
    """What was pinned or unfolded; also a file's or a map's id."""
    edit: EditJson
    """On a `words` event, and on the `undo` that takes one back: what now holds for a sentence."""
    left_out: list[list[int]]
    """The person's sentences that went for lack of room: a message's position, then their places in it."""
    undone: int
    of: EventKind
    changed: list[str]
    values: dict[str, object]


class TurnData(TypedDict, total=False):
    """Of `error` and `queued`."""

    message: str
    text: str


class StateData(TypedDict, total=False):
    """Of `state` and `swap`."""

    key: str
    value: str
    pointer: str
    held: bool


class FileData(TypedDict, total=False):
    path: str
    sha256: str
    size: int
    stored: bool
    format: str
    outline: str
    modified: int


class MapData(TypedDict, total=False):
    """Of `map` and `map_end`."""

    operator: str
    prompt: str
    input: str
    output: str
    total: int
    done: int
    failed: int
    stopped: bool


class ProxyData(TypedDict, total=False):
    """What lets a proxy recognize a client's history again, also after a restart."""

    agent: str
    """On `client` events, like the next four: the program's name."""
    conversation: str
    """A hash of what its headers call the conversation."""
    opening: str
    """The fingerprint with which its history begins."""
    line: list[tuple[str, int]]
    """The fingerprints of its history after its own compaction, each with its message's position."""
    summary_mark: str
    """That of the summary in it, where the client injected that."""
    marks: list[str]
    """On a message: those of its parts."""
    revised: tuple[int, list[tuple[str, int]]]
    """On a message: the client took back part of its last request, so after so many parts its history has these."""
    retyped: list[tuple[int, str]]
    """With `revised`: messages that turned out to hold a note of the client's, each with the person's part of it."""
    withheld: bool
    """On a reply: the client was not given its thinking."""
    positions: list[int]
    """On `standing` events: the messages that are the client's standing text from now on."""
    latency: float
    """On a reply or an error: seconds from sending the request to the end of the response."""


class EventData(StartData, MessageData, CallData, ChangeData, TurnData, StateData, FileData, MapData, ProxyData):
    pass


# The records of a session's ledger.


class Lineage(TypedDict, total=False):
    """Where a new session comes from, as fields of SessionInfo."""

    folder: str
    parent: str
    relation: str
    parent_step: int


@dataclass(frozen=True, slots=True)
class SessionInfo:
    id: str
    title: str
    session_kind: SessionKind
    created: float
    folder: str = ""
    parent: str | None = None
    relation: str = ""
    """How it came from its parent: `fork`, `replay`, `branch`, `subagent` or `map`."""
    parent_step: int = 0
    messages: int = 0
    steps: int = 0
    updated: float = 0
    """The time of its last step of any kind."""
    last_message: float = 0

    @property
    def last_active(self) -> float:
        """What its age is counted from: its last message, unless we made it from another session since."""
        if self.relation in ("fork", "replay"):
            return max(self.created, self.last_message)
        return self.last_message or self.updated

    @property
    def is_unused_fork(self) -> bool:
        return self.relation == "fork" and self.steps <= self.parent_step

    @property
    def is_part(self) -> bool:
        """Whether it is exported and forgotten with its parent, unlike a fork or a replay."""
        return self.parent is not None and self.relation not in ("", "fork", "replay")


class Event(Struct, frozen=True):
    """One step, with the state just after it, so that no view has to replay earlier ones."""

    step: int
    kind: EventKind
    time: float
    position: int
    """How many messages the session has; for a message, its own position."""
    layout_key: int
    meter: Meter
    data: EventData

    @property
    def usage(self) -> Usage | None:
        return Usage(*self.data["usage"]) if "usage" in self.data else None


class Entry(Struct, frozen=True):
    """What is known of a message without reading its content."""

    id: str
    key: int
    position: int
    step: int
    role: Role
    origin: Origin
    tokens: int
    thinking: int
    """The part of `tokens` that is thinking."""
    calls: int
    results: int
    stand_in: StandIn | None = None
    """Set when it was too large for the prompt as it arrived."""
    has_own_sizes: bool = False
    """Whether `tokens` and `thinking` are this session's estimates rather than the shared message's."""

    @property
    def first(self) -> int:
        return self.position

    @property
    def last(self) -> int:
        return self.position


class Original(NamedTuple):
    entry: Entry
    message: Message


class Call(Struct, frozen=True):
    """One of the agent's own model calls."""

    number: int
    step: int
    estimated: int
    usage: Usage | None
    model: str
    time: float
    latency: float | None = None
    """Seconds until its reply ended, where a proxy measured that."""
