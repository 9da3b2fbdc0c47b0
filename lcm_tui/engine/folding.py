"""The two moves that build the DAG: messages into leaves, and summaries into higher ones."""

import math
from itertools import groupby, pairwise

from lcm_tui.core.events import Entry
from lcm_tui.core.summaries import Summary
from lcm_tui.engine.dag import Item, exchanges, runs
from lcm_tui.engine.draft import Draft

FAN_IN = 4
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
    while (row := _full_row(draft)) and draft.fold(row):
        pass
    while draft.cost(draft.summaries) > most_tokens and (row := _smallest_row(draft)) and draft.fold(row):
        pass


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
