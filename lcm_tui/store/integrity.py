"""The checks of `verify` that concern the file and its tables rather than one session's history."""

from collections.abc import Callable, Iterable, Iterator

from lcm_tui.core.errors import StoreError
from lcm_tui.core.progress import Progress
from lcm_tui.store import files, maps, originals, requests, reruns, search
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger

_DANGLING = {
    "events belong to no session": "events WHERE session NOT IN (SELECT key FROM sessions)",
    "sessions have no events": "sessions s WHERE NOT EXISTS (SELECT 1 FROM events WHERE session = s.key)",
    "messages belong to no session": "messages WHERE key NOT IN (SELECT message FROM events WHERE message)",
    "messages are at another position than their own": """events e JOIN messages m ON m.key = e.message
        WHERE m.position != e.position""",
    "dismissed corrections belong to no session": "dismissed WHERE session NOT IN (SELECT key FROM sessions)",
    "fixes are damaged": "fixes WHERE typeof(time) != 'real' OR line || signatures GLOB '*[^0-9a-f ]*'",
    "summaries are missing": "session_summaries WHERE summary NOT IN (SELECT id FROM summaries)",
}


def file_problems(store: Store) -> list[str]:
    """Damage to SQLite's own structures, after which no other check can be trusted."""
    found = [line for (report,) in store.rows("PRAGMA integrity_check(5)") for line in report.splitlines()]
    return [f"The store's file is damaged: {line}" for line in found if line != "ok" and not line.startswith("***")]


def table_problems(store: Store, progress: Progress) -> list[str]:
    counts = {fault: store.value(f"SELECT count(*) FROM {rows}") for fault, rows in _DANGLING.items()}
    problems = [f"Some {fault} ({count:,})." for fault, count in counts.items() if count]
    checks: list[Callable[[Store], Iterable[str]]] = [
        requests.problems,
        _original_problems,
        files.problems,
        maps.problems,
        reruns.problems,
    ]
    for done, check in enumerate(checks, 1):
        problems += check(store)
        progress(done, 2 * len(checks))
    if not search.is_intact(store, lambda done, total: progress(total + done, 2 * total)):
        problems.append("The word index does not match the messages.")
    return problems


def _original_problems(store: Store) -> Iterator[str]:
    """Each chunk carries a checksum, and together they must have the file's size."""
    for key, id in store.rows("SELECT key, id FROM sessions JOIN imports ON session = key"):
        ledger = Ledger(store, key, id)
        try:
            is_whole = sum(map(len, originals.chunks(ledger))) == originals.size(ledger) > 0
        except StoreError:
            is_whole = False
        if not is_whole:
            yield f"The file that session {id} was imported from is stored incomplete or damaged."
