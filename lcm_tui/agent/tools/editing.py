"""Tools that change a file, once the person has seen the diff."""

import asyncio
import difflib
import io
from collections.abc import Callable
from pathlib import Path

from lcm_tui.agent.tools.base import FLAG, STRING, Arguments, Tool, ToolContext, ToolError
from lcm_tui.agent.workspace import write_atomically
from lcm_tui.core.text import counted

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


TOOLS = [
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
