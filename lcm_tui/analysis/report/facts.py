"""All that a report needs of one session: a few kilobytes, however large its file is."""

import io
import json
import tempfile
from array import array
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from lcm_tui.analysis.bill import BillItem, PromptContents, bill_of
from lcm_tui.analysis.costs import Charge, Tally, Tariff
from lcm_tui.analysis.findings.finding import Finding
from lcm_tui.analysis.findings.review import Review, Timeline, review, review_of
from lcm_tui.analysis.history import History, history_of_transcript
from lcm_tui.analysis.pauses import Savings
from lcm_tui.analysis.tool_calls import shortened
from lcm_tui.analysis.why.explanation import Remarks
from lcm_tui.analysis.why.wishes import wishes_in
from lcm_tui.clients.sources.opening import opened, stamp_of
from lcm_tui.core.errors import BadInput, NotFound
from lcm_tui.core.strings import counted, sendable
from lcm_tui.store import catalog, packing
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


class QuarterHour(NamedTuple):
    """One model's calls within a quarter of an hour."""

    time: float
    model: str
    tally: Tally


class Dated(NamedTuple):
    finding: Finding
    time: float


class Details(NamedTuple):
    """What it takes to work the figures out again for a part of the session."""

    calls: list[Charge]
    contents: list[PromptContents]
    timeline: Timeline


class Sums(NamedTuple):
    quarters: list[QuarterHour]
    bill: list[BillItem]
    savings: Savings
    curve: list[int]
    """The prompt's size over the session."""

    @classmethod
    def of(cls, calls: list[Charge], contents: list[PromptContents]) -> "Sums":
        savings = Savings.sum(call.savings for call in calls)
        return cls(_quarters(calls), bill_of(contents, calls), savings, _curve(calls))


@dataclass(frozen=True, slots=True)
class Facts:
    glance: Glance
    sums: Sums
    findings: list[Dated]
    remarks: Remarks
    parts: list[str]
    """Where its sub-agents' sessions are."""
    warnings: list[str]
    last_copy: tuple[int, int] | None
    """The key and step of the last call that its log marks as another session's."""
    is_proxied: bool = False
    client: str = ""
    """The title of the agent whose calls the proxy recorded."""
    is_brief: bool = False
    """Whether it has only what `brief_facts` reads."""
    packed: bytes = b""
    """The keys and the details. Left packed, because most reports need only the sums and the keys."""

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
        calls = [charge for charge in [*review.calls, *review.other_calls] if not charge.is_copy]
        sums, timeline = Sums.of(calls, review.contents), review.timeline
        glance = Glance(
            shortened(title, 100), project, format, *timeline.span, timeline.active,
            Tally.sum(quarter.tally for quarter in sums.quarters).known_cost, len(review.calls),
            review.compactions, len(timeline.messages), shortened(review.last_typed, 200),
        )  # fmt: skip
        dated = [Dated(finding, review.time_at(finding.step)) for finding in review.findings]
        last_copy = next(((call.key, call.step) for call in reversed(review.calls) if call.is_copy), None)
        keys = array("q", [charge.key for charge in calls if charge.is_paid])
        packed = len(keys).to_bytes(_KEY_BYTES) + keys.tobytes() + _packed(Details(calls, review.contents, timeline))
        return cls(glance, sums, dated, review.remarks, list(parts), list(warnings), last_copy, packed=packed)

    @property
    def keys(self) -> "array[int]":
        """Those of the calls that it paid for."""
        return array("q", self.packed[_KEY_BYTES : self._keys_end])

    @property
    def _keys_end(self) -> int:
        return _KEY_BYTES * (1 + int.from_bytes(self.packed[:_KEY_BYTES]))

    def details(self) -> Details:
        return msgspec.json.decode(packing.unpacked(self.packed[self._keys_end :]), type=Details)

    def pack(self) -> bytes:
        """All but `packed`."""
        return _packed(replace(self, packed=b""))

    @classmethod
    def unpack(cls, data: bytes, packed: bytes) -> "Facts":
        return replace(msgspec.json.decode(packing.unpacked(data), type=cls), packed=packed)


def _quarters(charges: Iterable[Charge]) -> list[QuarterHour]:
    groups: dict[tuple[float, str], list[Charge]] = defaultdict(list)
    for charge in charges:
        if charge.usage:
            groups[charge.time // _QUARTER_HOUR * _QUARTER_HOUR, charge.model].append(charge)
    return [QuarterHour(time, model, Tally.of(group)) for (time, model), group in groups.items()]


def _curve(calls: list[Charge]) -> list[int]:
    sizes = [call.usage.prompt for call in calls if call.usage and call.number]
    count = min(len(sizes), _CURVE_POINTS)
    return [sizes[(index + 1) * len(sizes) // count - 1] for index in range(count)]


def _packed(value: object) -> bytes:
    try:
        data = msgspec.json.encode(value)
    except UnicodeEncodeError:  # Half an emoji, which a log's JSON can hold and UTF-8 cannot.
        data = sendable(json.dumps(msgspec.to_builtins(value), ensure_ascii=False)).encode()
    return packing.packed(data)


def facts_of_ledger(ledger: Ledger) -> Facts:
    info = catalog.info(ledger)
    facts = Facts.of(review(ledger), info.title, info.folder, str(info.session_kind))
    agent = next((event.data["agent"] for event in ledger.find_events("client")), "")
    return replace(facts, is_proxied=info.session_kind.is_proxied, client=agent)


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
    damaged = transcript.totals.damaged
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
    whole = own.with_subagents(subagents).with_unlisted(tariff)
    parts = (str(part) for part in seen if part != path)
    return Facts.of(whole, transcript.title or path.stem, reader.folder_of(path), reader.format, parts, warnings)


def brief_facts(path: Path) -> Facts:
    """Only where and when it ran, and what the person wished for. That is a third of the work, and all `why` needs."""
    try:
        transcript = _transcript(path)
    except IsExport:
        return facts_of_file(path)
    history = history_of_transcript(transcript, transcript.first_time or stamp_of(path).modified)
    reader, times = transcript.reader, [each.time for each in history.messages] or [0.0]
    glance = Glance("", reader.folder_of(path), reader.format, min(times), max(times), 0, None, 0, 0, 0, "")
    parts = [str(each.path) for each in transcript.subagents(path) if each.path != path]
    return Facts(glance, Sums.of([], []), [], Remarks([], wishes_in(history), []), parts, [], None, is_brief=True)


def history_of_file(path: Path) -> History:
    transcript = _transcript(path)
    return history_of_transcript(transcript, transcript.first_time or stamp_of(path).modified)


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
