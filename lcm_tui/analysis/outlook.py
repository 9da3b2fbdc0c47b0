"""Why compaction is or is not due, in words."""

from collections.abc import Sequence
from typing import NamedTuple

from lcm_tui.core.events import Event
from lcm_tui.core.settings import Settings
from lcm_tui.core.strings import compact_number
from lcm_tui.engine.compaction import planning
from lcm_tui.engine.compaction.draft import Draft
from lcm_tui.engine.prompt.view import View

_NEAR = 0.88
_NEAR_UNKNOWN = 0.8
"""Of the limit, where the agent's threshold is not known. Claude Code 2.1.14 compacts at 0.86 of it."""


class Outlook(NamedTuple):
    brief: str
    """A few words, for the gauge."""
    text: str
    is_near: bool = False


def compaction_outlook(view: View) -> Outlook:
    layout, budget, tokens = view.layout, view.budget, view.tokens
    if not layout.session_kind.is_ours:
        return agent_outlook(layout.settings, tokens, view.ledger.find_events("compaction", last=view.step))
    if tokens > budget.limit:
        text = (
            f"Due now: {tokens:,} tokens is {tokens - budget.limit:,} over the limit of {budget.limit:,}, so the next "
            "call waits for a compaction."
        )
        return Outlook("compacts before the next call", text, True)
    if tokens <= budget.soft:
        fixed = f"{budget.fixed:,} for the system prompt and tools, plus " if budget.fixed else ""
        room = "the room that they leave under " if budget.fixed else ""
        text = (
            f"Not due: {tokens:,} tokens is {budget.soft - tokens:,} below the threshold of {budget.soft:,} "
            f"({fixed}{budget.threshold:.0%} of {room}the limit of {budget.limit:,})."
        )
        return Outlook(f"compacts at {compact_number(budget.soft)}", text)
    above = f"{tokens:,} tokens is above the threshold of {budget.soft:,}"
    task = view.ledger.newest_human(view.position)
    if layout.held_at is not None and (task is None or task.position <= layout.held_at):
        text = f"Held: {above}, but after an undo or unfold it waits for your next message, or for the limit."
        return Outlook("put off until your next message", text, True)
    draft = Draft(view, "compaction")
    halfway = (budget.soft + budget.limit) // 2
    if tokens < halfway and draft.thinking_loop_start() is not None:
        text = (
            f"Put off: {above}, but a compaction in this tool loop would cost the model its thinking, so it waits "
            f"for the loop's end, or for {halfway:,} tokens."
        )
        return Outlook("put off until the tool loop ends", text, True)
    if not planning.is_worth_compacting(draft):
        text = (
            f"Put off: {above}, but nearly all of it is recent, pinned or summarized already, so a compaction would "
            "break the cache and free next to nothing."
        )
        return Outlook("put off: too little to fold", text, True)
    text = f"Due: {above}, so the oldest messages are compacted as the next call is prepared."
    return Outlook("compacts at the next call", text, True)


def agent_outlook(settings: Settings, tokens: int, compactions: Sequence[Event]) -> Outlook:
    """For an agent that compacts by itself, given its compactions so far."""
    at, is_known = _agent_threshold(settings, compactions)
    if not at:
        is_near = tokens >= settings.limit * _NEAR_UNKNOWN
        text = f"The prompt holds {tokens:,} of {settings.window:,} tokens. The log does not say where the agent"
        return Outlook("may compact soon" * is_near, f"{text} compacts.", is_near)
    said = f"{'compacts' if is_known else 'last compacted'} at"
    is_near = tokens >= at * _NEAR and (is_known or tokens * _NEAR <= at)
    brief = f"{said} {compact_number(at)}"
    if is_near:
        brief = f"{'compacts soon,' if is_known else 'may compact soon, as it did'} at {compact_number(at)}"
    return Outlook(brief, f"The prompt holds {tokens:,} tokens, and the agent {said} {at:,}.", is_near)


def thresholds(view: View) -> list[tuple[str, int]]:
    """The sizes at which something happens, each with its name."""
    if view.layout.session_kind.is_ours:
        return [("limit", view.budget.limit), ("compacts", view.budget.soft)]
    at, is_known = _agent_threshold(view.layout.settings, ())
    return [("window", view.layout.settings.window), *([("agent compacts", at)] if is_known else [])]


def _agent_threshold(settings: Settings, compactions: Sequence[Event]) -> tuple[int, bool]:
    """Where it compacts, if that is known; otherwise where it last did, or 0."""
    if at := settings.compacts_at:
        return at, True
    own = (event for event in reversed(compactions) if event.data.get("trigger") == "recorded")
    return next((event.data["before"] for event in own if event.kind == "compaction"), 0), False
