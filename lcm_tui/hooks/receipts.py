"""What became of each of the last compactions. They are files beside the store, since the store may be what failed."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from lcm_tui.store.ledger import Ledger

DEADLINE = 8
"""Seconds after which the hook gives up."""
STOPPED = "It was stopped before it had finished."
AWAITED = "The summary has not come back. If the client did compact, the prepared text was added as it was."
_UNDER_WAY = {STOPPED: DEADLINE + 2, AWAITED: 600}
"""For how many seconds each may be no fault."""
_MOST_KEPT = 100
_NEWS_SECONDS = 7 * 86_400


class Receipt(NamedTuple):
    """It holds none of the session's text."""

    time: float
    client: str
    log: str = ""
    session: str = ""
    added: str = ""
    """In words."""
    chars: int = 0
    error: str = ""
    is_told: bool = False

    @property
    def is_fault(self) -> bool:
        return bool(self.error) and time.time() - self.time >= _UNDER_WAY.get(self.error, 0)

    @property
    def text(self) -> str:
        when = time.strftime("%b %d at %H:%M", time.localtime(self.time))
        of = f" of {Path(self.log).name}" if self.log else ""
        return f"lcm-tui failed at the compaction{of} on {when}. {self.error}"


def record(store: Path, receipt: Receipt) -> None:
    """In place of the one with the same time."""
    path = _path(store, receipt)
    with suppress(OSError):
        path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        if not path.exists():
            for old in sorted(path.parent.iterdir(), key=os.path.getmtime)[:-_MOST_KEPT]:
                old.unlink()
    with suppress(OSError):
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps(receipt._asdict()), "ascii")
        draft.replace(path)


def withdraw(store: Path, receipt: Receipt) -> None:
    with suppress(OSError):
        _path(store, receipt).unlink()


def recent(store: Path) -> list[Receipt]:
    """Newest first."""
    receipts = []
    for path in _folder(store).glob("*.json"):
        with suppress(OSError, ValueError, TypeError):
            receipts.append(Receipt(**json.loads(path.read_bytes())))
    return sorted(receipts, reverse=True)


def _faults(store: Path) -> list[Receipt]:
    """Of the logs whose last compaction failed in the past week."""
    last = {receipt.log: receipt for receipt in reversed(recent(store))}
    return sorted((r for r in last.values() if r.is_fault and time.time() - r.time < _NEWS_SECONDS), reverse=True)


def of_session(ledger: "Ledger") -> list[Receipt]:
    from lcm_tui.store import originals

    root = originals.root_of(ledger)
    log = originals.sources(ledger.store).get(root.id) if root else None
    return [fault for fault in _faults(ledger.store.path) if Path(os.path.realpath(fault.log)) == log]


def untold(store: Path) -> list[Receipt]:
    """Gives each fault once."""
    faults = [fault for fault in _faults(store) if not fault.is_told]
    for fault in faults:
        record(store, fault._replace(is_told=True))
    return faults


def _folder(store: Path) -> Path:
    store = Path(os.path.realpath(store.expanduser()))
    return store.with_name(f"{store.name}-hooks")


def _path(store: Path, receipt: Receipt) -> Path:
    return _folder(store) / f"{receipt.time:.6f}.json"
