"""What a tool call is about, whichever agent's tools it uses."""

import posixpath
import re
from typing import Any, NamedTuple

from lcm_tui.core.messages import Block
from lcm_tui.core.text import one_line

_PATH_KEYS = ("path", "file_path", "filePath", "absolute_path", "target_file", "filename", "file")
_SUBJECT_KEYS = ("pattern", *_PATH_KEYS, "command", "cmd", "query", "url", "id", "description", "prompt")
_READING_TOOL = re.compile(r"(?:read|view|open|cat)(?:_?file)?", re.IGNORECASE)
_READING_COMMAND = re.compile(r"(?:cat|nl -ba|sed -n '?(\d+,\d+)p'?) ([\w./~@-]+)")


class FileRead(NamedTuple):
    path: str
    part: str
    """Which lines were asked for; empty for the whole file."""


def call_label(call: Block) -> str:
    arguments = _arguments(call)
    subject = next((text for key in _SUBJECT_KEYS if (text := _text(arguments.get(key)))), "")
    return one_line(f"{call['name']} {subject}", 100)


def file_read(call: Block) -> FileRead | None:
    arguments = _arguments(call)
    command = _text(arguments.get("command") or arguments.get("cmd"))
    if match := _READING_COMMAND.fullmatch(command.strip()):
        return FileRead(posixpath.normpath(match[2]), match[1] or "")
    path = next((text for key in _PATH_KEYS if (text := _text(arguments.get(key)))), "")
    if not path or not (command == "view" or _READING_TOOL.fullmatch(call["name"])):
        return None
    part = [f"{key}={value}" for key, value in arguments.items() if key not in (*_PATH_KEYS, "command") and value]
    return FileRead(posixpath.normpath(path), " ".join(sorted(part)))


def _arguments(call: Block) -> dict[str, Any]:
    arguments = call.get("input")
    return arguments if isinstance(arguments, dict) else {}


def _text(value: Any) -> str:
    """A shell's argument list ends with its script."""
    value = value[-1] if isinstance(value, list) and value else value
    return value if isinstance(value, str) else ""
