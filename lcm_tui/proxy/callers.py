"""Who sent a request and why, as far as the known clients tell."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from lcm_tui.clients import parts
from lcm_tui.clients.wrapping import WIRE, Purpose, Wire
from lcm_tui.core.strings import one_line
from lcm_tui.dialects.fields import Json
from lcm_tui.proxy.history import WIRES, ClientHistory, any_of
from lcm_tui.store.catalog import conversation_key

_KNOWN = [(client.title, wire) for client, wire in parts(WIRE).items() if wire.user_agent]
_SESSION_HEADERS = (*(name for wire in WIRES for name in wire.session_headers), "x-session-id")
_SUMMARIZER = any_of(wire.summarizer for wire in WIRES)
_TITLER = re.compile(r"\btitle generator\b|\b(generate|write|create)\b[^.\n]{0,60}\btitle\b", re.IGNORECASE)
_OPENING = 500


@dataclass(frozen=True, slots=True)
class Caller:
    agent: str
    conversation: str
    """Empty if the headers name none."""
    parent: str
    """The conversation that this one is a sub-agent of."""
    wire: Wire = field(compare=False)
    headers: Mapping[str, str] = field(compare=False, repr=False)
    """They hold its credentials, and are never stored."""
    connection: object = field(compare=False)

    @classmethod
    def of(cls, headers: Mapping[str, str], command: str = "", connection: object = None) -> "Caller":
        """The wrapped `command` names an agent that we do not know, since its headers may name only its SDK."""
        program = re.split(r"[/ ]", headers.get("user-agent", ""))[0]
        known = (each for each in _KNOWN if program.startswith(each[1].user_agent))
        agent, wire = next(known, (one_line(command or program, 40), Wire()))
        named, parent = _first(headers, _SESSION_HEADERS), _first(headers, [each.parent_header for each in WIRES])
        if child := _first(headers, [each.child_header for each in WIRES]):
            named, parent = f"{named}/{child}", named
        return cls(agent, conversation_key(named), conversation_key(parent), wire, headers, connection)


def purpose_of(body: Json, history: ClientHistory, caller: Caller) -> Purpose:
    if not history.parts:
        return "side request"
    last = history.parts[-1].text.lstrip()
    for wire in WIRES:
        asked = (purpose for purpose, opening in wire.asks if re.match(opening, last))
        if purpose := next(asked, None) or wire.stated_purpose(caller.headers, history.items[-1]):
            return purpose
    if not history.tools and len(history.items) - history.lead == 1:
        opening = history.system[:_OPENING]
        if _SUMMARIZER.search(opening):
            return "summary"
        if caller.conversation and _TITLER.search(opening):
            return "title"
    is_probe = caller.conversation and body.get("max_tokens") == 1
    return "side request" if is_probe else "turn"


def _first(headers: Mapping[str, str], names: Sequence[str]) -> str:
    return next(filter(None, map(headers.get, names)), "")
