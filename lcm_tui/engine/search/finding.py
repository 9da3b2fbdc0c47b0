"""Search as the commands, the app and the agent's tools all use it."""

import atexit
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from lcm_tui.core.errors import BadInput, Interrupted, LcmError
from lcm_tui.core.events import Entry
from lcm_tui.core.progress import Progress
from lcm_tui.core.strings import from_bytes, to_bytes
from lcm_tui.engine.prompt.view import View
from lcm_tui.llm import embedding
from lcm_tui.store import search, vectors
from lcm_tui.store.ledger import END, Ledger

# Search by words and meaning together. Nothing is loaded or embedded until it is first asked for on a session.

_PASSAGE = 700
_MOST_PASSAGES = {"human": 16, "agent": 8, "tool": 4, "injected": 4}
_BATCH = 4
_PAGE = 2000
_SECONDS_TO_STOP = 5


def ranked(ledger: Ledger, query: str, last: int = END, progress: Progress | None = None) -> list[int]:
    """The positions up to `last`, best first, once every message among them is embedded."""
    embedder = embedding.load()
    from lcm_tui.engine.search.fusion import fused

    vectors.want(ledger)
    last = min(last, ledger.head().position)
    # The caller may be in a transaction, so it cannot wait for the background: it works towards it from the far end.
    _embed(ledger, embedder, vectors.pending_keys(ledger, embedder.name, last)[::-1], progress)
    starts = range(1, last + 1, _PAGE)
    pages = (vectors.between(ledger, embedder.name, start, min(last, start + _PAGE - 1)) for start in starts)
    holders = (search.holding(ledger, word, last) for word in search.query_words(query))
    return fused(search.lengths(ledger, last), holders, embedder.embed(query), pages)


def keep_up(ledger: Ledger) -> None:
    """Call it after new messages. If hybrid search has been asked for, they are embedded in the background."""
    if vectors.is_wanted(ledger):
        _background.add(ledger)


def passages(text: str, most: int) -> list[str]:
    """A text in pieces that the model can take in whole; of a long one, `most` spread from its start to its end."""
    found = list(_pieces(text))
    if len(found) <= most:
        return found
    return [found[round(index * (len(found) - 1) / (most - 1))] for index in range(most)]


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = start + _PASSAGE
        if end < len(text):
            breaks = (text.rfind(mark, start + _PASSAGE // 2, end) + 1 for mark in ("\n\n", "\n", ". ", " "))
            end = next(filter(None, breaks), end)
        if piece := text[start:end].strip():
            yield piece
        start = end


def _embed(ledger: Ledger, embedder: embedding.Embedder, keys: Sequence[int], progress: Progress | None) -> None:
    for done in range(0, len(keys), _BATCH):
        if progress:
            progress(done, len(keys))
        made = [
            (message, b"".join(map(embedder.embed, passages(message.text, _MOST_PASSAGES[message.origin]))))
            for message in vectors.still_pending(ledger.store, embedder.name, keys[done : done + _BATCH])
        ]
        if made:
            vectors.put(ledger.store, embedder.name, made)
    if progress and keys:
        progress(len(keys), len(keys))


class _Background:
    """One thread for all sessions, alive only while there is work."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[tuple[Path, int], Ledger] = {}
        self._thread: threading.Thread | None = None
        self._stopping = False

    def add(self, ledger: Ledger) -> None:
        with self._lock:
            self._waiting[ledger.store.path, ledger.key] = ledger
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(target=self._run, name="embedding", daemon=True)
                self._thread.start()

    def stop(self) -> None:
        """The interpreter must not end while a thread is inside the model's native code."""
        self._stopping = True
        if thread := self._thread:
            thread.join(_SECONDS_TO_STOP)

    def _run(self) -> None:
        while ledger := self._next():
            # The next search meets the same failure, and has somebody to tell.
            with suppress(LcmError):
                embedder = embedding.load()
                _embed(ledger, embedder, vectors.pending_keys(ledger, embedder.name, END), self._check)

    def _next(self) -> Ledger | None:
        with self._lock:
            if self._waiting and not self._stopping:
                return self._waiting.popitem()[1]
            self._thread = None
            return None

    def _check(self, _done: int, _total: int) -> None:
        if self._stopping:
            raise Interrupted("The program is ending.")


_background = _Background()
atexit.register(_background.stop)


# Search as the commands, the app and the agent's tools all use it.

MODES = ("text", "regex", "words", "hybrid")
_HYBRID_HITS = 50
"""Every message is near a query to some degree, so without a limit a hybrid search gives this many."""
_CONTEXT = 60
_LONGEST_MATCH = 200


@dataclass(frozen=True, slots=True)
class Hit:
    entry: Entry
    snippet: str
    match: str
    """The text that matched; empty if only a word's stem or its meaning did."""
    covered_by: str | None
    """The summary that stands for the message in the prompt."""


def find(
    ledger: Ledger,
    pattern: str,
    mode: str = "text",
    *,
    last: int = END,
    limit: int = END,
    progress: Progress | None = None,
) -> list[int]:
    """The positions of matching messages: oldest first for `text` and `regex`, else best first.

    Only `hybrid` has `progress` to report, while it embeds the messages that are pending.
    """
    if not pattern:
        raise BadInput("The search pattern is empty.")
    if mode == "text":
        return search.exact(ledger, pattern, last=last, limit=limit)
    if mode == "regex":
        return search.matching(ledger, pattern, last=last, limit=limit)
    if mode == "words":
        return [hit.position for hit in search.ranked(ledger, pattern, last=last, limit=limit)]
    if mode == "hybrid":
        return ranked(ledger, pattern, last, progress)[: _HYBRID_HITS if limit == END else limit]
    raise BadInput(f"There is no search mode {mode[:40]!r}; choose from {', '.join(MODES)}.")


def hits(view: View, positions: Iterable[int], pattern: str, mode: str = "text") -> list[Hit]:
    """Snippets for a page of `find`'s result."""
    found = []
    for entry, text in view.ledger.texts_at(positions):
        covering = view.covering(entry.position)
        found.append(Hit(entry, *snippet(text, pattern, mode), covering.id if covering else None))
    return found


def snippet(text: str, pattern: str, mode: str) -> tuple[str, str]:
    """The text around the first match, and the match."""
    start, end = _locator(pattern, mode)(text)
    end = min(end, start + _LONGEST_MATCH)
    left, right = max(0, start - _CONTEXT), max(end, _CONTEXT) + _CONTEXT
    return ("…" if left else "") + text[left:right] + ("…" if right < len(text) else ""), text[start:end]


@lru_cache(maxsize=8)
def _locator(pattern: str, mode: str) -> Callable[[str], tuple[int, int]]:
    """Gives the start and end of the first match in a text."""
    if mode == "text":
        return lambda text: (start := max(0, text.find(pattern)), start + len(pattern))
    if mode != "regex":
        longest_first = sorted(search.query_words(pattern), key=len, reverse=True)
        pattern = "(?i)" + "|".join([word for word in longest_first if len(word) > 3] or longest_first)
    compiled = search.compile_pattern(pattern)

    def locate(text: str) -> tuple[int, int]:
        match = compiled.search(data := to_bytes(text))
        return (_characters(data, match.start()), _characters(data, match.end())) if match else (0, 0)

    return locate


def _characters(data: bytes, offset: int) -> int:
    while offset < len(data) and data[offset] & 0xC0 == 0x80:
        offset -= 1
    return len(from_bytes(data[:offset]))
