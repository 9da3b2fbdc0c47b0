"""The pi coding agent, and its fork oh-my-pi."""

from pathlib import Path

from lcm_tui.clients.client import Client, Home, Injections, PromptSection, folder_from

_WORDING = Injections(
    tags=("skill",),
    notices=(
        r"The conversation history before this point was compacted|The following is a summary of a branch",
        r"Ran `[^\n]*`\n(?:```|\(no output\))",
    ),
    sections=(
        PromptSection("memory_file", r'<project_instructions path="([^"\n]+)">', "(?<=</project_instructions>)"),
        PromptSection(
            "memory_file", r"## (/[^\n]*\.md)\n", r"\nThe following skills provide|\nCurrent date|\n## Silent Replies"
        ),
        PromptSection("skill", "<available_skills>", "</available_skills>", r"^ *<skill>\s*<(?:name|id)>([^<]+)"),
    ),
)


def _homes() -> list[Home]:
    usual = folder_from("PI_CODING_AGENT_DIR", Path.home() / ".pi" / "agent") / "sessions"
    folders = [usual, folder_from("PI_CODING_AGENT_SESSION_DIR", usual), Path.home() / ".omp" / "agent" / "sessions"]
    return [Home(folder, 1) for folder in dict.fromkeys(folders)]


CLIENT = Client("pi", "pi", __name__, _homes, _WORDING)
