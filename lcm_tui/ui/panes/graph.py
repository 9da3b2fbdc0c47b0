"""The DAG as a graph, from what the prompt holds down to the person's turns."""

from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType

from lcm_tui.core.events import Entry
from lcm_tui.core.summaries import Summary
from lcm_tui.present.turns import turns_of
from lcm_tui.ui.graph.boxes import Box, Node, Nodes
from lcm_tui.ui.graph.layout import ClickTarget, Focus, Sheet, lay_out
from lcm_tui.ui.look.lines import Line, fit, merged, wrap
from lcm_tui.ui.panes.base import Pane
from lcm_tui.ui.scene import Scene, Select, Selection
from lcm_tui.ui.widgets.canvas import Canvas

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
        self._chosen: tuple[Selection, ClickTarget] | None = None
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
        note = (
            "" if view.summaries or scene.coming else _NONE_MADE if view.layout.session_kind.is_ours else _NONE_RECORDED
        )
        below = wrap([(note, "faint")], width) if note and height > 2 * _SMALLEST[1] else []
        focus = self._focus._replace(ground="cursor" if self.has_focus else "resting")
        conditions = (self._graph, focus, scene.overview.flags, width - 1, height - len(below))
        if conditions != self._drawn_for:
            self._sheet = lay_out(*conditions)
            self._drawn_for, self._drawn = conditions, self._sheet.lines()
        return self._drawn + below

    def _choose(self, target: ClickTarget) -> None:
        path = self._graph.path(target.position)
        level = None if target.level is None else min(target.level, len(path) - 1)
        node = None if level is None else path[level]
        entry = self.scene.view.ledger.entry(node.first if node else target.position)
        selection = (node.summary if isinstance(node, Box) else None) or entry
        self._chosen = (selection, ClickTarget(target.position, level))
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
        self._choose(ClickTarget(position, level))

    def action_edge(self, end: bool) -> None:
        if path := self._graph.path(position := self.scene.view.position if end else 1):
            is_turn = self._selected is not None and not isinstance(self._selected, Box)
            self._choose(
                ClickTarget(position, len(path) - 1 if is_turn else min(self._focus.level or 0, len(path) - 2))
            )

    def action_up(self) -> None:
        if self._focus.level is None:
            self._start()
        else:
            self._choose(ClickTarget(self._focus.position, max(0, self._focus.level - 1)))

    def action_down(self, reads: bool) -> None:
        """With `reads`, a turn is opened in full."""
        if self._focus.level is None:
            self._start(level=int(reads))
        elif isinstance(self._selected, Box):
            self._choose(ClickTarget(self._focus.position, self._focus.level + 1))
        elif reads and self.scene.selection:
            self.ask(Select(self.scene.selection, enter=True))

    def _start(self, level: int = 0) -> None:
        if self._graph.roots:
            self._choose(ClickTarget(1, level))

    def on_click(self, event: events.Click) -> None:
        if event.chain > 1:
            self.action_down(reads=True)  # The first click may have moved what was under the pointer.
        elif (offset := event.get_content_offset(self)) is not None and (target := self._sheet.target_at(*offset)):
            self._choose(target)

    def on_mouse_scroll_down(self) -> None:
        self.action_move(1)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-1)


# The graph's overview: history runs left to right, depth upward, and what is in the prompt is tall and bright.

_LABEL = 12


class Icicle(Canvas):
    DEFAULT_CSS = "Icicle { height: 0; }"

    def __init__(self, scene: Scene) -> None:
        super().__init__()
        self._scene = scene
        self._levels: list[list[Summary]] = []
        self._roots: tuple[str, ...] = ()
        self._most = 1
        self._built_for: object = None

    def show(self, scene: Scene) -> None:
        self._scene = scene
        self._roots = scene.view.layout.summaries
        if (conditions := (self._roots, self._most)) != self._built_for:
            self._built_for, self._levels = conditions, _top_levels(scene, self._most)
            self.styles.height = len(self._levels) + 1 + (self._most > 1) if self._levels else 0
        self.repaint()

    def allow(self, levels: int) -> None:
        """The last of that many rows stands for all the levels that are left."""
        self._most = levels
        self.show(self._scene)

    def _columns(self, first: int, last: int, width: int) -> range:
        count = max(1, self._scene.view.position)
        start = min(width - 1, (first - 1) * width // count)
        return range(start, max(start + 1, last * width // count))

    def draw(self, width: int, height: int) -> list[Line]:
        view, width = self._scene.view, max(1, width - _LABEL - 1)
        lines = [self._level(level, width) for level in self._levels]
        cells: Line = [("▇", "message") if view.position else (" ", "")] * width
        for summary in view.summaries:
            for x in self._columns(summary.first, summary.last, width):
                cells[x] = ("▂", "faint")
        if view.position and not view.covering(view.position):
            cells[-1] = ("▇", "message")
        for quote in view.layout.quotes:
            cells[self._columns(quote.position, quote.position, width)[0]] = (
                "▇",
                "pin" if quote.kind == "pin" else "human",
            )
        for coming in self._scene.coming:
            for x in self._columns(*coming, width):
                cells[x] = ("▒", "summary")
        if span := self._scene.span:
            for x in self._columns(*span, width):
                cells[x] = (cells[x][0], "selected")
        return [*lines, [("messages".ljust(_LABEL), "faint"), *merged(cells)]]

    def _level(self, level: list[Summary], width: int) -> Line:
        cells: Line = [(" ", "")] * width
        for number, summary in enumerate(level):
            columns, in_prompt = self._columns(summary.first, summary.last, width), summary.id in self._roots
            selected = summary == self._scene.selection
            words = "selected" if selected else "summary" if in_prompt else ("faded", "faint")[number % 2]
            for x in columns[:-1] if len(columns) > 2 else columns:
                if selected or cells[x][1] != "selected":
                    cells[x] = ("▇" if in_prompt else "▄", words)
        number = max(summary.depth for summary in level) + 1
        label = f"levels 1–{number}" if level is self._levels[-1] and number > 1 else f"level {number}"
        return [
            *fit([(label if number > 1 or len(self._levels) > 1 else "summaries", "faint")], _LABEL),
            *merged(cells),
        ]

    def on_click(self, event: events.Click) -> None:
        view, offset = self._scene.view, event.get_content_offset(self)
        if offset is None or offset.x < _LABEL or offset.y > len(self._levels) or not view.position:
            return
        width = max(1, self.size.width - _LABEL - 1)
        position = min(view.position, int((offset.x - _LABEL + 0.5) * view.position / width) + 1)
        level = self._levels[offset.y] if offset.y < len(self._levels) else []
        summary = next((summary for summary in level if summary.covers(position)), None)
        self.screen.post_message(Select(summary or view.ledger.entry(position), enter=event.chain > 1))


def _top_levels(scene: Scene, most: int) -> list[list[Summary]]:
    waiting, levels = list(scene.view.summaries), list[list[Summary]]()
    while waiting and len(levels) < most:
        depth = max(summary.depth for summary in waiting)
        is_last = len(levels) == most - 1
        levels.append(sorted((s for s in waiting if is_last or s.depth == depth), key=lambda summary: summary.first))
        waiting = [summary for summary in waiting if summary.depth < depth]
        if len(levels) < most:
            waiting += [child for summary in levels[-1] for child in scene.view.dag.below(summary)]
    return levels
