"""An open session: the step shown, the selection and what is going on. It knows no pane, and tells listeners."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Protocol, TypedDict, TypeVar, Unpack

from textual.screen import Screen

from lcm_tui.agent.options import ChatOptions
from lcm_tui.core.errors import Interrupted, LcmError, StoreError
from lcm_tui.core.events import Entry, SessionInfo
from lcm_tui.core.summaries import Summary
from lcm_tui.engine.breakpoints import Breakpoints, Pause
from lcm_tui.engine.compaction.draft import being_summarized
from lcm_tui.engine.prompt.view import Row, View, view_at
from lcm_tui.engine.replay import Replay
from lcm_tui.engine.search import finding
from lcm_tui.engine.session import Session
from lcm_tui.present.document import Moment
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger
from lcm_tui.ui.scene import COMPACTIONS, Overview, PaneMessage, Scene, Selection, ShowPane, TraceText
from lcm_tui.ui.work import in_thread, start_worker, tell

T = TypeVar("T")
_MOST_MESSAGES = 2000
_STEPS_PER_MESSAGE = 1.5


class Navigation(Protocol):
    """How one screen opens another. `Navigator` does it."""

    store: Store
    options: ChatOptions
    unsent: dict[str, str]

    def pick(self) -> None: ...

    def open(self, ledger: Ledger, *, chatting: bool = False, selection: Selection | None = None) -> "SessionState": ...

    def play(self, replay: Replay) -> None: ...

    def new_chat(self, window: int | None = None) -> None: ...

    def follow(self, ledger: Ledger, path: Path, *, in_place: bool = False) -> "SessionState": ...


class Playback:
    """Whether a screen is playing, how fast, and the replay that it computes on the way."""

    def __init__(self, ledger: Ledger, replay: Replay | None) -> None:
        self.replay = replay
        self.breakpoints = replay.driver.breakpoints if replay else Breakpoints(ledger)
        self.speed = 8
        """Messages a second."""
        self.is_playing = False
        self.pauses = 0
        """A seek that is still computing gives up when this changes."""

    @property
    def has_more(self) -> bool:
        return self.replay is not None and not self.replay.done

    def length(self, newest: int, position: int) -> int:
        """The steps that there will be, roughly, when the replay has ended."""
        return newest + round((self.replay.total - position) * _STEPS_PER_MESSAGE) if self.replay else newest

    def pause(self) -> None:
        self.is_playing = False
        self.pauses += 1

    def close(self) -> None:
        self.pause()
        self.breakpoints.close()
        if self.replay:
            self.replay.driver.interrupted.set()


class _SceneFields(TypedDict, total=False):
    view: View
    reply: Entry | None
    reviewing: str
    selection: Selection | None
    needle: str
    range_start: tuple[int, int] | None
    diff_from: int | None
    upcoming: View | None
    coming: tuple[tuple[int, int], ...]
    overview: Overview


class SessionState:
    def __init__(
        self, screen: Screen[None], ledger: Ledger, replay: Replay | None, selection: Selection | None
    ) -> None:
        """`screen` gets its messages, and owns its workers and timers."""
        self.screen = screen
        self.ledger = ledger
        self.info = catalog.info(ledger)
        view = view_at(ledger, None, _MOST_MESSAGES)
        self.newest = view.event
        self.scene = Scene(view, selection=_still_there(selection, view), overview=self._grown(Overview(), 1))
        self.playback = Playback(ledger, replay)
        self.pause: Pause | None = None
        self.doing: list[str] = []
        self.remark = ""
        self.why_lost = ""
        """Why nothing more can be saved, if the session or its store has gone."""
        self.after_change: list[Callable[[], object]] = []
        self.after_poll: list[Callable[[], object]] = []
        self._attempting = asyncio.Lock()
        self._is_poll_due = False

    @property
    def session(self) -> Session:
        """Every key that would change it comes through here, and so says when it no longer can."""
        if self.why_lost:
            raise StoreError(self.why_lost)
        return Session(self.ledger)

    @property
    def is_at_newest(self) -> bool:
        return self.scene.view.step >= self.newest.step

    def post(self, message: PaneMessage) -> None:
        self.screen.post_message(message)

    def tell(self, text: str, *, failed: bool = False, title: str = "") -> None:
        tell(self.screen, text, failed=failed, title=title)

    def ask(self, dialog: Screen[T | None], then: Callable[[T], object] = lambda _: None) -> None:
        """`then` gets the dialog's answer, unless it is cancelled."""

        def answered(answer: T | None) -> None:
            if answer is not None:
                then(answer)

        self.playback.pause()
        self.screen.app.clear_notifications()
        self.screen.app.push_screen(dialog, answered)

    def attempt(self, doing: str, work: Callable[[], T], done: Callable[[T], object]) -> None:
        """Run `work` in a thread, with `doing` in the status line. An expected failure becomes a toast.

        Attempts take turns, so that each sees what the key before it did.
        """

        async def run() -> None:
            try:
                async with self._attempting:
                    done(await in_thread(work))
            except Interrupted:
                pass
            except LcmError as error:
                self.tell(str(error), failed=True)
            finally:
                self.doing.remove(doing)

        self.doing.append(doing)
        start_worker(self.screen, run)

    def change(self, **fields: Unpack[_SceneFields]) -> None:
        self.scene = replace(self.scene, **fields)
        for listener in self.after_change:
            listener()

    def go_to(self, step: int | None) -> None:
        """None is the newest step. A screen that shows it keeps up as the session grows."""
        self._notice_growth()
        view = view_at(self.ledger, min(step or self.newest.step, self.newest.step), _MOST_MESSAGES)
        draft = self.pause.draft if self.pause else None
        upcoming = draft.preview() if draft and draft.basis.step == view.step else None
        following = self.ledger.entry(view.position + 1) if view.position < self.newest.position else None
        reply = following if following and (following.origin, following.step) == ("agent", view.step + 1) else None
        selection = reply if self.scene.selection == reply else _still_there(self.scene.selection, view)
        self.change(view=view, reply=reply, selection=selection, upcoming=upcoming, coming=self._coming(view, upcoming))

    def visit(self, moment: Moment) -> None:
        """For a reply that is the prompt that it was written for, and for any other message the first that held it."""
        entry = self.ledger.entry(moment.position) if moment.position else None
        self.playback.pause()
        self.go_to(moment.step or (entry.step - (entry.origin == "agent") if entry else self.scene.view.step))
        is_there = entry and (entry.position <= self.scene.view.position or entry == self.scene.reply)
        self.change(selection=entry if is_there else self.scene.reply, needle=moment.find)

    def _coming(self, view: View, upcoming: View | None) -> tuple[tuple[int, int], ...]:
        """The spans that are being summarized at a step, which in the past the next step tells."""
        if view.step >= self.newest.step and (span := being_summarized(self.ledger.id)):
            return (span,)
        if upcoming is None and (event := self.scene.overview.compaction_by(view.step + 1)) and event.step > view.step:
            after = [view.dag.get(id) for id in self.ledger.layout(event).summaries]
        else:
            after = upcoming.summaries if upcoming else []
        return tuple((summary.first, summary.last) for summary in after if summary.id not in view.layout.summaries)

    def select(self, selection: Selection, needle: str | None = None) -> None:
        """What does not exist yet at the step shown takes the screen to where it first does."""
        made = (
            self.ledger.summaries.step(selection.id)
            if isinstance(selection, Summary)
            else getattr(selection, "step", 0)
        )
        if made and made > self.scene.view.step and selection != self.scene.reply:
            self.playback.pause()
            self.go_to(made)
        self.change(selection=selection, needle=self.scene.needle if needle is None else needle)

    def poll_soon(self) -> None:
        if not self._is_poll_due:
            self._is_poll_due = True
            self.screen.set_timer(0.02, self.poll)

    def poll(self) -> None:
        """Take in what the agent, a follower or another process has written."""
        self._is_poll_due = False
        if self.why_lost:
            return
        try:
            self.ledger.store.check_file()
            keeps_up, pause = self.is_at_newest, self.playback.breakpoints.paused
            if pause is not self.pause:
                self.pause = pause
                self._show_pause()
            elif self._notice_growth():
                self.go_to(None) if keeps_up else self.change()
            elif keeps_up and (coming := self._coming(self.scene.view, self.scene.upcoming)) != self.scene.coming:
                self.change(coming=coming)
        except LcmError as error:
            self.why_lost = str(error)
            self.tell(self.why_lost, failed=True)
            return
        for listener in self.after_poll:
            listener()

    def _notice_growth(self) -> bool:
        if (head := self.ledger.head()).step == self.newest.step:
            return False
        first, self.newest, self.info = self.newest.step + 1, head, catalog.info(self.ledger)
        self.scene = replace(self.scene, overview=self._grown(self.scene.overview, first))
        finding.keep_up(self.ledger)
        return True

    def _grown(self, known: Overview, first: int) -> Overview:
        """With what has happened from a step on. It is the same object if nothing has."""
        children: dict[int, list[SessionInfo]] = {}
        for child in catalog.children(self.ledger):
            if child.is_part and child.relation != "map" and 0 < child.parent_step <= self.newest.step:
                children.setdefault(self.ledger.event(child.parent_step).position or 1, []).append(child)
        new = self.ledger.find_events(*COMPACTIONS, "undo", first=first, last=self.newest.step)
        if not new and children == known.children:
            return known
        compactions = [*known.compactions, *(event for event in new if event.kind != "undo")]
        undone = known.undone | {event.data["undone"] for event in new if event.kind == "undo"}
        return replace(known, compactions=compactions, undone=undone, children=children)

    def _show_pause(self) -> None:
        self.go_to(None)
        if self.pause and self.pause.watched:
            self.post(TraceText(self.pause.watched))
        elif self.pause and self.pause.draft:
            self.post(ShowPane("diff", focus=False))


def _still_there(selection: Selection | None, view: View) -> Selection | None:
    if isinstance(selection, Entry):
        return selection if selection.position <= view.position else None
    if isinstance(selection, Row):
        return next((row for row in view.rows if row.id == selection.id), None)
    return selection if selection and selection in view.path(selection.first) else None
