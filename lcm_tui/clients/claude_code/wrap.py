"""Claude Code under `wrap`, and on the wire."""

import json
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from lcm_tui.clients.claude_code.threshold import Threshold
from lcm_tui.clients.reader import Header
from lcm_tui.clients.wrapping import ANTHROPIC, SERVER, Launch, Recipe, Wire, exemption, merged, parsed, read_settings
from lcm_tui.dialects.fields import Json, as_dict, as_list

MANAGED_FOLDER = Path(
    {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}.get(
        sys.platform, "/etc/claude-code"
    )
)
_ADDRESS = "ANTHROPIC_BASE_URL"
_OTHER_PROVIDER = re.compile(r"CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY|MANTLE|GATEWAY|ANTHROPIC_\w+)")
_NETWORK = re.compile(r"(?i:(HTTPS?|NO)_PROXY)|NODE_EXTRA_CA_CERTS|SSL_CERT_(FILE|DIR)")
_MAY_SKIP_SETTINGS = ("--setting-sources", "--restricted", "--bare", "--safe-mode")


def _point(run: Launch) -> None:
    """Its settings files beat the variable, and `--settings` beats them, but it takes that flag only once."""
    given: Json = {}
    for start, end, value in reversed(list(run.flags("--settings"))):
        text = value if value.lstrip().startswith("{") else (run.folder / value).read_text("utf-8-sig", "replace")
        given = given or parsed(text, "--settings")
        del run.arguments[start:end]
    moved = run.environment.get("CLAUDE_CONFIG_DIR")
    folder = Path(moved or run.home / ".claude")
    own = read_settings(Path(moved or run.home) / ".claude.json", folder / "settings.json")
    in_project = run.project_files(".claude/settings.json", ".claude/settings.local.json")
    project = _variables(read_settings(*(path for path in in_project if path != (folder / "settings.json").resolve())))
    users, flag = _variables(own), _variables({"--settings": given})
    _check_visible(run, folder, {"the environment": run.environment, **users, **project, **flag})

    sure, unsure = dict(run.variable(_ADDRESS)), _addresses(project)
    (unsure if run.given(*_MAY_SKIP_SETTINGS) else sure).update(_addresses(users))
    if _addresses(flag):
        sure, unsure = _addresses(flag), {}
    url = run.environment[_ADDRESS] = run.anthropic_url(run.certain(ANTHROPIC, sure, unsure))
    persons = merged(*users.values(), *flag.values())
    run.network = {name: str(value) for name, value in persons.items() if _NETWORK.fullmatch(name)}
    variables = merged(run.environment, *users.values(), *project.values(), *flag.values())
    settings, ours = merged(given, {"env": {_ADDRESS: url, **exemption(variables)}}), []
    if run.recall:
        allowed = [*as_list(as_dict(given.get("permissions")).get("allow")), f"mcp__{SERVER}"]
        settings = merged(settings, {"permissions": {"allow": allowed}})
        server = {"command": run.recall[0], "args": run.recall[1:], "alwaysLoad": True}
        ours = ["--mcp-config", run.file("mcp.json", json.dumps({"mcpServers": {SERVER: server}}))]
    # It comes last of ours, since --mcp-config would take a prompt that followed it for another file.
    run.arguments[1:1] = [*ours, "--settings", run.file("settings.json", json.dumps(settings))]


def _check_visible(run: Launch, folder: Path, variables: dict[str, Json]) -> None:
    """Refuse where its calls would not pass through us, or where it would lose something if they did."""
    if mode := run.given("--bg", "--background", "--cloud") or {"agents": "agents"}.get(run.subcommand):
        run.refuse(f"with `{mode}`, the session runs elsewhere and outlives the proxy")
    machine = _variables(
        read_settings(MANAGED_FOLDER / "managed-settings.json", *MANAGED_FOLDER.glob("managed-settings.d/*.json"))
    )
    for source, names in (variables | machine).items():
        for name, value in names.items():
            if (found := _OTHER_PROVIDER.fullmatch(name)) and str(value).lower() in ("1", "true", "yes", "on"):
                run.refuse(f"{name} in {source} sends its calls to {found[1].title()}, where we do not see them")
    for source in _addresses(machine):
        run.refuse(f"the managed settings in {source} fix its address, so we would not see its calls")
    for source, settings in read_settings(folder / "remote-settings.json").items():
        if settings:
            run.refuse(f"through a proxy, it would not fetch your organization's managed settings ({source})")


def _variables(settings: Mapping[str, Json]) -> dict[str, Json]:
    return {source: as_dict(each.get("env")) for source, each in settings.items()}


def _addresses(variables: Mapping[str, Json]) -> dict[str, object]:
    """An empty one undoes what a weaker source gave."""
    return {source: each[_ADDRESS] or ANTHROPIC for source, each in variables.items() if _ADDRESS in each}


def _limits(model: str, headers: Mapping[str, str]) -> tuple[int, int]:
    betas = headers.get("anthropic-beta", "")
    Threshold(header := Header()).requested(model, [betas])
    return header.window or (1_000_000 if "context-1m" in betas else 200_000), header.compacts_at


RECIPE = Recipe(
    ("claude",),
    _point,
    "attach auth auto-mode config doctor import install kill logs mcp plugin plugins purge respawn rm setup-token "
    "stop ultrareview update upgrade",
)
WIRE = Wire(
    user_agent="claude-cli",
    session_headers=("x-claude-code-session-id",),
    child_header="x-claude-code-agent-id",
    own_headers=("x-claude-code-",),
    asks=(("summary", "CRITICAL: Respond with TEXT ONLY"), ("suggestion", r"\[SUGGESTION MODE:")),
    summarizer="tasked with summarizing conversations",
    summary="This session is being continued from a previous",
    notices=r"<(local-)?command-|<bash-|<[\w-]+-notification|\[Request interrupted",
    limits=_limits,
    drops_stale_thinking=True,
)
