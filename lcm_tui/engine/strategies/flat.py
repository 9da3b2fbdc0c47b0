"""One rolling summary, rewritten from the last one and the messages since, as most agents do."""

from lcm_tui.core.events import Entry
from lcm_tui.engine.budget import LONGEST_SUMMARY
from lcm_tui.engine.draft import Draft
from lcm_tui.engine.rolling import roll, through
from lcm_tui.engine.strategies.base import Strategy


class Flat(Strategy):
    description = "One rolling summary under fixed headings, as most agents keep"

    def shrink(self, draft: Draft, old: list[Entry]) -> None:
        roll(draft, through(draft, old), min(draft.budget.summaries, LONGEST_SUMMARY))
