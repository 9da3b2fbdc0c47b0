"""The bill: what the input's cost paid for, what can be turned off, what grew, and what breaks cost."""

from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import PureWindowsPath
from typing import TypedDict

from lcm_tui.analysis import pauses
from lcm_tui.analysis.bill import MODEL, OTHER_CALLS, PERSON, UNKNOWN, BillItem, ItemKind, Source
from lcm_tui.analysis.prices import dollars
from lcm_tui.analysis.report import overhead
from lcm_tui.analysis.report.report import Report
from lcm_tui.core.strings import compact_number, counted
from lcm_tui.present.document import (
    Advice,
    Block,
    Card,
    Listing,
    Moment,
    More,
    Paragraph,
    Quoted,
    Section,
    Table,
    TableRow,
    Text,
    aside,
)
from lcm_tui.present.privacy import Privacy
from lcm_tui.present.shapes import timestamp

_SHOWN, _SHOWN_REMEDIES, _SHOWN_GROWTH = 10, 3, 3
_LEAST_TOKENS_TO_TURN_OFF, _LEAST_TOKENS_IN_ALL = 100, 1000
_LEAST_SHARE = 0.005
_NOUNS: dict[ItemKind, str] = {
    "memory_file": "memory file",
    "tool": "tool",
    "mcp_server": "MCP server",
    "skill": "skill",
    "hook": "hook",
}
_OUR_WORDS: dict[Source, str] = {
    PERSON: "your messages",
    MODEL: "the model's replies",
    OTHER_CALLS: "other calls (summaries, side requests)",
    UNKNOWN: "not in the log (system prompt, tools)",
}


class ItemJson(TypedDict):
    kind: ItemKind
    name: str
    tokens: int
    calls: int
    uses: int | None
    cost: float | None
    remedy: str | None


class GrowthJson(TypedDict):
    project: str | None
    kind: ItemKind
    name: str
    since: str
    tokens: int
    cost: float | None


class BillJson(TypedDict):
    input_cost: float | None
    bill: list[ItemJson]
    growth: list[GrowthJson]
    savings: dict[str, float]


def bill_json(report: Report, privacy: Privacy) -> BillJson:
    def name(source: Source) -> str:
        noun = _noun(source)
        return privacy.shown(source[1], noun) if noun else source[1]

    def remedy(source: Source) -> str | None:
        found = remedies.get(source)
        return privacy.shown("\n".join(map(str, found.settings))) if found and privacy.has_text else None

    remedies = overhead.remedies(report)
    return {
        "input_cost": _input_cost(report.bill),
        "bill": [
            {
                "kind": item.kind,
                "name": name(item.source),
                "tokens": item.tokens,
                "calls": item.calls,
                "uses": item.uses,
                "cost": item.cost,
                "remedy": remedy(item.source),
            }
            for item in report.bill
        ],
        "growth": [
            {
                "project": privacy.shown(each.project, "project") or None,
                "kind": each.source[0],
                "name": name(each.source),
                "since": timestamp(each.since.glance.started),
                "tokens": each.tokens,
                "cost": each.cost,
            }
            for each in overhead.growth(report)
        ],
        "savings": report.savings._asdict(),
    }


def report_blocks(report: Report) -> Iterator[Block]:
    if report.bill:
        lead, *tables = items(report.bill, report.total.dollars)
        yield Section("The bill", [lead, *_unused(report), *_grown(report), *tables, *_breaks(report)])


def items(bill: Sequence[BillItem], total: float) -> Iterator[Block]:
    """A sentence, then the table. `total` is the cost with the output."""
    cost = _input_cost(bill)
    if cost and total:
        yield Paragraph(f"Input is {dollars(cost)}, {cost / total:.0%} of the cost.")
    else:
        yield Paragraph("There is no price to share out, so these are shares of the tokens sent.")
    sizes = [(item.cost or 0) if cost else item.tokens * item.calls for item in bill]
    whole, largest = sum(sizes) or 1, max(sizes, default=0) or 1
    rows = [
        TableRow(
            [
                label(item.source),
                compact_number(item.tokens),
                "" if item.uses is None else f"{item.uses:,}",
                *[dollars(item.cost)] * bool(cost),
                _percent(size / whole),
            ],
            size / largest,
        )
        for item, size in zip(bill, sizes, strict=True)
    ]
    headings = ["In the prompt", ">tokens", ">uses", *[">cost"] * bool(cost), ">share"]
    yield Table(headings, rows[:_SHOWN])
    if rest := rows[_SHOWN:]:
        share = _percent(sum(sizes[_SHOWN:]) / whole)
        yield More(f"{counted(len(rest), 'smaller item')} ({share})", [Table(headings, rest)])


def label(source: Source) -> Text:
    kind, name = source
    if not (noun := _noun(source)):
        return _OUR_WORDS.get(source, name)
    quoted = Quoted(name, 60, noun)
    return [quoted, " results"] if kind == "conversation" else [quoted, f" ({noun})"]


def _noun(source: Source) -> str:
    """What a name from the session is the name of; empty where the name is ours."""
    return "tool" if source[0] == "conversation" and source not in _OUR_WORDS else _NOUNS.get(source[0], "")


def _unused(report: Report) -> Iterator[Block]:
    remedies = overhead.remedies(report)
    unused = [item for item in report.bill if item.source in remedies and item.tokens >= _LEAST_TOKENS_TO_TURN_OFF]
    cost, tokens = _input_cost(unused), sum(item.tokens for item in unused)
    if tokens < _LEAST_TOKENS_IN_ALL or (cost is not None and cost < report.total.dollars * _LEAST_SHARE):
        return

    def lines(group: Sequence[BillItem]) -> Iterator[Block]:
        for item in group:
            settings, sessions = remedies[item.source]
            cost = f", {dollars(item.cost)}" if item.cost else ""
            figures = f": {item.tokens:,} tokens a call in {sessions:,} sessions{cost}."
            yield Advice([label(item.source), figures, *(f" In {where}:" for where, _ in settings[:1])])
            for number, (where, text) in enumerate(settings):
                yield from [Paragraph(f"In {where}:")] * bool(number)
                yield Listing(Quoted(text, 0))

    blocks: list[Block] = [
        Paragraph(f"Calls carried {compact_number(tokens)} tokens of tools, servers and skills that were never used.")
    ]
    blocks += lines(unused[:_SHOWN_REMEDIES])
    if rest := unused[_SHOWN_REMEDIES:]:
        blocks.append(More(f"{len(rest):,} more to turn off", list(lines(rest))))
    yield Card("Never used", blocks, "accent", _price(cost, report))


def _grown(report: Report) -> Iterator[Block]:
    for each in overhead.growth(report)[:_SHOWN_GROWTH]:
        day = date.fromtimestamp(each.since.glance.started)
        project = Quoted(PureWindowsPath(each.project).name, 40, "project", each.project)
        sentence: list[Text] = [f"Since {day.day} {day:%b} every call", [" in ", project] if each.project else ""]
        sentence += [f" carries {each.tokens:,} more tokens, from ", label(each.source), "."]
        yield Card("Grown", [Paragraph(sentence)], "accent", _price(each.cost, report), Moment(each.since.session))


def _breaks(report: Report) -> Iterator[Block]:
    total = report.total.dollars
    if not total or not any(each.finding.cause == "idle" for each in report.findings):
        return
    rows = [
        TableRow([pauses.CHOICES[name], *(f"{'−' * (saved < 0)}{text}" for text in figures)])
        for name, saved in sorted(report.savings._asdict().items(), key=lambda pair: -pair[1])
        if saved and (figures := (dollars(abs(saved)), _percent(abs(saved) / total)))
    ]
    if rows:
        yield Table(["At your breaks", ">would save", ">share"], rows)
        yield aside("These count the first call after each break. Smaller prompts after it would save more.")


def _input_cost(bill: Sequence[BillItem]) -> float | None:
    costs = [item.cost for item in bill if item.cost is not None]
    return sum(costs) if costs else None


def _price(cost: float | None, report: Report) -> str:
    """Also as a share, which is what counts on a subscription."""
    return (
        f"{dollars(cost)} · {_percent(cost / report.total.dollars)} of the cost"
        if cost and report.total.dollars
        else ""
    )


def _percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"
