"""Calls from async code."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from lcm_tui.llm.replies import ModelError, PromptTooLong, Reply, StreamBroke
from lcm_tui.llm.translation import explained, reply_from, retry_after

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic

OnDelta = Callable[[str, str], None]
"""(`text` or `thinking`, the new piece)"""

_LOOKUP_SECONDS = 5
_REPLY_SECONDS = 600
_LONGEST_WAIT = 60


class Client:
    """Shares its connections among concurrent calls on one event loop. Free to make; usable again after `close`."""

    def __init__(self) -> None:
        self._sdk: AsyncAnthropic | None = None
        self._unretried: AsyncAnthropic | None = None
        self._loading = asyncio.Lock()
        self._windows: dict[str, int | None] = {}

    async def stream(self, arguments: dict[str, Any], on_delta: OnDelta | None = None) -> Reply:
        """`arguments` are those of `messages.create`. The SDK retries failures before the reply begins."""
        sdk = await self._loaded()
        began = False
        try:
            with explained():
                async with sdk.messages.stream(**arguments) as stream:
                    async for event in stream:
                        began = True
                        if on_delta and event.type == "text":
                            on_delta("text", event.text)
                        elif on_delta and event.type == "thinking":
                            on_delta("thinking", event.thinking)
                    return reply_from(await stream.get_final_message())
        except ModelError as error:
            if began and not isinstance(error, StreamBroke | PromptTooLong):
                raise StreamBroke("The reply broke off or was garbled before its end; try again.") from error
            raise

    async def create(self, arguments: dict[str, Any]) -> Reply:
        """One whole reply, with no retries. For many short calls, since it takes far less CPU than a stream."""
        sdk = await self._loaded()
        # With a timeout of our own, the SDK allows any `max_tokens`.
        self._unretried = self._unretried or sdk.with_options(max_retries=0, timeout=_REPLY_SECONDS)
        with explained():
            return reply_from(await self._unretried.messages.create(**arguments))

    async def window(self, model: str) -> int | None:
        """The model's context window, if the server tells."""
        if model not in self._windows:
            sdk = (await self._loaded()).with_options(max_retries=0, timeout=_LOOKUP_SECONDS)
            window = None
            with suppress(ModelError), explained():
                window = (await sdk.models.retrieve(model)).max_input_tokens
            if window is None:
                # llama.cpp only lists its model, and serves it under any name.
                with suppress(ModelError), explained():
                    listed = [item.to_dict(warnings=False) for item in (await sdk.models.list()).data]
                    about: Any = next(item for item in listed if item["id"] == model or len(listed) == 1)
                    window = about["meta"]["n_ctx"]
            self._windows[model] = window if isinstance(window, int) else None
        return self._windows[model]

    async def close(self) -> None:
        sdk, self._sdk, self._unretried = self._sdk, None, None
        if sdk:
            await sdk.close()

    async def _loaded(self) -> "AsyncAnthropic":
        async with self._loading:
            self._sdk = self._sdk or await asyncio.to_thread(_load)
        return self._sdk


async def _decline_long_waits(response: Any) -> None:
    """The SDK would sit out any Retry-After in silence, even one of hours."""
    if (retry_after(response.headers) or 0) > _LONGEST_WAIT:
        response.headers["x-should-retry"] = "false"


def _load() -> "AsyncAnthropic":
    """Importing the SDK takes over a second, and each resource imports more when it is first used."""
    import anthropic

    with explained():
        http = anthropic.DefaultAsyncHttpxClient(event_hooks={"response": [_decline_long_waits]})
        sdk = anthropic.AsyncAnthropic(http_client=http)
    _ = sdk.messages, sdk.models
    return sdk
