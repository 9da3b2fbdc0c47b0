"""The HTTP server: the routes behind the gate, with every failure as `{error}`."""

import asyncio
import hmac
import json
import socket
from contextlib import suppress
from typing import Annotated, Literal

import uvicorn
from fastapi import APIRouter, FastAPI, Query, Request, Security
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, StrictBool, StrictInt, WithJsonSchema
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lcm_tui import __version__
from lcm_tui.analysis.costs import Tariff
from lcm_tui.api import conversation
from lcm_tui.api.conversation import Conversations
from lcm_tui.core.errors import BadInput, Busy, LcmError, NotFound, OverBudget
from lcm_tui.core.settings import SettingChanges
from lcm_tui.core.strings import one_line, to_bytes
from lcm_tui.present import shapes
from lcm_tui.present.hits import HitsJson
from lcm_tui.present.shapes import AppendedJson, CreatedJson
from lcm_tui.store.database import Store

# What every HTTP request must pass before any route sees it: the token, and the limit on its body.

MAX_BODY = 16 * 2**20
_DRAIN_SECONDS = 5


class AsciiJson(JSONResponse):
    """Escapes carry the lone surrogates that UTF-8 cannot."""

    def render(self, content: object) -> bytes:
        return json.dumps(content, separators=(",", ":")).encode()


def refusal(status: int, message: str, headers: dict[str, str] | None = None) -> AsciiJson:
    return AsciiJson({"error": message}, status, headers)


class Gate:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = to_bytes(token)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return None
        headers = Headers(scope=scope)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(token.strip().encode("latin-1"), self._token):
            advice = "Send `Authorization: Bearer` with LCM_TOKEN, or with the token printed at start."
            return await _refuse(refusal(401, advice, {"WWW-Authenticate": "Bearer"}), receive, send)
        body, unread = bytearray(), True
        declared = int(headers.get("content-length", 0))
        while unread and max(declared, len(body)) <= MAX_BODY:
            if (message := await receive())["type"] == "http.disconnect":
                return None
            body += message.get("body", b"")
            unread = message.get("more_body", False)
        if max(declared, len(body)) > MAX_BODY:
            too_large = refusal(413, f"The body is over the limit of {MAX_BODY // 2**20} MiB; send less at once.")
            return await (_refuse(too_large, receive, send) if unread else too_large(scope, receive, send))
        # Bodies are always JSON, whatever `curl -d` calls them. A forged form could not carry the token.
        MutableHeaders(scope=scope)["content-type"] = "application/json"
        pending: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def replayed() -> Message:
            return pending.pop() if pending else await receive()

        return await self._app(scope, replayed, send)


async def _refuse(response: AsciiJson, receive: Receive, send: Send) -> None:
    """Answer at once, then discard the rest: a client that is still sending would see a reset instead of the answer."""
    await send({"type": "http.response.start", "status": response.status_code, "headers": response.raw_headers})
    await send({"type": "http.response.body", "body": response.body, "more_body": True})
    with suppress(TimeoutError):
        async with asyncio.timeout(_DRAIN_SECONDS):
            while (await receive()).get("more_body"):
                pass
    await send({"type": "http.response.body"})


# The HTTP routes. Their docstrings are the OpenAPI description.

At = Annotated[int | None, Query(description="The state just after this step. Default: the latest.")]
_BLOCKS = {"type": "array", "items": {"type": "object", "required": ["type"]}}


class NewSession(BaseModel):
    model_config = ConfigDict(extra="forbid")

    title: str | None = None
    provider: Literal["anthropic", "openai"] | None = None
    model: str | None = None
    window: StrictInt | None = None
    words: StrictBool | None = None
    system: str = ""
    tools: list[dict[str, object]] = []


class NewMessage(BaseModel):
    """In the shape of Anthropic Messages or of OpenAI Chat."""

    model_config = ConfigDict(extra="allow")

    role: Literal["user", "assistant", "tool"]
    # The engine checks it, and keeps the lone surrogates that pydantic's `str` refuses.
    content: Annotated[object, WithJsonSchema({"anyOf": [{"type": "string"}, _BLOCKS, {"type": "null"}]})] = None
    tool_calls: list[dict[str, object]] | None = None
    tool_call_id: str | None = None
    usage: dict[str, object] | None = None


def routes(sessions: Conversations, defaults: SettingChanges) -> APIRouter:
    """`defaults` are the Settings of new sessions."""
    router = APIRouter()

    @router.post("/sessions")
    def create_session(body: NewSession | None = None) -> AsciiJson:
        """Start a session. Gives `{session}`."""
        chosen = {name: value for name, value in body or NewSession() if value is not None}
        return AsciiJson(CreatedJson(session=sessions.create(chosen.pop("title", ""), {**defaults, **chosen})))

    @router.get("/sessions")
    def list_sessions() -> AsciiJson:
        """Gives `[{session, title, messages}]`, newest first."""
        return AsciiJson(sessions.listing())

    @router.post("/sessions/{session}/messages")
    def add_message(session: str, body: NewMessage) -> AsciiJson:
        """Store a message, and compact if that is due. A reply may come with its `usage`. Gives `{id, step}`."""
        served = sessions.find(session)
        message = conversation.message(dict(body), served.session.settings.provider)
        entry = served.append(message, conversation.usage(body.usage) if body.role == "assistant" else None)
        if message.role == "user" or served.ledger.head().meter.tokens > served.session.settings.limit:
            served.compact_if_due()
        return AsciiJson(AppendedJson(id=entry.id, step=entry.step))

    @router.get("/sessions/{session}/prompt")
    def get_prompt(session: str, at: At = None) -> AsciiJson:
        """Gives `{request: {system, tools, messages}, tokens, limit, parts}`."""
        return AsciiJson(shapes.prompt(sessions.find(session).session.view(at)))

    @router.post("/sessions/{session}/calls")
    def begin_call(session: str) -> AsciiJson:
        """Compact if that is due, and record a call. Gives the body to send to the session's provider."""
        return AsciiJson(sessions.find(session).request())

    @router.get("/sessions/{session}/calls")
    def list_calls(session: str) -> AsciiJson:
        """Gives `[{call, step, estimated, recorded, time, model, input, cache_read, cache_write, output, cost}]`."""
        ledger = sessions.find(session).ledger
        tariff = Tariff.of(ledger)
        return AsciiJson([shapes.call(call, tariff.charge(call)) for call in ledger.calls()])

    @router.get("/sessions/{session}/dag")
    def get_dag(session: str, at: At = None) -> AsciiJson:
        """Gives `{context: [ids], summaries: [{id, depth, children, tokens, source_tokens, method, text}]}`."""
        return AsciiJson(shapes.dag(sessions.find(session).session.view(at)))

    @router.get("/sessions/{session}/expand/{id}")
    def expand(session: str, id: str, at: At = None) -> AsciiJson:
        """Gives the originals under a summary: `[{id, step, role, tokens, content}]`."""
        return AsciiJson(shapes.expansion(sessions.find(session).ledger, id, at))

    @router.get("/sessions/{session}/search")
    def search(
        session: str,
        q: str,
        mode: Literal["text", "regex", "words", "hybrid"] = "text",
        limit: Annotated[int | None, Query(ge=1, description="Default: all hits.")] = None,
    ) -> AsciiJson:
        """Search the originals. Gives `{hits: [{session, id, step, snippet, covered_by}]}`."""
        return AsciiJson(HitsJson(hits=sessions.find(session).search(q, mode, limit)))

    @router.post("/sessions/{session}/compact")
    def compact(session: str) -> AsciiJson:
        """Compact now. Gives `{changed, reason, before, after}`."""
        return AsciiJson(sessions.find(session).compact())

    return router


# The HTTP server: the routes behind the gate, with every failure as `{error}`.

HOST = "127.0.0.1"
_STATUSES = {BadInput: 400, NotFound: 404, Busy: 409, OverBudget: 422}
_ERROR = {
    "description": "One line that names the cause and the fix.",
    "content": {"application/json": {"schema": {"type": "object", "properties": {"error": {"type": "string"}}}}},
}


def create_app(store: Store, token: str, defaults: SettingChanges) -> FastAPI:
    app = FastAPI(
        title="lcm-tui",
        version=__version__,
        docs_url=None,  # These pages load scripts from the internet.
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers=dict.fromkeys([LcmError, HTTPException, RequestValidationError, Exception], _failed),
    )
    described_only = Security(HTTPBearer(auto_error=False))
    app.include_router(routes(Conversations(store), defaults), dependencies=[described_only], responses={"4XX": _ERROR})
    app.add_middleware(Gate, token=token)
    return app


async def _failed(request: Request, error: Exception) -> AsciiJson:
    if isinstance(error, LcmError):
        return refusal(next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 503), str(error))
    if isinstance(error, HTTPException):
        return refusal(error.status_code, f"{error.detail}; see /openapi.json.", dict(error.headers or {}))
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        if problem["type"] == "json_invalid":
            return refusal(400, f"The body is not valid JSON: {problem['ctx']['error']} at {problem['loc'][-1]}.")
        return refusal(400, one_line(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}."))
    return refusal(500, f"Unexpected {type(error).__name__}; run `lcm-tui verify`.")


def listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise BadInput(f"Cannot listen on port {port}: {error.strerror}; choose another --port.") from error
    # Connections inherit it. Without it, each small reply waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def server_for(app: FastAPI) -> uvicorn.Server:
    return uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off", ws="none"))
