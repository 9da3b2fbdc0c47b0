"""Claude Code gets a plugin, and in its settings the MCP server and the note's hook, which work where plugins are off.

The folder `plugin` has all three, for those who install it from the marketplace. Its hook keeps silent if the
settings have ours too, so that one note comes.
"""

import json
import os
from pathlib import Path

from lcm_tui.clients.client import folder_from
from lcm_tui.clients.installing import NAME, Install, Setup, hook_entry, script, server_entry, settings_in
from lcm_tui.dialects.fields import as_dict

_PLUGIN = Path(__file__).with_name("plugin")
_SCRIPT, _HOOKS, _MANIFEST = "hooks/compaction.js", "hooks/hooks.json", ".claude-plugin/plugin.json"
_WRAPPER = (
    r"(?s)\AThis session is being continued from.{0,2000}?Summary:\n"
    r"|\n\n(?:If you need specific details from before compaction|Continue the conversation from where it left).*"
)


def _home() -> Path:
    return folder_from("CLAUDE_CONFIG_DIR", Path.home() / ".claude")


def _setup(project: Path | None, program: list[str]) -> Setup:
    folder = project / ".claude" if project else _home()
    state = (folder if os.environ.get("CLAUDE_CONFIG_DIR") else Path.home()) / ".claude.json"
    plugin = folder / "skills" / NAME  # Claude Code loads a plugin from here without being told.
    settings = settings_in(folder / "settings.json")
    advice = ["Claude Code uses this from its next start."]
    advice += ["It will ask whether to use the project's MCP server."] if project else []
    if "statusLine" not in settings:
        advice.append(
            "To see how full the prompt is and when its cache expires, add this to its settings.json: "
            '"statusLine": {"type": "command", "command": "lcm-tui status --line"}'
        )
    return Setup(
        folder,
        {
            plugin / _SCRIPT: script(program, _PLUGIN / _SCRIPT),
            plugin / _HOOKS: _without(_HOOKS, "hooks"),
            plugin / _MANIFEST: _without(_MANIFEST, "mcpServers"),
        },
        hook_entry(folder / "settings.json", program, "claude-code"),
        server_entry(project / ".mcp.json" if project else state, "mcpServers", program),
        advice=advice,
        obstacles=["Hooks are turned off in its settings; turn them on."] * (settings.get("disableAllHooks") is True),
    )


def _without(name: str, key: str) -> str:
    settings = settings_in(_PLUGIN / name)
    del settings[key]
    return json.dumps(settings, indent=2) + "\n"


def _is_in_marketplace() -> bool:
    enabled = as_dict(settings_in(_home() / "settings.json").get("enabledPlugins"))
    return enabled.get(f"{NAME}@{NAME}") is True


INSTALL = Install(_setup, wrapper=_WRAPPER, is_in_marketplace=_is_in_marketplace)
