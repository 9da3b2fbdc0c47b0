"""The two notes that follow the summaries: the working state, and an index of the files and names that the agent used.

Each compaction reads only what is new. What earlier ones learnt travels in the notes' data, so the notes follow
restarts, forks and undo.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby

from lcm_tui.core.events import Entry, Original
from lcm_tui.core.layout import Layout, Note
from lcm_tui.core.tokens import text_tokens
from lcm_tui.engine import working_state
from lcm_tui.engine.compaction.draft import Draft
from lcm_tui.engine.working_state import WorkingState, by_folder
from lcm_tui.store import catalog
from lcm_tui.text.actions import input_text
from lcm_tui.text.names import base_name, is_file, names_in, own_names_in

INDEX = "names"
_HEADING = "Files that the agent read, and names that it used, in the summarized messages."
_FRAME = 30
"""Tokens of a note's tags."""
_HALF_LIFE = 2
"""In limits of compacted text."""
_CROWD = 20
"""A use counts half in a message that has this many names."""
_MOST_NAMES, _MOST_READ, _SEED_MESSAGES = 400, 4000, 400


def refresh(draft: Draft, room: int, *, learn: bool = True) -> None:
    """Bring both up to date. Together they grow by at most `room` tokens.

    Without `learn`, the index takes nothing from what the draft folded.
    """
    settings, budget = draft.layout.settings, draft.budget
    if settings.strategy == "truncate":  # The baseline keeps nothing.
        return
    room += sum(note.tokens for note in draft.layout.notes if note.kind in (working_state.KIND, INDEX))
    struck = [edit.text for edit in draft.edits if edit.mark == "struck"]
    state = _state(draft)
    text = state.text(min(room, budget.state) - _FRAME, struck=struck) if draft.summaries else ""
    draft.set_note(note := Note.of(working_state.KIND, text, state.to_json()))
    if settings.keeps_index:
        scores = _scores(draft, learn)
        known = frozenset[str]().union(*map(_names, [text, *struck, *(summary.text for summary in draft.summaries)]))
        room = min(room - note.tokens, budget.names) - _FRAME if draft.summaries else 0
        draft.set_note(Note.of(INDEX, _index(draft, state, scores, known, room), {"used": scores}))


def carry_over(draft: Draft, other: Layout) -> None:
    """For a branch that takes over another's summaries. That one's state may tell of work that the branch lacks."""
    draft.set_note(other.note(INDEX) or Note.of(INDEX, ""))
    draft.set_note(Note.of(working_state.KIND, ""))
    refresh(draft, state.tokens if (state := other.note(working_state.KIND)) else 0, learn=False)


def forget(draft: Draft, entry: Entry) -> None:
    """Take out of both what came from a message that the draft drops."""
    state, index = draft.layout.note(working_state.KIND), draft.layout.note(INDEX)
    if index:
        gone = set(names_in(draft.ledger.message(entry).text))
        used = {name: score for name, score in (index.data or {}).get("used", {}).items() if name not in gone}
        draft.set_note(replace(index, data={"used": used}))
    if state:
        draft.set_note(replace(state, data=None))
    if state or index:
        refresh(draft, 0, learn=False)


def strike(draft: Draft, sentence: str) -> None:
    """Take a sentence that the draft strikes out of both, and its names out of the index."""
    state, index = draft.layout.note(working_state.KIND), draft.layout.note(INDEX)
    is_listed = index and not set(names_in(sentence)).isdisjoint(names_in(index.text))
    if is_listed or (state and sentence.rstrip(".!") in state.text):
        refresh(draft, 0, learn=False)


def _state(draft: Draft) -> WorkingState:
    state = WorkingState.from_json(working_state.stored_state(draft.layout))
    state.folder = catalog.info(draft.ledger).folder
    # The draft has unpacked most of those that were in the prompt. Older ones are not kept in memory.
    for is_recent, group in groupby(draft.basis.context, lambda item: isinstance(item, Entry)):
        items = [item for item in group if item.last > state.position]
        if is_recent:
            originals = draft.originals(
                [item for item in items if isinstance(item, Entry) and working_state.draws_on(item)]
            )
            state.read((entry.position, message) for entry, message in originals)
            state.position = items[-1].last if items else state.position
        elif items:
            state.catch_up(draft.ledger, draft.layout, items[-1].last)
    return state


def _scores(draft: Draft, learn: bool) -> dict[str, int]:
    """Each use adds to a name's score, and all scores fade as more text is compacted.

    Only the agent's own messages count. What the person typed is theirs to keep or strike, and a name that a tool
    merely printed has not earned a place.
    """
    previous = draft.layout.note(INDEX)
    old: dict[str, int] | None = previous.data.get("used") if previous and previous.data else None
    staying = {entry.position for entry in draft.messages}
    folded = [
        item for item in draft.basis.context if isinstance(item, Entry) and item.position not in staying and learn
    ]
    if old is None and (earlier := draft.basis.summaries):
        folded = draft.ledger.entries(max(1, earlier[-1].last - _SEED_MESSAGES), earlier[-1].last) + folded
    fading = 0.5 ** (sum(entry.tokens for entry in folded) / (_HALF_LIFE * max(1, draft.budget.limit)))
    scores = {name: score * fading for name, score in (old or {}).items()}
    _count(scores, draft.originals([entry for entry in folded if entry.origin == "agent"]), fading)
    best = sorted(scores, key=lambda name: scores[name] / (_tokens(name) + 2), reverse=True)[:_MOST_NAMES]
    return {name: round(scores[name]) for name in best}


def _count(scores: dict[str, float], replies: Sequence[Original], fading: float) -> None:
    for age, (_, message) in enumerate(reversed(replies)):
        names = own_names_in(f"{message.prose[:_MOST_READ]}\n{input_text(message)[:_MOST_READ]}")
        gain = 1000 * fading ** (age / len(replies)) / (1 + len(names) / _CROWD)
        for name in names:
            scores[name] = scores.get(name, 0) + gain


@lru_cache(maxsize=10_000)
def _tokens(text: str) -> int:
    return text_tokens(text)


@lru_cache(maxsize=64)
def _names(text: str) -> frozenset[str]:
    return frozenset(names_in(text))


def _index(draft: Draft, state: WorkingState, scores: dict[str, int], known: frozenset[str], room: int) -> str:
    """The best names that are not `known`."""
    search = draft.layout.settings.tool_named("lcm_grep")
    heading = f"{_HEADING} {search} finds any of them." if search else _HEADING
    paths = {base_name(path): path for path, (use, _) in state.files.items() if use == "read"}
    deleted = {base_name(path) for path, (use, _) in state.files.items() if use == "deleted"}
    listed, left = [], room - _tokens(heading)
    for name in scores:
        if (cost := _tokens(paths.get(name, name))) <= left and name not in deleted and name not in known:
            listed.append(name)
            left -= cost
    while listed:
        files = by_folder({paths[name]: "" for name in listed if name in paths}, len(listed))
        others = sorted((name for name in listed if name not in paths), key=is_file)
        if text_tokens(text := "\n".join(filter(None, [heading, *files, " ".join(others)]))) <= room:
            return text
        del listed[-1 - len(listed) // 20 :]
    return ""
