"""Ledger events in words."""

import json

from lcm_tui.core.events import Event
from lcm_tui.core.text import one_line
from lcm_tui.ui.look.labels import shrinkage
from lcm_tui.ui.look.lines import Line, joined

_STYLES = {"compaction": "summary", "microcompaction": "summary", "error": "bad", "discarded": "warn", "call": "faint"}
_STYLES |= dict.fromkeys(("pin", "unpin", "undo", "unfold", "rewrite"), "pin")


def event_label(event: Event) -> Line:
    """Any event but a message."""
    return [(event.kind + " ", _STYLES.get(event.kind, "dim")), *joined(_details(event))]


def _details(event: Event) -> list[Line]:
    data = event.data
    if event.kind == "call":
        return [[(str(data.get("model", "")), "faint")]]
    if event.kind == "settings":
        values = data.get("values", {})
        return [[(f"{name} = {values[name]}" if name in values else name, "")] for name in data["changed"]]
    if "before" in data:
        problems = [*data.get("failures", ()), *data.get("warnings", ())]
        return [
            [(shrinkage(data["before"], data["after"]), "bold")],
            [(data.get("trigger") or data.get("reason", ""), "")],
            [(", ".join(data.get("methods", ())), "dim")],
            *([(f"⚠ {problem}", "warn")] for problem in problems),
        ]
    if said := data.get("message") or data.get("reason"):
        return [[(one_line(str(data.get("key", ""))), "")], [(one_line(str(said), 400), "")]]
    return [[(f"{name} ", "dim"), (_brief(value), "")] for name, value in data.items()]


def _brief(value: object) -> str:
    return one_line(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), 60)
