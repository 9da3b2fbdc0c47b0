"""The command line. Commands import what is heavy only when they run."""

import sys

from lcm_tui import __version__


def main() -> None:
    """What must be nearly as quick as Python's own start is answered here, before click is imported."""
    store, arguments = (sys.argv[2:3], sys.argv[3:]) if sys.argv[1:2] == ["--db"] else ([], sys.argv[1:])
    match arguments:
        case ["--version"]:
            print(f"lcm-tui, version {__version__}")
        case ["status", "--line"]:
            from lcm_tui.hooks.status_line import print_line

            print_line()
        case ["hook", client] if not client.startswith("-"):
            from lcm_tui.hooks.compaction import run

            run(client, *store)
        case _:
            from lcm_tui.cli.program import program

            program(prog_name="lcm-tui")
