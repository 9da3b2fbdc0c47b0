"""Search as you type: in every message of the session, in one prompt, or for a text to trace."""

import re
from collections.abc import Hashable
from functools import partial
from typing import ClassVar, NamedTuple, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input

from lcm_tui.analysis.instructions import Asked, asked_so_far
from lcm_tui.core.events import Entry
from lcm_tui.core.progress import Progress
from lcm_tui.core.strings import counted, one_line, span_label
from lcm_tui.core.summaries import Summary
from lcm_tui.engine.prompt.presence import Prompt
from lcm_tui.engine.prompt.view import Row, View
from lcm_tui.engine.search import finding
from lcm_tui.present.kinds import SPEAKERS, kind_name
from lcm_tui.ui.dialogs.base import Dialog
from lcm_tui.ui.look.lines import Line, clean, joined, mark, spread
from lcm_tui.ui.panes.base import selectable
from lcm_tui.ui.scene import Select, TraceText
from lcm_tui.ui.widgets.canvas import Bar
from lcm_tui.ui.widgets.rows import GAP, Point, PointList, Rows, remark, title
from lcm_tui.ui.work import Latest

T = TypeVar("T")
_MOST_RANKED = 200
_BEFORE_MATCH = 30
_SOURCES = {
    "human": "Your messages",
    "agent": "The agent's replies",
    "tool": "Tool results",
    "injected": "Added by the client",
}


class Matches(NamedTuple):
    pattern: str = ""
    mode: str = "text"
    positions: tuple[int, ...] = ()
    chosen: int = 0

    def hit(self, view: View, index: int) -> finding.Hit:
        return finding.hits(view, [self.positions[index]], self.pattern, self.mode)[0]


class _Hits(Rows, can_focus=False):
    empty = "Every message is searched, also those that have left the prompt, and tool inputs."

    def __init__(self, view: View) -> None:
        super().__init__()
        self._view = view
        self.results = Matches()

    @property
    def count(self) -> int:
        return len(self.results.positions)

    def key(self, index: int) -> Hashable:
        return self.results[:2], index

    def lay_out(self, index: int, width: int) -> list[Line]:
        hit = self.results.hit(self._view, index)
        snippet, match = " ".join(hit.snippet.split()), " ".join(hit.match.split())
        if (start := snippet.find(match) - _BEFORE_MATCH) > 0:
            snippet = "…" + snippet[start:]
        origin = hit.entry.origin
        left: Line = [
            (f"#{hit.entry.position:<4} ", "dim"),
            (f"{SPEAKERS[origin]:<7}", origin),
            *mark([(snippet, "")], match),
        ]
        later = hit.entry.position > self._view.position
        place = ("summarized", "summary") if hit.covered_by else ("later", "dim") if later else ("in prompt", "good")
        return [spread(left, [place], width)]

    def entered(self, index: int) -> None:
        self.screen.dismiss(self.results._replace(chosen=index))


class SearchDialog(Dialog[Matches]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)"),
        Binding("down", "move(1)"),
        Binding("pageup", "move(-10)"),
        Binding("pagedown", "move(10)"),
        Binding("tab", "next_mode", priority=True),
    ]
    buttons = (("⏎", "Go to the hit", "go"), ("tab", "Mode", "next_mode"), ("esc", "Close", "cancel"))

    def __init__(self, view: View, previous: Matches) -> None:
        super().__init__("Search every message", "large")
        self._view = view
        self._mode = previous.mode
        self._input = Input(previous.pattern, placeholder="Text to find", compact=True)
        self._status = Bar()
        self._hits = _Hits(view)
        self._job = Latest(self, self._show_progress, self._show_error)
        self._go_when_found = False

    def body(self) -> ComposeResult:
        yield from (self._input, self._status, self._hits)

    def on_mount(self) -> None:
        self._search()

    def on_input_changed(self) -> None:
        self._search()

    def on_input_submitted(self) -> None:
        self.action_go()

    def action_next_mode(self) -> None:
        self._mode = finding.MODES[(finding.MODES.index(self._mode) + 1) % len(finding.MODES)]
        self._search()

    def action_move(self, rows: int) -> None:
        self._hits.action_move(rows)

    def action_go(self) -> None:
        if self._hits.results[:2] == (self._input.value, self._mode):
            self._hits.action_enter()
        else:
            self._go_when_found = True
            self._search(asked=True)

    def _search(self, asked: bool = False) -> None:
        pattern, mode = self._input.value, self._mode
        if pattern and (asked or mode != "hybrid"):
            self._job.run((pattern, mode, asked), partial(self._find, pattern, mode), self._found)
            return
        # Passing through the hybrid mode must not start a download.
        self._job.drop()
        self._list(Matches())
        self._say([("press enter to search by meaning" if pattern else "", "dim")])

    def _find(self, pattern: str, mode: str, progress: Progress) -> Matches:
        limit = {} if mode in ("text", "regex") else {"limit": _MOST_RANKED}
        return Matches(pattern, mode, tuple(finding.find(self._view.ledger, pattern, mode, progress=progress, **limit)))

    def _found(self, results: Matches) -> None:
        self._list(results)
        self._say([(counted(len(results.positions), "message"), "good" if results.positions else "warn")])
        if self._go_when_found and results[:2] == (self._input.value, self._mode):
            self._go_when_found = False
            if results.mode != "hybrid":
                self._hits.action_enter()

    def _list(self, results: Matches) -> None:
        self._hits.results, self._hits.cursor = results, 0 if results.positions else None
        self._hits.rewind()
        self._hits.repaint()

    def _show_progress(self, count: int, total: int) -> None:
        self._say([(f"embedding {count:,} of {total:,} messages", "dim")])

    def _show_error(self, text: str) -> None:
        self._go_when_found = False
        self._list(Matches())
        self._say([("no search made", "bad")], text)

    def _say(self, status: Line, without_hits: str = _Hits.empty) -> None:
        self._hits.empty = without_hits
        self._hits.repaint()
        modes = [[(mode, "bold underline accent" if mode == self._mode else "dim")] for mode in finding.MODES]
        self._status.set(joined(modes, ("  ", "")), status)


class _ListDialog(Dialog[T]):
    """What is typed fills a list, in which the arrows move."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("up", "move(-1)"), Binding("down", "move(1)")]

    def __init__(self, heading: str, text: str, placeholder: str) -> None:
        super().__init__(heading, "large")
        self._input = Input(clean(text), placeholder=placeholder, compact=True)
        self._choices = PointList("hits")
        self._choices.can_focus = False

    def body(self) -> ComposeResult:
        yield from (self._input, self._choices)

    def action_move(self, rows: int) -> None:
        self._choices.action_move(rows)

    async def on_input_submitted(self) -> None:
        await self.run_action("go")


class PromptSearch(_ListDialog[Select | TraceText]):
    buttons = (("⏎", "Read the hit", "go"), ("esc", "Close", "cancel"))

    def __init__(self, view: View) -> None:
        super().__init__("Search this prompt", "", "Was this in the prompt?")
        self._prompt, self._job = Prompt(view), Latest(self)
        self._choices.empty = "Only what the model saw at this moment. In any other tab, / searches every message."
        self._listed, self._go_when_found = "", False

    def on_input_changed(self) -> None:
        text = self._input.value
        self._job.run(text, lambda _: self._points(text) if text.strip() else [], partial(self._list, text))

    def _list(self, text: str, points: list[Point]) -> None:
        self._listed = text
        self._choices.set_points(points)
        self._choices.put_cursor(0)
        if self._go_when_found:
            self.action_go()

    def _points(self, text: str) -> list[Point]:
        pattern, groups = re.compile(re.escape(text), re.IGNORECASE), dict[str, list[Point]]()
        for row, whole in self._prompt.parts:
            if match := pattern.search(whole):
                source, start = row.source, max(0, match.start() - _BEFORE_MATCH)
                name = _SOURCES[source.origin] if isinstance(source, Entry) else kind_name(row.kind).capitalize()
                place = span_label(source.first, source.last) if isinstance(source, Entry | Summary) else ""
                snippet = "…" * bool(start) + one_line(whole[start : match.end() + 200], 400)
                line: Line = [(f"  {place:<6} ", "dim"), *mark([(snippet, "")], one_line(match[0], 400))]
                groups.setdefault(name, []).append(Point(line, [], partial(self._read, row, match[0])))
        points = [point for name, hits in groups.items() for point in [*title(name, "", f"{len(hits):,}"), *hits]]
        if points:
            return points
        unread = self._prompt.encrypted or self._prompt.unsaved
        verdict = f"Not in what we can read of this prompt. It may be in {unread}." if unread else "Not in this prompt."
        trace = Point(
            [("Trace it: was it ever there, and when did it leave?", "")], [], lambda: self.close(TraceText(text))
        )
        return [GAP, remark(verdict, "warn"), GAP, trace]

    def _read(self, row: Row, found: str) -> None:
        self.close(Select(selectable(row), found, enter=True))

    def action_go(self) -> None:
        self._go_when_found = self._listed != self._input.value
        if not self._go_when_found:
            self._choices.action_enter()


class TraceDialog(_ListDialog[str]):
    """Asks what to trace. People seldom recall their exact words, so it offers their own instructions."""

    buttons = (("⏎", "Trace", "go"), ("↓", "Choose an instruction", "move(1)"), ("esc", "Cancel", "cancel"))

    def __init__(self, view: View, text: str) -> None:
        super().__init__("Why did it forget…", text, "Any exact text: a rule, a path, a name")
        self._view = view
        self._given = text
        self._asked: list[Asked] = []

    def on_mount(self) -> None:
        Latest(self).run("asked", lambda _: asked_so_far(self._view), self._take)

    def _take(self, asked: list[Asked]) -> None:
        self._asked = asked
        self.on_input_changed()

    def on_input_changed(self) -> None:
        typed = self._input.value
        words = typed.casefold().split()
        matching = [asked for asked in self._asked if all(word in asked.text.casefold() for word in words)]
        points = [*title("Or one of your instructions" if typed else "Your instructions"), *map(self._point, matching)]
        self._choices.set_points(points if matching else [])
        if matching and not typed:
            self._choices.put_cursor(0)

    def _point(self, asked: Asked) -> Point:
        left: Line = [(f"#{asked.position:<4} ", "dim"), (asked.text, "" if asked.is_rule else "dim")]
        fate, tone = ("✗ dropped", "warn") if asked.is_dropped else ("✓ kept", "good")
        return Point(left, [(fate, tone if asked.is_rule else "dim")], partial(self.close, asked.text))

    def action_go(self) -> None:
        if self._choices.cursor is not None:
            self._choices.action_enter()
        elif (typed := self._input.value).strip():
            self.close(self._given if typed == clean(self._given) else typed)
