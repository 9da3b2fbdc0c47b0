"""Claude Code's settings that take something out of every prompt, or keep the cache for longer."""

import json

from lcm_tui.clients.billing import Remedies, Setting

_USER_FILE = "~/.claude/settings.json"
_NEEDED = ("Bash", "Edit", "Glob", "Grep", "Read", "Skill", "ToolSearch", "Write", "AskUserQuestion", "ExitPlanMode")
"""The agent cannot do its work without these, however long it has gone without one."""


def _turn_off(kind: str, name: str) -> str | None:
    setting: dict[str, object] = {}
    # A plugin's skills go only with their plugin. Without this one, its whole text moves into a tool's description.
    if kind == "skill" and ":" not in name and name != "workflow-authoring":
        setting["skillOverrides"] = {name: "user-invocable-only"}
    elif kind == "tool" and name not in _NEEDED:
        setting["permissions"] = {"deny": [name]}
    elif kind == "mcp_server":
        setting["deniedMcpServers"] = [{"serverName": name}]
        if "_" in name:  # It may stand for another character in the server's own name.
            setting["permissions"] = {"deny": [f"mcp__{name}"]}
    return json.dumps(setting, ensure_ascii=False) if setting else None


REMEDIES = Remedies(
    _turn_off, _USER_FILE, ".claude/settings.local.json", Setting(_USER_FILE, '{"promptCacheTtl": "1h"}')
)
