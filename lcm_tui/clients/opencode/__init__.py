"""OpenCode, in versions 1 and 2."""

from pathlib import Path

from lcm_tui.clients.client import Client, Home, Injections, PromptSection, Wrapper, folder_from

_WORDING = Injections(
    tags=("conversation-checkpoint",),
    notices=(
        r"Called the \w+ tool with the following input:|Continue if you have next steps",
        r"The following shell command was executed by the user:",
    ),
    refusals=(Wrapper(r"The user rejected permission.{0,400}?with the following feedback: "),),
    sections=(
        PromptSection(
            "memory_file",
            r"Instructions from: ([^\n]+)",
            r"\n<env>|\nHere is some useful|\nToday's date|\nSkills provide",
        ),
    ),
)


def settings_folder() -> Path:
    return folder_from("XDG_CONFIG_HOME", Path.home() / ".config") / "opencode"


def _homes() -> list[Home]:
    folder = folder_from("XDG_DATA_HOME", Path.home() / ".local" / "share") / "opencode"
    return [Home(folder, 0, r"opencode(-[\w.-]+)?\.db")]


CLIENT = Client("opencode", "OpenCode", __name__, _homes, _WORDING)
