"""Tells what a person typed from what their client put around it, in a transcript or on the wire."""

import re
from collections.abc import Sequence

from lcm_tui.core.messages import Block, Message, result_blocks

_CLIENT_TAGS = (
    # Claude Code, its IDE extensions, and OpenCode
    r"system-reminder|(?:local-)?command-(?:name|message|args|contents|stdout|stderr|caveat)|ide_\w+",
    r"bash-(?:input|stdout|stderr|notification)|(?:task|agent)-notification|(?:teammate|cross-session)-message",
    r"(?:user-prompt-submit|session-start|post-tool-use)-hook|total_tokens|available-deferred-tools|fork-boilerplate",
    # Codex and pi
    r"skill|environment_context|startup_context|codex_(?:internal_context|delegation)|recommended_plugins|hook_prompt",
    r"user_(?:instructions|action|shell_command|verification_notice)|turn_aborted|goal_context|heartbeat|model_switch",
    r"(?:apps|skills|plugins|environments|model|developer)_instructions|(?:subagent|agent_message_board)_notification",
    r"context_window(?:_\w+)?|current_time_\w+|image_resize_notice|realtime_\w+|rollout_budget|external_\w+",
    # Gemini CLI and Copilot CLI
    r"session_context|hook_context|current_datetime|system_notification",
    # Ours, which a hook or the engine puts into a prompt
    r"lcm[_-][\w-]+",
)
_OPENS = re.compile(rf"\s*<({'|'.join(_CLIENT_TAGS)})(?:\s[^<>]{{0,2000}})?>")
_OPENS_A_LINE = re.compile(r"^<(system-reminder|ide_\w+|lcm[_-][\w-]+)(?:\s[^<>]{0,2000})?>", re.M)
_NOTICE = re.compile(
    r"""\s*(?:
    <(?:task-notification|teammate-message|command-name|local-command-\w+|bash-(?:input|stdout))\b
    | \[Request\ interrupted | \[Image(?::|\ \#\d+\]\s*$|\]\s*$) | </?image\b[^<>]*>\s*$ | Tool\ loaded\.\s*$
    | Caveat:\ The\ messages\ below\ were\ generated | Base\ directory\ for\ this\ skill:
    | This\ session\ is\ being\ continued\ from\ a\ previous | Continue\ from\ where\ you\ left\ off\.\s*$
    | (?:Stop|\w+:\w+)\ hook\ (?:feedback|additional\ context|success): | Your\ tool\ call\ was\ malformed
    | CRITICAL:\ Respond\ with\ TEXT\ ONLY | \[SUGGESTION\ MODE: | \[SYSTEM\ NOTIFICATION
    | \#\ AGENTS\.md\ instructions | Another\ language\ model\ started\ to\ solve
    | You\ are\ performing\ a\ CONTEXT\ CHECKPOINT
    | Warning:\ (?:apply_patch\ was\ requested|The\ maximum\ number\ of\ unified|Your\ account\ was\ flagged)
    | The\ conversation\ history\ before\ this\ point\ was\ compacted | The\ following\ is\ a\ summary\ of\ a\ branch
    | Ran\ `[^\n]*`\n(?:```|\(no\ output\)) | Called\ the\ \w+\ tool\ with\ the\ following\ input:
    | Continue\ if\ you\ have\ next\ steps
    )""",
    re.X,
)
# A command that the client handles by itself starts with its name instead.
_PROMPT_COMMAND = re.compile(
    r"\s*<command-message>.{0,400}?<command-name>(.{0,200}?)</command-name>\s*<command-args>", re.S
)
_QUEUED = re.compile(r"\s*The user sent (?:a new message while you were working|the following message):\n")
_AFTER_QUEUED = ("\n\nThis is how Claude Code surfaces", "\n\nIMPORTANT: After completing", "\n\nPlease address this")
_REFUSAL = re.compile(
    r"(?:The user doesn't want to|Permission for this tool use was denied|The user rejected permission)"
    r".{0,400}?(?:[Tt]he user said:\n|with the following feedback: )",
    re.S,
)
_AFTER_REFUSAL = ("\n\nNote: The user's next message",)
_IDE_CONTEXT = ("# Context from my IDE setup", "# Files mentioned by the user")
_IDE_REQUEST = "## My request for Codex:"
_ENVELOPE = re.compile(r"\s*[A-Z][\w ]{0,40} \(untrusted[\w ,]{0,40}\):\n```json\n.*?\n```\s*", re.S)
"""What OpenClaw puts before a message from a chat channel."""


def authored(content: list[Block], typed: str | None = None) -> Message:
    """A message in the user's role, with its origin and the person's words. Give `typed` if a log names them."""
    typed = typed_in(content) if typed is None else typed
    kinds = {block["type"] for block in content}
    if "tool_result" in kinds:
        is_beside = bool(typed) and "text" in kinds and bool(typed_in([b for b in content if b["type"] == "text"]))
        message = Message("user", content, "human" if is_beside else "tool")
    else:
        message = Message("user", content, "human" if typed or kinds & {"image", "document"} else "injected")
    return message if message.typed == typed else Message("user", content, message.origin, typed)


def typed_in(content: Sequence[Block]) -> str:
    """The person's words in a message of the user's role. What a tool printed is never among them."""
    pieces = []
    for block in content:
        if block["type"] == "text":
            pieces.append(typed_text(block["text"]))
        elif block["type"] == "tool_result" and block.get("is_error"):
            pieces += [_feedback(inner["text"]) for inner in result_blocks(block)[:1] if inner["type"] == "text"]
    return "\n".join(piece for piece in pieces if piece.strip())


def typed_text(text: str) -> str:
    """A text unchanged if all of it is the person's; else their part of it."""
    if command := _PROMPT_COMMAND.match(text):
        asked = text[command.end() :].split("</command-args>")[0].strip()
        return f"{command[1]} {asked}" if asked else ""
    if _NOTICE.match(text):
        return ""
    pieces, start = [], 0
    while opening := _OPENS.match(text, start) or _OPENS_A_LINE.search(text, start):
        end = text.find(closing := f"</{opening[1]}>", opening.end())
        if end < 0:
            break
        pieces += [_bare(text[start : opening.start()]), _queued(text[opening.end() : end])]
        start = end + len(closing)
    if not start:
        return _bare(text)
    return "\n".join(filter(None, (piece.strip() for piece in [*pieces, _bare(text[start:])])))


def _bare(text: str) -> str:
    if _NOTICE.match(text):
        return ""
    if text.lstrip().startswith(_IDE_CONTEXT) and _IDE_REQUEST in text:
        return text.rpartition(_IDE_REQUEST)[2].strip()
    start = 0
    while envelope := _ENVELOPE.match(text, start):
        start = envelope.end()
    return _queued(text) or text[start:]


def _queued(text: str) -> str:
    """What was typed while the agent was busy."""
    return _until(text[found.end() :], _AFTER_QUEUED) if (found := _QUEUED.match(text)) else ""


def _feedback(result: str) -> str:
    """What was typed on refusing a tool call."""
    return typed_text(_until(result[found.end() :], _AFTER_REFUSAL)) if (found := _REFUSAL.match(result)) else ""


def _until(text: str, endings: tuple[str, ...]) -> str:
    end = max(map(text.rfind, endings))
    return (text[:end] if end >= 0 else text).strip()
