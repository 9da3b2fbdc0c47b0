"""The life of a text in the prompt."""

from collections.abc import Callable
from functools import partial

from lcm_tui.analysis.audit import Audit, AuditItem, audit
from lcm_tui.analysis.trace import Trace, TraceEvent, trace
from lcm_tui.core.events import Entry
from lcm_tui.core.strings import one_line
from lcm_tui.core.summaries import Summary
from lcm_tui.engine.prompt.presence import Prompt
from lcm_tui.present import document
from lcm_tui.present.audit import CAVEAT, comparison, details, headline, subheadings, warnings, whereabouts
from lcm_tui.ui.look.labels import message_label, summary_label
from lcm_tui.ui.look.lines import Line
from lcm_tui.ui.panes.base import PointPane
from lcm_tui.ui.scene import Scene, Seek, Select, Traced
from lcm_tui.ui.widgets.rows import GAP, Point, remark, title

_SIGNS = {
    "appeared": ("●", "good"), "withheld": ("○", "warn"), "carried": ("│", "summary"),
    "left": ("✗", "bad"), "returned": ("↺", "good"),
}  # fmt: skip


class TracePane(PointPane):
    keys = (("⏎", "go there"), ("p", "pin the source"), ("f", "fork"))
    empty = (
        "Why did it forget?\nPress t and type any text, to see when it entered the prompt, and when and why it left."
    )
    traced = ""
    source: Entry | None = None
    _is_new = False

    @property
    def to_pin(self) -> tuple[Entry | None, str]:
        return (self.source, self.traced) if self.source else super().to_pin

    def follow(self, text: str) -> None:
        self.traced, self.source, self._is_new = text, None, True
        self.job.drop()
        self.update(None)

    def update(self, previous: Scene | None) -> None:
        ledger = self.scene.view.ledger
        if self.traced:
            step = ledger.head().step
            self.job.run(
                (self.traced, step, self.scene.upcoming is None),
                partial(trace, ledger, self.traced, step),
                self._present,
            )

    def _present(self, found: Trace) -> None:
        if found.similar:
            self.follow(found.similar)
            return
        view, self.source = self.scene.view, found.to_pin
        points = [
            Point([(f"“{one_line(found.text, 200)}”", "bold")]),
            remark(
                f"At the end: {found.verdict}" if found.moments else found.verdict,
                "good" if found.in_prompt else "warn",
            ),
        ]
        points += [GAP, *map(self._moment, found.moments)]
        if self.scene.upcoming and found.in_prompt and found.text not in Prompt(self.scene.upcoming):
            points.append(remark("✗ The compaction that comes next drops it. p pins its source.", "bold bad"))
        if not found.moments:
            points.append(remark("Try fewer words, or press / and search in the words mode."))
        if found.source and found.source != found.to_pin:
            points += [*title("Source"), self.link(found.source, message_label(view, found.source), [], found.text)]
        if found.to_pin:
            points += [
                *title("Source" if found.source == found.to_pin else "Said again in", note="p pins or unpins it"),
                self.link(found.to_pin, message_label(view, found.to_pin), [], found.text),
            ]
        if found.covering:
            points += [
                *title("Covered at the end by"),
                *(self.link(s, summary_label(view.dag, s), [], found.text) for s in found.covering[:20]),
            ]
        self.present(found.text, points)
        self.ask(Traced(found.intervals))
        if self._is_new and found.moments:
            first_loss = next((moment for moment in found.moments if moment.kind == "left"), found.moments[0])
            self.cursor = 3 + found.moments.index(first_loss)
            self.reveal(self.cursor)
            self.repaint()
            if found.to_pin and found.to_pin.position <= view.position:
                self.ask(Select(found.to_pin, found.text))
        self._is_new = False

    def _moment(self, moment: TraceEvent) -> Point:
        def go() -> None:
            self.ask(Seek(moment.step))
            if moment.item:
                self.ask(Select(moment.item, self.traced))

        sign, words = _SIGNS[moment.kind]
        place = f"#{self.scene.view.ledger.event(moment.step).position:<4} "
        line: Line = [(f"{sign} ", words), (place, "dim"), (moment.words, "")]
        return Point(line, None, go, indent=8, moment=document.Moment(step=moment.step, find=self.traced))


# The loss audit of the selected summary.

_LISTED_AT_FIRST = 12


class Loss(PointPane):
    keys = (("↑↓", "show source"), ("⏎", "read it"), ("t", "trace it"), ("p", "pin it"))
    empty = (
        "What a summary kept, dropped and made up will be listed here.\nPress c to compact, or ] to go to a compaction."
    )
    _summary: Summary | None = None

    def update(self, previous: Scene | None) -> None:
        view, summary = self.scene.view, self._subject()
        self._summary = summary
        if summary is None:
            self.job.drop()
            self.present(None, [])
        else:
            self.job.run((summary.id, view.event.layout_key), partial(audit, view, summary), self._present)

    def _subject(self) -> Summary | None:
        selection = self.scene.selection
        if isinstance(selection, Summary):
            return selection
        if isinstance(selection, Entry) and (path := self.scene.view.path(selection.position)):
            return self._summary if self._summary in path else path[0]
        return self.scene.newest_summary

    def _present(self, found: Audit, opened: frozenset[str] = frozenset()) -> None:
        def jump(finding: AuditItem, enter: bool) -> None:
            source = self.scene.view.ledger.entry(finding.position) if finding.position else found.summary
            self.ask(Select(source, finding.text, enter=enter and isinstance(source, Entry)))

        points = audit_points(found, jump, opened, lambda name: self._present(found, opened | {name}))
        self.present(found.summary.id, [Point(summary_label(self.scene.view.dag, found.summary)), *points])


def audit_points(
    found: Audit,
    jump: Callable[[AuditItem, bool], None] | None = None,
    opened: frozenset[str] = frozenset(),
    open_list: Callable[[str], None] | None = None,
) -> list[Point]:
    """Each list shows only its start until it is `opened`, so that all of them are within reach."""

    points = [remark(headline(found), "bold"), *(remark(line, "") for line in subheadings(found))]
    points += [remark(CAVEAT, "faint")] if found.is_readable else []
    for name, sign, tone, findings, doubt in warnings(found) + details(found):
        points += title(name, tone, f"{len(findings):,}") + ([remark(doubt, "faint")] if doubt else [])
        shown = findings if name in opened else findings[:_LISTED_AT_FIRST]
        for finding in shown:
            enter, rest = (partial(jump, finding, True), partial(jump, finding, False)) if jump else (None, None)
            left: Line = [(f"{sign} ", tone), (one_line(finding.text, 300), "")]
            if finding.kind == "instruction":
                points.append(Point([*left, (f" {whereabouts(finding)}", "dim")], None, enter, rest, 2))
            else:
                points.append(Point(left, [(whereabouts(finding), "dim")], enter, rest))
            if compared := comparison(finding):
                points.append(Point([(f"  {one_line(compared, 200)}", "dim")], indent=2))
        if more := len(findings) - len(shown):
            points.append(Point([(f"  and {more:,} more", "accent")], None, open_list and partial(open_list, name)))
    return points
