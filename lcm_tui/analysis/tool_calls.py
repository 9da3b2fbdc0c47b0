"""What a tool call was about: for matching one call with another, and for naming it in a sentence."""

import posixpath
import re
from typing import NamedTuple

from lcm_tui.clients import CLIENTS
from lcm_tui.core.messages import Block
from lcm_tui.core.strings import one_line
from lcm_tui.dialects.fields import as_dict
from lcm_tui.text.actions import Action, action_of, bare_command, program_of

_READING_COMMAND = re.compile(r"(?:cat|nl -ba|sed -n '?(\d+,\d+)p'?) ([\w./~@-]+)(?: \| sed -n '?(\d+,\d+)p'?)?")
_SHELLS = {name for client in CLIENTS for name in client.shells}


class FileRead(NamedTuple):
    path: str
    part: str
    """Which lines were asked for; empty for the whole file."""


def call_label(call: Block) -> str:
    return one_line(" ".join([call["name"], *action_of(call).subjects]), 100)


def tool_group(call: Block) -> str:
    """The tool's name. Where a client does nearly everything through its shell, the program is added."""
    if call["name"] in _SHELLS and (action := action_of(call)).kind == "command":
        return f"{call['name']}: {program_of(action.subjects[0]) or 'script'}"
    return call["name"]


def file_read(call: Block) -> FileRead | None:
    kind, (subject, *_) = action_of(call)
    if kind == "command" and (match := _READING_COMMAND.fullmatch(bare_command(subject))):
        return FileRead(posixpath.normpath(match[2]), match[1] or match[3] or "")
    if kind != "read":
        return None
    arguments = as_dict(call.get("input"))
    part = sorted(f"{key}={value}" for key, value in arguments.items() if value and not isinstance(value, str))
    return FileRead(posixpath.normpath(subject), " ".join(part))


_WORD_BREAK = re.compile(r"""[\s'"`;|&<>(),:=]+""")
_FILE_NAME = re.compile(r"[\w@-][\w.@-]*\.[A-Za-z]\w{0,7}")
_LONGEST = 70


def files_in(action: Action) -> list[str]:
    """The last parts of the paths that it names, since one file goes by several paths."""
    kind, subjects = action
    if kind in ("read", "change"):
        return [_last_part(path) for path in subjects]
    words = [word for word in _WORD_BREAK.split(subjects[0][:600]) if "." in word] if kind == "command" else []
    return list(dict.fromkeys(name for name in map(_last_part, words) if _FILE_NAME.fullmatch(name)))


def name_of(call: Block) -> str:
    """A file by the end of its path; anything else by its command, or its tool and main argument."""
    if read := file_read(call):
        return shortened("/".join(read.path.replace("\\", "/").split("/")[-2:]))
    kind, (subject, *_) = action_of(call)
    text = bare_command(subject) if kind == "command" else f"{call['name']} {subject}".strip()
    return f"`{shortened(text)}`"


def shortened(text: str, width: int = _LONGEST) -> str:
    """Cut between words where there is room, so that no part of a key or an address escapes being masked."""
    line = one_line(text, width * 4)
    if len(line) <= width:
        return line
    head = line[:width].rpartition(" ")[0]
    return (head if len(head) > width // 4 else line[: width - 1]) + "…"


def _last_part(path: str) -> str:
    return path.rpartition("/")[2].rpartition("\\")[2]
