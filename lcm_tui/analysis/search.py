"""Search over many sessions, stored or still in their agents' files."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import chain
from typing import BinaryIO, Literal

from lcm_tui.clients.reader import Compacted, Said
from lcm_tui.clients.sources.opening import opened
from lcm_tui.core.errors import BadInput, LcmError
from lcm_tui.core.events import SessionInfo
from lcm_tui.core.ids import make_id
from lcm_tui.core.messages import Origin
from lcm_tui.core.parallel import in_parallel
from lcm_tui.core.progress import Progress
from lcm_tui.core.strings import one_line, to_bytes
from lcm_tui.core.summaries import OPAQUE
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.engine.search import finding
from lcm_tui.store import catalog, originals
from lcm_tui.store import search as store_search
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import END, Ledger
from lcm_tui.store.search import compile_pattern, query_words
from lcm_tui.text.ranking import Counted, Terms, rank
from lcm_tui.transcripts.discovery import Found
from lcm_tui.transcripts.transcript import Transcript
from lcm_tui.transcripts.tree import Node, merged


@dataclass(frozen=True, slots=True)
class Place:
    """A session that holds a match."""

    session: str
    """Its id or, if it is not imported, the path that every command takes in place of one."""
    title: str
    project: str
    time: float
    is_stored: bool


@dataclass(slots=True)
class Match:
    kind: Literal["message", "summary", "system"]
    id: str
    time: float
    snippet: str
    matched: str
    places: list[Place]
    """The first is the one that the other fields describe."""
    position: int = 0
    """Of a message, or of the last one under a summary."""
    origin: Origin | None = None
    step: int | None = None
    covered_by: str | None = None
    score: float = 0
    counted: Counted = field(default=Counted((), 0))
    """For a ranked search."""
    same_as: str = ""
    """Equal for equal text where `id` is not: a summary gets its id only in the store."""

    @property
    def key(self) -> str:
        return self.same_as or self.id


@dataclass
class Results:
    matches: list[Match] = field(default_factory=list)
    searched: int = 0
    """How many messages."""
    problems: list[str] = field(default_factory=list)


# A search as it applies to text that no index holds.

ALL_WORDS = "all words"
"""The picker's mode: each word of the pattern is somewhere in the text, in any case."""
_UNESCAPED = re.compile(r"[A-Za-z0-9_.-]+|[^\x00-\x7f]+")
"""Runs that every writer of JSON spells in one of a few known ways."""
_ESCAPED_ACCENT = re.compile(rb"\\u(?:00[c-f]|01|1e)")
_MOST_NEEDLES = 4
_PIECE = 4 << 20


@dataclass(frozen=True)
class Query:
    pattern: str
    mode: str = "text"

    def __post_init__(self) -> None:
        if not self.pattern:
            raise BadInput("The search pattern is empty.")
        if self.mode == "regex":
            _compiled(self.pattern)

    @property
    def is_ranked(self) -> bool:
        return self.mode in ("words", "hybrid")

    @property
    def words(self) -> list[str]:
        return sorted(self.pattern.lower().split(), key=len, reverse=True)

    def matches(self, text: str) -> bool:
        if self.mode == "text":
            return self.pattern in text
        if self.mode == "regex":
            return _compiled(self.pattern)(to_bytes(text)) is not None
        if self.mode == ALL_WORDS:
            lowered = text.lower()
            return all(word in lowered for word in self.words)
        return _word_query(self.pattern).matches(text)

    def weighed(self, match: Match, text: str) -> Match:
        if self.is_ranked:
            match.counted = _terms(self.pattern).count(text)
        return match

    def snippet(self, text: str) -> tuple[str, str]:
        """The text around the first match, and the match."""
        if self.mode == ALL_WORDS:
            return finding.snippet(text, "(?i)" + re.escape(self.words[0]), "regex")
        return finding.snippet(text, self.pattern, self.mode)

    def might_match(self, file: BinaryIO) -> bool:
        """False if a file's JSON cannot hold a match. It takes a small part of the time that parsing it would."""
        if self.mode == "regex":
            return True
        folds = self.mode != "text"
        texts = _word_query(self.pattern).roots if self.is_ranked else [self.pattern]
        runs = [run for text in texts for run in _UNESCAPED.findall(text.lower() if folds else text)]
        usable = [run for run in runs if not folds or run.isascii() or run.upper() == run]
        if not usable or (self.is_ranked and usable != runs):
            return True
        needles = usable if self.is_ranked else sorted(usable, key=len)[-_MOST_NEEDLES:]
        missing = [_spellings(run) for run in needles]
        overlap, before = max(len(spelling) for each in missing for spelling in each), b""
        file.seek(0)
        while piece := file.read(_PIECE):
            data = before + (piece.lower() if folds else piece)
            missing = [each for each in missing if not any(spelling in data for spelling in each)]
            if len(missing) < (len(needles) if self.is_ranked else 1) or (self.is_ranked and _has_accents(data)):
                return True
            before = data[-overlap:]
        return False


def _has_accents(data: bytes) -> bool:
    """Whether it may have a Latin letter that the word index reads as a plain one."""
    return any(lead in data for lead in b"\xc3\xc4\xc5\xe1") or _ESCAPED_ACCENT.search(data) is not None


_word_query = lru_cache(maxsize=8)(store_search.WordQuery)


def _spellings(run: str) -> set[bytes]:
    escaped = json.dumps(run)[1:-1]
    return {to_bytes(run), escaped.encode(), (escaped if run.isascii() else escaped.upper().replace("U", "u")).encode()}


@lru_cache(maxsize=8)
def _compiled(pattern: str) -> Callable[[bytes], object]:
    search: Callable[[bytes], object] = compile_pattern(pattern).search
    return search


@lru_cache(maxsize=8)
def _terms(pattern: str) -> Terms:
    return Terms(query_words(pattern))


# Searches a session in its agent's own file. Nothing of it is stored.

_USUAL_MESSAGE_BYTES = 2000


def might_match(found: Found, query: Query) -> bool:
    """Whether a session or one of its sub-agents is worth reading for a search."""
    for each in [found, *found.subagents]:
        with suppress(LcmError), opened(each.path) as file:
            if query.might_match(file):
                return True
    return False


def in_file(query: Query, found: Found) -> Results:
    """With its branches and sub-agents."""
    results = Results()
    for each in [found, *found.subagents]:
        try:
            with opened(each.path) as file:
                if not query.might_match(file):
                    results.searched += file.tell() // _USUAL_MESSAGE_BYTES
                    continue
                transcript = Transcript(file, path=each.path)
        except LcmError as error:
            results.problems.append(str(error))
            continue
        times = [node.time for node in transcript.tree.nodes.values() if node.time]
        title, folder = one_line(transcript.title, 100) or each.path.stem, transcript.reader.folder_of(each.path)
        place = Place(each.location, title, folder, max(times, default=each.modified), False)
        results.matches += _matches(transcript, place, query)
        results.searched += transcript.totals.messages
    return results


def _matches(transcript: Transcript, place: Place, query: Query) -> Iterator[Match]:
    time = transcript.first_time or place.time
    if query.matches(text := transcript.reader.header.system):
        yield query.weighed(Match("system", make_id("sys", text), time, *query.snippet(text), [place]), text)
    positions: dict[Node | None, int] = {}
    for path in filter(None, transcript.tree.paths()):
        position, steps = positions.get(path[0].parent, 0), {}
        before = position
        for step in merged(path):
            act, time = step.act, step.node.time or time
            position += isinstance(act, Said)
            steps[step.node] = position
            text = act.message.text if isinstance(act, Said) else act.summary if isinstance(act, Compacted) else ""
            if text and query.matches(text):
                match = Match("summary", make_id("sum", text), time, *query.snippet(text), [place], position)
                if isinstance(act, Said):
                    match.kind, match.id, match.origin = "message", act.message.id_at(position), act.message.origin
                yield query.weighed(match, text)
        for node in path:
            positions[node] = before = max(before, steps.get(node, 0))


# Searches one stored session: its messages, its summaries and its system prompts.


def place_of(info: SessionInfo) -> Place:
    return Place(info.id, info.title, info.folder, info.last_active, True)


def in_messages(
    ledger: Ledger, place: Place, query: Query, limit: int = END, progress: Progress | None = None, alone: bool = False
) -> Iterator[Match]:
    """Hits in a session that is searched `alone` are in order already, and need no weighing against others."""
    scores = _scores(ledger, query, limit, progress)
    view, times = view_at(ledger, most_messages=1) if scores else None, ledger.times(scores)
    for entry, text in ledger.texts_at(scores):
        if view and (query.mode != ALL_WORDS or query.matches(text)):
            match = Match("message", entry.id, times[entry.position], *query.snippet(text), [place])
            match.position, match.origin, match.step = entry.position, entry.origin, entry.step
            match.covered_by = covering.id if (covering := view.covering(entry.position)) else None
            match.score = scores[entry.position]
            yield match if alone else query.weighed(match, text)


def _scores(ledger: Ledger, query: Query, limit: int, progress: Progress | None) -> dict[int, float]:
    """By position, in the order of the hits."""
    if query.mode == "words":
        return dict(store_search.ranked(ledger, query.pattern, limit=limit))
    if query.mode == ALL_WORDS:
        return dict.fromkeys(store_search.matching(ledger, "(?i)" + re.escape(query.words[0])), 0)
    positions = finding.find(ledger, query.pattern, query.mode, limit=limit, progress=progress)
    # A hybrid score means nothing outside its session, so there the sessions take turns.
    return {position: -place for place, position in enumerate(positions)}


def beside_messages(ledger: Ledger, place: Place, query: Query) -> Iterator[Match]:
    """In each system prompt that the session has had, and each summary that it has made."""
    starts = {
        ledger.layout(event).settings.system: event for event in reversed(ledger.find_events("start", "settings"))
    }
    for text, event in reversed(starts.items()):
        if query.matches(text):
            match = Match("system", make_id("sys", text), event.time, *query.snippet(text), [place], step=event.step)
            yield query.weighed(match, text)
    view = None
    for id, step in ledger.summaries.steps().items():
        if (summary := ledger.summaries.get(id)).method != OPAQUE and query.matches(summary.text):
            view = view or view_at(ledger, most_messages=1)
            match = Match("summary", id, ledger.event(step).time, *query.snippet(summary.text), [place], summary.last)
            match.step, match.same_as = step, make_id("sum", summary.text)
            covering = view.covering(summary.last)
            match.covered_by = covering.id if covering and covering.id != id else None
            yield query.weighed(match, summary.text)


# One list of hits over many sessions, in which what they share comes once.

_WORTH_PROCESSES = 32 << 20
"""Bytes of files."""


def not_imported(store: Store, found: Iterable[Found]) -> list[Found]:
    """Those of which the store may lack something."""
    imported = {str(path): id for path, id in originals.paths(store).items()}

    def is_stored(each: Found) -> bool:
        ledger = catalog.find(store, imported[each.location])
        return originals.size(ledger) == each.size or each.modified < catalog.info(ledger).created

    return [each for each in found if each.location not in imported or not is_stored(each)]


def search(
    store: Store,
    query: Query,
    sessions: Sequence[SessionInfo],
    files: Sequence[Found] = (),
    limit: int = END,
    progress: Progress = lambda done, total: None,
) -> Results:
    """Best first if the search ranks; otherwise messages first, by the newest session and in it the oldest."""
    results, total = Results(), len(sessions) + len(files)
    hits: dict[str, Match] = {}
    # What a fork, a replay or a branch shares belongs first to the session that it came from.
    for done, info in enumerate(sorted(sessions, key=lambda info: info.parent is not None), 1):
        ledger, place = catalog.find(store, info.id), place_of(info)
        messages = in_messages(ledger, place, query, END if files and query.is_ranked else limit, progress)
        _gather(hits, chain(messages, beside_messages(ledger, place, query)))
        results.searched += info.messages
        progress(done, total)
    is_large = sum(each.size for each in files) > _WORTH_PROCESSES
    for done, found in enumerate(in_parallel(partial(in_file, query), files, is_large), len(sessions) + 1):
        _gather(hits, found.matches)
        results.searched += found.searched
        results.problems += found.problems
        progress(done, total)
    matches = list(hits.values())
    if not query.is_ranked:
        matches.sort(key=lambda each: (each.kind != "message", -each.places[0].time, each.places[0].session))
    elif files:
        best = [each.place for each in rank([match.counted for match in matches], results.searched)]
        matches = [matches[place] for place in dict.fromkeys([*best, *range(len(matches))])]
    else:
        matches.sort(key=lambda each: (each.kind != "message", -each.score))
    results.matches = matches[:limit]
    return results


def _gather(hits: dict[str, Match], matches: Iterable[Match]) -> None:
    for match in matches:
        first, [place] = hits.setdefault(match.key, match), match.places
        if first is not match and first.places[-1] != place:
            first.places.append(place)
