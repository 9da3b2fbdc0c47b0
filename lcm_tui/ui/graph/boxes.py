"""The graph's nodes, and how each looks."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import count
from typing import Literal, NamedTuple

from lcm_tui.core.strings import compact_number, counted, one_line, span_label
from lcm_tui.core.summaries import OPAQUE, Summary
from lcm_tui.engine.prompt.view import View, item_tokens
from lcm_tui.present.audit import summary_warning
from lcm_tui.present.turns import Turns, UserTurn, span_topic, topic, topics
from lcm_tui.ui.look.lines import Line, Span, fit, plain, spread, width_of, wrap

# The graph's nodes. Its roots are what the prompt holds, and every branch ends in the person's turns.

LARGEST_GROUP = 1024
"""Messages. A longer run of them is split, so that no node is slow to open."""


class Box(NamedTuple):
    kind: Literal["summary", "messages", "coming"]
    """`messages` groups those that no summary of their own covers; `coming` is a summary still being written."""
    first: int
    last: int
    in_prompt: bool
    summary: Summary | None = None


Node = Box | UserTurn


class Nodes:
    def __init__(self, view: View, turns: Turns, coming: Sequence[tuple[int, int]] = ()) -> None:
        """`coming` holds the spans that are being summarized."""
        self.view = view
        self.turns = turns
        self._children: dict[tuple[str, int, int, str], Sequence[Node]] = {}
        cuts_a_summary = any(s.first < cut <= s.last for s in view.summaries for a, b in coming for cut in (a, b + 1))
        growing = [] if cuts_a_summary else [Box("coming", a, b, True) for a, b in coming if b <= view.position]
        whole = [s for s in view.summaries if not any(box.first <= s.first <= box.last for box in growing)]
        boxes = sorted([*growing, *(_box(summary, True) for summary in whole)], key=lambda box: box.first)
        self.roots = _with_gaps(boxes, 1, view.position, in_prompt=True)

    def children(self, box: Box) -> Sequence[Node]:
        """All boxes, or all turns."""
        key = (box.kind, box.first, box.last, box.summary.id if box.summary else "")
        if key not in self._children:
            is_coming = box.kind == "coming"
            if box.summary:
                below = self.view.dag.below(box.summary)
            else:
                below = [s for s in self.view.summaries if is_coming and box.first <= s.first <= box.last]
            if below or box.last - box.first >= LARGEST_GROUP:
                self._children[key] = _with_gaps([_box(s, is_coming) for s in below], box.first, box.last, is_coming)
            else:
                self._children[key] = self.turns.between(box.first, box.last)
        return self._children[key]

    def path(self, position: int) -> list[Node]:
        """From a root down to the turn that holds a message."""
        path: list[Node] = []
        among: Sequence[Node] = self.roots
        while node := next((node for node in among if node.first <= position <= node.last), None):
            path.append(node)
            among = self.children(node) if isinstance(node, Box) else ()
        return path


def _box(summary: Summary, in_prompt: bool) -> Box:
    return Box("summary", summary.first, summary.last, in_prompt, summary)


def _with_gaps(boxes: list[Box], first: int, last: int, in_prompt: bool) -> list[Box]:
    filled: list[Box] = []
    for box in [*boxes, None]:
        end = box.first - 1 if box else last
        for start in range(first, end + 1, LARGEST_GROUP):
            filled.append(Box("messages", start, min(end, start + LARGEST_GROUP - 1), in_prompt))
        if box:
            filled.append(box)
            first = box.last + 1
    return filled


# How a box looks: its span and tokens on top, its topic inside, and its state below.

Opening = Literal["open", "folded", "closed"]
"""Whether edges lead to its children, straight to its turns, or nowhere."""
_HEAVY, _LIGHT, _DASHED = "┏┓┗┛━┃┨┠", "╭╮╰╯─│┤├", "┏┓┗┛╍╏┨┠"
_TOPIC_LINES, _MOST_LINES = 3, 8
_NEW_FOR_STEPS = 6
_LEAD = re.compile(r"^\s*(?:[-*•]|\d+\.) +(?:#\d+ )?")
_BOILERPLATE = re.compile(r"#|.{0,60}:$|This session is being continued|Let me |Analysis|<")


class Boxes:
    def __init__(self, nodes: Nodes, flags: Mapping[str | int, str]) -> None:
        """`flags` holds a few words on each finding, by summary id or message position."""
        self._nodes, self._view, self._flags = nodes, nodes.view, flags

    def wanted_height(self, box: Box, width: int) -> int:
        return 2 + max(1, len(self._inside(box, width - 4, _MOST_LINES)))

    def draw(
        self, box: Box, width: int, height: int, opening: Opening, *, has_parent: bool, selected: str = ""
    ) -> list[Line]:
        """`selected` is the ground of the box that the cursor is on."""
        frame = _DASHED if box.kind == "coming" else _HEAVY if box.in_prompt else _LIGHT
        colour = "selected" if selected else self._colour(box)
        span: Line = [(span_label(box.first, box.last), "" if box.in_prompt else "dim")]
        size = self._size(box)
        sizes: list[Line] = [[(size and f"{size} tokens", "dim")], [(size, "dim")]]
        is_size_below = width_of(span + sizes[1]) + 5 > width
        lines = [_border(frame[:2], span, sizes, frame[4], width, colour)]
        inside = self._inside(box, width - 4, height - 2)
        for y, line in enumerate([*inside, *[[]] * (height - 2 - len(inside))], 1):
            at_edge = y == edge_row(height)
            filling = [(text, f"{words} on {selected}" if selected else words) for text, words in fit(line, width - 4)]
            pad = (" ", f"on {selected}" if selected else "")
            left, right = frame[6 if at_edge and has_parent else 5], frame[7 if at_edge and opening != "closed" else 5]
            lines.append([(left, colour), pad, *filling, pad, (right, colour)])
        below = (sizes if is_size_below else []) + self._holds(box, opening == "open")
        return [*lines, _border(frame[2:4], self._state(box, height == 3), below, frame[4], width, colour)]

    def name(self, box: Box) -> str:
        if box.kind == "coming":
            return "Being summarized…"
        return topic(self._view.dag, box.summary) if box.summary else span_topic(self._view.ledger, box.first, box.last)

    def _colour(self, box: Box) -> str:
        if box.in_prompt:
            return "message" if box.kind == "messages" else "summary"
        return "warn" if self._warning(box) else "faint"

    def _size(self, box: Box) -> str:
        view = self._view
        if box.summary:
            return compact_number(view.size_of(box.summary))
        if box.kind == "coming":
            return ""
        entries = self._nodes.turns.entries(box.first, box.last)
        tokens = sum(item_tokens(view.layout, entry) if box.in_prompt else entry.tokens for entry in entries)
        return compact_number(view.scaled(tokens))

    def _inside(self, box: Box, width: int, most: int) -> list[Line]:
        """The topic, then as much as fits of a finding and of the summary's own words."""
        warning = self._warning(box) if box.in_prompt and most > 1 else ""
        flag: list[Line] = [[(f"⚠ {warning}", "bold warn")]] if warning else []
        name, *until = topics(self._view.dag, box.summary) if box.summary else [self.name(box)]
        words, room = "bold" if box.in_prompt else "", min(most - len(flag), _TOPIC_LINES + len(until))
        end = clipped([("→ ", "faint"), (until[0], words)], width, room // 2) if until else []
        lines = clipped([(name, words)], width, room - len(end)) + end + flag
        room = most - len(lines)
        excerpt = _excerpt(box.summary.text, box.summary.method, name) if box.summary and room > 1 and not until else ""
        return lines + clipped([(excerpt, "faded")], width, room)

    def _warning(self, box: Box) -> str:
        return (box.summary and (self._flags.get(box.summary.id) or summary_warning(box.summary))) or ""

    def _state(self, box: Box, has_one_line: bool) -> Line:
        view, warning = self._view, self._warning(box)
        if warning and (has_one_line or not box.in_prompt):
            return [(f"⚠ {warning}", "bold warn")]
        if not box.in_prompt or box.kind == "coming":
            return []
        made = view.ledger.summaries.step(box.summary.id) if box.summary else None
        is_new = made is not None and view.step - made < _NEW_FOR_STEPS
        return [("new " * is_new, "bold good"), ("in the prompt", self._colour(box))]

    def _holds(self, box: Box, is_open: bool) -> list[Line]:
        """What is under it, in ever fewer words."""
        below = len(box.summary.children) if box.summary else 0
        count, noun = (below, ("summary", "summaries")) if below else (box.last - box.first + 1, ("message",))
        if not is_open:
            return [[(f"{counted(count, *noun)} ▸", "dim")], [("▸", "dim")]]
        return [[(counted(count, *noun), "faint")]]


def edge_row(height: int) -> int:
    """The row of a box at which edges meet it."""
    return (height - 1) // 2


def clipped(line: Line, width: int, most: int) -> list[Line]:
    """Wrapped to at most `most` lines, with an ellipsis if there was more."""
    return list(_clipped(tuple(line), width, most)) if most > 0 and plain(line) else []


@lru_cache(maxsize=1024)
def _clipped(line: tuple[Span, ...], width: int, most: int) -> list[Line]:
    lines = wrap([(text[: width * (most + 2)], words) for text, words in line], width, 0)
    if len(lines) > most:
        lines[most - 1 :] = [fit([*lines[most - 1], (" ", ""), *lines[most], (" " * width, "")], width)]
    return lines


def _border(ends: str, left: Line, choices: list[Line], rule: str, width: int, colour: str) -> Line:
    """At the right goes the first of the `choices` that there is room for."""
    left = [(" ", ""), *fit(left, min(width_of(left), width - 4)), (" ", "")] if left else []
    room = width - 2 - width_of(left)
    right = next(([*line, (" ", "")] for line in choices if plain(line) and width_of(line) < room), [])
    right = [(" ", ""), *right] if right and width_of(right) < room else right
    return [(ends[0], colour), *left, (rule * (room - width_of(right)), colour), *right, (ends[1], colour)]


@lru_cache(maxsize=128)
def _excerpt(text: str, method: str, topic: str) -> str:
    """Its first sentences that are no heading, and do not repeat the topic."""
    if method == OPAQUE:
        return "The agent stored this summary encrypted."
    lines = [_LEAD.sub("", line.replace("**", "").replace("`", "")).strip() for line in text[:3000].splitlines()]
    prose = [line for line in lines if line.count(" ") > 4 and not _BOILERPLATE.match(line)]
    return " ".join(line for line in prose if topic[1:20].lower() not in line.lower())[:300]


# The person's turns at the end of a branch. The more rows there are, the more is said of each.

_TEXT_LINES = 3
_WIDTH_FOR_TOKENS, _WIDTH_FOR_FINDING = 44, 60


class RowShape(NamedTuple):
    """One row."""

    line: Line
    position: int
    has_edge: bool = False


class Leaves:
    def __init__(self, view: View, turns: Turns, flags: Mapping[str | int, str]) -> None:
        self._view, self._turns, self._flags = view, turns, flags
        self._quoted = {quote.position: quote.kind for quote in view.layout.quotes}

    def draw(
        self, turns: Sequence[UserTurn], width: int, rows: int, selected: tuple[UserTurn, str] | None
    ) -> list[RowShape]:
        """Each turn gets a row, and the rest are shared out. `selected` is a turn and its ground."""
        margin = len(str(turns[-1].first)) + 4
        spare = rows - len(turns)
        wanted = [self._most_rows(turn, width, margin) for turn in turns] if spare > 0 else []
        shares = [1] * len(turns)
        for share in count(2):
            wanting = [index for index, most in enumerate(wanted) if most >= share]
            if not wanting or spare <= 0:
                break
            for index in sorted(wanting, key=lambda index: turns[index].first - turns[index].last)[:spare]:
                shares[index], spare = share, spare - 1
        leaves: list[RowShape] = []
        for turn, share in zip(turns, shares, strict=True):
            ground = selected[1] if selected and selected[0] == turn else ""
            for leaf in self._turn(turn, width, margin, share):
                line = [(text, f"{words} on {ground}") for text, words in fit(leaf.line, width)]
                leaves.append(leaf._replace(line=line) if ground else leaf)
        return leaves

    def _turn(self, turn: UserTurn, width: int, margin: int, rows: int) -> list[RowShape]:
        if rows == 1:
            return self._text(turn, width, margin, 1)
        work = self._work(turn, margin)
        text = self._text(turn, width, margin, min(_TEXT_LINES, rows - bool(work)))
        room = min(len(work), rows - len(text))
        # The first says what was done, and the rest are spread over what the agent said, ending with its last.
        later = [work[-1 - index * (len(work) - 1) // (room - 1)] for index in reversed(range(room - 1))]
        return [*text, *work[: min(1, room)], *later]

    def _most_rows(self, turn: UserTurn, width: int, margin: int) -> int:
        return len(self._text(turn, width, margin, _TEXT_LINES)) + len(self._work(turn, margin))

    def _work(self, turn: UserTurn, margin: int) -> list[RowShape]:
        """What the agent did and said."""
        indent = (" " * margin, "")
        did = self._turns.work(turn.first, turn.last)
        work = [RowShape([indent, (f"↳ {did}", "tool")], turn.first)] if did and turn.text else []
        said = self._turns.said(turn.first, turn.last)
        return work + [RowShape([indent, ("↳ ", "agent"), (text.replace("**", ""), "faded")], at) for at, text in said]

    def _text(self, turn: UserTurn, width: int, margin: int, most: int) -> list[RowShape]:
        view = self._view
        quoted = self._quoted.get(turn.first)
        is_sent = bool(quoted) or not view.covering(turn.first)
        flagged = [text for at, text in self._flags.items() if isinstance(at, int) and turn.first <= at <= turn.last]
        right: Line = [(f"⚠ {flagged[0]}" if width >= _WIDTH_FOR_FINDING else "⚠", "warn")] if flagged else []
        if width >= _WIDTH_FOR_TOKENS:
            tokens = view.scaled(sum(entry.tokens for entry in self._turns.entries(turn.first, turn.last)))
            right.append((f"{compact_number(tokens):>6}", "faint"))
        if turn.text:
            sign = ("◆", "pin" if quoted == "pin" else "human") if quoted else ("●" if is_sent else "○", "human")
            body: Line = [(one_line(turn.text, 400), "" if is_sent else "dim")]
        else:
            did = self._turns.work(turn.first, turn.last)
            said = f"the agent {did}" if did else self._turns.opening(turn.first)
            sign, body, most = ("·", "faint"), [(said, "italic faded")], most if did else 1
        room = max(4, width - margin - sum(len(text) for text, _ in right) - bool(right))
        first, *rest = clipped(body, room, most) if most > 1 else [body]
        head: Line = [sign, (f" #{turn.first}".ljust(margin - 1), "faint")]
        return [
            RowShape(spread(head + first, right, width), turn.first, has_edge=True),
            *(RowShape([(" " * margin, ""), *line], turn.first) for line in rest),
        ]
