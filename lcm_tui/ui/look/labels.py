"""Messages, summaries and prompt rows in one line."""

import json
import re

from lcm_tui.core.events import Entry, Event, SessionInfo
from lcm_tui.core.messages import THINKING, Block, Message, content_text
from lcm_tui.core.session_kind import SessionKind
from lcm_tui.core.strings import compact_number, counted, one_line, span_label
from lcm_tui.core.summaries import Summary
from lcm_tui.engine.prompt.dag import Dag
from lcm_tui.engine.prompt.view import QUOTE_KINDS, Row, View, stand_in_for
from lcm_tui.present.kinds import SPEAKERS, kind_colour, kind_name
from lcm_tui.present.shapes import pictureless
from lcm_tui.present.turns import topic
from lcm_tui.ui.look.lines import Line, joined

BADGES: dict[SessionKind, str] = {
    SessionKind.LIVE: "live",
    SessionKind.RECORDED: "as recorded",
    SessionKind.SIMULATED: "simulated",
    SessionKind.PROXIED: "on the wire",
    SessionKind.MANAGED: "managed",
}
SHORT_FORMS = {"reference": "outline", "clip": "cut", "mask": "cleared", "prune": "pruned", "unsent": "not sent"}
_CHANGE_OF_FOLDER = re.compile(r"^cd \S+ (?:&& |; )?(?=\S)")
_MAIN_ARGUMENTS = ("command", "cmd", "pattern", "path", "file_path", "id", "description", "prompt", "key", "query")


def call_gist(block: Block) -> str:
    """The argument that says most about a tool call."""
    arguments = block.get("input")
    if isinstance(arguments, dict):
        arguments = next((arguments[name] for name in (*_MAIN_ARGUMENTS, *arguments) if name in arguments), "")
    text = one_line(arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False), 400)
    text = _CHANGE_OF_FOLDER.sub("", text)
    is_long_path = text.count("/") > 3 and " " not in text
    return "…/" + "/".join(text.split("/")[-3:]) if is_long_path else text


def block_gist(block: Block) -> Line:
    kind = block["type"]
    if kind == "tool_use":
        return [(one_line(block["name"], 30), "tool"), (" " + call_gist(block), "")]
    text = one_line(content_text([block]))
    if kind == "tool_result":
        return [("✗ " + text, "bad")] if block.get("is_error") else [(text or "(no text)", "dim")]
    if kind in THINKING:
        return [(text or "(thinking)", "italic faint")]
    return [(text, "")] if kind == "text" else [(f"({kind})", "dim")]


def message_label(view: View, entry: Entry) -> Line:
    message = pictureless(view.ledger).message(entry)
    return [(f"#{entry.position} ", "dim"), (SPEAKERS[entry.origin] + " ", entry.origin), *message_gist(message)]


def typed_beside(message: Message) -> Line:
    """What the person wrote in a message that is not theirs, as when refusing a tool."""
    return (
        [("you: ", "bold human"), (one_line(message.typed, 400), "")]
        if message.origin != "human" and message.typed
        else []
    )


def message_gist(message: Message) -> Line:
    if typed := typed_beside(message):
        return typed
    blocks = message.blocks("tool_use") or message.blocks("text") or message.content
    return block_gist(blocks[0]) if blocks else [("(empty)", "faint")]


def summary_label(dag: Dag, summary: Summary) -> Line:
    return [("summary ", "summary"), (f"{span_label(summary.first, summary.last)} ", "dim"), (topic(dag, summary), "")]


def shrinkage(before: int, after: int) -> str:
    return f"{compact_number(before)}→{compact_number(after)}"


def row_label(view: View, row: Row) -> Line:
    name, words = kind_name(row.kind), kind_colour(row.kind)
    if isinstance(row.source, Summary):
        return summary_label(view.dag, row.source)
    if isinstance(row.source, Entry):
        stand_in = stand_in_for(view.layout, row.source)
        tags = [(f"{name} ", f"bold {words}")] if row.kind in QUOTE_KINDS else []
        tags += [(f"{SHORT_FORMS.get(stand_in.kind, stand_in.kind)} ", "warn")] if stand_in else []
        return tags + message_label(view, row.source)
    about = {
        "unseen": "such as the system prompt and tools",
        "tools": ", ".join(str(tool.get("name", "")) for tool in view.layout.settings.tools),
        "system": one_line(view.layout.settings.system),
        "names": "files and names from compacted history",
        "working": "open tasks, changed files, commits and checks",
        "words": "what you typed, word for word",
    }
    return [(name + " ", "" if words == "faint" else words), (about.get(row.kind, ""), "dim")]


def child_label(info: SessionInfo) -> tuple[Line, Line]:
    """A sub-agent or a branch, and its size."""
    return [(f"» {info.relation} ", "names"), (info.title, "dim")], [(counted(info.messages, "message"), "dim")]


# Ledger events in words.

_STYLES = {"compaction": "summary", "microcompaction": "summary", "error": "bad", "discarded": "warn", "call": "faint"}
_STYLES |= dict.fromkeys(("pin", "unpin", "words", "undo", "unfold", "rewrite", "drop"), "pin")
_NAMES = {
    "call": "model call",
    "microcompaction": "old results cleared",
    "epoch": "fresh prompt",
    "discarded": "change discarded",
    "usage": "tokens reported",
    "words": "your words",
    "aside": "side request",
    "standing": "client's text",
}
_TRIGGERS = {
    "soft": "past the threshold",
    "hard": "over the limit",
    "turn": "at a new turn",
    "manual": "by hand",
    "recorded": "by the agent",
}


def event_label(event: Event) -> Line:
    """Any event but a message."""
    return [(_NAMES.get(event.kind, event.kind) + " ", _STYLES.get(event.kind, "dim")), *joined(_details(event))]


def event_name(event: Event) -> str:
    return "" if event.kind == "message" else _NAMES.get(event.kind, event.kind)


def compaction_sign(event: Event) -> str:
    return "▲" if event.kind == "compaction" else "△"


def compaction_label(event: Event, is_undone: bool) -> Line:
    did = "compacted" if event.kind == "compaction" else "cleared old results"
    sizes = shrinkage(event.data["before"], event.data["after"])
    return [(did, "summary"), (f", prompt {sizes}", ""), (", then undone" * is_undone, "warn")]


def _details(event: Event) -> list[Line]:
    data = event.data
    if event.kind == "call":
        return [[(str(data.get("model", "")), "faint")]]
    if event.kind == "client":
        return [[(data["agent"], "")], [("has a new history" if "line" in data else "connected", "dim")]]
    if event.kind == "standing":
        return [[(" ".join(f"#{position}" for position in data["positions"]), ""), (" stay word for word", "dim")]]
    if event.kind == "settings":
        values = data.get("values", {})
        return [[(f"{name} = {values[name]}" if name in values else name, "")] for name in data["changed"]]
    if "before" in data:
        left_out = sum(len(places) - 1 for places in data.get("left_out", ()))
        problems = [*data.get("failures", ()), *data.get("warnings", ())]
        return [
            [(shrinkage(data["before"], data["after"]), "bold")],
            [(_TRIGGERS.get(data.get("trigger", "")) or data.get("reason", ""), "")],
            [(f"no room for {counted(left_out, 'sentence')} of yours" if left_out else "", "warn")],
            *([(f"⚠ {problem}", "warn")] for problem in problems),
        ]
    if said := data.get("message") or data.get("reason"):
        return [[(one_line(str(data.get("key", ""))), "")], [(one_line(str(said), 400), "")]]
    return [[(f"{name} ", "dim"), (_brief(value), "")] for name, value in data.items()]


def _brief(value: object) -> str:
    return one_line(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), 60)
