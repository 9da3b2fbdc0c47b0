"""Why a prompt's size changed, as items that add up to the change."""

from collections import Counter
from typing import NamedTuple

from lcm_tui.core.events import Entry
from lcm_tui.core.strings import counted
from lcm_tui.engine.prompt.view import Row, View, stand_in_for, view_at
from lcm_tui.present.kinds import kind_name
from lcm_tui.store.ledger import Ledger

_HISTORY = ("message", "tool_result")
_THINKING = "earlier thinking, which cannot be sent after a change"
_RECOUNT = "the same text, estimated afresh"
_ROUNDING = 0.01


class SizeChange(NamedTuple):
    tokens: int
    what: str

    def __str__(self) -> str:
        return f"{self.what}: {signed(self.tokens)}"


def signed(tokens: int) -> str:
    return f"{tokens:+,}".replace("-", "−")


def itemized(before: View, after: View) -> list[SizeChange]:
    """The largest first. `after` may be a draft's preview."""
    old, new = _keyed(before), _keyed(after)
    gone = [row for key, row in old.items() if key not in new]
    come = [row for key, row in new.items() if key not in old]
    sums: Counter[str] = Counter()
    for rows, sign in ((gone, -1), (come, 1)):
        for kinds, noun in ((_HISTORY, ("message",)), (("summary",), ("summary", "summaries"))):
            chosen = [row for row in rows if row.kind in kinds]
            verb = "added" if sign > 0 else "folded" if any(row.kind == "summary" for row in come) else "taken out"
            sums[f"{counted(len(chosen), *noun)} {verb}"] += sign * sum(row.tokens for row in chosen)
        for row in rows:
            if row.kind not in (*_HISTORY, "summary"):
                sums[_name(row)] += sign * row.tokens
    for key in old.keys() & new.keys():
        sums[_cause(before, after, new[key])] += new[key].tokens - old[key].tokens
    items = sorted((SizeChange(tokens, what) for what, tokens in sums.items() if tokens), key=_largest_first)
    if len(items) > 1 and abs(rest := sums[_RECOUNT]) <= abs(items[0].tokens) * _ROUNDING:
        items = [items[0]._replace(tokens=items[0].tokens + rest), *(i for i in items[1:] if i.what != _RECOUNT)]
    return items


def last_change(ledger: Ledger) -> list[SizeChange]:
    """Of the step that began the newest epoch."""
    step = ledger.layout(ledger.head()).step
    return itemized(view_at(ledger, step - 1), view_at(ledger, step)) if step > 1 else []


def _largest_first(item: SizeChange) -> tuple[int, str]:
    return -abs(item.tokens), item.what


def _keyed(view: View) -> dict[tuple[str, str], Row]:
    return {(row.id, row.kind): row for row in view.rows}


def _name(row: Row) -> str:
    return kind_name(row.kind) + (f" #{row.source.position}" if isinstance(row.source, Entry) else "")


def _cause(before: View, after: View, row: Row) -> str:
    """Why a row of both prompts may differ in size."""
    if isinstance(entry := row.source, Entry):
        if stand_in_for(before.layout, entry) != stand_in_for(after.layout, entry):
            return "long messages shortened or restored"
        was_sent, is_sent = (entry.position > view.layout.position for view in (before, after))
        return _THINKING if entry.thinking and was_sent != is_sent else _RECOUNT
    if row.kind in ("system", "tools"):
        is_same = getattr(before.layout.settings, row.kind) == getattr(after.layout.settings, row.kind)
    else:
        is_same = row.kind == "summary" or (row.source is not None and before.layout.note(row.kind) == row.source)
    return _RECOUNT if is_same else kind_name(row.kind)
