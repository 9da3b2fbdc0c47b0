"""Asks before the agent changes anything, and shows what it would do."""

from typing import ClassVar, Literal

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from lcm_tui.agent.approvals import Answer, Approval, No
from lcm_tui.core.strings import one_line
from lcm_tui.ui.dialogs.base import Dialog, Field, Form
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
