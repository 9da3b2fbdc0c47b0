"""Runs `lcm-tui` and its HTTP server, in this process or in another."""

import asyncio
import json
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

from click.testing import CliRunner

from lcm_tui.cli.program import program

DOCS = Path(__file__).parents[2] / "docs"
PROGRAM = [sys.executable, "-m", "lcm_tui"]
TOKEN = "test-token"


class Cli:
    def __init__(self, store):
        self.db = str(store.path)

    def __call__(self, *arguments, **options):
        return CliRunner().invoke(program, ["--db", self.db, *map(str, arguments)], catch_exceptions=False, **options)

    def text(self, *arguments):
        result = self(*arguments)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    def json(self, *arguments):
        text = self.text(*arguments, "--json")
        assert text.isascii()
        return json.loads(text)

    def failure(self, *arguments):
        """The one line of a command that fails and prints no result."""
        result = self(*arguments)
        assert (result.exit_code, result.stdout) == (1, "")
        [line] = result.stderr.splitlines()
        assert "Unexpected" not in line
        return line


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


@contextmanager
def serving(store, **defaults):
    """The real server on a free loopback port, and a client that has its token."""
    import httpx2

    from lcm_tui.server import web

    with web.listen(0) as listener:
        loop, url = asyncio.new_event_loop(), f"http://{web.HOST}:{listener.getsockname()[1]}"
        server = loop.create_task(web.serve(web.create_app(store, TOKEN, defaults), listener))
        thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([server])], daemon=True)
        thread.start()
        try:
            headers = {"Authorization": f"Bearer {TOKEN}"}
            with httpx2.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as client:
                yield client
        finally:
            loop.call_soon_threadsafe(server.cancel)
            thread.join()
            loop.close()


@contextmanager
def started(*command):
    """A process that is killed when the block ends."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def driven_elsewhere(store, session_id):
    """Another process holds the session, until it is killed as by `kill -9`."""
    script = "import sys, lcm_tui; s = lcm_tui.Store(sys.argv[1]).resume(sys.argv[2]); s.request(); print(); input()"
    with started(sys.executable, "-u", "-c", script, str(store.path), session_id) as process:
        assert process.stdout.readline() == "\n"
        yield
