"""OpenCode gets one plugin for both of its versions, which also registers the MCP server."""

import os
from pathlib import Path

from lcm_tui.clients.installing import NAME, Install, Setup, script
from lcm_tui.clients.opencode import CLIENT, settings_folder
from lcm_tui.clients.sources.opening import Member, stamp_of
from lcm_tui.core.errors import LcmError, NotFound

_HERE = Path(__file__).parent


def _setup(project: Path | None, program: list[str]) -> Setup:
    folder = project / ".opencode" if project else settings_folder()
    plugin = {folder / "plugins" / f"{NAME}.js": script(program, _HERE.parent / "plugin.js", _HERE / "plugin.js")}
    return Setup(folder, plugin, advice=["OpenCode uses this from its next start."])


def _log_of(session: str) -> Path:
    """A plugin is not told which database is in use, and each release channel has its own."""
    folder = CLIENT.homes()[0].folder
    named = os.environ.get("OPENCODE_DB")
    for database in [folder / named] if named else sorted(folder.glob("opencode*.db"), key=os.path.getmtime)[::-1]:
        try:
            stamp_of(path := Member(database, session).path)
        except LcmError:
            continue
        return path
    raise NotFound(f"No database in {folder} has OpenCode's session {session}.")


INSTALL = Install(_setup, _log_of)
