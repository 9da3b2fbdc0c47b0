"""Sessions of pi and OpenClaw: linear in version 1, a tree since."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import cast

from lcm_tui.clients.authorship import authored
from lcm_tui.clients.reader import (
    ROOT,
    Act,
    Compacted,
    Edited,
    Header,
    Paid,
    Reader,
    Reading,
    Said,
    Standing,
    SubagentFile,
)
from lcm_tui.clients.sources.opening import files_below
from lcm_tui.clients.sources.records import Record
from lcm_tui.core.layout import Frame
from lcm_tui.core.messages import Block, Message, Usage
from lcm_tui.dialects.fields import (
    as_count,
    as_dict,
    as_dicts,
    as_text,
    as_time,
    blocks_of,
    call_block,
    prose_of,
    result_block,
    summed_usage,
    tools_of,
)

_USAGE = ("input", "output", "cacheRead", "cacheWrite")
_BOOKKEEPING = ("model_change", "thinking_level_change", "custom", "label", "title", "session_init", "mode_change")
_DELEGATING = ("subagent", "task")
_HEADER = re.compile(rb'^\{"type": ?"session"', re.M)
_NO_MODEL = ("delivery-mirror", "gateway-injected")
# What pi sends around a summary. Its file holds the summary alone.
_COMPACTION = Frame(
    "The conversation history before this point was compacted into the following summary:\n\n<summary>\n",
    "\n</summary>",
)
_BRANCH = Frame(
    "The following is a summary of a branch that this conversation came back from:\n\n<summary>\n", "</summary>"
)


class Pi(Reader):
    format = "pi"
    lasting = ("_standing.system", "_standing.tools", "_standing.is_in_use", "_preamble", "_sections", "_model")

    def __init__(self, envelope: Record) -> None:
        self.header = Header(no_result="No result provided")
        self._standing = Standing(self.header)
        self._preamble: list[str] = []
        self._sections: dict[str, str] = {}
        self._model = self._last_prose = ""
        self._numbers: list[int] = []
        self._numbers_by_id: dict[str, int] = {}

    @staticmethod
    def recognizes(envelope: Record, records: Sequence[Record]) -> bool:
        if records and records[0].get("type") == "session" and "id" in records[0]:
            return True
        # Without its header, which may be the damaged line.
        messages = (as_dict(record.get("message")) for record in records if record.get("type") == "message")
        return any("stopReason" in message or message.get("role") == "toolResult" for message in messages)

    def read(self, number: int, record: Record) -> Reading:
        kind, key = record.get("type"), as_text(record.get("id"))
        self._numbers.append(number)
        self._numbers_by_id[key] = number
        parent = (as_text(record["parentId"]) or ROOT) if "parentId" in record else None
        reading = Reading((), as_time(record.get("timestamp")), key, parent)
        if kind == "session":
            self.header.folder = as_text(record.get("cwd"))
        elif kind == "session_info":
            self.header.title = as_text(record.get("name"))
        elif kind == "message":
            acts = self._message(number, as_dict(record.get("message")))
            reading.acts, reading.known = acts or (), acts is not None
        elif kind == "compaction":
            summary, usage = as_text(record.get("summary")), _usage(record)
            kept = self._first_kept(record)
            reading.acts = [Compacted(summary, kept, frame=_COMPACTION, model=self._model, usage=usage)]
            reading.restarts = bool(key)  # Version 1 counts its records from the first.
            reading.mentions = list(filter(None, [as_text(record.get("firstKeptEntryId"))]))
        elif kind == "context_edit":
            target, replacement = self._numbers_by_id.get(as_text(record.get("targetId"))), record.get("replacement")
            text = None if replacement is None else prose_of(as_dict(replacement).get("content"))
            reading.acts = [Edited({target: text})] if target else []
            reading.mentions = [as_text(record.get("targetId"))]
        elif kind in ("branch_summary", "custom_message"):
            reading.acts = [*_injected(record, _BRANCH), *self._paid(record)]
        elif kind == "usage":
            reading.acts, reading.attached = self._paid(record), True
        else:
            reading.known = kind in _BOOKKEEPING
        return reading

    def pass_over(self, number: int) -> None:
        self._numbers.append(number)  # Version 1 points at records by counting them.

    def _first_kept(self, record: Record) -> int | None:
        if id := as_text(record.get("firstKeptEntryId")):
            return self._numbers_by_id.get(id)
        index = as_count(record.get("firstKeptEntryIndex"))
        return self._numbers[index] if 0 < index < len(self._numbers) else None

    def _message(self, number: int, body: Record) -> list[Act] | None:
        role = body.get("role")
        if role == "user":
            return [Said(self._request(body))]
        if role == "assistant":
            return self._reply(number, body)
        if role == "system":
            return self._instructions(body)
        if role == "toolResult":
            result = result_block(body.get("toolCallId"), body.get("content"), bool(body.get("isError")))
            # A sub-agent's own file has the same calls.
            is_counted = (
                body.get("usage") and body.get("toolName") in _DELEGATING and self.path and self.subagents(self.path)
            )
            return [Said(Message.of("user", [result])), *([] if is_counted else self._paid(body))]
        if role == "bashExecution":
            return [] if body.get("excludeFromContext") else [Said(Message.of("user", _shell_text(body), "injected"))]
        if role in ("custom", "hookMessage", "branchSummary", "compactionSummary"):
            return _injected(body, _COMPACTION if role == "compactionSummary" else _BRANCH)
        return None

    def _request(self, body: Record) -> Message:
        message = authored(Message.of("user", blocks_of(body.get("content"))).content)
        if self._is_subagent:
            self.header.note_request(message.typed)
        is_relayed = as_dict(body.get("provenance")).get("kind") in ("inter_session", "internal_system")
        is_own = not (self._is_subagent or is_relayed or body.get("synthetic") or body.get("attribution") == "agent")
        return message if is_own else Message("user", message.content, "injected")

    @cached_property
    def _is_subagent(self) -> bool:
        return bool(self.path and _host_of(self.path))

    def _paid(self, body: Record) -> list[Act]:
        return [Paid(as_text(body.get("model")) or self._model, usage)] if (usage := _usage(body)) else []

    def _reply(self, number: int, body: Record) -> list[Act]:
        signed = body.get("api") == "anthropic-messages"
        blocks = [_reply_block(as_dict(block), signed) for block in blocks_of(body.get("content"))]
        message, usage = Message.of("assistant", blocks), _usage(body)
        if body.get("provider") == "openclaw" and body.get("model") in _NO_MODEL:
            # OpenClaw's note of what it delivered to a chat, which as a rule repeats the reply.
            return [] if not blocks or message.prose.strip() in self._last_prose else [Said(message, unsent=True)]
        self._model, self._last_prose, self._standing.is_in_use = as_text(body.get("model")), message.prose, True
        failed = body.get("stopReason") in ("aborted", "error")
        return [Said(message, str(number), self._model, usage, unsent=failed)] if blocks or usage else []

    def _instructions(self, body: Record) -> list[Act]:
        """Each such message adds to the system prompt, or changes its sections and the tools by name."""
        self._preamble += filter(None, [prose_of(body.get("content"))])
        self._sections |= {name: as_text(text) for name, text in as_dict(body.get("sections")).items()}
        added = tools_of([{"function": tool} for tool in as_dicts(body.get("toolsAdded"))])
        gone = {as_text(tool.get("name")) for tool in [*as_dicts(body.get("toolsRemoved")), *added]}
        tools = [tool for tool in self._standing.tools if tool["name"] not in gone] + added
        return self._standing.change("\n\n".join(filter(None, [*self._preamble, *self._sections.values()])), tools)

    def subagents(self, path: Path) -> list[SubagentFile]:
        """Extensions keep them at any depth of a folder that is named as the session's file."""
        files = files_below(path.with_suffix(""), "*.jsonl") if path.suffix == ".jsonl" else []
        return [
            SubagentFile(file, file.stem)
            for file in files
            if file.is_dir() or (_host_of(file) == path and _is_session(file))
        ]


def _host_of(file: Path) -> Path | None:
    hosts = (Path(f"{folder}.jsonl") for folder in file.parents)
    return next(filter(_is_session, hosts), None)


def _is_session(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return bool(_HEADER.search(file.read(4096)))
    return False


def _usage(body: Record) -> Usage | None:
    usage = summed_usage(body.get("usage"), _USAGE)
    return usage and usage.with_receipt(body.get("responseId"), as_dict(body["usage"].get("cost")).get("total"))


def _shell_text(run: Record) -> str:
    """A command that the person ran, in the words in which pi sends it."""
    output, code = as_text(run.get("output")), run.get("exitCode")
    parts = [f"Ran `{as_text(run.get('command'))}`\n" + (f"```\n{output}\n```" if output else "(no output)")]
    if run.get("cancelled") or code:
        parts.append("(command cancelled)" if run.get("cancelled") else f"Command exited with code {code}")
    if run.get("truncated") and (path := as_text(run.get("fullOutputPath"))):
        parts.append(f"[Output truncated. Full output: {path}]")
    return "\n\n".join(parts)


def _injected(body: Record, frame: Frame) -> list[Act]:
    summary = as_text(body.get("summary"))
    blocks = blocks_of(body.get("content") or (summary and frame.around(summary)))
    return [Said(Message.of("user", blocks, "injected"))] if blocks else []


def _reply_block(block: Record, signed: bool) -> Block:
    if block.get("type") == "toolCall":
        return call_block(block.get("id"), block.get("name"), block.get("arguments"))
    if block.get("type") == "thinking":
        signature = as_text(block.get("thinkingSignature")) if signed else ""
        thinking: Block = {"type": "thinking", "thinking": as_text(block.get("thinking"))}
        return thinking | {"signature": signature} if signature else thinking
    return cast(Block, {key: value for key, value in block.items() if key != "textSignature"})


READERS = [Pi]
