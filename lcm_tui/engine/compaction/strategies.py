"""Ways to keep a prompt small, all over the same store and under the same invariants."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections import Counter
from itertools import accumulate, islice

from lcm_tui.core.errors import BadInput
from lcm_tui.core.events import Entry
from lcm_tui.core.layout import Note, StandIn
from lcm_tui.core.messages import Block, content_text
from lcm_tui.core.strings import span_label
from lcm_tui.core.summaries import POINTER
from lcm_tui.core.tokens import block_tokens
from lcm_tui.engine.compaction.draft import Draft
from lcm_tui.engine.compaction.folding import condense, drop_oldest, fold_leaves, roll, through
from lcm_tui.engine.prompt.budget import LONGEST_SUMMARY
from lcm_tui.engine.prompt.dag import exchanges
from lcm_tui.engine.prompt.view import stand_in_for
from lcm_tui.engine.summarize.protocol import Brief
from lcm_tui.text import commands
from lcm_tui.text.names import names_in
from lcm_tui.text.passages import cut, worth_of


class Strategy(ABC):
    """The engine decides when to compact, and enforces the limit afterwards."""

    description = ""
    """One line, for a list of choices."""
    acts_each_turn = False

    @abstractmethod
    def shrink(self, draft: Draft, old: list[Entry]) -> None:
        """Make room. `old` holds the uncovered messages that may go, as whole exchanges; it can be empty."""

    def at_human_turn(self, draft: Draft) -> bool:
        """Change the draft once for a new human message, if `acts_each_turn`. Returns whether it did."""
        return False


class Flat(Strategy):
    description = "One rolling summary under fixed headings, as most agents keep"

    def shrink(self, draft: Draft, old: list[Entry]) -> None:
        roll(draft, through(draft, old), min(draft.budget.summaries, LONGEST_SUMMARY))


class Lcm(Strategy):
    description = "A DAG of summaries, your own words verbatim, and an index of files and names"

    def shrink(self, draft: Draft, old: list[Entry]) -> None:
        fold_leaves(draft, old)
        condense(draft, draft.budget.summaries)


# What `mask` and `verbatim` share: old messages stay in place, shortened, until even those no longer fit.


class Thinning(Strategy):
    kind: str
    """That of its stand-ins."""

    @abstractmethod
    def shorten(self, entry: Entry, block: Block) -> str | None:
        """The text to show in place of a block, or None to keep it."""

    def shrink(self, draft: Draft, old: list[Entry]) -> None:
        stand_ins = {entry.position: stand_in for entry in old if (stand_in := self._stand_in(draft, entry))}
        draft.set_stand_ins(stand_ins)
        if draft.size > draft.budget.goal:
            drop_oldest(draft, old)

    def _stand_in(self, draft: Draft, entry: Entry) -> StandIn | None:
        if entry.origin == "human" or entry.position in draft.layout.pins:
            return None
        current = stand_in_for(draft.layout, entry)
        if current and current.kind == self.kind:
            return None
        content = draft.ledger.message(entry).content
        texts = [self.shorten(entry, block) for block in content]
        stand_in = StandIn.of(self.kind, content, texts) if any(texts) else None
        return stand_in if stand_in and stand_in.tokens < (current or entry).tokens else None


# Old tool results become placeholders, a batch at each compaction. Requests, replies and calls stay.

_SMALLEST_MASKED = 70


class Mask(Thinning):
    description = "Old tool results become placeholders"
    kind = "mask"

    def shorten(self, entry: Entry, block: Block) -> str | None:
        if block["type"] == "tool_result" and block_tokens(block) >= _SMALLEST_MASKED:
            return f"[Old result, stored as {entry.id}]"
        return None


class Truncate(Strategy):
    description = "The oldest messages go; the baseline"

    def shrink(self, draft: Draft, old: list[Entry]) -> None:
        if draft.size > draft.budget.goal:
            drop_oldest(draft, old)
        else:
            roll(draft, through(draft, old))


# Low-value lines of old results and replies are deleted. What stays is word for word, and in its place.

_GAP = "[…]"
_SHORTEST_PRUNED = 400
_MOST_KEPT = 1500
_KEPT_SHARES = {"tool_result": 0.15, "text": 0.4}


class Verbatim(Thinning):
    description = "Low-value lines are deleted; what stays is word for word"
    kind = "prune"

    def shorten(self, entry: Entry, block: Block) -> str | None:
        if block["type"] not in _KEPT_SHARES or len(text := content_text([block])) < _SHORTEST_PRUNED:
            return None
        lines = text.split("\n")
        left = min(_MOST_KEPT, max(_SHORTEST_PRUNED // 2, len(text) * _KEPT_SHARES[block["type"]]))
        worths = _worths(lines, is_prose=entry.role == "assistant")
        kept = set()
        for index in sorted(range(len(lines)), key=lambda index: -worths[index]):
            if worths[index] > 0 and len(lines[index]) <= left:
                kept.add(index)
                left -= len(lines[index]) + len(_GAP)
        # One mark stands for each stretch of deleted lines.
        shown = [index for index in range(len(lines)) if index in kept or index == 0 or index - 1 in kept]
        pruned = [lines[index] if index in kept else _GAP for index in shown]
        return "\n".join([*pruned, f"[Whole in {entry.id}]"])


def _worths(lines: list[str], is_prose: bool) -> list[float]:
    """Errors, conclusions, the first line, and lines that bring a new name, for their length."""
    text = "\n".join(lines)
    starts = list(accumulate(len(line) + 1 for line in lines))
    offsets = accumulate(names_in(text), lambda offset, name: max(offset, text.find(name, offset)), initial=0)
    firsts = Counter(bisect_right(starts, offset) for offset in islice(offsets, 1, None))
    may_err = commands.may_have_error(text)
    worths = []
    for index, line in enumerate(lines):
        worth = firsts[index] + 3 * (may_err and commands.is_error(line.strip())) + 2 * (index == 0)
        if is_prose and line.strip():
            worths.append(worth + max(0.0, worth_of(line)) + 1 / (1 + index))
        else:
            worths.append(worth / (20 + len(line)))
    return worths


# No summaries: the recent tail, and the earlier turns that best match the person's newest request.

_KIND = "retrieved"
_MOST_TURNS = 4
_REACH = 20
"""Of a longer turn, only the request and this many messages on each side of the match are taken."""
_NEAR = 4
_LONGEST_QUERY = 1000
_DIGEST_RANGE = (60, 1500)


class Retrieve(Strategy):
    description = "The recent tail, and the earlier turns that best match each request"
    acts_each_turn = True

    def shrink(self, draft: Draft, old: list[Entry]) -> None:
        items = through(draft, old)
        if items and (age := draft.layout.settings.archive_after):
            last = items[-1].last
            archived = _archive(draft, age, last)
            items = [item for item in draft.context if archived < item.last <= last]
        roll(draft, items)

    def at_human_turn(self, draft: Draft) -> bool:
        if not draft.summaries or draft.task is None:
            return False
        before = draft.extra_quotes, draft.layout.note(_KIND)
        draft.extra_quotes = {position: kind for position, kind in draft.extra_quotes.items() if kind != _KIND}
        if before[1]:
            draft.set_note(Note.of(_KIND, ""))
        request = cut(draft.ledger.message(draft.task).prose, _LONGEST_QUERY)
        room = min(draft.budget.retrieved, draft.budget.limit - draft.size)
        too_long: list[list[Entry]] = []
        for turn in _best_turns(draft, request):
            if (cost := sum(map(draft.retrieved_size, turn))) <= room:
                draft.extra_quotes |= {entry.position: _KIND for entry in turn}
                room -= cost
            else:
                too_long.append(turn)
        if too_long and room // 2 >= _DIGEST_RANGE[0]:
            draft.set_note(_digest(draft, too_long, request, min(room // 2, _DIGEST_RANGE[1])))
        draft.data["reason"] = f"Chose the earlier turns that best match message #{draft.task.position}."
        return before != (draft.extra_quotes, draft.layout.note(_KIND))


def _best_turns(draft: Draft, request: str) -> list[list[Entry]]:
    """Best first, and only messages that have left the prompt."""
    summaries = draft.summaries
    from lcm_tui.engine.search.matching import best_matches  # Slow to import, and no other strategy needs it.

    turns: list[list[Entry]] = []
    taken = set(draft.wanted_verbatim())

    def is_free(position: int) -> bool:
        return position not in taken and any(summary.covers(position) for summary in summaries)

    for match in best_matches(draft.ledger, request, summaries[-1].last, draft.layout.settings.hybrid):
        if is_free(match):
            turns.append([entry for entry in _turn_around(draft, match) if is_free(entry.position)])
            taken |= {entry.position for entry in turns[-1]}
        if len(turns) == _MOST_TURNS:
            break
    return turns


def _turn_around(draft: Draft, match: int) -> list[Entry]:
    request = draft.ledger.newest_human(match)
    turn = [request] if request else []
    first = max(match - _REACH, request.position + 1 if request else 1)
    # Most turns end soon after the match, so the rest is read only if this one does not.
    for span in ((first, match + _NEAR), (match + _NEAR + 1, match + _REACH)):
        for entry in draft.ledger.entries(*span):
            if entry.origin == "human":
                return turn
            turn.append(entry)
    return turn


def _digest(draft: Draft, turns: list[list[Entry]], request: str, target: int) -> Note:
    entries = sorted((entry for turn in turns for entry in turn), key=lambda entry: entry.position)
    sources = draft.originals(entries)
    written = draft.summarizer.write(Brief(sources, target, request, draft.meter.ratio))
    draft.usage += written.usage
    draft.warnings += [f"While summarizing the retrieved turns: {failure}" for failure in written.failures]
    spans = sorted((turn[0].position, turn[-1].position) for turn in turns)
    heading = f"A summary of earlier turns that may be relevant ({', '.join(span_label(*span) for span in spans)})."
    return Note.of(_KIND, f"{heading}\n{written.text}")


def _archive(draft: Draft, age: int, last: int) -> int:
    """Summarize what is older than `age` human turns, up to position `last`. Returns where the archive ends."""
    boundary = draft.basis.position + 1
    for _ in range(age):
        if (request := draft.ledger.newest_human(boundary - 1)) is None:
            return 0
        boundary = request.position
    archived = max((s.last for s in draft.summaries if s.method != POINTER and s.last <= last), default=0)
    if boundary - 1 <= archived:
        return archived
    draft.set_summaries([summary for summary in draft.summaries if not archived < summary.last <= last])
    due = [group for group in exchanges(draft.messages) if group[-1].position < min(boundary, last + 1)]
    fold_leaves(draft, [entry for group in due for entry in group])
    condense(draft, draft.budget.summaries)
    return max((summary.last for summary in draft.summaries if summary.last <= last), default=0)


STRATEGIES: dict[str, Strategy] = {
    "lcm": Lcm(),
    "flat": Flat(),
    "mask": Mask(),
    "verbatim": Verbatim(),
    "retrieve": Retrieve(),
    "truncate": Truncate(),
}


def strategy_named(name: str) -> Strategy:
    if name not in STRATEGIES:
        raise BadInput(f"There is no strategy {name!r}; choose from {', '.join(STRATEGIES)}.")
    return STRATEGIES[name]
