"""The course of a session in the store."""

from collections.abc import Iterator
from functools import lru_cache, partial

from lcm_tui.analysis.findings.course import Change, Course, Cut, Line, change_between
from lcm_tui.core.events import Call, Entry, Event
from lcm_tui.core.messages import Message, Usage
from lcm_tui.core.progress import Progress
from lcm_tui.core.summaries import OPAQUE, uncovered
from lcm_tui.engine.words import edits_at
from lcm_tui.store import requests
from lcm_tui.store.ledger import Ledger

_REPORT_EVERY = 500


def course_of_ledger(ledger: Ledger, progress: Progress | None = None) -> Course:
    head = ledger.head()
    entries: list[Entry] = []
    lines: list[Line] = []
    for event, entry in ledger.history(last=head.step):
        if entry:
            entries.append(entry)
            tokens = (entry.stand_in or entry).tokens - (entry.thinking if entry.role == "assistant" else 0)
            lines.append(
                Line(entry.position, entry.step, event.time, entry.origin, tokens, entry.calls + entry.results > 0)
            )
        if progress and event.step % _REPORT_EVERY == 0:
            progress(event.step, 2 * head.step)

    @lru_cache(maxsize=128)
    def read(position: int) -> Message:
        entry = entries[position - 1]
        if progress and position % (_REPORT_EVERY // 10) == 0:
            progress(head.step + entry.step, 2 * head.step)
        message = ledger.message(entry)
        return Message(entry.role, entry.stand_in.apply(message.content), entry.origin) if entry.stand_in else message

    calls = ledger.calls(head.step)
    offered = ledger.layout(ledger.event(calls[0].step)).settings.tools if calls else []
    return Course(
        lines,
        calls,
        _cuts(ledger, ledger.marks(last=head.step)),
        list(side_calls(ledger)),
        [(entry.position, text) for entry, text in ledger.typed(1, head.position)],
        [tool for tool in offered if tool in ledger.layout(head).settings.tools],
        is_weighed=True,
        read=read,
        change=partial(_change, ledger),
    )


def _cuts(ledger: Ledger, marks: list[Event]) -> list[Cut]:
    cuts: list[Cut] = []
    struck = [edit.text for edit in edits_at(ledger) if edit.mark == "struck"]
    covered: set[int] = set()
    quoted: set[int] = set()
    for event in marks:
        if event.kind == "undo" and cuts and cuts[-1].step == event.data.get("undone"):
            covered.difference_update(cuts.pop().gone)
        if event.kind not in ("compaction", "microcompaction"):
            continue
        layout, fresh = ledger.layout(event), set[int]()
        for summary in map(ledger.summaries.get, event.data.get("summaries", ())):
            below = [ledger.summaries.get(id) for id in summary.children]
            for first, last in uncovered(below, summary.first, summary.last):
                fresh.update(range(first, last + 1))
        fresh = (fresh | layout.stand_ins.keys()) - covered
        covered |= fresh
        leaving, quoted = fresh | quoted, {quote.position for quote in layout.quotes}
        is_compaction = event.kind == "compaction"
        cuts.append(
            Cut(
                event.step,
                is_compaction,
                sorted(leaving - quoted),
                partial(_summaries, ledger, event),
                partial(_notes, ledger, event, struck),
            )
        )
    return cuts


def _summaries(ledger: Ledger, event: Event) -> str | None:
    summaries = [ledger.summaries.get(id) for id in ledger.layout(event).summaries]
    return None if any(each.method == OPAQUE for each in summaries) else "\n".join(each.text for each in summaries)


def _notes(ledger: Ledger, event: Event, struck: list[str]) -> str:
    """What the person struck was meant to go, so it counts as kept."""
    return "\n".join([*(note.text for note in ledger.layout(event).notes), *struck])


def side_calls(ledger: Ledger) -> Iterator[Call]:
    """What was paid for beside the replies: summaries, side requests and an advisor's passes."""
    for event, _ in ledger.history():
        for model, values in event.data.get("also", ()):
            yield Call(0, event.step, 0, Usage(*values), model, event.time)
        for values in event.data.get("spent", ()):
            yield Call(0, event.step, 0, Usage(*values), event.data.get("model", ""), event.time)


def _change(ledger: Ledger, before: Call, now: Call) -> Change | None:
    earlier, later = ledger.event(before.step), ledger.event(now.step)
    if (first := earlier.data.get("request")) and (second := later.data.get("request")):
        return change_between(requests.get(ledger.store, first), requests.get(ledger.store, second))
    old, new = ledger.layout(earlier), ledger.layout(later)
    if old.settings.tools != new.settings.tools:
        return Change("tools")
    if (old.settings.system, old.fixed_tokens) != (new.settings.system, new.fixed_tokens):
        return Change("system")
    if earlier.layout_key != later.layout_key and new.truth.is_ours:
        return Change("steering")
    return None
