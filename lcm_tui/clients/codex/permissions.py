"""Codex's rules, which it reads in a trusted project. They are for commands alone."""

import json

from lcm_tui.clients.permissions import AskRules, Rule, Target


def _rule_for(target: Target) -> Rule | None:
    pattern = json.dumps(target.name.split())
    return Rule(f'prefix_rule(pattern={pattern}, decision="prompt")') if target.kind == "command" else None


ASK_RULES = AskRules(".codex/rules/ask.rules", _rule_for)
