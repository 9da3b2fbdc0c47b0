"""Moving in time: playing, stepping, and breakpoints. A replay is computed only as far as it has been played."""

import asyncio
import time
from collections.abc import Callable

from lcm_tui.core.errors import Interrupted, LcmError
from lcm_tui.engine.replay import Replay
from lcm_tui.store.processes import driving
from lcm_tui.ui.dialogs.base import Answers, Field, Form
from lcm_tui.ui.scene import COMPACTIONS
from lcm_tui.ui.state import SessionState
from lcm_tui.ui.work import in_thread, start_worker

SPEEDS = (1, 2, 4, 8, 16, 40, 100, 400)
_SHORTEST_FRAME = 0.12
_BATCH = 100
_FASTEST_WATCHED = 16
_DWELL_SECONDS = 0.6


class Player:
    def __init__(self, state: SessionState, shows_graph: Callable[[], bool]) -> None:
        self._shows_graph = shows_graph
        self.state = state
        self.playback = state.playback
        self._is_looping = False
        self._computing = asyncio.Lock()

    def toggle(self, step: bool = False) -> None:
        state = self.state
        if self.playback.breakpoints.paused:
            self.playback.breakpoints.resume(step=step)
            state.poll()
            if self.playback.has_more:
                self.play()
        elif self.playback.is_playing:
            self.playback.pause()
        else:
            if state.is_at_newest and not self.playback.has_more:
                state.go_to(1)
            self.play()

    def play(self) -> None:
        self.playback.pause()
        self.playback.is_playing = True
        if not self._is_looping:
            self._is_looping = True
            start_worker(self.state.screen, self._play, group="playback")

    async def _play(self) -> None:
        state, owed, last = self.state, 1.0, time.monotonic()
        try:
            while self.playback.is_playing and (self.playback.has_more or not state.is_at_newest):
                count, owed = int(owed), owed % 1
                wanted = state.scene.view.position + count
                if (missing := wanted - state.ledger.head().position) > 0 and self.playback.has_more:
                    await self._compute(missing)
                if self.playback.is_playing and count:
                    is_last = wanted >= state.ledger.head().position
                    step = state.ledger.head().step if is_last else state.ledger.entry(wanted).step
                    if await self._show_compaction_by(step):
                        last = time.monotonic()
                    if self.playback.is_playing:
                        state.go_to(None if is_last else step)
                await asyncio.sleep(
                    max(0.01, max(_SHORTEST_FRAME, (1 - owed) / self.playback.speed) - (time.monotonic() - last))
                )
                now = time.monotonic()
                owed, last = owed + min(now - last, max(0.5, 1.1 / self.playback.speed)) * self.playback.speed, now
        finally:
            self.playback.is_playing = self._is_looping = False

    async def _show_compaction_by(self, step: int) -> bool:
        """At a speed that the eye can follow, dwell on the span being summarized, and then on the new node."""
        state = self.state
        passed = state.ledger.find_events("compaction", first=state.scene.view.step + 1, last=step)
        if not passed or self.playback.speed > _FASTEST_WATCHED or not self._shows_graph():
            return False
        for at in (passed[0].step - 1, passed[0].step):
            if self.playback.is_playing:
                state.go_to(at)
                await asyncio.sleep(_DWELL_SECONDS)
        return True

    async def _compute(self, count: int) -> None:
        def advance(replay: Replay) -> None:
            with driving(replay.session.ledger):
                replay.advance(count)

        async with self._computing:
            try:
                if replay := self.playback.replay:
                    await in_thread(lambda: advance(replay))
            except LcmError as error:
                self.playback.pause()
                if not isinstance(error, Interrupted):
                    self.state.tell(str(error), failed=True)

    def _travel(self, arrived: Callable[[], int | None], batch: int) -> None:
        """Compute more of the replay until `arrived` names a step, then go there."""
        self.playback.pause()
        pauses = self.playback.pauses

        async def travel() -> None:
            while (step := arrived()) is None and self.playback.has_more and pauses == self.playback.pauses:
                self.state.go_to(None)
                await self._compute(batch)
            if pauses == self.playback.pauses:
                self.state.go_to(step)

        if (step := arrived()) is not None or not self.playback.has_more or self.playback.breakpoints.paused:
            self.state.go_to(step)
        else:
            start_worker(self.state.screen, travel)

    def seek(self, step: int) -> None:
        ledger = self.state.ledger
        distance = step - ledger.head().step
        self._travel(lambda: max(1, step) if step <= ledger.head().step else None, max(1, min(_BATCH, distance // 4)))

    def back(self) -> None:
        self.seek(self.state.scene.view.step - 1)

    def forward(self) -> None:
        self.seek(self.state.scene.view.step + 1)

    def first(self) -> None:
        self.seek(1)

    def last(self) -> None:
        self._travel(lambda: None, _BATCH)

    def previous_compaction(self) -> None:
        here = self.state.scene.view.step
        if earlier := [step for step in self.state.scene.overview.steps if step < here]:
            self.seek(earlier[-1])
        else:
            self.state.tell("There is no earlier compaction.")

    def next_compaction(self) -> None:
        here, ledger = self.state.scene.view.step, self.state.ledger

        def later() -> int | None:
            return min(
                (step for kind in COMPACTIONS for step in ledger.steps_of_kind(kind) if step > here), default=None
            )

        if later() is None and not self.playback.has_more:
            self.state.tell("There is no later compaction.")
        else:
            self._travel(later, 2)

    def faster(self) -> None:
        self.playback.speed = min((each for each in SPEEDS if each > self.playback.speed), default=SPEEDS[-1])

    def slower(self) -> None:
        self.playback.speed = max((each for each in SPEEDS if each < self.playback.speed), default=SPEEDS[0])

    def step_over(self) -> None:
        if self.playback.breakpoints.paused:
            self.toggle(step=True)
        else:
            self.state.tell("Nothing is paused. Press b to set a breakpoint.")

    def set_breakpoints(self) -> None:
        points = self.playback.breakpoints
        session_kind = self.state.info.session_kind
        may_run_elsewhere = session_kind.can_carry_on or session_kind.is_proxied
        if not (self.playback.has_more or may_run_elsewhere):
            self.state.tell("Breakpoints hold a live agent or a replay. Press L to replay this, or f to fork it.")
            return

        def accept(answers: Answers) -> bool:
            points.before_call, points.before_compaction = answers.ticks["call"], answers.ticks["compaction"]
            points.watches = [line for line in answers.texts["watches"].splitlines() if line.strip()]
            if may_run_elsewhere:
                points.share()
            return True

        was_playing = self.playback.is_playing
        self.playback.pause()
        hint = "Pause before this text leaves the prompt; one a line"
        fields = [
            Field("watches", "Watch", "\n".join(points.watches), hint, is_long=True),
            Field("call", "Pause", points.before_call, "before each model call"),
            Field("compaction", "Pause", points.before_compaction, "before each compaction"),
        ]
        self.state.screen.app.push_screen(
            Form("Breakpoints", fields, accept, "Set"), lambda _: self.play() if was_playing else None
        )
