"""The course of a session straight from its file, at a tenth of the price of importing it.

Steps and positions are counted as `transcripts.writing` would store them.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial

from lcm_tui.analysis.findings.course import Change, Course, Cut, Line, change_between
from lcm_tui.clients.reader import Act, Compacted, Configured, Edited, Header, Masked, Said, Spent
from lcm_tui.core.events import Call
from lcm_tui.core.messages import THINKING, Block, Message, result_blocks
from lcm_tui.core.requests import HISTORY_FIELD, Exact, Sent, links_back
from lcm_tui.core.strings import to_bytes
from lcm_tui.core.tokens import MESSAGE_FRAME, TOOL_CALL_FRAME, block_tokens
from lcm_tui.transcripts.transcript import Transcript
from lcm_tui.transcripts.tree import Node, Step, merged

_SentAt = dict[int, tuple[Configured, Callable[[], Sent | None] | None]]
"""By a call's step: the system prompt and tools, and its exact request if the file has it."""


def course_of_transcript(transcript: Transcript, began: float) -> Course:
    """Of the path that the session ended on."""
    live, *others = transcript.tree.paths()
    walk = _Walk(transcript.reader.header, began)
    for step in merged(live) if live else ():
        walk.take(step)
    course = walk.course
    for path in others:
        course.other_calls += _calls_on(path, course)
    return course


def _calls_on(path: list[Node], live: Course) -> Iterator[Call]:
    time = live.lines[-1].time if live.lines else 0
    for step in merged(path) if path else ():
        if isinstance(act := step.act, Said) and act.reply is not None and not step.resumes:
            yield Call(0, 0, 0, act.usage, act.model, step.node.time or time)
        yield from _further_calls(act, 0, step.node.time or time)


def _further_calls(act: Act, step: int, time: float) -> list[Call]:
    """What was paid for beside a reply: an advisor's passes, or the call that wrote a summary."""
    if isinstance(act, Compacted) and act.usage:
        return [Call(0, step, 0, act.usage, act.model, time)]
    return [Call(0, step, 0, usage, model, time) for model, usage in act.also] if isinstance(act, Said) else []


def _most_tokens(block: Block) -> int:
    """From the length of its text alone, since estimating every message would take as long as parsing the file."""
    kind = block["type"]
    if kind == "text":
        return _most_in(block["text"])
    if kind == "tool_result":
        return TOOL_CALL_FRAME + sum(map(_most_tokens, result_blocks(block)))
    if kind == "tool_use" and isinstance(given := block.get("input"), dict):
        return TOOL_CALL_FRAME + sum([_most_in(str(value)) for value in given.values()])
    return 0 if kind in THINKING else block_tokens(block)


def _most_in(text: str) -> int:
    return (len(text) if text.isascii() else len(to_bytes(text))) * 2 // 3


class _Walk:
    def __init__(self, header: Header, time: float) -> None:
        messages: list[Message] = []
        self._messages = messages
        self._sent: _SentAt = {}
        # The course must not refer back to this walk, or a file's messages would wait for the garbage collector.
        self.course = Course(tools=header.tools, read=lambda at: messages[at - 1], change=partial(_change, self._sent))
        self._step = 1
        self._time = time
        self._standing = Configured(header.system, header.tools)
        self._positions: dict[int, int] = {}
        """By the number of a record, how many messages there were after it."""
        self._covered: set[int] = set()
        self._kept: set[int] = set()
        self._masked: set[int] = set()

    def take(self, step: Step) -> None:
        act, self._time = step.act, step.node.time or self._time
        if isinstance(act, Said):
            self._say(act, step)
        elif isinstance(act, Spent):
            self._spend(act)
        elif isinstance(act, Masked):
            shown = (at for at in range(1, len(self._messages) + 1) if at not in self._covered)
            self._clear(at for at in shown if not act.call_ids.isdisjoint(_answered(self._messages[at - 1])))
        elif isinstance(act, Edited):
            self._clear(self._positions.get(number, 0) for number in act.texts)
        elif isinstance(act, Configured) and act != self._standing:
            self._step, self._standing = self._step + 1, act
            self.course.tools = [tool for tool in self.course.tools if tool in act.tools]
        elif isinstance(act, Compacted):
            self._compact(act, step)
        self._positions[step.node.number] = len(self._messages)

    def _say(self, act: Said, step: Step) -> None:
        course, message = self.course, Message(act.message.role, [], act.message.origin) if act.unsent else act.message
        if act.reply is not None and not step.resumes:
            self._step += 1
            self._sent[self._step] = (self._standing, act.request)
            course.calls.append(Call(len(course.calls) + 1, self._step, 0, act.usage, act.model, self._time))
            course.other_calls += _further_calls(act, self._step, self._time)
        self._step += 1
        self._messages.append(message)
        position = len(self._messages)
        if typed := act.message.typed:
            course.typed.append((position, typed))
        tokens, uses_tools = MESSAGE_FRAME, False
        for block in message.content:
            tokens += _most_tokens(block)
            uses_tools = uses_tools or block["type"] in ("tool_use", "tool_result")
        course.lines.append(Line(position, self._step, self._time, message.origin, tokens, uses_tools))

    def _spend(self, act: Spent) -> None:
        calls, cuts = self.course.calls, self.course.cuts
        is_same_epoch = calls and self._sent[calls[-1].step][0] is self._standing
        if is_same_epoch and not calls[-1].usage and not (cuts and cuts[-1].step > calls[-1].step):
            self._step += 1
            calls[-1] = replace(calls[-1], usage=act.usage)

    def _clear(self, positions: Iterable[int]) -> None:
        self._step += 1
        gone = sorted({position for position in positions if position} - self._masked - self._covered)
        self._masked.update(gone)
        self.course.cuts.append(Cut(self._step, False, gone, lambda: ""))

    def _compact(self, act: Compacted, step: Step) -> None:
        self._step += 1
        first = 1 if act.first is None else self._position_before(act.first) + 1
        last = len(self._messages) if act.kept_from is None else self._position_before(act.kept_from, act.kept_records)
        span = range(first, last + 1)
        leaving = {position for position in span if position in self._kept or position not in self._covered}
        kept = {self._positions.get(number, 0) for number in act.kept_records}
        wanted = Counter(filter(None, act.kept_texts))
        for position in sorted(leaving, reverse=True) if wanted else ():
            message = self._messages[position - 1]
            if not any(message.tool_counts) and wanted[message.prose] > 0:
                wanted[message.prose] -= 1
                kept.add(position)
        self._covered.update(span)
        self._kept = self._kept - leaving | kept
        earlier = self.course.cuts[-1].summary if first > 1 and self.course.cuts else lambda: ""
        summary = "\n".join(filter(None, [earlier(), act.summary])) if act.summary else None
        self.course.cuts.append(Cut(self._step, True, sorted(leaving - kept - self._masked), lambda: summary))
        self.course.other_calls += _further_calls(act, self._step, self._time)
        if act.summary and last < first:
            self._say(Said(Message.of("user", act.summary, "injected")), step)

    def _position_before(self, record: int, kept: Collection[int] = ()) -> int:
        return self._positions.get(max((at for at in self._positions if at < record and at not in kept), default=0), 0)


def _change(sent: _SentAt, before: Call, now: Call) -> Change | None:
    (old, old_request), (new, new_request) = sent[before.step], sent[now.step]
    if old_request and new_request and (first := old_request()) and (second := new_request()):
        return change_between(_exact(first), _exact(second))
    return Change("tools") if old.tools != new.tools else Change("system") if old.system != new.system else None


def _answered(message: Message) -> list[str]:
    return [result["tool_use_id"] for result in message.blocks("tool_result")]


def _exact(sent: Sent) -> Exact:
    history = [link.part.value for link in links_back(sent.last)][::-1]
    fields = {name: part.value for name, part in sent.fields.items()}
    return Exact(sent.dialect, fields | {HISTORY_FIELD[sent.dialect]: history})
