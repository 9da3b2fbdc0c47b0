"""The pi coding agent, and its fork oh-my-pi."""

from pathlib import Path

from lcm_tui.clients.client import Client, Home, Section, Wording, folder_from

_WORDING = Wording(
    tags=("skill",),
    notices=(
        r"The conversation history before this point was compacted|The following is a summary of a branch",
        r"Ran `[^\n]*`\n(?:```|\(no output\))",
    ),
    sections=(
        Section("memory_file", r'<project_instructions path="([^"\n]+)">', "(?<=</project_instructions>)"),
        Section(
            "memory_file", r"## (/[^\n]*\.md)\n", r"\nThe following skills provide|\nCurrent date|\n## Silent Replies"
        ),
        Section("skill", "<available_skills>", "</available_skills>", r"^ *<skill>\s*<(?:name|id)>([^<]+)"),
    ),
)


def _homes() -> list[Home]:
    usual = folder_from("PI_CODING_AGENT_DIR", Path.home() / ".pi" / "agent") / "sessions"
    folders = [usual, folder_from("PI_CODING_AGENT_SESSION_DIR", usual), Path.home() / ".omp" / "agent" / "sessions"]
    return [Home(folder, 1) for folder in dict.fromkeys(folders)]


CLIENT = Client("pi", "pi", __name__, _homes, _WORDING)
