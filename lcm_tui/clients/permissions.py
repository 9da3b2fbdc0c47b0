"""How a client is made to ask before it runs a command or changes a file."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from lcm_tui.clients.client import Feature
from lcm_tui.clients.installing import Table


class Target(NamedTuple):
    kind: Literal["command", "path", "tool"]
    name: str
    """The first words of a command; a path in the project, which ends in a slash if it is a folder; or a tool."""


class Rule(NamedTuple):
    text: str
    keys: tuple[str, ...] = ()
    """Where it goes, if the file is JSON. Otherwise each rule is a line."""


class AskRules(NamedTuple):
    file: str
    """In the project's folder."""
    rule_for: Callable[[Target], Rule | None]
    """None if the client has no rule for such a thing."""
    add: Callable[[Path, Table, Rule], None] | None = None
    """Puts it into the settings that were read from the file, if that is JSON."""


ASK_RULES = Feature[AskRules]("permissions", "ASK_RULES")
