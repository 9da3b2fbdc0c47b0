"""Who sent a request and why, as far as the known clients tell."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from lcm_tui.clients.claude_code.threshold import Threshold
from lcm_tui.clients.reader import Header
from lcm_tui.core.ids import digest
from lcm_tui.core.settings import SettingChanges
from lcm_tui.core.strings import one_line
from lcm_tui.dialects.fields import Json, arguments_of, as_text
from lcm_tui.proxy.history import History

Purpose = Literal["turn", "summary", "suggestion", "title", "side request"]

CLAUDE_CODE, CODEX = "Claude Code", "Codex"
_AGENTS = {"claude-cli": CLAUDE_CODE, "codex": CODEX, "opencode": "OpenCode"}
_CONVERSATION_HEADERS = (
    "x-claude-code-session-id",
    "thread-id",
    "session-id",
    "session_id",
    "x-opencode-session-id",
    "x-session-id",
)
_PARENT_HEADERS = ("x-codex-parent-thread-id", "x-opencode-parent-session-id")
_ASKS_FOR_SUMMARY = re.compile(r"\s*(CRITICAL: Respond with TEXT ONLY|You are performing a CONTEXT CHECKPOINT)")
_ASKS_FOR_SUGGESTION = re.compile(r"\s*\[SUGGESTION MODE:")
_SUMMARIZER = re.compile(r"You are a context summarization|tasked with summarizing conversations")
_TITLER = re.compile(r"\btitle generator\b|\b(generate|write|create)\b[^.\n]{0,60}\btitle\b", re.IGNORECASE)
_FOLDER = re.compile(r"(?:[Ww]orking directory: |<cwd>)([^\n<]{1,500})")
_OPENING = 500


@dataclass(frozen=True, slots=True)
class Caller:
    agent: str
    conversation: str
    """Empty if the headers name none."""
    parent: str
    """The conversation that this one is a sub-agent of."""
    betas: str = field(compare=False)

    @classmethod
    def of(cls, headers: Mapping[str, str], command: str = "") -> "Caller":
        """The wrapped `command` names an agent that we do not know, since its headers may name only its SDK."""
        program = re.split(r"[/ ]", headers.get("user-agent", ""))[0]
        known = (name for start, name in _AGENTS.items() if program.startswith(start))
        agent = next(known, one_line(command or program, 40))
        named, parent = _first(headers, _CONVERSATION_HEADERS), _first(headers, _PARENT_HEADERS)
        if child := headers.get("x-claude-code-agent-id"):
            named, parent = f"{named}/{child}", named
        return cls(agent, _hashed(named), _hashed(parent), headers.get("anthropic-beta", ""))


def own_limits(caller: Caller, model: str) -> SettingChanges:
    """The client's window and the size at which it compacts by default, where those are known."""
    header = Header()
    if caller.agent == CLAUDE_CODE:
        Threshold(header).requested(model, [caller.betas])
    return {"window": header.window, "compacts_at": header.compacts_at} if header.compacts_at else {}


def purpose_of(headers: Mapping[str, str], body: Json, history: History, caller: Caller) -> Purpose:
    codex = arguments_of(headers.get("x-codex-turn-metadata"))
    last = history.parts[-1].text if history.parts else ""
    if codex.get("request_kind") == "compaction" or _ASKS_FOR_SUMMARY.match(last):
        return "summary"
    if history.items and history.items[-1].get("type") == "compaction_trigger":
        return "summary"
    if _ASKS_FOR_SUGGESTION.match(last):
        return "suggestion"
    if codex.get("thread_source") == "thread_title":
        return "title"
    if not history.tools and len(history.items) - history.lead == 1:
        opening = history.system[:_OPENING]
        if _SUMMARIZER.search(opening):
            return "summary"
        if caller.conversation and _TITLER.search(opening):
            return "title"
    is_probe = caller.conversation and body.get("max_tokens") == 1
    is_turn = as_text(codex.get("request_kind")) in ("", "turn") and history.parts and not is_probe
    return "turn" if is_turn else "side request"


def folder_of(history: History) -> str:
    """The project's folder, which coding agents tell their model."""
    texts = [history.system, *(part.text for part in history.parts[:8] if not part.is_firm)]
    return next((found[1].strip() for text in texts if (found := _FOLDER.search(text))), "")


def _first(headers: Mapping[str, str], names: tuple[str, ...]) -> str:
    return next(filter(None, map(headers.get, names)), "")


def _hashed(name: str) -> str:
    return digest(name)[:16] if name else ""
