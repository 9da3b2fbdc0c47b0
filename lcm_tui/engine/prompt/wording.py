"""The engine's own words in a prompt.

Past requests are rebuilt from these and checked by hash, so each epoch names its version, and a released version never
changes. To reword something, override it in the newest version if that is unreleased, or else in a new one.
"""

import json
from collections.abc import Mapping
from dataclasses import replace

from lcm_tui.core.layout import Layout, Note
from lcm_tui.core.messages import THINKING, Block, Message, result_blocks, text_block
from lcm_tui.core.settings import OFFLINE
from lcm_tui.core.summaries import Summary
from lcm_tui.text.composed import inert

_BY = 'by="context engine"'
_FILES_SHOWN = 12


class Wording:
    """Versions 1 and 2."""

    no_result = "No result: the call was interrupted."
    no_output = "(no output)"
    go_on = f"<lcm_note {_BY}>Continue.</lcm_note>"
    quote_titles: Mapping[str, str] = {
        "task": "the user's latest message up to this point",
        "pin": "a pinned message",
        "retrieved": "an earlier message that may be relevant",
        "kept": "an earlier message",
    }

    def summary_text(self, summary: Summary) -> str:
        files = ""
        if summary.files:
            more = len(summary.files) - _FILES_SHOWN
            files = "\nFiles: " + " ".join(summary.files[-_FILES_SHOWN:]) + (f" and {more} more" if more > 0 else "")
        head = f'<lcm_summary id="{summary.id}" messages="{summary.first}-{summary.last}" {_BY}>'
        return f"{head}\n{inert(summary.text)}{files}\n</lcm_summary>"

    def note_text(self, note: Note) -> str:
        return f"<lcm_{note.kind} {_BY}>\n{inert(note.text)}\n</lcm_{note.kind}>"

    def quote_blocks(self, message: Message, id: str, kind: str) -> list[Block]:
        """A covered message, to be shown beside its summary."""
        if kind == "standing":
            return message.content
        heading = text_block(f'<lcm_note id="{id}" {_BY}>Next is {self.quote_titles[kind]}, word for word.</lcm_note>')
        if kind == "task":
            return [heading, *(block for block in message.content if block["type"] != "tool_result")]
        return [heading, *self.as_text(message)]

    def as_text(self, message: Message) -> list[Block]:
        """A message as blocks that a user turn can hold. Only the person's own words stay unwrapped."""
        blocks: list[Block] = []
        for block in message.content:
            kind = block["type"]
            if kind == "tool_result":
                blocks += self.result_as_text(block)
            elif kind == "tool_use":
                call = f"{block['name']} {json.dumps(block.get('input'), ensure_ascii=False)}"
                blocks.append(self.quoted("assistant's tool call", call))
            elif kind == "text" and message.origin != "human":
                blocks.append(self.quoted("assistant" if message.role == "assistant" else "client", block["text"]))
            elif message.role == "user" and kind not in THINKING:
                blocks.append(block)
        return blocks

    def result_as_text(self, result: Block) -> list[Block]:
        inner = result_blocks(result)
        text = "\n".join(block["text"] for block in inner if block["type"] == "text")
        media = [block for block in inner if block["type"] in ("image", "document")]
        return [self.quoted("tool error" if result.get("is_error") else "tool result", text), *media]

    def quoted(self, source: str, text: str) -> Block:
        return text_block(f'<lcm_quote from="{source}">\n{inert(text)}\n</lcm_quote>')


class Wording3(Wording):
    """Version 3."""

    quote_titles: Mapping[str, str] = {
        **Wording.quote_titles,
        "task": "the user's latest message up to this point (not a new one: some or all of it may be done already)",
    }

    def summary_text(self, summary: Summary) -> str:
        if summary.method == OFFLINE and summary.text.startswith("- #"):
            summary = replace(summary, text=f"Said at the time. Later work may have changed any of it.\n{summary.text}")
        return super().summary_text(summary)


WORDINGS: dict[int, Wording] = {1: Wording(), 2: Wording(), 3: Wording3()}


def wording_of(layout: Layout) -> Wording:
    return WORDINGS[layout.version]
