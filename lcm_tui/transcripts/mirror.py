"""Keeps the store in step with one file: a first import, a later one and following are the same work."""

import io
import os
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from lcm_tui.clients.reader import Said, SubagentFile
from lcm_tui.clients.sources.opening import Stamp, opened, stamp_of
from lcm_tui.core.errors import BadInput, NotFound
from lcm_tui.core.events import Lineage
from lcm_tui.core.messages import Usage
from lcm_tui.core.progress import Progress
from lcm_tui.core.session_kind import SessionKind
from lcm_tui.core.settings import SettingChanges, Settings
from lcm_tui.engine.session import Session
from lcm_tui.store import catalog, originals
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger
from lcm_tui.transcripts.transcript import Transcript
from lcm_tui.transcripts.tree import Place, merged, unstored_path
from lcm_tui.transcripts.writing import write_tree

# Files that an earlier release imported. What it stored stays, and is continued only if we read it the same way.

READING = 2
"""Raise it in a release whose readers make something else of the same file."""


def reads_alike(root: Ledger, transcript: Transcript) -> bool:
    """Whether an import is one plain run of messages, and just the one that the file gives today."""
    header, settings = transcript.reader.header, root.layout(root.head()).settings
    if (header.system, header.tools) != (settings.system, settings.tools):
        return False
    if any(child.is_part for child in catalog.children(root)):
        return False
    stored = {number for placement in originals.placements(root) for number in placement.steps}
    last = max(stored, default=0)
    path = [node for node in unstored_path(transcript.tree.tip) if node.parent and node.number <= last]
    if {node.number for node in path} != stored:
        return False
    acts = [step.act for step in merged(path)] if path else []
    said = [act for act in acts if isinstance(act, Said) and not (act.unsent or act.request)]
    ids = [act.message.id_at(position) for position, act in enumerate(said, 1)]
    if len(said) < len(acts) or ids != [entry.id for entry in root.entries()]:
        return False
    return [act.usage for act in said if act.reply] == [call.usage for call in root.calls()]


def notice(earlier: Ledger) -> str:
    return (
        f"An earlier lcm-tui imported this file as session {earlier.id}, which stays as it is. This new session is "
        f"the corrected reading; `lcm-tui forget {earlier.id}` removes the old one."
    )


# Keeps the store in step with one file: a first import, a later one and following are the same work.

_EDGE = 512
_READING_SHARE = 0.25


@dataclass(frozen=True)
class Host:
    """The session whose sub-agent wrote a file."""

    mirror: "Mirror"
    file: SubagentFile


class Mirror:
    def __init__(self, store: Store, path: Path, host: Host | None = None) -> None:
        self.store = store
        self.path = path
        self._host = host
        self._subagents: dict[Path, Mirror] = {}
        self._claims: dict[Path, Mirror] = host.mirror._claims if host else {path: self}
        """Whose sub-agent each file of the family is, so that files which name each other are read once."""
        self._reset()

    def _reset(self) -> None:
        self.transcript: Transcript | None = None
        self._notes: list[str] = []
        self._subagent_notes: list[str] = []
        self._root: Ledger | None = None
        self._stamp = Stamp(0, -1, 0)
        self._growing = False
        self._edges = b""
        self._placement = 0
        self._places: dict[int, Place] = {}
        """Of records that another process has stored and this one has not read yet."""
        self._title = ""

    @property
    def notes(self) -> list[str]:
        """Warnings that concern the import rather than the file's records."""
        return self._notes + self._subagent_notes

    @property
    def ledger(self) -> Ledger | None:
        """The session that holds the end of the file's live path."""
        node = self.transcript.tree.last_stored if self.transcript else None
        return node.place.ledger if node and node.place else self._root

    def sync(self, *, growing: bool = False, progress: Progress | None = None) -> bool:
        """Store what is new, all or nothing, and say whether there was any. A `growing` file's end may have to wait."""
        try:
            inside = self._host.file.data if self._host else b""
            changed, stamp = False, Stamp(zlib.crc32(inside), len(inside), 0) if inside else stamp_of(self.path)
            if (stamp, growing) != (self._stamp, self._growing):
                with io.BytesIO(inside) if inside else opened(self.path) as file:
                    changed = self._sync(file, stamp, growing, progress or (lambda done, total: None))
        except BaseException:
            self._reset()
            raise
        return self._sync_subagents(growing) or changed

    def _sync(self, file: BinaryIO, stamp: Stamp, growing: bool, progress: Progress) -> bool:
        size = file.seek(0, os.SEEK_END)
        transcript = self.transcript
        if transcript and transcript.lines and self._has_only_grown(file, transcript.size, stamp):
            transcript.read_on(file)
        else:
            self._reset()
            transcript = Transcript(file, lambda offset: progress(int(offset * _READING_SHARE), size), self.path)
        self.transcript, self._stamp, self._edges = transcript, stamp, _edges(file, transcript.size)
        self._growing = growing

        def tick(share: float) -> None:
            progress(int(size * (_READING_SHARE + (1 - _READING_SHARE) * min(share, 1))), size)

        with self.store.transaction():
            is_new = self._root is None
            root = self._root = self._root or self._find(file, transcript) or self._create(transcript, stamp.modified)
            if is_new and transcript.lines and originals.size(root) > file.seek(0, os.SEEK_END):
                self._notes.append("The file is shorter than when it was imported; the session keeps all that it had.")
                self._edges = b""  # Whether it grows back or becomes another file, it has to be matched again.
                return False
            self._recall(root, transcript)
            self._describe(root, transcript)
            if is_new:
                digests = transcript.digests or [""]
                originals.register(root, self.path, transcript.fingerprint, READING, len(digests) - 1, digests[-1])
            with _keeping_original(file, root, transcript):
                changed = write_tree(transcript.tree, root, growing, tick)
            changed |= _record_bills(Session(self.ledger or root), transcript.reader.header.bills)
        progress(size, size)
        return changed or is_new

    def _has_only_grown(self, file: BinaryIO, known: int, stamp: Stamp) -> bool:
        rewritten = stamp.size == self._stamp.size and stamp.modified != self._stamp.modified
        return stamp.identity == self._stamp.identity and not rewritten and _edges(file, known) == self._edges

    def _find(self, file: BinaryIO, transcript: Transcript) -> Ledger | None:
        """The session to add to."""
        imports = originals.imports(self.store, transcript.fingerprint)
        if self._host and imports:
            parents = self._host.mirror._session_ids()
            imports = [known for known in imports if known.parent in parents]
        old = [known for known in imports if known.reading < READING]
        if found := self._holding([known for known in imports if known not in old], file, transcript):
            return found
        if (found := self._holding(old, file, transcript)) and reads_alike(found, transcript):
            return found
        if found := found or next((known.ledger for known in old if known.path == self.path), None):
            self._notes.append(notice(found))
        return None

    def _holding(self, imports: list[originals.Import], file: BinaryIO, transcript: Transcript) -> Ledger | None:
        """The import that holds the most of this file and nothing else, or else all of it before it was cut short."""
        beginnings: dict[Ledger, int] = {}
        longer = None
        for known in imports:
            if not transcript.lines:
                if transcript.digests[known.records : known.records + 1] == [known.digest]:
                    beginnings[known.ledger] = known.records
            elif originals.agrees(known.ledger, file):
                if (size := originals.size(known.ledger)) <= transcript.size:
                    beginnings[known.ledger] = size
                elif known.path == self.path:
                    longer = known.ledger
        if longer and transcript.size not in beginnings.values():
            return longer
        return max(beginnings, key=beginnings.__getitem__, default=None)

    def _create(self, transcript: Transcript, modified: float) -> Ledger:
        header = transcript.reader.header
        settings = Settings(transcript.window, model=transcript.model, system=header.system, tools=header.tools)
        settings = replace(settings, compacts_at=header.compacts_at, no_result=header.no_result)
        lineage: Lineage = {"folder": transcript.reader.folder_of(self.path)}
        if self._host:
            ledger, step = self._host.mirror._origin_of(self._host.file, transcript)
            lineage |= {"parent": ledger.id, "relation": "subagent", "parent_step": step}
        time = transcript.first_time or modified or None
        return Session.create(self.store, settings, "", SessionKind.RECORDED, time=time, **lineage).ledger

    def _recall(self, root: Ledger, transcript: Transcript) -> None:
        """Learn which records are stored already, by an earlier import or by another process."""
        tree = transcript.tree
        tree.root.place = Place(root, 1)
        for key, ledger, steps in originals.placements(root, self._placement):
            self._placement = key
            self._places |= {number: Place(ledger, step) for number, step in steps.items()}
        for number in [number for number in self._places if number in tree.nodes]:
            tree.nodes[number].settle(self._places.pop(number))

    def _describe(self, root: Ledger, transcript: Transcript) -> None:
        title = (self._host and self._host.file.title) or transcript.title or self.path.stem
        if title != self._title:
            catalog.rename(root, title)
            self._title = title
        session = Session(self.ledger or root)
        settings, header = session.settings, transcript.reader.header
        learnt: SettingChanges = {"window": max(transcript.window, settings.window), "compacts_at": header.compacts_at}
        if not transcript.tree.last_stored.reply:  # After the first call, they change at their place in the history.
            learnt |= {"system": header.system, "tools": header.tools}
        session.configure(time=session.ledger.head().time, **learnt)

    def _sync_subagents(self, growing: bool) -> bool:
        if not self.transcript or not self.transcript.tree.root.place:
            return False
        if any(isinstance(act, Said) and act.is_streaming for act in self.transcript.tree.tip.acts):
            return False  # The call that starts a sub-agent has to be stored first.
        changed, self._subagent_notes = False, []
        for file in self.transcript.subagents(self.path):
            if self._claims.setdefault(file.path, self) is not self or file.path == self.path:
                continue
            mirror = self._subagents.setdefault(file.path, Mirror(self.store, file.path, Host(self, file)))
            mirror._host = Host(self, file)
            try:
                changed |= mirror.sync(growing=growing)
            except (BadInput, NotFound) as error:
                self._subagent_notes.append(f"Left out a sub-agent. {error}")
            else:
                warnings = mirror.transcript.warnings if mirror.transcript else []
                self._subagent_notes += [f"{file.path.name}: {warning}" for warning in warnings + mirror.notes]
        return changed

    def _session_ids(self) -> set[str]:
        return (
            {self._root.id, *(found.ledger.id for found in originals.placements(self._root))} if self._root else set()
        )

    def _origin_of(self, file: SubagentFile, child: Transcript) -> Place:
        """The message that started a sub-agent, or else the last one before the sub-agent's first."""
        assert self.transcript
        tree, spawns = self.transcript.tree, self.transcript.reader.header.spawns
        node = tree.nodes.get(spawns.get(file.name) or spawns.get(child.first_message, 0))
        latest = child.first_time if node is None else None
        node = node or tree.tip
        while node.parent and (not node.place or (latest and (node.time or 0) > latest)):
            node = node.parent
        assert node.place
        return node.place if latest else _reply_before(node.place)


def _record_bills(session: Session, bills: dict[str, Usage]) -> bool:
    """Returns whether the agent's account of the session's cost was news."""
    stated = {model: usage.as_list() for model, usage in bills.items()}
    if not stated or stated in [event.data["bills"] for event in session.ledger.marks("bill")[-1:]]:
        return False
    session.record("bill", session.ledger.head().time, bills=stated)
    return True


def _reply_before(place: Place) -> Place:
    """A call that was merged into an earlier reply has the place of the results stored since; this is the reply's."""
    entry = None
    for position in range(place.ledger.event(place.step).position, 0, -1):
        if not (entry := place.ledger.entry(position)).results:
            break
    return Place(place.ledger, entry.step) if entry and entry.calls else place


@contextmanager
def _keeping_original(file: BinaryIO, root: Ledger, transcript: Transcript) -> Iterator[None]:
    """Stores the file's new bytes. Another thread compresses them, and has the file to itself, while the body runs."""
    size = transcript.size
    if not transcript.lines:
        file = io.BytesIO(transcript.data)
        if originals.size(root) != size or not originals.agrees(root, file):
            originals.clear(root)

    def chunk(start: int) -> originals.Chunk:
        file.seek(start)
        length = min(originals.CHUNK, size - start)
        if len(data := file.read(length)) < length:
            raise BadInput("The file was cut short while it was being read; try again.")
        return originals.Chunk.of(start, data)

    starts = range(originals.next_start(root), size, originals.CHUNK) if originals.size(root) < size else ()
    worker = ThreadPoolExecutor(1)
    try:
        chunks = worker.map(chunk, starts)
        yield
        for finished in chunks:
            originals.put(root, finished)
    finally:
        worker.shutdown(cancel_futures=True)


def _edges(file: BinaryIO, size: int) -> bytes:
    """The two ends of the file's first `size` bytes: enough to notice that it was written anew."""
    file.seek(0)
    head = file.read(min(size, _EDGE))
    file.seek(max(0, size - _EDGE))
    return head + file.read(min(size, _EDGE))
