"""The HTTP server: its routes, the token that guards them, and their OpenAPI description."""

import asyncio
import hmac
import json
import socket
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any, Literal, NamedTuple, Required, TypedDict

import msgspec
from aiohttp import web

from lcm_tui import __version__
from lcm_tui.analysis.costs import Tariff
from lcm_tui.api import conversation
from lcm_tui.api.conversation import DrivenSession, DrivenSessions
from lcm_tui.core.errors import BadInput, Busy, LcmError, NotFound, OverBudget
from lcm_tui.core.settings import SettingChanges
from lcm_tui.core.stored import checked
from lcm_tui.core.strings import to_bytes
from lcm_tui.present import shapes
from lcm_tui.store.database import Store

HOST = "127.0.0.1"
MAX_BODY = 16 * 2**20
_THREADS = 40
"""A request can wait for long, on a summarizer or at a breakpoint."""
_STATUSES = {BadInput: 400, NotFound: 404, Busy: 409, OverBudget: 422}


class NewSession(TypedDict, total=False):
    title: str | None
    provider: str | None
    model: str | None
    window: int | None
    words: bool | None
    system: str
    tools: list[dict[str, Any]]


class NewMessage(TypedDict, total=False):
    """In the shape of Anthropic Messages or of OpenAI Chat."""

    role: Required[Literal["user", "assistant", "tool"]]
    content: str | list[dict[str, Any]] | None
    tool_calls: list[dict[str, Any]] | None
    tool_call_id: str | None
    usage: dict[str, Any] | None


class At(TypedDict, total=False):
    at: Annotated[int, msgspec.Meta(description="The state just after this step. Default: the latest.")]


class Search(TypedDict, total=False):
    q: Required[str]
    mode: Literal["text", "regex", "words", "hybrid"]
    limit: Annotated[int, msgspec.Meta(ge=1, description="Default: all hits.")]


class Route(NamedTuple):
    method: str
    path: str
    answer: Callable[..., object]
    """Takes what was sent, and the path's parameters. Its docstring describes the route."""
    sent: type | None = None
    """The shape of a POST's body, or of a GET's query."""


def _routes(sessions: DrivenSessions, defaults: SettingChanges) -> list[Route]:
    """`defaults` are the Settings of new sessions."""

    def create_session(body: dict[str, Any]) -> object:
        """Start a session. Gives `{session}`."""
        if unknown := body.keys() - NewSession.__annotations__.keys():
            raise BadInput(f"There is no setting {min(unknown)[:40]!r}; see /openapi.json.")
        chosen = {name: value for name, value in body.items() if value is not None}
        return {"session": sessions.create(chosen.pop("title", ""), {**defaults, **chosen})}

    def list_sessions(_: object) -> object:
        """Gives `[{session, title, messages}]`, newest first."""
        return sessions.listing()

    def add_message(body: NewMessage, session: DrivenSession) -> object:
        """Store a message, and compact if that is due. A reply may come with its `usage`. Gives `{id, step}`."""
        message = conversation.message(body, session.session.settings.provider)
        entry = session.append(message, conversation.usage(body.get("usage")) if message.role == "assistant" else None)
        if message.role == "user" or session.ledger.head().meter.tokens > session.session.settings.limit:
            session.compact_if_due()
        return {"id": entry.id, "step": entry.step}

    def begin_call(_: object, session: DrivenSession) -> object:
        """Compact if that is due, and record a call. Gives the body to send to the session's provider."""
        return session.request()

    def list_calls(_: object, session: DrivenSession) -> object:
        """Gives `[{call, step, estimated, recorded, time, model, input, cache_read, cache_write, output, cost}]`."""
        tariff = Tariff.of(session.ledger)
        return [shapes.call(call, tariff.charge(call)) for call in session.ledger.calls()]

    def get_prompt(query: At, session: DrivenSession) -> object:
        """Gives `{request: {system, tools, messages}, tokens, limit, parts}`."""
        return shapes.prompt(session.session.view(query.get("at")))

    def get_dag(query: At, session: DrivenSession) -> object:
        """Gives `{context: [ids], summaries: [{id, depth, children, tokens, source_tokens, method, text}]}`."""
        return shapes.dag(session.session.view(query.get("at")))

    def expand(query: At, session: DrivenSession, id: str) -> object:
        """Gives the originals under a summary: `[{id, step, role, tokens, content}]`."""
        return shapes.expansion(session.ledger, id, query.get("at"))

    def search(query: Search, session: DrivenSession) -> object:
        """Search the originals. Gives `{hits: [{session, id, step, snippet, covered_by}]}`."""
        return {"hits": session.search(query["q"], query.get("mode", "text"), query.get("limit"))}

    def compact(_: object, session: DrivenSession) -> object:
        """Compact now. Gives `{changed, reason, before, after}`."""
        return session.compact()

    return [
        Route("POST", "/sessions", create_session, NewSession),
        Route("GET", "/sessions", list_sessions),
        Route("POST", "/sessions/{session}/messages", add_message, NewMessage),
        Route("POST", "/sessions/{session}/calls", begin_call),
        Route("GET", "/sessions/{session}/calls", list_calls),
        Route("GET", "/sessions/{session}/prompt", get_prompt, At),
        Route("GET", "/sessions/{session}/dag", get_dag, At),
        Route("GET", "/sessions/{session}/expand/{id}", expand, At),
        Route("GET", "/sessions/{session}/search", search, Search),
        Route("POST", "/sessions/{session}/compact", compact),
    ]


def create_app(store: Store, token: str, defaults: SettingChanges) -> web.Application:
    sessions, threads = DrivenSessions(store), ThreadPoolExecutor(_THREADS)
    routes = _routes(sessions, defaults)

    def answer(route: Route, request: web.Request, body: bytes) -> web.Response:
        sent = _sent(route, request, body)
        named: dict[str, object] = dict(request.match_info)
        if "session" in named:
            named["session"] = sessions.find(request.match_info["session"])
        return _json(route.answer(sent, **named))

    def handler(route: Route) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handle(request: web.Request) -> web.Response:
            body = await request.read()
            return await asyncio.get_running_loop().run_in_executor(threads, answer, route, request, body)

        return handle

    @web.middleware
    async def guard(request: web.Request, handler: Callable[[web.Request], Any]) -> Any:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(to_bytes(given.strip()), to_bytes(token)):
            advice = "Send `Authorization: Bearer` with LCM_TOKEN, or with the token printed at start."
            return _json({"error": advice}, 401, {"WWW-Authenticate": "Bearer"})
        try:
            return await handler(request)
        except Exception as error:
            status, message = _failure(error)
            return _json({"error": message}, status)

    app = web.Application(middlewares=[guard], client_max_size=MAX_BODY + 1)
    for route in [*routes, Route("GET", "/openapi.json", lambda _: _description(routes))]:
        app.router.add_route(route.method, route.path, handler(route))
    return app


def _sent(route: Route, request: web.Request, body: bytes) -> object:
    """A body is always JSON, whatever `curl -d` calls it. A forged form could not carry the token."""
    if route.sent is None:
        return None
    if route.method == "GET":
        return checked(dict(request.query), route.sent, "query", from_text=True)
    try:
        value = json.loads(body or b"{}")  # Unlike msgspec's decoder, it keeps lone surrogates.
    except (ValueError, RecursionError) as error:
        raise BadInput(f"The body is not valid JSON: {error}.") from error
    checked(value, route.sent, "body")
    return value  # With the fields that we do not know, such as a server's reasoning.


def _json(value: object, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    """Escapes carry the lone surrogates that UTF-8 cannot."""
    return web.json_response(text=json.dumps(value, separators=(",", ":")), status=status, headers=headers)


def _failure(error: Exception) -> tuple[int, str]:
    if isinstance(error, LcmError):
        return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 503), str(error)
    if isinstance(error, web.HTTPRequestEntityTooLarge):
        return error.status, f"The body is over the limit of {MAX_BODY // 2**20} MiB; send less at once."
    if isinstance(error, web.HTTPException):
        return error.status, f"{error.reason}; see /openapi.json."
    return 500, f"Unexpected {type(error).__name__}; run `lcm-tui verify`."


def _description(routes: list[Route]) -> dict[str, object]:
    _, schemas = msgspec.json.schema_components([route.sent for route in routes if route.sent])
    responses = {"200": {"description": "JSON."}, "4XX": {"description": "`{error}`: the cause and the fix."}}
    paths: dict[str, dict[str, object]] = {}
    for method, path, answer, sent in routes:
        schema = schemas[sent.__name__] if sent else {}
        parameters = [
            {"name": part[1:-1], "in": "path", "required": True, "schema": {"type": "string"}}
            for part in path.split("/")
            if part.startswith("{")
        ]
        operation: dict[str, object] = {
            "operationId": answer.__name__,
            "description": answer.__doc__,
            "responses": responses,
        }
        if schema and method == "POST":
            operation["requestBody"] = {"content": {"application/json": {"schema": schema}}}
        elif schema:
            parameters += [
                {"name": name, "in": "query", "required": name in schema["required"], "schema": field}
                for name, field in schema["properties"].items()
            ]
        paths.setdefault(path, {})[method.lower()] = {**operation, "parameters": parameters}
    return {
        "openapi": "3.1.0",
        "info": {"title": "lcm-tui", "version": __version__},
        "paths": paths,
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{"token": []}],
    }


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        raise BadInput(f"Cannot listen on port {port}: {error.strerror}; choose another --port.") from error


async def serve(app: web.Application, listener: socket.socket) -> None:
    """Until it is cancelled."""
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()
