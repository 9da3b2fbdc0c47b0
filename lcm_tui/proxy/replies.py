"""Reads a response as it passes, to learn the reply or why there is none."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from lcm_tui.core.messages import THINKING
from lcm_tui.core.strings import one_line
from lcm_tui.dialects.dialect import Answer, Dialect, EventReader, error_in, stale_thinking, too_long
from lcm_tui.dialects.fields import Json, as_dict, as_dicts, as_text
from lcm_tui.proxy.encodings import MAX_BODY, TOO_LARGE, encoded

EVENT_STREAM = "text/event-stream"
_LONGEST_ERROR = 600
_OPENINGS = ("response.created", "response.queued", "response.in_progress", "keepalive", "ping")
_ENDINGS = ("message_stop", "response.completed", "response.incomplete")
_SHORTEST_SECRET = 4
_HIDDEN = "[hidden]"


@dataclass(frozen=True, slots=True)
class Failure:
    status: int
    """200 if the error came inside a stream; 0 if the connection failed."""
    message: str
    is_ours: bool = False
    """Whether the client got its reply, and only we could not read it."""

    @property
    def sizes(self) -> tuple[int | None, int | None] | None:
        """If the prompt was too long: the server's count and its window, where it gave them."""
        if self.status not in (200, 400, 413, 422, 500):
            return None
        return too_long(self.message) or ((None, None) if self.status == 413 else None)

    @property
    def is_stale_thinking(self) -> bool:
        return self.status == 400 and stale_thinking(self.message)

    def __str__(self) -> str:
        said = one_line(self.message, _LONGEST_ERROR)
        return f"The upstream answered {self.status}: {said}" if self.status > 200 else said


class ReplyReader:
    def __init__(self, dialect: Dialect, status: int, is_stream: bool, secrets: Iterable[str]) -> None:
        """`secrets` are the request's credentials, which a server may repeat in an error."""
        self.outcome: Answer | Failure | None = None
        """Set as soon as it is known, which may be before the response ends."""
        self.is_opening = True
        """Whether nothing of a reply has come yet."""
        self._dialect = dialect
        self._status = status
        self._secrets = sorted((secret for secret in secrets if len(secret) >= _SHORTEST_SECRET), key=len)[::-1]
        self._events = EventReader() if is_stream else None
        self._stream = dialect.Stream()
        self._pieces: list[bytes] = []
        self._size = 0

    def feed(self, piece: bytes) -> None:
        self._size += len(piece)
        if self.outcome:
            return
        if self._size > MAX_BODY:
            self.outcome, self._pieces = Failure(0, f"{TOO_LARGE} It was passed on unrecorded.", is_ours=True), []
        elif self._events is None:
            self._pieces.append(piece)
        else:
            try:
                self._read_events(self._events, piece)
            except Exception:
                self.outcome = self._unreadable()

    def _read_events(self, events: EventReader, piece: bytes) -> None:
        for event in events.feed(piece):
            if event.get("error") or event.get("type") in ("error", "response.failed"):
                self.outcome = self._failure(as_dict(event.get("response")) or event)
                return
            self._stream.feed(event)
            self.is_opening = self.is_opening and event.get("type") in _OPENINGS
            if event.get("type") in _ENDINGS:
                self.outcome = self._stream.answer()
                return
        if events.is_done:
            self.outcome = self._stream.answer()

    def end(self) -> Answer | Failure:
        if self.outcome is None:
            try:
                self.outcome = self._at_end()
            except Exception:
                self.outcome = self._unreadable()
        return self.outcome

    def _at_end(self) -> Answer | Failure:
        if self._events:
            self._read_events(self._events, b"\n\n")
            return self.outcome or self._stream.answer() or Failure(0, "The upstream ended its reply early.")
        text = b"".join(self._pieces).decode(errors="replace")
        try:
            body = as_dict(json.loads(text))
        except ValueError:
            body = {"message": text}
        if self._status >= 300 or body.get("error"):
            return self._failure(body)
        return self._dialect.reply(body)

    def _failure(self, body: Json) -> Failure:
        if self._status in (401, 403):
            return Failure(self._status, "it refused the client's credentials.")
        said, _ = error_in(body)
        for secret in self._secrets:
            said = said.replace(secret, _HIDDEN)
        return Failure(self._status, said)

    def _unreadable(self) -> Failure:
        return Failure(0, "The reply could not be read. It was passed on unrecorded.", is_ours=True)


class ThinkingFilter:
    """Writes a stream of Anthropic's anew, without its thinking blocks."""

    def __init__(self) -> None:
        self._events = EventReader()
        self._indexes: dict[object, int] = {}
        """The new one of each block that stays."""

    def feed(self, piece: bytes) -> bytes:
        return b"".join(map(self._written, self._events.feed(piece)))

    def _written(self, event: Json) -> bytes:
        if "content_block" in event and as_dict(event["content_block"]).get("type") not in THINKING:
            self._indexes[event.get("index")] = len(self._indexes)
        if "index" in event:
            if event["index"] not in self._indexes:
                event = {"type": "ping"}  # The client still sees that the model is at work.
            else:
                event |= {"index": self._indexes[event["index"]]}
        return b"event: %b\ndata: %b\n\n" % (as_text(event.get("type")).encode(errors="replace"), encoded(event))


def without_thinking(data: bytes) -> bytes:
    """A whole reply of Anthropic's."""
    body = json.loads(data)
    return encoded(body | {"content": [each for each in as_dicts(body["content"]) if each.get("type") not in THINKING]})
