"""lossless-claw's database. A conversation is read as JSON Lines: its messages, and each summary when it was made."""

import re
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, groupby
from pathlib import Path

from lcm_tui.clients.sources.records import SETTLING_SECONDS, Database, Record, SessionRow, dumped, seconds, stored_json
from lcm_tui.store.foreign import Snapshot

HEADER = "lossless-claw"
"""The type of the first line."""
_TABLES = frozenset(
    ["conversations", "messages", "message_parts", "summaries", "summary_messages", "summary_parents", "context_items"]
)
STAND_IN = re.compile(r"\[LCM (?:Tool Output|File|Raw Payload): (file_\w{1,40})")
"""What a message has in place of a large text, which is kept in a file."""
_LARGEST_TEXT = 8 << 20
_MADE = "CAST(strftime('%s', created_at) AS INTEGER)"
_PART = ("part_type", "text_content", "tool_call_id", "tool_name", "tool_input", "tool_output")


@dataclass(eq=False)
class _Summary:
    """Its span is counted in the conversation's messages, from 1."""

    id: str
    text: str
    made: float
    first: int
    last: int
    height: int
    below: list["_Summary"]


def sessions(db: Snapshot) -> list[SessionRow]:
    """A sub-agent's conversation is listed too, since the database does not say whose it is."""
    listed = []
    for id, title in list(db.rows("SELECT conversation_id, title FROM conversations")):
        if (found := version(db, str(id))) and found[0]:
            listed.append(SessionRow(str(id), *found, str(title or "")))
    return listed


def children(db: Snapshot, id: str) -> list[tuple[str, str]]:
    return []


def version(db: Snapshot, id: str) -> tuple[int, float] | None:
    sql = f"""SELECT (SELECT count(*) FROM messages WHERE conversation_id = ?1)
            + (SELECT count(*) FROM summaries WHERE conversation_id = ?1)
            + (SELECT count(*) FROM context_items WHERE conversation_id = ?1),
        (SELECT {_MADE} FROM messages WHERE conversation_id = ?1 ORDER BY seq DESC LIMIT 1),
        (SELECT max({_MADE}) FROM summaries WHERE conversation_id = ?1)
        FROM conversations WHERE conversation_id = ?1"""
    return next(((size, max(map(seconds, times))) for size, *times in db.rows(sql, id)), None)


def read(db: Snapshot, id: str) -> Iterator[bytes]:
    for session, created in db.rows("SELECT session_id, created_at FROM conversations WHERE conversation_id = ?", id):
        yield dumped({"type": HEADER, "session_id": session, "created_at": created}) + b"\n"
    times, files = _times(db, id), _large_files(db, id)
    positions = {message: position for position, message in enumerate(times, 1)}
    clock = list(accumulate(times.values(), max))
    after: dict[int, list[_Summary]] = defaultdict(list)
    summaries = _summaries(db, id, positions)
    for summary in sorted(summaries, key=lambda each: (not each.id, each.made, each.height, each.first)):
        # Times are in whole seconds, so more messages can still come before a summary of this one.
        if not 0 <= time.time() - summary.made < SETTLING_SECONDS:
            after[max(summary.last, bisect_right(clock, summary.made))].append(summary)
    for position, message in enumerate(_messages(db, id, times), 1):
        named = (id for id in STAND_IN.findall(str(message) if files else "") if id in files)
        large = {id: text for id in named if (text := _large_text(id, files[id]))}
        yield dumped(message | {"position": position} | ({"large": large} if large else {})) + b"\n"
        for each in after[position]:
            span = {"first": each.first, "last": each.last, "created_at": each.made}
            yield dumped({"type": "summary", "summary_id": each.id, "content": each.text, **span}) + b"\n"


def _large_files(db: Snapshot, id: str) -> dict[str, list[Path]]:
    """Where each may be: where it was written, or beside a database that has been moved."""
    sql = "SELECT file_id, storage_uri FROM large_files WHERE conversation_id = ?"
    stored = {str(file): Path(str(place)) for file, place in db.rows(sql, id)} if "large_files" in db.tables() else {}
    beside = db.path.parent / "lcm-files"
    return {file: [path, beside / path.parent.name / path.name, beside / path.name] for file, path in stored.items()}


def _large_text(id: str, places: list[Path]) -> str:
    """Only from a file that is named by its id: a database must not make us read whatever it likes."""
    for path in places:
        with suppress(OSError, ValueError):
            if path.stem == id and not path.is_symlink() and path.is_file() and path.stat().st_size <= _LARGEST_TEXT:
                return path.read_text(encoding="utf-8", errors="replace")
    return ""


def _times(db: Snapshot, id: str) -> dict[object, float]:
    """Of the messages, in order. Early versions also logged each compaction as one, which no model ever saw."""
    sql = f"""SELECT message_id, {_MADE} FROM messages m WHERE conversation_id = ? AND NOT (role IS 'system' AND EXISTS
        (SELECT 1 FROM message_parts WHERE message_id = m.message_id AND +part_type = 'compaction')) ORDER BY seq"""
    times = {message: seconds(made) for message, made in db.rows(sql, id)}
    # A message's row can be written before its parts and its place in the context.
    sql = """SELECT message_id FROM context_items WHERE conversation_id = ?1 UNION SELECT message_id
        FROM summary_messages JOIN summaries USING (summary_id) WHERE conversation_id = ?1"""
    placed = {message for (message,) in db.rows(sql, id)}
    newest = list(times)[-2:]
    if newest and newest[-1] not in placed and placed.issuperset(newest[:-1]):
        times.popitem()
    return times


def _messages(db: Snapshot, id: str, wanted: Container[object]) -> Iterator[Record]:
    sql = f"""SELECT m.message_id, m.role, m.content, m.created_at, p.{", p.".join(_PART)}, p.metadata
        FROM messages m LEFT JOIN message_parts p ON p.message_id = m.message_id
        WHERE m.conversation_id = ? ORDER BY m.seq, p.ordinal"""
    found = (row for row in db.rows(sql, id) if row[0] in wanted)
    for (_, role, content, created), rows in groupby(found, lambda row: row[:4]):
        parts = [
            {name: value for name, value in zip(_PART, row[4:-1], strict=True) if value is not None}
            | {"metadata": stored_json(row[-1])}
            for row in rows
            if row[4]
        ]
        yield {"type": "message", "role": role, "content": content, "created_at": created, "parts": parts}


def _summaries(db: Snapshot, id: str, positions: dict[object, int]) -> list[_Summary]:
    """Those that the context leads to. What `/new` has dropped from it lies under one without text."""
    every = _every_summary(db, id, positions)
    context = list(db.rows("SELECT summary_id, message_id FROM context_items WHERE conversation_id = ?", id))
    kept = _with_all_below([every[summary] for summary, _ in context if summary in every])
    spans = [(each.first, each.last) for each in kept if not each.below]
    spans += [(positions[message],) * 2 for _, message in context if message in positions]
    return kept + _with_all_below(list(_dropped(spans, len(positions), every.values())))


def _with_all_below(tops: list[_Summary]) -> list[_Summary]:
    shown: dict[_Summary, None] = {}
    while tops:
        if (summary := tops.pop()) not in shown:
            shown[summary] = None
            tops += summary.below
    return list(shown)


def _every_summary(db: Snapshot, id: str, positions: dict[object, int]) -> dict[object, _Summary]:
    mine = "summary_id IN (SELECT summary_id FROM summaries WHERE conversation_id = ?)"
    sources: dict[object, list[int]] = defaultdict(list)
    below = defaultdict(list)
    for summary, message in db.rows(f"SELECT summary_id, message_id FROM summary_messages WHERE {mine}", id):
        sources[summary] += [positions[message]] if message in positions else []
    # What lossless-claw calls a summary's parents are the summaries that it condenses.
    for summary, source in db.rows(f"SELECT summary_id, parent_summary_id FROM summary_parents WHERE {mine}", id):
        below[summary].append(source)
    sql = f"SELECT summary_id, content, {_MADE} FROM summaries WHERE conversation_id = ?"
    stored = {summary: (str(text), seconds(made)) for summary, text, made in db.rows(sql, id)}
    found: dict[object, _Summary] = {}
    stack, seen = [(summary, False) for summary in stored], set()
    while stack:
        summary, is_ready = stack.pop()
        if is_ready:
            lower = [found[source] for source in below[summary] if source in found]
            if ends := sources[summary] + [end for each in lower for end in (each.first, each.last)]:
                found[summary] = _over(lower, min(ends), max(ends), str(summary), *stored[summary])
        elif summary in stored and summary not in seen:
            seen.add(summary)
            stack += [(summary, True), *((source, False) for source in below[summary])]
    return found


def _over(below: list[_Summary], first: int, last: int, id: str = "", text: str = "", made: float = 0) -> _Summary:
    made = max([made, *(each.made for each in below)])
    return _Summary(id, text, made, first, last, max((each.height + 1 for each in below), default=0), below)


def _dropped(spans: list[tuple[int, int]], count: int, summaries: Iterable[_Summary]) -> Iterator[_Summary]:
    """One for each run of messages outside the spans, over the widest summaries that were made within it."""
    waiting = sorted(summaries, key=lambda each: (-each.first, each.last, each.height))
    reached = 0
    for first, last in sorted([*spans, (count + 1, count + 1)]):
        within: list[_Summary] = []
        while waiting and waiting[-1].first < first:
            each = waiting.pop()
            if each.first > (within[-1].last if within else reached) and each.last < first:
                within.append(each)
        if first > reached + 1:
            yield _over(within, reached + 1, first - 1)
        reached = max(reached, last)


DATABASE = Database(_TABLES.issubset, sessions, children, version, read)
