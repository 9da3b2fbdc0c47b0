"""The text that a plugin gives its agent in place of the client's one summary: written here, and read back from logs.

The log is the only record of it, so this markup is part of the store's format.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from lcm_tui.core.strings import regex

_OPEN, _CLOSE = '<lcm_memory by="lcm-tui">\n', "</lcm_memory>"
_HEADING = (
    "Each summary covers one stretch of this session, oldest first, and later ones override earlier ones: only the "
    "last says what is under way. For the original messages, give a summary's id to lcm_expand, or search with "
    "lcm_grep.\n"
)
_CONDENSING = "<!-- condensing -->\n"
"""No log has the call that is made for that, so this is the only sign of its cost."""
_END = "\n</lcm_summary>\n"
_LEAF = regex(r'<lcm_summary id="(\w*)" messages="(\d{1,12})-(\d{0,12})">\n')
_TAG = regex(r"(?:<|&lt;)\s*/?\s*lcm_(?:memory|summary|note|instructions)\b[^<>]*>", re.IGNORECASE)
_OUR_TAG = regex(r"<(?=\s*/?\s*lcm_)", re.IGNORECASE)
_MARKER = regex(r"^[\s>*•-]*(?:\d+[.)]\s+)?(?:\[#\d+\]\s*)?")
_TITLE = regex(r"#+ .*|\*\*.*\*\*:?|[^-*•\s].{0,60}:|</?[\w-]+>")
_OF_NOW = regex(r"done|complete|progress|pending|next|current|blocked|active|open|<\w+-files>", re.IGNORECASE)
_SENTENCE_END = regex(r"(?<=[.!?] )")
_SHORTEST_REPEAT = 10
NEW_ID = "sum_from_"
"""A summary's id depends on where the client will cut. Until then it goes by its first message's, after this."""


class Leaf(NamedTuple):
    id: str
    first: int
    last: int
    """0 for the newest, whose end the client has yet to choose."""
    text: str


def inert(text: str) -> str:
    """Text that can neither open nor close one of our tags."""
    return _OUR_TAG.sub("&lt;", text)


def before_summary(earlier: Sequence[Leaf], newest: Leaf, is_condensing: bool = False) -> str:
    opening = _OPEN + _CONDENSING * is_condensing + _HEADING
    return opening + "".join(_tag(leaf) + inert(leaf.text) + _END for leaf in earlier) + _tag(newest)


def after_summary(note: str) -> str:
    return _END + note + _CLOSE


def _tag(leaf: Leaf) -> str:
    return f'<lcm_summary id="{leaf.id}" messages="{leaf.first}-{leaf.last or ""}">\n'


def leaves_in(text: str) -> list[Leaf]:
    """Empty unless the text is composed, with leaves that follow each other from the first message on."""
    leaves: list[Leaf] = []
    start = text.find(_OPEN)
    tag = _LEAF.search(text, start) if start >= 0 else None
    while tag and int(tag[2]) == (leaves[-1].last + 1 if leaves else 1):
        # If we failed after the summary was written, the plugin put it in as it was, with any tags that it had.
        end = text.find(_END, tag.end()) if tag[3] else text.rfind(_END, tag.end())
        if end < 0:
            break
        leaves.append(Leaf(tag[1], int(tag[2]), int(tag[3] or 0), text[tag.end() : end]))
        if not tag[3]:
            return leaves
        tag = _LEAF.match(text, end + len(_END))
    return []


def was_condensing(text: str) -> bool:
    return _OPEN + _CONDENSING in text


def note_in(text: str) -> str:
    """What follows the leaves of a composed text."""
    return text.rpartition(_END)[2].partition(_CLOSE)[0] if leaves_in(text) else ""


def without_repeats(summary: str, given: Collection[str]) -> str:
    """Without what its writer copied from texts that the agent is `given` anyway.

    Code stays whole. So do lists of what is done, pending or touched, where an old line in a new place is news.
    """
    for text in sorted(given, key=len, reverse=True):
        summary = summary.replace(text, "") if len(text) >= _SHORTEST_REPEAT else summary
    known = {
        _gist(piece)
        for text in (*given, _HEADING, _CONDENSING)
        for line in text.split("\n")
        for piece in _sentences(line)
    }
    lines = []
    for line, may_go in _lines(_TAG.sub("", summary)):
        pieces = _sentences(line)
        new = [piece for piece in pieces if len(gist := _gist(piece)) < _SHORTEST_REPEAT or gist not in known]
        if not may_go or new == pieces:
            lines.append(line.rstrip())
        elif new:
            lines.append(line.removesuffix(_MARKER.sub("", line)) + "".join(new).rstrip())
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


def _lines(text: str) -> Iterator[tuple[str, bool]]:
    """Each with whether it may go if it is a repeat."""
    is_code = is_of_now = False
    for line in text.split("\n"):
        is_code ^= line.lstrip().startswith("```")
        is_title = not is_code and _TITLE.fullmatch(line.rstrip()) is not None
        is_of_now = _OF_NOW.search(line) is not None if is_title else is_of_now
        yield line, not (is_code or is_title or is_of_now)


def _sentences(line: str) -> list[str]:
    return _SENTENCE_END.split(_MARKER.sub("", line))


def _gist(sentence: str) -> str:
    return " ".join(sentence.casefold().split()).strip("\"'“”.*")


def with_stand_ins(text: str, stand_ins: Mapping[str, str]) -> str:
    """Each of those sentences replaced, with or without its full stop."""
    for sentence in sorted(stand_ins, key=len, reverse=True):
        if len(words := sentence.rstrip(".!")) >= _SHORTEST_REPEAT and words in text:
            text = re.sub(rf"(?<!\w){re.escape(words)}(?!\w)[.!]?", stand_ins[sentence], text)
    return text
