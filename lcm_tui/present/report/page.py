"""A report as one HTML file. It has no script and loads nothing, and its policy forbids both."""

import json
import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from importlib.resources import files
from itertools import groupby

from lcm_tui.analysis.findings.finding import Evidence
from lcm_tui.analysis.prices import dollars
from lcm_tui.analysis.report.report import Covered, Placed, Report
from lcm_tui.core.events import Entry, Original
from lcm_tui.core.messages import Block, content_text, result_blocks
from lcm_tui.core.strings import compact_number, counted, duration, one_line, span_label
from lcm_tui.core.summaries import Summary
from lcm_tui.engine.prompt.dag import Item
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.present.findings import SHOWN, price_of
from lcm_tui.present.kinds import COLOURS, ROLES, SPEAKERS
from lcm_tui.present.report import charts, outline
from lcm_tui.present.report.markup import Content, Html, html, percent, tag
from lcm_tui.present.report.outline import Share, Topic
from lcm_tui.present.report.privacy import Privacy
from lcm_tui.present.turns import topic, turns_of
from lcm_tui.store.ledger import Ledger
from lcm_tui.text.actions import action_of, bare_command

# A session's DAG on the page: summaries that open down to the person's turns, and those to the messages.

MOST_MESSAGES = 10_000
"""A browser slows down beyond this. Of a longer session the newest are listed, and those that a finding names."""
_ROOM, _CHARACTERS_PER_TOKEN = 6_000_000, 4
_LONGEST_TEXT, _SHORTEST_CUT = 200_000, 300
_LONGEST_TURN = 1000
_DEEPEST = 8
"""A rolling summary can be thousands deep, which neither a screen nor a browser's parser can nest."""
_LEVELS_DRAWN, _BOXES_DRAWN = 6, 120
_NARROWEST_LABELLED = 0.06


class History:
    def __init__(self, ledger: Ledger, privacy: Privacy, marked: Collection[int]) -> None:
        """`marked` are the messages that findings name."""
        self._ledger = ledger
        self._privacy = privacy
        self._has_text = privacy is not Privacy.NUMBERS
        self._marked = frozenset(marked)
        self._view = view_at(ledger)
        self._turns = turns_of(ledger)
        self._nodes = list(self._view.dag.walk(self._view.summaries))
        self._first_listed = self._view.position - MOST_MESSAGES + 1
        listed: list[Item] = [*ledger.entries(max(1, self._first_listed)), *self._nodes]
        self._longest = _longest_text([item.tokens * _CHARACTERS_PER_TOKEN for item in listed])
        self._topics: dict[str, str] = {}
        self._too_deep: deque[Summary] = deque()

    @property
    def has_summaries(self) -> bool:
        return bool(self._nodes)

    def overview(self) -> Html | None:
        """Each level as a row, on which a summary is as wide as its share of the messages."""
        levels: list[Sequence[Summary]] = []
        level, total = self._view.summaries, self._view.position
        while level and len(levels) < _LEVELS_DRAWN and len(level) <= _BOXES_DRAWN:
            levels.append(level)
            level = [child for node in level for child in self._view.dag.below(node)]
        if not levels:
            return None
        spans = [(run[0].position, run[-1].position) for run in _runs(self._view.context) if isinstance(run, list)]
        raw = (
            tag(
                "span.box.raw",
                f"{span_label(*span)} word for word" * (span[1] - span[0] >= total * _NARROWEST_LABELLED),
                style=_extent(*span, total),
            )
            for span in spans
        )
        rows = [tag("div.level", (self._box(node, is_top=True) for node in levels[0]), raw)]
        rows += [tag("div.level", (self._box(node, is_top=False) for node in lower)) for lower in levels[1:]]
        typed = self._ledger.typed(max(1, self._first_listed))[-4 * _BOXES_DRAWN :]
        ticks = (
            tag(
                "a",
                href=f"#m{entry.position}",
                title=f"Your message #{entry.position}",
                style=f"left:{percent((entry.position - 1) / total)}",
            )
            for entry, _ in typed
        )
        legend = [
            ("in the prompt", "summary"),
            ("replaced by a later summary", "line"),
            ("kept whole", "message"),
            ("you wrote", "human"),
        ]
        return tag(
            "figure.icicle",
            rows,
            tag("p.aside", "Deeper levels are listed below, but not drawn.") if level else None,
            tag("div.ticks", ticks),
            tag("ul.legend", (tag("li", label, style=f"--tint:var(--{colour})") for label, colour in legend)),
        )

    def tree(self) -> Html:
        parts = [tag("div.tree", self._items(self._view.context, 0))]
        while self._too_deep:
            parts.append(tag("div.tree.further", self._summary(self._too_deep.popleft(), 1)))
        return html(parts)

    def _box(self, node: Summary, is_top: bool) -> Html:
        name, extent = self._topic(node), _extent(node.first, node.last, self._view.position)
        title = f"{name} ({span_label(node.first, node.last)})"
        label = name if node.last - node.first >= self._view.position * _NARROWEST_LABELLED else ""
        return tag("a.box.top" if is_top else "a.box", label, href=f"#{node.id}", title=title, style=extent)

    def _topic(self, node: Summary) -> str:
        if node.id not in self._topics:
            shown = replace(node, text=self._privacy.shown(node.text[:_LONGEST_TEXT]))
            words = topic(self._view.dag, shown).split(" ") if self._has_text else []
            name = " ".join("…" if self._is_from_masked_text(word) else word for word in words)
            self._topics[node.id] = self._privacy.shown(name) or counted(node.last - node.first + 1, "message")
        return self._topics[node.id]

    def _is_from_masked_text(self, word: str) -> bool:
        """A topic shortens paths and cuts words, after which the patterns no longer know them."""
        hidden, shown = self._typed_words
        piece = word.strip("….,;:").casefold()
        return piece in hidden and piece not in shown

    @cached_property
    def _typed_words(self) -> tuple[str, str]:
        """Those that masking changes, and those that it leaves."""
        texts = [text[:_LONGEST_TURN] for _, text in self._ledger.typed()]
        shown = {word for text in texts for word in self._privacy.shown(text).casefold().split()}
        return " ".join({word for text in texts for word in text.casefold().split()} - shown), " ".join(shown)

    def _items(self, items: Sequence[Item], depth: int) -> Iterator[Content]:
        for run in _runs(items):
            if isinstance(run, list):
                yield self._span(run[0].position, run[-1].position)
            elif depth < _DEEPEST:
                yield self._summary(run, depth)
            else:
                self._too_deep.append(run)
                yield tag(
                    "p.aside",
                    tag("a", f"The summary of {span_label(run.first, run.last)}", href=f"#{run.id}"),
                    " is further down.",
                )

    def _summary(self, node: Summary, depth: int) -> Html:
        sizes = f"{compact_number(node.source_tokens)} → {compact_number(node.tokens)}"
        row = self._row("summary", self._topic(node), node.first, node.last, sizes)
        text = (
            tag("details.text", tag("summary", "What the summary says"), self._pre(node.text))
            if self._has_text
            else None
        )
        below = tag("div.below", text, self._items(self._view.dag.children(node), depth + 1), id=node.id)
        return tag("details.node.summary", row, below, open=depth == 0 and len(self._view.summaries) == 1)

    def _span(self, first: int, last: int) -> Iterator[Content]:
        if first < self._first_listed:
            end = min(last, self._first_listed - 1)
            yield tag(
                "p.aside", f"{counted(end - first + 1, 'message')}, {span_label(first, end)}, too old to be listed."
            )
            for position in sorted(self._marked.intersection(range(first, end + 1))):
                yield map(self._message, self._ledger.originals(position, position))
            first = end + 1
        for turn in self._turns.between(first, last) if first <= last else ():
            originals = list(self._ledger.originals(turn.first, turn.last))
            work = self._privacy.shown(self._turns.work(turn.first, turn.last))
            is_typed = bool(originals[0].message.typed)
            label = (
                self._label(originals[0].message.typed)
                or (work if not is_typed else "")
                or counted(len(originals), "message")
            )
            tokens = compact_number(sum(original.entry.tokens for original in originals))
            row = self._row("you" if is_typed else "work", label, turn.first, turn.last, tokens)
            yield tag(
                "details.node.human" if is_typed else "details.node.agent",
                row,
                tag("div.below", map(self._message, originals)),
            )

    def _message(self, original: Original) -> Html:
        entry, message = original
        who, at, tokens = SPEAKERS[entry.origin], entry.position, compact_number(entry.tokens)
        if not self._has_text:
            return tag(f"div.node.leaf.{entry.origin}", self._row(who, "", at, at, tokens, "div"), id=f"m{at}")
        label = message.typed or message.prose or " · ".join(map(_call, message.blocks("tool_use"))) or message.text
        row = self._row(who, self._label(label), at, at, tokens)
        text = "\n\n".join(filter(None, map(_written, message.content)))
        return tag(f"details.node.leaf.{entry.origin}", row, tag("div", self._pre(text), id=f"m{at}"))

    def _label(self, text: str) -> str:
        return one_line(self._privacy.shown(_head(text.lstrip(), 400)), 160)

    def _row(self, who: str, label: str, first: int, last: int, tokens: str, name: str = "summary") -> Html:
        is_marked = any(first <= position <= last for position in self._marked)
        return tag(
            f"{name}.row",
            tag("b", who),
            tag("span.label", label),
            tag("span.mark", title="A finding is about this") if is_marked else None,
            tag("span.span", span_label(first, last)),
            tag("span.size", tokens),
        )

    def _pre(self, text: str) -> Html:
        head = _head(text, self._longest)
        rest = (
            tag("em", f"\n… and {counted(len(text) - len(head), 'more character')}") if len(head) < len(text) else None
        )
        return tag("pre", self._privacy.shown(head) or "(no text)", rest)


def _longest_text(lengths: list[int]) -> int:
    """The length at which texts are cut so that together they fit the page's room."""
    room = _ROOM
    for done, length in enumerate(sorted(lengths)):
        if length > (share := room // (len(lengths) - done)):
            return min(_LONGEST_TEXT, max(_SHORTEST_CUT, share))
        room -= length
    return _LONGEST_TEXT


def _runs(items: Sequence[Item]) -> Iterator[Summary | list[Entry]]:
    for is_summary, group in groupby(items, lambda item: isinstance(item, Summary)):
        if is_summary:
            yield from (item for item in group if isinstance(item, Summary))
        else:
            yield [item for item in group if isinstance(item, Entry)]


def _head(text: str, length: int) -> str:
    """It ends between words where it can, since half a key would not be known for one."""
    if len(text) <= length:
        return text
    return text[: max(text.rfind(" ", 0, length), text.rfind("\n", 0, length), length - 250)]


def _extent(first: int, last: int, total: int) -> str:
    return f"left:{percent((first - 1) / total)};width:{percent((last - first + 1) / total)}"


def _call(call: Block) -> str:
    return f"{call['name']} {bare_command(action_of(call).subjects[0])}"


def _written(block: Block) -> str:
    """Images and other data are named, never embedded: they cannot be masked."""
    kind = block["type"]
    if kind == "tool_use":
        given = block.get("input")
        pairs = given.items() if isinstance(given, dict) else [("input", given)]
        lines = (
            f"{key}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
            for key, value in pairs
        )
        return "\n".join([f"▸ {block['name']}", *lines])
    if kind == "tool_result":
        return "\n".join(map(_written, result_blocks(block)))
    if kind == "thinking":
        return block["thinking"] and f"(thinking) {block['thinking']}"
    return block["text"] if kind == "text" else content_text([block]) or f"[{kind}]"


# A report as one HTML file.

_HEAD = Html(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta name="color-scheme" content="light dark">'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
)
_MOST_OCCURRENCES = 20
_MOST_SHARES = 8
_SESSIONS_SHOWN, _MOST_SESSIONS = 12, 500
_CODE = re.compile(r"`([^`]+)`")


def page(report: Report, privacy: Privacy, ledger: Ledger | None = None) -> str:
    """Of a report that is veiled already. `ledger` is its only session, whose chart and DAG are then drawn."""
    topics = outline.topics(report)
    body = tag(
        "main",
        tag(
            "header",
            tag("p.brand", tag("b", "lcm-tui"), " report"),
            tag("h1", outline.title(report)),
            tag("p.where", outline.subtitle(report)),
        ),
        [_figures(report), _session(report, topics, privacy, ledger) if ledger else _sessions(report, topics)]
        if report.sessions
        else tag("p.clean", outline.EMPTY),
        tag("footer", tag("p", privacy.value), _warnings(report)),
    )
    head = tag("head", _HEAD, tag("title", f"{outline.title(report)} · lcm-tui"), tag("style", _style()))
    return f"<!doctype html>\n{tag('html', head, tag('body', body), lang='en')}\n"


def _style() -> Html:
    def palette(is_dark: bool) -> str:
        return "".join(f"--{name}:{pair[not is_dark]};" for name, pair in COLOURS.items())

    roles = "".join(f"--{role}:var(--{name});" for role, name in ROLES.items())
    sheet = files(__package__).joinpath("page.css").read_text("utf-8")
    dark = f"@media screen and (prefers-color-scheme:dark){{:root{{{palette(True)}}}}}"
    return Html(f":root{{{palette(False)}{roles}}}{dark}\n{sheet}")


def _figures(report: Report) -> Html:
    total, glances = report.total, [session.glance for session in report.sessions]
    missed = sum(each.finding.cost or 0 for each in report.findings if each.finding.kind == "cache_miss")
    cost = outline.cost(total).removesuffix("+") + "+" * bool(total.caveats and total.dollars)
    tiles = [
        (
            "Cost",
            cost,
            f"{dollars(missed)} for cache misses" if missed else "" if total.calls else "no usage reported",
        ),
        (
            "Calls",
            f"{outline.calls(report):,}",
            f"in {duration(active)} of work" if (active := sum(g.active for g in glances)) >= 60 else "",
        ),
        (
            "Tokens sent",
            compact_number(total.prompt) if total.prompt else "–",
            f"{total.cached_share:.0%} from the cache" if total.prompt else "",
        ),
        (
            "Compactions",
            f"{sum(g.compactions for g in glances):,}",
            f"in {counted(sum(g.messages for g in glances), 'message')}",
        ),
    ]
    verdict = "The true cost is higher" if total.dollars else "The cost is unknown"
    notes = [f"{verdict}: {'; '.join(total.caveats)}."] if total.caveats else []
    return html(
        tag(
            "dl.tiles",
            (tag("div", tag("dt", name), tag("dd", value, tag("small", note))) for name, value, note in tiles),
        ),
        (tag("p.aside", note) for note in notes + outline.notes(report)),
    )


def _session(report: Report, topics: list[Topic], privacy: Privacy, ledger: Ledger) -> Iterator[Content]:
    [session] = report.sessions
    yield _section("The prompt over time", charts.prompt_over_time(ledger, session, topics[:SHOWN]))
    yield _findings(report, topics, "What hurt", has_messages=True)
    yield _tables(report)
    shown = (each.finding for topic in topics for each in topic.placed[:_MOST_OCCURRENCES])
    history = History(ledger, privacy, {each.position for finding in shown for each in finding.evidence})
    heading = "What the agent remembers" if history.has_summaries else "The conversation"
    lead = (
        "Each summary stands in the prompt for the messages below it. Open one to read them."
        if history.has_summaries
        else "Nothing was summarized. Open a turn to read its messages."
    )
    lead += " Sizes are in tokens" + (", and a dot marks the evidence of a finding." if topics else ".")
    yield _section(heading, tag("p.lead", lead), history.overview(), history.tree())


def _sessions(report: Report, topics: list[Topic]) -> Iterator[Content]:
    if chart := charts.spending_over_time(report):
        yield _section("Spending over time" if report.total.dollars else "Tokens over time", chart)
    yield _findings(report, topics, "What keeps hurting", has_messages=False)
    yield _tables(report)
    names = outline.project_names(report)
    rows = [_session_row(each, names[each.glance.project]) for each in outline.dearest(report)[:_MOST_SESSIONS]]
    more = f"The next {counted(len(rows) - _SESSIONS_SHOWN, 'session')}"
    rest = (
        tag("details.more", tag("summary", more), tag("ul.sessions", rows[_SESSIONS_SHOWN:]))
        if rows[_SESSIONS_SHOWN:]
        else None
    )
    yield _section("Sessions, dearest first", tag("ul.sessions", rows[:_SESSIONS_SHOWN]), rest)


def _session_row(session: Covered, project: str) -> Html:
    glance = session.glance
    facts = [outline.day_of(glance.ended), project]
    facts += [counted(glance.compactions, "compaction")] if glance.compactions else []
    facts += [counted(len(session.findings), "finding") if session.findings else "clean"]
    label = tag("span.label", glance.title or "Untitled", tag("small", " · ".join(facts)))
    return tag("li", label, charts.sparkline(session.curve), tag("span.size", outline.cost(session.tally)))


def _findings(report: Report, topics: list[Topic], heading: str, has_messages: bool) -> Html:
    if not topics:
        return _section(heading, tag("p.clean", outline.clean(report)))
    cards = [_card(number, topic, has_messages) for number, topic in enumerate(topics, 1)]
    more = (
        tag("details.more", tag("summary", f"{len(cards) - SHOWN} more, of less weight"), cards[SHOWN:])
        if cards[SHOWN:]
        else None
    )
    return _section(heading, cards[:SHOWN], more)


def _card(number: int, topic: Topic, has_messages: bool) -> Html:
    headline, count = topic.headline, len(topic.placed)
    where = f"step {headline.lead.step:,}" if count == 1 else f"{count:,} times"
    left_out = tag("li.aside", f"and {count - _MOST_OCCURRENCES:,} more") if count > _MOST_OCCURRENCES else None
    occurrences = (_occurrence(each, count > 1, has_messages) for each in topic.placed[:_MOST_OCCURRENCES])
    return tag(
        f"article.card.{headline.kind}",
        tag("span.number", str(number)),
        tag(
            "h3",
            headline.title,
            tag("small", where if has_messages else topic.spread),
            tag("span.price", headline.price),
        ),
        tag("p.sentence", _with_code(headline.text)),
        tag("p.remedy", _with_code(headline.remedy)),
        tag("details", tag("summary", "Evidence"), tag("ul.occurrences", occurrences, left_out)),
        id=f"f{number}",
    )


def _occurrence(placed: Placed, is_one_of_many: bool, has_messages: bool) -> Html:
    finding = placed.finding
    price = tag("span.size", price_of(finding.cost, finding.tokens, finding.kind))
    where = f"Step {finding.step:,}" + ("" if has_messages else f" of “{placed.session.glance.title}”")
    return tag(
        "li",
        tag("p", tag("span", _with_code(finding.text)), price) if is_one_of_many else None,
        tag("ul", tag("li", where), (_evidence(each, has_messages) for each in finding.evidence)),
    )


def _evidence(evidence: Evidence, has_messages: bool) -> Html:
    label, quote, position = evidence
    return tag(
        "li",
        tag("a", label, href=f"#m{position}") if position and has_messages else label,
        tag("q", quote) if quote else None,
    )


def _tables(report: Report) -> Html | None:
    tables = {heading: rows for heading, rows in outline.tables(report).items() if heading != "By day"}
    sections = [_section(heading, _shares(outline.at_most(rows, _MOST_SHARES))) for heading, rows in tables.items()]
    return tag("div.pair", sections) if sections else None


def _shares(rows: Sequence[Share]) -> Html:
    return tag(
        "ul.shares",
        (
            tag(
                "li",
                tag("span.label", name),
                tag("span.size", outline.cost(tally)),
                title=f"{counted(tally.calls, 'call')}, {outline.volume(tally)}",
                style=f"--part:{percent(part)}",
            )
            for name, tally, part in rows
        ),
    )


def _warnings(report: Report) -> Html | None:
    listed = tag("ul", (tag("li", warning) for warning in report.warnings[:_MOST_OCCURRENCES]))
    return tag("details", tag("summary", "Some files were not read whole"), listed) if report.warnings else None


def _section(heading: str, *content: Content) -> Html:
    return tag("section", tag("h2", heading), *content)


def _with_code(text: str) -> Html:
    return html(tag("code", piece) if index % 2 else piece for index, piece in enumerate(_CODE.split(text)))
