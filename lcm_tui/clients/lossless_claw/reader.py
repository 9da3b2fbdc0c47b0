"""lossless-claw's conversations, as they are read from its database, with the summary DAG that it made."""

import json
from collections.abc import Sequence

from msgspec.structs import replace

from lcm_tui.clients.authorship import authored
from lcm_tui.clients.lossless_claw.database import HEADER, STAND_IN
from lcm_tui.clients.reader import Act, Compacted, Header, Reader, Reading, Said
from lcm_tui.clients.sources.records import Record, parsed
from lcm_tui.core.messages import Block, Message, content_text, text_block
from lcm_tui.dialects.fields import (
    as_count,
    as_dict,
    as_dicts,
    as_text,
    as_time,
    blocks_of,
    call_block,
    result_block,
    thinking_of,
)

_RESULTS = ("tool_result", "toolResult", "function_call_output")


class LosslessClaw(Reader):
    format = "lossless-claw"

    def __init__(self, envelope: Record) -> None:
        self.header = Header()
        self._numbers: dict[int, int] = {}
        """Of the records of messages, by their positions."""

    @staticmethod
    def recognizes(envelope: Record, records: Sequence[Record]) -> bool:
        return bool(records) and records[0].get("type") == HEADER

    def read(self, number: int, record: Record) -> Reading | None:
        kind = record.get("type")
        acts: list[Act] = []
        if kind == "message":
            self._numbers[as_count(record.get("position"))] = number
            acts += [_restored(said, as_dict(record.get("large"))) for said in self._message(number, record)]
        elif kind == "summary":
            first, last = (self._numbers.get(as_count(record.get(end))) for end in ("first", "last"))
            acts += [Compacted(as_text(record.get("content")), last + 1, first=first)] if first and last else []
        elif kind != HEADER:
            return None
        return Reading(acts, as_time(record.get("created_at")))

    def _message(self, number: int, record: Record) -> list[Said]:
        role, parts = record.get("role"), as_dicts(record.get("parts"))
        blocks = [block for part in parts for block in _blocks(part, role)] or blocks_of(as_text(record.get("content")))
        details = [as_dict(part.get("metadata")) for part in parts]
        if role == "assistant":
            blocks[:0] = (block for each in details for block in thinking_of(each.get("topLevelReasoningContent")))
            return [Said(Message.of("assistant", blocks), str(number))] if blocks else []
        calls = (part.get("tool_call_id") or each.get("toolCallId") for part, each in zip(parts, details, strict=True))
        call = next(filter(None, calls), None)
        if role == "tool" and call and all(block["type"] != "tool_result" for block in blocks):
            blocks = [result_block(call, blocks, any(each.get("isError") for each in details))]
        if not blocks:
            return []
        if role != "user":
            is_system = role == "system"
            return [Said(Message.of("system" if is_system else "user", blocks, "injected" if is_system else "tool"))]
        message = authored(Message.of("user", blocks).content)
        self.header.note_request(message.typed)
        return [Said(message)]


def _restored(said: Said, large: Record) -> Said:
    """With the large texts that lossless-claw keeps in files. The prompt still shows what it sent in their place."""
    message, content, shown = said.message, [], []
    for block in message.content if large else ():
        stand_in = content_text([block]) if block["type"] in ("text", "tool_result") else ""
        whole = "\n\n".join(filter(None, (as_text(large.get(id)) for id in STAND_IN.findall(stand_in))))
        shown.append(stand_in if whole else None)
        if whole:
            block = text_block(f"{stand_in}\n\n{whole}") if block["type"] == "text" else block | {"content": whole}
        content.append(block)
    if not any(shown):
        return said
    return replace(said, message=Message(message.role, content, message.origin, message.typed or None), shown=shown)


def _blocks(part: Record, role: object) -> list[Block]:
    """Each part keeps the block that it was made of, unless that was too large."""
    details, text = as_dict(part.get("metadata")), as_text(part.get("text_content"))
    raw, kind = as_dict(details.get("raw")), part.get("part_type")
    if kind == "reasoning":
        return thinking_of(text)
    if kind == "tool" and role == "assistant" and details.get("rawType") not in _RESULTS:
        arguments = parsed(as_text(part.get("tool_input")).encode(errors="replace"), "a tool's input")
        return [call_block(part.get("tool_call_id"), part.get("tool_name"), arguments)]
    if kind == "tool":
        saved = as_text(part.get("tool_output"))
        output = parsed(saved.encode(errors="replace"), "a tool's output") or saved or raw.get("content") or text
        return [result_block(part.get("tool_call_id"), output, bool(raw.get("is_error") or details.get("isError")))]
    if raw.get("type") == "image" and "data" in raw:
        return list(blocks_of([raw]))
    text = text or (json.dumps(raw, ensure_ascii=False) if raw and kind != "text" else "")
    return [text_block(text)] if text else []


READERS = [LosslessClaw]
