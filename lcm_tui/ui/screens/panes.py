"""Arranges the panes: three columns on a wide screen, then two, and one tab at a time on a narrow one."""

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.widget import Widget

from lcm_tui.ui.panes.base import Pane
from lcm_tui.ui.panes.budget import BudgetPane
from lcm_tui.ui.panes.conversation import Conversation
from lcm_tui.ui.panes.dag_tree import DagTree
from lcm_tui.ui.panes.detail import Detail
from lcm_tui.ui.panes.diff import Diff
from lcm_tui.ui.panes.events import Events
from lcm_tui.ui.panes.loss import Loss
from lcm_tui.ui.panes.prompt import Prompt
from lcm_tui.ui.panes.request import Request
from lcm_tui.ui.panes.trace import TracePane
from lcm_tui.ui.panes.work import Work
from lcm_tui.ui.scene import Scene
from lcm_tui.ui.widgets.icicle import Icicle
from lcm_tui.ui.widgets.tabs import Tabs

_LEAST_WIDTHS = {3: 150, 2: 100, 1: 0}
"""By number of columns."""
_TITLES = {"chat": "Conversation", "dag": "Summary DAG", "prompt": "Prompt", "inspector": "Inspect"}
_ALWAYS_SHOWN = ("chat", "dag", "prompt")


class Panes(Vertical):
    def __init__(self, scene: Scene, chat_box: Widget | None, width: int) -> None:
        super().__init__()
        self.conversation = Conversation(scene, "chat")
        self.dag = DagTree(scene, "dag")
        self.trace = TracePane(scene, "trace")
        self.work = Work(scene, "work")
        panes = [
            self.conversation, self.dag, Prompt(scene, "prompt"), Detail(scene, "detail"), Loss(scene, "loss"),
            self.trace, Diff(scene, "diff"), BudgetPane(scene, "budget"), Request(scene, "request"),
            Events(scene, "events"), self.work,
        ]  # fmt: skip
        self.named: dict[str, Pane] = {pane.id or "": pane for pane in panes}
        self._columns = _columns_for(width)
        self._scene = scene
        self._icicle = Icicle(scene)
        self._inspectors = [name for name in self.named if name not in _ALWAYS_SHOWN]
        self._tabs = [Tabs(list(self.named), "all-tabs"), Tabs(self._inspectors, "inspector-tabs")]
        self._front, self._beside_chat, self._inspector = "chat", "dag", "detail"
        self._frames = {
            "chat": Vertical(self.conversation, *([chat_box] if chat_box else []), id="left", classes="frame"),
            "dag": Vertical(self._icicle, self.dag, id="map", classes="frame"),
            "prompt": Vertical(self.named["prompt"], id="parts", classes="frame"),
            "inspector": Vertical(
                self._tabs[1], *(self.named[name] for name in self._inspectors), id="right", classes="frame"
            ),
        }
        self._middle = Vertical(self._frames["dag"], self._frames["prompt"], id="middle")
        self._arranged: object = None
        self._arrange()

    def compose(self) -> ComposeResult:
        yield self._tabs[0]
        yield Horizontal(self._frames["chat"], self._middle, self._frames["inspector"])

    @property
    def has_tabs(self) -> bool:
        """Whether showing an inspector hides the DAG."""
        return self._columns < 3

    def is_shown(self, name: str) -> bool:
        if self._columns == 1:
            return name == self._front
        if self._columns == 2:
            return name in (_ALWAYS_SHOWN if self._beside_chat in _ALWAYS_SHOWN else ("chat", self._inspector))
        return name in (*_ALWAYS_SHOWN, self._inspector)

    def draw(self, scene: Scene) -> None:
        """Hidden panes do no work until they are shown."""
        self._scene = scene
        for name, pane in self.named.items():
            if self.is_shown(name):
                pane.show(scene)
        if self.is_shown("dag"):
            self._icicle.show(scene)

    def show(self, name: str, *, focus: bool = True) -> None:
        had_focus = self.named[self._inspector].has_focus
        self._front, self._beside_chat = name, self._beside_chat if name == "chat" else name
        self._inspector = name if name in self._inspectors else self._inspector
        self._arrange()
        self.draw(self._scene)
        if focus or had_focus:
            self.screen.set_focus(self.named[name])

    def prepare(self, inspector: str) -> None:
        """Choose the inspector without bringing it to the front."""
        self._inspector = inspector

    def fit_width(self, width: int) -> None:
        if (columns := _columns_for(width)) != self._columns:
            self._columns = columns
            self.show(self._focused_name(), focus=False)

    def _focused_name(self) -> str:
        return next((name for name, pane in self.named.items() if pane.has_focus), "chat")

    def cycle(self, by: int) -> None:
        names = list(self.named)
        self.show(names[(names.index(self._focused_name()) + by) % len(names)])

    def _arrange(self) -> None:
        if (arrangement := (self._columns, self._front, self._beside_chat, self._inspector)) == self._arranged:
            return
        self._arranged = arrangement
        self.set_class(self.has_tabs, "tabbed").set_class(self._columns == 1, "narrow")
        for name, frame in self._frames.items():
            frame.border_title = None if self._columns == 1 else _TITLES[name]
        for name in _ALWAYS_SHOWN:
            self._frames[name].display = self.is_shown(name)
        for name in self._inspectors:
            self.named[name].display = name == self._inspector
        self._frames["inspector"].display = self.is_shown(self._inspector)
        self._middle.display = self.is_shown("dag") or self.is_shown("prompt")
        self._tabs[0].activate(self._front)
        self._tabs[1].activate(self._inspector)


def _columns_for(width: int) -> int:
    return next(columns for columns, least in _LEAST_WIDTHS.items() if width >= least)
