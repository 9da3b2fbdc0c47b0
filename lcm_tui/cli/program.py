"""The `lcm-tui` command: its subcommands, and how every failure ends."""

import errno
import gc
import io
import os
import sys
from collections import UserDict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

import click

from lcm_tui.cli import flags
from lcm_tui.cli.invocation import Invocation
from lcm_tui.core.errors import NO_MEMORY, LcmError
from lcm_tui.core.strings import displayable, one_line

_ALLOCATIONS_PER_COLLECTION = 20_000
"""Reading a session makes many objects and few cycles, so collecting every 700, the default, is wasted time."""
_SECTIONS = {
    "In the app": ["demo", "chat", "open", "replay"],
    "Look at a session": ["sessions", "messages", "dag", "prompt", "calls", "events", "expand", "grep"],
    "Find what was lost": ["report", "audit", "trace", "compare"],
    "Give it back": ["note", "install", "uninstall", "hook"],
    "Steer": ["run", "compact", "undo", "pin", "unpin", "words", "break", "fork"],
    "Keep the store": ["import", "export", "verify", "forget"],
    "Run your own agent on it": ["wrap", "proxy"],
    "Serve other programs": ["serve", "mcp"],
}
_MODULES = {
    "app": "open replay demo",
    "chat": "chat run",
    "install": "note install uninstall hook",
    "losses": "audit trace compare",
    "proxy": "proxy wrap",
    "serve": "serve mcp",
    "steering": "compact undo pin unpin fork words break",
    "storage": "import export verify forget",
    "viewing": "sessions messages expand dag prompt calls events",
}
"""A command that is not here has a module of its own name."""
_HOMES = {name: name for names in _SECTIONS.values() for name in names} | {
    name: module for module, names in _MODULES.items() for name in names.split()
}


class _Commands(UserDict[str, Any]):
    """Made from each command's module name. Only the one that runs is imported, since an agent waits for `hook`."""

    def __getitem__(self, name: str) -> click.Command:
        members = vars(import_module(f"lcm_tui.cli.commands.{self.data[name]}")).values()
        return next(member for member in members if isinstance(member, click.Command) and member.name == name)


class _Program(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _failing_in_one_line():  # --help and --version print from here.
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        if sys.stdout is None:
            raise click.ClickException("Standard output is closed, so there is nowhere to print the result.")
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
        ctx.call_on_close(ctx.ensure_object(Invocation).close)
        with _failing_in_one_line():
            super().invoke(ctx)
            sys.stdout.flush()

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:9}", self.commands[name].get_short_help_str(70)) for name in names])


@contextmanager
def _failing_in_one_line() -> Iterator[None]:
    try:
        yield
    except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
        raise
    except (Exception, KeyboardInterrupt) as error:
        if os.environ.get("LCM_DEBUG"):
            raise
        _drop_unwritable_output()
        raise click.ClickException(displayable(one_line(_explained(error), 1000))) from error


def _drop_unwritable_output() -> None:
    """Or else Python tries it again on exit, and fails in its own words."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            sys.stdout.close()


def _explained(error: BaseException) -> str:
    if isinstance(error, LcmError):
        return str(error)
    if isinstance(error, KeyboardInterrupt | click.Abort):
        return "Stopped; what was already stored is kept."
    if isinstance(error, MemoryError):
        return NO_MEMORY
    if isinstance(error, OSError):
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return (
                f"The disk is full, so {error.filename or 'the output'} is incomplete; free some space and try again."
            )
        if error.filename:
            return f"Cannot use {error.filename}: {error.strerror}; check the path and its permissions."
        return f"Cannot read or write: {error.strerror or error}."
    return f"Unexpected {type(error).__name__}: {error}. Run `lcm-tui verify`, or set LCM_DEBUG=1 for the details."


@click.group(
    "lcm-tui",
    cls=_Program,
    commands=_Commands(_HOMES),
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="lcm-tui", prog_name="lcm-tui")
@flags.everywhere
def main(invocation: Invocation) -> None:
    """A debugger for an LLM agent's memory. With no command, it opens the app.

    SESSION and ID take any unique prefix. New here? Try `lcm-tui demo`.
    """
    if click.get_current_context().invoked_subcommand is None:
        from lcm_tui.cli.commands.app import pick

        pick(invocation)
