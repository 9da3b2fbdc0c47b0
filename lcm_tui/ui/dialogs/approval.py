"""Asks before anything is changed, by the agent or by a fix, and shows what it would be."""

from typing import ClassVar, Literal

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from lcm_tui.agent.approvals import Answer, Approval, No
from lcm_tui.analysis.why.fixes import Fix
from lcm_tui.core.errors import BadInput
from lcm_tui.core.strings import one_line
from lcm_tui.hooks import fixes
from lcm_tui.ui.dialogs.base import Answers, Dialog, Field, Form
from lcm_tui.ui.look.highlight import Body, Section, markdown
from lcm_tui.ui.widgets.canvas import Caption
from lcm_tui.ui.widgets.rows import TextView

Choice = Answer | Literal["later"]


class ApprovalDialog(Dialog[Choice]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "answer('once')"),
        Binding("a", "answer('session')"),
        Binding("p", "answer('program')"),
        Binding("r", "give_reason"),
        Binding("l", "answer('later')"),
        Binding("n,ctrl+c", "cancel"),
    ]

    def __init__(self, approval: Approval) -> None:
        super().__init__(approval.title)
        self.approval = approval
        is_plan = approval.kind == "plan"
        allowing = [("y", "Accept the plan" if is_plan else "Allow once", "answer('once')")]
        if approval.program:
            allowing.append(("p", f"Always allow {one_line(approval.program, 10)}", "answer('program')"))
        if not is_plan:
            what = "any command" if approval.kind == "command" else approval.tool
            allowing.append(("a", f"Always allow {what}", "answer('session')"))
        self.buttons = tuple(allowing)
        self.more_buttons = (
            ("n", "Keep planning" if is_plan else "No", "cancel"),
            ("r", "No, and say why", "give_reason"),
            ("l", "Look around first", "answer('later')"),
        )

    def body(self) -> ComposeResult:
        kind, detail = self.approval.kind, self.approval.detail
        if self.approval.asker:
            yield Caption([("Asked by the sub-agent for: ", "dim"), (one_line(self.approval.asker, 110), "")], "about")
        language = {"diff": "diff", "command": "bash"}.get(kind, "")
        sections: list[Section] = markdown(detail) if kind == "plan" else [Body(detail, language)]
        document = TextView()
        document.set_sections(sections)
        rows = sum(len(line) // 50 + 1 for line in detail.split("\n"))
        document.styles.height = min(rows, max(3, self.app.size.height - 13))
        yield document

    def action_answer(self, answer: Choice) -> None:
        if answer != "program" or self.approval.program:
            self.close(answer)

    def action_give_reason(self) -> None:
        fields = [Field("reason", "", "", "The agent is told this")]
        form = Form("Why not?", fields, lambda answers: No(answers.texts["reason"]), "Refuse")
        self.app.push_screen(form, self._refuse)

    def _refuse(self, refusal: No | None) -> None:
        if refusal:
            self.call_later(self.close, refusal)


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
