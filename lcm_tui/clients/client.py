"""What lcm-tui knows of one agent. This much is loaded at every start; its parts are loaded when asked for."""

import os
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Generic, Literal, NamedTuple, TypeVar

T = TypeVar("T")
PieceKind = Literal["system", "memory_file", "skill", "hook", "mcp_server", "tool"]


class Feature(Generic[T]):
    """Something that a client may have: a module in its folder, which exports its own name in capitals."""

    def __init__(self, module: str, export: str = "") -> None:
        self.module = module
        self.export = export or module.upper()


class Home(NamedTuple):
    """A folder in which a client keeps its sessions, or databases of them."""

    folder: Path
    depth: int = 0
    """How many levels of folders below it hold sessions too."""
    names: str = r".*\.jsonl(\.zst)?"
    """A pattern for the files' names."""


class Wrapper(NamedTuple):
    """The person's words follow the pattern `opening`, up to the last of the `endings`."""

    opening: str
    endings: tuple[str, ...] = ()


class PromptSection(NamedTuple):
    """Text of one kind that a client puts into the prompt: from a line that begins as `opening`, up to `ending`."""

    kind: PieceKind
    opening: str
    """If it has a group named `start`, the text begins there."""
    ending: str
    item: str = ""
    """If it is a list, how each item begins. The one group is its name."""
    name: str = r"\1"
    """If it is not, its name, made of the opening's groups."""


class Injections(NamedTuple):
    """Patterns for what a client itself puts into the prompt."""

    tags: tuple[str, ...] = ()
    """The names of elements that it puts before the person's words, or in their place."""
    trailing_tags: tuple[str, ...] = ()
    """Of those that it also puts on a line after them."""
    notices: tuple[str, ...] = ()
    """How a text begins that is all its own."""
    wrappers: tuple[Wrapper, ...] = ()
    queued: tuple[Wrapper, ...] = ()
    """Around what was typed while the agent was busy. These count inside its elements too."""
    refusals: tuple[Wrapper, ...] = ()
    """Around what was typed on refusing a tool call, in that call's result."""
    commands: tuple[Wrapper, ...] = ()
    """Around a command's arguments. The opening's one group is the command."""
    tasks: tuple[Wrapper, ...] = ()
    """A task that the person approved but did not write. Only what follows the opening is theirs."""
    interruptions: tuple[str, ...] = ()
    """How a text begins which says that the person stopped the agent."""
    sections: tuple[PromptSection, ...] = ()


class Client(NamedTuple):
    name: str
    """Its word on the command line, and the `format` of its logs."""
    title: str
    package: str
    homes: Callable[[], Sequence[Home]] = list
    wording: Injections = Injections()
    memory_file: str = "AGENTS.md"
    """The file in a project's folder that it puts into every prompt."""
    side_files: str = ""
    """A pattern for the names of files and folders among its sessions that open with one of them."""
    shells: tuple[str, ...] = ()
    """The names of its shell tool, if it does nearly everything through that."""

    def has(self, part: Feature[T]) -> bool:
        return Path(import_module(self.package).__path__[0], f"{part.module}.py").exists()

    def part(self, part: Feature[T]) -> T | None:
        return getattr(import_module(f"{self.package}.{part.module}"), part.export) if self.has(part) else None


def folder_from(variable: str, default: Path) -> Path:
    """The folder that a client's environment variable names, if it is set."""
    return Path(os.path.expanduser(os.environ.get(variable) or default))
