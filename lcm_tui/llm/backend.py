"""What every provider does alike. Its SDK signs and sends a request, and a dialect reads the reply, as in the proxy."""

import asyncio
import json
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, ClassVar, Generic, Literal, Protocol, TypeVar

from lcm_tui.core.errors import LcmError
from lcm_tui.core.messages import Usage
from lcm_tui.dialects.dialect import Answer, Dialect, EventReader, Stream
from lcm_tui.dialects.fields import Json, as_dict, as_dicts
from lcm_tui.llm.credentials import how_to_connect
from lcm_tui.llm.replies import ModelError, ModelRequest, Rejected, Reply, StreamBroke, Transient, brief, refusal

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic
    from openai import AsyncOpenAI

Sdk = TypeVar("Sdk", "AsyncAnthropic", "AsyncOpenAI")
Listener = Callable[[Literal["text", "thinking", "silence"], str], None]
"""Hears each new piece of a reply, and once of each long silence."""

QUIET_SECONDS = 20.0
"""A silence that is worth telling of."""
_REPLY_SECONDS = 600.0
"""The longest wait for a reply's next event. A local server may need minutes to read a prompt."""
_LOOKUP_SECONDS = 5
_LONGEST_REPLY = re.compile(r"at most (\d+) completion tokens|max_tokens: \d+ > (\d+)")


class Response(Protocol):
    """An SDK's response, with its body unread."""

    async def read(self) -> bytes: ...

    def iter_bytes(self) -> AsyncIterator[bytes]: ...


@dataclass
class Quirks:
    """What a server's refusals have taught us about one model."""

    refused: set[str] = field(default_factory=set)
    """Fields of a request."""
    refused_schemas: list[Json] = field(default_factory=list)
    longest_reply: int | None = None


class Backend(ABC, Generic[Sdk]):
    """Shares its connections among concurrent calls on one event loop, and never retries a failure by itself."""

    provider: ClassVar[str]
    """Also the name of its SDK's module."""
    dialect: ClassVar[Dialect]
    marks_cache: ClassVar[bool] = False
    """Whether a request must say where it is to be cached."""
    stall_seconds: ClassVar[float]
    """How long a reply that has begun may send nothing at all."""
    optional: ClassVar[dict[str, str]]
    """The fields that a request can do without, each with a pattern for a server's objection to it."""

    def __init__(self) -> None:
        self._sdk: Sdk | None = None
        self._loading = asyncio.Lock()
        self._quirks: dict[str, Quirks] = {}
        self._has_answered: set[str] = set()

    async def stream(self, call: ModelRequest, listen: Listener | None = None, patience: float | None = None) -> Reply:
        """`patience` bounds each silence, in seconds."""
        write = partial(self._body, streamed=True)
        return await self._adapting(call, write, lambda body: self._streamed(body, listen or _unheard, patience))

    async def create(self, call: ModelRequest) -> Reply:
        """One whole reply. For many short calls, since it takes far less CPU than a stream."""
        return await self._adapting(call, partial(self._body, streamed=False), self._whole)

    async def resend(self, body: Json, longest_reply: int) -> Reply:
        """A body that is in this API's shape already."""

        async def write(call: ModelRequest, quirks: Quirks) -> Json:
            return self._limited(body, call.arguments["max_tokens"], quirks)

        call = ModelRequest({"model": body["model"], "max_tokens": longest_reply})
        return await self._adapting(call, write, lambda body: self._streamed(body, _unheard, None))

    @abstractmethod
    def _limited(self, body: Json, most: int, quirks: Quirks) -> Json:
        """Streamed, and with a limit on the reply."""

    @abstractmethod
    async def window(self, model: str) -> int | None:
        """The model's context window, if the server tells."""

    async def close(self) -> None:
        """It can be used again afterwards."""
        sdk, self._sdk = self._sdk, None
        if sdk:
            await sdk.close()

    @abstractmethod
    def _connect(self) -> Sdk:
        """The SDK's client. It runs in a thread, since the import takes a second."""

    @abstractmethod
    async def _body(self, call: ModelRequest, quirks: Quirks, streamed: bool) -> Json: ...

    @abstractmethod
    def _post(self, sdk: Sdk, body: Json) -> AbstractAsyncContextManager[Response]: ...

    @abstractmethod
    def _new_stream(self) -> Stream: ...

    @abstractmethod
    def _answer(self, body: Json) -> Answer: ...

    async def _adapting(
        self,
        call: ModelRequest,
        write: Callable[[ModelRequest, Quirks], Awaitable[Json]],
        send: Callable[[Json], Awaitable[Answer]],
    ) -> Reply:
        """No server says beforehand what it takes, so a request that it rejects is sent again with less."""
        quirks = self._quirks.setdefault(call.arguments["model"], Quirks())
        sent = replace(call, schema=None) if call.schema in quirks.refused_schemas else call
        while True:
            most = min(sent.arguments["max_tokens"], quirks.longest_reply or sent.arguments["max_tokens"])
            body = await write(replace(sent, arguments=sent.arguments | {"max_tokens": most}), quirks)
            body = {name: value for name, value in body.items() if name not in quirks.refused}
            try:
                answer = await send(body)
                break
            except Rejected as error:
                named = [name for name, words in self.optional.items() if name in body and re.search(words, error.said)]
                if (found := _LONGEST_REPLY.search(error.said)) and 0 < int(found[1] or found[2]) < most:
                    quirks.longest_reply = int(found[1] or found[2])
                elif sent.schema is not None and not named:
                    sent = replace(sent, schema=None)
                elif named:
                    quirks.refused.add(named[0])
                else:
                    raise
        if call.schema is not None and sent.schema is None and call.schema not in quirks.refused_schemas:
            quirks.refused_schemas.append(call.schema)
        self._has_answered.add(call.arguments["model"])
        usage = answer.usage or Usage(0)
        return Reply(answer.message.content, answer.stop or "end_turn", usage, answer.stop_details)

    async def _whole(self, body: Json) -> Answer:
        async with self._talking() as sdk, self._post(sdk, body) as response:
            reply = as_dict(json.loads(await response.read()))
            if reply.get("error"):
                raise refusal(self.provider, 200, reply, {})
            return self._answer(reply)

    async def _streamed(self, body: Json, listen: Listener, patience: float | None) -> Answer:
        stream, reader = self._new_stream(), EventReader()
        async with self._talking() as sdk:
            watch = _Watch(listen, patience or _REPLY_SECONDS, patience or self.stall_seconds)
            try:
                async with watch.running(), self._post(sdk, body) as response:
                    async for data in response.iter_bytes():
                        events = [event for event in reader.feed(data) if event.get("type") != "ping"]
                        watch.heard(progress=bool(events))
                        for event in events:
                            self._take(event, stream, listen)
            except TimeoutError:
                if watch.has_begun:
                    raise StreamBroke(f"The reply stalled, and timed out after {watch.silence:.3g} s") from None
                raise ModelError(f"The server timed out after {watch.silence:.3g} s; try again.") from None
            except Exception as error:
                if watch.has_begun and not isinstance(error, ModelError):
                    raise StreamBroke("The reply broke off before its end") from error
                raise
            if not watch.has_begun:
                raise ValueError("it was empty")
            if (answer := stream.answer()) is None:
                raise StreamBroke("The reply ended before it was complete")
            return answer

    def _take(self, event: Json, stream: Stream, listen: Listener) -> None:
        if (about := as_dict(event.get("response")) or event).get("error") or event.get("type") == "error":
            raise refusal(self.provider, 200, about, {})
        stream.feed(event)
        thinking, text = self.dialect.pieces(event)
        if thinking:
            listen("thinking", thinking)
        if text:
            listen("text", text)

    async def _look_up(self, path: str) -> Json:
        """Empty if the server does not answer it."""
        with suppress(ModelError):
            async with self._talking() as sdk:
                return as_dict(await sdk.get(path, cast_to=object, options={"timeout": _LOOKUP_SECONDS}))
        return {}

    @asynccontextmanager
    async def _talking(self) -> AsyncIterator[Sdk]:
        """Gives the SDK's client, and turns whatever goes wrong into a ModelError of one line."""
        try:
            async with self._loading:
                self._sdk = self._sdk or await asyncio.to_thread(self._loaded)
        except LcmError as error:
            raise ModelError(str(error)) from None
        except Exception as error:
            raise ModelError(f"Cannot load the {self.provider} SDK or its credentials: {brief(error)}.") from error
        module, address = import_module(self.provider), f"{self.provider.upper()}_BASE_URL"
        try:
            yield self._sdk
        except ModelError:
            raise
        except module.APIStatusError as error:
            raise refusal(self.provider, error.status_code, error.body, error.response.headers) from error
        except module.APITimeoutError as error:
            raise ModelError(f"The server at {error.request.url.netloc.decode()} timed out; try again.") from error
        except module.APIConnectionError as error:
            advice = f"check the network and {address}, then try again"
            raise Transient(f"No connection to {error.request.url.netloc.decode()}", advice) from error
        except Exception as error:
            # Missing credentials and malformed JSON surface as built-in errors.
            if "authentication method" in str(error):
                raise ModelError(how_to_connect(self.provider)) from error
            raise ModelError(f"The call gave no readable reply ({brief(error)}); check {address}, or retry.") from error

    def _loaded(self) -> Sdk:
        sdk = self._connect()
        # With a timeout of our own, Anthropic's SDK allows any `max_tokens`.
        sdk.max_retries, sdk.timeout = 0, import_module(self.provider).Timeout(_REPLY_SECONDS + 1, connect=10)
        return sdk


def listed(listing: Json, model: str) -> Json:
    """A model's entry in a server's list. One that has a single model serves it under any name."""
    entries = as_dicts(listing.get("data"))
    return next((entry for entry in entries if entry.get("id") == model or len(entries) == 1), {})


def _unheard(kind: str, piece: str) -> None:
    pass


class _Watch:
    """Tells of a stream's silence, and ends one that lasts. Keep-alives show that it is not dead, but not for ever."""

    def __init__(self, listen: Listener, event_seconds: float, byte_seconds: float) -> None:
        self.has_begun = False
        self._listen, self._event_seconds, self._byte_seconds = listen, event_seconds, byte_seconds
        self._loop = asyncio.get_running_loop()
        self._timeout = asyncio.timeout(event_seconds)
        self._wait_anew()

    @property
    def silence(self) -> float:
        return self._loop.time() - self._last_event

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            async with self._timeout:
                yield
        finally:
            self._alarm.cancel()

    def heard(self, *, progress: bool) -> None:
        if progress:
            self.has_begun = True
            self._alarm.cancel()
            self._wait_anew()
        if self.has_begun and not self._timeout.expired():
            self._timeout.reschedule(self._loop.time() + min(self._byte_seconds, self._event_seconds - self.silence))

    def _wait_anew(self) -> None:
        self._last_event = self._loop.time()
        self._alarm = self._loop.call_later(QUIET_SECONDS, self._listen, "silence", "")
