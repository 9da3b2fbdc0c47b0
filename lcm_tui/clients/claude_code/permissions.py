"""Claude Code's `ask` rules, which hold even where another rule allows the call."""

from lcm_tui.clients.permissions import AskRules, Target


def _rule_for(target: Target) -> str:
    if target.kind == "command":
        return f"Bash({target.name}:*)"
    if target.kind == "path":  # One slash stands for the project's folder, and `Edit` for every tool that writes.
        return f"Edit(/{target.name}{'**' * target.name.endswith('/')})"
    return target.name


ASK_RULES = AskRules(".claude/settings.local.json", _rule_for, ("permissions", "ask"))
