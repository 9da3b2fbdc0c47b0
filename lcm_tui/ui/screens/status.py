"""The bars around the panes: the title, the status line and the gauge."""

from functools import partial

from lcm_tui.analysis import prices
from lcm_tui.analysis.costs import spending
from lcm_tui.analysis.outlook import compaction_outlook, thresholds
from lcm_tui.core.settings import OFFLINE
from lcm_tui.core.strings import compact_number, one_line, span_label
from lcm_tui.engine.prompt.assembly import fidelity
from lcm_tui.engine.prompt.view import View
from lcm_tui.present.clock import clock_of
from lcm_tui.present.kinds import in_gauge_order, kind_colour, kind_name
from lcm_tui.ui.control.chat import Chat
from lcm_tui.ui.control.watcher import Watcher
from lcm_tui.ui.look.labels import BADGES
from lcm_tui.ui.look.lines import Line, fit, joined, key_hints, merged, spread, width_of
from lcm_tui.ui.panes.base import SIDE_BY_SIDE_FROM
from lcm_tui.ui.scene import Scene
from lcm_tui.ui.state import SessionState
from lcm_tui.ui.widgets.canvas import Bar, Canvas
from lcm_tui.ui.work import Latest

_LEAST_TITLE = 36


class TitleBar(Bar):
    def __init__(self, state: SessionState) -> None:
        super().__init__(id="title")
        self._state = state
        self._cost, self._job = "", Latest(self)

    def add_up_cost(self) -> None:
        scene = self._state.scene
        if not self._state.info.session_kind.is_replay or scene.view.layout.settings.summarizer != OFFLINE:
            self._job.run((scene.view.step, scene.overview.reviewed_step), partial(_cost, scene), self._show_cost)

    def _show_cost(self, cost: str) -> None:
        self._cost = cost
        self.repaint()

    def draw(self, width: int, height: int) -> list[Line]:
        state = self._state
        view, info, layout = state.scene.view, state.info, state.scene.view.layout
        session_kind = info.session_kind if state.is_at_newest else layout.session_kind
        badge: Line = [(f" {BADGES[session_kind]} ", f"bold background on {session_kind}"), (" ", "")]
        facts = [
            info.relation if info.parent and info.relation != "replay" else "",
            layout.settings.strategy if layout.session_kind.is_ours else fidelity(view),
            "plan mode" if layout.note("mode") else "",
            layout.settings.model,
        ]
        place: Line = [
            (f"#{view.position + bool(state.scene.reply)}", "" if state.is_at_newest else "bold selected"),
            (f" of {state.newest.position}" + "+" * state.playback.has_more, "dim"),
        ]
        right = joined([place, [(clock_of(view.ledger).short(view.event), "dim")], [(self._cost, "dim")]])
        room = width - 2 - width_of(badge + right)
        said = [fact for fact in facts if fact]
        # On a narrow screen it is the Prompt tab that says how far another agent's prompt can be believed.
        fewest = int(layout.session_kind.is_ours or self.app.size.width >= SIDE_BY_SIDE_FROM)
        while said[fewest:] and sum(len(fact) + 3 for fact in said) + min(len(info.title), _LEAST_TITLE) > room:
            said.pop()
        name = one_line(info.title, max(12, min(70, room - sum(len(fact) + 3 for fact in said)))) or "New chat"
        return [spread(badge + joined([[(name, "bold")], *([(fact, "dim")] for fact in said)]), right, width)]


def _cost(scene: Scene, _: object) -> str:
    """Up to the step shown. The review also knows where the log counts too little, so its figure comes first."""
    view, review = scene.view, scene.overview.review
    is_reviewed = scene.overview.reviewed_step == view.step
    total = review.total if review and is_reviewed else spending(view.ledger, view.step).total
    return prices.dollars(total.dollars) + "+" * bool(total.caveats) if total.dollars else ""


class StatusBar(Bar):
    """What is going on, then as many of the keys that matter now as fit."""

    def __init__(self, state: SessionState, chat: Chat, watcher: Watcher) -> None:
        super().__init__(id="status")
        self._state, self._chat, self._watcher = state, chat, watcher
        self._can_go_back = False

    def show(self, can_go_back: bool) -> None:
        self._can_go_back = can_go_back
        self.repaint()

    def draw(self, width: int, height: int) -> list[Line]:
        doing, hints = self._doing(), self._hints()
        help = ("F1" if self._chat.has_focus else "?", "help")
        while hints and width_of(doing + key_hints(*hints, help)) > width - 2:
            hints.pop()
        return [spread(doing, key_hints(*hints, help) if self.screen.is_active else [], width)]

    def _doing(self) -> Line:
        state, chat, playback = self._state, self._chat, self._state.playback
        if state.why_lost:
            return [(" nothing more is saved ", "bold background on bad")]
        if state.pause:
            return [(" paused ", "bold background on warn"), (f" {state.pause.reason}", "warn")]
        parts: list[Line] = [[(f"{doing}…", "accent")] for doing in state.doing]
        if chat.activity:
            parts.append([(f"● {chat.activity}…", "good")])
        if chat.agent and chat.agent.driver.is_compacting:
            parts.append([("summarizing in the background…", "summary")])
        if playback.is_playing:
            parts.append([(f"▶ playing {playback.speed}/s", "good")])
        elif playback.has_more:
            parts.append([(f"‖ paused {playback.speed}/s", "dim")])
        parts.append(self._watcher.status)
        if state.scene.range_start and state.scene.span:
            parts.append([(f"range {span_label(*state.scene.span)}", "selected")])
        return joined([*parts, [(state.remark, "selected")]])

    def _hints(self) -> list[tuple[str, str]]:
        state, chat, playback = self._state, self._chat, self._state.playback
        first = [("i", "answer")] * chat.approvals.has_question + [("ctrl+c", "stop")] * chat.is_working
        if state.why_lost:
            return [*first, ("ctrl+q", "quit")]
        if state.pause:
            steering = [("X", "leave out"), ("e", "edit"), ("p", "pin")]
            return [("space", "continue"), ("s", "next call"), *steering, ("d", "changes"), *first]
        if chat.has_focus:
            typing = [("⏎", "send"), ("esc", "look around"), ("ctrl+j", "new line")]
            return [*first, *typing, ("F4", "settings"), ("ctrl+q", "quit")]
        if state.scene.range_start:
            return [("↑↓", "extend"), ("c", "compact the range"), ("esc", "cancel")]
        play = ("space", "pause" if playback.is_playing else "play")
        ordered = [
            *first,
            *[("esc", "back")] * self._can_go_back,
            *[play] * (playback.is_playing or playback.has_more),
            *[("i", "type")] * bool(chat.box),
            *getattr(self.screen.focused, "hints", ()),
            ("/", "search"),
            *[("}", "the end")] * (not state.is_at_newest),
            *[("[ ]", "compactions")] * bool(state.scene.overview.compactions),
            ("q", "quit"),
        ]
        return [hint for index, hint in enumerate(ordered) if hint[0] not in dict(ordered[:index])]


# The window as a stacked bar, with a legend in the same order.

_LOOK_BACK = 12
_SHORT_NAMES = {"unseen": "not logged", "system": "system", "tool_result": "results", "task": "request", "kept": "kept"}


class BudgetBar(Canvas):
    DEFAULT_CSS = "BudgetBar { height: 2; padding: 0 1; }"

    def __init__(self, view: View) -> None:
        super().__init__()
        self._view = view

    def show(self, view: View) -> None:
        if view is not self._view:
            self._view = view
            self.repaint()

    def draw(self, width: int, height: int) -> list[Line]:
        view = self._view
        totals = in_gauge_order(view.totals)
        figures = self._figures(wide=width >= 140)
        # In coarse steps, so that the bar does not change length with every figure.
        room = next((room for room in (36, 44, 52, 62) if width_of(figures) < room), width // 2)
        gauge = spread(_gauge(view, totals, max(4, width - room)), figures, width)
        legend = _legend(totals, width)
        reserve: Line = [("╌ kept for the reply ", "faint"), (compact_number(view.layout.settings.reserve), "dim")]
        has_room = width_of(legend + reserve) + 2 < width and view.layout.session_kind.is_ours
        return [gauge, spread(legend, reserve, width) if has_room else fit(legend, width)]

    def _figures(self, wide: bool) -> Line:
        view, outlook = self._view, compaction_outlook(self._view)
        ours = view.layout.session_kind.is_ours
        words = "bad" if ours and view.tokens > view.budget.limit else "warn" if outlook.is_near else ""
        used = ("≈" if view.event.meter.pending else "") + compact_number(view.tokens)
        most = view.budget.limit if ours else view.layout.settings.window
        parts: list[Line] = [
            [(used, f"bold {words}"), (f" / {compact_number(most)}", "dim")],
            [(outlook.brief, words or "dim")],
        ]
        recent = view.ledger.events(view.step - _LOOK_BACK, view.step) if wide else []
        if (usage := next((event.usage for event in reversed(recent) if event.usage), None)) and usage.prompt:
            parts.append([(f"{usage.cache_read / usage.prompt:.0%} cached", "dim")])
        if took := next((event.data["latency"] for event in reversed(recent) if "latency" in event.data), 0):
            parts.append([(f"took {took:.1f} s", "dim")])
        return joined(parts)


def _legend(totals: dict[str, int], width: int) -> Line:
    """Where room is short it is set closer, and then loses its smallest parts."""
    shown, is_tight = dict(totals), False
    while True:
        parts: list[Line] = []
        for kind, tokens in shown.items():
            words, name = kind_colour(kind), (is_tight and _SHORT_NAMES.get(kind)) or kind_name(kind)
            parts.append([("■" if is_tight else "■ ", words), (f"{name} ", "dim"), (compact_number(tokens), "")])
        legend = joined(parts, (" " if is_tight else "   ", ""))
        if width_of(legend) <= width or len(shown) < 2:
            return legend
        if is_tight:
            del shown[min(shown, key=shown.__getitem__)]
        is_tight = True


def _gauge(view: View, totals: dict[str, int], width: int) -> Line:
    budget = view.budget
    per_cell = max(view.layout.settings.window, view.tokens) / width
    cells: Line = []
    running = 0
    for kind, tokens in totals.items():
        running += tokens
        cells += [("▇", kind_colour(kind))] * max(1, round(running / per_cell) - len(cells))
    limit = round(budget.limit / per_cell) if view.layout.session_kind.is_ours else width
    cells += [("▇", "resting")] * (limit - len(cells))
    cells += [("╌", "faint")] * (width - len(cells))
    for name, tokens in thresholds(view):
        if name != "window":
            cells[min(round(tokens / per_cell), width - 1)] = ("│", "bad") if name == "limit" else ("┊", "warn")
    return merged(cells[:width])
