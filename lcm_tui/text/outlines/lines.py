"""Bounded ways to read, sample and show lines."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Generic, TextIO, TypeVar

from lcm_tui.core.tokens import text_tokens

T = TypeVar("T")
LONGEST_LINE = 4_000_000
FIRST_STUDIED = 2000


class WrongKind(Exception):
    """The text is not of the kind that its beginning suggested."""


def bounded_lines(stream: TextIO) -> Iterator[str]:
    """Each line, with its newline. One that is too long is cut."""
    while line := stream.readline(LONGEST_LINE):
        rest = line
        while len(rest) == LONGEST_LINE and not rest.endswith("\n"):
            rest = stream.readline(LONGEST_LINE)
        yield line


def is_studied(index: int) -> bool:
    """Which records shape a schema: all of the first, then ever fewer. The stride is odd, as data often alternates."""
    return index < FIRST_STUDIED or index % (2 * (index // FIRST_STUDIED) + 11) == 0


def sampling_note(count: int) -> str:
    return " (types and ranges are from a sample)" if count > FIRST_STUDIED else ""


class EvenSample(Generic[T]):
    """At most `size` items, evenly spaced over however many are added."""

    def __init__(self, size: int) -> None:
        self.items: list[T] = []
        self.count = 0
        self._size = size
        self._stride = 1

    def add(self, item: T) -> None:
        if self.count % self._stride == 0:
            self.items.append(item)
            if len(self.items) > self._size:
                del self.items[1::2]
                self._stride *= 2
        self.count += 1


def tokens_of(lines: Iterable[str]) -> int:
    return sum(text_tokens(line) + 1 for line in lines)


def leading(lines: Iterable[str], budget: int) -> list[str]:
    """As many of the first lines as fit."""
    kept = []
    for line in lines:
        if (budget := budget - text_tokens(line) - 1) < 0:
            break
        kept.append(line)
    return kept


def listed(lines: Sequence[str], budget: int, noun: str) -> list[str]:
    """The first lines, and how many are left out."""
    kept = leading(lines, budget - 10)
    return kept if len(kept) == len(lines) else [*kept, f"… and {len(lines) - len(kept):,} more {noun}"]


def spread(lines: Sequence[str], budget: int) -> list[str]:
    """As many lines as fit, evenly spaced."""
    count = min(len(lines), len(lines) * max(0, budget) // max(1, tokens_of(lines)))
    return leading((lines[index * len(lines) // count] for index in range(count)), budget)
