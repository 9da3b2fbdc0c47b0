"""Tells what a person typed from what their client put around it, in a log or on the wire.

Any client's wording counts everywhere, since a request or a plain list of messages does not say whose it is.
"""

import re
from collections.abc import Iterable, Sequence

from lcm_tui.clients import CLIENTS
from lcm_tui.clients.client import Injections, Wrapper
from lcm_tui.core.messages import Block, Message, result_blocks
from lcm_tui.core.strings import regex

_OURS = Injections(trailing_tags=(r"lcm[_-][\w-]+",))
_ALL = [_OURS, *(client.wording for client in CLIENTS)]
_ATTRIBUTES = r"(?:\s[^<>]{0,2000})?"
_TRAILING_TAGS = "|".join(tag for wording in _ALL for tag in wording.trailing_tags)
_TAGS = "|".join(tag for wording in _ALL for tag in wording.tags)
_OPENS = regex(rf"\s*<({_TRAILING_TAGS}|{_TAGS}){_ATTRIBUTES}>")
_OPENS_A_LINE = regex(rf"^<({_TRAILING_TAGS}){_ATTRIBUTES}>", re.M)
_NOTICE = regex(rf"\s*(?:{'|'.join(notice for wording in _ALL for notice in wording.notices)})", re.S)


class _Wrappers:
    def __init__(self, wrappers: Iterable[Wrapper]) -> None:
        self._all = [(regex(rf"\s*(?:{opening})", re.S), endings) for opening, endings in wrappers]

    def words_in(self, text: str) -> str | None:
        """None if it begins with none of them."""
        for opening, endings in self._all:
            if found := opening.match(text):
                end = max((text.rfind(ending, found.end()) for ending in endings), default=-1)
                words = text[found.end() : end if end >= 0 else None].strip()
                return words and " ".join([*found.groups(), words])
        return None


_WRAPPERS = _Wrappers(each for wording in _ALL for each in wording.wrappers)
_QUEUED = _Wrappers(each for wording in _ALL for each in wording.queued)
_REFUSALS = _Wrappers(each for wording in _ALL for each in wording.refusals)
_COMMANDS = _Wrappers(each for wording in _ALL for each in wording.commands)
_TASKS = _Wrappers(each for wording in _ALL for each in wording.tasks)
_INTERRUPTIONS = tuple(each for wording in _ALL for each in wording.interruptions)
_MOST_WRAPPERS = 100


def authored(content: list[Block], typed: str | None = None) -> Message:
    """A message in the user's role, with its origin and the person's words. Give `typed` if a log names them."""
    typed = typed_in(content) if typed is None else typed
    kinds = {block["type"] for block in content}
    if "tool_result" in kinds:
        is_beside = bool(typed) and "text" in kinds and bool(typed_in([b for b in content if b["type"] == "text"]))
        message = Message("user", content, "human" if is_beside else "tool")
    else:
        texts = (block["text"] for block in content if block["type"] == "text")
        is_theirs = typed or kinds & {"image", "document"} or any(map(is_task, texts))
        message = Message("user", content, "human" if is_theirs else "injected")
    return message if message.typed == typed else Message("user", content, message.origin, typed)


def typed_in(content: Sequence[Block]) -> str:
    """The person's words in a message of the user's role. What a tool printed is never among them."""
    pieces = []
    for block in content:
        if block["type"] == "text":
            pieces.append(typed_text(block["text"]))
        elif block["type"] == "tool_result" and block.get("is_error"):
            texts = (inner["text"] for inner in result_blocks(block)[:1] if inner["type"] == "text")
            pieces += [typed_text(words) for text in texts if (words := _REFUSALS.words_in(text))]
    return "\n".join([piece for piece in pieces if piece.strip()])


def typed_text(text: str) -> str:
    """A text unchanged if all of it is the person's; else their part of it."""
    if (command := _COMMANDS.words_in(text)) is not None:
        return command
    if (feedback := _TASKS.words_in(text)) is not None:
        return feedback
    if is_notice(text):
        return ""
    pieces, start = [], 0
    while opening := _OPENS.match(text, start) or _OPENS_A_LINE.search(text, start):
        end = text.find(closing := f"</{opening[1]}>", opening.end())
        if end < 0:
            break
        pieces += [_bare(text[start : opening.start()]), _QUEUED.words_in(text[opening.end() : end]) or ""]
        start = end + len(closing)
    if not start:
        return _bare(text)
    return "\n".join(filter(None, (piece.strip() for piece in [*pieces, _bare(text[start:])])))


def is_notice(text: str) -> bool:
    return bool(_NOTICE.match(text))


def is_task(text: str) -> bool:
    """Such a message outlives a compaction as the person's request does."""
    return _TASKS.words_in(text) is not None


def is_interruption(text: str) -> bool:
    return text.startswith(_INTERRUPTIONS)


def _bare(text: str) -> str:
    for _ in range(_MOST_WRAPPERS):
        if (words := _WRAPPERS.words_in(text)) is None:
            break
        text = words
    return "" if is_notice(text) else _QUEUED.words_in(text) or text
