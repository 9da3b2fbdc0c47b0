"""Changing a session's settings, and the app's theme."""

import re
from collections.abc import Callable
from typing import Unpack

from lcm_tui.agent.options import SMALL_WINDOW
from lcm_tui.core.errors import BadInput
from lcm_tui.core.settings import OFFLINE, SettingChanges, settings_among
from lcm_tui.core.strings import compact_number
from lcm_tui.engine.compaction.strategies import STRATEGIES
from lcm_tui.store.processes import driving
from lcm_tui.ui.control.base import Controller
from lcm_tui.ui.control.chat import Chat
from lcm_tui.ui.look.lines import DARK, LIGHT
from lcm_tui.ui.screens.stage import Stage
from lcm_tui.ui.work import tell

_FIXED = "A transcript's settings are as it was recorded. L replays it with others, and f forks it."


class Settings(Controller):
    def __init__(self, screen: Stage, chat: Chat) -> None:
        super().__init__(screen)
        self._chat = chat

    def edit(self) -> None:
        from lcm_tui.ui.dialogs.base import Answers, Field, Form, token_count

        screen, settings = self.screen, self.session.settings
        if screen.info.truth.is_imported:
            tell(screen, _FIXED)
            return
        screen.playback.pause()
        fields = [
            Field("window", "Window", str(settings.window), "tokens, such as 32k"),
            Field("threshold", "Compact at %", f"{settings.threshold * 100:g}", "of the room under the limit"),
            Field("model", "Model", settings.model, "the default"),
            Field("summarizer", "Summarizer", settings.summarizer, "offline, or a model id"),
            Field("strategy", "Strategy", settings.strategy, choices=list(STRATEGIES)),
            Field("words", "Your words", settings.words, "keep what you typed, word for word"),
            Field("names", "Name index", settings.names, "list files and names from compacted history"),
            Field("system", "System prompt", settings.system, is_long=True),
        ]

        def accept(answers: Answers) -> bool:
            parsers: dict[str, Callable[[str], object]] = {
                "window": token_count,
                "threshold": _share,
                "model": str.strip,
                "summarizer": lambda text: text.strip() or OFFLINE,
            }
            shown = {field.name: field.value for field in fields}
            chosen = {name: parsers.get(name, str)(text) for name, text in answers.texts.items() if text != shown[name]}
            chosen |= {name: tick for name, tick in answers.ticks.items() if tick != shown[name]}
            return self._configure(**settings_among(chosen))

        about = f"With a window of {compact_number(SMALL_WINDOW)}, a chat reaches its first compaction within minutes."
        screen.app.push_screen(
            Form("Settings", fields, accept, "Save", about), lambda changed: screen.go_to(None) if changed else None
        )

    def small_window(self) -> None:
        self._change(f"The window is now {SMALL_WINDOW:,} tokens.", window=SMALL_WINDOW)

    def use_model(self, model: str) -> None:
        self._change(f"The model is now {model}.", model=model)

    def toggle_plan(self) -> None:
        if self._chat.box is None:
            self._chat.focus()
        elif self.session.layout.note("mode"):
            self._change("Plan mode is off.", plan=False)
        else:
            self._change("Plan mode: the agent only reads until you accept its plan.", plan=True)

    def _change(self, report: str, plan: bool | None = None, **changes: Unpack[SettingChanges]) -> None:
        def done(_: bool) -> None:
            self.screen.go_to(None)
            tell(self.screen, report)

        if self.screen.info.truth.is_imported:
            tell(self.screen, _FIXED)
        else:
            self.attempt("saving", lambda: self._configure(plan, **changes), done)

    def _configure(self, plan: bool | None = None, **changes: Unpack[SettingChanges]) -> bool:
        with driving(self.screen.ledger):
            if self._chat.box is None:
                return self.session.configure(**changes)
            from lcm_tui.agent.setup import reconfigure

            return reconfigure(self._chat.make_agent().session, plan=plan, **changes)

    def toggle_theme(self) -> None:
        app = self.screen.app
        app.theme = LIGHT.name if app.current_theme.dark else DARK.name


def _share(percent: str) -> float:
    if not re.fullmatch(r"\d{1,3}(\.\d+)?", number := percent.strip(" %")) or not 20 <= float(number) <= 100:
        raise BadInput("The threshold is a percentage from 20 to 100, such as 65.")
    return float(number) / 100
