"""Lines of styled text. `to_strip` is the one way to the screen, so no text can act as markup or an escape."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import groupby
from operator import itemgetter

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual.color import Color
from textual.strip import Strip
from textual.theme import Theme

from lcm_tui.core.strings import displayable
from lcm_tui.present.kinds import COLOURS, ROLES, colour

# The two themes, and the named styles that everything is drawn in.


@cache
def style(words: str, dark: bool) -> Style:
    """A Rich style whose colours are ours, such as `bold human` or `background on selected`. `blue/40` is 40% blue."""
    return Style.parse(" ".join(_resolved(word, dark) for word in words.split()))


def _resolved(word: str, dark: bool) -> str:
    name, _, percent = word.partition("/")
    if name not in COLOURS and name not in ROLES:
        return word
    ground, ink = (Color.parse(colour(each, dark)) for each in ("background", name))
    return ground.blend(ink, int(percent or 100) / 100).hex


def _theme(name: str, dark: bool) -> Theme:
    def own(name: str) -> str:
        return colour(name, dark)

    return Theme(
        name,
        dark=dark,
        primary=own("accent"),
        secondary=own("purple"),
        accent=own("yellow"),
        warning=own("warn"),
        error=own("bad"),
        success=own("good"),
        foreground=own("text"),
        background=own("background"),
        surface=own("surface"),
        panel=own("resting"),
        variables={"border-blurred": own("line"), "text-muted": own("dim")},
    )


DARK = _theme("lcm-dark", True)
LIGHT = _theme("lcm-light", False)


# Lines of styled text.

Span = tuple[str, str]
"""Text, and the words of a palette style."""
Line = list[Span]

MATCH = "bold background on selected"
_LONGEST_WORD = 24
_LIST_MARKER = re.compile(r" *(?:[-*•] |\d+\. )?")


def clean(text: str) -> str:
    return text if text.isprintable() else displayable(text).replace("\t", "    ").replace("\n", " ")


def to_strip(line: Line, width: int, dark: bool, ground: str = "background") -> Strip:
    segments = [Segment(clean(text), style(f"text on {ground} {words}", dark)) for text, words in line if text]
    return Strip(segments).adjust_cell_length(width, style(f"text on {ground}", dark))


def plain(line: Line) -> str:
    return "".join([text for text, _ in line])


def width_of(line: Line) -> int:
    return sum([len(text) if text.isascii() and text.isprintable() else _cells(text) for text, _ in line])


@lru_cache(maxsize=2048)
def _cells(text: str) -> int:
    return cell_len(clean(text))


def fit(line: Line, width: int) -> Line:
    """Padded, or cut with an ellipsis, to exactly `width` cells."""
    if (spare := width - width_of(line)) >= 0:
        return [*line, (" " * spare, "")]
    fitted: Line = []
    for text, words in line:
        text = clean(text)
        if (size := cell_len(text)) >= width:
            return [*fitted, (set_cell_size(text, width - 1) + "…", words)] if width > 0 else fitted
        fitted.append((text, words))
        width -= size
    return fitted


def spread(left: Line, right: Line, width: int) -> Line:
    """One line with `right` at its right edge."""
    return [*fit(left, width - width_of(right) - 1), (" ", ""), *right] if right else fit(left, width)


def wrap(line: Line, width: int, indent: int | None = None) -> list[Line]:
    """Broken at spaces where there are any. Later lines hang under the first one's text, or by `indent`."""
    line = [(clean(text), words) for text, words in line]
    text, width = plain(line), max(4, width)
    if indent is None:
        marker = _LIST_MARKER.match(text)
        indent = marker.end() if marker else 0
    indent = min(indent, width // 2)
    lines: list[Line] = []
    start = 0
    while not lines or start < len(text):
        room = width - (indent if lines else 0)
        end = min(len(text), start + room)
        while (excess := cell_len(text[start:end]) - room) > 0:
            end -= (excess + 1) // 2
        if (
            end < len(text)
            and (space := text.rfind(" ", start + max(0, min(room // 3, room - _LONGEST_WORD)), end + 1)) > start
        ):
            end = space
        lines.append([(" " * indent if lines else "", ""), *_slice(line, start, end)])
        start = end + text.startswith(" ", end)
    return lines


def mark(line: Line, needle: str) -> Line:
    """With each occurrence of `needle` highlighted."""
    text = plain(line)
    if not needle or needle not in text:
        return line
    marked: Line = []
    start = 0
    while (found := text.find(needle, start)) >= 0:
        marked += [*_slice(line, start, found), (needle, MATCH)]
        start = found + len(needle)
    return marked + _slice(line, start, len(text))


def joined(parts: Sequence[Line], separator: Span = (" · ", "faint")) -> Line:
    line: Line = []
    for part in filter(plain, parts):
        line += [separator, *part] if line else part
    return line


def flowed(parts: Sequence[Line], width: int) -> list[Line]:
    """Joined, on as many lines as it takes to keep each part whole."""
    lines: list[Line] = []
    for part in parts:
        if lines and width_of(longer := joined([lines[-1], part])) <= width:
            lines[-1] = longer
        else:
            lines.append(part)
    return lines


def merged(cells: Line) -> Line:
    """Neighbours of one style as one span."""
    return [("".join([text for text, _ in run]), words) for words, run in groupby(cells, itemgetter(1))]


def key_hints(*hints: tuple[str, str]) -> Line:
    return joined([[(key, "bold accent"), (f" {does}", "dim")] for key, does in hints], ("  ", ""))


def bar(share: float, width: int) -> str:
    """A horizontal bar in eighths of a cell."""
    full, eighths = divmod(round(max(0.0, min(1.0, share)) * width * 8), 8)
    return ("█" * full + " ▏▎▍▌▋▊▉"[eighths].strip()).ljust(width)


def _slice(line: Line, start: int, end: int) -> Line:
    sliced: Line = []
    for text, words in line:
        if start < len(text) and end > 0:
            sliced.append((text[max(0, start) : end], words))
        start, end = start - len(text), end - len(text)
    return sliced
