"""The MCP server: another agent's read-only way into history, as JSON-RPC on stdio.

The official SDK takes over a second to import, and Codex leaves out the tools of a server that is not ready at once.
"""

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Protocol

from lcm_tui import __version__
from lcm_tui.analysis import recall
from lcm_tui.analysis.search import Query
from lcm_tui.core.errors import BadInput, LcmError, NotFound
from lcm_tui.core.strings import one_line, sendable
from lcm_tui.dialects.fields import as_dict, as_text
from lcm_tui.store import catalog, originals
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger

if TYPE_CHECKING:
    from lcm_tui.transcripts.discovery import Found
    from lcm_tui.transcripts.importer import Follower

# The sessions that an MCP server may show. They are looked up at each call, since they grow, or do not exist yet.

Opener = Callable[[], Store]
"""The store is opened at the first call, so that the server starts whatever state it is in."""
_AT_WORK_SECONDS = 600
_MOST_FOLLOWED = 4


class Reach(Protocol):
    subject: str

    def ledgers(self, pattern: str, mode: str) -> Iterable[Ledger]:
        """In the order in which to search them. Those that cannot match a `pattern` may be left out."""

    def name_of(self, ledger: Ledger) -> str:
        return ""


class OneSession(Reach):
    subject = "one agent session"

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def ledgers(self, pattern: str, mode: str) -> list[Ledger]:
        return [catalog.find(self._ledger.store, self._ledger.id)]


class OneFile(Reach):
    subject = OneSession.subject

    def __init__(self, store: Store, path: Path, session: str | None) -> None:
        """`session` is the one that the file was imported as, if it exists yet."""
        self._store, self._session, self._follower = store, session, _follower(store, path)

    def ledgers(self, pattern: str, mode: str) -> list[Ledger]:
        self._follower.poll()
        if not (session := self._follower.session or self._session):
            raise NotFound(self._follower.problem)
        return [catalog.find(self._store, session)]


class ListedSessions(Reach):
    """The sessions whose ids another process appends to a file, one to a line."""

    subject = "this session"

    def __init__(self, store: Opener, path: Path) -> None:
        self._store, self._path = store, path
        self._only = ""

    def ledgers(self, pattern: str, mode: str) -> Iterator[Ledger]:
        lines = self._path.read_text("utf-8").split("\n")[:-1] if self._path.exists() else []
        ids = list(dict.fromkeys(filter(None, reversed(lines))))
        self._only = ids[0] if len(ids) == 1 else ""
        for id in ids:
            with suppress(NotFound):
                yield catalog.find(self._store(), id.strip())

    def name_of(self, ledger: Ledger) -> str:
        return "" if ledger.id == self._only else _described(ledger)


class FolderSessions(Reach):
    """Every session that ran in one folder, newest first. A log is imported only when a search needs it."""

    subject = "this project's agent sessions, newest first"

    def __init__(self, store: Opener, folder: Path) -> None:
        self._store = store
        self._folder = os.path.realpath(folder)
        self._folders: dict[str, str] = {}
        self._imported: dict[Found, str] = {}
        self._following = lru_cache(_MOST_FOLLOWED)(lambda path: _follower(store(), path))

    def ledgers(self, pattern: str, mode: str) -> Iterator[Ledger]:
        from lcm_tui.analysis.search import in_file
        from lcm_tui.transcripts.discovery import discover

        query = Query(pattern, mode) if pattern else None
        store, logs = self._store(), list(filter(self._is_ours, discover()))
        imported = originals.paths(store)
        on_disk = {imported.get(found.path) for found in logs}

        def is_needed(found: "Found") -> bool:
            """An id can only come from a search, which imported its session."""
            return bool(in_file(query, found).matches) if query else found.path in imported

        # Agents delete their old logs, and our own agent and the proxy write none.
        stored = [
            (info.last_active, info.id)
            for info in catalog.sessions(store)
            if info.relation in ("", "fork") and info.id not in on_disk and self._is_here(info.folder)
        ]
        candidates: list[tuple[float, Found | str]] = [*((found.modified, found) for found in logs), *stored]
        for _, each in sorted(candidates, key=lambda pair: -pair[0]):
            with suppress(BadInput, NotFound):
                if id := each if isinstance(each, str) else self._session_of(each, is_needed):
                    yield catalog.find(store, id)

    def name_of(self, ledger: Ledger) -> str:
        return _described(ledger)

    def _is_ours(self, found: "Found") -> bool:
        if not self._folders.get(found.location):
            self._folders[found.location] = found.folder
        return self._is_here(self._folders[found.location])

    def _is_here(self, folder: str) -> bool:
        return os.path.isabs(folder) and "\0" not in folder and os.path.realpath(folder) == self._folder

    def _session_of(self, found: "Found", is_needed: Callable[["Found"], bool]) -> str | None:
        from lcm_tui.transcripts.importer import import_file

        if found in self._imported:
            return self._imported[found]
        if time.time() - found.modified < _AT_WORK_SECONDS:
            follower: Follower = self._following(found.path)
            follower.poll()
            return follower.session
        if not is_needed(found):
            return None
        self._imported[found] = import_file(self._store(), found.path).session
        return self._imported[found]


def _follower(store: Store, path: Path) -> "Follower":
    from lcm_tui.transcripts.importer import Follower

    return Follower(store, path)


def _described(ledger: Ledger) -> str:
    info = catalog.info(ledger)
    return (
        f"the session “{one_line(info.title, 60)}”, {time.strftime('%Y-%m-%d %H:%M', time.localtime(info.last_active))}"
    )


# The MCP server: another agent's read-only way into history, as JSON-RPC on stdio.

_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
"""Those that begin with `initialize`. A newer client falls back to them when `server/discover` is unknown."""
_NOT_JSON, _NO_REQUEST, _NO_METHOD = -32700, -32600, -32601
_READ_ONLY = {"readOnlyHint": True, "destructiveHint": False, "openWorldHint": False}
Reply = dict[str, object]


def serve(reach: Reach, lines: Iterable[bytes], out: BinaryIO) -> None:
    """Answers in order, until the input ends."""
    for line in filter(bytes.strip, lines):
        try:
            received = json.loads(line)
        except (ValueError, RecursionError):
            reply: object = _error(None, _NOT_JSON, "The line is not JSON.")
        else:
            is_batch = isinstance(received, list) and received
            reply = [r for each in received if (r := _reply(reach, each))] if is_batch else _reply(reach, received)
        if reply:
            out.write(json.dumps(reply).encode() + b"\n")
            out.flush()


def _reply(reach: Reach, received: object) -> Reply | None:
    if not isinstance(received, dict):
        return _error(None, _NO_REQUEST, "A request must be an object.")
    if "id" not in received or "method" not in received:
        return None
    result = _result(reach, as_text(received["method"]), as_dict(received.get("params")))
    if result is None:
        return _error(received["id"], _NO_METHOD, "There is no such method.")
    return {"jsonrpc": "2.0", "id": received["id"], "result": result}


def _result(reach: Reach, method: str, params: Mapping[str, object]) -> Reply | None:
    if method == "initialize":
        wanted = params.get("protocolVersion")
        return {
            "protocolVersion": wanted if wanted in _VERSIONS else _VERSIONS[-1],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "lcm-tui", "version": __version__},
            "instructions": (
                f"The whole history of {reach.subject}, including what compaction dropped from the prompt. Before you "
                "guess at or redo anything from earlier, find it with lcm_grep and read it with lcm_describe."
            ),
        }
    if method == "tools/list":
        tools = [(tool["name"], tool["description"], tool["input_schema"]) for tool in recall.TOOLS]
        return {
            "tools": [{"name": n, "description": d, "inputSchema": s, "annotations": _READ_ONLY} for n, d, s in tools]
        }
    if method == "tools/call":
        text, failed = _called(reach, as_text(params.get("name")), as_dict(params.get("arguments")))
        return {"content": [{"type": "text", "text": sendable(text)}], "isError": failed}
    return {} if method == "ping" else None


def _called(reach: Reach, name: str, arguments: Mapping[str, object]) -> tuple[str, bool]:
    pattern = as_text(arguments.get("pattern")) if name == "lcm_grep" else ""
    try:
        ledgers = reach.ledgers(pattern, as_text(arguments.get("mode")) or "text")
        return recall.answer(ledgers, name, arguments, whose=reach.name_of), False
    except LcmError as error:
        return str(error), True
    except Exception as error:  # The agent would lose the tools for the rest of its session.
        return f"lcm-tui failed with {type(error).__name__}: {one_line(str(error))}", True


def _error(id: object, code: int, message: str) -> Reply:
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}
