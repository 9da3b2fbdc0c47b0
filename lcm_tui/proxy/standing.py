"""Picks a client's standing text out of what it injects: rules, settings, the environment, skills and tools.

It stays in a managed prompt word for word when the history around it is folded. Passing notices are history.
"""

import re
from collections.abc import Sequence

from lcm_tui.clients.authorship import typed_text
from lcm_tui.core.tokens import content_tokens
from lcm_tui.dialects.fields import as_dict
from lcm_tui.proxy.history import (
    INJECTED,
    REPLY,
    SAID,
    WIRES,
    HistoryPart,
    any_of,
)

_SHARE_OF_LIMIT = 6
_STANDS = re.compile(
    r"instructions|CLAUDE\.md|AGENTS\.md|\bskills?\b|\btools\b|agent types|environment|\bmode\b|permissions|memory",
    re.IGNORECASE,
)
_PASSES = any_of(wire.notices for wire in WIRES)
_NAMED_ELEMENT = re.compile(r"\s*<(?!system-reminder|skill>)([a-z][\w -]*)>")
_HEAD = 300
_OF_ANY_ITEM = {"role", "content", "type", "id", "status", "name", "cache_control"}


def standing_positions(parts: Sequence[HistoryPart], positions: Sequence[int], limit: int) -> list[int]:
    """The instructions that came before the first reply; of the rest, what fits a share of the limit, newest first."""
    opening = next((at for at, part in enumerate(parts) if part.fingerprint[0] == REPLY), len(parts))
    current: list[tuple[int, _Text]] = []
    for at in reversed(range(len(parts))):
        part = parts[at]
        if not positions[at] or not (part.fingerprint[0] == INJECTED or (at < opening and _is_mixed(part))):
            continue
        text = _Text(part)
        is_wanted = text.setting or (
            not text.passes and (at < opening or text.stands or part.turn.message.role == "system")
        )
        if is_wanted and not any(newer.replaces(text) for _, newer in current):
            current.append((at, text))
    chosen, room = [], limit // _SHARE_OF_LIMIT
    for at, text in sorted(current, key=lambda pair: (pair[0] >= opening, not pair[1].stands)):
        is_sure = text.setting or (at < opening and (text.stands or text.part.turn.message.origin == "injected"))
        cost = 0 if is_sure else content_tokens(text.part.blocks)
        if cost <= room:
            chosen.append(positions[at])
            room -= cost
    return sorted(set(chosen))


def _is_mixed(part: HistoryPart) -> bool:
    """Whether standing text shares one block with the person's words."""
    text = part.text
    return part.fingerprint[0] == SAID and typed_text(text) != text and "<system-reminder>" in text


class _Text:
    def __init__(self, part: HistoryPart) -> None:
        self.part = part
        text = part.text
        item = part.turn.items[0]
        fields = sorted(item.keys() - _OF_ANY_ITEM)
        is_setting = item.get("type") == "configuration_update" or (item.get("role") == "system" and bool(fields))
        self.setting = [(name, sorted(as_dict(item[name]))) for name in fields] if is_setting else []
        """The fields by which it changes a setting for the rest of the session, such as the reasoning effort."""
        self.passes = bool(_PASSES.match(text.lstrip()))
        self.stands = bool(_STANDS.search(text[:_HEAD])) or (not text and part.turn.message.role == "system")
        named = _NAMED_ELEMENT.match(text) if len(part.blocks) == 1 else None
        self._element = named[1] if named and text.rstrip().endswith(f"</{named[1]}>") else ""
        lines = [line for line in text.replace("system-reminder>", "").splitlines() if line.strip("</ ")]
        self._heading = re.sub(r"\d+", "", lines[0]) if lines else repr(part.blocks)
        self._lines = set(lines[1:])

    def replaces(self, older: "_Text") -> bool:
        if older.setting:
            return self.setting == older.setting and (not older.part.text or self._is_newer(older))
        return self._is_newer(older)

    def _is_newer(self, older: "_Text") -> bool:
        """A list of changes shares no more than its heading with the list that it adds to, so both stay."""
        if self._element:
            return self._element == older._element
        return self._heading == older._heading and len(self._lines & older._lines) * 2 >= len(older._lines)
