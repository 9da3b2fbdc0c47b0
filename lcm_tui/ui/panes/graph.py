"""The DAG as a graph, from what the prompt holds down to the person's turns."""

from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType

from lcm_tui.core.events import Entry
from lcm_tui.core.summaries import Summary
from lcm_tui.present.turns import turns_of
from lcm_tui.ui.graph.boxes import Box, Node, Nodes
from lcm_tui.ui.graph.layout import Focus, Sheet, Target, lay_out
from lcm_tui.ui.look.lines import Line, wrap
from lcm_tui.ui.panes.base import Pane
from lcm_tui.ui.scene import Scene, Select, Selection

_EMPTY = "No messages yet. Your turns will appear here, and then the summaries that they are folded into."
_NONE_MADE = "No summaries yet. One is made when the bar reaches ┊."
_NONE_RECORDED = "No summaries yet. L shows what our engine would have made."
_SMALLEST = (30, 3)
_PAGE = 8


class Graph(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)"),
        Binding("down,j", "move(1)"),
        Binding("pageup", f"move(-{_PAGE})"),
        Binding("pagedown", f"move({_PAGE})"),
        Binding("home", "edge(False)"),
        Binding("end", "edge(True)"),
        Binding("left,backspace", "up"),
        Binding("right", "down(False)"),
        Binding("enter", "down(True)"),
    ]

    def __init__(self, scene: Scene, id: str) -> None:
        super().__init__(scene, id)
        self._graph = Nodes(scene.view, turns_of(scene.view.ledger))
        self._focus = Focus(1)
        self._chosen: tuple[Selection, Target] | None = None
        """A group of messages cannot be the selection, so its first message is, and this tells which was meant."""
        self._sheet = Sheet(0, 0)
        self._drawn: list[Line] = []
        self._drawn_for: object = None

    def update(self, previous: Scene | None) -> None:
        scene, view = self.scene, self.scene.view
        on_summaries = [("a", "what it lost"), ("D", "read it"), ("x", "unfold")] if view.layout.summaries else []
        self.keys = (("↑↓←→", "walk"), ("⏎", "drill down"), *on_summaries)
        if previous is None or previous.view is not view or previous.coming != scene.coming:
            self._graph = Nodes(view, self._graph.turns, scene.coming)
        selection, position = scene.selection, self._focus.position
        if self._chosen and self._chosen[0] == selection and previous and previous.view.layout is view.layout:
            self._focus = Focus(*self._chosen[1]) if self._chosen[1].level is not None else self._on(selection)
        elif isinstance(selection, Summary | Entry):
            self._chosen, self._focus = None, self._on(selection)
        else:
            self._chosen, self._focus = None, Focus(self._most_telling() or view.position or position)

    def _most_telling(self) -> int:
        """Without a selection the graph opens to a compaction that is going on, or else where it is deepest."""
        scene, view = self.scene, self.scene.view
        if scene.coming:
            return scene.coming[-1][1]
        new = [summary for summary in view.summaries if summary.id in view.event.data.get("summaries", ())]
        deepest = max(reversed(new or view.summaries), key=lambda summary: summary.depth, default=None)
        return deepest.last if deepest else 0

    def _on(self, selection: Selection) -> Focus:
        if isinstance(selection, Summary):
            path = self._graph.path(selection.first)
            levels = (level for level, node in enumerate(path) if isinstance(node, Box) and node.summary == selection)
            return Focus(selection.first, next(levels, None))
        path = self._graph.path(selection.position if isinstance(selection, Entry) else 1)
        return Focus(path[-1].first, len(path) - 1) if path else Focus(self.scene.view.position)

    def draw(self, width: int, height: int) -> list[Line]:
        view, scene = self.scene.view, self.scene
        if not view.position or width < _SMALLEST[0] or height < _SMALLEST[1]:
            self._sheet, self._drawn_for = Sheet(0, 0), None
            return wrap([("Too little room; Z zooms." if view.position else _EMPTY, "dim")], width)
        note = "" if view.summaries or scene.coming else _NONE_MADE if view.layout.truth.is_ours else _NONE_RECORDED
        below = wrap([(note, "faint")], width) if note and height > 2 * _SMALLEST[1] else []
        focus = self._focus._replace(ground="cursor" if self.has_focus else "resting")
        conditions = (self._graph, focus, scene.overview.flags, width - 1, height - len(below))
        if conditions != self._drawn_for:
            self._sheet = lay_out(*conditions)
            self._drawn_for, self._drawn = conditions, self._sheet.lines()
        return self._drawn + below

    def _choose(self, target: Target) -> None:
        path = self._graph.path(target.position)
        level = None if target.level is None else min(target.level, len(path) - 1)
        node = None if level is None else path[level]
        entry = self.scene.view.ledger.entry(node.first if node else target.position)
        selection = (node.summary if isinstance(node, Box) else None) or entry
        self._chosen = (selection, Target(target.position, level))
        self._focus = self._on(selection) if level is None else Focus(target.position, level)
        self.ask(Select(selection))

    @property
    def _selected(self) -> Node | None:
        path = self._graph.path(self._focus.position)
        return None if self._focus.level is None or not path else path[min(self._focus.level, len(path) - 1)]

    def action_move(self, by: int) -> None:
        """To the neighbour in time at the same level, also under another parent."""
        if (node := self._selected) is None:
            self._start()
            return
        position, level = self._focus.position, self._focus.level or 0
        for _ in range(abs(by)):
            if not (path := self._graph.path(node.last + 1 if by > 0 else node.first - 1)):
                break
            level = min(level, len(path) - 2) if isinstance(node, Box) else len(path) - 1
            node = path[level]
            position = node.first
        self._choose(Target(position, level))

    def action_edge(self, end: bool) -> None:
        if path := self._graph.path(position := self.scene.view.position if end else 1):
            is_turn = self._selected is not None and not isinstance(self._selected, Box)
            self._choose(Target(position, len(path) - 1 if is_turn else min(self._focus.level or 0, len(path) - 2)))

    def action_up(self) -> None:
        if self._focus.level is None:
            self._start()
        else:
            self._choose(Target(self._focus.position, max(0, self._focus.level - 1)))

    def action_down(self, reads: bool) -> None:
        """With `reads`, a turn is opened in full."""
        if self._focus.level is None:
            self._start(level=int(reads))
        elif isinstance(self._selected, Box):
            self._choose(Target(self._focus.position, self._focus.level + 1))
        elif reads and self.scene.selection:
            self.ask(Select(self.scene.selection, enter=True))

    def _start(self, level: int = 0) -> None:
        if self._graph.roots:
            self._choose(Target(1, level))

    def on_focus(self) -> None:
        self.call_later(self.repaint)

    def on_blur(self) -> None:
        self.call_later(self.repaint)

    def on_click(self, event: events.Click) -> None:
        if event.chain > 1:
            self.action_down(reads=True)  # The first click may have moved what was under the pointer.
        elif (offset := event.get_content_offset(self)) is not None and (target := self._sheet.target_at(*offset)):
            self._choose(target)

    def on_mouse_scroll_down(self) -> None:
        self.action_move(1)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-1)
