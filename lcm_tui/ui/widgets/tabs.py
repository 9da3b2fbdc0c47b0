"""A row of panes to choose from, each with its key. It is the top of a frame."""

from collections.abc import Sequence
from typing import NamedTuple

from textual import events

from lcm_tui.ui.look.lines import Line, Span, width_of
from lcm_tui.ui.scene import ShowPane
from lcm_tui.ui.widgets.canvas import Canvas


class Tab(NamedTuple):
    key: str
    label: str
    pane: str


class Tabs(Canvas):
    DEFAULT_CSS = "Tabs { height: 1; }"

    def __init__(self) -> None:
        super().__init__()
        self._state: tuple[Sequence[Tab], Tab | None, str, bool, Line] = ((), None, "───", False, [])
        self._cells: list[str] = []

    def set(self, tabs: Sequence[Tab], active: Tab, rule: str, is_lit: bool, note: Line) -> None:
        """`rule` is the left end, the filling and the right end of a frame's top. `note` goes at the right."""
        if (state := (tabs, active, rule, is_lit, note)) != self._state:
            self._state = state
            self.repaint()

    def draw(self, width: int, height: int) -> list[Line]:
        _, _, rule, is_lit, note = self._state
        colour = "accent" if is_lit else "line"
        for gap, letters in ((2, 20), (1, 20), (1, 6), (1, 0)):
            if width_of(line := self._row([(rule[:1], colour)], gap, letters)) <= width - 1:
                break
        note = [(" ", ""), *note, (" ", "")] if note and width_of(line + note) + 6 < width else []
        filling = rule[1] * (width - width_of(line + note) - 2)
        return [[*line, (filling, colour), *note, (rule[1:], colour)][: None if filling else len(line)]]

    def _row(self, start: Line, gap: int, letters: int) -> Line:
        tabs, active, _, is_lit, _ = self._state
        line = [*start, (" ", "")]
        self._cells = [""] * width_of(line)
        for tab in tabs:
            lit = "bold accent" if is_lit else "bold"
            label: Span = (tab.label, lit) if tab == active else (tab.label[:letters].rstrip(), "dim")
            spans = [(f"{tab.key} ", "accent"), label, (" " * (1 if tab == tabs[-1] else gap), "")]
            line += spans
            self._cells += [tab.pane] * width_of(spans)
        return line

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and offset.x < len(self._cells) and self._cells[offset.x]:
            self.screen.post_message(ShowPane(self._cells[offset.x]))
