"""The state of each map's items, written as they finish so that a killed map loses none."""

import json
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypedDict

from msgspec import Struct

from lcm_tui.core.messages import Usage
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import END, Ledger
from lcm_tui.store.packing import to_json
from lcm_tui.store.processes import is_held

RECORD = "map"
_PAGE = 200
_COUNTS = "complete, done, failed, reused, calls, prompt, output, cache_read, cache_write"
_KEY = "(SELECT key FROM maps WHERE id = ?)"
_REFERRED_TO = """SELECT json_extract(data, '$.id') FROM events INDEXED BY marks
    WHERE kind NOT IN ('message', 'call') AND kind = 'map'"""


class ItemResult(NamedTuple):
    number: int
    """The item's place in the input, from 0."""
    fingerprint: str
    ok: bool
    value: object
    """The output, or the error's text."""


class MapTotals(Struct, frozen=True):
    complete: bool = False
    """Whether it ran to its end and the output was written."""
    done: int = 0
    failed: int = 0
    reused: int = 0
    """The part of `done` that an earlier run had finished."""
    calls: int = 0
    usage: Usage = Usage(0)


def new_id() -> str:
    return f"map_{secrets.token_hex(8)}"


def create(store: Store, id: str, recipe: str) -> None:
    """`recipe` is the hash of all that decides an item's result, but for the item."""
    store.execute("INSERT OR IGNORE INTO maps (id, recipe) VALUES (?, ?)", [id, recipe])


def newest(store: Store, recipe: str) -> str | None:
    id: str | None = store.value("SELECT id FROM maps WHERE recipe = ? ORDER BY key DESC LIMIT 1", [recipe])
    return id


def successes(store: Store, id: str) -> dict[str, int]:
    """The number of each item that succeeded, by its fingerprint."""
    return dict(store.rows(f"SELECT fingerprint, number FROM map_items WHERE map = {_KEY} AND ok", [id]))


def reuse(store: Store, id: str, earlier: str, numbers: dict[int, int]) -> None:
    """Copy results from an earlier run. `numbers` gives each item's number there by its number here."""
    sql = f"""INSERT INTO map_items SELECT {_KEY}, pair.key, fingerprint, ok, result
        FROM json_each(?) pair CROSS JOIN map_items ON map = {_KEY} AND number = pair.value"""
    with store.transaction():
        count = store.execute(sql, [id, to_json(numbers), earlier]).rowcount
        store.execute("UPDATE maps SET done = done + ?, reused = reused + ? WHERE id = ?", [count, count, id])


def save(store: Store, id: str, results: Sequence[ItemResult], spent: Sequence[Usage] = ()) -> None:
    """Add finished items, and the usage of each model call since the last save."""
    done = sum(result.ok for result in results)
    used = [sum(column) for column in zip(Usage(0).counts, *(usage.counts for usage in spent), strict=True)]
    sql = """UPDATE maps SET done = done + ?, failed = failed + ?, calls = calls + ?, prompt = prompt + ?,
        output = output + ?, cache_read = cache_read + ?, cache_write = cache_write + ? WHERE id = ?"""
    with store.transaction():
        _put_items(store, id, results)
        store.execute(sql, [done, len(results) - done, len(spent), *used, id])


def _put_items(store: Store, id: str, results: Sequence[ItemResult]) -> None:
    sql = f"INSERT OR IGNORE INTO map_items VALUES ({_KEY}, ?, ?, ?, ?)"
    for number, fingerprint, ok, value in results:
        store.execute(sql, [id, number, fingerprint, ok, to_json(value)])


def mark_complete(store: Store, id: str) -> None:
    store.execute("UPDATE maps SET complete = 1 WHERE id = ?", [id])


def tally(store: Store, id: str) -> MapTotals:
    for complete, done, failed, reused, calls, *used in store.rows(f"SELECT {_COUNTS} FROM maps WHERE id = ?", [id]):
        return MapTotals(bool(complete), done, failed, reused, calls, Usage(*used))
    return MapTotals()


def failures(store: Store, id: str, limit: int = END) -> list[tuple[int, str]]:
    """Each failed item's number and error."""
    sql = f"SELECT number, result FROM map_items INDEXED BY map_failures WHERE map = {_KEY} AND NOT ok"
    return [(number, json.loads(text)) for number, text in store.rows(f"{sql} ORDER BY number LIMIT ?", [id, limit])]


def pages(store: Store, id: str) -> Iterator[list[ItemResult]]:
    """The finished items in input order."""
    sql = f"SELECT number, fingerprint, ok, result FROM map_items WHERE map = {_KEY} AND number > ? ORDER BY number"
    last = -1
    while rows := store.rows(f"{sql} LIMIT {_PAGE}", [id, last]):
        yield [ItemResult(number, fingerprint, bool(ok), json.loads(text)) for number, fingerprint, ok, text in rows]
        last = rows[-1][0]


@contextmanager
def running(store: Store, id: str) -> Iterator[None]:
    """Tell watchers that the map is under way. The operating system frees the lock of a process that dies."""
    from filelock import FileLock

    path = store.lock_path(id)
    try:
        with FileLock(path, mode=0o600, thread_local=False):
            yield
    finally:
        path.unlink(missing_ok=True)


def is_running(store: Store, id: str) -> bool:
    return is_held(store.lock_folder / id)


def forget_unused(store: Store) -> None:
    store.execute(f"DELETE FROM maps WHERE id NOT IN ({_REFERRED_TO})")
    store.execute("DELETE FROM map_items WHERE map NOT IN (SELECT key FROM maps)")


def problems(store: Store) -> list[str]:
    missing = store.rows(f"{_REFERRED_TO} EXCEPT SELECT id FROM maps")
    sql = """SELECT id FROM maps WHERE (done, done + failed) !=
        (SELECT coalesce(sum(ok), 0), count(*) FROM map_items WHERE map = maps.key)"""
    return [f"The items of {id} are missing, or disagree with its counts." for (id,) in missing + store.rows(sql)]


class MapRecord(TypedDict, total=False):
    """In an export: a map's recipe and counts, or a page of its items."""

    type: str
    id: str
    recipe: str
    counts: list[int]
    items: list[ItemResult]


def export_records(ledger: Ledger) -> Iterator[MapRecord]:
    """A record for each map, then one for each page of its items."""
    for event in ledger.find_events("map"):
        id = event.data["id"]
        for recipe, *counts in ledger.store.rows(f"SELECT recipe, {_COUNTS} FROM maps WHERE id = ?", [id]):
            yield {"type": RECORD, "id": id, "recipe": recipe, "counts": counts}
        for page in pages(ledger.store, id):
            yield {"type": RECORD, "id": id, "items": page}


def restore_record(store: Store, record: MapRecord) -> None:
    if "items" in record:
        _put_items(store, record["id"], [ItemResult(*item) for item in record["items"]])
    else:
        sql = f"INSERT OR IGNORE INTO maps (id, recipe, {_COUNTS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        store.execute(sql, [record["id"], record["recipe"], *map(int, record["counts"])])
