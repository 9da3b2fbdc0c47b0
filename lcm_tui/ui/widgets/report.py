"""Rows from a ready list of points, some of which lead somewhere."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from lcm_tui.ui.look.lines import Line, plain, spread, wrap
from lcm_tui.ui.widgets.rows import Rows


class Point(NamedTuple):
    left: Line
    right: Line | None = None
    """With a right column the point stays on one line; otherwise it wraps."""
    enter: Callable[[], object] | None = None
    rest: Callable[[], object] | None = None
    """Called when the cursor comes to it."""
    indent: int | None = None


GAP = Point([])


def title(text: str, words: str = "", note: str = "") -> list[Point]:
    return [GAP, Point([(text, f"bold {words}"), (f"  {note}" if note else "", "dim")])]


def remark(text: str, words: str = "dim") -> Point:
    return Point([(text, words)])


class Report(Rows):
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
        return "\n".join(f"{plain(point.left)}  {plain(point.right or [])}".rstrip() for point in self.points)

    def key(self, index: int) -> Hashable:
        return self._edition, index

    def lay_out(self, index: int, width: int) -> list[Line]:
        point = self.points[index]
        if point.right is None:
            return wrap(point.left, width, point.indent)
        return [spread(point.left, point.right, width)]

    def can_rest_on(self, index: int) -> bool:
        return self.points[index].enter is not None

    def moved_to(self, index: int) -> None:
        if rest := self.points[index].rest:
            rest()

    def entered(self, index: int) -> None:
        if enter := self.points[index].enter:
            enter()
