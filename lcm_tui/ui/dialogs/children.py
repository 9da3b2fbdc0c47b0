"""Asks which of the sub-agents or branches that began at one message to open."""

from functools import partial

from textual.app import ComposeResult

from lcm_tui.core.events import SessionInfo
from lcm_tui.ui.dialogs.base import Dialog
from lcm_tui.ui.look.labels import child_label
from lcm_tui.ui.widgets.report import Point, Report


class Children(Dialog[str]):
    def __init__(self, sessions: list[SessionInfo]) -> None:
        super().__init__("Open")
        self._sessions = sessions

    def body(self) -> ComposeResult:
        report = Report()
        report.set_points([Point(*child_label(info), partial(self.close, info.id)) for info in self._sessions])
        report.cursor, report.styles.height = 0, min(12, len(self._sessions))
        yield report
