"""What happened in a session, as findings, corrections and the bill ask it.

It is fed from the store, or straight from a file at a tenth of the price of importing it. All that follows from the
messages is worked out in one place, so the two give the same answers.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from lcm_tui.analysis.costs import side_calls
from lcm_tui.analysis.tool_calls import files_in
from lcm_tui.clients.reader import Act, Compacted, Configured, Edited, Masked, Paid, Said, Spent
from lcm_tui.core.events import Call, Entry, Event
from lcm_tui.core.messages import THINKING, Block, Message, Origin
from lcm_tui.core.progress import Progress
from lcm_tui.core.requests import HISTORY_FIELD, Exact, Sent, links_back
from lcm_tui.core.strings import to_bytes
from lcm_tui.core.summaries import OPAQUE, uncovered
from lcm_tui.core.tokens import MESSAGE_FRAME, TOOL_CALL_FRAME, TOOL_RESULT_FRAME, block_tokens, content_tokens
from lcm_tui.engine.words import edits_at
from lcm_tui.store import requests
from lcm_tui.store.ledger import Ledger
from lcm_tui.text.actions import Action, Kind, action_of
from lcm_tui.transcripts.transcript import Transcript
from lcm_tui.transcripts.tree import Node, Step, merged

BYTES_PER_TOKEN = 4
_STEP = attrgetter("step")

Place = tuple[int, int]
"""A block, by its message's position and its index there."""


class MessageInfo(Struct, frozen=True):
    """A message without its content."""

    position: int
    step: int
    time: float
    origin: Origin
    size: int
    """In bytes, since estimating every message's tokens would take as long as parsing the file."""
    uses_tools: bool
    """Whether it holds a call or a result."""
    thinking: int = 0
    """The part of `size` that is thinking."""

    @property
    def most_tokens(self) -> int:
        """A generous guess, for choosing the messages that are worth estimating."""
        return (self.size - self.thinking) * 2 // 3


class Cut(NamedTuple):
    """A compaction, or the clearing of old results."""

    step: int
    is_compaction: bool
    gone: Sequence[int]
    """The messages that left the prompt."""
    summary: Callable[[], str | None]
    """All summaries in the prompt from now on; None if the agent encrypted one."""
    notes: Callable[[], str] = str
    """What the engine keeps word for word beside them."""


class Preamble(NamedTuple):
    """What comes before the messages. Either part is empty if the log did not save it."""

    system: str = ""
    tools: Sequence[Mapping[str, object]] = ()


class CallSetup(Struct, frozen=True):
    """What is known of how one call was sent."""

    preamble: Preamble
    exact: Callable[[], Exact | None] | None = None
    is_steered: bool = False
    """Whether the engine laid the prompt out anew since the call before."""


class ToolUse(Struct, dict=True):
    block: Block
    call: Place
    result: Place | None = None
    """None if it failed or never came."""
    answered: int = 0
    """The position of its result, failed or not."""
    result_size: int = 0

    @property
    def name(self) -> str:
        return self.block["name"]

    @cached_property
    def action(self) -> Action:
        return action_of(self.block)

    @property
    def kind(self) -> Kind:
        return self.action.kind

    @cached_property
    def files(self) -> list[str]:
        return files_in(self.action)


@dataclass
class History:
    read: Callable[[int], Message]
    """Gives the message at a position, as the model was shown it."""
    messages: list[MessageInfo] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    requests: list[CallSetup] = field(default_factory=list)
    """One for each call."""
    cuts: list[Cut] = field(default_factory=list)
    other_calls: list[Call] = field(default_factory=list)
    """Paid for, but off this path: abandoned branches, summarizers and side requests."""
    subagents: list["History"] = field(default_factory=list)
    """Those that wrote into the session's own file. In the store they are sessions, as all others are."""
    typed: list[tuple[int, str]] = field(default_factory=list)
    """What the person wrote, by position."""
    tool_uses: list[ToolUse] = field(default_factory=list)
    covered: set[int] = field(default_factory=set)
    """The messages that have been summarized or cleared so far."""
    quoted: frozenset[int] = frozenset()
    """Those of them that are in the prompt all the same."""
    _unanswered: dict[str, ToolUse] = field(default_factory=dict)

    def add_message(self, message: Message, step: int, time: float, typed: str) -> None:
        position, size, uses_tools, thinking = len(self.messages) + 1, MESSAGE_FRAME * BYTES_PER_TOKEN, False, 0
        for index, block in enumerate(message.content):
            size += (own := _size(block))
            if (kind := block["type"]) == "tool_use":
                uses_tools, self._unanswered[block["id"]] = True, ToolUse(block, (position, index))
                self.tool_uses.append(self._unanswered[block["id"]])
            elif kind == "tool_result":
                uses_tools = True
                if use := self._unanswered.pop(block["tool_use_id"], None):
                    use.answered, use.result_size = position, own
                    use.result = None if block.get("is_error") else (position, index)
            elif kind in THINKING:
                thinking += own
        self.messages.append(MessageInfo(position, step, time, message.origin, size, uses_tools, thinking))
        if typed:
            self.typed.append((position, typed))

    def typed_at(self, position: int) -> str:
        """Empty if the person wrote nothing in that message."""
        index = bisect_left(self.typed, (position,))
        return next((text for at, text in self.typed[index : index + 1] if at == position), "")

    def add_call(self, call: Call, request: CallSetup) -> None:
        self.calls.append(call)
        self.requests.append(request)

    def add_cut(self, cut: Cut, covered: Iterable[int], quoted: Iterable[int]) -> None:
        """`quoted` are all the covered messages that the prompt has from now on. What is `gone` follows."""
        fresh, before = set(covered) - self.covered, self.quoted
        self.covered |= fresh
        self.quoted = frozenset(quoted)
        self.cuts.append(cut._replace(gone=sorted((fresh | before) - self.quoted)))

    def message(self, position: int) -> MessageInfo:
        return self.messages[position - 1]

    def block(self, place: Place) -> Block:
        return self.read(place[0]).content[place[1]]

    def position_at(self, step: int) -> int:
        return bisect_right(self.messages, step, key=_STEP)

    def tokens(self, position: int) -> int:
        return content_tokens([block for block in self.read(position).content if block["type"] not in THINKING])

    @cached_property
    def left(self) -> dict[int, Cut]:
        """The cut at which each message first left the prompt."""
        return {position: cut for cut in reversed(self.cuts) for position in cut.gone}

    def is_gone(self, position: int, step: int) -> bool:
        return position in self.left and self.left[position].step < step


def text_size(text: str) -> int:
    return len(text) if text.isascii() else len(to_bytes(text))


def _size(block: Block) -> int:
    """What is not text counts as the bytes of text that cost as much."""
    kind = block["type"]
    if kind == "text":
        return text_size(block["text"])
    if kind == "tool_result":
        inner = block.get("content") or ""
        return TOOL_RESULT_FRAME * BYTES_PER_TOKEN + (
            text_size(inner) if isinstance(inner, str) else sum(map(_size, inner))
        )
    if kind == "tool_use" and isinstance(given := block.get("input"), dict):
        return TOOL_CALL_FRAME * BYTES_PER_TOKEN + text_size("".join(map(str, given.values())))
    if kind == "thinking":
        return max(text_size(block["thinking"]), len(str(block.get("signature") or "")) * 3 // 4)
    return block_tokens(block) * BYTES_PER_TOKEN


_REPORT_EVERY = 200


def history_of_ledger(ledger: Ledger, progress: Progress | None = None) -> History:
    head, entries = ledger.head(), list[Entry]()
    read = lru_cache(maxsize=128)(lambda at: _shown(entries[at - 1], ledger.message(entries[at - 1])))
    history, originals = History(read), ledger.originals(1, head.position)
    calls = {call.step: call for call in ledger.calls(head.step)}
    undone = {event.data.get("undone") for event in ledger.find_events("undo")}
    struck = [edit.text for edit in edits_at(ledger) if edit.mark == "struck"]
    preamble, layout_key, retyped = Preamble(), None, ledger.retyped()
    for event, entry in ledger.history(last=head.step):
        if entry:
            entries.append(entry)
            message = next(originals).message
            typed = retyped.get(entry.position, message.typed)
            history.add_message(_shown(entry, message), entry.step, event.time, typed)
        elif event.kind == "call":
            is_steered = False
            if event.layout_key != layout_key:
                layout, layout_key = ledger.layout(event), event.layout_key
                preamble, is_steered = (
                    Preamble(layout.settings.system, layout.settings.tools),
                    layout.session_kind.is_ours,
                )
            exact = partial(requests.get, ledger.store, sent) if (sent := event.data.get("request")) else None
            history.add_call(calls[event.step], CallSetup(preamble, exact, is_steered))
        elif event.kind in ("compaction", "microcompaction") and event.step not in undone:
            _add_stored_cut(history, ledger, event, struck)
        history.other_calls += side_calls(event)
        if progress and event.step % _REPORT_EVERY == 0:
            progress(event.step, head.step)
    return history


def _shown(entry: Entry, message: Message) -> Message:
    return Message(entry.role, entry.stand_in.apply(message.content), entry.origin) if entry.stand_in else message


def _add_stored_cut(history: History, ledger: Ledger, event: Event, struck: list[str]) -> None:
    layout = ledger.layout(event)
    covered = set(layout.stand_ins)
    for summary in map(ledger.summaries.get, event.data.get("summaries", ())):
        below = [ledger.summaries.get(id) for id in summary.children]
        for first, last in uncovered(below, summary.first, summary.last):
            covered.update(range(first, last + 1))

    def summaries() -> str | None:
        held = [ledger.summaries.get(id) for id in ledger.layout(event).summaries]
        return None if any(each.method == OPAQUE for each in held) else "\n".join(each.text for each in held)

    def notes() -> str:
        """What the person struck was meant to go, so it counts as kept."""
        return "\n".join([*(note.text for note in ledger.layout(event).notes), *struck])

    cut = Cut(event.step, event.kind == "compaction", (), summaries, notes)
    history.add_cut(cut, covered, (quote.position for quote in layout.quotes))


def history_of_transcript(transcript: Transcript, began: float) -> History:
    """Of the path that the session ended on."""
    header, (live, *others) = transcript.reader.header, transcript.tree.paths()
    walk = _Walk(live, Preamble(header.system, header.tools), began)
    for path in filter(None, others):
        if path[0].parent:
            walk.history.other_calls += _calls_on(path, walk.time)
        else:
            walk.history.subagents.append(_Walk(path, Preamble(), walk.time).history)
    return walk.history


def _calls_on(path: list[Node], time: float) -> Iterator[Call]:
    for step in merged(path):
        if isinstance(act := step.act, Said) and act.reply is not None and not step.resumes:
            yield Call(0, 0, 0, act.usage, act.model, step.node.time or time)
        yield from _further_calls(act, 0, step.node.time or time)


def _further_calls(act: Act, step: int, time: float) -> list[Call]:
    if isinstance(act, Compacted):
        return [Call(0, step, 0, usage, act.model, time) for usage in act.spent]
    if isinstance(act, Paid):
        return [Call(0, step, 0, act.usage, act.model, time)]
    return [Call(0, step, 0, usage, model, time) for model, usage in act.also] if isinstance(act, Said) else []


class _Walk:
    """Counts steps and positions as `transcripts.writing` would store them."""

    def __init__(self, path: list[Node], preamble: Preamble, time: float) -> None:
        messages: list[Message] = []
        self._messages = messages
        # The history must not refer back to this walk, or a file's messages would wait for the garbage collector.
        self.history = History(lambda at: messages[at - 1])
        self.time = time
        self._step = 1
        self._preamble = preamble
        self._positions: dict[int, int] = {}
        """By the number of a record, how many messages there were after it."""
        for step in merged(path) if path else ():
            self._take(step)

    def _take(self, step: Step) -> None:
        act, self.time = step.act, step.node.time or self.time
        if isinstance(act, Said):
            self._say(act, step)
        elif isinstance(act, Spent):
            self._spend(act)
        elif isinstance(act, Paid):
            self._step += 1
            self.history.other_calls += _further_calls(act, self._step, self.time)
        elif isinstance(act, Masked):
            self._clear(use.answered for use in self.history.tool_uses if use.block["id"] in act.call_ids)
        elif isinstance(act, Edited):
            self._clear(self._positions.get(number, 0) for number in act.texts)
        elif isinstance(act, Configured) and (act.system, act.tools) != self._preamble:
            self._step, self._preamble = self._step + 1, Preamble(act.system, act.tools)
        elif isinstance(act, Compacted):
            self._compact(act, step)
        self._positions[step.node.number] = len(self._messages)

    def _say(self, act: Said, step: Step) -> None:
        history, message = self.history, act.message
        if act.reply is not None and not step.resumes:
            self._step += 1
            call = Call(len(history.calls) + 1, self._step, 0, act.usage, act.model, self.time)
            history.add_call(call, CallSetup(self._preamble, partial(_exact, act.request) if act.request else None))
            history.other_calls += _further_calls(act, self._step, self.time) if act.also else ()
        self._step += 1
        self._messages.append(shown := act.as_sent)
        history.add_message(shown, self._step, self.time, message.typed)

    def _spend(self, act: Spent) -> None:
        calls, cuts = self.history.calls, self.history.cuts
        is_same_epoch = calls and self.history.requests[-1].preamble is self._preamble
        if is_same_epoch and not calls[-1].usage and not (cuts and cuts[-1].step > calls[-1].step):
            self._step += 1
            calls[-1] = replace(calls[-1], usage=act.usage)

    def _clear(self, positions: Iterable[int]) -> None:
        self._step += 1
        self.history.add_cut(Cut(self._step, False, (), str), filter(None, positions), self.history.quoted)

    def _compact(self, act: Compacted, step: Step) -> None:
        self._step += 1
        history = self.history
        first = 1 if act.first is None else self._position_before(act.first) + 1
        last = len(self._messages) if act.kept_from is None else self._position_before(act.kept_from, act.kept_records)
        span = range(first, last + 1)
        kept = {at for number in act.kept_records if 0 < (at := self._positions.get(number, 0)) <= last}
        wanted = Counter(filter(None, act.kept_texts))
        for position in reversed(span) if wanted else ():
            message = self._messages[position - 1]
            is_shown = position in history.quoted or position not in history.covered
            if is_shown and not history.message(position).uses_tools and wanted[message.prose] > 0:
                wanted[message.prose] -= 1
                kept.add(position)
        earlier = history.cuts[-1].summary() if first > 1 and history.cuts else ""
        summary = "\n".join(filter(None, [earlier, act.summary])) if act.summary else None
        history.add_cut(Cut(self._step, True, (), lambda: summary), span, history.quoted.difference(span) | kept)
        history.other_calls += _further_calls(act, self._step, self.time)
        if act.summary and last < first:
            self._say(Said(Message.of("user", act.summary, "injected")), step)

    def _position_before(self, record: int, kept: Collection[int] = ()) -> int:
        return self._positions.get(max((at for at in self._positions if at < record and at not in kept), default=0), 0)


def _exact(request: Callable[[], Sent | None]) -> Exact | None:
    if not (sent := request()):
        return None
    history = [link.part.value for link in links_back(sent.last)][::-1]
    fields = {name: part.value for name, part in sent.fields.items()}
    return Exact(sent.dialect, fields | {HISTORY_FIELD[sent.dialect]: history})
