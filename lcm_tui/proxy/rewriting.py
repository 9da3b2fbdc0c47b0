"""A managed request's history: the client's own items, with the engine's text in place of those that it folded."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from lcm_tui.core.events import Entry
from lcm_tui.core.layout import Layout, StandIn
from lcm_tui.core.messages import THINKING, Block, Message, is_blank
from lcm_tui.core.requests import HISTORY_FIELD
from lcm_tui.core.summaries import Summary
from lcm_tui.dialects import anthropic, responses
from lcm_tui.dialects.dialect import Dialect
from lcm_tui.dialects.fields import Json, as_dicts, as_text
from lcm_tui.engine.prompt.assembly import row_blocks
from lcm_tui.engine.prompt.view import View, shown_message, stand_in_for
from lcm_tui.engine.prompt.wording import wording_of
from lcm_tui.proxy.conversation import NO_POSITION
from lcm_tui.proxy.history import History, Part
from lcm_tui.store.ledger import END

# Anthropic's cache marks in a managed request. OpenAI's servers cache without any.

_MARK = "cache_control"
_MOST_MARKS = 4


def blocks_in(item: Json) -> list[Json]:
    content = item.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) and content else as_dicts(content)


def unmarked(item: Json) -> Json:
    return item | {"content": anthropic.unmarked(item.get("content"))}


def marked(body: Json, items: list[Json], ours_end: tuple[int, int] | None) -> list[Json]:
    """The client's marks stay. One goes after our text, and one at the end if folding took the client's away."""
    if ours_end is None:
        return items
    items, theirs = list(items), list(_marks(items))
    standing = [block[_MARK] for name in ("tools", "system") for block in as_dicts(body.get(name)) if block.get(_MARK)]
    room = _MOST_MARKS - len(standing) - len(theirs) - bool(body.get(_MARK))
    # A mark may not outlive one before it, so ours live as long as those that the client put into its history.
    nearest = theirs or list(_marks(body["messages"][-_MOST_MARKS:]))
    like = nearest[0][2] if nearest else body.get(_MARK) or {"type": "ephemeral"}
    wanted = [ours_end]
    last = next((at for at in reversed(range(len(items))) if blocks_in(items[at])), 0)
    if not body.get(_MARK) and not any((at, block) > ours_end for at, block, _ in theirs):
        if isinstance(items[last].get("content"), list):  # A string would be a block now and a string again next time.
            wanted.insert(0, (last, len(blocks_in(items[last])) - 1))
    elif room <= 0 and len(theirs) > 1:
        items[theirs[0][0]] = _with_mark(items[theirs[0][0]], theirs[0][1], None)
        room += 1
    for at, block in list(dict.fromkeys(wanted))[: max(0, room)]:
        if blocks_in(items[at])[block].get("type") not in THINKING:
            items[at] = _with_mark(items[at], block, like)
    return items


def _marks(items: list[Json]) -> Iterator[tuple[int, int, object]]:
    for at, item in enumerate(items):
        content = item.get("content")
        for index, block in enumerate(content if isinstance(content, list) else ()):
            if mark := block.get(_MARK):
                yield at, index, mark
            if isinstance(inner := block.get("content"), list):
                yield from ((at, index, each[_MARK]) for each in as_dicts(inner) if each.get(_MARK))


def _with_mark(item: Json, index: int, mark: object) -> Json:
    blocks = blocks_in(item)
    blocks[index] = anthropic.without_mark(blocks[index]) | ({_MARK: mark} if mark else {})
    return item | {"content": blocks}


# A managed request's history: the client's own items, with the engine's text in place of those that it folded.


def changes_anything(layout: Layout) -> bool:
    return bool(layout.summaries or layout.stand_ins or layout.position or any(note.text for note in layout.notes))


def rewritten(body: Json, history: History, positions: Sequence[int | None], view: View) -> Json | None:
    """None if the engine has nothing to change. A part without a position is sent as it is."""
    layout, held = view.layout, {position for position in positions if position}
    plan, out = _Plan(view, held), _Items(history.dialect)
    # A part that the client put into an old message has a late position, so ours go by the firm part that follows.
    places, following = [0] * len(positions), END
    for at in reversed(range(len(positions))):
        places[at] = min(following, END if (position := positions[at]) is None else position)
        following = places[at] if history.parts[at].is_firm and position != NO_POSITION else following
    counts: Counter[int | None] = Counter()
    chosen = [
        (part, position, place)
        for part, position, place in zip(history.parts, positions, places, strict=True)
        if position is None or position in plan.passing or part.is_sealed_summary
    ]
    for turn, group in groupby(chosen, lambda each: each[0].turn):
        members, texts = list(group), []
        for _, position, _ in members:
            stand_in = plan.passing.get(position or 0)
            texts.append(stand_in.texts[counts[position]] if stand_in and stand_in.texts else None)
            counts[position] += 1
        position = members[0][1]
        if turn.message.role != "assistant":
            items = _user_items([part for part, _, _ in members], texts)
        elif position and plan.passing[position]:
            shown = shown_message(view.ledger, layout, view.ledger.entry(position))
            items = _shortened_reply(history.dialect, turn.items, shown)
        elif position and position <= layout.position:
            items = list(filter(None, map(anthropic.without_thinking, turn.items)))
        else:
            items = list(turn.items)
        out.add_ours(plan.take_before(members[-1][2]))
        out.add_clients(items, is_lifted=all(position in plan.standing for _, position, _ in members))
    out.add_ours(plan.take_before(END))
    items = [*history.items[: history.lead], *out.finish()]
    if history.dialect is anthropic:
        items = marked(body, items, out.ours_end)
    return None if items == history.items else body | {HISTORY_FIELD[history.dialect.NAME]: items}


class _Plan:
    """The prompt's rows, parted into those that the client's items give and those that we write."""

    def __init__(self, view: View, held: set[int]) -> None:
        layout, wording = view.layout, wording_of(view.layout)
        self.passing: dict[int, StandIn | None] = {}
        self.standing: set[int] = set()
        self._ours: list[tuple[int, list[Block]]] = []
        newest, after, can_answer = max(held, default=0), 0, False
        for row in view.estimated_rows():
            if (source := row.source) is None:
                continue
            if isinstance(source, Summary):
                after, can_answer = source.last, False
            is_message = isinstance(source, Entry) and row.kind in ("message", "tool_result")
            if not isinstance(source, Entry) or not (is_message or row.kind == "standing"):
                self._ours.append((after, row_blocks(view, row)))
                continue
            if not is_message:
                self.standing.add(source.position)
                self.passing[source.position] = None
                continue
            after, is_reply = source.position, source.role == "assistant"
            in_old_loop = layout.as_text_from is not None and layout.as_text_from <= after <= layout.position
            passes = after in held and (not in_old_loop if is_reply else can_answer or not source.results)
            can_answer = passes if is_reply else can_answer
            if passes:
                self.passing[after] = stand_in_for(layout, source)
            elif source.origin != "injected" and after <= newest:
                self._ours.append((after, wording.as_text(shown_message(view.ledger, layout, source))))
        self._ours.reverse()

    def take_before(self, position: int) -> list[Block]:
        blocks: list[Block] = []
        while self._ours and self._ours[-1][0] < position:
            blocks += self._ours.pop()[1]
        return [block for block in blocks if not is_blank(block) and block["type"] not in THINKING]


class _Items:
    """Joins our text to the user's turn beside it, since some servers take only turns that alternate."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._items: list[Json] = []
        self._waiting: list[Json] = []
        """Anthropic takes a system message only between a user's turn and a reply."""
        self._is_open = False
        self.ours_end: tuple[int, int] | None = None
        """The item and block at which our last text ends."""

    def add_ours(self, blocks: list[Block]) -> None:
        for item in self._dialect.write(Message("user", blocks, "injected")) if blocks else ():
            self._add(item, joins=True)
            self._is_open = True
            self.ours_end = len(self._items) - 1, len(self._items[-1]["content"]) - 1

    def add_clients(self, items: Sequence[Json], *, is_lifted: bool) -> None:
        for item in items:
            if is_lifted and self._dialect is anthropic:
                item = unmarked(item)
            if self._dialect is anthropic and item.get("role") == "system":
                self._waiting.append(item)
                continue
            if item.get("role") == "assistant":
                self._items += self._waiting
                self._waiting.clear()
            self._add(item, joins=self._is_open)
            self._is_open = is_lifted

    def finish(self) -> list[Json]:
        return self._items + self._waiting

    def _add(self, item: Json, *, joins: bool) -> None:
        last = self._items[-1] if self._items else {}
        if not (joins and self._dialect is not responses and last.get("role") == item.get("role") == "user"):
            self._items.append(item)
        elif (
            isinstance(last.get("content"), str)
            and isinstance(item.get("content"), str)
            and self._dialect is not anthropic
        ):
            self._items[-1] = last | item | {"content": f"{last['content']}\n\n{item['content']}"}
        else:
            self._items[-1] = last | item | {"content": [*blocks_in(last), *blocks_in(item)]}


def _user_items(parts: Sequence[Part], texts: Sequence[str | None]) -> list[Json]:
    """The turn's item with only these parts, each replaced by its text if it has one."""
    [item], content = parts[0].turn.items, parts[0].turn.message.content
    if (parts[0].index is None or len(parts) == len(content)) and all(text is None for text in texts):
        return [item]
    if "output" in item or item.get("role") in ("tool", "function"):
        return [item | {"output" if "output" in item else "content": texts[0]}]
    if not isinstance(blocks := item.get("content"), list):
        return [item | {"content": texts[0]}] if isinstance(blocks, str) else [item]
    shown = [_block(blocks[part.index or 0], text) for part, text in zip(parts, texts, strict=True) if text != ""]
    return [item | {"content": shown}] if shown else []


def _block(block: Json, text: str | None) -> Json:
    if text is None:
        return block
    if block["type"] == "tool_result":
        return block | {"content": text}
    return {"type": "input_text" if block["type"].startswith("input_") else "text", "text": text}


def _shortened_reply(dialect: Dialect, items: Sequence[Json], shown: Message) -> list[Json]:
    """A reply whose calls or text a strategy has cut."""
    if dialect is not responses:
        return [items[0] | dialect.write(shown)[0]]
    inputs = {block["id"]: json.dumps(block.get("input"), ensure_ascii=False) for block in shown.blocks("tool_use")}
    is_one_text = sum(item.get("role") == "assistant" for item in items) == 1

    def shortened(item: Json) -> Json:
        if is_one_text and item.get("role") == "assistant":
            return item | {"content": [{"type": "output_text", "text": shown.prose}]}
        field = next((name for name in ("arguments", "input") if isinstance(item.get(name), str)), None)
        cut = inputs.get(as_text(item.get("call_id")), "")
        return item | {field: cut} if field and cut.startswith('{"omitted"') else item

    return [shortened(item) for item in items]
