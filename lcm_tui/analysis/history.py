"""What happened in a session, as findings, corrections and the bill ask it.

`history_sources` feeds it from the store or straight from a file. All that follows from the messages is worked out
here, so the two give the same answers.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from lcm_tui.analysis.tool_calls import files_in
from lcm_tui.core.events import Call
from lcm_tui.core.messages import THINKING, Block, Message, Origin
from lcm_tui.core.requests import Exact
from lcm_tui.core.strings import to_bytes
from lcm_tui.core.tokens import MESSAGE_FRAME, TOOL_CALL_FRAME, TOOL_RESULT_FRAME, block_tokens, content_tokens
from lcm_tui.text.actions import Action, Kind, action_of

BYTES_PER_TOKEN = 4
_STEP = attrgetter("step")

Place = tuple[int, int]
"""A block, by its message's position and its index there."""


class MessageInfo(Struct, frozen=True):
    """A message without its content."""

    position: int
    step: int
    time: float
    origin: Origin
    size: int
    """In bytes, since estimating every message's tokens would take as long as parsing the file."""
    uses_tools: bool
    """Whether it holds a call or a result."""
    thinking: int = 0
    """The part of `size` that is thinking."""

    @property
    def most_tokens(self) -> int:
        """A generous guess, for choosing the messages that are worth estimating."""
        return (self.size - self.thinking) * 2 // 3


class Cut(NamedTuple):
    """A compaction, or the clearing of old results."""

    step: int
    is_compaction: bool
    gone: Sequence[int]
    """The messages that left the prompt."""
    summary: Callable[[], str | None]
    """All summaries in the prompt from now on; None if the agent encrypted one."""
    notes: Callable[[], str] = str
    """What the engine keeps word for word beside them."""


class Preamble(NamedTuple):
    """What comes before the messages. Either part is empty if the log did not save it."""

    system: str = ""
    tools: Sequence[Mapping[str, object]] = ()


class CallSetup(Struct, frozen=True):
    """What is known of how one call was sent."""

    preamble: Preamble
    exact: Callable[[], Exact | None] | None = None
    is_steered: bool = False
    """Whether the engine laid the prompt out anew since the call before."""


class ToolUse(Struct, dict=True):
    block: Block
    call: Place
    result: Place | None = None
    """None if it failed or never came."""
    answered: int = 0
    """The position of its result, failed or not."""
    result_size: int = 0

    @property
    def name(self) -> str:
        return self.block["name"]

    @cached_property
    def action(self) -> Action:
        return action_of(self.block)

    @property
    def kind(self) -> Kind:
        return self.action.kind

    @cached_property
    def files(self) -> list[str]:
        return files_in(self.action)


@dataclass
class History:
    read: Callable[[int], Message]
    """Gives the message at a position, as the model was shown it."""
    messages: list[MessageInfo] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    requests: list[CallSetup] = field(default_factory=list)
    """One for each call."""
    cuts: list[Cut] = field(default_factory=list)
    other_calls: list[Call] = field(default_factory=list)
    """Paid for, but off this path: abandoned branches, summarizers and side requests."""
    subagents: list["History"] = field(default_factory=list)
    """Those that wrote into the session's own file. In the store they are sessions, as all others are."""
    typed: list[tuple[int, str]] = field(default_factory=list)
    """What the person wrote, by position."""
    tool_uses: list[ToolUse] = field(default_factory=list)
    covered: set[int] = field(default_factory=set)
    """The messages that have been summarized or cleared so far."""
    quoted: frozenset[int] = frozenset()
    """Those of them that are in the prompt all the same."""
    _unanswered: dict[str, ToolUse] = field(default_factory=dict)

    def add_message(self, message: Message, step: int, time: float, typed: str) -> None:
        position, size, uses_tools, thinking = len(self.messages) + 1, MESSAGE_FRAME * BYTES_PER_TOKEN, False, 0
        for index, block in enumerate(message.content):
            size += (own := _size(block))
            if (kind := block["type"]) == "tool_use":
                uses_tools, self._unanswered[block["id"]] = True, ToolUse(block, (position, index))
                self.tool_uses.append(self._unanswered[block["id"]])
            elif kind == "tool_result":
                uses_tools = True
                if use := self._unanswered.pop(block["tool_use_id"], None):
                    use.answered, use.result_size = position, own
                    use.result = None if block.get("is_error") else (position, index)
            elif kind in THINKING:
                thinking += own
        self.messages.append(MessageInfo(position, step, time, message.origin, size, uses_tools, thinking))
        if typed:
            self.typed.append((position, typed))

    def add_call(self, call: Call, request: CallSetup) -> None:
        self.calls.append(call)
        self.requests.append(request)

    def add_cut(self, cut: Cut, covered: Iterable[int], quoted: Iterable[int]) -> None:
        """`quoted` are all the covered messages that the prompt has from now on. What is `gone` follows."""
        fresh, before = set(covered) - self.covered, self.quoted
        self.covered |= fresh
        self.quoted = frozenset(quoted)
        self.cuts.append(cut._replace(gone=sorted((fresh | before) - self.quoted)))

    def message(self, position: int) -> MessageInfo:
        return self.messages[position - 1]

    def block(self, place: Place) -> Block:
        return self.read(place[0]).content[place[1]]

    def position_at(self, step: int) -> int:
        return bisect_right(self.messages, step, key=_STEP)

    def tokens(self, position: int) -> int:
        return content_tokens([block for block in self.read(position).content if block["type"] not in THINKING])

    @cached_property
    def left(self) -> dict[int, Cut]:
        """The cut at which each message first left the prompt."""
        return {position: cut for cut in reversed(self.cuts) for position in cut.gone}

    def is_gone(self, position: int, step: int) -> bool:
        return position in self.left and self.left[position].step < step


def text_size(text: str) -> int:
    return len(text) if text.isascii() else len(to_bytes(text))


def _size(block: Block) -> int:
    """What is not text counts as the bytes of text that cost as much."""
    kind = block["type"]
    if kind == "text":
        return text_size(block["text"])
    if kind == "tool_result":
        inner = block.get("content") or ""
        return TOOL_RESULT_FRAME * BYTES_PER_TOKEN + (
            text_size(inner) if isinstance(inner, str) else sum(map(_size, inner))
        )
    if kind == "tool_use" and isinstance(given := block.get("input"), dict):
        return TOOL_CALL_FRAME * BYTES_PER_TOKEN + sum([text_size(str(value)) for value in given.values()])
    if kind == "thinking":
        return max(text_size(block["thinking"]), len(str(block.get("signature") or "")) * 3 // 4)
    return block_tokens(block) * BYTES_PER_TOKEN
