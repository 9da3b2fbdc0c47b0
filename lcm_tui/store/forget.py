"""The only code that deletes history. What it deletes is in none of the store's files afterwards."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from lcm_tui.core.errors import StoreError
from lcm_tui.core.events import SessionInfo
from lcm_tui.store import catalog, corrections, database, files, maps, reports, requests, search
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger
from lcm_tui.store.packing import to_json
from lcm_tui.store.processes import driving

_CHOSEN = "(SELECT key FROM sessions WHERE id IN (SELECT value FROM json_each(?1)))"
_UNUSED_MESSAGE = "key NOT IN (SELECT message FROM events WHERE message IS NOT NULL)"


@dataclass(frozen=True, slots=True)
class Forgetting:
    sessions: list[SessionInfo]
    """Those that go: the ones named, their sub-agents and branches, and on request what was derived from them."""
    kept_for: list[SessionInfo]
    """Those that stay and hold some of the same content, which therefore stays too."""


def older_than(store: Store, time: float) -> list[Ledger]:
    """The sessions that were neither added nor changed since `time`, nor had a part of them changed."""
    everything = catalog.sessions(store)
    parents = {info.id: info.parent for info in everything if info.is_part}
    recent = {info.id for info in everything if max(info.created, info.updated) >= time}
    for id in list(recent):
        while (parent := parents.get(id)) and parent not in recent:
            recent.add(id := parent)
    known = {info.id for info in everything}
    return [catalog.find(store, i.id) for i in everything if i.id not in recent and parents.get(i.id) not in known]


def plan(store: Store, ledgers: Iterable[Ledger], *, with_derived: bool = False) -> Forgetting:
    """What `forget` would do. Derived are forks, replays, and imports of a longer or shorter copy of the same file."""
    everything = {info.id: info for info in catalog.sessions(store)}
    followers = defaultdict(list)
    for info in everything.values():
        if info.is_part or with_derived:
            followers[info.parent].append(info.id)
    going: dict[str, SessionInfo] = {}
    waiting = [catalog.info(ledger).id for ledger in ledgers][::-1]
    while waiting:
        if (id := waiting.pop()) not in going:
            going[id] = info = everything[id]
            waiting += followers[id]
            if with_derived and _is_import(info):
                waiting += [
                    other
                    for other, shared in _sharers(store, [id]).items()
                    if other in everything
                    and _is_import(everything[other])
                    and shared == min(info.messages, everything[other].messages)
                ]
                waiting += filter(everything.__contains__, _other_readings(store, id))
    # A fork holds its source's settings even with no message, and a branch stays in the file that its parent keeps.
    holders = {*_sharers(store, going), *(info.parent for info in going.values() if info.relation == "branch")}
    kept_for = [info for id, info in everything.items() if id not in going and (id in holders or info.parent in going)]
    return Forgetting(list(going.values()), kept_for)


def forget(store: Store, ledgers: Iterable[Ledger], *, with_derived: bool = False) -> Forgetting:
    """Raises Busy, with nothing deleted, if another process drives one of the sessions."""
    with store.transaction():
        forgetting = plan(store, ledgers, with_derived=with_derived)
        for info in forgetting.sessions:
            with driving(catalog.find(store, info.id)):
                _hand_on_lineage(store, info)
            for path in store.lock_folder.glob(f"{info.id}*"):
                path.unlink(missing_ok=True)
        # An unfinished import could hold the same content, and can be begun again.
        _delete(store, [*(info.id for info in forgetting.sessions), *catalog.unfinished(store)])
    _scrub(store)
    return forgetting


def _is_import(info: SessionInfo) -> bool:
    return info.session_kind.is_imported and not info.is_part


def _other_readings(store: Store, id: str) -> list[str]:
    """The imports of the same file that another release made."""
    sql = """SELECT s.id FROM sessions own JOIN imports a ON a.session = own.key
        JOIN imports b USING (fingerprint, path) JOIN sessions s ON s.key = b.session
        WHERE own.id = ? AND a.reading != b.reading"""
    return [other for (other,) in store.rows(sql, [id])]


def _sharers(store: Store, ids: Iterable[str]) -> dict[str, int]:
    """The other sessions that hold any of these sessions' messages, and how many."""
    sql = f"""SELECT s.id, count(*) FROM events e JOIN sessions s ON s.key = e.session
        WHERE e.message IN (SELECT message FROM events WHERE session IN {_CHOSEN} AND message IS NOT NULL)
        AND e.message IS NOT NULL AND e.session NOT IN {_CHOSEN} GROUP BY s.id"""
    return dict(store.rows(sql, [to_json(list(ids))]))


def _hand_on_lineage(store: Store, info: SessionInfo) -> None:
    """A fork of a forgotten fork still derives from the original, and must be found from there."""
    if info.parent and not info.is_part:
        sql = """UPDATE sessions SET (parent, parent_step) =
            (SELECT parent, min(parent_step, sessions.parent_step) FROM sessions old WHERE old.id = ?1)
            WHERE parent = ?1"""
        store.execute(sql, [info.id])


def _delete(store: Store, ids: list[str]) -> None:
    for table in _tables_with(store, "session"):
        store.execute(f"DELETE FROM {table} WHERE session IN {_CHOSEN}", [to_json(ids)])
    store.execute(f"DELETE FROM placements WHERE root IN {_CHOSEN}", [to_json(ids)])
    store.execute(f"DELETE FROM sessions WHERE key IN {_CHOSEN}", [to_json(ids)])
    search.remove(store, _UNUSED_MESSAGE)
    store.execute(f"DELETE FROM messages WHERE {_UNUSED_MESSAGE}")
    for table in set(_tables_with(store, "message")) - {"events"}:
        store.execute(f"DELETE FROM {table} WHERE message NOT IN (SELECT key FROM messages)")
    store.execute("DELETE FROM layouts WHERE key NOT IN (SELECT layout FROM events)")
    store.execute("DELETE FROM summaries WHERE id NOT IN (SELECT summary FROM session_summaries)")
    store.execute("DELETE FROM summary_children WHERE parent NOT IN (SELECT id FROM summaries)")
    files.forget_unused(store)
    maps.forget_unused(store)
    requests.forget_unused(store)
    corrections.forget_undone(store)
    reports.clear(store)


def _tables_with(store: Store, column: str) -> list[str]:
    sql = "SELECT t.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table' AND c.name = ?"
    return [name for (name,) in store.rows(sql, [column])]


def _scrub(store: Store) -> None:
    """Rewrite the file without its free pages, then empty the write-ahead log."""
    (store.lock_folder / database.SET_ASIDE).unlink(missing_ok=True)
    try:
        store.execute("VACUUM")
        if store.value("PRAGMA wal_checkpoint(TRUNCATE)"):
            raise StoreError(f"Another program is reading {store.path}; close it.")
    except StoreError as error:
        raise StoreError(
            f"The sessions are deleted, but traces may stay in the file until the next `forget`. {error}"
        ) from error
