"""Sessions of pi and OpenClaw: linear in version 1, a tree since."""

from collections.abc import Sequence
from typing import cast

from lcm_tui.clients.authorship import authored
from lcm_tui.clients.reader import (
    ROOT,
    Act,
    Compacted,
    Edited,
    Header,
    Reader,
    Reading,
    Said,
    Standing,
)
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
_BOOKKEEPING = ("model_change", "thinking_level_change", "custom", "label", "usage")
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
        elif kind == "context_edit":
            target, replacement = self._numbers_by_id.get(as_text(record.get("targetId"))), record.get("replacement")
            text = None if replacement is None else prose_of(as_dict(replacement).get("content"))
            reading.acts = [Edited({target: text})] if target else []
        elif kind in ("branch_summary", "custom_message"):
            reading.acts = _injected(record, _BRANCH)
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
            return [Said(authored(Message.of("user", blocks_of(body.get("content"))).content))]
        if role == "assistant":
            return self._reply(number, body)
        if role == "system":
            return self._instructions(body)
        if role == "toolResult":
            result = result_block(body.get("toolCallId"), body.get("content"), bool(body.get("isError")))
            return [Said(Message.of("user", [result]))]
        if role == "bashExecution":
            return [] if body.get("excludeFromContext") else [Said(Message.of("user", _shell_text(body), "injected"))]
        if role in ("custom", "hookMessage", "branchSummary", "compactionSummary"):
            return _injected(body, _COMPACTION if role == "compactionSummary" else _BRANCH)
        return None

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
