"""What the person asked of a chat, what its agent is allowed, and where its turn stands."""

from dataclasses import dataclass, field
from pathlib import Path

from lcm_tui.core.events import Entry
from lcm_tui.engine.session import Session
from lcm_tui.store.ledger import Ledger

DEFAULT_MODEL = "claude-sonnet-5-5"
DEFAULT_SUMMARIZER = "claude-haiku-5-5"
DEFAULT_MAX_ROUNDS = 500
SMALL_WINDOW = 16_000
"""The preset in which a first chat reaches a compaction within minutes."""


@dataclass(frozen=True)
class ChatOptions:
    """None means not given: a new session takes the default, and a resumed one keeps what it had."""

    folder: Path = field(default_factory=Path.cwd)
    provider: str | None = None
    model: str | None = None
    window: int | None = None
    summarizer: str | None = None
    summarizer_timeout: float | None = None
    strategy: str | None = None
    threshold: float | None = None
    names: bool | None = None
    words: bool | None = None
    hybrid: bool | None = None
    archive_after: int | None = None
    system: str | None = None
    """The system prompt's text."""
    max_tokens_spent: int | None = None
    """Prompt and output tokens of every call since the agent was made: sub-agents', maps' and summaries' too."""
    max_rounds: int | None = None
    """Model calls in one turn."""
    yes: bool = False
    """Approve everything without asking."""
    plan: bool = False
    """Begin in plan mode."""


# What an agent is allowed.


@dataclass(frozen=True, slots=True)
class Role:
    depth: int = 0
    """0 for the person's own agent."""
    read_only: bool = False
    withheld: tuple[str, ...] = ()
    """The names of tools."""
    title: str = ""
    """What a sub-agent was asked to do, in one line."""


MAIN = Role()


# Where a session stands, as the loop and its tools need to know.


def is_planning(session: Session) -> bool:
    return session.layout.note("mode") is not None


def newest_reply(ledger: Ledger) -> Entry | None:
    entries = map(ledger.entry, range(ledger.head().position, 0, -1))
    return next((entry for entry in entries if entry.role == "assistant"), None)


def calling_step(ledger: Ledger) -> int:
    """The step of the reply whose tool calls are being run."""
    return reply.step if (reply := newest_reply(ledger)) else 1


def queued(ledger: Ledger) -> list[str]:
    """What was typed during the turn, and is not a message yet."""
    newest = ledger.newest_human()
    return [event.data["text"] for event in ledger.find_events("queued", first=newest.step if newest else 1)]
