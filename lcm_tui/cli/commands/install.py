"""`note`, `install`, `uninstall` and `hook`: giving another agent back what its compaction lost."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lcm_tui.cli import flags, output
from lcm_tui.cli.flags import command
from lcm_tui.cli.invocation import Invocation
from lcm_tui.cli.output import Line
from lcm_tui.core.errors import BadInput, Interrupted
from lcm_tui.present.shapes import ChangedFileJson, InstalledJson

if TYPE_CHECKING:
    from lcm_tui.hooks.settings_file import Change

_agent = click.argument("agent", type=click.Choice(["claude-code", "codex"]))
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
    """Print what you said that the agent's compactions have lost.

    After your words come your pins and added rules, and the files that it had changed.
    """
    from lcm_tui.analysis.note import note_of
    from lcm_tui.hooks import faults
    from lcm_tui.present import words as presented

    ledger = invocation.source(source)
    found = note_of(ledger, max_chars, everything=everything)
    invocation.report(presented.as_json(found), lambda: [[found.text]] if found.text else [])
    if not invocation.json:
        output.note((presented.about(found), "dim"))
        output.warn(*(fault.text for fault in faults.of_session(ledger)))


@command("install")
@_setting_up
def install(invocation: Invocation, agent: str, project: bool, yes: bool) -> None:
    """Make an agent get your words back after each compaction.

    It adds a hook and the MCP server to the agent's settings, and shows the change first.
    """
    from lcm_tui.hooks import agents

    folder = Path.cwd() if project else None
    chosen = invocation.named_store
    changes = agents.installing(agent, folder, Path(chosen).expanduser().absolute() if chosen else None)
    steps = agents.still_to_do(agent, folder)
    _carry_out(invocation, changes, yes, ("Installed.", "It is installed already."), steps)


@command("uninstall")
@_setting_up
def uninstall(invocation: Invocation, agent: str, project: bool, yes: bool) -> None:
    """Take out what `install` added, and nothing else."""
    from lcm_tui.hooks import agents

    other = "without" if project else "in a project with"
    absent = f"It is not installed here. If it was installed {other} --project, uninstall it in the same way."
    _carry_out(invocation, agents.uninstalling(agent, Path.cwd() if project else None), yes, ("Removed.", absent), [])


@command("hook")
@_agent
def hook(invocation: Invocation, agent: str) -> None:
    """What an agent runs after a compaction; `install` sets it up."""
    from lcm_tui.hooks.compaction import run

    run(agent, invocation.store_path)


def _carry_out(
    invocation: Invocation, changes: Sequence["Change"], yes: bool, endings: tuple[str, str], steps: Sequence[str]
) -> None:
    diffs = {change.path: diff for change in changes if (diff := change.diff())}
    if not invocation.json:
        output.print_lines(_shown(diffs))
    if diffs and not yes:
        if invocation.json or not sys.stdin.isatty():
            raise BadInput("Nothing was changed. Add --yes to make this change without being asked.")
        if not click.confirm("Make this change?", err=True):
            raise Interrupted("Nothing was changed.")
    for change in changes:
        change.apply()
    files = [ChangedFileJson(path=str(path), diff="\n".join(diff)) for path, diff in diffs.items()]
    invocation.report(
        InstalledJson(changed=bool(diffs), files=files, next=list(steps)),
        lambda: [[(endings[not diffs], "bold")], *([step] for step in steps)],
    )


def _shown(diffs: dict[Path, list[str]]) -> Iterator[Line]:
    for path, diff in diffs.items():
        yield [(str(path), "bold"), ("" if path.exists() else " (new)", "dim")]
        for index, line in enumerate(diff):
            if not line.startswith("@@"):
                yield [(line, _DIFF_STYLES.get(line[0], "dim"))]
            elif index:
                yield [(" …", "dim")]
        yield []
