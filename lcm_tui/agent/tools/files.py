"""Tools that read and change the working folder."""

import asyncio
import difflib
import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from pathspec import GitIgnoreSpec

from lcm_tui.agent.large_files import shelve
from lcm_tui.agent.tools.base import COUNT, FLAG, STRING, Arguments, Tool, ToolContext, ToolError, in_thread
from lcm_tui.agent.workspace import Workspace, write_atomically
from lcm_tui.core.errors import Interrupted
from lcm_tui.core.strings import counted, one_line
from lcm_tui.core.tokens import TOOL_RESULT_FRAME, clip, text_tokens
from lcm_tui.store.search import compile_pattern

_MOST_BYTES_PER_TOKEN = 13
_BLOCK = 1 << 20
_LEAD = 60
"""Bytes shown before a match on a long line."""


def _read_file(context: ToolContext, arguments: Arguments) -> str:
    workspace = context.workspace()
    path = workspace.resolve(arguments["path"])
    shown, largest = workspace.shown(path), context.largest_result - 2 * TOOL_RESULT_FRAME
    if not path.is_file():
        raise ToolError(f"{shown} {'is not a regular file' if path.exists() else 'does not exist'}; try list_files.")
    with path.open("rb") as file:
        data = file.read(largest * _MOST_BYTES_PER_TOKEN)
    if b"\0" not in data:
        if "line" in arguments or "count" in arguments:
            return _lines(path, max(1, int(arguments.get("line", 1))), int(arguments.get("count", 0)), largest)
        text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
        if len(data) >= path.stat().st_size and text_tokens(text) <= largest:
            return text or "(The file is empty.)"
    return shelve(context.session, path, shown, largest)


def _lines(path: Path, first: int, count: int, budget: int) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines, more = _fitting(islice(file, first - 1, first - 1 + count if count else None), budget)
    if not lines:
        raise ToolError(f"The file ends before line {first}.")
    onward = f" Next: line {first + len(lines)}." if more else ""
    return f"[Lines {first} to {first + len(lines) - 1}.{onward}]\n{''.join(lines)}"


def _list_files(context: ToolContext, arguments: Arguments) -> str:
    names = (name for name, _ in _chosen(context, context.workspace(), arguments))
    return _listing(context, arguments, names, "No files.")


def _search_files(context: ToolContext, arguments: Arguments) -> str:
    search = compile_pattern(arguments["pattern"]).search

    def matches() -> Iterator[str]:
        for name, path in _chosen(context, context.workspace(), arguments):
            with suppress(OSError), path.open("rb") as file:
                before = 0
                while (lines := file.readlines(_BLOCK)) and b"\0" not in (block := b"".join(lines)):
                    block = block.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
                    candidates = block.removesuffix(b"\n").split(b"\n") if search(block) else []
                    for number, line in enumerate(candidates, before + 1):
                        if match := search(line):
                            start = max(0, match.start() - _LEAD) if len(line) > 3 * _LEAD else 0
                            text = line[start : start + 1000].decode(errors="replace")
                            yield f"{name}:{number}: {'…' * bool(start)}{one_line(text)}"
                    before += len(lines)

    return _listing(context, arguments, matches(), "No line matches.")


def _chosen(context: ToolContext, workspace: Workspace, arguments: Arguments) -> Iterator[tuple[str, Path]]:
    start = workspace.resolve(arguments.get("path", "."))
    glob = GitIgnoreSpec.from_lines([arguments.get("glob") or "*"], backend="simple")
    for path in workspace.files(start):
        if context.agent.driver.interrupted.is_set():
            raise Interrupted("Stopped.")
        name = workspace.shown(path)
        if glob.match_file(name) or glob.match_file(path.relative_to(start)):
            yield name, path


def _listing(context: ToolContext, arguments: Arguments, items: Iterator[str], if_empty: str) -> str:
    offset = int(arguments.get("offset", 0))
    lines, more = _fitting(islice(items, offset, None), context.page_tokens)
    return "\n".join([*lines, f"[More follow. Next: offset {offset + len(lines)}.]"] if more else lines) or if_empty


def _fitting(lines: Iterable[str], budget: int) -> tuple[list[str], bool]:
    """The first lines that fit, and whether others follow. A first line that is too long by itself is cut."""
    taken: list[str] = []
    room = budget - 40
    for line in lines:
        line = line if taken else clip(line, room)
        room -= text_tokens(line) + 1
        if room < 0 and taken:
            return taken, True
        taken.append(line)
    return taken, False


_WHERE = {"path": STRING, "glob": STRING, "offset": COUNT}
READING_TOOLS = [
    Tool(
        "read_file",
        "Read a file, or `count` lines from `line`. A large file gives an id and an outline.",
        {"path": STRING, "line": COUNT, "count": COUNT},
        ("path",),
        in_thread(_read_file),
        parallel=True,
    ),
    Tool("list_files", "List the files under a folder.", _WHERE, (), in_thread(_list_files), parallel=True),
    Tool(
        "search_files",
        "Find lines in files by regex.",
        {"pattern": STRING, **_WHERE},
        ("pattern",),
        in_thread(_search_files),
        parallel=True,
    ),
]


# Tools that change a file, once the person has seen the diff.

LARGEST_EDITED = 8 * 1024 * 1024


async def _write_file(context: ToolContext, arguments: Arguments) -> str:
    return await _change(context, arguments["path"], lambda old: arguments["content"])


async def _edit_file(context: ToolContext, arguments: Arguments) -> str:
    def edit(text: str | None) -> str:
        old, new = arguments["old_string"], arguments["new_string"]
        if text is None:
            raise ToolError("The file does not exist; create it with write_file.")
        if not old:
            raise ToolError("old_string is empty; give the text to replace.")
        if "\r\n" in text and (text.count("\n") == text.count("\r\n") or old not in text):
            # read_file shows every line ending as a newline.
            old, new = (part.replace("\r\n", "\n").replace("\n", "\r\n") for part in (old, new))
        if old not in text:
            raise ToolError("old_string is not in the file; read the file and copy the text exactly.")
        if text.find(old) != text.rfind(old) and not arguments.get("replace_all"):
            raise ToolError("old_string occurs more than once; include more context, or set replace_all.")
        return text.replace(old, new)

    return await _change(context, arguments["path"], edit)


async def _change(context: ToolContext, named: str, rewrite: Callable[[str | None], str]) -> str:
    workspace = context.workspace()
    path = workspace.writable(named)
    shown, old = workspace.shown(path), _content(path)
    new = rewrite(old)
    if new == old:
        return f"{shown} already has this content."
    data = new.encode()
    diff = await asyncio.to_thread(_diff, shown, old, new)
    await context.approve(f"{'Create' if old is None else 'Edit'} {shown}", "".join(diff), "diff")
    if context.workspace().writable(named) != path or _content(path) != old:
        raise ToolError(f"{shown} changed while the user was deciding, so nothing was written; read it again.")
    write_atomically(path, data)
    added, removed = (sum(line.startswith(sign) for line in diff[2:]) for sign in "+-")
    if old is None:
        return f"Created {shown} with {counted(added, 'line')}."
    return f"Edited {shown}: {counted(added, 'line')} added, {removed:,} removed."


def _content(path: Path) -> str | None:
    if not path.exists():
        return None
    if path.stat().st_size > LARGEST_EDITED:
        raise ToolError(f"{path.name} is over {LARGEST_EDITED >> 20} MB, too large to edit here; use bash.")
    try:
        return path.read_bytes().decode()
    except UnicodeDecodeError:
        raise ToolError(f"{path.name} is not UTF-8 text, so an edit here could damage it; use bash.") from None


def _diff(shown: str, old: str | None, new: str) -> list[str]:
    before, after = (io.StringIO(text, newline="\n").readlines() for text in (old or "", new))
    lines = difflib.unified_diff(before, after, "/dev/null" if old is None else f"a/{shown}", f"b/{shown}")
    return [line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines]


EDITING_TOOLS = [
    Tool(
        "write_file",
        "Create or overwrite a file.",
        {"path": STRING, "content": STRING},
        ("path", "content"),
        _write_file,
        writes=True,
    ),
    Tool(
        "edit_file",
        "Replace exact text that occurs once in a file.",
        {"path": STRING, "old_string": STRING, "new_string": STRING, "replace_all": FLAG},
        ("path", "old_string", "new_string"),
        _edit_file,
        writes=True,
    ),
]
