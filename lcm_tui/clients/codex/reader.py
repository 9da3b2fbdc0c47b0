"""A rollout's records. Only `response_item`s are what the model saw; events repeat them for the interface."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from lcm_tui.clients.authorship import authored, typed_in
from lcm_tui.clients.codex import rollouts
from lcm_tui.clients.reader import (
    ROOT,
    Act,
    Compacted,
    Header,
    Reader,
    Reading,
    Rewound,
    Said,
    Spent,
    Standing,
    SubagentFile,
)
from lcm_tui.clients.sources.records import Record
from lcm_tui.core.messages import Message, Usage
from lcm_tui.dialects import responses
from lcm_tui.dialects.fields import arguments_of, as_count, as_dict, as_dicts, as_list, as_text, as_time, usage_of

_ENVELOPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted", "world_state")
_BOOKKEEPING = ("world_state", "ghost_snapshot", "compaction", "compaction_trigger", "configuration_update")
_ONE_ELEMENT = re.compile(r"\s*<([a-z]+_[a-z_]+)[ >].*</\1>\s*", re.S)
"""The form of all the context that Codex adds, of which each version has new kinds."""
_FORK_NOTICE = "You are the newly spawned agent"
_SUMMARY_OPENING = "Another language model started to solve"
_BASE_INSTRUCTIONS = ["model.base_instructions"]
_COPYING_SECONDS = 1.0
"""The copy is stamped with the moment of the fork, and no call of the fork's own ends that soon."""


class Receipts:
    """Which calls are a rollout's own. A fork begins with a copy of its parent's records, usage included."""

    def __init__(self) -> None:
        self._thread: str | None = None
        self._forked_at: float | None = None
        """Set for as long as the records are the parent's."""
        self._turn = ""
        self._response = ""

    def see(self, kind: str, payload: Record, time: float | None) -> None:
        if kind == "session_meta" and self._thread is None:
            self._thread = as_text(payload.get("id"))
            self._forked_at = time if payload.get("forked_from_id") else None
        elif kind == "token_usage_record":
            self._response = as_text(payload.get("response_id"))
        elif kind == "turn_context" or payload.get("type") == "task_started":
            self._turn = as_text(payload.get("turn_id")) or self._turn
        if self._forked_at and ((time or 0) > self._forked_at + _COPYING_SECONDS or self._is_own_turn):
            self._forked_at = None

    @property
    def _is_own_turn(self) -> bool:
        """Ids of version 7 sort by time."""
        thread = self._thread or ""
        return thread[14:15] == self._turn[14:15] == "7" and self._turn[:13] >= thread[:13]

    def stamped(self, usage: Usage, counts: Record, total: object) -> Usage:
        id, self._response = self._response or (self._turn and f"{self._turn} {total}"), ""
        written = as_count(counts.get("cache_write_input_tokens"))
        copied = int(self._forked_at is not None)
        return Usage(usage.prompt, usage.output, usage.cache_read, written, copied=copied).with_receipt(id)


class _Point(NamedTuple):
    key: str
    texts: list[int]
    length: int


class RolloutPrompt:
    """What the prompt holds as the rollout goes on, so far as rollbacks and compactions refer to it."""

    def __init__(self) -> None:
        self._texts: list[int] = []
        """A hash of the prose of each message in the prompt."""
        self._key = ROOT
        self._starts: list[_Point] = []
        self._before_context: _Point | None = None

    @property
    def count(self) -> int:
        return len(self._starts)

    def begin(self) -> None:
        """Call it before a turn's request is noted. Context that was updated for the turn is part of it."""
        self._starts.append((self._before_context if self._starts else None) or self._here())
        self._before_context = None

    def note(self, key: str, message: Message | None = None, *, is_context: bool = False) -> None:
        self._before_context = (self._before_context or self._here()) if is_context else None
        self._key = key
        if message:
            self._texts.append(hash(message.prose))

    def roll_back(self, turns: int) -> str | None:
        """The key of the record that the history ends with then."""
        if not (turns := min(turns, len(self._starts))):
            return None
        point = self._starts[-turns]
        del self._starts[-turns:], point.texts[point.length :]
        self._texts = point.texts
        return point.key

    def replace(self, kept: list[Message]) -> list[Message]:
        """A compaction leaves these messages. Returns those that the prompt did not have before."""
        had, new = Counter(self._texts), []
        self._texts = [hash(message.prose) for message in kept]
        for text, message in zip(self._texts, kept, strict=True):
            had[text] -= 1
            if had[text] < 0:
                new.append(message)
        return new

    def _here(self) -> _Point:
        return _Point(self._key, self._texts, len(self._texts))


class Codex(Reader):
    format = "codex"
    lasting = (
        "_standing.system", "_standing.tools", "_standing.is_in_use", "_receipts._thread", "_receipts._turn",
        "_receipts._forked_at", "_meta", "_model", "_tier", "_total", "_led_by_agent", "_nicknames",
    )  # fmt: skip

    def __init__(self, envelope: Record) -> None:
        self.header = Header(no_result="aborted")
        self._standing = Standing(self.header)
        self._receipts = Receipts()
        self._turns = RolloutPrompt()
        self._meta: Record | None = None
        self._model = self._tier = ""
        self._last_time = 0.0
        self._searches = 0
        self._reply: str | None = None
        """The reply that further items of the model belong to. The file has no id for it."""
        self._is_unpaid = False
        """Whether a reply still waits for its usage."""
        self._last_usage: Usage | None = None
        self._summary_usage: Usage | None = None
        self._total: object = None
        self._is_inherited = False
        self._led_by_agent = False
        self._triggers_turn = False
        self._spawning_calls: dict[str, int] = {}
        self._nicknames: dict[str, str] = {}

    @staticmethod
    def recognizes(envelope: Record, records: Sequence[Record]) -> bool:
        is_chat = any(record.get("tool_calls") or record.get("role") == "tool" for record in records)
        return any(
            (record.get("type") in _ENVELOPES and "payload" in record)
            or record.get("record_type") == "state"
            or (record.get("type") == "function_call_output" and "call_id" in record and not is_chat)
            for record in records
        )

    @staticmethod
    def kinship(location: str) -> tuple[str, str]:
        thread = rollouts.thread_of(location)
        return thread, thread and rollouts.parent_of(location)

    def inherited(self, path: Path) -> Iterator[Record]:
        if self._meta and (base := as_dict(self._meta.get("history_base"))):
            self._is_inherited = True
            yield from rollouts.earlier_records(path, base, self.header.warnings)
            self._is_inherited, self._led_by_agent = False, "subagent" in as_dict(self._meta.get("source"))

    def read(self, number: int, record: Record) -> Reading | None:
        kind, payload = as_text(record.get("type")), as_dict(record.get("payload"))
        reading = Reading((), as_time(record.get("timestamp")), str(number))
        self._receipts.see(kind, payload, reading.time)
        self._last_time = reading.time or self._last_time
        if kind == "session_meta" or (not kind and "instructions" in record):
            self._describe(payload or record)
        elif kind == "turn_context":
            self._model = as_text(payload.get("model")) or self._model
            self._tier = as_text(payload.get("service_tier")) or self._tier
        elif kind == "event_msg":
            self._event(payload, reading)
        elif kind == "token_usage_record":
            reading.acts = self._spent(as_dict(payload.get("usage")), None)
        elif kind == "inter_agent_communication_metadata":
            self._triggers_turn = bool(payload.get("trigger_turn"))
        elif kind == "compacted":
            reading.acts, reading.restarts = self._compaction(payload), True
        elif "record_type" not in record and not as_dict(record.get("metadata")).get("compaction_output"):
            # Early rollouts have their items bare.
            acts = self._item(number, payload if kind == "response_item" else record)
            reading.acts, reading.known = acts or (), acts is not None
        if not reading.acts:
            reading.key = ""
        elif not isinstance(last := reading.acts[-1], Said):
            self._turns.note(reading.key)
        else:
            self._turns.note(reading.key, last.message, is_context=last.message.origin == "injected")
        return reading

    def _describe(self, meta: Record) -> None:
        if self._meta is None:  # A fork repeats its parent's.
            self._meta = meta
            self.header.folder = as_text(meta.get("cwd"))
            if as_dict(as_dict(meta.get("source")).get("subagent")).get("other") == "guardian":
                self.header.title = "Approval review"
            elif meta.get("parent_thread_id"):
                self.header.title = as_text(meta.get("agent_path")).rpartition("/")[2]
            self._standing.change(as_text(as_dict(meta.get("base_instructions")).get("text")))
            self._led_by_agent = "subagent" in as_dict(meta.get("source")) and not meta.get("forked_from_id")

    def _event(self, event: Record, reading: Reading) -> None:
        kind, info, item = event.get("type"), as_dict(event.get("info")), as_dict(event.get("item"))
        if window := as_count((info or event).get("model_context_window")):
            # It names 95% of the model's window, and compacts at 90%.
            self.header.window, self.header.compacts_at = window, 0 if window % 950 else window // 95 * 90
        if kind == "thread_name_updated":
            self.header.title = as_text(event.get("thread_name"))
        elif kind == "token_count" and (not (total := info.get("total_token_usage")) or total != self._total):
            self._total, reading.acts = total, self._spent(as_dict(info.get("last_token_usage")), total)
        elif kind == "thread_settings_applied":
            self._tier = as_text(as_dict(event.get("thread_settings")).get("service_tier"))
        elif kind == "thread_rolled_back":
            turns = as_count(event.get("num_turns"))
            reading.mentions = [ROOT] if turns >= self._turns.count else ()
            reading.parent, self._reply = self._turns.roll_back(turns), None
            reading.acts = () if reading.parent is None else [Rewound()]
        elif kind == "sub_agent_activity" or item.get("type") == "SubAgentActivity":
            activity = item or event
            name = as_text(activity.get("agent_path")).rpartition("/")[2]
            call_id = as_text(activity.get("event_id") or activity.get("id"))
            if call_id in self._spawning_calls or activity.get("kind") == "started":
                self._note_spawn(call_id, activity.get("agent_thread_id"), name)

    def _spent(self, counts: Record, total: object) -> list[Act]:
        """A call's usage can be reported twice, in a record and in an event. With no reply, it is a compaction's."""
        usage = usage_of(counts.get("input_tokens"), counts.get("output_tokens"), counts.get("cached_input_tokens"))
        if not usage or (usage == self._last_usage and not self._is_unpaid):
            return []
        self._last_usage, usage = usage, self._receipts.stamped(usage, counts, total).with_tier(self._tier)
        usage, self._searches = replace(usage, searches=self._searches) if self._searches else usage, 0
        usage = replace(usage, copied=1) if self._is_inherited else usage
        if not self._is_unpaid:
            self._summary_usage = usage
            return []
        self._reply, self._is_unpaid = None, False
        return [Spent(usage)]

    def _item(self, number: int, item: Record) -> list[Act] | None:
        kind = as_text(item.get("type"))
        if kind in _BOOKKEEPING:
            return []
        self._searches += kind == "web_search_call" and as_dict(item.get("action")).get("type") == "search"
        if (changes := self._standing_in(item)) is not None:
            return changes
        if not (message := _message(item)):
            return None
        if message.role == "assistant":
            self._reply, self._is_unpaid, self._summary_usage = self._reply or str(number), True, None
            self._standing.is_in_use = True
            if item.get("name") == "spawn_agent":
                self._spawning_calls[as_text(item.get("call_id"))] = number
            return [Said(message, self._reply, self._model)] if message.content else []
        self._reply = None
        if message.origin == "tool" and message.content:
            self._note_output(as_text(item.get("call_id")), as_text(message.content[0].get("content")))
        elif kind == "agent_message" and self._triggers_turn:
            self._turns.begin()
            self.header.first_request = self.header.first_request or (message.prose if self._led_by_agent else "")
        elif kind != "agent_message" and message.role == "user":
            message = self._request(item, message)
        return [Said(message)]

    def _standing_in(self, item: Record) -> list[Act] | None:
        """Newer models get their instructions and tools as items. None for any other item."""
        if item.get("type") == "additional_tools":
            tools = {as_text(tool.get("name")): tool for tool in [*self._standing.tools, *responses.tools_in(item)]}
            return self._standing.change(tools=list(tools.values()))
        if item.get("role") == "developer":
            text = responses.read(item).prose
            if text == self._standing.system or _kinds(item) == _BASE_INSTRUCTIONS:
                return self._standing.change(text)
        return None

    def _request(self, item: Record, message: Message) -> Message:
        kinds = _kinds(item) if len(_kinds(item)) == len(message.content) else ["unknown"] * len(message.content)
        own = [
            block
            for block, kind in zip(message.content, kinds, strict=True)
            if kind == "user.text" or (kind == "unknown" and not _ONE_ELEMENT.fullmatch(as_text(block.get("text"))))
        ]
        message = authored(message.content, typed_in(own))
        if message.origin == "human":
            self._turns.begin()
            self.header.note_request(message.typed)
        return Message("user", message.content, "injected") if self._led_by_agent else message

    def _compaction(self, payload: Record) -> list[Act]:
        """What Codex put around the summary is mostly there already. Whatever is not comes just before it."""
        summary, history = as_text(payload.get("message")), as_dicts(payload.get("replacement_history"))
        acts: list[Act] = []
        kept: list[Message] = []
        texts: list[str | None] = []
        for item in history:
            if (changes := self._standing_in(item)) is not None:
                acts += changes
            elif item.get("type") == "compaction":
                texts.append(None)
            elif (message := _message(item)) and (text := message.prose):
                is_summary = text == summary or text.startswith(_SUMMARY_OPENING)
                summary = text if is_summary else summary
                kept += [] if is_summary else [message]
                texts.append(None if is_summary else text)
        for message in self._turns.replace(kept):
            acts.append(Said(message if message.role == "assistant" else replace(message, origin="injected")))
        usage, self._summary_usage, self._reply, self._is_unpaid = self._summary_usage, None, None, False
        texts += [] if None in texts else [None]
        return [*acts, Compacted(summary, None, texts, model=self._model, usage=usage, follows_its_reply=not usage)]

    def _note_output(self, call_id: str, output: str) -> None:
        if output.startswith(_FORK_NOTICE):
            self._led_by_agent = True
            self._nicknames.clear()  # The history so far is the parent's, and so are its sub-agents.
        elif call_id in self._spawning_calls:
            spawned = arguments_of(output)
            self._note_spawn(call_id, spawned.get("agent_id"), as_text(spawned.get("nickname")))

    def _note_spawn(self, call_id: str, agent: object, name: str) -> None:
        if not self._is_inherited and rollouts.THREAD_ID.fullmatch(id := as_text(agent)):
            self._nicknames[id] = name
            if number := self._spawning_calls.get(call_id):
                self.header.spawns[id] = number

    def subagents(self, path: Path) -> list[SubagentFile]:
        found = rollouts.begun_after(path, self._nicknames) if self._nicknames else {}
        # An approval review is named nowhere in its parent.
        found |= rollouts.naming_as_parent(path, as_text(as_dict(self._meta).get("id")), self._last_time)
        return [SubagentFile(file, id, self._nicknames.get(id, "")) for id, file in found.items() if file != path]


def _message(item: Record) -> Message | None:
    """None for an item of a kind that we do not know."""
    if not (item.get("type") or item.get("role")):
        return None
    message = responses.read(item)
    return None if message.content and message.content[0] is item else message


def _kinds(item: Record) -> list[object]:
    """Newer versions say where each part of a message came from."""
    return as_list(as_dict(item.get("internal_chat_message_metadata_passthrough")).get("content_item_kinds"))


READERS = [Codex]
