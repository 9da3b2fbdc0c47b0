"""Asking the person before the agent changes anything."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from lcm_tui.core.errors import LcmError

Answer = Literal["once", "session", "no"]


@dataclass(frozen=True, slots=True)
class Approval:
    session: str
    tool: str
    title: str
    """One line, such as `Edit src/retry.py`."""
    detail: str
    kind: Literal["diff", "command", "plan", "text"]
    """What `detail` is."""


Approve = Callable[[Approval], Awaitable[Answer]]


class Refused(LcmError):
    """The person, or the lack of one, said no."""


class Approvals:
    """One question at a time, however many sub-agents ask. `session` allows that tool until the program ends."""

    def __init__(self, approve: Approve | None, yes: bool) -> None:
        self._approve = approve
        self._yes = yes
        self._allowed: set[str] = set()
        self._asking = asyncio.Lock()

    async def require(self, approval: Approval) -> None:
        """Raises Refused unless the person agrees."""
        async with self._asking:
            if self._yes or approval.tool in self._allowed:
                return
            if self._approve is None:
                raise Refused(f"Refused: {approval.tool} needs approval, and this run has no screen and no --yes.")
            answer = await self._approve(approval)
            if answer not in ("once", "session"):
                raise Refused("The user refused this. Do not try it another way; ask what they want.")
            if answer == "session" and approval.kind != "plan":
                self._allowed.add(approval.tool)
