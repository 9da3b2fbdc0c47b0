"""One reader for each format, chosen by what a file holds."""

from collections.abc import Sequence

from lcm_tui.clients.atif import Atif
from lcm_tui.clients.claude_code.reader import ClaudeCode
from lcm_tui.clients.codex.reader import Codex
from lcm_tui.clients.copilot import Copilot
from lcm_tui.clients.gemini import Gemini
from lcm_tui.clients.lossless_claw import LosslessClaw
from lcm_tui.clients.opencode.reader import OpenCode
from lcm_tui.clients.pi.reader import Pi
from lcm_tui.clients.plain import AnthropicMessages, OpenAIChat, PlainLines
from lcm_tui.clients.reader import Home, Reader
from lcm_tui.clients.sources.records import Record

_AGENTS: tuple[type[Reader], ...] = (LosslessClaw, Gemini, Copilot, ClaudeCode, Codex, Pi)
_FOR_LINES: tuple[type[Reader], ...] = (*_AGENTS, PlainLines)
_FOR_DOCUMENTS: tuple[type[Reader], ...] = (Atif, OpenCode, *_AGENTS, OpenAIChat, AnthropicMessages, PlainLines)


def homes() -> list[Home]:
    return [home for reader in _FOR_DOCUMENTS for home in reader.homes()]


def reader_for(records: Sequence[Record], envelope: Record | None = None) -> Reader | None:
    """From a file's first records, and the envelope if it is one document."""
    readers = _FOR_LINES if envelope is None else _FOR_DOCUMENTS
    return next((reader(envelope or {}) for reader in readers if reader.recognizes(envelope or {}, records)), None)
