"""The selection in full."""

from lcm_tui.core.events import Entry
from lcm_tui.core.messages import Block
from lcm_tui.core.strings import counted, span_label
from lcm_tui.core.summaries import Summary
from lcm_tui.engine.prompt.view import Row, View, stand_in_for
from lcm_tui.present.audit import how_written
from lcm_tui.present.clock import clock_of
from lcm_tui.present.kinds import SPEAKERS, kind_name
from lcm_tui.present.turns import topic
from lcm_tui.ui.look.highlight import BLANK, Body, Section, heading, markdown, message_sections
from lcm_tui.ui.look.labels import SHORT_FORMS
from lcm_tui.ui.look.lines import Line, joined
from lcm_tui.ui.panes.base import Pane, text_of
from lcm_tui.ui.scene import Scene, Selection
from lcm_tui.ui.widgets.rows import TextView

_CALL_WITHIN = 40
_UNSEEN = (
    "The provider counted this many more tokens than the log holds. They are the system prompt, the tool "
    "definitions, and any history from before the file began."
)
_EARLIER = "Older messages that are in the prompt too. The conversation lists each of them."


class Detail(Pane, TextView):
    keys = (("↑↓", "scroll"), ("g", "what the model saw"), ("y", "copy"))
    empty = "Select a message or a summary to read it here."

    def update(self, previous: Scene | None) -> None:
        scene, subject = self.scene, self.scene.subject
        same = previous is not None and (previous.subject, previous.needle) == (subject, scene.needle)
        if not same or (previous and previous.view.layout is not scene.view.layout):
            self.set_sections(describe(scene.view, subject) if subject else [], scene.needle, keep_place=same)


def describe(view: View, selection: Selection) -> list[Section]:
    if isinstance(selection, Summary):
        return _summary(view, selection)
    return _message(view, selection) if isinstance(selection, Entry) else _part(view, selection)


def _summary(view: View, summary: Summary) -> list[Section]:
    path = view.path(summary.first)
    place = "in the prompt" if path[:1] == [summary] else _inside(path[0]) if summary in path else "replaced since"
    made = view.ledger.summaries.step(summary.id)
    when = clock_of(view.ledger).full(view.ledger.event(made)) if made else ""
    sections: list[Section] = [
        [(topic(view.dag, summary), "bold summary")],
        [
            (f"Summary of {span_label(summary.first, summary.last)}  ", ""),
            (place, "good" if path[:1] == [summary] else "dim"),
        ],
        _facts(
            counted(view.size_of(summary), "token"), how_written(summary), summary.focus and f"focus: {summary.focus}"
        ),
        _facts(when, summary.id),
        *([(f"⚠ {failure}", "warn")] for failure in summary.failures),
    ]
    if summary.stale:
        sections.append([("⚠ Out of date: a summary under it was rewritten since. Press r to redo it.", "warn")])
    if summary.files:
        sections.append(_facts("files", *summary.files))
    return [*sections, BLANK, *markdown(summary.text)]


def _message(view: View, entry: Entry) -> list[Section]:
    message, covering = view.ledger.message(entry), view.covering(entry.position)
    quote = next((quote.kind for quote in view.layout.quotes if quote.position == entry.position), "")
    stand_in = stand_in_for(view.layout, entry)
    if entry.position > view.position:
        place = ("the reply to this prompt", "selected")
    elif covering and not quote and message.typed and view.layout.note("words"):
        place = (f"{_inside(covering)}; w lists which of your words are still in the prompt", "dim")
    elif covering and not quote:
        place = (f"left the prompt; {_inside(covering)}", "warn")
    elif stand_in:
        place = (f"in the prompt only in short ({SHORT_FORMS.get(stand_in.kind, stand_in.kind)})", "warn")
    else:
        kind = "pin" if entry.position in view.layout.pins else quote
        place = ("in the prompt" + (f" ({kind_name(kind)})" if kind else ""), "good")
    sections: list[Section] = [
        [(f"#{entry.position} {SPEAKERS[entry.origin]}  ", f"bold {entry.origin}"), place],
        _facts(
            clock_of(view.ledger).full(view.ledger.event(entry.step)),
            counted(view.scaled(entry.tokens), "token"),
            f"step {entry.step}",
            entry.id,
        ),
    ]
    if stand_in and (quote or not covering):
        shown = "\n".join(filter(None, stand_in.texts))
        sections += [*heading("What the model sees", "warn"), Body(shown, "", "dim"), *heading("The original", "warn")]
    return sections + message_sections(message, _calls_before(view, entry) if entry.results else {})


def _calls_before(view: View, entry: Entry) -> dict[str, Block]:
    earlier = view.ledger.entries(max(1, entry.position - _CALL_WITHIN), entry.position - 1)
    asker = next((other for other in reversed(earlier) if other.calls), None)
    return {call["id"]: call for call in view.ledger.message(asker).blocks("tool_use")} if asker else {}


def _part(view: View, row: Row) -> list[Section]:
    text = {"unseen": _UNSEEN, "earlier": _EARLIER}.get(row.kind) or text_of(view, row)
    title: Line = [(kind_name(row.kind), "bold"), (f"  {counted(row.tokens, 'token')}", "dim")]
    return [title, BLANK, Body(text, "json" if row.kind == "tools" else "")]


def _inside(summary: Summary) -> str:
    return f"inside the summary of {span_label(summary.first, summary.last)}"


def _facts(*facts: str) -> Line:
    return joined([[(fact, "dim")] for fact in facts])
