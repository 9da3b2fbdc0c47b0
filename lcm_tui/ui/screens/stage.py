"""The part of a session's screen that controllers act on: the Scene, and the panes that draw it."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypedDict, Unpack

from textual.screen import Screen

from lcm_tui.agent.options import ChatOptions
from lcm_tui.core.errors import LcmError
from lcm_tui.core.events import Entry, SessionInfo
from lcm_tui.core.summaries import Summary
from lcm_tui.engine.breakpoints import Pause
from lcm_tui.engine.compaction.draft import being_summarized
from lcm_tui.engine.prompt.view import Row, View, view_at
from lcm_tui.engine.replay import Replay
from lcm_tui.engine.search import finding
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger
from lcm_tui.ui.scene import COMPACTIONS, Playback, Scene, Selection, Story
from lcm_tui.ui.screens.panes import Panes
from lcm_tui.ui.timeline import Timeline
from lcm_tui.ui.work import tell

if TYPE_CHECKING:
    from lcm_tui.ui.chat import ChatBox

_MOST_MESSAGES = 2000


class Navigation(Protocol):
    """How one screen opens another. `Navigator` does it."""

    store: Store
    options: ChatOptions
    unsent: dict[str, str]

    def pick(self) -> None: ...

    def open(self, ledger: Ledger, *, chatting: bool = False, selection: Selection | None = None) -> "Stage": ...

    def play(self, replay: Replay) -> None: ...

    def demo(self, ledger: Ledger) -> None: ...

    def new_chat(self, window: int | None = None) -> None: ...

    def follow(self, ledger: Ledger, path: Path, *, in_place: bool = False) -> "Stage": ...


class _SceneFields(TypedDict, total=False):
    view: View
    selection: Selection | None
    needle: str
    range_start: tuple[int, int] | None
    diff_from: int | None
    upcoming: View | None
    coming: tuple[tuple[int, int], ...]
    story: Story


class Stage(Screen[None]):
    def __init__(
        self, navigator: Navigation, ledger: Ledger, replay: Replay | None, selection: Selection | None
    ) -> None:
        super().__init__()
        self.navigator = navigator
        self.ledger = ledger
        self.info = catalog.info(ledger)
        view = view_at(ledger, None, _MOST_MESSAGES)
        self.scene = Scene(view, _still_there(selection, view), story=Story(ledger.marks(*COMPACTIONS, last=view.step)))
        self.newest = view.event
        self.playback = Playback(ledger, replay)
        self.pause: Pause | None = None
        self.doing: list[str] = []
        self.attempting = asyncio.Lock()
        self.remark = ""
        self.chat_box = _chat_box(self.info)
        home = "prompt" if self.info.truth.is_ours else "findings"
        self.panes = Panes(self.scene, self.chat_box, self.app.size.width, home)
        self.chart = Timeline(self.scene)
        self.after_change: list[Callable[[], object]] = []
        self.after_poll: list[Callable[[], object]] = []
        self.pressed_at = 0.0
        """When the last key came."""
        self._is_poll_due = False
        self.why_lost = ""

    @property
    def is_lost(self) -> bool:
        """Whether the session or its store has gone, so that nothing more can be saved."""
        return bool(self.why_lost)

    @property
    def is_at_newest(self) -> bool:
        return self.scene.view.step >= self.newest.step

    @property
    def is_zoomed(self) -> bool:
        return self.has_class("zoomed") or self.has_class("zoomed-chart")

    def on_key(self) -> None:
        self.pressed_at = time.monotonic()

    def change(self, **fields: Unpack[_SceneFields]) -> None:
        self.scene = replace(self.scene, **fields)
        self.panes.draw(self.scene)
        for listener in self.after_change:
            listener()

    def go_to(self, step: int | None) -> None:
        """None is the newest step. A screen that shows it keeps up as the session grows."""
        self._notice_growth()
        view = view_at(self.ledger, min(step or self.newest.step, self.newest.step), _MOST_MESSAGES)
        draft = self.pause.draft if self.pause else None
        upcoming = draft.preview() if draft and draft.basis.step == view.step else None
        coming = self._coming(view, upcoming)
        self.change(view=view, selection=_still_there(self.scene.selection, view), upcoming=upcoming, coming=coming)

    def _coming(self, view: View, upcoming: View | None) -> tuple[tuple[int, int], ...]:
        """The spans that are being summarized at a step, which in the past the next step tells."""
        if view.step >= self.newest.step and (span := being_summarized(self.ledger.id)):
            return (span,)
        if upcoming is None and (event := self.scene.story.compaction_by(view.step + 1)) and event.step > view.step:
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
        if made and made > self.scene.view.step:
            self.playback.pause()
            self.go_to(made)
        self.change(selection=selection, needle=self.scene.needle if needle is None else needle)

    def trace(self, text: str | None) -> None:
        if text and text.strip():
            self.panes.show("trace")
            self.panes.trace.follow(text)

    def poll_soon(self) -> None:
        if not self._is_poll_due:
            self._is_poll_due = True
            self.set_timer(0.02, self.poll)

    def poll(self) -> None:
        """Take in what the agent, a follower or another process has written."""
        self._is_poll_due = False
        if self.is_lost:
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
            tell(self, self.why_lost, failed=True)
            return
        for listener in self.after_poll:
            listener()

    def _notice_growth(self) -> bool:
        if (head := self.ledger.head()).step == self.newest.step:
            return False
        if new := self.ledger.marks(*COMPACTIONS, first=self.newest.step + 1, last=head.step):
            story = self.scene.story
            self.scene = replace(self.scene, story=replace(story, compactions=[*story.compactions, *new]))
        self.newest, self.info = head, catalog.info(self.ledger)
        self.find_children()
        finding.keep_up(self.ledger)
        return True

    def find_children(self) -> None:
        found: dict[int, list[SessionInfo]] = {}
        for child in catalog.children(self.ledger):
            if child.is_part and child.relation != "map" and 0 < child.parent_step <= self.newest.step:
                found.setdefault(self.ledger.event(child.parent_step).position or 1, []).append(child)
        self.panes.conversation.children_at = found

    def _show_pause(self) -> None:
        self.go_to(None)
        if pause := self.pause:
            if (box := self.chat_box) and self.focused is box and not box.text:
                self.set_focus(self.panes.conversation)
            if pause.watched:
                self.trace(pause.watched)
            elif pause.draft:
                self.panes.show("diff", focus=self.panes.has_tabs)


def _chat_box(info: SessionInfo) -> "ChatBox | None":
    if not info.truth.can_carry_on or info.is_part:
        return None
    from lcm_tui.ui.chat import ChatBox

    return ChatBox()


def _still_there(selection: Selection | None, view: View) -> Selection | None:
    if isinstance(selection, Entry):
        return selection if selection.position <= view.position else None
    if isinstance(selection, Row):
        return next((row for row in view.rows if row.id == selection.id), None)
    return selection if selection and selection in view.path(selection.first) else None
