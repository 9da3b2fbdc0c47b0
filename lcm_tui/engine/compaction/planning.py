"""Plans a compaction: the strategy's turn, then whatever it takes to fit the limit."""

from collections.abc import Callable

from lcm_tui.core.errors import OverBudget
from lcm_tui.core.events import Entry
from lcm_tui.core.layout import Note
from lcm_tui.engine import words, working_state
from lcm_tui.engine.compaction import notes
from lcm_tui.engine.compaction.draft import WRAPPER_TOKENS, Draft
from lcm_tui.engine.compaction.folding import condense, fold_leaves
from lcm_tui.engine.compaction.strategies import strategy_named
from lcm_tui.engine.prompt.budget import head_and_tail, largest_result, reference
from lcm_tui.engine.prompt.dag import exchanges, runs
from lcm_tui.engine.prompt.view import stand_in_for

_POINTER_ROOM = 4 * WRAPPER_TOKENS
_SMALLEST_REFERENCE = 150


def old_messages(draft: Draft, tail: int) -> list[Entry]:
    """The uncovered messages before a tail of about `tail` tokens. The newest exchange is always in the tail."""
    groups = exchanges(draft.messages)
    if groups and groups[-1][-1].position == draft.basis.position:
        if not groups[-1][0].calls and groups[-1][0].role == "user" and _awaits_results(groups):
            groups.pop()
            while not groups[-1][0].calls:
                groups.pop()
        tail -= draft.cost(groups.pop())
    while groups and (tail := tail - draft.cost(groups[-1])) >= 0:
        groups.pop()
    return [entry for group in groups for entry in group]


def _awaits_results(groups: list[list[Entry]]) -> bool:
    """Whether the newest reply still lacks results, which would join it to the messages since."""
    newest = next((group for group in reversed(groups) if group[0].role == "assistant"), [])
    return sum(entry.calls - entry.results for entry in newest) > 0


def is_worth_compacting(draft: Draft) -> bool:
    staying = draft.wanted_verbatim()
    old = [entry for entry in old_messages(draft, draft.budget.tail) if entry.position not in staying]
    return draft.cost(old) >= max(draft.budget.worth_compacting, 2 * WRAPPER_TOKENS)


def plan_automatic(draft: Draft) -> Draft:
    """Raises OverBudget if nothing can make the prompt fit."""
    if draft.size > draft.budget.limit:
        _clip_task(draft)
        # Another agent may have no tool that reads a reference, so its new result goes whole if it can.
        allowance = check_room(draft) * 9 // 10 if draft.layout.session_kind.is_managed else draft.budget.room // 2
        _reference_results(draft, exchanges(draft.messages)[-1:], allowance)
    return _finish(draft, lambda: _shrink(draft, old_messages(draft, draft.budget.tail)))


def plan_manual(draft: Draft, span: tuple[int, int] | None = None) -> Draft:
    """Fold a span of positions, widened to whole items; else all that is old; else all but the newest exchange."""

    def fold() -> None:
        size = draft.size
        if span:
            _fold_span(draft, *span)
            return
        if is_worth_compacting(draft):
            _shrink(draft, old_messages(draft, draft.budget.tail))
        if draft.size >= size:
            _shrink(draft, old_messages(draft, 0))
        if draft.size >= size:
            condense(draft, draft.cost(draft.summaries) - 1)

    if _must_fit(draft) and draft.size > draft.budget.limit:
        _clip_task(draft)
    # Messages that the person picked out to fold leave no names behind.
    return _finish(draft, fold, learn=span is None)


def plan_turn(draft: Draft) -> Draft | None:
    """The strategy's change for a new human message, if it makes one."""
    if not strategy_named(draft.layout.settings.strategy).at_human_turn(draft):
        return None
    if draft.size > draft.budget.limit:
        _clip_task(draft)
        _squeeze(draft)
    return draft


def _must_fit(draft: Draft) -> bool:
    return draft.layout.session_kind.is_ours


def _shrink(draft: Draft, old: list[Entry]) -> None:
    strategy_named(draft.layout.settings.strategy).shrink(draft, old)


def _finish(draft: Draft, fold: Callable[[], None], learn: bool = True) -> Draft:
    size = draft.size
    fold()
    if _must_fit(draft):
        _squeeze(draft)
    if draft.size < size:
        room = min((size - draft.size) // 2, draft.budget.limit - draft.size)
        notes.refresh(draft, max(0, room), learn=learn)
    return draft


def _fold_span(draft: Draft, first: int, last: int) -> None:
    groups = [group for group in exchanges(draft.messages) if group[-1].last >= first and group[0].first <= last]
    if groups and groups[-1][-1].position == draft.basis.position and _awaits_results(groups[-1:]):
        groups.pop()
    chosen = [summary for summary in draft.summaries if summary.last >= first and summary.first <= last]
    fold_leaves(draft, [entry for group in groups for entry in group])
    span = [item for item in draft.context if item.last >= first and item.first <= last]
    if chosen and len(span) > 1 and span[0] in draft.summaries and span[-1] in draft.summaries:
        draft.fold(span)


def _squeeze(draft: Draft) -> None:
    """Ever harsher steps, until the prompt fits. The last needs no model and leaves one pointer."""
    steps: list[Callable[[], object]] = [
        draft.extra_quotes.clear,
        lambda: draft.set_note(Note.of("retrieved", "")),
        lambda: _shrink(draft, old_messages(draft, 0)),
        lambda: _reference_results(draft, exchanges(draft.messages), 0),
        lambda: _hide(draft, notes.INDEX),
        lambda: condense(draft, draft.cost(draft.summaries) - (draft.size - draft.budget.limit)),
        lambda: _hide(draft, working_state.KIND),
        lambda: _shorten_words(draft, draft.budget.words // 3),
        lambda: [draft.fold(run) for run in runs(draft.messages)],
        lambda: draft.context and draft.fold(draft.context, 0),
        lambda: _shorten_words(draft, 0),
    ]
    for step in steps:
        if draft.size <= draft.budget.limit:
            break
        step()
    if draft.most_words is not None:
        _shorten_words(draft, min(draft.most_words, draft.budget.words // 3))  # A later step may have freed their room.
    if draft.size > draft.budget.limit:
        raise _over_budget(draft)


def _hide(draft: Draft, kind: str) -> None:
    draft.set_note(Note.of(kind, "", (note := draft.layout.note(kind)) and note.data))


def _shorten_words(draft: Draft, least: int) -> None:
    draft.most_words = None
    draft.most_words = max(least, draft.words.note.tokens - (draft.size - draft.budget.limit))


def _unshrinkable(draft: Draft) -> int:
    state = draft.layout.note("state")
    pins = sum(draft.quote_size(position, "pin") for position in draft.layout.pins)
    standing = sum(draft.quote_size(position, "standing") for position in draft.standing)
    return (
        draft.layout.fixed_tokens + pins + standing + words.least_tokens(draft.edits) + (state.tokens if state else 0)
    )


def _over_budget(draft: Draft) -> OverBudget:
    settings, ratio = draft.layout.settings, draft.meter.ratio
    fixed = round(draft.layout.fixed_tokens * ratio)
    held = round(_unshrinkable(draft) * ratio) - fixed
    return OverBudget(
        f"The prompt cannot fit: the system prompt and tools take {fixed:,} tokens and pins and state {held:,}, of a "
        f"limit of {settings.limit:,} (a window of {settings.window:,} less {settings.reserve:,} for the reply); "
        "use a larger window."
    )


def check_room(draft: Draft) -> int:
    """What is left for the newest request when all that can be folded is. Raises OverBudget if nothing is."""
    room = draft.budget.limit - _unshrinkable(draft) - _POINTER_ROOM
    if room <= 0 and _must_fit(draft):
        raise _over_budget(draft)
    return room


def _clip_task(draft: Draft) -> None:
    """Cut the newest human message to its head and tail if it could not fit even with all else folded."""
    room = check_room(draft)
    task = draft.task
    if task and task.position not in draft.layout.pins and draft.quote_size(task.position, "task") > room:
        draft.set_stand_ins({task.position: head_and_tail(draft.ledger.message(task), task.id, room // 3)})
        draft.warnings.append(
            f"Message #{task.position} is too large for the window; the model sees its head and tail."
        )


def _reference_results(draft: Draft, groups: list[list[Entry]], allowance: int) -> None:
    """Turn the largest results into references, until the groups take `allowance` or the prompt fits."""
    entries = [entry for group in groups for entry in group]
    largest = largest_result(draft.budget.limit)
    while largest >= _SMALLEST_REFERENCE and draft.cost(entries) > allowance and draft.size > draft.budget.limit:
        for entry in entries:
            current = stand_in_for(draft.layout, entry)
            if entry.results and (size := (current or entry).tokens) > largest:
                stand_in = reference(draft.ledger.message(entry), entry.id, largest, draft.layout.settings)
                if stand_in and stand_in.tokens < size and not (current and current.kind == "clip"):
                    draft.set_stand_ins({entry.position: stand_in})
        largest //= 2
