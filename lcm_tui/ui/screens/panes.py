"""Arranges the panes: the graph over the conversation with an inspector beside them, or one at a time."""

from collections.abc import Sequence
from typing import NamedTuple

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.widget import Widget

from lcm_tui.ui.look.lines import Line, Span, key_hints, width_of
from lcm_tui.ui.panes.answers import CostPane, FindingsPane, WhyPane
from lcm_tui.ui.panes.base import SIDE_BY_SIDE_FROM, Pane
from lcm_tui.ui.panes.conversation import ConversationPane
from lcm_tui.ui.panes.detail import Detail
from lcm_tui.ui.panes.graph import Graph, Icicle
from lcm_tui.ui.panes.prompt import Diff, PromptPane, RequestPane
from lcm_tui.ui.panes.trace import Loss, TracePane
from lcm_tui.ui.panes.work import Events, WorkPane
from lcm_tui.ui.scene import Scene, ShowPane
from lcm_tui.ui.widgets.canvas import Canvas, Caption
from lcm_tui.ui.work import Guarded

# A row of panes to choose from, each with its key. It is the top of a frame.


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
            if width_of(line := self._row([(rule[:1], colour)], gap, letters)) <= width - 2:
                break
        note = [(" ", ""), *note, (" ", "")] if note and width_of(line + note) + 6 < width else []
        filling = rule[1] * (width - width_of(line + note) - 2)
        return [[*line, (filling, colour), *note, (rule[1:], colour)]]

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


# The frames.

TABS = {
    "chat": Tab("1", "Conversation", "chat"),
    "dag": Tab("2", "Graph", "dag"),
    "findings": Tab("3", "Findings", "findings"),
    "prompt": Tab("4", "Prompt", "prompt"),
    "cost": Tab("5", "Cost", "cost"),
}
_OPENED_BY_KEY = {
    "detail": "In full",
    "why": "Why",
    "trace": "Trace",
    "loss": "What it lost",
    "diff": "Changes",
    "request": "Request",
    "work": "State",
    "events": "Events",
}
"""These have no tab. Each takes the inspector's place until escape is pressed."""
_OWN_FRAME = ("chat", "dag")
_LEGENDS: dict[str, Line] = {
    "dag": [("●", "human"), (" in the prompt  ", "faint"), ("○", "human"), (" summarized", "faint")],
    "chat": [("░", "faint"), (" has left the prompt", "faint")],
}


class Arrangement(NamedTuple):
    front: str
    inspector: str
    is_chosen: bool


class _Frame(Vertical):
    def __init__(self, id: str, *inside: Widget) -> None:
        self.top = Tabs()
        super().__init__(self.top, Vertical(*inside, classes="inside"), id=id)


class Panes(Guarded, Vertical):
    def __init__(
        self, scene: Scene, conversation: ConversationPane, chat_box: Widget | None, width: int, home: str
    ) -> None:
        """`home` is the inspector's pane while nothing is selected."""
        super().__init__(classes="chatting" if chat_box else "")
        self.prompt, self.trace = PromptPane(scene, "prompt"), TracePane(scene, "trace")
        self.why = WhyPane(scene, "why")
        panes = [
            conversation, Graph(scene, "dag"), FindingsPane(scene, "findings"), self.prompt, CostPane(scene, "cost"),
            Detail(scene, "detail"), self.why, self.trace, Loss(scene, "loss"), Diff(scene, "diff"),
            RequestPane(scene, "request"), WorkPane(scene, "work"), Events(scene, "events"),
        ]  # fmt: skip
        self.named: dict[str, Pane] = {pane.id or "": pane for pane in panes}
        self.is_zoomed = False
        self.front = "findings" if home == "findings" and scene.selection is None else "chat"
        """The pane that has the focus, or last had it."""
        self._is_narrow = width < SIDE_BY_SIDE_FROM
        self._scene = scene
        self._home = self._inspector = home
        self._is_chosen = False
        """Whether the person chose the inspector's pane. If not, it follows the selection."""
        self._icicle, self._heading = Icicle(scene), Caption(id="heading")
        self._frames = {
            "dag": _Frame("map", self._icicle, self.named["dag"]),
            "chat": _Frame("talk", conversation, *([chat_box] if chat_box else [])),
            "inspector": _Frame("right", self._heading, *panes[len(_OWN_FRAME) :]),
        }
        self._left = Vertical(self._frames["dag"], self._frames["chat"], id="left")
        self._arranged: object = None
        self._arrange()

    def compose(self) -> ComposeResult:
        yield Horizontal(self._left, self._frames["inspector"])

    @property
    def has_tabs(self) -> bool:
        """Whether showing one pane hides the others."""
        return self._is_narrow or self.is_zoomed

    @property
    def arrangement(self) -> Arrangement:
        return Arrangement(self.front, self._inspector, self._is_chosen)

    def restore(self, arrangement: Arrangement) -> None:
        self.front, self._inspector, self._is_chosen = arrangement
        self.draw(self._scene)
        self.screen.set_focus(self.named[self.front])

    def is_shown(self, name: str) -> bool:
        if self.has_tabs:
            return name == self.front
        if name == "dag":  # Until there is a summary, the conversation says all that the graph would.
            return bool(self._scene.view.summaries or self._scene.coming) or self.front == "dag"
        return name in ("chat", self._inspector)

    def draw(self, scene: Scene) -> None:
        """Hidden panes do no work until they are shown."""
        had_selection, self._scene = self._scene.selection is not None, scene
        if had_selection and scene.selection is None and not self._is_chosen and self.front in _OWN_FRAME:
            self._inspector = self._home
        self._arrange()
        for name, pane in self.named.items():
            if self.is_shown(name):
                pane.show(scene)
        self._heading.set(*self.named[self._inspector].heading)
        if self.is_shown("dag"):
            self._icicle.show(scene)

    def show(self, name: str, *, focus: bool = True) -> None:
        focus = focus or self.named[self._inspector].has_focus or self.has_tabs
        self.front = name if focus else self.front
        if name not in _OWN_FRAME:
            self._inspector, self._is_chosen = name, name not in ("findings", "cost", "detail")
        self.draw(self._scene)
        if focus:
            self.screen.set_focus(self.named[name])

    def follow_selection(self) -> None:
        """What is chosen in the graph or the conversation is shown in full, unless another pane was asked for."""
        if self.front in _OWN_FRAME and not self._is_chosen:
            self._inspector = "detail"

    def fit_width(self, width: int) -> None:
        self._is_narrow = width < SIDE_BY_SIDE_FROM
        self.draw(self._scene)

    def on_resize(self, event: events.Resize) -> None:
        rows = event.size.height if self.has_tabs else event.size.height * 3 // 5
        self._icicle.allow(max(1, min(5, (rows - 11) // 4)))

    def zoom(self, is_zoomed: bool) -> None:
        self.is_zoomed = is_zoomed
        self.draw(self._scene)

    def neighbour(self, by: int, *, from_outside: bool, wraps: bool) -> str | None:
        """The tab after or before the one in front; None beyond either end."""
        names = list(TABS)
        here = names.index(self.front) if self.front in names else len(names) - (by > 0)
        index = min(0, by) % len(names) if from_outside else here + by
        return names[index % len(names)] if wraps or 0 <= index < len(names) else None

    def on_descendant_focus(self) -> None:
        if self._frames["chat"].has_focus_within:
            self.front = "chat"
        self.front = next((name for name, pane in self.named.items() if pane.has_focus), self.front)
        self.draw(self._scene)

    def on_descendant_blur(self) -> None:
        self._label()

    def _arrange(self) -> None:
        shown = tuple(filter(self.is_shown, self.named))
        if (arrangement := (shown, self.has_tabs, self.is_zoomed)) != self._arranged:
            self._arranged = arrangement
            self.set_class(self.has_tabs, "single")
            for name, pane in self.named.items():
                (self._frames[name] if name in _OWN_FRAME else pane).display = name in shown
            self._frames["inspector"].display = self._inspector in shown
            self._left.display = any(name in shown for name in _OWN_FRAME)
        self._label()

    def _label(self) -> None:
        inspected = TABS.get(self._inspector) or Tab("›", _OPENED_BY_KEY[self._inspector], self._inspector)
        for name, frame in self._frames.items():
            active, is_lit = TABS.get(name, inspected), self.is_mounted and frame.has_focus_within
            if self.has_tabs:
                tabs, rule, note = list(TABS.values()), "───", key_hints(("Z", "back")) * self.is_zoomed
            elif name in _OWN_FRAME:
                tabs = [active] if self.is_shown("dag") else [TABS["chat"], TABS["dag"]]
                rule, note = "╭─╮", _LEGENDS[name] if self._scene.view.summaries else []
            else:
                tabs, rule, note = [tab for tab in TABS.values() if tab.pane not in _OWN_FRAME], "╭─╮", []
            frame.top.set(tabs if active in tabs else [*tabs, active], active, rule, is_lit, note)
