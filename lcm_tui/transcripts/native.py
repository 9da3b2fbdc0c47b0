"""Our own export: JSON Lines that `import` restores whole. docs/architecture.md describes the format."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from msgspec.structs import asdict

from lcm_tui.core.errors import BadInput, NotFound
from lcm_tui.core.events import Event, SessionInfo
from lcm_tui.core.ids import digest
from lcm_tui.core.layout import Layout
from lcm_tui.core.messages import Message
from lcm_tui.core.meter import Meter
from lcm_tui.core.session_kind import STORED_NAME, SessionKind, as_stored
from lcm_tui.core.stored import checked, stored_fields
from lcm_tui.core.strings import one_line
from lcm_tui.core.summaries import Summary
from lcm_tui.dialects.fields import as_dict
from lcm_tui.store import catalog, corrections, files, maps, requests, reruns
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import END, Ledger
from lcm_tui.transcripts.transcript import EXPORT_FORMAT, is_export

VERSION = 3
Record = dict[str, Any]

_INFO_FIELDS = ("id", "title", "session_kind", "created", "folder", "parent", "relation", "parent_step")
_SESSION_ID = re.compile(r"[0-9a-f]{12}")
"""An id also names a lock file."""
_ATTACHED: dict[str, Callable[..., None]] = {
    requests.RECORD: requests.restore_record,
    files.RECORD: files.restore_record,
    maps.RECORD: maps.restore_record,
}


def export_lines(ledger: Ledger) -> Iterator[str]:
    """The session with its sub-agents and branches, in ASCII. Each line ends with its newline."""
    check = ""
    for record in map(dict, _records(ledger)):
        check = _next_check(check, record)
        yield json.dumps(record | {"check": check}, separators=(",", ":")) + "\n"


def restore(store: Store, records: Iterable[object]) -> Ledger:
    """Store an export, header first, or nothing of it. Steps that the store has already are not added again."""
    sessions: dict[str, _Restoring] = {}
    with store.transaction():
        for number, record in _checked(records):
            try:
                _restore_record(store, record, sessions)
            except (BadInput, LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
                raise _damaged(f"record {number} is not valid ({one_line(str(error), 80).rstrip('.')})") from error
        if not sessions or not all(session.steps for session in sessions.values()):
            raise _damaged("it holds no session")
        from lcm_tui.engine.verify import session_problems  # Every import of a log loads this module.

        problems = [problem for each in sessions.values() if each.grew for problem in session_problems(each.ledger)]
        if problems:
            raise _damaged(f"it fails verification ({problems[0].rstrip('.')})")
    return next(iter(sessions.values())).ledger


def _records(root: Ledger) -> Iterator[Mapping[str, object]]:
    yield {"format": EXPORT_FORMAT, "version": VERSION}
    family = [root]
    for ledger in family:
        info = catalog.info(ledger)
        yield {"type": "session"} | as_stored({name: getattr(info, name) for name in _INFO_FIELDS})
        yield from requests.export_records(ledger, info.steps)
        yield from _event_records(ledger, 1, info.steps)
        yield from files.export_records(ledger)
        yield from maps.export_records(ledger)
        yield from reruns.export_records(ledger)
        yield from corrections.export_records(ledger)
        family += [catalog.find(root.store, child.id) for child in catalog.children(ledger) if child.is_part]
    yield {"type": "end"}


def _event_records(ledger: Ledger, first: int, last: int) -> Iterator[Record]:
    made: dict[int, list[str]] = {}
    for id, step in ledger.summaries.steps().items():
        made.setdefault(step, []).append(id)
    for event, entry in ledger.history(first, last):
        record: Record = {"type": "event", "step": event.step, "kind": event.kind, "time": event.time}
        record |= {
            "meter": asdict(event.meter),
            "data": {name: value for name, value in event.data.items() if name != "sizes"},
        }
        if entry:
            message = ledger.message(entry)
            record["message"] = {"id": entry.id, "role": entry.role, "origin": entry.origin, "tokens": entry.tokens}
            record["message"] |= {"thinking": entry.thinking, "content": message.content}
            if message.said is not None:
                record["message"]["said"] = message.said
        if event.step in made:
            record["summaries"] = [stored_fields(ledger.summaries.get(id)) for id in made[event.step]]
        if (layout := ledger.layout(event)).step == event.step:
            record["layout"] = layout.to_json()
        yield record


def _next_check(previous: str, record: Record) -> str:
    """Each line's check covers all lines up to it, so a change is found before anything is read from it."""
    return digest([previous, record])[:16]


def _checked(records: Iterable[object]) -> Iterator[tuple[int, Record]]:
    """The records between the header and the end, with their numbers."""
    check, ended = "", False
    for number, line in enumerate(records, 1):
        if number == 1:
            _check_version(line)
        if ended:
            raise _damaged(f"it goes on after its end, at record {number}")
        record = dict(line) if isinstance(line, dict) else {}
        if record.pop("check", None) != (check := _next_check(check, record)):
            raise _damaged(f"record {number} was changed, or one before it is missing")
        ended = record.get("type") == "end"
        if number > 1 and not ended:
            yield number, record
    if not ended:
        raise _damaged("it is cut off")


def _check_version(header: object) -> None:
    if not is_export(header) or not isinstance(version := as_dict(header)["version"], int):
        raise _damaged("its header is missing")
    if version > VERSION:
        raise BadInput(f"This export has format {version}, from a newer lcm-tui; upgrade to import it.")


def _damaged(cause: str) -> BadInput:
    return BadInput(f"Nothing was imported from this export: {cause}; export the session again.")


def _restore_record(store: Store, record: Record, sessions: dict[str, "_Restoring"]) -> None:
    if record["type"] == "session":
        given: dict[str, Any] = record | {"session_kind": SessionKind(record[STORED_NAME])}
        info = SessionInfo(**{name: given[name] for name in _INFO_FIELDS})
        if not _SESSION_ID.fullmatch(info.id):
            raise ValueError("its id is not a session's")
        if info.parent in sessions:
            info = replace(info, parent=sessions[info.parent].ledger.id)
        sessions[info.id] = _Restoring(store, info)
    elif record["type"] == "event":
        sessions[next(reversed(sessions), "")].take(record)
    elif record["type"] == reruns.RECORD:
        reruns.put(sessions[next(reversed(sessions), "")].ledger, record["result"])
    elif record["type"] == corrections.RECORD:
        corrections.dismiss(sessions[next(reversed(sessions), "")].ledger, str(record["key"]))
    else:
        _ATTACHED[record["type"]](store, record)


class _Restoring:
    """Follows the stored session of the same id while the two agree. Where they part, the export becomes a fork."""

    def __init__(self, store: Store, info: SessionInfo) -> None:
        self._store = store
        self._info = info
        self.steps = 0
        self.grew = False
        self.ledger = self._existing(info.id) or catalog.create(store, info)
        self._stored = _event_records(self.ledger, 1, END)

    def take(self, record: Record) -> None:
        self.steps += 1
        while not self.grew and (stored := next(self._stored, None)):
            if digest(stored) == digest(record):
                return
            self._part(digest([self.ledger.id, record])[:12])
        self.grew = True
        self._append(record)

    def _existing(self, id: str) -> Ledger | None:
        try:
            return catalog.find(self._store, id)
        except NotFound:
            return None

    def _part(self, id: str) -> None:
        fork = replace(self._info, id=id, relation="fork")
        self.ledger = self._existing(id) or catalog.branch(self.ledger, self.steps - 1, fork)
        self._stored = _event_records(self.ledger, self.steps, END)

    def _append(self, record: Record) -> None:
        ledger, step, key, data = self.ledger, record["step"], None, record["data"]
        if step != self.steps:
            raise ValueError("its step is out of order")
        position, layout_key = ((head := ledger.head()).position, head.layout_key) if step > 1 else (0, 0)
        if fields := record.get("message"):
            position += 1
            message = Message.of(fields["role"], fields["content"], fields["origin"], fields.get("said"))
            entry = ledger.put_message(message, position, step, (fields["tokens"], fields["thinking"]))
            key, data = entry.key, {**data, "sizes": [entry.tokens, entry.thinking]} if entry.has_own_sizes else data
        for fields in record.get("summaries", ()):
            ledger.summaries.put(checked(fields, Summary, "summary"), step)
        if "layout" in record:
            layout_key = ledger.put_layout(Layout.from_json(record["layout"]))
        meter = Meter(**record["meter"])
        ledger.put_event(Event(step, record["kind"], record["time"], position, layout_key, meter, data), key)
