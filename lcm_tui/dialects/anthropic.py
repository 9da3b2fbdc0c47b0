"""Anthropic Messages. Our messages have this shape already."""

from collections import defaultdict
from typing import Final

from lcm_tui.core.errors import BadInput
from lcm_tui.core.messages import THINKING, Message, Usage
from lcm_tui.dialects.dialect import Answer
from lcm_tui.dialects.fields import (
    Json,
    arguments_of,
    as_count,
    as_dict,
    as_dicts,
    as_list,
    as_text,
    blocks_of,
    summed_usage,
    tools_of,
)

NAME: Final = "anthropic-messages"
ROUTE = "/messages"

_BILLING_LINE = "x-anthropic-billing-header:"
"""Claude Code's first system block, which changes by itself and is no part of what the model reads."""
COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_PIECES = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
    "compaction_delta": "content",
}


def preamble(body: Json) -> tuple[str, list[Json]]:
    texts = [as_text(block.get("text")) for block in as_dicts(blocks_of(body.get("system")))]
    system = "\n".join(text for text in texts if not text.startswith(_BILLING_LINE))
    return system, list(map(without_mark, tools_of(body.get("tools"))))


def read(item: Json) -> Message:
    role = item.get("role")
    content = Message.of("user", item.get("content") or []).content
    return Message.of(role, unmarked(content), "injected" if role == "system" else None)


def write(message: Message) -> list[Json]:
    return [{"role": message.role, "content": message.content}]


def without_thinking(item: Json) -> Json | None:
    """None if nothing else was in it."""
    if not isinstance(content := item.get("content"), list):
        return item
    kept = [block for block in content if as_dict(block).get("type") not in THINKING]
    return item if len(kept) == len(content) else item | {"content": kept} if kept else None


def unmarked(content: object) -> object:
    """Blocks without their cache marks."""
    if not isinstance(content, list):
        return content
    return [without_mark(block) if isinstance(block, dict) else block for block in content]


def without_mark(block: Json) -> Json:
    bare = {key: value for key, value in block.items() if key != "cache_control"}
    return (
        bare | {"content": unmarked(bare["content"])}
        if bare.get("type") == "tool_result" and "content" in bare
        else bare
    )


def usage(counts: object) -> Usage | None:
    return passes(counts, "")[0]


def passes(counts: object, model: str) -> tuple[Usage | None, list[tuple[str, Usage]]]:
    """The usage that gives the prompt's size, and each other pass's with its model.

    Where the server made several passes, to ask an advisor or to compact, the counts at the top are their sum.
    """
    iterations = as_dicts(as_dict(counts).get("iterations"))
    own = [each for each in iterations if each.get("type") == "message"]
    if len(iterations) < 2 or not own or not (last := summed_usage(own[-1], COUNTS)):
        return summed_usage(counts, COUNTS), []
    others = [(each, summed_usage(each, COUNTS)) for each in iterations if each is not own[-1]]
    return last, [(as_text(each.get("model")) or model, found) for each, found in others if found]


def reply(body: Json) -> Answer:
    if "content" not in body:
        raise BadInput("The reply has no content.")
    message = Message.of("assistant", body["content"])
    model, stop, id = (as_text(body.get(name)) for name in ("model", "stop_reason", "id"))
    details = {name: value for name, value in as_dict(body.get("stop_details")).items() if as_text(value)}
    return Answer(message, usage(body.get("usage")), model, stop, id, details or None)


class Stream:
    def __init__(self) -> None:
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        self._is_finished = False

    def feed(self, event: Json) -> None:
        kind, index, delta = event.get("type"), as_count(event.get("index")), as_dict(event.get("delta"))
        if kind == "message_start":
            self._message = dict(as_dict(event.get("message")))
            self._blocks = dict(enumerate(as_dicts(self._message.get("content"))))
        elif kind == "content_block_start":
            self._blocks[index] = dict(as_dict(event.get("content_block")))
        elif kind == "content_block_delta" and index in self._blocks:
            if field := _PIECES.get(as_text(delta.get("type"))):
                self._pieces[index, field].append(as_text(delta.get(field)))
            elif "citation" in delta:
                block = self._blocks[index]
                block["citations"] = [*as_list(block.get("citations")), delta["citation"]]
        elif kind == "message_delta":
            counts = {name: value for name, value in as_dict(event.get("usage")).items() if value}
            self._message |= delta | {"usage": as_dict(self._message.get("usage")) | counts}
        elif kind in ("message_stop", "error"):
            self._is_finished = kind == "message_stop"

    def answer(self) -> Answer | None:
        if not self._is_finished:
            return None
        blocks = {index: dict(block) for index, block in sorted(self._blocks.items())}
        for (index, field), pieces in self._pieces.items():
            if (text := "".join(pieces)) and index in blocks:
                block = blocks[index]
                block |= (
                    {"input": arguments_of(text)}
                    if field == "partial_json"
                    else {field: as_text(block.get(field)) + text}
                )
        return reply(self._message | {"content": list(blocks.values())})
