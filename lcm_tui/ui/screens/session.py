"""One session on screen: the stage, the lines and charts around it, and its keys."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from lcm_tui.analysis import prices
from lcm_tui.analysis.costs import spending
from lcm_tui.core.errors import LcmError
from lcm_tui.core.settings import OFFLINE
from lcm_tui.core.strings import one_line, span_label
from lcm_tui.core.summaries import Summary
from lcm_tui.engine.prompt.assembly import fidelity
from lcm_tui.engine.replay import Replay
from lcm_tui.store import catalog
from lcm_tui.store.ledger import Ledger
from lcm_tui.ui.control import slash
from lcm_tui.ui.control.controls import Controls
from lcm_tui.ui.keys import KEYS, PANE_KEYS, Key, Perform
from lcm_tui.ui.look.labels import TRUTHS
from lcm_tui.ui.look.lines import Line, joined, key_hints, width_of
from lcm_tui.ui.panes.trace import Traced
from lcm_tui.ui.scene import ChooseSession, OpenSession, Seek, Select, Selection, ShowPane
from lcm_tui.ui.screens.stage import Navigation, Stage
from lcm_tui.ui.widgets.budget_bar import BudgetBar
from lcm_tui.ui.widgets.canvas import Bar
from lcm_tui.ui.work import Latest, tell

if TYPE_CHECKING:
    from lcm_tui.ui.chat import ChatBox

# The title line and the status line of the session screen.

_LEAST_TITLE = 36
_HELP = ("?", "help")


def title_line(screen: Stage, cost: str) -> tuple[Line, Line]:
    view, info = screen.scene.view, screen.info
    layout = view.layout
    truth = info.truth if screen.is_at_newest else layout.truth
    badge: Line = [(f" {TRUTHS[truth]} ", f"bold background on {truth}"), (" ", "")]
    facts = [
        f"{info.relation} of {info.parent}" if info.parent and info.relation != "replay" else "",
        layout.settings.strategy if layout.truth.is_ours else fidelity(view),
        "plan mode" if layout.note("mode") else "",
        layout.settings.model,
    ]
    newest = screen.newest.step
    step: Line = [
        ("step ", "dim"),
        (f"{view.step:,}", "" if view.step == newest else "bold selected"),
        (f"/{newest:,}" + "+" * screen.playback.has_more, "dim"),
    ]
    right = joined([[(info.id, "faint")] if screen.size.width >= 150 else [], step, [(cost, "dim")]])
    room = screen.size.width - 4 - width_of(badge + right)
    said = [fact for fact in facts if fact]
    while len(said) > 1 and sum(len(fact) + 3 for fact in said) + min(len(info.title), _LEAST_TITLE) > room:
        said.pop()
    if room - len(said[0] if said else "") < _LEAST_TITLE:
        said = [fact.removesuffix(" prompt") for fact in said]
    name = one_line(info.title, max(12, min(70, room - sum(len(fact) + 3 for fact in said)))) or "New chat"
    return badge + joined([[(name, "bold")], *([(fact, "dim")] for fact in said)]), right


def status_line(controls: Controls) -> tuple[Line, Line]:
    """What is going on, then as many of the keys that matter now as fit."""
    screen, state, hints = controls.screen, _state(controls), _hints(controls)
    if not screen.is_active:
        return state, []
    room = screen.size.width - 4 - width_of(state)
    while hints and width_of(key_hints(*hints, _HELP)) > room:
        hints.pop()
    return state, key_hints(*hints, ("F1", "help") if controls.chat.has_focus else _HELP)


def _state(controls: Controls) -> Line:
    screen, chat = controls.screen, controls.chat
    playback, scene = screen.playback, screen.scene
    if screen.is_lost:
        return [(" nothing more is saved ", "bold background on bad")]
    if pause := screen.pause:
        return [(" paused ", "bold background on warn"), (f" {pause.reason}", "warn")]
    parts: list[Line] = [[(f"{doing}…", "accent")] for doing in screen.doing]
    if chat.activity:
        parts.append([(f"● {chat.activity}…", "good")])
    if chat.agent and chat.agent.driver.is_compacting:
        parts.append([("summarizing in the background…", "summary")])
    if playback.is_playing:
        parts.append([(f"▶ playing {playback.speed}/s", "good")])
    elif playback.has_more:
        parts.append([(f"‖ paused {playback.speed}/s", "dim")])
    parts.append(controls.watcher.state)
    if scene.range_start and scene.span:
        parts.append([(f"range {span_label(*scene.span)}", "selected")])
    return joined([*parts, [(screen.remark, "selected")]])


def _hints(controls: Controls) -> list[tuple[str, str]]:
    screen, chat, playback = controls.screen, controls.chat, controls.screen.playback
    stop = [("ctrl+c", "stop")] if chat.is_working else []
    if screen.is_lost:
        return [*stop, ("ctrl+q", "quit")]
    if screen.pause:
        return [("space", "continue"), ("p", "pin"), ("s", "next call"), ("d", "changes"), *stop]
    if chat.approvals.has_question:
        stop = [("i", "answer"), *stop]
    if chat.has_focus:
        return [
            *stop,
            ("⏎", "send"),
            ("esc", "look around"),
            ("ctrl+j", "new line"),
            ("F4", "settings"),
            ("ctrl+q", "quit"),
        ]
    if screen.scene.range_start:
        return [("↑↓", "extend"), ("c", "compact the range"), ("esc", "cancel")]
    own = list(getattr(screen.focused, "hints", ()))
    mode = ("i", "type") if chat.box else ("space", "pause" if playback.is_playing else "play")
    story = [("t", "why did it forget?"), ("p", "pin"), ("f", "fork")]
    back = [] if screen.is_at_newest else [("}", "newest")]
    replay = [("L", "replay under LCM")] if screen.info.truth.is_imported else []
    rest = [
        ("shift+←→" if screen.panes.front == "dag" else "←→", "step"),
        ("[ ]", "compaction"),
        ("c", "compact"),
        ("/", "find"),
    ]
    is_browsing = screen.focused is screen.panes.conversation and not screen.scene.selection
    zoom = [("Z", "back")] if screen.is_zoomed else []
    ordered = [*stop, *zoom, *([] if is_browsing else own), mode, *story, *replay, *back, *rest]
    return [hint for index, hint in enumerate(ordered) if hint[0] not in dict(ordered[:index])]


# One session on screen: the stage, the lines and charts around it, and its keys.

_POLL_SECONDS = 0.15
_LEAST_CHARTED = 40
"""Steps. The chart of an agent that has just begun leaves room for what is to come."""
_SHORT_BELOW, _TALL_FROM = 36, 48


class SessionScreen(Stage):
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        *(
            Binding(key.keys, f"key({number})", key.title, priority=key.keys == "ctrl+c")
            for number, key in enumerate(KEYS)
            if key.keys
        ),
        *(Binding(key, f"pane('{name}')") for name, key in PANE_KEYS.items()),
        Binding("tab", "cycle(1)"),
        Binding("shift+tab", "cycle(-1)"),
    ]

    def __init__(
        self,
        navigator: Navigation,
        ledger: Ledger,
        *,
        replay: Replay | None = None,
        chatting: bool = False,
        selection: Selection | None = None,
        followed: Path | None = None,
    ) -> None:
        super().__init__(navigator, ledger, replay, selection)
        self.controls = Controls(self)
        self.title_bar, self.status_bar = Bar(id="title"), Bar(id="status")
        self._budget = BudgetBar(self.scene.view)
        self._chatting, self._followed = chatting, followed
        self._cost, self._cost_job = "", Latest(self)
        self.after_change.append(self._draw_around)
        self.after_poll.append(self._keep_current)

    def compose(self) -> ComposeResult:
        yield from (self.title_bar, self._budget, self.panes, self.chart, self.status_bar)

    def on_mount(self) -> None:
        self.set_focus(self.panes.named[self.panes.front])
        self.controls.chat.start(self._chatting)
        self.controls.watcher.start(self._followed)
        self.find_children()
        self.change()
        self.call_after_refresh(self.controls.reviewer.keep_current)
        self.set_interval(_POLL_SECONDS, self.poll)

    def poll(self) -> None:
        super().poll()
        if self.is_lost:
            self.status_bar.set(*status_line(self.controls))

    def on_unmount(self) -> None:
        self.playback.close()
        self.controls.chat.close()
        self.controls.watcher.close()

    def on_resize(self, event: events.Resize) -> None:
        self.set_class(event.size.height < _SHORT_BELOW, "short").set_class(event.size.height >= _TALL_FROM, "tall")
        self.panes.fit_width(event.size.width)
        self._draw_lines()

    def _draw_around(self) -> None:
        view = self.scene.view
        self._budget.show(view)
        length = self.playback.length(self.newest.step, self.newest.position)
        length = max(length, _LEAST_CHARTED) if self.info.truth.is_sent or self.info.truth.is_proxied else length
        self.chart.show(self.scene, self.newest.step, length)
        self._draw_lines()

    def _keep_current(self) -> None:
        if self.is_active:
            self.chart.catch_up()
            if self.panes.is_shown("work") and self.info.truth.can_carry_on:
                self.panes.work.refresh_live(time.monotonic())
            if not self.info.truth.is_replay or self.scene.view.layout.settings.summarizer != OFFLINE:
                self._cost_job.run(
                    self.scene.view.step, partial(_cost, self.ledger, self.scene.view.step), self._set_cost
                )
        self._draw_lines()

    def _set_cost(self, cost: str) -> None:
        self._cost = cost
        self._draw_lines()

    def _draw_lines(self) -> None:
        self.title_bar.set(*title_line(self, self._cost))
        self.status_bar.set(*status_line(self.controls))

    def perform(self, key: Key) -> None:
        if key.steers and not self.info.truth.is_ours:
            self._attempt(lambda: self.controls.sessions.fork(then=lambda fork: fork.post_message(Perform(key))))
        else:
            self._attempt(lambda: key.action(self.controls))

    def _attempt(self, action: Callable[[], object]) -> None:
        try:
            action()
        except LcmError as error:
            tell(self, str(error), failed=True)
        self._draw_lines()

    def action_key(self, number: int) -> None:
        self.perform(KEYS[number])

    def on_perform(self, message: Perform) -> None:
        self.perform(message.key)

    def action_pane(self, name: str) -> None:
        if self.has_class("zoomed-chart"):
            self.controls.finder.toggle_zoom()
        self.panes.show(name)

    def action_cycle(self, by: int) -> None:
        if not self.panes.has_tabs:
            self.focus_next() if by > 0 else self.focus_previous()
        elif name := self.panes.neighbour(by, from_outside=self.chart.has_focus, wraps=self.is_zoomed):
            self.action_pane(name)
        else:
            self.set_focus(self.chart)

    def on_select(self, message: Select) -> None:
        self.remark = ""
        self.panes.follow_selection()
        self.select(message.selection, message.needle)
        if message.enter:
            is_in_graph = isinstance(message.selection, Summary) and self.panes.front != "dag"
            self.panes.show("dag" if is_in_graph else "detail")

    def on_seek(self, message: Seek) -> None:
        self.controls.player.seek(message.step)

    def on_show_pane(self, message: ShowPane) -> None:
        self.panes.show(message.name)

    def on_open_session(self, message: OpenSession) -> None:
        self.playback.pause()
        self.navigator.open(catalog.find(self.ledger.store, message.id))

    def on_choose_session(self, message: ChooseSession) -> None:
        from lcm_tui.ui.dialogs.base import Children

        self.app.push_screen(
            Children(message.sessions), lambda id: self.on_open_session(OpenSession(id)) if id else None
        )

    def on_traced(self, message: Traced) -> None:
        self.chart.underline(message.stretches)

    def on_chat_box_sent(self, message: "ChatBox.Sent") -> None:
        self.submit(message.text)

    def submit(self, text: str) -> None:
        self._attempt(lambda: slash.submit(self.controls, text))

    def on_text_area_changed(self) -> None:
        self.controls.chat.approvals.typed_at = time.monotonic()

    def on_descendant_focus(self) -> None:
        self._draw_lines()


def _cost(ledger: Ledger, step: int, _: object) -> str:
    cost = spending(ledger, step).total.cost
    return "" if cost is None else prices.dollars(cost)
