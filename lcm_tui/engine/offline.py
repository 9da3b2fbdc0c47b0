"""The summarizer that needs no model."""

from lcm_tui.core.settings import OFFLINE
from lcm_tui.core.summaries import Summary
from lcm_tui.core.text import one_line
from lcm_tui.core.tokens import clip
from lcm_tui.engine.summarizing import Brief, Written


class OfflineSummarizer:
    model = ""

    def write(self, brief: Brief) -> Written:
        lines = [
            source.text if isinstance(source, Summary) else f"{source.entry.origin}: {one_line(source.message.text)}"
            for source in brief.sources
        ]
        return Written(clip("\n".join(lines), brief.target), OFFLINE)
