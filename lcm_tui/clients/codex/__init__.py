"""OpenAI's Codex CLI."""

from pathlib import Path

from lcm_tui.clients.client import Client, Home, Injections, PromptSection, Wrapper, folder_from

_MEMORY = r"# AGENTS\.md instructions"
_UP_TO_PROJECT = r"(?s:(?!</INSTRUCTIONS>).)*?\n(?=--- project-doc ---)"
_MEMORY_END = "(?<=</INSTRUCTIONS>)"
_WORDING = Injections(
    tags=(
        r"skill|environment_context|startup_context|codex_(?:internal_context|delegation)|recommended_plugins",
        r"user_(?:instructions|action|shell_command|verification_notice)|turn_aborted|goal_context|heartbeat",
        r"(?:apps|skills|plugins|environments|model|developer)_instructions|hook_prompt|model_switch",
        r"(?:subagent|agent_message_board)_notification|context_window(?:_\w+)?|current_time_\w+",
        r"image_resize_notice|realtime_\w+|rollout_budget|external_\w+",
    ),
    notices=(
        r"</?image\b[^<>]*>\s*$|# AGENTS\.md instructions|Another language model started to solve",
        r"You are performing a CONTEXT CHECKPOINT",
        r"Warning: (?:apply_patch was requested|The maximum number of unified|Your account was flagged)",
    ),
    wrappers=(Wrapper(r"# (?:Context from my IDE setup|Files mentioned by the user).*## My request for Codex:"),),
    interruptions=("<turn_aborted>",),
    sections=(
        # The person's own file comes first, in the same text as the project's.
        PromptSection("memory_file", rf"{_MEMORY}(?=\n| for {_UP_TO_PROJECT})", _MEMORY_END, name="~/.codex/AGENTS.md"),
        PromptSection(
            "memory_file", rf"{_MEMORY} for ([^\n]+)(?:{_UP_TO_PROJECT}(?P<start>))?", _MEMORY_END, name=r"\1/AGENTS.md"
        ),
        PromptSection("tool", "<tools>", "\n</tools>", r"^- ([\w-]+):"),
        PromptSection("skill", "### Available skills", r"\n### |\n</", r"^- (\S+?): "),
    ),
)
_SHELLS = ("exec_command", "exec", "shell", "shell_command", "local_shell")


def _homes() -> list[Home]:
    root = folder_from("CODEX_HOME", Path.home() / ".codex")
    return [Home(root / name, 3) for name in ("sessions", "archived_sessions")]


CLIENT = Client("codex", "Codex", __name__, _homes, _WORDING, shells=_SHELLS)
