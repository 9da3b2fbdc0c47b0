"""The JSON that the commands, the HTTP routes and the Python API give. Keys may be added, never renamed."""

import json
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import TypedDict, TypeVar, cast

from lcm_tui.analysis.costs import Charge
from lcm_tui.core.errors import NotFound, StoreError
from lcm_tui.core.events import Call, Entry, Event, EventData, EventKind, Original, SessionInfo
from lcm_tui.core.ids import digest
from lcm_tui.core.messages import THINKING, Block, Message, Origin, Role
from lcm_tui.core.requests import Body, Dialect
from lcm_tui.core.session_kind import SessionKind
from lcm_tui.core.strings import compact_number, counted
from lcm_tui.core.summaries import Summary
from lcm_tui.engine.prompt.assembly import shown_request
from lcm_tui.engine.prompt.dag import Dag, find_item
from lcm_tui.engine.prompt.view import View
from lcm_tui.engine.session import Outcome
from lcm_tui.store import requests
from lcm_tui.store.ledger import END, Ledger


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


class SessionJson(TypedDict):
    session: str
    title: str
    messages: int
    steps: int
    truth: SessionKind
    parent: str | None
    relation: str | None
    updated: str


def session(info: SessionInfo) -> SessionJson:
    return {
        "session": info.id,
        "title": info.title,
        "messages": info.messages,
        "steps": info.steps,
        "truth": info.session_kind,
        "parent": info.parent,
        "relation": info.relation or None,
        "updated": timestamp(info.last_active),
    }


class MessageJson(TypedDict):
    id: str
    step: int
    position: int
    role: Role
    origin: Origin
    typed: str
    tokens: int
    content: list[Block]


def message(original: Original, retyped: Mapping[int, str]) -> MessageJson:
    entry = original.entry
    return {
        "id": entry.id,
        "step": entry.step,
        "position": entry.position,
        "role": entry.role,
        "origin": entry.origin,
        "typed": retyped.get(entry.position, original.message.typed),
        "tokens": entry.tokens,
        "content": original.message.content,
    }


def originals_under(ledger: Ledger, id: str, step: int | None = None) -> Iterable[Original]:
    """The messages that a summary stands for; a message stands for itself."""
    item = find_item(ledger, id)
    made = ledger.summaries.step(item.id) if isinstance(item, Summary) else item.step
    if step is not None and ledger.event(step).step < (made or 0):
        raise NotFound(f"{item.id} did not exist at step {step}; it dates from step {made}.")
    return ledger.originals(item.first, item.last)


def expansion(ledger: Ledger, id: str, step: int | None = None) -> list[MessageJson]:
    retyped = ledger.retyped()
    return [message(original, retyped) for original in originals_under(ledger, id, step)]


class SummaryJson(TypedDict):
    id: str
    depth: int
    first: int
    last: int
    children: list[str]
    tokens: int
    source_tokens: int
    method: str
    failures: list[str]
    stale: bool
    text: str


def summary(node: Summary, graph: Dag) -> SummaryJson:
    return {
        "id": node.id,
        "depth": node.depth,
        "first": node.first,
        "last": node.last,
        "children": [child.id for child in graph.children(node)],
        "tokens": node.tokens,
        "source_tokens": node.source_tokens,
        "method": node.method,
        "failures": list(node.failures),
        "stale": node.stale,
        "text": node.text,
    }


class DagJson(TypedDict):
    step: int
    context: list[str]
    summaries: list[SummaryJson]


def dag(view: View) -> DagJson:
    summaries = [summary(node, view.dag) for node in view.dag.walk(view.summaries)]
    return {"step": view.step, "context": [item.id for item in view.context], "summaries": summaries}


class PartJson(TypedDict):
    id: str
    kind: str
    tokens: int


def _parts(view: View) -> list[PartJson]:
    return [{"id": row.id, "kind": row.kind, "tokens": row.tokens} for row in view.rows]


class BudgetJson(TypedDict):
    tokens: int
    compacts_at: int
    limit: int
    parts: list[PartJson]


def budget(view: View) -> BudgetJson:
    return {"tokens": view.tokens, "compacts_at": view.budget.soft, "limit": view.budget.limit, "parts": _parts(view)}


class PromptJson(TypedDict):
    step: int
    request: Body
    dialect: Dialect
    exact: bool
    tokens: int
    limit: int
    parts: list[PartJson]


def prompt(view: View) -> PromptJson:
    """At the step of a call that was really sent, the request is checked against the hash stored then."""
    shown = shown_request(view)
    sent = view.event.data.get("hash") if view.event.kind == "call" else None
    if sent and not shown.is_stored and sent != digest(shown.body):
        raise StoreError(
            f"The request rebuilt for step {view.step} is not the one that was sent; run `lcm-tui verify`."
        )
    return {
        "step": view.step,
        "request": shown.body,
        "dialect": shown.dialect,
        "exact": shown.is_stored or bool(sent),
        "tokens": view.tokens,
        "limit": view.layout.settings.limit,
        "parts": _parts(view),
    }


def step_of_call(ledger: Ledger, number: int) -> int:
    calls = ledger.calls()
    if not 1 <= number <= len(calls):
        have = counted(len(calls), "model call")
        raise NotFound(f"There is no call {number}; this session has {have}, which `lcm-tui calls` lists.")
    return calls[number - 1].step


class ChargeJson(TypedDict):
    time: str
    model: str | None
    input: int | None
    """What was neither read from the cache nor written to it."""
    cache_read: int | None
    cache_write: int | None
    output: int | None
    cost: float | None


class _Measured(TypedDict, total=False):
    latency: float


class CallJson(ChargeJson, _Measured):
    call: int
    step: int
    estimated: int
    recorded: int | None


def call(call: Call, charged: Charge) -> CallJson:
    recorded = call.usage.prompt if call.usage else 0
    measured: _Measured = {} if call.latency is None else {"latency": call.latency}
    return {
        "call": call.number,
        "step": call.step,
        "estimated": call.estimated,
        "recorded": recorded or None,
        **measured,
        **charge(charged),
    }


def charge(charge: Charge) -> ChargeJson:
    usage = charge.usage
    return {
        "time": timestamp(charge.time),
        "model": charge.model or None,
        "input": max(0, usage.prompt - usage.cache_read - usage.cache_write) if usage else None,
        "cache_read": usage.cache_read if usage else None,
        "cache_write": usage.cache_write if usage else None,
        "output": usage.output if usage else None,
        "cost": charge.cost,
    }


class EventJson(TypedDict):
    step: int
    kind: EventKind
    time: str
    tokens: int
    data: EventData
    """It depends on the kind, and is for reading rather than for scripts."""
    undone: bool


def event(event: Event, undone: Container[int]) -> EventJson:
    return {
        "step": event.step,
        "kind": event.kind,
        "time": timestamp(event.time),
        "tokens": event.meter.tokens,
        "data": event.data,
        "undone": event.step in undone,
    }


class OutcomeJson(TypedDict):
    changed: bool
    reason: str
    before: int
    after: int


class DryRunJson(OutcomeJson):
    summaries: list[SummaryJson]


def outcome(outcome: Outcome) -> OutcomeJson:
    return {"changed": outcome.changed, "reason": outcome.reason, "before": outcome.before, "after": outcome.after}


# The JSON of the commands and routes that report one small result. Keys may be added, never renamed.


class ImportJson(TypedDict):
    session: str
    format: str
    messages: int
    tool_calls: int
    tool_results: int
    compactions: int
    warnings: list[str]


class ImportedFileJson(ImportJson):
    file: str


class CreatedJson(TypedDict):
    session: str


class ReplayJson(TypedDict):
    session: str
    steps: int
    summaries: int
    peak_tokens: int
    caveat: str


class DemoJson(ReplayJson):
    recorded: str


class TurnJson(TypedDict):
    session: str
    reply: str


class PauseJson(TypedDict):
    session: str
    step: int
    reason: str
    watched: str


class ForgottenJson(TypedDict):
    forgotten: list[str]
    kept_for: list[str]


class VerifiedJson(TypedDict):
    ok: bool
    problems: list[str]


class ProxyJson(TypedDict):
    url: str


class ServerJson(TypedDict):
    url: str
    token: str | None


# Messages and requests with each image replaced by its type and size, so that many of them are cheap to show.

T = TypeVar("T")
_DATA_URL = re.compile(r"data:([\w.+/-]{1,60});base64,")
_SHORTEST_LEFT_OUT = 200


class Pictureless(Ledger):
    """For reading only. What it has lightened it remembers, so that each image is unpacked once."""

    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger.store, ledger.key, ledger.id)
        self.lightened: dict[int, Message] = {}
        self._parts: dict[str, str] = {}

    def message(self, entry: Entry) -> Message:
        if (message := self.lightened.get(entry.key)) is None:
            message = super().message(entry)
            if (
                any(map(_may_hold_pictures, message.content))
                and (content := without_pictures(message.content)) != message.content
            ):
                message = self.lightened[entry.key] = Message(message.role, content, message.origin, message.said)
        return message

    def originals(self, first: int = 1, last: int = END) -> Iterator[Original]:
        return (Original(entry, self.message(entry)) for entry in self.entries(first, last))

    def request_part(self, id: str) -> object:
        """A fresh copy each time, since putting a request together changes its parts."""
        if id in self._parts:
            return json.loads(self._parts[id])
        if (light := without_pictures(part := requests.read_part(self.store, id))) != part:
            self._parts[id] = json.dumps(light)
        return light


pictureless = lru_cache(maxsize=4)(Pictureless)


def without_pictures(value: T) -> T:
    """Also without other files in base64, such as PDFs."""
    if isinstance(value, list):
        return cast(T, [without_pictures(item) for item in value])
    if isinstance(value, dict):
        data, kind = value.get("data"), value.get("media_type") or value.get("mimeType")
        if isinstance(data, str) and len(data) > _SHORTEST_LEFT_OUT and kind and value.get("type") != "text":
            return cast(T, {**value, "data": _described(str(kind), len(data))})
        return cast(T, {key: item if key == "text" else without_pictures(item) for key, item in value.items()})
    if isinstance(value, str) and len(value) > _SHORTEST_LEFT_OUT and (url := _DATA_URL.match(value)):
        return cast(T, _described(url[1], len(value) - url.end()))
    return value


def _may_hold_pictures(block: Block) -> bool:
    return block["type"] not in ("text", "tool_use", *THINKING) and not isinstance(block.get("content"), str)


def _described(kind: str, characters: int) -> str:
    return f"({kind}, {compact_number(characters * 3 // 4)}B)"
