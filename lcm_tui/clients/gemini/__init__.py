"""Google's Gemini CLI."""

from pathlib import Path

from lcm_tui.clients.client import Client, Home, Injections, folder_from


def _homes() -> list[Home]:
    return [Home(folder_from("GEMINI_CLI_HOME", Path.home()) / ".gemini" / "tmp", 2, r"session-.*\.jsonl?")]


CLIENT = Client(
    "gemini-cli", "Gemini CLI", __name__, _homes, Injections(tags=("session_context|hook_context",)), "GEMINI.md"
)
