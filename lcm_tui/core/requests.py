"""The body of a request that was really sent, taken apart so that calls share what they have in common.

The messages form a chain in which each link names the one before. A call that keeps the beginning of an earlier one
therefore adds only its tail. Cache marks move with every call, so they are kept apart from what they mark.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal, TypedDict

from msgspec import Struct

from lcm_tui.core.ids import digest

Dialect = Literal["anthropic-messages", "openai-chat", "openai-responses"]
Body = dict[str, Any]
Mark = tuple[Sequence[object], object]
"""The path, from the top of the body, of an object that has a `cache_control`, and its value."""

HISTORY_FIELD: dict[Dialect, str] = {
    "anthropic-messages": "messages",
    "openai-chat": "messages",
    "openai-responses": "input",
}
_STANDING_FIELDS = ("system", "instructions", "tools")
_CACHE = "cache_control"
_CREDENTIALS = ("api_key", "authorization", "authorization_token", "headers")
_WITHHELD = "(not stored)"
_ID_LENGTH = 24


def _id(value: object) -> str:
    return digest(value)[:_ID_LENGTH]


class Part(Struct, frozen=True, eq=False):
    """A system prompt, a list of tools, one message, or the rest of a body."""

    id: str
    value: object

    @classmethod
    def of(cls, value: object) -> "Part":
        return cls(_id(value), value)


class ChainLink(Struct, frozen=True, eq=False):
    """A message, with all those before it."""

    id: str
    before: "ChainLink | None"
    part: Part
    plain: bool
    """Whether its one text block was sent as a string. Clients change between the two forms."""

    def __repr__(self) -> str:
        return self.id  # Not the whole chain, which is thousands deep.

    @classmethod
    def of(cls, before: "ChainLink | None", message: object) -> "ChainLink":
        plain = False
        if isinstance(message, dict) and isinstance(text := message.get("content"), str):
            message, plain = message | {"content": [{"type": "text", "text": text}]}, True
        part = Part.of(message)
        return cls(link_id(before.id if before else None, part.id, plain), before, part, plain)


def link_id(before: str | None, part: str, plain: bool) -> str:
    return _id([before, part, plain])


class Head(TypedDict):
    """All of a request but the parts and links, which it names by their ids."""

    dialect: Dialect
    rest: str
    fields: dict[str, str]
    last: str | None
    marks: Sequence[Mark]


class Sent(Struct, frozen=True, eq=False, dict=True):
    dialect: Dialect
    rest: Part
    """The body, with null in place of the history and of `fields`."""
    fields: Mapping[str, Part]
    last: ChainLink | None
    marks: Sequence[Mark] = ()

    @cached_property
    def head(self) -> Head:
        return {
            "dialect": self.dialect,
            "rest": self.rest.id,
            "fields": {name: part.id for name, part in self.fields.items()},
            "last": self.last.id if self.last else None,
            "marks": self.marks,
        }


def request_id(head: Head) -> str:
    return f"req_{_id(head)}"


class Exact(Struct, frozen=True):
    """A request put together again."""

    dialect: Dialect
    body: Body


class Splitter:
    """Takes one conversation's requests apart. What equals the last request's beginning is not looked at again.

    It keeps the last body, which must not be changed afterwards.
    """

    def __init__(self) -> None:
        self._messages: list[object] = []
        self._links: list[ChainLink] = []
        self._marks: list[tuple[int, Mark]] = []
        self._fields: dict[str, tuple[object, Part, list[Mark]]] = {}

    def split(self, dialect: Dialect, body: Body) -> Sent:
        history = HISTORY_FIELD[dialect]
        messages = body[history] if isinstance(body.get(history), list) else []
        self._take(history, messages)
        fields = {name: self._field(name, body[name]) for name in _STANDING_FIELDS if body.get(name)}
        rest = without_credentials(body) | dict.fromkeys([*fields, *([history] if messages else [])])
        if isinstance(servers := rest.get("mcp_servers"), list):
            rest["mcp_servers"] = _each_without_credentials(servers)
        marks = [*(mark for name in fields for mark in self._fields[name][2]), *(mark for _, mark in self._marks)]
        return Sent(dialect, Part.of(rest), fields, self._links[-1] if messages else None, marks)

    def _take(self, history: str, messages: list[object]) -> None:
        keep = 0
        for old, new in zip(self._messages, messages, strict=False):
            if old is not new and old != new:
                break
            keep += 1
        links, marks = self._links[:keep], [(index, mark) for index, mark in self._marks if index < keep]
        for index in range(keep, len(messages)):
            found: list[Mark] = []
            links.append(
                ChainLink.of(links[-1] if links else None, _unmarked(messages[index], [history, index], found))
            )
            marks += [(index, mark) for mark in found]
        self._messages, self._links, self._marks = list(messages), links, marks

    def _field(self, name: str, value: object) -> Part:
        if name not in self._fields or self._fields[name][0] != value:
            marks: list[Mark] = []
            safe = _each_without_credentials(value) if isinstance(value, list) else value
            self._fields[name] = (value, Part.of(_unmarked(safe, [name], marks)), marks)
        return self._fields[name][1]


def joined(dialect: Dialect, rest: Body, messages: list[tuple[Body, bool]], marks: Sequence[Mark]) -> Exact:
    """`rest` has its fields already, and each message comes with its `plain`. All are changed in place."""
    history = HISTORY_FIELD[dialect]
    if messages:
        rest[history] = [message for message, _ in messages]
    for message, plain in messages:
        if plain:
            message["content"] = message["content"][0]["text"]
    for path, value in marks:
        target: Any = rest
        with suppress(LookupError, TypeError):  # A log's mark may point at nothing.
            for key in path:
                if key == "content" and isinstance(target[key], str):
                    target[key] = [{"type": "text", "text": target[key]}]  # Only a block can hold a mark.
                target = target[key]
            target[_CACHE] = value
    return Exact(dialect, rest)


def links_back(link: ChainLink | None) -> Iterator[ChainLink]:
    while link:
        yield link
        link = link.before


def _unmarked(value: object, path: list[str | int], marks: list[Mark]) -> object:
    """A copy without its cache marks, which go to `marks`. They stand on blocks and messages, never inside inputs."""
    if isinstance(value, list):
        return [_unmarked(item, [*path, index], marks) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    bare = dict(value)
    if _CACHE in bare:
        marks.append((path, bare.pop(_CACHE)))
    if isinstance(bare.get("content"), list):
        bare["content"] = _unmarked(bare["content"], [*path, "content"], marks)
    return bare


def _each_without_credentials(items: list[object]) -> list[object]:
    return [without_credentials(item) if isinstance(item, dict) else item for item in items]


def without_credentials(fields: Body) -> Body:
    """A remote MCP server's login travels in the body."""
    return fields | {name: _WITHHELD for name in _CREDENTIALS if fields.get(name)}
