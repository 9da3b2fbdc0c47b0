"""Embeddings of messages. Like the messages, they are shared by forks and replays."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lcm_tui.core.messages import Origin
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import OWN, Ledger
from lcm_tui.store.packing import to_json, unpack_text

_BETWEEN = f"{OWN} AND e.position BETWEEN ? AND ?"
_LACKS_VECTORS = "NOT EXISTS (SELECT 1 FROM vectors WHERE message = {key} AND model = ?)"


class Pending(NamedTuple):
    key: int
    id: str
    origin: Origin
    text: str


def is_wanted(ledger: Ledger) -> bool:
    return ledger.store.value("SELECT 1 FROM hybrid_sessions WHERE session = ?", [ledger.key]) is not None


def want(ledger: Ledger) -> None:
    if not is_wanted(ledger):
        ledger.store.execute(
            "INSERT OR IGNORE INTO hybrid_sessions SELECT key FROM sessions WHERE key = ?", [ledger.key]
        )


def pending_keys(ledger: Ledger, model: str, last: int) -> list[int]:
    """The messages that have no vectors yet, oldest first."""
    sql = f"""SELECT e.message FROM events e INDEXED BY events_by_position
        WHERE {_BETWEEN} AND {_LACKS_VECTORS.format(key="e.message")} ORDER BY e.position"""
    return [key for (key,) in ledger.store.rows(sql, [ledger.key, 1, last, model])]


def still_pending(store: Store, model: str, keys: Sequence[int]) -> list[Pending]:
    sql = f"""SELECT key, id, origin, text FROM messages m
        WHERE key IN (SELECT value FROM json_each(?)) AND {_LACKS_VECTORS.format(key="m.key")}"""
    return [
        Pending(key, id, origin, unpack_text(text)) for key, id, origin, text in store.rows(sql, [to_json(keys), model])
    ]


def put(store: Store, model: str, made: Iterable[tuple[Pending, bytes]]) -> None:
    """The id is checked too, so that a message forgotten in the meantime leaves nothing behind."""
    sql = "INSERT OR IGNORE INTO vectors SELECT key, ?, ? FROM messages WHERE key = ? AND id = ?"
    with store.transaction():
        for message, data in made:
            store.execute(sql, [model, data, message.key, message.id])


def between(ledger: Ledger, model: str, first: int, last: int) -> list[tuple[int, bytes]]:
    """By position. A message without text has no vectors."""
    sql = f"""SELECT e.position, v.data FROM events e INDEXED BY events_by_position
        JOIN vectors v ON v.message = e.message AND v.model = ?
        WHERE {_BETWEEN} AND length(v.data) ORDER BY e.position"""
    return ledger.store.rows(sql, [model, ledger.key, first, last])
