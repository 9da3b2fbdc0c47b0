"""Messages in the Messages API's shape, and the text that they hold."""

import json
from collections.abc import Callable
from hashlib import blake2s
from typing import Any, Literal, Required, TypedDict

from msgspec import Struct
from msgspec.structs import replace

from lcm_tui.core.errors import BadInput
from lcm_tui.core.ids import make_id

Role = Literal["user", "assistant", "system"]
"""`system` is for text that a client injected under that role, or as `developer`, in mid-history."""
Origin = Literal["human", "agent", "tool", "injected"]
"""Who wrote a message. `injected` is text that a client added."""
StoredUsage = list[Any]
"""The fields of a Usage, in their order."""

THINKING = ("thinking", "redacted_thinking")
MAX_NESTING = 100
_MOST_DOLLARS = 1e6
_USUAL_TIERS = ("", "standard", "default", "auto", "global", "not_available")
_SCALARS = (str, int, float, type(None))
_STRING_FIELDS = {
    "text": ["text"],
    "thinking": ["thinking"],
    "tool_use": ["id", "name"],
    "tool_result": ["tool_use_id"],
}


class Block(TypedDict, total=False):
    """One piece of a message. Its `type` says which keys it has. Keys that we do not know are kept as they came."""

    type: Required[str]
    text: str
    thinking: str
    signature: str
    data: str
    """Of `redacted_thinking`."""
    id: str
    name: str
    input: object
    """Any JSON value; an object unless the model erred."""
    tool_use_id: str
    content: "str | list[Block] | None"
    is_error: bool
    source: dict[str, str]
    """Of an image or a document."""
    cache_control: dict[str, str]


class Turn(TypedDict):
    """A message of a request."""

    role: str
    content: list[Block]


class Message(Struct, frozen=True, dict=True):
    role: Role
    content: list[Block]
    origin: Origin
    said: str | None = None
    """What the person typed, where that is not simply the prose of a `human` message. Read it as `typed`."""

    @classmethod
    def of(
        cls,
        role: object,
        content: object,
        origin: Origin | None = None,
        said: str | None = None,
        *,
        is_parsed: bool = False,
    ) -> "Message":
        """Check a message from outside. A string becomes one text block. What `is_parsed` is known to be sound JSON."""
        blocks = [text_block(content)] if isinstance(content, str) else content
        if not isinstance(blocks, list):
            raise BadInput("A message's content must be a string or a list of blocks.")
        if not is_parsed:
            _check_json(blocks)
        _check_blocks(blocks)
        if role == "assistant":
            return cls("assistant", blocks, origin or "agent")
        if role == "system" and origin == "injected":
            return cls("system", blocks, origin)
        if role != "user":
            raise BadInput(f"A message's role must be 'user' or 'assistant', not {str(role)[:40]!r}.")
        for block in () if origin else blocks:
            if block["type"] != "tool_result" and not is_blank(block):
                return cls("user", blocks, "human", said)
        return cls("user", blocks, origin or "tool", said)

    def id_at(self, position: int) -> str:
        said = () if self.said is None else (self.said,)
        return make_id("msg", position, self.role, self.origin, self.content, *said)

    def blocks(self, kind: str) -> list[Block]:
        return [block for block in self.content if block["type"] == kind]

    @property
    def tool_counts(self) -> tuple[int, int]:
        """How many calls it makes, and how many results it gives."""
        kinds = [block["type"] for block in self.content]
        return (kinds.count("tool_use"), 0) if self.role == "assistant" else (0, kinds.count("tool_result"))

    @property
    def text(self) -> str:
        """Everything that search sees: prose, thinking, tool inputs and tool results."""
        return content_text(self.content)

    @property
    def prose(self) -> str:
        """The text blocks alone."""
        return "\n".join([block["text"] for block in self.content if block["type"] == "text"])

    @property
    def typed(self) -> str:
        """The text in it that the person wrote, or nothing."""
        return self.said if self.said is not None else self.prose if self.origin == "human" else ""


class Usage(Struct, frozen=True, array_like=True):
    """What a provider reported for one call. `prompt` includes the cached tokens."""

    prompt: int
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    """The part of `cache_write` that is kept for an hour, at a higher price."""
    billed: int = 0
    """The cost that the agent's own file states, in billionths of a dollar."""
    id: int = 0
    """Equal in every copy of one call, so that it is paid for once."""
    copied: int = 0
    """1 if the file repeats it from the session that it was forked from."""
    tier: str = ""
    """The provider's words for a service that changes the price, such as `fast`, `priority`, `flex` or `us`."""
    searches: int = 0
    """Web searches that the provider made for the call, each for a fee."""
    fee: str = ""
    """Anything else that is charged for and that the counts do not show, in a few words: "code execution"."""

    def with_tier(self, *names: object) -> "Usage":
        """With a reply's or a request's `speed`, `service_tier` and `inference_geo`, whichever it has."""
        special = [name for name in names if isinstance(name, str) and name not in _USUAL_TIERS]
        return replace(self, tier=" ".join(dict.fromkeys(name[:30] for name in special))) if special else self

    def with_receipt(self, reply_id: object = None, dollars: object = None) -> "Usage":
        """With the provider's id for the reply and the file's own cost, where those are of any use."""
        billed = round(dollars * 1e9) if isinstance(dollars, (int, float)) and 0 < dollars < _MOST_DOLLARS else 0
        named = reply_id.encode(errors="replace") if isinstance(reply_id, str) else b""
        id = int.from_bytes(blake2s(named, digest_size=5).digest()) if named else 0
        return replace(self, billed=billed, id=id)

    @property
    def own_cost(self) -> float:
        return self.billed / 1e9

    @property
    def counts(self) -> tuple[int, int, int, int]:
        return self.prompt, self.output, self.cache_read, self.cache_write

    def as_list(self) -> StoredUsage:
        """The form kept in the ledger; `Usage(*values)` reads it. Values past the fourth are left out if unused."""
        values: StoredUsage = [*self.counts, self.cache_write_1h, self.billed, self.id, self.copied]
        values += [self.tier, self.searches, self.fee]
        while len(values) > 4 and not values[-1]:
            values.pop()
        return values


def text_block(text: str) -> Block:
    return {"type": "text", "text": text}


def is_blank(block: Block) -> bool:
    return block["type"] == "text" and not block["text"].strip()


def result_blocks(result: Block) -> list[Block]:
    """A tool result's content, always as blocks."""
    content = result.get("content") or []
    return [text_block(content)] if isinstance(content, str) else content


def content_text(content: list[Block]) -> str:
    pieces: list[str] = []

    def collect(label: str, text: str) -> str:
        pieces.append(label + text)
        return text

    map_text(content, collect)
    return "\n".join(pieces)


def map_text(content: list[Block], visit: Callable[[str, str], str]) -> list[Block]:
    """Copy blocks with each piece of text replaced by `visit(label, text)`, in a fixed order.

    A tool's name and its inputs that are not strings are visited as a label with no text. Stored messages are
    unpacked by this walk, so its order is part of the store's format.
    """
    return [_map_block(block, visit) for block in content]


def _map_block(block: Block, visit: Callable[[str, str], str]) -> Block:
    kind = block["type"]
    if kind == "text":
        return {**block, "text": visit("", block["text"])}
    if kind == "thinking":
        return {**block, "thinking": visit("", block["thinking"])}
    if kind == "tool_use" and "input" in block:
        visit(block["name"], "")
        return {**block, "input": _map_input(block["input"], "", visit)}
    if kind == "tool_result" and (inner := block.get("content")) is not None:
        return {**block, "content": visit("", inner) if isinstance(inner, str) else map_text(inner, visit)}
    if is_text_document(block):
        return {**block, "source": {**block["source"], "data": visit("", block["source"]["data"])}}
    return block


def is_text_document(block: Block) -> bool:
    source = block.get("source") if block["type"] == "document" else None
    return isinstance(source, dict) and source.get("type") == "text" and isinstance(source.get("data"), str)


def _map_input(value: object, label: str, visit: Callable[[str, str], str]) -> object:
    if isinstance(value, str):
        return visit(label, value)
    if isinstance(value, dict):
        return {key: _map_input(item, f"{key}: ", visit) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_input(item, label, visit) for item in value]
    visit(label + json.dumps(value), "")
    return value


def _check_blocks(blocks: list[object]) -> None:
    for block in blocks:
        if not isinstance(block, dict) or not isinstance(kind := block.get("type"), str):
            raise BadInput("Each content block must be an object with a 'type'.")
        for name in _STRING_FIELDS.get(kind, ()):
            if not isinstance(block.get(name), str):
                raise BadInput(f"A {kind} block needs a string '{name}'.")
        if kind == "tool_result" and (inner := block.get("content")) is not None and not isinstance(inner, str):
            if not isinstance(inner, list):
                raise BadInput("A tool result's content must be a string or a list of blocks.")
            _check_blocks(inner)


def _check_json(blocks: list[object]) -> None:
    level = blocks
    for _ in range(MAX_NESTING):
        below: list[object] = []
        for value in level:
            if type(value) is str:
                continue
            if isinstance(value, dict):
                for key in value:
                    if not isinstance(key, str):
                        raise BadInput("A message's content must be JSON, but one of its keys is not a string.")
                below += value.values()
            elif isinstance(value, list):
                below += value
            elif not isinstance(value, _SCALARS):
                raise BadInput(f"A message's content must be JSON, but it holds a {type(value).__name__}.")
        if not (level := below):
            return
    raise BadInput(f"A message is nested more than {MAX_NESTING} levels deep.")
