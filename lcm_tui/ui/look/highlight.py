"""Colours for code, by Pygments, and light styling for Markdown prose."""

import json
import re
from functools import cache, lru_cache
from itertools import zip_longest
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from lcm_tui.core.messages import THINKING, Block, Message, content_text, result_blocks
from lcm_tui.ui.look.lines import Line, fit, joined, plain, width_of, wrap

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode as Node
    from pygments.lexer import Lexer

PROSE = "prose"
_TOKEN_STYLES = {
    "Comment": "italic dim", "Keyword": "purple", "Keyword.Constant": "orange", "Operator.Word": "purple",
    "Literal.String": "green", "Literal.Number": "orange", "Name.Function": "blue", "Name.Class": "yellow",
    "Name.Builtin": "cyan", "Name.Decorator": "pink", "Name.Tag": "blue", "Name.Attribute": "yellow",
    "Name.Exception": "red", "Generic.Inserted": "good", "Generic.Deleted": "bad", "Generic.Heading": "bold",
    "Generic.Subheading": "cyan", "Punctuation": "dim",
}  # fmt: skip
_LINE_NUMBER = re.compile(r" *\d+(?:→|\t)")
_INLINE = re.compile(r"(`[^`]+`|\*\*[^*]+\*\*)")
_HEADING = re.compile(r"#{1,6} |[A-Z][\w ']{2,40}:$")


def highlight(lines: list[str], language: str, words: str = "") -> list[Line]:
    """One styled line for each given. `words` is the style of text that has no other."""
    if language == PROSE:
        return [prose_line(line, words) for line in lines]
    if not language or (lexer := _lexer(language)) is None:
        return [[(line, words)] for line in lines]
    numbers = [match[0] if (match := _LINE_NUMBER.match(line)) else "" for line in lines]
    code = "\n".join(line[len(number) :] for line, number in zip(lines, numbers, strict=True))
    styled: list[Line] = [[]]
    for _, token, value in lexer.get_tokens_unprocessed(code + "\n"):
        for index, text in enumerate(value.split("\n")):
            if index:
                styled.append([])
            styled[-1].append((text, _token_style(token)))
    styled += [[(line, words)] for line in lines[len(styled) :]]
    return [[(number.replace("\t", " "), "faint"), *line] for number, line in zip(numbers, styled, strict=False)]


def prose_line(text: str, words: str = "") -> Line:
    if _HEADING.match(text):
        return [(text, f"bold {words}")]
    return [
        (piece, words) if index % 2 == 0 else (piece, words or "cyan") if piece[0] == "`" else (piece, f"bold {words}")
        for index, piece in enumerate(_INLINE.split(text))
    ]


def unmarked(text: str, words: str = "") -> Line:
    """Code and bold text in their styles, without the marks around them."""
    return [
        (piece, words) if index % 2 == 0 else (piece[1:-1], "cyan") if piece[0] == "`" else (piece[2:-2], "bold")
        for index, piece in enumerate(_INLINE.split(text))
    ]


@lru_cache(maxsize=64)
def _lexer(language: str) -> "Lexer | None":
    from pygments.lexers import get_lexer_by_name
    from pygments.util import ClassNotFound

    try:
        return get_lexer_by_name({"yml": "yaml", "mjs": "js", "h": "c", "jsonl": "json"}.get(language, language))
    except ClassNotFound:
        return None


@cache
def _token_style(token: tuple[str, ...]) -> str:
    return _TOKEN_STYLES.get(".".join(token[:2])) or _TOKEN_STYLES.get(".".join(token[:1]), "")


# A reply's Markdown as wrapped lines. Links are shown, never followed, and HTML stays text.

_EMPHASIS = {"strong": "bold", "em": "italic", "s": "faint"}
_NARROWEST_CELL = 6


def rendered(text: str, width: int) -> list[Line]:
    from markdown_it.tree import SyntaxTreeNode

    try:
        return _blocks(SyntaxTreeNode(_parser().parse(text)).children, width)
    except RecursionError:  # Hundreds of stars in a row nest without end.
        return [piece for line in text.split("\n") for piece in wrap([(line, "")], width)]


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # A link's definition would vanish, and a line of dashes would turn the text above it into a heading.
    return MarkdownIt("js-default").disable(["reference", "lheading"])


def _blocks(nodes: "list[Node]", width: int, *, is_tight: bool = False) -> list[Line]:
    lines: list[Line] = []
    for node in nodes:
        lines += [[]] * (bool(lines) and not is_tight) + _block(node, width)
    return lines


def _block(node: "Node", width: int) -> list[Line]:
    kind = node.type
    if kind in ("fence", "code_block"):
        code = highlight(node.content.rstrip("\n").split("\n"), next(iter(node.info.split()), ""))
        return _beside([("▏ ", "faint")], [piece for line in code for piece in wrap(line, width - 2)], again=True)
    if kind == "blockquote":
        return _beside([("▎ ", "accent")], _blocks(node.children, width - 2), again=True)
    if kind in ("bullet_list", "ordered_list"):
        lines: list[Line] = []
        for item in node.children:
            sign = f"{item.info}. " if kind == "ordered_list" else "• "
            lines += _beside([(sign, "accent")], _blocks(item.children, width - len(sign), is_tight=True))
        return lines
    if kind == "table":
        return _table([row for part in node.children for row in part.children], width)
    if kind == "hr":
        return [[("─" * width, "faint")]]
    return [piece for line in _inline(node, "bold accent" * (kind == "heading")) for piece in wrap(line, width, 0)]


def _beside(sign: Line, lines: list[Line], *, again: bool = False) -> list[Line]:
    gap: Line = [(" " * width_of(sign), "")]
    return [(sign if again or not index else gap) + line for index, line in enumerate(lines or [[]])]


def _inline(node: "Node", words: str) -> list[Line]:
    lines: list[Line] = [[]]
    for child in node.children:
        if child.type in ("softbreak", "hardbreak"):
            lines.append([])
        elif child.type in ("text", "code_inline"):
            lines[-1].append((child.content, f"{words} cyan" if child.type == "code_inline" else words))
        else:
            # In a reply about code, __init__ is far more often a name than bold.
            name = child.markup if child.type == "strong" and child.markup == "__" else ""
            inner = _inline(child, words if name else f"{words} {_EMPHASIS.get(child.type, '')}")
            target = str(child.attrs.get("href") or child.attrs.get("src") or "") if child.type != "inline" else ""
            inner[-1].append((f" ({target})", "dim") if target and target != plain(inner[0]) else (name, words))
            lines[-1] += [(name, words), *inner[0]]
            lines += inner[1:]
    return lines


def _table(rows: "list[Node]", width: int) -> list[Line]:
    cells = [
        [joined(_inline(cell, "" if number else "bold"), (" ", "")) for cell in row.children]
        for number, row in enumerate(rows)
    ]
    wanted = [max(map(width_of, column)) for column in zip(*cells, strict=True)]
    room, widths = width - 2 * (len(wanted) - 1), wanted[:]
    for left, column in enumerate(sorted(range(len(wanted)), key=wanted.__getitem__)):
        widths[column] = min(wanted[column], max(_NARROWEST_CELL, room // (len(wanted) - left)))
        room -= widths[column]
    lines: list[Line] = []
    for row in cells:
        for pieces in zip_longest(*map(wrap, row, widths), fillvalue=[]):
            lines.append([span for piece, size in zip(pieces, widths, strict=True) for span in fit(piece, size + 2)])
        if row is cells[0]:
            lines.append([("  ".join("─" * size for size in widths), "faint")])
    return lines


# Long text for a TextView: which parts are code, and in what language.

_FENCE = re.compile(r"^ {0,3}```([\w+-]*)[^\n`]*$\n?", re.MULTILINE)
_PATH_ARGUMENTS = ("path", "file_path", "filePath", "filename")


class Body(NamedTuple):
    text: str
    language: str = ""
    words: str = ""


Section = Body | Line
BLANK: Line = []


def heading(text: str, words: str = "dim") -> list[Section]:
    return [BLANK, [(text, f"bold {words}")]]


def markdown(text: str, words: str = "") -> list[Section]:
    pieces = _FENCE.split(text)
    sections: list[Section] = []
    for index in range(0, len(pieces), 2):
        is_code = index % 4 == 2
        if index:
            sections.append([("```" + pieces[index - 1], "faint")])
        if pieces[index]:
            sections.append(Body(pieces[index].removesuffix("\n"), pieces[index - 1] if is_code else PROSE, words))
    return sections


def message_sections(message: Message, calls: dict[str, Block]) -> list[Section]:
    """`calls` holds, by id, the tool calls that the message's results answer."""
    sections: list[Section] = []
    for block in message.content:
        kind = block["type"]
        if kind == "text":
            sections += [BLANK, *markdown(block["text"])]
        elif kind in THINKING:
            sections += [*heading("thinking"), Body(block.get("thinking") or "(not shown)", "", "italic dim")]
        elif kind == "tool_use":
            sections += [*heading(f"▸ {block['name']}", "tool"), *_argument_sections(block.get("input"))]
        elif kind == "tool_result":
            sections += _result_sections(block, calls.get(block["tool_use_id"], {"type": "tool_use"}))
        else:
            sections += [*heading(f"({kind})"), Body(content_text([block]))]
    return sections


def _argument_sections(arguments: object) -> list[Section]:
    named = arguments if isinstance(arguments, dict) else {"input": arguments}
    sections: list[Section] = []
    for name, value in named.items():
        text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
        language = "json" if not isinstance(value, str) else "bash" if name in ("command", "cmd") else ""
        if "\n" in text or len(text) > 200 or language == "bash":
            sections += [[(f"{name}:", "dim")], Body(text, language or _language(named))]
        else:
            sections.append([(f"{name}: ", "dim"), (text, "")])
    return sections


def _result_sections(result: Block, call: Block) -> list[Section]:
    name, failed = call.get("name", "a call"), result.get("is_error")
    sections = heading(f"✗ error from {name}", "bad") if failed else heading(f"↳ result of {name}", "tool")
    for block in result_blocks(result):
        if block["type"] != "text":
            sections.append([(f"({block['type']})", "dim")])
            continue
        text = block["text"]
        by_content = "diff" if text.startswith(("diff --git", "--- ")) else "json" if text[:2] in ('{"', "[{") else ""
        sections.append(Body(text, "" if failed else by_content or _language(call.get("input"))))
    return sections


def _language(arguments: object) -> str:
    paths = [arguments.get(name) for name in _PATH_ARGUMENTS] if isinstance(arguments, dict) else []
    return next((PurePosixPath(path).suffix[1:].lower() for path in paths if isinstance(path, str)), "")
