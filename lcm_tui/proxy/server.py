"""The proxy's listener. It runs on a thread of its own, so the caller's is free to wait for a command or a signal."""

import asyncio
import hmac
import logging
import secrets
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from types import TracebackType

from aiohttp import web

from lcm_tui.core.errors import BadInput
from lcm_tui.core.strings import to_bytes
from lcm_tui.dialects import anthropic, chat, responses
from lcm_tui.dialects.dialect import Dialect
from lcm_tui.proxy.directory import Options
from lcm_tui.proxy.recorder import Recorder
from lcm_tui.proxy.relay import Relay, error_response
from lcm_tui.proxy.upstream import Connections, Upstream

HOST = "127.0.0.1"
_OUR_NAMES = (HOST, "localhost")
_SENT_BY_BROWSERS = ("origin", "sec-fetch-site")
_DIALECTS: tuple[Dialect, ...] = (anthropic, chat, responses)
_TIDY_SECONDS = 60
_LONGEST_WIND_UP = 60.0
_LONGEST_HEADER = 2**16


class Proxy:
    """Listens from `with` on. Each upstream that is mounted gets a URL of its own."""

    def __init__(self, store: Path, options: Options, warn: Callable[[str], None], port: int = 0) -> None:
        try:
            self._listener = socket.create_server((HOST, port), backlog=512)
        except OSError as error:
            raise BadInput(f"Cannot listen on port {port}: {error.strerror}; choose another --port.") from error
        self.port: int = self._listener.getsockname()[1]
        self.recorder = Recorder(store, options, warn)
        self._mounts: dict[str, Upstream] = {}
        self._connections: dict[bool, Connections] = {}
        self._stopping: Future[None] = Future()
        self._wound_up, self._hurry = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), name="proxy", daemon=True)

    def mount(self, upstream: Upstream, secret: str = "") -> str:
        """The URL that stands for the upstream's."""
        secret = secret or next((name for name, other in self._mounts.items() if other == upstream), new_secret())
        self._mounts = self._mounts | {secret: upstream}
        return f"http://{HOST}:{self.port}/{secret}"

    @property
    def routes(self) -> str:
        """For the person: where requests go. Raises BadInput if they cannot."""
        return " or ".join(dict.fromkeys(upstream.route for upstream in self._mounts.values()))

    def __enter__(self) -> "Proxy":
        self._thread.start()
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self._stopping.set_result(None)
        with suppress(KeyboardInterrupt):
            self._wound_up.wait(_LONGEST_WIND_UP)
        self._hurry.set()
        self._thread.join()
        self.recorder.close()

    async def _serve(self) -> None:
        silent = logging.Logger("proxy")  # Its lines would quote requests, with their credentials.
        silent.disabled = True
        server = web.Server(
            self._handle,
            handler_cancellation=True,
            auto_decompress=False,
            access_log=None,
            logger=silent,
            max_field_size=_LONGEST_HEADER,
            max_line_size=_LONGEST_HEADER,
        )
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        await web.SockSite(runner, self._listener).start()
        stopping = asyncio.wrap_future(self._stopping)
        while not (await asyncio.wait([stopping], timeout=_TIDY_SECONDS))[0]:
            self.recorder.retire_idle()
        await runner.cleanup()
        await asyncio.wrap_future(self.recorder.wind_up(self._hurry))
        self._wound_up.set()
        for connections in self._connections.values():
            await connections.close()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        headers = request.headers
        if (
            any(name in headers for name in _SENT_BY_BROWSERS)
            or headers.get("host", "").partition(":")[0] not in _OUR_NAMES
        ):
            return error_response(403, "this proxy takes no requests from web pages.")
        given = request.raw_path.removeprefix("/").partition("?")[0].partition("/")[0]
        found = [each for secret, each in self._mounts.items() if hmac.compare_digest(to_bytes(given), secret.encode())]
        if not found:
            return error_response(404, "use the whole URL that the proxy printed when it started.")
        if headers.get("upgrade", "").lower() == "websocket":
            return error_response(426, "this proxy does not carry websockets.")  # Clients fall back to HTTP.
        if headers.get("expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        [upstream], rest = found, request.raw_path[1 + len(given) :]
        is_secure = upstream.url.lower().startswith("https")
        if is_secure not in self._connections:
            self._connections[is_secure] = Connections(is_secure)
        relay = Relay(request, rest, upstream, self._connections[is_secure], self.recorder)
        dialect = dialect_of(upstream.address(rest, headers).path) if request.method == "POST" else None
        return await (relay.model_call(dialect) if dialect else relay.pass_through())


def dialect_of(path: str) -> Dialect | None:
    path = path.rstrip("/")
    return None if "/threads/" in path else next((each for each in _DIALECTS if path.endswith(each.ROUTE)), None)


def new_secret() -> str:
    return secrets.token_hex(16)
