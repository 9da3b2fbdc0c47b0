"""Starts a sub-agent in a session of its own."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from lcm_tui.agent import events
from lcm_tui.agent.options import Role, calling_step, is_planning
from lcm_tui.agent.spending import Allowance
from lcm_tui.agent.tools.base import ToolContext, ToolUser
from lcm_tui.analysis import prices
from lcm_tui.core.messages import Usage
from lcm_tui.core.strings import one_line
from lcm_tui.engine.session import Session
from lcm_tui.llm.credentials import redact

MOST_ROUNDS = 50
MOST_TOKENS = 5_000_000
"""For a sub-agent and all those below it."""

_ROLE = (
    "\n\nYou are a sub-agent. Only your last message goes back to the agent that called you, so make it complete and "
    "brief. Its history is open to you through lcm_grep and lcm_expand."
)
_WITHHELD = {"subagent": ("agentic_map",), "map": ("agentic_map", "llm_map", "task", "tasks")}


class Subagent:
    """Runs a child agent, and keeps the screen told of its state and cost."""

    def __init__(self, agent: ToolUser) -> None:
        self._agent, self._emit = agent, agent.emit
        self._model = agent.session.settings.model
        self._usages: list[Usage] = []
        agent.emit = self._on_event

    async def answer(self, text: str | None) -> str:
        await asyncio.to_thread(prices.price, self._model)  # The first look-up loads the whole list.
        self._tell("working")
        try:
            answer = await self._agent.turn(text)
            await self._agent.finish()
        except BaseException as error:
            self._tell("failed" if isinstance(error, Exception) else "stopped")
            raise
        self._tell("done")
        return answer

    def _on_event(self, event: events.AgentEvent) -> None:
        self._emit(event)
        if isinstance(event, events.Stored) and (event.session, event.role) == (self._agent.session.id, "assistant"):
            calls = self._agent.session.ledger.calls()
            self._usages = [call.usage for call in calls if call.usage]
            self._tell("working")

    def _tell(self, state: Literal["working", "done", "failed", "stopped"]) -> None:
        session, role, usages = self._agent.session, self._agent.role, self._usages
        tokens, cost = sum(usage.prompt + usage.output for usage in usages), prices.total_cost(self._model, usages)
        self._emit(events.SubagentChanged(session.id, role.title, role.depth, state, len(usages), tokens, cost))


def start_child(
    context: ToolContext,
    title: str,
    relation: Literal["subagent", "map"],
    *,
    read_only: bool,
    model: str | None = None,
    on_spent: Callable[[Usage], None] | None = None,
) -> Subagent:
    """It has no more rights than its parent."""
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
    read_only = read_only or parent.role.read_only or is_planning(parent.session)
    role = Role(parent.role.depth + 1, read_only, _WITHHELD[relation], one_line(redact(title[:1000]), 80))
    rounds = min(MOST_ROUNDS, parent.options.max_rounds or MOST_ROUNDS)
    return Subagent(parent.child(session, role, Allowance(parent.spend, MOST_TOKENS, on_spent), rounds))
