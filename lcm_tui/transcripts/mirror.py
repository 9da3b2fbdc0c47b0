"""Keeps the store in step with one file: a first import, a later one and following are the same work.

Each leaves a bookmark, so that a log which has grown is not read again from its start.
"""

import hashlib
import io
import json
import os
import time
import zlib
from array import array
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

from msgspec import Struct

from lcm_tui import __version__
from lcm_tui.clients.reader import Paid, Said, SubagentFile
from lcm_tui.clients.sources.opening import Stamp, opened, stamp_of
from lcm_tui.core.errors import BadInput, NotFound
from lcm_tui.core.events import Lineage
from lcm_tui.core.messages import Usage
from lcm_tui.core.progress import Progress
from lcm_tui.core.session_kind import SessionKind
from lcm_tui.core.settings import SettingChanges, Settings
from lcm_tui.core.tokens import message_tokens
from lcm_tui.engine.session import Session
from lcm_tui.store import catalog, originals
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger
from lcm_tui.transcripts.transcript import Behind, Earlier, Restart, Totals, Transcript
from lcm_tui.transcripts.tree import BranchPoint, Tree, merged, unstored_path
from lcm_tui.transcripts.writing import write_tree


class Bookmark(NamedTuple):
    stamp: Stamp
    size: int
    edges: str
    is_settled: bool
    """Whether all of the file is stored, and it has no sub-agents that could still change."""
    unstored: list[int]
    """The numbers of the records that were held back."""
    placement: int
    """All that holds a record since the restart was placed after this one."""
    earlier: Earlier | None

    def pack(self) -> bytes:
        earlier = self.earlier and [
            self.earlier.format,
            self.earlier.restart,
            self.earlier.end,
            vars(self.earlier.totals),
        ]
        keys = self.earlier.keys.tobytes() if self.earlier else b""
        return json.dumps([__version__, *self[:-1], earlier]).encode() + b"\n" + keys

    @classmethod
    def unpack(cls, data: bytes) -> "Bookmark | None":
        """None if another release wrote it, or if it is damaged."""
        with suppress(ValueError, TypeError, KeyError):
            head, _, keys = data.partition(b"\n")
            version, stamp, size, edges, is_settled, unstored, placement, earlier = json.loads(head)
            if earlier:
                format, restart, end, totals = earlier
                totals["unknown"] = Counter(totals["unknown"])
                earlier = Earlier(format, Restart(*restart), array("q", keys), end, Totals(**totals))
            if version == __version__:
                return cls(Stamp(*stamp), size, edges, is_settled, unstored, placement, earlier)
        return None


READING = 3
"""Raise it in a release whose readers make something else of the same file."""
_EDGE = 512
_READING_SHARE = 0.25
_HOLD_SECONDS, _PAUSE_SECONDS = 0.1, 0.026
"""A writer that waits tries every 25 ms for its first 128, so with these it gets its turn at the next pause."""
_BYTES_BETWEEN_BOOKMARKS = 1 << 18
"""While a file is followed."""


class Host(Struct, frozen=True):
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
        self._edges = ""
        self._placement = 0
        self._places: dict[int, BranchPoint] = {}
        """Of records that another process has stored and this one has not read yet."""
        self._highest_placed: dict[int, int] = {}
        """The highest number of a record in each placement."""
        self._bookmarked = 0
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
        """Store what is new, and say whether there was any. A `growing` file's end may have to wait."""
        try:
            inside = self._host.file.data if self._host else b""
            changed, stamp = False, Stamp(zlib.crc32(inside), len(inside), 0) if inside else stamp_of(self.path)
            if (stamp, growing) != (self._stamp, self._growing):
                bookmarked = None if self.transcript else self._bookmark()
                if self._host and bookmarked and bookmarked[1].is_settled and bookmarked[1].stamp == stamp:
                    self._stamp, self._growing = stamp, growing
                    return False
                progress = progress or (lambda done, total: None)
                with io.BytesIO(inside) if inside else opened(self.path) as file:
                    changed = self._store(file, self._read(file, stamp, bookmarked, progress), stamp, growing, progress)
        except BaseException:
            self._reset()
            raise
        return self._sync_subagents(growing) or changed

    def _bookmark(self) -> tuple[Ledger, Bookmark] | None:
        found = originals.bookmark(self.store, self.path, READING, self._parents())
        return (found[0], bookmark) if found and (bookmark := Bookmark.unpack(found[1])) else None

    def _parents(self) -> set[str] | None:
        """The sessions below which a sub-agent's file belongs."""
        return originals.session_ids(root) if self._host and (root := self._host.mirror._root) else None

    def _read(
        self, file: BinaryIO, stamp: Stamp, bookmarked: tuple[Ledger, Bookmark] | None, progress: Progress
    ) -> Transcript:
        """As little of the file as will do."""
        size, transcript = file.seek(0, os.SEEK_END), self.transcript

        def tick(offset: int) -> None:
            progress(int(offset * _READING_SHARE), size)

        with suppress(Behind):
            if (
                transcript
                and transcript.lines
                and _has_only_grown(file, stamp, self._stamp, transcript.size, self._edges)
            ):
                transcript.read_on(file)
                return transcript
            if bookmarked and (transcript := self._taken_up(file, stamp, *bookmarked, tick)):
                return transcript
        self._reset()
        return Transcript(file, tick, self.path)

    def _taken_up(
        self, file: BinaryIO, stamp: Stamp, root: Ledger, bookmark: Bookmark, tick: Callable[[int], None]
    ) -> Transcript | None:
        earlier = bookmark.earlier
        if not (earlier and _has_only_grown(file, stamp, bookmark.stamp, bookmark.size, bookmark.edges)):
            return None
        if (stored := originals.size(root)) > file.seek(0, os.SEEK_END):
            return None
        if stored != bookmark.size and not originals.agrees(root, file, bookmark.size):
            return None
        transcript = Transcript(file, tick, self.path, earlier)
        self._root, self._placement = root, bookmark.placement
        self._recall(root, transcript.tree)
        # Without all that came before, a reader may make something of a record that only repeats an old one.
        unstored = {node.number for node in transcript.tree.unstored if not node.place and node.number < earlier.end}
        return transcript if unstored.issubset(bookmark.unstored) and transcript.tree.last_stored.parent else None

    def _store(self, file: BinaryIO, transcript: Transcript, stamp: Stamp, growing: bool, progress: Progress) -> bool:
        """In short transactions, between which other processes can write."""
        self.transcript, self._stamp, self._growing = transcript, stamp, growing
        self._edges = _edges(file, transcript.size)
        size, unstored, done = transcript.size, transcript.tree.unstored, 0
        work = self._writing(file, transcript, growing)
        estimating = (message_tokens(act.message) for node in unstored for act in node.acts if isinstance(act, Said))
        while True:
            with self.store.transaction():
                deadline = time.monotonic() + _HOLD_SECONDS
                for records in work:
                    done += records
                    if time.monotonic() > deadline:
                        break
                else:
                    break
            deadline = time.monotonic() + _PAUSE_SECONDS
            progress(int(size * (_READING_SHARE + (1 - _READING_SHARE) * min(1, done / (len(unstored) or 1)))), size)
            if all(time.monotonic() < deadline for _ in estimating):  # That much of the work needs no store.
                time.sleep(max(0, deadline - time.monotonic()))
        progress(size, size)
        return done > 0

    def _writing(self, file: BinaryIO, transcript: Transcript, growing: bool) -> Iterator[int]:
        """Yields how much it has added wherever a transaction may end. A new session is not listed until the last."""
        is_new = self._root is None
        root = self._root = self._root or self._find(file, transcript) or self._create(transcript)
        if is_new and transcript.lines and originals.size(root) > file.seek(0, os.SEEK_END):
            self._notes.append("The file is shorter than when it was imported; the session keeps all that it had.")
            self._edges = ""  # Whether it grows back or becomes another file, it has to be matched again.
            originals.finish(root, has_added=False)
            return
        self._recall(root, transcript.tree)
        self._describe(root, transcript)
        if is_new:
            digests = transcript.digests or [""]
            originals.register(root, self.path, transcript.fingerprint, READING, len(digests) - 1, digests[-1])
        has_added = False
        # The file's bytes go first, since it is by them that the next import finds an unfinished one.
        for records in chain(_keep_original(file, root, transcript), write_tree(transcript.tree, root, growing)):
            has_added |= bool(records)
            yield records
            self._recall(root, transcript.tree)
        has_bills = _record_bills(Session(self.ledger or root), transcript.reader.header.bills)
        originals.finish(root, has_added=has_added)
        if transcript.lines and (not growing or transcript.size > self._bookmarked + _BYTES_BETWEEN_BOOKMARKS):
            self._leave_bookmark(root, transcript)
        yield is_new or has_bills

    def _leave_bookmark(self, root: Ledger, transcript: Transcript) -> None:
        earlier, unstored = transcript.as_earlier(), [node.number for node in transcript.tree.unstored]
        since = earlier.restart.number if earlier else 0
        placement = min((key for key, number in self._highest_placed.items() if number >= since), default=1) - 1
        is_settled = bool(self._host) and not (unstored or transcript.subagents(self.path))
        bookmark = Bookmark(self._stamp, transcript.size, self._edges, is_settled, unstored, placement, earlier)
        originals.put_bookmark(root, bookmark.pack())
        self._bookmarked = transcript.size

    def _find(self, file: BinaryIO, transcript: Transcript) -> Ledger | None:
        """The session to add to."""
        imports = originals.imports(self.store, transcript.fingerprint)
        if imports and (parents := self._parents()):
            imports = [known for known in imports if known.parent in parents]
        old = [known for known in imports if known.reading < READING]
        if found := self._holding([known for known in imports if known not in old], file, transcript):
            return found
        found = self._holding(old, file, transcript)
        if any(_reads_alike(known.ledger, known.reading, transcript) for known in old if known.ledger is found):
            return found
        if found := found or next((known.ledger for known in old if known.path == self.path), None):
            self._notes.append(_notice(found))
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

    def _create(self, transcript: Transcript) -> Ledger:
        header = transcript.reader.header
        settings = Settings(transcript.window, model=transcript.totals.model, system=header.system, tools=header.tools)
        settings = replace(settings, compacts_at=header.compacts_at, no_result=header.no_result)
        lineage: Lineage = {"folder": transcript.reader.folder_of(self.path)}
        if self._host:
            ledger, step = self._host.mirror._origin_of(self._host.file, transcript)
            lineage |= {"parent": ledger.id, "relation": "subagent", "parent_step": step}
        began = transcript.first_time or self._stamp.modified or None
        return Session.create(self.store, settings, "", SessionKind.RECORDED, time=began, **lineage).ledger

    def _recall(self, root: Ledger, tree: Tree) -> None:
        """Learn which records are stored already, by an earlier import or by another process."""
        catalog.info(root)  # It may have been forgotten meanwhile.
        tree.root.place = BranchPoint(root, 1)
        for key, ledger, steps in originals.placements(root, self._placement):
            self._placement, self._highest_placed[key] = key, max(steps)
            self._places |= {number: BranchPoint(ledger, step) for number, step in steps.items()}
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

    def _origin_of(self, file: SubagentFile, child: Transcript) -> BranchPoint:
        """The message that started a sub-agent, or else the last one before the sub-agent's first."""
        assert self.transcript
        tree, spawns = self.transcript.tree, self.transcript.reader.header.spawns
        node = tree.nodes.get(spawns.get(file.name) or spawns.get(child.totals.first_message, 0))
        latest = child.first_time if node is None else None
        node = node or tree.tip
        while node.parent and (not node.place or (latest and (node.time or 0) > latest)):
            node = node.parent
        assert node.place
        return node.place if latest else _reply_before(node.place)


def _record_bills(session: Session, bills: dict[str, Usage]) -> bool:
    """Returns whether the agent's account of the session's cost was news."""
    stated = {model: usage.as_list() for model, usage in bills.items()}
    if not stated or stated in [event.data["bills"] for event in session.ledger.find_events("bill")[-1:]]:
        return False
    session.record("bill", session.ledger.head().time, bills=stated)
    return True


def _reply_before(place: BranchPoint) -> BranchPoint:
    """A call that was merged into an earlier reply has the place of the results stored since; this is the reply's."""
    entry = None
    for position in range(place.ledger.event(place.step).position, 0, -1):
        if not (entry := place.ledger.entry(position)).results:
            break
    return BranchPoint(place.ledger, entry.step) if entry and entry.calls else place


def _keep_original(file: BinaryIO, root: Ledger, transcript: Transcript) -> Iterator[int]:
    """Stores the file's new bytes, and yields 0 after each chunk of lines."""
    size = transcript.size
    if not transcript.lines:
        file = io.BytesIO(transcript.data)
        if originals.size(root) != size or not originals.agrees(root, file):
            originals.clear(root)
    while originals.size(root) < size:
        start = file.seek(originals.next_start(root))
        length = min(originals.CHUNK, size - start)
        if len(data := file.read(length)) < length:
            raise BadInput("The file was cut short while it was being read; try again.")
        originals.put(root, originals.Chunk.of(start, data))
        if transcript.lines:
            yield 0


def _has_only_grown(file: BinaryIO, stamp: Stamp, before: Stamp, size: int, edges: str) -> bool:
    rewritten = stamp.size == before.size and stamp.modified != before.modified
    return stamp.identity == before.identity and not rewritten and _edges(file, size) == edges


def _edges(file: BinaryIO, size: int) -> str:
    """A hash of the two ends of the file's first `size` bytes: enough to notice that it was written anew."""
    file.seek(0)
    head = file.read(min(size, _EDGE))
    file.seek(max(0, size - _EDGE))
    return hashlib.sha256(head + file.read(min(size, _EDGE))).hexdigest()


def _reads_alike(root: Ledger, reading: int, transcript: Transcript) -> bool:
    """Whether an earlier release's import has no branches, and holds just what the file gives today."""
    stored = {number for placement in originals.placements(root) for number in placement.steps}
    last = max(stored, default=0)
    path = [node for node in unstored_path(transcript.tree.tip) if node.parent and node.number <= last]
    if catalog.branches(root) or {node.number for node in path} != stored:
        return False
    acts = [step.act for step in merged(path)] if path else []
    said = [act for act in acts if isinstance(act, Said)]
    if reading == 1:  # It read little but plain messages as we do.
        header, settings = transcript.reader.header, root.layout(root.head()).settings
        is_plain = len(said) == len(acts) and not any(act.unsent or act.request for act in said)
        has_parts = any(child.is_part for child in catalog.children(root))
        if has_parts or not is_plain or (header.system, header.tools) != (settings.system, settings.tools):
            return False
    if any(isinstance(act, Paid) for act in acts):
        return False
    ids = [act.message.id_at(position) for position, act in enumerate(said, 1)]
    usage = [act.usage for act in said if act.reply]
    return ids == [entry.id for entry in root.entries()] and usage == [call.usage for call in root.calls()]


def _notice(earlier: Ledger) -> str:
    return (
        f"An earlier lcm-tui imported this file as session {earlier.id}, which stays as it is. This new session is "
        f"the corrected reading; `lcm-tui forget {earlier.id}` removes the old one."
    )
