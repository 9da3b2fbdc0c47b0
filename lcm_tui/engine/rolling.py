"""One summary that rolls forward over all that has left the prompt, for the strategies that show no DAG."""

from collections.abc import Sequence
from itertools import groupby

from lcm_tui.core.events import Entry
from lcm_tui.core.summaries import Summary
from lcm_tui.engine.dag import Item, exchanges
from lcm_tui.engine.draft import POINTER_TEXT, Draft
from lcm_tui.engine.folding import spans
from lcm_tui.engine.offline import OfflineSummarizer
from lcm_tui.engine.summarizing import Written

_SHELF_WIDTH = 8
_SHELF_TOKENS = 300
_POINTER_AND_TASK = 150


def through(draft: Draft, old: Sequence[Entry]) -> list[Item]:
    """The context from its start to the last of `old`, and any summaries right after."""
    last = old[-1].position if old else 0
    staying = (index for index, item in enumerate(draft.context) if isinstance(item, Entry) and item.position > last)
    return draft.context[: next(staying, len(draft.context))]


def roll(draft: Draft, items: list[Item], target: int = 0) -> None:
    """Fold adjacent items into one summary of about `target` tokens, or a pointer if that is 0.

    Were each such summary the parent of the last, the DAG would deepen with every compaction. So the new one takes
    over the last one's children, which are kept balanced, and are summarized offline if there is a target.
    """
    if not any(isinstance(item, Entry) for item in items) and len(items) < 2:
        return
    if not draft.fold(items, target) or not isinstance(previous := items[0], Summary):
        return
    rolled = next(summary for summary in draft.summaries if summary.first == previous.first)
    children = draft.dag.children(previous) if previous.depth else [previous]
    shelf: list[Item] = []
    for are_messages, group in groupby([*children, *items[1:]], lambda item: isinstance(item, Entry)):
        members = list(group)
        if are_messages:
            leaves = spans(draft, [member for member in members if isinstance(member, Entry)])
            members = [_shelved(draft, leaf, target) for leaf in leaves]
        for member in members:
            shelf.append(member)
            while len(row := shelf[-_SHELF_WIDTH:]) == _SHELF_WIDTH and len(set(map(_depth, row))) == 1:
                shelf[-_SHELF_WIDTH:] = [_shelved(draft, row, target)]
    draft.put(draft.make_summary(shelf, Written(rolled.text, rolled.method, rolled.failures)))


def drop_oldest(draft: Draft, old: list[Entry]) -> None:
    """Put the oldest exchanges behind a pointer until the prompt is down to its goal, or all of `old` are."""
    excess = draft.size - draft.budget.goal
    dropped: list[Entry] = []
    for exchange in exchanges(old):
        dropped += exchange
        if (excess := excess - draft.cost(exchange)) < -_POINTER_AND_TASK:
            break
    roll(draft, through(draft, dropped))


def _depth(item: Item) -> int:
    return item.depth if isinstance(item, Summary) else -1


def _shelved(draft: Draft, items: Sequence[Item], target: int) -> Summary:
    written = draft.write(items, min(target, _SHELF_TOKENS), OfflineSummarizer()) if target else POINTER_TEXT
    return draft.make_summary(items, written)
