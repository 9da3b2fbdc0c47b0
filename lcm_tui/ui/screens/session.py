"""One session on screen. It joins the state, the panes and the controllers, and hands them keys and messages."""

import time
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen

from lcm_tui.core.errors import BadInput, LcmError
from lcm_tui.core.strings import counted, sendable
from lcm_tui.engine.replay import Replay
from lcm_tui.present.document import Moment
from lcm_tui.store import catalog
from lcm_tui.store.ledger import Ledger
from lcm_tui.ui.control.chat import Chat
from lcm_tui.ui.control.player import Player
from lcm_tui.ui.control.sessions import Configuring, Sessions
from lcm_tui.ui.control.steering import Steering
from lcm_tui.ui.control.watcher import Reviewer, Watcher
from lcm_tui.ui.dialogs.base import Children
from lcm_tui.ui.keys import KEYS, Help
from lcm_tui.ui.look.lines import DARK, LIGHT
from lcm_tui.ui.panes.base import Pane
from lcm_tui.ui.panes.conversation import ConversationPane
from lcm_tui.ui.scene import (
    Explain,
    OpenSession,
    Perform,
    Scene,
    Seek,
    Select,
    Selection,
    ShowPane,
    Traced,
    TraceText,
    Visit,
)
from lcm_tui.ui.screens.panes import TABS, Arrangement, Panes
from lcm_tui.ui.screens.status import BudgetBar, StatusBar, TitleBar
from lcm_tui.ui.state import Navigation, SessionState
from lcm_tui.ui.widgets.chart import Chart
from lcm_tui.ui.work import Guarded

if TYPE_CHECKING:
    from lcm_tui.ui.chat import ChatBox, Command
    from lcm_tui.ui.dialogs.search import Matches

_POLL_SECONDS = 0.15
_LEAST_CHARTED = 40
"""Steps. The chart of an agent that has just begun leaves room for what is to come."""
_SHORT_BELOW, _TALL_FROM = 36, 48


class _Return(NamedTuple):
    """What escape goes back to."""

    panes: Arrangement
    scene: Scene | None = None
    """Only if the way led to another moment."""
    was_at_newest: bool = False


class SessionScreen(Guarded, Screen[None]):
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        *(
            Binding(key.keys, f"perform('{key.action}', {key.steers})", key.title, priority=key.keys == "ctrl+c")
            for key in KEYS
            if key.keys
        ),
        *(Binding(tab.key, f"perform('show:{name}', False)") for name, tab in TABS.items()),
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
        super().__init__()
        self.state = state = SessionState(self, ledger, replay, selection)
        state.after_change.append(self._draw)
        self._conversation = ConversationPane(state.scene, "chat")
        self.chat = Chat(state, navigator, self._conversation)
        home = "prompt" if state.info.session_kind.is_ours else "findings"
        self.panes = Panes(state.scene, self._conversation, self.chat.box, self.app.size.width, home)
        self.chart, self._budget = Chart(state.scene), BudgetBar(state.scene.view)
        self.player = Player(state, partial(self.panes.is_shown, "dag"))
        self.steering = Steering(state)
        self.sessions = Sessions(state, navigator)
        self.settings = Configuring(state, self.chat)
        self._reviewer = Reviewer(state, self._shows_review)
        self._watcher = Watcher(state, navigator)
        self._title, self._status = TitleBar(state), StatusBar(state, self.chat, self._watcher)
        self._navigator, self._chatting, self._followed = navigator, chatting, followed
        self._returns: list[_Return] = []
        self._matches: Matches | None = None
        state.after_poll.append(self._catch_up)

    def compose(self) -> ComposeResult:
        yield from (self._title, self._budget, self.panes, self.chart, self._status)

    def on_mount(self) -> None:
        self.set_focus(self.panes.named[self.panes.front])
        self.chat.start()
        if self._chatting:
            self.type()
        self._watcher.start(self._followed)
        self.state.change()
        self.call_after_refresh(self._reviewer.keep_current)
        self.set_interval(_POLL_SECONDS, self.state.poll)
        self.set_interval(_POLL_SECONDS, self._draw_bars)

    def on_unmount(self) -> None:
        self.state.playback.close()
        self.chat.close()
        self._watcher.close()

    def on_resize(self, event: events.Resize) -> None:
        self.set_class(event.size.height < _SHORT_BELOW, "short").set_class(event.size.height >= _TALL_FROM, "tall")
        self.panes.fit_width(event.size.width)

    def _shows_review(self) -> bool:
        return self.panes.is_shown("findings") or self.panes.is_shown("cost") or self.chart.shows_cost

    def _draw(self) -> None:
        state, session_kind = self.state, self.state.info.session_kind
        self.panes.draw(state.scene)
        self._budget.show(state.scene.view)
        length = state.playback.length(state.newest.step, state.newest.position)
        length = max(length, _LEAST_CHARTED) if session_kind.is_sent or session_kind.is_proxied else length
        self.chart.show(state.scene, state.newest.step, length)
        self._draw_bars()

    def _draw_bars(self) -> None:
        self._title.repaint()
        self._status.show(can_go_back=bool(self._returns) or self._is_zoomed)

    def _catch_up(self) -> None:
        """With what is too slow to draw at every change."""
        if self.is_active:
            self.chart.catch_up()
            self._title.add_up_cost()

    # Keys and messages.

    def on_descendant_focus(self) -> None:
        self._draw_bars()

    def action_perform(self, action: str, steers: bool) -> None:
        name, _, argument = action.partition(":")
        if steers and not self.state.info.session_kind.is_ours:
            self._attempt(partial(self.fork, action))
        else:
            self._attempt(partial(attrgetter(name)(self), *filter(None, [argument])))

    def _attempt(self, action: Callable[[], object]) -> None:
        try:
            action()
        except LcmError as error:
            self.state.tell(str(error), failed=True)
        self._draw_bars()

    def action_cycle(self, by: int) -> None:
        if not self.panes.has_tabs:
            self.focus_next() if by > 0 else self.focus_previous()
        elif name := self.panes.neighbour(by, from_outside=self.chart.has_focus, wraps=self._is_zoomed):
            self.show(name)
        else:
            self.set_focus(self.chart)

    def on_perform(self, message: Perform) -> None:
        self.action_perform(message.action, message.in_fork)

    def on_select(self, message: Select) -> None:
        self.state.remark = ""
        self.panes.follow_selection()
        self.state.select(message.selection, message.needle)
        if message.enter:
            self.show("detail")

    def on_seek(self, message: Seek) -> None:
        self.player.seek(message.step)

    def on_visit(self, message: Visit) -> None:
        moment, ledger = message.moment, self.state.ledger
        if moment.session in ("", ledger.id):
            self._remember(with_scene=True)
            self.state.visit(moment)
            self.panes.show("prompt")
        else:
            self.sessions.open_at(moment)

    def on_show_pane(self, message: ShowPane) -> None:
        self.show(message.name, message.focus)

    def on_trace_text(self, message: TraceText) -> None:
        self._follow(message.text)

    def on_traced(self, message: Traced) -> None:
        self.chart.underline(message.stretches)

    def on_open_session(self, message: OpenSession) -> None:
        ledgers = {id: catalog.find(self.state.ledger.store, id) for id in message.ids}
        self.state.playback.pause()
        if len(ledgers) == 1:
            self._navigator.open(ledgers[message.ids[0]])
        else:
            choices = Children([catalog.info(ledger) for ledger in ledgers.values()])
            self.state.ask(choices, lambda id: self._navigator.open(ledgers[id]))

    # Looking around.

    @property
    def _pane(self) -> Pane:
        return self.panes.named[self.panes.front]

    @property
    def _is_zoomed(self) -> bool:
        return self.has_class("zoomed") or self.has_class("zoomed-chart")

    def show(self, name: str, focus: bool = True) -> None:
        if self.has_class("zoomed-chart"):
            self.toggle_zoom()
        if name in TABS:
            self._returns = [each for each in self._returns if each.scene]
        elif name != self.panes.front and (focus or not self.panes.is_shown(name)):
            self._remember(with_scene=False)
        self.panes.show(name, focus=focus)

    def _remember(self, with_scene: bool) -> None:
        scene = self.state.scene if with_scene else None
        self._returns.append(_Return(self.panes.arrangement, scene, self.state.is_at_newest))

    def go(self) -> None:
        self.on_visit(Visit(self._pane.moment))

    def back(self) -> None:
        state, scene = self.state, self.state.scene
        if self.chat.has_focus:
            self._conversation.focus()
        elif self._is_zoomed:
            self.toggle_zoom()
        elif self._returns and not scene.range_start:
            panes, earlier, was_at_newest = self._returns.pop()
            state.remark = ""
            if earlier:
                state.go_to(None if was_at_newest else earlier.view.step)
                state.change(selection=earlier.selection, needle=earlier.needle)
            self.panes.restore(panes)
        elif scene.selection or scene.needle or scene.range_start:
            state.remark = ""
            state.change(selection=None, needle="", range_start=None)
        elif len(self.app.screen_stack) > 2:
            if self.chat.is_working:
                state.tell("The agent is working. Stop it with ctrl+c first, or press o to leave it running.")
            else:
                self.app.pop_screen()

    def search(self) -> None:
        from lcm_tui.ui.dialogs.search import Matches, PromptSearch, SearchDialog

        view = self.state.scene.view
        if self.panes.front == "prompt":
            self.state.ask(PromptSearch(view), self.post_message)
        else:
            self.state.ask(SearchDialog(view, self._matches or Matches()), self._show_hit)

    def next_hit(self, by: int = 1) -> None:
        if matches := self._matches:
            self._show_hit(matches._replace(chosen=(matches.chosen + by) % len(matches.positions)))
        else:
            self.search()

    def previous_hit(self) -> None:
        self.next_hit(-1)

    def _show_hit(self, matches: "Matches") -> None:
        self._matches = matches
        hit = matches.hit(self.state.scene.view, matches.chosen)
        self.state.select(hit.entry, hit.match)
        self.show("detail", focus=self.panes.has_tabs or self.panes.front not in ("chat", "dag"))
        self.state.remark = f"hit {matches.chosen + 1:,} of {len(matches.positions):,} · n next"

    def trace(self) -> None:
        from lcm_tui.ui.dialogs.search import TraceDialog

        self.state.ask(TraceDialog(self.state.scene.view, self.state.scene.needle), self._follow)

    def _follow(self, text: str) -> None:
        self.show("trace")
        self.panes.trace.follow(text)

    def rerun(self) -> None:
        """The first press shows the prompt, to mark rows in; the second asks what else to try."""
        if not (self.panes.front == "prompt" and self.state.scene.reply):
            ledger, moment = self.state.ledger, self._pane.to_rerun
            position = ledger.event(moment.step).position + 1 if moment.step else moment.position
            if not 0 < position <= self.state.newest.position or ledger.entry(position).origin != "agent":
                raise BadInput("Choose the reply or tool call to rerun first.")
            self.on_visit(Visit(Moment(position=position)))
            self.state.tell("To rerun it, press ! again. Before that, X leaves a row out and e edits one.")
        else:
            self.steering.rerun(self.state.scene.reply.position, self.panes.prompt.changes)

    def mark_step(self) -> None:
        scene = self.state.scene
        self.state.change(diff_from=None if scene.diff_from == scene.view.step else scene.view.step)
        self.show("diff")

    def toggle_brief(self) -> None:
        self._conversation.toggle_brief()

    def toggle_zoom(self) -> None:
        is_on = not self._is_zoomed
        self.set_class(is_on and self.chart.has_focus, "zoomed-chart")
        self.set_class(is_on and not self.chart.has_focus, "zoomed")
        self.panes.zoom(self.has_class("zoomed"))

    def toggle_cost(self) -> None:
        self.chart.shows_cost = not self.chart.shows_cost
        self.chart.repaint()

    def toggle_theme(self) -> None:
        self.app.theme = LIGHT.name if self.app.current_theme.dark else DARK.name

    def copy(self) -> None:
        def copied(text: str) -> None:
            self.app.copy_to_clipboard(sendable(text))
            self.state.tell(f"Copied {counted(len(text), 'character')}.")

        self.state.attempt("copying", self._pane.to_copy, copied)

    def help(self) -> None:
        self.app.push_screen(Help())

    def why(self) -> None:
        view = self.state.scene.view
        self.on_explain(Explain(self._pane.moment.position or view.position + bool(self.state.scene.reply)))

    def on_explain(self, message: Explain) -> None:
        self.show("why")
        self.panes.why.explain(message.position)

    def dismiss_correction(self) -> None:
        if not (correction := self._pane.correction):
            raise BadInput("Choose a likely correction first; 3 lists them.")
        self._reviewer.dismiss(correction)
        if self.panes.front == "why":
            self.back()

    # What acts on the selection, or on what a trace or an explanation has found.

    def pin(self) -> None:
        entry, text = self._pane.to_pin
        self.steering.pin(entry or self.panes.trace.source, text)

    def undo(self) -> None:
        if not self._reviewer.restore():
            self.steering.undo()

    def fork(self, then: str = "") -> None:
        self.sessions.fork(then, self._pane.to_pin[0])

    def fix(self) -> None:
        if not (self.panes.is_shown("why") and (found := self.panes.why.found)):
            raise BadInput("Ask why first: W on a message.")
        if not found.fix:
            raise BadInput("There is no line to offer for this. w adds a rule in your own words.")
        self.steering.offer(found.fix)

    # The chat box.

    def type(self) -> None:
        if self.chat.box:
            self.show("chat")
        self.chat.focus()

    def on_text_area_changed(self) -> None:
        self.chat.approvals.typed_at = time.monotonic()

    def on_chat_box_sent(self, message: "ChatBox.Sent") -> None:
        self.call_later(self.submit, message.text)

    def submit(self, text: str) -> None:
        """A message, or a command that never reaches the model. What fails goes back into the box."""
        from lcm_tui.ui.chat import command_in

        try:
            if found := command_in(text):
                self._run(*found)
            else:
                self.chat.send(text.strip())
        except LcmError as error:
            self.chat.give_back(text)
            self.state.tell(str(error), failed=True)

    def _run(self, command: "Command", argument: str) -> None:
        if argument and not command.value[0]:
            raise BadInput(f"{command.typed} takes nothing after it.")
        actions: dict[str, Callable[[], object]] = {
            "/compact": partial(self.steering.compact, argument),
            "/fork": self.fork,
            "/help": self.help,
            "/model": partial(self.settings.use_model, argument) if argument else self.settings.edit,
            "/pin": partial(self.steering.keep, argument.removeprefix("#")),
            "/plan": self.settings.toggle_plan,
            "/quit": self.app.exit,
            "/undo": self.steering.undo,
        }
        actions[command.typed]()
