"""pi gets one extension, which also registers the MCP server."""

from pathlib import Path

from lcm_tui.clients.client import folder_from
from lcm_tui.clients.installing import NAME, Install, Setup, script

_HERE = Path(__file__).parent


def _setup(project: Path | None, program: list[str]) -> Setup:
    folder = project / ".pi" if project else folder_from("PI_CODING_AGENT_DIR", Path.home() / ".pi" / "agent")
    plugin = {folder / "extensions" / f"{NAME}.js": script(program, _HERE.parent / "plugin.js", _HERE / "plugin.js")}
    advice = ["pi uses this from its next start, or after /reload."]
    return Setup(folder, plugin, advice=advice + ["It must trust the project first."] * bool(project))


INSTALL = Install(_setup)
