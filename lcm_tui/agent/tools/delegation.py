"""Tools that hand work on: sub-agents and the map operators."""

import asyncio

from lcm_tui.agent.map_job import AGENTIC_MAP, LLM_MAP, MOST_WORKERS
from lcm_tui.agent.options import calling_step
from lcm_tui.agent.subagents import start_child
from lcm_tui.agent.tools.base import (
    FLAG,
    FULL_WINDOW,
    MOST_AT_ONCE,
    MOST_REFUSALS,
    STRING,
    Arguments,
    NotAdmitted,
    Tool,
    ToolContext,
    ToolError,
)
from lcm_tui.core.errors import LcmError, StoreError

_SCOPE = {"read_only": FLAG, "delegated_scope": STRING, "kept_work": STRING}


async def task(context: ToolContext, arguments: Arguments) -> str:
    _admit(context, [arguments["prompt"]], arguments)
    return await _answer(context, arguments["prompt"], arguments)


async def tasks(context: ToolContext, arguments: Arguments) -> str:
    prompts = arguments["prompts"]
    _admit(context, prompts, arguments)

    async def report(number: int, prompt: str) -> str:
        try:
            return f"Task {number}:\n{await _answer(context, prompt, arguments)}"
        except ToolError as error:
            return f"Task {number} failed: {error}"

    try:
        async with asyncio.TaskGroup() as group:
            reports = [group.create_task(report(*numbered)) for numbered in enumerate(prompts, 1)]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return "\n\n".join(report.result() for report in reports)


def _admit(context: ToolContext, prompts: list[str], arguments: Arguments) -> None:
    if not all(prompt.strip() for prompt in prompts):
        raise ToolError("A prompt is empty; say what the sub-agent should do.")
    guard = context.agent.guard
    guard.begin_turn(request.position if (request := context.session.ledger.newest_human()) else 0)
    try:
        guard.admit(len(prompts), arguments, calling_step(context.session.ledger))
    except NotAdmitted:
        if len(guard.refused) >= MOST_REFUSALS:
            context.agent.halt = "Stopped: the agent kept delegating after it was told not to; ask for smaller steps."
        raise


async def _answer(context: ToolContext, prompt: str, arguments: Arguments) -> str:
    child = start_child(context, prompt, "subagent", read_only=arguments.get("read_only", False))
    try:
        answer = await child.answer(prompt)
    except StoreError:
        raise
    except LcmError as error:
        raise ToolError(f"The sub-agent gave no answer. {error}") from error
    return answer if answer.strip() else "The sub-agent ended without a word."


TASK_TOOLS = [
    Tool(
        "task",
        "Hand work to a sub-agent, which can expand your summaries. Only its answer returns. "
        "If you are a sub-agent, also give delegated_scope and kept_work.",
        {"prompt": STRING, **_SCOPE},
        ("prompt",),
        task,
        min_window=FULL_WINDOW,
    ),
    Tool(
        "tasks",
        "Like task, for independent prompts in parallel.",
        {"prompts": {"type": "array", "items": STRING, "minItems": 1, "maxItems": MOST_AT_ONCE}, **_SCOPE},
        ("prompts",),
        tasks,
        min_window=FULL_WINDOW,
    ),
]


# The map operators.

_REQUIRED = {"input_path": STRING, "prompt": STRING, "output_schema": {"type": "object"}, "output_path": STRING}
_PARAMETERS = _REQUIRED | {"model": STRING, "workers": {"type": "integer", "minimum": 1, "maximum": MOST_WORKERS}}


async def _run(context: ToolContext, arguments: Arguments) -> str:
    from lcm_tui.agent.maps import run_map  # It loads jsonschema, which start-up can do without.

    return await run_map(context, arguments)


MAP_TOOLS = [
    Tool(
        LLM_MAP,
        "Apply a prompt to each line of a JSONL file, in parallel calls outside your context. "
        "Writes JSONL of {index, ok, output}. The same call resumes.",
        _PARAMETERS,
        tuple(_REQUIRED),
        _run,
        writes=True,
        min_window=FULL_WINDOW,
    ),
    Tool(
        AGENTIC_MAP,
        "Like llm_map, with a sub-agent that has tools for each line.",
        _PARAMETERS | {"read_only": FLAG},
        tuple(_REQUIRED),
        _run,
        writes=True,
        min_window=FULL_WINDOW,
    ),
]
