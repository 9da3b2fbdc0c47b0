"""Ways from one session to another or to a file, and changes to its settings."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from lcm_tui.agent.options import SMALL_WINDOW
from lcm_tui.core.errors import BadInput
from lcm_tui.core.settings import MIN_WINDOW, OFFLINE, SettingChanges, settings_among
from lcm_tui.core.strings import compact_number
from lcm_tui.engine import steering
from lcm_tui.engine.compaction.strategies import STRATEGIES, strategy_named
from lcm_tui.engine.replay import Replay
from lcm_tui.present.document import Moment
from lcm_tui.store import catalog
from lcm_tui.store.ledger import Ledger
from lcm_tui.store.processes import driving
from lcm_tui.ui.control.chat import Chat
from lcm_tui.ui.control.steering import FORKED_TO_STEER
from lcm_tui.ui.dialogs.base import Answers, Field, Form, token_count
from lcm_tui.ui.scene import Perform, Selection, Visit
from lcm_tui.ui.state import Navigation, SessionState

_REPLAY_WINDOW = 32_000
_FIXED = "A transcript's settings are as it was recorded. L replays it with others, and f forks it."


class Sessions:
    def __init__(self, state: SessionState, navigator: Navigation) -> None:
        self.state, self._navigator = state, navigator

    def fork(self, then: str = "", selection: Selection | None = None) -> None:
        """`then` is an action to take in the fork, in place of chatting."""
        state = self.state
        state.playback.pause()

        def opened(ledger: Ledger) -> None:
            scene = state.scene
            fork = self._navigator.open(ledger, chatting=not then, selection=selection or scene.selection)
            if then:
                fork.scene = replace(fork.scene, range_start=scene.range_start)
                fork.remark = FORKED_TO_STEER
                fork.screen.call_after_refresh(fork.post, Perform(then))
            else:
                state.tell("The original is unchanged.", title=f"Forked after #{scene.view.position}")

        state.attempt("forking", lambda: steering.fork(state.ledger, state.scene.view.step).ledger, opened)

    def open_at(self, moment: Moment) -> None:
        """A moment of another session, which may still be a file."""
        store = self.state.ledger.store

        def find() -> Ledger:
            from lcm_tui.transcripts.importer import import_file

            is_file = os.sep in moment.session
            return catalog.find(store, import_file(store, Path(moment.session)).session if is_file else moment.session)

        def opened(ledger: Ledger) -> None:
            other = self._navigator.open(ledger)
            other.screen.call_after_refresh(other.post, Visit(replace(moment, session="")))

        self.state.attempt("opening", find, opened)

    def _source(self) -> Ledger:
        """A replay may be unfinished, so what it replays is used instead."""
        info, ledger = self.state.info, self.state.ledger
        return catalog.find(ledger.store, info.parent) if self.state.playback.replay and info.parent else ledger

    def _suggested_window(self) -> str:
        window = self.state.session.settings.window
        smaller = max(MIN_WINDOW, min(_REPLAY_WINDOW, window * 2 // 3))
        return str(smaller if self.state.info.session_kind.is_imported else window)

    def replay(self) -> None:
        def start(answers: Answers) -> Replay:
            return Replay.start(
                self._source(), window=token_count(answers.texts["window"]), strategy=answers.texts["strategy"]
            )

        fields = [
            Field("window", "Window", self._suggested_window(), "tokens, such as 32k"),
            Field("strategy", "Strategy", "lcm", choices=list(STRATEGIES)),
        ]
        about = "Feeds the same messages through this engine, as a new session. No model is called."
        self.state.ask(Form("Replay", fields, start, "Play", about), self._navigator.play)

    def compare(self) -> None:
        from lcm_tui.ui.screens.compare import CompareScreen

        def chosen(answers: Answers) -> tuple[list[str], list[int]]:
            names = re.findall(r"[^\s,]+", answers.texts["strategies"])
            for name in names:
                strategy_named(name)
            return names, [token_count(text) for text in answers.texts["windows"].split()]

        def start(choice: tuple[list[str], list[int]]) -> None:
            self.state.screen.app.push_screen(CompareScreen(self._navigator, self._source(), *choice))

        fields = [
            Field("windows", "Windows", self._suggested_window(), "one or more, such as 16k 32k"),
            Field("strategies", "Strategies", " ".join(STRATEGIES)),
        ]
        about = "Replays this session under each, side by side. No model is called."
        self.state.ask(Form("Compare", fields, chosen, "Compare", about), start)

    def pick(self) -> None:
        self.state.playback.pause()
        self._navigator.pick()

    def save(self, suffix: str) -> None:
        is_page = suffix == "html"

        def write(answers: Answers) -> str:
            from lcm_tui.present.report.sharing import save_session

            if not (file := answers.texts["file"].strip()):
                raise BadInput("Give the file a name.")
            path = Path(os.path.expanduser(file)).absolute()
            return f"Wrote {path}. {save_session(self.state.ledger, path, is_page, **answers.ticks)}"

        fields = [
            Field("file", "File", f"report-{self.state.ledger.id}.{suffix}"),
            Field("has_text", "Text", False, "Include the session's text, and not only numbers"),
            Field("is_masked", "Mask", True, "Keys, tokens, e-mail addresses and home folders"),
        ]
        self.state.ask(Form("Save the report", fields, write, "Save"), self.state.tell)


class Configuring:
    def __init__(self, state: SessionState, chat: Chat) -> None:
        self.state = state
        self._chat = chat

    def edit(self) -> None:
        state, settings = self.state, self.state.session.settings
        if state.info.session_kind.is_imported:
            state.tell(_FIXED)
            return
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
        state.ask(Form("Settings", fields, accept, "Save", about), lambda _: state.go_to(None))

    def small_window(self) -> None:
        self._change(f"The window is now {SMALL_WINDOW:,} tokens.", window=SMALL_WINDOW)

    def use_model(self, model: str) -> None:
        self._change(f"The model is now {model}.", model=model)

    def toggle_plan(self) -> None:
        if self._chat.box is None:
            self._chat.focus()
        elif self.state.session.layout.note("mode"):
            self._change("Plan mode is off.", plan=False)
        else:
            self._change("Plan mode: the agent only reads until you accept its plan.", plan=True)

    def _change(self, report: str, plan: bool | None = None, **changes: Unpack[SettingChanges]) -> None:
        def done(_: bool) -> None:
            self.state.go_to(None)
            self.state.tell(report)

        if self.state.info.session_kind.is_imported:
            self.state.tell(_FIXED)
        else:
            self.state.attempt("saving", lambda: self._configure(plan, **changes), done)

    def _configure(self, plan: bool | None = None, **changes: Unpack[SettingChanges]) -> bool:
        with driving(self.state.ledger):
            if self._chat.box is None:
                return self.state.session.configure(**changes)
            from lcm_tui.agent.setup import reconfigure

            return reconfigure(self._chat.make_agent().session, plan=plan, **changes)


def _share(percent: str) -> float:
    if not re.fullmatch(r"\d{1,3}(\.\d+)?", number := percent.strip(" %")) or not 20 <= float(number) <= 100:
        raise BadInput("The threshold is a percentage from 20 to 100, such as 65.")
    return float(number) / 100
