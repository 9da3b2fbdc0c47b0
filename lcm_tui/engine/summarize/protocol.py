"""What a summarizer is asked, and what it gives back."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from lcm_tui.core.events import Original
from lcm_tui.core.messages import Usage
from lcm_tui.core.summaries import Summary

Source = Summary | Original


class Brief(Struct, frozen=True):
    sources: Sequence[Source]
    target: int
    """The length to aim for, in base tokens. Half as much again is the most that is accepted."""
    focus: str = ""
    ratio: float = 1.0
    """Provider tokens per base token, for sizing a model's request."""
    has_words: bool = False
    """Whether the prompt keeps what the person typed anyway."""
    beside: Sequence[str] = ()
    """The other summaries in the prompt."""
    request: int = 0
    """The position of the person's last message before the sources, unless it has had its reply."""
    after: Sequence[Original] = ()
    """The next three messages, and the requests and replies soon after. They show what no longer holds."""


class Written(Struct, frozen=True):
    text: str
    method: str
    failures: tuple[str, ...] = ()
    usage: tuple[Usage, ...] = ()


class Summarizer(Protocol):
    @property
    def model(self) -> str:
        """The model that it calls; empty if it calls none, and so needs no background thread."""

    def write(self, brief: Brief) -> Written:
        """Never fails: a summarizer that can falls back to one that cannot."""
