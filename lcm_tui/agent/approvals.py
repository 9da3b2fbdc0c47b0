"""Asking the person before the agent changes anything."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from lcm_tui.core.errors import LcmError
from lcm_tui.llm.credentials import redact


@dataclass(frozen=True, slots=True)
class No:
    """A refusal with the person's reason, which the model is told."""

    reason: str


Answer = Literal["once", "program", "session", "no"] | No
"""`session` allows the tool, and `program` only commands that run `Approval.program`, until lcm-tui ends."""


@dataclass(frozen=True, slots=True)
class Approval:
    session: str
    tool: str
    title: str
    """One line, such as `Edit src/retry.py`."""
    detail: str
    kind: Literal["diff", "command", "plan", "text"]
    """What `detail` is."""
    asker: str = ""
    """The task of the sub-agent that asks; empty for the person's own agent."""
    program: str = ""
    """The one program that a command runs. Empty if it may run more, and then `program` is not on offer."""


Approve = Callable[[Approval], Awaitable[Answer]]


class Refused(LcmError):
    """The person, or the lack of one, said no."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


class Approvals:
    """One question at a time, however many sub-agents ask."""

    def __init__(self, approve: Approve | None, yes: bool) -> None:
        self._approve = approve
        self._yes = yes
        self._allowed: set[str] = set()
        self._programs: set[str] = set()
        self._asking = asyncio.Lock()

    async def require(self, approval: Approval) -> None:
        """Raises Refused unless the person agrees."""
        async with self._asking:
            if self._yes or approval.tool in self._allowed or approval.program in self._programs:
                return
            if self._approve is None:
                raise Refused(f"Refused: {approval.tool} needs approval, and this run has no screen and no --yes.")
            answer = await self._approve(approval)
            if isinstance(answer, No) and (reason := redact(answer.reason.strip())):
                raise Refused(f"The user refused this, and said: {reason}", reason)
            if answer not in ("once", "program", "session"):
                raise Refused("The user refused this. Do not try it another way; ask what they want.")
            if answer == "session" and approval.kind != "plan":
                self._allowed.add(approval.tool)
            elif answer == "program" and approval.program:
                self._programs.add(approval.program)


# Which program a command runs, for a person who wants to allow that one and not all of `bash`.

# Words and quotes alone: no operator, redirection, expansion or second line. `$` and backticks are refused even in
# single quotes, since some of the shell's built-ins evaluate their arguments again.
_SIMPLE = re.compile(
    r"""[ \t]*([\w./+-]+)(?:[ \t](?:[\w./+=:,@%^*?~\[\] \t-]|'[^'$`]*'|"(?:[^"\\$`]|\\[^$`])*")*?)?"""
    r"(?:[ \t]2>&1)?[ \t]*\n?"
)
_RUNS_OTHERS = {
    *("bash", "sh", "zsh", "dash", "ksh", "csh", "tcsh", "fish", "busybox"),
    *(".", "source", "eval", "exec", "command", "builtin", "trap", "coproc", "enable", "compgen", "mapfile", "jobs"),
    *("env", "xargs", "sudo", "doas", "su", "nohup", "nice", "time", "timeout", "watch", "setsid", "stdbuf"),
}


def sole_program(command: str) -> str:
    """Empty unless the command is one program with plain arguments, and that program's job is not to run another."""
    match = _SIMPLE.fullmatch(command)
    return match[1] if match and match[1].rpartition("/")[2].lower() not in _RUNS_OTHERS else ""
