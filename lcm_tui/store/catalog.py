"""The list of sessions."""

import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Unpack

from lcm_tui.core.errors import BadInput, NotFound
from lcm_tui.core.events import Lineage, SessionInfo
from lcm_tui.core.ids import digest
from lcm_tui.core.session_kind import SessionKind
from lcm_tui.core.strings import one_line, sendable
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger

_INFO = """SELECT s.id, title, truth, created, folder, parent, relation, parent_step, e.position, e.step, e.time / 1e3,
    coalesce((SELECT time / 1e3 FROM events INDEXED BY events_by_position
        WHERE session = s.key AND position = e.position AND message IS NOT NULL), 0)
    FROM sessions s CROSS JOIN events e
    ON e.session = s.key AND e.step = (SELECT max(step) FROM events WHERE session = s.key)"""
_UNFINISHED = """(SELECT session FROM imports WHERE is_unfinished
    UNION SELECT session FROM placements WHERE root IN (SELECT session FROM imports WHERE is_unfinished))"""


def new_info(title: str, session_kind: SessionKind, **lineage: Unpack[Lineage]) -> SessionInfo:
    return SessionInfo(secrets.token_hex(6), title, session_kind, time.time(), **lineage)


def create(store: Store, info: SessionInfo) -> Ledger:
    """Add a session with no events. The caller adds the first in the same transaction."""
    row = [info.id, _clean(info.title), info.session_kind, info.created, sendable(info.folder)]
    sql = "INSERT INTO sessions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)"
    key = store.execute(sql, [*row, info.parent, info.relation, info.parent_step]).lastrowid
    return Ledger(store, key or 0, info.id)


def branch(source: Ledger, step: int, info: SessionInfo) -> Ledger:
    """A new session whose ledger begins as the source's first `step` steps. It shares what they refer to."""
    store = source.store
    with store.transaction():
        ledger = create(store, replace(info, parent=source.id, parent_step=step))
        keys = [ledger.key, source.key, step]
        columns = "step, kind, time, position, layout, base, surplus, unseen, counted, scale, data, message"
        store.execute(f"INSERT INTO events SELECT ?, {columns} FROM events WHERE session = ? AND step <= ?", keys)
        owned = "SELECT ?, summary, step, tokens, source_tokens FROM session_summaries WHERE session = ? AND step <= ?"
        store.execute(f"INSERT INTO session_summaries {owned}", keys)
    return ledger


def drop_if_unused(fork: Ledger) -> None:
    """Delete a fork that has no step of its own and no child. All that it refers to is its source's too."""
    store = fork.store
    with store.transaction():
        if info(fork).is_unused_fork and not children(fork):
            for table in ("events", "session_summaries", "hybrid_sessions"):
                store.execute(f"DELETE FROM {table} WHERE session = ?", [fork.key])
            store.execute("DELETE FROM sessions WHERE key = ?", [fork.key])


def find(store: Store, prefix: str) -> Ledger:
    """The session whose id starts with `prefix`."""
    sql = "SELECT key, id FROM sessions WHERE id >= ? AND id < ? || '~' LIMIT 2"
    rows = store.rows(sql, [sendable(prefix)] * 2) if prefix else []
    if not rows:
        raise NotFound(f"No session starts with {one_line(prefix, 60)!r}; `lcm-tui sessions` lists them.")
    if len(rows) > 1:
        raise BadInput(f"More than one session starts with {prefix!r}; give more of its id.")
    return Ledger(store, *rows[0])


def sessions(store: Store) -> list[SessionInfo]:
    """Newest first."""
    everything = map(_info, store.rows(f"{_INFO} WHERE s.key NOT IN {_UNFINISHED} ORDER BY s.key DESC"))
    return sorted(everything, key=lambda info: info.last_active, reverse=True)


def unfinished(store: Store) -> list[str]:
    """The ids of the sessions that are left out of the list, since their import is under way or was cut short."""
    return [id for (id,) in store.rows(f"SELECT id FROM sessions WHERE key IN {_UNFINISHED}")]


def children(ledger: Ledger) -> list[SessionInfo]:
    sql = f"{_INFO} WHERE parent = ? AND s.key NOT IN {_UNFINISHED} ORDER BY parent_step, s.key"
    return [_info(row) for row in ledger.store.rows(sql, [ledger.id])]


def branches(ledger: Ledger) -> list[Ledger]:
    """The sessions in which another agent went on after going back to a turn of this one."""
    return [find(ledger.store, child.id) for child in children(ledger) if child.relation == "branch"]


def trunk(ledger: Ledger) -> Ledger:
    """The session from which this one branched, through any number of branches; else itself."""
    with suppress(NotFound):  # A branch can be exported without its parent.
        while (own := info(ledger)).relation == "branch" and own.parent:
            ledger = find(ledger.store, own.parent)
    return ledger


def info(ledger: Ledger) -> SessionInfo:
    rows = ledger.store.rows(f"{_INFO} WHERE s.key = ?", [ledger.key])
    if not rows:
        raise NotFound(f"Session {ledger.id} no longer exists.")
    return _info(rows[0])


def rename(ledger: Ledger, title: str, *, only_if_untitled: bool = False) -> None:
    condition = " AND title = ''" if only_if_untitled else ""
    ledger.store.execute(f"UPDATE sessions SET title = ? WHERE key = ?{condition}", [_clean(title), ledger.key])


def _info(row: Sequence[Any]) -> SessionInfo:
    id, title, session_kind, *rest = row
    return SessionInfo(id, title, SessionKind(session_kind), *rest)


def _clean(title: str) -> str:
    return sendable(one_line(title, 100))


# Finds the sessions that a proxy's client may be carrying on.

_CLIENTS = """SELECT s.id FROM sessions s CROSS JOIN events e INDEXED BY marks ON e.session = s.key
    WHERE truth = ? AND kind NOT IN ('message', 'call') AND kind = 'client' AND json_extract(data, ?) = ?
    GROUP BY s.key ORDER BY (SELECT time FROM events WHERE session = s.key ORDER BY step DESC LIMIT 1) DESC LIMIT ?"""


def conversation_key(id: str) -> str:
    """What is stored in place of the id that a client gives its session, in its headers and in its log's name."""
    return digest(id)[:16] if id else ""


def named(store: Store, session_kind: SessionKind, conversation: str, most: int) -> list[str]:
    """The ids of the sessions that a client's headers called so, those used last first."""
    return [id for (id,) in store.rows(_CLIENTS, [session_kind, "$.conversation", conversation, most])]


def opening_with(store: Store, session_kind: SessionKind, mark: str, most: int) -> list[str]:
    return [id for (id,) in store.rows(_CLIENTS, [session_kind, "$.opening", mark, most])]
