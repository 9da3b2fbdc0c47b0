"""Draws a report as one HTML file. It has no script and loads nothing, and its policy forbids both."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib.resources import files
from itertools import count, groupby

from lcm_tui.analysis.report.report import Covered, Report
from lcm_tui.core.strings import counted
from lcm_tui.present.document import (
    Advice,
    Block,
    Card,
    Document,
    Figures,
    Listing,
    Moment,
    More,
    Paragraph,
    Quotation,
    Section,
    Span,
    Table,
    TableRow,
    Text,
    cards_in,
    plain,
    spans,
)
from lcm_tui.present.kinds import COLOURS, ROLES
from lcm_tui.present.privacy import Privacy
from lcm_tui.present.report import charts, contents
from lcm_tui.present.report.history import GraphSection
from lcm_tui.present.report.markup import Content, Html, Pin, html, percent, tag
from lcm_tui.store.ledger import Ledger

_HEAD = Html(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta name="color-scheme" content="light dark">'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
)
_MOST_WARNINGS = 20


def page(report: Report, privacy: Privacy, ledger: Ledger | None = None) -> str:
    """`ledger` is the report's only session, whose chart and graph are then drawn."""
    history = GraphSection(ledger, report.sessions[0], privacy) if ledger else None
    document = privacy.document(contents.document(report))
    listed = [] if history else contents.dearest(report)
    drawing = _Drawing(history, {privacy.name(each.session): f"s{n}" for n, each in enumerate(listed, 1)})
    lead = drawing.blocks(block for block in document.blocks if not isinstance(block, Section))
    given = [block for block in document.blocks if isinstance(block, Section) and block.title != contents.SESSIONS]
    sections = [(section.title, drawing.blocks(section.blocks)) for section in given]
    # The chart follows the findings, and comes before the first section that is only tables.
    at = max((index + 1 for index, section in enumerate(given) if any(cards_in([section]))), default=1)
    if ledger and history:
        sections.insert(at, ("The prompt over time", charts.prompt_over_time(ledger, report.sessions[0], drawing.pins)))
        sections.append((history.heading, history.drawn(drawing.pins)))
    elif chart := charts.spending_over_time(report, privacy):
        sections.insert(at, ("Over time", chart))
    if listed:
        sections.append((contents.SESSIONS, html(drawing.session(each, privacy) for each in listed)))
    body = tag(
        "main",
        tag("header", tag("h1", drawing.text(document.title)), tag("p.where", drawing.text(document.subtitle)), lead),
        tag("nav", (tag("a", title, href=f"#p{n}") for n, (title, _) in enumerate(sections)), aria_label="Sections"),
        (tag("section", tag("h2", title), content, id=f"p{n}") for n, (title, content) in enumerate(sections)),
        tag("footer", _warnings(report, privacy), tag("p", "Written by lcm-tui. ", drawing.text(privacy.notice))),
    )
    head = tag("head", _HEAD, tag("title", f"{plain(document.title)} · lcm-tui"), tag("style", _style()))
    return f"<!doctype html>\n{tag('html', head, tag('body', body), lang='en')}\n"


class _Drawing:
    def __init__(self, history: GraphSection | None, anchors: dict[str, str]) -> None:
        """A link leads into the one session's `history`, or else to its session's anchor."""
        self._history, self._anchors = history, anchors
        self._numbers = count(1)
        self._is_in_session = False
        self.pins: list[Pin] = []
        """One for each card that has a place in the history."""

    def blocks(self, blocks: Iterable[Block]) -> Html:
        return html(map(self._block, blocks))

    def text(self, text: Text) -> Html:
        runs = groupby(spans(text), lambda span: span.moment)
        return html(self._link(html(map(_toned, run)), moment) for moment, run in runs)

    def session(self, session: Covered, privacy: Privacy) -> Html:
        """One of many, with its own findings. These stand in place of the table of sessions."""
        document: Document = privacy.document(contents.of_one(session))
        self._numbers, self._is_in_session = count(1), True
        found = counted(len(session.findings), "finding") if session.findings else "no findings"
        label = tag("span.label", self.text(document.title), tag("small", self.text(document.subtitle), f" · {found}"))
        row = tag("summary", label, charts.sparkline(session.curve), tag("span.size", contents.cost(session.tally)))
        return tag(
            "details.session",
            row,
            tag("div", self.blocks(document.blocks), id=self._anchors[privacy.name(session.session)]),
        )

    def _block(self, block: Block) -> Content:
        match block:
            case Section():
                return [tag("h3", block.title), self.blocks(block.blocks)]
            case Card():
                return self._card(block)
            case Paragraph():
                return tag("p", self.text(block.text), self._pointer(block.moment))
            case Quotation():
                quote = tag("q", self.text(block.quoted)) if block.quoted else None
                said = block.moment and (replace(block.moment, step=0) if block.moment.position else block.moment)
                return tag("p.evidence", self._link(self.text(block.label), said), quote)
            case Advice():
                return tag("p.advice", self.text(block.text))
            case Listing():
                return tag("pre", (span.text for span in spans(block.text, "code")))
            case Figures():
                figures = ([tag("b", value), f" {unit}", tag("small", note)] for value, unit, note in block.figures)
                return tag("ul.figures", (tag("li", figure) for figure in figures))
            case Table():
                header = tag("tr", (_cell("th", heading, heading.removeprefix(">")) for heading in block.headings))
                rows = (tag("tr", self._cells(block, row), style=_bar(row)) for row in block.rows)
                return tag("div.table", tag("table", tag("thead", header), tag("tbody", rows)))
            case More():
                return tag("details.more", tag("summary", block.label), self.blocks(block.blocks))

    def _cells(self, table: Table, row: TableRow) -> Iterator[Html]:
        """The last cell that is not a number carries the row's link."""
        linked = max((n for n, heading in enumerate(table.headings) if not heading.startswith(">")), default=0)
        for index, (heading, cell) in enumerate(zip(table.headings, row.cells, strict=True)):
            yield _cell("td", heading, self._link(self.text(cell), row.moment if index == linked else None))

    def _card(self, card: Card) -> Html:
        number, places, blocks = next(self._numbers), list[Content](), card.blocks
        if self._history and card.moment and (place := self._history.place(card.moment)):
            self.pins.append(Pin(number, card.tone, card.title, place.step, place.position))
            blocks = [
                Paragraph(each.text) if isinstance(each, Paragraph) and each.moment == card.moment else each
                for each in blocks
            ]
            places = [tag("a", f"Go to {place.name}", href=f"#{place.anchor}")]
            places += [tag("a", "In the chart", href=f"#c{number}")]
            places += [tag("a", "In the graph", href=f"#g{number}") if self._history.has_summaries else None]
        return tag(
            f"article.card.{card.tone}",
            tag("h3", tag("b.number", str(number)), card.title, tag("span.badge", card.badge)),
            self.blocks(blocks),
            tag("p.places", places) if places else None,
            self._block(More("Evidence", card.details)) if card.details else None,
            id=None if self._is_in_session else f"f{number}",
        )

    def _pointer(self, moment: Moment | None) -> Content:
        target = self._target(moment)
        return [" ", tag("a.pointer", target[1], href=f"#{target[0]}")] if target else None

    def _link(self, content: Content, moment: Moment | None) -> Content:
        target = self._target(moment)
        return tag("a", content, href=f"#{target[0]}") if target else content

    def _target(self, moment: Moment | None) -> tuple[str, str] | None:
        """Its anchor and its name, if it is on the page."""
        if moment is None or self._is_in_session:
            return None
        if self._history:
            place = self._history.place(moment)
            return (place.anchor, place.name) if place else None
        return (self._anchors[moment.session], "Go to the session") if moment.session in self._anchors else None


def _toned(span: Span) -> Content:
    return tag("code" if span.tone == "code" else f"span.{span.tone}", span.text) if span.tone else span.text


def _cell(name: str, heading: str, content: Content) -> Html:
    return tag(f"{name}.right" if heading.startswith(">") else name, content)


def _bar(row: TableRow) -> str | None:
    return None if row.share is None else f"--share:{percent(row.share)}"


def _warnings(report: Report, privacy: Privacy) -> Html | None:
    if not report.warnings:
        return None
    label = f"{counted(len(report.warnings), 'file')} could not be read whole"
    listed = tag("ul", (tag("li", privacy.shown(warning)) for warning in report.warnings[:_MOST_WARNINGS]))
    return tag("details", tag("summary", label), listed) if privacy.has_text else tag("p", f"{label}.")


def _style() -> Html:
    def palette(is_dark: bool) -> str:
        return "".join(f"--{name}:{pair[not is_dark]};" for name, pair in COLOURS.items())

    roles = "".join(f"--{role}:var(--{name});" for role, name in ROLES.items())
    sheet = files(__package__).joinpath("page.css").read_text("utf-8")
    dark = f"@media screen and (prefers-color-scheme:dark){{:root{{{palette(True)}}}}}"
    return Html(f":root{{{palette(False)}{roles}}}{dark}\n{sheet}")
