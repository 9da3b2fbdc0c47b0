"""What happened in the session: its length and cost, the five things that hurt most, and its compactions."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from lcm_tui.core.events import Event
from lcm_tui.core.strings import counted, one_line
from lcm_tui.present.clock import clock_of
from lcm_tui.ui.look.highlight import unmarked
from lcm_tui.ui.look.labels import compaction_label
from lcm_tui.ui.look.lines import Line, flowed, wrap
from lcm_tui.ui.panes.base import ReportPane
from lcm_tui.ui.scene import Scene, Seek, Select, Story
from lcm_tui.ui.widgets.rows import GAP, Point, remark, title

if TYPE_CHECKING:
    from lcm_tui.analysis.findings.finding import Finding
    from lcm_tui.present.findings import Headline

_MOST_LISTED = 8
_MOST_COMPACTIONS = 50
_GLUE = "\N{NO-BREAK SPACE}"


class Findings(ReportPane):
    hints = (("↑↓", "choose"), ("⏎", "evidence and remedy"))
    empty = "Reading the session…"
    _opened: tuple[str, str] | None = None
    """The kind and cause of the headline whose evidence is shown."""
    _heads: Sequence[int] = ()
    """The row at which each headline begins."""
    _is_short = False

    def update(self, previous: Scene | None) -> None:
        if previous is None or previous.story is not self.scene.story:
            self._fill()

    def on_resize(self) -> None:
        self._fill()
        if self._opened and self.cursor is not None:
            self.reveal(self.cursor, at_top=True)

    def show_progress(self, count: int, total: int) -> None:
        if self.scene.story.review is None:
            super().show_progress(count, total)

    def _fill(self) -> None:
        story = self.scene.story
        if (review := story.review) is None:
            return
        from lcm_tui.present.findings import figures, nothing_found, uncounted

        ledger = self.scene.view.ledger
        began = clock_of(ledger).full(ledger.event(min(2, story.reviewed_step))).rpartition(":")[0]
        calls = review.total.calls or len(review.calls)
        parts = [part.partition(" (") for part in figures(review.active, calls, review.total, review.compactions)]
        width, height = self.size
        points = [Point(line) for line in flowed([[(figure, "bold")] for figure, _, _ in parts], width - 1)]
        points += [remark(f"({doubt}") for _, _, doubt in parts if doubt]
        points += map(remark, uncounted(len(review.calls), review.total.calls))
        # Where room is short they are set close, so that all five can be seen.
        rows = len(points) + 1 + sum(2 + len(wrap([(line.text, "")], width - 3)) for line in story.headlines)
        self._is_short = rows > height
        place = sum(map(self.can_rest_on, range(min(self.cursor or 0, self.count))))
        gap = [] if self._is_short else [GAP]
        points += [remark(f"Began {began}")] if began and gap else []
        self._heads = heads = list[int]()
        for rank, headline in enumerate(story.headlines):
            points += gap
            heads.append(len(points))
            points += self._headline(rank, headline)
        if not story.headlines:
            points += [GAP, remark(f"✓ {nothing_found(review.calls)}", "good")]
        self.present("findings", points + self._compactions(story))
        choices = list(filter(self.can_rest_on, range(self.count)))
        self.cursor = choices[min(place, len(choices) - 1)] if choices else None
        self.repaint()

    def _headline(self, rank: int, headline: "Headline") -> list[Point]:
        name = (headline.kind, headline.lead.cause)
        is_open = name == self._opened
        sign: Line = [("▾ " if is_open else "▸ ", "dim"), (headline.title, "bold warn")]
        toggle = partial(self._toggle, rank, headline)
        if self._is_short:
            price = (f" {headline.price} " if headline.price else " ", "bold")
            points = [Point([*sign, price, (" " + headline.text, "")], None, toggle, indent=2)]
        else:
            points = [Point(sign, [(headline.price, "bold")], toggle), Point([("  " + headline.text, "")], indent=2)]
        if not is_open:
            return points
        points.append(Point([("  → ", "good"), *unmarked(headline.remedy, "good")], indent=4))
        if len(headline.findings) > 1 and headline.kind in ("cache_miss", "reread"):
            points.append(Point([("  The worst: ", "bold"), (headline.lead.text, "")], indent=2))
        for label, quote, position in headline.lead.evidence:
            is_news = quote and quote not in headline.text
            said: Line = [("  · ", "faint"), (label, "dim"), (f" “{one_line(quote, 200)}”" if is_news else "", "")]
            go = partial(self._go, headline.lead, position) if position else None
            points.append(Point(said, None, go, go, 4))
        others = headline.findings[1:]
        for finding in others[:_MOST_LISTED]:
            go = partial(self._go, finding, finding.position)
            points.append(Point([("  + ", "faint"), (finding.text, "dim")], None, go, go, 4))
        if len(others) > _MOST_LISTED:
            points.append(remark(f"    and {len(others) - _MOST_LISTED:,} more", "faint"))
        return points

    def _toggle(self, rank: int, headline: "Headline") -> None:
        name = (headline.kind, headline.lead.cause)
        self._opened = None if name == self._opened else name
        self._fill()
        self.cursor = self._heads[rank]
        self.reveal(self.cursor, at_top=self._opened is not None and rank > 0)
        self.repaint()
        if self._opened:
            self._go(headline.lead, headline.lead.position)

    def _go(self, finding: "Finding", position: int) -> None:
        self.ask(Seek(finding.step))
        if position:
            needle = finding.subject if finding.kind in ("lost_words", "repeated_words") else ""
            self.ask(Select(self.scene.view.ledger.entry(position), needle))

    def _compactions(self, story: Story) -> list[Point]:
        shown = story.compactions[-_MOST_COMPACTIONS:]
        if not shown:
            return []
        hidden = len(story.compactions) - len(shown)
        points = title("Compactions", "summary", f"after {counted(hidden, 'earlier one')}" if hidden else "")
        return points + [self._compaction(story, event) for event in shown]

    def _compaction(self, story: Story, event: Event) -> Point:
        lost = len(story.lost.get(event.step, ()))
        when = clock_of(self.scene.view.ledger).short(event) or f"step {event.step:,}"
        left: Line = [("▲ ", "summary"), (f"{when} ", "dim"), *compaction_label(event)]
        left.append((" " + f"⚠ {lost} possibly lost".replace(" ", _GLUE) if lost else "", "warn"))
        return Point(left, None, partial(self.ask, Seek(event.step)), indent=2)
