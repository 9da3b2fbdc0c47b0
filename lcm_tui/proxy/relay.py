"""Carries one request to the upstream and its response back."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, partial
from typing import TypeVar

import aiohttp
from aiohttp import web
from multidict import CIMultiDict

from lcm_tui.dialects.dialect import Answer, Dialect, EventReader, error_in
from lcm_tui.dialects.fields import Json, as_dict
from lcm_tui.proxy.callers import CODEX, Caller
from lcm_tui.proxy.calls import Call, Failure
from lcm_tui.proxy.desk import Desk
from lcm_tui.proxy.encodings import MAX_BODY, TOO_LARGE, encoded
from lcm_tui.proxy.upstream import Connections, Upstream, credentials_in, end_to_end

# Reads a response as it passes, to learn the reply or why there is none.

_OPENINGS = ("response.created", "response.queued", "response.in_progress", "keepalive", "ping")
_ENDINGS = ("message_stop", "response.completed", "response.incomplete")
_SHORTEST_SECRET = 4
_HIDDEN = "[hidden]"


class Tap:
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


# The response to a client, which may have to begin before the upstream's does.

T = TypeVar("T")
EVENT_STREAM = "text/event-stream"
_LONGEST_SILENCE = 10.0
_TIMEOUT_HEADERS = ("x-stainless-read-timeout", "x-stainless-timeout")


def error_response(status: int, message: str) -> web.Response:
    """In a shape that the SDKs of all three dialects read."""
    body = {"type": "error", "error": {"type": "api_error", "message": f"lcm-tui: {message}"}}
    return web.Response(status=status, body=json.dumps(body).encode(), content_type="application/json")


class Downstream:
    def __init__(self, request: web.BaseRequest) -> None:
        self._request = request
        self.response: web.StreamResponse | None = None

    async def begin(self, status: int, headers: Mapping[str, str]) -> None:
        if self.response is None:
            self.response = web.StreamResponse(status=status, headers=headers)
            await self.response.prepare(self._request)

    async def write(self, data: bytes) -> None:
        if self.response is not None and data:
            await self.response.write(data)

    def break_off(self) -> web.StreamResponse:
        """Close the connection as the upstream's was closed, so that half a response is not taken for a whole one."""
        if transport := self._request.transport:
            transport.close()
        return self.response or web.Response(status=502)

    async def keeping_alive(self, work: Awaitable[T], dialect: Dialect, is_stream: bool) -> T:
        """While the work lasts, send now and then what a client reads and ignores."""
        filler = self._idle_event(dialect) if is_stream else b" "
        task = asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([task], timeout=self._silence))[0]:
                await self.begin(200, {"content-type": EVENT_STREAM if is_stream else "application/json"})
                await self.write(filler)
            return task.result()
        finally:
            task.cancel()

    def _idle_event(self, dialect: Dialect) -> bytes:
        """Codex does not count a comment as a sign of life."""
        is_codex = Caller.of(self._request.headers).agent == CODEX
        return b'event: keepalive\ndata: {"type": "keepalive"}\n\n' if is_codex else dialect.IDLE_EVENT

    @property
    def _silence(self) -> float:
        """The official SDKs say how long they will wait."""
        for name in _TIMEOUT_HEADERS:
            with suppress(ValueError):
                if 0 < (seconds := float(self._request.headers.get(name, "")) / 3) < _LONGEST_SILENCE:
                    return max(seconds, 0.05)
        return _LONGEST_SILENCE


# Carries one request to the upstream and its response back.

_BROKEN = (aiohttp.ClientError, OSError)
_HEAD_START = 0.05
_EVENT_ENDS = (b"\n\n", b"\r\n\r\n")


class Relay:
    def __init__(
        self, request: web.BaseRequest, rest: str, upstream: Upstream, connections: Connections, desk: Desk
    ) -> None:
        self._request = request
        self._upstream = upstream
        self._url = upstream.address(rest, request.headers)
        self._connections = connections
        self._desk = desk
        self._client = Downstream(request)
        self._call: Call | None = None
        """Set while the desk has a say in what is sent."""
        self._arrive: Callable[[], Future[Call | None]]
        self._is_finished = False
        self._began = time.monotonic()

    async def pass_through(self, read: bytes = b"") -> web.StreamResponse:
        """Without looking. `read` is the start of the body, if that was taken already."""

        async def body() -> AsyncIterator[bytes]:
            yield read
            async for piece in self._request.content.iter_any():
                yield piece

        request = self._request
        try:
            data = body() if request.body_exists else None
            response = await self._connections.send(
                request.method, self._url, end_to_end(request.headers), data, unpack=False
            )
            async with response:
                await self._client.begin(response.status, end_to_end(response.headers))
                async for piece in response.content.iter_any():
                    await self._client.write(piece)
        except _BROKEN as error:
            return self._unreachable(error)
        return self._client.response or self._client.break_off()

    async def model_call(self, dialect: Dialect) -> web.StreamResponse:
        data, declared = bytearray(), self._request.content_length or 0
        while max(len(data), declared) <= MAX_BODY and (piece := await self._request.content.readany()):
            data += piece
        if max(len(data), declared) > MAX_BODY:
            self._desk.warn(f"{TOO_LARGE} The call goes on unchanged and unrecorded.")
            return await self.pass_through(bytes(data))
        return await self._carry(dialect, bytes(data))

    async def _carry(self, dialect: Dialect, data: bytes) -> web.StreamResponse:
        # A call that is only recorded need not wait for that: the store is written while the model works.
        is_ahead = not self._desk.may_hold()
        self._arrive = cache(partial(self._desk.arrive, dialect, self._request.headers, data, ahead=is_ahead))
        timer = asyncio.get_running_loop().call_later(_HEAD_START, self._arrive)
        try:
            self._call = None if is_ahead else await _result(self._arrive())
            return await self._exchange(dialect, data)
        except _BROKEN as error:
            if self._request.transport is None or self._request.transport.is_closing():
                return self._client.break_off()
            self._finish(Failure(0, self._upstream.explained(error)))
            return self._unreachable(error)
        finally:
            timer.cancel()
            self._finish(None)

    async def _exchange(self, dialect: Dialect, original: bytes) -> web.StreamResponse:
        changed, may_retry = await self._prepared(dialect), self._desk.options.manage
        while True:
            headers = end_to_end(self._request.headers, "content-length", *(["content-encoding"] if changed else []))
            headers["accept-encoding"] = "identity"
            self._began = time.monotonic()
            response = await self._connections.send("POST", self._url, headers, changed or original, unpack=True)
            async with response:
                kind = response.headers.get("content-type") or headers.get("accept", "")
                is_stream = response.status == 200 and EVENT_STREAM in kind
                tap = Tap(dialect, response.status, is_stream, credentials_in(headers, self._url.query))
                held = await self._stream(response, tap, may_retry) if is_stream else await self._whole(response, tap)
                if held is None:
                    return self._client.response or self._client.break_off()
                outcome = tap.end()
                if may_retry and (cured := await self._cured(dialect, outcome, original)):
                    changed, may_retry = cured[0], False
                    continue
                self._finish(outcome)
                return await self._deliver(response, held, outcome)

    async def _prepared(self, dialect: Dialect) -> bytes | None:
        """The body to send in place of the client's."""
        if call := self._call:
            is_stream = bool(call.body.get("stream"))
            is_ready = await self._client.keeping_alive(self._desk.prepare(call), dialect, is_stream)
            if is_ready and (done := await self._do(call, call.depart)):
                return done[0]
        self._call = None
        return None

    async def _cured(self, dialect: Dialect, outcome: Answer | Failure, original: bytes) -> tuple[bytes | None] | None:
        """What `_prepared` gives for a second try, if that might be taken."""
        if isinstance(outcome, Answer):
            return None
        if (call := self._call) and await self._do(call, partial(call.cure, outcome)) == (True,):
            return (await self._prepared(dialect),)
        if outcome.is_stale_thinking and dialect.BINDS_THINKING:
            # The client holds thinking that was bound to a prompt of ours, which a fault keeps us from making again.
            with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                body = json.loads(original)
                messages = [bare for item in body["messages"] for bare in dialect.Splicer().reply_with([item], None)]
                return (encoded(body | {"messages": messages}),)
        return None

    async def _stream(self, response: aiohttp.ClientResponse, tap: Tap, may_retry: bool) -> bytes | None:
        """Passes each piece on as it comes, except a refusal that the engine might cure, which it returns."""
        await self._client.begin(200, _passed(response, "content-length"))
        unsent = b""
        async for piece in response.content.iter_any():
            tap.feed(piece)
            unsent += piece
            if may_retry and tap.is_opening:
                if isinstance(tap.outcome, Failure) and tap.outcome.sizes:
                    return unsent
                if not tap.outcome and not unsent.endswith(_EVENT_ENDS):
                    continue
            if tap.outcome:
                self._finish(tap.outcome)  # Before the client can act on it.
            await self._client.write(unsent)
            unsent = b""
        self._finish(tap.end())
        await self._client.write(unsent)
        return None

    async def _whole(self, response: aiohttp.ClientResponse, tap: Tap) -> bytes | None:
        """Returns the body of an error. Any other is passed on as it comes."""
        if response.status >= 300:
            tap.feed(data := await response.read())
            return data
        await self._client.begin(response.status, _passed(response))
        async for piece in response.content.iter_any():
            tap.feed(piece)
            if response.content.at_eof():
                self._finish(tap.end())
            await self._client.write(piece)
        self._finish(tap.end())
        return None

    async def _deliver(
        self, response: aiohttp.ClientResponse, data: bytes, outcome: Answer | Failure
    ) -> web.StreamResponse:
        """An error, which can keep its status unless a long wait has made us send one already."""
        if (begun := self._client.response) is not None and response.status != 200:
            is_passing = response.status in (408, 409, 429) or response.status >= 500
            if is_passing or begun.content_type != EVENT_STREAM:
                return self._client.break_off()  # Clients try again after a lost connection, and then see the status.
            message = getattr(outcome, "message", "")
            error = {"type": "invalid_request_error", "message": message}
            data = b"event: error\ndata: %b\n\n" % encoded({"type": "error", "error": error, "message": message})
        await self._client.begin(response.status, _passed(response))
        await self._client.write(data)
        return self._client.response or self._client.break_off()

    def _finish(self, outcome: Answer | Failure | None) -> None:
        """Only the first counts. None says that the client hung up."""
        if not self._is_finished:
            self._is_finished = True
            self._desk.finish(self._arrive(), outcome, round(time.monotonic() - self._began, 3))

    async def _do(self, call: Call, work: Callable[[], T]) -> tuple[T] | None:
        return await _result(self._desk.do(call, work))

    def _unreachable(self, error: Exception) -> web.StreamResponse:
        if self._client.response is not None:
            return self._client.break_off()
        return error_response(502, self._upstream.explained(error))


def _passed(response: aiohttp.ClientResponse, *others: str) -> CIMultiDict[str]:
    """A server that compresses though it was asked not to has been unpacked."""
    packed = ("content-encoding", "content-length") if "content-encoding" in response.headers else ()
    return end_to_end(response.headers, *packed, *others)


async def _result(future: Future[T]) -> T:
    """Work on the desk is finished even if the client hangs up meanwhile."""
    return await asyncio.shield(asyncio.wrap_future(future))
