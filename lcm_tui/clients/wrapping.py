"""What `wrap` and the proxy know of a client: how to point it at the proxy for one run, and what it then sends."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, NoReturn
from urllib.parse import urlsplit

from lcm_tui.clients.client import Feature
from lcm_tui.core.errors import BadInput
from lcm_tui.dialects.fields import Json, as_dict, as_text

ANTHROPIC = "https://api.anthropic.com"
OPENAI = "https://api.openai.com/v1"
SERVER = "lcm-tui"
"""The name of our MCP server."""
_STRING_COMMENT_OR_LAST_COMMA = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/|,(?=\s*[}\]])', re.DOTALL)

Purpose = Literal["turn", "summary", "suggestion", "title", "side request"]
Sources = Mapping[str, object]
"""Addresses, by the name of the file or variable that gives each. One that is no text is not given."""


class Wire(NamedTuple):
    """A client's habits in its requests. Texts are patterns for how something begins."""

    user_agent: str = ""
    session_headers: tuple[str, ...] = ()
    parent_header: str = ""
    child_header: str = ""
    """Names a sub-agent that shares its parent's session header."""
    own_headers: tuple[str, ...] = ()
    """How the names of those begin that describe one of its requests, and so do not belong on one of ours."""
    stated_purpose: Callable[[Mapping[str, str], Json], Purpose | None] = lambda headers, last_item: None
    asks: tuple[tuple[Purpose, str], ...] = ()
    """The last text of a side request that repeats the history."""
    summarizer: str = ""
    """Somewhere in the system prompt of a request for a summary."""
    summary: str = ""
    """Its summary, in a user's message."""
    before_summary: str = ""
    """The user's message before it, if its summary is a reply."""
    notices: str = ""
    """What it injects for one turn only."""
    limits: Callable[[str, Mapping[str, str]], tuple[int, int]] = lambda model, headers: (0, 0)
    """The window that it gives a model, and the size at which it compacts by itself; 0 where that is not known."""
    idle_event: bytes = b""
    """If it does not take the dialect's own as a sign of life."""
    titles_apart: bool = False
    """Whether it asks for a title under a session name of its own."""
    drops_stale_thinking: bool = False
    """Whether it tries again without its thinking when the server refuses that."""


@dataclass
class Launch:
    """A command, which a recipe changes in place."""

    arguments: list[str]
    environment: dict[str, str]
    folder: Path
    home: Path
    scratch: Path
    """A private folder that lasts as long as the command."""
    mount: Callable[[str, Mapping[str, str]], str]
    """Gives the proxy's URL for an upstream, and for others that serve the requests with a certain header."""
    upstream: str = ""
    """The one that the person named."""
    recall: Sequence[str] = ()
    """The command of the MCP server, if the agent is to have it."""
    network: dict[str, str] = field(default_factory=dict)
    """Variables for a company's proxy and certificates that the client gets from the person's settings."""
    window: int = 0
    """The one that the client's settings give."""

    def certain(self, default: str, sure: Sources, unsure: Sources) -> str:
        """The client's upstream, if all agree on it. Whether it heeds the `unsure` ones, we cannot tell."""
        named = _addresses(sure) or {"the default": default}
        if not self.upstream and len({*(named | _addresses(unsure)).values()}) > 1:
            found = [f"{source} says {_host(url)}" for source, url in (named | _addresses(unsure)).items()]
            self.ask_for_upstream("; ".join(found))
        return next(iter(named.values()))

    def ask_for_upstream(self, why: str) -> NoReturn:
        raise BadInput(
            f"Nothing was started, since it is not certain where {Path(self.arguments[0]).name} sends its requests "
            f"({why}). Name the server with --upstream URL."
        )

    def refuse(self, why: str) -> NoReturn:
        raise BadInput(f"Nothing was started: {why}. Run it without `wrap`; `lcm-tui` still reads its log.")

    def anthropic_url(self, own: str) -> str:
        """In place of a base URL to which the client adds `/v1/messages`."""
        return self.mount(self.upstream.rstrip("/").removesuffix("/v1") or own, {})

    def openai_url(self, own: str, by_header: Mapping[str, str] | None = None) -> str:
        """In place of a base URL that has its version in it."""
        if not self.upstream:
            return self.mount(own, by_header or {})
        if urlsplit(self.upstream).path.strip("/") and not self.upstream.rstrip("/").endswith("/v1"):
            return self.mount(self.upstream, {})
        return self.anthropic_url("") + "/v1"

    def variable(self, name: str) -> Sources:
        return {f"${name}": self.environment.get(name)}

    def flags(self, *names: str) -> Iterator[tuple[int, int, str]]:
        """Where each use of a flag starts and ends, and its value."""
        for at, word in enumerate(self._options):
            name, equals, value = word.partition("=")
            if name in names and equals:
                yield at, at + 1, value
            elif word in names and at + 1 < len(self.arguments):
                yield at, at + 2, self.arguments[at + 1]
            elif word[:2] in names and word[2:]:
                yield at, at + 1, word[2:]

    def value(self, *names: str) -> str:
        return next((value for _, _, value in reversed(list(self.flags(*names)))), "")

    def given(self, *names: str) -> str:
        """The first of these flags that the command has."""
        return next((name for word in self._options if (name := word.partition("=")[0]) in names), "")

    @property
    def subcommand(self) -> str:
        return "".join(self.arguments[1:2])

    @property
    def _options(self) -> list[str]:
        return self.arguments[: self.arguments.index("--")] if "--" in self.arguments else self.arguments

    def project_files(self, *names: str, below: str = "") -> list[Path]:
        """Those that exist in the folder or above it, and in the main checkout of a worktree; the nearest last."""
        folder = (self.folder / below).resolve()
        folders = [*reversed(folder.parents), folder]
        links = [each / ".git" for each in folders if (each / ".git").is_file()]
        targets = [link.parent / link.read_text("utf-8", "replace").removeprefix("gitdir:").strip() for link in links]
        folders[:0] = [each.parent.parent.parent.resolve() for each in targets if each.parent.name == "worktrees"]
        return [each / name for each in dict.fromkeys(folders) for name in names if (each / name).is_file()]

    def file(self, name: str, text: str) -> str:
        """Other users of the machine can read a command's arguments, so the proxy's URL goes in a file if it can."""
        (path := self.scratch / name).write_text(text, "utf-8")
        return str(path)


class Recipe(NamedTuple):
    programs: tuple[str, ...]
    point: Callable[[Launch], None]
    """Points the command at the proxy, and edits no settings. Raises BadInput if that is not safe."""
    without_model: str
    """Its subcommands that call no model. They run as they are."""


RECIPE = Feature[Recipe]("wrap", "RECIPE")
WIRE = Feature[Wire]("wrap", "WIRE")


def exemption(variables: Mapping[str, object]) -> dict[str, str]:
    """What keeps a client from reaching us through a company's proxy. Some use HTTPS_PROXY for any URL."""
    if not any(name.upper() in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY") for name in variables):
        return {}
    names = [name for name in ("NO_PROXY", "no_proxy") if name in variables] or ["NO_PROXY", "no_proxy"]
    hosts = {name: as_text(variables.get(name)) for name in names}
    return {name: f"{each},127.0.0.1".lstrip(",") for name, each in hosts.items() if each != "*"}


def nested(settings: object, *keys: str) -> object:
    for key in keys:
        settings = as_dict(settings).get(key)
    return settings


def merged(*layers: Mapping[str, object]) -> Json:
    """Each over those before it."""
    result: Json = {}
    for key, value in (pair for layer in layers for pair in layer.items()):
        result[key] = merged(as_dict(result.get(key)), value) if isinstance(value, dict) else value
    return result


def read_settings(*paths: Path) -> dict[str, Json]:
    """By path, those that exist."""
    return {str(path): parsed(path.read_text("utf-8-sig", "replace"), str(path)) for path in paths if path.is_file()}


def parsed(text: str, source: str) -> Json:
    """A guess at the upstream could send a key to the wrong server, so settings that cannot be read stop the run."""
    try:
        if source.endswith(".toml"):
            return tomllib.loads(text)
        for _ in ("comments", "the commas that they hid"):
            text = _STRING_COMMENT_OR_LAST_COMMA.sub(lambda found: found[1] or "", text)
        return as_dict(json.loads(text.strip() or "{}"))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"Cannot tell the client's upstream, because {source} is not valid: {error}.") from error


def _addresses(sources: Sources) -> dict[str, str]:
    return {source: url.rstrip("/") for source, url in sources.items() if isinstance(url, str) and url}


def _host(url: str) -> str:
    """The rest may be secret."""
    return re.split("[/?#]", url.split("://", 1)[-1])[0].rpartition("@")[2]
