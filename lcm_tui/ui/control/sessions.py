"""Ways from one session to another, and out of the app."""

import re
from collections.abc import Callable
from dataclasses import replace

from lcm_tui.core.settings import MIN_WINDOW
from lcm_tui.engine import steering
from lcm_tui.engine.compaction.strategies import STRATEGIES, strategy_named
from lcm_tui.engine.replay import Replay
from lcm_tui.store import catalog
from lcm_tui.store.ledger import Ledger
from lcm_tui.ui.control.base import Controller
from lcm_tui.ui.control.steering import FORKED_TO_STEER
from lcm_tui.ui.screens.stage import Stage
from lcm_tui.ui.work import tell

_REPLAY_WINDOW = 32_000


class Sessions(Controller):
    def fork(self, then: Callable[[Stage], object] | None = None) -> None:
        """`then` is done in the fork, in place of chatting."""
        screen = self.screen
        screen.playback.pause()

        def opened(ledger: Ledger) -> None:
            scene, trace = screen.scene, screen.panes.trace
            selection = (trace.source if trace.has_focus else None) or scene.selection
            fork = screen.navigator.open(ledger, chatting=not then, selection=selection)
            if then:
                fork.scene = replace(fork.scene, range_start=scene.range_start)
                fork.remark = FORKED_TO_STEER
                fork.call_after_refresh(then, fork)
            else:
                said = "The original is unchanged. Type a message; F4 changes the model or the window."
                tell(screen, said, title=f"Forked at step {scene.view.step}")

        self.attempt("forking", lambda: steering.fork(screen.ledger, screen.scene.view.step).ledger, opened)

    def _source(self) -> Ledger:
        """A replay may be unfinished, so what it replays is used instead."""
        info, ledger = self.screen.info, self.screen.ledger
        return catalog.find(ledger.store, info.parent) if self.screen.playback.replay and info.parent else ledger

    def _suggested_window(self) -> str:
        window = self.session.settings.window
        smaller = max(MIN_WINDOW, min(_REPLAY_WINDOW, window * 2 // 3))
        return str(smaller if self.screen.info.truth.is_imported else window)

    def replay(self) -> None:
        from lcm_tui.ui.dialogs.base import Answers, Field, Form, token_count

        def start(answers: Answers) -> Replay:
            return Replay.start(
                self._source(), window=token_count(answers.texts["window"]), strategy=answers.texts["strategy"]
            )

        self.screen.playback.pause()
        fields = [
            Field("window", "Window", self._suggested_window(), "tokens, such as 32k"),
            Field("strategy", "Strategy", "lcm", choices=list(STRATEGIES)),
        ]
        about = "Feeds the same messages through this engine, as a new session. No model is called."
        self.screen.app.push_screen(
            Form("Replay", fields, start, "Play", about),
            lambda replay: self.screen.navigator.play(replay) if replay else None,
        )

    def compare(self) -> None:
        from lcm_tui.ui.dialogs.base import Answers, Field, Form, token_count
        from lcm_tui.ui.screens.compare import CompareScreen

        def chosen(answers: Answers) -> tuple[list[str], list[int]]:
            names = re.findall(r"[^\s,]+", answers.texts["strategies"])
            for name in names:
                strategy_named(name)
            return names, [token_count(text) for text in answers.texts["windows"].split()]

        def start(choice: tuple[list[str], list[int]] | None) -> None:
            if choice:
                self.screen.app.push_screen(CompareScreen(self.screen.navigator, self._source(), *choice))

        self.screen.playback.pause()
        fields = [
            Field("windows", "Windows", self._suggested_window(), "one or more, such as 16k 32k"),
            Field("strategies", "Strategies", " ".join(STRATEGIES)),
        ]
        about = "Replays this session under each, side by side. No model is called."
        self.screen.app.push_screen(Form("Compare", fields, chosen, "Compare", about), start)

    def pick(self) -> None:
        self.screen.playback.pause()
        self.screen.navigator.pick()

    def quit(self) -> None:
        self.screen.app.exit()
