"""Checks the invariants on stored data, in one pass over each ledger."""

from collections.abc import Callable, Iterator
from functools import partial

from lcm_tui.core.errors import LcmError
from lcm_tui.core.events import Entry, Event, Original
from lcm_tui.core.progress import Progress
from lcm_tui.core.session_kind import SessionKind
from lcm_tui.core.strings import one_line
from lcm_tui.core.summaries import Summary, summary_id
from lcm_tui.engine.prompt.assembly import Assembly
from lcm_tui.engine.prompt.dag import Dag, Item
from lcm_tui.engine.prompt.view import View, item_tokens, view_at
from lcm_tui.store import catalog, integrity, requests
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger

_MOST_PER_SESSION = 20
_PROGRESS_STEPS = 1000
_UNREADABLE = (LcmError, ValueError, TypeError, LookupError, AttributeError, ArithmeticError)
"""What reading rows that someone has changed can raise."""


def verify(store: Store, progress: Progress = lambda done, total: None) -> list[str]:
    """Each problem in one line. Writers may carry on meanwhile."""
    problems: list[str] = []
    try:
        with store.snapshot():
            if problems := integrity.file_problems(store):
                return problems
            sessions = catalog.sessions(store)
            done, steps = 0, sum(info.steps for info in sessions)
            tables = steps // 2 + 1  # About what checking the tables costs, in steps.
            checked: dict[int, int] = {}
            for info in sessions:
                report = partial(lambda before, step: progress(before + step, steps + tables), done)
                problems += _Check(catalog.find(store, info.id), checked).run(report)
                done += info.steps
            problems += integrity.table_problems(
                store, lambda done, total: progress(steps + tables * done // total, steps + tables)
            )
            progress(steps + tables, steps + tables)
    except _UNREADABLE as error:
        problems.append(f"The store cannot be checked to its end: {one_line(str(error))}")
    return problems


def session_problems(ledger: Ledger) -> list[str]:
    return _Check(ledger, {}).run(None)


class _Check:
    def __init__(self, ledger: Ledger, checked: dict[int, int]) -> None:
        """`checked` has the position of each message whose id was found right, so that sharing costs little."""
        self._ledger = ledger
        self._dag = Dag(ledger)
        self._checked = checked
        self._made_at: dict[str, int] = {}
        self._cuts: set[int] = set()
        self._kinds: set[SessionKind] = set()
        self._assembly: Assembly | None = None

    def run(self, progress: Callable[[int], None] | None) -> list[str]:
        found: list[str] = []
        step = 1
        try:
            self._made_at = self._ledger.summaries.steps()
            found += [f"step {at}: {fault}" for id, at in self._made_at.items() for fault in self._summary(id)]
            previous = None
            for event, entry in self._ledger.history():
                step = event.step
                found += [f"step {step}: {fault}" for fault in self._event(previous, event, entry)]
                previous = event
                if len(found) >= _MOST_PER_SESSION:
                    break
                if progress and step % _PROGRESS_STEPS == 0:
                    progress(step)
            info = catalog.info(self._ledger)
            # A fork is live from its start, though its layouts are its source's until its first call.
            if info.session_kind not in self._kinds and not (
                info.relation == "fork" and info.session_kind.can_carry_on
            ):
                found.append(f"step 1: it is listed as {info.session_kind}, but its ledger is not")
        except _UNREADABLE as error:
            found.append(f"step {step}: the history cannot be read ({one_line(str(error)).rstrip('.')})")
        if progress:
            progress(step)
        return [f"Session {self._ledger.id}, {fault}." for fault in found[:_MOST_PER_SESSION]]

    def _summary(self, id: str) -> Iterator[str]:
        summary = self._dag.get(id)
        children = self._dag.children(summary)
        below = [child for child in children if isinstance(child, Summary)]
        if summary_id([child.id for child in children], summary) != id:
            yield f"the text or sources of {id} do not match its id"
        if not _is_tiling(children, summary.first, summary.last):
            yield f"the children of {id} do not make up its span"
        if summary.depth != max((child.depth + 1 for child in below), default=0):
            yield f"the depth of {id} is wrong"
        sizes = (child.source_tokens if isinstance(child, Summary) else child.tokens for child in children)
        if summary.source_tokens != sum(sizes):
            yield f"the size of the sources of {id} is wrong"
        if any(child.id not in self._made_at for child in below):
            yield f"a child of {id} is not this session's"

    def _event(self, previous: Event | None, event: Event, entry: Entry | None) -> Iterator[str]:
        step, position, base = (previous.step, previous.position, previous.meter.base) if previous else (0, 0, 0)
        layout = self._ledger.layout(event)
        if event.step != step + 1:
            yield f"the ledger jumps here from step {step}"
        if event.position != position + (event.kind == "message"):
            yield f"the count of messages jumps from {position} to {event.position}"
        if (event.kind == "message") != (entry is not None):
            yield "its message is missing" if entry is None else f"a {event.kind} event holds a message"
        if entry:
            yield from self._message(entry)
        if previous is None or event.layout_key != previous.layout_key:
            self._assembly = None
            yield from self._epoch(view_at(self._ledger, event.step))
        elif event.meter.base != base + (item_tokens(layout, entry) if entry else 0):
            yield "the meter is not the sum of the prompt's rows"
        if event.kind == "call":
            if layout.session_kind.is_ours and event.meter.tokens > layout.settings.limit:
                yield f"a call of {event.meter.tokens:,} tokens is over the limit of {layout.settings.limit:,}"
            if "request" in event.data and not requests.exists(self._ledger.store, event.data["request"]):
                yield "the request that was sent is missing"
            if "hash" in event.data:
                self._assembly = self._assembly or Assembly(view_at(self._ledger, event.step))
                if self._assembly.call_hash() != event.data["hash"]:
                    yield "the prompt is not the request that was sent"

    def _message(self, entry: Entry) -> Iterator[str]:
        if self._checked.get(entry.key) != entry.position:
            message = self._ledger.message(entry)
            if message.id_at(entry.position) != entry.id or not self._ledger.is_searchable(Original(entry, message)):
                yield f"the content of message #{entry.position} does not match its id"
            elif message.tool_counts != (entry.calls, entry.results):
                yield f"the counts of tool calls and results of message #{entry.position} are wrong"
            else:
                self._checked[entry.key] = entry.position
        if self._assembly:
            self._assembly.append(entry)

    def _epoch(self, view: View) -> Iterator[str]:
        layout = view.layout
        self._kinds.add(layout.session_kind)
        if layout.step != view.step:
            yield f"it has the layout of step {layout.step}"
        if not _is_tiling(list(view.context), 1, view.position):
            yield "the context does not hold each message once, in order"
        if any(self._made_at.get(id, view.step + 1) > view.step for id in layout.summaries):
            yield "the context holds a summary that the session had not made"
        if view.event.meter.base != sum(row.tokens for row in view.estimated_rows()):
            yield "the meter is not the sum of the prompt's rows"
        new = [self._dag.get(id) for id in view.event.data.get("summaries", ())]
        cuts = {cut for summary in new for cut in (summary.first - 1, summary.last)} - self._cuts
        self._cuts |= cuts
        if not layout.session_kind.is_ours:
            return
        task = self._ledger.newest_human(view.position)
        quoted = {quote.position for quote in layout.quotes}
        for position in [*layout.pins, *([task.position] if task else [])]:
            if view.covering(position) and position not in quoted:
                yield f"message #{position} has left the prompt, though it is pinned or the newest request"
        for cut in sorted(cuts):
            if self._parts_an_exchange(cut, view.position):
                yield f"a summary parts a call from its result after message #{cut}"

    def _parts_an_exchange(self, cut: int, last: int) -> bool:
        """A result that came after its call was summarized is not the summary's fault, so `last` bounds the search."""
        ledger = self._ledger
        answers: set[str] = set()
        for position in range(cut + 1, last + 1):
            if (entry := ledger.entry(position)).role == "assistant":
                break
            if entry.results:
                answers |= {block["tool_use_id"] for block in ledger.message(entry).blocks("tool_result")}
        for position in range(cut, 0, -1) if answers else ():
            message = ledger.message(ledger.entry(position))
            if message.role == "assistant":
                return any(block["id"] in answers for block in message.blocks("tool_use"))
            answers -= {block["tool_use_id"] for block in message.blocks("tool_result")}
        return False


def _is_tiling(items: list[Item], first: int, last: int) -> bool:
    return [item.first for item in items] + [last + 1] == [first] + [item.last + 1 for item in items]
