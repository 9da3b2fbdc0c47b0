"""A managed request's history: the client's own items, with the engine's text in place of those that it folded."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from lcm_tui.core.events import Entry
from lcm_tui.core.layout import Layout, StandIn
from lcm_tui.core.messages import THINKING, Block, Message, is_blank
from lcm_tui.core.requests import HISTORY_FIELD
from lcm_tui.core.summaries import Summary
from lcm_tui.dialects.fields import Json
from lcm_tui.engine.prompt.assembly import row_blocks
from lcm_tui.engine.prompt.view import View, shown_message, stand_in_for
from lcm_tui.engine.prompt.wording import wording_of
from lcm_tui.proxy.conversation import NO_POSITION, Conversation
from lcm_tui.proxy.history import History, Part
from lcm_tui.store.ledger import END


def changes_anything(layout: Layout) -> bool:
    return bool(layout.summaries or layout.stand_ins or layout.position or any(note.text for note in layout.notes))


def rewritten(
    body: Json, history: History, positions: Sequence[int | None], conversation: Conversation, step: int | None
) -> Json | None:
    """None if the engine has nothing to change. A part without a position is sent as it is."""
    view = conversation.session.view(step)
    layout, held = view.layout, {position for position in positions if position}
    plan, out = _Plan(view, held, conversation.taken_back), history.dialect.Splicer()

    def add_ours(before: int) -> None:
        if blocks := plan.take_before(before):
            out.add_ours(history.dialect.write(Message("user", blocks, "injected")))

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
            items = out.shortened(turn.items, history.dialect.write(shown), shown)
        elif position and position <= layout.position:
            items = out.reply_with(turn.items, None)
        elif position in conversation.withheld:
            items = out.reply_with(turn.items, view.ledger.message(view.ledger.entry(position)))
        else:
            items = list(turn.items)
        add_ours(members[-1][2])
        for item in items:
            out.add_clients(item, is_moved=all(position in plan.standing for _, position, _ in members))
    add_ours(END)
    items = out.finish(body, history.items[: history.lead])
    return None if items == history.items else body | {HISTORY_FIELD[history.dialect.NAME]: items}


class _Plan:
    """The prompt's rows, parted into those that the client's items give and those that we write."""

    def __init__(self, view: View, held: set[int], taken_back: set[int]) -> None:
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
            elif source.origin != "injected" and after <= newest and after not in taken_back:
                self._ours.append((after, wording.as_text(shown_message(view.ledger, layout, source))))
        self._ours.reverse()

    def take_before(self, position: int) -> list[Block]:
        blocks: list[Block] = []
        while self._ours and self._ours[-1][0] < position:
            blocks += self._ours.pop()[1]
        return [block for block in blocks if not is_blank(block) and block["type"] not in THINKING]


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
