"""The panes that draw a Document's blocks: what went wrong, why, and what it cost."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, ClassVar

from textual.binding import Binding, BindingType

from lcm_tui.core.events import Entry
from lcm_tui.core.progress import Progress
from lcm_tui.core.strings import compact_number, counted
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.present import document as doc
from lcm_tui.present.clock import clock_of
from lcm_tui.present.document import Block, Moment, Quoted, Styled, Text
from lcm_tui.store import catalog
from lcm_tui.store.ledger import Ledger
from lcm_tui.ui.dialogs.base import Field, Form
from lcm_tui.ui.look.labels import compaction_label, compaction_sign
from lcm_tui.ui.look.lines import Line, bar, flowed, plain, width_of
from lcm_tui.ui.panes.base import Hints, PointPane
from lcm_tui.ui.scene import Explain, Overview, Scene, Select, Visit
from lcm_tui.ui.widgets.rows import GAP, Point, remark

if TYPE_CHECKING:
    from lcm_tui.analysis.findings.review import Review
    from lcm_tui.analysis.why.explanation import Explanation

_BAR = 5
_FIRST_CORRECTIONS = 3
_ROOMY = 70
"""Columns. A narrower table has no bars."""
_TALL = 21
_MOST_COMPACTIONS = 50
_MOST_MISSES = 3


class BlocksPane(PointPane):
    """Whatever has a Moment is a place for the cursor. Cards and `More` are folded until they are entered."""

    def __init__(self, scene: Scene, id: str) -> None:
        super().__init__(scene, id)
        self._blocks: Sequence[Block] = ()
        self._unfolded: set[Hashable] = set()

    def set_blocks(self, topic: Hashable, blocks: Iterable[Block]) -> None:
        self._blocks = list(blocks)
        self._fill(topic)

    def on_resize(self) -> None:
        if self._blocks:
            self._fill(self.topic)
            if self._unfolded and self.cursor:
                self.reveal(self.cursor, at_top=True)

    def _fill(self, topic: Hashable) -> None:
        """The cursor keeps its rank among the places that it can be at."""
        rank = sum(map(self.can_rest_on, range(self.cursor or 0))) if topic == self.topic else 0
        points = list(self._points(self._blocks, ""))
        self.present(topic, points[1:] if points[:1] == [GAP] else points)
        places = list(filter(self.can_rest_on, range(self.count)))
        self.cursor = places[min(rank, len(places) - 1)] if places else None
        self.repaint()

    @property
    def _gap(self) -> list[Point]:
        """A short pane needs its lines for the answer."""
        return [GAP] * (self.size.height >= _TALL)

    def _points(self, blocks: Iterable[Block], margin: str) -> Iterator[Point]:
        inset = len(margin)
        for block in blocks:
            match block:
                case doc.Section():
                    yield from self._gap
                    yield remark(block.title, "bold")
                    yield from self._points(block.blocks, margin)
                case doc.Card():
                    yield from self._card(block)
                case doc.More():
                    is_open = block.label in self._unfolded
                    label: Line = [(f"{margin}{'▾' if is_open else '▸'} {block.label}", "dim")]
                    yield Point(label, None, partial(self._toggle, block.label))
                    yield from self._points(block.blocks, margin) if is_open else ()
                case doc.Paragraph():
                    yield self._leading(Point([(margin, ""), *styled(block.text)], indent=inset), block.moment)
                case doc.Quotation():
                    words = [styled(block.quoted)] if block.quoted else []
                    point = Point(styled(block.label, "dim"), indent=0, below=words, gutter=[(f"{margin}▎", "accent")])
                    yield from [] if margin else self._gap
                    yield self._leading(point, block.moment)
                case doc.Advice():
                    yield Point([(f"{margin}→ ", "good"), *styled(block.text, "good")], indent=inset + 2)
                case doc.Listing():
                    for line in plain(styled(block.text)).split("\n"):
                        tone = {"+": "good", "-": "bad"}.get(line[:1], "cyan")
                        yield Point([(f"{margin}  {line}", tone)], indent=inset + 4)
                case doc.Figures():
                    parts: list[Line] = [
                        [(value, "bold"), (f" {unit}".rstrip(), "dim")] for value, unit, _ in block.figures
                    ]
                    yield from map(Point, flowed(parts, self.size.width - 1))
                case doc.Table():
                    yield from self._table(block)

    def _card(self, card: doc.Card) -> Iterator[Point]:
        name, (first, *rest) = (card.title, card.moment), card.blocks
        is_open = name in self._unfolded
        at = card.moment.position if card.moment else 0
        place, badge = f" #{at} {self._time_of(at)}" if at else "", card.badge * (card.badge != f"#{at}")
        head: Line = [("▾ " if is_open else "▸ ", "dim"), (card.title, f"bold {card.tone}"), (place, "dim")]
        [sentence, *more] = self._points([first], "  ")
        point = Point(head, [(badge, "bold")], indent=2, below=[sentence.left, *sentence.below])
        yield from self._gap
        yield self._leading(point, card.moment)._replace(enter=partial(self.enter_card, card))
        if is_open:
            yield from [*more, *self._points([*rest, *card.details], "  ")]

    def _time_of(self, position: int) -> str:
        ledger = self.scene.view.ledger
        return clock_of(ledger).short(ledger.event(ledger.entry(position).step))

    def enter_card(self, card: doc.Card) -> None:
        self._toggle((card.title, card.moment))
        if card.moment:
            self._point_at(card.moment)

    def _table(self, table: doc.Table) -> Iterator[Point]:
        """The first column takes the room that the others leave."""
        rows = [[[(heading.lstrip(">"), "faint")] for heading in table.headings]]
        rows += [[styled(cell) for cell in row.cells] for row in table.rows]
        widths = [max(map(width_of, column)) for column in zip(*rows, strict=True)]
        has_bars = self.size.width >= _ROOMY and any(row.share is not None for row in table.rows)
        yield from self._gap
        for (first, *others), row in zip(rows, [doc.TableRow(()), *table.rows], strict=True):
            right: Line = []
            for cell, width in zip(others, widths[1:], strict=True):
                right += [(" " * (width + 1 - width_of(cell)), ""), *cell]
            right += [(" " + bar(row.share or 0, _BAR), "chart")] * has_bars
            yield self._leading(Point(first, right), row.moment)

    def _leading(self, point: Point, moment: Moment | None) -> Point:
        if moment is None:
            return point
        return point._replace(
            enter=lambda: self.ask(Visit(moment)), rest=partial(self._point_at, moment), moment=moment
        )

    def _point_at(self, moment: Moment) -> None:
        """The other panes show its message, at the step that they are at."""
        view = self.scene.view
        if moment.session in ("", view.ledger.id) and 0 < moment.position <= view.position:
            self.ask(Select(view.ledger.entry(moment.position), moment.find))

    def _toggle(self, name: Hashable) -> None:
        self._unfolded ^= {name}
        self._fill(self.topic)
        if name in self._unfolded and self.cursor is not None:
            self.reveal(self.cursor, at_top=self.cursor > self.size.height // 6)
            self.repaint()


def styled(text: Text, tone: doc.Tone = "") -> Line:
    return [(span.text, "cyan" if span.tone == "code" else span.tone) for span in doc.spans(text, tone)]


class FindingsPane(BlocksPane):
    @property
    def correction(self) -> "Explanation | None":
        moment = self.points[self.cursor].moment if self.cursor is not None else None
        return self.scene.overview.correction_at.get(moment.position) if moment and not moment.step else None

    @property
    def hints(self) -> Hints:
        if self.correction:
            return ("↑↓", "choose"), ("⏎", "why did it do that?"), ("g", "what it saw"), ("F", "false alarm")
        if self.cursor is None:
            return ("1", "the conversation"), ("5", "the cost")
        return ("↑↓", "choose"), ("⏎", "evidence and advice"), ("g", "what the model saw")

    @property
    def moment(self) -> Moment:
        return Moment(position=found.action) if (found := self.correction) else super().moment

    def update(self, previous: Scene | None) -> None:
        overview, self.empty = self.scene.overview, self.scene.reviewing
        if (review := overview.review) and (previous is None or previous.overview is not overview):
            from lcm_tui.present import findings, why

            figures = next(_figures(review, self.scene.view.ledger))
            blocks = findings.section(review.findings, review.calls).blocks
            if overview.corrections:
                cards = why.section(overview.corrections, _FIRST_CORRECTIONS).blocks[1:]
                others = [doc.Section("Other findings", blocks)] * bool(review.findings)
                blocks = [doc.Section("Where you seem to have corrected it", cards), *others]
            else:
                blocks = [doc.aside("No correction of yours was found. W on any reply says why it did that."), *blocks]
            self.set_blocks("findings", [figures, *blocks, *self._compactions()])

    def enter_card(self, card: doc.Card) -> None:
        if found := self.correction:
            self.ask(Explain(found.message))
        else:
            super().enter_card(card)

    def _compactions(self) -> Iterator[Block]:
        overview, clock = self.scene.overview, clock_of(self.scene.view.ledger)
        lines = []
        for event in overview.compactions[-_MOST_COMPACTIONS:]:
            lost = len(overview.lost.get(event.step, ()))
            when = Styled(f"{compaction_sign(event)} #{event.position} {clock.short(event)}".rstrip(), "dim")
            label = plain(compaction_label(event, event.step in overview.undone))
            warning = Styled(f" ⚠ {lost} possibly lost" if lost else "", "warn")
            lines.append(doc.Paragraph([when, " ", label, warning], Moment(position=event.position, step=event.step)))
        if hidden := len(overview.compactions) - len(lines):
            lines.insert(0, doc.aside(f"{counted(hidden, 'earlier one')}; [ goes back through them"))
        if lines:
            yield doc.Section("Compactions", lines)


class WhyPane(BlocksPane):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("W", "name_subject")]
    empty = "Looking for what the model had been told…"
    found: "Explanation | None" = None
    _position, _about = 0, ""

    @property
    def hints(self) -> Hints:
        hints = [("⏎", "that prompt")]
        if found := self.found:
            if found.fix:
                hints.append(("A", "make it ask first" if found.fix.is_rule else "add to the memory file"))
            hints += [("W", "say what it is about")] * (found.verdict == "not_found")
            hints += [("p", "pin")] * (found.verdict == "compacted")
        return (*hints, ("!", "rerun"), *[("F", "false alarm")] * bool(self.correction))

    @property
    def correction(self) -> "Explanation | None":
        return self.scene.overview.correction_at.get(self._position)

    @property
    def to_pin(self) -> tuple[Entry | None, str]:
        if self.found and (told := self.found.decisive) and told.statement.message and not told.statement.session:
            return self.scene.view.ledger.entry(told.statement.message), told.statement.text
        return super().to_pin

    @property
    def to_rerun(self) -> Moment:
        return Moment(position=self.found.action) if self.found else self.moment

    def explain(self, position: int, about: str = "") -> None:
        self.found, self._position, self._about = None, position, about
        self.set_blocks(None, [])
        self.job.drop()
        self.update(None)

    def update(self, previous: Scene | None) -> None:
        def answer(progress: Progress) -> "Explanation":
            from lcm_tui.analysis.why import answers

            return answers.why(self.scene.view.ledger, self._position, self._about, progress)

        if self._position and not self.found:
            self.job.run(self._position, answer, self._show)

    def _show(self, found: "Explanation") -> None:
        from lcm_tui.present import why

        self.found, document = found, why.document(found)
        head = doc.Paragraph([Styled(document.title, "bold"), Styled(f" · {why.TITLES[found.verdict]}", "dim")])
        was_lost = found.verdict == "compacted" and not self.scene.view.layout.session_kind.is_ours
        replay = [doc.aside("L replays this session under our engine, to see whether that keeps it.")] * was_lost
        self.set_blocks(found.message, [head, *document.blocks, *replay])
        moments = [point.moment for point in self.points]
        evidence = (at for at, moment in enumerate(moments) if moment and moment.step == found.deed.step - 1)
        self.put_cursor(next(evidence, self.cursor or 0))

    def action_name_subject(self) -> None:
        fields = [Field("about", "", self._about, "Such as: use pnpm, not npm")]
        form = Form("What should it have known?", fields, lambda answers: answers.texts["about"].strip(), "Look")
        self.app.push_screen(form, lambda about: None if about is None else self.explain(self._position, about))


class CostPane(BlocksPane):
    keys = (("↑↓", "choose"), ("⏎", "go there"), ("$", "chart the cost"))

    def update(self, previous: Scene | None) -> None:
        scene, self.empty = self.scene, self.scene.reviewing

        def blocks(progress: Progress) -> list[Block]:
            prompt = doc.Section(f"The prompt at #{scene.view.position}", list(_prompt_blocks(scene, progress)))
            return [*_cost_blocks(scene.overview, scene.view.ledger), prompt]

        if scene.overview.review:
            self.job.run((scene.view.step, scene.overview), blocks, partial(self.set_blocks, "cost"))


def _figures(review: "Review", ledger: Ledger) -> Iterator[Block]:
    from lcm_tui.present.findings import overview

    active = 0 if catalog.info(ledger).session_kind.is_replay else review.active
    return overview(active, len(review.calls), review.total, review.compactions)


@lru_cache(maxsize=1)
def _cost_blocks(overview: Overview, ledger: Ledger) -> list[Block]:
    from lcm_tui.analysis.prices import dollars
    from lcm_tui.present import bill, findings

    review = overview.review
    assert review
    blocks = list(_figures(review, ledger))
    blocks += map(doc.aside, findings.uncounted(len(review.calls), review.total.calls))
    if items := review.bill:
        lead, *table = bill.items(items, review.total.dollars)
        columns = doc.aside("Tokens: the average in a call. Uses: calls to that tool.")
        blocks.append(doc.Section("The bill", [lead, columns, *table]))
    if misses := [each for each in review.findings if each.kind == "cache_miss"]:
        lines: list[Block] = []
        for miss in misses:
            price = compact_number(miss.tokens) if miss.cost is None else dollars(miss.cost)
            when = f" · #{miss.position} {clock_of(ledger).short(ledger.event(miss.step))}".rstrip()
            said = Quoted(doc.plain(findings.sentence(miss)))
            lines.append(doc.Quotation([Styled(price, "warn"), when], said, findings.moment_of(miss)))
        if rest := lines[_MOST_MISSES:]:
            lines[_MOST_MISSES:] = [doc.More(counted(len(rest), "smaller one"), rest)]
        blocks.append(doc.Section("Cache misses", [*lines, doc.Advice(misses[0].remedy)]))
    return blocks


def _prompt_blocks(scene: Scene, progress: Progress) -> Iterator[Block]:
    from lcm_tui.analysis.forensics import forensics

    step = scene.view.step
    found = forensics(view_at(scene.view.ledger, step), progress)
    yield doc.aside(found.outlook)
    if found.heaviest:
        most = found.heaviest[0].row.tokens
        rows = [
            doc.TableRow(
                [Quoted(label), f"{row.tokens:,}"],
                row.tokens / most,
                Moment(position=getattr(row.source, "first", 0), step=step),
            )
            for row, label, _ in found.heaviest
        ]
        yield doc.Table(["Heaviest", ">tokens"], rows)
    if tools := found.by_tool:
        rows = [doc.TableRow([Quoted(each.tool), f"{each.calls:,}", f"{each.tokens:,}"]) for each in tools]
        yield doc.Table(["By tool", ">calls", ">tokens"], rows)
    if reads := found.repeated_reads:
        rows = [doc.TableRow([Quoted(path), f"{len(positions):,}", f"{wasted:,}"]) for path, positions, wasted in reads]
        yield doc.Table(["Read more than once", ">times", ">wasted"], rows)
