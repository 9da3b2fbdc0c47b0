"""One past call: its request in parts that a person can name, what it answered, and the changes asked of it."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from lcm_tui.analysis.rerun.request import EditableRequest, TextRange
from lcm_tui.clients.standing import pieces
from lcm_tui.core.errors import BadInput, NotFound
from lcm_tui.core.events import Entry
from lcm_tui.core.layout import Note
from lcm_tui.core.messages import Block, Message, content_text, result_blocks, text_block
from lcm_tui.core.meter import gpt_version
from lcm_tui.core.requests import Body, Dialect
from lcm_tui.core.strings import counted, one_line, to_bytes
from lcm_tui.core.summaries import Summary
from lcm_tui.dialects.fields import Json, as_count, as_dict
from lcm_tui.engine.prompt.assembly import build_request, row_blocks, shown_request
from lcm_tui.engine.prompt.dag import find_item
from lcm_tui.engine.prompt.presence import Prompt
from lcm_tui.engine.prompt.view import Row, View, shown_message, view_at
from lcm_tui.engine.prompt.wording import wording_of
from lcm_tui.llm.client import ModelClient, dialect_for
from lcm_tui.store import search
from lcm_tui.store.ledger import Ledger
from lcm_tui.text.actions import action_of, bare_command
from lcm_tui.text.overlap import Sentences
from lcm_tui.text.passages import split_sentences

_RANGE = re.compile(r"#(\d{1,9})(?:[-–]#?(\d{1,9}))?")
_OUTER_TAGS = re.compile(r"\A<[\w-]+>|</[\w-]+>\Z")
_SEARCHES_BY_ITSELF = re.compile(r":online\b|-search-(?:preview|api)|deep-research|(?:^|/)sonar")
_AUTHORS = {"human": "your message", "agent": "the agent's reply", "tool": "tool result", "injected": "client message"}
_NOTES = {"memory": "memory file", "words": "your kept words", "names": "name index", "skills": "list of skills"}
_DISTINCT = 40
"""Characters from which a text that is found inside another is taken to be the same text."""
_LEAST_COPY = 20
"""Characters from which two equal sentences are taken to say one thing twice."""
_COMMAND_WORDS = 2
_REPLY_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


class PromptPart(NamedTuple):
    source: str
    spans: tuple[TextRange, ...]
    item: Entry | Summary | None = None
    name: str = ""
    """Of a memory file, a skill, a server or a tool."""

    @property
    def position(self) -> int | None:
        return self.item.position if isinstance(self.item, Entry) else None


@dataclass(frozen=True)
class Changes:
    drop: Sequence[str] = ()
    """Each is `#12`, `#12-#20`, a summary's id, or the name of a source."""
    unfold: Sequence[str] = ()
    add: Sequence[str] = ()
    replace: Sequence[tuple[str, str]] = ()

    def __bool__(self) -> bool:
        return bool(self.drop or self.unfold or self.add or self.replace)


@dataclass
class Edits:
    spans: dict[TextRange, str] = field(default_factory=dict)
    added: list[Json] = field(default_factory=list)
    tools_out: set[str] = field(default_factory=set)

    @classmethod
    def without(cls, spans: Iterable[TextRange]) -> "Edits":
        """A span that lies inside another goes with that one."""
        outer: list[TextRange] = []
        for span in sorted(spans, key=lambda span: (span.slot, span.start, -span.end)):
            if not _overlaps(span, outer[-1:]):
                outer.append(span)
        return cls(dict.fromkeys(outer, ""))


def model_at(view: View) -> str:
    """The one that answered the call at that step. Empty if the log names none."""
    return view.event.data.get("model") or view.layout.settings.model


class PastCall:
    def __init__(self, ledger: Ledger, step: int, model: str = "", provider: str = "") -> None:
        """`step` is the one whose prompt was sent. `model` and `provider` send it elsewhere."""
        self.view = view = view_at(ledger, step)
        following = ledger.originals(view.position + 1, view.position + 1)
        self.original = next((each.message for each in following if each.entry.role == "assistant"), None)
        self.original_model = model_at(view)
        self.model = model or self.original_model
        if not self.model:
            raise BadInput("The log does not name this call's model; give one with --model.")
        if _SEARCHES_BY_ITSELF.search(self.model):
            raise BadInput(
                "That model searches the web by itself, and a rerun runs no tool; name another with --model."
            )
        shown, session_kind = shown_request(view), view.layout.session_kind
        own = dialect_for(view.layout.settings.provider, self.original_model) if session_kind.is_sent else None
        self.dialect = _dialect(shown.dialect if shown.is_stored else own, self.original_model, self.model, provider)
        self.backend = ModelClient().speaking(self.dialect)
        is_whole = isinstance(shown.body.get("messages", shown.body.get("input")), list)
        is_stored = shown.is_stored and shown.dialect == self.dialect and is_whole
        is_stored = is_stored and not shown.body.get("previous_response_id")
        self.request = EditableRequest((shown.body if is_stored else self._rebuilt()) | {"model": self.model})
        self.inexact = [] if is_stored or (session_kind.is_sent and not shown.is_stored) else list(self._lacking())
        """Why it is not the request that was sent."""
        if self.inexact or self.model != self.original_model:
            self.request.has_thinking = False
        if self.request.lost_tools:
            self.inexact.append("the tools that the provider runs itself are left out")
        limits = (view.event.data.get("max_tokens"), *(as_count(shown.body.get(name)) for name in _REPLY_LIMITS))
        self.longest_reply = next(filter(None, limits), None)
        self.parts = _Attribution(self).parts()

    @classmethod
    def numbered(cls, ledger: Ledger, call: str, model: str = "", provider: str = "") -> "PastCall":
        """`call` is a call's number, or `#N` for the call that wrote that message."""
        if call.startswith("#"):
            entry = find_item(ledger, call)
            if not isinstance(entry, Entry) or entry.role != "assistant":
                raise BadInput(f"Message {call} is not a reply of the model; name the reply that you did not like.")
            return cls(ledger, entry.step - 1, model, provider)
        calls = ledger.call_events()
        if not (call.isascii() and call.isdecimal() and 1 <= int(call[:12]) <= len(calls)):
            have = counted(len(calls), "model call")
            raise NotFound(f"There is no call {call[:20]}; this session has {have}, which `lcm-tui calls` lists.")
        return cls(ledger, calls[int(call) - 1].step, model, provider)

    def _rebuilt(self) -> Body:
        request = build_request(self.view, for_call=True)
        arguments: Json = {name: part for name, part in request.items() if part}
        if not request["tools"] and (tools := self._tools_used()):
            arguments["tools"] = tools
        arguments |= {"model": self.model, "max_tokens": 1, "cache_control": {"type": "ephemeral"}}
        return self.backend.dialect.write_call(arguments)

    def _tools_used(self) -> list[Json]:
        """A model can call only what is defined, so what the log lacks is made up from the calls that it has."""
        fields: dict[str, Json] = {}
        for _, message in self.view.ledger.originals(1, self.view.position + 1):
            for call in message.blocks("tool_use"):
                known = fields.setdefault(call["name"], {})
                known |= {
                    key: {"type": "string"} if isinstance(value, str) else {}
                    for key, value in as_dict(call.get("input")).items()
                }
        free_text = {"input": {"type": "string"}} if self.dialect == "openai-responses" else None
        return [
            {"type": "custom", "name": name}
            if each == free_text
            else {"name": name, "input_schema": {"type": "object", "properties": each}}
            for name, each in fields.items()
        ]

    def _lacking(self) -> Iterator[str]:
        settings, prompt = self.view.layout.settings, Prompt(self.view)
        parts = [
            name for name, has in [("system prompt", settings.system), ("tool definitions", settings.tools)] if not has
        ]
        yield f"the log lacks the {' and the '.join(parts)}" if parts else "the request is rebuilt from the log"
        if prompt.encrypted:
            yield "a summary in it is encrypted"

    def edits(self, changes: Changes) -> Edits:
        edits = Edits()
        dropped = [part for name in changes.drop for part in self._named(name, changes.unfold)]
        edits.spans |= {span: "" for part in dropped for span in part.spans}
        edits.tools_out |= {part.name for part in dropped if part.source.startswith("tool definition")}
        for name in changes.unfold:
            summary, spans = self._summary(name)
            edits.spans |= dict.fromkeys(spans, "") | {spans[0]: self._unfolded(summary, changes)}
        for old, new in changes.replace:
            self._replace(edits, old, new)
        if any(not text.strip() for text in changes.add):
            raise BadInput("The text to add is empty.")
        said = [{"role": "user", "content": [text_block(text)]} for text in changes.add]
        written = self.backend.dialect.write_call({"model": self.model, "max_tokens": 1, "messages": said})
        edits.added = written.get(self.request.history, [])
        return edits

    def _named(self, name: str, unfolded: Sequence[str]) -> list[PromptPart]:
        if span := _positions(name):
            found = [
                part for part in self.parts if part.item and span[0] <= part.item.first <= part.item.last <= span[1]
            ]
            above = self.view.covering(span[0])
            if not found and above and not any(self._summary(each)[0] == above for each in unfolded):
                raise BadInput(f"{name} is under summary {above.id} in this prompt; drop that, or --unfold it too.")
            if found or above:
                return found
        wanted = name.casefold()
        found = [part for part in self.parts if wanted in (part.name.casefold(), part.source.casefold())]
        found = found or [part for part in self.parts if f"/{part.name}".casefold().endswith(f"/{wanted}")]
        found = found or [part for part in self.parts if part.source.startswith(f"{wanted} ")]
        if found := found or [part for part in self.parts if len(name) > 3 and part.item and _has_id(part.item, name)]:
            return found
        known = ", ".join(list(dict.fromkeys(one_line(part.name, 60) for part in self.parts if part.name))[-8:])
        raise NotFound(
            f"This call's prompt has no {one_line(name, 60)!r}; name a message up to #{self.view.position}, a range, "
            f"a summary or `system`{f', or a source such as {known}' if known else ''}."
        )

    def _summary(self, name: str) -> tuple[Summary, tuple[TextRange, ...]]:
        for part in self.parts:
            if isinstance(part.item, Summary) and _has_id(part.item, name):
                return part.item, part.spans
        raise NotFound(f"This call's prompt has no summary {one_line(name, 60)!r}; `lcm-tui prompt --call` lists them.")

    def _unfolded(self, summary: Summary, changes: Changes) -> str:
        view, wording, blocks = self.view, wording_of(self.view.layout), []
        dropped = list(filter(None, map(_positions, changes.drop)))
        for child in view.dag.children(summary):
            if any(first <= child.first and child.last <= last for first, last in dropped):
                continue
            if isinstance(child, Summary):
                blocks.append(wording.summary_text(child))
            else:
                blocks.append(content_text(wording.as_text(shown_message(view.ledger, view.layout, child))))
        return "\n\n".join(blocks)

    def _replace(self, edits: Edits, old: str, new: str) -> None:
        count = sum(text.count(old) for text in edits.spans.values()) if old else 0
        edits.spans = {span: text.replace(old, new) for span, text in edits.spans.items()}
        for index, slot in enumerate(self.request.slots if old else ()):
            spelled = [
                json.dumps(each, ensure_ascii=False)[1:-1] if slot.kind == "arguments" else each for each in (old, new)
            ]
            for found in re.finditer(re.escape(spelled[0]), slot.text) if slot.kind != "media" else ():
                if not _overlaps(span := TextRange(index, *found.span()), edits.spans):
                    edits.spans[span], count = spelled[1], count + 1
        if not count:
            raise NotFound(f"This call's prompt does not have the text {one_line(old, 60)!r}.")

    def sentences(self, part: PromptPart) -> list[TextRange]:
        found = []
        for span in part.spans:
            if self.request.slots[span.slot].kind != "text":
                found.append(span)
                continue
            text, done = self.request.text(span), 0
            for sentence in (each for line in text.splitlines() for each in split_sentences(line) if each.strip()):
                done = (start := text.index(sentence, done)) + len(sentence)
                found.append(TextRange(span.slot, span.start + start, span.start + done))
        return found

    def copies(self, spans: Sequence[TextRange]) -> list[TextRange]:
        """Those spans, and the sentences that repeat one of them, with or without a label before it."""
        wanted = [text for span in spans if len(text := self._bare(span)) >= _LEAST_COPY]
        others = (span for part in self.parts for span in self.sentences(part) if not _overlaps(span, spans))
        return [*spans] + [
            span
            for span in others
            if len(text := self._bare(span)) >= _LEAST_COPY and any(text in each or each in text for each in wanted)
        ]

    def _bare(self, span: TextRange) -> str:
        return self.request.text(span).strip(' \t-*>"“”.') if self.request.slots[span.slot].kind != "media" else ""

    def part_at(self, span: TextRange) -> PromptPart:
        return next(part for part in self.parts if _overlaps(span, part.spans) or span in part.spans)

    def origin_of(self, part: PromptPart, text: str) -> int | None:
        """The message that a text is in or, down the DAG, the one that a summary or a note took it from."""
        if part.position or not (part.item or part.source in _NOTES.values()):
            return part.position
        ledger, span = self.view.ledger, part.item or self.view
        first, last = (span.first, span.last) if isinstance(span, Entry | Summary) else (1, span.position)
        scores = {at: Sentences(whole).closest(text).overlap for at, whole in search.texts(ledger, first, last)}
        return best if scores and scores[best := max(scores, key=scores.__getitem__)] >= 0.7 else None


class Behaviour:
    """What counts as the model doing it again."""

    def __init__(self, pattern: str | None, original: Message | None) -> None:
        self._search = search.compile_pattern(pattern).search if pattern else None
        self._targets = [] if pattern or not original else list(map(_target, original.blocks("tool_use")))
        self.description = pattern or " and ".join(" ".join(each).strip() for each in self._targets)

    def __bool__(self) -> bool:
        return bool(self.description)

    def is_in(self, content: list[Block]) -> bool:
        said = [block for block in content if block["type"] in ("text", "tool_use")]
        calls = [block for block in said if block["type"] == "tool_use"]
        if self._search:
            written = (f"{call['name']} {json.dumps(call.get('input'), ensure_ascii=False)}" for call in calls)
            return any(self._search(to_bytes(text)) for text in [content_text(said), *written])
        return bool(self._targets) and set(self._targets) <= set(map(_target, calls))


def _target(call: Block) -> tuple[str, str]:
    """Of a command, the program and its first argument: the rest is seldom written the same way twice."""
    kind, (subject, *_) = action_of(call)
    if kind == "command":
        subject = " ".join([word for word in bare_command(subject).split() if word[0] != "-"][:_COMMAND_WORDS])
    return call["name"], one_line(subject, 200)


def _dialect(sent: Dialect | None, original: str, model: str, provider: str) -> Dialect:
    """That of the original call, unless the provider or the model asks for another."""
    if provider:
        return "openai-responses" if provider == "openai-responses" else dialect_for(provider, model)

    def by_name(name: str) -> Dialect | None:
        return "anthropic-messages" if "claude" in name else "openai-responses" if gpt_version(name) >= (5, 0) else None

    sent = sent or by_name(original)
    if model != original and (wanted := by_name(model)) and "anthropic-messages" in (sent, wanted):
        return wanted
    return sent or by_name(model) or "openai-chat"


def _positions(name: str) -> tuple[int, int] | None:
    return (int(found[1]), int(found[2] or found[1])) if (found := _RANGE.fullmatch(name)) else None


def _has_id(item: Entry | Summary, prefix: str) -> bool:
    return bool(prefix) and (item.id.startswith(prefix) or item.id[4:].startswith(prefix))


def _overlaps(span: TextRange, others: Iterable[TextRange]) -> bool:
    return any(span.slot == each.slot and span.start < each.end and each.start < span.end for each in others)


class _Attribution:
    """Finds each row of the prompt in the body. What no row accounts for is the client's own text."""

    def __init__(self, call: PastCall) -> None:
        self._view, self._request, self._slots = call.view, call.request, call.request.slots
        self._claimed: dict[int, list[TextRange]] = {}
        self._owned: dict[tuple[str, str], list[int]] = {}
        for index, slot in enumerate(self._slots):
            self._owned.setdefault(slot.owner, []).append(index)
        self._next = next((at for at in range(len(self._slots)) if self._request.item_of(at) >= 0), 0)

    def parts(self) -> list[PromptPart]:
        rows = [row for row in self._view.estimated_rows() if row.source]
        found = [(row, [span for block in row_blocks(self._view, row) for span in self._find(block)]) for row in rows]
        parts = [part for row, spans in found if spans for part in self._of_row(row, spans)]
        return sorted([*parts, *self._unclaimed()], key=lambda part: min(part.spans))

    def _find(self, block: Block) -> list[TextRange]:
        kind, id = block["type"], block.get("tool_use_id") or block.get("id") or ""
        if kind in ("tool_use", "tool_result"):
            slots = self._owned.get(("call" if kind == "tool_use" else "result", id), [])
            texts = [inner["text"] for inner in result_blocks(block) if inner["type"] == "text"]
            spans = [span for text in texts for span in self._inside(text, slots)]
            whole = [at for at in slots if at not in self._claimed and (not spans or self._slots[at].kind == "media")]
            return spans + [self._claim(TextRange(at, 0, len(self._slots[at].text))) for at in whole]
        order = [*range(self._next, len(self._slots)), *range(self._next)]
        if kind != "text":
            is_media = kind in ("image", "document")
            unclaimed = (at for at in order if is_media and self._slots[at].kind == "media" and at not in self._claimed)
            return [self._claim(TextRange(at, 0, len(self._slots[at].text))) for at in islice(unclaimed, 1)]
        text = block["text"].strip()
        order = [at for at in order if len(text) >= _DISTINCT or not self._slots[at].owner[0]]
        # In the system's role, a client may send its reminders without their tags.
        return self._inside(text, order) or self._inside(_OUTER_TAGS.sub("", text), order)

    def _inside(self, text: str, slots: Iterable[int]) -> list[TextRange]:
        for at in slots if (text := text.strip()) else ():
            start = self._slots[at].text.find(text) if self._slots[at].kind == "text" else -1
            while start >= 0 and _overlaps(TextRange(at, start, start + len(text)), self._claimed.get(at, ())):
                start = self._slots[at].text.find(text, start + 1)
            if start >= 0:
                return [self._claim(TextRange(at, start, start + len(text)))]
        return []

    def _claim(self, span: TextRange) -> TextRange:
        self._claimed.setdefault(span.slot, []).append(span)
        self._next = span.slot
        return span

    def _of_row(self, row: Row, spans: list[TextRange]) -> Iterator[PromptPart]:
        source = row.source
        if isinstance(source, Entry) and source.origin == "injected":
            yield from (part._replace(item=source) for span in spans for part in self._standing(span, "client message"))
        elif isinstance(source, Note) or source is None:
            yield PromptPart(_NOTES.get(row.kind, row.kind), tuple(spans), None, row.kind)
        else:
            label = _AUTHORS[source.origin] if isinstance(source, Entry) else f"summary {source.id}"
            yield PromptPart(label, tuple(spans), source)

    def _unclaimed(self) -> Iterator[PromptPart]:
        for index, slot in enumerate(self._slots):
            edges = [0, *(edge for span in sorted(self._claimed.get(index, ())) for edge in span[1:]), len(slot.text)]
            for span in (TextRange(index, *pair) for pair in zip(edges[::2], edges[1::2], strict=True)):
                item = self._request.item_of(index)
                if slot.owner[0] == "tool":
                    yield PromptPart(f"tool definition {slot.owner[1]}", (span,), None, slot.owner[1])
                elif item < 0 or (not item and self._request.items[0].get("role") in ("system", "developer")):
                    yield from self._standing(span, "system prompt")
                else:
                    yield from self._standing(span, "client message")

    def _standing(self, span: TextRange, otherwise: str) -> Iterator[PromptPart]:
        """Split into the memory files, skills and the like that it holds."""
        start = span.start
        for kind, name, text in pieces(self._request.text(span)):
            source = otherwise if kind == "system" else f"{kind.replace('_', ' ')} {name}"
            if text.strip():
                yield PromptPart(source, (TextRange(span.slot, start, start + len(text)),), None, name)
            start += len(text)
