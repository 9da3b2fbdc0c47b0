"""Writes a fix into a project's memory file or its client's permission rules. Show the diff and ask first."""

import time
from pathlib import Path

from lcm_tui.analysis.why.fixes import Fix
from lcm_tui.clients import parts
from lcm_tui.clients.installing import text_of
from lcm_tui.clients.permissions import ASK_RULES, Rule
from lcm_tui.core.errors import BadInput
from lcm_tui.hooks.installation import FileChange, InstallPlan
from lcm_tui.hooks.settings_file import edited
from lcm_tui.store import corrections
from lcm_tui.store.database import Store


def diff(fix: Fix) -> list[str]:
    """Empty if the file has it already."""
    return _change(fix).diff()


def apply(store: Store, fix: Fix) -> None:
    """It reads the file again, since the agent may have written to it while the person was deciding."""
    InstallPlan([_change(fix)], []).carry_out()
    corrections.add_fix(store, fix.applied(time.time()))


def _change(fix: Fix) -> FileChange:
    if not fix.can_be_written:
        raise BadInput(f"The session's project is not on this machine, so add it to {fix.file} by hand.")
    # A cloned repository may hold a link, under this name, to any file of the person's.
    if not fix.path.resolve().is_relative_to(Path(fix.project).resolve()):
        raise BadInput(f"{fix.path} leads out of the project, so add it there by hand.")
    before = text_of(fix.path)
    text = before or ""
    if add := next((each.add for each in parts(ASK_RULES).values() if each.file == fix.file), None):
        after = edited(fix.path, text, lambda settings: add(fix.path, settings, Rule(fix.line, fix.keys)))
    else:
        after = _with_line(text, fix.line)
    return FileChange(fix.path, before, after)


def _with_line(text: str, line: str) -> str:
    if line in text.splitlines():
        return text
    ending = "\r\n" if "\r\n" in text else "\n"
    return text + ending * bool(text and not text.endswith("\n")) + line + ending
