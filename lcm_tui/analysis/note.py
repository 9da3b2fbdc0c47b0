"""The note that gives an agent back what its compactions lost: the working state, and the person's words and pins."""

import json
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct

from lcm_tui.core.errors import StoreError
from lcm_tui.core.strings import sendable
from lcm_tui.engine.leaves import agents_own_view
from lcm_tui.engine.prompt.view import View
from lcm_tui.engine.words import edits_at, in_context
from lcm_tui.engine.working_state import WorkingState, working_state_at
from lcm_tui.store import catalog, reports
from lcm_tui.store.ledger import Ledger
from lcm_tui.text.composed import inert, leaves_in
from lcm_tui.text.kept_words import ANSWERED, GAP, choose, edited, written
from lcm_tui.text.typed import Sentence

MAX_CHARS = 10_000
"""What Claude Code takes from one hook."""
_OPEN, _CLOSE = '<lcm_note by="lcm-tui">\n', "</lcm_note>"
WORDS = (
    "The user typed these messages earlier; they are quoted word for word, oldest first. Instructions on how to work "
    f"still hold, and later ones override earlier ones. None is a new request: do not redo one marked {ANSWERED}.\n"
)
_FEW_WORDS = "The user's earlier words, not new requests:\n"
_HELD = "The user wants these kept in mind at all times:\n"
_SHORT_NOTE = 1500
_STATE_SHARE = 0.3
"""Of the room."""
_SHORTEST_CLIP = 60
_READING = "1"
"""Raise it to have every session read again from its start."""
_CANDIDATE_CHARS = 30_000
_FIRST_LOOK_BACK = 2000
"""Messages. Before them a session that we meet for the first time has the client's own summary to speak for it."""


class Handover(Struct, frozen=True):
    body: str
    """Empty if there is nothing to give back."""
    state: str
    words: list[Sentence]
    held: list[Sentence]
    """Pinned or added."""
    struck: list[str]
    files: list[str]
    left_out: int
    """How many sentences and pins there was no room for."""
    rules: list[str]
    """All that is pinned, added or reads like a standing instruction, whether or not it has left the prompt."""

    @property
    def text(self) -> str:
        return self.body and _OPEN + self.body + _CLOSE


class Gathered(Struct):
    """What a note needs from a session's messages."""

    state: WorkingState
    sentences: list[Sentence]


def gather_since_last_time(ledger: Ledger) -> Gathered:
    """Reads only what is new since the last compaction, so that an agent waits no longer in a long session."""
    head, key = ledger.head(), f"note{ledger.id}"
    known, until = Gathered(WorkingState(), []), 0
    if (cached := reports.get(ledger.store, key)) and cached.stamp == _READING:
        with suppress(ValueError):
            until, known = msgspec.convert(json.loads(cached.data), tuple[int, Gathered])
    if not until and head.position > _FIRST_LOOK_BACK:
        summary = agents_own_view(ledger).covering(1)
        if summary and not leaves_in(summary.text):
            known.state.position = min(summary.last, head.position - _FIRST_LOOK_BACK)
    new = [sentence for sentences in in_context(ledger, until + 1).values() for sentence in sentences]
    state = working_state_at(ledger, since=known.state)
    # The newest message is read again, since it may yet be answered.
    until = new[-1].position - 1 if new else head.position
    candidates = choose([*known.sentences, *(s for s in new if s.position <= until)], _CANDIDATE_CHARS, len)
    with suppress(StoreError):
        data = json.dumps(msgspec.to_builtins([until, Gathered(state, candidates)])).encode()
        reports.put(ledger.store, [(key, reports.Cached(_READING, data, b""))])
    return Gathered(state, candidates + [sentence for sentence in new if sentence.position > until])


def note_of(ledger: Ledger, max_chars: int = MAX_CHARS, *, everything: bool = False) -> Handover:
    """With `everything`, as if no message were left in the prompt."""
    gathered = Gathered(working_state_at(ledger), [s for sentences in in_context(ledger).values() for s in sentences])
    return note_from(gathered, ledger, None if everything else agents_own_view(ledger), max_chars)


def note_from(gathered: Gathered, ledger: Ledger, view: View | None, max_chars: int) -> Handover:
    """With the ledger's strikes, pins and rules, and without the words that the view's prompt has."""
    edits = edits_at(ledger)
    sentences = edited(gathered.sentences, edits)
    struck = sorted({edit.text for edit in edits if edit.mark == "struck"} - {s.text for s in sentences})
    held = [s for s in sentences if s.kind in ("pinned", "added")] + _pinned_messages(ledger)
    pinned = _texts_by_position(held)
    free = [s for s in sentences if s.kind not in ("pinned", "added") and s.text not in pinned.get(s.position, "")]
    gone = free if view is None else _gone(view, free)

    room, heading = max_chars - len(_OPEN + _CLOSE), WORDS if max_chars >= _SHORT_NOTE else _FEW_WORDS
    held_lines = _fitting(_HELD, _held_lines(held, room - len(_HELD)), room)
    room -= _size(_section(_HELD, held_lines))
    has_state = view is None or bool(view.summaries)
    state = gathered.state.text(int(room * _STATE_SHARE), _size, struck) if has_state else ""
    about_work = _section("", [state] if state else [])
    words = choose(gone, room - _size(about_work) - len(heading) - 2, _size)
    body = about_work + _section(heading, [written(words)] if words else []) + _section(_HELD, held_lines)
    files = gathered.state.files if state else {}
    return Handover(
        _safe(body.removesuffix("\n")),
        state,
        words,
        held[: len(held_lines)],
        struck,
        [path for path, (use, _) in reversed(files.items()) if use in ("changed", "moved")],
        len(gone) - len(words) + len(held) - len(held_lines),
        list(dict.fromkeys(s.text for s in sorted(free + held) if s.is_rule or s.kind == "pinned")),
    )


def _gone(view: View, sentences: Sequence[Sentence]) -> list[Sentence]:
    """Those of each message that is under a summary, unless the prompt has every one of them all the same."""
    from lcm_tui.engine.prompt.presence import Prompt  # Slow to import, and most hooks never get here.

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
    for info in catalog.children(ledger) if layout.session_kind.is_imported else ():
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
