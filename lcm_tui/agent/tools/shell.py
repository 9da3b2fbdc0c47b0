"""Runs a command with the person's own rights. Approval is the only guard: this is not a sandbox."""

import asyncio
import codecs
import os
import re
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress

from lcm_tui.agent import events
from lcm_tui.agent.tools.base import STRING, Arguments, Tool, ToolContext, ToolError
from lcm_tui.llm.credentials import environment_without_credentials, redact

DEFAULT_SECONDS = 120
MOST_SECONDS = 600
KEPT_BYTES = 1_000_000
"""Of each end of the output."""
_DRAIN_SECONDS = 1
_LONGEST_KEY = 400
_WORD = re.compile(r"[\w-]*", re.ASCII)


class _Output(asyncio.SubprocessProtocol):
    """Tells the shell's exit from the end of its output, which a background job can hold open."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self.exited = asyncio.Event()
        self.drained = asyncio.Event()
        self._data = bytearray()
        self._left_out = 0
        self._show = show
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unshown = ""

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if len(self._data) < KEPT_BYTES:
            self._stream(data)
        self._data += data
        if (excess := len(self._data) - 2 * KEPT_BYTES) > 0:
            del self._data[KEPT_BYTES : KEPT_BYTES + excess]
            self._left_out += excess

    def _stream(self, data: bytes) -> None:
        """An unfinished word waits for the next piece, since it may be the start of a key."""
        text = redact(self._unshown + self._decoder.decode(data))
        end = len(text) - len(_WORD.findall(text[: -_LONGEST_KEY - 1 : -1])[0])
        shown, self._unshown = text[:end], text[end:]
        if len(self._data) + len(data) >= KEPT_BYTES:
            shown += "\n[… the rest is shown when the command ends …]\n"
        if shown:
            self._show(shown)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self.drained.set()

    def process_exited(self) -> None:
        self.exited.set()

    @property
    def text(self) -> str:
        gap = f"\n[… {self._left_out:,} bytes left out …]\n".encode() if self._left_out else b""
        return (self._data[:KEPT_BYTES] + gap + self._data[KEPT_BYTES:]).decode(errors="replace")


async def _bash(context: ToolContext, arguments: Arguments) -> str:
    command, seconds = arguments["command"], min(arguments.get("timeout") or DEFAULT_SECONDS, MOST_SECONDS)
    await context.approve("Run a command", command, "command")
    spawn = asyncio.get_running_loop().subprocess_exec(
        lambda: _Output(lambda text: context.agent.emit(events.ToolOutput(context.session.id, context.call_id, text))),
        *("bash", "-c", command),
        cwd=context.folder,
        env=environment_without_credentials(),
        stdin=subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    # Cancelling the spawn itself would kill the shell alone, and leave what it had already started.
    spawning = asyncio.create_task(spawn)
    try:
        process, output = await asyncio.shield(spawning)
        finished = await _happens(output.exited, seconds)
    finally:
        process, output = await spawning
        _kill(process)
        await _happens(output.exited, _DRAIN_SECONDS)
        await _happens(output.drained, _DRAIN_SECONDS)
        process.close()
        context.so_far = output.text
    if not finished:
        raise ToolError(f"[Killed at the time limit of {seconds:g} s]\n{output.text}")
    if status := process.get_returncode():
        raise ToolError(f"[Exit status {status}]\n{output.text}")
    return output.text or "(no output)"


def _kill(process: asyncio.SubprocessTransport) -> None:
    with suppress(ProcessLookupError, PermissionError):
        if hasattr(os, "killpg"):
            os.killpg(process.get_pid(), signal.SIGKILL)
        else:  # Windows has no process groups, so what the shell started may live on.
            process.kill()


async def _happens(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


SHELL_TOOLS = [
    Tool(
        "bash",
        "Run a command in a new shell. Background jobs end with it. `timeout` is in seconds.",
        {"command": STRING, "timeout": {"type": "number", "minimum": 0}},
        ("command",),
        _bash,
        writes=True,
    )
]
