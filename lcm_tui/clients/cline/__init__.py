"""Cline, and its forks Roo Code and Kilo Code."""

from pathlib import Path

from lcm_tui.clients.client import Client, Home, Injections, folder_from


def _homes() -> list[Home]:
    data = folder_from("CLINE_DATA_DIR", folder_from("CLINE_DIR", Path.home() / ".cline") / "data")
    return [Home(data / "sessions", 1, r".*\.messages\.json")]


CLIENT = Client("cline", "Cline", __name__, _homes, Injections(trailing_tags=("environment_details", "mode_notice")))
