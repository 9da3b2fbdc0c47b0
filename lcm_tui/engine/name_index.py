"""The name index: exact names from compacted history, ranked, and grouped by the summary to look under.

Each compaction reads only the messages that it folded. What earlier ones learnt travels in the note's data, so the
index follows restarts, forks and undo.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from lcm_tui.core.events import Entry, Original
from lcm_tui.core.layout import Note
from lcm_tui.core.names import base_name, is_file, names_and_paths_in, names_in
from lcm_tui.core.summaries import Summary
from lcm_tui.core.tokens import text_tokens
from lcm_tui.engine.calls import input_text
from lcm_tui.engine.dag import runs
from lcm_tui.engine.draft import Draft
from lcm_tui.engine.view import shown_message

KIND = "names"
_HEADING = "Exact names from earlier, under the summary that covers their last use. lcm_grep finds any of them."
_USED = 100
_SAID = 60
_SEEN = 20
_FILE_BONUS = 1.5
_HALF_LIFE = 3
"""In limits of compacted text."""
_REMEMBERED_PER_TOKEN = 0.4
_SEED_MESSAGES = 400
_GROUP_TOKENS = 24
_COST_POWER = 1.0
_CROWD = 100

_tokens = lru_cache(maxsize=50_000)(text_tokens)


@dataclass(slots=True)
class _Name:
    written: str
    """For a file, with the folders that it last had."""
    score: float
    position: int


def refresh(draft: Draft, most_tokens: int) -> None:
    """Take in what the draft has folded, and list as many of the best names as fit."""
    previous = draft.layout.note(KIND)
    known = _unpacked(previous.data if previous else None)
    folded = list(_folded(draft, seed=not known))
    half_life = _HALF_LIFE * draft.budget.limit
    age = sum(min(entry.tokens, draft.budget.limit // 4) for entry, _ in folded)
    fading = 0.5 ** (age / half_life)
    for name in known.values():
        name.score *= fading
    for original in folded:
        age -= min(original.entry.tokens, draft.budget.limit // 4)
        _learn(known, original, 0.5 ** (age / half_life))
    ranked = sorted(known.items(), key=lambda item: -item[1].score / (_tokens(item[0]) + 1) ** _COST_POWER)
    ranked = ranked[: int(draft.budget.names * _REMEMBERED_PER_TOKEN)]
    shown = _shown(draft)
    listed = _affordable([name for key, name in ranked if key not in shown], draft.summaries, most_tokens)
    data = _packed([name for _, name in ranked])
    while (note := Note.of(KIND, _text(listed, draft.summaries), data)).tokens > most_tokens and listed:
        del listed[-1 - len(listed) * (note.tokens - most_tokens) // note.tokens :]
    draft.set_note(note)


def _folded(draft: Draft, seed: bool) -> Iterator[Original]:
    """With `seed`, also the end of what was folded before there was an index."""
    for summary in draft.basis.summaries if seed else ():
        first = max(summary.first, draft.basis.summaries[-1].last - _SEED_MESSAGES)
        yield from draft.ledger.originals(first, summary.last)
    staying = {entry.position for entry in draft.messages}
    for run in runs([e for e in draft.basis.context if isinstance(e, Entry) and e.position not in staying]):
        yield from draft.ledger.originals(run[0].position, run[-1].position)


def _learn(known: dict[str, _Name], original: Original, freshness: float) -> None:
    """A name that the agent used counts for more than one that was said, and that for more than one in a result."""
    entry, message = original
    if entry.role == "assistant":
        thoughts = [block["thinking"] for block in message.blocks("thinking")]
        parts = [(input_text(message) if entry.calls else "", _USED), ("\n".join([message.prose, *thoughts]), _SAID)]
    else:
        parts = [(message.text, _USED if entry.origin == "human" else _SEEN)]
    for text, weight in parts:
        found = names_and_paths_in(text)
        worth = weight * freshness / (1 + len(found) / _CROWD)
        for written in found:
            has_folder = "/" in written
            key = base_name(written) if has_folder else written
            gain = worth * _FILE_BONUS if "." in key else worth
            if (name := known.get(key)) is None:
                known[key] = _Name(written, gain, entry.position)
                continue
            name.score += gain
            name.position = entry.position
            if has_folder:
                name.written = written


def _shown(draft: Draft) -> set[str]:
    """The names that the prompt holds anyway, and will until the next compaction."""
    texts = [summary.text for summary in draft.summaries]
    texts += [shown_message(draft.ledger, draft.layout, entry).text for entry in draft.messages]
    return set(names_in("\n".join(texts)))


def _group(name: _Name, starts: list[int]) -> int:
    return max(0, bisect_right(starts, name.position) - 1)


def _affordable(names: list[_Name], summaries: list[Summary], most_tokens: int) -> list[_Name]:
    left = most_tokens - _tokens(_HEADING) - _GROUP_TOKENS * len(summaries)
    for count, name in enumerate(names):
        if (left := left - _tokens(base_name(name.written)) + 0.4) < 0:
            return names[:count]
    return names if summaries else []


def _text(names: list[_Name], summaries: list[Summary]) -> str:
    starts = [summary.first for summary in summaries]
    groups: dict[int, list[str]] = defaultdict(list)
    for name in names:
        groups[_group(name, starts)].append(name.written)
    lines = [_HEADING] if names else []
    for index, members in sorted(groups.items()):
        lines.append(f"\n{summaries[index].id}")
        if files := [base_name(member) for member in members if is_file(member)]:
            lines.append("Files: " + " ".join(sorted(files)))
        if identifiers := [member for member in members if not is_file(member)]:
            lines.append("Names: " + " ".join(sorted(identifiers)))
    return "\n".join(lines)


def _packed(names: list[_Name]) -> dict[str, Any] | None:
    """In columns, and in the order of the listing, which compresses best."""
    names = sorted(names, key=lambda name: name.written)
    columns = {
        "names": " ".join(name.written for name in names),
        "scores": [round(name.score) for name in names],
        "positions": [name.position for name in names],
    }
    return columns if names else None


def _unpacked(data: dict[str, Any] | None) -> dict[str, _Name]:
    rows: Iterable[Any] = zip(data["names"].split(" "), data["scores"], data["positions"], strict=True) if data else ()
    return {base_name(row[0]): _Name(*row) for row in rows}
