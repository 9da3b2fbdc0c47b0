"""What a call asks for and what it gives back, the same for every provider."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from lcm_tui.core.errors import LcmError
from lcm_tui.core.messages import Block, Usage
from lcm_tui.core.strings import one_line
from lcm_tui.dialects.dialect import error_in, stale_thinking, too_long
from lcm_tui.dialects.fields import Json
from lcm_tui.llm.credentials import redact


@dataclass(frozen=True, slots=True)
class ModelRequest:
    arguments: Json
    """In the Messages API's shape. The fields below are wishes, which a server that lacks them goes without."""
    thinking: Literal["default", "shown", "brief"] = "default"
    schema: Json | None = None
    """A JSON Schema for the reply."""


@dataclass(frozen=True, slots=True)
class Reply:
    content: list[Block]
    stop_reason: str
    usage: Usage
    """All zero if the server reported none."""
    stop_details: dict[str, str] | None = None

    @property
    def is_finished(self) -> bool:
        """Whether the model said all that it meant to."""
        return self.stop_reason in ("end_turn", "stop_sequence")

    @property
    def text(self) -> str:
        return "\n".join(block["text"] for block in self.content if block["type"] == "text")


class ModelError(LcmError):
    """A call failed."""


class PromptTooLong(ModelError):
    """The server refused the prompt's size. `tokens` and `window` are its own figures, where it gave them."""

    def __init__(self, message: str, tokens: int | None = None, window: int | None = None) -> None:
        super().__init__(message)
        self.tokens = tokens
        self.window = window


class StaleThinking(ModelError):
    """A thinking block was sent after a prefix other than the one it is bound to."""


class Rejected(ModelError):
    """The server found fault with the request. `said` is all that it said."""

    def __init__(self, message: str, said: str) -> None:
        super().__init__(message)
        self.said = said


class OutOfCredit(ModelError):
    """The account has no credit left, or is at a spending limit. No retry helps."""


class Transient(ModelError):
    """The same call may work later. `retry_after` is the wait that the server asked for, in seconds."""

    def __init__(self, cause: str, advice: str = "try again", retry_after: float | None = None) -> None:
        super().__init__(f"{cause}; {advice}.")
        self.cause = cause
        self.retry_after = retry_after


class RateLimited(Transient):
    """The server is busy."""


class StreamBroke(Transient):
    """A reply began and did not finish, so its prompt may have been paid for."""


class BusyInMidStream(RateLimited, StreamBroke):
    pass


# A server's refusal as one line that names the cause and the fix, and how long to wait before trying again.

FIRST_WAIT = 1.0
"""Seconds before the first retry. Each further one waits twice as long."""
CURABLE_STATUSES = (200, 400, 413, 422, 500)
"""A rate limit or a timeout may also say "too long"."""

_NO_MONEY = re.compile(
    r"insufficient[_ ](quota|credit|balance)|spend(ing)?[_ ]limit|billing_error|credit balance|API usage limit",
    re.IGNORECASE,
)
_BUSY = re.compile(r"overloaded|rate.limit", re.IGNORECASE)
_FIXES = {
    401: "check {0}_API_KEY",
    403: "check what the key is allowed to use",
    404: "check --model and {0}_BASE_URL",
}


def refusal(provider: str, status: int, body: object, headers: Mapping[str, str]) -> ModelError:
    """A status of 200 is that of an error which came in place of a reply's next piece."""
    message, codes = error_in(body)
    said = brief(message)
    if status == 402 or _NO_MONEY.search(f"{codes} {message}"):
        return OutOfCredit(
            f"The account is out of credit or at a spending limit ({said}); add credit, or raise the limit."
        )
    if status in CURABLE_STATUSES and (known := curable(message)):
        return known
    if status == 413:
        return PromptTooLong(f"The server refused the request's size: {said}.")
    if status == 200:
        kind = BusyInMidStream if _BUSY.search(f"{codes} {message}") else StreamBroke
        return kind(f"The server broke off its reply ({said})")
    wait = _retry_after(headers)
    advice = f"try again in {wait:,.0f} s" if wait and wait >= 1 else "try again shortly"
    if status in (429, 503, 529):
        return RateLimited(f"The server is busy ({status}: {said})", advice, wait)
    cause = f"The server refused the call ({status}: {said})"
    if status in (408, 409) or status >= 500:
        return Transient(cause, advice, wait)
    if status in _FIXES:
        return ModelError(f"{cause}; {_FIXES[status].format(provider.upper())}.")
    return Rejected(f"{cause}; check --model and --window.", message)


def curable(message: str) -> PromptTooLong | StaleThinking | None:
    """The failure that a server's message names, if the engine can cure it."""
    if figures := too_long(message):
        return PromptTooLong(f"The server refused the prompt's size: {brief(message)}.", *figures)
    if stale_thinking(message):
        return StaleThinking(f"The server refused earlier thinking: {brief(message)}.")
    return None


def wait_after(error: Transient, attempt: int) -> float:
    """Seconds to wait once that many attempts have failed."""
    return math.ldexp(FIRST_WAIT, attempt - 1) if error.retry_after is None else error.retry_after


def brief(cause: object) -> str:
    return one_line(redact(str(cause)), 200).rstrip(".")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, seconds in [("retry-after-ms", 0.001), ("retry-after", 1)]:
        with suppress(ValueError):
            if 0 <= (wait := float(headers.get(name, "")) * seconds) < math.inf:
                return wait
    return None
