"""OpenAI, and any server that speaks its Chat Completions: OpenRouter, vLLM, llama.cpp, Ollama."""

import os
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, ClassVar
from urllib.parse import urljoin

from lcm_tui.dialects import chat
from lcm_tui.dialects.dialect import Answer, Stream
from lcm_tui.dialects.fields import Json, as_count, as_dict, as_dicts
from lcm_tui.llm.backend import Backend, Quirks, Response, listed
from lcm_tui.llm.credentials import has_credentials, how_to_connect, own_server
from lcm_tui.llm.replies import Call, ModelError

if TYPE_CHECKING:
    from openai import AsyncOpenAI


class OpenAIBackend(Backend["AsyncOpenAI"]):
    provider = "openai"
    stall_seconds = 300.0  # Ollama sends nothing while it writes a tool call.
    optional: ClassVar = {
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
        import openai

        # The SDK insists on a key, and a local server needs none.
        sdk = openai.AsyncOpenAI(api_key=os.environ.get("OPENAI_API_KEY") or "none")
        _ = sdk.chat.completions.with_streaming_response  # It imports more when it is first used.
        return sdk

    async def _body(self, call: Call, streamed: bool, quirks: Quirks) -> Json:
        # OpenAI's newer models refuse the old name, and Ollama ignores the new one.
        takes_old_name = own_server(self.provider) and "max_tokens" not in quirks.refused
        body = chat.write_call(call.arguments, "max_tokens" if takes_old_name else "max_completion_tokens")
        if streamed:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        if call.thinking == "brief":
            body["reasoning_effort"] = "low"
        if call.schema is not None:
            body["response_format"] = {"type": "json_schema", "json_schema": {"name": "output", "schema": call.schema}}
        return body

    def _post(self, sdk: "AsyncOpenAI", body: Json) -> AbstractAsyncContextManager[Response]:
        response: AbstractAsyncContextManager[Response] = sdk.chat.completions.with_streaming_response.create(**body)
        return response

    def _new_stream(self) -> Stream:
        return chat.Stream(resend=True)

    def _pieces(self, event: Json) -> tuple[str, str]:
        return chat.pieces(event)

    def _answer(self, body: Json) -> Answer:
        return chat.reply(body, resend=True)
