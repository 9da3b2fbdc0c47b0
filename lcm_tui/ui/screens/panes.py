"""Arranges the panes: three columns on a wide screen, one tab at a time on a narrow one."""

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

NARROW_BELOW = 120
_TITLES = {"chat": "Conversation", "dag": "Summary DAG", "prompt": "Prompt", "inspector": "Inspect"}
_ALWAYS_SHOWN = ("chat", "dag", "prompt")


class Panes(Vertical):
    def __init__(self, scene: Scene, chat_box: Widget | None, is_narrow: bool) -> None:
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
        self.is_narrow = is_narrow
        self._scene = scene
        self._icicle = Icicle(scene)
        self._inspectors = [name for name in self.named if name not in _ALWAYS_SHOWN]
        self._tabs = [Tabs(list(self.named), "all-tabs"), Tabs(self._inspectors, "inspector-tabs")]
        self._front, self._inspector = "chat", "detail"
        self._frames = {
            "chat": Vertical(self.conversation, *([chat_box] if chat_box else []), id="left", classes="frame"),
            "dag": Vertical(self._icicle, self.dag, id="map", classes="frame"),
            "prompt": Vertical(self.named["prompt"], id="parts", classes="frame"),
            "inspector": Vertical(
                self._tabs[1], *(self.named[name] for name in self._inspectors), id="right", classes="frame"
            ),
        }
        self._middle = Vertical(self._frames["dag"], self._frames["prompt"], id="middle")
        self._arrange()

    def compose(self) -> ComposeResult:
        yield self._tabs[0]
        yield Horizontal(self._frames["chat"], self._middle, self._frames["inspector"])

    def is_shown(self, name: str) -> bool:
        return name == self._front if self.is_narrow else name in (*_ALWAYS_SHOWN, self._inspector)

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
        self._front = name
        self._inspector = name if name in self._inspectors else self._inspector
        self._arrange()
        self.draw(self._scene)
        if focus or had_focus:
            self.screen.set_focus(self.named[name])

    def fit_width(self, width: int) -> None:
        if (is_narrow := width < NARROW_BELOW) != self.is_narrow:
            self.is_narrow = is_narrow
            self._front = next((name for name, pane in self.named.items() if pane.has_focus), "chat")
            self._arrange()
            self.draw(self._scene)

    def cycle(self, by: int) -> None:
        names = list(self.named)
        self.show(names[(names.index(self._front) + by) % len(names)])

    def _arrange(self) -> None:
        self.set_class(self.is_narrow, "narrow")
        for name, frame in self._frames.items():
            frame.border_title = None if self.is_narrow else _TITLES[name]
        for name in _ALWAYS_SHOWN:
            self._frames[name].display = self.is_shown(name)
        for name in self._inspectors:
            self.named[name].display = name == self._inspector
        self._frames["inspector"].display = self.is_shown(self._inspector)
        self._middle.display = self.is_shown("dag") or self.is_shown("prompt")
        self._tabs[0].activate(self._front)
        self._tabs[1].activate(self._inspector)
