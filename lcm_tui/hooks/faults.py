"""The hook's failures. They are files beside the store, since the store itself may be what failed."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lcm_tui.core.ids import digest
from lcm_tui.store import originals
from lcm_tui.store.ledger import Ledger

DEADLINE = 8
"""Seconds after which the hook gives up."""
_KEPT_SECONDS = 7 * 86_400
_KILLED = "It was stopped before it had finished."


class Fault(NamedTuple):
    time: float
    log: str
    """The path of the agent's log; empty if the agent named none."""
    cause: str
    is_told: bool = False

    @property
    def text(self) -> str:
        when = time.strftime("%b %d at %H:%M", time.localtime(self.time))
        of = f" of {Path(self.log).name}" if self.log else ""
        return f"The hook added no note after the compaction{of} on {when}. {self.cause}"


def expect(store: Path, log: str) -> None:
    """Written before the work begins, so that even a hook that is killed leaves a record."""
    record(store, Fault(time.time(), log, _KILLED))


def record(store: Path, fault: Fault) -> None:
    path = _path(store, fault.log)
    with suppress(OSError):
        path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps(fault), "ascii")
        draft.replace(path)


def clear(store: Path, log: str) -> None:
    with suppress(OSError):
        _path(store, log).unlink()


def recent(store: Path) -> list[Fault]:
    """For each log whose last hook failed in the past week, how. Newest first; older records are deleted."""
    faults, now = [], time.time()
    for path in _path(store, "").parent.glob("*"):
        with suppress(OSError, ValueError, TypeError):
            if now - path.stat().st_mtime > _KEPT_SECONDS:
                path.unlink()
            elif path.suffix == ".json":
                fault = Fault(*json.loads(path.read_bytes()))
                may_be_running = fault.cause == _KILLED and now - fault.time < DEADLINE + 2
                faults += [] if may_be_running else [fault]
    return sorted(faults, reverse=True)


def of_session(ledger: Ledger) -> list[Fault]:
    root = originals.root_of(ledger)
    logs = {path for path, id in originals.paths(ledger.store).items() if root and id == root.id}
    return [fault for fault in recent(ledger.store.path) if Path(fault.log) in logs]


def untold(store: Path) -> list[Fault]:
    """Gives each fault once."""
    faults = [fault for fault in recent(store) if not fault.is_told]
    for fault in faults:
        record(store, fault._replace(is_told=True))
    return faults


def _path(store: Path, log: str) -> Path:
    store = Path(os.path.realpath(store.expanduser()))
    return store.with_name(f"{store.name}-hooks") / f"{digest(log)[:16]}.json"
