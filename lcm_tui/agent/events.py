"""What a working agent tells its screen. The ledger holds all that lasts; these only say that it is time to look."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class AgentEvent:
    session: str
    """A sub-agent's events carry its own session's id."""


@dataclass(frozen=True, slots=True)
class Preparing(AgentEvent):
    """A call is next. It may wait on a compaction or a breakpoint, which `agent.driver` shows."""


@dataclass(frozen=True, slots=True)
class CallStarted(AgentEvent):
    """A reply begins anew: drop any text streamed before."""

    step: int
    tokens: int


@dataclass(frozen=True, slots=True)
class TextDelta(AgentEvent):
    text: str


@dataclass(frozen=True, slots=True)
class ThinkingDelta(AgentEvent):
    text: str


@dataclass(frozen=True, slots=True)
class Stored(AgentEvent):
    """A message is in the ledger. If it is a reply, it replaces the streamed text."""

    step: int
    role: str


@dataclass(frozen=True, slots=True)
class ToolStarted(AgentEvent):
    id: str
    name: str
    input: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Notice(AgentEvent):
    """Something went wrong without ending the turn. It is also an `error` event in the ledger."""

    message: str


OnEvent = Callable[[AgentEvent], None]
"""Called on the event loop."""
