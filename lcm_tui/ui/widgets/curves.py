"""Several series on one chart, in Braille dots."""

from collections.abc import Sequence

from lcm_tui.core.text import compact_number
from lcm_tui.ui.look.lines import Line, merged, spread
from lcm_tui.ui.widgets.canvas import Canvas

SERIES_STYLES = ("purple", "orange", "cyan", "green", "pink", "blue", "yellow", "red")
_AXIS = 6
_DOTS = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))


class Curves(Canvas):
    _series: Sequence[Sequence[int]] = ()
    _chosen = 0

    def show(self, series: Sequence[Sequence[int]], chosen: int) -> None:
        """The chosen one is drawn over the others, as a solid line."""
        self._series, self._chosen = series, chosen
        self.repaint()

    def draw(self, width: int, height: int) -> list[Line]:
        columns, rows = width - _AXIS, height - 1
        if columns < 2 or rows < 1 or not any(self._series):
            return []
        top = max(max(values, default=1) for values in self._series) or 1
        cells: dict[tuple[int, int], tuple[int, str]] = {}
        for number in sorted(range(len(self._series)), key=lambda number: number == self._chosen):
            is_chosen = number == self._chosen
            words = ("bold " if is_chosen else "") + SERIES_STYLES[number % len(SERIES_STYLES)]
            for x, y in _points(self._series[number], columns * 2, rows * 4, top, solid=is_chosen):
                dots, owner = cells.get((x // 2, y // 4), (0, words))
                cells[x // 2, y // 4] = ((dots if owner == words else 0) | _DOTS[x % 2][y % 4], words)
        lines: list[Line] = []
        for row in range(rows):
            label = compact_number(top) if row == 0 else "0" if row == rows - 1 else ""
            drawn = [cells.get((column, row), (0, "")) for column in range(columns)]
            line = merged([(chr(0x2800 + dots) if dots else " ", words) for dots, words in drawn])
            lines.append([(label.rjust(_AXIS - 1), "faint"), ("│", "line"), *line])
        calls = max(map(len, self._series))
        return [*lines, spread([(" " * _AXIS + "call 1", "faint")], [(f"{calls:,}", "faint")], width)]


def _points(values: Sequence[int], width: int, height: int, top: int, solid: bool) -> list[tuple[int, int]]:
    points: list[tuple[int, int]] = []
    previous = None
    for x in range(0, width if values else 0, 1 if solid else 2):
        y = round((1 - values[x * len(values) // width] / top) * (height - 1))
        ends = sorted((y, previous if solid and previous is not None else y))
        points += [(x, between) for between in range(ends[0], ends[1] + 1)]
        previous = y
    return points
