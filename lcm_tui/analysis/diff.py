"""How one prompt differs from another, row by row, and how much of a provider's cache survives."""

import json
from bisect import bisect_right
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal

from lcm_tui.core.events import Entry
from lcm_tui.core.layout import Note
from lcm_tui.core.strings import counted, span_label
from lcm_tui.core.summaries import Summary
from lcm_tui.engine.prompt.view import QUOTE_KINDS, Row, View, stand_in_for
from lcm_tui.store.ledger import Ledger

_CALL_WITHIN = 200


@dataclass(frozen=True, slots=True)
class Change:
    removed: list[Row]
    """Rows of the first prompt."""
    added: list[Row]
    """Rows of the second that took their place."""

    @property
    def kind(self) -> Literal["added", "removed", "replaced"]:
        return "replaced" if self.removed and self.added else "added" if self.added else "removed"

    @property
    def tokens(self) -> int:
        return sum(row.tokens for row in self.added) - sum(row.tokens for row in self.removed)


@dataclass(frozen=True, slots=True)
class PromptDiff:
    before: View
    after: View
    changes: list[Change]
    """In the prompt's order."""
    unchanged: int
    """How many rows both prompts have."""
    cached_tokens: int
    """The size of the prefix that both share, which is the most that a provider's cache can serve."""
    breaks_at: Row | None
    """The first row of `before` that is not in that prefix; None if the prompt only grew."""

    @property
    def tokens(self) -> int:
        return self.after.tokens - self.before.tokens

    @property
    def headline(self) -> str:
        removed = sum(len(change.removed) for change in self.changes)
        added = sum(len(change.added) for change in self.changes)
        first, last = self.before.position, self.after.position
        when = f"After #{last}" if first == last else f"From #{first} to #{last}"
        return (
            f"{when}: {self.before.tokens:,} → {self.after.tokens:,} tokens "
            f"({self.tokens:+,}); {counted(removed, 'row')} out, {added:,} in, {self.unchanged:,} unchanged."
        )

    @property
    def cache_verdict(self) -> str:
        sizes = f"{self.cached_tokens:,} tokens can stay cached, and {self.after.tokens - self.cached_tokens:,} are new"
        if self.breaks_at is None:
            return f"The cached prefix holds: {sizes}."
        source = self.breaks_at.source
        where = span_label(source.first, source.last) if isinstance(source, Summary | Entry) else self.breaks_at.id
        where = f"the summary of {where}" if isinstance(source, Summary) else where
        return f"The cached prefix breaks at {where}: {sizes}."


def default_pair(ledger: Ledger, step: int | None = None) -> tuple[int, int]:
    """The steps to compare: across the step if it rewrote the prompt, else from the previous model call."""
    event = ledger.event(step)
    if event.step == 1:
        return 1, 1
    if ledger.event(event.step - 1).layout_key != event.layout_key:
        return event.step - 1, event.step
    for last in range(event.step - 1, 0, -_CALL_WITHIN):
        events = ledger.events(max(1, last - _CALL_WITHIN + 1), last)
        if calls := [earlier.step for earlier in events if earlier.kind == "call"]:
            return calls[-1], event.step
    return 1, event.step


def diff(before: View, after: View) -> PromptDiff:
    """`after` may be a draft's preview."""
    old, new = _by_content(before), _by_content(after)
    shared = 0
    for old_key, new_key in zip(old, new, strict=False):
        if old_key != new_key:
            break
        shared += 1
    removed = [row for key, row in old.items() if key not in new]
    added = [row for key, row in new.items() if key not in old]
    cached = sum(row.tokens for row in list(new.values())[:shared])
    breaks_at = list(old.values())[shared] if shared < len(old) else None
    return PromptDiff(before, after, _paired(removed, added), len(new) - len(added), cached, breaks_at)


def _by_content(view: View) -> dict[Hashable, Row]:
    """The rows in the order in which a provider caches them: tools come before the system prompt."""
    rows = sorted(view.rows, key=lambda row: row.kind != "tools")
    return {(row.id, row.kind, _variant(view, row)): row for row in rows}


def _variant(view: View, row: Row) -> Hashable:
    """What can differ between two rows of one id and kind."""
    layout, source = view.layout, row.source
    if isinstance(source, Entry):
        is_old = source.position <= layout.position
        as_text = is_old and layout.as_text_from is not None and source.position >= layout.as_text_from
        return stand_in_for(layout, source), is_old and source.thinking > 0, as_text
    if isinstance(source, Note):
        return source.text
    if row.kind == "tools":
        return json.dumps(layout.settings.tools)
    return layout.settings.system if row.kind == "system" else None


def _paired(removed: list[Row], added: list[Row]) -> list[Change]:
    """A summary is paired with the rows that it covers on the other side, and any other row with its namesake."""
    changes: dict[tuple[str, str], Change] = {}
    new_summaries, old_summaries = _summaries(added), _summaries(removed)
    for rows, others, is_new in ((removed, new_summaries, False), (added, old_summaries, True)):
        for row in rows:
            cover = _cover(others, row, strictly=is_new)
            change = changes.setdefault((cover.id, "summary") if cover else (row.id, row.kind), Change([], []))
            (change.added if is_new else change.removed).append(row)
    return sorted(changes.values(), key=_place)


def _summaries(rows: list[Row]) -> list[Summary]:
    return [row.source for row in rows if isinstance(row.source, Summary)]


def _cover(summaries: Sequence[Summary], row: Row, strictly: bool) -> Summary | None:
    item = row.source
    if not isinstance(item, Summary | Entry) or row.kind in QUOTE_KINDS:
        return None
    index = bisect_right(summaries, item.first, key=lambda summary: summary.first) - 1
    if index < 0 or (cover := summaries[index]).last < item.last:
        return None
    is_rewrite = isinstance(item, Summary) and (cover.first, cover.last) == (item.first, item.last)
    return None if strictly and is_rewrite else cover


def _place(change: Change) -> tuple[int, bool]:
    row = (change.added or change.removed)[0]
    return (row.source.first if isinstance(row.source, Summary | Entry) else 0), row.kind in QUOTE_KINDS
