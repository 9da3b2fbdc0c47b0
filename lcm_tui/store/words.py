"""The word index over `messages`. It keeps no text of its own, so removing a message needs the text it was given."""

from collections.abc import Iterator

from lcm_tui.core.text import sendable
from lcm_tui.store.database import Store

_PAGE = 1000


def add(store: Store, key: int, text: str) -> None:
    store.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", [key, _indexed(text)])


def remove(store: Store, condition: str) -> None:
    """Take out the messages that meet an SQL condition, and leave none of their words behind."""
    for row in _texts(store, condition):
        store.execute("INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)", row)
    # A deletion is itself a record of the words, until all segments are merged.
    store.execute("INSERT INTO words (words) VALUES ('optimize')")


def is_intact(store: Store) -> bool:
    """Whether an index built afresh has the same words in the same messages. Call it inside a snapshot."""
    store.execute("CREATE VIRTUAL TABLE temp.fresh USING fts5 (text, content = '', tokenize = 'porter unicode61')")
    store.execute("CREATE VIRTUAL TABLE temp.fresh_terms USING fts5vocab (temp, fresh, row)")
    store.execute("CREATE VIRTUAL TABLE temp.stored_terms USING fts5vocab (main, words, row)")
    for row in _texts(store, "1"):
        store.execute("INSERT INTO temp.fresh (rowid, text) VALUES (?, ?)", row)
    terms = "SELECT CAST(term AS BLOB), doc, cnt FROM"
    pairs = [(f"{terms} fresh_terms", f"{terms} stored_terms")]
    pairs += [("SELECT * FROM fresh_docsize", "SELECT * FROM words_docsize")]
    return not any(
        store.value(f"SELECT EXISTS ({one} EXCEPT {other}) OR EXISTS ({other} EXCEPT {one})") for one, other in pairs
    )


def _texts(store: Store, condition: str) -> Iterator[tuple[int, str]]:
    sql = f"SELECT key, CAST(text AS BLOB) FROM messages WHERE key > ? AND {condition} ORDER BY key LIMIT {_PAGE}"
    key = 0
    while rows := store.rows(sql, [key]):
        for key, data in rows:
            yield key, _indexed(data.decode("utf-8", "surrogatepass"))


def _indexed(text: str) -> str:
    return sendable(text).replace("\0", " ")
