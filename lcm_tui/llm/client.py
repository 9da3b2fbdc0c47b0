"""The way to a model: a back end for each API that we call, and the choice among them."""

import asyncio
import os
import re
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, ClassVar
from urllib.parse import quote, urljoin

from lcm_tui.core.meter import claude_version, gpt_version
from lcm_tui.core.requests import Dialect as DialectName
from lcm_tui.dialects import anthropic, chat, responses
from lcm_tui.dialects.dialect import Answer, Dialect, Stream
from lcm_tui.dialects.fields import Json, as_count, as_dict, as_dicts
from lcm_tui.llm.backend import Backend, Quirks, Response, listed
from lcm_tui.llm.credentials import has_credentials, how_to_connect, own_server, refuse_subscription
from lcm_tui.llm.replies import ModelError, ModelRequest, Reply

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic
    from openai import AsyncOpenAI

_ADAPTIVE_FROM = (4, 6)
_TOOLS_NEED_RESPONSES = (5, 6)
_BETAS = {
    "block_binding": "thinking-binding-controls-2026-08-01",
    "updates": "thinking-display-updates-2026-08-18",
    "task_budget": "task-budgets-2026-03-13",
    "output_config": "mid-conversation-output-config-2026-07-01",
    "clear_at": "mid-conversation-system-clear-at-2026-08-21",
    "tool_addition": "mid-conversation-tool-changes-2026-07-01",
    "tool_removal": "mid-conversation-tool-changes-2026-07-01",
    "tool_definition": "inline-tools-2026-09-15",
}
_CHAT_STREAM: Json = {"stream": True, "stream_options": {"include_usage": True}}


class AnthropicBackend(Backend["AsyncAnthropic"]):
    """Claude, and any server that speaks Anthropic Messages."""

    provider = "anthropic"
    dialect: ClassVar[Dialect] = anthropic
    marks_cache = True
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
        refuse_subscription(self.provider)
        from anthropic import AsyncAnthropic

        sdk = AsyncAnthropic()
        _ = sdk.messages.with_streaming_response  # It imports more when it is first used.
        return sdk

    async def _body(self, call: ModelRequest, quirks: Quirks, streamed: bool) -> Json:
        body: Json = {**call.arguments, "stream": True} if streamed else dict(call.arguments)
        if call.thinking != "default" and await self._thinks_adaptively(body["model"]):
            body["thinking"] = {"type": "adaptive", "display": "summarized"}
            if call.thinking == "brief":
                body["output_config"] = {"effort": "low"}
        if call.schema is not None:
            body["output_config"] = {"format": {"type": "json_schema", "schema": call.schema}}
        return body

    def _post(self, sdk: "AsyncAnthropic", body: Json) -> AbstractAsyncContextManager[Response]:
        needed, rest = _parted(body, "model", "messages", "max_tokens")
        response: AbstractAsyncContextManager[Response] = sdk.messages.with_streaming_response.create(
            **needed, extra_body=rest, extra_headers={"anthropic-beta": betas} if (betas := _betas(body)) else None
        )
        return response

    def _limited(self, body: Json, most: int, quirks: Quirks) -> Json:
        thinking = as_dict(body.get("thinking"))
        if as_count(thinking.get("budget_tokens")) >= most:
            body = body | {"thinking": thinking | {"budget_tokens": most * 3 // 4}}
        return body | {"max_tokens": most, "stream": True}

    def _new_stream(self) -> Stream:
        return anthropic.Stream()

    def _answer(self, body: Json) -> Answer:
        return anthropic.reply(body)


class ChatBackend(Backend["AsyncOpenAI"]):
    """OpenAI, and any server that speaks its Chat Completions: OpenRouter, vLLM, llama.cpp, Ollama."""

    provider = "openai"
    dialect: ClassVar[Dialect] = chat
    stall_seconds = 300.0  # Ollama sends nothing while it writes a tool call.
    optional: ClassVar[dict[str, str]] = {
        "max_tokens": r"max_completion_tokens'? instead",
        "stream_options": "stream_options",
        "reasoning_effort": "reasoning|think",
    }

    def __init__(self) -> None:
        super().__init__()
        self._windows: dict[str, int | None] = {}

    async def window(self, model: str) -> int | None:
        if model in self._windows or not (server := own_server(self.provider)):
            return self._windows.get(model)
        about = listed(await self._look_up("/models"), model)
        told = about.get("max_model_len") or about.get("context_length") or as_dict(about.get("meta")).get("n_ctx")
        if not told:
            # Ollama cuts a long prompt in silence, and tells its window only once it has loaded the model.
            loaded = as_dicts((await self._look_up(urljoin(server, "api/ps"))).get("models"))
            told = next((m.get("context_length") for m in loaded if m.get("name") in (model, f"{model}:latest")), None)
        if told or model in self._has_answered:
            self._windows[model] = as_count(told) or None
        return self._windows.get(model)

    def _connect(self) -> "AsyncOpenAI":
        if not has_credentials(self.provider):
            raise ModelError(how_to_connect(self.provider))
        refuse_subscription(self.provider)
        import openai

        # The SDK insists on a key, and a local server needs none.
        sdk = openai.AsyncOpenAI(api_key=os.environ.get("OPENAI_API_KEY") or "none")
        _ = sdk.chat.completions.with_streaming_response  # It imports more when it is first used.
        return sdk

    async def _body(self, call: ModelRequest, quirks: Quirks, streamed: bool) -> Json:
        body = chat.write_call(call.arguments, self._limit_name(call.arguments["model"], quirks)) | (
            _CHAT_STREAM if streamed else {}
        )
        if call.thinking == "brief":
            body["reasoning_effort"] = "low"
        if call.schema is not None:
            body["response_format"] = {"type": "json_schema", "json_schema": {"name": "output", "schema": call.schema}}
        return body

    def _post(self, sdk: "AsyncOpenAI", body: Json) -> AbstractAsyncContextManager[Response]:
        needed, rest = _parted(body, "model", "messages")
        create = sdk.chat.completions.with_streaming_response.create
        response: AbstractAsyncContextManager[Response] = create(**needed, extra_body=rest)
        return response

    def _limited(self, body: Json, most: int, quirks: Quirks) -> Json:
        return body | {self._limit_name(body["model"], quirks): most} | _CHAT_STREAM

    def _limit_name(self, model: str, quirks: Quirks) -> str:
        """OpenAI's newer models refuse the old name, and Ollama ignores the new one."""
        takes_old_name = (
            own_server(self.provider) and not any(gpt_version(model)) and "max_tokens" not in quirks.refused
        )
        return "max_tokens" if takes_old_name else "max_completion_tokens"

    def _new_stream(self) -> Stream:
        return chat.Stream(resend=True)

    def _answer(self, body: Json) -> Answer:
        return chat.reply(body, resend=True)


class ResponsesBackend(ChatBackend):
    """OpenAI's Responses. Nothing is stored there, so reasoning comes back encrypted and is sent again."""

    dialect: ClassVar[Dialect] = responses
    optional: ClassVar[dict[str, str]] = {
        "reasoning": r"reasoning\.|verified",
        "include": "include|[Ee]ncrypted content is",
    }

    async def _body(self, call: ModelRequest, quirks: Quirks, streamed: bool) -> Json:
        body = responses.write_call(call.arguments) | {"store": False, "include": ["reasoning.encrypted_content"]}
        if streamed:
            body["stream"] = True
        if call.thinking != "default":
            body["reasoning"] = {"effort": "low"} if call.thinking == "brief" else {"summary": "auto"}
        if call.schema is not None:
            body["text"] = {"format": {"type": "json_schema", "name": "output", "schema": call.schema, "strict": False}}
        return body

    def _post(self, sdk: "AsyncOpenAI", body: Json) -> AbstractAsyncContextManager[Response]:
        needed, rest = _parted(body, "model", "input")
        create = sdk.responses.with_streaming_response.create
        response: AbstractAsyncContextManager[Response] = create(**needed, extra_body=rest)
        return response

    def _limited(self, body: Json, most: int, quirks: Quirks) -> Json:
        return body | {"max_output_tokens": most, "store": False, "stream": True}

    def _new_stream(self) -> Stream:
        return responses.Stream(resend=True)

    def _answer(self, body: Json) -> Answer:
        return responses.reply(body, resend=True)


def _betas(body: Json) -> str:
    """Those that a client's body needs, since its headers are not stored."""
    systems = [message for message in as_dicts(body["messages"]) if message.get("role") == "system"]
    blocks = [block for message in systems for block in as_dicts(message.get("content"))]
    holders = [as_dict(body.get("thinking")), as_dict(body.get("output_config")), *systems]
    used = [key for holder in holders for key in holder] + [holders[0].get("display")]
    used += [each.get("type") for block in blocks for each in (block, as_dict(block.get("tool")))]
    return ",".join(dict.fromkeys(beta for name, beta in _BETAS.items() if name in used))


def _parted(body: Json, *needed: str) -> tuple[Json, Json]:
    """An SDK refuses a field that it does not know, unless it is given apart."""
    named = {name: body[name] for name in (*needed, "stream") if name in body}
    return named, {name: value for name, value in body.items() if name not in named}


Provider = AnthropicBackend | ChatBackend


def dialect_for(provider: str, model: str) -> DialectName:
    """Every other server speaks Chat Completions, so that is used unless the model cannot do without Responses."""
    if provider == "anthropic":
        return "anthropic-messages"
    is_only_there = any(gpt_version(model)) and re.search(r"-(codex|pro)\b", model)
    return "openai-responses" if is_only_there or gpt_version(model) >= _TOOLS_NEED_RESPONSES else "openai-chat"


class ModelClient:
    """For one event loop. Free to make, and usable again after `close`."""

    def __init__(self) -> None:
        self._backends: dict[DialectName, Provider] = {
            "anthropic-messages": AnthropicBackend(),
            "openai-chat": ChatBackend(),
            "openai-responses": ResponsesBackend(),
        }

    def of(self, provider: str, model: str) -> Provider:
        return self.speaking(dialect_for(provider, model))

    def speaking(self, dialect: DialectName) -> Provider:
        return self._backends[dialect]

    async def close(self) -> None:
        for backend in self._backends.values():
            await backend.close()


def complete(provider: str, model: str, system: str, prompt: str, max_tokens: int, timeout: float) -> Reply:
    """One blocking call without tools, on a thread that has no event loop.

    It is streamed, so that `timeout` bounds silence and a slow model can finish.
    """
    arguments = {"model": model, "max_tokens": max_tokens, "messages": [{"role": "user", "content": prompt}]}

    async def call() -> Reply:
        backend = ModelClient().of(provider, model)
        try:
            return await backend.stream(
                ModelRequest(arguments | ({"system": system} if system else {})), patience=timeout
            )
        finally:
            await backend.close()

    return asyncio.run(call())
