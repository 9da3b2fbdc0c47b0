"""What a tool call did, judged from its name and input, whichever agent made it."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from lcm_tui.core.messages import Block, Message, map_text
from lcm_tui.core.strings import regex
from lcm_tui.text.names import base_name, paths_in

Kind = Literal["command", "change", "read", "other"]

_COMMAND_KEYS = ("command", "cmd", "keystrokes")
_PATH_KEYS = ("file_path", "path", "filePath", "notebook_path", "filename", "file")
_QUERY_KEYS = ("pattern", "query", "url", "description", "subject", "prompt")
_CHANGING = regex(r"edit|write|patch|create|replace|insert|delete|remove", re.IGNORECASE)
_PATCHED_FILE = regex(r"(?:^|\\n)\*\*\* (?:Add|Update|Delete) File: (.{1,300}?)(?=\\n[-+*@ ]|$)", re.MULTILINE)
"""In a script, the patch is a string whose line breaks are written out."""
_SHELL_FLAGS = ("-c", "-lc")
_SCRIPTED_COMMAND = regex(r"""\bexec_command\(\{\s*"?cmd"?\s*:\s*("(?:[^"\\]|\\.)*")""")
"""Newer Codex models call the shell from JavaScript."""
_PREAMBLE = regex(r"""(?:(?:cd|pushd|export|source|set) [^&;\n]{1,300}(?:&&|;|\n)\s*|\w+=[^\s($"']* +|sudo +)*""")
_PROGRAM = regex(r"[(\s]*(?:[\w.~/-]*/)?([\w.+-]+)(?![^\s;&|)])")
_ENTERS = regex(r"""cd ["']?(/[^\s"';&$]{1,300})["']? *(?:&&|;|\n)""")
_LONGEST_COMMAND = 20_000
_STEP_END = regex(
    r""""\$\(cat <<-?['"]?(\w+)['"]?\n.*?(?:\n\s?\1\s*\)"|\Z)|"(?:[^"\\]|\\.)*+"?|'[^']*+'?|\\."""
    r"""|(?P<document><<-? ?['"]?(\w+)['"]?[^\n]*+.*?(?:\n\t*\3(?=\n|\Z)|\Z))|(?P<end>&&|\|\||[;|\n])""",
    re.DOTALL,
)


class Action(NamedTuple):
    kind: Kind
    subjects: tuple[str, ...]
    """The command, the files, or else the most telling argument."""


def action_of(call: Block) -> Action:
    arguments = call.get("input")
    named = arguments if isinstance(arguments, dict) else {}
    is_flat = named and {str, int}.issuperset(map(type, named.values()))
    strings = [value for value in named.values() if value and type(value) is str] if is_flat else _strings([call])
    if patched := [path for text in strings if "*** Begin Patch" in text for path in _PATCHED_FILE.findall(text)]:
        return Action("change", tuple(path.strip() for path in patched))
    path, command = _first(named, _PATH_KEYS), _first(named, _COMMAND_KEYS) or _scripted(named.get("input"))
    if path and _CHANGING.search(command or call["name"]):
        return Action("change", (path,))
    if command and not (path and command.isalpha()):
        return Action("command", (command,))
    query = _first(named, _QUERY_KEYS)
    return Action("read", (path,)) if path and not query else Action("other", (query or next(iter(strings), ""),))


def bare_command(command: str) -> str:
    """Without the change of folder and the variables that lead up to it."""
    lead = _PREAMBLE.match(command, 0, 1000)
    return command[lead.end() if lead else 0 :] or command


def steps_of(command: str) -> list[str]:
    """The simple commands of a script, each with its here-document if it has one."""
    steps, start = [], 0
    script = command[:_LONGEST_COMMAND]
    for found in _STEP_END.finditer(script):
        if found.lastgroup:
            steps.append(script[start : found.end() if found.lastgroup == "document" else found.start()])
            start = found.end()
    return [step for each in [*steps, script[start:]] if (step := each.strip().removeprefix("do "))]


def folder_of_call(call: Block, action: Action) -> str:
    """The absolute folder that a command's call names for it, if any."""
    arguments = call.get("input")
    folder = (arguments.get("workdir") or arguments.get("cwd")) if isinstance(arguments, dict) else None
    entered = _ENTERS.match(action.subjects[0])
    return entered[1] if entered else folder if isinstance(folder, str) and folder.startswith("/") else ""


def program_of(command: str) -> str:
    """The first program that a shell command runs, or nothing if that is not plain."""
    match = _PROGRAM.match(bare_command(command), 0, 300)
    return match[1] if match and match[1] not in ("for", "while", "if") else ""


def _scripted(script: object) -> str:
    if isinstance(script, str) and (match := _SCRIPTED_COMMAND.search(script)):
        with suppress(ValueError):
            return str(json.loads(match[1])).strip()
    return ""


def input_text(message: Message) -> str:
    """The strings that a message's tool calls were given, without the names of tools and arguments."""
    return "\n".join(_strings(message.blocks("tool_use")))


def _strings(calls: list[Block]) -> list[str]:
    found: list[str] = []

    def take(_label: str, text: str) -> str:
        if text:
            found.append(text)
        return text

    map_text(calls, take)
    return found


def _first(arguments: dict[str, object], keys: tuple[str, ...]) -> str:
    for key in keys:
        if (value := arguments.get(key)) is None:
            continue
        if isinstance(value, list) and all(isinstance(part, str) for part in value):
            value = value[2] if len(value) == 3 and value[1] in _SHELL_FLAGS else " ".join(value)
        if isinstance(value, str) and value.strip():
            return value.strip()
    return ""


# The files that a tool call read, changed, moved or deleted, as far as its input makes that plain.

Use = Literal["read", "changed", "moved", "deleted"]

_LONGEST_PATH = 300
_LONGEST_STEP = 2000
_HERE_DOCUMENT = regex(r"<<-? ?\S+")
_READERS = ("cat", "head", "tail", "sed", "nl", "bat", "less")
_KNOWN = (*(f"{program} " for program in _READERS), "cd ", "mv ", "git mv ", "rm ", "git rm ", "echo ", "printf ")
_PATCH_STEP = regex(r"^\*\*\* (?:Update File: (.+)\n\*\*\* Move to: (.+)|Delete File: (.+))", re.MULTILINE)


class FileUse(NamedTuple):
    use: Use
    path: str
    """What is moved or deleted may also be a folder or a pattern."""
    to: str = ""

    def after(self, path: str) -> str | None:
        """Where a file is after this move or deletion; None if it was not touched."""
        if path == self.path or path.startswith(self.path + "/"):
            return self.to + path.removeprefix(self.path)
        if "*" in self.path and path.count("/") == self.path.count("/") and fnmatchcase(path, self.path):
            return posixpath.join(posixpath.dirname(self.to), base_name(path))
        return None


def file_uses(call: Block, action: Action) -> list[FileUse]:
    """`action` is the call's own. Paths are as it gave them, but for a `cd` or a working folder in the same call."""
    arguments = call.get("input")
    named = arguments if isinstance(arguments, dict) else {}
    if action.kind == "command":
        folder = named.get("workdir") or named.get("cwd")
        uses = list(_of_command(action.subjects[0], folder if isinstance(folder, str) else ""))
    elif action.kind == "other":
        return []
    else:
        uses = [FileUse("read" if action.kind == "read" else "changed", path) for path in action.subjects]
        if isinstance(patch := named.get("input") or named.get("patch") or arguments, str):
            for old, new, deleted in _PATCH_STEP.findall(patch):
                uses.append(
                    FileUse("deleted", deleted.strip()) if deleted else FileUse("moved", old.strip(), new.strip())
                )
    return [use for use in uses if _is_path(use.path) and (not use.to or _is_path(use.to))]


def _is_path(path: str) -> bool:
    return 0 < len(path) < _LONGEST_PATH and not path.endswith("/") and path.isprintable() and "$" not in path


def _of_command(command: str, folder: str) -> Iterator[FileUse]:
    for step in steps_of(command):
        if not step.startswith(_KNOWN):
            continue
        try:
            line = _HERE_DOCUMENT.sub("", step.partition("\n")[0] if "<<" in step else step)
            program, *words = shlex.split(line[:_LONGEST_STEP].removeprefix("git "))
        except ValueError:
            continue
        names = [word for word in words if not word.startswith("-") and ">" not in word]
        paths = [posixpath.normpath(posixpath.join(folder, name)) for name in names]
        if program == "cd":
            folder = paths[0] if paths else folder
        elif program == "rm":
            yield from (FileUse("deleted", path) for path in paths if "--cached" not in words)
        elif program == "mv" and len(paths) > 1:
            *sources, target = paths
            is_into = len(sources) > 1 or names[-1].endswith(("/", ".")) or _is_file(sources[0]) > _is_file(target)
            for source in sources:
                yield FileUse("moved", source, posixpath.join(target, base_name(source)) if is_into else target)
        elif ">" in words[:-1] or ">>" in words[:-1]:
            yield from (FileUse("changed", path) for path in paths[-1:] if _is_file(path))
        elif program in _READERS:
            in_place = program == "sed" and any(word.startswith("-i") for word in words)
            files = [path for name, path in zip(names, paths, strict=True) if paths_in(name) == [name]]
            yield from (FileUse("changed" if in_place else "read", path) for path in files)


def _is_file(path: str) -> bool:
    return paths_in(base_name(path)) == [base_name(path)]
