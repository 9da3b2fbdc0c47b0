"""What commands print. Text for people is made harmless here, and is never read as markup."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

from lcm_tui.core.progress import Progress
from lcm_tui.core.strings import displayable, one_line

Piece = str | tuple[str, str]
"""Text, or text and its Rich style."""
Line = Sequence[Piece]

_LINES_PER_WRITE = 500
_WIDTH_OF_A_PIPE = 160
_NARROWEST_LAST_COLUMN = 24


def print_json(value: object) -> None:
    """In ASCII, so that no stored character can reach a terminal. An iterator becomes an array."""
    sys.stdout.write(json.dumps(value, indent=2 if sys.stdout.isatty() else None, default=list) + "\n")


def print_lines(lines: Iterable[Line], *, err: bool = False) -> None:
    from rich.console import Console
    from rich.segment import Segment, Segments
    from rich.style import Style

    console, remaining = Console(stderr=err), iter(lines)
    while batch := list(islice(remaining, _LINES_PER_WRITE)):
        pieces = (_styled(piece) for line in batch for piece in (*line, "\n"))
        segments = [Segment(displayable(text), Style.parse(style) if style else None) for text, style in pieces]
        console.print(Segments(segments), crop=False, end="")


def note(*pieces: Piece) -> None:
    """A remark on stderr, which leaves stdout to the result."""
    print_lines([pieces], err=True)


def warn(*problems: str, lead: str = "Warning") -> None:
    print_lines(([(f"{lead}: ", "yellow"), problem] for problem in problems), err=True)


def table(headings: Sequence[str], rows: Iterable[Line]) -> Iterator[Line]:
    """Aligned columns, of which the last is cut to the screen. A heading that starts with `>` aligns to the right."""
    from rich.cells import cell_len, set_cell_size
    from rich.console import Console

    header: Line = [(heading.removeprefix(">"), "bold") for heading in headings]
    cells = [[(displayable(text), style) for text, style in map(_styled, row)] for row in [header, *rows]]
    widths = [max(cell_len(text) for text, _ in column) for column in zip(*cells, strict=True)]
    screen = Console().width if sys.stdout.isatty() else _WIDTH_OF_A_PIPE
    room = max(_NARROWEST_LAST_COLUMN, screen - sum(widths[:-1]) - 2 * len(widths[:-1]))
    for row in cells:
        line: list[Piece] = []
        for heading, width, (text, style) in zip(headings, widths, row, strict=True):
            padding = " " * (width - cell_len(text))
            line += [padding, (text, style), "  "] if heading.startswith(">") else [(text, style), padding, "  "]
        if not headings[-1].startswith(">"):
            text, style = row[-1]
            line[-3:-1] = [(set_cell_size(text, room - 1) + "…" if cell_len(text) > room else text, style)]
        yield line[:-1]


def indented(text: str, style: str = "", margin: str = "  ") -> Iterator[Line]:
    return ([margin, (line, style)] if line else [] for line in text.replace("\r\n", "\n").split("\n"))


@contextmanager
def progress(label: str) -> Iterator[Progress]:
    """A bar on stderr, if that is a terminal, which is gone when the work ends."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = [bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.TaskProgressColumn()]
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(displayable(one_line(label, 50)), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total or None)


def _styled(piece: Piece) -> tuple[str, str]:
    return (piece, "") if isinstance(piece, str) else piece
