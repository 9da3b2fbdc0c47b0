"""Ways to keep a prompt small, all over the same store and under the same invariants."""

from lcm_tui.core.errors import BadInput
from lcm_tui.engine.strategies.base import Strategy
from lcm_tui.engine.strategies.lcm import Lcm

STRATEGIES: dict[str, Strategy] = {"lcm": Lcm()}


def strategy_named(name: str) -> Strategy:
    if name not in STRATEGIES:
        raise BadInput(f"There is no strategy {name!r}; choose from {', '.join(STRATEGIES)}.")
    return STRATEGIES[name]
