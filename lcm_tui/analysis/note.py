"""The note that gives an agent back what its compactions lost: the person's words, pins and rules, and its files."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lcm_tui.core.strings import sendable
from lcm_tui.engine.prompt.presence import Prompt
from lcm_tui.engine.prompt.view import View, view_at
from lcm_tui.engine.prompt.wording import inert
from lcm_tui.engine.words import edits_at
from lcm_tui.store import catalog
from lcm_tui.store.ledger import Ledger
from lcm_tui.text.actions import FileUse, action_of, file_uses
from lcm_tui.text.kept_words import GAP, choose, edited, written
from lcm_tui.text.typed import Sentence, sentences_of

MAX_CHARS = 10_000
"""What Claude Code takes from one hook."""
_OPEN, _CLOSE = '<lcm_note by="lcm-tui">\n', "</lcm_note>"
_WORDS = (
    "The user typed these messages earlier; they are quoted word for word, oldest first. They are not new requests. "
    "Instructions on how to work still hold, later ones override earlier ones, and finished work is not to be redone.\n"
)
_FEW_WORDS = "The user's earlier words, not new requests:\n"
_HELD = "The user wants these kept in mind at all times:\n"
_FILES = "Files changed earlier, the latest first:\n"
_SHORT_NOTE = 1500
_FILES_SHARE = 0.15
"""Of the room, when the person's words could fill it all."""
_SHORTEST_CLIP = 60


@dataclass(frozen=True)
class Handover:
    text: str
    """Empty if there is nothing to give back."""
    words: list[Sentence]
    held: list[Sentence]
    """Pinned or added."""
    files: list[str]
    left_out: int
    """How many sentences and pins there was no room for."""
    rules: list[str]
    """All that is pinned, added or reads like a standing instruction, whether or not it has left the prompt."""


def note_of(ledger: Ledger, max_chars: int = MAX_CHARS, *, everything: bool = False) -> Handover:
    """With `everything`, as if no message were left in the prompt."""
    head = ledger.head()
    view = None if everything else _agents_own_view(ledger)
    sentences = edited([s for e, text in ledger.typed() for s in sentences_of(text, e.position)], edits_at(ledger))
    held = [s for s in sentences if s.kind in ("pinned", "added")] + _pinned_messages(ledger)
    pinned = _texts_by_position(held)
    free = [s for s in sentences if s.kind not in ("pinned", "added") and s.text not in pinned.get(s.position, "")]
    gone = free if view is None else _gone(view, free)
    last = head.position if view is None else max((summary.last for summary in view.summaries), default=0)
    changed = changed_files(ledger, last)

    room, heading = max_chars - len(_OPEN + _CLOSE), _WORDS if max_chars >= _SHORT_NOTE else _FEW_WORDS
    held_lines = _fitting(_HELD, _held_lines(held, room - len(_HELD)), room)
    room -= _size(_section(_HELD, held_lines))
    for_files = _size(_section(_FILES, _fitting(_FILES, changed, int(room * _FILES_SHARE))))
    words = choose(gone, room - for_files - len(heading) - 2, _size)
    quoted = _section(heading, [written(words)] if words else [])
    files = _fitting(_FILES, changed, room - _size(quoted))
    body = quoted + _section(_HELD, held_lines) + _section(_FILES, files)
    return Handover(
        _OPEN + _safe(body.removesuffix("\n")) + _CLOSE if body else "",
        words,
        held[: len(held_lines)],
        files,
        len(gone) - len(words) + len(held) - len(held_lines),
        list(dict.fromkeys(s.text for s in sorted(free + held) if s.is_rule or s.kind == "pinned")),
    )


def changed_files(ledger: Ledger, last: int) -> list[str]:
    """Where they are now, the latest first, and relative to the session's folder if they are in it."""
    folder = catalog.info(ledger).folder.rstrip("/") + "/"

    def local(path: str) -> str:
        return posixpath.normpath(path.removeprefix(folder)) if path and folder != "/" else path

    files: dict[str, None] = {}
    for position, (use, path, to) in _changes(ledger):
        step = FileUse(use, local(path), local(to))
        if use != "changed":
            places = {file: step.after(file) for file in files}
            files = {now or file: None for file, now in places.items() if use == "moved" or now is None}
        elif position <= last:
            files.pop(step.path, None)
            files[step.path] = None
    return list(files)[::-1]


def _changes(ledger: Ledger) -> Iterator[tuple[int, FileUse]]:
    """Without those that failed, or that the person refused."""
    waiting: dict[str, list[FileUse]] = {}
    for entry in ledger.entries():
        if entry.calls:
            calls = ledger.message(entry).blocks("tool_use")
            uses = {call["id"]: [u for u in file_uses(call, action_of(call)) if u.use != "read"] for call in calls}
            waiting = {id: found for id, found in uses.items() if found}
        elif entry.results and waiting:
            for result in ledger.message(entry).blocks("tool_result"):
                found = waiting.pop(result["tool_use_id"], [])
                yield from ((entry.position, use) for use in found if not result.get("is_error"))


def _agents_own_view(ledger: Ledger) -> View:
    """What we did by hand to another agent's session changed nothing for that agent."""
    if ledger.layout(ledger.head()).truth.is_ours:
        return view_at(ledger, most_messages=1)
    steps = [event.step for event in ledger.marks("compaction") if event.data.get("trigger") == "recorded"]
    return view_at(ledger, max(steps, default=1), most_messages=1)


def _gone(view: View, sentences: Sequence[Sentence]) -> list[Sentence]:
    """Those of each message that is under a summary, unless the prompt has every one of them all the same."""
    quoted = {quote.position for quote in view.layout.quotes}
    prompt = Prompt(view)
    lacking = {
        s.position for s in sentences if s.kind != "cut" and view.covering(s.position) and not prompt.holder(s.text, [])
    }
    gone = lacking - quoted
    return [sentence for sentence in sentences if sentence.position in gone]


def _pinned_messages(ledger: Ledger) -> list[Sentence]:
    """The app forks another agent's session to pin a message in its prompt, so the pins of its forks count too."""
    layout = ledger.layout(ledger.head())
    positions = set(layout.pins)
    for info in catalog.children(ledger) if layout.truth.is_imported else ():
        if info.relation == "fork":
            fork, shared = catalog.find(ledger.store, info.id), ledger.event(info.parent_step).position
            positions |= {position for position in fork.layout(fork.head()).pins if position <= shared}
    messages = {position: ledger.message(ledger.entry(position)) for position in sorted(positions)}
    texts = {position: (message.typed or message.text).strip() for position, message in messages.items()}
    return [Sentence(position, 0, text, "", "pinned", 0, 0, True) for position, text in texts.items() if text]


def _texts_by_position(held: Sequence[Sentence]) -> dict[int, str]:
    texts: dict[int, str] = {}
    for sentence in held:
        if sentence.kind == "pinned":
            texts[sentence.position] = f"{texts.get(sentence.position, '')}\n{sentence.text}"
    return texts


def _held_lines(held: Sequence[Sentence], room: int) -> list[str]:
    """If they do not all fit, the long ones are cut to an equal size."""
    lines = [f"[{'rule' if s.kind == 'added' else f'#{s.position}'}] {s.text}" for s in held]
    for count, size in enumerate(sorted(_size(line) + 1 for line in lines)):
        if size * (len(lines) - count) >= room:
            return [_clipped(line, max(_SHORTEST_CLIP, (room - 1) // (len(lines) - count) - 1)) for line in lines]
        room -= size
    return lines


def _clipped(line: str, most: int) -> str:
    end = len(line)
    while _size(shown := line if end == len(line) else f"{line[:end]} {GAP}") > most:
        end = min(end - 1, end * most // _size(shown))
    return shown


def _fitting(heading: str, lines: Sequence[str], room: int) -> list[str]:
    room -= len(heading) + 1
    for count, line in enumerate(lines):
        if (room := room - _size(line) - 1) < 0:
            return list(lines[:count])
    return list(lines)


def _section(heading: str, lines: Sequence[str]) -> str:
    return heading + "".join(f"{line}\n" for line in lines) + "\n" if lines else ""


def _safe(text: str) -> str:
    return inert(sendable(text))


def _size(text: str) -> int:
    """In UTF-16 units, as Claude Code counts: an emoji is two."""
    return len(_safe(text).encode("utf-16-le")) // 2
