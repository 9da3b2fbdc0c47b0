"""Draws a Document as Markdown, with nothing that a forge would act on: no link, tag, mention or issue number."""

import re
from collections.abc import Iterable, Iterator
from itertools import count

from lcm_tui.core.strings import displayable
from lcm_tui.present.document import (
    Advice,
    Block,
    Card,
    Document,
    Figures,
    Listing,
    More,
    Paragraph,
    Quotation,
    Section,
    Table,
    Text,
    joined,
    plain,
    spans,
)

_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LITERAL = re.compile(r"(`[^`]+`|(?<!\w)(?:@[\w/-]+|#\d+(?:–\d+)?)|(?:\b\w{1,10}://|www\.)[^\s`”]+)")


def markdown(document: Document) -> str:
    parts = [f"# {_text(document.title)}", _text(document.subtitle), *_blocks(document.blocks, count(1))]
    return "\n\n".join(filter(None, parts)) + "\n"


def _blocks(blocks: Iterable[Block], numbers: Iterator[int]) -> Iterator[str]:
    for block in blocks:
        match block:
            case Section():
                yield f"## {_text(block.title)}"
                yield from _blocks(block.blocks, numbers)
            case Card():
                where = f"at #{block.moment.position}" if block.moment and block.moment.position else ""
                yield f"### {next(numbers)}. {_text(joined([block.title, block.badge, where]))}"
                yield from _blocks(
                    [*block.blocks, *([More("Evidence", block.details)] if block.details else [])], numbers
                )
            case Paragraph():
                yield _text(block.text)
            case Quotation():
                yield f"> {_text([block.label, [': “', block.quoted, '”'] if block.quoted else ''])}"
            case Advice():
                yield f"**What to do:** {_text(block.text)}"
            case Listing():
                text = displayable("".join(span.text for span in spans(block.text, "code")))
                fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
                yield f"{fence}\n{text}\n{fence}"
            case Figures():
                yield f"**{_text(joined(f'{each.value} {each.unit}' for each in block.figures))}**"
            case Table():
                header = _row(heading.removeprefix(">") for heading in block.headings)
                rule = "".join("|--:" if heading.startswith(">") else "|---" for heading in block.headings) + "|"
                yield "\n".join([header, rule, *(_row(row.cells) for row in block.rows)])
            case More():
                yield f"<details><summary>{displayable(block.label).translate(_ENTITIES)}</summary>"
                yield from _blocks(block.blocks, numbers)
                yield "</details>"


def _row(cells: Iterable[Text]) -> str:
    """A bar ends a table's cell even inside code."""
    return f"| {' | '.join(_escaped(plain(cell).replace('|', '¦')) for cell in cells)} |"


def _text(text: Text) -> str:
    return _escaped(plain(text))


def _escaped(text: str) -> str:
    pieces = _LITERAL.split(" ".join(displayable(text).split()))
    return "".join(
        f"`{piece.strip('`')}`" if index % 2 else _MARKUP.sub(r"\\\g<0>", piece).translate(_ENTITIES)
        for index, piece in enumerate(pieces)
    )
