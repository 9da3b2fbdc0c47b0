"""Which messages hold a word, without the word index's scores, which rest on the whole store."""

from functools import lru_cache

from lcm_tui.store.ledger import WORDS_JOIN, Ledger
from lcm_tui.store.words import catch_up

_OWN = "e.session = ? AND e.message IS NOT NULL"


def newest_holding(ledger: Ledger, word: str, last: int, limit: int) -> list[int]:
    """The positions, up to `last`, of the most recently stored messages with the stem of one of `query_words`."""
    catch_up(ledger.store)
    sql = f"""SELECT e.position FROM {WORDS_JOIN}
        WHERE words MATCH ? AND words.rowid <= ? AND {_OWN} AND +e.position <= ? ORDER BY words.rowid DESC LIMIT ?"""
    rows = ledger.store.rows(sql, [f'"{word}"', _newest_key(ledger, last), ledger.key, last, limit])
    return [position for (position,) in rows]


@lru_cache(maxsize=4)
def _newest_key(ledger: Ledger, last: int) -> int:
    """Lets the index skip what a replay has not reached."""
    sql = f"SELECT max(e.message) FROM events e INDEXED BY events_by_position WHERE {_OWN} AND e.position <= ?"
    return ledger.store.value(sql, [ledger.key, last]) or 0
