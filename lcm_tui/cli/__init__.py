"""The command line. Commands import what is heavy only when they run."""

import sys

from lcm_tui import __version__


def main() -> None:
    """What must be nearly as quick as Python's own start is answered here, before click is imported."""
    if sys.argv[1:] == ["--version"]:
        print(f"lcm-tui, version {__version__}")
        return
    from lcm_tui.cli.program import program

    program(prog_name="lcm-tui")
