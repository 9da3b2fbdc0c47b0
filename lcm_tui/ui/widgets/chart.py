"""The prompt by kind of content over the steps, with what happened marked. It is also the scrubber."""

import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from textual import events
from textual.cache import LRUCache
from textual.dom import DOMNode

from lcm_tui.analysis.outlook import thresholds
from lcm_tui.core.progress import Progress
from lcm_tui.core.strings import compact_number, one_line
from lcm_tui.engine.prompt.view import View, view_at
from lcm_tui.present.clock import clock_of
from lcm_tui.present.kinds import in_gauge_order, kind_colour
from lcm_tui.store.ledger import Ledger
from lcm_tui.ui.look.labels import compaction_label, event_name
from lcm_tui.ui.look.lines import Line, Span, joined, key_hints, merged, spread, width_of
from lcm_tui.ui.panes.base import SIDE_BY_SIDE_FROM
from lcm_tui.ui.process import in_process
from lcm_tui.ui.scene import Overview, Scene, Seek
from lcm_tui.ui.widgets.canvas import Canvas
from lcm_tui.ui.work import Latest

# Which steps each column of the chart stands for.


class Scale(NamedTuple):
    length: int
    """Steps, with those that a replay has yet to compute."""
    columns: int

    def columns_of(self, step: int) -> range:
        """A step of a short session is several columns wide."""
        start = min(self.columns - 1, (step - 1) * self.columns // self.length)
        return range(start, min(self.columns, max(start + 1, step * self.columns // self.length)))

    def column_of(self, step: int) -> int:
        return self.columns_of(step)[0]

    def steps_of(self, column: int) -> range:
        """The inverse of `columns_of`."""
        first, stop = (-(-at * self.length // self.columns) + 1 for at in (column, column + 1))
        last = max(1, min(self.length, stop - 1))
        return range(last if self.length < self.columns else min(first, last), last + 1)

    def samples(self, newest: int, compactions: Sequence[int]) -> list[int]:
        """The step that each column shows, up to the newest: the peak before a compaction, if it has one.

        Otherwise the roundest, so that a session that grows keeps most of its samples.
        """
        chosen = []
        for column in range(self.columns_of(newest)[-1] + 1):
            steps = self.steps_of(column)
            first, last = min(steps[0], newest), min(steps[-1], newest)
            later = bisect_left(compactions, first + 1)
            if later < len(compactions) and compactions[later] <= last + 1:
                chosen.append(compactions[later] - 1)
            else:
                shift = ((first - 1) ^ last).bit_length() - 1
                chosen.append(last if last == newest else last >> shift << shift)
        return chosen


# What is written under the chart: signs for what happened, and clock times.

_TICK_EVERY = 20
_LOOKS = {
    "compaction": ("▲", "summary"),
    "correction": ("✗", "bold bad"),
    "cache miss": ("◇", "bold warn"),
    "finding": ("!", "bold accent"),
    "results cleared": ("△", "summary"),
}


class ChartSign(NamedTuple):
    step: int
    kind: str
    words: Line


def signs_of(overview: Overview, scale: Scale) -> dict[int, list[ChartSign]]:
    """By column, the most important first."""
    signs = [ChartSign(each.step, "correction", [(f"“{one_line(each.text)}”", "")]) for each in overview.corrections]
    for event in overview.compactions:
        kind = "compaction" if event.kind == "compaction" else "results cleared"
        signs.append(ChartSign(event.step, kind, compaction_label(event, event.step in overview.undone)))
    misses = [f for f in overview.review.findings if f.kind == "cache_miss"] if overview.review else []
    signs += [ChartSign(finding.step, "cache miss", [(finding.text, "")]) for finding in misses]
    signs += [
        ChartSign(finding.step, "finding", [(f"{title}: ", "warn"), (finding.text, "")])
        for finding, title in overview.marked
        if finding.kind != "cache_miss"
    ]
    found: dict[int, list[ChartSign]] = {}
    for sign in signs:
        found.setdefault(scale.column_of(sign.step), []).append(sign)
    return found


def ticks_of(ledger: Ledger, newest: int, scale: Scale, signs: Collection[int]) -> dict[int, str]:
    """Clock times by column, with the day where it changes. They go between the signs, if there is room."""
    clock, ticks, previous = clock_of(ledger), {}, None
    x, end = 0, scale.columns_of(newest).stop
    while clock.is_known and x < end:
        at = clock.of(ledger.event(min(newest, max(2, scale.steps_of(x)[0]))))
        if at is None:
            break
        text = f"{at.day} {at:%b} " * (previous is not None and previous.date() != at.date()) + f"{at:%H:%M}"
        margin = len(signs) < scale.columns // 8
        is_hidden = any(y in signs for y in range(x - margin, x + len(text) + margin))
        if is_hidden or x + len(text) >= scale.columns or (previous and f"{previous:%F %R}" == f"{at:%F %R}"):
            x += 1
        else:
            ticks[x], previous, x = text, at, x + _TICK_EVERY
    return ticks


# Stacked columns in character cells. A cell has two colours, and the border between them can be at any eighth.

Stack = Sequence[tuple[str, float]]
"""Each layer's colour and size, from the bottom up."""
_BLOCKS = " ▁▂▃▄▅▆▇█"


def column(stack: Stack, top: float, rows: int) -> list[Span | None]:
    """A cell for each row from the top down; None where it is empty."""
    eighths: list[str] = []
    running = 0.0
    for colour, size in stack:
        running += size
        eighths += [colour] * (min(rows * 8, round(running / top * rows * 8)) - len(eighths))
    if running and not eighths:
        eighths = [max(stack, key=lambda layer: layer[1])[0]]
    return [_cell(eighths[row * 8 : row * 8 + 8]) for row in reversed(range(rows))]


def rule(name: str, is_free: list[bool], columns: int) -> Line:
    """A line across the chart, named where no column hides it."""
    colour, label = "bad" if name == "limit" else "warn", f" {name} "
    cells: Line = [("╌", f"{colour}/60")] * columns
    start = next((x for x in range(1, columns - len(label)) if all(is_free[x : x + len(label)])), None)
    if start is not None:
        cells[start : start + len(label)] = [(letter, colour) for letter in label]
    return cells


def grid(stacks: list[Stack], top: float, empty: list[Line], columns: int, shade: str) -> list[Line]:
    """Rows of cells. Without a shade, the columns look like the cursor."""
    rows = [row[:columns] for row in empty]
    for x, stack in enumerate(stacks):
        shaded = [(colour + shade, size) for colour, size in stack] if shade else [("selected", s) for _, s in stack]
        cells: list[Span | None] = column(shaded, top, len(rows))
        for row, cell in zip(rows, cells, strict=True):
            row[x] = cell or (row[x] if shade else ("│", "selected/50"))
    return rows


def _cell(eighths: list[str]) -> Span | None:
    if not eighths:
        return None
    ranked = sorted(dict.fromkeys(eighths), key=lambda colour: -eighths.count(colour))
    if len(eighths) < 8:
        return _BLOCKS[len(eighths)], ranked[0]
    if len(ranked) == 1:
        return _BLOCKS[8], f"{ranked[0]} on {ranked[0]}"
    lower, upper = sorted(ranked[:2], key=eighths.index)
    between = eighths.index(upper) - eighths.index(lower) - eighths.count(lower)
    return _BLOCKS[eighths.index(upper) - max(0, between) // 2], f"{lower} on {upper}"


# The chart's columns: the prompt by kind of content, or what the calls cost.

_MOST_MESSAGES = 2000
_LEAST_ROWS_FOR_A_PROCESS = 100_000


class Sizes:
    """A step's parts take a while to add up, so until then it has the proportions of the nearest step before it."""

    def __init__(self, owner: DOMNode, ledger: Ledger, on_measured: Callable[[], object]) -> None:
        self._ledger, self._on_measured = ledger, on_measured
        self._stacks: LRUCache[int, Stack] = LRUCache(2000)
        self._job = Latest(owner)

    def stacks(self, steps: list[int], shown: View) -> list[Stack]:
        self._stacks[shown.step] = _stack_of(shown.totals)
        if missing := [step for step in dict.fromkeys(steps) if step not in self._stacks]:
            work = partial(_measure, missing, self._ledger)
            if len(missing) * len(shown.context) > _LEAST_ROWS_FOR_A_PROCESS:
                work = partial(in_process, partial(_measure, missing), self._ledger)
            self._job.run(tuple(missing), work, self._take)
        sizes, stacks = self._ledger.sizes(missing), []
        shape: Stack = [("chart", 1)]
        for step in steps:
            if known := self._stacks.get(step):
                shape = known
            total = sum(size for _, size in shape) or 1
            stacks.append(known or [(colour, size * sizes.get(step, 0) / total) for colour, size in shape])
        return stacks

    def _take(self, stacks: dict[int, Stack]) -> None:
        for step, stack in stacks.items():
            self._stacks[step] = stack
        self._on_measured()


def cost_stacks(overview: Overview, newest: int, scale: Scale) -> list[Stack]:
    """The dearest call of each column. A call's bar lasts until the next call."""
    review = overview.review
    calls = [call for call in review.calls if call.cost] if review else []
    missed = {finding.step for finding in review.findings if finding.kind == "cache_miss"} if review else set()
    steps = [call.step for call in calls]
    stacks: list[Stack] = []
    for x in range(scale.columns_of(newest)[-1] + 1):
        own = scale.steps_of(x)
        start, stop = bisect_right(steps, own[0] - 1), bisect_right(steps, own[-1])
        dearest = max(calls[max(0, min(start, stop - 1)) : stop], key=lambda call: call.cost or 0, default=None)
        stacks.append([("warn" if dearest.step in missed else "good", dearest.cost or 0)] if dearest else [])
    return stacks


def _stack_of(totals: dict[str, int]) -> Stack:
    layers = [(kind_colour(kind), tokens) for kind, tokens in in_gauge_order(totals).items()]
    return [(colour, sum(size for _, size in run)) for colour, run in groupby(layers, lambda layer: layer[0])]


def _measure(steps: list[int], ledger: Ledger, _: Progress) -> dict[int, Stack]:
    def totals(step: int) -> dict[str, int]:
        # Through the screen's own ledger, the layout of every sample would stay in its cache.
        return view_at(Ledger(ledger.store, ledger.key, ledger.id), step, _MOST_MESSAGES).totals

    return {step: _stack_of(totals(step)) for step in steps}


# The widget.

_AXIS = 7
_HIGHEST_LINE = 2.5
"""A threshold further above the peak than this would flatten the chart, so it is left to the gauge."""
_HEADROOM = 2
"""So that a prompt far below its threshold does not look full."""
_PAST, _FUTURE = "/78", "/30"
_REDRAW_SECONDS = 0.25


class _Plot(NamedTuple):
    """Everything that does not depend on the step shown."""

    scale: Scale
    axis: list[str]
    past: list[Line]
    future: list[Line]
    here: list[Line]
    """Each is rows of cells: how a column looks before the cursor, after it and under it."""
    signs: dict[int, list[ChartSign]]
    ticks: dict[int, str]


class Chart(Canvas, can_focus=True):
    DEFAULT_CSS = "Chart { height: 6; padding: 0 1; }"
    FOCUS_ON_CLICK = False
    hints = (("←→", "step"), ("[ ]", "compaction"), ("$", "cost per call"))

    def __init__(self, scene: Scene) -> None:
        super().__init__()
        self.shows_cost = False
        self._scene, self._ledger = scene, scene.view.ledger
        self._newest = self._length = scene.view.step
        self._stretches: Sequence[tuple[int, int]] = ()
        self._pointer: int | None = None
        self._sizes = Sizes(self, self._ledger, self._plot_again)
        self._plotted: tuple[object, object, float, _Plot] | None = None

    def show(self, scene: Scene, newest: int, length: int) -> None:
        """`length` also counts the steps that a replay has yet to compute."""
        self._scene, self._newest, self._length = scene, newest, max(newest, length)
        self.repaint()

    def catch_up(self) -> None:
        """Draw what was put off while the session grew fast."""
        if self._plotted and self._plotted[1] != self._growth:
            self.repaint()

    def underline(self, stretches: Sequence[tuple[int, int]]) -> None:
        """Mark the steps at which a traced text was in the prompt."""
        self._stretches = stretches
        self.repaint()

    def draw(self, width: int, height: int) -> list[Line]:
        plot = self._plot(max(1, width - _AXIS), max(1, height - 2))
        step = self._scene.view.step
        here = plot.scale.columns_of(step)[-1 if step >= self._newest else 0]
        rows = [
            [(label.rjust(_AXIS - 1) + " ", "faint"), *merged([*past[:here], under[here], *future[here + 1 :]])]
            for label, past, future, under in zip(plot.axis, plot.past, plot.future, plot.here, strict=True)
        ]
        return [self._caption(plot, width), *rows, [(" " * _AXIS, ""), *merged(self._track(plot, here))]]

    @property
    def _growth(self) -> object:
        return self._newest, self._length, self._scene.overview

    def _plot(self, columns: int, rows: int) -> _Plot:
        view, overview, now = self._scene.view, self._scene.overview, time.monotonic()
        is_ours = view.layout.session_kind.is_ours
        lines = () if self.shows_cost else thresholds(view)
        # The threshold moves a little with each calibration, which is no reason to draw again.
        rough = tuple((name, compact_number(at)[:2]) for name, at in lines)
        form = (columns, rows, self.shows_cost, rough, overview.reviewed_step)
        if self._plotted:
            old_form, growth, made, plot = self._plotted
            if old_form == form and (growth == self._growth or now - made < _REDRAW_SECONDS):
                return plot
        scale = Scale(self._length, columns)
        if self.shows_cost:
            stacks = cost_stacks(overview, self._newest, scale)
        else:
            stacks = self._sizes.stacks(scale.samples(self._newest, overview.steps), view)
        peak = max((sum(size for _, size in stack) for stack in stacks), default=0)
        shown = [(name, at) for name, at in lines if at <= peak * _HIGHEST_LINE]
        top = max([peak, *(at for _, at in shown)]) * (_HEADROOM if lines and not shown and is_ours else 1) or 1
        axis, empty = [""] * rows, [[(" ", "")] * columns for _ in range(rows)]
        axis[0] = (f"${top:.2f}" if peak else "") if self.shows_cost else compact_number(top)
        for name, at in reversed(shown):
            row = min(rows - 1, int((1 - at / top) * rows))
            if empty[row][0][0] == " ":
                is_free = [sum(size for _, size in stack) / top * rows <= rows - row - 1 for stack in stacks]
                axis[row], empty[row] = compact_number(at), rule(name, is_free, columns)
        signs = signs_of(overview, scale)
        past, future, here = (grid(stacks, top, empty, columns, shade) for shade in (_PAST, _FUTURE, ""))
        plot = _Plot(scale, axis, past, future, here, signs, ticks_of(self._ledger, self._newest, scale, signs))
        self._plotted = (form, self._growth, now, plot)
        return plot

    def _plot_again(self) -> None:
        self._plotted = None
        self.repaint()

    def _track(self, plot: _Plot, here: int) -> Line:
        scale = plot.scale
        computed = scale.columns_of(self._newest)[-1]
        track: Line = [("─" if x <= computed else "╌", "line") for x in range(scale.columns)]
        for first, last in self._stretches:
            for x in range(scale.column_of(first), scale.columns_of(last).stop):
                track[x] = ("━", "good")
        is_crowded = len(plot.signs) > scale.columns // 2
        for x, signs in plot.signs.items():
            if not (is_crowded and track[x][0] == "━"):
                track[x] = _LOOKS[signs[0].kind]
        for x, text in plot.ticks.items():
            if not x <= here < x + len(text):  # The caption gives the cursor's time.
                track[x : x + len(text)] = [(letter, "dim") for letter in text]
        track[here] = ("●", "selected")
        return track

    def _caption(self, plot: _Plot, width: int) -> Line:
        """What is under the pointer, or else at the step shown."""
        view, overview = self._scene.view, self._scene.overview
        step = view.step if self._pointer is None else min(self._newest, self._step_under(plot, self._pointer))
        event = view.event if step == view.step else self._ledger.event(step)
        signs = [sign for sign in plot.signs.get(plot.scale.column_of(step), ()) if sign.step == step]
        calls = overview.review.calls if overview.review else []
        call = calls[index - 1] if (index := bisect_right(calls, step, key=lambda call: call.step)) else None
        if self.shows_cost:
            unknown = "no call yet" if overview.review else "adding up…"
            price = f"cost ${call.cost:.3f}" if call and call.cost is not None else "has no known cost"
            figure = f"this call {price}" if call else unknown
        else:
            figure = f"{event.meter.tokens:,} tokens"
        what = [[_LOOKS[sign.kind], (" ", ""), *sign.words] for sign in signs] or [[(event_name(event), "dim")]]
        name = "Cost per call" if self.shows_cost else "Prompt size"
        place = f"#{event.position + (event.kind == 'call')} {clock_of(self._ledger).short(event)}".rstrip()
        tone = "bold accent" if self.has_focus else "dim"
        left = joined([[(name, tone)], [(place, "selected")], [(figure, "")], *what])
        kinds = {signs[0].kind for signs in plot.signs.values()}
        legend: list[Line] = [[look, (f" {kind}", "faint")] for kind, look in _LOOKS.items() if kind in kinds]
        legend.append(key_hints(("$", "size" if self.shows_cost else "cost")))
        while (right := joined(legend, ("  ", ""))) and width_of(left + right) + 2 >= width:
            legend.pop()
        # Without the panes' frames, a line sets the chart apart.
        if self.app.size.width < SIDE_BY_SIDE_FROM and (spare := width - width_of(left + right) - 2) > 2:
            left.append((" " + "─" * spare, "line"))
        return spread(left, right, width)

    def _step_under(self, plot: _Plot, x: int) -> int:
        if x >= plot.scale.columns - 1:
            return plot.scale.length
        return plot.signs[x][0].step if x in plot.signs else plot.scale.steps_of(max(0, x))[-1]

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._point(event, seeks=True)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        self._point(event, seeks=bool(event.button))

    def on_leave(self) -> None:
        self._pointer = None
        self.repaint()

    def _point(self, event: events.MouseEvent, seeks: bool) -> None:
        if (offset := event.get_content_offset(self)) is not None and self._plotted:
            self._pointer = None if seeks else offset.x - _AXIS
            if seeks:
                self.screen.post_message(Seek(self._step_under(self._plotted[3], offset.x - _AXIS)))
            self.repaint()
