"""A session's graph on the page: summaries that open down to the person's turns, and those to the messages."""

import json
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from lcm_tui.analysis.costs import Charge
from lcm_tui.analysis.prices import dollars
from lcm_tui.analysis.report.report import Covered
from lcm_tui.core.events import Entry, Original
from lcm_tui.core.messages import Block, Message, content_text, result_blocks
from lcm_tui.core.strings import compact_number, counted, one_line, span_label, without_escapes
from lcm_tui.core.summaries import Summary
from lcm_tui.engine.prompt.dag import Item
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.present.document import Moment
from lcm_tui.present.kinds import SPEAKERS
from lcm_tui.present.privacy import Privacy
from lcm_tui.present.report.markup import Content, Html, Pin, html, legend_key, percent, pin_row, tag
from lcm_tui.present.turns import turns_of
from lcm_tui.store.ledger import Ledger

MOST_MESSAGES = 10_000
"""A browser slows down beyond this. Of a longer session the newest are listed, and those that a link leads to."""
_ROOM, _CHARACTERS_PER_TOKEN = 6_000_000, 4
_LONGEST_TEXT, _SHORTEST_CUT = 200_000, 300
_MASKED_BEYOND = 2000
"""Characters past a cut that are masked too, so that a secret across the cut is seen whole."""
_DEEPEST = 8
"""A rolling summary can be thousands deep, which neither a screen nor a browser's parser can nest."""
_LEVELS_DRAWN, _BOXES_DRAWN = 6, 120
_NARROWEST_LABELLED = 0.06
_NAMED_WITHIN, _SHORTEST_NAME = 600, 20
_LEGEND = {
    "in the prompt": "summary",
    "replaced by a later summary": "line",
    "kept whole": "message",
    "you wrote": "human",
}


class Destination(NamedTuple):
    anchor: str
    name: str
    step: int
    position: int


class GraphSection:
    def __init__(self, ledger: Ledger, session: Covered, privacy: Privacy) -> None:
        self._ledger, self._names, self._privacy = ledger, ("", privacy.name(session.session)), privacy
        self._view = view_at(ledger)
        self._turns = turns_of(ledger)
        nodes = list(self._view.dag.walk(self._view.summaries))
        self.has_summaries = bool(nodes)
        self.heading = "What the agent remembers" if nodes else "The conversation"
        self._first_listed = max(1, self._view.position - MOST_MESSAGES + 1)
        listed: list[Item] = [*ledger.entries(self._first_listed), *nodes]
        self._longest = _longest_text([item.tokens * _CHARACTERS_PER_TOKEN for item in listed])
        # A call is shown with the message that follows it, which is its reply if it had one.
        self._calls: dict[int, list[Charge]] = {}
        self._replies = {call.step: self._after(call.step) for call in session.calls() if call.number}
        for call in session.calls():
            if call.number:
                self._calls.setdefault(self._replies[call.step], []).append(call)
        # The chart links every cache miss to its call.
        self._linked = {self._replies[each.step] for each in session.findings if each.step in self._replies}
        self._pins: Sequence[Pin] = ()
        self._too_deep: deque[Summary] = deque()

    def _after(self, step: int) -> int:
        return min(self._ledger.event(step).position + 1, self._view.position)

    def place(self, moment: Moment) -> Destination | None:
        """Where a link leads, which is then sure to be listed. None for another session's moment."""
        if moment.session not in self._names or not (moment.step or moment.position):
            return None
        step = moment.step or self._ledger.entry(moment.position).step
        if reply := self._replies.get(step):
            number = next(call.number for call in self._calls[reply] if call.step == step)
            place = Destination(f"call{number}", f"call {number}", step, reply)
        else:
            position = moment.position or self._after(step)
            place = Destination(f"m{position}", f"#{position}", step, position)
        self._linked.add(place.position)
        return place

    def drawn(self, pins: Sequence[Pin]) -> Html:
        """Call it once all links are made."""
        self._pins = pins
        lead = "Each summary stands in the prompt for the messages below it." * self.has_summaries
        lead = f"{lead or 'Nothing was summarized.'} Open a row to see what is in it. Sizes are in tokens."
        parts = [tag("p.aside", lead), self._overview(), tag("div.tree", self._items(self._view.context, 0))]
        while self._too_deep:
            parts.append(tag("div.tree", self._summary(self._too_deep.popleft(), 1)))
        return html(parts)

    def _overview(self) -> Html | None:
        """Each level as a row, on which a summary is as wide as its share of the messages."""
        if not self.has_summaries:
            return None
        levels: list[Sequence[Summary]] = []
        level, total = self._view.summaries, self._view.position
        while level and len(levels) < _LEVELS_DRAWN and len(level) <= _BOXES_DRAWN:
            levels.append(level)
            level = [child for node in level for child in self._view.dag.below(node)]
        spans = [(run[0].position, run[-1].position) for run in _runs(self._view.context) if isinstance(run, list)]
        raw = [self._box("span.box.raw", f"{span_label(*span)} word for word", *span) for span in spans]
        rows = [
            tag(
                "div.level",
                (self._box("a.box" if depth else "a.box.top", self._name(n), n.first, n.last, n.id) for n in nodes),
                None if depth else raw,
            )
            for depth, nodes in enumerate(levels)
        ]
        typed = self._ledger.typed(self._first_listed)[-4 * _BOXES_DRAWN :]
        ticks = (tag("i", style=f"left:{percent((entry.position - 1) / total)}") for entry, _ in typed)
        return tag(
            "figure.icicle",
            pin_row(self._pins, lambda pin: (pin.position - 1) / total, "g"),
            rows,
            tag("p.aside", "Deeper levels are listed below, but not drawn.") if level else None,
            tag("div.ticks", ticks),
            tag("ul.legend", (legend_key(*pair) for pair in _LEGEND.items())),
        )

    def _box(self, kind: str, name: str, first: int, last: int, id: str = "") -> Html:
        """The keyboard passes over it, since the rows below lead to the same places."""
        total = self._view.position
        return tag(
            kind,
            name if last - first >= total * _NARROWEST_LABELLED else "",
            href=f"#{id}" if id else None,
            tabindex=-1 if id else None,
            title=f"{name} ({span_label(first, last)})",
            style=f"left:{percent((first - 1) / total)};width:{percent((last - first + 1) / total)}",
        )

    def _name(self, node: Summary) -> str:
        """The first request among the messages that it adds."""
        first = self._view.dag.get(node.children[0]).last + 1 if len(node.children) == 1 else node.first
        typed = self._ledger.typed(first, min(node.last, first + _NAMED_WITHIN)) if self._privacy.has_text else []
        request = next((text for _, text in typed if len(text) >= _SHORTEST_NAME), "")
        return self._label(request) or counted(node.last - node.first + 1, "message")

    def _items(self, items: Sequence[Item], depth: int) -> Iterator[Content]:
        for run in _runs(items):
            if isinstance(run, list):
                yield self._span(run[0].position, run[-1].position)
            elif depth < _DEEPEST:
                yield self._summary(run, depth)
            else:
                self._too_deep.append(run)
                link = tag("a", f"The summary of {span_label(run.first, run.last)}", href=f"#{run.id}")
                yield tag("p.aside", link, " is further down.")

    def _summary(self, node: Summary, depth: int) -> Html:
        sizes = f"{self._size(node.source_tokens)} → {compact_number(self._view.size_of(node))}"
        row = self._row("summary", self._name(node), node.first, node.last, sizes)
        says = self._privacy.has_text and tag("details.text", tag("summary", "What it says"), self._pre(node.text))
        below = tag("div.below", says or None, self._items(self._view.dag.children(node), depth + 1), id=node.id)
        return tag("details.node.summary", row, below, open=depth == 0 and len(self._view.summaries) == 1)

    def _span(self, first: int, last: int) -> Iterator[Content]:
        if first < self._first_listed:
            end = min(last, self._first_listed - 1)
            yield tag("p.aside", f"{span_label(first, end)} are too old to be listed.")
            for position in sorted(self._linked.intersection(range(first, end + 1))):
                yield map(self._message, self._ledger.originals(position, position))
            first = end + 1
        for turn in self._turns.between(first, last) if first <= last else ():
            originals = list(self._ledger.originals(turn.first, turn.last))
            typed = originals[0].message.typed
            label = self._label(typed) or counted(len(originals), "message")
            tokens = self._size(sum(original.entry.tokens for original in originals))
            row = self._row("you" if typed else "work", label, turn.first, turn.last, tokens)
            below = tag("div.below", map(self._message, originals))
            yield tag("details.node.human" if typed else "details.node.agent", row, below)

    def _message(self, original: Original) -> Content:
        entry, message = original
        who, at, tokens = SPEAKERS[entry.origin], entry.position, self._size(entry.tokens)
        calls = [tag("p.call", _call(call), id=f"call{call.number}") for call in self._calls.get(at, ())]
        if not self._privacy.has_text:
            return [calls, tag(f"div.node.leaf.{entry.origin}", self._row(who, "", at, at, tokens, "div"), id=f"m{at}")]
        text = _written(message)
        row = self._row(who, self._label(message.typed or message.prose or text), at, at, tokens)
        return [calls, tag(f"details.node.leaf.{entry.origin}", row, tag("div", self._pre(text), id=f"m{at}"))]

    def _row(self, who: str, label: str, first: int, last: int, tokens: str, name: str = "summary") -> Html:
        pins = [pin for pin in self._pins if first <= pin.position <= last][:3]
        return tag(
            f"{name}.row",
            tag("b", who),
            tag("span.label", label),
            (tag(f"span.number.{pin.tone}", str(pin.number), title=pin.title) for pin in pins),
            tag("span.span", span_label(first, last)),
            tag("span.size", tokens),
        )

    def _size(self, tokens: int) -> str:
        """As the app gives it."""
        return compact_number(self._view.scaled(tokens))

    def _head(self, text: str) -> str:
        return without_escapes(text)[: self._longest + _MASKED_BEYOND]

    def _label(self, text: str) -> str:
        return one_line(self._privacy.shown(self._head(text)), 160) if self._privacy.has_text else ""

    def _pre(self, text: str) -> Html:
        head = self._head(text)
        shown = self._privacy.shown(head)
        if len(head) < self._longest + _MASKED_BEYOND:
            return tag("pre", shown or "(no text)")
        return tag("pre", shown[:-_MASKED_BEYOND], tag("em", f"\n… of {counted(len(text), 'character')}"))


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


def _call(call: Charge) -> str:
    usage = call.usage
    sent = f"{usage.prompt:,} tokens sent, {usage.cache_read:,} of them cached" if usage and usage.prompt else ""
    return " · ".join(filter(None, [f"Call {call.number}", sent, "" if call.cost is None else dollars(call.cost)]))


def _written(message: Message) -> str:
    return "\n\n".join(filter(None, map(_block_text, message.content)))


def _block_text(block: Block) -> str:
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
        return "\n".join(map(_block_text, result_blocks(block)))
    if kind == "thinking":
        return block["thinking"] and f"(thinking) {block['thinking']}"
    return block["text"] if kind == "text" else content_text([block]) or f"[{kind}]"
