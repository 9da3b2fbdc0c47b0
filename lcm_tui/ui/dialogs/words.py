"""Every sentence that the person typed, to strike or pin, and a way to add a rule."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import ClassVar, Literal, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from lcm_tui.analysis.note import note_of
from lcm_tui.core.errors import LcmError
from lcm_tui.core.strings import counted, one_line, sendable
from lcm_tui.engine import steering
from lcm_tui.engine.session import Outcome, Session
from lcm_tui.engine.words import Fate, fates, undoable_edit
from lcm_tui.hooks import receipts
from lcm_tui.present import words as present
from lcm_tui.present.words import about, memory_lines
from lcm_tui.store.ledger import END, Ledger
from lcm_tui.text.kept_words import Edit, Mark
from lcm_tui.ui.dialogs.base import Answers, Dialog, Field, Form
from lcm_tui.ui.look.highlight import Body
from lcm_tui.ui.look.lines import Line
from lcm_tui.ui.widgets.canvas import Caption
from lcm_tui.ui.widgets.rows import Point, PointList, TextView
from lcm_tui.ui.work import in_thread, start_worker

_STYLES = {"good": "good", "edited": "bold pin", "lost": "warn", "quiet": "dim"}


class WordsDialog(Dialog[str]):
    """Each edit takes effect at once. It closes with a sentence to trace."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("s,delete", "mark('struck')"),
        Binding("p", "mark('pinned')"),
        Binding("a", "add"),
        Binding("u", "undo"),
        Binding("w", "cancel"),
    ]
    buttons = (
        ("s", "Strike", "mark('struck')"),
        ("p", "Pin", "mark('pinned')"),
        ("a", "Add a rule", "add"),
        ("u", "Undo", "undo"),
        ("⏎", "Trace", "trace"),
        ("esc", "Close", "cancel"),
    )

    def __init__(self, session: Session, position: int) -> None:
        """The cursor starts at that message."""
        super().__init__("Your words", "large")
        self._session = session
        self._start = position
        self._fates: list[Fate] = []
        self._about, self._list, self._said = Caption(id="about"), PointList(), Caption()
        self._turns = asyncio.Lock()

    def body(self) -> ComposeResult:
        yield from (self._about, self._list, self._said)

    def on_mount(self) -> None:
        self._list.focus()
        self._change(lambda: None)

    def action_mark(self, mark: Mark) -> None:
        cursor = self._list.cursor

        def toggle() -> Outcome:
            sentence, _, current = self._fates[min(cursor or 0, len(self._fates) - 1)]
            edit = Edit("plain" if current == mark else mark, sentence.text, sentence.position)
            return steering.edit_words(self._session, edit)

        if self._fates:
            self._change(toggle)

    def action_add(self) -> None:
        def add(answers: Answers) -> Outcome:
            edit = Edit("added", answers.texts["rule"], self._session.ledger.head().position)
            return steering.edit_words(self._session, edit)

        def added(outcome: Outcome | None) -> None:
            if outcome:
                self._list.cursor, self._start = None, END
                self._change(lambda: outcome)

        fields = [Field("rule", "", "", "Such as: Ask before you add a dependency.")]
        self.app.push_screen(Form("Add a rule", fields, add, "Add"), added)

    def action_undo(self) -> None:
        nothing = Outcome(False, "The last change was no edit of your words. Close this and press u to undo it.", 0, 0)
        self._change(lambda: steering.undo(self._session) if undoable_edit(self._session.ledger) else nothing)

    def action_trace(self) -> None:
        self._list.action_enter()

    def _change(self, change: Callable[[], Outcome | None]) -> None:
        def read() -> tuple[list[Fate], str]:
            view = self._session.view()
            found = fates(view)
            note = "" if view.layout.session_kind.is_ours else f" {present.FOR_THE_NOTE}"
            return found, present.headline(view, found) + note

        async def run() -> None:
            async with self._turns:
                try:
                    outcome = await in_thread(change)
                    self._show(*await in_thread(read))
                    self._said.set([(outcome.reason, "" if outcome.changed else "dim")] if outcome else [])
                except LcmError as error:
                    self._said.set([(str(error), "bad")])

        start_worker(self, run)

    def _show(self, found: list[Fate], headline: str) -> None:
        self._fates = found
        self._about.set([(headline, "")])
        width = len(str(found[-1].sentence.position)) + 2 if found else 0
        self._list.set_points([self._point(fate, width) for fate in found], keep_place=True)
        if found and self._list.cursor is None:
            later = (index for index, fate in enumerate(found) if fate.sentence.position >= self._start)
            self._list.put_cursor(next(later, len(found) - 1))

    def _point(self, fate: Fate, width: int) -> Point:
        sentence, (label, tone) = fate.sentence, present.status(fate)
        is_quiet = fate.mark == "struck" or sentence.kind in ("pasted", "cut")
        style = "dim" if is_quiet else "bold" if sentence.is_rule else ""
        line: Line = [
            (f"#{sentence.position}".ljust(width), "dim"),
            (f"{label:<11}", _STYLES[tone]),
            (one_line(sentence.text, 600), style),
        ]
        return Point(line, enter=partial(self.close, sentence.text), indent=width + 11)


# The note for another agent, in its three forms. The one on show is also on the clipboard.

FormName = Literal["lost", "all", "rules"]


class NoteForm(NamedTuple):
    text: str
    about: str
    use: str


def forms_of(ledger: Ledger) -> dict[FormName, NoteForm]:
    lost, whole = note_of(ledger), note_of(ledger, everything=True)
    rules = counted(len(whole.rules), "rule") + "." if whole.rules else "No rules found. Press w to pin or add some."
    return {
        "lost": NoteForm(lost.text, about(lost), "Paste it to the agent, or let `lcm-tui install` do so for you."),
        "all": NoteForm(whole.text, about(whole), "Paste it into a new session."),
        "rules": NoteForm(memory_lines(whole), rules, "Paste those that should last into your agent's memory file."),
    }


class NoteDialog(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("1", "copy('lost')"),
        Binding("2", "copy('all')"),
        Binding("3", "copy('rules')"),
        Binding("h", "cancel"),
    ]
    buttons = (
        ("1", "What it lost", "copy('lost')"),
        ("2", "For a new session", "copy('all')"),
        ("3", "Memory file", "copy('rules')"),
        ("esc", "Close", "cancel"),
    )

    def __init__(self, ledger: Ledger, forms: dict[FormName, NoteForm]) -> None:
        super().__init__("Hand your words back", "large")
        self._forms = forms
        self._faults = "".join(f"\n{fault.text}" for fault in receipts.of_session(ledger))
        self._about, self._document = Caption(id="about"), TextView()

    def body(self) -> ComposeResult:
        yield from (self._about, self._document)

    def on_mount(self) -> None:
        self.action_copy("lost" if self._forms["lost"].text else "all")

    def action_copy(self, name: FormName) -> None:
        text, about, use = self._forms[name]
        if text:
            self.app.copy_to_clipboard(sendable(text))
        said = [("Copied. ", "bold good"), (f"{use} ", ""), (about, "dim")] if text else [(about, "")]
        self._about.set([*said, (self._faults, "warn")])
        self._document.set_sections([Body(text)])
