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

from lcm_tui import __version__
from lcm_tui.cli import flags
from lcm_tui.cli.invocation import Invocation
from lcm_tui.core.errors import NO_MEMORY, LcmError
from lcm_tui.core.strings import displayable, one_line

_ALLOCATIONS_PER_COLLECTION = 20_000
"""Reading a session makes many objects and few cycles, so collecting every 700, the default, is wasted time."""
COMMANDS = {
    # A section of the help: each command with its module. The first has those that most people need.
    "Start here": {
        "report": "report",
        "why": "why",
        "corrections": "why",
        "open": "app",
        "install": "install",
        "demo": "app",
    },
    "Look at a session": {
        **dict.fromkeys(["sessions", "messages", "dag", "expand", "prompt", "calls", "events"], "viewing"),
        "grep": "grep",
    },
    "Find the cause": {
        "rerun": "why",
        **dict.fromkeys(["trace", "audit", "compare"], "losses"),
        "replay": "app",
    },
    "Help your agent remember": dict.fromkeys(["status", "note", "uninstall", "hook"], "install"),
    "Change a prompt": dict.fromkeys(["compact", "undo", "pin", "unpin", "drop", "words", "break", "fork"], "steering"),
    "Run an agent on the engine": {
        **dict.fromkeys(["wrap", "proxy", "serve", "mcp"], "serve"),
        **dict.fromkeys(["chat", "run"], "chat"),
    },
    "Keep the store": dict.fromkeys(["import", "export", "verify", "forget"], "storage"),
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
        (title, leading), *others = COMMANDS.items()
        with formatter.section(title):
            formatter.write_dl([(name, self.commands[name].get_short_help_str(90)) for name in leading])
        with formatter.section("The other commands; `lcm-tui COMMAND -h` explains each"):
            formatter.write_dl([(title, ", ".join(names)) for title, names in others])

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_commands(ctx, formatter)
        click.Command.format_options(self, ctx, formatter)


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


def _print_completion(context: click.Context, _: click.Parameter, shell: str | None) -> None:
    if shell and not context.resilient_parsing:
        from click.shell_completion import shell_complete

        context.exit(shell_complete(context.command, {}, "lcm-tui", "_LCM_TUI_COMPLETE", f"{shell}_source"))


@click.group(
    "lcm-tui",
    cls=_Program,
    commands=_Commands({name: module for section in COMMANDS.values() for name, module in section.items()}),
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__)
@click.option(
    "--completion",
    type=click.Choice(["bash", "zsh", "fish"]),
    metavar="SHELL",
    expose_value=False,
    callback=_print_completion,
    help="Print the script that completes commands in bash, zsh or fish.",
)
@flags.everywhere
def program(invocation: Invocation) -> None:
    """Find out why your coding agent did that, what it cost, and give it a memory that lasts.

    With no command, it opens the app. A SESSION is a log file, the start of an id, or `last` for the newest session in
    this project.
    """
    if click.get_current_context().invoked_subcommand is None:
        from lcm_tui.cli.commands.app import pick

        pick(invocation)
