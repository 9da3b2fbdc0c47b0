"""OpenCode's rules, in the form of version 1, which version 2 reads too. The last that matches decides."""

import re
from pathlib import Path

from lcm_tui.clients.installing import Table, text_of
from lcm_tui.clients.opencode import settings_folder
from lcm_tui.clients.permissions import AskRules, Rule, Target
from lcm_tui.core.errors import BadInput


def _rule_for(target: Target) -> Rule | None:
    if target.kind == "command":
        return Rule(f"{target.name} *", ("permission", "bash"))
    pattern = target.name + "*" * target.name.endswith("/")
    return Rule(pattern, ("permission", "edit")) if target.kind == "path" else None


def _add(path: Path, settings: Table, rule: Rule) -> None:
    # Ours would take the place of a rule for the whole tool, and win over a ban. Version 2's own list wins over ours.
    tool, start = rule.keys[1], re.escape(rule.text.rstrip(" *"))
    clash = re.compile(rf'"(?:permission|{tool})"\s*:\s*"(?:ask|deny)"|"{start}[^"]*"\s*:\s*"deny"|"permissions"\s*:')
    for folder in (settings_folder(), path.parent, path.parent / ".opencode"):
        for file in sorted(folder.glob("opencode.json*")):
            if found := clash.search(text_of(file) or ""):
                raise BadInput(f"The rule would clash with {found[0]} in {file}, so add it by hand.")
    table = settings
    for key in rule.keys:
        if not isinstance(table.setdefault(key, {}), dict):
            table[key] = {"*": table[key]}
        table = table[key]
    table.pop(rule.text, None)
    table[rule.text] = "ask"


ASK_RULES = AskRules("opencode.json", _rule_for, _add)
