"""`serve` and `mcp`: the engine for other programs."""

import gc
import os
import secrets
import sys
from contextlib import suppress
from pathlib import Path

import click

from lcm_tui.cli import flags, output
from lcm_tui.cli.flags import command
from lcm_tui.cli.invocation import Invocation
from lcm_tui.present.shapes import ServerJson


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
        sessions: mcp.Reach = mcp.Listed(lambda: invocation.store, listed_in)
    elif source is None:
        sessions = mcp.Project(lambda: invocation.store, Path.cwd())
    elif invocation.is_file(source):
        # An agent starts its servers before it writes its log.
        is_awaited = source.endswith(".jsonl") and not os.path.exists(source)
        sessions = mcp.OneFile(invocation.store, Path(source), None if is_awaited else invocation.source(source).id)
    else:
        sessions = mcp.OneSession(invocation.source(source))
    with suppress(KeyboardInterrupt):
        mcp.serve(sessions, sys.stdin.buffer, sys.stdout.buffer)
