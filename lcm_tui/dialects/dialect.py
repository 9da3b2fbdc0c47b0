"""What each dialect's module offers."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from msgspec import Struct

from lcm_tui.core.messages import Message, Usage
from lcm_tui.core.requests import Dialect as DialectName
from lcm_tui.core.strings import regex
from lcm_tui.dialects.fields import DECODER, Json, as_count, as_dict, as_dicts, as_text


class Answer(Struct, frozen=True):
    """A model's finished reply."""

    message: Message
    usage: Usage | None
    model: str
    stop: str
    id: str = ""
    """The provider's name for it."""
    stop_details: dict[str, str] | None = None
    """Of a refusal: its `category` and `explanation`, where the provider gives them."""
    other_passes: Sequence[tuple[str, Usage]] = ()
    """What else the call is charged for, by model: an advisor, a compaction, an attempt that was declined."""
    is_fallback: bool = False
    """Whether `model` answered in place of the one that was asked."""


class Stream(Protocol):
    def feed(self, event: Json) -> None:
        """Take the data of the next server-sent event."""

    def answer(self) -> Answer | None:
        """None while the reply is unfinished, or if it ended in an error."""


class Splicer:
    """Makes one history of a client's items and text of ours. Each dialect's own adds the rules of its API."""

    def __init__(self) -> None:
        self._items: list[Json] = []
        self._is_open = False

    def add_ours(self, items: Sequence[Json]) -> None:
        for item in items:
            self._add(item, joins=True)
            self._is_open = True

    def add_clients(self, item: Json, *, is_moved: bool) -> None:
        """`is_moved` if it has been lifted out of what was folded."""
        self._add(item, joins=self._is_open)
        self._is_open = is_moved

    def finish(self, body: Json, lead: list[Json]) -> list[Json]:
        """`lead` is the items of the system prompt."""
        return lead + self._items

    def reply_with(self, items: Sequence[Json], thought: Message | None) -> list[Json]:
        """A reply with the thinking that `thought` has, where the server checks that against what came before it."""
        return list(items)

    def shortened(self, items: Sequence[Json], written: list[Json], shown: Message) -> list[Json]:
        """A reply whose calls or text have been cut. `written` is `shown` in this dialect."""
        return [items[0] | written[0]]

    def _add(self, item: Json, *, joins: bool) -> None:
        """Our text joins the user's turn beside it, since some servers take only turns that alternate."""
        if joins and self._items and self._items[-1].get("role") == item.get("role") == "user":
            self._items[-1:] = self._joined(self._items[-1], item)
        else:
            self._items.append(item)

    def _joined(self, first: Json, second: Json) -> list[Json]:
        return [first | second | {"content": [*blocks_in(first), *blocks_in(second)]}]


def blocks_in(item: Json) -> list[Json]:
    content = item.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) and content else as_dicts(content)


class Dialect(Protocol):
    @property
    def NAME(self) -> DialectName: ...

    @property
    def ROUTE(self) -> str:
        """How the path of a call ends."""

    @property
    def BINDS_THINKING(self) -> bool:
        """Whether thinking is valid only after the very prompt that it was written for."""

    @property
    def SPLITS_REPLIES(self) -> bool:
        """Whether one reply may be several items."""

    @property
    def KEEPS_HISTORY(self) -> bool:
        """Whether the server may keep the history, so that a request holds only what is new."""

    @property
    def IDLE_EVENT(self) -> bytes:
        """What a client reads and ignores before a stream begins."""

    @property
    def Stream(self) -> Callable[[], Stream]: ...

    @property
    def Splicer(self) -> Callable[[], Splicer]: ...

    def history(self, body: Json) -> object:
        """A request's items; anything but a list is a fault."""

    def preamble(self, body: Json) -> tuple[str, list[Json]]:
        """The system prompt and the tools that stand outside the history."""

    def read(self, item: Json) -> Message:
        """One item of the history. Raises BadInput."""

    def write(self, message: Message) -> list[Json]: ...

    def write_call(self, arguments: Json) -> Json:
        """The arguments of Anthropic's `messages.create` as a request."""

    def streamed(self, arguments: Json, like: Json) -> Json:
        """The same, streamed and not stored, for the server that took the request `like`."""

    def pieces(self, event: Json) -> tuple[str, str]:
        """The thinking and the text that one event of a stream adds."""

    def reply(self, body: Json) -> Answer:
        """A response that was not streamed. Raises BadInput."""


# The refusals that the engine can cure. Most servers have no code for them, so they are known by their words.

_TOO_LONG_CODE = "context_length_exceeded"
_TOO_LONG = regex(
    r"(prompt|input)( is)? too long|context[ _]?(limit|size|length|window)|max(imum)? (model|prompt) length"
    r"|(tokens?|token count[^.]{0,20}) exceeds? the (configured limit|limit|maximum)|model token limit"
    r"|prompt exceeds max length|(allowed|range of) input length|reduce the length of the messages"
    r"|too many (input )?tokens|token limit exceeded|request_too_large|body exceeds \d+ bytes",
    re.IGNORECASE,
)
_TOO_OFTEN = regex(r"rate.?limit|throttl|quota|too many requests|\bper (min|hour|day)|please wait", re.IGNORECASE)
_THOUSANDS = regex(r"(?<=\d),(?=\d{3}\b)")
_PROMPT_SIZE = regex(
    r"(\d+) tokens > \d|limit: (\d+) \+ \d"  # Anthropic
    r"|\((\d+) tokens\) (?:exceeds|is longer)"  # llama.cpp, Together
    r"|resulted in (\d+) tokens|\((\d+) in (?:the messages|your prompt)"  # OpenAI
    r"|(?:has|contains|passed) (\d+) (?:input )?tokens|prompt \(length (\d+)\)"  # vLLM; its "at least N" is no count
    r"|(?:token count|[Ii]nput length) (?:of |\()?(\d+)\)? exceeds|\(requested: (\d+)"  # Google, Copilot, Kimi
)
_WINDOW = regex(
    r"(?:tokens >|\+ \d+ >|(?:context|prompt|model|input) (?:size|length) (?:\(|of|is(?: only)?)|limit of"
    r"|token limit:|tokens allowed \(|should be \[1,) ?(\d+)(?!\d|\)? exceeds)|with (\d+) maximum context"
)
_OPENROUTER = regex(r"requested about (\d+) tokens(?: \([^)]*?(\d+) in the output)?")


def error_in(body: object) -> tuple[str, str]:
    """An error's message and its codes. OpenRouter and llama.cpp keep part of the message in fields of their own."""
    error = as_dict(body).get("error") or body
    fields = as_dict(error)
    words = [error, fields.get("message"), fields.get("detail"), as_dict(fields.get("metadata")).get("raw")]
    message = " ".join(filter(None, map(as_text, words))) or "no reason given"
    if (window := as_count(fields.get("n_ctx"))) and str(window) not in message:
        message += f": {as_count(fields.get('n_prompt_tokens'))} tokens > {window}"
    if fields.get("code") == _TOO_LONG_CODE and not _TOO_LONG.search(message):
        message += f" ({_TOO_LONG_CODE})"
    codes = [fields.get("type"), fields.get("code"), as_dict(fields.get("details")).get("error_code")]
    return message, " ".join(map(as_text, codes))


def too_long(message: str) -> tuple[int | None, int | None] | None:
    """If the server refused the prompt's size: its count of the prompt, and its window, where it gave them."""
    if not _TOO_LONG.search(message) or _TOO_OFTEN.search(message):
        return None
    message = _THOUSANDS.sub("", message)
    if total := _OPENROUTER.search(message):
        return int(total[1]) - int(total[2] or 0), _figure(_WINDOW, message)
    return _figure(_PROMPT_SIZE, message), _figure(_WINDOW, message)


def stale_thinking(message: str) -> bool:
    """Whether the server refused thinking that it wrote after another prefix."""
    return "thinking" in message and "signature" in message


def _figure(pattern: re.Pattern[str], message: str) -> int | None:
    match = pattern.search(message)
    return int(next(filter(None, match.groups()))) if match else None


# Server-sent events, read from pieces that may end anywhere.

_DATA = b"data:"


class EventReader:
    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._data: list[bytes] = []
        self._after_return = False
        self.is_done = False
        """Whether Chat Completions' last event has come."""

    def feed(self, piece: bytes) -> Iterator[Json]:
        """The events that this piece completes. Those whose data is no JSON object, like `[DONE]`, are left out."""
        lines = piece.removeprefix(b"\n" * self._after_return).splitlines(keepends=True)
        self._after_return = piece.endswith(b"\r") if piece else self._after_return
        for line in lines:
            self._unfinished.append(line)
            if not line.endswith((b"\n", b"\r")):
                return
            whole, self._unfinished = b"".join(self._unfinished).rstrip(b"\r\n"), []
            if whole.startswith(_DATA):
                self._data.append(whole[len(_DATA) :])
            elif not whole and self._data:
                yield from self._event()

    def _event(self) -> Iterator[Json]:
        data, self._data = b"\n".join(self._data), []
        self.is_done = self.is_done or data.strip() == b"[DONE]"
        try:
            event = DECODER.decode(data.decode(errors="replace"))
        except (ValueError, RecursionError):
            return
        if isinstance(event, dict):
            yield event
