"""A list of any length whose rows have any height. Only the rows on screen are ever laid out."""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Sequence
from itertools import accumulate
from typing import ClassVar, NamedTuple

from textual import events
from textual.binding import Binding, BindingType
from textual.cache import LRUCache
from textual.strip import Strip

from lcm_tui.present.document import Moment
from lcm_tui.ui.look.highlight import Body, Section, highlight
from lcm_tui.ui.look.lines import Line, Span, mark, plain, spread, width_of, wrap
from lcm_tui.ui.widgets.canvas import Canvas

_WHEEL_LINES = 3


class Rows(Canvas, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)"),
        Binding("down,j", "move(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("home", "edge(False)"),
        Binding("end", "edge(True)"),
        Binding("enter", "enter"),
    ]
    has_cursor = True
    empty = ""
    """What to say when there are no rows."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id)
        self.cursor: int | None = None
        self.at_end = False
        """Whether the last row stays in sight as rows are added."""
        self._top = (0, 0)
        self._wanted: int | None = None
        self._shown: list[int] = []
        self._cache: LRUCache[Hashable, list[Line]] = LRUCache(600)

    @property
    def count(self) -> int:
        raise NotImplementedError

    def lay_out(self, index: int, width: int) -> list[Line]:
        raise NotImplementedError

    def key(self, index: int) -> Hashable:
        """All that `lay_out` depends on."""
        raise NotImplementedError

    def can_rest_on(self, index: int) -> bool:
        return True

    def moved_to(self, index: int) -> None:
        """The person moved the cursor."""

    def entered(self, index: int) -> None:
        """The person pressed enter, or clicked twice."""

    def reveal(self, index: int, *, at_top: bool = False) -> None:
        """Bring a row into sight at the next paint. `at_top` also shows as many as can be of those after it."""
        self._top = (index, 0) if at_top else self._top
        self._wanted, self.at_end = index, False

    def rewind(self) -> None:
        self._top, self._wanted, self.at_end = (0, 0), None, False

    def _lines(self, index: int) -> list[Line]:
        key = (self.key(index), self._extent[0])
        if (lines := self._cache.get(key)) is None:
            lines = self._cache[key] = self.lay_out(index, self._extent[0] - 1) or [[]]
        return lines

    def _moved(self, place: tuple[int, int], lines: int) -> tuple[int, int]:
        """A (row, line within it) some lines further on or back."""
        index, offset = place[0], place[1] + lines
        while offset < 0 and index > 0:
            index -= 1
            offset += len(self._lines(index))
        while index < self.count - 1 and offset >= (height := len(self._lines(index))):
            index, offset = index + 1, offset - height
        return index, max(0, offset)

    def _ending_with(self, index: int) -> tuple[int, int]:
        return self._moved((index, len(self._lines(index))), -self._extent[1])

    def _settle(self, height: int) -> None:
        last = self.count - 1
        if self._wanted is not None:
            wanted, self._wanted = min(self._wanted, last), None
            is_near = self._top[0] - 1 <= wanted <= max([self._top[0], *self._shown]) + 1
            if not is_near and not self._ending_with(wanted) <= self._top <= (wanted, 0):
                self._top = self._moved((wanted, 0), -height // 3)
            self._top = min((wanted, 0), max(self._top, self._ending_with(wanted)))
        if self.at_end or self._top[0] + height > last:
            end = self._ending_with(last)
            self._top = end if self.at_end else min(self._top, end)

    def paint(self, width: int, height: int) -> list[Strip]:
        if not (count := self.count):
            self._shown = []
            lines = [line for text in self.empty.split("\n") for line in wrap([(text, "dim")], width - 4)]
            return [self.strip([("  ", ""), *line], width) for line in [[], *lines]]
        self._settle(height)
        (index, offset), placed = self._top, list[tuple[int, Line]]()
        while len(placed) <= height and index < count:
            placed += [(index, line) for line in self._lines(index)[offset : offset + height + 1]]
            index, offset = index + 1, 0
        self._shown = [index for index, _ in placed[:height]]
        thumb = self._thumb(height) if len(placed) > height or self._top != (0, 0) else range(0)
        cursor = "cursor" if self.has_focus or not self.can_focus else "resting"
        return [
            self.strip(line, width, cursor if index == self.cursor else "background", "▐" if y in thumb else " ")
            for y, (index, line) in enumerate(placed[:height])
        ]

    def _thumb(self, height: int) -> range:
        shown = self._shown[-1] - self._shown[0] + 1
        size = max(1, min(height - 1, height * shown // self.count))
        start = round((height - size) * self._shown[0] / max(1, self.count - shown))
        return range(start, start + size)

    def scroll_lines(self, lines: int) -> None:
        if self.count and self._shown:
            self._top = self._moved((min(self._top[0], self.count - 1), self._top[1]), lines)
            self.at_end = False
            self.repaint()

    def put_cursor(self, index: int, direction: int = 1) -> None:
        """As the person would. Rows that cannot hold the cursor are passed over."""
        index = max(0, min(index, self.count - 1))
        onward = range(index, self.count if direction > 0 else -1, direction)
        if not self.count or (found := next(filter(self.can_rest_on, onward), None)) is None:
            self.scroll_lines(direction)
            return
        self.cursor = found
        self.reveal(found)
        self.moved_to(found)
        self.repaint()

    def action_move(self, rows: int) -> None:
        if not self.has_cursor:
            self.scroll_lines(rows)
        elif self.cursor is not None:
            self.put_cursor(self.cursor + rows, rows)
        else:
            self.put_cursor(self._shown[-1 if self.at_end else 0] if self._shown else 0, -1 if self.at_end else 1)

    def action_page(self, direction: int) -> None:
        before = self._top
        self.scroll_lines(direction * max(1, self._extent[1] - 1))
        if self._top == before:
            self.action_edge(direction > 0)
        elif self.cursor is not None and self.cursor not in self._shown:
            self.put_cursor(self._shown[len(self._shown) // 2], direction)

    def action_edge(self, end: bool) -> None:
        if self.has_cursor:
            self.put_cursor(self.count - 1 if end else 0, -1 if end else 1)
        self.rewind()
        self.at_end = end
        self.repaint()

    def action_enter(self) -> None:
        if self.cursor is None and self.has_cursor:
            self.action_move(1)
        if self.cursor is not None and self.cursor < self.count:
            self.entered(self.cursor)

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) is None or offset.y >= len(self._shown):
            return
        if offset.x == self._extent[0] - 1:
            self.rewind()
            self._top = (round((self.count - 1) * offset.y / max(1, self._extent[1] - 1)), 0)
            self.repaint()
        elif self.has_cursor and self.can_rest_on(index := self._shown[offset.y]):
            self.action_enter() if event.chain > 1 else self.put_cursor(index)

    def on_mouse_scroll_down(self) -> None:
        self.scroll_lines(_WHEEL_LINES)

    def on_mouse_scroll_up(self) -> None:
        self.scroll_lines(-_WHEEL_LINES)


# Rows from a ready list of points, some of which lead somewhere.


class Point(NamedTuple):
    left: Line
    right: Line | None = None
    """With a right column the point stays on one line; otherwise it wraps."""
    enter: Callable[[], object] | None = None
    rest: Callable[[], object] | None = None
    """Called when the cursor comes to it."""
    indent: int | None = None
    below: Sequence[Line] = ()
    """More lines of the same point, which wrap."""
    moment: Moment | None = None
    gutter: Sequence[Span] = ()
    """What each of its lines begins with."""


GAP = Point([])


def title(text: str, words: str = "", note: str = "") -> list[Point]:
    return [GAP, Point([(text, f"bold {words}"), (f"  {note}" if note else "", "dim")])]


def remark(text: str, words: str = "dim") -> Point:
    return Point([(text, words)])


class PointList(Rows):
    def __init__(self, id: str | None = None) -> None:
        super().__init__(id)
        self.points: Sequence[Point] = ()
        self._edition = 0

    def set_points(self, points: Sequence[Point], *, keep_place: bool = False) -> None:
        self.points = points
        self._edition += 1
        if not keep_place:
            self.rewind()
        if not keep_place or (self.cursor or 0) >= len(points):
            self.cursor = None
        self.repaint()

    @property
    def count(self) -> int:
        return len(self.points)

    @property
    def text(self) -> str:
        lines = (
            line for point in self.points for line in [[*point.left, ("  ", ""), *(point.right or [])], *point.below]
        )
        return "\n".join(plain(line).rstrip() for line in lines)

    def key(self, index: int) -> Hashable:
        return self._edition, index

    def lay_out(self, index: int, width: int) -> list[Line]:
        point = self.points[index]
        left, right, indent = point.left, point.right, point.indent
        width -= width_of([*point.gutter])
        lines = wrap(left, width, indent) if right is None else [spread(left, right, width)]
        lines += [piece for line in point.below for piece in wrap(line, width, indent)]
        return [[*point.gutter, *line] for line in lines]

    def can_rest_on(self, index: int) -> bool:
        return self.points[index].enter is not None

    def moved_to(self, index: int) -> None:
        if rest := self.points[index].rest:
            rest()

    def entered(self, index: int) -> None:
        if enter := self.points[index].enter:
            enter()


# Text of any size. Lines are highlighted a block at a time, and only when they come into sight.

_BLOCK = 50
_LONGEST_LINE = 1000


class TextView(Rows):
    has_cursor = False

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id)
        self._sections: Sequence[Section] = ()
        self._texts: list[list[str]] = []
        self._starts = [0]
        self._needle = ""
        self._edition = 0
        self._blocks: LRUCache[tuple[int, int], list[Line]] = LRUCache(16)

    def set_sections(self, sections: Sequence[Section], needle: str = "", *, keep_place: bool = False) -> None:
        """Opens at the first line that holds `needle`."""
        self._sections = sections
        self._needle = next((line for line in needle.splitlines() if line.strip()), "")
        self._texts = [_split(s.text, self._needle) if isinstance(s, Body) else [plain(s)] for s in sections]
        self._starts = [0, *accumulate(map(len, self._texts))]
        self._edition += 1
        self._blocks.clear()
        if not keep_place:
            self.rewind()
            lines = enumerate(text for texts in self._texts for text in texts) if self._needle else ()
            if (found := next((index for index, text in lines if self._needle in text), None)) is not None:
                self.reveal(found)
        self.repaint()

    @property
    def count(self) -> int:
        return self._starts[-1]

    @property
    def text(self) -> str:
        return "\n".join(section.text if isinstance(section, Body) else plain(section) for section in self._sections)

    def key(self, index: int) -> Hashable:
        return self._edition, index

    def lay_out(self, index: int, width: int) -> list[Line]:
        number = bisect_right(self._starts, index) - 1
        section = self._sections[number]
        if not isinstance(section, Body):
            return wrap(mark(section, self._needle), width)
        block, offset = divmod(index - self._starts[number], _BLOCK)
        if (lines := self._blocks.get((number, block))) is None:
            texts = self._texts[number][block * _BLOCK : (block + 1) * _BLOCK]
            lines = self._blocks[number, block] = highlight(texts, section.language, section.words)
        return wrap(mark(lines[offset], self._needle), width)


def _split(text: str, needle: str) -> list[str]:
    """Into lines, with very long ones cut into pieces, though never through the needle."""
    pieces: list[str] = []
    for line in text.replace("\r\n", "\n").split("\n"):
        start = 0
        while len(line) - start > _LONGEST_LINE:
            end = start + _LONGEST_LINE
            found = line.find(needle, max(start + 1, end - len(needle) + 1), end + len(needle) - 1) if needle else -1
            end = found if found > 0 else end
            pieces.append(line[start:end])
            start = end
        pieces.append(line[start:])
    return pieces
