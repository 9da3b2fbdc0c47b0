"""Where the work stands, what the agent keeps outside its prompt, and the list of events."""

import re
from collections.abc import Hashable
from functools import partial

from lcm_tui.analysis import prices
from lcm_tui.analysis.activity import MapProgress, files_at, maps_at
from lcm_tui.analysis.costs import spending
from lcm_tui.core.progress import Progress
from lcm_tui.core.strings import compact_number, one_line
from lcm_tui.engine.prompt.state import state_at
from lcm_tui.engine.working_state import working_state_at
from lcm_tui.present.clock import clock_of
from lcm_tui.present.document import Moment
from lcm_tui.store import catalog
from lcm_tui.store.ledger import Ledger
from lcm_tui.ui.dialogs.base import TextDialog
from lcm_tui.ui.look.highlight import Body
from lcm_tui.ui.look.labels import child_label, event_label, message_label
from lcm_tui.ui.look.lines import Line, bar, spread, wrap
from lcm_tui.ui.panes.base import Pane, PointPane
from lcm_tui.ui.scene import OpenSession, Scene, Seek, Select, Visit
from lcm_tui.ui.widgets.rows import Point, Rows, remark, title

_MOST_CHILDREN = 500
_REFRESH_SECONDS = 0.4


class WorkPane(PointPane):
    keys = (("⏎", "open"),)
    empty = "Open tasks, changed files, commits, checks and sub-agents will be listed here, as the agent has them."

    def __init__(self, scene: Scene, id: str) -> None:
        super().__init__(scene, id)
        self._ticks = 0
        self._ledgers: dict[str, Ledger] = {}
        """Kept, so that their costs are not added up anew at each refresh."""

    def on_mount(self) -> None:
        self.set_interval(_REFRESH_SECONDS, self._refresh_live)

    def _refresh_live(self) -> None:
        """Maps and sub-agents move on without a step in this session."""
        if self.is_on_screen and self.screen.is_active and self.scene.view.layout.session_kind.can_carry_on:
            self._ticks += 1
            self.update(None)

    def update(self, previous: Scene | None) -> None:
        view = self.scene.view
        self.job.run(
            (view.step, self._ticks), partial(self._points, view.ledger, view.step), partial(self.present, "work")
        )

    def _points(self, ledger: Ledger, step: int, _: Progress) -> list[Point]:
        groups = {
            **{name: [self._line(line) for line in lines] for name, lines in working_state_at(ledger, step).sections()},
            "Maps": [point for progress in reversed(maps_at(ledger, step)) for point in _map_points(progress)],
            "Sub-agents and branches": self._children(ledger, step, 0)[:_MOST_CHILDREN],
            "Large files": self._files(ledger, step),
            "Saved by the agent": self._state(ledger, step),
        }
        return [point for name, points in groups.items() if points for point in [*title(name), *points]][1:]

    def _line(self, line: str) -> Point:
        """One that begins with a message's number leads there."""
        if not (match := re.match(r"#(\d+) ", line)):
            return Point([(line, "")], indent=2)
        moment, text = Moment(position=int(match[1])), [(match[0], "dim"), (line[match.end() :], "")]
        return Point(text, None, lambda: self.ask(Visit(moment)), indent=match.end(), moment=moment)

    def _children(self, ledger: Ledger, step: int, level: int) -> list[Point]:
        points = []
        for info in [i for i in catalog.children(ledger) if i.is_part and i.parent_step <= step][:_MOST_CHILDREN]:
            child = self._ledgers[info.id] = self._ledgers.get(info.id) or catalog.find(ledger.store, info.id)
            label, right = child_label(info)
            if info.relation == "subagent":
                label, right = [("» ", "names"), (info.title, "")], _outcome(child) or right
            left = [("│ " * level, "line"), *label]
            points.append(Point(left, right, partial(self._open, info.id)))
            points += self._children(child, info.steps, level + 1)
        return points

    def _files(self, ledger: Ledger, step: int) -> list[Point]:
        points = []
        for history in files_at(ledger, step):
            points.append(remark(history.path, "tool"))
            for version in reversed(history.versions):
                kept = "stored" if version.stored else "by hash"
                left: Line = [(f"  #{ledger.event(version.step).position} ", "dim"), (version.id, "")]
                right: Line = [(f"{version.kind} · {compact_number(version.size)}B · {kept}", "dim")]
                points.append(Point(left, right, partial(self._read, history.path, version.outline)))
        return points

    def _state(self, ledger: Ledger, step: int) -> list[Point]:
        state, points = state_at(ledger, step), []
        for key in state.current:
            points.append(remark(key, "orange"))
            for version in reversed(state.history(key)):
                left: Line = [
                    (f"  #{ledger.event(version.step).position} ", "dim"),
                    (one_line(version.value), ""),
                    (f"  {version.reason}", "dim"),
                ]
                right: Line = [("swapped in" if version in state.swapped_in else "", "good")]
                points.append(Point(left, right, partial(self._read, f"{key} · {version.pointer}", version.value)))
        return points

    def _open(self, id: str) -> None:
        self.ask(OpenSession([id]))

    def _read(self, name: str, text: str) -> None:
        self.app.push_screen(TextDialog(name, [Body(text)]))


def _outcome(subagent: Ledger) -> Line:
    if not (position := subagent.head().position):
        return []
    last, cost = subagent.entry(position), spending(subagent).total.cost
    state = ("done", "good") if last.origin == "agent" and not last.calls else ("no answer", "warn")
    return [state] if cost is None else [state, (f" · {prices.dollars(cost)}", "dim")]


def _map_points(progress: MapProgress) -> list[Point]:
    words = {"running": "accent", "finished": "good", "stopped": "warn"}[progress.status]
    cost = prices.dollars(progress.cost)
    ended = progress.done + progress.failed
    counts: Line = [
        (f" {ended:,}/{progress.total:,}", ""),
        (f" · {progress.failed:,} failed" * bool(progress.failed), "bad"),
    ]
    return [
        Point(
            [(f"{progress.operator} ", "tool"), (f"{progress.input_path} → {progress.output_path}", "")],
            [(progress.status, words)],
        ),
        Point([(bar(ended / max(1, progress.total), 20).replace(" ", "·"), words), *counts], [(f"cost {cost}", "dim")]),
        *(
            Point([(f"  ✗ item {index} ", "bad"), (one_line(error), "dim")], [])
            for index, error in progress.failures[:10]
        ),
    ]


# The ledger, one step a row.

_MOST_LINES = 6


class Events(Pane, Rows):
    keys = (("↑↓", "go there"), ("⏎", "open"))
    _steps = 1

    def update(self, previous: Scene | None) -> None:
        view = self.scene.view
        self._steps = view.ledger.head().step
        self.cursor = view.step - 1
        if previous is None or previous.view.step != view.step:
            self.reveal(self.cursor)

    @property
    def count(self) -> int:
        return self._steps

    def key(self, index: int) -> Hashable:
        return index, index >= self.scene.view.step, index + 1 in self.scene.overview.undone

    def lay_out(self, index: int, width: int) -> list[Line]:
        view = self.scene.view
        event = view.ledger.event(index + 1)
        time = f"{at:%H:%M:%S} " if (at := clock_of(view.ledger).of(event)) else ""
        margin = len(time)
        if event.kind == "message":
            first, rest = message_label(view, view.ledger.entry(event.position)), []
        else:
            undone = (" (undone)" * (event.step in self.scene.overview.undone), "warn")
            first, *rest = wrap([*event_label(event), undone], width - margin - 6, 2)[:_MOST_LINES]
        size: Line = [(compact_number(event.meter.tokens), "faint")]
        lines = [spread([(time, "dim"), *first], size, width)]
        lines += [[(" " * margin, ""), *line] for line in rest]
        return [[(text, "faint") for text, _ in line] for line in lines] if event.step > view.step else lines

    def moved_to(self, index: int) -> None:
        self.ask(Seek(index + 1))

    def entered(self, index: int) -> None:
        view = self.scene.view
        event = view.ledger.event(index + 1)
        if made := event.data.get("summaries"):
            self.ask(Select(view.dag.get(made[-1]), enter=True))
        elif event.kind == "message":
            self.ask(Select(view.ledger.entry(event.position), enter=True))
