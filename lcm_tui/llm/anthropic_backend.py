"""Claude, and any server that speaks Anthropic Messages."""

from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, ClassVar
from urllib.parse import quote

from lcm_tui.core.meter import claude_version
from lcm_tui.dialects import anthropic as wire
from lcm_tui.dialects.dialect import Answer, Stream
from lcm_tui.dialects.fields import Json, as_count, as_dict, as_text
from lcm_tui.llm.backend import Backend, Quirks, Response, listed
from lcm_tui.llm.replies import Call

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic

_ADAPTIVE_FROM = (4, 6)


class AnthropicBackend(Backend["AsyncAnthropic"]):
    provider = "anthropic"
    stall_seconds = 120.0
    optional: ClassVar = {"thinking": r"thinking.*not support|^thinking[.:]", "output_config": "effort"}

    def __init__(self) -> None:
        super().__init__()
        self._models: dict[str, Json] = {}

    async def window(self, model: str) -> int | None:
        about = await self._about(model)
        return as_count(about.get("max_input_tokens") or as_dict(about.get("meta")).get("n_ctx")) or None

    async def _about(self, model: str) -> Json:
        if model not in self._models:
            # llama.cpp only lists its model.
            about = await self._look_up(f"/v1/models/{quote(model, safe='', errors='replace')}")
            self._models[model] = about or listed(await self._look_up("/v1/models"), model)
        return self._models[model]

    async def _thinks_adaptively(self, model: str) -> bool:
        told: object = await self._about(model)
        for name in ("capabilities", "thinking", "types", "adaptive", "supported"):
            told = as_dict(told).get(name)
        return claude_version(model) >= _ADAPTIVE_FROM if told is None else bool(told)

    def _connect(self) -> "AsyncAnthropic":
        import anthropic

        sdk = anthropic.AsyncAnthropic()
        _ = sdk.messages.with_streaming_response  # It imports more when it is first used.
        return sdk

    async def _body(self, call: Call, streamed: bool, quirks: Quirks) -> Json:
        body: Json = {**call.arguments, "stream": True} if streamed else dict(call.arguments)
        if call.thinking != "default" and await self._thinks_adaptively(body["model"]):
            body["thinking"] = {"type": "adaptive", "display": "summarized"}
            if call.thinking == "brief":
                body["output_config"] = {"effort": "low"}
        if call.schema is not None:
            body["output_config"] = {"format": {"type": "json_schema", "schema": call.schema}}
        return body

    def _post(self, sdk: "AsyncAnthropic", body: Json) -> AbstractAsyncContextManager[Response]:
        response: AbstractAsyncContextManager[Response] = sdk.messages.with_streaming_response.create(**body)
        return response

    def _new_stream(self) -> Stream:
        return wire.Stream()

    def _pieces(self, event: Json) -> tuple[str, str]:
        delta = as_dict(event.get("delta") or event.get("content_block"))
        return as_text(delta.get("thinking")), as_text(delta.get("text"))

    def _answer(self, body: Json) -> Answer:
        return wire.reply(body)
