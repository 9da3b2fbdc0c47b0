"""Flags that several commands share."""

import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from lcm_tui.cli.invocation import Invocation
from lcm_tui.core.errors import BadInput
from lcm_tui.core.settings import PROVIDERS

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

F = TypeVar("F", bound=Callable[..., object])


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _remember(context: click.Context, parameter: click.Parameter, value: object) -> None:
    if value == "":
        # Most likely an unset shell variable, and the default store is not what was meant.
        raise click.BadParameter("it is empty.")
    if value:
        setattr(context.ensure_object(Invocation), parameter.name or "", value)


_remembered = partial(click.option, expose_value=False, callback=_remember)


everywhere = together(
    _remembered("--db", metavar="PATH", help="The store. Default: LCM_DB, else one in your data folder."),
    _remembered("--json", is_flag=True, help="Print one JSON value, and open no screen."),
    click.make_pass_decorator(Invocation, ensure=True),
)


class _SessionName(click.types.StringParamType):
    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> "list[CompletionItem]":
        """Files, unless a session's name begins that way."""
        from click.shell_completion import CompletionItem

        names = ctx.ensure_object(Invocation).session_names() if incomplete else {}
        found = [CompletionItem(name, help=about) for name, about in names.items() if name.startswith(incomplete)]
        return found or [CompletionItem(incomplete, type="file")]


SESSION = _SessionName()
"""The type of every argument that names a session."""


def _step_or_message(text: str) -> int | str:
    if not re.fullmatch(r"#[0-9]{1,18}|-?[0-9]+", text):
        raise ValueError(f"{text[:40]!r} is neither a message, such as '#12', nor a step's number.")
    return text if text.startswith("#") else int(text)


_READING = (
    "audit", "calls", "compare", "dag", "events", "expand", "export", "grep", "messages", "note", "prompt", "trace",
    "why",
)  # fmt: skip
"""They import a file only to answer a question, which is no reason to start a store."""


class _Command(click.Command):
    def invoke(self, ctx: click.Context) -> object:
        """No command needs to know of `last` or of `--at '#12'`: it gets a session and a step."""
        invocation, given = ctx.ensure_object(Invocation), ctx.params
        invocation.only_reads = self.name in _READING
        if self.name == "open" and invocation.has_screen:
            invocation.need_store()  # What is done in the app must be kept, so no empty one can stand in.
        names = [each.name for each in self.params if each.type is SESSION and each.name and given[each.name]]
        for name in names:
            is_many = isinstance(given[name], tuple)
            given[name] = tuple(map(invocation.meant, given[name])) if is_many else invocation.meant(given[name])
        if isinstance(at := given.get("at"), str):
            given["at"] = invocation.source(given[names[0]]).entry(int(at[1:])).step
        return super().invoke(ctx)


def command(name: str) -> Callable[[Callable[..., None]], click.Command]:
    """A command that takes `--db` and `--json`, and gets the Invocation as its first argument."""

    def make(function: Callable[..., None]) -> click.Command:
        made = click.command(name, _Command)(everywhere(function))
        made.params.sort(key=lambda parameter: parameter.name in ("db", "json"))
        return made

    return make


session = click.argument("session", type=SESSION)
source = click.argument("source", type=SESSION, metavar="SESSION")
sources = click.argument("names", type=SESSION, nargs=-1, metavar="[SESSION|FOLDER]…")
at = click.option(
    "--at", type=_step_or_message, metavar="'#N'|STEP", help="Just after this message or step. Default: the latest."
)
window = click.option("--window", type=int, metavar="N", help="The context window, in tokens.")
summarizer = click.option("--summarizer", metavar="X", help="offline, a model id, or PROVIDER:MODEL.")
tuning = together(
    click.option(
        "--threshold", type=float, metavar="SHARE", help="How full the prompt gets before compaction, 0.2 to 1."
    ),
    click.option("--words/--no-words", default=None, help="Keep what you typed in the prompt, word for word (lcm)."),
    click.option("--names/--no-names", default=None, help="Keep an index of exact names in the prompt (lcm)."),
    click.option("--hybrid/--no-hybrid", default=None, help="Rank by meaning as well as by words (retrieve)."),
    click.option(
        "--archive-after", type=click.IntRange(0), metavar="TURNS", help="Summarize turns older than this (retrieve)."
    ),
)
engine = together(
    window,
    click.option("--strategy", metavar="S", help="lcm, flat, mask, verbatim, retrieve or truncate."),
    click.option(
        "--provider", type=click.Choice(PROVIDERS), metavar="P", help="How models are called: anthropic or openai."
    ),
    summarizer,
    tuning,
)
agent = together(
    click.option(
        "--session",
        type=SESSION,
        metavar="SESSION",
        help="Carry on in this session; a transcript or a replay is forked.",
    ),
    click.option("--model", metavar="M", help="The model's id."),
    engine,
    click.option("--system", type=Path, metavar="FILE", help="Take the system prompt from this file."),
    click.option(
        "--max-tokens-spent", type=click.IntRange(1), metavar="N", help="Stop after spending this many tokens."
    ),
    click.option(
        "--max-turns", type=click.IntRange(1), metavar="N", help="Stop after this many model calls in a turn."
    ),
    click.option("--yes", is_flag=True, default=None, help="Approve every tool without asking."),
    click.option("--plan", is_flag=True, default=None, help="Start in plan mode, which is read-only."),
)


def confirm_sending(yes: bool) -> None:
    if not (yes or (sys.stdin.isatty() and click.confirm("Send it?", err=True))):
        raise BadInput("Nothing was sent; --yes sends without asking.")
