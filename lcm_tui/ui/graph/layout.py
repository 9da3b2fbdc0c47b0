"""Where the nodes go. Levels run from left to right, and history from top to bottom.

If there is room, each sibling gets a band of rows of its own, and as many are opened as fit. Otherwise they are
stacked, and the one on the way to the selection gets all the rows for its children. What is folded says how much.
"""

from collections.abc import Mapping, Sequence
from math import isqrt
from typing import NamedTuple

from lcm_tui.core.strings import counted, span_label
from lcm_tui.present.turns import UserTurn
from lcm_tui.ui.graph.boxes import LARGEST_GROUP, Box, Boxes, Leaves, Node, Nodes, Opening, RowShape, edge_row
from lcm_tui.ui.look.lines import Line, fit, merged

# A surface to put pieces of text and edges on, which knows what lies under each cell.

_UP, _DOWN, _LEFT, _RIGHT = 1, 2, 4, 8
_JOINTS = " │││─╯╮┤─╰╭├─┴┬┼"
"""By the sum of the directions in which a cell's lines leave it."""


class ClickTarget(NamedTuple):
    """What a click selects: the node at this level over this message."""

    position: int
    level: int | None = None
    """None for the message itself."""


class Sheet:
    def __init__(self, width: int, height: int) -> None:
        self.width, self.height = width, height
        self._pieces: list[dict[int, tuple[int, Line, ClickTarget | None]]] = [{} for _ in range(height)]

    def put(self, x: int, y: int, line: Line, width: int, target: ClickTarget | None = None) -> None:
        if 0 <= y < self.height and (width := min(width, self.width - x)) > 0:
            self._pieces[y][x] = (width, fit(line, width), target)

    def connect(self, x: int, width: int, start: int, ends: Sequence[int], lit: int | None, dashed: bool) -> None:
        """Edges across `width` columns, from row `start` to each row of `ends`. The one to row `lit` stands out."""
        top, bottom, before = min(start, *ends), max(start, *ends), (width - 1) // 2
        way = range(min(start, lit), max(start, lit) + 1) if lit is not None else range(0)
        for y in range(top, bottom + 1):
            joint = _JOINTS[_UP * (y > top) + _DOWN * (y < bottom) + _LEFT * (y == start) + _RIGHT * (y in ends)]
            dash = "╌" if dashed else "─"
            line: Line = [
                ((dash if y == start else " ") * before, "selected" if way else "faint"),
                (joint, "selected" if y in way else "faint"),
                ((dash if y in ends else " ") * (width - before - 1), "selected" if y == lit else "faint"),
            ]
            self.put(x, y, line, width)

    def target_at(self, x: int, y: int) -> ClickTarget | None:
        pieces = self._pieces[y].items() if 0 <= y < self.height else ()
        return next((target for start, (width, _, target) in pieces if start <= x < start + width), None)

    def lines(self) -> list[Line]:
        lines: list[Line] = []
        for pieces in self._pieces:
            line: Line = []
            x = 0
            for start, (width, piece, _) in sorted(pieces.items()):
                line += [(" " * (start - x), ""), *piece]
                x = start + width
            lines.append(merged(line))
        return lines


# Where the nodes go.

_BOX_ROWS = 3
_FOCUS_ROWS = 5
_STACK_ROWS = 8
"""Two boxes, and the lines that count the others."""
_NARROWEST_BOX, _WIDEST_BOX = 22, 36
_SMALLEST_GAP = 3
_MESSAGES_PER_ROW = 16
"""How much of a very long span is read to find turns for its rows."""
_FOCUS_WEIGHT = 3


class Focus(NamedTuple):
    position: int
    """The graph opens down to this message."""
    level: int | None = None
    """Which node on the way there is selected, if any."""
    ground: str = "cursor"


class _Band(NamedTuple):
    top: int
    rows: int


class _Ends(NamedTuple):
    """The rows at which edges arrive, and the one that leads to the selection."""

    rows: list[int]
    lit: int | None = None


def lay_out(nodes: Nodes, focus: Focus, flags: Mapping[str | int, str], width: int, height: int) -> Sheet:
    return _Layout(nodes, focus, flags, Sheet(width, height)).sheet


class _Layout:
    def __init__(self, nodes: Nodes, focus: Focus, flags: Mapping[str | int, str], sheet: Sheet) -> None:
        self.sheet, self._nodes, self._focus = sheet, nodes, focus
        self._boxes, self._leaves = Boxes(nodes, flags), Leaves(nodes.view, nodes.turns, flags)
        self._path = nodes.path(focus.position)
        above = [node for node in self._path if isinstance(node, Box)]
        width = sheet.width
        # Turns give way to another column of boxes, except while they are being read.
        for_turns = min(44, max(36 if focus.level == len(above) else 21, width * 3 // 10))
        columns = max(1, (width - for_turns) // (_NARROWEST_BOX + _SMALLEST_GAP))
        first = max(0, min((focus.level or 0) - max(0, columns - 2), len(above) - columns))
        self._last_level = first + columns - 1
        deepest = max((box.summary.depth + 1 for box in nodes.roots if box.summary), default=1)
        used, margin = min(columns, max(len(above), deepest)), _SMALLEST_GAP * (first > 0)
        pitch = max(
            _NARROWEST_BOX + _SMALLEST_GAP,
            (width - margin - (width * 3 // 5 if used == 1 else min(52, width * 2 // 5))) // used,
        )
        self._gap = _SMALLEST_GAP if pitch < 30 else 5
        self._box_width = min(_WIDEST_BOX, pitch - self._gap)
        if not first:
            self._place(nodes.roots, 0, 0, _Band(0, sheet.height))
            return
        parent = above[first - 1]
        more = f", with {counted(first - 1, 'level')} above it" if first > 1 else ""
        under = f"╭─◂ under {span_label(parent.first, parent.last)}{more}: "
        crumb = [(under, "faint"), (self._boxes.name(parent), "dim")]
        sheet.put(1, 0, crumb, width, ClickTarget(focus.position, first - 1))
        ends = self._place(_boxes_in(nodes.children(parent)), first, margin, _Band(1, sheet.height - 1))
        sheet.connect(0, margin, 0, ends.rows, ends.lit, dashed=False)
        sheet.put(0, 0, [], 1)  # The crumb has its own corner, so it takes the place of the edge's top row.

    def _place(self, boxes: Sequence[Box], level: int, x: int, band: _Band) -> _Ends:
        focused = next((index for index, box in enumerate(boxes) if self._is_on_path(box, level)), None)
        needs, opened = [_BOX_ROWS] * len(boxes), set()
        for index in sorted(range(len(boxes)), key=lambda index: abs(index - (focused or 0))):
            if need := self._need(boxes[index], level, band.rows - sum(needs) + _BOX_ROWS):
                needs[index] = need
                opened.add(index)
            elif index == (focused or 0):
                return self._stack(boxes, index, level, x, band)
        spacing = int(sum(needs) + 2 * len(boxes) - 1 <= band.rows)
        spare = band.rows - sum(needs) - spacing * (len(boxes) - 1)
        is_chosen = self._focus.level is not None
        weights = [
            isqrt(box.last - box.first + 1) * (_FOCUS_WEIGHT if is_chosen and index == focused else 1)
            for index, box in enumerate(boxes)
        ]
        ends, top = [], band.top
        for index, (box, need) in enumerate(zip(boxes, needs, strict=True)):
            extra = spare * weights[index] // sum(weights[index:])
            own = _Band(top, need + extra)
            ends.append(self._open(box, level, x, own, None, folded=index not in opened and own.rows < _STACK_ROWS))
            top, spare = top + own.rows + spacing, spare - extra
        return _Ends(ends, ends[focused] if focused is not None and self._is_lit(level) else None)

    def _need(self, box: Box, level: int, most: int) -> int:
        """The fewest rows in which a box can be shown with all below it; 0 if that is more than `most`."""
        if most < _BOX_ROWS:
            return 0
        below = _boxes_in(self._nodes.children(box)) if level < self._last_level else []
        rows = 0 if below else _FOCUS_ROWS if self._is_on_path(box, level) else _BOX_ROWS
        for child in below:
            if not (need := self._need(child, level + 1, most - rows)):
                return 0
            rows += need
        return rows if rows <= most else 0

    def _stack(self, boxes: Sequence[Box], focused: int, level: int, x: int, band: _Band) -> _Ends:
        fits = len(boxes) * _BOX_ROWS <= band.rows
        shown = _page(len(boxes), focused, len(boxes) if fits else max(1, (band.rows - 2) // _BOX_ROWS))
        earlier, later = boxes[: shown.start], boxes[shown.stop :]
        room = band.rows - bool(earlier) - bool(later)
        height = max(_BOX_ROWS, min(5, room // len(shown)))
        spacing = int((height + 1) * len(shown) - 1 <= room)
        top = band.top + max(0, room - (height + spacing) * len(shown) + spacing) // 2
        ends, lit = [], None
        if earlier:
            self._fold(x, top, f"{len(earlier):,} earlier", earlier, ClickTarget(earlier[-1].first, level))
            ends.append(top)
            top += 1
        for index in shown:
            if index == focused:
                ends.append(self._open(boxes[index], level, x, band, _Band(top, height)))
                lit = ends[-1] if self._is_on_path(boxes[index], level) and self._is_lit(level) else None
            else:
                ends.append(self._draw_box(boxes[index], level, x, _Band(top, height), "closed"))
            top += height + spacing
        if later:
            self._fold(x, top - spacing, f"{len(later):,} later", later, ClickTarget(later[0].first, level))
            ends.append(top - spacing)
        return _Ends(ends, lit)

    def _fold(self, x: int, y: int, text: str, hidden: Sequence[Box], target: ClickTarget) -> None:
        span = span_label(hidden[0].first, hidden[-1].last)
        self.sheet.put(x, y, [(f"⋮ {text} ", "dim"), (span, "faint")], self._box_width, target)

    def _open(self, box: Box, level: int, x: int, band: _Band, place: _Band | None, *, folded: bool = False) -> int:
        """A box at `place`, or else beside its children, which get the band. Returns the row of its edges."""
        children, right = self._nodes.children(box), x + self._box_width
        below = _boxes_in(children)
        skips = bool(below) and (folded or level == self._last_level)
        if below and not skips:
            ends = self._place(below, level + 1, right + self._gap, band)
        else:
            ends = self._list_turns(box, level, right + self._gap, band, skips, place)
        if place is None:
            height = min(band.rows, self._boxes.wanted_height(box, self._box_width))
            middle = (ends.rows[0] + ends.rows[-1]) // 2
            place = _Band(max(band.top, min(middle - edge_row(height), band.top + band.rows - height)), height)
        row = self._draw_box(box, level, x, place, "folded" if skips else "open")
        self.sheet.connect(right, self._gap, row, ends.rows, ends.lit, skips)
        return row

    def _draw_box(self, box: Box, level: int, x: int, place: _Band, opening: Opening) -> int:
        on_path = self._is_on_path(box, level)
        ground = self._focus.ground if on_path and level == self._focus.level else ""
        lines = self._boxes.draw(box, self._box_width, place.rows, opening, has_parent=level > 0, selected=ground)
        target = ClickTarget(self._focus.position if on_path else box.first, level)
        for y, line in enumerate(lines, place.top):
            self.sheet.put(x, y, line, self._box_width, target)
        return place.top + edge_row(place.rows)

    def _list_turns(self, box: Box, level: int, x: int, band: _Band, skips: bool, beside: _Band | None) -> _Ends:
        """With `skips`, the levels between the box and its turns have no column left."""
        focus, width = self._focus, self.sheet.width - x
        on_path = self._is_on_path(box, level)
        around = focus.position if on_path else box.last if box.kind == "messages" and box.in_prompt else box.first
        is_whole = box.last - box.first < LARGEST_GROUP
        read = LARGEST_GROUP if is_whole else band.rows * _MESSAGES_PER_ROW
        first = max(box.first, min(around - (around - box.first) % read, box.last - read + 1))
        turns = self._nodes.turns.between(first, min(box.last, first + read - 1))
        leaves: list[RowShape] = []
        if skips and band.rows >= _FOCUS_ROWS:
            depth = box.summary.depth if box.summary else 1
            leaves.append(RowShape([(f"⋯ {counted(max(1, depth), 'level')} folded", "faint")], around, True))
        room = band.rows - len(leaves)
        focused = next(index for index, turn in enumerate(turns) if turn.last >= around)
        shown = _page(len(turns), focused, len(turns) if is_whole and len(turns) <= room else max(1, room - 2), True)
        before, after = turns[shown.start].first - box.first, box.last - turns[shown[-1]].last

        def fold(when: str, count: int, messages: int, position: int) -> list[RowShape]:
            hidden = counted(count, f"{when} turn") if is_whole else counted(messages, f"{when} message")
            return [RowShape([(f"⋮ {hidden}", "dim")], position, True)] if messages else []

        earlier = fold("earlier", shown.start, before, box.first + before - 1)
        later = fold("later", len(turns) - shown.stop, after, box.last - after + 1)
        selected = (turns[focused], focus.ground) if on_path and not skips and focus.level == level + 1 else None
        rows = self._leaves.draw(turns[shown.start : shown.stop], width, room - len(earlier + later), selected)
        leaves = [*leaves, *earlier, *rows, *later][: band.rows]
        middle = beside.top + edge_row(beside.rows) if beside else band.top + (band.rows - 1) // 2
        top = max(band.top, min(middle - (len(leaves) - 1) // 2, band.top + band.rows - len(leaves)))
        # No edge can leave a box at its top border, so a first turn on that row would need a kink.
        top += top == band.top and len(leaves) < band.rows
        for y, leaf in enumerate(leaves, top):
            self.sheet.put(x, y, leaf.line, width, ClickTarget(leaf.position))
        ends = {leaf.position: y for y, leaf in enumerate(leaves, top) if leaf.has_edge}
        rows_with_edges = [y for y, leaf in enumerate(leaves, top) if leaf.has_edge]
        return _Ends(rows_with_edges, ends.get(selected[0].first) if selected else None)

    def _is_on_path(self, box: Box, level: int) -> bool:
        return level < len(self._path) and self._path[level][:3] == box[:3]

    def _is_lit(self, level: int) -> bool:
        return self._focus.level is not None and level <= self._focus.level


def _boxes_in(nodes: Sequence[Node]) -> list[Box]:
    return [node for node in nodes if not isinstance(node, UserTurn)]


def _page(count: int, index: int, size: int, grows_at_ends: bool = False) -> range:
    """The page that holds `index`. It stays the same as the cursor moves within it."""
    start = max(0, min(index - index % size, count - size))
    stop = min(count, start + size)
    if grows_at_ends and size < count:
        # Where one of the two lines that count what is hidden is not needed, its row is used.
        return range(start - (stop == count and start > 0), stop + (start == 0))
    return range(start, stop)
