"""OpenClaw, whose sessions have pi's format."""

from pathlib import Path

from lcm_tui.clients.client import Client, Home, Injections, Wrapper, folder_from

_WORDING = Injections(
    notices=(
        r"\[OpenClaw (?:heartbeat|cron|exec|session|room|runtime|interruption)\b|\[cron:[\w-]+[ \]]",
        r"Read HEARTBEAT\.md if it exists|Follow the heartbeat monitor scratch|Run the following periodic tasks \(",
        r"\[(?:Inter-session message|Subagent (?:Context|Task)|Bootstrap truncation warning)\]",
        r"A new session was started via /new or /reset|Pre-compaction memory flush",
        r"An async command (?:you ran earlier|the user already approved)|A scheduled reminder has been triggered",
    ),
    # Before a message from a chat channel come the events since the last one, its sender, and the time.
    wrappers=(
        Wrapper(r"System(?: \(untrusted\))?: \[\d{4}-\d\d-\d\d [^\n]*"),
        Wrapper(r"[A-Z][^\n:]{0,80}(?:\(untrusted[\w ,]{0,40}\):|: ⟦openclaw:ctx⟧)\n```json\n.*?\n```"),
        Wrapper(r"[A-Z][^\n:]{0,80}: ⟦openclaw:ctx⟧\n.*?\n\n"),
        Wrapper(r"<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>.*?<<<END_OPENCLAW_INTERNAL_CONTEXT>>>"),
        Wrapper(r"\[Chat messages since your last reply - for context\].*?\[Current message - respond to this\]"),
        Wrapper(r"\[Queued messages while agent was busy\]\s+---\nQueued #1[^\n]*"),
        Wrapper(r"\[[A-Z][a-z]{2} \d{4}-\d\d-\d\d \d\d:\d\d[\w +:-]{1,20}\] "),
    ),
)


def state_folder() -> Path:
    return folder_from("OPENCLAW_STATE_DIR", folder_from("OPENCLAW_HOME", Path.home()) / ".openclaw")


def _homes() -> list[Home]:
    return [Home(state_folder() / "agents", 2, r"(?!.*\.trajectory\.).*\.jsonl(\.zst)?|openclaw-agent\.sqlite")]


CLIENT = Client("openclaw", "OpenClaw", __name__, _homes, _WORDING)
