"""Finds other agents' sessions in their usual folders. Listing costs one stat for each file."""

import io
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lcm_tui.core.errors import LcmError
from lcm_tui.core.text import one_line

_HEAD_SIZES = (32 << 10, 128 << 10, 1 << 20)
"""A longer head is read only if the shorter one ends before the first request."""


@dataclass(frozen=True)
class Found:
    """`title` and `project` read the head of the file when first asked for, so ask only for rows in sight."""

    location: str
    agent: str
    size: int
    modified: float

    @property
    def path(self) -> Path:
        return Path(self.location)

    @property
    def title(self) -> str:
        return self._head[0] or self.path.stem

    @property
    def project(self) -> str:
        """The folder that the agent worked in."""
        return self._head[1] or self.path.parent.name

    @cached_property
    def _head(self) -> tuple[str, str]:
        from lcm_tui.transcripts.transcript import Transcript

        title = folder = ""
        for size in _HEAD_SIZES:
            with suppress(OSError, LcmError), open(self.location, "rb") as file:
                head = Transcript(io.BytesIO(file.read(size)))
                title, folder = one_line(head.title, 100), head.reader.header.folder
                if head.subject:
                    break
            if size >= self.size:
                break
        return title, folder


def discover() -> list[Found]:
    """Newest first."""
    home = Path.home()
    claude = Path(os.environ.get("CLAUDE_CONFIG_DIR") or home / ".claude")
    codex = Path(os.environ.get("CODEX_HOME") or home / ".codex")
    pi = Path(os.environ.get("PI_CODING_AGENT_DIR") or home / ".pi" / "agent")
    folders = [
        ("Claude Code", claude / "projects", 1),
        ("Codex", codex / "sessions", 3),
        ("Codex", codex / "archived_sessions", 3),
        ("pi", pi / "sessions", 1),
        *(("OpenClaw", folder, 0) for folder in (home / ".openclaw" / "agents").glob("*/sessions")),
    ]
    found = [file for agent, folder, depth in folders for file in _files(agent, str(folder), depth)]
    return sorted(found, key=lambda file: file.modified, reverse=True)


def _files(agent: str, folder: str, depth: int) -> Iterator[Found]:
    """Sub-agents' files are left out: they open from their parent."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                if entry.is_dir():
                    yield from _files(agent, entry.path, depth - 1) if depth else ()
                elif entry.name.endswith(".jsonl") and not entry.name.startswith("agent-"):
                    status = entry.stat()
                    if status.st_size:
                        yield Found(entry.path, agent, status.st_size, status.st_mtime)
