"""Keeping up with a session that grows: following its file, warning of what happens, and reviewing it again."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from lcm_tui.analysis.outlook import agent_outlook
from lcm_tui.core.errors import LcmError
from lcm_tui.core.events import Event
from lcm_tui.core.progress import Progress
from lcm_tui.core.strings import compact_number
from lcm_tui.engine.breakpoints import Breakpoints
from lcm_tui.engine.words import undoable_edit
from lcm_tui.store import catalog, corrections, originals
from lcm_tui.store.ledger import Ledger
from lcm_tui.transcripts import samples
from lcm_tui.ui.look.lines import Line
from lcm_tui.ui.process import explained, in_process
from lcm_tui.ui.scene import Overview
from lcm_tui.ui.state import Navigation, SessionState
from lcm_tui.ui.work import Latest

if TYPE_CHECKING:
    from lcm_tui.analysis.findings.review import Review
    from lcm_tui.analysis.why.explanation import Explanation
    from lcm_tui.transcripts.importer import Follower

_ACTIVE_WITHIN_SECONDS = 600
_LOOK_SECONDS = 1.0
_TROUBLE_SECONDS = 1.0
"""A file that is being replaced is unreadable for a moment, which is not worth a warning."""


class Watcher:
    def __init__(self, state: SessionState, navigator: Navigation) -> None:
        self._navigator = navigator
        self.state = state
        self._follower: Follower | None = None
        self._thread: threading.Thread | None = None
        self._stop = threading.Event()
        self._failure = ""
        self._trouble_since: float | None = None
        self._is_current = False
        """Whether the file went on as this session, rather than as another branch, when it was last read."""
        self._seen = state.newest
        self._warned_in_epoch = 0
        self._is_connected, self._next_look = False, 0.0
        self._branch: tuple[Ledger, Breakpoints] | None = None
        """Where the agent went on, and the breakpoints that hold it there until that can be shown."""
        self._losses = Latest(state.screen)
        state.after_poll.append(self._look)

    @property
    def status(self) -> Line:
        """For the status line."""
        if problem := self._problem:
            return [(f"⚠ not following: {problem}", "warn")]
        if self._follower or self._is_connected:
            return [("◉ following", "good")]
        return [("the agent is not connected", "dim")] if self.state.info.session_kind.is_proxied else []

    @property
    def _problem(self) -> str:
        return self._failure or (self._follower.problem if self._follower else "")

    def start(self, path: Path | None) -> None:
        """Without a path, the file that the session came from is followed as soon as it shows signs of life."""
        if path or self.state.info.session_kind.is_imported:
            self._is_current = path is not None
            self._thread = threading.Thread(target=self._follow, args=[path], name="follower", daemon=True)
            self._thread.start()

    def close(self) -> None:
        self._stop.set()
        if self._branch:
            self._branch[1].close()
        if self._thread and not self.state.screen.app.is_running:
            self._thread.join(2)  # The store is about to be closed.

    def _follow(self, path: Path | None) -> None:
        try:
            if path := path or self._growing_file():
                from lcm_tui.transcripts.importer import Follower

                self._follower = Follower(self.state.ledger.store, path)
                self._follower.run(self._stop, lambda session: self.state.screen.call_later(self._changed, session))
        except Exception as error:
            self._failure = explained(error)

    def _growing_file(self) -> Path | None:
        # A sample's file is as new as the installation, but no agent writes to it.
        if (path := _file_of(self.state.ledger)) is None or samples.is_sample(path):
            return None
        from lcm_tui.clients.sources.opening import stamp_of

        info, now = self.state.info, time.time()
        is_recent = now - self.state.newest.time < _ACTIVE_WITHIN_SECONDS
        since = now - _ACTIVE_WITHIN_SECONDS if is_recent else max(info.created, info.updated)
        while not self._stop.is_set():
            with suppress(LcmError):  # A file that is gone leaves a session that is simply over.
                if stamp_of(path).modified > since:
                    return path
            self._stop.wait(_LOOK_SECONDS)
        return None

    def _changed(self, session: str) -> None:
        state, was_current = self.state, self._is_current
        self._is_current = session == state.ledger.id
        if self._is_current:
            state.poll()
        elif was_current and state.is_at_newest and state.screen.is_active and self._follower:
            self._stop.set()
            self._navigator.follow(catalog.find(state.ledger.store, session), self._follower.path, in_place=True)
            state.tell("The file was replaced, or its agent went back to an earlier turn. What was shown is kept.")
        else:
            state.remark = f"the file now goes on as session {session}"

    def _look(self) -> None:
        state, now = self.state, time.monotonic()
        self._trouble_since = (self._trouble_since or now) if self._problem else None
        if self._trouble_since and now - self._trouble_since > _TROUBLE_SECONDS:
            self._trouble_since = float("inf")
            state.tell(self._problem, failed=True, title="Following has stopped")
        if state.info.session_kind.is_proxied and now > self._next_look:
            self._next_look = now + _LOOK_SECONDS
            self._find_agent()
        if self._branch and state.screen.is_active:
            self._show_branch(*self._branch)
        if state.newest.step > self._seen.step and not state.info.session_kind.is_replay:
            seen, self._seen = self._seen, state.newest
            self._warn(state.ledger.find_events("compaction", "error", first=seen.step + 1, last=self._seen.step))
            if self._seen.position > seen.position:  # The person's own pin is no sign that the agent is at work.
                self._warn_if_near()

    def _find_agent(self) -> None:
        from lcm_tui.store.processes import running, running_branch

        state, was_connected = self.state, self._is_connected
        ledger, points = self._branch or (state.ledger, state.playback.breakpoints)
        self._is_connected = ledger.id in running(ledger.store)
        if was_connected and not self._is_connected and (branch := running_branch(ledger)):
            state.remark = f"the agent now goes on as session {branch.id}"
            if points.is_set or (state.is_at_newest and state.screen.is_active):
                self._branch, self._is_connected = (branch, Breakpoints(branch)), True
                with suppress(LcmError):  # Another lcm-tui may have been quicker.
                    points.hand_over(self._branch[1])
                if not state.screen.is_active:
                    state.tell("The agent went on in a branch, with your breakpoints. Go back to its session to see.")

    def _show_branch(self, branch: Ledger, points: Breakpoints) -> None:
        self._branch, self._is_connected = None, False
        self._navigator.open(branch).playback.breakpoints = points
        self.state.tell("The agent went back to an earlier turn, so this is a branch. What was shown is kept.")

    def _warn(self, events: list[Event]) -> None:
        state = self.state
        for event in events:
            if event.kind == "error" and state.info.session_kind.is_proxied:
                state.tell(event.data.get("message", ""), failed=True)
            elif event.kind == "compaction" and event.data.get("trigger") != "manual":
                self._losses.run(event.step, partial(_lost, state.ledger, event), partial(self._tell_loss, event))

    def _warn_if_near(self) -> None:
        state = self.state
        layout = state.ledger.layout(state.newest)
        if not layout.session_kind.is_ours and layout.step != self._warned_in_epoch:
            outlook = agent_outlook(layout.settings, state.newest.meter.tokens, state.scene.overview.compactions)
            if outlook.is_near:
                self._warned_in_epoch = layout.step
                state.tell(outlook.text, title="The agent will compact soon")

    def _tell_loss(self, event: Event, lost: list[str]) -> None:
        state = self.state
        state.change(overview=replace(state.scene.overview, lost={**state.scene.overview.lost, event.step: lost}))
        if lost or not state.info.session_kind.is_ours:
            sizes = f"{compact_number(event.data['before'])} → {compact_number(event.data['after'])} tokens"
            state.tell(state.scene.overview.loss_at(event)[0], failed=bool(lost), title=f"Compacted: {sizes}")


def _lost(ledger: Ledger, event: Event, _: object) -> list[str]:
    from lcm_tui.analysis.audit import lost_at

    return [instruction.text for instruction in lost_at(ledger, event.step)]


def _file_of(ledger: Ledger) -> Path | None:
    trunk = catalog.trunk(ledger)
    return next((path for path, id in originals.paths(ledger.store).items() if id == trunk.id), None)


# The review reads the whole session, so it runs in the background, and not too often.

_REVIEWED_UNASKED = 20_000
"""Messages. A longer session is reviewed once its findings or costs are looked at."""
_LEAST_REST_SECONDS = 2.0
_LULL_SECONDS, _LONGEST_WAIT_FOR_LULL = 1.5, 30
"""A review would delay the lines that an agent is writing, so it waits for a pause in them."""
_REST_PER_SECOND_OF_WORK = 10
_LEAST_FOR_A_PROCESS = 2000
"""Messages. Fewer are reviewed in less time than a process takes to start."""


class Reviewer:
    def __init__(self, state: SessionState, is_looked_at: Callable[[], bool]) -> None:
        self.state, self._is_looked_at = state, is_looked_at
        self._job = Latest(state.screen, self._show_progress, lambda failure: state.change(reviewing=failure))
        self._tracing = Latest(state.screen)
        self._found: Sequence[Explanation] = ()
        self._dismissed: list[tuple[str, object]] = []
        """Each one's key, and what an undo would have taken back before it."""
        self._due = 0.0
        self._grown = (0, 0.0)
        """The newest step, and when it came."""
        state.after_poll.append(self.keep_current)

    def keep_current(self) -> None:
        state, now = self.state, time.monotonic()
        newest, overview = state.newest, state.scene.overview
        is_wanted = self._is_looked_at() or (newest.position <= _REVIEWED_UNASKED and not state.playback.is_playing)
        if newest.step != self._grown[0]:
            self._grown = (newest.step, now)
        is_lull = now - self._grown[1] > _LULL_SECONDS
        due = self._due if is_lull or overview.review is None else self._due + _LONGEST_WAIT_FOR_LULL
        if is_wanted and state.screen.is_active and overview.reviewed_step < newest.step and now >= due:
            self._due = float("inf")
            self._job.run(
                newest.step, partial(_reviewed, state.ledger, overview, newest.step), partial(self._take, now)
            )

    def _show_progress(self, count: int, total: int) -> None:
        if self.state.scene.overview.review is None and self._is_looked_at():
            self.state.change(reviewing=f"Reading the session… {count / max(1, total):.0%}")

    def _take(self, began: float, reviewed: Overview) -> None:
        now, known = time.monotonic(), self.state.scene.overview
        self._due = now + max(_LEAST_REST_SECONDS, (now - began) * _REST_PER_SECOND_OF_WORK)
        meanwhile = replace(reviewed, compactions=known.compactions, undone=known.undone, children=known.children)
        self.state.change(overview=replace(meanwhile, lost={**known.lost, **reviewed.lost}))
        self._show_corrections(reviewed.corrections)
        if review := reviewed.review:
            self._tracing.run(
                reviewed.reviewed_step, partial(_corrections, self.state.ledger, review), self._show_corrections
            )

    def _show_corrections(self, found: "Sequence[Explanation]") -> None:
        self._found = found
        dismissed = {key for key, _ in self._dismissed}
        kept = [each for each in found if each.key not in dismissed]
        self.state.change(overview=replace(self.state.scene.overview, corrections=kept))

    def dismiss(self, correction: "Explanation") -> None:
        from lcm_tui.analysis.why import answers

        def dismissed(_: None) -> None:
            self._dismissed.append((correction.key, _undoable(self.state.ledger)))
            self._show_corrections(self._found)
            self.state.tell(f"#{correction.message} is no longer taken for a correction. u takes that back.")

        self.state.attempt("dismissing", partial(answers.dismiss, self.state.ledger, correction), dismissed)

    def restore(self) -> bool:
        """Take back the last dismissal, unless there is a newer change to take back."""

        def restored(_: None) -> None:
            self._show_corrections(self._found)
            self.state.tell("The correction is listed again.")

        if not self._dismissed or self._dismissed[-1][1] != _undoable(self.state.ledger):
            return False
        key, _ = self._dismissed.pop()
        self.state.attempt("restoring", partial(corrections.restore, self.state.session.store, key), restored)
        return True


def _undoable(ledger: Ledger) -> object:
    return ledger.layout(ledger.head()).undo_step, undoable_edit(ledger)


def _corrections(ledger: Ledger, review: "Review", progress: Progress) -> "list[Explanation]":
    """Whether a wish was said before takes the project's other sessions, however short this one is."""
    from lcm_tui.analysis.why.answers import corrections_in

    if review.remarks.needs_other_sessions:
        return in_process(partial(corrections_in, remarks=review.remarks), ledger, progress)
    return corrections_in(ledger, remarks=review.remarks) if review.remarks.corrections else []


def _reviewed(ledger: Ledger, overview: Overview, step: int, progress: Progress) -> Overview:
    from lcm_tui.analysis.findings.review import review
    from lcm_tui.present.findings import SHOWN, headlines

    is_short = ledger.head().position < _LEAST_FOR_A_PROCESS
    found = review(ledger, progress) if is_short else in_process(review, ledger, progress)
    lost: dict[int, list[str]] = {event.step: [] for event in overview.compactions if event.kind == "compaction"}
    for each in found.findings:
        if each.kind == "lost_words":
            lost.setdefault(each.step, []).append(each.subject)
    known, dismissed = overview.correction_at, corrections.dismissed(ledger.store)
    likely = [known.get(each.message, each) for each in found.remarks.corrections if each.key not in dismissed]
    worst = headlines(found.findings)[:SHOWN]
    return replace(overview, review=found, reviewed_step=step, corrections=likely, headlines=worst, lost=lost)
