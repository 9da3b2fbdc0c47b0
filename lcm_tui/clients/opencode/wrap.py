"""OpenCode under `wrap`, and on the wire."""

import json
import os
import re
import subprocess
from pathlib import Path

from lcm_tui.clients.wrapping import (
    ANTHROPIC,
    OPENAI,
    SERVER,
    Launch,
    Recipe,
    Wire,
    merged,
    nested,
    parsed,
    read_settings,
)
from lcm_tui.dialects.fields import Json, arguments_of, as_dict, as_text
from lcm_tui.store.foreign import snapshot

MANAGED_FOLDERS = (Path("/etc/opencode"), Path("/Library/Application Support/opencode"))
_CONTENT = "OPENCODE_CONFIG_CONTENT"
_FILES = ("opencode.json", "opencode.jsonc")
_SHAPES = (("provider", "options"), ("providers", "settings"))
"""Where versions 1 and 2 keep a provider's `baseURL`. Version 2 reads both, and prefers its own."""
_DEFAULTS = {"anthropic": f"{ANTHROPIC}/v1", "openai": OPENAI}
_UNREAD = ("amazon-bedrock", "google", "azure")
_VARIABLE = re.compile(r"\{env:(\w+)\}")


def _point(run: Launch) -> None:
    variables = run.environment
    if way := run.given("--server", "--attach") or {"attach": "attach"}.get(run.subcommand):
        run.refuse(f"with `{way}`, another process makes the calls, so we would not see them")
    given = parsed(variables.get(_CONTENT) or "{}", _CONTENT)
    home = Path(variables.get("XDG_CONFIG_HOME") or run.home / ".config") / "opencode"
    files = [home / name for name in ("config.json", *_FILES)]
    files += [Path(named)] if (named := variables.get("OPENCODE_CONFIG")) else []
    files += [Path(named, name) for name in _FILES if (named := variables.get("OPENCODE_CONFIG_DIR", ""))]
    users = read_settings(*files) | {f"${_CONTENT}": given}
    # It may be started in another folder, which any of its arguments can be.
    folders = ["", run.value("--dir"), *(word for word in run.arguments[1:] if os.path.isdir(run.folder / word))]
    names = [f"{folder}{name}" for folder in ("", ".opencode/") for name in _FILES]
    in_project = [path for folder in folders for path in run.project_files(*names, below=folder)]
    elsewhere = (folder / name for folder in (run.home / ".opencode", *MANAGED_FOLDERS) for name in _FILES)
    others = read_settings(*in_project, *elsewhere)

    model = run.value("-m", "--model") or as_text(merged(*users.values(), *others.values(), given).get("model"))
    chosen, logins = model.partition("/")[0], _logins(run)
    if logins.get("openai") == "oauth" and chosen in ("", "openai"):
        run.refuse("with a ChatGPT login, OpenCode goes straight to ChatGPT, so we would not see its calls")
    if "wellknown" in logins.values() and not run.upstream:
        run.ask_for_upstream("it fetches settings from your organization")

    is_second, routes = _is_second_version(run), {}
    sure, unsure = _addresses(run, users), _addresses(run, others)
    for name in dict.fromkeys([*_DEFAULTS, *sure, *unsure]):
        if name.startswith(_UNREAD) or (run.upstream and chosen not in ("", name)):
            continue
        own, doubtful = sure.get(name, {}), unsure.get(name, {})
        if name in _DEFAULTS and not own:  # Only version 1 heeds the variable.
            (doubtful if is_second else own).update(run.variable(f"{name.upper()}_BASE_URL"))
        url = run.certain(_DEFAULTS.get(name, "none"), own, doubtful)
        if name != "openai" or logins.get(name) != "oauth":
            routes[name] = run.openai_url(url)
    if chosen and chosen not in routes:
        run.refuse(f"we would not see the calls of OpenCode's provider {chosen!r}")
    if not is_second and "openai" in routes and "openai" not in sure | unsure:
        variables["OPENAI_BASE_URL"] = routes.pop("openai")  # One that is configured is offered even without a key.
    ours: Json = {
        top: {name: {inner: {"baseURL": url}} for name, url in routes.items()}
        for top, inner in _SHAPES[: 1 + is_second]
    }
    if run.recall:
        ours["mcp"] = {SERVER: {"type": "local", "command": run.recall}}
    variables[_CONTENT] = json.dumps(merged(given, ours))
    if is_second and run.subcommand not in ("acp", "serve") and not run.given("--standalone"):
        # Its background service would keep our address after we are gone, or else never learn it.
        end = run.arguments.index("--") if "--" in run.arguments else len(run.arguments)
        run.arguments.insert(end, "--standalone")


def _addresses(run: Launch, configurations: dict[str, Json]) -> dict[str, dict[str, object]]:
    """By provider, what each source gives."""
    found: dict[str, dict[str, object]] = {}
    for source, config in configurations.items():
        for top, inner in _SHAPES:
            for name, provider in as_dict(config.get(top)).items():
                if url := as_text(nested(provider, inner, "baseURL")):
                    url = _VARIABLE.sub(lambda variable: run.environment.get(variable[1], ""), url)
                    found.setdefault(name, {})[source] = url
    return found


def _logins(run: Launch) -> dict[str, object]:
    """By provider, only the kind: `oauth` for a subscription."""
    folder = Path(run.environment.get("XDG_DATA_HOME") or run.home / ".local/share") / "opencode"
    kinds = {
        name: nested(login, "type") for name, login in merged(*read_settings(folder / "auth.json").values()).items()
    }
    if (folder / "opencode.db").is_file():
        with snapshot(folder / "opencode.db") as db:
            if {"integration_id", "active"} <= db.columns("credential"):
                rows = db.rows("SELECT integration_id, value FROM credential ORDER BY active")
                kinds |= {name: arguments_of(as_text(value)).get("type") for name, value in rows}
    return kinds


def _is_second_version(run: Launch) -> bool:
    command = [run.arguments[0], "--version"]
    said = subprocess.run(command, env=run.environment, stdin=subprocess.DEVNULL, capture_output=True).stdout
    version = re.search(rb"(\d+)\.\d+\.\d", said)
    return version is not None and int(version[1]) >= 2


RECIPE = Recipe(
    ("opencode", "opencode2"),
    _point,
    "api auth completion db debug export import mcp models pair plugin providers reload service session stats "
    "uninstall update upgrade",
)
WIRE = Wire(
    user_agent="opencode",
    session_headers=("x-opencode-session-id",),
    parent_header="x-opencode-parent-session-id",
    summarizer="tasked with summarizing conversations|You are a context summarization",
    before_summary=r"What did we do so far\?$",
)
