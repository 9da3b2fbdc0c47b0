"""Another program's JSON or TOML settings, changed so that all the rest stays as it was."""

import json
import os
import re
import shutil
import tempfile
import tomllib
from collections.abc import Callable, MutableMapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher, unified_diff
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from lcm_tui.core.errors import BadInput
from lcm_tui.core.strings import one_line

Table = MutableMapping[str, Any]
"""Somebody else's settings, of any shape."""
_INDENT = re.compile(r"^[ \t]+", re.MULTILINE)
_DOTTED = re.compile(r"""^[ \t]*["']?(\w+)["']?[ \t]*\.""", re.MULTILINE)


class Misshapen(Exception):
    """A key holds another kind of value than the agent documents."""


@dataclass(frozen=True)
class Change:
    path: Path
    edit: Callable[[Table], None]

    def diff(self) -> list[str]:
        """Empty if the file is already as it should be."""
        before = text_of(self.path)
        return list(unified_diff(before.splitlines(), self._edited(before).splitlines(), lineterm="", n=2))[2:]

    def apply(self) -> None:
        """Reads the file again, since its agent may have written to it while the person was deciding."""
        before = text_of(self.path)
        if (after := self._edited(before)) == before:
            return
        if after.strip() or self.path.is_symlink():
            _replace(self.path.resolve(), after or ("" if self.path.suffix == ".toml" else "{}\n"))
            return
        self.path.unlink()
        if self.path.parent.name in (".claude", ".codex"):
            with suppress(OSError):
                self.path.parent.rmdir()

    def _edited(self, before: str) -> str:
        settings = parsed(self.path, before)
        try:
            self.edit(settings)
        except Misshapen as error:
            raise BadInput(f"In {self.path}, {error}; mend that, then run this again. Nothing was changed.") from None
        if settings == parsed(self.path, before):
            return before
        if self.path.suffix == ".toml":
            text = self._as_toml(before.replace("\r\n", "\n"), settings)
        else:
            indent = _INDENT.search(before)
            text = json.dumps(settings, indent=indent[0] if indent else 2, ensure_ascii=False) if settings else ""
        ending = before[len(before.rstrip("\r\n")) :].replace("\r", "") if before.strip() else "\n"
        return text and (text + ending).replace("\n", "\r\n" if "\r\n" in before else "\n")

    def _as_toml(self, before: str, wanted: Table) -> str:
        """tomlkit keeps the layout. What it writes is read again, since it can move a value into another table."""
        with suppress(ValueError, TOMLKitError):
            document = tomlkit.parse(before and before.rstrip("\n") + "\n")
            for name in set(_DOTTED.findall(before)) & document.keys() & wanted.keys():
                _add_inline(document[name], wanted[name])
            self.edit(document)
            text = _with_comments_of(before, tomlkit.dumps(document)).rstrip("\n")
            if tomllib.loads(text) == wanted:
                return text
        raise BadInput(
            f"{self.path} cannot be edited safely; write its `mcp_servers` and `hooks` as [tables], then run this "
            "again. Nothing was changed."
        )


def _add_inline(table: Any, wanted: object) -> None:
    """Among dotted keys a new table has to be one line, since a header would take in the keys that follow."""
    if isinstance(wanted, dict):
        for key in wanted.keys() - table.keys():
            (line := tomlkit.inline_table())[key] = wanted[key]
            table[key] = line[key]


def _with_comments_of(before: str, after: str) -> str:
    """To tomlkit, a comment above a table belongs to the one before, and goes when that one does."""
    old, new, lines = before.split("\n"), after.split("\n"), []
    for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        lines += new[new_start:new_end]
        lines += [line for line in old[start:end] if kind != "equal" and line.lstrip().startswith("#")]
    return "\n".join(lines)


def text_of(path: Path) -> str:
    try:
        return path.read_bytes().decode("utf-8-sig")
    except FileNotFoundError:
        return ""
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8; save it so, then run this again. Nothing was changed.") from None


def parsed(path: Path, text: str) -> Table:
    try:
        settings = tomllib.loads(text) if path.suffix == ".toml" else json.loads(text.strip() or "{}")
    except (ValueError, RecursionError) as error:
        kind = path.suffix[1:].upper()
        raise BadInput(f"{path} is not valid {kind} ({one_line(str(error), 120)}). Nothing was changed.") from None
    if not isinstance(settings, dict):
        raise BadInput(f"{path} does not hold an object of settings. Nothing was changed.")
    return settings


def _replace(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".lcm-tui-") as folder:
        draft = Path(folder, path.name)
        # Half an emoji, which JSON can hold and UTF-8 cannot, becomes the escape that it was.
        draft.write_bytes(text.encode("utf-8", "backslashreplace"))
        if path.exists():
            shutil.copymode(path, draft)
        os.replace(draft, path)
