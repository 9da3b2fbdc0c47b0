"""A part of the shared cap on tokens."""

from collections.abc import Callable

from lcm_tui.agent.spending import CapReached, Spend
from lcm_tui.core.messages import Usage


class SharedCapReached(CapReached):
    """The cap above an allowance is reached, so all other work under it has to stop too."""


class Allowance(Spend):
    """What one task or item may spend. All of it counts against `parent` as well."""

    def __init__(self, parent: Spend, cap: int | None, on_spent: Callable[[Usage], None] | None = None) -> None:
        super().__init__(cap)
        self._parent = parent
        self._on_spent = on_spent

    def add(self, usage: Usage) -> None:
        super().add(usage)
        self._parent.add(usage)
        if self._on_spent:
            self._on_spent(usage)

    def allows(self, prompt_tokens: int = 0) -> bool:
        return super().allows(prompt_tokens) and self._parent.allows(prompt_tokens)

    def check(self, prompt_tokens: int = 0) -> None:
        try:
            self._parent.check(prompt_tokens)
        except CapReached as error:
            raise SharedCapReached(str(error)) from None
        if not super().allows(prompt_tokens):
            raise CapReached(f"Stopped at the {self.cap:,} tokens that one sub-agent may spend; give it less to do.")
