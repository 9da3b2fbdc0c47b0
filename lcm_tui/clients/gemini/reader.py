"""Gemini CLI's chats: one document, or JSON Lines in which a message is written again each time that it changes."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile, zip_longest
from pathlib import Path

from lcm_tui.clients.authorship import authored, typed_text
from lcm_tui.clients.reader import (
    ROOT,
    Act,
    Compacted,
    Header,
    Masked,
    Reader,
    Reading,
    Rewound,
    Said,
    Spent,
    SubagentFile,
)
from lcm_tui.clients.sources.records import Record
from lcm_tui.core.layout import Frame
from lcm_tui.core.messages import Block, Message, Usage, text_block
from lcm_tui.dialects.fields import (
    as_count,
    as_dict,
    as_dicts,
    as_list,
    as_text,
    as_time,
    blocks_of,
    call_block,
    result_block,
    thinking_of,
    usage_of,
)

_FILES_FOLLOW = "\n--- Content from referenced"
_CLIENT_TEXT = ("System: ", "[System: ")
_KNOWN = {"text", "thought", "thoughtSignature", "functionCall", "functionResponse"}
_NUDGE = "Please continue."
_STEERING = re.compile(r"\s*User (?:steering update|hints):\n<user_input>\n(.*)\n</user_input>", re.S)
_WINDOW = 1_048_576
_CONTEXT = ("<session_context>", "This is the Gemini CLI. We are setting up the context")
_FOLDER = re.compile(r"(?:\*\*Workspace Directories:\*\*\s+- |working in the directory: )(.+)")
_SUMMARY_TAKEN = "Got it. Thanks for the additional context!"
"""The reply that the client makes up to follow a summary."""
_SESSION_ID = re.compile(r"[\w-]{1,100}")


def parts_of(content: object) -> list[Record]:
    """Content is a string, one part or a list of either."""
    items = content if isinstance(content, list) else [content]
    return as_dicts([{"text": item} if isinstance(item, str) else item for item in items if item])


def text_of(content: object) -> str:
    return "".join(as_text(part.get("text")) for part in parts_of(content))


def blocks_in(parts: list[Record]) -> list[Block]:
    """All but calls and their responses. A kind that we do not know is shown as its JSON."""
    blocks: list[Block] = []
    for part in parts:
        media = as_dict(part.get("inlineData") or part.get("fileData"))
        if text := as_text(part.get("text")):
            blocks += thinking_of(text) if part.get("thought") else [text_block(text)]
        elif as_text(media.get("mimeType")).startswith("image/") and "data" in media:
            blocks += blocks_of([{"type": "image", "mimeType": media["mimeType"], "data": media["data"]}])
        elif media:
            blocks.append(text_block(f"[Attached {as_text(media.get('mimeType')) or 'file'}]"))
        elif part.keys() - _KNOWN:
            blocks.append(text_block(json.dumps(part, ensure_ascii=False)))
    return blocks


def result_parts(call_id: object, result: object) -> list[Record]:
    """The result that is saved with a call, as the parts of the message that answers it."""
    parts = parts_of(result)
    response = next((as_dict(part["functionResponse"]) for part in parts if "functionResponse" in part), None)
    response = response or {"response": {"output": text_of(parts)}}
    return [{"functionResponse": response | {"id": call_id}}, *(p for p in parts if "functionResponse" not in p)]


def response_block(response: Record, media: list[Block]) -> Block:
    body = as_dict(response.get("response"))
    only = next(iter(body.values())) if len(body) == 1 else None
    text = only if isinstance(only, str) else json.dumps(body, ensure_ascii=False)
    media = blocks_in(as_dicts(response.get("parts"))) + media
    return result_block(response.get("id"), [text_block(text), *media] if media else text, "error" in body)


def typed_in(parts: list[Record], beside_results: bool) -> str:
    """Beside results, only a hint that steers the agent is the person's."""
    pieces = []
    for text in (as_text(part.get("text")) for part in parts):
        if text.startswith(_FILES_FOLLOW):
            break
        if steering := _STEERING.match(text):
            pieces.append(steering[1])
        elif not (beside_results or text.startswith(_CLIENT_TEXT) or text == _NUDGE):
            pieces.append(typed_text(text))
    return "\n".join(filter(None, pieces))


@dataclass(slots=True)
class _Known:
    """What has been read of one message."""

    follows: str
    """The key of the record before its first."""
    has_spoken: bool = False
    is_counted: bool = False
    calls: dict[str, int] = field(default_factory=dict)
    """The number of the record that first had each."""


@dataclass(slots=True)
class _Compaction:
    """A summary, then copies of the messages that stay, come as lines like any others."""

    summary: Record
    is_certain: bool = False
    copies: list[Record] = field(default_factory=list)


class Gemini(Reader):
    format = "gemini-cli"

    def __init__(self, envelope: Record) -> None:
        self.header = Header(window=_WINDOW)
        self._id = ""
        self._is_subagent = False
        self._known: dict[str, _Known] = {}
        self._history: list[str] = []
        """The ids of the messages since the last compaction that have not been taken back."""
        self._requests: list[tuple[str, int]] = []
        self._answered: set[str] = set()
        self._masked: set[str] = set()
        self._context = self._summary = self._summary_id = ""
        self._last = ROOT
        self._is_restarted = False
        self._compaction: _Compaction | None = None
        self._describe(envelope)

    @staticmethod
    def recognizes(envelope: Record, records: Sequence[Record]) -> bool:
        return any(
            ("sessionId" in record and "projectHash" in record) or (record.get("type") == "gemini" and "id" in record)
            for record in (envelope, *records)
        )

    def folder_of(self, path: Path) -> str:
        with suppress(OSError), (path.parent.parent / ".project_root").open(encoding="utf-8", errors="replace") as file:
            return self.header.folder or file.read(4096).strip()
        return self.header.folder

    def subagents(self, path: Path) -> list[SubagentFile]:
        files = sorted((path.parent / self._id).glob("*.jsonl")) if _SESSION_ID.fullmatch(self._id) else []
        return [SubagentFile(file, file.stem) for file in files]

    def in_order_of_writing(self, records: list[Record | None]) -> list[Record | None]:
        """A reply gets its usage later, and then its calls."""
        ordered: list[Record | None] = []
        for record in records:
            if record and record.get("type") == "gemini":
                same = {name: record.get(name) for name in ("id", "type", "timestamp", "model")}
                ordered.append(same | {name: record.get(name) for name in ("content", "thoughts")})
                ordered += [same | {"tokens": record["tokens"]}] if record.get("tokens") else []
                for call in as_dicts(record.get("toolCalls")):
                    ordered.append(same | {"toolCalls": [{name: call.get(name) for name in ("id", "name", "args")}]})
                    ordered += [same | {"toolCalls": [call]}] if call.get("result") else []
            else:
                ordered.append(record)
        return ordered

    def read(self, number: int, record: Record) -> Reading | None:
        changes, patch = as_dict(record.get("$set")), as_dict(record.get("$patch"))
        time = as_time(record.get("timestamp") or changes.get("lastUpdated"))
        acts: list[Act] = []
        if record.get("type") in ("user", "gemini"):
            acts = self._take(number, record)
        elif "$rewindTo" in record:
            acts = self._rewind(as_text(record["$rewindTo"]))
        elif "$patch" in record:
            acts = self._patch(number, patch)
        elif "$set" in record or "sessionId" in record:
            self._describe(changes or record)
            self._is_restarted |= "sessionId" in changes
            if messages := as_dicts((changes or record).get("messages")):
                acts = self._replace(number, messages)
        elif record.get("type") not in ("info", "error", "warning"):
            return None
        reading = Reading(acts, time, str(number), self._last)
        self._last = reading.key
        return reading

    def _describe(self, details: Record) -> None:
        self._id = self._id or as_text(details.get("sessionId"))
        self._is_subagent |= details.get("kind") == "subagent"
        if not self._is_subagent:  # There the summary is its answer.
            self.header.title = as_text(details.get("summary")) or self.header.title
        self.header.folder = self.header.folder or next(map(as_text, as_list(details.get("directories"))), "")

    def _take(self, number: int, message: Record) -> list[Act]:
        is_restarted, self._is_restarted = self._is_restarted, False
        is_new, text = as_text(message.get("id")) not in self._known, text_of(message.get("content"))
        if compaction := self._compaction:
            if compaction.is_certain and not message.get("model"):
                compaction.copies.append(message)
                return []
            if message["type"] == "gemini" and text == _SUMMARY_TAKEN:
                compaction.is_certain = True
                return []
        acts = self._finish_compaction(number)
        if is_restarted and is_new and message["type"] == "user" and not text.startswith(_CONTEXT):
            self._compaction = _Compaction(message)
            return acts
        return acts + self._message(number, message)

    def _patch(self, number: int, patch: Record) -> list[Act]:
        self._is_restarted = False
        updates = as_dicts(patch.get("updates"))
        self._notice_summary(updates)
        is_compaction = self._compaction is not None and self._compaction.is_certain
        acts = self._finish_compaction(number)
        removed = set(map(as_text, as_list(patch.get("removeIds"))))
        cancelled = [] if is_compaction else list(takewhile(removed.__contains__, reversed(self._history)))
        if cancelled and not acts:
            return self._rewind(cancelled[-1])
        return acts + self._masks([patch, *updates])

    def _replace(self, number: int, messages: list[Record]) -> list[Act]:
        """Earlier versions wrote the whole history again at each change to it."""
        self._is_restarted = False
        if not self._known:
            spoken = (message for message in messages if message.get("type") in ("user", "gemini"))
            return [act for message in spoken for act in self._message(number, message)]
        self._notice_summary(messages)
        return self._finish_compaction(number) + self._masks(messages)

    def _notice_summary(self, messages: list[Record]) -> None:
        """One that was written over the first messages. A sub-agent's next one changes only the text of its last."""
        texts = [text_of(message.get("content")) for message in messages[:3]]
        for at, (text, following) in enumerate(zip_longest(texts, texts[1:])):
            is_rewritten = self._is_subagent and messages[at].get("id") == self._summary_id
            if (is_rewritten or following == _SUMMARY_TAKEN) and text not in ("", self._summary):
                self._compaction = _Compaction(messages[at], True, messages[at + 1 :])

    def _finish_compaction(self, number: int) -> list[Act]:
        compaction, self._compaction = self._compaction, None
        if not compaction or not compaction.is_certain:
            return self._message(number, compaction.summary) if compaction else []
        self._summary = text_of(compaction.summary.get("content"))
        self._summary_id = as_text(compaction.summary.get("id"))
        kept_from, earlier = None, reversed(self._requests)
        for copy in reversed(compaction.copies):
            if copy.get("type") != "gemini" and (text := text_of(copy.get("content"))):
                kept_from = next((record for said, record in earlier if said == text), kept_from)
        for message in (compaction.summary, *compaction.copies):
            self._known.setdefault(as_text(message.get("id")), _Known(self._last, has_spoken=True))
        self._history.clear()
        return [Compacted(self._summary, kept_from, [self._context, None], frame=Frame(acceptance=_SUMMARY_TAKEN))]

    def _rewind(self, id: str) -> list[Act]:
        if not (known := self._known.get(id)):
            return []
        self._last = known.follows
        del self._history[self._history.index(id) if id in self._history else 0 :]
        self._requests = [request for request in self._requests if request[1] <= int(self._last or 0)]
        return [Rewound()]

    def _masks(self, messages: list[Record]) -> list[Act]:
        masked = {
            as_text(response.get("id"))
            for message in messages
            for part in parts_of(message.get("content"))
            if (response := as_dict(part.get("functionResponse")))
            and as_text(as_dict(response.get("response")).get("output")).startswith("<tool_output_masked>")
        } - self._masked
        self._masked |= masked
        return [Masked(frozenset(masked))] if masked else []

    def _message(self, number: int, message: Record) -> list[Act]:
        id = as_text(message.get("id")) or str(number)
        if id not in self._known:
            self._known[id] = _Known(self._last)
            self._history.append(id)
        if message.get("type") == "gemini":
            return list(self._reply(number, id, message))
        return list(self._user(number, self._known[id], message))

    def _user(self, number: int, known: _Known, message: Record) -> Iterator[Act]:
        parts = parts_of(message.get("content"))
        has_results = any("functionResponse" in part for part in parts)
        yield from self._results(parts)
        blocks = blocks_in([part for part in parts if "text" in part or not has_results])
        if known.has_spoken or not blocks:
            return
        known.has_spoken = True
        text, said = text_of(parts), Message.of("user", blocks, "injected")
        self._requests.append((text, number))
        if text.startswith(_CONTEXT):
            self._context = said.prose
            self.header.folder = self.header.folder or (found[1] if (found := _FOLDER.search(text)) else "")
            yield Said(said)
            return
        typed = typed_in(parts_of(message.get("displayContent")) or parts, has_results)
        self.header.note_request(typed)
        yield Said(said if self._is_subagent else authored(blocks, typed))

    def _reply(self, number: int, id: str, message: Record) -> Iterator[Act]:
        known, parts = self._known[id], parts_of(message.get("content"))
        blocks: list[Block] = []
        if not known.has_spoken:
            thoughts = [_thought(thought) for thought in as_dicts(message.get("thoughts"))]
            blocks = thinking_of("\n\n".join(thoughts)) + blocks_in(parts)
        calls = [as_dict(part["functionCall"]) for part in parts if "functionCall" in part]
        for call in (calls := calls + as_dicts(message.get("toolCalls"))):
            if (call_id := as_text(call.get("id"))) not in known.calls:
                known.calls[call_id] = number
                blocks.append(call_block(call_id, call.get("name"), call.get("args")))
            for name in (call.get("agentId"), as_dict(call.get("args")).get("prompt")):
                if as_text(name):
                    self.header.spawns[as_text(name)] = known.calls[call_id]
        usage = None if known.is_counted else _usage(id, as_dict(message.get("tokens")))
        if blocks or (usage and not known.has_spoken):
            yield Said(Message.of("assistant", blocks), id, as_text(message.get("model")), usage)
            known.has_spoken = True
        elif usage:
            yield Spent(usage)
        known.is_counted |= usage is not None
        for call in calls:
            if result := call.get("result"):
                yield from self._results(result_parts(call.get("id"), result))

    def _results(self, parts: list[Record]) -> Iterator[Said]:
        """Each is saved twice, with its call and as a message. Media follow the result that they belong to."""
        media = blocks_in([part for part in parts if not part.keys() & {"text", "functionResponse"}])
        for part in parts:
            response = as_dict(part.get("functionResponse"))
            if response and (id := as_text(response.get("id"))) not in self._answered:
                self._answered.add(id)
                yield Said(Message.of("user", [response_block(response, media)]))
                media = []


def _thought(thought: Record) -> str:
    subject, description = as_text(thought.get("subject")), as_text(thought.get("description"))
    return f"**{subject}** {description}" if subject else description


def _usage(id: str, tokens: Record) -> Usage | None:
    output = as_count(tokens.get("output")) + as_count(tokens.get("thoughts"))
    usage = usage_of(tokens.get("input"), output, tokens.get("cached"))
    return usage and usage.with_receipt(id)


READERS = [Gemini]
