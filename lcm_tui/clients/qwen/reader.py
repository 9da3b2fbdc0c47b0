"""Qwen Code's rows: a tree through `parentUuid`, of messages in Gemini's shape."""

import re
from collections.abc import Sequence
from pathlib import Path

from lcm_tui.clients.authorship import authored
from lcm_tui.clients.gemini.reader import blocks_in, parts_of, response_block, text_of, typed_in
from lcm_tui.clients.reader import ROOT, Act, Compacted, Header, Reader, Reading, Rewound, Said, SubagentFile
from lcm_tui.clients.sources.records import Record
from lcm_tui.core.layout import Frame
from lcm_tui.core.messages import Message, Usage
from lcm_tui.dialects.fields import as_count, as_dict, as_dicts, as_text, as_time, call_block, usage_of

_TYPED = (None, "mid_turn_user_message", "realtime_message")
_SESSION_ID = re.compile(r"[\w-]{1,100}")


class Qwen(Reader):
    format = "qwen-code"

    def __init__(self, envelope: Record) -> None:
        self.header = Header()
        self._id = ""
        self._requests: list[tuple[str, int]] = []
        """The text and the record of each message in the user's role."""

    @staticmethod
    def recognizes(envelope: Record, records: Sequence[Record]) -> bool:
        rows = (record for record in records if "uuid" in record and "sessionId" in record)
        return any("parts" in as_dict(row.get("message")) or "systemPayload" in row for row in rows)

    def read(self, number: int, record: Record) -> Reading:
        kind, parts = record.get("type"), parts_of(as_dict(record.get("message")).get("parts"))
        self._id = self._id or ("" if record.get("isSidechain") else as_text(record.get("sessionId")))
        self.header.folder = self.header.folder or as_text(record.get("cwd"))
        self.header.window = as_count(record.get("contextWindowSize")) or self.header.window
        parent = as_text(record.get("parentUuid")) or (ROOT if "parentUuid" in record else None)
        reading = Reading((), as_time(record.get("timestamp")), as_text(record.get("uuid")), parent)
        if kind == "assistant":
            reading.acts = self._reply(number, record, parts)
        elif kind in ("user", "tool_result"):
            reading.acts = self._user(number, record, parts)
        elif kind == "system":
            reading.acts = self._system(record.get("subtype"), as_dict(record.get("systemPayload")))
        else:
            reading.known = False
        return reading

    def _reply(self, number: int, record: Record, parts: list[Record]) -> list[Act]:
        calls = [as_dict(part["functionCall"]) for part in parts if "functionCall" in part]
        blocks = blocks_in(parts) + [call_block(call.get("id"), call.get("name"), call.get("args")) for call in calls]
        for call in calls:
            if task := as_text(as_dict(call.get("args")).get("prompt")):
                self.header.spawns[task] = number
        id, usage = as_text(record.get("uuid")) or str(number), _usage(record)
        return (
            [Said(Message.of("assistant", blocks), id, as_text(record.get("model")), usage)] if blocks or usage else []
        )

    def _user(self, number: int, record: Record, parts: list[Record]) -> list[Act]:
        responses = [as_dict(part["functionResponse"]) for part in parts if "functionResponse" in part]
        acts: list[Act] = [Said(Message.of("user", [response_block(response, [])])) for response in responses]
        if blocks := blocks_in(parts):
            self._requests.append((text_of(parts), number))
            shown = as_dict(record.get("systemPayload")).get("displayText")
            typed = typed_in(parts_of(shown) or parts, record["type"] == "tool_result")
            is_own = record.get("subtype") in _TYPED and record.get("provenance") in (None, "real_user")
            self.header.note_request(typed if is_own else "")
            is_own &= not record.get("isSidechain")
            acts.append(Said(authored(blocks, typed) if is_own else Message.of("user", blocks, "injected")))
        return acts

    def _system(self, subtype: object, payload: Record) -> list[Act]:
        if subtype == "custom_title":
            self.header.title = as_text(payload.get("customTitle"))
        elif subtype == "chat_compression" and (history := as_dicts(payload.get("compressedHistory"))):
            return [self._compaction(history[as_count(payload.get("contextPrefixLength")) :] or history)]
        return [Rewound()] if subtype == "rewind" else []

    def _compaction(self, history: list[Record]) -> Compacted:
        """The history that stays is a summary, a made-up reply that accepts it, and the newest turns."""
        summary, acceptance, *_ = [*(text_of(turn.get("parts")) for turn in history[:2]), ""]
        kept_from, earlier = None, reversed(self._requests)
        for turn in reversed(history[2:]):
            if turn.get("role") == "user" and (text := text_of(turn.get("parts"))):
                kept_from = next((record for said, record in earlier if said == text), kept_from)
        return Compacted(summary, kept_from, frame=Frame(acceptance=acceptance))

    def subagents(self, path: Path) -> list[SubagentFile]:
        files = (path.parent.parent / "subagents" / self._id).glob("agent-*.jsonl")
        return [SubagentFile(file, file.stem) for file in sorted(files)] if _SESSION_ID.fullmatch(self._id) else []


def _usage(record: Record) -> Usage | None:
    counts = as_dict(record.get("usageMetadata"))
    prompt, output = as_count(counts.get("promptTokenCount")), as_count(counts.get("candidatesTokenCount"))
    if as_count(counts.get("totalTokenCount")) != prompt + output:  # Some providers count thoughts within the output.
        output += as_count(counts.get("thoughtsTokenCount"))
    usage = usage_of(prompt, output, counts.get("cachedContentTokenCount"))
    return usage and usage.with_receipt(record.get("uuid"))


READERS = [Qwen]
