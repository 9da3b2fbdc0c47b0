"""OpenCode's database. A session is read as the document that `opencode export` writes."""

import time
from collections import defaultdict
from collections.abc import Iterator

from lcm_tui.clients.sources.records import Record
from lcm_tui.clients.sources.rows import SETTLING_SECONDS, Database, Listed, dumped, seconds, stored_json
from lcm_tui.store.foreign import Snapshot

_TABLES = frozenset(["session", "message", "part"])
SETTLING = "settling"
"""Set in a session's `info` while its newest part is so new that another may be about to follow."""


def sessions(db: Snapshot) -> list[Listed]:
    sql = """SELECT s.id, count(*), max(s.time_updated, max(m.time_created)), title, directory
        FROM session s JOIN message m ON m.session_id = s.id WHERE parent_id IS NULL GROUP BY s.id"""
    return [
        Listed(str(id), size, seconds(modified), title_of(str(title or "")), str(folder or ""))
        for id, size, modified, title, folder in db.rows(sql)
    ]


def title_of(title: str) -> str:
    """Until a model has named it, a session is called by its time."""
    return "" if title.startswith(("New session - ", "Child session - ")) else title


def children(db: Snapshot, id: str) -> list[tuple[str, str]]:
    sql = """SELECT id, title FROM session s WHERE parent_id = ?
        AND EXISTS (SELECT 1 FROM message WHERE session_id = s.id) ORDER BY time_created, id"""
    return [(str(child), title_of(str(title or ""))) for child, title in db.rows(sql, id)]


def version(db: Snapshot, id: str) -> tuple[int, float] | None:
    sql = """SELECT count(*) - 1, max(time_updated) FROM (SELECT time_updated FROM session WHERE id = ?1
        UNION ALL SELECT time_updated FROM message WHERE session_id = ?1
        UNION ALL SELECT time_updated FROM part WHERE session_id = ?1)"""
    [(size, modified)] = db.rows(sql, id)
    return (size, seconds(modified)) if size >= 0 else None


def read(db: Snapshot, id: str) -> Iterator[bytes]:
    info: Record = {"id": id}
    for parent, folder, title in db.rows("SELECT parent_id, directory, title FROM session WHERE id = ?", id):
        info |= {"directory": folder, "title": title} | ({"parentID": parent} if parent else {})
    parts = defaultdict(list)
    for part, message, data in db.rows("SELECT id, message_id, data FROM part WHERE session_id = ? ORDER BY id", id):
        parts[message].append(stored_json(data) | {"id": part, "sessionID": id, "messageID": message})
    sql = "SELECT id, time_updated, data FROM message WHERE session_id = ? ORDER BY time_created, id"
    rows = [(message, updated, stored_json(data)) for message, updated, data in db.rows(sql, id)]
    if rows and rows[-1][2].get("role") == "user" and abs(time.time() - seconds(rows[-1][1])) < SETTLING_SECONDS:
        rows.pop()  # Its parts are written after it.
    [(newest,)] = db.rows("SELECT max(time_created) FROM part WHERE session_id = ?", id)
    info |= {SETTLING: True} if abs(time.time() - seconds(newest)) < SETTLING_SECONDS else {}
    messages = [{"info": data | {"id": key, "sessionID": id}, "parts": parts[key]} for key, _, data in rows]
    yield b'{\n"info":' + dumped(info) + b',\n"messages":[\n'
    yield b",\n".join(map(dumped, messages))
    yield b"\n]}\n"


DATABASE = Database(_TABLES.issubset, sessions, children, version, read)
