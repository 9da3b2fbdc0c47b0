"""Arranges the panes: the graph over the conversation with an inspector beside them, or one at a time."""

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.widget import Widget

from lcm_tui.ui.look.lines import Line, key_hints
from lcm_tui.ui.panes.base import Pane
from lcm_tui.ui.panes.conversation import Conversation
from lcm_tui.ui.panes.detail import Detail
from lcm_tui.ui.panes.findings import Findings
from lcm_tui.ui.panes.graph import Graph
from lcm_tui.ui.panes.prompt import BudgetPane, Diff, Prompt, Request
from lcm_tui.ui.panes.trace import Loss, TracePane
from lcm_tui.ui.panes.work import Events, Work
from lcm_tui.ui.scene import Scene
from lcm_tui.ui.widgets.icicle import Icicle
from lcm_tui.ui.widgets.tabs import Tab, Tabs

PAGES = {
    Tab("1", "Conversation", "chat"): [Tab("1", "conversation", "chat")],
    Tab("2", "Graph", "dag"): [Tab("2", "graph", "dag")],
    Tab("3", "Prompt", "prompt"): [
        Tab("3", "parts", "prompt"),
        Tab("6", "changes", "diff"),
        Tab("7", "heaviest", "budget"),
        Tab("8", "request", "request"),
    ],
    Tab("4", "Detail", "detail"): [Tab("4", "full text", "detail"), Tab("a", "what a summary lost", "loss")],
    Tab("5", "What happened", "findings"): [
        Tab("5", "findings", "findings"),
        Tab("t", "trace", "trace"),
        Tab("9", "events", "events"),
        Tab("0", "sub-agents", "work"),
    ],
}
"""The five tabs, each with its pages."""
_TAB_OF = {page.pane: tab for tab, pages in PAGES.items() for page in pages}
_OWN_FRAME = ("chat", "dag")
_SIDE_BY_SIDE_FROM = 100
_LEGENDS: dict[str, Line] = {
    "dag": [("●", "human"), (" in the prompt  ", "faint"), ("○", "human"), (" summarized", "faint")],
    "chat": [("░", "faint"), (" has left the prompt", "faint")],
}


class _Frame(Vertical):
    def __init__(self, id: str, *inside: Widget) -> None:
        self.top = Tabs()
        super().__init__(self.top, Vertical(*inside, classes="inside"), id=id)


class Panes(Vertical):
    def __init__(self, scene: Scene, chat_box: Widget | None, width: int, home: str) -> None:
        """`home` is the inspector's pane while nothing is selected."""
        super().__init__(classes="chatting" if chat_box else "")
        self.conversation = Conversation(scene, "chat")
        self.findings = Findings(scene, "findings")
        self.trace = TracePane(scene, "trace")
        self.work = Work(scene, "work")
        panes = [
            self.conversation, Graph(scene, "dag"), Prompt(scene, "prompt"), Diff(scene, "diff"),
            BudgetPane(scene, "budget"), Request(scene, "request"), Detail(scene, "detail"), Loss(scene, "loss"),
            self.findings, self.trace, Events(scene, "events"), self.work,
        ]  # fmt: skip
        self.named: dict[str, Pane] = {pane.id or "": pane for pane in panes}
        self.is_zoomed = False
        self.front = "findings" if home == "findings" and scene.selection is None else "chat"
        """The pane that has the focus, or last had it."""
        self._is_narrow = width < _SIDE_BY_SIDE_FROM
        self._scene = scene
        self._home = self._inspector = home
        self._is_chosen = False
        """Whether the person chose the inspector's pane. If not, it follows the selection."""
        self._icicle, self._pages = Icicle(scene), Tabs()
        inspectors = [pane for name, pane in self.named.items() if name not in _OWN_FRAME]
        self._frames = {
            "dag": _Frame("map", self._icicle, self.named["dag"]),
            "chat": _Frame("talk", self.conversation, *([chat_box] if chat_box else [])),
            "inspector": _Frame("right", self._pages, *inspectors),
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

    def is_shown(self, name: str) -> bool:
        return name == self.front if self.has_tabs else name in (*_OWN_FRAME, self._inspector)

    def draw(self, scene: Scene) -> None:
        """Hidden panes do no work until they are shown."""
        had_selection, self._scene = self._scene.selection is not None, scene
        if had_selection and scene.selection is None and not self._is_chosen and self.front in _OWN_FRAME:
            self._inspector = self._home
        self._arrange()
        for name, pane in self.named.items():
            if self.is_shown(name):
                pane.show(scene)
        if self.is_shown("dag"):
            self._icicle.show(scene)

    def show(self, name: str, *, focus: bool = True) -> None:
        focus = focus or self.named[self._inspector].has_focus or self.has_tabs
        self.front = name if focus else self.front
        if name not in _OWN_FRAME:
            self._inspector, self._is_chosen = name, name not in ("findings", "detail")
        self.draw(self._scene)
        if focus:
            self.screen.set_focus(self.named[name])

    def follow_selection(self) -> None:
        """What is chosen in the graph or the conversation is shown in full, unless another page was asked for."""
        if self.front in _OWN_FRAME and not self._is_chosen:
            self._inspector = "detail"

    def fit_width(self, width: int) -> None:
        self._is_narrow = width < _SIDE_BY_SIDE_FROM
        self.draw(self._scene)

    def on_resize(self, event: events.Resize) -> None:
        rows = event.size.height if self.has_tabs else event.size.height * 3 // 5
        self._icicle.allow(max(1, min(5, (rows - 11) // 4)))

    def zoom(self, is_zoomed: bool) -> None:
        self.is_zoomed = is_zoomed
        self.draw(self._scene)

    def neighbour(self, by: int, *, from_outside: bool, wraps: bool) -> str | None:
        """The first page of the tab after or before the one in front; None beyond either end."""
        tabs = list(PAGES)
        index = min(0, by) % len(tabs) if from_outside else tabs.index(_TAB_OF[self.front]) + by
        return tabs[index % len(tabs)].pane if wraps or 0 <= index < len(tabs) else None

    def on_descendant_focus(self) -> None:
        if self._frames["chat"].has_focus_within:
            self.front = "chat"
        self.front = next((name for name, pane in self.named.items() if pane.has_focus), self.front)
        self._label()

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
        tab = _TAB_OF[self._inspector]
        self._pages.set(PAGES[tab], next(page for page in PAGES[tab] if page.pane == self._inspector))
        for name, frame in self._frames.items():
            active, is_lit = _TAB_OF.get(name, tab), self.is_mounted and frame.has_focus_within
            if self.has_tabs:
                note = key_hints(("Z", "back" if self.is_zoomed else "zoom"))
                frame.top.set(list(PAGES), active, "───", is_lit, note)
            else:
                tabs = [active] if name in _OWN_FRAME else [each for each in PAGES if each.pane not in _OWN_FRAME]
                legend = _LEGENDS.get(name, []) if self._scene.view.summaries else []
                zoom: Line = [("  " * bool(legend), ""), *key_hints(("Z", "zoom"))] if is_lit else []
                frame.top.set(tabs, active, "╭─╮", is_lit, legend + zoom)
