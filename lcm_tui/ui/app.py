"""The app: its themes, its command palette, and what it opens first."""

import gc
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from multiprocessing import resource_tracker
from pathlib import Path

from textual import events
from textual.actions import ActionParseResult
from textual.app import App, SystemCommand
from textual.dom import DOMNode
from textual.screen import Screen
from textual.worker import WorkerFailed

from lcm_tui.agent.options import ChatOptions
from lcm_tui.core.errors import Busy, LcmError, NotFound, StoreError
from lcm_tui.core.strings import counted, displayable
from lcm_tui.engine.replay import Replay
from lcm_tui.engine.session import Session
from lcm_tui.hooks.receipts import untold
from lcm_tui.present.document import Moment
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger
from lcm_tui.ui.keys import KEYS
from lcm_tui.ui.look.lines import DARK, LIGHT
from lcm_tui.ui.process import explained
from lcm_tui.ui.scene import Perform, Selection, Visit
from lcm_tui.ui.screens.session import SessionScreen
from lcm_tui.ui.state import SessionState
from lcm_tui.ui.work import Failed, Guarded, tell


class Navigator:
    """Opens screens. Each goes on top of the last, and escape comes back."""

    def __init__(self, app: App[None], store: Store, options: ChatOptions) -> None:
        self.app = app
        self.store = store
        self.options = options
        self.unsent: dict[str, str] = {}
        """What was left in the chat box of a closed screen, by session."""

    def pick(self) -> None:
        from lcm_tui.ui.screens.picker import Picker

        self.app.push_screen(Picker(self))

    def open(self, ledger: Ledger, *, chatting: bool = False, selection: Selection | None = None) -> SessionState:
        """A session that is open already is returned to, so that one agent drives it."""
        stack = [screen for screen in self.app.screen_stack if isinstance(screen, SessionScreen)]
        for index, screen in enumerate(stack):
            if screen.state.ledger.id == ledger.id:
                if any(above.chat.is_working for above in stack[index + 1 :]):
                    tell(screen, "Going back there would close a session whose agent is working; stop it first.")
                else:
                    screen.pop_until_active()
                return screen.state
        screen = SessionScreen(self, ledger, replay=self._resumed(ledger), chatting=chatting, selection=selection)
        self.app.push_screen(screen)
        return screen.state

    def _resumed(self, ledger: Ledger) -> Replay | None:
        """None unless it is a replay whose source is still stored."""
        if (info := catalog.info(ledger)).relation != "replay":
            return None
        try:
            return Replay(catalog.find(self.store, info.parent or ""), Session(ledger))
        except NotFound:
            return None

    def play(self, replay: Replay) -> None:
        screen = SessionScreen(self, replay.session.ledger, replay=replay)
        self.app.push_screen(screen)
        screen.call_after_refresh(screen.player.play)

    def new_chat(self, window: int | None = None) -> None:
        from lcm_tui.agent.setup import open_chat

        self.open(
            open_chat(self.store, replace(self.options, window=window or self.options.window)).ledger, chatting=True
        )

    def follow(self, ledger: Ledger, path: Path, *, in_place: bool = False) -> SessionState:
        """`in_place` closes the screen that is on top."""
        screen = SessionScreen(self, ledger, followed=path)
        self.app.switch_screen(screen) if in_place else self.app.push_screen(screen)
        return screen.state


_REPEAT_SECONDS = 10
_HOOK_CHECK_SECONDS = 5
_STOPPING_SECONDS = 0.5


class LcmApp(Guarded, App[None]):
    TITLE = "lcm-tui"
    CSS_PATH = "app.tcss"
    ALLOW_SELECT = False

    def __init__(self, store: Store, options: ChatOptions, start: Callable[[Navigator], object]) -> None:
        super().__init__()
        self.navigator = Navigator(self, store, options)
        self.failure: LcmError | None = None
        """What closed the app, if it was a failure that one line explains."""
        self.faults: dict[str, BaseException] = {}
        """The unexpected errors that it outlived, by the line that said so."""
        self._quiet_until: dict[str, float] = {}
        self._start = start
        if os.name == "posix":
            # Any process that shares the work needs it, and it cannot start once Textual has taken over stderr.
            resource_tracker.ensure_running()
        self.register_theme(DARK)
        self.register_theme(LIGHT)
        self.theme = DARK.name

    def on_mount(self) -> None:
        self._start(self.navigator)
        self.call_later(self._tell_hook_faults)
        self.set_interval(_HOOK_CHECK_SECONDS, self._tell_hook_faults)

    def _tell_hook_faults(self) -> None:
        if found := untold(self.navigator.store.path):
            more = f" {counted(len(found) - 1, 'other session')} had such a failure too." if found[1:] else ""
            tell(self, found[0].text + more, failed=True)

    def _handle_exception(self, error: Exception) -> None:
        # What no `Guarded` caught. Textual has no public hook, and would close and print every local variable.
        self.on_failed(Failed(error.error if isinstance(error, WorkerFailed) else error))

    def on_failed(self, failed: Failed) -> None:
        cause, line = failed.error, explained(failed.error)
        if isinstance(cause, StoreError) or len(self.screen_stack) < 2:
            # A store can turn out damaged in any read, even while a pane is drawn.
            self.failure = self.failure or (cause if isinstance(cause, LcmError) else LcmError(line))
            self.exit()
            return
        self.set_timer(_STOPPING_SECONDS, partial(self._close_if_stopped, line))
        if not isinstance(cause, LcmError):
            self.faults.setdefault(line, cause)
        if time.monotonic() > self._quiet_until.get(line, 0):
            self._quiet_until[line] = time.monotonic() + _REPEAT_SECONDS
            tell(self, line, failed=True)

    def _close_if_stopped(self, line: str) -> None:
        """A screen that Textual has stopped would answer no key."""
        if self.is_running and any(screen.is_mounted and not screen.is_running for screen in self.screen_stack):
            self.failure = self.failure or LcmError(line)
            self.exit()

    async def run_action(
        self,
        action: "str | ActionParseResult",
        default_namespace: DOMNode | None = None,
        namespaces: Mapping[str, DOMNode] | None = None,
    ) -> bool:
        # A key that bubbles up from one screen is looked up in the next, which may have no widgets yet.
        if isinstance(default_namespace, Screen) and not default_namespace.is_mounted:
            return False
        return await super().run_action(action, default_namespace, namespaces)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Paste):
            # Input boxes draw pasted text as it is.
            event.text = displayable(event.text.replace("\r\n", "\n").replace("\r", "\n"))
        await super().on_event(event)

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        if not isinstance(screen, SessionScreen):
            yield SystemCommand("Quit", "ctrl+q", self.exit)
            return
        for key in KEYS:
            perform = partial(screen.state.post, Perform(key.action, key.steers))
            yield SystemCommand(key.title, key.shown.replace("[", r"\["), perform)


# The ways in from the command line. Each runs the app and returns when it closes.

_ALLOCATIONS_PER_COLLECTION = 5000
_THREAD_SWITCH_SECONDS = 0.0005
"""Drawing gives up the interpreter at each query; at the default 5 ms a busy thread would make keys lag."""


def pick(store: Store, options: ChatOptions) -> None:
    _run(store, options, Navigator.pick)


def chat(store: Store, options: ChatOptions, session: Session | None, prompt: str = "") -> None:
    from lcm_tui.agent.setup import open_chat

    with suppress(Busy):  # The screen says so, and shows the session read-only.
        session = open_chat(store, options, session)
    assert session
    ledger = session.ledger

    def start(navigator: Navigator) -> None:
        screen = navigator.open(ledger, chatting=True).screen
        if prompt.strip() and isinstance(screen, SessionScreen):
            screen.call_after_refresh(screen.submit, prompt)

    _run(store, options, start)


def inspect(
    store: Store, options: ChatOptions, ledger: Ledger, follow: Path | None = None, step: int | None = None
) -> None:
    def start(navigator: Navigator) -> None:
        state = navigator.follow(ledger, follow) if follow else navigator.open(ledger)
        if step:
            event = ledger.event(step)
            moment = Moment(position=event.position) if event.kind == "message" else Moment(step=step)
            state.screen.call_after_refresh(state.post, Visit(moment))

    _run(store, options, start)


def play(store: Store, options: ChatOptions, replay: Replay) -> None:
    _run(store, options, lambda navigator: navigator.play(replay))


def make_app(store: Store, options: ChatOptions, start: Callable[[Navigator], object]) -> LcmApp:
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    # A full collection takes several frames' time, so it skips the imported modules and comes less often.
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    return LcmApp(store, options, start)


def _run(store: Store, options: ChatOptions, start: Callable[[Navigator], object]) -> None:
    app = make_app(store, options, start)
    app.run()
    for session, text in app.navigator.unsent.items():
        print(f"Not sent in session {session}:\n{displayable(text)}", file=sys.stderr)
    for line, error in app.faults.items():
        details = "".join(traceback.format_exception(error)) if os.environ.get("LCM_DEBUG") else line
        print(displayable(details), file=sys.stderr)
    if app.failure:
        raise app.failure
    if app.return_code:
        sys.exit(app.return_code)
