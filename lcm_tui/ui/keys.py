"""Every action of the session screen. Bindings, the palette and the help are all made from this table."""

from itertools import zip_longest
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from lcm_tui.ui.dialogs.base import Dialog
from lcm_tui.ui.look.highlight import Section
from lcm_tui.ui.look.lines import Line, fit
from lcm_tui.ui.widgets.rows import TextView


class Key(NamedTuple):
    keys: str
    """Textual's names, separated by commas; empty if only the palette has it."""
    shown: str
    title: str
    action: str
    """A method of the screen, or of one of its parts."""
    steers: bool = False
    """Whether it changes the prompt. Another agent's transcript is then forked first, so that it stays as it was."""


GROUPS: dict[str, list[Key]] = {
    "Look": [
        Key("W", "W", "Why did it do that?", "why"),
        Key("g", "g", "Go to that moment: what the model saw", "go"),
        Key("escape", "esc", "Go back, or clear the selection", "back"),
        Key("slash", "/", "Search; in the Prompt tab, that prompt", "search"),
        Key("n", "n", "Next search hit", "next_hit"),
        Key("N", "N", "Previous search hit", "previous_hit"),
        Key("exclamation_mark,f5", "!", "Rerun a reply with its prompt changed", "rerun"),
        Key("F", "F", "False alarm: this is no correction", "dismiss_correction"),
        Key("t", "t", "Trace a text: why did it forget?", "trace"),
        Key("D", "D", "Read the selection in full", "show:detail"),
        Key("a", "a", "Show what a summary lost", "show:loss"),
        Key("d", "d", "Show what changed in the prompt", "show:diff"),
        Key("m", "m", "Mark this moment to show changes from", "mark_step"),
        Key("J", "J", "Show the request as JSON", "show:request"),
        Key("S", "S", "Show tasks, state and sub-agents", "show:work"),
        Key("E", "E", "List every event", "show:events"),
        Key("z", "z", "Show messages in brief or in full", "toggle_brief"),
        Key("Z", "Z", "Zoom this pane, and back", "toggle_zoom"),
        Key("dollar_sign", "$", "Chart the cost per call, or the prompt's size", "toggle_cost"),
        Key("y", "y", "Copy to the clipboard", "copy"),
    ],
    "Time": [
        Key("space", "space", "Play, pause, or continue", "player.toggle"),
        Key("left,shift+left", "←", "Step back", "player.back"),
        Key("right,shift+right", "→", "Step forward", "player.forward"),
        Key("left_square_bracket", "[", "Previous compaction", "player.previous_compaction"),
        Key("right_square_bracket", "]", "Next compaction", "player.next_compaction"),
        Key("left_curly_bracket", "{", "The beginning", "player.first"),
        Key("right_curly_bracket", "}", "The end", "player.last"),
        Key("plus,equals_sign", "+", "Play faster", "player.faster"),
        Key("minus", "-", "Play slower", "player.slower"),
        Key("b", "b", "Breakpoints", "player.set_breakpoints"),
        Key("s", "s", "From a breakpoint, run to the next call", "player.step_over"),
    ],
    "Steer": [
        Key("c", "c", "Compact now", "steering.compact", steers=True),
        Key("C", "C", "Compact with a focus and a preview", "steering.preview", steers=True),
        Key("v", "v", "Start a range to compact", "steering.mark_range"),
        Key("u", "u", "Undo the last compaction, edit or dismissal", "undo"),
        Key("X,delete", "X", "Leave a message out of the prompt", "steering.drop"),
        Key("x", "x", "Unfold a summary into the prompt", "steering.unfold", steers=True),
        Key("e", "e", "Edit a summary or a message", "steering.edit"),
        Key("r", "r", "Redo a summary", "steering.redo", steers=True),
        Key("R", "R", "Redo all failed or outdated summaries", "steering.redo_all", steers=True),
        Key("p", "p", "Pin or unpin a message", "pin"),
        Key("A", "A", "Apply the fix that Why offers", "fix"),
        Key("w", "w", "Your words: strike, pin, or add a rule", "steering.words"),
        Key("h", "h", "Copy the note that hands your words back", "steering.copy_note"),
    ],
    "Session": [
        Key("i", "i", "Type a message", "type"),
        Key("ctrl+c", "ctrl+c", "Stop the agent", "chat.stop"),
        Key("ctrl+r", "ctrl+r", "Retry, or carry on", "chat.retry"),
        Key("f3", "F3", "Plan mode on or off", "settings.toggle_plan"),
        Key("f2", "F2", "Use a small window", "settings.small_window"),
        Key("comma,f4", ",", "Settings: window, model, system prompt", "settings.edit"),
        Key("f", "f", "Fork from here, and carry on live", "fork"),
        Key("L", "L", "Replay under LCM or another strategy", "sessions.replay"),
        Key("K", "K", "Compare strategies", "sessions.compare"),
        Key("", "", "Save the report as an HTML page", "sessions.save:html"),
        Key("", "", "Save the findings as Markdown", "sessions.save:md"),
        Key("o", "o", "Open another session", "sessions.pick"),
        Key("T", "T", "Light or dark", "toggle_theme"),
        Key("question_mark,f1", "?", "Help", "help"),
        Key("q", "q", "Quit", "app.exit"),
    ],
}
KEYS = [key for group in GROUPS.values() for key in group]


# The keys, and what the signs on the screen mean.

_COLUMN = 58
_QUESTIONS = [
    ("What went wrong?", "3 lists it. W on a message says why it did that."),
    ("What did it see?", "g goes to that moment, / searches it, esc returns."),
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
    ("△", "Old tool results were cleared"),
    ("◇ !", "A cache miss, another finding"),
    ("⚠", "In the graph: a correction or a finding"),
    ("level 2", "A summary of summaries"),
    ("≈", "An estimate, not yet counted by a provider"),
]


class Help(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("question_mark,q,f1", "cancel")]

    def __init__(self) -> None:
        super().__init__("Help", "large")

    def body(self) -> ComposeResult:
        keys = {
            name: _group(name, [(key.shown, key.title) for key in group if key.keys]) for name, group in GROUPS.items()
        }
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
