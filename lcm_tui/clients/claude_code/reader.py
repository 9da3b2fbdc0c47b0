"""Claude Code's rows, which form a tree through `parentUuid`."""

import json
import os
import re
from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from lcm_tui.clients.authorship import authored, typed_in
from lcm_tui.clients.claude_code import requests, rows
from lcm_tui.clients.claude_code.threshold import Threshold
from lcm_tui.clients.reader import (
    ROOT,
    Act,
    Compacted,
    Edited,
    Header,
    Masked,
    Paid,
    Reader,
    Reading,
    Said,
    Standing,
    SubagentFile,
)
from lcm_tui.clients.sources.opening import files_below
from lcm_tui.clients.sources.records import Record, only
from lcm_tui.core.messages import Message, StoredUsage, Usage, content_text
from lcm_tui.core.requests import Sent
from lcm_tui.dialects import anthropic
from lcm_tui.dialects.fields import as_count, as_dict, as_list, as_text, as_time

_BOOKKEEPING = (
    "file-history-snapshot", "file-history-delta", "last-prompt", "mode", "permission-mode", "pr-link", "agent-name",
    "agent-color", "agent-setting", "tag", "api-request-route", "atis-latch", "tools-used",
    "attribution-snapshot", "worktree-state", "call-started", "bridge-session",
)  # fmt: skip
_TITLES = {"summary": "summary", "ai-title": "aiTitle", "custom-title": "customTitle"}
_FIELDS = only(
    """type uuid parentUuid timestamp cwd isSidechain isMeta isCompactSummary origin promptSource rowSource copyOf
    message isApiErrorMessage requestId requestRef costUSD attachment rendered renderedRole parentToolUseID
    subtype content compactMetadata microcompactMetadata logicalParentUuid operation reason summary aiTitle customTitle
    modelUsage hasUnknownModelCost id hash shape shapeHash params base keep tail cacheControl""",
    toolUseResult=only("agentId answers annotations questions"),
    data=only("agentId", message=only("requestId", message=only("id model usage"))),
)
"""All that is read of a row. Half of a log's bytes are in the other fields, which repeat what tools gave."""
_AGENT_NAME = re.compile(r"[\w-]{1,100}")
_ROWS_BETWEEN_RESTARTS = 2000
_BILLED_COUNTS = (
    "inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens",
    "cacheCreationEphemeral1hInputTokens",
)  # fmt: skip
_MOST_TOKENS = 10**12
"""These are sums over a session, far above what one call can have."""


class _Row(Struct):
    number: int
    stamp: object
    is_turn: bool
    reach: int
    """The number of the nearest message at or above it."""


class _Replacement(Struct):
    """A plugin's compaction. After the boundary come copies of the rows that stay, and rows of the plugin's own."""

    before: set[int]
    """The rows that the prompt had."""
    kept: set[int] = set()
    has_begun: bool = False


class ClaudeCode(Reader):
    format = "claude-code"
    fields = _FIELDS
    lasting = (
        "_standing.system", "_standing.tools", "_standing.is_in_use", "_threshold.is_observed", "_threshold.survived",
        "_threshold.prompt", "_is_agent_file", "_has_wording", "_named_by_person", "_agents",
    )  # fmt: skip

    def __init__(self, envelope: Record) -> None:
        self.header = Header()
        self._standing = Standing(self.header)
        self._requests = requests.RequestLog()
        self._shape: Record = {}
        self._queue = rows.Queue()
        self._threshold = Threshold(self.header)
        self._is_agent_file: bool | None = None
        self._has_wording = False
        """Whether attachments come with the text that was sent, so that one without any was not sent."""
        self._named_by_person = False
        self._boundary: Compacted | None = None
        self._replacement: _Replacement | None = None
        self._rows: dict[str, _Row] = {}
        self._in_prompt: set[int] = set()
        self._repeated = ""
        self._calls: dict[str, int] = {}
        self._results: dict[str, int] = {}
        self._questions: dict[str, Record] = {}
        self._agents: dict[str, bool] = {}
        """Whether each sub-agent's own file is there."""
        self._prompts = self._restarted_at = 0
        self._reply = ""
        self._counts: object = None
        """The usage of the last row of a reply, which the next one mostly repeats."""
        self._delegated: dict[int, int] = {}
        """The output so far of each call in a progress row, by its id."""
        self._kept_tail = ""
        self._stands_for: dict[str, str] = {}

    @staticmethod
    def recognizes(envelope: Record, records: Sequence[Record]) -> bool:
        if any("parts" in as_dict(record.get("message")) or "systemPayload" in record for record in records):
            return False  # Another agent's messages in the same envelope.
        return any("uuid" in record and ("parentUuid" in record or "sessionId" in record) for record in records)

    def read(self, number: int, record: Record) -> Reading | None:
        kind, key = as_text(record.get("type")), as_text(record.get("uuid"))
        stamp, parent = record.get("timestamp"), as_text(record.get("parentUuid"))
        if stamp and key in self._rows and self._rows[key].stamp == stamp:
            self._repeated = key  # A resume or a compaction can write old rows again.
            return Reading()
        self.header.folder = self.header.folder or as_text(record.get("cwd"))
        is_turn = kind in ("user", "assistant")
        if self._is_agent_file is None and is_turn:
            self._is_agent_file = bool(record.get("isSidechain"))
        reading = Reading(
            (), as_time(stamp), key, aside=bool(record.get("isSidechain")) and self._is_agent_file is False
        )
        begins_anew = "parentUuid" in record and kind != "assistant" and not record.get("isCompactSummary")
        reading.parent = self._stands_for.get(parent, parent) or (ROOT if begins_anew else None)
        if self._replacement and self._replaces(number, record, reading, self._replacement):
            return reading
        ending = self._end_replacement() if self._replacement and self._replacement.has_begun else []
        if is_turn:
            self._turn(number, record, reading)
        elif kind == "attachment":
            if message := rows.attachment_message(record):
                self._queue.logged(message)
                reading.acts = [Said(message)]
            self._has_wording |= "rendered" in record
            reading.attached, reading.known = True, self._has_wording or rows.is_known(record)
        elif kind == "system":
            # After repeated rows, a new one hangs from the last of them rather than from where the session is.
            reading.parent = None if parent and parent == self._repeated else reading.parent
            reading.acts, reading.attached = self._system(number, record, reading), True
        elif kind == "progress":
            reading.acts, reading.attached = self._progress(record), True
        else:
            reading.known = self._bookkeeping(kind, record)
        if reading.acts and isinstance(reading.acts[-1], Said):
            self._in_prompt.add(number)
        if ending:
            reading.acts = [*ending, *reading.acts]
        if key:
            above = self._rows.get(parent)
            reach = number if reading.acts else above.reach if above else 0
            self._rows[key], self._repeated = _Row(number, stamp, is_turn, reach), ""
        return reading

    def _turn(self, number: int, record: Record, reading: Reading) -> None:
        body = as_dict(record.get("message"))
        message = Message.of(record["type"], body.get("content"), is_parsed=True)
        self._requests.add_row(body)
        boundary, self._boundary, self._replacement = self._boundary, None, None
        if message.role == "user" and record.get("isCompactSummary"):
            reading.acts = [replace(boundary, summary=message.prose) if boundary else Compacted(message.prose)]
            if self._kept_tail:
                self._stands_for[self._kept_tail] = reading.key  # What follows the kept rows follows the summary too.
            return
        if message.role == "assistant":
            acts = self._assistant(number, record, message, reading)
        else:
            acts = [Said(message := self._user(number, record, message))]
            reading.attached = bool(record.get("isMeta")) and reading.parent != ROOT
        reading.acts = [boundary, *acts] if boundary else acts
        # A logged request builds on all the others since the last compaction.
        if message.origin == "human" and not self._shape and number > self._restarted_at + _ROWS_BETWEEN_RESTARTS:
            reading.restarts, self._restarted_at = True, number

    def _assistant(self, number: int, record: Record, message: Message, reading: Reading) -> list[Act]:
        body = record["message"]
        for call in message.blocks("tool_use"):
            self._calls[call["id"]], given = number, as_dict(call.get("input"))
            if task := as_text(given.get("prompt")):
                self.header.spawns[task] = number
            if call["name"] == "AskUserQuestion":
                self._questions[call["id"]] = given
        if body.get("model") == "<synthetic>":
            return [Said(message, unsent=bool(record.get("isApiErrorMessage")))]
        # Some gateways give every reply the same id.
        id = as_text(body.get("id")) + as_text(record.get("requestId"))
        reply, model = f"{self._prompts} {id or number}", as_text(body.get("model"))
        counts, self._counts = self._counts, body.get("usage")
        if reply == self._reply and counts == self._counts:
            return [Said(message, reply, model)]
        usage, also = _passes(record)
        if reply == self._reply:
            return [Said(message, reply, model, usage, also=also)]
        self._reply, request = reply, self._requests.named(record.get("requestRef"))
        if record.get("requestRef") and not (request and request.is_grounded):
            reading.mentions = [ROOT]
        sent = partial(self._sent, request) if request else None
        return [
            *self._before_call(record, reading, request, usage),
            Said(message, reply, model, usage, sent, also=also),
        ]

    def _before_call(
        self, record: Record, reading: Reading, request: requests.LoggedRequest | None, usage: Usage | None
    ) -> list[Act]:
        if record.get("isSidechain") and not self._is_agent_file:
            return []
        acts: list[Act] = [Said(message) for message in self._queue.take_unlogged(reading.time)]
        if request and request.shape:
            params = as_dict(request.record.get("params"))
            self._threshold.requested(as_text(params.get("model")), as_list(params.get("betas")))
            if request.shape is not self._shape:
                self._shape = request.shape
                acts += self._standing.change(*anthropic.preamble(request.shape))
        self._standing.is_in_use = True
        self._threshold.called(usage.prompt if usage else 0)
        return acts

    def _sent(self, request: requests.LoggedRequest) -> Sent | None:
        sent = self._requests.sent(request)
        if not sent and self._requests.incomplete == 1:
            self.header.warnings.append("The log lacks parts of some requests, so those prompts are reconstructed.")
        return sent

    def _user(self, number: int, record: Record, message: Message) -> Message:
        is_own = rows.is_from_person(record) and not record.get("isSidechain")
        if results := message.blocks("tool_result"):
            details, call = as_dict(record.get("toolUseResult")), results[0]["tool_use_id"]
            self._results[call] = number
            self._link_agent(details.get("agentId"), call)
            if len(message.content) == 1 and not (results[0].get("is_error") or "answers" in details):
                return message
            typed = [typed_in(message.content if is_own else results)]
            if call in self._questions or "answers" in details:
                typed += rows.own_answers(self._questions.get(call, {}), details, content_text(results))
            return authored(message.content, "\n".join(filter(None, typed)))
        message = authored(message.content) if is_own else Message("user", message.content, "injected")
        self._queue.logged(message)
        self._prompts += message.origin == "human"
        if record.get("isSidechain") and self._is_agent_file and not record.get("isMeta"):
            self.header.note_request(typed_in(message.content))
        return message

    def _system(self, number: int, record: Record, reading: Reading) -> list[Act]:
        subtype = record.get("subtype")
        if subtype == "compact_boundary":
            reading.parent, reading.restarts, self._restarted_at = (
                self._compaction(number, record, reading),
                True,
                number,
            )
        elif subtype == "microcompact_boundary":
            details = as_dict(record.get("microcompactMetadata"))
            ids = frozenset(map(as_text, as_list(details.get("compactedToolIds"))))
            return [Masked(ids, as_count(details.get("tokensSaved")))]
        elif subtype == "local_command" and (text := as_text(record.get("content"))):
            return [Said(Message.of("user", text, "injected"))]
        return []

    def _compaction(self, number: int, record: Record, reading: Reading) -> str | None:
        """Notes what a boundary keeps, for the summary that follows. Returns the row that it comes after."""
        details, known = as_dict(record.get("compactMetadata")), self._rows
        self._replacement, self._in_prompt = _Replacement(self._in_prompt), set()
        self._threshold.compacted(as_count(details.get("preTokens")) if details.get("trigger") == "auto" else 0)
        segment, listed = as_dict(details.get("preservedSegment")), as_dict(details.get("preservedMessages"))
        named = as_list(listed.get("uuids")) or [segment.get("headUuid"), segment.get("tailUuid")]
        reading.mentions = list(filter(None, map(as_text, [*named, record.get("logicalParentUuid")])))
        kept = sorted((key for key in map(as_text, named) if key in known), key=lambda key: known[key].number)
        anchor = listed.get("anchorUuid") or segment.get("anchorUuid")
        if kept and anchor and anchor == record.get("uuid"):
            # "Summarize from here" keeps the beginning.
            self._kept_tail, self._boundary = "", Compacted("", number, first=known[kept[-1]].number + 1)
            return None
        self._kept_tail, self._boundary = kept[-1] if kept else "", Compacted("", number)
        if kept and listed.get("uuids"):
            self._boundary = Compacted("", number, kept_records=self._with_context(kept))
        elif kept and segment.get("headUuid") == kept[0]:
            self._boundary = Compacted("", known[kept[0]].number)
        ends = [key for key in [*kept, as_text(record.get("logicalParentUuid"))] if key in known]
        return max(ends, key=lambda key: known[key].reach, default=None)

    def _with_context(self, kept: list[str]) -> frozenset[int]:
        """The numbers of the kept rows, and of the attachments among them."""
        numbers = {self._rows[key].number for key in kept}
        for row in reversed(self._rows.values()):
            if row.number <= self._rows[kept[0]].number:
                break
            if not row.is_turn:
                numbers.add(row.number)
        return frozenset(numbers)

    def _replaces(self, number: int, record: Record, reading: Reading, replacement: _Replacement) -> bool:
        """Reads a row if it is part of a plugin's compaction. The plugin's first text is the summary."""
        body, copied = as_dict(record.get("message")), as_text(record.get("copyOf"))
        reading.mentions = [copied] if copied else ()
        if original := self._rows.get(copied):
            replacement.kept.add(original.number)
        elif body and record.get("rowSource") == "hook":
            message = Message.of(record.get("type"), body.get("content"))
            self._requests.add_row(body)
            results = {self._results.get(each["tool_use_id"], 0): each for each in message.blocks("tool_result")}
            if results and 0 not in results:
                replacement.kept.update(results)
                reading.acts = [Edited({row: content_text([result]) for row, result in results.items()})]
            elif self._boundary and message.prose and not any(message.tool_counts):
                # Copies that follow still add to what it keeps.
                reading.acts = [replace(self._boundary, summary=message.prose, kept_records=replacement.kept)]
                self._boundary = None
            else:
                reading.acts = [Said(message if message.role == "assistant" else authored(message.content, ""))]
        else:
            return False
        self._rows[reading.key] = original or _Row(number, record.get("timestamp"), True, number)
        reading.parent, replacement.has_begun = None, True
        return True

    def _end_replacement(self) -> list[Act]:
        """Without a summary, the rows that were not copied have simply left the prompt."""
        assert self._replacement
        dropped = self._replacement.before - self._replacement.kept if self._boundary else ()
        self._in_prompt |= self._replacement.kept
        self._boundary = self._replacement = None
        return [Edited(dict.fromkeys(dropped))] if dropped else []

    def _progress(self, record: Record) -> list[Act]:
        """A sub-agent's calls are repeated here. They count if its own file is not there."""
        if not (data := as_dict(record.get("data"))):
            return []
        has_file = self._link_agent(data.get("agentId"), as_text(record.get("parentToolUseID")))
        if has_file or not (row := as_dict(data.get("message"))):
            return []
        usage, also = _passes(row)
        if usage and not usage.id and (id := as_text(row["message"].get("id"))):
            usage = usage.with_receipt(f"{data.get('agentId')} {id} {usage.prompt}")
        if not usage or usage.output <= self._delegated.get(usage.id, -1):
            return []
        if usage.id:
            self._delegated[usage.id] = usage.output
        return [Paid(model, spent) for model, spent in [(as_text(row["message"].get("model")), usage), *also]]

    def _bookkeeping(self, kind: str, record: Record) -> bool:
        """Whether the kind is known."""
        if kind in requests.KINDS:
            self._requests.add(kind, record)
        elif kind == "queue-operation":
            self._queue.apply(record)
        elif kind == "cost-state":
            self.header.bills = _bills(record) or self.header.bills
        elif kind in _TITLES:
            if kind == "custom-title" or not self._named_by_person:
                self.header.title = as_text(record.get(_TITLES[kind])) or self.header.title
            self._named_by_person |= kind == "custom-title"
        else:
            return kind in _BOOKKEEPING
        return True

    def _link_agent(self, name: object, call_id: str) -> bool:
        """Returns whether the sub-agent's own file is there."""
        if not (name and _AGENT_NAME.fullmatch(agent := as_text(name))):
            return False
        if call_id in self._calls:
            self.header.spawns.setdefault(agent, self._calls[call_id])
        if agent not in self._agents:
            folders = [self.path.parent, _folder_below(self.path)] if self.path else []
            self._agents[agent] = any(os.path.isfile(folder / f"agent-{agent}.jsonl") for folder in folders)
        return self._agents[agent]

    def subagents(self, path: Path) -> list[SubagentFile]:
        if self._is_agent_file:
            return []
        beside = (path.with_name(f"agent-{name}.jsonl") for name in self._agents)
        paths = [*files_below(_folder_below(path), "agent-*.jsonl"), *filter(Path.is_file, beside)]
        return [SubagentFile(found, found.stem.removeprefix("agent-"), _description(found)) for found in paths]


def _folder_below(path: Path) -> Path:
    return path.parent / path.stem / "subagents"


def _passes(row: Record) -> tuple[Usage | None, list[tuple[str, Usage]]]:
    body = as_dict(row.get("message"))
    usage, also = anthropic.passes(body.get("usage"), as_text(body.get("model")))
    return usage and usage.with_receipt(row.get("requestId") and body.get("id"), row.get("costUSD")), also


def _bills(state: Record) -> dict[str, Usage]:
    """By model, what the session has cost so far, with sub-agents and unlogged calls. None if a price was a guess."""
    sums: dict[str, StoredUsage] = {}
    for name, counts in {} if state.get("hasUnknownModelCost") else as_dict(state.get("modelUsage")).items():
        fresh, output, read, write, long = (_count(as_dict(counts).get(key)) for key in _BILLED_COUNTS)
        usage = Usage(fresh + read + write, output, read, write, min(long, write))
        if (usage := usage.with_receipt(dollars=as_dict(counts).get("costUSD"))).billed:
            model = name.partition("[")[0]  # Replies do not name the size of the window.
            sums[model] = list(map(sum, zip_longest(usage.as_list(), sums.get(model, ()), fillvalue=0)))
    return {model: Usage(*values) for model, values in sums.items()}


def _count(value: object) -> int:
    return value if isinstance(value, int) and 0 < value < _MOST_TOKENS else 0


def _description(path: Path) -> str:
    try:
        return as_text(as_dict(json.loads(path.with_suffix(".meta.json").read_bytes())).get("description"))
    except (OSError, ValueError, RecursionError):
        return ""


READERS = [ClaudeCode]
