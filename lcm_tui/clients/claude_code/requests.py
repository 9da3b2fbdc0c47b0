"""The requests that newer versions of Claude Code log.

An `api-request` is the first `keep` messages of request `base`, then its `tail`. It names each message by the SHA-256
of its JSON, which is either that of an `api-request-blob` or of ordinary rows joined. Nothing is hashed until a
request is asked for.
"""

import hashlib
import json
from collections import deque
from collections.abc import Iterator
from itertools import chain, groupby
from typing import NamedTuple

from msgspec import Struct

from lcm_tui.clients.sources.records import Record
from lcm_tui.core.requests import ChainLink, Mark, Part, Sent
from lcm_tui.dialects.fields import as_count, as_dict, as_dicts, as_list, as_text

KINDS = ("api-request", "api-request-shape", "api-request-blob")
_MOST_ROWS = 2000
"""Of those that wait for a request to name them, since a log without requests never does."""
_LONGEST_RUN = 64
_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False, check_circular=False).encode


class _History(NamedTuple):
    last: ChainLink | None
    length: int


class LoggedRequest(Struct, eq=False):
    record: Record
    shape: Record
    rows: list[Record]
    """The messages of the ordinary rows since the request before."""
    is_grounded: bool
    """Whether its shape and all the requests that it builds on have been read."""
    is_rebuilt: bool = False
    history: _History | None = None


class RequestLog:
    def __init__(self) -> None:
        self.incomplete = 0
        """How many of the requests that were asked for name something that the log lacks."""
        self._requests: dict[str, LoggedRequest] = {}
        self._waiting: deque[LoggedRequest] = deque()
        self._shapes: dict[str, Record] = {}
        self._fields: dict[str, dict[str, Part]] = {}
        self._messages: dict[str, Record] = {}
        self._links: dict[tuple[ChainLink | None, str], ChainLink] = {}
        self._rows: deque[Record] = deque(maxlen=_MOST_ROWS)
        self._untried: list[Iterator[Record]] = []

    def add_row(self, message: Record) -> None:
        self._rows.append(message)

    def add(self, kind: str, record: Record) -> None:
        if kind == "api-request-shape":
            self._shapes.setdefault(as_text(record.get("shapeHash")), as_dict(record.get("shape")))
        elif kind == "api-request-blob":
            self._messages[as_text(record.get("hash"))] = as_dict(record.get("message"))
        elif (id := as_text(record.get("id"))) not in self._requests:
            shape = self._shapes.get(as_text(record.get("shapeHash")), {})
            base = self.named(record.get("base"))
            is_grounded = bool(shape) and (not record.get("keep") or bool(base and base.is_grounded))
            self._requests[id] = LoggedRequest(record, shape, list(self._rows), is_grounded)
            self._waiting.append(self._requests[id])
            self._rows.clear()

    def named(self, id: object) -> LoggedRequest | None:
        return self._requests.get(as_text(id)) if id else None

    def sent(self, request: LoggedRequest) -> Sent | None:
        while not request.is_rebuilt:
            self._rebuild(self._waiting.popleft())
        record, history = request.record, request.history
        if not (history and history.last and request.shape):
            self.incomplete += 1
            return None
        if (shape := as_text(record.get("shapeHash"))) not in self._fields:
            self._fields[shape] = {name: Part.of(request.shape.get(name) or []) for name in ("system", "tools")}
        # The betas go in a header.
        rest = {name: value for name, value in as_dict(record.get("params")).items() if name != "betas"}
        rest |= dict.fromkeys(["system", "tools", "messages"])
        marks: list[Mark] = [(as_list(m.get("path")), m.get("value")) for m in as_dicts(record.get("cacheControl"))]
        return Sent("anthropic-messages", Part.of(rest), self._fields[shape], history.last, marks)

    def _rebuild(self, request: LoggedRequest) -> None:
        record, rows = request.record, request.rows
        request.is_rebuilt, request.rows = True, []
        self._untried.append(_joinings(rows))
        keep, tail = as_count(record.get("keep")), list(map(as_text, as_list(record.get("tail"))))
        base = self.named(record.get("base")) if keep else None
        last, length = base.history if base and base.history else _History(None, 0)
        if not self._find(tail) or length < keep:
            return
        for _ in range(length - keep):
            last = last and last.before
        for hash in tail:
            if (last, hash) not in self._links:
                self._links[last, hash] = ChainLink.of(last, self._messages[hash])
            last = self._links[last, hash]
        request.history = _History(last, keep + len(tail))

    def _find(self, hashes: list[str]) -> bool:
        """Hashes joinings of rows, the newest and likeliest first, only until it has them all."""
        wanted = {hash for hash in hashes if hash not in self._messages}
        while wanted and self._untried:
            if (message := next(self._untried[-1], None)) is None:
                self._untried.pop()
                continue
            hash = hashlib.sha256(_encode(message).encode(errors="backslashreplace")).hexdigest()
            self._messages[hash] = message
            wanted.discard(hash)
        return not wanted


def _joinings(rows: list[Record]) -> Iterator[Record]:
    """The messages that rows may have been sent as. Results can lie between the rows of one reply."""
    replies: dict[str, list[Record]] = {}
    answers: list[list[Record]] = [[]]
    for row in rows:
        if row.get("role") != "assistant":
            answers[-1].append(row)
            continue
        if (id := as_text(row.get("id"))) not in replies:
            answers.append([])
        replies.setdefault(id, []).append(row)
    yield from (_joined("assistant", parts) for parts in replies.values())
    yield from (_joined("user", run) for run in answers if run)
    for row in chain.from_iterable(answers):
        yield {"role": "user", "content": row.get("content")}
        yield _joined("user", [row])
    runs = [list(run) for role, run in groupby(rows, lambda row: row.get("role")) if role != "assistant"]
    for run in [*runs, *answers]:
        for cut in range(1, min(len(run), _LONGEST_RUN)):
            yield _joined("user", run[: cut + 1])
            yield _joined("user", run[cut:])


def _joined(role: str, rows: list[Record]) -> Record:
    contents = (row.get("content") for row in rows)
    blocks = ([{"type": "text", "text": each}] if isinstance(each, str) else as_list(each) for each in contents)
    return {"role": role, "content": list(chain.from_iterable(blocks))}
