"""The way to a model, whichever provider serves it."""

import asyncio
import re

from lcm_tui.core.meter import gpt_version
from lcm_tui.core.requests import Dialect
from lcm_tui.llm.providers import AnthropicBackend, ChatBackend, ResponsesBackend
from lcm_tui.llm.replies import Call, Reply

Provider = AnthropicBackend | ChatBackend

_TOOLS_NEED_RESPONSES = (5, 6)


def dialect_for(provider: str, model: str) -> Dialect:
    """Every other server speaks Chat Completions, so that is used unless the model cannot do without Responses."""
    if provider == "anthropic":
        return "anthropic-messages"
    is_only_there = any(gpt_version(model)) and re.search(r"-(codex|pro)\b", model)
    return "openai-responses" if is_only_there or gpt_version(model) >= _TOOLS_NEED_RESPONSES else "openai-chat"


class Client:
    """For one event loop. Free to make, and usable again after `close`."""

    def __init__(self) -> None:
        self._backends: dict[Dialect, Provider] = {
            "anthropic-messages": AnthropicBackend(),
            "openai-chat": ChatBackend(),
            "openai-responses": ResponsesBackend(),
        }

    def of(self, provider: str, model: str) -> Provider:
        return self.speaking(dialect_for(provider, model))

    def speaking(self, dialect: Dialect) -> Provider:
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
        backend = Client().of(provider, model)
        try:
            return await backend.stream(Call(arguments | ({"system": system} if system else {})), patience=timeout)
        finally:
            await backend.close()

    return asyncio.run(call())
