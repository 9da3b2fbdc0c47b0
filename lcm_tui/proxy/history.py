"""A request's history as parts, each with a fingerprint by which it is known again.

Clients rewrite what they send in small ways: cache marks move, a string becomes a block, thinking is dropped, and
reminders come and go. A fingerprint ignores all that. Its first letter says what the part is.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from itertools import groupby

from lcm_tui import clients
from lcm_tui.clients.authorship import is_task, typed_text
from lcm_tui.clients.wrapping import WIRE
from lcm_tui.core.errors import BadInput
from lcm_tui.core.ids import digest
from lcm_tui.core.messages import Block, Message, content_text, result_blocks
from lcm_tui.core.requests import HISTORY_FIELD, without_credentials
from lcm_tui.dialects.dialect import Dialect
from lcm_tui.dialects.fields import Json, as_text

REPLY, SAID, RESULT = "r", "s", "t"
"""The firm parts, which make the history what it is."""
INJECTED, EMPTY_REPLY = "i", "e"
"""The loose parts, which may appear and vanish."""
_LOOSE = INJECTED + EMPTY_REPLY
_FINGERPRINT_LENGTH = 12
_FOLDER = re.compile(r"(?:[Ww]orking directory: |<cwd>)\s*([^\n<]{1,500})")
_SEALED_SUMMARIES = ("compaction", "compaction_summary")
WIRES = tuple(clients.parts(WIRE).values())


def any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(filter(None, patterns)))


_SUMMARY = any_of(wire.summary for wire in WIRES)
_BEFORE_SUMMARY = any_of(wire.before_summary for wire in WIRES)


@dataclass(frozen=True, slots=True, eq=False)
class ItemGroup:
    """The items that make one message: one, or in Responses all those of a reply."""

    items: Sequence[Json]
    message: Message


@dataclass(slots=True, eq=False)
class HistoryPart:
    """A reply, a system message, or one block of a user's message."""

    fingerprint: str
    turn: ItemGroup
    index: int | None = None
    """Which of its turn's blocks it is; None if it is the whole turn."""
    is_firm: bool = field(init=False)

    def __post_init__(self) -> None:
        self.is_firm = not is_loose(self.fingerprint)

    @property
    def blocks(self) -> list[Block]:
        content = self.turn.message.content
        return content if self.index is None else [content[self.index]]

    @property
    def text(self) -> str:
        return "\n".join(block["text"] for block in self.blocks if block["type"] == "text")

    @property
    def is_sealed_summary(self) -> bool:
        return self.fingerprint[0] == INJECTED and any(block["type"] in _SEALED_SUMMARIES for block in self.blocks)


def is_loose(fingerprint: str) -> bool:
    return fingerprint[0] in _LOOSE


def reply_fingerprint(message: Message) -> str:
    calls = [(block["id"], block["name"]) for block in message.blocks("tool_use")]
    said = calls or "".join(message.prose.split())
    return _fingerprint(REPLY, said) if said else EMPTY_REPLY


def is_cleared(old: str, new: str) -> bool:
    """Whether two fingerprints are of one tool result, which the client has since emptied or cut."""
    if old[0] != RESULT or not new.startswith(old[: _FINGERPRINT_LENGTH + 1]):
        return False
    return int(new.split(".")[1]) < max(100, int(old.split(".")[1]))


class ClientHistory:
    """Reading costs only what differs from an `earlier` request."""

    def __init__(self, dialect: Dialect, body: Json, items: list[Json], earlier: "ClientHistory | None" = None) -> None:
        self.dialect = dialect
        self.model = as_text(body.get("model"))
        self.items = items
        self._read: list[tuple[Message, list[HistoryPart] | None]] = []
        known = zip(earlier.items, earlier._read, strict=True) if earlier else iter(())
        for item in items:
            old, read = next(known, (None, None))
            if not isinstance(item, dict):
                raise BadInput("An item of the history is not an object.")
            self._read.append(read if read and old == item else (dialect.read(item), None))

        self._ends: list[int] = [len(items)] if items and self._read[-1][0].role == "assistant" else []
        """Where this request or an earlier one ended in a reply, so that the next reply is not taken for more of it."""
        if earlier:
            self._ends += [end for end in earlier._ends if earlier.items[end - 1 : end] == items[end - 1 : end]]
        self.lead = next((at for at, (message, _) in enumerate(self._read) if message.role != "system"), len(items))
        """How many items at the start are the system prompt."""
        system, tools = dialect.preamble(body)
        self.system = "\n\n".join(filter(None, [system, *(message.prose for message, _ in self._read[: self.lead])]))
        self.tools: list[Json] = list(map(without_credentials, tools))
        self.parts = list(self._parts())
        self.firm = [part.fingerprint for part in self.parts if part.is_firm]

    def _parts(self) -> Iterator[HistoryPart]:
        start = self.lead
        while start < len(self.items):
            (message, parts), end = self._read[start], start + 1
            while self.dialect.SPLITS_REPLIES and message.role == "assistant" and self._is_reply(end):
                end += 1
            if parts is None or (
                (end > start + 1 or len(parts[0].turn.items) > 1) and (parts[0].turn.items != self.items[start:end])
            ):
                blocks = [block for each, _ in self._read[start:end] for block in each.content]
                parts = _parts_of(ItemGroup(self.items[start:end], Message(message.role, blocks, message.origin)))
                self._read[start] = message, parts
            yield from parts
            start = end

    def _is_reply(self, index: int) -> bool:
        return index < len(self._read) and self._read[index][0].role == "assistant" and index not in self._ends

    @cached_property
    def folder(self) -> str:
        """The project's, which coding agents tell their model."""
        texts = [self.system, *(part.text for part in self.parts[:8] if not part.is_firm)]
        return next((found[1].strip() for text in texts if (found := _FOLDER.search(text))), "")

    @cached_property
    def summary_at(self) -> int | None:
        """The part that is a summary by the client, in the form that the known clients give it."""
        found = None
        for at, part in enumerate(self.parts):
            if part.fingerprint[0] == REPLY:
                return at if at and _BEFORE_SUMMARY.match(self.parts[at - 1].text) else found
            if part.is_sealed_summary or _SUMMARY.match(part.text.lstrip()):
                found = at
        return found


def items_of(dialect: Dialect, body: Json) -> list[Json]:
    if not isinstance(items := dialect.history(body), list):
        raise BadInput(f"The request has no list of {HISTORY_FIELD[dialect.NAME]}.")
    return items


def _parts_of(turn: ItemGroup) -> list[HistoryPart]:
    message = turn.message
    if message.role == "assistant":
        return [HistoryPart(reply_fingerprint(message), turn)]
    if message.origin == "injected" or not message.content:
        return [HistoryPart(_fingerprint(INJECTED, message.content or turn.items), turn)]
    is_whole = len(message.content) == 1
    return [
        HistoryPart(_block_fingerprint(block), turn, None if is_whole else at)
        for at, block in enumerate(message.content)
    ]


def _block_fingerprint(block: Block) -> str:
    if block["type"] == "tool_result":
        text = content_text(result_blocks(block))
        return f"{_fingerprint(RESULT, block['tool_use_id'])}.{len(text)}.{digest(text.strip())[:6]}"
    if block["type"] != "text":
        return _fingerprint(SAID, block)
    text = block["text"]
    said = (text if is_task(text) else typed_text(text)).strip()
    return _fingerprint(SAID, said) if said else _fingerprint(INJECTED, text.strip())


def _fingerprint(kind: str, value: object) -> str:
    return kind + digest(value)[: _FINGERPRINT_LENGTH - 1]


def as_messages(parts: Sequence[tuple[int, HistoryPart]]) -> Iterator[list[tuple[int, HistoryPart]]]:
    """Numbered parts in the groups that are stored as one message. What a client injected is stored apart."""
    for _, group in groupby(parts, lambda pair: pair[1].turn if pair[1].is_firm else pair[0]):
        yield list(group)


# How a request's history stands to the one that a session has seen.

_SHORTEST_SUMMARY = 40
_SUMMARY_SAMPLE = 120
_FEWEST_SUMMARIZED = 6
_MOST_TRIES = 50


class Kind(IntEnum):
    """From the worst match to the best."""

    UNRELATED = 0
    REWOUND = 1
    COMPACTED = 2
    REPEATED = 3
    """The last request again, though it was answered."""
    CONTINUED = 4


@dataclass(frozen=True, slots=True)
class Overlap:
    """Counts and indexes are of firm parts, but for `summary`."""

    kind: Kind
    shared: int
    """How many both begin with."""
    cleared: Sequence[int] = ()
    """The results among them that the client has emptied."""
    kept: tuple[int, int, int] = (0, 0, 0)
    """The recent parts that a compaction kept: where they began, where they now begin, and how many they are."""
    summary: int | None = None
    """The compaction's summary, among all parts."""
    revised: Sequence[tuple[str, int]] = ()
    """If the client has taken back some of its last request: the fingerprints and positions that follow `shared`."""


def match(
    seen: list[str], history: ClientHistory, *, is_named: bool, last_reply: str = "", summary: str = ""
) -> Overlap:
    """`is_named` if the headers say that it is this conversation. `summary` is one that its client just had written."""
    new = history.firm
    shared, cleared = _shared(seen, new)
    if shared == len(seen) and (shared or is_named):
        return Overlap(Kind.CONTINUED, shared, cleared)
    if shared and shared == len(new) == len(seen) - 1 and seen[-1][0] == REPLY:
        return Overlap(Kind.REPEATED, shared)
    was, now, count = kept = _kept(seen, new, shared)
    at = _part_holding(history, summary, shared)
    if at is None and len(seen) >= _FEWEST_SUMMARIZED:
        at = _part_holding(history, last_reply, shared)  # A client that asks for its summary in an ordinary turn.
    if at is None and (is_named or count) and not has_reply(new[:shared]):
        at = history.summary_at
    if at is not None or (count > 1 and was > now and was + count == len(seen)):
        return Overlap(Kind.COMPACTED, shared, cleared, kept=kept, summary=at)
    return Overlap(
        Kind.REWOUND if has_reply(new[:shared]) or (is_named and shared) else Kind.UNRELATED, shared, cleared
    )


def has_reply(fingerprints: Sequence[str]) -> bool:
    return any(fingerprint[0] == REPLY for fingerprint in fingerprints)


def _shared(seen: list[str], new: list[str]) -> tuple[int, list[int]]:
    if new[: len(seen)] == seen:
        return len(seen), []
    shared, cleared = 0, []
    for old, fingerprint in zip(seen, new, strict=False):
        if old != fingerprint and not is_cleared(old, fingerprint):
            break
        cleared += [shared] * (old != fingerprint)
        shared += 1
    # A result that the model has not answered yet is a new one, not an old one cleared.
    while cleared and not has_reply(seen[cleared[-1] : shared]):
        shared = cleared.pop()
    return shared, cleared


def _kept(seen: list[str], new: list[str], shared: int) -> tuple[int, int, int]:
    """The longest run around one of the request's first replies that both have after what they share."""
    best = (len(seen), 0, 0)
    for now in [at for at in range(shared, len(new)) if new[at][0] == REPLY][:2]:
        for was in [at for at in range(len(seen) - 1, shared - 1, -1) if seen[at] == new[now]][:_MOST_TRIES]:
            back = 0
            while min(was, now) - back > shared and seen[was - back - 1] == new[now - back - 1]:
                back += 1
            if (count := back + _shared(seen[was:], new[now:])[0]) > best[2]:
                best = (was - back, now - back, count)
    return best


def _part_holding(history: ClientHistory, summary: str, shared: int) -> int | None:
    """Clients trim and wrap a summary, so its end is looked for, among the parts up to the first new reply."""
    sample = summary.rpartition("</summary>")[0] or summary
    sample = sample.rpartition("<summary>")[2].strip().rpartition("\n\n")[2][-_SUMMARY_SAMPLE:]
    if len(sample) < _SHORTEST_SUMMARY:
        return None
    firm = 0
    for at, part in enumerate(history.parts):
        firm += part.is_firm
        if firm + (not part.is_firm) > shared:
            if part.fingerprint[0] == REPLY:
                return None
            if sample in part.text:
                return at
    return None
