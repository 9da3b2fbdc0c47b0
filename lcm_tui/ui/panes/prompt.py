"""The prompt at one step: its rows, its request, and what changed."""

import json
from collections.abc import Hashable
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

from textual.binding import Binding, BindingType

from lcm_tui.analysis.diff import PromptDiff, default_pair, diff
from lcm_tui.core.events import Entry
from lcm_tui.core.ids import digest
from lcm_tui.core.progress import Progress
from lcm_tui.core.strings import counted
from lcm_tui.core.summaries import Summary
from lcm_tui.engine.prompt.assembly import fidelity, shown_request
from lcm_tui.engine.prompt.view import Row, View, stand_in_for, view_at
from lcm_tui.present.changes import SizeChange, itemized, signed
from lcm_tui.present.kinds import kind_colour
from lcm_tui.present.shapes import Pictureless, pictureless
from lcm_tui.store import requests
from lcm_tui.ui.dialogs.base import Field, Form
from lcm_tui.ui.look import lines
from lcm_tui.ui.look.highlight import BLANK, Body, Section
from lcm_tui.ui.look.labels import row_label
from lcm_tui.ui.look.lines import Line, bar, joined, plain, spread
from lcm_tui.ui.panes.base import SIDE_BY_SIDE_FROM, Pane, PointPane, selectable, text_of
from lcm_tui.ui.scene import Scene, Select
from lcm_tui.ui.widgets.rows import GAP, Point, Rows, TextView, remark, title
from lcm_tui.ui.work import Latest, tell

if TYPE_CHECKING:
    from lcm_tui.analysis.rerun.past_call import Changes

_BAR = 5


class RowMark(NamedTuple):
    """What a rerun is to do with a row."""

    how: Literal["left out", "unfolded", "edited"]
    old: str = ""
    new: str = ""


class PromptPane(Pane, Rows):
    """At a reply, the keys that would change the prompt only mark its rows for a rerun."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("X,delete", "mark('left out')"),
        Binding("x", "mark('unfolded')"),
        Binding("e", "mark('edited')"),
    ]
    empty = "What the model is sent will be listed here, with each part's tokens."
    _full_bar = 1

    def __init__(self, scene: Scene, id: str) -> None:
        super().__init__(scene, id)
        self._marks: dict[str, RowMark] = {}
        """By the name that a rerun knows the row by."""
        self._marked_step = 0

    @property
    def changes(self) -> "Changes":
        from lcm_tui.analysis.rerun.past_call import Changes

        def named(how: str) -> list[str]:
            return [name for name, mark in self._marks.items() if mark.how == how]

        return Changes(named("left out"), named("unfolded"), (), [self._marks[name][1:] for name in named("edited")])

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "mark" or self.scene.reply is not None

    def action_mark(self, how: Literal["left out", "unfolded", "edited"]) -> None:
        view = self.scene.view
        row = None if self.cursor is None else view.rows[self.cursor]
        if row is None or not (row.source or row.kind == "system"):
            tell(self, "Move to a message, a summary or the system prompt first.")
        elif how == "unfolded" and not isinstance(row.source, Summary):
            tell(self, "Only a summary can be unfolded.")
        elif how == "edited":
            old = text_of(view, selectable(row))
            fields = [Field("text", "", old, is_long=True)]
            form = Form("Edit it for the rerun", fields, lambda answers: _edit(old, answers.texts["text"]), "Done")
            self.app.push_screen(form, lambda mark: self._set_mark(row, mark) if mark else None)
        else:
            self._set_mark(row, None if self._marks.get(_name(row)) == RowMark(how) else RowMark(how))

    def _set_mark(self, row: Row, mark: RowMark | None) -> None:
        self._marks.pop(_name(row), None)
        if mark and (mark.how != "edited" or mark.old != mark.new):
            self._marks[_name(row)] = mark
        self.repaint()

    def update(self, previous: Scene | None) -> None:
        view, selection = self.scene.view, self.scene.selection
        reply = self.scene.reply
        what = f"What the model saw as it wrote #{reply.position}" if reply else f"The prompt after #{view.position}"
        is_in_title = view.layout.session_kind.is_ours or self.app.size.width >= SIDE_BY_SIDE_FROM
        source = "" if is_in_title else fidelity(view)
        self.heading = [joined([[(what, "bold")], [(f"{view.tokens:,} tokens", "dim")], [(source, "dim")]])]
        rerunning = (("X", "leave out"), ("e", "edit"), ("!", "rerun")) if reply else (("d", "changes"), ("J", "JSON"))
        self.keys = (("/", "search this prompt"), ("⏎", "read"), *rerunning)
        if view.step != self._marked_step:
            self._marks, self._marked_step = {}, view.step
        # A power of two, so that the bars do not all change with every step.
        self._full_bar = 1 << max((row.tokens for row in view.rows), default=0).bit_length()
        ids = [getattr(selection, "id", None)]
        if isinstance(selection, Summary | Entry) and (covering := view.covering(selection.first)):
            ids.append(covering.id)
        self.cursor = next((index for id in ids for index, row in enumerate(view.rows) if row.id == id), None)
        if reply and self.cursor is None and view.rows:
            self.cursor = len(view.rows) - 1
        if self.cursor is not None and (
            previous is None or previous.selection != selection or previous.view is not view
        ):
            self.reveal(self.cursor)
        elif selection is None and previous and previous.view.layout is not view.layout:
            self.rewind()

    @property
    def count(self) -> int:
        return len(self.scene.view.rows)

    def key(self, index: int) -> Hashable:
        view = self.scene.view
        row = view.rows[index]
        stand_in = stand_in_for(view.layout, row.source) if isinstance(row.source, Entry) else None
        return row[:3], stand_in, self._full_bar, self.scene.needle, self._marks.get(_name(row))

    def lay_out(self, index: int, width: int) -> list[Line]:
        view = self.scene.view
        row = view.rows[index]
        words = kind_colour(row.kind)
        weight = bar(row.tokens / self._full_bar, _BAR)
        label = lines.mark(row_label(view, row), self.scene.needle)
        if mark := self._marks.get(_name(row)):
            rest = [(plain(label), "strike dim")] if mark.how == "left out" else label
            label = [(f"{mark.how} ", "bold selected"), *rest]
        return [spread([("▎", words), *label], [(f"{row.tokens:>6,} ", "dim"), (weight, words)], width)]

    def moved_to(self, index: int) -> None:
        self.ask(Select(selectable(self.scene.view.rows[index])))

    def entered(self, index: int) -> None:
        self.ask(Select(selectable(self.scene.view.rows[index]), enter=True))


def _name(row: Row) -> str:
    return f"#{row.source.position}" if isinstance(row.source, Entry) else row.id


def _edit(old: str, new: str) -> RowMark:
    """Only the lines that differ, with one that does not if the change is an insertion."""
    before, after = old.split("\n"), new.split("\n")
    for end in (0, -1):
        while (
            before[1:] and after[1:] and before[end] == after[end] and "".join(before[1:] if not end else before[:-1])
        ):
            del before[end], after[end]
    return RowMark("edited", "\n".join(before), "\n".join(after))


# The request as JSON, as it is sent, except that an image is shown as its type and size.


class RequestPane(Pane, TextView):
    keys = (("↑↓", "scroll"), ("y", "copy"))
    empty = "The request will be shown here as JSON."

    def __init__(self, scene: Scene, id: str) -> None:
        super().__init__(scene, id)
        self._job = Latest(self)

    def update(self, previous: Scene | None) -> None:
        view = self.scene.view
        self._job.run(
            (view.step, self.scene.needle), partial(_rebuilt, pictureless(view.ledger), view.step), self._present
        )

    def to_copy(self) -> str:
        """With its images."""
        view = self.scene.view
        return json.dumps(shown_request(view_at(view.ledger, view.step)).body, indent=2, ensure_ascii=False)

    def _present(self, rebuilt: tuple[Line, str]) -> None:
        note, text = rebuilt
        sections: list[Section] = [note, BLANK, Body(text, "json")]
        self.set_sections(sections, self.scene.needle, keep_place=not self.scene.needle)


def _rebuilt(ledger: Pictureless, step: int, _: Progress) -> tuple[Line, str]:
    view = view_at(ledger, step)
    shown = shown_request(view, ledger.request_part)
    request, sent = shown.body, view.event.data.get("hash")
    if shown.is_stored:
        note = ("✓ The exact request of this call.", "good")
    elif not view.layout.session_kind.is_ours and requests.are_kept_near(ledger, step):
        note = ("The history between two calls. ← finds a call, with its exact request.", "recorded")
    elif not view.layout.session_kind.is_ours:
        note = ("Reconstructed from the transcript, which may not hold all that was sent.", "recorded")
    elif not sent:
        note = (
            "What a call at this moment would be sent." + (" ← finds a real one." * view.layout.session_kind.is_sent),
            "dim",
        )
    elif sent == digest(request):
        note = ("✓ Exactly what was sent: it matches the stored hash.", "good")
    elif any(isinstance(row.source, Entry) and row.source.key in ledger.lightened for row in view.rows):
        note = ("What was sent, with each image as its type and size. `lcm-tui verify` checks all of it.", "dim")
    else:
        note = ("✗ This differs from what was sent; run `lcm-tui verify`.", "bad")
    return [note], json.dumps(request, indent=2, ensure_ascii=False)


# How the prompt changed between two steps.

_MOST_ROWS = 200


class Diff(PointPane):
    keys = (("m", "compare from here"), ("[ ]", "compactions"))
    empty = "What changed in the prompt will be listed here."

    def update(self, previous: Scene | None) -> None:
        scene = self.scene
        key = (scene.view.step, scene.diff_from, scene.upcoming is not None)
        self.job.run(key, partial(self._points, scene), partial(self.present, key))

    def _points(self, scene: Scene, _: Progress) -> list[Point]:
        ledger, step = scene.view.ledger, scene.view.step
        if scene.upcoming:
            found, note = diff(view_at(ledger, step), scene.upcoming), "The compaction that comes next."
        else:
            first, last = sorted((scene.diff_from, step)) if scene.diff_from else default_pair(ledger, step)
            found = diff(view_at(ledger, first), view_at(ledger, last))
            note = "From the moment that you marked; m there clears it." if scene.diff_from else ""
        points = [remark(note, "selected")] if note else []
        points += [remark(found.headline, ""), remark(found.cache_verdict, "warn" if found.breaks_at else "good")]
        if (items := itemized(found.before, found.after))[1:] or found.breaks_at:
            points += [GAP, *map(_item_point, items), *title("Row by row")]
        return points + self._changes(found)

    def _changes(self, found: PromptDiff) -> list[Point]:
        points: list[Point] = []
        for change in found.changes[:_MOST_ROWS]:
            if change.kind == "replaced" or not points or points[-1].right is None:
                points.append(GAP)
            points += self._rows(found.after, change.added, "+", "good")
            points += self._rows(found.before, change.removed, "−", "bad")
            if change.kind == "replaced":
                points.append(remark(f"  replaced: {change.tokens:+,} tokens"))
        return points + _more(len(found.changes), "change")

    def _rows(self, view: View, rows: list[Row], sign: str, words: str) -> list[Point]:
        def label(row: Row) -> Line:
            return [(f"{sign} ", f"bold {words}"), *row_label(view, row)]

        points = [self.link(row, label(row), [(f"{sign}{row.tokens:,}", words)]) for row in rows[:_MOST_ROWS]]
        return points + _more(len(rows), "row")


def _item_point(item: SizeChange) -> Point:
    return Point([(f"{signed(item.tokens):>9} ", "bold"), (item.what, "")], indent=10)


def _more(count: int, noun: str) -> list[Point]:
    return [remark(f"  and {counted(count - _MOST_ROWS, 'more ' + noun)}")] if count > _MOST_ROWS else []
