"""Google's Gemini CLI."""

from pathlib import Path

from lcm_tui.clients.client import Client, Home, Wording, folder_from


def _homes() -> list[Home]:
    projects = (folder_from("GEMINI_CLI_HOME", Path.home()) / ".gemini" / "tmp").glob("*")
    return [Home(project / "chats", 0, r"session-.*\.jsonl?") for project in projects]


CLIENT = Client("gemini-cli", "Gemini CLI", __name__, _homes, Wording(tags=("session_context|hook_context",)))
