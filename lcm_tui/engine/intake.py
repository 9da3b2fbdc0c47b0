"""Checks on what another program's agent hands to the engine, through the Python API or over HTTP."""

import json
from collections.abc import Iterable
from typing import Any

from lcm_tui.core.errors import BadInput
from lcm_tui.core.messages import Message, Usage
from lcm_tui.core.settings import MAX_WINDOW, Settings

_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def plain(value: object) -> Any:
    """A copy made of JSON's types alone. The SDK's objects become what the SDK would send for them."""
    try:
        return json.loads(json.dumps(value, default=_fields, allow_nan=False))
    except RecursionError:
        raise BadInput("The value is nested too deeply.") from None
    except (TypeError, ValueError) as error:
        raise BadInput(f"Only JSON values can be stored: {error}.") from error


def _fields(value: Any) -> Any:
    if not hasattr(value, "model_dump"):
        raise TypeError(f"a {type(value).__name__} is not one")
    private = getattr(value, "__api_exclude__", None)
    return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=private, warnings=False)


def message(role: object, content: object) -> Message:
    return Message.of(role, plain(content))


def usage(reported: object) -> Usage | None:
    if reported is None:
        return None
    counts = [reported.get(name) or 0 for name in _COUNTS] if isinstance(reported, dict) else [None]
    if not all(type(count) is int and 0 <= count <= MAX_WINDOW for count in counts):
        raise BadInput(f"A usage must be an object of token counts: {', '.join(_COUNTS)}.")
    return Usage.from_api(dict(zip(_COUNTS, counts, strict=True)))


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise BadInput(f"The {name} must be a string.")
    return value


def settings(system: object, tools: object, **others: Any) -> Settings:
    definitions = plain(list(tools) if isinstance(tools, Iterable) else tools)
    for name in ("model", "strategy", "summarizer"):
        text(name, others.get(name, ""))
    if type(others.get("window", 0)) is not int:
        raise BadInput("The window must be a whole number of tokens.")
    if not isinstance(definitions, list) or not all(isinstance(tool, dict) for tool in definitions):
        raise BadInput("The tools must be a list of tool definitions.")
    Message.of("user", [{"type": "tools", "tools": definitions}])  # Holds them to the limit on nesting.
    return Settings(system=text("system prompt", system), tools=definitions, **others)
