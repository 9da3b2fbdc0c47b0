"""Stores other agents' logs as they were recorded: one, many, or one as it grows."""

import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from lcm_tui.clients.sources.opening import opened, real_path
from lcm_tui.clients.sources.records import Lines, is_document, read_document
from lcm_tui.core.errors import BadInput, NotFound
from lcm_tui.core.progress import Progress
from lcm_tui.store import originals
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger
from lcm_tui.transcripts.mirror import Mirror
from lcm_tui.transcripts.transcript import EXPORT_FORMAT, IsExport

_QUIET_MS = 20
_LONGEST_BURST_MS = 80
_RECHECK_MS = 500


class ImportReport(Struct, frozen=True):
    """Counts what the named file holds, on all its branches, without sub-agent files."""

    session: str
    format: str
    messages: int
    tool_calls: int
    tool_results: int
    compactions: int
    warnings: list[str] = []
    unknown_records: int = 0


def import_file(store: Store, path: Path | str, progress: Progress | None = None) -> ImportReport:
    """Import a file, or what is new in it. `progress` is given the work done and the total, in bytes."""
    path = real_path(path)
    mirror = Mirror(store, path)
    try:
        mirror.sync(progress=progress)
    except IsExport:
        from lcm_tui.transcripts import native

        with opened(path) as file:
            return _restored(native.restore(store, _whole_records(file)))
    transcript, ledger = mirror.transcript, mirror.ledger
    assert transcript and ledger
    totals = transcript.totals
    return ImportReport(
        ledger.id,
        transcript.reader.format,
        totals.messages,
        totals.tool_calls,
        totals.tool_results,
        totals.compactions,
        transcript.warnings + mirror.notes,
        totals.unknown.total(),
    )


def original_chunks(ledger: Ledger) -> Iterator[bytes]:
    """The bytes of the file that a session was imported from."""
    root = originals.root_of(ledger)
    if root is None:
        raise NotFound(f"Session {ledger.id} was not imported from a transcript; export it without --original.")
    return originals.chunks(root)


def _whole_records(file: BinaryIO) -> Iterator[object]:
    """Our own export is restored whole or not at all."""
    if is_document(file):
        file.seek(0)
        yield from read_document(file.read()).records
        return
    lines = Lines()
    for number, record in lines.read(file):
        if record is None:
            raise BadInput(f"Line {number} of the export is damaged; export the session again.")
        yield record
    if lines.seen > lines.offset:
        raise BadInput(f"The export is cut off in line {lines.number}; export the session again.")


def _restored(ledger: Ledger) -> ImportReport:
    entries = ledger.entries()
    calls, results = sum(entry.calls for entry in entries), sum(entry.results for entry in entries)
    return ImportReport(ledger.id, EXPORT_FORMAT, len(entries), calls, results, len(ledger.steps_of_kind("compaction")))


class Batch(Struct):
    reports: dict[str, ImportReport] = {}
    """By the sessions' paths."""
    problems: list[str] = []


def import_all(store: Store, paths: Iterable[Path], progress: Progress) -> Batch:
    """Of files, folders and databases. Each session goes by itself, so that a bad one is only skipped."""
    from lcm_tui.transcripts.discovery import Found, found_in

    batch = Batch()
    found: dict[str, Found] = {}
    for path in paths:
        try:
            # In this order a session comes before the files of its sub-agents, which it brings with it.
            inside = sorted(
                found_in(path, batch.problems.append), key=lambda each: (len(each.path.parts), each.location)
            )
        except (BadInput, NotFound) as error:
            batch.problems.append(str(error))
        else:
            found |= {each.location: each for each in inside}
    for done, each in enumerate(found.values()):
        progress(done, len(found))
        try:
            if not originals.is_subagent(store, each.path):
                batch.reports[each.location] = import_file(store, each.path)
        except (BadInput, NotFound) as error:
            batch.problems.append(str(error))
    return batch


class Follower:
    """Follows the log of an agent that is still running."""

    def __init__(self, store: Store, path: Path | str) -> None:
        self.path = real_path(path)
        self.session: str | None = None
        """The session to show. It changes when the file is replaced, or when its agent goes back to an earlier turn."""
        self.problem = ""
        """Why the file cannot be read just now."""
        self._mirror = Mirror(store, self.path)
        self._lock = threading.Lock()

    @property
    def warnings(self) -> list[str]:
        transcript = self._mirror.transcript
        return (transcript.warnings if transcript else []) + self._mirror.notes

    def poll(self) -> str | None:
        """Store what is new. Returns the session to show if anything changed, else None.

        A file that is missing, empty or half written is waited for.
        """
        with self._lock:
            try:
                changed = self._mirror.sync(growing=True)
            except (BadInput, NotFound) as error:
                self.problem = str(error)
                return None
            ledger, shown, self.problem = self._mirror.ledger, self.session, ""
            self.session = ledger.id if ledger else None
            return self.session if changed or self.session != shown else None

    def run(self, stop: threading.Event, on_change: Callable[[str], object]) -> None:
        """Block until `stop` is set, calling `on_change` with the session to show after each change."""
        from watchfiles import watch

        target = self.path
        while not stop.is_set():
            if session := self.poll():
                on_change(session)
            if not target.parent.is_dir():
                stop.wait(_RECHECK_MS / 1000)
                continue
            # The folder, since a watch on the file ends when it is replaced. The timeout finds sub-agents' lines.
            for _ in watch(
                target.parent,
                watch_filter=None,
                debounce=_LONGEST_BURST_MS,
                step=_QUIET_MS,
                stop_event=stop,
                rust_timeout=_RECHECK_MS,
                yield_on_timeout=True,
                recursive=False,
            ):
                if session := self.poll():
                    on_change(session)
