"""The map operators."""

from lcm_tui.agent.maps.job import AGENTIC_MAP, LLM_MAP, MOST_WORKERS
from lcm_tui.agent.tools.base import FLAG, FULL_WINDOW, STRING, Arguments, Tool, ToolContext

_REQUIRED = {"input_path": STRING, "prompt": STRING, "output_schema": {"type": "object"}, "output_path": STRING}
_PARAMETERS = _REQUIRED | {"model": STRING, "workers": {"type": "integer", "minimum": 1, "maximum": MOST_WORKERS}}


async def _run(context: ToolContext, arguments: Arguments) -> str:
    from lcm_tui.agent.maps.run import run_map  # It loads jsonschema, which start-up can do without.

    return await run_map(context, arguments)


TOOLS = [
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
