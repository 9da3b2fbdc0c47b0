"""Anthropic's Claude Code."""

from pathlib import Path

from lcm_tui.clients.client import Client, Home, Injections, PromptSection, Wrapper, folder_from

_END = r"\n</system-reminder>|\n# Environment\n|\nYou are powered by|\nToday's date is"
_LIST_END = rf"\n\n(?!- )|{_END}"
_SIDE_FILES = r"subagents|agent-(?:a[\w-]*-)?[0-9a-f]{6,}\.(?:jsonl|meta\.json)"
_WORDING = Injections(
    tags=(
        r"(?:local-)?command-(?:name|message|args|contents|stdout|stderr|caveat)",
        r"bash-(?:input|stdout|stderr|notification)|(?:task|agent)-notification|(?:teammate|cross-session)-message",
        r"(?:user-prompt-submit|session-start|post-tool-use)-hook|total_tokens|available-deferred-tools",
        r"fork-boilerplate",
    ),
    trailing_tags=(r"system-reminder|ide_\w+",),
    notices=(
        r"<(?:teammate-message|command-name|local-command-\w+|bash-(?:input|stdout))\b",
        r"<task-notification\b(?!.*</task-notification>)",
        r"\[Request interrupted|\[Image(?::| #\d+\]\s*$|\]\s*$)|Tool loaded\.\s*$",
        r"Caveat: The messages below were generated|Base directory for this skill:",
        r"This session is being continued from a previous|Continue from where you left off\.\s*$",
        r"(?:Stop|\w+:\w+) hook (?:feedback|additional context|success):|Operation stopped by hook:",
        r"Your tool call was malformed|CRITICAL: Respond with TEXT ONLY|\[SUGGESTION MODE:|\[SYSTEM NOTIFICATION",
        r"The user wants to clarify these questions|The user has indicated they have provided enough answers",
    ),
    # The line after a task's notification.
    wrappers=(Wrapper(r"(?:Read the output file to retrieve the \w+|Full transcript available at)\b[^\n]*"),),
    queued=(
        Wrapper(
            r"The user sent (?:a new message while you were working|the following message):\n",
            ("\n\nThis is how Claude Code surfaces", "\n\nIMPORTANT: After completing", "\n\nPlease address this"),
        ),
    ),
    refusals=(
        Wrapper(
            r"(?:The user doesn't want to|Permission for this tool use was denied).{0,400}?[Tt]he user said:\n",
            ("\n\nNote: The user's next message",),
        ),
    ),
    # A command that the client handles by itself starts with its name instead.
    commands=(
        Wrapper(
            r"<command-message>.{0,400}?<command-name>(.{0,200}?)</command-name>\s*<command-args>", ("</command-args>",)
        ),
    ),
    tasks=(Wrapper(r"Implement the following plan:\n\n(?:.*\n\nUser feedback on this plan: |.*)"),),
    interruptions=("[Request interrupted by user",),
    sections=(
        PromptSection(
            "memory_file",
            r"Contents of ((?:[/~]|\w:\\)[^\n]*?)(?: \((?:user|project|org|managed|shared)[^\n]*\))?:\n",
            rf"{_END}|\n# (?:currentDate|userEmail|gitStatus)\n|\n\s+IMPORTANT: this context may",
        ),
        PromptSection("skill", "The following skills are available", rf"(?<!:){_LIST_END}", r"^- (\S+?)(?::? |$)"),
        PromptSection("mcp_server", "# MCP Server Instructions", _END, r"^## ([\w:.-]+|claude\.ai .+)$"),
        PromptSection("tool", "The following deferred tools are now available", rf"{_END}|\n\n", r"^([\w.-]+)$"),
        PromptSection("tool", "Available agent types", _LIST_END, name="Agent"),
        PromptSection("hook", r"(\w+(?::\w+)?) hook (?:additional context|success|feedback):", _END),
    ),
)


def _homes() -> list[Home]:
    return [Home(folder_from("CLAUDE_CONFIG_DIR", Path.home() / ".claude") / "projects", 1)]


CLIENT = Client("claude-code", "Claude Code", __name__, _homes, _WORDING, "CLAUDE.md", _SIDE_FILES)
