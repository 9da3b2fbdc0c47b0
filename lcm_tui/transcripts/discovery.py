"""Finds other agents' sessions, in their usual folders or in one that is named. Listing costs a stat for each file."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from lcm_tui.clients import CLIENTS
from lcm_tui.clients.client import Home
from lcm_tui.clients.reader import readers
from lcm_tui.clients.sources import opening
from lcm_tui.clients.sources.opening import is_database, opened, real_path, sessions_in, stamp_of
from lcm_tui.clients.sources.records import SessionRow, Unreadable
from lcm_tui.core.errors import LcmError, NotFound
from lcm_tui.core.messages import Usage
from lcm_tui.core.strings import one_line
from lcm_tui.dialects.fields import as_time
from lcm_tui.transcripts.transcript import Transcript

_HEAD_SIZES = (32 << 10, 128 << 10, 1 << 20)
"""A longer head is read only if the shorter one ends before the first request."""
_LARGEST_DOCUMENT = 32 << 20
_DATABASES = (".db", ".sqlite")
_ANY_SESSION = r"[^.].*\.(jsonl(\.zst)?|json|traj|db|sqlite)"
_DEEPEST = 12
_TAIL = 16 << 10
_TAIL_WITH_A_REPLY = 256 << 10
_ID = re.compile(rb'[iI]d": ?"([\w.:-]{4,200})"')
_TIME = re.compile(rb'"timestamp": ?(?:"([\w:.+-]{19,35})"|(\d{10,13}))')
_NOT_SESSIONS = re.compile("|".join([r"node_modules|\.git|\.venv", *(client.side_files for client in CLIENTS)]))
Warn = Callable[[str], object]


class _Head(NamedTuple):
    title: str = ""
    folder: str = ""
    subagents: Sequence[Path] = ()
    format: str = ""


@dataclass(frozen=True)
class Found:
    """`title` and `folder` read the session's head when first asked for, so ask only where needed."""

    location: str
    """A file's path, or a database's followed by `#` and the session's id."""
    agent: str
    """Empty for a file outside the agents' usual folders."""
    size: int
    """In bytes, or in rows for a session in a database."""
    modified: float
    listed: SessionRow | None = field(default=None, compare=False)
    spawned: tuple["Found", ...] = ()
    """The sub-agents that `with_subagents_inside` put under it."""

    @property
    def path(self) -> Path:
        return Path(self.location)

    @property
    def title(self) -> str:
        return (self.listed and one_line(self.listed.title, 100)) or self._head.title or self.path.stem

    @property
    def folder(self) -> str:
        """The one that the agent worked in; empty if the session does not say."""
        return (self.listed and self.listed.folder) or self._head.folder

    @property
    def format(self) -> str:
        return self._head.format

    @property
    def last_active(self) -> float:
        """The last time that its records give, since copying a file, or its agent's bookkeeping, changes `modified`."""
        tail = self._tail(_TAIL)
        if stated := _TIME.match(tail, max(0, tail.rfind(b'"timestamp"'))):
            time = as_time(stated[1].decode() if stated[1] else int(stated[2]))
            return min(time or self.modified, self.modified)
        return self.modified

    @cached_property
    def last_ids(self) -> set[int]:
        """All that could be the `Usage.id` of its last replies."""
        return {Usage(0).with_receipt(id.decode()).id for id in _ID.findall(self._tail(_TAIL_WITH_A_REPLY))}

    def _tail(self, size: int) -> bytes:
        with suppress(OSError), open(self.location, "rb", buffering=0) as file:
            file.seek(max(0, self.size - size))
            return file.read(size)
        return b""

    @property
    def subagents(self) -> list["Found"]:
        """Those that can be told from its head. The others lie among the sessions."""
        if self.spawned:
            return list(self.spawned)
        found = []
        with suppress(OSError, LcmError):
            paths = [member.path for member, _ in opening.children(self.path)] if self.listed else self._head.subagents
            for path in paths:
                stamp = stamp_of(path)
                found.append(Found(str(path), self.agent, stamp.size, stamp.modified))
        return found

    @cached_property
    def _head(self) -> _Head:
        head = _Head()
        for size in [_LARGEST_DOCUMENT] if self.location.endswith(".json") else _HEAD_SIZES:
            with suppress(LcmError), opened(self.path, size) as file:
                is_whole = file.seek(0, os.SEEK_END) < size
                transcript = Transcript(file)
                subagents = [each.path for each in transcript.reader.subagents(self.path)]
                title, reader = one_line(transcript.title, 100), transcript.reader
                head = _Head(title, reader.folder_of(self.path), subagents, reader.format)
                if transcript.subject or is_whole:
                    break
        return head


def discover(warn: Warn = lambda problem: None) -> list[Found]:
    """Newest first. `warn` is told of each folder and database that cannot be read."""
    search = _Search(warn)
    for client in CLIENTS:
        for home in client.homes():
            search.look(client.title, home, os.path.realpath(home.folder), home.depth)
    locations = {each.location for each in search.found}
    # A client may leave a session's document beside the lines that it has turned it into.
    return _newest_first([each for each in search.found if f"{each.location}l" not in locations])


def with_subagents_inside(sessions: Sequence[Found]) -> list[Found]:
    """For clients that keep their sub-agents among their sessions. One whose parent is gone stays a session."""
    kin = {each.location: ids for reader in readers() for each in sessions if (ids := reader.kinship(each.location))[0]}
    threads = {location: id for location, (id, _) in kin.items()}
    present = set(threads.values())
    parents = {id: parent for id, parent in kin.values() if parent in present}
    below: dict[str, list[Found]] = defaultdict(list)
    tops: list[Found] = []
    for each in sessions:
        top, seen = threads.get(each.location, ""), set()
        while top in parents and top not in seen:
            seen.add(top)
            top = parents[top]
        (below[top] if seen and top not in seen else tops).append(each)
    return [
        replace(each, spawned=tuple(inside)) if (inside := below.get(threads.get(each.location, ""))) else each
        for each in tops
    ]


def found_in(path: Path | str, warn: Warn = lambda problem: None, depth: int = _DEEPEST) -> list[Found]:
    """The sessions in a file, a database, or a folder and those below it, newest first.

    In a folder, files are taken by their names, so some may turn out to be no transcripts.
    """
    path = real_path(path)
    if path.is_dir():
        search = _Search(warn)
        search.look("", Home(path, depth, _ANY_SESSION), str(path), depth)
        return _newest_first(search.found)
    if is_database(path):
        return _in_database(path)
    stamp = stamp_of(path)
    return [Found(str(path), "", stamp.size, stamp.modified)]


class _Search:
    """Finds each file once, under its real path. Sub-agents' files are left out: they open from their parent."""

    def __init__(self, warn: Warn) -> None:
        self.found: list[Found] = []
        self._warn = warn
        self._seen: set[object] = set()

    def look(self, agent: str, home: Home, folder: str, depth: int) -> None:
        is_session = re.compile(home.names).fullmatch
        with self._explained(folder), os.scandir(folder) as entries:
            for entry in entries:
                if _NOT_SESSIONS.fullmatch(entry.name):
                    continue
                path = os.path.realpath(entry.path) if entry.is_symlink() else entry.path
                with self._explained(path):
                    # Outside the usual folders, where the depth is not known, links could lead in circles.
                    if entry.is_dir(follow_symlinks=bool(agent)):
                        if depth:
                            self.look(agent, home, path, depth - 1)
                    elif is_session(entry.name) and entry.is_file():
                        self._take(agent, path, entry.stat())

    def _take(self, agent: str, path: str, status: os.stat_result) -> None:
        identity = (status.st_dev, status.st_ino) if status.st_ino else path
        if status.st_size and identity not in self._seen:
            self._seen.add(identity)
            is_whole = not path.endswith(_DATABASES)
            self.found += (
                [Found(path, agent, status.st_size, status.st_mtime)] if is_whole else _in_database(Path(path))
            )

    @contextmanager
    def _explained(self, path: str) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, NotADirectoryError, NotFound, Unreadable):
            pass
        except OSError as error:
            self._warn(f"Left out {one_line(path, 300)}, which cannot be read: {error.strerror}.")
        except LcmError as error:
            self._warn(str(error))


def _in_database(file: Path) -> list[Found]:
    agent, sessions = sessions_in(file)
    return [Found(str(opening.Member(file, each.id).path), agent, each.size, each.modified, each) for each in sessions]


def _newest_first(found: list[Found]) -> list[Found]:
    return sorted(found, key=lambda each: (-each.modified, each.location))
