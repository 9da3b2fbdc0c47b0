"""The results of reruns, kept beside their session."""

import json
from collections.abc import Iterator

from lcm_tui.core.ids import make_id
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger

RECORD = "rerun"


def put(ledger: Ledger, result: object) -> None:
    data = json.dumps(result)
    with ledger.store.transaction():
        ledger.store.execute("INSERT OR IGNORE INTO reruns VALUES (?, ?, ?)", [ledger.key, make_id("run", data), data])


def of(ledger: Ledger) -> list[object]:
    sql = "SELECT data FROM reruns WHERE session = ? ORDER BY rowid"
    return [json.loads(data) for (data,) in ledger.store.rows(sql, [ledger.key])]


def export_records(ledger: Ledger) -> Iterator[dict[str, object]]:
    return ({"type": RECORD, "result": result} for result in of(ledger))


def problems(store: Store) -> list[str]:
    faults = sum(id != make_id("run", data) for id, data in store.execute("SELECT id, data FROM reruns"))
    return [f"Some stored reruns have been changed ({faults:,})."] if faults else []
