"""Asks before the agent changes anything, and shows what it would do."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from lcm_tui.agent.approvals import Answer, Approval
from lcm_tui.ui.dialogs.base import Dialog
from lcm_tui.ui.look.sections import Body, Section, markdown
from lcm_tui.ui.widgets.document import Document


class ApprovalDialog(Dialog[Answer]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "answer('once')"),
        Binding("a", "answer('session')"),
        Binding("n,ctrl+c", "cancel"),
    ]

    def __init__(self, approval: Approval, from_subagent: bool) -> None:
        super().__init__(("A sub-agent asks: " if from_subagent else "") + approval.title)
        self.approval = approval
        if approval.kind == "plan":
            self.buttons = (("y", "Accept the plan", "answer('once')"), ("n", "Keep planning", "cancel"))
        else:
            always = ("a", f"Allow {approval.tool} for this session", "answer('session')")
            self.buttons = (("y", "Allow once", "answer('once')"), always, ("n", "No", "cancel"))

    def body(self) -> ComposeResult:
        kind, detail = self.approval.kind, self.approval.detail
        language = {"diff": "diff", "command": "bash"}.get(kind, "")
        sections: list[Section] = markdown(detail) if kind == "plan" else [Body(detail, language)]
        document = Document()
        document.set_sections(sections)
        rows = sum(len(line) // 50 + 1 for line in detail.split("\n"))
        document.styles.height = min(rows + 1, max(3, self.app.size.height - 8))
        yield document

    def action_answer(self, answer: Answer) -> None:
        self.close(answer)
