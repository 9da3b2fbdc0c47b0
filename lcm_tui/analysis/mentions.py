"""The names in a session: which a summary made up, and which the agent needed after they had gone."""

import re
import string
import sys
from bisect import bisect_left
from collections.abc import Callable, Collection, Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

from lcm_tui.core.events import Original
from lcm_tui.core.messages import result_blocks
from lcm_tui.core.strings import to_bytes
from lcm_tui.core.summaries import OPAQUE, POINTER, RECORDED, Summary
from lcm_tui.engine.prompt.presence import PastPrompts
from lcm_tui.engine.prompt.view import View
from lcm_tui.store import search
from lcm_tui.store.ledger import Ledger
from lcm_tui.text.named_things import Kind, NameFinder, Names, has_whole, names_of, shown_names, written_names
from lcm_tui.text.names import base_name

# The names in a session, message by message. A page is read when it is first needed, then kept.

PAGE = 100
Advance = Callable[[int], None]
"""Told how many more messages have been read."""


class Mention(NamedTuple):
    position: int
    by_agent: bool
    said: tuple[str, ...]
    """What the person or the agent chose to name: in prose, or as a tool call's command, file or query."""
    passing: tuple[str, ...]
    """The rest: in code, tool output or a client's text."""
    has_picture: bool


class Mentions:
    def __init__(self) -> None:
        self.kinds: dict[str, Kind] = {}
        self._pages: dict[int, list[Mention]] = {}

    def between(self, ledger: Ledger, first: int, last: int, advance: Advance) -> Iterator[Mention]:
        for start in range(first - (first - 1) % PAGE, last + 1, PAGE) if first <= last else ():
            end, page = min(last, start + PAGE - 1), self._pages.get(start, [])
            if start + len(page) <= end:
                page = self._pages[start] = page + list(map(self._read, ledger.originals(start + len(page), end)))
            wanted = page[max(first, start) - start : end - start + 1]
            yield from wanted
            advance(len(wanted))

    def _read(self, original: Original) -> Mention:
        entry, message = original
        by_agent = entry.origin == "agent"
        said, rest = written_names(message) if by_agent else (names_of(message.typed), shown_names(message))
        results = [block for result in message.blocks("tool_result") for block in result_blocks(result)]
        has_picture = any(block["type"] in ("image", "document") for block in message.content + results)
        passing = {name: kind for name, kind in rest.items() if name not in said}
        return Mention(entry.position, by_agent, self._noted(said), self._noted(passing), has_picture)

    def _noted(self, names: Names) -> tuple[str, ...]:
        interned = tuple(map(sys.intern, names))
        self.kinds.update(zip(interned, names.values(), strict=True))
        return interned


_known: WeakKeyDictionary[Ledger, Mentions] = WeakKeyDictionary()


def mentions_of(ledger: Ledger) -> Mentions:
    return _known.setdefault(ledger, Mentions())


# A text can hold a name only if it holds the name's longest word, so few of many names need to be looked for.

_IN_WORDS = (string.ascii_letters + string.digits + "_").encode()
_SEPARATORS = bytes(byte if byte in _IN_WORDS else 32 for byte in range(256))


def words_of(text: str) -> set[bytes]:
    """With the empty word, which is the anchor of a name that has no other."""
    return {b"", *_split(text)}


def anchor(name: str) -> bytes:
    return max(_split(name), key=len, default=b"")


def _split(text: str) -> list[bytes]:
    return to_bytes(text).replace(b"\\n", b" ").translate(_SEPARATORS).split()


class Vocabulary:
    """Many names, of which it finds those that a text has at a cost that hardly depends on their number."""

    def __init__(self) -> None:
        self._by_anchor: dict[bytes, dict[str, Kind]] = {}

    def add(self, name: str, kind: Kind) -> None:
        if kind == "path":
            telling = base_name(name).rpartition(".")[0] or base_name(name)
        else:
            telling = " ".join(name.split()[:2]) if kind == "error" else name
        self._by_anchor.setdefault(anchor(telling), {})[name] = kind

    def held_by(self, text: str) -> Iterator[str]:
        wording = NameFinder(text)
        for word in words_of(text) & self._by_anchor.keys():
            yield from (name for name, kind in self._by_anchor[word].items() if wording.has(name, kind))


# Finds the names in summaries that none of their sources has, in one pass over the session.

_NUMBER_AND_UNIT = re.compile(r"([0-9.,]+) ?(.)")
_CLIENT_WORDS = re.compile(r"^If you need specific details from before compaction\b.*|</?\w+>", re.MULTILINE)
"""Claude Code adds the path of its own log, and other agents ask for sections in tags."""


@dataclass(slots=True)
class Claim:
    """A name in a summary, for as long as no source has been found."""

    summary: Summary
    name: str
    kind: Kind
    ways: list[set[str]]
    """Each way to support it is a set of texts that the sources must all have. What is found is taken out."""

    @property
    def is_supported(self) -> bool:
        return not all(self.ways)

    def strike_off(self, text: str) -> None:
        for wanted in self.ways:
            wanted -= {part for part in wanted if has_whole(text, part)}


def claims_of(summary: Summary, known: Container[str]) -> list[Claim]:
    """`known` are names that its sources have in just that spelling."""
    if summary.method in (POINTER, OPAQUE):
        return []
    text = _CLIENT_WORDS.sub(" ", summary.text) if summary.method == RECORDED else summary.text
    return [
        Claim(summary, name, kind, _ways_to_support(name, kind))
        for name, kind in names_of(text).items()
        if name not in known and not _is_clipped(text, name)
    ]


def unsupported(view: View, claims: Sequence[Claim], advance: Advance) -> dict[str, Names]:
    """By the id of their summary."""
    layout = view.layout
    fixed = "\n".join([layout.settings.system, *(note.text for note in layout.notes if note.kind == "memory")])
    spans = {claim.summary.id: claim.summary for claim in claims}
    sources = {id: _sources(view, summary) for id, summary in spans.items()}
    beginning: dict[int, list[Claim]] = {}
    for claim in claims:
        claim.strike_off(f"{fixed}\n{claim.summary.focus}")
        beginning.setdefault(sources[claim.summary.id].start, []).append(claim)
    edges = {edge for span in sources.values() for edge in (span.start, span.stop)}
    waiting: dict[bytes, list[Claim]] = {}
    for start, stop in pairwise(sorted({*edges, *range(min(edges, default=0), max(edges, default=0), PAGE)})):
        for claim in beginning.get(start, ()):
            for word in {anchor(part) for way in claim.ways for part in way}:
                waiting.setdefault(word, []).append(claim)
        text = "\n".join(text for _, text in search.texts(view.ledger, start, stop - 1)) if waiting else ""
        for word in words_of(text) & waiting.keys():
            still_open = [c for c in waiting.pop(word) if not c.is_supported and start in sources[c.summary.id]]
            for claim in still_open:
                claim.strike_off(text)
            if still_open:
                waiting[word] = still_open
        advance(stop - start)
    found: dict[str, Names] = {}
    for claim in claims:
        if not claim.is_supported:
            found.setdefault(claim.summary.id, {})[claim.name] = claim.kind
    return found


def _sources(view: View, summary: Summary) -> range:
    """Another agent's summarizer saw its whole prompt, not only the span that it replaced."""
    if summary.method == RECORDED:
        step = view.ledger.summaries.step(summary.id)
        return range(1, (view.position if step is None else view.ledger.event(step).position) + 1)
    return range(summary.first, summary.last + 1)


def _is_clipped(text: str, name: str) -> bool:
    """Whether the name is what an ellipsis left of a longer one."""
    return name.endswith("…") or f"{name}…" in text or f"…{name}" in text


def _ways_to_support(name: str, kind: str) -> list[set[str]]:
    """Each way is a set of texts that the sources must all have."""
    ways = [{name}]
    if kind == "path":
        # A summarizer may join a folder to a file that was named relative to it.
        cuts = [index for index, character in enumerate(name) if character == "/"]
        ways += [{name[:cut].lstrip("~.") or name[cut + 1 :], name[cut + 1 :]} for cut in cuts]
    elif kind == "quantity" and (match := _NUMBER_AND_UNIT.match(name)):
        ways += [{match[1]}, {match[1].replace(",", "")}] if len(match[1]) > 2 else []
        ways += [{f"{match[1]}{gap}{unit}"} for gap in ("", " ", "-") for unit in _spellings(name[match.start(2) :])]
    elif kind == "command":
        ways.append(set(name.split()))
    elif kind == "error":
        ways.append({" ".join(name.split()[:4]).rstrip(".,")})
    return ways


def _spellings(unit: str) -> tuple[str, ...]:
    families = [("s", "sec", "secs", "second", "seconds"), ("m", "min", "minute", "minutes"), ("h", "hour", "hours")]
    families += [("d", "day", "days"), ("ms", "milliseconds"), ("%", "percent")]
    return next((family for family in families if unit in family), (unit, unit.lower(), unit.upper()))


# The names that the agent wrote after a compaction had taken them out of its sight.


def use_key(name: str, kind: Kind) -> str:
    """A file is the same however much of its path is written, since a listing shows only its name."""
    return base_name(name) if kind == "path" else name


def unprompted_uses(
    ledger: Ledger, first: int, cuts: Collection[int], advance: Advance
) -> dict[int, dict[str, tuple[str, int]]]:
    """For each cut, which is a summary's last position, the names that were seen before it and next written by the
    agent with nothing in its prompt to copy from: by their key, how and where it wrote them."""
    mentions, ordered, past = mentions_of(ledger), sorted(set(cuts)), PastPrompts(ledger)
    kinds = mentions.kinds
    uses: dict[int, dict[str, tuple[str, int]]] = {cut: {} for cut in ordered}
    seen_at: dict[str, int] = {}
    for position, by_agent, said, passing, _ in mentions.between(ledger, first, ledger.head().position, advance):
        names = {use_key(name, kinds[name]): name for name in passing + said if kinds[name] != "quantity"}
        passed = bisect_left(ordered, position)
        for key, name in names.items() if by_agent and passed else ():
            crossed = ordered[bisect_left(ordered, seen_at.get(key, position)) : passed]
            if crossed and not past.held_before(position, key):
                for cut in crossed:
                    uses[cut][key] = (name, position)
        seen_at.update(dict.fromkeys(names, position))
    return uses
