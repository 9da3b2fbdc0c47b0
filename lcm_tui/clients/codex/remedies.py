"""Codex's settings that take something out of every prompt."""

from lcm_tui.clients.billing import Remedies, quoted


def _turn_off(kind: str, name: str) -> str | None:
    if kind == "skill":
        return f"[[skills.config]]\nname = {quoted(name)}\nenabled = false"
    if kind == "mcp_server" and not name.startswith("codex_apps"):
        return f"[mcp_servers.{name}]\nenabled = false"
    return None


REMEDIES = Remedies(_turn_off, "~/.codex/config.toml")
