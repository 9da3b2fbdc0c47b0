"""Codex's rules, which it reads in a trusted project. They are for commands alone."""

import json

from lcm_tui.clients.permissions import AskRules, Target


def _rule_for(target: Target) -> str | None:
    pattern = json.dumps(target.name.split())
    return f'prefix_rule(pattern={pattern}, decision="prompt")' if target.kind == "command" else None


ASK_RULES = AskRules(".codex/rules/ask.rules", _rule_for)
