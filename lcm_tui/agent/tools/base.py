"""What a tool is, and what it is given."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from lcm_tui.agent.approvals import Approval, Approvals, Refused, sole_program
from lcm_tui.agent.events import OnEvent
from lcm_tui.agent.options import ChatOptions, Role
from lcm_tui.agent.spending import MeteredDriver, Spend
from lcm_tui.agent.workspace import Workspace
from lcm_tui.analysis import recall
from lcm_tui.core.errors import LcmError
from lcm_tui.engine.prompt.budget import largest_result
from lcm_tui.engine.session import Session
from lcm_tui.llm.client import ModelClient

# The rules that make delegation end.

MOST_DEPTH = 3
MOST_AT_ONCE = 8
MOST_IN_A_TURN = 32
MOST_REFUSALS = 3
_NOTHING = re.compile(
    r"((i|will|keep|am|keeping|there|is|just|absolutely) )*(none|nothing|nil|null|n a|na|no|no work|zero|0)"
    r"( (else|left|kept|at all|really|is|for me|remains|i delegate( all| everything)?))*"
)
_EVERYTHING = re.compile(r"everything|all( of it)?|((all( of)? )(the|my) |(the |my )?(whole|entire) )(task|work|job)")


class NotAdmitted(LcmError):
    """No more sub-agents may start."""


@dataclass
class AgentTurn:
    """One turn of the person's own agent, shared by every sub-agent below it."""

    position: int
    started: int = 0


@dataclass
class Guard:
    """One agent's right to delegate."""

    agent_depth: int
    turn: AgentTurn
    refused: set[int] = field(default_factory=set)
    """The steps of the replies that were refused in a row. Each counts once, however many calls it made."""

    def begin_turn(self, position: int) -> None:
        """The main agent starts afresh with each message from the person."""
        if not self.agent_depth and position != self.turn.position:
            self.turn, self.refused = AgentTurn(position), set()

    def admit(self, count: int, arguments: Mapping[str, str], step: int = 0) -> None:
        """Raises NotAdmitted unless `count` more sub-agents may start."""
        if objection := self._objection(count, arguments):
            self.refused.add(step)
            raise NotAdmitted(f"Refused: {objection}")
        self.refused.clear()
        self.turn.started += count

    def _objection(self, count: int, arguments: Mapping[str, str]) -> str:
        if self.agent_depth >= MOST_DEPTH:
            return f"sub-agents nest at most {MOST_DEPTH} deep. Do this work yourself."
        if count > (left := MOST_IN_A_TURN - self.turn.started):
            return f"one turn may start {MOST_IN_A_TURN} sub-agents, and {left} are left. Do this work yourself."
        if not self.agent_depth:
            return ""
        scope, kept = (_plain(arguments.get(name, "")) for name in ("delegated_scope", "kept_work"))
        if not scope or "kept_work" not in arguments:
            return "a sub-agent that delegates must state delegated_scope and kept_work."
        if not kept or kept == scope or _NOTHING.fullmatch(kept) or _EVERYTHING.fullmatch(scope):
            return "by delegated_scope and kept_work, you would keep nothing. Do this work yourself."
        return ""


def _plain(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


# What a tool is, and what it is given.

Arguments = dict[str, Any]
STRING = {"type": "string"}
COUNT = {"type": "integer", "minimum": 0}
FLAG = {"type": "boolean"}
FULL_WINDOW = 12_000
"""Smaller windows get only the essential tools."""


class ToolError(LcmError):
    """Like any LcmError that a tool raises, it becomes an error result, and the turn goes on."""


class ToolUser(Protocol):
    """An agent, as its tools see it."""

    session: Session
    options: ChatOptions
    role: Role
    emit: OnEvent
    approvals: Approvals
    client: ModelClient
    spend: Spend
    driver: MeteredDriver
    guard: Guard
    halt: str | None
    """A tool sets this reason to end the turn once its round is over."""

    def child(self, session: Session, role: Role, spend: Spend, max_rounds: int) -> "ToolUser": ...

    async def turn(self, text: str | None) -> str: ...

    async def finish(self) -> None: ...


@dataclass(slots=True)
class ToolContext:
    """One call of a tool."""

    agent: ToolUser
    call_id: str
    tool: str
    so_far: str = ""
    """What a tool that is stopped leaves here becomes part of its result."""
    typed: str = ""
    """The reason that the person gave for refusing the call, which counts among their own words."""

    @property
    def session(self) -> Session:
        return self.agent.session

    @property
    def folder(self) -> Path:
        return self.agent.options.folder.resolve()

    def workspace(self) -> Workspace:
        return Workspace(self.folder, self.session.store.path)

    @property
    def largest_result(self) -> int:
        """The size, in base tokens, above which a result would enter the prompt as a reference."""
        return int(largest_result(self.session.settings.limit) / self.session.ledger.head().meter.scale)

    @property
    def page_tokens(self) -> int:
        return recall.page_tokens(self.session.ledger)

    async def approve(
        self, title: str, detail: str, kind: Literal["diff", "command", "plan", "text"], *, tool: str = ""
    ) -> None:
        """Raises Refused unless the person agrees. `tool` is the name under which they may allow it for good."""
        program = sole_program(detail) if kind == "command" else ""
        approval = Approval(self.session.id, tool or self.tool, title, detail, kind, self.agent.role.title, program)
        try:
            await self.agent.approvals.require(approval)
        except Refused as refusal:
            self.typed = refusal.reason
            raise


def in_thread(run: Callable[[ToolContext, Arguments], str]) -> Callable[[ToolContext, Arguments], Awaitable[str]]:
    """A blocking function as a tool's `run`."""
    return lambda context, arguments: asyncio.to_thread(run, context, arguments)


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema for each argument. Calls are checked against them before `run`."""
    required: tuple[str, ...]
    run: Callable[[ToolContext, Arguments], Awaitable[str]]
    writes: bool = False
    """Whether it can change the folder. Read-only agents and plan mode go without it."""
    parallel: bool = False
    """Whether its calls may overlap with those of other such tools in the same reply."""
    min_window: int = 0
    subagents_only: bool = False

    @property
    def definition(self) -> dict[str, Any]:
        required = {"required": list(self.required)} if self.required else {}
        schema = {"type": "object", "properties": self.parameters, **required}
        return {"name": self.name, "description": self.description, "input_schema": schema}
