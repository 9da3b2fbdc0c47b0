"""The summary DAG: old exchanges become leaves, and summaries are condensed into higher ones."""

from lcm_tui.core.events import Entry
from lcm_tui.engine.draft import Draft
from lcm_tui.engine.folding import condense, fold_leaves
from lcm_tui.engine.strategies.base import Strategy


class Lcm(Strategy):
    def shrink(self, draft: Draft, old: list[Entry]) -> None:
        fold_leaves(draft, old)
        condense(draft, draft.budget.summaries)
