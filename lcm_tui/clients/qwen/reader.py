"""Qwen Code's rows: a tree through `parentUuid`, of messages in Gemini's shape."""

import re
from collections.abc import Sequence
from itertools import dropwhile
from pathlib import Path

from lcm_tui.clients.authorship import authored, typed_text
from lcm_tui.clients.gemini.reader import blocks_in, parts_of, response_block, text_of, typed_in
from lcm_tui.clients.reader import (
    ROOT,
    Act,
    Compacted,
    Header,
    Masked,
    Paid,
    Reader,
    Reading,
    Rewound,
    Said,
    SubagentFile,
)
from lcm_tui.clients.sources.records import Record
from lcm_tui.core.layout import Frame
from lcm_tui.core.messages import Message, Usage
from lcm_tui.dialects.fields import as_count, as_dict, as_dicts, as_text, as_time, call_block, usage_of

_TYPED = (None, "mid_turn_user_message", "realtime_message")
_OWN_PROMPT = "########"
"""It is in the `prompt_id` of the session's own calls. A sub-agent's has its id between two such signs."""
_CLEARED = "[Old tool result content cleared]"
_REPLY_COUNTS = [f"{name}TokenCount" for name in ("prompt", "candidates", "cachedContent", "thoughts", "total")]
_EVENT_COUNTS = [f"{name}_token_count" for name in ("input", "output", "cached_content", "thoughts", "total")]
_SESSION_ID = re.compile(r"[\w-]{1,100}")


class Qwen(Reader):
    format = "qwen-code"

    def __init__(self, envelope: Record) -> None:
        self.header = Header()
        self._id = ""
        self._requests: list[tuple[str, int]] = []
        """The text and the record of each message in the user's role."""
        self._opening = ""
        """The text with which the history now begins: the first request, or a summary."""
        self._last_reply = 0
        self._unanswered: list[Paid] = []
        """The newest call, until its reply is logged. If none is, it wrote a summary."""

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
            is_sent = record.get("subtype") != "code_mode_tool_result"
            reading.acts = self._user(number, record, parts) if is_sent else []
        elif kind == "system":
            reading.acts = self._system(record, as_dict(record.get("systemPayload")))
        else:
            reading.known = False
        return reading

    def _reply(self, number: int, record: Record, parts: list[Record]) -> list[Act]:
        calls = [as_dict(part["functionCall"]) for part in parts if "functionCall" in part]
        blocks = blocks_in(parts) + [call_block(call.get("id"), call.get("name"), call.get("args")) for call in calls]
        for call in calls:
            if task := as_text(as_dict(call.get("args")).get("prompt")):
                self.header.spawns[task] = number
        self._last_reply, self._unanswered = number, []
        id, usage = as_text(record.get("uuid")) or str(number), _usage(record)
        return (
            [Said(Message.of("assistant", blocks), id, as_text(record.get("model")), usage)] if blocks or usage else []
        )

    def _user(self, number: int, record: Record, parts: list[Record]) -> list[Act]:
        responses = [as_dict(part["functionResponse"]) for part in parts if "functionResponse" in part]
        acts: list[Act] = [Said(Message.of("user", [response_block(response, [])])) for response in responses]
        if blocks := blocks_in(parts):
            self._requests.append((text_of(parts), number))
            self._opening = self._opening or text_of(parts)
            shown = as_dict(record.get("systemPayload")).get("displayText")
            typed = typed_in(parts_of(shown) or parts, record["type"] == "tool_result")
            is_own = record.get("subtype") in _TYPED and record.get("provenance") in (None, "real_user")
            self.header.note_request(typed if is_own else "")
            is_own &= not record.get("isSidechain")
            acts.append(Said(authored(blocks, typed) if is_own else Message.of("user", blocks, "injected")))
        return acts

    def _system(self, record: Record, payload: Record) -> list[Act]:
        subtype = record.get("subtype")
        if subtype == "custom_title":
            self.header.title = as_text(payload.get("customTitle"))
        elif subtype == "ui_telemetry":
            return self._spending(record, as_dict(payload.get("uiEvent")))
        elif subtype == "chat_compression" and (history := as_dicts(payload.get("compressedHistory"))):
            paid, self._unanswered = self._unanswered, []
            return [*paid, *self._compaction(history[as_count(payload.get("contextPrefixLength")) :] or history)]
        return [Rewound()] if subtype == "rewind" else []

    def _spending(self, record: Record, event: Record) -> list[Act]:
        """Only these rows have the calls for summaries and memory, and name a sub-agent's model."""
        if event.get("event.name") != "qwen-code.api_response":
            return []
        prompt_id = as_text(event.get("prompt_id")) or _OWN_PROMPT
        is_own = _OWN_PROMPT in prompt_id
        agent = prompt_id.split("#")[1] if prompt_id.count("#") == 2 else ""
        usage = _counted([event.get(name) for name in _EVENT_COUNTS], agent, record)
        paid = [Paid(as_text(event.get("model")), usage)] if usage else []
        if is_own:
            self._unanswered = paid
        return [] if is_own else [*paid]

    def _compaction(self, history: list[Record]) -> list[Act]:
        """What stays is a summary, a made-up reply that accepts it, and the newest turns or the files last read."""
        history = list(dropwhile(lambda turn: _is_reminder(text_of(turn.get("parts"))), history)) or history
        summary, acceptance, *_ = [*(text_of(turn.get("parts")) for turn in history[:2]), ""]
        if history[2:] and self._opening and summary.endswith(self._opening):  # `/compress-fast` only clears results.
            responses = [
                as_dict(part.get("functionResponse")) for turn in history for part in parts_of(turn.get("parts"))
            ]
            return [Masked(frozenset(as_text(each.get("id")) for each in responses if _CLEARED in str(each)))]
        self._opening, requests = summary, dict(self._requests)
        is_calling = any("functionCall" in part for part in parts_of(history[-1].get("parts")))
        kept_from, earlier = self._last_reply if is_calling else None, reversed(self._requests)
        added: list[Act] = []
        for turn in reversed(history[2:]):
            if turn.get("role") == "user" and (text := text_of(turn.get("parts"))):
                if text in requests:
                    kept_from = next((record for said, record in earlier if said == text), kept_from)
                elif turn is history[2]:
                    added.append(Said(Message.of("user", text, "injected")))
        return [Compacted(summary, kept_from, frame=Frame(acceptance=acceptance)), *added]

    def subagents(self, path: Path) -> list[SubagentFile]:
        files = (path.parent.parent / "subagents" / self._id).glob("agent-*.jsonl")
        return [SubagentFile(file, file.stem) for file in sorted(files)] if _SESSION_ID.fullmatch(self._id) else []


def _is_reminder(text: str) -> bool:
    return text.startswith("<system-reminder>") and not typed_text(text)


def _usage(record: Record) -> Usage | None:
    counts = as_dict(record.get("usageMetadata"))
    agent = as_text(record.get("agentId")) if record.get("isSidechain") else ""
    return _counted([counts.get(name) for name in _REPLY_COUNTS], agent, record)


def _counted(counts: list[object], agent: str, record: Record) -> Usage | None:
    """A sub-agent's call gets the same id in its own file as in its parent's, so that it counts once."""
    prompt, output, cached, thoughts, total = map(as_count, counts)
    # Some providers count thoughts within the output.
    usage = usage_of(prompt, output + thoughts * (total != prompt + output), cached)
    return usage and usage.with_receipt(f"{agent} {prompt}" if agent else record.get("uuid"))


READERS = [Qwen]
