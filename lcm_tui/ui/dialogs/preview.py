"""A compaction or a rewrite before it happens: its text, its tokens and its audit."""

import difflib
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from lcm_tui.analysis.audit import audit
from lcm_tui.core.summaries import Summary
from lcm_tui.engine import steering
from lcm_tui.engine.compaction.draft import Draft
from lcm_tui.present.audit import how_written
from lcm_tui.present.changes import itemized, signed
from lcm_tui.ui.dialogs.base import Dialog, Field, Form
from lcm_tui.ui.look.highlight import BLANK, Body, Section, markdown
from lcm_tui.ui.look.labels import summary_label
from lcm_tui.ui.look.lines import Line, flowed
from lcm_tui.ui.panes.trace import audit_points
from lcm_tui.ui.widgets.canvas import Caption
from lcm_tui.ui.widgets.rows import PointList, TextView
from lcm_tui.ui.work import Latest

_WIDEST, _MARGINS = 130, 6
"""Of a large dialog, as app.tcss has them."""


class Preview(Dialog[Draft]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "accept", priority=True),
        Binding("e", "edit"),
        Binding("left", "turn(-1)"),
        Binding("right", "turn(1)"),
    ]

    def __init__(self, draft: Draft) -> None:
        super().__init__(f"Preview of the {draft.kind}", "large")
        self._draft = draft
        self._index = 0
        self._audit = Latest(self)
        more = (("→", "Next summary", "turn(1)"),) if len(self._summaries) > 1 else ()
        self.buttons = (("⏎", "Accept", "accept"), ("e", "Edit", "edit"), *more, ("esc", "Cancel", "cancel"))

    @property
    def _summaries(self) -> list[Summary]:
        """Those that the prompt would show come first."""
        written = [summary for summary in self._draft.created if not summary.stale]
        return sorted(written, key=lambda summary: summary not in self._draft.summaries)

    def body(self) -> ComposeResult:
        yield Caption(id="about")
        with Container(id="sides"):
            yield TextView()
            report = PointList("second")
            report.has_cursor = False
            yield report

    def on_mount(self) -> None:
        self.action_turn(0)

    def action_turn(self, by: int) -> None:
        draft, summaries = self._draft, self._summaries
        figures: Line = [
            (f"{draft.before:,} → {draft.after:,} tokens", "bold"),
            (f" ({signed(draft.after - draft.before)})", "good"),
        ]
        items = [
            [(f"{item.what}: ", "dim"), (signed(item.tokens), "")] for item in itemized(draft.basis, draft.preview())
        ]
        parts = [figures, *(items or [[(draft.data["reason"], "dim")]])]
        self.query_one("#about", Caption).set(*flowed(parts, min(self.app.size.width, _WIDEST) - _MARGINS))
        if not summaries:
            return
        self._index = (self._index + by) % len(summaries)
        summary = summaries[self._index]
        which = f"  {how_written(summary)}" + (
            f" · {self._index + 1} of {len(summaries)}" if len(summaries) > 1 else ""
        )
        failures: list[Section] = [[(f"⚠ {failure}", "warn")] for failure in summary.failures]
        self.query_one(TextView).set_sections(
            [[*summary_label(draft.dag, summary), (which, "dim")], *failures, BLANK, *self._text(summary)]
        )
        report = self.query_one(PointList)
        self._audit.run(
            summary.id, partial(audit, draft.preview(), summary), lambda found: report.set_points(audit_points(found))
        )

    def _text(self, summary: Summary) -> list[Section]:
        """For a rewrite, as a diff against the text that it replaces."""
        replaced = map(self._draft.dag.get, self._draft.data.get("replaced", ()))
        old = next((old for old in replaced if (old.first, old.depth) == (summary.first, summary.depth)), None)
        if old is None:
            return markdown(summary.text)
        lines = list(difflib.unified_diff(old.text.splitlines(), summary.text.splitlines(), lineterm="", n=1000))[3:]
        return (
            [Body("\n".join(lines), "diff")]
            if lines
            else [[("The text is unchanged.", "dim")], BLANK, *markdown(old.text)]
        )

    def action_edit(self) -> None:
        if not (summaries := self._summaries):
            return
        summary = summaries[self._index]
        fields = [Field("text", "", summary.text, is_long=True)]
        form = Form(
            "Edit the summary",
            fields,
            lambda answers: steering.edit(self._draft, summary, answers.texts["text"]),
            "Done",
        )
        self.app.push_screen(form, lambda _: self.action_turn(0))

    def action_accept(self) -> None:
        self.close(self._draft)
