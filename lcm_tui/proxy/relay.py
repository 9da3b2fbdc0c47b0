"""Carries one request to the upstream and its response back."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, partial
from typing import TypeVar

import aiohttp
from aiohttp import web
from multidict import CIMultiDict

from lcm_tui.dialects.dialect import Answer, Dialect
from lcm_tui.dialects.fields import Json
from lcm_tui.proxy.callers import Caller
from lcm_tui.proxy.calls import ProxiedCall
from lcm_tui.proxy.encodings import MAX_BODY, TOO_LARGE, body_of, encoded
from lcm_tui.proxy.recorder import Recorder
from lcm_tui.proxy.replies import EVENT_STREAM, Failure, ReplyReader, ThinkingFilter, without_thinking
from lcm_tui.proxy.summarizing import AgentsModel, has_api_key
from lcm_tui.proxy.upstream import Connections, Upstream, credentials_in, end_to_end

T = TypeVar("T")
_LONGEST_SILENCE = 10.0
_TIMEOUT_HEADERS = ("x-stainless-read-timeout", "x-stainless-timeout")


def error_response(status: int, message: str) -> web.Response:
    """In a shape that the SDKs of all three dialects read."""
    body = {"type": "error", "error": {"type": "api_error", "message": f"lcm-tui: {message}"}}
    return web.Response(status=status, body=json.dumps(body).encode(), content_type="application/json")


class Downstream:
    """The response to a client, which may have to begin before the upstream's does."""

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

    async def keeping_alive(self, work: Awaitable[T], idle_event: bytes, is_stream: bool) -> T:
        """While the work lasts, send now and then what a client reads and ignores."""
        filler = idle_event if is_stream else b" "
        task = asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([task], timeout=self._silence))[0]:
                await self.begin(200, {"content-type": EVENT_STREAM if is_stream else "application/json"})
                await self.write(filler)
            return task.result()
        finally:
            task.cancel()

    @property
    def _silence(self) -> float:
        """The official SDKs say how long they will wait."""
        for name in _TIMEOUT_HEADERS:
            with suppress(ValueError):
                if 0 < (seconds := float(self._request.headers.get(name, "")) / 3) < _LONGEST_SILENCE:
                    return max(seconds, 0.05)
        return _LONGEST_SILENCE


_BROKEN = (aiohttp.ClientError, OSError)
_HEAD_START = 0.05
_LOCK_TRIES = 120
"""For a locked store, a second apart, once a call cannot go on without it."""
_EVENT_ENDS = (b"\n\n", b"\r\n\r\n")


class Relay:
    def __init__(
        self, request: web.BaseRequest, rest: str, upstream: Upstream, connections: Connections, recorder: Recorder
    ) -> None:
        self._request = request
        self._upstream = upstream
        self._url = upstream.address(rest, request.headers)
        self._connections = connections
        self._recorder = recorder
        peer = request.transport and request.transport.get_extra_info("peername")
        self._caller = Caller.of(request.headers, recorder.options.command, peer)
        self._client = Downstream(request)
        self._call: ProxiedCall | None = None
        """Set while the recorder has a say in what is sent."""
        self._arrive: Callable[[], Future[ProxiedCall | None]]
        self._withholds = False
        """Whether the reply's thinking is kept from the client."""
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
            self._recorder.warn(f"{TOO_LARGE} The call goes on unchanged and unrecorded.")
            return await self.pass_through(bytes(data))
        return await self._carry(dialect, bytes(data))

    async def _carry(self, dialect: Dialect, data: bytes) -> web.StreamResponse:
        # A call that is only recorded need not wait for that: the store is written while the model works.
        is_ahead = not self._recorder.may_hold()
        self._recorder.calls += 1
        self._arrive = cache(partial(self._recorder.arrive, dialect, self._caller, data, ahead=is_ahead))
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
        changed, may_retry = await self._prepared(dialect, original), self._recorder.options.manage
        while True:
            headers = end_to_end(self._request.headers, "content-length", *(["content-encoding"] if changed else []))
            headers["accept-encoding"] = "identity"
            self._began = time.monotonic()
            response = await self._connections.send("POST", self._url, headers, changed or original, unpack=True)
            async with response:
                kind = response.headers.get("content-type") or headers.get("accept", "")
                is_stream = response.status == 200 and EVENT_STREAM in kind
                reader = ReplyReader(dialect, response.status, is_stream, credentials_in(headers, self._url.query))
                held = (
                    await self._stream(response, reader, may_retry)
                    if is_stream
                    else await self._whole(response, reader)
                )
                if held is None:
                    return self._client.response or self._client.break_off()
                outcome = reader.end()
                if may_retry and (cured := await self._cured(dialect, outcome, original)):
                    changed, may_retry = cured[0], False
                    continue
                self._finish(outcome)
                return await self._deliver(response, held, outcome)

    async def _prepared(self, dialect: Dialect, original: bytes) -> bytes | None:
        """The body to send in place of the client's."""
        if call := self._call:
            call.agents_model = self._agents_model(dialect, call)
            is_ready = await self._waiting(self._recorder.prepare(call), dialect, call.body)
            if is_ready and (done := await self._do(call, call.depart)):
                self._withholds = call.withholds
                return done[0]
        self._call, self._withholds = None, False
        if not self._recorder.options.manage:
            return None
        changed, self._withholds = await _result(self._recorder.unrecorded(dialect, self._caller, original))
        return changed

    def _agents_model(self, dialect: Dialect, call: ProxiedCall) -> AgentsModel | None:
        if not (self._recorder.options.asks_agents_model and call.purpose == "turn"):
            return None
        if has_api_key(self._request.headers, self._url):
            return AgentsModel(dialect, call.body, self._url, self._request.headers, self._connections)
        self._recorder.say_once(
            "The agent's requests carry no API key, and a subscription is never used, so summaries are offline. "
            "With `lcm-tui install` in place of --manage, its own model writes them."
        )
        return None

    async def _waiting(self, work: Awaitable[T], dialect: Dialect, body: Json) -> T:
        idle_event = self._caller.wire.idle_event or dialect.IDLE_EVENT
        return await self._client.keeping_alive(work, idle_event, bool(body.get("stream")))

    async def _once_unlocked(self, dialect: Dialect, original: bytes) -> ProxiedCall | None:
        for _ in range(_LOCK_TRIES):
            arrival = self._recorder.arrive(dialect, self._caller, original, ahead=False)
            self._arrive = partial(lambda newest: newest, arrival)
            if (call := await _result(arrival)) or not self._recorder.is_store_locked:
                return call
            await asyncio.sleep(1)
        return None

    async def _cured(self, dialect: Dialect, outcome: Answer | Failure, original: bytes) -> tuple[bytes | None] | None:
        """What `_prepared` gives for a second try, if that might be taken."""
        if isinstance(outcome, Answer):
            return None
        if (call := self._call) and await self._do(call, partial(call.cure, outcome)) == (True,):
            return (await self._prepared(dialect, original),)
        if not call and outcome.sizes and self._recorder.is_store_locked:
            body = body_of(original, self._request.headers)
            if call := await self._waiting(self._once_unlocked(dialect, original), dialect, body):
                self._call = call
                return (await self._prepared(dialect, original),)
        if outcome.is_stale_thinking and dialect.BINDS_THINKING:
            # The client holds thinking that was bound to a prompt of ours, which a fault keeps us from making again.
            with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                body = json.loads(original)
                messages = [bare for item in body["messages"] for bare in dialect.Splicer().reply_with([item], None)]
                self._withholds = False
                return (encoded(body | {"messages": messages}),)
        return None

    async def _stream(self, response: aiohttp.ClientResponse, reader: ReplyReader, may_retry: bool) -> bytes | None:
        """Passes each piece on as it comes, except a refusal that the engine might cure, which it returns."""
        await self._client.begin(200, _passed(response, "content-length"))
        unsent, passed = b"", ThinkingFilter().feed if self._withholds else bytes
        async for piece in response.content.iter_any():
            reader.feed(piece)
            unsent += piece
            if may_retry and reader.is_opening:
                if isinstance(reader.outcome, Failure) and reader.outcome.sizes:
                    return unsent
                if not reader.outcome and not unsent.endswith(_EVENT_ENDS):
                    continue
            if reader.outcome:
                self._finish(reader.outcome)  # Before the client can act on it.
            await self._client.write(passed(unsent))
            unsent = b""
        self._finish(reader.end())
        await self._client.write(passed(unsent))
        return None

    async def _whole(self, response: aiohttp.ClientResponse, reader: ReplyReader) -> bytes | None:
        """Returns the body of an error, or of a reply that we change. Any other is passed on as it comes."""
        if response.status >= 300 or self._withholds:
            reader.feed(data := await response.read())
            return without_thinking(data) if isinstance(reader.end(), Answer) else data
        await self._client.begin(response.status, _passed(response))
        async for piece in response.content.iter_any():
            reader.feed(piece)
            if response.content.at_eof():
                self._finish(reader.end())
            await self._client.write(piece)
        self._finish(reader.end())
        return None

    async def _deliver(
        self, response: aiohttp.ClientResponse, data: bytes, outcome: Answer | Failure
    ) -> web.StreamResponse:
        """What was held back. An error can keep its status unless a long wait has made us send one already."""
        if (begun := self._client.response) is not None and response.status != 200:
            is_passing = response.status in (408, 409, 429) or response.status >= 500
            if is_passing or begun.content_type != EVENT_STREAM:
                return self._client.break_off()  # Clients try again after a lost connection, and then see the status.
            message = getattr(outcome, "message", "")
            error = {"type": "invalid_request_error", "message": message}
            data = b"event: error\ndata: %b\n\n" % encoded({"type": "error", "error": error, "message": message})
        await self._client.begin(response.status, _passed(response, *["content-length"] * self._withholds))
        await self._client.write(data)
        return self._client.response or self._client.break_off()

    def _finish(self, outcome: Answer | Failure | None) -> None:
        """Only the first counts. None says that the client hung up."""
        if not self._is_finished:
            self._is_finished = True
            self._recorder.finish(self._arrive(), outcome, round(time.monotonic() - self._began, 3))

    async def _do(self, call: ProxiedCall, work: Callable[[], T]) -> tuple[T] | None:
        return await _result(self._recorder.do(call, work))

    def _unreachable(self, error: Exception) -> web.StreamResponse:
        if self._client.response is not None:
            return self._client.break_off()
        return error_response(502, self._upstream.explained(error))


def _passed(response: aiohttp.ClientResponse, *others: str) -> CIMultiDict[str]:
    """A server that compresses though it was asked not to has been unpacked."""
    packed = ("content-encoding", "content-length") if "content-encoding" in response.headers else ()
    return end_to_end(response.headers, *packed, *others)


async def _result(future: Future[T]) -> T:
    """Work on the recorder is finished even if the client hangs up meanwhile."""
    return await asyncio.shield(asyncio.wrap_future(future))
