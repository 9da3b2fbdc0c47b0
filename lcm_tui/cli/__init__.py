"""The command line. Commands import what is heavy only when they run."""

from lcm_tui.cli.program import main

__all__ = ["main"]
