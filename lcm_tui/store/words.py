"""The word index over `messages`, which holds them up to some key.

Indexing each message in its own commit would cost more than all the rest of an append. So it is done in batches,
and whoever reads the index calls `catch_up` first.
"""

from lcm_tui.store.database import Store

BATCH = 512
_NEWEST = "(SELECT coalesce(max(id), 0) FROM words_docsize)"
_TEXTS = "key, CAST(text AS TEXT) FROM messages"


def catch_up(store: Store) -> None:
    if store.value(f"SELECT max(key) > {_NEWEST} FROM messages"):
        with store.transaction():
            store.execute(f"INSERT INTO words (rowid, text) SELECT {_TEXTS} WHERE key > ?", [_newest(store)])


def remove(store: Store, condition: str) -> None:
    """Take out the messages that meet an SQL condition, while they still exist, and leave none of their words."""
    sql = f"INSERT INTO words (words, rowid, text) SELECT 'delete', {_TEXTS} WHERE key <= ? AND {condition}"
    store.execute(sql, [_newest(store)])
    # A deletion is itself a record of the words, until all segments are merged.
    store.execute("INSERT INTO words (words) VALUES ('optimize')")


def is_intact(store: Store) -> bool:
    """Whether an index built afresh has the same words and lengths. Call it inside a snapshot."""
    store.execute("CREATE VIRTUAL TABLE temp.fresh USING fts5 (text, content = '', tokenize = 'porter unicode61')")
    store.execute("CREATE VIRTUAL TABLE temp.fresh_terms USING fts5vocab (temp, fresh, row)")
    store.execute("CREATE VIRTUAL TABLE temp.stored_terms USING fts5vocab (main, words, row)")
    store.execute(f"INSERT INTO temp.fresh (rowid, text) SELECT {_TEXTS} WHERE key <= ?", [_newest(store)])
    terms = "SELECT CAST(term AS BLOB), doc, cnt FROM"
    pairs = [(f"{terms} fresh_terms", f"{terms} stored_terms")]
    pairs += [("SELECT * FROM fresh_docsize", "SELECT * FROM words_docsize")]
    return not any(
        store.value(f"SELECT EXISTS ({one} EXCEPT {other}) OR EXISTS ({other} EXCEPT {one})") for one, other in pairs
    )


def _newest(store: Store) -> int:
    return int(store.value(f"SELECT {_NEWEST}"))
