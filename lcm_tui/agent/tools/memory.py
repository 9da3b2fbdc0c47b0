"""Tools on the session's own memory: its history, its explicit state, its skills and plan mode."""

import json
from collections.abc import Sequence

from lcm_tui.agent.approvals import Refused
from lcm_tui.agent.large_files import describe_file
from lcm_tui.agent.map_job import describe_map
from lcm_tui.agent.notes import find_skills, mode_note
from lcm_tui.agent.tools.base import COUNT, FULL_WINDOW, STRING, Arguments, Tool, ToolContext, ToolError, in_thread
from lcm_tui.analysis import recall
from lcm_tui.core.strings import one_line
from lcm_tui.core.tokens import text_tokens
from lcm_tui.engine.prompt.state import State, Version, state_at, state_note
from lcm_tui.engine.search.finding import MODES
from lcm_tui.store.ledger import Ledger


def _grep(context: ToolContext, arguments: Arguments) -> str:
    mode, offset = arguments.get("mode", "text"), int(arguments.get("offset", 0))
    return recall.grep(recall.lineage(context.session.ledger), arguments["pattern"], mode, offset, context.page_tokens)


def _describe(context: ToolContext, arguments: Arguments) -> str:
    ledgers, id = recall.lineage(context.session.ledger), arguments["id"].strip()
    describe = _DESCRIBERS.get(id.partition("_")[0], recall.describe)
    return describe(ledgers, id, int(arguments.get("offset", 0)), context.page_tokens)


def _expand(context: ToolContext, arguments: Arguments) -> str:
    offset = int(arguments.get("offset", 0))
    return recall.expand(recall.lineage(context.session.ledger), arguments["id"], offset, context.page_tokens)


def _describe_state(ledgers: Sequence[Ledger], pointer: str, offset: int, budget: int) -> str:
    states = [state_at(ledger) for ledger in ledgers]
    version = State([version for state in states for version in state.versions], []).find(pointer)
    return recall.page(f"{version.pointer}, a value of {one_line(version.key, 60)}", version.value, offset, budget)


_DESCRIBERS = {"file": describe_file, "state": _describe_state, "map": describe_map}
_PAGE_OF = {"id": STRING, "offset": COUNT}
HISTORY_TOOLS = [
    Tool(
        "lcm_grep",
        "Search all earlier messages, summarized ones too. The default mode is exact text.",
        {"pattern": STRING, "mode": {"enum": list(MODES)}, "offset": COUNT},
        ("pattern",),
        in_thread(_grep),
        parallel=True,
    ),
    Tool(
        "lcm_describe",
        "Read a message, summary or file by its id, a page at a time.",
        _PAGE_OF,
        ("id",),
        in_thread(_describe),
        parallel=True,
    ),
    Tool(
        "lcm_expand",
        "Read all the messages under a summary, a page at a time.",
        _PAGE_OF,
        ("id",),
        in_thread(_expand),
        parallel=True,
        subagents_only=True,
    ),
]


# Explicit state: exact values that outlive compaction.

_LONGEST_VALUE = 1_000_000
_KEY = {"type": "string", "minLength": 1, "maxLength": 60}
_FRAME_TOKENS = 80


async def commit_state(context: ToolContext, arguments: Arguments) -> str:
    key, value, reason = arguments["key"], arguments["value"], arguments.get("reason", "")
    value = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if len(value) > _LONGEST_VALUE:
        raise ToolError(f"A value may have at most {_LONGEST_VALUE:,} characters; write this one to a file.")
    state = state_at(context.session.ledger)
    event = context.session.record("state", key=key, value=value, reason=reason)
    pointer = Version(key, value, reason, event.step).pointer
    said = [f"{pointer} now holds {key}."]
    if (earlier := state.current.get(key)) and earlier.pointer != pointer:
        said.append(f"The version before is {earlier.pointer}.")
    if held := [old.pointer for old in state.swapped_in if old.key == key and old.pointer != pointer]:
        said.append(f"Still swapped in, with an older value: {' '.join(held)}.")
    return " ".join(said)


async def swap_in(context: ToolContext, arguments: Arguments) -> str:
    state = state_at(context.session.ledger)
    version = state.find(arguments["pointer"])
    if not _is_held(state, version):
        _check_room(context, state, version)
        context.session.record("swap", pointer=version.pointer, held=True)
    return f"{version.pointer} stays in the prompt until swap_out. {version.key} =\n{version.value}"


async def swap_out(context: ToolContext, arguments: Arguments) -> str:
    state, name = state_at(context.session.ledger), arguments["pointer"]
    leaving = [version for version in state.swapped_in if version.key == name] or [state.find(name)]
    if not _is_held(state, leaving[0]):
        return f"{leaving[0].pointer} was not swapped in."
    for version in leaving:
        context.session.record("swap", pointer=version.pointer, held=False)
    return f"Swapped out, as of the next compaction: {' '.join(version.pointer for version in leaving)}."


def _is_held(state: State, version: Version) -> bool:
    return any(held.pointer == version.pointer for held in state.swapped_in)


def _check_room(context: ToolContext, state: State, version: Version) -> None:
    """No compaction can shrink state or pins, so together they get half of the room below the soft threshold."""
    view = context.session.view()
    pinned = sum(view.ledger.entry(position).tokens for position in view.layout.pins)
    free = view.budget.working // 2 - view.scaled(pinned + state_note(state).tokens)
    room = max(0, min(free, view.scaled(context.largest_result)) - _FRAME_TOKENS)
    if (needed := view.scaled(text_tokens(version.value))) > room:
        raise ToolError(
            f"{version.pointer} takes about {needed:,} tokens, and there is room to hold {room:,}; "
            "swap out other values, or read it with lcm_describe."
        )


STATE_TOOLS = [
    Tool(
        "commit_state",
        "Record an exact value under a key, safe from compaction. Returns its pointer.",
        {"key": _KEY, "value": {}, "reason": STRING},
        ("key", "value"),
        commit_state,
        min_window=FULL_WINDOW,
    ),
    Tool(
        "swap_in",
        "Keep a committed value in the prompt until swap_out. Takes a pointer or a key.",
        {"pointer": STRING},
        ("pointer",),
        swap_in,
        min_window=FULL_WINDOW,
    ),
    Tool(
        "swap_out", "Release a swapped-in value.", {"pointer": STRING}, ("pointer",), swap_out, min_window=FULL_WINDOW
    ),
]


# Tools that go with a note in the system prompt: skills and plan mode.


def _load_skill(context: ToolContext, arguments: Arguments) -> str:
    skills = {skill.name: skill for skill in find_skills(context.folder)}
    if (skill := skills.get(arguments["name"])) is None:
        raise ToolError(f"There is no skill {one_line(arguments['name'], 60)!r}; there are: {', '.join(skills)}.")
    return f"[From {skill.path}. Paths in it are relative to {skill.path.parent}.]\n{skill.text}"


async def _submit_plan(context: ToolContext, arguments: Arguments) -> str:
    try:
        await context.approve("Accept this plan", arguments["plan"], "plan")
    except Refused as refusal:
        onward = f"The user said: {refusal.reason}" if refusal.reason else "State the plan and ask what to change."
        raise ToolError(f"Not accepted, so plan mode goes on. {onward}") from None
    context.session.configure(mode_note(False))
    return "The user accepted the plan, and plan mode is over. Carry the plan out."


GUIDANCE_TOOLS = [
    Tool(
        "load_skill", "Read a skill's instructions.", {"name": STRING}, ("name",), in_thread(_load_skill), parallel=True
    ),
    Tool("submit_plan", "Ask the user to accept a plan, in Markdown.", {"plan": STRING}, ("plan",), _submit_plan),
]
