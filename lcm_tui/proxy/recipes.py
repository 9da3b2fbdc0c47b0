"""How to point each known client at the proxy for one run, without editing its settings."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tomllib
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn
from urllib.parse import urlsplit

from lcm_tui.core.errors import BadInput, NotFound
from lcm_tui.dialects.fields import Json, as_dict, as_list, as_text
from lcm_tui.proxy.upstream import Upstream

ANTHROPIC = "https://api.anthropic.com"
OPENAI = "https://api.openai.com/v1"
CHATGPT = "https://chatgpt.com/backend-api/codex"
SERVER = "lcm-tui"
"""The name of our MCP server."""
_STRING_COMMENT_OR_LAST_COMMA = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/|,(?=\s*[}\]])', re.DOTALL)
_VARIABLE = re.compile(r"\{env:(\w+)\}")


@dataclass
class Run:
    """A command, which a recipe changes in place."""

    arguments: list[str]
    environment: dict[str, str]
    folder: Path
    home: Path
    scratch: Path
    """A private folder that lasts as long as the command."""
    mount: Callable[[Upstream], str]
    upstream: str = ""
    """The one that the person named."""
    recall: Sequence[str] = field(default_factory=list)
    """The command of the MCP server, if the agent is to have it."""

    def anthropic_url(self, own: str) -> str:
        """In place of a base URL to which the client adds `/v1/messages`."""
        return self.mount(Upstream(self.upstream.rstrip("/").removesuffix("/v1") or own or ANTHROPIC))

    def openai_url(self, own: str, with_login: str = "") -> str:
        """In place of a base URL that has its version in it."""
        if not self.upstream:
            return self.mount(Upstream(own) if own else Upstream(OPENAI, with_login))
        if urlsplit(self.upstream).path.strip("/") and not self.upstream.rstrip("/").endswith("/v1"):
            return self.mount(Upstream(self.upstream))
        return self.anthropic_url("") + "/v1"

    def file(self, name: str, text: str) -> str:
        """Other users of the machine can read a command's arguments, so the proxy's URL goes in a file if it can."""
        (path := self.scratch / name).write_text(text, "utf-8")
        return str(path)


def point_at_proxy(run: Run) -> None:
    name = Path(run.arguments[0]).stem.lower()
    {"claude": _claude, "codex": _codex, "pi": _pi, "opencode": _opencode}.get(name, _any_program)(run)
    run.environment |= _exemption(run.environment)


def _exemption(variables: Mapping[str, object]) -> dict[str, str]:
    """What keeps a client from reaching us through a company's proxy. Claude Code uses HTTPS_PROXY for any URL."""
    if not any(name.upper() in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY") for name in variables):
        return {}
    names = [name for name in ("NO_PROXY", "no_proxy") if name in variables] or ["NO_PROXY", "no_proxy"]
    hosts = {name: as_text(variables.get(name)) for name in names}
    return {name: f"{each},127.0.0.1".lstrip(",") for name, each in hosts.items() if each != "*"}


def _any_program(run: Run) -> None:
    variables = run.environment
    variables["ANTHROPIC_BASE_URL"] = run.anthropic_url(variables.get("ANTHROPIC_BASE_URL", ""))
    variables["OPENAI_BASE_URL"] = run.openai_url(variables.get("OPENAI_BASE_URL", ""))


def _claude(run: Run) -> None:
    """Its settings files beat the variable, and `--settings` beats them, but it takes that flag only once."""
    given: Json = {}
    for start, end, value in reversed(list(_flags(run.arguments, "--settings"))):
        text = value if value.lstrip().startswith("{") else (run.folder / value).read_text("utf-8-sig", "replace")
        given = given or _parsed(text, "--settings")
        del run.arguments[start:end]
    user = Path(run.environment.get("CLAUDE_CONFIG_DIR") or run.home / ".claude")
    files = [run.folder / ".claude/settings.local.json", run.folder / ".claude/settings.json", user / "settings.json"]
    places = [as_dict(each.get("env")) for each in [given, *([] if run.upstream else map(_read, files))]]
    own = next(filter(None, (as_text(each.get("ANTHROPIC_BASE_URL")) for each in [*places, run.environment])), "")
    url = run.environment["ANTHROPIC_BASE_URL"] = run.anthropic_url(own)
    variables = ChainMap[str, object](*places, dict(run.environment))
    settings = _merged(given, {"env": {"ANTHROPIC_BASE_URL": url, **_exemption(variables)}})
    if run.recall:
        allowed = [*as_list(as_dict(given.get("permissions")).get("allow")), f"mcp__{SERVER}"]
        settings = _merged(settings, {"permissions": {"allow": allowed}})
        server = {"command": run.recall[0], "args": run.recall[1:], "alwaysLoad": True}
        run.arguments[1:1] = ["--mcp-config", run.file("mcp.json", json.dumps({"mcpServers": {SERVER: server}}))]
    # It comes last of ours, since --mcp-config would take a prompt that followed it for another file.
    at = 3 if run.recall else 1
    run.arguments[at:at] = ["--settings", run.file("settings.json", json.dumps(settings))]


def _codex(run: Run) -> None:
    home = Path(run.environment.get("CODEX_HOME") or run.home / ".codex")
    overrides, given = list(_flags(run.arguments, "-c", "--config")), dict[str, object]()
    for _, _, value in overrides:
        given = _merged(given, _override(value))
    config = _read(home / "config.toml")
    profiles = [value for _, _, value in _flags(run.arguments, "-p", "--profile")]
    if profile := as_text(profiles[-1] if profiles else given.get("profile") or config.get("profile")):
        config = _merged(config, as_dict(as_dict(config.get("profiles")).get(profile)))
        config = _merged(config, _read(home / f"{profile}.config.toml"))
    config = _merged(config, given)
    provider = as_text(config.get("model_provider")) or "openai"
    ours: dict[str, object] = {}
    if provider == "openai":
        own = as_text(config.get("openai_base_url")) or run.environment.get("OPENAI_BASE_URL", "")
        ours["openai_base_url"] = run.openai_url(own, CHATGPT)
    elif known := as_dict(as_dict(config.get("model_providers")).get(provider)):
        ours[f"model_providers.{provider}.base_url"] = run.openai_url(as_text(known.get("base_url")), CHATGPT)
    else:
        raise BadInput(f"Codex's provider {provider!r} is not in its config.toml; use `lcm-tui proxy` as its base_url.")
    if run.recall:
        server = {"command": run.recall[0], "args": run.recall[1:], "required": True}
        ours |= {f"mcp_servers.{SERVER}.{name}": value for name, value in server.items()}
    at = overrides[-1][1] if overrides else 1
    run.arguments[at:at] = [
        word for name, value in ours.items() for word in ("-c", f"{name}={json.dumps(value, ensure_ascii=False)}")
    ]


def _pi(run: Run) -> None:
    folder = Path(run.environment.get("PI_CODING_AGENT_DIR") or run.home / ".pi/agent").expanduser()
    providers: Json = {"anthropic": {}, "openai": {}} | as_dict(_read(folder / "models.json").get("providers"))
    lines = []
    for name, provider in providers.items():
        own, api = (as_text(as_dict(provider).get(key)) for key in ("baseUrl", "api"))
        if name in ("anthropic", "openai") or (own and api.startswith(("anthropic", "openai"))):
            url = run.anthropic_url(own) if (api or name).startswith("anthropic") else run.openai_url(own)
            lines.append(f"  pi.registerProvider({json.dumps(name)}, {json.dumps({'baseUrl': url})});\n")
    run.arguments[1:1] = ["-e", run.file("lcm-tui.ts", f"export default function (pi) {{\n{''.join(lines)}}}\n")]


def _opencode(run: Run) -> None:
    variables = run.environment
    given = _parsed(variables.get("OPENCODE_CONFIG_CONTENT") or "{}", "OPENCODE_CONFIG_CONTENT")
    user = Path(variables.get("XDG_CONFIG_HOME") or run.home / ".config") / "opencode"
    project = [*reversed(run.folder.parents), run.folder]
    files = [user / "config.json", *_opencode_files([user])]
    files += [Path(named)] if (named := variables.get("OPENCODE_CONFIG")) else []
    files += _opencode_files([*project, *(folder / ".opencode" for folder in project)])
    config: Json = {}
    for each in [*map(_read, files), given]:
        config = _merged(config, each)
    own = {
        name: _VARIABLE.sub(lambda found: variables.get(found[1], ""), url)
        for name, provider in as_dict(config.get("provider")).items()
        if (url := as_text(as_dict(as_dict(provider).get("options")).get("baseURL")))
    }
    own.setdefault("anthropic", variables.get("ANTHROPIC_BASE_URL") or f"{ANTHROPIC}/v1")
    ours: Json = {"provider": {name: {"options": {"baseURL": run.openai_url(url)}} for name, url in own.items()}}
    if "openai" not in own:  # A provider that the configuration names is offered even without a key.
        variables["OPENAI_BASE_URL"] = run.openai_url(variables.get("OPENAI_BASE_URL", ""))
    if run.recall:
        ours["mcp"] = {SERVER: {"type": "local", "command": run.recall}}
    variables["OPENCODE_CONFIG_CONTENT"] = json.dumps(_merged(given, ours))


def _opencode_files(folders: Sequence[Path]) -> list[Path]:
    return [folder / name for folder in folders for name in ("opencode.json", "opencode.jsonc")]


def _flags(arguments: Sequence[str], *names: str) -> Iterator[tuple[int, int, str]]:
    """Where each use of a flag starts and ends, and its value."""
    for at, word in enumerate(arguments):
        name, equals, value = word.partition("=")
        if word == "--":
            return
        if name in names and equals:
            yield at, at + 1, value
        elif word in names and at + 1 < len(arguments):
            yield at, at + 2, arguments[at + 1]


def _override(text: str) -> Json:
    """Codex takes a value that is not TOML as a string."""
    name, _, value = text.partition("=")
    try:
        result = tomllib.loads(f"value = {value}")["value"]
    except ValueError:
        result = value.strip()
    for key in reversed(name.strip().split(".")):
        result = {key: result}
    return as_dict(result)


def _merged(under: Mapping[str, object], over: Mapping[str, object]) -> Json:
    both = {
        key: _merged(as_dict(under.get(key)), value) if isinstance(value, dict) else value
        for key, value in over.items()
    }
    return {**under, **both}


def _read(path: Path) -> Json:
    return _parsed(path.read_text("utf-8-sig", "replace"), str(path)) if path.is_file() else {}


def _parsed(text: str, source: str) -> Json:
    """A guess at the upstream could send a key to the wrong server, so settings that cannot be read stop the run."""
    try:
        if source.endswith(".toml"):
            return tomllib.loads(text)
        for _ in ("comments", "the commas that they hid"):
            text = _STRING_COMMENT_OR_LAST_COMMA.sub(lambda found: found[1] or "", text)
        return as_dict(json.loads(text.strip() or "{}"))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"Cannot tell the client's upstream, because {source} is not valid: {error}.") from error


# Runs a command as if the shell had: with the terminal, its signals and its exit status.

_FROM_KEYS = ("SIGINT", "SIGQUIT")
_PASSED_ON = ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", *_FROM_KEYS)


def run_child(arguments: Sequence[str], environment: Mapping[str, str]) -> int:
    """Its exit status, or minus the signal that ended it."""
    if (program := shutil.which(arguments[0])) is None:
        raise NotFound(f"There is no command {arguments[0]!r}; check its name and your PATH.")
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, _frame: object) -> None:
        if child is None:
            early.append(number)
        elif signal.Signals(number).name not in _FROM_KEYS or not _has_keyboard():
            with suppress(OSError):
                os.kill(child.pid, number)

    numbers = [getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)]
    before = {
        number: signal.signal(number, pass_on) for number in numbers if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        child = subprocess.Popen([program, *arguments[1:]], env=environment, close_fds=False)
        for number in early:
            child.send_signal(number)
        return _wait(child)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def exit_as(status: int) -> NoReturn:
    if status < 0:
        sys.stdout.flush()
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status if status >= 0 else 128 - status)


def _wait(child: "subprocess.Popen[bytes]") -> int:
    if sys.platform == "win32":
        return child.wait()
    while os.WIFSTOPPED(status := os.waitpid(child.pid, os.WUNTRACED)[1]):
        if _has_keyboard():  # It suspended itself, and the shell sees only us.
            os.kill(os.getpid(), signal.SIGTSTP)
            os.kill(child.pid, signal.SIGCONT)
    child.returncode = os.waitstatus_to_exitcode(status)
    return child.returncode


def _has_keyboard() -> bool:
    """Whether the terminal sends the signals of its keys to the child as well as to us."""
    if sys.platform == "win32":
        return True
    for stream in (0, 1, 2):
        with suppress(OSError):
            return os.tcgetpgrp(stream) == os.getpgrp()
    return False
