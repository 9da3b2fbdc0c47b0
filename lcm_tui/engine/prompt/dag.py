"""Walks over the summary DAG. None recurses, since a rolling summary can be thousands deep."""

from collections.abc import Iterable, Iterator, Sequence

from lcm_tui.core.errors import BadInput, NotFound
from lcm_tui.core.events import Entry
from lcm_tui.core.strings import one_line
from lcm_tui.core.summaries import Summary
from lcm_tui.store.ledger import Ledger
from lcm_tui.text.composed import NEW_ID

Item = Summary | Entry
"""A member of a context, or a summary's child."""


def fill_gaps(ledger: Ledger, summaries: Sequence[Summary], first: int, last: int, raw_from: int = 1) -> list[Item]:
    """The summaries, and in between them the messages of the span that they leave out (from `raw_from` on)."""
    items: list[Item] = []
    for summary in summaries:
        if first < summary.first:
            items += ledger.entries(max(first, raw_from), summary.first - 1)
        items.append(summary)
        first = summary.last + 1
    return [*items, *ledger.tail(max(first, raw_from), last)] if first <= last else items


class Dag:
    """A session's summaries, and any that a draft has not stored yet."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.unsaved: dict[str, Summary] = {}

    def get(self, id: str) -> Summary:
        return self.unsaved.get(id) or self.ledger.summaries.get(id)

    def below(self, summary: Summary) -> list[Summary]:
        return [self.get(id) for id in summary.children]

    def children(self, summary: Summary) -> list[Item]:
        return fill_gaps(self.ledger, self.below(summary), summary.first, summary.last)

    def walk(self, roots: Iterable[Summary]) -> Iterator[Summary]:
        """The roots and all summaries under them, each before its children."""
        stack = list(roots)[::-1]
        while stack:
            summary = stack.pop()
            yield summary
            stack += self.below(summary)[::-1]

    def path(self, roots: Iterable[Summary], position: int) -> list[Summary]:
        """The summaries that cover a message, from the top down."""
        path: list[Summary] = []
        while covering := next((summary for summary in roots if summary.covers(position)), None):
            path.append(covering)
            roots = self.below(covering)
        return path


def find_item(ledger: Ledger, prefix: str) -> Item:
    """The message or summary whose id starts with `prefix`, with or without `msg_` or `sum_`; `#12` is a position."""
    if prefix.startswith("#") and prefix[1:].isdecimal() and len(prefix) < 16:
        return ledger.entry(int(prefix[1:]))
    if prefix.startswith(NEW_ID):
        return _summary_from(ledger, find_item(ledger, "msg_" + prefix.removeprefix(NEW_ID)).first)
    found: list[Item] = []
    for kind in ("", "msg_", "sum_") if prefix else ():
        found += [*ledger.entries_with_prefix(kind + prefix), *ledger.summaries.with_prefix(kind + prefix)]
    if not found:
        raise NotFound(f"No message or summary in session {ledger.id} starts with {one_line(prefix, 60)!r}.")
    if len(found) > 1:
        raise BadInput(f"More than one id starts with {prefix!r}; give more of it.")
    return found[0]


def _summary_from(ledger: Ledger, position: int) -> Summary:
    """Of the newest compaction's leaves, the one that has a message."""
    dag = Dag(ledger)
    if not (path := dag.path(map(dag.get, ledger.layout(ledger.head()).summaries), position)):
        raise NotFound(f"No summary in session {ledger.id} has message #{position}.")
    return path[:2][-1]


def exchanges(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Adjacent messages in the groups that are never split: a reply, its results, and whatever came in between."""
    groups: list[list[Entry]] = []
    reply_at: int | None = None
    for entry in entries:
        if groups and groups[-1][-1].position != entry.position - 1:
            reply_at = None
        if entry.results and reply_at is not None:
            groups[reply_at:] = [[member for group in groups[reply_at:] for member in group] + [entry]]
            continue
        if entry.role == "assistant":
            reply_at = len(groups) if entry.calls else None
        groups.append([entry])
    return groups


def runs(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Messages split wherever a summary lies between two of them."""
    found: list[list[Entry]] = []
    for entry in entries:
        if not found or found[-1][-1].position != entry.position - 1:
            found.append([])
        found[-1].append(entry)
    return found
