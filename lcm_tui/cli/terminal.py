"""Draws a Document as lines."""

import re
import shlex
import shutil
from collections.abc import Iterable, Iterator
from itertools import count

from lcm_tui.cli.output import Line, Piece, indented, table
from lcm_tui.present.document import (
    Advice,
    Block,
    Card,
    Document,
    Figures,
    Listing,
    Moment,
    More,
    Paragraph,
    Quotation,
    Section,
    Styled,
    Table,
    TableRow,
    Text,
    Tone,
    joined,
    plain,
    spans,
)

_WIDEST, _NARROWEST = 110, 24
_BAR = 20
_MARGIN = "   "
_STYLES = {"good": "green", "warn": "yellow", "bad": "red", "accent": "cyan"}
_WORD = re.compile(r"\s*\S+|\s+")


def lines(document: Document) -> Iterator[Line]:
    yield from _wrapped(document.title, "bold")
    yield from _wrapped(document.subtitle, "dim")
    yield from _blocks(document.blocks, count(1))


def opening_command(moment: Moment) -> str:
    at = f"'#{moment.position}'" if moment.position and not moment.needs_step else moment.step
    return f"lcm-tui open {shlex.quote(moment.session)}" + f" --at {at}" * bool(at)


def _blocks(blocks: Iterable[Block], numbers: Iterator[int], margin: str = "") -> Iterator[Line]:
    for index, block in enumerate(blocks):
        if isinstance(block, Section) or (index and not margin and isinstance(block, Card | Table | More)):
            yield []
        match block:
            case Section():
                yield [(block.title, "bold underline")]
                yield from _blocks(block.blocks, numbers, margin)
            case Card():
                yield from _card(block, numbers)
            case Paragraph():
                yield from _wrapped(block.text, "", margin)
            case Quotation():
                said: Text = [": ", Styled(["“", block.quoted, "”"], "")] if block.quoted else ""
                yield from _wrapped([block.label, said], "dim", margin)
            case Advice():
                yield from _wrapped(["→ ", block.text], "good", margin)
            case Listing():
                text = "".join(span.text for span in spans(block.text, "code"))
                yield from indented(text, "cyan", margin + "  ")
            case Figures():
                yield from _wrapped(joined(f"{figure.value} {figure.unit}".strip() for figure in block.figures))
            case Table():
                has_bars = any(row.share is not None for row in block.rows)
                rows = (_row(row, has_bars) for row in block.rows)
                yield from ([margin, *line] for line in table([*block.headings, *[""] * has_bars], rows))
            case More():
                yield from _wrapped(f"{block.label}: --json has all.", "dim", margin)


def _card(card: Card, numbers: Iterator[int]) -> Iterator[Line]:
    title = (card.title, f"bold {_STYLES.get(card.tone, '')}")
    yield [f"{next(numbers)}. ", title, (f"  {card.badge}".rstrip(), "bold")]
    yield from _blocks(card.blocks, numbers, _MARGIN)
    if card.moment and card.moment.session:
        yield [_MARGIN, (opening_command(card.moment), "dim")]


def _row(row: TableRow, has_bars: bool) -> Line:
    whole, eighths = divmod(round((row.share or 0) * _BAR * 8), 8)
    bar: Piece = ("█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip(), "blue")
    cells = [(plain(cell), _style(cell.tone) if isinstance(cell, Styled) else "") for cell in row.cells]
    return [*cells, *[bar] * has_bars]


def _wrapped(text: Text, tone: Tone = "", margin: str = "") -> Iterator[Line]:
    """Code stays on one line, so that it can be copied."""
    width = max(_NARROWEST, min(_WIDEST, shutil.get_terminal_size((_WIDEST, 0)).columns) - len(margin))
    line: list[Piece] = []
    used = 0
    for word in _words(text, tone):
        length = sum(len(piece) for piece, _ in word)
        first, style = word[0]
        if line and (used + length > width or "\n" in first):
            yield [margin, *line]
            word[0] = (first.lstrip(), style)
            line, used = [], len(first.lstrip()) - len(first)
        line += word
        used += length
    if line:
        yield [margin, *line]


def _words(text: Text, tone: Tone) -> list[list[tuple[str, str]]]:
    """Each with the space before it, and in as many pieces as it has styles."""
    words: list[list[tuple[str, str]]] = []
    for span in spans(text, tone):
        is_code = span.tone == "code"
        for piece in [f"`{span.text}`"] if is_code else _WORD.findall(span.text):
            if piece[0].isspace() or not words:
                words.append([])
            words[-1].append((piece, _style(tone if is_code else span.tone)))
    return [
        [(word[0][0] + word[1][0], word[1][1]), *word[2:]] if word[0][0].isspace() and word[1:] else word
        for word in words
    ]


def _style(tone: Tone) -> str:
    return "" if tone == "code" else _STYLES.get(tone, tone)
