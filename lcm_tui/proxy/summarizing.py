"""Summaries by the agent's own model: through the same upstream, with the API key that its newest request carries."""

import asyncio
import re
import threading
from collections.abc import Mapping
from concurrent.futures import CancelledError

import aiohttp
from yarl import URL

from lcm_tui.core.errors import Interrupted
from lcm_tui.core.messages import Usage
from lcm_tui.core.settings import OFFLINE, Settings
from lcm_tui.dialects.dialect import Answer, Dialect
from lcm_tui.dialects.fields import Json
from lcm_tui.engine.driver import Driver
from lcm_tui.engine.session import Session
from lcm_tui.engine.summarize.escalation import ModelSummarizer
from lcm_tui.engine.summarize.protocol import Summarizer
from lcm_tui.llm.replies import ModelError, PromptTooLong, Reply
from lcm_tui.proxy.encodings import encoded
from lcm_tui.proxy.history import WIRES
from lcm_tui.proxy.replies import EVENT_STREAM, Failure, ReplyReader
from lcm_tui.proxy.upstream import Connections, credentials_in, end_to_end

_KEY_HEADERS = ("x-api-key", "api-key", "authorization")
_LOGIN_TOKEN = re.compile(r"sk-ant-o|eyJ[\w-]*\.|gh[ou]_|tid=")
"""Claude's; any JSON web token, such as ChatGPT's; and Copilot's two."""
_OF_ONE_REQUEST = (
    *("accept", "anthropic-beta", "content-", "idempotency-key", "x-stainless-"),
    *(start for wire in WIRES for start in (*wire.own_headers, *wire.session_headers)),
)


def has_api_key(headers: Mapping[str, str], url: URL) -> bool:
    """False at any sign of a subscription, whose token is for its maker's own client alone."""
    keys = [word for name in _KEY_HEADERS for word in headers.get(name, "").split()[-1:]]
    is_login = (
        any(map(_LOGIN_TOKEN.match, keys))
        or "oauth" in headers.get("anthropic-beta", "")
        or "chatgpt-account-id" in headers
        or url.host == "chatgpt.com"
    )
    return bool(keys) and not is_login


class AgentsModel:
    """Made on the thread that moves bytes, and asked from any other."""

    def __init__(
        self, dialect: Dialect, like: Json, url: URL, headers: Mapping[str, str], connections: Connections
    ) -> None:
        self._dialect, self._like, self._url, self._connections = dialect, like, url, connections
        self._headers = end_to_end(headers, *(n.lower() for n in headers if n.lower().startswith(_OF_ONE_REQUEST)))
        self._headers["content-type"] = "application/json"
        self._loop = asyncio.get_running_loop()

    def complete(self, model: str, system: str, prompt: str, max_tokens: int, timeout: float) -> Reply:
        messages = [{"role": "user", "content": prompt}]
        arguments = {"model": model, "max_tokens": max_tokens, "system": system, "messages": messages}
        asking = self._ask(self._dialect.streamed(arguments, self._like), timeout)
        try:
            outcome = asyncio.run_coroutine_threadsafe(asking, self._loop).result()
        except (aiohttp.ClientError, OSError, RuntimeError, CancelledError) as error:
            # The error's own text may hold the URL, and so a key.
            raise ModelError(f"The upstream gave no summary ({type(error).__name__}).") from None
        if isinstance(outcome, Failure):
            raise PromptTooLong(str(outcome), *sizes) if (sizes := outcome.sizes) else ModelError(str(outcome))
        stop = "end_turn" if outcome.stop == "completed" else outcome.stop
        return Reply(outcome.message.content, stop, outcome.usage or Usage(0))

    async def _ask(self, body: Json, silence: float) -> Answer | Failure:
        sending = self._connections.send("POST", self._url, self._headers, encoded(body), unpack=True)
        async with await asyncio.wait_for(sending, silence) as response:
            is_stream = response.status == 200 and response.content_type == EVENT_STREAM
            secrets = credentials_in(self._headers, self._url.query)
            reader = ReplyReader(self._dialect, response.status, is_stream, secrets)
            while not reader.outcome and (piece := await asyncio.wait_for(response.content.readany(), silence)):
                reader.feed(piece)
            return reader.end()


class ProxyDriver(Driver):
    """The session's settings say `offline`, so that no other process spends a key of its own on this model."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.agents_model: AgentsModel | None = None
        self._by_model: dict[tuple[str, int], Summarizer] = {}

    def summarizer(self, settings: Settings) -> Summarizer:
        if not (self.agents_model and settings.model and settings.summarizer == OFFLINE):
            return super().summarizer(settings)
        if (key := (settings.model, settings.window)) not in self._by_model:
            self._by_model[key] = ModelSummarizer(f"{settings.provider}:{settings.model}", settings, self._complete)
        return self._by_model[key]

    def wind_up(self, hurry: threading.Event) -> None:
        """Apply a summary that no call has taken yet. Once `hurry` is set, record only that it was paid for."""
        self.interrupted = hurry
        try:
            if draft := self._take(wait=True):
                self.session.apply(draft)
        except Interrupted:
            lost = Usage(0, fee="a summary that was cut off")
            self.session.record("aside", reason="summary", model=self.session.settings.model, spent=[lost.as_list()])

    def _complete(self, model: str, system: str, prompt: str, max_tokens: int, timeout: float) -> Reply:
        if not (agents_model := self.agents_model):
            raise ModelError("The agent's requests no longer carry an API key.")
        return agents_model.complete(model, system, prompt, max_tokens, timeout)
