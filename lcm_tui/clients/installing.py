"""What `lcm-tui install` needs to know of a client: where its plugin and our entries go, and how it compacts."""

import json
import os
import re
import shlex
import sys
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lcm_tui.clients.client import Feature
from lcm_tui.core.errors import BadInput
from lcm_tui.core.strings import one_line

Table = MutableMapping[str, Any]
"""Somebody else's settings, of any shape."""
NAME = "lcm-tui"
PLUGIN_MARK = "// Written by `lcm-tui install`, which replaces it. `lcm-tui uninstall` removes it.\n"
HOOK_SECONDS = 13
"""For which a client waits. The hook gives up sooner by itself."""
# With -P, a file in the agent's folder cannot stand in for a module of ours.
_LAUNCH = '[ -x "$0" ] && [ -f "$1" ] && shift && exec "$0" -P -m lcm_tui "$@"; shift; exec lcm-tui "$@"'
_PROGRAM_LINE = re.compile(r"^const PROGRAM = (.*);$", re.MULTILINE)


class SettingsEntry(NamedTuple):
    """Ours, in a settings file."""

    path: Path
    keys: tuple[str, ...]
    """Of the table or list that holds it."""
    value: Table


class Setup(NamedTuple):
    """What is installed, for the user or for one project."""

    folder: Path
    """The client's own."""
    plugin: Mapping[Path, str] = {}
    """Files that are all ours. The first is the script."""
    hook: SettingsEntry | None = None
    server: SettingsEntry | None = None
    other_hook_files: Sequence[Path] = ()
    """The hook is taken out of these."""
    advice: Sequence[str] = ()
    obstacles: Sequence[str] = ()
    """Why the client will not run us, as far as its settings show."""

    @property
    def record(self) -> Path:
        """In which `install` notes what `uninstall` could not tell from the files."""
        return self.folder / f"{NAME}-install.json"


class Install(NamedTuple):
    setup: Callable[[Path | None, list[str]], Setup]
    """Given the project, if any, and the command that starts lcm-tui."""
    log_of: Callable[[str], Path] = Path
    """From what the hook or the plugin calls the session."""
    logs_summary_first: bool = False
    """Whether the new summary is in the log when the hook runs."""
    wrapper: str = "^$"
    """A pattern for the client's own words around a summary in its log."""
    is_in_marketplace: Callable[[], bool] = bool
    """Whether the person has installed us through the client instead."""


INSTALL = Feature[Install]("install")


def program(store: Path | None) -> list[str]:
    """Starts this lcm-tui or, once that has been moved or removed, the one on the PATH."""
    python, main = Path(sys.executable).as_posix(), str(Path(__file__).parents[1] / "__main__.py")
    start = [python, "-P", "-m", "lcm_tui"] if os.name == "nt" else ["/bin/sh", "-c", _LAUNCH, python, main]
    return [*start, *(["--db", store.as_posix()] if store else [])]


def hook_entry(path: Path, program: list[str], client: str, **more: object) -> SettingsEntry:
    hook = {"type": "command", "command": shlex.join([*program, "hook", client]), "timeout": HOOK_SECONDS}
    return SettingsEntry(path, ("hooks", "SessionStart"), hook | more)


def server_entry(path: Path, key: str, program: list[str], **more: object) -> SettingsEntry:
    return SettingsEntry(path, (key,), {"command": program[0], "args": [*program[1:], "mcp"]} | more)


def script(program: list[str], *sources: Path) -> str:
    """One file made of the `sources`, in which PROGRAM is the given one."""
    text = "\n".join(source.read_text("utf-8") for source in sources)
    return PLUGIN_MARK + _PROGRAM_LINE.sub(lambda _: f"const PROGRAM = {json.dumps(program)};", text)


def program_in(script: str) -> list[str]:
    return list(json.loads(found[1])) if (found := _PROGRAM_LINE.search(script)) else []


def text_of(path: Path) -> str | None:
    """None if there is no such file."""
    try:
        return path.read_bytes().decode()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8; save it so, then run this again. Nothing was changed.") from None
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Nothing was changed.") from None


def parsed(path: Path, text: str | None) -> Table:
    import tomllib  # A hook loads this module too, and reads no settings.

    text = (text or "").removeprefix("\ufeff")
    try:
        settings = tomllib.loads(text) if path.suffix == ".toml" else json.loads(text.strip() or "{}")
    except (ValueError, RecursionError) as error:
        kind = path.suffix[1:].upper()
        raise BadInput(f"{path} is not valid {kind} ({one_line(str(error), 120)}). Nothing was changed.") from None
    if not isinstance(settings, dict):
        raise BadInput(f"{path} does not hold an object of settings. Nothing was changed.")
    return settings


def settings_in(path: Path) -> Table:
    return parsed(path, text_of(path))
