"""The frame of every dialog, and the plain ones: a form, a text and a choice."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar, NamedTuple, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button, Checkbox, Input, Select, TextArea

from lcm_tui.core.errors import BadInput, LcmError
from lcm_tui.core.events import SessionInfo
from lcm_tui.core.strings import displayable, one_line
from lcm_tui.ui.look.highlight import Section
from lcm_tui.ui.look.labels import child_label
from lcm_tui.ui.look.lines import clean
from lcm_tui.ui.widgets.canvas import Bar, Caption
from lcm_tui.ui.widgets.rows import Point, PointList, TextView
from lcm_tui.ui.work import Guarded, in_thread, start_worker

T = TypeVar("T")


class Dialog(Guarded, ModalScreen[T | None]):
    """Closes with None when cancelled."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "cancel")]
    buttons: tuple[tuple[str, str, str], ...] = (("esc", "Close", "cancel"),)
    """(key, label, action). They are for the mouse, and name the key that does the same."""
    more_buttons: tuple[tuple[str, str, str], ...] = ()
    """A second row."""

    def __init__(self, heading: str, classes: str = "") -> None:
        super().__init__(classes=classes)
        self._heading = heading

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        with Vertical(id="dialog") as frame:
            frame.border_title = Content(clean(one_line(self._heading, 150)))
            yield from self.body()
            for row in filter(None, (self.buttons, self.more_buttons)):
                with Horizontal(classes="buttons"):
                    for key, label, action in row:
                        button = Button(
                            Content.assemble((key, "bold $primary"), f" {label}"), name=action, compact=True
                        )
                        button.can_focus = False
                        yield button

    async def on_button_pressed(self, event: Button.Pressed) -> None:
        await self.run_action(event.button.name or "cancel")

    def close(self, result: T | None) -> None:
        if self.is_active:
            self.dismiss(result)

    def action_cancel(self) -> None:
        self.close(None)


# A few fields to fill in. It stays open, with what was typed, until they are accepted.

_TOKENS = re.compile(r"(\d{1,12}(?:\.\d{1,6})?)([km]?)")


class Field(NamedTuple):
    name: str
    label: str
    value: str | bool = ""
    hint: str = ""
    choices: Sequence[str] = ()
    is_long: bool = False


class Answers(NamedTuple):
    """By each field's name."""

    texts: dict[str, str]
    ticks: dict[str, bool]


class Form(Dialog[T]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+s", "submit", priority=True)]
    AUTO_FOCUS = "Input, TextArea, Checkbox"

    def __init__(
        self, heading: str, fields: Sequence[Field], accept: Callable[[Answers], T], verb: str, about: str = ""
    ) -> None:
        """`accept` runs in a thread. It gives the form's result, or raises an LcmError for the form to show."""
        super().__init__(heading, "large" if all(field.is_long for field in fields) else "")
        self._fields = fields
        self._accept = accept
        self._about = about
        self._is_working = False
        key = "ctrl+s" if any(field.is_long for field in fields) else "⏎"
        self.buttons = ((key, verb, "submit"), ("esc", "Cancel", "cancel"))

    def body(self) -> ComposeResult:
        if self._about:
            yield Caption([(self._about, "dim")], "about")
        with VerticalScroll(id="fields", can_focus=False):
            for field in self._fields:
                with Horizontal(classes="field long" if field.is_long else "field"):
                    if field.label:
                        yield Bar([(field.label, "")])
                    yield _control(field)
        yield Caption(id="problem")

    def on_input_submitted(self) -> None:
        self.action_submit()

    def action_submit(self) -> None:
        if not self._is_working:
            self._is_working = True
            start_worker(self, self._submit)

    async def _submit(self) -> None:
        answers = self._answers()
        problem = self.query_one("#problem", Caption)
        problem.set([("Working…", "dim")])
        try:
            self.close(await in_thread(lambda: self._accept(answers)))
        except LcmError as error:
            problem.set([(str(error), "bad")])
        finally:
            self._is_working = False

    def _answers(self) -> Answers:
        answers = Answers({}, {})
        for field in self._fields:
            control = self.query_one(f"#{field.name}")
            value = control.text if isinstance(control, TextArea) else getattr(control, "value", "")
            if isinstance(field.value, bool):
                answers.ticks[field.name] = bool(value)
            else:  # A text that was not touched keeps the characters that could not be shown.
                answers.texts[field.name] = field.value if value == _shown(field) else str(value)
        return answers


class _Tick(Checkbox):
    """Textual's box has an X either way, and differs only in colour."""

    def render(self) -> Content:
        return Content.assemble(("[x] " if self.value else "[ ] ", "bold $primary"), self.label)


def _shown(field: Field) -> str:
    return displayable(str(field.value)) if field.is_long else clean(str(field.value))


def _control(field: Field) -> Checkbox | Select[str] | TextArea | Input:
    if isinstance(field.value, bool):
        return _Tick(Content(field.hint), field.value, id=field.name, compact=True)
    if field.choices:
        options = [(Content(choice), choice) for choice in field.choices]
        return Select(options, value=field.value, allow_blank=False, id=field.name, compact=True)
    if field.is_long:
        return TextArea(_shown(field), id=field.name, compact=True, placeholder=field.hint, highlight_cursor_line=False)
    return Input(_shown(field), placeholder=field.hint, id=field.name, compact=True)


def token_count(text: str) -> int:
    """32000, 32,000 or 32k."""
    if not (match := _TOKENS.fullmatch(re.sub(r"[,_ ]", "", text.lower()))):
        raise BadInput(f"{text[:40]!r} is not a number of tokens; write it as 32000 or 32k.")
    return round(float(match[1]) * {"": 1, "k": 1000, "m": 1_000_000}[match[2]])


class Confirm(Dialog[bool]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("y,enter", "accept"), Binding("n", "cancel")]

    def __init__(self, question: str, about: str, verb: str) -> None:
        super().__init__(question)
        self._about, self.buttons = about, (("⏎", verb, "accept"), ("esc", "Cancel", "cancel"))

    def body(self) -> ComposeResult:
        yield Caption([(self._about, "")])

    def action_accept(self) -> None:
        self.close(True)


class TextDialog(Dialog[None]):
    def __init__(self, heading: str, sections: Sequence[Section]) -> None:
        super().__init__(heading, "large")
        self._sections = sections

    def body(self) -> ComposeResult:
        document = TextView()
        document.set_sections(self._sections)
        yield document


class Children(Dialog[str]):
    """Asks which of the sub-agents or branches that began at one message to open."""

    def __init__(self, sessions: list[SessionInfo]) -> None:
        super().__init__("Open")
        self._sessions = sessions

    def body(self) -> ComposeResult:
        report = PointList()
        report.set_points([Point(*child_label(info), partial(self.close, info.id)) for info in self._sessions])
        report.cursor, report.styles.height = 0, min(12, len(self._sessions))
        yield report
