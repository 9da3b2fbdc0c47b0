"""Starts a sub-agent in a session of its own."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from lcm_tui.agent.spending import MeteredDriver
from lcm_tui.agent.subagents.allowance import Allowance
from lcm_tui.agent.tools.base import ToolContext
from lcm_tui.core.messages import Usage
from lcm_tui.engine.session import Session
from lcm_tui.store.ledger import Ledger

if TYPE_CHECKING:
    from lcm_tui.agent.loop import Agent

MOST_ROUNDS = 50
MOST_TOKENS = 5_000_000
"""For a sub-agent and all those below it."""

_ROLE = (
    "\n\nYou are a sub-agent. Only your last message goes back to the agent that called you, so make it complete and "
    "brief. Its history is open to you through lcm_grep and lcm_expand."
)
_WITHHELD = {"subagent": ("agentic_map",), "map": ("agentic_map", "llm_map", "task", "tasks")}


def start_child(
    context: ToolContext,
    title: str,
    relation: Literal["subagent", "map"],
    *,
    read_only: bool,
    model: str | None = None,
    on_spent: Callable[[Usage], None] | None = None,
) -> "Agent":
    parent, layout = context.agent, context.session.layout
    settings = layout.settings
    session = Session.create(
        parent.session.store,
        replace(settings, system=settings.system.removesuffix(_ROLE) + _ROLE, model=model or settings.model),
        title,
        notes=tuple(note for note in layout.notes if note.kind in ("memory", "skills")),
        folder=str(context.folder),
        parent=parent.session.id,
        relation=relation,
        parent_step=calling_step(parent.session.ledger),
    )
    child = parent.child(
        session,
        read_only=read_only,
        allows=lambda tool: tool.name not in _WITHHELD[relation],
        max_rounds=min(MOST_ROUNDS, parent.options.max_rounds or MOST_ROUNDS),
    )
    child.spend = Allowance(parent.spend, MOST_TOKENS, on_spent)
    child.driver = MeteredDriver(session, child.spend)
    return child


def calling_step(ledger: Ledger) -> int:
    """The step of the reply whose tool calls are being run."""
    entries = map(ledger.entry, range(ledger.head().position, 0, -1))
    return next((entry.step for entry in entries if entry.role == "assistant"), 1)
