"""Claude Code's `ask` rules, which hold even where another rule allows the call."""

from pathlib import Path

from lcm_tui.clients.installing import Table
from lcm_tui.clients.permissions import AskRules, Rule, Target
from lcm_tui.core.errors import BadInput


def _rule_for(target: Target) -> Rule:
    # One slash stands for the project's folder, and `Edit` for every tool that writes.
    name = target.name
    texts = {"command": f"Bash({name}:*)", "path": f"Edit(/{name}{'**' * name.endswith('/')})", "tool": name}
    return Rule(texts[target.kind], ("permissions", "ask"))


def _add(path: Path, settings: Table, rule: Rule) -> None:
    table = settings.setdefault("permissions", {})
    if not isinstance(table, dict) or not isinstance(rules := table.setdefault("ask", []), list):
        raise BadInput(f"In {path}, permissions.ask is not a list; mend that first. Nothing was changed.")
    if rule.text not in rules:
        rules.append(rule.text)


ASK_RULES = AskRules(".claude/settings.local.json", _rule_for, _add)
