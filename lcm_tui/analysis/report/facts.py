"""All that a report needs of one session: a few kilobytes, however large its file is."""

import io
import json
import tempfile
import zlib
from array import array
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from lcm_tui.analysis.costs import Charge, Tally, Tariff
from lcm_tui.analysis.findings.finding import Evidence, Finding
from lcm_tui.analysis.findings.review import Review, review, review_of
from lcm_tui.analysis.history_sources import history_of_transcript
from lcm_tui.analysis.tool_calls import shortened
from lcm_tui.clients.sources.opening import opened, stamp_of
from lcm_tui.core.errors import BadInput, NotFound
from lcm_tui.core.messages import Usage
from lcm_tui.core.strings import counted
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger
from lcm_tui.transcripts.transcript import IsExport, Transcript

_QUARTER_HOUR = 900
"""Every time zone's day begins on one."""
_CURVE_POINTS = 60
_KEY_BYTES = 8


class Glance(NamedTuple):
    title: str
    project: str
    """The folder that the agent worked in, if the session says."""
    format: str
    started: float
    ended: float
    """The time of its last message."""
    active: float
    cost: float | None
    calls: int
    compactions: int
    messages: int
    preview: str
    """The last thing that the person typed."""


class Spell(NamedTuple):
    """One model's calls within a quarter of an hour."""

    time: float
    model: str
    tally: Tally


class Dated(NamedTuple):
    finding: Finding
    time: float


@dataclass(frozen=True, slots=True)
class Facts:
    glance: Glance
    spells: list[Spell]
    findings: list[Dated]
    curve: list[int]
    """The prompt's size over the session."""
    parts: list[str]
    """Where its sub-agents' sessions are."""
    warnings: list[str]
    packed_calls: bytes
    """Left packed, because most reports need only the spells and the keys."""

    @classmethod
    def of(
        cls,
        review: Review,
        title: str,
        project: str,
        format: str,
        parts: Iterable[str] = (),
        warnings: Iterable[str] = (),
    ) -> "Facts":
        paid = [charge for charge in [*review.calls, *review.other_calls] if charge.is_paid]
        spells = spells_of(paid)
        cost = Tally.sum(spell.tally for spell in spells).known_cost
        glance = Glance(
            shortened(title, 100), project, format, review.started, review.ended, review.active,
            cost, len(review.calls), review.compactions, review.messages, shortened(review.last_typed, 200),
        )  # fmt: skip
        dated = [Dated(finding, review.time_at(finding.step)) for finding in review.findings]
        keys = array("q", [charge.key for charge in paid]).tobytes()
        rows = [[*charge[:4], charge.usage and charge.usage.as_list()[:5], *charge[5:]] for charge in paid]
        packed = len(paid).to_bytes(_KEY_BYTES) + keys + _packed(rows)
        return cls(glance, spells, dated, _curve(review.calls), list(parts), list(warnings), packed)

    @property
    def keys(self) -> "array[int]":
        """Those of `calls()`, in the same order."""
        return array("q", self.packed_calls[_KEY_BYTES : self._keys_end])

    @property
    def _keys_end(self) -> int:
        return _KEY_BYTES * (1 + int.from_bytes(self.packed_calls[:_KEY_BYTES]))

    def calls(self) -> list[Charge]:
        """All that it paid for."""
        rows = json.loads(zlib.decompress(self.packed_calls[self._keys_end :]))
        return [Charge._make([*row[:4], Usage(*row[4]), *row[5:]]) for row in rows]

    def pack(self) -> bytes:
        """All but `packed_calls`."""
        spells = [[time, model, *tally[:-1], sorted(tally.unpriced)] for time, model, tally in self.spells]
        return _packed([self.glance, spells, self.findings, self.curve, self.parts, self.warnings])

    @classmethod
    def unpack(cls, data: bytes, calls: bytes) -> "Facts":
        glance, spells, findings, curve, parts, warnings = json.loads(zlib.decompress(data))
        spells = [Spell(time, model, Tally._make([*sums, frozenset(rest)])) for time, model, *sums, rest in spells]
        dated = [
            Dated(Finding._make([*fields, tuple(map(Evidence._make, evidence)), remedy]), time)
            for (*fields, evidence, remedy), time in findings
        ]
        return cls(Glance(*glance), spells, dated, curve, parts, warnings, calls)


def spells_of(charges: Iterable[Charge]) -> list[Spell]:
    groups: dict[tuple[float, str], list[Tally]] = defaultdict(list)
    for charge in charges:
        groups[charge.time // _QUARTER_HOUR * _QUARTER_HOUR, charge.model].append(charge.tally)
    return [Spell(time, model, Tally.sum(tallies)) for (time, model), tallies in groups.items()]


def _curve(calls: list[Charge]) -> list[int]:
    sizes = [call.usage.prompt for call in calls if call.usage]
    count = min(len(sizes), _CURVE_POINTS)
    return [sizes[(index + 1) * len(sizes) // count - 1] for index in range(count)]


def _packed(value: object) -> bytes:
    return zlib.compress(json.dumps(value, separators=(",", ":")).encode(), 1)


# Works out one session's facts, from its file or from the store.


def facts_of_ledger(ledger: Ledger) -> Facts:
    info = catalog.info(ledger)
    return Facts.of(review(ledger), info.title, info.folder, str(info.truth))


def facts_of_file(path: Path) -> Facts:
    """With its sub-agents, and theirs. Raises BadInput or NotFound as an import would."""
    try:
        transcript = _transcript(path)
    except IsExport:
        with scratch_import(path) as ledger:
            return facts_of_ledger(ledger)
    reader = transcript.reader
    tariff = Tariff(reader.header.bills)
    own = _review(transcript, path, tariff)
    damaged = transcript.counts["skipped"]
    warnings = [f"Skipped {counted(damaged, 'damaged record')} of {path}."] if damaged else []
    waiting, seen, subagents = deque(transcript.subagents(path)), {path: None}, []
    while waiting:
        if (file := waiting.popleft()).path in seen:
            continue
        seen[file.path] = None
        try:
            child = Transcript(io.BytesIO(file.data)) if file.data else _transcript(file.path)
            subagents.append((file.title or child.title, _review(child, path if file.data else file.path, tariff)))
            waiting += child.subagents(file.path)
        except (BadInput, NotFound) as error:
            warnings.append(f"Left out a sub-agent. {error}")
    whole = own.with_subagents(subagents).with_bill(tariff)
    parts = (str(part) for part in seen if part != path)
    return Facts.of(whole, transcript.title or path.stem, reader.folder_of(path), reader.format, parts, warnings)


@contextmanager
def scratch_import(path: Path) -> Iterator[Ledger]:
    """The file as a session of a store that is gone afterwards."""
    from lcm_tui.transcripts.importer import import_file

    with tempfile.TemporaryDirectory() as folder, closing(Store(Path(folder, "lcm.db"))) as store:
        yield catalog.find(store, import_file(store, path).session)


def _transcript(path: Path) -> Transcript:
    with opened(path) as file:
        return Transcript(file, path=path)


def _review(transcript: Transcript, path: Path, tariff: Tariff) -> Review:
    return review_of(history_of_transcript(transcript, transcript.first_time or stamp_of(path).modified), tariff)
