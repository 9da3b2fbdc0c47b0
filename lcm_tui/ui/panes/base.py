"""What all panes have in common."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from lcm_tui.core.events import Entry
from lcm_tui.core.summaries import Summary
from lcm_tui.engine.prompt.assembly import row_text
from lcm_tui.engine.prompt.view import Row, View
from lcm_tui.present.document import Moment
from lcm_tui.ui.look.lines import Line, bar
from lcm_tui.ui.scene import PaneMessage, Scene, Select, Selection
from lcm_tui.ui.widgets.canvas import Canvas
from lcm_tui.ui.widgets.rows import GAP, Point, PointList, remark
from lcm_tui.ui.work import Latest

if TYPE_CHECKING:
    from lcm_tui.analysis.why.explanation import Explanation

SIDE_BY_SIDE_FROM = 100
"""Columns. A narrower screen shows one pane at a time, without a frame."""
Hints = tuple[tuple[str, str], ...]


class Pane(Canvas, can_focus=True):
    """It knows only its Scene, and asks for any change by a message."""

    keys: Hints = ()
    """The keys worth knowing while it has the focus."""
    heading: Sequence[Line] = ()
    """What stays above it as it scrolls."""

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

    @property
    def hints(self) -> Hints:
        return self.keys

    @property
    def moment(self) -> Moment:
        """Of what the cursor is on."""
        scene = self.scene
        if isinstance(scene.selection, Summary):
            return Moment(step=scene.view.ledger.summaries.step(scene.selection.id) or scene.view.step)
        if isinstance(scene.selection, Entry):
            return Moment(position=scene.selection.position, find=scene.needle)
        return Moment(step=scene.view.step)

    @property
    def to_pin(self) -> tuple[Entry | None, str]:
        """A message, and the text in it that is meant."""
        return self.scene.selection if isinstance(self.scene.selection, Entry) else None, self.scene.needle

    @property
    def correction(self) -> "Explanation | None":
        """The likely correction that the cursor is on."""
        return self.scene.overview.correction_at.get(self.moment.position)

    @property
    def to_rerun(self) -> Moment:
        return self.moment

    def to_copy(self) -> str:
        """It is called in a thread."""
        return text_of(self.scene.view, subject) if (subject := self.scene.subject) else ""

    def ask(self, request: PaneMessage) -> None:
        """Straight to the screen. Bubbling would let a frame be drawn before the other panes had changed."""
        self.screen.post_message(request)


class PointPane(Pane, PointList):
    """A pane whose points take time to work out."""

    def __init__(self, scene: Scene, id: str) -> None:
        super().__init__(scene, id)
        self.job = Latest(self, self.show_progress, self.show_failure)
        self.topic: Hashable = None

    @property
    def moment(self) -> Moment:
        return (self.points[self.cursor].moment if self.cursor is not None else None) or super().moment

    def to_copy(self) -> str:
        return self.text

    def on_hide(self) -> None:
        """Nobody would see the result of a long audit, and it would slow every key."""
        self.job.drop()
        self.is_current = False

    def on_show(self) -> None:
        self.show(self.scene)

    def present(self, topic: Hashable, points: list[Point]) -> None:
        """The cursor stays where it is for as long as the topic does."""
        self.set_points(points, keep_place=topic == self.topic)
        self.topic = topic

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


def text_of(view: View, selection: Selection) -> str:
    if isinstance(selection, Summary):
        return selection.text
    return view.ledger.message(selection).text if isinstance(selection, Entry) else row_text(view, selection)
