"""A text to read."""

from collections.abc import Sequence

from textual.app import ComposeResult

from lcm_tui.ui.dialogs.base import Dialog
from lcm_tui.ui.look.sections import Section
from lcm_tui.ui.widgets.document import Document


class Reader(Dialog[None]):
    def __init__(self, heading: str, sections: Sequence[Section]) -> None:
        super().__init__(heading, "large")
        self._sections = sections

    def body(self) -> ComposeResult:
        document = Document()
        document.set_sections(self._sections)
        yield document
