"""One session under several strategies or windows, side by side."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.screen import Screen

from lcm_tui.analysis import carry
from lcm_tui.analysis.compare import ALL, RECORDED, Run, compare
from lcm_tui.core.progress import Progress
from lcm_tui.core.strings import compact_number
from lcm_tui.present.comparison import COLUMNS, description, legend
from lcm_tui.store import catalog
from lcm_tui.store.ledger import Ledger
from lcm_tui.ui.look.lines import Line, bar, fit, key_hints, spread
from lcm_tui.ui.scene import TraceText
from lcm_tui.ui.state import Navigation
from lcm_tui.ui.widgets.canvas import Bar, Canvas, Caption
from lcm_tui.ui.widgets.chart import column as stacked
from lcm_tui.ui.widgets.rows import Point, PointList
from lcm_tui.ui.work import Guarded, Latest

# Several series on one scale. Each has a band of its own, since saw teeth that overlap cannot be read.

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
            band = zip(*(stacked([(words, peak)], top * 1.1, rows) for peak in _peaks(values, columns)), strict=True)
            for y, cells in enumerate(band):
                lines.append(fit(label if y == rows - 1 else [], _LABEL) + [cell or (" ", "") for cell in cells])
        calls = max(len(values) for _, values in self._series)
        scale: Line = [(f"{'':{_LABEL}}call 1 · tallest {compact_number(top)}", "faint")]
        return [*lines, spread(scale, [(f"{calls:,}", "faint")], width)]


def _peaks(values: Sequence[int], columns: int) -> list[int]:
    starts = [column * len(values) // columns for column in range(columns + 1)]
    return [max(values[start : max(end, start + 1)], default=0) for start, end in pairwise(starts)]


# The screen.

_HINTS = key_hints(("⏎", "open the session, or trace a name"), ("tab", "missed names"), ("esc", "back"))
_WIDE, _TALL = 100, 36


class CompareScreen(Guarded, Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "app.pop_screen"), Binding("q", "app.quit")]

    def __init__(
        self, navigator: Navigation, source: Ledger, strategies: Sequence[str], windows: Sequence[int]
    ) -> None:
        super().__init__()
        self._navigator = navigator
        self._source = source
        self._choice = ([*strategies, RECORDED] if strategies else ALL, windows)
        self.runs: list[Run] = []
        self._table, self._missed = PointList("runs"), PointList()
        self._missed.empty = "No name was missed."
        self._curves, self._status, self._legend = Curves(), Bar(), Caption()

    def compose(self) -> ComposeResult:
        yield Bar([(" simulated ", "bold background on simulated"), (f" {catalog.info(self._source).title}", "bold")])
        yield from (self._table, self._legend)
        with Horizontal(id="lower"):
            for id, heading, widget in [
                ("plot", "Prompt tokens at each call", self._curves),
                ("missed", "Missed names", self._missed),
            ]:
                with Vertical(widget, id=id, classes="frame") as frame:
                    frame.border_title = heading
        yield self._status

    def on_mount(self) -> None:
        self._show_progress(0, 1)
        Latest(self, self._show_progress).run("compare", self._compare, lambda _: self._status.set([], _HINTS))

    def on_resize(self) -> None:
        self._fill_table()

    def _compare(self, progress: Progress) -> list[Run]:
        return compare(self._source, *self._choice, lambda _, *counts: progress(*counts), self._finished)

    def _show_progress(self, count: int, total: int) -> None:
        self._status.set(
            [("Replaying ", "dim"), (bar(count / total, 12), "accent"), (f" {count / total:.0%}", "dim")], _HINTS
        )

    def _finished(self, run: Run) -> None:
        self.call_later(self._add, run)

    def _add(self, run: Run) -> None:
        self.runs.append(run)
        self._table.cursor = self._table.cursor or 1
        self._fill_table()
        self._choose(self._table.cursor - 1)

    def _fill_table(self) -> None:
        gap = 3 if self.size.width >= 150 else 1 if self.size.width < 130 else 2
        widths = [gap + max([len(one.heading), *(len(one.value(run)) for run in self.runs)]) for one in COLUMNS]
        columns = list(zip(COLUMNS, widths, strict=True))
        headings: Line = [(column.heading.rjust(width), "dim") for column, width in columns]
        points = [Point([("  strategy", "dim"), *headings], [])]
        for number, run in enumerate(self.runs):
            row: Line = [("■ ", SERIES_STYLES[number % len(SERIES_STYLES)]), (f"{run.strategy:<8}", "bold")]
            for column, width in columns:
                row.append((column.value(run).rjust(width), "bold good" if column.is_best(run, self.runs) else ""))
            row += [("   " + description(run), "dim")] if self.size.width >= _WIDE else []
            points.append(Point(row, [], partial(self._open, run), partial(self._choose, number)))
        self._table.styles.height = len(points)
        self._table.set_points(points, keep_place=True)
        lines = legend(self.runs) if self.size.height >= _TALL else [" ".join(legend(self.runs))]
        self._legend.set(*([(line, "dim")] for line in lines))

    def _choose(self, number: int) -> None:
        run = self.runs[number]
        self._curves.show([(run.strategy, run.curve) for run in self.runs], number)
        self._missed.set_points([Point([(miss.name, "")], [], partial(self._open, run, miss)) for miss in run.missed])

    def _open(self, run: Run, miss: carry.Miss | None = None) -> None:
        opened = self._navigator.open(catalog.find(self._source.store, run.session))
        if miss:
            opened.screen.call_after_refresh(opened.go_to, miss.step)
            opened.screen.call_after_refresh(opened.post, TraceText(miss.name))
