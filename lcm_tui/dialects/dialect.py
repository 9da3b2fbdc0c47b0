"""What each dialect's module offers."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from lcm_tui.core.messages import Message, Usage
from lcm_tui.core.requests import Dialect as DialectName
from lcm_tui.dialects.fields import DECODER, Json, as_count, as_dict, as_text


@dataclass(frozen=True, slots=True)
class Answer:
    """A model's finished reply."""

    message: Message
    usage: Usage | None
    model: str
    stop: str
    id: str = ""
    """The provider's name for it."""
    stop_details: dict[str, str] | None = None
    """Of a refusal: its `category` and `explanation`, where the provider gives them."""


class Stream(Protocol):
    def feed(self, event: Json) -> None:
        """Take the data of the next server-sent event."""

    def answer(self) -> Answer | None:
        """None while the reply is unfinished, or if it ended in an error."""


class Dialect(Protocol):
    @property
    def NAME(self) -> DialectName: ...

    @property
    def ROUTE(self) -> str:
        """How the path of a call ends."""

    @property
    def Stream(self) -> Callable[[], Stream]: ...

    def preamble(self, body: Json) -> tuple[str, list[Json]]:
        """The system prompt and the tools that stand outside the history."""

    def read(self, item: Json) -> Message:
        """One item of the history. Raises BadInput."""

    def write(self, message: Message) -> list[Json]: ...

    def reply(self, body: Json) -> Answer:
        """A response that was not streamed. Raises BadInput."""


# The refusals that the engine can cure. Most servers have no code for them, so they are known by their words.

_TOO_LONG_CODE = "context_length_exceeded"
_TOO_LONG = re.compile(
    r"(prompt|input)( is)? too long|context[ _](limit|size|length|window)|maximum model length"
    r"|tokens exceed the configured limit",
    re.IGNORECASE,
)
_PROMPT_SIZE = re.compile(
    r"(\d+) tokens > \d|limit: (\d+) \+ \d"  # Anthropic
    r"|\((\d+) tokens\) exceeds"  # llama.cpp
    r"|resulted in (\d+) tokens|\((\d+) in (?:the messages|your prompt)"  # OpenAI
    r"|(?:has|contains|passed) (\d+) input tokens|prompt \(length (\d+)\)"  # vLLM; its "at least N" is no count
)
_WINDOW = re.compile(
    r"(?:tokens >|\+ \d+ >|context size \(|context length is(?: only)?|limit of|model length of) ?(\d+)"
)
_OPENROUTER = re.compile(r"requested about (\d+) tokens(?: \([^)]*?(\d+) in the output)?")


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
    if not _TOO_LONG.search(message):
        return None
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
