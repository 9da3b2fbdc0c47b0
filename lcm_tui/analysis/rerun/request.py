"""A request's body as text that can be changed, in any dialect.

Changes are made in the body that was sent, so that nothing else differs. A call and its result leave together or not
at all: one that must stay is emptied, and keeps its id.
"""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import reduce
from operator import getitem
from typing import Any, Literal, NamedTuple, cast

from lcm_tui.core.errors import BadInput
from lcm_tui.core.messages import THINKING, text_block
from lcm_tui.core.requests import Body
from lcm_tui.dialects.fields import Json, as_dict, as_dicts, as_text

Path = tuple[str | int, ...]

REMOVED = "[removed]"
_READ_FIELDS = ("tools", "system", "instructions", "messages", "input")
_KEPT_FIELDS = (
    *_READ_FIELDS,
    *("model", "tool_choice", "parallel_tool_calls", "thinking", "output_config", "reasoning", "reasoning_effort"),
    *("text", "response_format", "temperature", "top_p", "stop", "stop_sequences", "include", "cache_control"),
    "prompt_cache_key",
)
"""Any other might make the provider run a tool, keep the reply or charge above its list price."""
_CLIENT_TOOLS = ("custom", "function", "namespace", "local_shell", "apply_patch", "bash_", "text_editor_", "memory_")
_TEXT_FIELDS = ("text", "description", "content", "output", "function", "tools", "tool", "definition", "tool_calls")
_MEDIA = ("image", "document", "image_url", "file", "input_image", "input_file")
_THOUGHT_FIELDS = ("reasoning", "reasoning_content", "reasoning_details")
_MARK = "cache_control"


class Slot(NamedTuple):
    """A place in the body that the model reads."""

    path: Path
    text: str
    kind: Literal["text", "arguments", "media"] = "text"
    owner: tuple[str, str] = ("", "")
    """`call` or `result` with the call's id, or `tool` with its name."""


class TextRange(NamedTuple):
    slot: int
    start: int
    end: int


class EditableRequest:
    def __init__(self, body: Body) -> None:
        self.history = "input" if "input" in body else "messages"
        hosted = {tool["name"] for tool in as_dicts(body.get("tools")) if "name" in tool and not _is_clients(tool)}
        kept = {name: body[name] for name in _KEPT_FIELDS if name in body}
        self.body = _filtered(kept, lambda tool: _is_clients(tool) and tool.get("name") not in hosted)
        is_same = (self.body.get("tools"), self.items) == (body.get("tools") or None, body[self.history])
        self.lost_tools = not is_same or "mcp_servers" in body
        """Whether it had tools that the provider would have run."""
        self.has_thinking = not self.lost_tools
        """Whether thinking is sent, as far as it still follows the text that it was written after."""
        self.slots = [slot for name in _READ_FIELDS for slot in _slots(self.body.get(name), (name,))]

    @property
    def items(self) -> list[Json]:
        items: list[Json] = self.body[self.history]
        return items

    def text(self, span: TextRange) -> str:
        return self.slots[span.slot].text[span.start : span.end]

    def item_of(self, slot: int) -> int:
        """Its place in the history, or -1 for what comes before that."""
        field, index, *_ = (*self.slots[slot].path, 0)
        return int(index) if field == self.history else -1

    def changed(
        self,
        edits: Mapping[TextRange, str],
        added: Sequence[Json] = (),
        tools_out: Collection[str] = (),
        cached_at: Collection[int] | None = None,
    ) -> Body:
        """`added` are items for the end. `cached_at` moves Anthropic's cache marks to just before two such items."""
        body: Body = json.loads(json.dumps(self.body))
        emptied = self._edit(body, edits)
        if tools_out:
            body = _filtered(body, lambda tool: as_dict(tool.get("function", tool)).get("name") not in tools_out)
        if tools_out or self.lost_tools:
            # These may name a tool that is gone, or be refused where none is left.
            body = {name: value for name, value in body.items() if name not in ("tool_choice", "parallel_tool_calls")}
        items = body[self.history]
        first = (
            0 if tools_out or not self.has_thinking else min(map(self.item_of, _slots_of(edits)), default=len(items))
        )
        gone = self._removable(emptied)
        kept: list[Json | None] = [
            None if at in gone else _without_thinking(item) if at >= first else item for at, item in enumerate(items)
        ]
        end = len(kept) - next((n for n, item in enumerate(reversed(items)) if item.get("role") != "system"), 0)
        kept[end:end] = json.loads(json.dumps(added))
        if cached_at is not None:
            _move_marks(body, kept, cached_at)
        body[self.history] = list(filter(None, kept))
        return body

    def _edit(self, body: Body, edits: Mapping[TextRange, str]) -> set[int]:
        """Returns the slots in which nothing is left."""
        texts = {slot: self.slots[slot].text for slot in _slots_of(edits)}
        for span in sorted(edits, reverse=True):
            texts[span.slot] = texts[span.slot][: span.start] + edits[span] + texts[span.slot][span.end :]
        for index, text in texts.items():
            *way, key = self.slots[index].path
            _put(reduce(getitem, way, cast(Any, body)), key, self.slots[index].kind, text)
        return {index for index, text in texts.items() if not text.strip()}

    def _removable(self, emptied: set[int]) -> set[int]:
        """The items in which nothing is left, and which nothing that stays needs beside it."""
        staying = {0, len(self.items) - 1} | {self.item_of(at) for at in range(len(self.slots)) if at not in emptied}
        staying |= {at for at, item in enumerate(self.items) if "output_config" in item}
        gone = set(map(self.item_of, emptied)) - staying - {-1}
        bound: dict[str, set[int]] = {}
        for at, slot in enumerate(self.slots):
            if slot.owner[0] in ("call", "result"):
                bound.setdefault(slot.owner[1], set()).add(self.item_of(at))
        # Anthropic takes a system message only between a user's turn and a reply.
        systems = [at for at, item in enumerate(self.items) if item.get("role") == "system" and at]
        while needed := {at for group in bound.values() if not group <= gone for at in group & gone} | {
            at + side for at in systems if at not in gone for side in (-1, 1) if at + side in gone
        }:
            gone -= needed
        return gone


def _slots_of(edits: Mapping[TextRange, str]) -> set[int]:
    return {span.slot for span in edits}


def _slots(value: object, path: Path, owner: tuple[str, str] = ("", "")) -> Iterator[Slot]:
    if isinstance(value, str) and value:
        yield Slot(path, value, "text", owner)
    for index, each in enumerate(value) if isinstance(value, list) else ():
        yield from _slots(each, (*path, index), owner)
    fields, kind = as_dict(value), as_text(as_dict(value).get("type"))
    if kind in (*THINKING, "reasoning") or kind.endswith("_tool_result"):
        return  # The provider sealed these.
    if kind in _MEDIA:
        yield Slot(path, "[image or document]", "media", owner)
        return
    if (kind in ("tool_use", "function") and "id" in fields) or (kind.endswith("_call") and "call_id" in fields):
        inner, way = (fields["function"], (*path, "function")) if "function" in fields else (fields, path)
        for key in inner.keys() & {"input", "arguments"}:
            text = inner[key] if isinstance(inner[key], str) else json.dumps(inner[key], ensure_ascii=False)
            id = as_text(fields.get("call_id") or fields.get("id"))
            yield Slot((*way, key), text, "text" if kind == "custom_tool_call" else "arguments", ("call", id))
        return
    if id := as_text(fields.get("tool_use_id") or fields.get("tool_call_id") or fields.get("call_id")):
        owner = ("result", id)
    elif "name" in fields and "description" in fields:
        owner = ("tool", as_text(fields["name"]))
    found = [slot for key in _TEXT_FIELDS if key in fields for slot in _slots(fields[key], (*path, key), owner)]
    # An empty result still binds its item to the call's.
    yield from found or (
        [Slot((*path, "output" if "output" in fields else "content"), "", "text", owner)] if id else []
    )


def _put(holder: Any, key: str | int, kind: str, text: str) -> None:
    if kind == "media":
        holder[key] = {"type": "input_text" if holder[key]["type"].startswith("input_") else "text", "text": REMOVED}
    elif kind == "arguments":
        try:
            arguments = json.loads(text or "{}")
        except ValueError:
            raise BadInput("That change would break a tool call's arguments; drop its message instead.") from None
        holder[key] = text or "{}" if isinstance(holder[key], str) else arguments
    else:
        holder[key] = text if text.strip() else REMOVED


def _without_thinking(item: Json) -> Json | None:
    """An id goes too, since by it OpenAI would ask for the reasoning that came with the item."""
    bare = {key: value for key, value in item.items() if key not in (*_THOUGHT_FIELDS, "id")}
    if isinstance(content := item.get("content"), list) and content:
        bare["content"] = [block for block in content if as_dict(block).get("type") not in THINKING]
    return None if item.get("type") == "reasoning" or (content and not bare["content"]) else bare


def _is_clients(tool: Json) -> bool:
    return as_text(tool.get("type") or "custom").startswith(_CLIENT_TOOLS) or tool.get("execution") == "client"


def _tool_in(block: Json) -> Json:
    """The tool that a block of Anthropic's adds, removes or finds, if it is such a block."""
    tool = as_dict(block.get("tool")) or (block if block.get("type") == "tool_reference" else {})
    if tool.get("type") == "tool_reference":
        return {"name": tool.get("name") or tool.get("tool_name")}
    return as_dict(tool.get("definition")) or tool


def _filtered(holder: Json, stays: Callable[[Json], bool]) -> Json:
    """Tools are also in namespaces, and in the items and blocks of the history."""
    kept = dict(holder)
    if "tools" in holder:
        tools = (_filtered(tool, stays) for tool in as_dicts(holder["tools"]) if stays(tool))
        kept["tools"] = [tool for tool in tools if tool.get("tools") != []]
    if isinstance(holder.get("content"), list):
        kept["content"] = [
            text_block(REMOVED) if (tool := _tool_in(block)) and not stays(tool) else _filtered(block, stays)
            for block in as_dicts(holder["content"])
        ]
    for history in holder.keys() & {"input", "messages"} if "model" in holder else ():
        kept[history] = [_filtered(item, stays) for item in holder[history]]
    if "model" in holder and not kept.get("tools"):
        kept.pop("tools", None)
    return kept


def _move_marks(body: Body, items: Sequence[Json | None], cached_at: Collection[int]) -> None:
    """Of the four that are allowed, one ends the system prompt and one the request."""
    for holder in [body, *as_dicts(body.get("tools")), *as_dicts(body.get("system")), *filter(None, items)]:
        for block in [holder, *as_dicts(holder.get("content"))]:
            for inner in [block, *as_dicts(block.get("content"))]:
                inner.pop(_MARK, None)
    cuts = [*sorted(cached_at)[-2:], len(items)]
    ends = [next((item for item in items[: max(at, 0)][::-1] if item and item.get("content")), {}) for at in cuts]
    for holder, key in [(body, "system"), *((item, "content") for item in ends)]:
        if isinstance(text := holder.get(key), str) and text.strip():
            holder[key] = [text_block(text)]
        if (blocks := as_dicts(holder.get(key))) and blocks[-1].get("type") not in THINKING:
            blocks[-1][_MARK] = {"type": "ephemeral"}
