"""The DAG of an agent that compacts with our plugin.

The top summary is the exact text that the agent got. Its children are the leaves in that text: one for each of the
client's summaries, or for several that were condensed. The next compaction takes them over, under a new top.
"""

from collections.abc import Iterator, Sequence

from lcm_tui.core.summaries import EDITED, RECORDED, Summary
from lcm_tui.engine.compaction.draft import Draft
from lcm_tui.engine.prompt.dag import Dag, fill_gaps
from lcm_tui.engine.prompt.view import View, view_at
from lcm_tui.engine.summarize.protocol import Written
from lcm_tui.store.ledger import Ledger
from lcm_tui.text.composed import Leaf, leaves_in


def agents_own_view(ledger: Ledger) -> View:
    """Just after its last compaction. What we did by hand to another agent's session changed nothing for it."""
    if ledger.layout(ledger.head()).session_kind.is_ours:
        return view_at(ledger, most_messages=1)
    steps = [event.step for event in ledger.find_events("compaction") if event.data.get("trigger") == "recorded"]
    return view_at(ledger, max(steps, default=1), most_messages=1)


def standing_leaves(view: View) -> list[Leaf]:
    """Those of the agent's summary, with the person's edits since. An edited text has no id yet.

    None unless it has just one summary, from the start of its session: any other must be carried over by the client.
    """
    if len(view.summaries) != 1 or (had := view.summaries[0]).first > 1 or had.method != RECORDED:
        return []
    now = view_at(view.ledger, most_messages=1)
    top = next((summary for summary in now.path(1) if summary.last == had.last), had)
    return list(_leaves_of(now.dag, top))


def _leaves_of(dag: Dag, summary: Summary) -> Iterator[Leaf]:
    written, below = leaves_in(summary.text), dag.below(summary)
    is_covered = sum(child.last - child.first + 1 for child in below) == summary.last - summary.first + 1
    if written and is_covered and summary.method == EDITED and [w.first for w in written] == [b.first for b in below]:
        # The person edited the whole text.
        for leaf, child in zip(written, below, strict=True):
            is_same = leaf.text == child.text or child.method == EDITED or child.stale
            yield from _leaves_of(dag, child) if is_same else [Leaf("", child.first, child.last, leaf.text)]
    elif is_covered and summary.method != EDITED and (written or summary.stale):
        for child in below:
            yield from _leaves_of(dag, child)
    else:
        yield Leaf(summary.id, summary.first, summary.last, "\n\n".join(leaf.text for leaf in written) or summary.text)


def make_leaves(draft: Draft, text: str, last: int) -> list[Summary]:
    """The nodes for a composed text that stands for messages 1 to `last`; none if it is not one, or does not fit."""
    if not (leaves := leaves_in(text)) or leaves[-1].first > last:
        return []
    nodes = []
    for leaf in leaves:
        end = leaf.last or last
        same = [node for node in draft.dag.path(draft.summaries, leaf.first) if node.id == leaf.id]
        below = list(_within(draft.dag, draft.summaries, leaf.first, end))
        items = fill_gaps(draft.ledger, below, leaf.first, end)
        if same and (same[0].first, same[0].last) == (leaf.first, end):
            nodes.append(same[0])
        elif not leaf.last:
            nodes.append(draft.make_summary(items, Written(leaf.text, RECORDED)))
        elif items != below or not items:
            return []
        elif len(below) > 1 or leaf.text == below[0].text:
            nodes.append(draft.make_summary(items, Written(leaf.text, RECORDED)) if below[1:] else below[0])
        else:
            nodes.append(draft.make_summary(draft.dag.children(below[0]), Written(leaf.text, EDITED)))
    return nodes


def _within(dag: Dag, roots: Sequence[Summary], first: int, last: int) -> Iterator[Summary]:
    """The highest summaries inside a span, without the tops of earlier compactions."""
    stack = list(roots)[::-1]
    while stack:
        summary = stack.pop()
        is_top = len(leaves_in(summary.text)) == len(summary.children) > 0
        if first <= summary.first and summary.last <= last and not is_top:
            yield summary
        elif summary.first <= last and summary.last >= first:
            stack += dag.below(summary)[::-1]
