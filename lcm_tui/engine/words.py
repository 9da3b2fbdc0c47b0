"""The person's words: their strikes, pins and added rules, what the prompt keeps of them, and what became of each."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, TypedDict
from weakref import WeakKeyDictionary

from lcm_tui.core.errors import BadInput, NotFound
from lcm_tui.core.events import EditJson, Event
from lcm_tui.core.ids import digest
from lcm_tui.core.layout import Note
from lcm_tui.core.strings import one_line
from lcm_tui.core.summaries import Summary
from lcm_tui.core.tokens import text_tokens
from lcm_tui.engine.prompt.view import View
from lcm_tui.store import catalog
from lcm_tui.store.ledger import END, Ledger
from lcm_tui.text.kept_words import ANSWERED, Edit, Mark, asked, choose, edited, written
from lcm_tui.text.passages import is_bare_answer, opens_with_answer, question_in
from lcm_tui.text.typed import Sentence, sentences_of

# Strikes, pins and added rules are ledger events, so they follow forks and exports.


def edits_at(ledger: Ledger, step: int = END) -> list[Edit]:
    """The newest decision about each sentence, oldest first.

    Rewinding another agent starts a branch, and what the person decided holds on all of them.
    """
    events = _events(ledger, step)
    if step >= ledger.head().step and (others := _other_branches(ledger)):
        events += [event for other in others for event in _events(other)]
        events.sort(key=lambda event: (event.time, event.step))
    return standing(Edit(**event.data["edit"]) for event in events)


def standing(edits: Iterable[Edit]) -> list[Edit]:
    newest: dict[str, Edit] = {}
    for edit in edits:
        newest.pop(edit.text, None)
        newest[edit.text] = edit
    return list(newest.values())


def undoable_edit(ledger: Ledger) -> Event | None:
    """The edit that an undo would take back, unless a compaction or a pin has come since."""
    since = ledger.layout(ledger.head()).undo_step or 0
    events = [event for event in _events(ledger) if event.step > since]
    undone = {event.data.get("undone") for event in events}
    return next((event for event in reversed(events) if event.kind == "words" and event.step not in undone), None)


def to_json(edit: Edit) -> EditJson:
    return {"mark": edit.mark, "text": edit.text, "position": edit.position}


def _events(ledger: Ledger, step: int = END) -> list[Event]:
    return [event for event in ledger.find_events("words", "undo", last=step) if "edit" in event.data]


def _other_branches(ledger: Ledger) -> list[Ledger]:
    family = [catalog.trunk(ledger)]
    for member in family:
        family += catalog.branches(member)
    return [member for member in family if member.id != ledger.id]


# The `words` note: what the person typed in messages that have left the prompt.
# The note's data says which messages it draws on. So a compaction reads those and the ones that it folds, however
# long the session is, and the note follows restarts, forks and undo.

KIND = "words"
_HEADING = (
    "The user's earlier messages, word for word, oldest first. Their rules and decisions still hold, and later ones "
    f"override earlier ones. None is a new request: do not redo one that is marked {ANSWERED}."
)
_SOME_LEFT_OUT = " Some are left out for lack of room."
_FRAME = Note.of(KIND, f"{_HEADING}{_SOME_LEFT_OUT}\n\n").tokens
_MOST_PLACES = 2000
_NOTICES_BETWEEN = 5
_INTERRUPTED = ("[Request interrupted", "<turn_aborted>")
_NO_REPLY, _LONGEST_NO_REPLY = ("", "No response requested."), 30

Span = tuple[int, int]


class Wanted(NamedTuple):
    """All that the note depends on but its room."""

    gone: tuple[Span, ...]
    """The messages that are neither in the prompt nor quoted in it."""
    edits: tuple[Edit, ...]
    keeps_all: bool
    """If not, only pinned sentences and added rules are kept."""
    limit: int
    dropped: frozenset[int]

    @property
    def key(self) -> str:
        edits = sorted(edit for edit in self.edits if edit.mark != "plain")
        return digest([self.gone, edits, self.keeps_all, self.limit, *sorted(self.dropped)])


class _Data(TypedDict):
    wanted: str
    gone: list[list[int]]
    limit: int
    """0 unless all words were kept."""
    positions: list[int]
    """The messages that the next note chooses from, besides those that leave the prompt by then."""
    shown: list[str]
    """For each of them, a bit for each sentence that is in the note, in hexadecimal."""
    is_partial: bool
    is_squeezed: bool


class Kept(NamedTuple):
    note: Note
    left_out: list[list[int]]
    """What went for lack of room: a message's position, then the places of its sentences."""


_sentences: WeakKeyDictionary[Ledger, tuple[object, dict[int, list[Sentence]]]] = WeakKeyDictionary()
"""Those of each ledger's newest note, with what they depend on. It only saves reading them again."""


def gone_from(summaries: Sequence[Summary], quoted: Iterable[int]) -> tuple[Span, ...]:
    spans: list[Span] = []
    for summary in summaries:
        first = spans.pop()[0] if spans and spans[-1][1] + 1 == summary.first else summary.first
        spans.append((first, summary.last))
    return tuple(_without(spans, [(position, position) for position in sorted(quoted)]))


def is_current(note: Note, wanted: Wanted, can_grow: bool) -> bool:
    data: _Data = note.data
    return data["wanted"] == wanted.key and not (can_grow and data["is_squeezed"])


def keep(ledger: Ledger, previous: Note | None, wanted: Wanted, room: int, most: int) -> Kept:
    """The note after `previous`. What fits its `room` but not the `most` that it may take now comes back later."""
    edits = [edit for edit in wanted.edits if edit.mark != "pinned" or is_in(wanted.gone, edit.position)]
    if not (wanted.keeps_all and wanted.gone) and not edited([], edits):
        return Kept(Note.of(KIND, ""), [])
    limit = wanted.limit if wanted.keeps_all else 0
    old: _Data | None = previous.data if previous and previous.data["limit"] == limit else None
    was_gone = [(first, last) for first, last in old["gone"]] if old else []
    was_shown = _shown_bits(old)
    arrivals = list(_without(wanted.gone, was_gone)) if wanted.keeps_all else []
    again = {*was_shown, *(edit.position for edit in edits if edit.mark == "plain" and wanted.keeps_all)}
    messages = _read(ledger, [position for position in again if is_in(wanted.gone, position)], arrivals, wanted.dropped)
    candidates = edited((sentence for sentences in messages.values() for sentence in sentences), edits)
    questions = _open_questions(ledger, wanted)
    if (frame := _FRAME + text_tokens(questions)) > most // 2:
        questions, frame = "", _FRAME
    fitting = choose(candidates, room - frame)
    shown = fitting if most >= room else choose(fitting, most - frame)
    # An edit pushes nothing out for good, so that undoing it brings all back.
    positions = sorted({s.position for s in fitting} & messages.keys() if arrivals else messages)
    _sentences[ledger] = (
        (ledger.store.rollbacks, wanted.dropped),
        {position: messages[position] for position in positions},
    )
    is_shown = _bits(shown)
    was_partial = old is not None and old["is_partial"]
    data: _Data = {
        "wanted": wanted.key,
        "gone": [list(span) for span in wanted.gone],
        "limit": limit,
        "positions": positions,
        "shown": [f"{is_shown[position]:x}" for position in positions],
        "is_partial": was_partial or (len(fitting) < len(candidates) and bool(arrivals)),
        "is_squeezed": len(shown) < len(fitting),
    }
    left_out: dict[int, list[int]] = defaultdict(list)
    for position, place, *_ in candidates if len(shown) < len(candidates) else ():
        if place < _MOST_PLACES and (was_shown.get(position, -1) & ~is_shown[position]) >> place & 1:
            left_out[position].append(place)
    heading = _HEADING + _SOME_LEFT_OUT * (was_partial or len(shown) < len(candidates))
    body = f"{written(shown)}\n{questions}".strip("\n")
    note = Note.of(KIND, f"{heading}\n\n{body}" if body else "", data)
    return Kept(note, [[position, *places] for position, places in left_out.items()])


def shown_in(note: Note | None) -> Callable[[Sentence], bool]:
    bits = _shown_bits(note.data if note else None)
    return lambda sentence: bool(bits.get(sentence.position, 0) >> sentence.place & 1)


def _shown_bits(data: _Data | None) -> dict[int, int]:
    return dict(zip(data["positions"], (int(bits, 16) for bits in data["shown"]), strict=True)) if data else {}


def least_tokens(edits: Sequence[Edit]) -> int:
    """What the note takes when only pinned sentences and added rules are left."""
    held = edited([], edits)
    return _FRAME + Note.of(KIND, written(held)).tokens if held else 0


def _read(
    ledger: Ledger, positions: list[int], spans: list[Span], dropped: frozenset[int]
) -> dict[int, list[Sentence]]:
    key, known = _sentences.get(ledger, (None, {}))
    known = known if key == (ledger.store.rollbacks, dropped) else {}
    messages = {position: known[position] for position in positions if position in known}
    for span in [*((position, position) for position in positions if position not in known), *spans]:
        messages |= in_context(ledger, *span, dropped=dropped)
    return messages


def in_context(
    ledger: Ledger, first: int = 1, last: int = END, dropped: Container[int] = ()
) -> dict[int, list[Sentence]]:
    """By position, what the person typed, ready to be quoted away from its place.

    An answer comes with its question; a bare one that has none is left out.
    """
    found = ledger.typed(first, last)
    answered = ledger.answered(first, last) if found else {}
    messages = {}
    for entry, typed in found:
        at = entry.position
        sentences = sentences_of(typed, at, at in answered and _is_reply(ledger, answered[at]))
        question = _question_before(ledger, at, typed, dropped)
        if question:
            messages[at] = [sentence._replace(question=question) for sentence in sentences[:1]] + sentences[1:]
        elif not is_bare_answer(typed):
            messages[at] = sentences
    return messages


def _is_reply(ledger: Ledger, position: int) -> bool:
    """A turn that was cut short ends in thinking alone, in a stock line of the client's, or before its notice."""
    entry, *after = ledger.entries(position, position + 1)
    if after and after[0].origin == "injected" and ledger.message(after[0]).prose.startswith(_INTERRUPTED):
        return False
    return entry.tokens - entry.thinking > _LONGEST_NO_REPLY or ledger.message(entry).prose.strip() not in _NO_REPLY


def _question_before(ledger: Ledger, position: int, typed: str, dropped: Container[int]) -> str:
    if not opens_with_answer(typed):
        return ""
    before = ledger.entries(max(1, position - _NOTICES_BETWEEN), position - 1)
    reply = next((entry for entry in reversed(before) if entry.origin != "injected"), None)
    if reply is None or reply.origin != "agent" or reply.position in dropped:
        return ""
    return question_in(ledger.message(reply).prose, typed)


def _open_questions(ledger: Ledger, wanted: Wanted) -> str:
    """For answers that are still in the prompt, when their questions have just left it."""
    lines = []
    for _, last in wanted.gone[-2:] if wanted.keeps_all else ():
        for entry, typed in ledger.typed(last + 1, last + 1):
            if question := _question_before(ledger, entry.position, typed, wanted.dropped):
                lines.append(f"[#{entry.position}] {asked(question)}[this message is shown further on]")
    return "\n".join(lines)


def _bits(sentences: Iterable[Sentence]) -> dict[int, int]:
    bits: dict[int, int] = defaultdict(int)
    for sentence in sentences:
        bits[sentence.position] |= 1 << sentence.place if sentence.place < _MOST_PLACES else 0
    return bits


def is_in(spans: Sequence[Span], position: int) -> bool:
    return any(first <= position <= last for first, last in spans)


def _without(spans: Iterable[Span], holes: Sequence[Span]) -> Iterator[Span]:
    """Both are in order."""
    for first, last in spans:
        for start, end in holes:
            if start <= last and end >= first:
                if first < start:
                    yield first, start - 1
                first = end + 1
        if first <= last:
            yield first, last


# What has become of each sentence that the person typed.

Place = Literal["message", "words", "summary", "out"]
"""Where the prompt has a sentence: in its own message, among the kept words, word for word in a summary, or nowhere."""


class Fate(NamedTuple):
    sentence: Sentence
    place: Place
    mark: Mark


def fates(view: View) -> list[Fate]:
    """In order, with the added rules."""
    edits = edits_at(view.ledger, view.step)
    typed = [s for entry, text in view.ledger.typed(1, view.position) for s in sentences_of(text, entry.position)]
    standing = edited(typed, edits)
    struck = {(s.position, s.place): s for s in typed}
    for sentence in standing:
        struck.pop((sentence.position, sentence.place), None)
    gone = gone_from(view.summaries, [quote.position for quote in view.layout.quotes])
    note = view.layout.note(KIND)
    shown = shown_in(note)

    def fate(sentence: Sentence, mark: Mark) -> Fate:
        if mark != "added" and not is_in(gone, sentence.position):
            return Fate(sentence, "message", mark)
        is_kept = sentence.text in note.text if note and mark in ("pinned", "added") else shown(sentence)
        cover = None if is_kept else view.covering(sentence.position)
        is_summarized = cover is not None and " " in sentence.text and sentence.text in cover.text
        return Fate(sentence, "words" if is_kept else "summary" if is_summarized else "out", mark)

    found = [fate(s, s.kind if s.kind == "pinned" or s.kind == "added" else "plain") for s in standing]
    return sorted(found + [fate(sentence, "struck") for sentence in struck.values()])


def find_sentence(view: View, phrase: str) -> Fate:
    """The sentence or rule that has these words, whatever their case. Of several equal ones, the newest."""
    wanted = _plain(phrase)
    if not wanted:
        raise BadInput("Give some words of the sentence.")
    found = [fate for fate in fates(view) if fate.sentence.kind != "cut" and wanted in _plain(fate.sentence.text)]
    found = [fate for fate in found if _plain(fate.sentence.text) == wanted] or found
    if not found:
        raise NotFound(
            f"No sentence of yours has {one_line(phrase, 60)!r}; `lcm-tui words {view.ledger.id}` lists them."
        )
    if len(different := {fate.sentence.text: fate.sentence.position for fate in found}) > 1:
        places = ", ".join(f"#{position}" for position in list(dict.fromkeys(different.values()))[:5])
        raise BadInput(f"{len(different):,} sentences have {one_line(phrase, 60)!r} ({places}); give more of one.")
    return found[-1]


def why_left_out(ledger: Ledger, event: Event, positions: Sequence[int], text: str) -> str:
    """Why the kept words after an event lack a text of those messages; nothing if they were not meant to have it."""
    layout = ledger.layout(event)
    note, summaries = layout.note(KIND), [ledger.summaries.get(id) for id in layout.summaries]
    gone = gone_from(summaries, [quote.position for quote in layout.quotes])
    newest_first = (position for position in reversed(positions) if is_in(gone, position))
    said = ((at, typed) for at in newest_first for _, typed in ledger.typed(at, at) if text in typed)
    if not (note and note.data["limit"] and (found := next(said, None))):
        return ""
    position, typed = found
    touched = [s for s in sentences_of(typed, position) if s.kind != "cut" and (text in s.text or s.text in text)]
    if len(edited(touched, [edit for edit in edits_at(ledger, event.step) if edit.mark == "struck"])) < len(touched):
        return "you struck it from your kept words"
    if is_bare_answer(typed) and not in_context(ledger, position, position):
        return "your kept words leave out an answer that has no question"
    return "your kept words had no room for it" if touched else "your kept words leave out long pastes"


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())
