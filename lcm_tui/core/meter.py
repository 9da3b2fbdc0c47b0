"""The one number: a prompt's size, anchored on what the provider last reported."""

import math
import re

from msgspec import Struct

_SCALE_RANGE = (0.4, 4.0)
_SCALE_MEMORY = 2000
"""The weight, in base tokens, of the scale learnt so far against a new observation."""
_LARGEST_SURPRISE = 1.4
"""Beyond this, a transcript's prompt changed by text that it does not hold, which says nothing about the scale."""
_LEAST_CREDIBLE_PROMPT = 0.3
_LEAST_CREDIBLE_OUTPUT = 0.6
_SMALLEST_HISTORY = 400
"""Base tokens of a pointer and a short request."""
_CLAUDE_VERSION = re.compile(r"claude-[a-z]+-(\d)(?:[-.](\d)(?!\d))?")
_GPT = re.compile(r"(?:^|/)gpt-(\d+)(?:\.(\d+))?")
_DENSER_FROM = (4, 7)
_DENSER_SCALE = 1.3


def expected_scale(model: str) -> float:
    """A scale to start from. Claude's tokenizer since 4.7 makes about 30% more tokens of the same text."""
    return _DENSER_SCALE if claude_version(model) >= _DENSER_FROM else 1.0


def claude_version(model: str) -> tuple[int, int]:
    """(0, 0) for another maker's model."""
    version = _CLAUDE_VERSION.search(model)
    return (int(version[1]), int(version[2] or 0)) if version else (0, 0)


def gpt_version(model: str) -> tuple[int, int]:
    """(0, 0) for any other model."""
    return (int(found[1]), int(found[2] or 0)) if (found := _GPT.search(model)) else (0, 0)


class Meter(Struct, frozen=True, gc=False):
    base: int = 0
    """The sum of our estimates of the prompt's rows."""
    tokens: int = 0
    """The prompt's size in the provider's tokens."""
    unseen: int = 0
    """The part of `tokens` that another agent's transcript does not hold."""
    pending: int = 0
    """The part of `base` that no report has covered yet."""
    scale: float = 1.0
    """Provider tokens per base token, for new text."""

    @property
    def ratio(self) -> float:
        """Provider tokens per base token, over the whole prompt."""
        return (self.tokens - self.unseen) / self.base if self.base and self.tokens > self.unseen else self.scale

    def grown(self, base: int, reported: int = 0) -> "Meter":
        """After a message. A reply's reported output beats our estimate, unless it is a start-of-stream value."""
        estimate = math.ceil(base * self.scale)
        if reported >= estimate * _LEAST_CREDIBLE_OUTPUT:
            return Meter(self.base + base, self.tokens + reported, self.unseen, self.pending, self.scale)
        return Meter(self.base + base, self.tokens + estimate, self.unseen, self.pending + base, self.scale)

    def rebased(self, base: int) -> "Meter":
        """After a rewrite of the prompt."""
        return Meter(base, round(base * self.ratio) + self.unseen, self.unseen, base, self.scale)

    def is_hopeless(self, fixed: int, limit: int) -> bool:
        """Whether it is over the limit at a ratio that no tokenizer has, and that no compaction could make up for."""
        return self.ratio > _SCALE_RANGE[1] and min(self.tokens, (fixed + _SMALLEST_HISTORY) * self.ratio) > limit

    def anchored(self, reported: int, *, whole: bool) -> "Meter":
        """After the provider counted this prompt. `whole` says that we hold all that was sent."""
        if reported <= 0 or (whole and reported < self.base * _LEAST_CREDIBLE_PROMPT):
            return self  # Some servers report nothing, or only what they did not have cached.
        scale, unseen = self.scale, self.unseen + reported - self.tokens
        if self.pending >= self.base:
            scale = _bounded(reported / self.base) if whole and self.base else scale
            unseen = reported - round(self.base * scale)
        elif self.pending:
            observed = _bounded(scale + (reported - self.tokens) / self.pending)
            if not whole:
                observed = min(max(observed, scale / _LARGEST_SURPRISE), scale * _LARGEST_SURPRISE)
            # What the new text can explain leaves the unseen part as it was.
            unseen -= round((observed - scale) * self.pending)
            scale += (observed - scale) * self.pending / (self.pending + _SCALE_MEMORY)
        unseen = 0 if whole else max(0, min(unseen, reported - round(self.base * _SCALE_RANGE[0])))
        return Meter(self.base, reported, unseen, 0, round(scale, 3))


def _bounded(scale: float) -> float:
    return min(max(scale, _SCALE_RANGE[0]), _SCALE_RANGE[1])
