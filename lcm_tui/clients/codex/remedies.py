"""Codex's settings that take something out of every prompt."""

import json

from lcm_tui.clients.billing import Remedies


def _turn_off(kind: str, name: str) -> str | None:
    if kind == "skill" and ":" not in name:  # A plugin's skills go with their plugin.
        return f"[[skills.config]]\nname = {json.dumps(name, ensure_ascii=False)}\nenabled = false"
    if kind == "mcp_server" and not name.startswith("codex_apps"):
        # Codex sends a - in the name as _, and does not start if a table names a server that it does not have.
        table = "# In this server's table under mcp_servers:" if "_" in name else f"[mcp_servers.{name}]"
        return f"{table}\nenabled = false"
    return None


REMEDIES = Remedies(_turn_off, "~/.codex/config.toml")
