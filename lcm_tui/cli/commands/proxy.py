"""`proxy` and `wrap`: another agent, recorded or run on the engine."""

import gc
import os
import shlex
import signal
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import click

from lcm_tui.cli import flags, output
from lcm_tui.cli.flags import command
from lcm_tui.cli.invocation import Invocation
from lcm_tui.core.ids import digest
from lcm_tui.core.settings import OFFLINE, SettingChanges
from lcm_tui.core.strings import counted, displayable
from lcm_tui.present.shapes import ProxyJson

_manage = click.option("--manage", is_flag=True, help="Let the engine assemble the prompts. Without it, only record.")


@command("proxy")
@click.option("--upstream", required=True, metavar="URL", help="The base URL that the client would have used.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Default: a free one.")
@_manage
@flags.engine
def proxy(invocation: Invocation, upstream: str, port: int, manage: bool, **chosen: object) -> None:
    """Record or manage any agent that is given another base URL.

    It speaks Anthropic Messages, OpenAI Chat Completions and OpenAI Responses, on 127.0.0.1. With the same --port and
    --upstream, its URL stays the same from one start to the next.
    """
    from lcm_tui.proxy.directory import Options
    from lcm_tui.proxy.server import Proxy, new_secret
    from lcm_tui.proxy.upstream import Upstream

    target, path = Upstream(upstream), _store_path(invocation)
    server = Proxy(path, Options(manage, _settings(invocation, chosen)), _say, port)
    url = server.mount(target, _kept(path, f"proxy-{digest([port, upstream])[:16]}", new_secret()) if port else "")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with server, suppress(KeyboardInterrupt):
        lines: list[output.Line] = [
            [f"{'Managing' if manage else 'Recording'} calls to {target.name}. Give the client this base URL:"],
            [(url, "bold")],
            [f"To watch, run `{_app(invocation)}` in another terminal."],
        ]
        invocation.report(ProxyJson(url=url), lambda: lines)
        sys.stdout.flush()
        gc.freeze()
        while True:
            threading.Event().wait(60)


@command("wrap")
@click.option("--upstream", default="", metavar="URL", help="Default: the one that the command would have used.")
@_manage
@flags.engine
@click.argument("arguments", nargs=-1, required=True, metavar="-- COMMAND...", type=click.UNPROCESSED)
def wrap(invocation: Invocation, upstream: str, manage: bool, arguments: tuple[str, ...], **chosen: object) -> None:
    """Run claude, codex, pi, opencode or any program through the proxy.

    For example: lcm-tui wrap --manage -- claude
    """
    from lcm_tui.proxy.directory import Options
    from lcm_tui.proxy.recipes import Run, exit_as, point_at_proxy, run_child
    from lcm_tui.proxy.server import Proxy

    path, settings = _store_path(invocation), _settings(invocation, chosen)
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
        name, doing = Path(arguments[0]).name, "managing" if manage else "recording"
        with Proxy(path, Options(manage, settings, str(Path.cwd()), list_session, name), warn) as server:
            run = Run(list(arguments), dict(os.environ), Path.cwd(), Path.home(), Path(scratch), server.mount, upstream)
            run.recall = recall if manage else []
            point_at_proxy(run)
            _say(f"{doing} {name}; to watch, run `{_app(invocation)}` in another terminal.")
            gc.freeze()
            status = run_child(run.arguments, run.environment)
    if sys.stderr.isatty():  # The agent's screen will have covered them.
        for message in warnings:
            _say(message)
        if sessions:
            _say(f"{counted(server.desk.calls, 'call')}; to look back, run `{_app(invocation)} open {sessions[0]}`.")
    if not server.desk.calls and not status:
        _say(f"{name} made no model call through the proxy, so nothing was recorded.")
    exit_as(status)


wrap.allow_interspersed_args = False  # So that `--` may be left out.


def _settings(invocation: Invocation, chosen: dict[str, object]) -> SettingChanges:
    """Only a flag can make the proxy spend on a model."""
    return SettingChanges(summarizer=OFFLINE) | invocation.replay_settings(chosen)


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
