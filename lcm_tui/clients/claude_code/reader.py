"""Claude Code's rows, which form a tree through `parentUuid`."""

import json
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from lcm_tui.clients.authorship import authored, typed_in
from lcm_tui.clients.claude_code import requests
from lcm_tui.clients.claude_code.threshold import Threshold
from lcm_tui.clients.reader import (
    ROOT,
    Act,
    Compacted,
    Header,
    Masked,
    Reader,
    Reading,
    Said,
    Standing,
    SubagentFile,
)
from lcm_tui.clients.sources.records import Record
from lcm_tui.core.messages import Message, Usage
from lcm_tui.core.requests import Sent
from lcm_tui.dialects import anthropic
from lcm_tui.dialects.fields import as_count, as_dict, as_dicts, as_list, as_text, as_time, blocks_of

# Claude Code's attachments. Some are text that it puts into the prompt; the others only inform its interface.

_SENT_FIELDS = {
    "agent_listing_delta": ("addedLines",),
    "compact_file_reference": ("filename",),
    "date": ("date",),
    "date_change": ("newDate",),
    "deferred_tools_delta": ("addedLines",),
    "diagnostics": ("files",),
    "directory": ("path", "content"),
    "edited_text_file": ("filename", "snippet"),
    "environment": ("snapshot",),
    "file": ("content",),
    "hook_additional_context": ("content",),
    "hook_blocking_error": ("blockingError",),
    "instructions": ("files",),
    "invoked_skills": ("skills",),
    "mcp_instructions_delta": ("addedBlocks",),
    "model": ("text",),
    "nested_memory": ("content",),
    "opened_file_in_ide": ("filename",),
    "plan_file_reference": ("planFilePath", "planContent"),
    "relevant_memories": ("memories",),
    "selected_lines_in_ide": ("filename", "content"),
    "session_context": ("context",),
    "skill_listing": ("content",),
    "task_reminder": ("content",),
    "todo_reminder": ("content",),
}
_UNSENT = (
    "command_permissions", "prompt_snapshot", "hook_success", "hook_system_message", "hook_cancelled",
    "hook_non_blocking_error", "hook_error_during_execution", "hook_permission_decision", "already_read_file",
    "edited_image_file", "structured_output", "dynamic_skill", "max_turns_reached",
)  # fmt: skip
_HOOKS_HEARD = ("SessionStart", "UserPromptSubmit")


def is_known(record: Record) -> bool:
    kind = as_text(as_dict(record.get("attachment")).get("type"))
    return kind in _SENT_FIELDS or kind in _UNSENT or kind == "queued_command"


def attachment_message(record: Record) -> Message | None:
    """In the client's own wording and role where the log has them. Older ones hold only the data inside."""
    attachment = as_dict(record.get("attachment"))
    kind = as_text(attachment.get("type"))
    blocks = [block for part in as_dicts(record.get("rendered")) for block in blocks_of(part.get("content"))]
    if kind == "queued_command":
        prompt = Message.of("user", blocks_of(attachment.get("prompt"))).content
        content = Message.of("user", blocks).content or prompt
        is_typed = attachment.get("commandMode", "prompt") == "prompt" and not record.get("isSidechain")
        if is_typed and is_from_person(attachment):
            return authored(content, typed_in(prompt))
        return Message("user", content, "injected")
    if "rendered" not in record:
        heard = kind == "hook_success" and attachment.get("hookEvent") in _HOOKS_HEARD
        fields = ("content",) if heard else _SENT_FIELDS.get(kind, ())
        blocks = blocks_of("\n".join(_strings([attachment.get(field) for field in fields])))
    role = "system" if record.get("renderedRole") == "system" else "user"
    return Message.of(role, blocks, "injected") if blocks else None


def is_from_person(row: Record) -> bool:
    """False where the client marks a row or a queued prompt as its own, or as another agent's."""
    source = as_dict(row.get("origin")).get("kind", "human")
    return source in ("human", "user") and not row.get("isMeta") and row.get("promptSource") != "system"


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key not in ("type", "base64")]
    if isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif text := as_text(value):
        yield text


# Claude Code's own account of what a session has cost so far, sub-agents and unlogged calls included.

_COUNTS = (
    "inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens",
    "cacheCreationEphemeral1hInputTokens",
)  # fmt: skip
_MOST_TOKENS = 10**12
"""These are sums over a session, far above what one call can have."""


def bills_in(state: Record) -> dict[str, Usage]:
    """By model, from a `cost-state` record. There are none if the client had to guess a price."""
    sums: dict[str, list[int]] = {}
    for name, counts in {} if state.get("hasUnknownModelCost") else as_dict(state.get("modelUsage")).items():
        fresh, output, read, write, long = (_count(as_dict(counts).get(key)) for key in _COUNTS)
        usage = Usage(fresh + read + write, output, read, write, min(long, write))
        if (usage := usage.with_receipt(dollars=as_dict(counts).get("costUSD"))).billed:
            model = name.partition("[")[0]  # Replies do not name the size of the window.
            sums[model] = list(map(sum, zip_longest(usage.as_list(), sums.get(model, ()), fillvalue=0)))
    return {model: Usage(*values) for model, values in sums.items()}


def _count(value: object) -> int:
    return value if isinstance(value, int) and 0 < value < _MOST_TOKENS else 0


# What was typed while the agent worked. Some versions log it only as it enters and leaves the queue.

_LONGEST = 200


@dataclass(slots=True, eq=False)
class _Item:
    message: Message
    is_logged: bool = False
    """Whether a row or an attachment holds it too."""
    absorbed: float = 0


class Queue:
    def __init__(self) -> None:
        self._waiting: deque[_Item] = deque(maxlen=_LONGEST)
        self._absorbed: deque[_Item] = deque(maxlen=_LONGEST)

    def apply(self, record: Record) -> None:
        """`dequeue` begins a turn, `remove` hands an item to the running one, and `popAll` takes it back."""
        operation = record.get("operation")
        message = authored(Message.of("user", blocks_of(record.get("content"))).content)
        if operation == "enqueue":
            self._waiting.append(_Item(message))
            return
        named = (item for item in self._waiting if not message.content or item.message.prose == message.prose)
        if item := next(named, None):
            self._waiting.remove(item)
            if operation == "remove" and (as_text(record.get("reason")) or "absorbed").startswith("absorbed"):
                item.absorbed = as_time(record.get("timestamp")) or 0
                self._absorbed.append(item)
        if operation == "popAll" and not message.content:
            self._waiting.clear()

    def logged(self, message: Message) -> None:
        if self._absorbed or self._waiting:
            text = message.prose
            for item in (*self._absorbed, *self._waiting):
                if not item.is_logged and item.message.prose.strip() in text:
                    item.is_logged = True

    def take_unlogged(self, replied: float | None) -> list[Message]:
        """What was sent for a reply, though no row says so. An earlier reply's rows can be written after `remove`."""
        messages = []
        while self._absorbed and (replied is None or self._absorbed[0].absorbed <= replied):
            item = self._absorbed.popleft()
            if item.message.content and not (item.is_logged or _is_command(item.message.prose)):
                messages.append(item.message)
        return messages


def _is_command(text: str) -> bool:
    """The client keeps those to itself."""
    return text.startswith("/") and "/" not in text.split()[0][1:]


# Claude Code's rows, which form a tree through `parentUuid`.

_BOOKKEEPING = (
    "file-history-snapshot", "file-history-delta", "last-prompt", "mode", "permission-mode", "pr-link", "agent-name",
    "agent-color", "agent-setting", "tag", "api-request-route", "atis-latch", "tools-used",
    "attribution-snapshot", "worktree-state", "call-started",
)  # fmt: skip
_TITLES = {"summary": "summary", "ai-title": "aiTitle", "custom-title": "customTitle"}
_AGENT_NAME = re.compile(r"[\w-]{1,100}")


class _Row(NamedTuple):
    number: int
    time: float | None
    is_turn: bool
    reach: int
    """The number of the nearest message at or above it."""


class ClaudeCode(Reader):
    format = "claude-code"

    def __init__(self, envelope: Record) -> None:
        self.header = Header()
        self._standing = Standing(self.header)
        self._requests = requests.RequestLog()
        self._shape: Record = {}
        self._queue = Queue()
        self._threshold = Threshold(self.header)
        self._is_agent_file: bool | None = None
        self._has_wording = False
        """Whether attachments come with the text that was sent, so that one without any was not sent."""
        self._named_by_person = False
        self._boundary: Compacted | None = None
        self._rows: dict[str, _Row] = {}
        self._repeated = ""
        self._spawning_calls: dict[str, int] = {}
        self._agents: list[str] = []
        self._prompts = 0
        self._reply = ""
        self._counts: object = None
        """The usage of the last row of a reply, which the next one mostly repeats."""
        self._kept_tail = ""
        self._stands_for: dict[str, str] = {}

    @staticmethod
    def recognizes(envelope: Record, records: Sequence[Record]) -> bool:
        return any("uuid" in record and ("parentUuid" in record or "sessionId" in record) for record in records)

    def read(self, number: int, record: Record) -> Reading | None:
        kind, key = as_text(record.get("type")), as_text(record.get("uuid"))
        time, parent = as_time(record.get("timestamp")), as_text(record.get("parentUuid"))
        if time and key in self._rows and self._rows[key].time == time:
            self._repeated = key  # A resume or a compaction can write old rows again.
            return Reading()
        self.header.folder = self.header.folder or as_text(record.get("cwd"))
        is_turn = kind in ("user", "assistant")
        if self._is_agent_file is None and is_turn:
            self._is_agent_file = bool(record.get("isSidechain"))
        reading = Reading((), time, key, aside=bool(record.get("isSidechain")) and self._is_agent_file is False)
        begins_anew = "parentUuid" in record and kind != "assistant" and not record.get("isCompactSummary")
        reading.parent = self._stands_for.get(parent, parent) or (ROOT if begins_anew else None)
        if is_turn:
            self._turn(number, record, reading)
        elif kind == "attachment":
            if message := attachment_message(record):
                self._queue.logged(message)
                reading.acts = [Said(message)]
            self._has_wording |= "rendered" in record
            reading.attached, reading.known = True, self._has_wording or is_known(record)
        elif kind == "system":
            # After repeated rows, a new one hangs from the last of them rather than from where the session is.
            reading.parent = None if parent and parent == self._repeated else reading.parent
            reading.acts, reading.attached = self._system(number, record, reading), True
        elif kind == "cost-state":
            self.header.bills = bills_in(record) or self.header.bills
        else:
            reading.known = self._bookkeeping(kind, record)
        if key:
            above = self._rows.get(parent)
            reach = number if reading.acts else above.reach if above else 0
            self._rows[key], self._repeated = _Row(number, time, is_turn, reach), ""
        return reading

    def _turn(self, number: int, record: Record, reading: Reading) -> None:
        body = as_dict(record.get("message"))
        message = Message.of(record["type"], body.get("content"))
        self._requests.add_row(body)
        boundary, self._boundary = self._boundary, None
        if message.role == "user" and record.get("isCompactSummary"):
            reading.acts = [replace(boundary, summary=message.prose) if boundary else Compacted(message.prose)]
            if self._kept_tail:
                self._stands_for[self._kept_tail] = reading.key  # What follows the kept rows follows the summary too.
            return
        acts = (
            self._assistant(number, record, message) if message.role == "assistant" else [self._user(record, message)]
        )
        reading.acts = [boundary, *acts] if boundary else acts
        reading.attached = message.role == "user" and bool(record.get("isMeta")) and reading.parent != ROOT

    def _assistant(self, number: int, record: Record, message: Message) -> list[Act]:
        body = record["message"]
        for call in message.blocks("tool_use"):
            self._spawning_calls[call["id"]] = number
            if task := as_text(as_dict(call.get("input")).get("prompt")):
                self.header.spawns[task] = number
        if body.get("model") == "<synthetic>":
            return [Said(message, unsent=bool(record.get("isApiErrorMessage")))]
        # Some gateways give every reply the same id.
        id = as_text(body.get("id")) + as_text(record.get("requestId"))
        reply, model = f"{self._prompts} {id or number}", as_text(body.get("model"))
        counts, self._counts = self._counts, body.get("usage")
        if reply == self._reply and counts == self._counts:
            return [Said(message, reply, model)]
        usage, also = anthropic.passes(self._counts, model)
        usage = usage and usage.with_receipt(record.get("requestId") and body.get("id"), record.get("costUSD"))
        if reply == self._reply:
            return [Said(message, reply, model, usage, also=also)]
        self._reply, request = reply, self._requests.named(record.get("requestRef"))
        sent = partial(self._sent, request) if request else None
        return [*self._before_call(record, request, usage), Said(message, reply, model, usage, sent, also=also)]

    def _before_call(self, record: Record, request: requests.Request | None, usage: Usage | None) -> list[Act]:
        if record.get("isSidechain") and not self._is_agent_file:
            return []
        acts: list[Act] = [Said(message) for message in self._queue.take_unlogged(as_time(record.get("timestamp")))]
        if request and request.shape:
            params = as_dict(request.record.get("params"))
            self._threshold.requested(as_text(params.get("model")), as_list(params.get("betas")))
            if request.shape is not self._shape:
                self._shape = request.shape
                acts += self._standing.change(*anthropic.preamble(request.shape))
        self._standing.is_in_use = True
        self._threshold.called(usage.prompt if usage else 0)
        return acts

    def _sent(self, request: requests.Request) -> Sent | None:
        sent = self._requests.sent(request)
        if not sent and self._requests.incomplete == 1:
            self.header.warnings.append("The log lacks parts of some requests, so those prompts are reconstructed.")
        return sent

    def _user(self, record: Record, message: Message) -> Said:
        results = message.blocks("tool_result")
        is_own = is_from_person(record) and not record.get("isSidechain")
        if results:
            details = as_dict(record.get("toolUseResult"))
            self._link_agent(details.get("agentId"), results[0]["tool_use_id"])
            typed = [typed_in(message.content if is_own else results), *_own_answers(details)]
            return Said(authored(message.content, "\n".join(filter(None, typed))))
        self._queue.logged(message)
        message = authored(message.content) if is_own else Message("user", message.content, "injected")
        self._prompts += message.origin == "human"
        if record.get("isSidechain") and self._is_agent_file and not record.get("isMeta"):
            self.header.note_request(typed_in(message.content))
        return Said(message)

    def _system(self, number: int, record: Record, reading: Reading) -> list[Act]:
        subtype = record.get("subtype")
        if subtype == "compact_boundary":
            reading.parent = self._compaction(number, record)
        elif subtype == "microcompact_boundary":
            details = as_dict(record.get("microcompactMetadata"))
            ids = frozenset(map(as_text, as_list(details.get("compactedToolIds"))))
            return [Masked(ids, as_count(details.get("tokensSaved")))]
        elif subtype == "local_command" and (text := as_text(record.get("content"))):
            return [Said(Message.of("user", text, "injected"))]
        return []

    def _compaction(self, number: int, record: Record) -> str | None:
        """Notes what a boundary keeps, for the summary that follows. Returns the row that it comes after."""
        details, rows = as_dict(record.get("compactMetadata")), self._rows
        self._threshold.compacted(as_count(details.get("preTokens")) if details.get("trigger") == "auto" else 0)
        segment, listed = as_dict(details.get("preservedSegment")), as_dict(details.get("preservedMessages"))
        named = as_list(listed.get("uuids")) or [segment.get("headUuid"), segment.get("tailUuid")]
        kept = sorted((key for key in map(as_text, named) if key in rows), key=lambda key: rows[key].number)
        anchor = listed.get("anchorUuid") or segment.get("anchorUuid")
        if kept and anchor and anchor == record.get("uuid"):
            # "Summarize from here" keeps the beginning.
            self._kept_tail, self._boundary = "", Compacted("", number, first=rows[kept[-1]].number + 1)
            return None
        self._kept_tail, self._boundary = kept[-1] if kept else "", Compacted("", number)
        if kept and listed.get("uuids"):
            self._boundary = Compacted("", number, kept_records=self._with_context(kept))
        elif kept and segment.get("headUuid") == kept[0]:
            self._boundary = Compacted("", rows[kept[0]].number)
        ends = [key for key in [*kept, as_text(record.get("logicalParentUuid"))] if key in rows]
        return max(ends, key=lambda key: rows[key].reach, default=None)

    def _with_context(self, kept: list[str]) -> frozenset[int]:
        """The numbers of the kept rows, and of the attachments among them."""
        numbers = {self._rows[key].number for key in kept}
        for row in reversed(self._rows.values()):
            if row.number <= self._rows[kept[0]].number:
                break
            if not row.is_turn:
                numbers.add(row.number)
        return frozenset(numbers)

    def _bookkeeping(self, kind: str, record: Record) -> bool:
        """Whether the kind is known."""
        if kind in requests.KINDS:
            self._requests.add(kind, record)
        elif kind == "queue-operation":
            self._queue.apply(record)
        elif kind == "progress":
            self._link_agent(as_dict(record.get("data")).get("agentId"), record.get("parentToolUseID"))
        elif kind in _TITLES:
            if kind == "custom-title" or not self._named_by_person:
                self.header.title = as_text(record.get(_TITLES[kind])) or self.header.title
            self._named_by_person |= kind == "custom-title"
        else:
            return kind in _BOOKKEEPING
        return True

    def _link_agent(self, name: object, call_id: object) -> None:
        if name and _AGENT_NAME.fullmatch(agent := as_text(name)) and as_text(call_id) in self._spawning_calls:
            if agent not in self.header.spawns:
                self._agents.append(agent)
            self.header.spawns.setdefault(agent, self._spawning_calls[as_text(call_id)])

    def subagents(self, path: Path) -> list[SubagentFile]:
        if self._is_agent_file:
            return []
        beside = (path.with_name(f"agent-{name}.jsonl") for name in self._agents)
        below = sorted((path.parent / path.stem / "subagents").rglob("agent-*.jsonl"))
        paths = [*below, *filter(Path.is_file, beside)]
        return [SubagentFile(found, found.stem.removeprefix("agent-"), _description(found)) for found in paths]


def _own_answers(details: Record) -> list[str]:
    """What the person wrote in answer to the agent's questions, rather than chose from its options."""
    if "answers" not in details:
        return []
    options = (option for asked in as_dicts(details.get("questions")) for option in as_dicts(asked.get("options")))
    labels = sorted((as_text(option.get("label")) for option in options), key=len, reverse=True)
    answers = [_without_choices(as_text(answer), labels) for answer in as_dict(details["answers"]).values()]
    return answers + [as_text(as_dict(note).get("notes")) for note in as_dict(details.get("annotations")).values()]


def _without_choices(answer: str, labels: list[str]) -> str:
    while label := next((label for label in labels if label and f"{answer}, ".startswith(f"{label}, ")), None):
        answer = answer[len(label) + 2 :]
    return answer


def _description(path: Path) -> str:
    try:
        return as_text(as_dict(json.loads(path.with_suffix(".meta.json").read_bytes())).get("description"))
    except (OSError, ValueError, RecursionError):
        return ""


READERS = [ClaudeCode]
