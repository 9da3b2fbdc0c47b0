"""Codex lets no plugin into its compaction, so it gets the note's hook and the MCP server."""

from pathlib import Path

from lcm_tui.clients.client import folder_from
from lcm_tui.clients.installing import Install, Setup, hook_entry, server_entry, settings_in
from lcm_tui.dialects.fields import as_dict

_CONTEXT_TOKENS = 10_000
"""Codex counts four bytes to a token, and by default would cut the middle out of a note that is not ASCII."""
_FOLDER_VARIABLES = ["CODEX_HOME", "CLAUDE_CONFIG_DIR", "XDG_DATA_HOME"]
"""Codex hands a server only the variables that are named."""


def _setup(project: Path | None, program: list[str]) -> Setup:
    home = folder_from("CODEX_HOME", Path.home() / ".codex")
    folder = project / ".codex" if project else home
    config, hooks = folder / "config.toml", folder / "hooks.json"
    settings = settings_in(config)
    # Codex warns at every start if both files have hooks. `state` is its record of those that are trusted.
    chosen, other = (config, hooks) if as_dict(settings.get("hooks")).keys() - {"state"} else (hooks, config)
    trusted = as_dict(as_dict(settings_in(home / "config.toml").get("hooks")).get("state"))
    obstacles = []
    if not any(key.startswith(f"{chosen}:session_start:") for key in trusted):
        obstacles.append("Codex skips a hook without a word until you trust it: start `codex`, and accept it.")
    if as_dict(settings.get("features")).get("hooks") is False:
        obstacles.append("Hooks are turned off in its settings; turn them on.")
    advice = ["If the hook has changed, Codex skips it until you start `codex` and trust it again."] * (not obstacles)
    return Setup(
        folder,
        hook=hook_entry(chosen, program, "codex", additionalContextLimit=_CONTEXT_TOKENS),
        server=server_entry(config, "mcp_servers", program, env_vars=_FOLDER_VARIABLES),
        other_hook_files=[other],
        advice=advice + ["Codex reads a project's settings only once you trust the project."] * bool(project),
        obstacles=obstacles,
    )


INSTALL = Install(_setup, logs_summary_first=True)
