"""Says what each piece of a system prompt or an injected text is: a memory file, a skill, a hook's output and so on."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lcm_tui.clients import CLIENTS
from lcm_tui.clients.client import PieceKind, PromptSection
from lcm_tui.core.strings import regex

# With the newline in the pattern, a search skips ahead from line to line.
_SECTIONS = [(regex(rf"\n{section.opening}"), section) for client in CLIENTS for section in client.wording.sections]


class Piece(NamedTuple):
    kind: PieceKind
    name: str
    """A memory file's path, a hook's event, or the name of a skill, a server or a tool. Empty for `system`."""
    text: str


def pieces(text: str) -> list[Piece]:
    """In order. Together they are the whole text; what is the client's own, such as a list's heading, is `system`."""
    found, done = [], 0
    for kind, name, start, end in _spans(text):
        found += [Piece("system", "", text[done:start]), Piece(kind, name, text[start:end])]
        done = end
    return [piece for piece in [*found, Piece("system", "", text[done:])] if piece.text]


def _spans(text: str) -> Iterator[tuple[PieceKind, str, int, int]]:
    lines = f"\n{text}"
    matches = ((found, section) for pattern, section in _SECTIONS for found in pattern.finditer(lines))
    openings = sorted(((_start(found), found, section) for found, section in matches), key=lambda each: each[0])
    limits = [*(start for start, _, _ in openings[1:]), len(text)]
    for (start, found, section), limit in zip(openings, limits, strict=False):
        ending = re.compile(section.ending).search(text, found.end() - 1, limit)
        end = ending.start() if ending else limit
        if section.item:
            yield from _items(text, section, found.end() - 1, end)
        else:
            yield section.kind, found.expand(section.name), start, end


def _start(opening: re.Match[str]) -> int:
    """In the text itself, without the newline that was put before it."""
    return opening.start("start") - 1 if opening.groupdict().get("start") is not None else opening.start()


def _items(text: str, section: PromptSection, start: int, end: int) -> Iterator[tuple[PieceKind, str, int, int]]:
    items = list(re.compile(section.item, re.M).finditer(text, start, end))
    for item, limit in zip(items, [*(each.start() for each in items[1:]), end], strict=False):
        if section.kind == "mcp_server" or item[1].startswith("mcp__"):
            yield "mcp_server", server_of(item[1]), item.start(), limit
        else:
            yield section.kind, item[1], item.start(), limit


def server_of(name: str) -> str:
    """Of a tool named `mcp__SERVER__tool`; or a server's own name, as it is written in those of its tools."""
    return re.sub(r"[^\w-]", "_", name.removeprefix("mcp__").partition("__")[0])
