"""Search over a session's originals. Exact text and patterns scan them; the word index only ranks."""

import re
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import islice
from typing import NamedTuple

import re2

from lcm_tui.core.errors import BadInput
from lcm_tui.core.progress import Progress
from lcm_tui.core.strings import one_line, to_bytes
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import END, OWN, SPAN, WORDS_JOIN, Ledger
from lcm_tui.store.packing import unpack_text, unpacked, unpacked_in_sql

# The word index over `messages`, which holds them up to some key.
# Only ranked search needs it, and many stores never see one. So nothing is indexed until a reader calls `catch_up`.

_BATCH = 2000
"""Messages to a transaction, so that a running agent's writes get in between."""
_DEFINITION = "USING fts5 (text, content = '', tokenize = 'porter unicode61')"
_NEWEST = "(SELECT coalesce(max(id), 0) FROM words_docsize)"
_TEXTS = f"key, CAST({unpacked_in_sql('text')} AS TEXT) FROM messages"


def catch_up(store: Store) -> None:
    while store.value(f"SELECT max(key) > {_NEWEST} FROM messages"):
        if store.is_read_only:  # A temporary table hides the stored one of the same name.
            store.execute(f"CREATE VIRTUAL TABLE IF NOT EXISTS temp.words {_DEFINITION}")
        with nullcontext() if store.is_read_only else store.transaction():
            sql = f"INSERT INTO words (rowid, text) SELECT {_TEXTS} WHERE key > ? ORDER BY key LIMIT {_BATCH}"
            store.execute(sql, [_newest(store)])


def remove(store: Store, condition: str) -> None:
    """Take out the messages that meet an SQL condition, while they still exist, and leave none of their words."""
    sql = f"INSERT INTO words (words, rowid, text) SELECT 'delete', {_TEXTS} WHERE key <= ? AND {condition}"
    store.execute(sql, [_newest(store)])
    # A deletion is itself a record of the words, until all segments are merged.
    store.execute("INSERT INTO words (words) VALUES ('optimize')")


def is_intact(store: Store, progress: Progress) -> bool:
    """Whether an index built afresh has the same words and lengths. Call it inside a snapshot."""
    store.execute(f"CREATE VIRTUAL TABLE temp.fresh {_DEFINITION}")
    store.execute("CREATE VIRTUAL TABLE temp.fresh_terms USING fts5vocab (temp, fresh, row)")
    store.execute("CREATE VIRTUAL TABLE temp.stored_terms USING fts5vocab (main, words, row)")
    for start in range(0, newest := _newest(store), _BATCH):
        progress(start, newest + newest // 3)  # The rest is for the comparison.
        sql = f"INSERT INTO temp.fresh (rowid, text) SELECT {_TEXTS} WHERE key > ? AND key <= ?"
        store.execute(sql, [start, min(start + _BATCH, newest)])
    terms = "SELECT CAST(term AS BLOB), doc, cnt FROM"
    pairs = [(f"{terms} fresh_terms", f"{terms} stored_terms")]
    pairs += [("SELECT * FROM fresh_docsize", "SELECT * FROM words_docsize")]
    return not any(
        store.value(f"SELECT EXISTS ({one} EXCEPT {other}) OR EXISTS ({other} EXCEPT {one})") for one, other in pairs
    )


def _newest(store: Store) -> int:
    return int(store.value(f"SELECT {_NEWEST}"))


# Search over a session's originals.

_MATCH = f"FROM {WORDS_JOIN} WHERE words MATCH ? AND {OWN} AND +e.position BETWEEN 1 AND ?"
_TEXT = unpacked_in_sql("m.text")
_WORD = re.compile(r"[^\W_]+")
_MOST_WORDS = 64
_RESPELLED = re.compile(r"(?<=..)(?:le|[eil])$")
"""The end of a stem that its words need not have, as in happi, hope and probabl."""


class ScoredPosition(NamedTuple):
    position: int
    score: float


def exact(ledger: Ledger, text: str, *, last: int = END, limit: int = END) -> list[int]:
    """The positions of the messages that contain `text`, oldest first."""
    wanted = to_bytes(text)
    ledger.store.connection.create_function("holds", 1, lambda stored: wanted in unpacked(stored))
    sql = f"""SELECT e.position {SPAN}
        AND CASE WHEN m.text < x'ff' THEN instr(m.text, ?) ELSE holds(m.text) END ORDER BY 1 LIMIT ?"""
    return [position for (position,) in ledger.store.rows(sql, [ledger.key, 1, last, wanted, limit])]


def matching(ledger: Ledger, pattern: str, *, last: int = END, limit: int = END) -> list[int]:
    """The positions of the messages that match an RE2 pattern, oldest first."""
    search = compile_pattern(pattern).search
    ledger.store.connection.create_function("matches", 1, lambda stored: search(unpacked(stored)) is not None)
    sql = f"SELECT e.position {SPAN} AND matches(m.text) ORDER BY e.position LIMIT ?"
    return [position for (position,) in ledger.store.rows(sql, [ledger.key, 1, last, limit])]


def ranked(ledger: Ledger, query: str, *, last: int = END, limit: int = END) -> list[ScoredPosition]:
    """Messages that hold any word of the query, by BM25, best first."""
    if not (words := query_words(query)):
        return []
    catch_up(ledger.store)
    sql = f"SELECT e.position, -bm25(words) AS score {_MATCH} ORDER BY score DESC, e.position LIMIT ?"
    return [ScoredPosition(*row) for row in ledger.store.rows(sql, [_any_of(words), ledger.key, last, limit])]


def holding(ledger: Ledger, word: str, last: int) -> list[int]:
    """The positions of the messages that have a word from `query_words`, or another with its stem."""
    catch_up(ledger.store)
    rows = ledger.store.rows(f"SELECT e.position {_MATCH}", [f'"{word}"', ledger.key, last])
    return [position for (position,) in rows]


def lengths(ledger: Ledger, last: int) -> list[int]:
    """The size in bytes of each message's text, in order."""
    rows = ledger.store.rows(f"SELECT length({_TEXT}) {SPAN} ORDER BY e.position", [ledger.key, 1, last])
    return [size for (size,) in rows]


def texts(ledger: Ledger, first: int = 1, last: int = END) -> list[tuple[int, str]]:
    """Each message's position and searchable text, which is cheaper to read than its blocks."""
    rows = ledger.store.rows(f"SELECT e.position, m.text {SPAN} ORDER BY e.position", [ledger.key, first, last])
    return [(position, unpack_text(text)) for position, text in rows]


class WordQuery:
    """A ranked search's hits among texts that the store does not hold, by the index's own tokenizer."""

    def __init__(self, query: str) -> None:
        self._match, self._lock = _any_of(words := query_words(query)), threading.Lock()
        self._index = sqlite3.connect(":memory:", check_same_thread=False)
        self._index.execute(f"CREATE VIRTUAL TABLE words {_DEFINITION}")
        self._index.execute("CREATE VIRTUAL TABLE terms USING fts5vocab (words, row)")
        stems = self._ask(" ".join(words), "SELECT term FROM terms")
        self.roots = [_RESPELLED.sub("", stem) for (stem,) in stems]
        """Every word that matches begins with one of these, once its accents are gone."""

    def matches(self, text: str) -> bool:
        if not self.roots or (text.isascii() and not any(map(text.lower().__contains__, self.roots))):
            return False
        return bool(self._ask(text, "SELECT 1 FROM words WHERE words MATCH ?", self._match))

    def _ask(self, text: str, sql: str, *parameters: str) -> list[tuple[str]]:
        with self._lock:
            self._index.execute("INSERT INTO words VALUES (CAST(? AS TEXT))", [to_bytes(text)])
            try:
                return self._index.execute(sql, parameters).fetchall()
            finally:
                self._index.rollback()


def _any_of(words: list[str]) -> str:
    return " OR ".join(f'"{word}"' for word in words)


def query_words(query: str) -> list[str]:
    return list(dict.fromkeys(_WORD.findall(query.lower())))[:_MOST_WORDS]


def compile_pattern(pattern: str) -> "re2._Regexp":
    """A pattern over UTF-8 bytes. RE2 takes linear time, so no pattern can hang."""
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(b"(?m)" + to_bytes(pattern), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        cause = one_line(cause.replace("(?m)", "", 1), 120)
        raise BadInput(f"Bad regular expression ({cause}); the syntax is RE2's, without look-around.") from error


# Which messages hold a word, without the word index's scores, which rest on the whole store.

_MOST_POSTED_WORDS = 20_000


class Postings:
    """A session's newest messages with each word. Asked again later, it looks only at the messages since."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._known: dict[str, tuple[int, list[int]]] = {}
        self._keys: list[int] = []
        """Those of the session's messages, in order."""
        self._positions: dict[int, int] = {}
        self._key_range = (0, 0)

    def holding(self, ledger: Ledger, word: str, last: int) -> list[int]:
        """The positions, up to `last` and newest first, with the stem of one of `query_words`."""
        done, positions = self._known.get(word, (0, []))
        if done > last:
            done, positions = 0, []
        if done < last:
            self._read_keys(ledger, last)
            least, most = self._key_range
            keys = self._matches(ledger, word, min(self._keys[done:last], default=most) if done else least, most)
            found = (position for position in map(self._positions.get, keys) if position and done < position <= last)
            positions = [*islice(found, self._limit), *positions][: self._limit]
            if len(self._known) > _MOST_POSTED_WORDS:
                self._known.clear()
            self._known[word] = last, positions
        return positions

    def _read_keys(self, ledger: Ledger, last: int) -> None:
        sql = f"""SELECT e.message, e.position FROM events e INDEXED BY events_by_position
            WHERE {OWN} AND e.position BETWEEN ? AND ? ORDER BY e.position"""
        if len(self._keys) < last and (new := dict(ledger.store.rows(sql, [ledger.key, len(self._keys) + 1, last]))):
            catch_up(ledger.store)
            bounds = [*new, *(self._key_range if self._keys else ())]
            self._key_range = min(bounds), max(bounds)
            self._keys += new
            self._positions |= new

    def _matches(self, ledger: Ledger, word: str, least: int, most: int) -> Iterator[int]:
        """Keys, the highest first. Other sessions' messages may lie between this one's."""
        sql = "SELECT rowid FROM words WHERE words MATCH ? AND rowid BETWEEN ? AND ? ORDER BY rowid DESC LIMIT ?"
        while True:
            keys = [key for (key,) in ledger.store.rows(sql, [f'"{word}"', least, most, self._limit])]
            yield from keys
            if len(keys) < self._limit:
                return
            most = keys[-1] - 1
