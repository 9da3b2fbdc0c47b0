"""The keys, and what the signs on the screen mean."""

from itertools import zip_longest
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from lcm_tui.ui.dialogs.base import Dialog
from lcm_tui.ui.look.highlight import Section
from lcm_tui.ui.look.lines import Line, fit
from lcm_tui.ui.widgets.text_view import TextView

_COLUMN = 58
_QUESTIONS = [
    ("What went wrong?", "3 lists your corrections and other findings. W on any message says why it did that."),
    ("What did it see?", "g goes to the moment of whatever is chosen, / searches that prompt, and esc comes back."),
    ("What does it cost?", "5 shows the bill, and each cache miss."),
]
_MOVING = [
    ("↑ ↓", "Move; every pane follows the selection"),
    ("⏎", "Open; in the graph → goes down and ← up"),
    ("1 to 5", "A tab; tab goes to the next pane"),
    ("ctrl+p", "Find any action by name"),
]
_SIGNS = [
    ("┏━┓", "A thick box is in the prompt"),
    ("╭─╮", "A thin one is inside a summary"),
    ("● ○", "Your turn: in the prompt, or summarized"),
    ("◆", "Kept word for word: pinned, or your latest"),
    ("░", "A message that has left the prompt"),
    ("┊ │", "Where compaction starts, and the limit"),
    ("▲ ✗", "A compaction, a correction of yours"),
    ("◇ !", "A cache miss, another finding"),
    ("≈", "An estimate, not yet counted by a provider"),
]


class Help(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("question_mark,q,f1", "cancel")]

    def __init__(self, groups: dict[str, list[tuple[str, str]]]) -> None:
        """`groups` holds (key, what it does) under each heading."""
        super().__init__("Help", "large")
        self._groups = groups

    def body(self) -> ComposeResult:
        keys = {name: _group(name, group) for name, group in self._groups.items()}
        left = _group("Move", _MOVING) + keys.pop("Look") + keys.pop("Time")
        right = [line for group in [_group("Signs", _SIGNS), *keys.values()] for line in group]
        overview: list[Section] = [[(f"{question:<20}", "bold"), (how, "")] for question, how in _QUESTIONS]
        side_by_side = self.app.size.width >= 2 * _COLUMN + 12
        rows = (
            [fit(a or [], _COLUMN) + (b or []) for a, b in zip_longest(left, right)] if side_by_side else left + right
        )
        document = TextView()
        document.set_sections([*overview, *rows])
        yield document


def _group(name: str, rows: list[tuple[str, str]]) -> list[Line]:
    return [[], [(name, "bold summary")], *([(f"{key:>8}  ", "bold accent"), (does, "")] for key, does in rows)]
