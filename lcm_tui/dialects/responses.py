"""OpenAI Responses. One reply is several items: its reasoning, its text and each of its calls."""

import json
from collections.abc import Sequence
from itertools import takewhile
from typing import Final, cast

from msgspec.structs import replace

from lcm_tui.core.errors import BadInput
from lcm_tui.core.messages import THINKING, Block, Message, Usage, content_text, result_blocks, text_block
from lcm_tui.dialects import dialect
from lcm_tui.dialects.dialect import Answer
from lcm_tui.dialects.fields import (
    Json,
    arguments_of,
    as_count,
    as_dict,
    as_dicts,
    as_text,
    blocks_of,
    call_block,
    prose_of,
    result_block,
    thinking_of,
    tools_of,
    url_of,
    usage_of,
)

NAME: Final = "openai-responses"
ROUTE = "/responses"
BINDS_THINKING, SPLITS_REPLIES, KEEPS_HISTORY = False, True, True
IDLE_EVENT = b": waiting\n\n"
"""A comment, since OpenAI's SDK takes no event before the first."""

_ENDINGS = ("response.completed", "response.incomplete")
_ENCRYPTED = "[encrypted]"
_SEAL = "openai-responses:"
_FEES = {
    "code_interpreter_call": "code execution",
    "file_search_call": "file search",
    "image_generation_call": "image generation",
}
_STOPS = {"completed": "end_turn", "max_output_tokens": "max_tokens", "content_filter": "refusal"}


def history(body: Json) -> object:
    return [{"role": "user", "content": items}] if isinstance(items := body.get("input"), str) else items


def preamble(body: Json) -> tuple[str, list[Json]]:
    lead = takewhile(lambda item: item.get("role") in ("system", "developer"), as_dicts(body.get("input")))
    tools = [*tools_of(body.get("tools")), *(tool for item in lead for tool in tools_in(item))]
    return prose_of(body.get("instructions")), tools


def tools_in(item: Json) -> list[Json]:
    """Newer models get their tools as an item of the history, grouped into namespaces."""
    tools = as_dicts(item.get("tools")) if item.get("type") == "additional_tools" else []
    return tools_of([inner for tool in tools for inner in as_dicts(tool.get("tools")) or [tool]])


def read(item: Json) -> Message:
    """An item of a kind that we do not know is kept whole, as one injected block."""
    kind, role = as_text(item.get("type")) or "message", item.get("role")
    if kind == "message":
        blocks = blocks_of(item.get("content"))
        return Message.of("system", blocks, "injected") if role in ("system", "developer") else Message.of(role, blocks)
    if kind == "agent_message":
        parts = [
            text_block(_ENCRYPTED) if "encrypted_content" in part else part for part in as_dicts(item.get("content"))
        ]
        return Message.of("user", blocks_of(parts or item.get("content")), "injected")
    if kind.endswith("_output") and "call_id" in item:
        output = item.get("output", item.get("tools"))
        return Message.of("user", [result_block(item["call_id"], as_dict(output).get("content", output))])
    if (made := _made_by_model(kind, item)) is not None:
        return Message.of("assistant", made)
    return Message.of("system" if role else "user", [cast(Block, item)], "injected")


def _made_by_model(kind: str, item: Json) -> list[Block] | None:
    if kind == "reasoning":
        return thinking_of(prose_of(item.get("content")) or prose_of(item.get("summary")))
    if kind == "custom_tool_call":
        return [call_block(item.get("call_id"), item.get("name"), {"input": item.get("input")})]
    if kind.endswith("_call") and item.get("call_id"):
        arguments = item.get("arguments", item.get("action", item.get("operation")))
        return [call_block(item["call_id"], item.get("name") or kind.removesuffix("_call"), arguments)]
    if kind.endswith("_call"):
        # The provider ran it, so no result follows.
        action, name = as_dict(item.get("action")), kind.removesuffix("_call").replace("_", " ")
        return [text_block(f"[{name}] {as_text(action.get('query') or action.get('url') or item.get('name'))}".strip())]
    return None


def write(message: Message) -> list[Json]:
    """Thinking is left out, unless `reply` sealed into it the item that the provider made."""
    items: list[Json] = []
    for block in message.content:
        if block["type"] == "tool_use":
            arguments = json.dumps(block.get("input", {}), ensure_ascii=False)
            items.append(
                {"type": "function_call", "call_id": block["id"], "name": block["name"], "arguments": arguments}
            )
        elif block["type"] == "tool_result":
            inner = result_blocks(block)
            is_text = all(each["type"] == "text" for each in inner)
            output = content_text(inner) if is_text else [_part(each, "user") for each in inner]
            items.append({"type": "function_call_output", "call_id": block["tool_use_id"], "output": output})
        elif as_text(block.get("signature")).startswith(_SEAL):
            items.append(arguments_of(block["signature"].removeprefix(_SEAL)))
        elif block["type"] not in THINKING:
            if not items or items[-1]["type"] != "message":
                role = "developer" if message.role == "system" else message.role
                items.append({"type": "message", "role": role, "content": []})
            items[-1]["content"].append(_part(block, message.role))
    return items


def write_call(arguments: Json) -> Json:
    """The arguments of `messages.create` as those of `responses.create`."""
    turns = [Message.of(turn["role"], turn["content"], "injected") for turn in arguments["messages"]]
    tools = [_written_tool(tool) for tool in arguments.get("tools", ())]
    custom = {tool.get("name") for tool in tools if tool.get("type") == "custom"}
    items = _with_custom_calls([item for turn in turns for item in write(turn)], custom)
    body = {"model": arguments["model"], "instructions": prose_of(arguments.get("system")), "input": items}
    body |= {"tools": tools, "max_output_tokens": arguments["max_tokens"]}
    return {name: value for name, value in body.items() if value}


def streamed(arguments: Json, like: Json) -> Json:
    return write_call(arguments) | {"stream": True, "store": False}


def _written_tool(tool: Json) -> Json:
    if "input_schema" not in tool:
        return tool
    about: Json = {name: tool[name] for name in ("name", "description") if name in tool}
    return {"type": "function", **about, "parameters": tool["input_schema"], "strict": False}


def _with_custom_calls(items: list[Json], custom: set[object]) -> list[Json]:
    """A custom tool takes free text, which our messages keep as the one argument `input`."""
    ids = {item["call_id"] for item in items if item["type"] == "function_call" and item["name"] in custom}
    for item in (item for item in items if item.get("call_id") in ids):
        item["type"] = item["type"].replace("function_call", "custom_tool_call")
        if "arguments" in item:
            item["input"] = as_text(arguments_of(as_text(item.pop("arguments"))).get("input"))
    return items


def pieces(event: Json) -> tuple[str, str]:
    """The reasoning and the text that one event of a stream adds."""
    kind, delta = as_text(event.get("type")), as_text(event.get("delta"))
    return delta if "reasoning" in kind else "", delta if "output_text" in kind or "refusal" in kind else ""


def _part(block: Block, role: str) -> Json:
    if block["type"] == "image":
        return {"type": "input_image", "image_url": url_of(block)}
    if block["type"].startswith("input_"):
        return dict(block)
    text = block["text"] if block["type"] == "text" else json.dumps(block, ensure_ascii=False)
    return {"type": "output_text" if role == "assistant" else "input_text", "text": text}


def usage(counts: object) -> Usage | None:
    found = as_dict(counts)
    details = as_dict(found.get("input_tokens_details"))
    used = usage_of(found.get("input_tokens"), found.get("output_tokens"), details.get("cached_tokens"))
    return used and replace(used, cache_write=as_count(details.get("cache_write_tokens")))


def _with_fees(used: Usage, body: Json) -> Usage:
    made = as_dicts(body["output"])
    actions = [as_dict(item.get("action")).get("type") for item in made if item.get("type") == "web_search_call"]
    fees = dict.fromkeys(_FEES[kind] for item in made if (kind := as_text(item.get("type"))) in _FEES)
    searches = sum(action in (None, "search") for action in actions)
    return replace(used, searches=searches, fee=", ".join(fees)).with_tier(body.get("service_tier"))


def reply(body: Json, *, resend: bool = False) -> Answer:
    """With `resend` it is for an agent of ours: its reasoning can be sent back, and it stops in Anthropic's words."""
    if "output" not in body or body.get("status") in ("failed", "cancelled", "queued", "in_progress"):
        raise BadInput("The response holds no finished reply.")
    read_items = [
        _sealed(item) if resend and item.get("encrypted_content") else read(item) for item in as_dicts(body["output"])
    ]
    blocks = [block for message in read_items if message.role == "assistant" for block in message.content]
    stop = as_text(as_dict(body.get("incomplete_details")).get("reason")) or as_text(body.get("status"))
    if resend:
        has_calls = stop == "completed" and any(block["type"] == "tool_use" for block in blocks)
        stop = "tool_use" if has_calls else _STOPS.get(stop, stop)
    model, id = as_text(body.get("model")), as_text(body.get("id"))
    used = (found := usage(body.get("usage"))) and _with_fees(found, body)
    return Answer(Message.of("assistant", blocks), used, model, stop, id)


def _sealed(item: Json) -> Message:
    text = prose_of(item.get("content")) or prose_of(item.get("summary"))
    return Message.of("assistant", [{"type": "thinking", "thinking": text, "signature": _SEAL + json.dumps(item)}])


class Stream:
    def __init__(self, *, resend: bool = False) -> None:
        self._resend = resend
        self._items: list[tuple[int, Json]] = []
        self._response: Json | None = None

    def feed(self, event: Json) -> None:
        if event.get("type") == "response.output_item.done":
            self._items.append((as_count(event.get("output_index")), as_dict(event.get("item"))))
        elif event.get("type") in _ENDINGS:
            self._response = as_dict(event.get("response"))

    def answer(self) -> Answer | None:
        if self._response is None:
            return None
        # Some servers do not repeat the items at the end.
        items = [item for _, item in sorted(self._items, key=lambda pair: pair[0])]
        return reply(self._response | {"output": self._response.get("output") or items}, resend=self._resend)


class Splicer(dialect.Splicer):
    def shortened(self, items: Sequence[Json], written: list[Json], shown: Message) -> list[Json]:
        inputs = {block["id"]: json.dumps(block.get("input"), ensure_ascii=False) for block in shown.blocks("tool_use")}
        is_one_text = sum(item.get("role") == "assistant" for item in items) == 1

        def shortened(item: Json) -> Json:
            if is_one_text and item.get("role") == "assistant":
                return item | {"content": [{"type": "output_text", "text": shown.prose}]}
            field = next((name for name in ("arguments", "input") if isinstance(item.get(name), str)), None)
            cut = inputs.get(as_text(item.get("call_id")), "")
            return item | {field: cut} if field and cut.startswith('{"omitted"') else item

        return [shortened(item) for item in items]

    def _joined(self, first: Json, second: Json) -> list[Json]:
        return [first, second]
