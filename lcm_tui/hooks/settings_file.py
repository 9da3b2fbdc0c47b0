"""Our entries in another program's JSON or TOML settings, put in and taken out so that all the rest stays."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from lcm_tui.clients.installing import NAME, SettingsEntry, Table, parsed
from lcm_tui.core.errors import BadInput
from lcm_tui.dialects.fields import as_dict, as_dicts, as_list

Keys = tuple[str, ...]
_INDENT = re.compile(r"^[ \t]+", re.MULTILINE)
_DOTTED = re.compile(r"""^[ \t]*["']?(\w+)["']?[ \t]*\.""", re.MULTILINE)
_BY_INSTALL = " -P -m lcm_tui "
"""In the command of every entry that `install` wrote. One without it is the person's own, and is never touched."""
_RUNS_HOOK = re.compile(r"\blcm[-_]tui\b.* hook [\w-]+$")


class _Misshapen(Exception):
    """A key holds another kind of value than the client documents."""


def hooks_in(entry: SettingsEntry, settings: Table) -> list[tuple[Table, Table]]:
    """Those that run lcm-tui, each with its group."""
    groups = as_dicts(value_at(settings, entry.keys))
    pairs = [(group, hook) for group in groups for hook in as_dicts(group.get("hooks"))]
    return [(group, hook) for group, hook in pairs if _RUNS_HOOK.search(str(hook.get("command")))]


def add_hook(entry: SettingsEntry, settings: Table) -> None:
    """One of ours is changed where it stands, and a new one goes last, since Codex trusts hooks by their place."""
    if found := hooks_in(entry, settings):
        _update(found[0][1], entry.value)
        return
    table, event = entry.keys
    events, group = _table(settings, table), {"matcher": "compact", "hooks": [entry.value]}
    if event not in events:
        events[event] = [group]
    elif isinstance(events[event], list):
        events[event].append(group)
    else:
        raise _Misshapen(f"{table}.{event} is not a list")


def remove_hook(entry: SettingsEntry, theirs: list[Keys], settings: Table) -> None:
    for group, hook in hooks_in(entry, settings):
        if _is_ours(hook):
            group["hooks"].remove(hook)
            if not group["hooks"]:
                value_at(settings, entry.keys).remove(group)
            _prune(settings, entry.keys, theirs)


def add_server(entry: SettingsEntry, settings: Table) -> None:
    [key] = entry.keys
    if key not in settings:
        settings[key] = {NAME: entry.value}
    elif NAME not in (servers := _table(settings, key)):
        servers[NAME] = entry.value
    else:
        _update(_table(servers, NAME), entry.value)


def remove_server(entry: SettingsEntry, theirs: list[Keys], settings: Table) -> None:
    if _is_ours(as_dict(value_at(settings, (*entry.keys, NAME)))):
        del value_at(settings, entry.keys)[NAME]
        _prune(settings, entry.keys, theirs)


def containers(entry: SettingsEntry) -> Iterator[Keys]:
    """The keys of what holds the entry, innermost first."""
    return (entry.keys[:depth] for depth in range(len(entry.keys), 0, -1))


def value_at(settings: Table, keys: Keys) -> Any:
    value: Any = settings
    for key in keys:
        value = as_dict(value).get(key)
    return value


def _is_ours(table: Table) -> bool:
    return _BY_INSTALL in " ".join(map(str, [table.get("command"), *as_list(table.get("args"))]))


def _update(table: Table, values: Table) -> None:
    if _is_ours(table):
        table.update({key: value for key, value in values.items() if table.get(key) != value})


def _prune(settings: Table, keys: Keys, theirs: list[Keys]) -> None:
    """Takes out what was made only to hold our entry."""
    while keys and keys not in theirs and not value_at(settings, keys):
        del value_at(settings, keys[:-1])[keys[-1]]
        keys = keys[:-1]


def _table(parent: Table, key: str) -> Table:
    if key not in parent:
        parent[key] = {}
    if not isinstance(table := parent[key], dict):
        raise _Misshapen(f"{key} is not a table of settings")
    return table


def edited(path: Path, text: str, edit: Callable[[Table], None]) -> str:
    """The file's text after an edit of its settings."""
    settings, before = parsed(path, text), text.removeprefix("\ufeff")
    try:
        edit(settings)
    except _Misshapen as error:
        raise BadInput(f"In {path}, {error}; mend that, then run this again. Nothing was changed.") from None
    if settings == parsed(path, text):
        return text
    if path.suffix == ".toml":
        after = _as_toml(path, before.replace("\r\n", "\n"), edit, settings)
    else:
        indent = _INDENT.search(before)
        has_escapes = before.isascii() and "\\u" in before
        after = json.dumps(settings, indent=indent[0] if indent else 2, ensure_ascii=has_escapes)
        # Half an emoji, which JSON can hold and UTF-8 cannot, becomes the escape that it was.
        after = after.encode("utf-8", "backslashreplace").decode()
    ending = before[len(before.rstrip("\r\n")) :].replace("\r", "") if before.strip() else "\n"
    return text.removesuffix(before) + (after and after + ending).replace("\n", "\r\n" if "\r\n" in before else "\n")


def _as_toml(path: Path, before: str, edit: Callable[[Table], None], wanted: Table) -> str:
    """tomlkit keeps the layout. What it writes is read again, since it can move a value into another table."""
    with suppress(ValueError, TOMLKitError):
        document = tomlkit.parse(before and before.rstrip("\n") + "\n")
        for name in set(_DOTTED.findall(before)) & document.keys() & wanted.keys():
            _add_inline(document[name], wanted[name])
        edit(document)
        text = _with_comments_of(before, tomlkit.dumps(document)).rstrip("\n")
        if tomllib.loads(text) == wanted:
            return text
    raise BadInput(
        f"{path} cannot be edited safely; write its `mcp_servers` and `hooks` as [tables], then run this again. "
        "Nothing was changed."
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
