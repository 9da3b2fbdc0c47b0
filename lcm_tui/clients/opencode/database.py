"""OpenCode's database. A session is read as the document that `opencode export` writes."""

import time
from collections import defaultdict
from collections.abc import Iterator

from lcm_tui.clients.sources.records import SETTLING_SECONDS, Database, Record, SessionRow, dumped, seconds, stored_json
from lcm_tui.store.foreign import Snapshot

_TABLES = {"session": ("message", "part"), "session_v2": ("session_message",)}
"""By its table of sessions, each version's tables of messages. An upgraded database keeps stale copies in the old."""
SETTLING = "settling"
"""Set in a session's `info` while its newest part is so new that another may be about to follow."""


def _versions(tables: set[str]) -> list[str]:
    return [name for name, others in _TABLES.items() if tables.issuperset([name, *others])]


def _table_of(db: Snapshot, id: str) -> str:
    """The newest table of sessions that has this one, if any does."""
    holding = (name for name in _versions(db.tables())[::-1] if list(db.rows(f"SELECT 1 FROM {name} WHERE id = ?", id)))
    return next(holding, "")


def sessions(db: Snapshot) -> list[SessionRow]:
    found = {}
    for table in _versions(db.tables()):
        sql = f"""SELECT s.id, count(*), max(s.time_updated, max(m.time_created)), title, directory
            FROM {table} s JOIN {_TABLES[table][0]} m ON m.session_id = s.id WHERE parent_id IS NULL GROUP BY s.id"""
        for id, size, modified, title, folder in db.rows(sql):
            found[id] = SessionRow(str(id), size, seconds(modified), title_of(str(title or "")), str(folder or ""))
    return list(found.values())


def title_of(title: str) -> str:
    """Until a model has named it, a session is called by its time."""
    return "" if title.startswith(("New session - ", "Child session - ")) else title


def children(db: Snapshot, id: str) -> list[tuple[str, str]]:
    found: dict[str, str] = {}
    for table in _versions(db.tables()):
        sql = f"""SELECT id, title FROM {table} s WHERE parent_id = ?
            AND EXISTS (SELECT 1 FROM {_TABLES[table][0]} WHERE session_id = s.id) ORDER BY time_created, id"""
        found |= {str(child): title_of(str(title or "")) for child, title in db.rows(sql, id)}
    return list(found.items())


def version(db: Snapshot, id: str) -> tuple[int, float] | None:
    if not (table := _table_of(db, id)):
        return None
    rows = "".join(f" UNION ALL SELECT time_updated FROM {other} WHERE session_id = ?1" for other in _TABLES[table])
    sql = f"SELECT count(*) - 1, max(time_updated) FROM (SELECT time_updated FROM {table} WHERE id = ?1{rows})"
    [(size, modified)] = db.rows(sql, id)
    return size, seconds(modified)


def read(db: Snapshot, id: str) -> Iterator[bytes]:
    info: Record = {"id": id}
    table = _table_of(db, id)
    for parent, folder, title in db.rows(f"SELECT parent_id, directory, title FROM {table} WHERE id = ?", id):
        info |= {"directory": folder, "title": title} | ({"parentID": parent} if parent else {})
    if table == "session":
        messages = _old_messages(db, id)
        [(newest,)] = db.rows("SELECT max(time_created) FROM part WHERE session_id = ?", id)
        info |= {SETTLING: True} if _is_settling(newest) else {}
    else:
        rows = db.rows("SELECT id, type, data FROM session_message WHERE session_id = ? ORDER BY seq", id)
        messages = [stored_json(data) | {"id": key, "type": kind} for key, kind, data in rows]
    yield b'{\n"info":' + dumped(info) + b',\n"messages":[\n'
    yield b",\n".join(map(dumped, messages))
    yield b"\n]}\n"


def _old_messages(db: Snapshot, id: str) -> list[Record]:
    parts = defaultdict(list)
    for part, message, data in db.rows("SELECT id, message_id, data FROM part WHERE session_id = ? ORDER BY id", id):
        parts[message].append(stored_json(data) | {"id": part, "sessionID": id, "messageID": message})
    sql = "SELECT id, time_updated, data FROM message WHERE session_id = ? ORDER BY time_created, id"
    rows = [(message, updated, stored_json(data)) for message, updated, data in db.rows(sql, id)]
    if rows and rows[-1][2].get("role") == "user" and _is_settling(rows[-1][1]):
        rows.pop()  # Its parts are written after it.
    return [{"info": data | {"id": key, "sessionID": id}, "parts": parts[key]} for key, _, data in rows]


def _is_settling(written: object) -> bool:
    return abs(time.time() - seconds(written)) < SETTLING_SECONDS


DATABASE = Database(lambda tables: bool(_versions(tables)), sessions, children, version, read)
