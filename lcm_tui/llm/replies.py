"""What a call gives back, free of the SDK's types."""

from dataclasses import dataclass

from lcm_tui.core.errors import LcmError
from lcm_tui.core.messages import Block, Usage


@dataclass(frozen=True, slots=True)
class Reply:
    content: list[Block]
    stop_reason: str
    usage: Usage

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


class RateLimited(ModelError):
    """The server is busy (429 or 529). `retry_after` is the wait that it asked for, in seconds."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class StreamBroke(ModelError):
    """A reply began and did not finish. The SDK never retries these."""


class StaleThinking(ModelError):
    """A thinking block was sent after a prefix other than the one it is bound to."""
