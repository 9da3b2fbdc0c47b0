"""Finds the other rollouts that one refers to: its sub-agents', and those that hold the history before it."""

import os
import re
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from lcm_tui.clients.sources.opening import opened
from lcm_tui.clients.sources.records import Lines, Record
from lcm_tui.core.errors import BadInput, NotFound
from lcm_tui.dialects.fields import as_dict, as_text

THREAD_ID = re.compile(r"[0-9a-f-]{36}")
_NAME = re.compile(r"rollout-.*([0-9a-f-]{36})\.jsonl(?:\.zst)?")
_STORES = ("sessions", "archived_sessions")
_TIMED_ID = re.compile(r"(0[0-9a-f]{7})-([0-9a-f]{4})-7")
_SUBAGENT = re.compile(rb'"source": ?\{"subagent"')
_PARENT = re.compile(rb'"parent_thread_id": ?"([0-9a-f-]{36})"')
_DAY = 86_400
_LONGEST_SESSION = 1000 * _DAY
_LONGEST_META = 1 << 20
_META_HEAD = 4096
"""The first record gives its source before its long instructions."""


def begun_after(path: Path, ids: Collection[str]) -> dict[str, Path]:
    """A rollout is named by its id, in the folder of the day on which it began."""
    day = path.parent
    later = [other for other in day.parent.glob("[0-3][0-9]") if other.name >= day.name] if day.name.isdigit() else []
    found = _named([file for folder in sorted({day, *later}) for file in folder.glob("rollout-*")], ids)
    if (home := _home_of(path)) and (missing := set(ids) - set(found)):
        days = (day for began in map(_began, missing) for day in _days(began, began))
        folders = {home / "archived_sessions", *(home / "sessions" / day for day in days)}
        found |= _named([file for folder in folders for file in folder.glob("rollout-*")], missing)
    return found


def naming_as_parent(path: Path, thread: str, until: float) -> dict[str, Path]:
    """The rollouts that began between the thread's start and `until`, and say that they are its sub-agents."""
    began = _began(thread) or until
    folders = {path.parent}
    if home := _home_of(path):
        days = _days(began, min(until, began + _LONGEST_SESSION))
        folders |= {home / "archived_sessions", *(home / "sessions" / day for day in days)}
    files = [file for folder in folders for file in folder.glob("rollout-*")] if thread else []
    ids = {file: thread_of(file.name) for file in files}
    during = (file for file, id in ids.items() if id and began <= (_began(id) or began) <= until + _DAY)
    return _named([file for file in during if parent_of(str(file)) == thread], set(ids.values()))


def _began(id: str) -> float:
    """An id of version 7 begins with its time. Any other gives 0."""
    return int(found[1] + found[2], 16) / 1000 if (found := _TIMED_ID.match(id)) else 0


def _days(first: float, last: float) -> list[str]:
    """With one more at each end, since the day depends on the zone that Codex ran in."""
    times = range(int(first) - _DAY, int(last) + 2 * _DAY, _DAY)
    return [f"{datetime.fromtimestamp(time, UTC):%Y/%m/%d}" for time in times if time > 0]


def _home_of(path: Path) -> Path | None:
    return next((folder.parent for folder in path.parents if folder.name in _STORES), None)


def thread_of(path: str) -> str:
    """Empty unless the file is named as a rollout is."""
    return name[1] if (name := _NAME.fullmatch(os.path.basename(path))) else ""


def parent_of(path: str) -> str:
    """The thread whose sub-agent wrote a rollout, or nothing."""
    try:
        return _parent_of(path)
    except (OSError, BadInput, NotFound):
        return ""


@cache
def _parent_of(path: str) -> str:
    """Raises while it cannot be told, so that it is asked again."""
    with opened(Path(path), _LONGEST_META) if path.endswith(".zst") else open(path, "rb") as file:
        meta = file.readline(_META_HEAD)
        if meta and not _SUBAGENT.search(meta):
            return ""
        meta += b"" if meta.endswith(b"\n") else file.readline(_LONGEST_META)
    if not meta.endswith(b"\n"):
        raise BadInput("Its first line is not whole.")
    return parent[1].decode() if (parent := _PARENT.search(meta)) else ""


def earlier_records(path: Path, base: Record, warnings: list[str]) -> Iterator[Record]:
    """A fork or a revert holds only what is new. Its `history_base` names the beginning of another rollout."""
    chain: dict[Path, Record] = {}
    try:
        while base:
            file = _anywhere(path, as_text(base.get("thread_id")))
            if file == path or file in chain:
                break
            chain[file] = base
            base = as_dict(as_dict(next(_records(file, {}, []), {}).get("payload")).get("history_base"))
    except (BadInput, NotFound) as error:
        warnings.append(f"The history before this fork is incomplete. {error}")
    for file, end in reversed(chain.items()):
        try:
            yield from _records(file, end, warnings)
        except (BadInput, NotFound) as error:
            warnings.append(f"The history before this fork is incomplete. {error}")


def _anywhere(path: Path, id: str) -> Path:
    if not THREAD_ID.fullmatch(id):
        raise BadInput("Its history_base names no rollout.")
    home = _home_of(path)
    found = _named(list(path.parent.glob(f"rollout-*{id}.*")), [id])
    for name in _STORES if home and not found else ():
        found |= _named(list((home or path.parent).joinpath(name).rglob(f"rollout-*{id}.*")), [id])
    if not found:
        raise NotFound(f"It is in the rollout {id}, which is neither beside this file nor among Codex's sessions.")
    return found[id]


def _named(files: list[Path], ids: Collection[str]) -> dict[str, Path]:
    """Where a rollout is there both ways, the plain one is the newer."""
    names = ((_NAME.fullmatch(file.name), file) for file in sorted(files, key=lambda f: (f.suffix != ".zst", f)))
    return {name[1]: file for name, file in names if name and name[1] in ids}


def _records(path: Path, end: Record, warnings: list[str]) -> Iterator[Record]:
    last, size, lines = end.get("end_ordinal_exclusive"), end.get("end_byte_offset"), Lines()
    with opened(path) as file:
        for number, record in lines.read(file):
            ordinal = record and record.get("ordinal")
            if isinstance(ordinal, int) and isinstance(last, int):
                if ordinal >= last:
                    return
            elif isinstance(size, int) and lines.offset > size:
                return
            if record is None:
                warnings.append(f"Skipped line {number} of {path.name}, which is damaged.")
            else:
                yield record
