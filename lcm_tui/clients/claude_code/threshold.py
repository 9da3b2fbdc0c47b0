"""The size of prompt at which Claude Code compacts by itself."""

import re

from lcm_tui.clients.reader import Header

_VERSION = re.compile(r"claude-[a-z]+-(\d)(?:-(\d)(?!\d))?")
_BUFFER = 33_000
"""With the windows below, as `/context` gives it in 2.1.358. It gives none for models before 4.6."""


class Threshold:
    """Keeps a header's `window` and `compacts_at`: the client's default, unless the log shows another."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self.is_observed = False
        self.survived = 0
        """The largest prompt that another call followed with no compaction between."""
        self.prompt = 0
        self._has_compacted = False

    def requested(self, model: str, betas: list[object]) -> None:
        """Only versions that log their requests are known to have these defaults."""
        found = _VERSION.search(model)
        version = (int(found[1]), int(found[2] or 0)) if found else (0, 0)
        if version >= (4, 6):
            is_long = any("context-1m" in str(beta) for beta in betas)
            self._header.window = 400_000 if version > (4, 6) else 1_000_000 if is_long else 200_000
            if not self.is_observed:
                self._set(self._header.window - _BUFFER)

    def called(self, prompt: int) -> None:
        self.survived = max(self.survived, 0 if self._has_compacted else self.prompt)
        self.prompt, self._has_compacted = prompt, False
        self._set(self._header.compacts_at)

    def compacted(self, tokens: int) -> None:
        """`tokens` is the prompt's size where the client chose the moment, and else 0."""
        # If a plugin has asked for a summary twice, the log gives only an estimate of the history.
        tokens, known, self._has_compacted = tokens and max(tokens, self.prompt), self._header.compacts_at, True
        if tokens > self.survived and (not known or tokens < known):
            self.is_observed = True
            self._set(tokens)

    def _set(self, tokens: int) -> None:
        self._header.compacts_at = tokens if tokens > self.survived else 0
