"""Several series on one scale. Each has a band of its own, since saw teeth that overlap cannot be read."""

from collections.abc import Sequence
from itertools import pairwise

from lcm_tui.core.text import compact_number
from lcm_tui.ui.look.lines import Line, columns_chart, fit, spread
from lcm_tui.ui.widgets.canvas import Canvas

SERIES_STYLES = ("purple", "orange", "cyan", "green", "pink", "blue", "yellow", "red")
_LABEL = 11
_TALLEST_BAND = 8


class Curves(Canvas):
    _series: Sequence[tuple[str, Sequence[int]]] = ()
    _chosen = 0

    def show(self, series: Sequence[tuple[str, Sequence[int]]], chosen: int) -> None:
        self._series, self._chosen = series, chosen
        self.repaint()

    def draw(self, width: int, height: int) -> list[Line]:
        columns, room = width - _LABEL, height - 1
        top = max((max(values, default=0) for _, values in self._series), default=0)
        if columns < 2 or room < 1 or not top:
            return []
        rows = max(1, min(_TALLEST_BAND, room // len(self._series)))
        first = max(0, self._chosen - room + 1)
        lines: list[Line] = []
        for number, (name, values) in list(enumerate(self._series))[first : first + room]:
            words = SERIES_STYLES[number % len(SERIES_STYLES)]
            label: Line = [("▸ ", "bold"), (name, "bold")] if number == self._chosen else [(f"  {name}", "dim")]
            # A little headroom keeps neighbouring bands apart.
            band = columns_chart(_peaks(values, columns), top * 1.1, rows)
            lines += [[*fit(label if y == rows - 1 else [], _LABEL), (text, words)] for y, text in enumerate(band)]
        calls = max(len(values) for _, values in self._series)
        scale: Line = [(f"{'':{_LABEL}}call 1 · tallest {compact_number(top)}", "faint")]
        return [*lines, spread(scale, [(f"{calls:,}", "faint")], width)]


def _peaks(values: Sequence[int], columns: int) -> list[int]:
    starts = [column * len(values) // columns for column in range(columns + 1)]
    return [max(values[start : max(end, start + 1)], default=0) for start, end in pairwise(starts)]
