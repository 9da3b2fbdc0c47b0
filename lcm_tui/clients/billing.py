"""What a bill needs of a client: which tools, servers and skills were used, and the settings that save money."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

from lcm_tui.clients.client import Feature
from lcm_tui.clients.standing import server_of
from lcm_tui.core.messages import Block

Used = Literal["tool", "mcp_server", "skill", "conversation"]

_SKILL_FILE = re.compile(r"/([\w.:-]{1,80})/SKILL\.md")
_SCRIPTED_TOOL = re.compile(r"tools\.(\w+)\(")
_NAMED_SKILL = re.compile(r"(?:^/(?:skill:)?|\$)([\w.:-]*\w)")
_RESOURCE_TOOL = re.compile(r"(?i)mcp_?resource")


class Setting(NamedTuple):
    where: str
    """The file to put it in."""
    text: str

    def __str__(self) -> str:
        return f"In {self.where}: {self.text}"


class Remedies(NamedTuple):
    """Each was checked against the real client: its next request changes as the bill says."""

    turn_off: Callable[[str, str], str | None]
    """For a bill's kind and name, the setting's text."""
    user_file: str
    project_file: str = ""
    """Where a setting for one project goes, if the client reads all of these there."""
    one_hour_cache: Setting | None = None


REMEDIES = Feature[Remedies]("remedies")


def tool_source(name: str) -> tuple[Literal["tool", "mcp_server"], str]:
    return ("mcp_server", server_of(name)) if name.startswith("mcp__") else ("tool", name)


def things_used(
    calls: Iterable[tuple[int, Block]], typed: Iterable[tuple[int, str]]
) -> Iterator[tuple[int, Used, str]]:
    """By a message's position. In doubt a thing counts as used, since advice to turn it off would do harm."""
    for position, call in calls:
        name, given = call["name"], call.get("input")
        yield position, "conversation", name
        yield position, *tool_source(name)
        for key, value in given.items() if isinstance(given, dict) else ():
            if not isinstance(value, str):
                continue
            if key == "skill" or (name.lower() == "skill" and key in ("name", "command")):
                yield position, "skill", value.lstrip("/")
            elif key == "server" and _RESOURCE_TOOL.search(name):
                yield position, "mcp_server", server_of(value)
            if "SKILL.md" in value:
                yield from ((position, "skill", skill) for skill in set(_SKILL_FILE.findall(value)))
            if key == "input":  # A script that calls tools.
                yield from ((position, *tool_source(tool)) for tool in _SCRIPTED_TOOL.findall(value))
    for position, text in typed:
        yield from ((position, "skill", skill) for skill in _NAMED_SKILL.findall(text[:2000]))
