"""What all panes have in common."""

from collections.abc import Hashable
from functools import partial

from textual.message import Message

from lcm_tui.core.events import Entry
from lcm_tui.core.summaries import Summary
from lcm_tui.engine.prompt.view import Row
from lcm_tui.ui.look.lines import Line, bar
from lcm_tui.ui.scene import Scene, Select, Selection
from lcm_tui.ui.widgets.canvas import Canvas
from lcm_tui.ui.widgets.rows import GAP, Point, Report, remark
from lcm_tui.ui.work import Latest


class Pane(Canvas, can_focus=True):
    hints: tuple[tuple[str, str], ...] = ()
    """The keys worth knowing while it has the focus."""

    def __init__(self, scene: Scene, id: str) -> None:
        super().__init__(id)
        self.scene = scene
        self.is_current = False

    def show(self, scene: Scene) -> None:
        if scene is not self.scene or not self.is_current:
            previous = self.scene if self.is_current else None
            self.scene, self.is_current = scene, True
            self.update(previous)
            self.repaint()

    def update(self, previous: Scene | None) -> None:
        raise NotImplementedError

    def ask(self, request: Message) -> None:
        """Straight to the screen. Bubbling would let a frame be drawn before the other panes had changed."""
        self.screen.post_message(request)


class ReportPane(Pane, Report):
    """A pane whose points take time to work out."""

    def __init__(self, scene: Scene, id: str) -> None:
        super().__init__(scene, id)
        self.job = Latest(self, self.show_progress, self.show_failure)
        self._topic: Hashable = None

    def on_hide(self) -> None:
        """Nobody would see the result of a long audit, and it would slow every key."""
        self.job.drop()
        self.is_current = False

    def on_show(self) -> None:
        self.show(self.scene)

    def present(self, topic: Hashable, points: list[Point]) -> None:
        """The cursor stays where it is for as long as the topic does."""
        self.set_points(points, keep_place=topic == self._topic)
        self._topic = topic

    def link(self, selection: Selection, left: Line, right: Line | None = None, needle: str | None = None) -> Point:
        """A point that selects something when the cursor is on it, and opens it on enter."""
        selection = selectable(selection) if isinstance(selection, Row) else selection

        def choose(enter: bool) -> None:
            self.ask(Select(selection, needle, enter=enter))

        return Point(left, right, partial(choose, True), partial(choose, False))

    def show_failure(self, text: str) -> None:
        self.set_points([remark(text, "bad")])

    def show_progress(self, count: int, total: int) -> None:
        share = count / max(1, total)
        self.present(None, [GAP, Point([(" Working ", "dim"), (bar(share, 20), "accent"), (f" {share:.0%}", "dim")])])


def selectable(row: Row) -> Selection:
    """The summary or message that a row shows; else the row itself."""
    return row.source if isinstance(row.source, Summary | Entry) else row
