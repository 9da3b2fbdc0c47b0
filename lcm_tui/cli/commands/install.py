"""`install`, `uninstall`, `status`, `note` and `hook`: a memory that lasts, inside another agent."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lcm_tui.cli import flags, output
from lcm_tui.cli.flags import command
from lcm_tui.cli.invocation import Invocation
from lcm_tui.cli.output import Line
from lcm_tui.clients import CLIENTS, parts
from lcm_tui.clients.installing import INSTALL, Setup, program
from lcm_tui.core.errors import BadInput, Interrupted

if TYPE_CHECKING:
    from lcm_tui.hooks.installation import FileChange, InstallPlan
    from lcm_tui.hooks.status import ClientStatus

_agent = click.argument("agent", type=click.Choice([client.name for client in CLIENTS if client.has(INSTALL)]))
_setting_up = flags.together(
    _agent,
    click.option("--project", is_flag=True, help="In the current folder's settings, not your own."),
    click.option("--yes", is_flag=True, help="Do not ask first."),
)
_DIFF_STYLES = {"+": "green", "-": "red"}


@command("note")
@flags.source
@click.option("--max-chars", type=click.IntRange(1), default=10_000, metavar="N", help="Default: 10,000.")
@click.option("--all", "everything", is_flag=True, help="Also the words still in its prompt, to start a new session.")
def note(invocation: Invocation, source: str, max_chars: int, everything: bool) -> None:
    """Print the working state, and what you said that the agent's compactions have lost.

    JSON: `{text, state, messages, pins, rules, files, left_out}`
    """
    from lcm_tui.analysis.note import note_of
    from lcm_tui.hooks import receipts
    from lcm_tui.present import words as presented

    ledger = invocation.source(source)
    found = note_of(ledger, max_chars, everything=everything)
    invocation.report(presented.as_json(found), lambda: [[found.text]] if found.text else [])
    if not invocation.json:
        output.note((presented.about(found), "dim"))
        output.warn(*(fault.text for fault in receipts.of_session(ledger)))


@command("install")
@_setting_up
def install(invocation: Invocation, agent: str, project: bool, yes: bool) -> None:
    """Give your agent a memory that lasts through compaction.

    It shows the change to the agent's settings first. Run it again after an upgrade.

    JSON: `{changed, files, next}`
    """
    from lcm_tui.hooks.installation import installing

    setup = _setup(invocation, agent, project)
    steps = [*setup.obstacles, *setup.advice]
    steps += ["These files name a path on this machine, so do not commit them."] * project
    steps += ["uvx may delete this copy of lcm-tui; keep one with `uv tool install`."] * ("archive-v0" in sys.prefix)
    steps.append("After a compaction, `lcm-tui status` shows what was added.")
    _carry_out(invocation, setup, lambda: installing(setup), yes, ("Installed.", "It is installed already."), steps)


@command("uninstall")
@_setting_up
def uninstall(invocation: Invocation, agent: str, project: bool, yes: bool) -> None:
    """Take out what `install` added, and nothing else.

    JSON: `{changed, files, next}`
    """
    from lcm_tui.hooks.installation import uninstalling

    setup, other = _setup(invocation, agent, project), "without" if project else "in a project with"
    absent = f"It is not installed here. If it was installed {other} --project, uninstall it in the same way."
    _carry_out(invocation, setup, lambda: uninstalling(setup), yes, ("Removed.", absent), [])


@command("status")
@click.option("--line", is_flag=True, help="For Claude Code's status line: the prompt's size and the cache's expiry.")
def status(invocation: Invocation, line: bool) -> None:
    """Say where lcm-tui is installed, and what it did at the last compactions.

    JSON: `{clients: [{client, installed, working, problems, compactions: [{session, time, added, chars, error}]}]}`
    """
    from lcm_tui.hooks.status import statuses
    from lcm_tui.hooks.status_line import print_line

    if line:
        print_line()
        return
    found = statuses(invocation.store_path, Path.cwd())
    advice = "" if any(each.places for each in found) else "`lcm-tui install AGENT` gives it a memory that lasts."
    clients = [_status_json(each) for each in found]
    invocation.report({"clients": clients}, lambda: (line for each in found for line in _status_lines(each)), advice)


@command("hook")
@_agent
def hook(invocation: Invocation, agent: str) -> None:
    """What an agent runs at a compaction; `install` sets it up."""
    from lcm_tui.hooks.compaction import run

    run(agent, invocation.named_store)


def _setup(invocation: Invocation, agent: str, project: bool) -> Setup:
    [install] = [part for client, part in parts(INSTALL).items() if client.name == agent]
    store = Path(invocation.named_store).expanduser().absolute() if invocation.named_store else None
    return install.setup(Path.cwd() if project else None, program(store))


def _carry_out(
    invocation: Invocation,
    setup: Setup,
    planned: Callable[[], "InstallPlan"],
    yes: bool,
    endings: tuple[str, str],
    steps: Sequence[str],
) -> None:
    changes = planned().changes
    if not invocation.json:
        output.print_lines(line for change in changes for line in _change_lines(change, setup))
    if changes and not yes:
        if invocation.json or not sys.stdin.isatty():
            raise BadInput("Nothing was changed. Add --yes to make this change without being asked.")
        if not click.confirm("Make this change?", err=True):
            raise Interrupted("Nothing was changed.")
    planned().carry_out()  # Anew, since the agent may have saved its settings while the person was deciding.
    files = [{"path": str(change.path), "diff": "\n".join(change.diff())} for change in changes]
    invocation.report(
        {"changed": bool(changes), "files": files, "next": list(steps)},
        lambda: [[(endings[not changes], "bold")], *([step] for step in steps)],
    )


def _change_lines(change: "FileChange", setup: Setup) -> Iterator[Line]:
    fate = " (new)" if change.before is None else " (removed)" if change.after is None else ""
    yield [(str(change.path), "bold"), (fate, "dim")]
    if change.path not in (*setup.plugin, setup.record):
        for index, line in enumerate(change.diff()):
            if not line.startswith("@@"):
                yield [(line, _DIFF_STYLES.get(line[0], "dim"))]
            elif index:
                yield [(" …", "dim")]
        yield []


def _status_json(status: "ClientStatus") -> dict[str, object]:
    compactions = [
        {"session": r.session or None, "time": r.time, "added": r.added, "chars": r.chars, "error": r.error or None}
        for r in status.compactions
    ]
    return {
        "client": status.client.name,
        "installed": bool(status.places),
        "working": status.is_working,
        "problems": status.problems,
        "compactions": compactions,
    }


def _status_lines(status: "ClientStatus") -> Iterator[Line]:
    where = f"installed ({', '.join(status.places)})" if status.places else "not installed"
    verdict = ("working" if status.compactions else "no compaction yet", "green")
    if not status.is_working:
        verdict = ("needs a look", "red")
    title = (f"{status.client.title:<13}", "bold")
    yield [title, f"{where}, ", verdict] if status.places else [title, where]
    yield from ([(f"  {problem}", "red")] for problem in status.problems)
    for receipt in status.compactions:
        when = time.strftime("%b %d %H:%M", time.localtime(receipt.time))
        added = f"{receipt.added or 'an id for the summary'}: {receipt.chars:,} characters." if receipt.chars else ""
        outcome = added or ("" if receipt.error else "Nothing was lost, so nothing was added.")
        error = (" " * bool(added and receipt.error) + receipt.error, "red" * receipt.is_fault)
        yield [(f"  {when}  {receipt.session or '-'}  ", "dim"), outcome, error]
