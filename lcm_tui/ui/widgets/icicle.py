"""The graph's overview: history runs left to right, depth upward, and what is in the prompt is tall and bright."""

from textual import events

from lcm_tui.core.summaries import Summary
from lcm_tui.ui.look.lines import Line, fit, merged
from lcm_tui.ui.scene import Scene, Select
from lcm_tui.ui.widgets.canvas import Canvas

_LABEL = 11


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
