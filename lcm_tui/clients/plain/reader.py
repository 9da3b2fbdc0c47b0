"""Plain lists of messages: a bare array, a request body, JSON Lines, or a SWE-agent or mini-swe-agent trajectory.

Such files mix the shapes of Anthropic, OpenAI and frameworks, so one reading serves them all.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import cast

from lcm_tui.clients.authorship import authored
from lcm_tui.clients.reader import Act, Compacted, Header, Reader, Reading, Said
from lcm_tui.clients.sources.records import Record
from lcm_tui.core.errors import BadInput
from lcm_tui.core.messages import Block, Message, Usage, text_block
from lcm_tui.core.strings import one_line
from lcm_tui.dialects import anthropic, chat, responses
from lcm_tui.dialects.fields import (
    DECODER,
    arguments_of,
    as_count,
    as_dict,
    as_dicts,
    as_text,
    as_time,
    blocks_of,
    call_block,
    is_too_deep,
    prose_of,
    result_block,
)

CALL_FIELDS = ("tool_calls", "toolCalls", "function_call", "functionCall", "tool_call", "toolCall", "toolUse")
_CALL_HOLDERS = {*CALL_FIELDS, "additional_kwargs"}
_RESULT_FIELDS = ("toolResult", "functionResponse", "function_response")
_CALL_TYPES = ("tool_use", "tool-call", "tool_call", "toolCall", "function_call", "function")
_RESULT_TYPES = ("tool_result", "tool-result", "toolResult", "tool_call_response", "function_call_output")
_IDS = ("tool_use_id", "tool_call_id", "toolCallId", "toolUseId", "call_id")
_NAMES = ("name", "toolName", "tool_name", "function_name", "tool", "function")
_ARGUMENTS = ("arguments", "input", "args", "parameters", "tool_input")
_OUTPUTS = ("content", "output", "result", "response")
_OWN_ROLES = ("system", "developer", "tool", "function")
_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "developer": "system"}
_ROLES |= dict.fromkeys(["function", "ipython"], "tool")
_ATTACHED = ("image", "images", "audio", "video", "file", "files", "attachments", "documents")
_CONTENT_FIELDS = ("content", "parts", "text", "refusal")
_BESIDE_CONTENT = {
    "role", "type", "id", "name", "model", "usage", "timestamp", "extra", "message", "agent", "message_type", "status",
    "stop_reason", "finish_reason", "tool_call_id", "tool_call_ids", *CALL_FIELDS, *_CONTENT_FIELDS,
}  # fmt: skip


class ToolShapes:
    """Reads calls and results as programs save them: in their framework's shape, and often without ids.

    A result that names no call answers the oldest open one of the newest reply.
    """

    def __init__(self) -> None:
        self._open: dict[str, str] = {}
        """The name of each unanswered call, by its id."""
        self._reply = self._calls = 0

    def begin_reply(self, number: int) -> None:
        self._open, self._reply, self._calls = {}, number, 0

    def blocks(self, content: object) -> list[Block]:
        return [self._block(part) for part in blocks_of(content)]

    def calls(self, record: Record) -> list[Block]:
        """Those that a reply holds beside its content."""
        if _CALL_HOLDERS.isdisjoint(record):
            return []
        holder = as_dict(record.get("additional_kwargs")) | {name: value for name, value in record.items() if value}
        saved = [_decoded(holder[name]) for name in CALL_FIELDS if holder.get(name)]
        return [self._call(call) for each in saved for call in (each if isinstance(each, list) else [each])]

    def result(self, saved: Record) -> Block:
        ids = [
            *(saved.get(name) for name in _IDS),
            *(ids if isinstance(ids := saved.get("tool_call_ids"), list) else []),
        ]
        name = as_text(_first(saved, _NAMES))
        known = [id for id in [as_text(saved.get("id"))] if id in self._open]
        known += [id for id, called in self._open.items() if called == name]
        id = next(filter(None, [*map(_id, ids), *known, *self._open]), "")
        self._open.pop(id, None)
        output = _first(saved, _OUTPUTS)
        if isinstance(output, list) and all(isinstance(as_dict(part).get("text"), str) for part in output):
            output = [{"type": "text"} | part for part in output]
        failed = bool(saved.get("is_error") or saved.get("isError") or saved.get("status") == "error")
        block = result_block(id, output, failed)
        return cast(Block, {**saved, **block}) if saved.get("type") == "tool_result" else block

    def _block(self, saved: object) -> Block:
        if not isinstance(saved, dict):
            raise BadInput("Its content is neither text nor a list of parts.")
        kind = saved.get("type")
        if kind == "tool_result" and isinstance(parts := saved.get("content"), list):
            saved = as_dict({**saved, "content": list(map(_typed_part, parts))})
        if kind == "tool_use" and as_text(saved.get("id")) and as_text(saved.get("name")):
            self._open[saved["id"]] = saved["name"]
        elif kind == "tool_result" and as_text(saved.get("tool_use_id")) in self._open:
            del self._open[saved["tool_use_id"]]
        elif kind in _CALL_TYPES:
            return self._call(saved)
        elif kind in _RESULT_TYPES:
            return self.result(saved)
        if isinstance(kind, str):
            return cast(Block, saved)
        if call := as_dict(_first(saved, CALL_FIELDS)):
            return self._call(call)
        if result := as_dict(_first(saved, _RESULT_FIELDS)):
            return self.result(result)
        return text_block(as_text(saved.get("text")) or json.dumps(saved, ensure_ascii=False))

    def _call(self, value: object) -> Block:
        """Whatever has no arguments by a name that we know is its own input."""
        saved = as_dict(value := _decoded(value))
        call = as_dict(saved.get("function") or saved.get("custom")) or saved
        id = _id(_first(saved, (*_IDS, "id"))) or f"call_{self._reply}_{self._calls}"
        name, arguments = as_text(_first(call, _NAMES)), _first(call, _ARGUMENTS)
        if arguments is None:
            rest = {key: item for key, item in call.items() if key not in ("type", "id", *_IDS, *_ARGUMENTS)}
            arguments = {key: item for key, item in rest.items() if item != name} if saved else value
        self._open[id], self._calls = name, self._calls + 1
        block = call_block(id, name, arguments)
        return cast(Block, {**saved, **block}) if saved.get("type") == "tool_use" else block


def _typed_part(part: object) -> object:
    """A tool's own data, saved where blocks belong, becomes its JSON."""
    if not isinstance(part, dict) or "type" in part:
        return part
    return text_block(as_text(part.get("text")) or json.dumps(part, ensure_ascii=False))


def _first(saved: Record, names: tuple[str, ...]) -> object:
    return next((saved[name] for name in names if saved.get(name) is not None), None)


def _id(value: object) -> str:
    return str(value) if isinstance(value, str | int) else ""


def _decoded(value: object) -> object:
    """A table's column holds a list of calls as a string."""
    with suppress(ValueError, RecursionError):
        if isinstance(value, str) and not is_too_deep([[decoded := DECODER.decode(value)]]):
            return decoded
    return value


class OpenAIChat(Reader):
    format = "openai-chat"
    reads_lines = False

    def __init__(self, envelope: Record) -> None:
        system, tools = anthropic.preamble(envelope)
        self.header = Header(as_text(envelope.get("title")), system=system, tools=tools or chat.preamble(envelope)[1])
        self.header.window = as_count(envelope.get("context_window"))
        self._model = as_text(envelope.get("model"))
        self._shapes = ToolShapes()
        self._began = False
        self._unread: set[str] = set()

    @staticmethod
    def recognizes(envelope: Record, records: Sequence[Record]) -> bool:
        if any(block.get("type") == "tool_use" for record in records for block in as_dicts(record.get("content"))):
            return any(record.get("tool_calls") for record in records)
        return any(record.get("role") in _OWN_ROLES or record.get("tool_calls") for record in records)

    def read(self, number: int, record: Record) -> Reading | None:
        role, extra = as_text(record.get("role")).strip().lower(), as_dict(record.get("extra"))
        role = _ROLES.get(role, role)
        content = next(filter(None, map(record.get, _CONTENT_FIELDS)), record.get("content"))
        if role == "system" and not self._began:
            self.header.system = "\n\n".join(filter(None, [self.header.system, prose_of(content)]))
            return Reading()
        # The Messages API's own compaction is a block that stands for all before it. One without content failed.
        summaries = [as_text(block.get("content")) for block in as_dicts(content) if block.get("type") == "compaction"]
        compactions: list[Act] = [Compacted(summary) for summary in summaries if summary]
        if summaries and isinstance(content, list):
            content = [block for block in content if as_dict(block).get("type") != "compaction"]
            if not content:
                return Reading(compactions, as_time(record.get("timestamp")))
        if role == "assistant" or (not role and record.get("type") == "function_call"):
            said = self._reply(number, record, content if role else [record])
        elif not role and record.get("type") == "function_call_output":
            said = Said(Message.of("user", self._shapes.blocks([record]), "tool"))
        elif role == "tool":
            said = Said(self._results(record, content))
        elif role in ("system", "exit"):
            said = Said(Message.of("user" if role == "exit" else role, self._shapes.blocks(content), "injected"))
        elif role == "user":
            message = Message.of("user", self._shapes.blocks(content), "tool")
            # Agents that put commands in their prose get the output back in the user's role.
            observed = self._began and (record.get("message_type") == "observation" or "returncode" in extra)
            is_output = observed or as_text(content).startswith("<returncode>")
            said = Said(message if is_output else self._request(message.content))
        else:
            return None
        self._began = True
        self._check_nothing_is_left(number, record, said.message)
        return Reading([*compactions, said], as_time(record.get("timestamp") or extra.get("timestamp")))

    def _request(self, content: list[Block]) -> Message:
        return authored(content)

    def _reply(self, number: int, record: Record, content: object) -> Said:
        self._shapes.begin_reply(number)
        blocks = self._shapes.blocks(content)
        own = {block.get("id") for block in blocks if block["type"] == "tool_use"}
        blocks += [call for call in self._shapes.calls(record) if call["id"] not in own]
        message = chat.read(
            record | {"role": "assistant", "content": blocks, "tool_calls": None, "function_call": None}
        )
        extra = as_dict(record.get("extra"))
        response = as_dict(extra.get("response")) or record
        usage = _usage(response.get("usage") or response.get("usage_metadata"))
        usage = usage and usage.with_receipt(dollars=extra.get("cost"))
        return Said(message, str(number), as_text(response.get("model")) or self._model, usage)

    def _results(self, record: Record, content: object) -> Message:
        """Some frameworks put several results into one message, as parts."""
        parts = as_dicts(content)
        if any(part.get("type") in ("tool-result", "tool_result") or "functionResponse" in part for part in parts):
            return Message.of("user", self._shapes.blocks(content), "tool")
        return Message.of("user", [self._shapes.result(record | {"type": None, "content": content})])

    def _check_nothing_is_left(self, number: int, record: Record, message: Message) -> None:
        for field in record.keys() - _BESIDE_CONTENT - self._unread:
            is_about_tools = "call" in field.lower() or field.lower().startswith(("tool", "function"))
            is_call = is_about_tools and isinstance(record[field], list | dict)
            is_content = not message.content or is_call or field in _ATTACHED
            if record[field] and is_content and len(self._unread) < 10:
                self._unread.add(field)
                self.header.warnings.append(
                    f"The field {one_line(field, 40)!r}, first in record {number}, has a shape that lcm-tui does not "
                    "know, and is kept in the original only."
                )


class AnthropicMessages(OpenAIChat):
    format = "anthropic-messages"

    @staticmethod
    def recognizes(envelope: Record, records: Sequence[Record]) -> bool:
        return any(record.get("role") in ("user", "assistant") and "content" in record for record in records)


class PlainLines(OpenAIChat):
    """One message on each line, bare or under `message`."""

    format = "messages-jsonl"
    reads_lines = True

    @staticmethod
    def recognizes(envelope: Record, records: Sequence[Record]) -> bool:
        messages = map(_unwrapped, records)
        return any(
            message.get("role") in ("system", "user", "assistant") and "content" in message for message in messages
        )

    def read(self, number: int, record: Record) -> Reading | None:
        return super().read(number, _unwrapped(record))


def _unwrapped(record: Record) -> Record:
    return record | as_dict(record.get("message"))


def _usage(saved: object) -> Usage | None:
    if not saved or not (counts := as_dict(arguments_of(saved))):
        return None
    return (
        responses.usage(counts) if "input_tokens_details" in counts else chat.usage(counts) or anthropic.usage(counts)
    )


READERS = [OpenAIChat, AnthropicMessages, PlainLines]
