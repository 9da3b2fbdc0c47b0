"""`wrap`, `proxy`, `serve` and `mcp`: the engine for other programs."""

import gc
import os
import secrets
import shlex
import signal
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lcm_tui.cli import flags, output
from lcm_tui.cli.flags import command
from lcm_tui.cli.invocation import Invocation
from lcm_tui.core.ids import digest
from lcm_tui.core.settings import OFFLINE, SettingChanges
from lcm_tui.core.strings import counted, displayable
from lcm_tui.present.shapes import ProxyJson, ServerJson

if TYPE_CHECKING:
    from lcm_tui.proxy.directory import Options

_SUMMARIES = (
    "If the agent's requests carry an API key, its own model writes the summaries, at that key's cost "
    "(`--summarizer offline` is free). With a subscription login they are offline; see `lcm-tui install`."
)
_manage = click.option("--manage", is_flag=True, help="Let the engine assemble the prompts. Without it, only record.")


@command("proxy")
@click.option("--upstream", required=True, metavar="URL", help="The base URL that the client would have used.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Default: a free one.")
@_manage
@flags.engine
def proxy(invocation: Invocation, upstream: str, port: int, manage: bool, **chosen: object) -> None:
    """Record or manage any agent that is given another base URL.

    With the same --port and --upstream, its URL stays the same.

    JSON: `{url}`
    """
    from lcm_tui.proxy.server import Proxy, new_secret
    from lcm_tui.proxy.upstream import Upstream

    target, path = Upstream(upstream), _store_path(invocation)
    server = Proxy(path, options := _options(invocation, manage, chosen), _say, port)
    url = server.mount(target, _kept(path, f"proxy-{digest([port, upstream])[:16]}", new_secret()) if port else "")
    routes = server.routes
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with server, suppress(KeyboardInterrupt):
        lines: list[output.Line] = [
            [f"{'Managing' if manage else 'Recording'} calls to {routes}. Give the client this base URL:"],
            [(url, "bold")],
            [f"To watch, run `{_app(invocation)}` in another terminal."],
        ]
        invocation.report(ProxyJson(url=url), lambda: lines)
        sys.stdout.flush()
        if options.asks_agents_model:
            _say(_SUMMARIES)
        gc.freeze()
        while True:
            threading.Event().wait(60)


@command("wrap")
@click.option("--upstream", default="", metavar="URL", help="Default: the command's own, if that is certain.")
@_manage
@flags.engine
@click.argument("arguments", nargs=-1, required=True, metavar="-- COMMAND...", type=click.UNPROCESSED)
def wrap(invocation: Invocation, upstream: str, manage: bool, arguments: tuple[str, ...], **chosen: object) -> None:
    """Run claude, codex, pi, opencode or any program through the proxy.

    For example: lcm-tui wrap --manage -- claude
    """
    from lcm_tui.clients.wrapping import Launch
    from lcm_tui.proxy.command import calls_no_model, exit_as, find_program, point_at_proxy, run_child
    from lcm_tui.proxy.server import Proxy
    from lcm_tui.proxy.upstream import Upstream

    name = Path(find_program(arguments[0])).name
    if calls_no_model(arguments):
        _say(f"`{name} {arguments[1]}` calls no model, so it runs without the proxy.")
        exit_as(run_child(arguments, os.environ))
    path, options = _store_path(invocation), _options(invocation, manage, chosen)
    warnings: list[str] = []
    sessions: list[str] = []

    def warn(message: str) -> None:
        warnings.append(message)
        _say(message)

    with tempfile.TemporaryDirectory(prefix="lcm-tui-") as scratch:
        listing = Path(scratch, "sessions")

        def list_session(id: str) -> None:
            if sessions[-1:] != [id]:
                sessions.append(id)
                with suppress(OSError), listing.open("a") as file:
                    print(id, file=file)

        recall = [sys.executable, "-P", "-m", "lcm_tui", "--db", str(path), "mcp", "--listed-in", str(listing)]
        options.folder, options.on_session, options.command = str(Path.cwd()), list_session, name
        with Proxy(path, options, warn) as server:

            def mount(url: str, by_header: Mapping[str, str]) -> str:
                return server.mount(Upstream(url, by_header))

            run = Launch(list(arguments), dict(os.environ), Path.cwd(), Path.home(), Path(scratch), mount, upstream)
            run.recall = recall if manage else []
            point_at_proxy(run)
            os.environ.update(run.network)
            options.window = run.window
            _say(
                f"{name}'s requests go to {server.routes}, and will be {'managed' if manage else 'recorded'}; "
                f"to watch, run `{_app(invocation)}` in another terminal."
            )
            if options.asks_agents_model:
                _say(_SUMMARIES)
            gc.freeze()
            status = run_child(run.arguments, run.environment)
            covered = warnings.copy()  # By the agent's screen.
    if sys.stderr.isatty():
        for message in covered:
            _say(message)
        if sessions:
            _say(
                f"{counted(server.recorder.calls, 'call')}; to look back, run `{_app(invocation)} open {sessions[0]}`."
            )
    if not server.recorder.calls:
        _say(f"{name} made no model call through the proxy, so nothing was recorded or managed.")
    exit_as(status)


wrap.allow_interspersed_args = False  # So that `--` may be left out.


def _options(invocation: Invocation, manage: bool, chosen: dict[str, object]) -> "Options":
    """Only a flag can make the proxy spend a key that the agent's requests do not carry."""
    from lcm_tui.proxy.directory import Options

    given = invocation.replay_settings(chosen)
    asks = manage and "summarizer" not in given
    return Options(manage, SettingChanges(summarizer=OFFLINE) | given, asks_agents_model=asks)


def _store_path(invocation: Invocation) -> Path:
    """The proxy opens the store by itself, since it must start even if that fails."""
    return invocation.store_path.expanduser().resolve()


def _kept(store: Path, name: str, secret: str) -> str:
    """The secret that was kept under this name in the store's private folder, or else this one, now kept."""
    path = store.with_name(f"{store.name}-locks") / name
    with suppress(OSError):
        store.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.touch(mode=0o600)
        if len(earlier := path.read_text(errors="replace")) == len(secret) and earlier.isalnum():
            return earlier
        path.write_text(secret)
    return secret


def _app(invocation: Invocation) -> str:
    return shlex.join(["lcm-tui", *(["--db", invocation.db] if invocation.db else [])])


def _say(message: str) -> None:
    with suppress(OSError):
        click.echo(f"lcm-tui: {displayable(message)}", err=True)


@command("serve")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8765, metavar="N", help="Default: 8765; 0 picks a free one."
)
@flags.engine
def serve(invocation: Invocation, port: int, **chosen: object) -> None:
    """Serve the engine over HTTP, on 127.0.0.1.

    Every request needs a bearer token: LCM_TOKEN, or else the one printed at start.

    JSON: `{url, token}`
    """
    import asyncio

    from lcm_tui.server import web

    own_token = os.environ.get("LCM_TOKEN", "").strip()
    token = own_token or secrets.token_urlsafe(24)
    app = web.create_app(invocation.store, token, invocation.settings(chosen))
    with web.listen(port) as listener, suppress(KeyboardInterrupt):
        url = f"http://{web.HOST}:{listener.getsockname()[1]}"
        lines: list[output.Line] = [
            ["Serving on ", (url, "bold")],
            ["Token: ", "as in LCM_TOKEN" if own_token else token],
        ]
        invocation.report(ServerJson(url=url, token=None if own_token else token), lambda: lines)
        sys.stdout.flush()
        gc.freeze()  # Else a request now and then waits while the collector walks all of the framework's objects.
        asyncio.run(web.serve(app, listener))


@command("mcp")
@click.argument("source", type=flags.SESSION, metavar="[SESSION]", required=False)
@click.option("--listed-in", type=Path, hidden=True, help="A file of session ids, which `wrap` keeps.")
def serve_mcp(invocation: Invocation, source: str | None, listed_in: Path | None) -> None:
    """Let an agent search its history, as an MCP server on stdio.

    With no argument it serves the sessions of the current folder.
    """
    from lcm_tui.server import mcp

    if listed_in:
        sessions: mcp.Reach = mcp.ListedSessions(lambda: invocation.store, listed_in)
    elif source is None:
        sessions = mcp.FolderSessions(lambda: invocation.store, Path.cwd())
    elif invocation.is_file(source):
        # An agent starts its servers before it writes its log.
        is_awaited = source.endswith(".jsonl") and not os.path.exists(source)
        sessions = mcp.OneFile(invocation.store, Path(source), None if is_awaited else invocation.source(source).id)
    else:
        sessions = mcp.OneSession(invocation.source(source))
    with suppress(KeyboardInterrupt):
        mcp.serve(sessions, sys.stdin.buffer, sys.stdout.buffer)
