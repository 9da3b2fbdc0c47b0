"""Carry: how often a name from further back was still in the prompt when a tool call used it."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from lcm_tui.core.events import Entry
from lcm_tui.core.messages import Message
from lcm_tui.engine.prompt.presence import PastPrompts, Prompt
from lcm_tui.engine.prompt.view import Row
from lcm_tui.store.ledger import END, Ledger
from lcm_tui.text.actions import input_text
from lcm_tui.text.names import names_in

CAVEAT = "Carry shows that a name was at hand, not that the task would succeed."
RECENT_CHARACTERS = 12_000
_PROGRESS_EVERY = 500


class Need(NamedTuple):
    """The names that one message's tool calls took from further back than the recent text."""

    position: int
    names: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Miss:
    name: str
    step: int
    """The step just before the reply that used it, whose prompt lacked it."""
    position: int
    """That reply's."""


@dataclass(frozen=True, slots=True)
class Carry:
    needed: int
    misses: tuple[Miss, ...]

    @property
    def carried(self) -> int:
        return self.needed - len(self.misses)

    @property
    def share(self) -> float | None:
        """None if no call needed an old name."""
        return self.carried / self.needed if self.needed else None


def needs_of(ledger: Ledger, last: int = END, tick: Callable[[int], None] | None = None) -> list[Need]:
    """They depend on the messages alone, so one list serves every replay of a session."""
    needs: list[Need] = []
    history = _NamesSeen()
    for entry, message in ledger.originals(1, last):
        if entry.calls and (old := history.old_among(names_in(input_text(message)))):
            needs.append(Need(entry.position, old))
        history.add(message)
        if tick and entry.position % _PROGRESS_EVERY == 0:
            tick(entry.position)
    return needs


def measure(ledger: Ledger, needs: Sequence[Need] | None = None, tick: Callable[[int], None] | None = None) -> Carry:
    """`tick` is told now and then which message has been reached."""
    needs = needs_of(ledger) if needs is None else needs
    prompts, names_of = PastPrompts(ledger), lru_cache(maxsize=4096)(names_in)

    @lru_cache(maxsize=1)
    def arrivals(prompt: Prompt) -> dict[str, int]:
        """Each name of an epoch's last prompt, with the message after which it was there."""
        found: dict[str, int] = {}
        for position, text in sorted(((_arrival(row), text) for row, text in prompt.parts), reverse=True):
            found.update(dict.fromkeys(names_of(text), position))
        return found

    misses: list[Miss] = []
    for index, (position, names) in enumerate(needs):
        step = ledger.entry(position).step - 1
        held = arrivals(prompts.around(position))
        misses += [Miss(name, step, position) for name in names if held.get(name, END) >= position]
        if tick and index % _PROGRESS_EVERY == 0:
            tick(position)
    return Carry(sum(len(need.names) for need in needs), tuple(misses))


def _arrival(row: Row) -> int:
    return row.source.position if isinstance(row.source, Entry) and row.kind in ("message", "tool_result") else 0


class _NamesSeen:
    """The newest message that holds each name, and where each message ends in the session's text."""

    def __init__(self) -> None:
        self._ends = [0]
        self._newest: dict[str, int] = {}
        self._recent: dict[int, str] = {}

    def add(self, message: Message) -> None:
        text, position = message.text, len(self._ends)
        self._ends.append(self._ends[-1] + len(text))
        self._newest.update(dict.fromkeys(names_in(text), position))
        self._recent[position] = text
        for gone in range(next(iter(self._recent)), self._edge()):
            del self._recent[gone]

    def old_among(self, names: list[str]) -> tuple[str, ...]:
        edge = self._edge()
        old = [name for name in names if self._newest.get(name, END) <= edge]
        if any(self._newest[name] == edge for name in old):
            inside = RECENT_CHARACTERS - (self._ends[-1] - self._ends[edge])
            recent = set(names_in(self._recent[edge][-inside:]))
            old = [name for name in old if name not in recent]
        return tuple(old)

    def _edge(self) -> int:
        """The message in which the recent text begins."""
        return bisect_right(self._ends, self._ends[-1] - RECENT_CHARACTERS)
