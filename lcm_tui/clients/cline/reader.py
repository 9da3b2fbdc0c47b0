"""Cline's `*.messages.json`, and its older `api_conversation_history.json` with results as the user's text."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from lcm_tui.clients.authorship import authored
from lcm_tui.clients.plain.reader import OpenAIChat
from lcm_tui.clients.reader import Reading, Said
from lcm_tui.clients.sources.records import Record
from lcm_tui.core.messages import Block, Message, Usage, content_text
from lcm_tui.dialects.fields import as_count, as_dict, as_dicts, as_text, blocks_of

_DETAILS, _INPUT = "<environment_details>", "<user_input mode="
_COUNTS = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")
_RESULT = re.compile(r"\s*\[(\w+)(?: [^\n]*?| for '.*?')?\] Result:\s*", re.S)
_REQUEST = re.compile(r"<(task|answer|feedback|user_message|user_input)(?: mode=\S{1,20}?)?>(.*?)</\1>", re.S)
_FEEDBACK = re.compile(r"\b[Tt]he user [^\n]*feedback[^\n]*\n\s*<(feedback)>(.*?)</\1>", re.S)
_VERDICT = re.compile(r'\{"status":"(?:denied|approved|guidance)","feedback":("(?:[^"\\]|\\.)*")\}')
"""Roo Code's form of feedback."""
_MENTIONED = re.compile(r"^<(?:file|folder|url)_content ", re.M)
"""What the person named with an @ follows their words."""
_ASKING = ("ask_followup_question", "plan_mode_respond", "plan_mode_response", "attempt_completion")
"""The tools whose result is the person's reply. Any other could print the same tags."""


class Cline(OpenAIChat):
    format = "cline"
    reads_lines = True

    def __init__(self, envelope: Record) -> None:
        super().__init__(envelope)
        self._tools: dict[str, str] = {}
        self._counts: Record = {}
        self.header.system = self.header.system or as_text(envelope.get("system_prompt"))

    @staticmethod
    def recognizes(envelope: Record, records: Sequence[Record]) -> bool:
        contents = (record.get("content") for record in records if record.get("role") == "user")
        texts = (as_text(block.get("text")) for content in contents for block in as_dicts(blocks_of(content)))
        return any(f"\n{_DETAILS}" in f"\n{text}" or _RESULT.match(text) or text.startswith(_INPUT) for text in texts)

    def read(self, number: int, record: Record) -> Reading | None:
        self._counts = as_dict(record.get("metrics"))
        self._model = as_text(as_dict(record.get("modelInfo")).get("id")) or self._model
        rest = {name: value for name, value in record.items() if name not in ("metrics", "modelInfo", "ts")}
        return super().read(number, {"timestamp": record.get("ts")} | rest)

    def folder_of(self, path: Path) -> str:
        with suppress(OSError, ValueError):
            about = path.with_name(path.name.replace(".messages.", "."))
            return as_text(as_dict(json.loads(about.read_bytes())).get("cwd")) if about != path else ""
        return ""

    def _reply(self, number: int, record: Record, content: object) -> Said:
        said = super()._reply(number, record, content)
        self._tools = {call["id"]: call["name"] for call in said.message.blocks("tool_use")}
        prompt, output, read, write = (as_count(self._counts.get(name)) for name in _COUNTS)
        usage = Usage(prompt, output, read, write)
        return replace(said, usage=usage.with_receipt(dollars=self._counts.get("cost"))) if usage.prompt else said

    def _request(self, content: list[Block]) -> Message:
        """A result follows its heading, in the same block or the next."""
        words, tool, has_results = list[str](), "", False
        for block in content:
            text = content_text([block]).partition(_DETAILS)[0]
            if heading := _RESULT.match(text):
                tool, text = heading[1], text[heading.end() :]
            elif block["type"] == "tool_result":
                tool = self._tools.get(block["tool_use_id"], "unknown")
            has_results |= bool(tool)
            words += _words_in(text, is_result=bool(tool) and tool not in _ASKING)
            tool = "" if text or not heading else tool
        typed = "\n".join(dict.fromkeys(text.strip() for text in words))
        if has_results:
            return Message("user", content, "tool", typed or None)
        # An export may have taken the tags off the first request.
        return authored(content, typed if words or self._began else None)


def _words_in(text: str, is_result: bool) -> list[str]:
    if verdict := _VERDICT.match(text):
        with suppress(ValueError):
            return [json.loads(verdict[1])]
    if is_result:
        return [words for _, words in _FEEDBACK.findall(text)]
    return [words for _, words in _REQUEST.findall(_MENTIONED.split(text)[0])]


READERS = [Cline]
