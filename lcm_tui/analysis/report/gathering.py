"""Facts for many sessions: from the cache where it is up to date, and otherwise worked out and kept.

A source is the location of a file, or the id of a stored session.
"""

import os
import time
import zlib
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import msgspec

from lcm_tui.analysis import prices
from lcm_tui.analysis.report.facts import Facts, Glance, brief_facts, facts_of_file, facts_of_ledger
from lcm_tui.clients.sources.opening import stamp_of
from lcm_tui.core.errors import LcmError, StoreError
from lcm_tui.core.events import SessionInfo
from lcm_tui.core.ids import digest
from lcm_tui.core.parallel import in_parallel
from lcm_tui.core.progress import Progress
from lcm_tui.store import catalog, originals, reports
from lcm_tui.store.database import Store
from lcm_tui.transcripts.discovery import Found, Warn, discover
from lcm_tui.transcripts.samples import is_sample

_WORTH_PROCESSES = 24 << 20
"""Fewer bytes are read sooner than processes start."""


def read(location: str, is_brief: bool = False) -> Facts | str:
    """The facts, or the line that says why there are none. One bad file must not end a report on hundreds."""
    try:
        return (brief_facts if is_brief else facts_of_file)(Path(location))
    except LcmError as error:
        return str(error)
    except MemoryError:
        return f"There is not enough memory to read {location}."
    except Exception as error:
        if os.environ.get("LCM_DEBUG"):
            raise
        return f"Cannot read {location}: unexpected {type(error).__name__}; set LCM_DEBUG=1 for the details."


def read_all(locations: Sequence[str], size: int, is_brief: bool = False) -> Generator[tuple[str, Facts | str]]:
    """`size` is their bytes together."""
    is_large = size > _WORTH_PROCESSES * (3 if is_brief else 1)
    return in_parallel(partial(_read_at_prices, prices.overrides(), is_brief), locations, is_large)


def _read_at_prices(overrides: dict[str, dict[str, float]], is_brief: bool, location: str) -> tuple[str, Facts | str]:
    prices.set_overrides(overrides)
    return location, read(location, is_brief)


_SECONDS_BETWEEN_SAVES = 0.5
_CODE = ("analysis", "clients", "core", "dialects", "text", "transcripts")


def is_stored(source: str) -> bool:
    return source.isalnum()


def known(store: Store, sources: Iterable[str], is_brief: bool = False) -> dict[str, Glance]:
    """Those that need no reading."""
    cache = _FactsCache(store, is_brief)
    return {source: facts.glance for source in sources if (facts := cache.get(source))}


def glances(store: Store, sources: Iterable[str]) -> Iterator[tuple[str, Glance]]:
    """One after another, in this process. Those that cannot be read are passed over."""
    cache = _FactsCache(store)
    for source in sources:
        if not (facts := cache.get(source)):
            stamp = cache.stamp(source)
            if isinstance(found := _work_out(store, source), str):
                continue
            cache.put(source, stamp, facts := found)
            cache.save()
        yield source, facts.glance


def gather(
    store: Store, sources: Sequence[str], progress: Progress | None = None, is_brief: bool = False
) -> dict[str, Facts | str]:
    """For each source its facts, or why it has none. What was done before an interruption is kept."""
    cache = _FactsCache(store, is_brief)
    gathered: dict[str, Facts | str] = {source: facts for source in sources if (facts := cache.get(source))}
    stamps = {source: cache.stamp(source) for source in sources if source not in gathered}
    try:
        with closing(_work_out_all(store, list(stamps), is_brief)) as results:
            for source, found in results:
                gathered[source] = found
                if isinstance(found, Facts):
                    cache.put(source, stamps[source], found)
                if progress:
                    progress(len(gathered), len(sources))
    finally:
        cache.save()
    return {source: gathered[source] for source in sources} | dict(_as_stored(store, gathered))


def _as_stored(store: Store, gathered: dict[str, Facts | str]) -> Iterator[tuple[str, Facts]]:
    """A log that is stored piece by piece has other steps there than when it is read whole, and findings lead there."""
    grown = originals.grown(store)
    for path, id in originals.paths(store).items():
        if not isinstance(own := gathered.get(str(path)), Facts) or not path.is_file():
            continue
        with suppress(LcmError):
            if originals.size(catalog.find(store, id)) != path.stat().st_size:
                from lcm_tui.transcripts.importer import import_file

                id = import_file(store, path).session
            elif path not in grown:
                continue
            if isinstance(stored := gather(store, [id])[id], Facts):
                glance = stored.glance._replace(format=own.glance.format)
                yield str(path), replace(stored, glance=glance, parts=own.parts, warnings=own.warnings)


def drop_missing(store: Store, found: Iterable[str]) -> None:
    """Forget the facts of files that are no longer there."""
    others = set(reports.sources(store)).difference(found)
    with suppress(StoreError):
        reports.drop(store, [source for source in others if not is_stored(source) and not _file_stamp(source)])


def _work_out(store: Store, source: str) -> Facts | str:

    try:
        return facts_of_ledger(catalog.find(store, source)) if is_stored(source) else read(source)
    except LcmError as error:
        return str(error)


def _work_out_all(store: Store, sources: list[str], is_brief: bool) -> Generator[tuple[str, Facts | str]]:
    if sizes := {source: (_file_stamp(source) or (0, 0))[0] for source in sources if not is_stored(source)}:
        yield from read_all(sorted(sizes, key=sizes.__getitem__, reverse=True), sum(sizes.values()), is_brief)
    yield from ((source, _work_out(store, source)) for source in sources if is_stored(source))


class _FactsCache:
    def __init__(self, store: Store, takes_brief: bool = False) -> None:
        self._store, self._takes_brief = store, takes_brief
        self._edition = digest([_code_edition(), prices.edition()])
        self._steps: dict[str, int] | None = None
        self._unsaved: list[tuple[str, reports.Cached]] = []
        self._saved = time.monotonic()

    def stamp(self, source: str) -> object:
        """Take it before the source is read, so that what is added meanwhile is read the next time."""
        if not is_stored(source):
            return _file_stamp(source)
        if self._steps is None:
            self._steps = _steps_with_parts(self._store)
        return self._steps.get(source)

    def get(self, source: str) -> Facts | None:
        if not (cached := reports.get(self._store, source)):
            return None
        with suppress(msgspec.DecodeError, ValueError):
            facts = Facts.unpack(cached.data, cached.calls)
            if cached.stamp == self._seal(self.stamp(source), facts, cached.data):
                return facts if self._takes_brief or not facts.is_brief else None
        return None

    def put(self, source: str, stamp: object, facts: Facts) -> None:
        data = facts.pack()
        self._unsaved.append((source, reports.Cached(self._seal(stamp, facts, data), data, facts.packed)))
        if time.monotonic() - self._saved > _SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        rows, self._unsaved, self._saved = self._unsaved, [], time.monotonic()
        if rows:
            with suppress(StoreError):  # A report needs no room on the disk; without it the next is only slower.
                reports.put(self._store, rows)

    def _seal(self, stamp: object, facts: Facts, data: bytes) -> str:
        checks = [zlib.crc32(data), zlib.crc32(facts.packed)]
        return digest([self._edition, stamp, [_file_stamp(part) for part in facts.parts], checks])[:24]


def _file_stamp(location: str) -> tuple[int, float] | None:
    try:
        stamp = stamp_of(Path(location))
    except LcmError:
        return None
    return stamp.size, stamp.modified


def _steps_with_parts(store: Store) -> dict[str, int]:
    everything = {info.id: info for info in catalog.sessions(store)}
    steps: dict[str, int] = defaultdict(int)
    for info in everything.values():
        whole = info
        steps[whole.id] += info.steps
        while whole.is_part and whole.parent in everything:
            whole = everything[whole.parent]
            steps[whole.id] += info.steps
    return steps


@lru_cache(maxsize=1)
def _code_edition() -> list[int]:
    """Another version may read a file differently, and installs from git share a version number."""
    package = Path(__file__).parents[2]
    return sorted(file.stat().st_mtime_ns for folder in _CODE for file in (package / folder).rglob("*.py"))


def everything(store: Store, since: float | None, warn: Warn) -> list[str]:
    """Every session on disk, and those that only the store has. A replay and the demo spent nothing."""
    files = discover(warn)
    on_disk = {each.location for each in files}
    left_out = {id for id, path in originals.sources(store).items() if str(path) in on_disk or is_sample(path)}
    stored = [
        info.id
        for info in catalog.sessions(store)
        if not (info.is_part or info.session_kind.is_replay or info.id in left_out)
        and (since is None or max(info.created, info.updated) >= since)
        and (info.relation != "fork" or _has_carried_on(store, info))
    ]
    return locations(files, since) + stored


def _has_carried_on(store: Store, fork: SessionInfo) -> bool:
    return any(event.kind == "call" for event, _ in catalog.find(store, fork.id).history(fork.parent_step + 1))


def locations(files: Iterable[Found], since: float | None) -> list[str]:
    return [each.location for each in files if since is None or each.modified >= since]


def imported_ids(store: Store, sources: Sequence[str]) -> dict[str, str]:
    """The stored session of each file that has one which is up to date."""
    ids, wanted = {}, set(sources)
    for path, id in originals.paths(store).items():
        if str(path) in wanted and path.is_file() and originals.size(catalog.find(store, id)) == path.stat().st_size:
            ids[str(path)] = id
    return ids


def in_project(folders: Iterable[str], project: str) -> set[str]:
    """Those of the folders that are at or below a path, or that have a part with this name, or else that contain it."""
    folders = set(filter(None, folders))
    if project.startswith((".", "~")) or os.path.isabs(project):
        typed = Path(os.path.expanduser(project))
        tops = {typed.absolute(), typed.resolve()}
        return {folder for folder in folders if any(Path(folder).is_relative_to(top) for top in tops)}
    name = _slashed(project)
    named = {folder for folder in folders if name in _slashed(folder)}
    return named or {folder for folder in folders if name.strip("/") in _slashed(folder)}


def _slashed(path: str) -> str:
    return "/" + path.casefold().replace("\\", "/").strip("/") + "/"
