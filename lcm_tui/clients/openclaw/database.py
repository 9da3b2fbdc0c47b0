"""The database that OpenClaw keeps for each agent. Its rows are the lines of a pi session, the larger ones packed."""

from collections.abc import Iterator

from lcm_tui.clients.sources.records import Database, SessionRow, seconds
from lcm_tui.store.foreign import Snapshot

_TABLES = frozenset(["session_windows", "transcript_events"])
_LARGEST_PACKED = 4 << 20
_DAMAGED = b"damaged"


def sessions(db: Snapshot) -> list[SessionRow]:
    sql = """SELECT w.session_id, count(*), coalesce(transcript_updated_at, updated_at), display_name
        FROM session_windows w JOIN transcript_events e ON e.session_id = w.session_id
        WHERE spawned_by IS NULL OR spawned_by NOT IN (SELECT session_key FROM session_windows)
        GROUP BY w.session_id HAVING count(*) > 1"""
    return [SessionRow(str(id), size, seconds(time), str(title or "")) for id, size, time, title in db.rows(sql)]


def children(db: Snapshot, id: str) -> list[tuple[str, str]]:
    """A sub-agent names its parent by a key, which passes to a new session at each reset."""
    sql = """SELECT c.session_id, c.display_name FROM session_windows p JOIN session_windows c
        ON c.spawned_by = p.session_key WHERE p.session_id = ? AND p.created_at = (
            SELECT coalesce(max(created_at) FILTER (WHERE created_at <= c.created_at), min(created_at))
            FROM session_windows WHERE session_key = p.session_key)
        AND (SELECT count(*) FROM transcript_events WHERE session_id = c.session_id) > 1 ORDER BY c.created_at"""
    return [(str(child), str(title or "")) for child, title in db.rows(sql, id)]


def version(db: Snapshot, id: str) -> tuple[int, float] | None:
    sql = """SELECT (SELECT count(*) FROM transcript_events WHERE session_id = ?1),
        coalesce(transcript_updated_at, updated_at) FROM session_windows WHERE session_id = ?1"""
    return next(((size, seconds(time)) for size, time in db.rows(sql, id)), None)


def read(db: Snapshot, id: str) -> Iterator[bytes]:
    packed = "event_zstd" if "event_zstd" in db.columns("transcript_events") else "NULL"
    sql = f"""SELECT CAST(event_json AS BLOB), CAST({packed} AS BLOB) FROM transcript_events
        WHERE session_id = ? ORDER BY seq"""
    for plain, data in db.rows(sql, id):
        yield (plain or _unpacked(data or b"")).replace(b"\n", b" ") + b"\n"


def _unpacked(data: bytes) -> bytes:
    import zstandard

    try:
        return zstandard.ZstdDecompressor().stream_reader(data).read(_LARGEST_PACKED) or _DAMAGED
    except zstandard.ZstdError:
        return _DAMAGED


DATABASE = Database(_TABLES.issubset, sessions, children, version, read)
