"""Requests as they were sent. A link is stored only with its part and with every link before it."""

import json
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import takewhile
from typing import Any, TypedDict

from lcm_tui.core.requests import HISTORY_FIELD, Exact, Head, Part, Sent, joined, link_id, links_back, request_id
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger
from lcm_tui.store.packing import to_json

RECORD = "request"

_NAMED = """SELECT json_extract(data, '$.request') AS id FROM events
    WHERE kind = 'call' AND instr(data, '"request"') AND id IS NOT NULL"""
_CHAIN = """WITH RECURSIVE chain (before, part, plain) AS (
        SELECT before, part, plain FROM request_links WHERE id = ?
        UNION SELECT l.before, l.part, l.plain FROM request_links l JOIN chain ON l.id = chain.before)
    SELECT before, plain, part FROM chain"""
_UNREADABLE = (zlib.error, ValueError, TypeError, LookupError, AttributeError)


class RequestRecord(TypedDict):
    """A request in an export."""

    type: str
    head: Head
    after: str | None
    """The newest of its links that an earlier record had."""
    tail: list[tuple[str, bool]]
    """The part of each further link, and whether it is plain."""
    parts: list[object]


def put(store: Store, sent: Sent) -> str:
    """Store what is new of a request. Put the id into a call event's data as `request`, in the same transaction."""
    with store.transaction():
        for link in takewhile(lambda link: not _has(store, "request_links", link.id), links_back(sent.last)):
            _put_part(store, link.part)
            row = [link.id, link.before and link.before.id, link.part.id, link.plain]
            store.execute("INSERT INTO request_links VALUES (?, ?, ?, ?)", row)
        for part in (sent.rest, *sent.fields.values()):
            _put_part(store, part)
        return _put_head(store, sent.head)


def get(store: Store, id: str, read: Callable[[str], object] | None = None) -> Exact:
    """`read` gives a part by its id, in place of `read_part`."""
    part_of: Callable[[str], Any] = read or partial(read_part, store)
    try:
        head = _head(store, id)
        chain = store.rows(_CHAIN, [head["last"]])[::-1]
        if head["last"] and chain[0][0] is not None:
            raise LookupError
        body = part_of(head["rest"]) | {name: part_of(each) for name, each in head["fields"].items()}
        return joined(head["dialect"], body, [(part_of(each), plain) for _, plain, each in chain], head["marks"])
    except _UNREADABLE as error:
        raise store.damaged(f"request {id}") from error


def exists(store: Store, id: str) -> bool:
    return _has(store, "requests", id)


def are_kept_near(ledger: Ledger, step: int) -> bool:
    """Whether the call before a step, or else the one after it, has its request."""
    sql = """SELECT instr(data, '"request"') FROM events WHERE session = ?1 AND kind = 'call'
        AND step BETWEEN ?2 - 200 AND ?2 + 200 ORDER BY step > ?2, abs(step - ?2) LIMIT 1"""
    return bool(ledger.store.value(sql, [ledger.key, step]))


def export_records(ledger: Ledger, last: int) -> Iterator[RequestRecord]:
    """One record for each request, with the parts and links that no earlier one had."""
    store, seen = ledger.store, set[str | None]([None])
    for (id,) in store.rows(f"{_NAMED} AND session = ? AND step <= ? ORDER BY step", [ledger.key, last]):
        try:
            head = _head(store, id)
            links, before = [], head["last"]
            while before not in seen:
                seen.add(before)
                links += store.rows("SELECT before, part, plain FROM request_links WHERE id = ?", [before])
                before = links[-1][0]
            tail = [(part, bool(plain)) for _, part, plain in reversed(links)]
            named = dict.fromkeys([*_parts_of(head), *(part for _, part, _ in links)])
            parts = [part for part in named if part not in seen]
            seen.update(parts)
            values = [read_part(store, part) for part in parts]
        except _UNREADABLE as error:
            raise store.damaged(f"request {id}") from error
        yield {"type": RECORD, "head": head, "after": before, "tail": tail, "parts": values}


def restore_record(store: Store, record: RequestRecord) -> None:
    """Ids are computed afresh, so a record cannot put other content under an id that a session uses."""
    head, before = record["head"], record["after"]
    for value in record["parts"]:
        _put_part(store, Part.of(value))
    named = [("request_parts", part) for part in [*_parts_of(head), *(part for part, _ in record["tail"])]]
    if not all(_has(store, *each) for each in named) or (before and not _has(store, "request_links", before)):
        raise ValueError("a part of its request is missing")
    for part, plain in record["tail"]:
        id = link_id(before, part, bool(plain))
        store.execute("INSERT OR IGNORE INTO request_links VALUES (?, ?, ?, ?)", [id, before, part, bool(plain)])
        before = id
    if before != head["last"] or head["dialect"] not in HISTORY_FIELD:
        raise ValueError("its request does not fit together")
    _put_head(store, head)


def forget_unused(store: Store) -> None:
    store.execute(f"DELETE FROM requests WHERE id NOT IN ({_NAMED})")
    store.execute("""WITH RECURSIVE used (id) AS (
            SELECT json_extract(head, '$.last') FROM requests
            UNION SELECT before FROM request_links JOIN used USING (id))
        DELETE FROM request_links WHERE id NOT IN (SELECT id FROM used WHERE id IS NOT NULL)""")
    store.execute("""DELETE FROM request_parts WHERE id NOT IN (
        SELECT part FROM request_links UNION SELECT json_extract(head, '$.rest') FROM requests
        UNION SELECT value FROM requests, json_each(head, '$.fields'))""")


def problems(store: Store) -> list[str]:
    """Each row against its id, once, however many requests share it."""
    parts = {id for id, data in store.execute("SELECT id, data FROM request_parts") if _is_part(id, data)}
    rows = store.rows("SELECT id, before, part, plain FROM request_links")
    links = {None, *(id for id, *_ in rows)}
    faults = store.value("SELECT count(*) FROM request_parts") - len(parts)
    for id, before, part, plain in rows:
        faults += id != link_id(before, part, bool(plain)) or before not in links or part not in parts
    for id, text in store.execute("SELECT id, head FROM requests"):
        try:
            head = json.loads(text)
            faults += id != request_id(head) or head["last"] not in links or not parts.issuperset(_parts_of(head))
        except _UNREADABLE:
            faults += 1
    return [f"Some stored requests are not those that were sent ({faults:,} rows)."] if faults else []


def _has(store: Store, table: str, id: str) -> bool:
    return bool(store.value(f"SELECT 1 FROM {table} WHERE id = ?", [id]))


def _put_part(store: Store, part: Part) -> None:
    if not _has(store, "request_parts", part.id):
        data = zlib.compress(to_json(part.value).encode(), 1)
        store.execute("INSERT INTO request_parts VALUES (?, ?)", [part.id, data])


def _put_head(store: Store, head: Head) -> str:
    id = request_id(head)
    store.execute("INSERT OR IGNORE INTO requests VALUES (?, ?)", [id, to_json(head)])
    return id


def _head(store: Store, id: str) -> Head:
    head: Head = json.loads(store.value("SELECT head FROM requests WHERE id = ?", [id]))
    return head


def _parts_of(head: Head) -> list[str]:
    return [head["rest"], *head["fields"].values()]


def read_part(store: Store, id: str) -> object:
    return _value(store.value("SELECT data FROM request_parts WHERE id = ?", [id]))


def _value(data: bytes) -> object:
    return json.loads(zlib.decompress(data))


def _is_part(id: str, data: bytes) -> bool:
    try:
        return Part.of(_value(data)).id == id
    except _UNREADABLE:
        return False
