"""Asks before a line is written into the project's memory file or permission rules."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from lcm_tui.analysis.why.fixes import Fix
from lcm_tui.core.errors import BadInput
from lcm_tui.hooks import fixes
from lcm_tui.ui.dialogs.base import Answers, Dialog, Field, Form
from lcm_tui.ui.look.highlight import Body
from lcm_tui.ui.widgets.canvas import Caption
from lcm_tui.ui.widgets.rows import TextView

_MOST_ROWS = 14


class FixDialog(Dialog[Fix]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("y", "accept"), Binding("e", "reword"), Binding("n", "cancel")]

    def __init__(self, fix: Fix) -> None:
        """Raises BadInput if there is nothing that could be written."""
        super().__init__("Make the client ask first?" if fix.is_rule else "Keep it for every session?")
        self._fix, self._diff, self._view = fix, _diff(fix), TextView()
        rewording = [("e", "Reword it", "reword")] * (not fix.is_rule)
        self.buttons = (("y", "Write it", "accept"), *rewording, ("esc", "Cancel", "cancel"))

    def body(self) -> ComposeResult:
        yield from (Caption([("This changes ", "dim"), (str(self._fix.path), "")], "about"), self._view)

    def on_mount(self) -> None:
        self._view.set_sections([Body(self._diff, "diff")])
        self._view.styles.height = min(_MOST_ROWS, sum(len(line) // 70 + 1 for line in self._diff.split("\n")))

    def action_accept(self) -> None:
        self.close(self._fix)

    def action_reword(self) -> None:
        def reword(answers: Answers) -> None:
            if not answers.texts["line"].strip():
                raise BadInput("The line is empty.")
            fix = self._fix.reworded(answers.texts["line"])
            self._diff, self._fix = _diff(fix), fix

        if not self._fix.is_rule:
            fields = [Field("line", "", self._fix.line.removeprefix("- "))]
            self.app.push_screen(Form("Reword the line", fields, reword, "Done"), lambda _: self.on_mount())


def _diff(fix: Fix) -> str:
    if not (lines := fixes.diff(fix)):
        raise BadInput(f"{fix.path} has that already.")
    return "\n".join(line for line in lines if not line.startswith(("--- ", "+++ ", "@@ ")))
