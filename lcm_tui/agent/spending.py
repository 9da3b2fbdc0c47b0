"""The cap on tokens, which an agent shares with its sub-agents, its maps and their summarizers."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from lcm_tui.core.errors import LcmError
from lcm_tui.core.messages import Usage
from lcm_tui.core.settings import Settings
from lcm_tui.engine.driver import Driver
from lcm_tui.engine.session import Session
from lcm_tui.engine.summarize.offline import OfflineSummarizer
from lcm_tui.engine.summarize.protocol import Brief, Summarizer, Written
from lcm_tui.store.database import Store


class CapReached(LcmError):
    """The work stopped at a cap on rounds or tokens."""


class Spend:
    def __init__(self, cap: int | None) -> None:
        self.cap = cap
        self.tokens = 0
        self._lock = threading.Lock()

    def add(self, usage: Usage) -> None:
        with self._lock:
            self.tokens += usage.prompt + usage.output

    def allows(self, prompt_tokens: int = 0) -> bool:
        return self.cap is None or self.tokens + prompt_tokens < self.cap

    def check(self, prompt_tokens: int = 0) -> None:
        """Raises CapReached unless there is room for a call with such a prompt."""
        if not self.allows(prompt_tokens):
            raise CapReached(
                f"Stopped at the cap on tokens: {self.tokens:,} of {self.cap:,} are spent, too many for another call; "
                "raise --max-tokens-spent to go on."
            )


class MeteredDriver(Driver):
    def __init__(self, session: Session, spend: Spend) -> None:
        super().__init__(session)
        self._spend = spend
        self._read_to = session.ledger.head().step
        self._uncounted = 0
        """The tokens of summaries in the ledger, less those counted. Below zero while one of ours is not in it yet."""
        self._counting = threading.Lock()

    def count_manual_summaries(self) -> None:
        """A compaction by hand, in any process, has a summarizer of its own. Only the ledger tells what that spent."""
        first, self._read_to = self._read_to + 1, self.ledger.head().step
        changes = self.ledger.find_events("compaction", "rewrite", "discarded", first=first, last=self._read_to)
        with self._counting:
            self._uncounted += sum(sum(usage[:2]) for event in changes for usage in event.data.get("spent", []))
            if self._uncounted > 0:
                self._spend.add(Usage(self._uncounted))
                self._uncounted = 0

    def _count(self, usage: Usage) -> None:
        with self._counting:
            self._uncounted -= usage.prompt + usage.output
        self._spend.add(usage)

    def summarizer(self, settings: Settings) -> Summarizer:
        summarizer = super().summarizer(settings)
        return (
            _MeteredSummarizer(summarizer, self.ledger.store, self._spend, self._count)
            if summarizer.model
            else summarizer
        )


@dataclass(frozen=True, slots=True)
class _MeteredSummarizer:
    inner: Summarizer
    store: Store
    spend: Spend
    count: Callable[[Usage], None]

    @property
    def model(self) -> str:
        return self.inner.model

    def write(self, brief: Brief) -> Written:
        self.store.check_file()  # Nothing is paid for that could not be kept.
        if not self.spend.allows():
            return replace(OfflineSummarizer().write(brief), failures=("model: not tried, at the cap on tokens",))
        written = self.inner.write(brief)
        for usage in written.usage:
            self.count(usage)
        return written


# A part of the shared cap on tokens.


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
