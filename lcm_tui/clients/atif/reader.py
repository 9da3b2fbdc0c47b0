"""ATIF, Harbor's trajectory format. One step holds a reply and its results."""

import json
from collections.abc import Sequence
from pathlib import Path

from lcm_tui.clients.authorship import authored
from lcm_tui.clients.reader import Act, Compacted, Header, Reader, Reading, Said, SubagentFile
from lcm_tui.clients.sources.records import Record
from lcm_tui.core.messages import Message, text_block
from lcm_tui.core.strings import one_line
from lcm_tui.dialects.fields import (
    as_dict,
    as_dicts,
    as_text,
    as_time,
    blocks_of,
    call_block,
    prose_of,
    result_block,
    thinking_of,
    tools_of,
    usage_of,
)

_EMBEDDED = "lcm_tui_embedded"
"""Marks a run that was inside another, whose agent then speaks in the user's role."""
_PLACEHOLDER = text_block("(no assistant text)")


class Atif(Reader):
    format = "atif"

    def __init__(self, envelope: Record) -> None:
        agent = as_dict(envelope.get("agent"))
        self.header = Header(tools=tools_of(agent.get("tool_definitions")))
        self._model = as_text(agent.get("model_name"))
        self._began = False
        self._is_embedded = _EMBEDDED in envelope
        self._version = envelope.get("schema_version")
        self._embedded = as_dicts(envelope.get("subagent_trajectories"))
        self._embedded_ids = {as_text(run.get("trajectory_id")) for run in self._embedded} - {""}
        self._paths: list[str] = []
        if name := as_text(envelope.get("continued_trajectory_ref")):
            self.header.warnings.append(f"The run continues in {one_line(name, 80)}; import that file for the rest.")

    @staticmethod
    def recognizes(envelope: Record, records: Sequence[Record]) -> bool:
        return as_text(envelope.get("schema_version")).startswith("ATIF-")

    def read(self, number: int, record: Record) -> Reading | None:
        source, content = record.get("source"), record.get("message")
        results = as_dicts(as_dict(record.get("observation")).get("results"))
        for result in results:
            for reference in as_dicts(result.get("subagent_trajectory_ref")):
                for field in ("trajectory_path", "trajectory_id", "session_id"):
                    if name := as_text(reference.get(field)):
                        self.header.spawns.setdefault(name, number)
                if as_text(reference.get("trajectory_id")) not in self._embedded_ids:
                    self._paths += filter(None, [as_text(reference.get("trajectory_path"))])
        acts: list[Act] = []
        if as_dict(record.get("extra")).get("context_management"):
            acts.append(Compacted("\n".join(filter(None, (prose_of(result.get("content")) for result in results)))))
            results = []
        elif source == "agent":
            acts.append(self._reply(number, record))
        elif source == "system" and not self._began:
            self.header.system = "\n\n".join(filter(None, [self.header.system, prose_of(content)]))
        elif source in ("user", "system"):
            typed = source == "user" and not (record.get("is_copied_context") or self._is_embedded)
            message = Message.of(source, blocks_of(content), "injected")
            acts.append(Said(authored(message.content) if typed else message))
        else:
            return None
        acts += _results(results, [call.get("tool_call_id") for call in as_dicts(record.get("tool_calls"))])
        self._began |= bool(acts)
        return Reading(acts, as_time(record.get("timestamp")))

    def _reply(self, number: int, step: Record) -> Said:
        thinking, said = thinking_of(step.get("reasoning_content")), blocks_of(step.get("message"))
        calls = [
            call_block(call.get("tool_call_id"), call.get("function_name"), call.get("arguments"))
            for call in as_dicts(step.get("tool_calls"))
        ]
        message = Message.of("assistant", thinking + ([] if calls and said == [_PLACEHOLDER] else said) + calls)
        if step.get("is_copied_context"):
            return Said(message)
        metrics = as_dict(step.get("metrics"))
        usage = usage_of(metrics.get("prompt_tokens"), metrics.get("completion_tokens"), metrics.get("cached_tokens"))
        usage = usage and usage.with_receipt(dollars=metrics.get("cost_usd"))
        return Said(message, str(number), as_text(step.get("model_name")) or self._model, usage)

    def subagents(self, path: Path) -> list[SubagentFile]:
        """Those inside this file, and files beside it: a transcript must not make us read whatever it likes."""
        beside = {file.name: file for file in path.parent.iterdir()} if self._paths else {}
        names = {name.removeprefix("./"): name for name in self._paths}
        files = [SubagentFile(beside[file], name) for file, name in names.items() if file in beside]
        for index, run in enumerate(self._embedded, 1):
            name = as_text(run.get("trajectory_id") or run.get("session_id"))
            data = json.dumps({"schema_version": self._version} | run | {_EMBEDDED: True}).encode()
            files.append(SubagentFile(path.with_name(f"{path.name} (run {index})"), name, data=data))
        return [file for file in files if file.path != path]


def _results(results: list[Record], call_ids: list[object]) -> list[Said]:
    """A result that names no call answers the step's next unanswered one, or else is plain output."""
    named = [result.get("source_call_id") for result in results]
    unanswered = iter([id for id in call_ids if id not in named])
    said = []
    for result, id in zip(results, named, strict=True):
        if id := id or next(unanswered, None):
            said.append(Said(Message.of("user", [result_block(id, result.get("content"))])))
        elif blocks := blocks_of(result.get("content")):
            said.append(Said(Message.of("user", blocks, "tool")))
    return said


READERS = [Atif]
