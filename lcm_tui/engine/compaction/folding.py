"""The two moves that build the DAG: messages into leaves, and summaries into higher ones."""

import math
from collections.abc import Sequence
from itertools import groupby, pairwise

from lcm_tui.core.events import Entry
from lcm_tui.core.summaries import Summary
from lcm_tui.engine.compaction.draft import Draft
from lcm_tui.engine.prompt.dag import Item, exchanges, runs
from lcm_tui.engine.summarize.offline import OfflineSummarizer
from lcm_tui.engine.summarize.protocol import Written

FAN_IN = 4
_SHELF_WIDTH = 8
_LONGEST_SHELF = 32
_SHELF_TOKENS = 300
_CRUMBS = 300
"""Messages of fewer tokens than this are not worth a leaf of their own."""


def fold_leaves(draft: Draft, entries: list[Entry]) -> None:
    for run in runs(entries):
        for span in spans(draft, run):
            draft.fold(span)


def spans(draft: Draft, run: list[Entry]) -> list[list[Entry]]:
    """A run cut between exchanges into spans of about equal size."""
    left = draft.cost(run)
    even = left / max(1, math.ceil(left / draft.budget.leaf))
    found: list[list[Entry]] = [[]]
    filled = 0
    for exchange in exchanges(run):
        cost = draft.cost(exchange)
        if filled >= _CRUMBS and left >= _CRUMBS and (filled >= even or filled + cost > draft.budget.leaf):
            found.append([])
            filled = 0
        found[-1] += exchange
        filled, left = filled + cost, left - cost
    return found


def condense(draft: Draft, most_tokens: int) -> None:
    """Condense each full row of one depth, then the neighbours that cover least until `most_tokens` is met."""
    while (row := _full_row(draft)) and _fold_row(draft, row):
        pass
    while draft.cost(draft.summaries) > most_tokens and (row := _smallest_row(draft)) and _fold_row(draft, row):
        pass


def _fold_row(draft: Draft, row: list[Item]) -> bool:
    covered = sum(item.source_tokens for item in row if isinstance(item, Summary))
    target = draft.budget.condensed_target(covered, sum(summary.source_tokens for summary in draft.summaries))
    if not draft.fold(row, target):
        return False
    # Where the prompt has room for few summaries, the oldest takes in each new one and would deepen every time.
    if max(map(_depth, row)) > 1 + math.log2(1 + covered / draft.budget.leaf):
        rebalance(draft, row, target)
    return True


def rebalance(draft: Draft, folded: list[Item], target: int) -> None:
    """Let the summary just made of `folded` take over the children of the first, rather than stand above it.

    They are kept balanced under further summaries, written offline, or under pointers if `target` is 0.
    """
    if not isinstance(previous := folded[0], Summary):
        return
    made = next(summary for summary in draft.summaries if summary.first == previous.first)
    children = draft.dag.children(previous) if previous.depth else [previous]
    shelf: list[Item] = []
    for are_messages, group in groupby([*children, *folded[1:]], lambda item: isinstance(item, Entry)):
        members = list(group)
        if are_messages:
            leaves = spans(draft, [member for member in members if isinstance(member, Entry)])
            members = [_shelved(draft, leaf, target) for leaf in leaves]
        for member in members:
            shelf.append(member)
            while row := _crowded(shelf):
                shelf[row] = [_shelved(draft, shelf[row], target)]
    draft.put(draft.make_summary(shelf, Written(made.text, made.method, made.failures)))


def _crowded(shelf: list[Item]) -> slice | None:
    """The last ones if they are a full row of one depth, or else the shallowest stretch of a shelf that is too long."""
    depths = list(map(_depth, shelf))
    rows = [depths[start : start + _SHELF_WIDTH] for start in range(len(shelf) - _SHELF_WIDTH + 1)]
    if rows and len(set(rows[-1])) == 1:
        return slice(-_SHELF_WIDTH, None)
    if len(shelf) <= _LONGEST_SHELF:
        return None
    start = rows.index(min(rows, key=max))
    return slice(start, start + _SHELF_WIDTH)


def _depth(item: Item) -> int:
    return item.depth if isinstance(item, Summary) else -1


def _shelved(draft: Draft, items: Sequence[Item], target: int) -> Summary:
    written = draft.write(items, min(target, _SHELF_TOKENS), OfflineSummarizer()) if target else draft.pointer
    return draft.make_summary(items, written)


def _rows(draft: Draft) -> list[list[Summary]]:
    """Stretches of adjacent summaries of one depth."""
    by_depth = groupby(draft.context, lambda item: item.depth if isinstance(item, Summary) else None)
    return [[item for item in row if isinstance(item, Summary)] for depth, row in by_depth if depth is not None]


def _full_row(draft: Draft) -> list[Item]:
    return next((list(row[:FAN_IN]) for row in _rows(draft) if len(row) >= FAN_IN), [])


def _smallest_row(draft: Draft) -> list[Item]:
    # Taking the smallest keeps the DAG balanced, so old history is not summarized again and again.
    choices = [row for row in _rows(draft) if len(row) > 1] or [list(pair) for pair in pairwise(draft.summaries)]
    for row in sorted(choices, key=lambda row: sum(summary.source_tokens for summary in row)):
        span = [item for item in draft.context if row[0].first <= item.first <= row[-1].last]
        if draft.cost(span) - draft.cost(row) < _CRUMBS:
            return span
    return []


# One summary that rolls forward over all that has left the prompt, for the strategies that show no DAG.

_POINTER_AND_TASK = 150


def through(draft: Draft, old: Sequence[Entry]) -> list[Item]:
    """The context from its start to the last of `old`, and any summaries right after."""
    last = old[-1].position if old else 0
    staying = (index for index, item in enumerate(draft.context) if isinstance(item, Entry) and item.position > last)
    return draft.context[: next(staying, len(draft.context))]


def roll(draft: Draft, items: list[Item], target: int = 0) -> None:
    """Fold adjacent items into one summary of about `target` tokens, or a pointer if that is 0."""
    if not any(isinstance(item, Entry) for item in items) and len(items) < 2:
        return
    if draft.fold(items, target):
        rebalance(draft, items, target)


def drop_oldest(draft: Draft, old: list[Entry]) -> None:
    """Put the oldest exchanges behind a pointer until the prompt is down to its goal, or all of `old` are."""
    excess = draft.size - draft.budget.goal
    dropped: list[Entry] = []
    for exchange in exchanges(old):
        dropped += exchange
        if (excess := excess - draft.cost(exchange)) < -_POINTER_AND_TASK:
            break
    roll(draft, through(draft, dropped))
