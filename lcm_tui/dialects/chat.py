"""OpenAI Chat Completions, as OpenAI, OpenRouter, vLLM, llama.cpp and Ollama speak it."""

import json
from typing import Final

from msgspec.structs import replace

from lcm_tui.core.errors import BadInput
from lcm_tui.core.ids import canonical_json
from lcm_tui.core.messages import Block, Message, Usage, content_text, is_text_document, result_blocks, text_block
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
    result_block,
    thinking_of,
    tools_of,
    url_of,
    usage_of,
)

NAME: Final = "openai-chat"
ROUTE = "/chat/completions"
BINDS_THINKING = SPLITS_REPLIES = KEEPS_HISTORY = False
IDLE_EVENT = b": waiting\n\n"

_REASONING_TEXT = ("reasoning_content", "reasoning")
_SEAL = "openai-chat:"
_STOPS = {
    "stop": "end_turn",
    "length": "max_tokens",
    "tool_calls": "tool_use",
    "function_call": "tool_use",
    "content_filter": "refusal",
}
_ABOUT = ("id", "model", "usage", "service_tier", "error")
_SEE_BELOW = "[The image or file is in the next message.]"


def history(body: Json) -> object:
    return body.get("messages")


def preamble(body: Json) -> tuple[str, list[Json]]:
    """The system prompt is an item of the history here."""
    return "", tools_of(body.get("tools") or [{"function": item} for item in as_dicts(body.get("functions"))])


def read(item: Json, *, resend: bool = False) -> Message:
    """With `resend`, a reply's reasoning is marked so that prompts keep it and `write` gives it back as it came."""
    role, content = as_dict(item).get("role"), as_dict(item).get("content")
    if role == "assistant":
        thinking = _sealed_thinking(item) if resend else thinking_of(_reasoning(item))
        return Message.of(role, [*thinking, *blocks_of(content or item.get("refusal")), *_calls(item)])
    if role in ("tool", "function"):
        return Message.of("user", [result_block(item.get("tool_call_id") or item.get("name"), content)])
    if role in ("system", "developer"):
        return Message.of("system", blocks_of(content), "injected")
    if role != "user":
        raise BadInput(f"A message's role must be user, assistant, tool, system or developer, not {str(role)[:40]!r}.")
    return Message.of(role, [_file_as_document(block) for block in blocks_of(content)])


def _reasoning(item: Json) -> str:
    return next(filter(None, (as_text(item.get(name)) for name in _REASONING_TEXT)), "")


def _sealed_thinking(item: Json) -> list[Block]:
    """Servers that reason in a tool loop want it back. The signature says in which fields, and holds the opaque one."""
    fields = {name: None for name in _REASONING_TEXT if as_text(item.get(name))}
    details = {"reasoning_details": found} if (found := as_dicts(item.get("reasoning_details"))) else {}
    if not (fields or details):
        return []
    return [{"type": "thinking", "thinking": _reasoning(item), "signature": _SEAL + canonical_json(fields | details)}]


def _calls(item: Json) -> list[Block]:
    calls = as_dicts(item.get("tool_calls"))
    if function := as_dict(item.get("function_call")):
        calls.append({"id": function.get("name"), "function": function})  # Its result is matched by name.
    blocks = []
    for number, call in enumerate(calls):
        function = as_dict(call.get("function") or call.get("custom")) or call
        arguments = function.get("arguments", function.get("input"))
        blocks.append(call_block(as_text(call.get("id")) or f"call_{number}", function.get("name"), arguments))
    return blocks


def _file_as_document(part: object) -> object:
    head, _, data = as_text(as_dict(as_dict(part).get("file")).get("file_data")).partition(";base64,")
    source = {"type": "base64", "media_type": head.removeprefix("data:"), "data": data}
    return {"type": "document", "source": source} if data else part


def write(message: Message) -> list[Json]:
    return _items(message.role, message.content)


def write_request(request: Json) -> Json:
    """The `messages` and `tools` for a request in the Messages API's shape."""
    system = request.get("system") or []
    turns: list[Json] = [{"role": "system", "content": system}, *request["messages"]]
    tools = {"tools": [write_tool(tool) for tool in request["tools"]]} if request.get("tools") else {}
    return {"messages": [item for turn in turns for item in _items(turn["role"], blocks_of(turn["content"]))], **tools}


def write_call(arguments: Json, limit_name: str = "max_completion_tokens") -> Json:
    """The arguments of `messages.create` as those of `chat.completions.create`."""
    model = {"model": arguments["model"]} if "model" in arguments else {}
    return {**model, limit_name: arguments["max_tokens"], **write_request(arguments)}


def streamed(arguments: Json, like: Json) -> Json:
    body = write_call(arguments, "max_tokens" if "max_tokens" in like else "max_completion_tokens")
    return body | {"stream": True, "stream_options": {"include_usage": True}}


def write_tool(tool: Json) -> Json:
    if "input_schema" not in tool:
        return tool
    about = {name: tool[name] for name in ("name", "description", "strict") if name in tool}
    return {"type": "function", "function": about | {"parameters": tool["input_schema"]}}


def _items(role: str, blocks: list[Block]) -> list[Json]:
    if role == "assistant":
        return [_written_reply(blocks)]
    items: list[Json] = []
    said: list[Block] = []
    for block in blocks:
        if block["type"] != "tool_result":
            said.append(block)
            continue
        # A tool's message can hold only text.
        media = [inner for inner in result_blocks(block) if _is_media(inner)]
        words = [text_block(_SEE_BELOW) if _is_media(inner) else inner for inner in result_blocks(block)]
        items.append({"role": "tool", "tool_call_id": block["tool_use_id"], "content": _content(words)})
        said += media
    return [*items, {"role": role, "content": _content(said)}] if said else items


def _written_reply(blocks: list[Block]) -> Json:
    item: Json = {"role": "assistant", "content": _content([block for block in blocks if block["type"] == "text"])}
    for block in blocks:
        if block["type"] == "tool_use":
            function = {"name": block["name"], "arguments": json.dumps(block.get("input", {}), ensure_ascii=False)}
            item.setdefault("tool_calls", []).append({"id": block["id"], "type": "function", "function": function})
        elif block["type"] == "thinking" and as_text(block.get("signature")).startswith(_SEAL):
            fields = arguments_of(block["signature"].removeprefix(_SEAL))
            item |= {name: value or block["thinking"] for name, value in fields.items()}
    return item


def _content(blocks: list[Block]) -> str | list[Json]:
    """One string where that will do: many chat templates take nothing else."""
    if any(map(_is_media, blocks)):
        return [_media_part(block) if _is_media(block) else {"type": "text", "text": _text(block)} for block in blocks]
    return "\n\n".join(map(_text, blocks))


def _text(block: Block) -> str:
    is_text = block["type"] == "text" or is_text_document(block)
    return content_text([block]) if is_text else json.dumps(block, ensure_ascii=False)


def _is_media(block: Block) -> bool:
    kind = as_dict(block.get("source")).get("type")
    return (block["type"], kind) in [("image", "base64"), ("image", "url"), ("document", "base64")]


def _media_part(block: Block) -> Json:
    if block["type"] == "image":
        return {"type": "image_url", "image_url": {"url": url_of(block)}}
    return {"type": "file", "file": {"filename": "document.pdf", "file_data": url_of(block)}}


def usage(reported: object) -> Usage | None:
    counts = as_dict(reported)
    details = as_dict(counts.get("prompt_tokens_details"))
    cached = details.get("cached_tokens") or counts.get("prompt_cache_hit_tokens")
    found = usage_of(counts.get("prompt_tokens"), counts.get("completion_tokens"), cached)
    return found and replace(found, cache_write=as_count(details.get("cache_write_tokens")))


def reply(body: Json, *, resend: bool = False) -> Answer:
    choice = _first_choice(body)
    if not (item := as_dict(choice.get("message"))):
        raise BadInput("A chat completion must have a message in its 'choices'.")
    message, reason = read(item | {"role": "assistant"}, resend=resend), as_text(choice.get("finish_reason"))
    stop = "refusal" if item.get("refusal") else _STOPS.get(reason or "stop", reason)
    if stop == "end_turn" and message.blocks("tool_use"):
        stop = "tool_use"
    used = (found := usage(body.get("usage"))) and found.with_tier(body.get("service_tier"))
    return Answer(message, used, as_text(body.get("model")), stop, as_text(body.get("id")))


def _first_choice(body: Json) -> Json:
    return next((choice for choice in as_dicts(body.get("choices")) if not choice.get("index")), {})


def pieces(event: Json) -> tuple[str, str]:
    """The reasoning and the text that one event of a stream adds."""
    delta = as_dict(_first_choice(event).get("delta"))
    return _reasoning(delta), as_text(delta.get("content")) + as_text(delta.get("refusal"))


class Stream:
    """Puts a streamed reply together."""

    def __init__(self, *, resend: bool = False) -> None:
        self._resend = resend
        self._about: Json = {}
        self._texts: dict[str, list[str]] = {}
        self._details: list[Json] = []
        self._calls: list[_Call] = []
        self._reason = ""

    def feed(self, event: Json) -> None:
        choice = _first_choice(event)
        delta = as_dict(choice.get("delta"))
        self._about |= {name: event[name] for name in _ABOUT if event.get(name)}
        self._reason = as_text(choice.get("finish_reason")) or self._reason
        for name in ("content", "refusal", *_REASONING_TEXT):
            if piece := as_text(delta.get(name)):
                self._texts.setdefault(name, []).append(piece)
        for detail in as_dicts(delta.get("reasoning_details")):
            self._add_detail(detail)
        for call in as_dicts(delta.get("tool_calls")):
            self._add_call(call)

    def answer(self) -> Answer | None:
        if self._reason in ("", "error") or "error" in self._about:
            return None
        item: Json = {name: "".join(texts) for name, texts in self._texts.items()}
        item |= {"reasoning_details": self._details, "tool_calls": [call.whole() for call in self._calls]}
        return reply(self._about | {"choices": [{"message": item, "finish_reason": self._reason}]}, resend=self._resend)

    def _add_detail(self, detail: Json) -> None:
        """OpenRouter sends a readable block in pieces, and its signature last."""
        last = self._details[-1] if self._details else {}
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(as_text(detail.get("type")))
        if field and all(last.get(name) == detail.get(name) for name in ("type", "index")):
            joined = as_text(last.get(field)) + as_text(detail.get(field))
            last |= {name: value for name, value in detail.items() if value} | {field: joined}
        else:
            self._details.append(dict(detail))

    def _add_call(self, piece: Json) -> None:
        """Some versions of Ollama give no index, or 0 for every call, so a new id also begins a new call."""
        id, index = as_text(piece.get("id")), piece.get("index")
        call = next((call for call in reversed(self._calls) if call.index == index), None)
        if call is None or (id and call.id and id != call.id):
            self._calls.append(call := _Call(index))
        function = as_dict(piece.get("function") or piece.get("custom"))
        call.id, call.name = call.id or id, call.name or as_text(function.get("name"))
        if arguments := function.get("arguments", function.get("input")):
            call.arguments.append(arguments if isinstance(arguments, str) else json.dumps(arguments))


class _Call:
    def __init__(self, index: object) -> None:
        self.index = index
        self.id = self.name = ""
        self.arguments: list[str] = []

    def whole(self) -> Json:
        return {"id": self.id, "function": {"name": self.name, "arguments": "".join(self.arguments)}}


class Splicer(dialect.Splicer):
    def _joined(self, first: Json, second: Json) -> list[Json]:
        if isinstance(first.get("content"), str) and isinstance(second.get("content"), str):
            return [first | second | {"content": f"{first['content']}\n\n{second['content']}"}]
        return super()._joined(first, second)
