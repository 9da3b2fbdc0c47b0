"""OpenCode's settings that take something out of every prompt. Its log names none of it, but a wrapped run does."""

import json
import re

from lcm_tui.clients.billing import Remedies

_NEEDED = (
    "apply_patch",
    "bash",
    "edit",
    "execute",
    "glob",
    "grep",
    "patch",
    "question",
    "read",
    "shell",
    "skill",
    "write",
)
"""The agent cannot do its work without these, however long it has gone without one."""
_PLAIN_NAME = re.compile(r"[\w.:-]+")
"""A permission's key is a pattern, in which other signs could match more than the one name."""


def _turn_off(kind: str, name: str) -> str | None:
    if not _PLAIN_NAME.fullmatch(name) or not (kind == "skill" or (kind == "tool" and name not in _NEEDED)):
        return None
    denied = {name: "deny"}
    return json.dumps({"permission": {"skill": denied} if kind == "skill" else denied}, ensure_ascii=False)


REMEDIES = Remedies(_turn_off, "~/.config/opencode/opencode.json", "opencode.json")
