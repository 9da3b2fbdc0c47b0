"""Prompt size over the steps, with compactions marked. It is also the scrubber."""

from collections.abc import Sequence

from textual import events

from lcm_tui.core.text import compact_number
from lcm_tui.store.ledger import Ledger
from lcm_tui.ui.look.lines import Line, columns_chart, merged
from lcm_tui.ui.scene import Seek
from lcm_tui.ui.widgets.canvas import Canvas

_AXIS = 6
_SAMPLES_PER_COLUMN = 2


def compaction_steps(ledger: Ledger) -> list[int]:
    return sorted(ledger.mark_steps("compaction") + ledger.mark_steps("microcompaction"))


class Timeline(Canvas):
    DEFAULT_CSS = "Timeline { height: 4; padding: 0 1; }"

    def __init__(self, ledger: Ledger) -> None:
        super().__init__()
        self._ledger = ledger
        self._compactions: list[int] = []
        self._step = self._newest = self._length = 1
        self._ceiling = 0
        self._stretches: Sequence[tuple[int, int]] = ()
        self._measured: tuple[object, list[int], set[int]] = (None, [], set())

    def show(self, step: int, newest: int, length: int, ceiling: int) -> None:
        """`length` also counts the steps that a replay has yet to compute."""
        if newest != self._newest or not self._compactions:
            self._compactions = compaction_steps(self._ledger)
        self._step, self._newest, self._length, self._ceiling = step, newest, length, ceiling
        self.repaint()

    def underline(self, stretches: Sequence[tuple[int, int]]) -> None:
        """Mark the steps at which a traced text was in the prompt."""
        self._stretches = stretches
        self.repaint()

    def _columns(self, step: int, columns: int) -> range:
        """A step of a short session is several columns wide."""
        start = min(columns - 1, (step - 1) * columns // self._length)
        return range(start, min(columns, max(start + 1, step * columns // self._length)))

    def _step_at(self, column: float, columns: int) -> int:
        return max(1, min(self._length, int(column * self._length / columns) + 1))

    def _measure(self, columns: int) -> tuple[list[int], set[int]]:
        """Each column's largest sampled prompt, and the columns with a compaction."""
        if (conditions := (columns, self._newest, self._length)) != self._measured[0]:
            samples = [
                [
                    self._step_at(column + (part + 0.5) / _SAMPLES_PER_COLUMN, columns)
                    for part in range(_SAMPLES_PER_COLUMN)
                ]
                for column in range(columns)
            ]
            marked = {self._columns(step, columns)[0]: step for step in self._compactions}
            for step in marked.values():
                samples[self._columns(step - 1, columns)[-1]].append(step - 1)
            sizes = self._ledger.sizes({step for steps in samples for step in steps})
            self._measured = (conditions, [max(sizes.get(s, 0) for s in steps) for steps in samples], set(marked))
        return self._measured[1:]

    def draw(self, width: int, height: int) -> list[Line]:
        columns, rows = max(1, width - _AXIS), height - 1
        sizes, marked = self._measure(columns)
        top, here = max(self._ceiling, *sizes, 1), self._columns(self._step, columns)[-1]
        lines: list[Line] = [
            [
                (("" if row else compact_number(top)).rjust(_AXIS - 1) + " ", "faint"),
                (text[:here], "chart"),
                (text[here], "selected"),
                (text[here + 1 :], "line"),
            ]
            for row, text in enumerate(columns_chart(sizes, top, rows))
        ]
        computed = self._columns(self._newest, columns)[-1]
        track: Line = [("─" if x <= computed else "╌", "line") for x in range(columns)]
        for first, last in self._stretches:
            for x in range(self._columns(first, columns).start, self._columns(last, columns).stop):
                track[x] = ("━", "good")
        for x in marked:
            track[x] = ("▲", "summary") if len(marked) < columns // 2 or track[x][0] != "━" else track[x]
        track[here] = ("●", "selected")
        return [*lines, [(" " * _AXIS, ""), *merged(track)]]

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._seek(event)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button:
            self._seek(event)

    def _seek(self, event: events.MouseEvent) -> None:
        if (offset := event.get_content_offset(self)) is not None:
            columns, column = max(1, self.size.width - _AXIS), offset.x - _AXIS
            on_mark = [step for step in self._compactions if self._columns(step, columns)[0] == column]
            at_end = self._length if column == columns - 1 else None
            self.post_message(Seek(at_end or (on_mark[0] if on_mark else self._step_at(column + 0.5, columns))))
