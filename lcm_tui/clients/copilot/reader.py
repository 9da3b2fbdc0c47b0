"""The event logs of GitHub Copilot CLI. Sub-agents write into their parent's."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from lcm_tui.clients.authorship import authored, typed_text
from lcm_tui.clients.reader import ROOT, Act, Compacted, Header, Paid, Reader, Reading, Said, Standing
from lcm_tui.clients.sources.records import Record
from lcm_tui.core.messages import Message, Usage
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

_FAMILIES = (
    "session.", "assistant.", "tool.", "tool_search.", "model.", "subagent.", "hook.", "permission.", "skill.",
    "external_tool.", "human_response.", "mcp.", "abort",
)  # fmt: skip
_INJECTED = ("system.notification", "skill.context_delivered", "session.mode_notice_delivered")
_FEEDBACK = "The user rejected this tool call. User feedback: "
_ANSWERS = ("User responded: ", "User selected: ")
_OWN_ANSWER = "The user is not available to"
"""How Copilot answers its own question under autopilot."""
_SHORT_PROMPT, _MOST_SHARES = 128_000, 5000
_COUNTS = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")


@dataclass
class _Agent:
    """The session's own, or a sub-agent."""

    last: str | None
    """The key of its newest record."""
    spawned_at: int = 0
    model: str = ""
    usage: Usage | None = None
    """It is logged before the reply that it belongs to."""
    compacting_from: int | None = None
    requests: list[tuple[int, str]] = field(default_factory=list)


class Copilot(Reader):
    format = "copilot-cli"

    def __init__(self, envelope: Record) -> None:
        self.header = Header()
        self._standing = Standing(self.header)
        self._main = _Agent(None)
        self._subagents: dict[str, _Agent] = {}
        """By their ids, and by those of the calls that started them."""
        self._calls: dict[str, tuple[int, str]] = {}
        self._account = _Account(self.header)

    @staticmethod
    def recognizes(envelope: Record, records: Sequence[Record]) -> bool:
        kinds = ("session.start", "user.message", "assistant.message")
        return any(record.get("type") in kinds and isinstance(record.get("data"), dict) for record in records)

    def read(self, number: int, record: Record) -> Reading | None:
        kind, data = as_text(record.get("type")), as_dict(record.get("data"))
        agent = self._agent_of(record, data)
        acts: Sequence[Act] = []
        if kind == "user.message":
            acts = self._request(number, agent, data)
        elif kind == "assistant.message":
            acts = self._reply(number, agent, data)
        elif kind == "tool.execution_complete":
            acts = self._result(data)
        elif kind in _INJECTED:
            acts = [Said(Message.of("user", text, "injected"))] if (text := as_text(data.get("content"))) else []
        elif kind in ("session.compaction_complete", "session.context_cleared"):
            acts = self._compaction(number, agent, data) if data.get("success", True) else []
        elif kind == "system.message":
            acts = self._standing.change(as_text(data.get("content"))) if agent is self._main else []
        elif kind in ("session.shutdown", "session.usage_checkpoint") and agent is self._main:
            acts = self._account.settle(data, agent.model, record.get("timestamp") or number)
        elif kind.startswith(_FAMILIES):
            self._note(number, kind, agent, data)
        else:
            return None
        reading = Reading(acts, as_time(record.get("timestamp")), parent=agent.last, aside=agent is not self._main)
        if acts and reading.aside:
            if agent.last == ROOT and isinstance(first := acts[0], Said):
                self.header.spawns[first.message.prose] = agent.spawned_at
            reading.key = agent.last = str(number)
        return reading

    def _agent_of(self, record: Record, data: Record) -> _Agent:
        call = as_text(data.get("toolCallId" if record.get("type") == "subagent.started" else "parentToolCallId"))
        names = [name for name in (as_text(record.get("agentId")), call) if name]
        if not names:
            return self._main
        agent = next((self._subagents[name] for name in names if name in self._subagents), None)
        agent = agent or _Agent(ROOT, self._calls.get(call, (0, ""))[0])
        self._subagents |= dict.fromkeys(names, agent)
        return agent

    def _note(self, number: int, kind: str, agent: _Agent, data: Record) -> None:
        header = self.header
        if kind == "session.usage_record":
            counts = as_dict(data.get("usage"))
            agent.usage = _usage(counts)
            if agent is self._main and (prompt := as_count(counts.get("maxPromptTokens"))):
                header.window = prompt + as_count(counts.get("maxOutputTokens"))
        elif kind == "session.compaction_start":
            agent.compacting_from = number
        elif kind == "session.model_change":
            agent.model = as_text(data.get("newModel"))
        elif agent is not self._main:
            return
        elif kind == "session.start":
            header.folder = as_text(as_dict(data.get("context")).get("cwd"))
            agent.model = as_text(data.get("selectedModel"))
        elif kind == "session.truncation" and (count := as_count(data.get("messagesRemovedDuringTruncation"))):
            header.warnings.append(
                f"At line {number} Copilot dropped {count:,} of its messages without saying which; all are shown."
            )

    def _request(self, number: int, agent: _Agent, data: Record) -> list[Act]:
        text = as_text(data.get("content"))
        if not (blocks := blocks_of(as_text(data.get("transformedContent")) or text)):
            return []
        for attachment in as_dicts(data.get("attachments")):
            if as_text(attachment.get("mimeType")).startswith("image/") and as_text(attachment.get("data")):
                blocks += blocks_of([{"type": "image", "mimeType": attachment["mimeType"], "data": attachment["data"]}])
        message = Message.of("user", blocks, "injected")
        if agent is self._main and data.get("source") in (None, "user") and not data.get("isAutopilotContinuation"):
            message = authored(message.content, typed_text(text))
            self.header.note_request(message.typed)
        if message.origin == "human" or agent.last == ROOT:
            agent.requests.append((number, message.prose))
        return [Said(message)]

    def _reply(self, number: int, agent: _Agent, data: Record) -> list[Act]:
        calls = [
            call_block(call.get("toolCallId"), call.get("name"), call.get("arguments"))
            for call in as_dicts(data.get("toolRequests"))
        ]
        signed = as_dict(data.get("reasoningBlocks"))
        thinking = as_dicts(signed.get("blocks")) if signed.get("provider") == "anthropic-messages" else []
        blocks = [
            *(thinking or thinking_of(data.get("reasoningText"))),
            *blocks_of(as_text(data.get("content"))),
            *calls,
        ]
        self._calls |= {call["id"]: (number, call["name"]) for call in calls}
        usage, agent.usage = agent.usage, None
        self._standing.is_in_use |= agent is self._main
        reply = f"{len(agent.requests)} {as_text(data.get('apiCallId')) or number}"
        agent.model = as_text(data.get("model")) or agent.model
        self._account.note_call(agent.model, usage)
        return [Said(Message.of("assistant", blocks), reply, agent.model, usage)] if blocks or usage else []

    def _result(self, data: Record) -> list[Act]:
        id, failed = as_text(data.get("toolCallId")), not data.get("success", True)
        text = as_text(as_dict(data.get("result")).get("content")) or as_text(as_dict(data.get("error")).get("message"))
        if id not in self._calls and data.get("isUserRequested"):
            return [Said(Message.of("user", text, "injected"))] if text else []
        openings = (_FEEDBACK,) if failed else _ANSWERS if self._calls.get(id, (0, ""))[1] == "ask_user" else ()
        typed = next((text.removeprefix(opening) for opening in openings if text.startswith(opening)), "")
        return [Said(authored([result_block(id, text, failed)], "" if typed.startswith(_OWN_ANSWER) else typed))]

    def _compaction(self, number: int, agent: _Agent, data: Record) -> list[Act]:
        """It runs in the background, so what came since it began stays. So does all that the person had said."""
        kept_from, agent.compacting_from = agent.compacting_from, None
        if "messagesCleared" in data:
            agent.requests.clear()
        kept = [text for record, text in agent.requests if record < (kept_from or number)]
        self.header.window = self.header.window or as_count(data.get("tokenLimit"))
        counts = as_dict(data.get("compactionTokensUsed"))
        model = as_text(counts.get("model")) or agent.model
        return [
            Compacted(as_text(data.get("summaryContent")), kept_from, [*kept, None], usage=_usage(counts), model=model)
        ]


class _Account:
    """What Copilot says that the session has used, which many versions give in place of each call's counts."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self._bills: dict[str, Usage] = {}
        self._total = Usage(0)
        self._stated: dict[str, Counter[str]] = {}
        """By model, the counts at the last shutdown."""
        self._listed: dict[str, Counter[str]] = {}
        """And those of the calls since."""

    def note_call(self, model: str, usage: Usage | None) -> None:
        counts = dict(zip(_COUNTS, usage.counts, strict=True)) if usage else {}
        self._listed.setdefault(model, Counter()).update(counts, calls=1)

    def settle(self, data: Record, current_model: str, when: object) -> list[Act]:
        """Credits are counted from the session's start, across resumes. Tokens without credits cost list prices."""
        acts: list[Act] = []
        for model, metrics in as_dict(data.get("modelMetrics")).items():
            unlisted = self._unlisted(model, as_dict(metrics))
            if (bill := _bill(as_dict(metrics))).billed:
                self._bills[model] = bill
            elif not _bill(data).billed:
                acts += (Paid(model, share) for share in _shares(unlisted, f"{model} {when}"))
        self._total = max(self._total, _bill(data), key=lambda total: total.billed)
        self._header.bills = dict(self._bills)
        if (rest := self._total.billed - sum(bill.billed for bill in self._bills.values())) > len(self._bills):
            # A checkpoint names no model, and added to a model's bill it would distort that one's prices.
            name = current_model if current_model and current_model not in self._bills else "unknown"
            self._header.bills[name] = replace(Usage(0) if self._bills else self._total, billed=rest)
        return acts

    def _unlisted(self, model: str, metrics: Record) -> Counter[str]:
        counts = Counter({name: as_count(as_dict(metrics.get("usage")).get(name)) for name in _COUNTS})
        counts["calls"] = as_count(as_dict(metrics.get("requests")).get("count"))
        before, listed = self._stated.get(model, Counter()), self._listed.pop(model, Counter())
        self._stated[model] = counts
        # Some versions count on after a resume, and others start again.
        counts_on = counts >= before and (not counts["calls"] or counts["calls"] >= before["calls"] + listed["calls"])
        listed["calls"] *= bool(listed["inputTokens"])  # Calls without counts are still to be paid for.
        return (counts - before if counts_on else counts) - listed


def _shares(total: Counter[str], name: str) -> Iterator[Usage]:
    """A sum over many calls must not be priced as one very long prompt."""
    tokens = total["inputTokens"]
    count = max(min(total["calls"], tokens, _MOST_SHARES), math.ceil(tokens / _SHORT_PROMPT))
    for index in range(count):
        prompt, output, read, write = ((total[kind] + index) // count for kind in _COUNTS)
        yield Usage(prompt, output, read, write).with_receipt(f"{name} {index}")


def _bill(metrics: Record) -> Usage:
    """An AI credit is a cent."""
    details, names = as_dict(metrics.get("tokenDetails")), ("input", "output", "cache_read", "cache_write")
    fresh, output, read, write = (as_count(as_dict(details.get(name)).get("tokenCount")) for name in names)
    nano_credits = metrics.get("totalNanoAiu")
    dollars = nano_credits / 10**11 if isinstance(nano_credits, int | float) and 0 < nano_credits < 10**18 else None
    return Usage(fresh + read + write, output, read, write).with_receipt(dollars=dollars)


def _usage(counts: Record) -> Usage | None:
    prompt, output, read, write = (as_count(counts.get(name)) for name in _COUNTS)
    usage = Usage(prompt, output, read, write)
    return usage.with_receipt(counts.get("apiCallId")) if usage.prompt else None


READERS = [Copilot]
