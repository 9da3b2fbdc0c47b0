"""How a client is made to ask before it runs a command or changes a file."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from lcm_tui.clients.client import Feature


class Target(NamedTuple):
    kind: Literal["command", "path", "tool"]
    name: str
    """The first words of a command; a path in the project, which ends in a slash if it is a folder; or a tool."""


class AskRules(NamedTuple):
    file: str
    """In the project's folder."""
    rule_for: Callable[[Target], str | None]
    """None if the client has no rule for such a thing."""
    keys: tuple[str, ...] = ()
    """Where the list of rules is, if the file is JSON. Otherwise each rule is a line."""


ASK_RULES = Feature[AskRules]("permissions", "ASK_RULES")
