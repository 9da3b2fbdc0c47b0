"""The loss audit of the selected summary."""

from collections.abc import Callable, Sequence
from functools import partial

from lcm_tui.analysis.audit import Audit, Finding, audit
from lcm_tui.core.events import Entry
from lcm_tui.core.summaries import Summary
from lcm_tui.core.text import one_line
from lcm_tui.ui.look.labels import summary_label
from lcm_tui.ui.look.lines import Line
from lcm_tui.ui.panes.base import ReportPane
from lcm_tui.ui.scene import Scene, Select
from lcm_tui.ui.widgets.report import Point, remark, title

_LISTED_AT_FIRST = 12
_HELD = {"task": "quoted", "pin": "pinned", "names": "indexed"}


class Loss(ReportPane):
    hints = (("↑↓", "show source"), ("⏎", "read it"), ("t", "trace it"), ("p", "pin it"))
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
        def jump(finding: Finding, enter: bool) -> None:
            source = self.scene.view.ledger.entry(finding.position) if finding.position else found.summary
            self.ask(Select(source, finding.text, enter=enter and isinstance(source, Entry)))

        points = audit_points(found, jump, opened, lambda name: self._present(found, opened | {name}))
        self.present(found.summary.id, [Point(summary_label(found.summary)), *points])


def audit_points(
    found: Audit,
    jump: Callable[[Finding, bool], None] | None = None,
    opened: frozenset[str] = frozenset(),
    open_list: Callable[[str], None] | None = None,
) -> list[Point]:
    """Each list shows only its start until it is `opened`, so that all of them are within reach."""

    def listed(name: str, sign: str, words: str, findings: Sequence[Finding]) -> list[Point]:
        points = title(name, words, f"{len(findings):,}") if findings else []
        shown = findings if name in opened else findings[:_LISTED_AT_FIRST]
        for finding in shown:
            enter, rest = (partial(jump, finding, True), partial(jump, finding, False)) if jump else (None, None)
            left: Line = [(f"{sign} ", words), (one_line(finding.text, 300), "")]
            if finding.kind == "instruction":
                points.append(Point([*left, (" ", ""), *_whereabouts(finding)], None, enter, rest, 2))
            else:
                points.append(Point(left, _whereabouts(finding), enter, rest))
        if more := len(findings) - len(shown):
            points.append(Point([(f"  and {more:,} more", "accent")], None, open_list and partial(open_list, name)))
        return points

    unused = [finding for finding in found.dropped if not finding.used_at]
    return [
        remark(found.headline, ""),
        remark("This checks wording, not meaning.", "faint"),
        *listed("Dropped, and used again later", "−", "bad", found.used_later),
        *listed("In the summary, but in no source", "?", "warn", found.unsupported),
        *listed("Your instructions not carried word for word", "!", "warn", found.instructions),
        *listed("Dropped", "−", "dim", [finding for finding in unused if not finding.incidental]),
        *listed("Kept", "✓", "good", found.kept),
        *listed("Dropped, seen only in passing", "−", "faint", [finding for finding in unused if finding.incidental]),
    ]


def _whereabouts(finding: Finding) -> Line:
    return [
        (f"{_HELD.get(finding.held_by, 'quoted')} " if finding.held_by else "", "good"),
        (f"#{finding.position}" if finding.position else "", "dim"),
        (f"→#{finding.used_at}" if finding.used_at else "", "bad"),
    ]
