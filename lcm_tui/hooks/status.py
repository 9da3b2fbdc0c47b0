"""For each client, whether we are installed in it and working."""

import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lcm_tui.clients import parts
from lcm_tui.clients.client import Client
from lcm_tui.clients.installing import INSTALL, Install, Setup, program, program_in, settings_in, text_of
from lcm_tui.core.errors import BadInput
from lcm_tui.hooks import receipts
from lcm_tui.hooks.settings_file import hooks_in

_MOST_RECEIPTS = 5


class ClientStatus(NamedTuple):
    client: Client
    places: list[str]
    """Where it is installed: `user`, `project` or `marketplace`."""
    problems: list[str]
    compactions: list[receipts.Receipt]
    """Newest first."""

    @property
    def is_working(self) -> bool:
        return bool(self.places) and not self.problems and not any(last.is_fault for last in self.compactions[:1])


def statuses(store: Path, project: Path) -> list[ClientStatus]:
    return [_status(client, install, store, project) for client, install in parts(INSTALL).items()]


def _status(client: Client, install: Install, store: Path, project: Path) -> ClientStatus:
    commands: dict[str, list[str]] = {}
    problems: list[str] = []
    try:
        if install.is_in_marketplace():
            commands["marketplace"] = ["lcm-tui"]
        user, local = install.setup(None, program(None)), install.setup(project, program(None))
        for place, setup in {"user": user, "project": local}.items():
            if (command := _installed_command(setup)) and (place == "user" or local.folder != user.folder):
                commands[place] = command
                problems += _problems(setup, f"`lcm-tui install {client.name}{' --project' * (setup is local)}`")
    except BadInput as error:
        problems.append(str(error).removesuffix(" Nothing was changed."))
    if not all(_starts(command) for place, command in commands.items() if place != "project"):
        problems.append(f"It cannot start lcm-tui, which may have moved. Run `lcm-tui install {client.name}` again.")
    stores = {store, *(Path(each[-1]) for each in commands.values() if each[-2:-1] == ["--db"])}
    found = {receipt for path in stores for receipt in receipts.recent(path) if receipt.client == client.name}
    return ClientStatus(client, list(commands), problems, sorted(found, reverse=True)[:_MOST_RECEIPTS])


def _installed_command(setup: Setup) -> list[str]:
    """With which the plugin, or else the hook, starts lcm-tui."""
    if command := program_in("".join(text_of(path) or "" for path in setup.plugin)):
        return command
    for path in [setup.hook.path, *setup.other_hook_files] if setup.hook else ():
        for _, hook in hooks_in(setup.hook, settings_in(path)) if setup.hook else ():
            try:
                return shlex.split(hook["command"])[:-2]
            except ValueError:
                raise BadInput(f"The hook's command in {path} has an open quotation mark.") from None
    return []


def _problems(setup: Setup, again: str) -> Iterator[str]:
    yield from setup.obstacles
    if not all(path.exists() for path in setup.plugin):
        yield f"The plugin is missing. {again} adds it."


def _starts(command: list[str]) -> bool:
    """Never for a project's command, which may have come with a cloned repository."""
    try:
        done = subprocess.run([*command, "--version"], capture_output=True, stdin=subprocess.DEVNULL, timeout=20)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return not done.returncode
