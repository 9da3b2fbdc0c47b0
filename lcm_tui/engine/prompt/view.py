"""A session at one step: its context, and the rows of its prompt."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from lcm_tui.core.events import Entry, Event, Original
from lcm_tui.core.layout import SYSTEM_NOTES, Layout, Note, StandIn
from lcm_tui.core.messages import THINKING, Message
from lcm_tui.core.summaries import Summary
from lcm_tui.engine.prompt.budget import Budget
from lcm_tui.engine.prompt.dag import Dag, Item, fill_gaps
from lcm_tui.store.ledger import Ledger

QUOTE_KINDS = ("task", "pin", "retrieved", "kept", "standing")


class Row(NamedTuple):
    """One part of a prompt."""

    id: str
    kind: str
    """`system`, `tools`, `summary`, `message`, `tool_result`, a Quote's or a Note's kind; `unseen` for what another
    agent's transcript does not hold; `earlier` for the messages that an abridged view leaves out."""
    tokens: int
    source: Summary | Entry | Note | None = None


def stand_in_for(layout: Layout, entry: Entry) -> StandIn | None:
    return None if entry.position in layout.pins else layout.stand_ins.get(entry.position, entry.stand_in)


def item_tokens(layout: Layout, item: Item) -> int:
    """What a member of the context costs, in base units."""
    if isinstance(item, Summary):
        return item.tokens
    has_stand_in = item.stand_in or item.position in layout.stand_ins
    stand_in = stand_in_for(layout, item) if has_stand_in else None
    if stand_in and stand_in.is_whole:
        return stand_in.tokens
    tokens = (stand_in or item).tokens
    return tokens - item.thinking if item.position <= layout.position else tokens


def shown_message(ledger: Ledger, layout: Layout, entry: Entry) -> Message:
    """A message as the prompt has it: with its stand-in, and without an earlier epoch's thinking."""
    message = ledger.message(entry)
    content = message.content
    if stand_in := stand_in_for(layout, entry):
        content = stand_in.apply(content)
    if entry.position <= layout.position:
        content = [block for block in content if block["type"] not in THINKING]
    return Message(entry.role, content, entry.origin, message.said)


def originals_for_prompt(ledger: Ledger, layout: Layout, entries: Sequence[Entry]) -> Iterator[Original]:
    """Messages as summaries and notes may draw on them: whole, unless the person dropped or reworded them."""
    dropped = layout.dropped
    for entry, message in zip(entries, ledger.messages(entries), strict=True):
        if stand_in := dropped.get(entry.position):
            content = [block for block in stand_in.apply(message.content) if block["type"] not in THINKING]
            yield Original(entry, Message(entry.role, content, entry.origin))
        else:
            yield Original(entry, message)


class View(Struct, frozen=True, dict=True):
    dag: Dag
    event: Event
    layout: Layout
    context: Sequence[Item]
    abridged: bool = False
    """Whether old uncovered messages were left out of `context` to keep the view cheap."""

    @property
    def ledger(self) -> Ledger:
        return self.dag.ledger

    @property
    def step(self) -> int:
        return self.event.step

    @property
    def position(self) -> int:
        return self.event.position

    @property
    def tokens(self) -> int:
        return self.event.meter.tokens

    @property
    def budget(self) -> Budget:
        return Budget.in_tokens(self.layout, self.event.meter)

    @cached_property
    def summaries(self) -> list[Summary]:
        """Those in the prompt."""
        return [item for item in self.context if isinstance(item, Summary)]

    def scaled(self, base: int) -> int:
        """An estimate in the same tokens as `tokens`."""
        return round(base * self.event.meter.ratio)

    def size_of(self, summary: Summary) -> int:
        """The one figure that is shown for it everywhere."""
        return next((row.tokens for row in self.rows if row.id == summary.id), self.scaled(summary.tokens))

    def covering(self, position: int) -> Summary | None:
        """The summary that stands for a message in the prompt."""
        return next((summary for summary in self.summaries if summary.covers(position)), None)

    def path(self, position: int) -> list[Summary]:
        return self.dag.path(self.summaries, position)

    @cached_property
    def rows(self) -> list[Row]:
        """The prompt's parts in order. Their tokens add up to `tokens` exactly."""
        meter, estimates = self.event.meter, self.estimated_rows()
        rows = [Row("unseen", "unseen", meter.unseen)] if meter.unseen else []
        base, seen = sum(row.tokens for row in estimates) or 1, meter.tokens - meter.unseen
        running = given = 0
        for id, kind, tokens, source in estimates:
            running += tokens
            share = running * seen // base - given
            given += share
            rows.append(Row(id, kind, share, source))
        return rows

    @cached_property
    def totals(self) -> dict[str, int]:
        """Tokens by kind of row."""
        totals: Counter[str] = Counter()
        for row in self.rows:
            totals[row.kind] += row.tokens
        return dict(totals)

    def estimated_rows(self) -> list[Row]:
        """The rows in base tokens, which add up to the meter's `base`."""
        layout, settings = self.layout, self.layout.settings
        notes = [Row(note.kind, note.kind, note.tokens, note) for note in layout.notes if note.text]
        fixed = [Row("system", "system", settings.system_tokens), *(n for n in notes if n.kind in SYSTEM_NOTES)]
        fixed = [row for row in [*fixed, Row("tools", "tools", settings.tools_tokens)] if row.tokens]
        history: list[Row] = []
        after_summaries = 0
        for item in self.context:
            if isinstance(item, Entry):
                kind = "tool_result" if item.results else "message"
                if tokens := item_tokens(layout, item):
                    history.append(Row(item.id, kind, tokens, item))
                continue
            start = len(history)
            history.append(Row(item.id, "summary", item.tokens, item))
            for quote in layout.quotes:
                if item.covers(quote.position):
                    entry = self.ledger.entry(quote.position)
                    history.append(Row(entry.id, quote.kind, quote.tokens, entry))
            if layout.order and layout.is_theirs:
                history[start:] = _in_order(history[start:], layout.order)
            after_summaries = len(history)
        late = [note for note in notes if note.kind not in SYSTEM_NOTES]
        if self.abridged and (rest := self.event.meter.base - sum(r.tokens for r in fixed + history + late)) > 0:
            late.append(Row("earlier", "earlier", rest))
        rows = fixed + history[:after_summaries] + late + history[after_summaries:]
        kinds = [row.kind for row in rows] if layout.note("words") else []
        if "words" in kinds and "task" in kinds:
            rows.insert(kinds.index("task"), rows.pop(kinds.index("words")))  # The newest request comes after them.
        return rows


def _in_order(rows: list[Row], order: tuple[int, ...]) -> list[Row]:
    ranks = {position: rank for rank, position in enumerate(order)}
    return sorted(rows, key=lambda r: ranks.get(r.source.position if isinstance(r.source, Entry) else 0, len(order)))


def view_at(ledger: Ledger, step: int | None = None, most_messages: int | None = None) -> View:
    """The state just after a step. With `most_messages`, older uncovered messages become one `earlier` row."""
    event = ledger.event(step)
    layout, dag = ledger.layout(event), Dag(ledger)
    summaries = [dag.get(id) for id in layout.summaries]
    uncovered = event.position - sum(summary.last - summary.first + 1 for summary in summaries)
    raw_from = event.position - most_messages + 1 if most_messages and uncovered > most_messages else 1
    return View(dag, event, layout, fill_gaps(ledger, summaries, 1, event.position, raw_from), raw_from > 1)
