"""Fields of foreign records. One that is missing or of another type reads as empty."""

import gc
import json
import re
from datetime import UTC, datetime
from typing import Any, cast, overload

from lcm_tui.core.messages import MAX_NESTING, Block, Usage, text_block

Json = dict[str, Any]
DECODER = json.JSONDecoder(parse_constant=lambda _: None)

_MOST_TOKENS = 100_000_000
_NUMBER = re.compile(r" *[0-9]{1,12}(\.0+)? *")
_YEAR_2100 = 4_102_444_800
_TEXT_PARTS = ("input_text", "output_text", "summary_text", "reasoning_text")


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_dict(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else []


def as_dicts(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_count(value: object) -> int:
    if type(value) is int:
        return value if 0 < value <= _MOST_TOKENS else 0
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        value = float(value)
    return int(value) if isinstance(value, (int, float)) and 0 < value <= _MOST_TOKENS else 0


def as_time(value: object) -> float | None:
    """From ISO 8601, or from seconds or milliseconds since 1970."""
    if isinstance(value, str):
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            return None
        seconds: float = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    elif isinstance(value, (int, float)):
        seconds = value / 1000 if _YEAR_2100 < value < _YEAR_2100 * 1000 else value
    else:
        return None
    return seconds if 0 < seconds < _YEAR_2100 else None


def usage_of(prompt: object, output: object, cached: object = 0) -> Usage | None:
    """Where the prompt's count includes the cached tokens."""
    return Usage(as_count(prompt), as_count(output), as_count(cached)) if as_count(prompt) else None


def summed_usage(usage: object, names: tuple[str, str, str, str]) -> Usage | None:
    """Where it does not. `names` are those of the input, output, cache read and cache write counts."""
    fields = as_dict(usage)
    fresh, output, read, write = [as_count(fields.get(name)) for name in names]
    prompt = fresh + read + write
    for_an_hour = as_count(as_dict(fields.get("cache_creation")).get("ephemeral_1h_input_tokens"))
    return Usage(prompt, output, read, write, min(for_an_hour, write)) if prompt else None


def blocks_of(content: object) -> list[Block]:
    """A string or a list of OpenAI's parts as Messages API blocks. Message.of refuses what is neither."""
    if content is None or isinstance(content, str):
        return [text_block(content)] if content else []
    return [_block(part) for part in (content if isinstance(content, list) else [content])]


def _block(part: object) -> Block:
    if isinstance(part, str):
        return text_block(part)
    if not isinstance(part, dict):
        return cast(Block, part)
    kind = part.get("type")
    if kind in _TEXT_PARTS or kind == "refusal":
        return text_block(as_text(part.get("text") or part.get("refusal")))
    if kind in ("image_url", "input_image"):
        return _image_at(as_text(part.get("image_url")) or as_text(as_dict(part.get("image_url")).get("url")))
    if kind == "image" and "data" in part:
        return _image(as_text(part.get("mimeType")), as_text(part["data"]))
    if kind == "image" and (path := as_text(as_dict(part.get("source")).get("path"))):
        return text_block(f"[Image: {path}]")
    return cast(Block, part)


def url_of(block: Block) -> object:
    source = as_dict(block.get("source"))
    return source.get("url") or f"data:{source.get('media_type')};base64,{source.get('data')}"


def _image_at(url: str) -> Block:
    head, _, data = url.partition(";base64,")
    if head.startswith("data:") and data:
        return _image(head.removeprefix("data:"), data)
    return {"type": "image", "source": {"type": "url", "url": url}} if url else text_block("[Image]")


def _image(media_type: str, data: str) -> Block:
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def prose_of(content: object) -> str:
    return "\n".join(as_text(block.get("text")) for block in as_dicts(blocks_of(content)) if "text" in block)


def thinking_of(text: object) -> list[Block]:
    """Unsigned, so it is shown and searched but never sent."""
    return [{"type": "thinking", "thinking": text}] if isinstance(text, str) and text else []


def call_block(id: object, name: object, arguments: object) -> Block:
    return {"type": "tool_use", "id": as_text(id), "name": as_text(name) or "tool", "input": arguments_of(arguments)}


def result_block(id: object, content: object, failed: bool = False) -> Block:
    """An output that is plain JSON rather than a list of parts becomes its text."""
    if content is None or (isinstance(content, list) and all("type" in as_dict(part) for part in content)):
        output: str | list[Block] = blocks_of(content)
    else:
        output = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    block: Block = {"type": "tool_result", "tool_use_id": as_text(id), "content": output}
    return block | {"is_error": True} if failed else block


def tools_of(definitions: object) -> list[Json]:
    """Anthropic's or OpenAI's tool definitions in the shape of the first."""
    return [_tool(tool) for tool in as_dicts(definitions)]


def _tool(tool: Json) -> Json:
    if "function" not in tool and tool.get("type") != "function":
        return tool
    function = as_dict(tool.get("function", tool))
    name, description = as_text(function.get("name")), as_text(function.get("description"))
    schema = as_dict(function.get("parameters")) or {"type": "object"}
    return {"name": name, "description": description, "input_schema": schema}


@overload
def arguments_of(text: str | None) -> Json: ...
@overload
def arguments_of(text: object) -> object: ...
def arguments_of(text: object) -> object:
    """A tool's arguments, which many formats keep as JSON inside a string. Anything else stays as it is."""
    if not isinstance(text, str):
        return {} if text is None else text
    try:
        value = DECODER.decode(text or "{}")
    except (ValueError, RecursionError):
        value = None
    return value if isinstance(value, dict) and not is_too_deep([[value]]) else {"input": text}


def is_too_deep(value: object) -> bool:
    """Of decoded JSON. Every line of a log is asked, and the collector lists what a level holds without a loop."""
    level, depth = [value], 0
    while level and depth < MAX_NESTING:
        level, depth = gc.get_referents(*level), depth + 1
    return bool(level)
