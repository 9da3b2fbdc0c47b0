"""Claude Code's settings that take something out of every prompt, or keep the cache for longer."""

from lcm_tui.clients.billing import Remedies, Setting, quoted

_USER_FILE = "~/.claude/settings.json"
_NEEDED = ("Bash", "Edit", "Glob", "Grep", "Read", "Skill", "ToolSearch", "Write", "AskUserQuestion", "ExitPlanMode")
"""The agent cannot do its work without these, however long it has gone without one."""


def _turn_off(kind: str, name: str) -> str | None:
    # A plugin's skills go only with their plugin. Without this one, its whole text moves into a tool's description.
    if kind == "skill" and ":" not in name and name != "workflow-authoring":
        return f'{{"skillOverrides": {{{quoted(name)}: "user-invocable-only"}}}}'
    if kind == "mcp_server" and not name.startswith(("plugin_", "claude_ai_")):  # Their own names are not in the log.
        return f'{{"deniedMcpServers": [{{"serverName": {quoted(name)}}}]}}'
    if kind == "mcp_server" or (kind == "tool" and name not in _NEEDED):
        return f'{{"permissions": {{"deny": [{quoted(name if kind == "tool" else f"mcp__{name}")}]}}}}'
    return None


REMEDIES = Remedies(
    _turn_off, _USER_FILE, ".claude/settings.local.json", Setting(_USER_FILE, '{"promptCacheTtl": "1h"}')
)
