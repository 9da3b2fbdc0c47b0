"""A view as a valid Messages API request, however untidy the stored history is.

Past requests are rebuilt here and checked by hash, so the result for a released `Layout.version` must never change.
"""

import hashlib
import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypedDict, cast

from lcm_tui.core.events import Entry
from lcm_tui.core.ids import canonical_json
from lcm_tui.core.layout import SYSTEM_NOTES, Frame, Layout, Note
from lcm_tui.core.messages import THINKING, Block, Role, Turn, content_text, is_blank, text_block
from lcm_tui.core.requests import Body, Dialect
from lcm_tui.core.strings import sendable
from lcm_tui.core.summaries import OPAQUE, RECORDED, Summary
from lcm_tui.dialects.fields import Json
from lcm_tui.engine.prompt.view import QUOTE_KINDS, Row, View, shown_message
from lcm_tui.engine.prompt.wording import Wording, wording_of
from lcm_tui.store import requests

# Another agent's prompt, from its history. Nothing is repaired or wrapped, since none of our words were sent.

_Turn = tuple[Role, list[Block]]
_UNREADABLE = cast(Block, {"type": "compaction", "content": None})
"""Stands where the agent sent a summary that is encrypted, or that its file lacks."""


def their_summary(layout: Layout, summary: Summary) -> str | None:
    """What can be read of a summary in the agent's own request. None if the summary or the prompt is ours."""
    if not layout.is_theirs or summary.method not in (RECORDED, OPAQUE):
        return None
    return "" if summary.method == OPAQUE else Frame(*layout.frame).around(summary.text)


def their_blocks(view: View, row: Row) -> list[Block] | None:
    """What a row put into the agent's own request. None if the row is ours, as after a compaction by hand."""
    source, layout = row.source, view.layout
    if isinstance(source, Summary) and (text := their_summary(layout, source)) is not None:
        return [_UNREADABLE.copy() if source.method == OPAQUE else text_block(text)]
    if isinstance(source, Entry) and row.kind in ("message", "tool_result", "kept"):
        return shown_message(view.ledger, layout, source).content
    return None


def _spoken(frame: Frame, rows: list[tuple[Row, list[Block]]]) -> Iterator[_Turn]:
    for row, blocks in rows:
        if isinstance(row.source, Summary) and row.source.method == RECORDED:
            yield "user", [text_block(frame.question)]
            yield "assistant" if frame.question else "user", blocks
            yield "assistant", [text_block(frame.acceptance)]
        elif isinstance(row.source, Entry) and row.kind not in ("task", "pin", "retrieved"):
            yield row.source.role, blocks
        else:
            yield "user", blocks


def turns_of(view: View, rows: list[tuple[Row, list[Block]]]) -> list[Turn]:
    """Neighbours in one role make one turn."""
    turns: list[_Turn] = []
    for role, blocks in _spoken(Frame(*view.layout.frame), rows):
        if sent := [block for block in blocks if _was_sent(block)]:
            if not turns or turns[-1][0] != role:
                turns.append((role, []))
            turns[-1][1].extend(sent)
    if no_result := view.layout.settings.no_result:
        turns = _answered(turns, no_result, view.event.kind == "call")
    return [
        {"role": role, "content": sorted(blocks, key=lambda block: block["type"] != "tool_result")}
        for role, blocks in turns
    ]


def _answered(turns: list[_Turn], no_result: str, is_call: bool) -> list[_Turn]:
    """With the agent's own words for each result that never came. Between calls, the newest may still come."""
    answered = {block["tool_use_id"] for _, blocks in turns for block in blocks if block["type"] == "tool_result"}
    newest = max((index for index, (role, _) in enumerate(turns) if role == "assistant"), default=0)
    whole: list[_Turn] = []
    missing: list[Block] = []
    for index, (role, blocks) in enumerate(turns):
        if missing and role != "user":
            whole.append(("user", missing))
        whole.append((role, blocks + missing if role == "user" else blocks))
        ids = [block["id"] for block in blocks if block["type"] == "tool_use" and (is_call or index < newest)]
        missing = [{"type": "tool_result", "tool_use_id": id, "content": no_result} for id in ids if id not in answered]
    return [*whole, ("user", missing)] if missing else whole


def _was_sent(block: Block) -> bool:
    return bool(block.get("signature")) if block["type"] == "thinking" else not is_blank(block)


# A view as a valid Messages API request, however untidy the stored history is.

_NOT_IN_ID = re.compile(r"[^A-Za-z0-9_-]")
_USER_BLOCKS = ("text", "image", "document", "search_result")


class Request(TypedDict):
    system: list[Block]
    tools: list[Json]
    messages: list[Turn]


def row_blocks(view: View, row: Row) -> list[Block]:
    """What a row puts into the request."""
    source, wording = row.source, wording_of(view.layout)
    if view.layout.is_theirs and (blocks := their_blocks(view, row)) is not None:
        return blocks
    if isinstance(source, Summary):
        return [text_block(wording.summary_text(source))]
    if isinstance(source, Note):
        return [text_block(wording.note_text(source))]
    if isinstance(source, Entry):
        message = shown_message(view.ledger, view.layout, source)
        if row.kind in QUOTE_KINDS:
            return wording.quote_blocks(message, source.id, row.kind)
        return wording.as_text(message) if _is_sent_as_text(view, source) else message.content
    if row.kind == "tools":
        return [text_block(json.dumps(view.layout.settings.tools, indent=2, ensure_ascii=False))]
    return [text_block(view.layout.settings.system)] if row.kind == "system" else []


def row_text(view: View, row: Row) -> str:
    """A row's text as search would see it, so that quoting a message does not hide it."""
    if isinstance(row.source, Entry):
        message = shown_message(view.ledger, view.layout, row.source)
        return message.prose if row.kind == "task" else message.text
    return content_text(row_blocks(view, row))


def _is_sent_as_text(view: View, entry: Entry) -> bool:
    start = view.layout.as_text_from
    return start is not None and start <= entry.position <= view.layout.position


def build_request(view: View, *, for_call: bool = False) -> Request:
    """For a call, the request ends with a user turn."""
    if view.layout.is_theirs and not for_call:
        return _reconstructed(view)
    return Assembly(view).request(for_call or view.event.kind == "call")


def _reconstructed(view: View) -> Request:
    rows = [(row, row_blocks(view, row)) for row in view.estimated_rows() if row.kind != "tools"]
    system = [block for row, blocks in rows if row.kind == "system" for block in blocks]
    messages = turns_of(view, [(row, blocks) for row, blocks in rows if row.kind != "system"])
    return _request(view, system, messages)


def _request(view: View, system: list[Block], messages: list[Turn]) -> Request:
    return cast(Request, _sendable(Request(system=system, tools=view.layout.settings.tools, messages=messages)))


class Assembly:
    """The request of one epoch, which can grow with it, so that checking all its calls reads each message once."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._system: list[Block] = []
        self._turns = _Turns(wording_of(view.layout))
        self._hash = hashlib.sha256(b'{"messages":[')
        self._hashed = 0
        rows = [row for row in view.estimated_rows() if row.kind != "tools"]
        stable = [row for row in rows if isinstance(row.source, Summary | Note) and row.kind not in SYSTEM_NOTES]
        for row in rows:
            self._add(row, cache=bool(stable) and row is stable[-1])
        if self._system:
            self._system[-1] = _cached(self._system[-1])

    def append(self, entry: Entry) -> None:
        """Take in the next message of the same epoch."""
        self._add(Row(entry.id, "message", entry.tokens, entry))

    def request(self, for_call: bool) -> Request:
        return _request(self._view, self._system, [*self._turns.closed, *self._turns.open_turn(required=for_call)])

    def call_hash(self) -> str:
        """Equal to `digest(self.request(True))`."""
        for turn in self._turns.closed[self._hashed :]:
            self._hash.update(canonical_json(_sendable(turn)).encode() + b",")
        self._hashed = len(self._turns.closed)
        whole = self._hash.copy()
        rest = canonical_json(_request(self._view, self._system, self._turns.open_turn(required=True)))
        whole.update(rest.removeprefix('{"messages":[').encode())
        return whole.hexdigest()

    def _add(self, row: Row, cache: bool = False) -> None:
        blocks, source = row_blocks(self._view, row), row.source
        is_reply = row.kind == "message" and isinstance(source, Entry) and source.role == "assistant"
        if row.kind == "system" or row.kind in SYSTEM_NOTES:
            self._system += blocks
        elif is_reply and isinstance(source, Entry) and not _is_sent_as_text(self._view, source):
            self._turns.add_assistant(blocks)
        else:
            self._turns.add_user(blocks, cache)


class _Turns:
    """Alternating turns, in which each tool call is answered first thing in the next."""

    def __init__(self, wording: Wording) -> None:
        self._wording = wording
        self.closed: list[Turn] = []
        self._unanswered: list[tuple[str, str]] = []
        self._used_ids: set[str] = set()
        self._results: list[Block] = []
        self._said: list[Block] = []

    def add_user(self, blocks: list[Block], cache: bool = False) -> None:
        for block in blocks:
            if block["type"] != "tool_result":
                self._said += _for_user([block])
            elif call := next((call for call in self._unanswered if call[0] == block["tool_use_id"]), None):
                self._unanswered.remove(call)
                self._results.append(_result(block, call[1], self._wording))
            else:
                self._said += _for_user(self._wording.result_as_text(block))
        if cache:
            self._said[-1] = _cached(self._said[-1])

    def add_assistant(self, blocks: list[Block]) -> None:
        blocks = [_uncached(block) for block in blocks if _is_fit_for_assistant(block)]
        if all(block["type"] in THINKING for block in blocks):
            return
        self.closed += self.open_turn(required=True)
        self._unanswered, self._results, self._said = [], [], []
        content = [self._call(block) if block["type"] == "tool_use" else block for block in blocks]
        self.closed.append({"role": "assistant", "content": content})

    def _call(self, block: Block) -> Block:
        id = _NOT_IN_ID.sub("_", block["id"]) or "call"
        while id in self._used_ids:
            id += f"_{len(self._used_ids)}"
        self._used_ids.add(id)
        self._unanswered.append((block["id"], id))
        arguments: object = block.get("input", {})
        arguments = arguments if isinstance(arguments, dict) else {"input": arguments}
        return {**block, "id": id, "name": block["name"] or "tool", "input": arguments}

    def open_turn(self, required: bool) -> list[Turn]:
        """The user turn since the last reply, if there is one."""
        missing: list[Block] = [
            {"type": "tool_result", "tool_use_id": id, "content": self._wording.no_result, "is_error": True}
            for _, id in self._unanswered
        ]
        content = self._results + missing + self._said
        return (
            [{"role": "user", "content": content or [text_block(self._wording.go_on)]}] if content or required else []
        )


def _is_fit_for_assistant(block: Block) -> bool:
    if block["type"] == "thinking":
        return bool(block.get("signature"))
    return not is_blank(block) and block["type"] not in ("tool_result", "image", "document")


def _for_user(blocks: list[Block]) -> list[Block]:
    """Blocks that only another client understands become text."""
    return [
        _uncached(block) if block["type"] in _USER_BLOCKS else text_block(json.dumps(block, ensure_ascii=False))
        for block in blocks
        if not is_blank(block)
    ]


def _result(block: Block, id: str, wording: Wording) -> Block:
    content = block.get("content") or ""
    content = (content if content.strip() else "") if isinstance(content, str) else _for_user(content)
    return {**_uncached(block), "tool_use_id": id, "content": content or wording.no_output}


def _uncached(block: Block) -> Block:
    plain = block.copy()
    plain.pop("cache_control", None)
    return plain


def _cached(block: Block) -> Block:
    return {**block, "cache_control": {"type": "ephemeral"}}


def _sendable(value: object) -> object:
    if isinstance(value, str):
        return sendable(value)
    if isinstance(value, dict):
        return {sendable(key): _sendable(item) for key, item in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return [_sendable(item) for item in value] if isinstance(value, list) else value


# The request to show for a step: the one that was really sent, where the store has it.


@dataclass(frozen=True, slots=True)
class Shown:
    body: Body
    dialect: Dialect
    is_stored: bool
    """Whether it is the body that was sent, rather than one built from the history."""


def shown_request(view: View, read_part: Callable[[str], object] | None = None) -> Shown:
    with view.ledger.store.snapshot():  # One read lock for all the parts, rather than one each.
        if id := view.event.data.get("request"):
            exact = requests.get(view.ledger.store, id, read_part)
            return Shown(exact.body, exact.dialect, True)
        return Shown(dict(build_request(view)), "anthropic-messages", False)


def fidelity(view: View) -> str:
    """How far another agent's prompt at this step can be believed."""
    if view.layout.undo_step:
        return "reconstructed, then changed by hand"
    if "request" in view.event.data:
        return "exact prompt"
    return "exact at each call" if requests.are_kept_near(view.ledger, view.step) else "reconstructed prompt"
