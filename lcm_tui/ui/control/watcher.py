"""Follows a transcript that is still growing, and warns of what happens in any session that is."""

import threading
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from lcm_tui.analysis.outlook import agent_outlook
from lcm_tui.core.errors import LcmError
from lcm_tui.core.events import Event
from lcm_tui.core.strings import compact_number
from lcm_tui.engine.breakpoints import Breakpoints
from lcm_tui.store import catalog, originals
from lcm_tui.store.ledger import Ledger
from lcm_tui.transcripts import samples
from lcm_tui.ui import faults
from lcm_tui.ui.control.base import Controller
from lcm_tui.ui.look.lines import Line
from lcm_tui.ui.screens.stage import Stage
from lcm_tui.ui.work import Latest, tell

if TYPE_CHECKING:
    from lcm_tui.transcripts.importer import Follower

_ACTIVE_WITHIN_SECONDS = 600
_LOOK_SECONDS = 1.0
_TROUBLE_SECONDS = 1.0
"""A file that is being replaced is unreadable for a moment, which is not worth a warning."""


class Watcher(Controller):
    def __init__(self, screen: Stage) -> None:
        super().__init__(screen)
        self._follower: Follower | None = None
        self._thread: threading.Thread | None = None
        self._stop = threading.Event()
        self._failure = ""
        self._trouble_since: float | None = None
        self._is_current = False
        """Whether the file went on as this session, rather than as another branch, when it was last read."""
        self._seen = screen.newest
        self._warned_in_epoch = 0
        self._is_connected, self._next_look = False, 0.0
        self._branch: tuple[Ledger, Breakpoints] | None = None
        """Where the agent went on, and the breakpoints that hold it there until that can be shown."""
        self._losses = Latest(screen)
        screen.after_poll.append(self._look)

    @property
    def state(self) -> Line:
        """For the status line."""
        if problem := self._problem:
            return [(f"⚠ not following: {problem}", "warn")]
        if self._follower or self._is_connected:
            return [("◉ following", "good")]
        return [("the agent is not connected", "dim")] if self.screen.info.truth.is_proxied else []

    @property
    def _problem(self) -> str:
        return self._failure or (self._follower.problem if self._follower else "")

    def start(self, path: Path | None) -> None:
        """Without a path, the file that the session came from is followed as soon as it shows signs of life."""
        if path or self.screen.info.truth.is_imported:
            self._is_current = path is not None
            self._thread = threading.Thread(target=self._follow, args=[path], name="follower", daemon=True)
            self._thread.start()

    def close(self) -> None:
        self._stop.set()
        if self._branch:
            self._branch[1].close()
        if self._thread and not self.screen.app.is_running:
            self._thread.join(2)  # The store is about to be closed.

    def _follow(self, path: Path | None) -> None:
        try:
            if path := path or self._growing_file():
                from lcm_tui.transcripts.importer import Follower

                self._follower = Follower(self.screen.ledger.store, path)
                self._follower.run(self._stop, lambda session: self.screen.call_later(self._changed, session))
        except Exception as error:
            self._failure = faults.explained(error)

    def _growing_file(self) -> Path | None:
        # A sample's file is as new as the installation, but no agent writes to it.
        if (path := _file_of(self.screen.ledger)) is None or samples.is_sample(path):
            return None
        from lcm_tui.clients.sources.opening import stamp_of

        info, now = self.screen.info, time.time()
        is_recent = now - self.screen.newest.time < _ACTIVE_WITHIN_SECONDS
        since = now - _ACTIVE_WITHIN_SECONDS if is_recent else max(info.created, info.updated)
        while not self._stop.is_set():
            with suppress(LcmError):  # A file that is gone leaves a session that is simply over.
                if stamp_of(path).modified > since:
                    return path
            self._stop.wait(_LOOK_SECONDS)
        return None

    def _changed(self, session: str) -> None:
        screen, was_current = self.screen, self._is_current
        self._is_current = session == screen.ledger.id
        if self._is_current:
            screen.poll()
        elif was_current and screen.is_at_newest and screen.is_active and self._follower:
            self._stop.set()
            screen.navigator.follow(catalog.find(screen.ledger.store, session), self._follower.path, in_place=True)
            tell(screen, "The file was replaced, or its agent went back to an earlier turn. What was shown is kept.")
        else:
            screen.remark = f"the file now goes on as session {session}"

    def _look(self) -> None:
        screen, now = self.screen, time.monotonic()
        self._trouble_since = (self._trouble_since or now) if self._problem else None
        if self._trouble_since and now - self._trouble_since > _TROUBLE_SECONDS:
            self._trouble_since = float("inf")
            tell(screen, self._problem, failed=True, title="Following has stopped")
        if screen.info.truth.is_proxied and now > self._next_look:
            self._next_look = now + _LOOK_SECONDS
            self._find_agent()
        if self._branch and screen.is_active:
            self._show_branch(*self._branch)
        if screen.newest.step > self._seen.step and not screen.info.truth.is_replay:
            seen, self._seen = self._seen, screen.newest
            self._warn(screen.ledger.marks("compaction", "error", first=seen.step + 1, last=self._seen.step))
            if self._seen.position > seen.position:  # The person's own pin is no sign that the agent is at work.
                self._warn_if_near()

    def _find_agent(self) -> None:
        from lcm_tui.store.processes import running, running_branch

        screen, was_connected = self.screen, self._is_connected
        ledger, points = self._branch or (screen.ledger, screen.playback.breakpoints)
        self._is_connected = ledger.id in running(ledger.store)
        if was_connected and not self._is_connected and (branch := running_branch(ledger)):
            screen.remark = f"the agent now goes on as session {branch.id}"
            if points.is_set or (screen.is_at_newest and screen.is_active):
                self._branch, self._is_connected = (branch, Breakpoints(branch)), True
                with suppress(LcmError):  # Another lcm-tui may have been quicker.
                    points.hand_over(self._branch[1])
                if not screen.is_active:
                    tell(screen, "The agent went on in a branch, with your breakpoints. Go back to its session to see.")

    def _show_branch(self, branch: Ledger, points: Breakpoints) -> None:
        self._branch, self._is_connected = None, False
        self.screen.navigator.open(branch).playback.breakpoints = points
        tell(self.screen, "The agent went back to an earlier turn, so this is a branch. What was shown is kept.")

    def _warn(self, events: list[Event]) -> None:
        screen = self.screen
        for event in events:
            if event.kind == "error" and screen.info.truth.is_proxied:
                tell(screen, event.data.get("message", ""), failed=True)
            elif event.kind == "compaction" and event.data.get("trigger") != "manual":
                self._losses.run(event.step, partial(_lost, screen.ledger, event), partial(self._tell_loss, event))

    def _warn_if_near(self) -> None:
        screen = self.screen
        layout = screen.ledger.layout(screen.newest)
        if not layout.truth.is_ours and layout.step != self._warned_in_epoch:
            outlook = agent_outlook(layout.settings, screen.newest.meter.tokens, screen.scene.story.compactions)
            if outlook.is_near:
                self._warned_in_epoch = layout.step
                tell(screen, outlook.text, title="The agent will compact soon")

    def _tell_loss(self, event: Event, lost: list[str]) -> None:
        screen = self.screen
        screen.change(story=replace(screen.scene.story, lost={**screen.scene.story.lost, event.step: lost}))
        if lost or not screen.info.truth.is_ours:
            sizes = f"{compact_number(event.data['before'])} → {compact_number(event.data['after'])} tokens"
            tell(screen, screen.scene.story.loss_at(event)[0], failed=bool(lost), title=f"Compacted: {sizes}")


def _lost(ledger: Ledger, event: Event, _: object) -> list[str]:
    from lcm_tui.analysis.audit import lost_at

    return [instruction.text for instruction in lost_at(ledger, event.step)]


def _file_of(ledger: Ledger) -> Path | None:
    trunk = catalog.trunk(ledger)
    return next((path for path, id in originals.paths(ledger.store).items() if id == trunk.id), None)
