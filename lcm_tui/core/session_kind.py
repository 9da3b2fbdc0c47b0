"""How far a session's prompts can be believed, and what follows from that. Ask the properties, not the name."""

from enum import StrEnum
from functools import cached_property

STORED_NAME = "truth"
"""Its key in the store, in exports and in `sessions --json`."""


class SessionKind(StrEnum):
    LIVE = "live"
    """Our agent, or a program on our API, sent the prompts that the engine assembled."""
    RECORDED = "recorded"
    """Read from another agent's transcript."""
    SIMULATED = "simulated"
    """A replay: the engine assembled the prompts, and nobody sent them."""
    PROXIED = "proxied"
    """Another agent's requests, recorded as they passed through the proxy."""
    MANAGED = "managed"
    """Another agent's, whose prompts the engine assembled in the proxy."""

    @cached_property
    def is_ours(self) -> bool:
        """Whether the engine decides the prompt, which must then fit the limit and keep the invariants."""
        return self not in (SessionKind.RECORDED, SessionKind.PROXIED)

    @cached_property
    def is_sent(self) -> bool:
        """Whether prompts that the engine assembled go to a model."""
        return self in (SessionKind.LIVE, SessionKind.MANAGED)

    @cached_property
    def is_proxied(self) -> bool:
        """Whether the history is a client's, which alone may add to it."""
        return self in (SessionKind.PROXIED, SessionKind.MANAGED)

    @cached_property
    def is_managed(self) -> bool:
        return self is SessionKind.MANAGED

    @cached_property
    def can_carry_on(self) -> bool:
        """Whether an agent of ours may take turns in it. Any other session is forked first."""
        return self is SessionKind.LIVE

    @cached_property
    def is_imported(self) -> bool:
        return self is SessionKind.RECORDED

    @cached_property
    def is_replay(self) -> bool:
        return self is SessionKind.SIMULATED


def as_stored(fields: dict[str, object]) -> dict[str, object]:
    return {STORED_NAME if name == "session_kind" else name: value for name, value in fields.items()}
