"""Anthropic Messages. Our messages have this shape already."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Final

from msgspec.structs import replace

from lcm_tui.core.errors import BadInput
from lcm_tui.core.messages import THINKING, Message, Usage
from lcm_tui.dialects import dialect
from lcm_tui.dialects.dialect import Answer, blocks_in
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
BINDS_THINKING, SPLITS_REPLIES, KEEPS_HISTORY = True, False, False
IDLE_EVENT = b'event: ping\ndata: {"type": "ping"}\n\n'

_BILLING_LINE = "x-anthropic-billing-header:"
"""Claude Code's first system block, which changes by itself and is no part of what the model reads."""
COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_OWN_PASSES = ("message", "fallback_message")
_MARK = "cache_control"
_MOST_MARKS = 4
_PIECES = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
    "compaction_delta": "content",
}


def history(body: Json) -> object:
    return body.get("messages")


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


def write_call(arguments: Json) -> Json:
    return arguments


def streamed(arguments: Json, like: Json) -> Json:
    return arguments | {"stream": True}


def pieces(event: Json) -> tuple[str, str]:
    delta = as_dict(event.get("delta") or event.get("content_block"))
    return as_text(delta.get("thinking")), as_text(delta.get("text"))


def unmarked(content: object) -> object:
    """Blocks without their cache marks."""
    if not isinstance(content, list):
        return content
    return [without_mark(block) if isinstance(block, dict) else block for block in content]


def without_mark(block: Json) -> Json:
    bare = {key: value for key, value in block.items() if key != _MARK}
    return (
        bare | {"content": unmarked(bare["content"])}
        if bare.get("type") == "tool_result" and "content" in bare
        else bare
    )


def usage(counts: object) -> Usage | None:
    return passes(counts, "")[0]


def passes(counts: object, model: str) -> tuple[Usage | None, list[tuple[str, Usage]]]:
    """The usage that gives the prompt's size, and each other pass's with its model.

    The server may make several: to run its own tools, ask an advisor, compact, or fall back to another model.
    """
    fields = as_dict(counts)
    tier = fields.get("speed"), fields.get("service_tier"), fields.get("inference_geo")
    iterations = as_dicts(fields.get("iterations"))
    own = [each for each in iterations if each.get("type") in _OWN_PASSES] if len(iterations) > 1 else []
    last = own[-1] if own and summed_usage(own[-1], COUNTS) else None
    if not (main := summed_usage(last or counts, COUNTS)):
        return None, []
    others = []
    for each in iterations if last else ():
        # An attempt that was declined before any output is free, but for a few categories.
        is_free = _is_fallback(own[-1]) and not as_count(each.get("output_tokens"))
        if each is not last and not is_free and (found := summed_usage(each, COUNTS)):
            its_tier = tier[1:] if each.get("type") == "advisor_message" else tier  # An advisor is never fast.
            others.append((as_text(each.get("model")) or model, found.with_tier(*its_tier)))
    if searches := as_count(as_dict(fields.get("server_tool_use")).get("web_search_requests")):
        main = replace(main, searches=searches)
    return main.with_tier(*tier), others


def reply(body: Json) -> Answer:
    if "content" not in body:
        raise BadInput("The reply has no content.")
    message = Message.of("assistant", body["content"])
    model, stop, id = (as_text(body.get(name)) for name in ("model", "stop_reason", "id"))
    details = {name: value for name, value in as_dict(body.get("stop_details")).items() if as_text(value)}
    fallbacks = [each for each in as_dicts(as_dict(body.get("usage")).get("iterations")) if _is_fallback(each)]
    model = as_text(fallbacks[-1].get("model")) or model if fallbacks else model
    main, others = passes(body.get("usage"), model)
    return Answer(message, main, model, stop, id, details or None, others, bool(fallbacks))


def _is_fallback(iteration: Json) -> bool:
    return iteration.get("type") == "fallback_message"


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
        for (index, field), texts in self._pieces.items():
            if (text := "".join(texts)) and index in blocks:
                block = blocks[index]
                block |= (
                    {"input": arguments_of(text)}
                    if field == "partial_json"
                    else {field: as_text(block.get(field)) + text}
                )
        return reply(self._message | {"content": list(blocks.values())})


class Splicer(dialect.Splicer):
    def __init__(self) -> None:
        super().__init__()
        self._waiting: list[Json] = []
        """A system message is taken only between a user's turn and a reply."""
        self._ours_end: tuple[int, int] | None = None
        """The item and block at which our last text ends."""

    def add_ours(self, items: Sequence[Json]) -> None:
        super().add_ours(items)
        if items:
            self._ours_end = len(self._items) - 1, len(self._items[-1]["content"]) - 1

    def add_clients(self, item: Json, *, is_moved: bool) -> None:
        if is_moved:
            item = item | {"content": unmarked(item.get("content"))}
        if item.get("role") == "system":
            self._waiting.append(item)
            return
        if item.get("role") == "assistant":
            self._items += self._waiting
            self._waiting.clear()
        super().add_clients(item, is_moved=is_moved)

    def finish(self, body: Json, lead: list[Json]) -> list[Json]:
        items, end = lead + self._items + self._waiting, self._ours_end
        return _marked(body, items, (len(lead) + end[0], end[1])) if end else items

    def reply_with(self, items: Sequence[Json], thought: Message | None) -> list[Json]:
        [item] = items
        blocks = [block for block in blocks_in(item) if block.get("type") not in THINKING]
        for at, block in enumerate(thought.content if thought else ()):
            if block["type"] in THINKING:
                blocks.insert(at, dict(block))
        return [item] if blocks == blocks_in(item) else [item | {"content": blocks}] if blocks else []


def _marked(body: Json, items: list[Json], ours_end: tuple[int, int]) -> list[Json]:
    """The client's marks stay. One goes after our text, and one at the end if folding took the client's away."""
    items, theirs = list(items), list(_marks(items))
    standing = [block[_MARK] for name in ("tools", "system") for block in as_dicts(body.get(name)) if block.get(_MARK)]
    room = _MOST_MARKS - len(standing) - len(theirs) - bool(body.get(_MARK))
    # A mark may not outlive one before it, so ours live as long as those that the client put into its history.
    nearest = theirs or list(_marks(body["messages"][-_MOST_MARKS:]))
    like = nearest[0][2] if nearest else body.get(_MARK) or {"type": "ephemeral"}
    wanted = [ours_end]
    last = next((at for at in reversed(range(len(items))) if blocks_in(items[at])), 0)
    if not body.get(_MARK) and not any((at, block) > ours_end for at, block, _ in theirs):
        if isinstance(items[last].get("content"), list):  # A string would be a block now and a string again next time.
            wanted.insert(0, (last, len(blocks_in(items[last])) - 1))
    elif room <= 0 and len(theirs) > 1:
        items[theirs[0][0]] = _with_mark(items[theirs[0][0]], theirs[0][1], None)
        room += 1
    for at, block in list(dict.fromkeys(wanted))[: max(0, room)]:
        if blocks_in(items[at])[block].get("type") not in THINKING:
            items[at] = _with_mark(items[at], block, like)
    return items


def _marks(items: list[Json]) -> Iterator[tuple[int, int, object]]:
    for at, item in enumerate(items):
        content = item.get("content")
        for index, block in enumerate(content if isinstance(content, list) else ()):
            if mark := block.get(_MARK):
                yield at, index, mark
            if isinstance(inner := block.get("content"), list):
                yield from ((at, index, each[_MARK]) for each in as_dicts(inner) if each.get(_MARK))


def _with_mark(item: Json, index: int, mark: object) -> Json:
    blocks = blocks_in(item)
    blocks[index] = without_mark(blocks[index]) | ({_MARK: mark} if mark else {})
    return item | {"content": blocks}
