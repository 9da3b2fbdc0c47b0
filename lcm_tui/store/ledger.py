"""One session's append-only ledger, with the messages and layouts that its events refer to."""

import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from msgspec.structs import astuple, replace

from lcm_tui.core.errors import NotFound
from lcm_tui.core.events import Call, Entry, Event, EventData, EventKind, Original
from lcm_tui.core.layout import Layout, StandIn
from lcm_tui.core.messages import Message
from lcm_tui.core.meter import Meter
from lcm_tui.core.strings import from_bytes, sendable, to_bytes
from lcm_tui.core.summaries import Summary
from lcm_tui.core.tokens import message_tokens, thinking_tokens
from lcm_tui.store.database import Store
from lcm_tui.store.packing import pack, to_json, unpack, unpack_text, unpacked_in_sql


class SummaryTable:
    """The summaries that one session has made. Forks and equal replays share the rows."""

    def __init__(self, store: Store, session_key: int) -> None:
        self._store = store
        self._session = session_key
        self.get = lru_cache(maxsize=2048)(self._read)

    def _read(self, id: str) -> Summary:
        sql = """SELECT depth, first, last, method, coalesce(own.tokens, s.tokens),
            coalesce(own.source_tokens, s.source_tokens), details, text FROM summaries s
            LEFT JOIN session_summaries own ON own.session = ? AND own.summary = id WHERE id = ?"""
        rows = self._store.rows(sql, [self._session, id])
        if not rows:
            raise NotFound(f"There is no summary {id}.")
        depth, first, last, method, tokens, source_tokens, details, packed = rows[0]
        edges = self._store.rows("SELECT child FROM summary_children WHERE parent = ? ORDER BY rank", [id])
        try:
            failures, files, focus, stale = json.loads(details)
            text, children = from_bytes(zlib.decompress(packed)), tuple(child for (child,) in edges)
        except (ValueError, TypeError, zlib.error) as error:
            raise self._store.damaged(id) from error
        return Summary(
            id, depth, first, last, children, text, method, tokens, source_tokens,
            tuple(failures), tuple(files), focus, stale,
        )  # fmt: skip

    def steps(self) -> dict[str, int]:
        """The step at which each was made, oldest first. Includes those since undone or rewritten."""
        sql = """SELECT summary, step FROM session_summaries JOIN summaries ON id = summary
            WHERE session = ? ORDER BY step, depth, first"""
        return dict(self._store.rows(sql, [self._session]))

    def step(self, id: str) -> int | None:
        sql = "SELECT step FROM session_summaries WHERE session = ? AND summary = ?"
        step: int | None = self._store.value(sql, [self._session, id])
        return step

    def with_prefix(self, prefix: str) -> list[Summary]:
        """At most two, which is enough to tell whether the prefix is unique."""
        sql = "SELECT summary FROM session_summaries WHERE session = ? AND summary >= ? AND summary < ? || '~' LIMIT 2"
        return [self.get(id) for (id,) in self._store.rows(sql, [self._session, sendable(prefix), sendable(prefix)])]

    def put(self, summary: Summary, step: int) -> None:
        details = to_json([summary.failures, summary.files, summary.focus, summary.stale])
        row = [summary.id, summary.depth, summary.first, summary.last, summary.method, summary.tokens]
        row += [summary.source_tokens, details, zlib.compress(to_bytes(summary.text))]
        self._store.execute("INSERT OR IGNORE INTO summaries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        for rank, child in enumerate(summary.children):
            self._store.execute("INSERT OR IGNORE INTO summary_children VALUES (?, ?, ?)", [summary.id, rank, child])
        # A size is kept once unless it differs, so that no copy goes unread and unchecked.
        sql = """INSERT OR IGNORE INTO session_summaries
            SELECT ?, id, ?, nullif(?, tokens), nullif(?, source_tokens) FROM summaries WHERE id = ?"""
        self._store.execute(sql, [self._session, step, summary.tokens, summary.source_tokens, summary.id])


END = 2**62
_PAGE = 500
_NEXT_REQUEST_WITHIN = 20
_SMALL_SHAPE = 1000
"""A larger one may hold images, and is read alone."""
_EVENT = "SELECT step, kind, time, position, layout, base, surplus, unseen, counted, scale, data FROM events"
_ENTRY = "m.id, m.key, e.position, e.step, m.role, m.origin, m.tokens, m.thinking, m.calls, m.results, e.data"
_JOIN = "FROM events e INDEXED BY events_by_position JOIN messages m ON m.key = e.message"
_EVENT_OF = "CROSS JOIN events e INDEXED BY events_by_position ON e.position = m.position AND e.message = m.key"
WORDS_JOIN = f"words CROSS JOIN messages m ON m.key = words.rowid {_EVENT_OF}"
"""Bound it with `+e.position`: without the sign, SQLite walks that whole range for each match."""
OWN = "e.session = ? AND e.message IS NOT NULL"
SPAN = f"{_JOIN} WHERE {OWN} AND e.position BETWEEN ? AND ?"
"""A session's messages between two positions."""
_IS_RARE = "kind NOT IN ('message', 'call')"


class Ledger:
    """Steps and message positions count from 1. Ranges include both ends."""

    def __init__(self, store: Store, key: int, id: str) -> None:
        self.store = store
        self.key = key
        self.id = id
        self.summaries = SummaryTable(store, key)
        self._cached_layout = lru_cache(maxsize=16)(self._read_layout)  # With its name index, one can be 0.5 MB.
        self._written: tuple[list[Any], int, object] | None = None
        """The row of the last event put here, with the store's `rollbacks` and `moment` then. It is often the head."""
        self._tail: tuple[int, list[Entry]] = (0, [])

    def head(self) -> Event:
        if (written := self._written) and written[1] == self.store.rollbacks:
            if written[2] and written[2] == self.store.moment:
                return _event(written[0])
            newest = self.store.value("SELECT max(step) FROM events WHERE session = ?", [self.key])
            if newest == written[0][0] and written[1] == self.store.rollbacks:
                return _event(written[0])
        rows = self.store.rows(f"{_EVENT} WHERE session = ? ORDER BY step DESC LIMIT 1", [self.key])
        if not rows:
            raise NotFound(f"Session {self.id} no longer exists.")
        return _event(rows[0])

    def event(self, step: int | None = None) -> Event:
        """The event at a step; by default the newest."""
        if step is None:
            return self.head()
        if 0 < step < END and (found := self.events(step, step)):
            return found[0]
        raise NotFound(f"There is no step {step}; this session has steps 1 to {self.head().step}.")

    def events(self, first: int = 1, last: int = END) -> list[Event]:
        sql = f"{_EVENT} WHERE session = ? AND step BETWEEN ? AND ? ORDER BY step"
        return [_event(row) for row in self.store.rows(sql, [self.key, first, last])]

    def history(self, first: int = 1, last: int = END) -> Iterator[tuple[Event, Entry | None]]:
        """Events in order, each with its message if it has one, read a page at a time."""
        sql = f"{_EVENT} WHERE session = ? AND step BETWEEN ? AND ? ORDER BY step LIMIT {_PAGE}"
        while events := [_event(row) for row in self.store.rows(sql, [self.key, first, last])]:
            entries = {entry.step: entry for entry in self.entries(events[0].position, events[-1].position)}
            yield from ((event, entries.get(event.step)) for event in events)
            first = events[-1].step + 1

    def find_events(self, *kinds: EventKind, first: int = 1, last: int = END) -> list[Event]:
        """The events of the given kinds, or of all, but never messages or calls."""
        chosen = f"AND kind IN ({','.join('?' * len(kinds))})" if kinds else ""
        sql = f"{_EVENT} INDEXED BY marks WHERE session = ? AND {_IS_RARE} {chosen} AND step BETWEEN ? AND ?"
        return [_event(row) for row in sorted(self.store.rows(sql, [self.key, *kinds, first, last]))]

    def steps_of_kind(self, kind: EventKind) -> list[int]:
        sql = f"SELECT step FROM events INDEXED BY marks WHERE session = ? AND {_IS_RARE} AND kind = ? ORDER BY step"
        return [step for (step,) in self.store.rows(sql, [self.key, kind])]

    def sizes(self, steps: Iterable[int]) -> dict[int, int]:
        """The prompt's tokens at each of the steps."""
        sql = "SELECT step, base + surplus FROM events WHERE session = ? AND step IN (SELECT value FROM json_each(?))"
        return dict(self.store.rows(sql, [self.key, to_json(list(steps))]))

    def times(self, positions: Iterable[int]) -> dict[int, float]:
        """When each of the messages came."""
        sql = f"""SELECT e.position, e.time / 1e3 FROM events e INDEXED BY events_by_position
            WHERE {OWN} AND e.position IN (SELECT value FROM json_each(?))"""
        return dict(self.store.rows(sql, [self.key, to_json(list(positions))]))

    def scales(self, first: int, last: int) -> dict[int, float]:
        """The calibration at each step of a range."""
        sql = "SELECT step, scale / 1e3 FROM events WHERE session = ? AND step BETWEEN ? AND ?"
        return dict(self.store.rows(sql, [self.key, first, last]))

    def events_with_usage(self) -> Iterator[Event]:
        sql = f"""{_EVENT} WHERE session = ? AND instr(data, '"usage"') ORDER BY step"""
        return (event for event in map(_event, self.store.rows(sql, [self.key])) if "usage" in event.data)

    def call_events(self) -> list[Event]:
        sql = f"{_EVENT} WHERE session = ? AND kind = 'call' ORDER BY step"
        return [_event(row) for row in self.store.rows(sql, [self.key])]

    def calls(self, last: int = END) -> list[Call]:
        sql = f"""{_EVENT} WHERE session = ? AND step <= ?
            AND (kind = 'call' OR (kind IN ('message', 'error', 'usage')
                AND (instr(data, '"usage"') OR instr(data, '"latency"')))) ORDER BY step"""
        calls: list[Call] = []
        for event in map(_event, self.store.rows(sql, [self.key, last])):
            if event.kind == "call":
                model = event.data.get("model", "")
                calls.append(Call(len(calls) + 1, event.step, event.meter.tokens, None, model, event.time))
            elif calls and calls[-1].usage is None:
                call = calls[-1]
                usage, latency = event.usage, event.data.get("latency")
                calls[-1] = Call(call.number, call.step, call.estimated, usage, call.model, call.time, latency)
        return calls

    def open_call(self) -> Event | None:
        """The newest call, unless a reply has followed it."""
        sql = """SELECT step, kind FROM events e WHERE session = ? AND (kind = 'call'
            OR (SELECT role FROM messages WHERE key = e.message) = 'assistant') ORDER BY step DESC LIMIT 1"""
        return next((self.event(step) for step, kind in self.store.rows(sql, [self.key]) if kind == "call"), None)

    def layout(self, event: Event) -> Layout:
        return self._cached_layout(event.layout_key, self.store.rollbacks)

    def _read_layout(self, key: int, _rollbacks: int) -> Layout:
        try:
            data = zlib.decompress(self.store.value("SELECT data FROM layouts WHERE key = ?", [key]) or b"")
        except zlib.error as error:
            raise self.store.damaged(f"a layout of session {self.id}") from error
        return Layout.from_json(json.loads(data))

    def entries(self, first: int = 1, last: int = END) -> list[Entry]:
        sql = f"SELECT {_ENTRY} {SPAN} ORDER BY e.position"
        return [_entry(row) for row in self.store.rows(sql, [self.key, first, last])]

    def tail(self, first: int, last: int) -> list[Entry]:
        """The entries that end a prompt. Nearby steps share most of them, so only the others are read."""
        rollbacks, (then, known) = self.store.rollbacks, self._tail
        start = known[0].position if known and then == rollbacks else END
        found = known[first - start : last - start + 1] if start <= first <= last else []
        if first + len(found) <= last:
            found += self.entries(first + len(found), last)
        self._tail = rollbacks, found
        return found.copy()

    def entry(self, position: int) -> Entry:
        if found := self.entries(position, position):
            return found[0]
        raise NotFound(f"There is no message #{position} in this session.")

    def entries_with_prefix(self, prefix: str) -> list[Entry]:
        """At most two, which is enough to tell whether the prefix is unique."""
        sql = f"SELECT {_ENTRY} FROM messages m {_EVENT_OF} WHERE {OWN} AND m.id >= ? AND m.id < ? || '~' LIMIT 2"
        return [_entry(row) for row in self.store.rows(sql, [self.key, sendable(prefix), sendable(prefix)])]

    def newest_human(self, last: int = END) -> Entry | None:
        sql = f"""SELECT {_ENTRY} {_JOIN} WHERE {OWN} AND e.position <= ? AND m.origin = 'human'
            ORDER BY e.position DESC LIMIT 1"""
        return next(map(_entry, self.store.rows(sql, [self.key, last])), None)

    def originals(self, first: int = 1, last: int = END) -> Iterator[Original]:
        """Messages in order, read a page at a time."""
        while first <= last and (entries := self.entries(first, min(last, first + _PAGE - 1))):
            yield from map(Original, entries, self.messages(entries))
            first += len(entries)

    def messages(self, entries: Sequence[Entry]) -> Iterator[Message]:
        """In the order given, read a page at a time."""
        sql = "SELECT text, shape, said FROM json_each(?) AS wanted CROSS JOIN messages m ON m.key = wanted.value"
        for start in range(0, len(entries), _PAGE):
            page = entries[start : start + _PAGE]
            for entry, row in zip(page, self.store.rows(sql, [to_json([entry.key for entry in page])]), strict=True):
                yield self._unpacked(entry, *row)

    def typed(self, first: int = 1, last: int = END) -> list[tuple[Entry, str]]:
        """The messages in which the person wrote something, with what they wrote."""
        sql = f"""SELECT {_ENTRY}, m.text, iif(length(m.shape) < {_SMALL_SHAPE}, m.shape, NULL), m.said {SPAN}
            AND (m.origin = 'human' OR m.said IS NOT NULL) ORDER BY e.position"""
        found, retyped = [], self.retyped(first, last)
        for *columns, text, shape, said in self.store.rows(sql, [self.key, first, last]):
            entry = _entry(columns)
            message = self._unpacked(entry, text, shape, said) if shape else self.message(entry)
            if typed := retyped.get(entry.position, message.typed):
                found.append((entry, typed))
        return found

    def retyped(self, first: int = 1, last: int = END) -> dict[int, str]:
        """By position, the person's part of the messages that the next request showed to hold a client's note."""
        sql = f"""SELECT e.data FROM events e INDEXED BY events_by_position
            WHERE {OWN} AND e.position BETWEEN ? AND ? AND instr(e.data, '"retyped"')"""
        rows = self.store.rows(sql, [self.key, first, min(last, END) + _NEXT_REQUEST_WITHIN])
        return {position: typed for (data,) in rows for position, typed in json.loads(data).get("retyped", ())}

    def answered(self, first: int, last: int) -> dict[int, int]:
        """The position at which the agent ended its turn, for each of the person's messages that it was left to end."""
        sql = f"""SELECT e.position, (SELECT later.position * (next.origin = 'agent')
                FROM events later INDEXED BY events_by_position
                JOIN messages next ON next.key = later.message
                WHERE later.session = e.session AND later.message IS NOT NULL AND later.position > e.position
                AND (next.origin = 'human' OR (next.origin = 'agent' AND NOT next.calls))
                ORDER BY later.position LIMIT 1)
            {SPAN} AND m.origin = 'human'"""
        return {position: end for position, end in self.store.rows(sql, [self.key, first, last]) if end}

    def texts_at(self, positions: Iterable[int]) -> Iterator[tuple[Entry, str]]:
        """Messages with their searchable text, in the order given, read a page at a time."""
        sql = f"SELECT {_ENTRY}, m.text {_JOIN} WHERE {OWN} AND e.position IN (SELECT value FROM json_each(?))"
        remaining = iter(positions)
        while page := list(islice(remaining, _PAGE)):
            rows = {row[2]: row for row in self.store.rows(sql, [self.key, to_json(page)])}
            yield from ((_entry(rows[position][:-1]), unpack_text(rows[position][-1])) for position in page)

    def message(self, entry: Entry) -> Message:
        return self._unpacked(
            entry, *self.store.rows("SELECT text, shape, said FROM messages WHERE key = ?", [entry.key])[0]
        )

    def _unpacked(self, entry: Entry, text: bytes, shape: bytes, said: bytes | None) -> Message:
        try:
            return Message(entry.role, unpack(text, shape), entry.origin, None if said is None else from_bytes(said))
        except (ValueError, TypeError, AttributeError, LookupError, StopIteration, zlib.error) as error:
            raise self.store.damaged(f"message #{entry.position} of session {self.id}") from error

    def is_searchable(self, original: Original) -> bool:
        """Whether the text that search scans is the message's, with nothing added or changed between its pieces."""
        sql = f"SELECT {unpacked_in_sql('text')} = ? FROM messages WHERE key = ?"
        return bool(self.store.value(sql, [to_bytes(original.message.text), original.entry.key]))

    def put_message(self, message: Message, position: int, step: int, sizes: tuple[int, int] | None = None) -> Entry:
        """Store a message, unless some session already has it. `put_event` makes it part of this one.

        `sizes` are its tokens and those of its thinking, where an earlier estimate has to stand.
        """
        id = message.id_at(position)
        text, shape = pack(message.content)
        tokens, thinking = sizes or (message_tokens(message), thinking_tokens(message.content))
        calls, results = message.tool_counts
        row = [position, id, message.origin, message.role, tokens, thinking, calls, results, text, shape]
        row.append(None if message.said is None else to_bytes(message.said))
        sql = "INSERT INTO messages VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
        cursor = self.store.execute(sql, row)
        if not cursor.rowcount:
            sql = "SELECT key, tokens, thinking, calls, results FROM messages WHERE position = ? AND id = ?"
            [(key, *counts)] = self.store.rows(sql, [position, id])
            entry = Entry(id, key, position, step, message.role, message.origin, *counts)
            is_same = not sizes or sizes == (entry.tokens, entry.thinking)
            return entry if is_same else replace(entry, tokens=tokens, thinking=thinking, has_own_sizes=True)
        key = cursor.lastrowid or 0
        return Entry(id, key, position, step, message.role, message.origin, tokens, thinking, calls, results)

    def put_layout(self, layout: Layout) -> int:
        data = zlib.compress(to_json(layout.to_json()).encode(), 1)
        return self.store.execute("INSERT INTO layouts (data) VALUES (?)", [data]).lastrowid or 0

    def put_event(self, event: Event, message_key: int | None = None) -> None:
        base, tokens, unseen, pending, scale = astuple(event.meter)
        row = [
            event.step, event.kind, round(event.time * 1000), event.position, event.layout_key,
            base, tokens - base, unseen, base - pending, round(scale * 1000),
            to_json(event.data) if event.data else None,
        ]  # fmt: skip
        sql = "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        self.store.execute(sql, [self.key, *row, message_key])
        self._written = row, self.store.rollbacks, self.store.moment


def _event(row: Sequence[Any]) -> Event:
    step, kind, time, position, layout, base, surplus, unseen, counted, scale, data = row
    meter = Meter(base, base + surplus, unseen, base - counted, scale / 1000)
    return Event(step, kind, time / 1000, position, layout, meter, json.loads(data) if data else {})


def _entry(row: Sequence[Any]) -> Entry:
    entry = Entry(*row[:-1])
    if (text := row[-1]) is None or not ('"stand_in"' in text or '"sizes"' in text):
        return entry
    data: EventData = json.loads(text)
    if sizes := data.get("sizes"):
        entry = replace(entry, tokens=sizes[0], thinking=sizes[1], has_own_sizes=True)
    return replace(entry, stand_in=StandIn.from_json(data["stand_in"])) if "stand_in" in data else entry
