"""Which tools an agent has, and running a call of one."""

import asyncio
import logging
from collections.abc import Sequence

from lcm_tui.agent.options import Role
from lcm_tui.agent.tools.base import Arguments, Tool, ToolContext, ToolError
from lcm_tui.agent.tools.delegation import MAP_TOOLS as MAP_TOOLS
from lcm_tui.agent.tools.delegation import TASK_TOOLS as TASK_TOOLS
from lcm_tui.agent.tools.files import EDITING_TOOLS as EDITING_TOOLS
from lcm_tui.agent.tools.files import READING_TOOLS as READING_TOOLS
from lcm_tui.agent.tools.memory import GUIDANCE_TOOLS as GUIDANCE_TOOLS
from lcm_tui.agent.tools.memory import HISTORY_TOOLS as HISTORY_TOOLS
from lcm_tui.agent.tools.memory import STATE_TOOLS as STATE_TOOLS
from lcm_tui.agent.tools.shell import SHELL_TOOLS as SHELL_TOOLS
from lcm_tui.core.errors import LcmError, StoreError
from lcm_tui.core.messages import Block
from lcm_tui.core.strings import one_line
from lcm_tui.dialects.fields import as_dict
from lcm_tui.llm.credentials import redact

TOOLS: list[Tool] = [
    *READING_TOOLS,
    *EDITING_TOOLS,
    *SHELL_TOOLS,
    *HISTORY_TOOLS,
    *TASK_TOOLS,
    *MAP_TOOLS,
    *STATE_TOOLS,
    *GUIDANCE_TOOLS,
]


def tools_for(role: Role, window: int, *, planning: bool, skills: bool) -> list[Tool]:
    """In a fixed order, since any change to the list costs the cached prefix."""
    unwanted = {"submit_plan": not planning, "load_skill": not skills}
    return [
        tool
        for tool in TOOLS
        if window >= tool.min_window
        and tool.name not in role.withheld
        and not unwanted.get(tool.name)
        and not (tool.writes and (planning or role.read_only))
        and not (tool.subagents_only and not role.depth)
    ]


# Runs one tool call. Whatever happens, the model gets a result.

_log = logging.getLogger(__name__)
_log.addHandler(logging.NullHandler())


async def dispatch(context: ToolContext, tools: Sequence[Tool], arguments: object) -> Block:
    try:
        tool = next((tool for tool in tools if tool.name == context.tool), None)
        if tool is None:
            names = ", ".join(tool.name for tool in tools)
            raise ToolError(f"The tool {one_line(context.tool, 60)!r} is not available now. You have: {names}.")
        checked = await asyncio.to_thread(_checked, tool, arguments)
        return _result(context.call_id, await tool.run(context, checked))
    except StoreError:
        raise
    except LcmError as error:
        cause = str(error)
    except OSError as error:
        cause = f"{error.strerror}: {error.filename}" if error.filename else str(error)
    except Exception as error:
        _log.exception("The tool %s failed", context.tool)
        cause = f"{context.tool} failed: {type(error).__name__}: {one_line(str(error))}"
    return failure(context.call_id, cause)


def failure(call_id: str, cause: str) -> Block:
    return _result(call_id, cause) | {"is_error": True}


def _result(call_id: str, text: str) -> Block:
    return {"type": "tool_result", "tool_use_id": call_id, "content": redact(text)}


def _checked(tool: Tool, arguments: object) -> Arguments:
    from jsonschema import Draft202012Validator

    if isinstance(arguments, dict) and list(arguments) == ["input"] and isinstance(arguments["input"], str):
        # That is how `wire` keeps arguments that it could not parse.
        raise ToolError(f"Bad arguments for {tool.name}: they are not a valid JSON object. Call it again.")
    if error := next(Draft202012Validator(tool.definition["input_schema"]).iter_errors(arguments), None):
        where = f" ({error.json_path.removeprefix('$.')})" if error.path else ""
        raise ToolError(f"Bad arguments for {tool.name}{where}: {one_line(error.message)}.")
    return as_dict(arguments)
