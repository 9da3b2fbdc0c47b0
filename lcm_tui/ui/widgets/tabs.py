"""A row of pane names to click."""

from collections.abc import Sequence

from textual import events

from lcm_tui.ui.look.lines import Line
from lcm_tui.ui.scene import ShowPane
from lcm_tui.ui.widgets.canvas import Canvas


class Tabs(Canvas):
    DEFAULT_CSS = "Tabs { height: 1; }"

    def __init__(self, names: Sequence[str], id: str) -> None:
        super().__init__(id)
        self._names = names
        self._active = names[0]
        self._cells: list[str] = []

    def activate(self, name: str) -> None:
        if name in self._names:
            self._active = name
            self.repaint()

    def draw(self, width: int, height: int) -> list[Line]:
        needed = sum(len(name) + 1 for name in self._names) + 1
        gap = " " * (2 if needed + len(self._names) <= width else 1)
        letters = 20 if needed <= width else max(1, (width - 10) // len(self._names) - 1)
        line: Line = []
        self._cells = []
        for name in self._names:
            active = name == self._active
            label = name.capitalize() if active else name.capitalize()[:letters]
            line += [(label.replace("Dag", "DAG"), "bold underline accent" if active else "dim"), (gap, "")]
            self._cells += [name] * (len(label) + len(gap))
        return [line]

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) is not None and offset.x < len(self._cells):
            self.post_message(ShowPane(self._cells[offset.x]))
