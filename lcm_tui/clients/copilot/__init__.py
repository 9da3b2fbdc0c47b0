"""GitHub's Copilot CLI."""

from pathlib import Path

from lcm_tui.clients.client import Client, Home, Injections, folder_from


def _homes() -> list[Home]:
    folder = folder_from("COPILOT_HOME", Path.home() / ".copilot") / "session-state"
    return [Home(folder, 1, r"(events|[0-9a-f-]{36})\.jsonl")]


CLIENT = Client(
    "copilot-cli", "Copilot CLI", __name__, _homes, Injections(tags=("current_datetime|system_notification",))
)
