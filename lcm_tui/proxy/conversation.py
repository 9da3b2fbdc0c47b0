"""A client's history and the session that holds it."""

import re
import threading
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from lcm_tui.clients.authorship import authored, typed_text
from lcm_tui.core.events import EventData, EventKind
from lcm_tui.core.messages import THINKING, Message, Usage
from lcm_tui.core.requests import Splitter
from lcm_tui.core.settings import SettingChanges
from lcm_tui.core.summaries import OPAQUE, RECORDED
from lcm_tui.core.tokens import content_tokens
from lcm_tui.dialects.fields import as_text
from lcm_tui.engine import recorded
from lcm_tui.engine.breakpoints import Breakpoints
from lcm_tui.engine.compaction import notes
from lcm_tui.engine.compaction.draft import Draft
from lcm_tui.engine.driver import Driver
from lcm_tui.engine.session import Session
from lcm_tui.engine.summarize.protocol import Written
from lcm_tui.proxy.callers import Caller
from lcm_tui.proxy.history import (
    INJECTED,
    REPLY,
    SAID,
    History,
    Kind,
    Match,
    Part,
    as_messages,
    has_reply,
    is_loose,
    match,
    reply_mark,
)
from lcm_tui.store import catalog, processes
from lcm_tui.store.ledger import Ledger

# Picks a client's standing text out of what it injects: rules, the environment, and lists of skills and tools.
# It stays in a managed prompt word for word when the history around it is folded. Passing notices are history.

_SHARE_OF_LIMIT = 6
_STANDS = re.compile(
    r"instructions|CLAUDE\.md|AGENTS\.md|\bskills?\b|\btools\b|agent types|environment|\bmode\b|permissions|memory",
    re.IGNORECASE,
)
_PASSES = re.compile(
    r"\s*(<(local-)?command-|<bash-|<[\w-]+[-_]notification|<turn_aborted|\[Request interrupted|Ran `)"
)
_NAMED_ELEMENT = re.compile(r"\s*<(?!system-reminder|skill>)([a-z][\w -]*)>")
_HEAD = 300


def standing_positions(parts: Sequence[Part], positions: Sequence[int], limit: int) -> list[int]:
    """The instructions that came before the first reply; of the rest, what fits a share of the limit, newest first."""
    opening = next((at for at, part in enumerate(parts) if part.mark[0] == REPLY), len(parts))
    current: list[tuple[int, _Text]] = []
    for at in reversed(range(len(parts))):
        part = parts[at]
        if not positions[at] or not (part.mark[0] == INJECTED or (at < opening and _is_mixed(part))):
            continue
        text = _Text(part)
        is_wanted = not text.passes and (at < opening or text.stands or part.turn.message.role == "system")
        if is_wanted and not any(newer.replaces(text) for _, newer in current):
            current.append((at, text))
    chosen, room = [], limit // _SHARE_OF_LIMIT
    for at, text in sorted(current, key=lambda pair: (pair[0] >= opening, not pair[1].stands)):
        is_sure = at < opening and (text.stands or text.part.turn.message.origin == "injected")
        cost = 0 if is_sure else content_tokens(text.part.blocks)
        if cost <= room:
            chosen.append(positions[at])
            room -= cost
    return sorted(set(chosen))


def _is_mixed(part: Part) -> bool:
    """Whether standing text shares one block with the person's words."""
    text = part.text
    return part.mark[0] == SAID and typed_text(text) != text and "<system-reminder>" in text


class _Text:
    def __init__(self, part: Part) -> None:
        self.part = part
        text = part.text
        self.passes = bool(_PASSES.match(text))
        self.stands = bool(_STANDS.search(text[:_HEAD])) or (not text and part.turn.message.role == "system")
        named = _NAMED_ELEMENT.match(text) if len(part.blocks) == 1 else None
        self._element = named[1] if named and text.rstrip().endswith(f"</{named[1]}>") else ""
        lines = [line for line in text.replace("system-reminder>", "").splitlines() if line.strip("</ ")]
        self._heading = re.sub(r"\d+", "", lines[0]) if lines else repr(part.blocks)
        self._lines = set(lines[1:])

    def replaces(self, older: "_Text") -> bool:
        """A list of changes shares no more than its heading with the list that it adds to, so both stay."""
        if self._element:
            return self._element == older._element
        return self._heading == older._heading and len(self._lines & older._lines) * 2 >= len(older._lines)


# Changes that a client made to its own prompt, written into its session.

_SEALED = Written("(The client's own summary of these messages is not shown here.)", OPAQUE)
_NOT_SHOWN = ("system", "tools")
_CHANGES: tuple[EventKind, ...] = ("pin", "unpin", "drop", "words", "undo", "unfold", "rewrite", "compaction", "epoch")
_CARRIED_OVER = "the client went back, and the changes to its prompt still hold"


def adopt_settings(session: Session, wanted: SettingChanges) -> None:
    """Unlike `Session.configure`, it leaves the thinking alone: a client knows which of its changes spoil that."""
    settings = session.settings
    if changes := settings.differing(wanted):
        draft = Draft(session.view(), "settings", foreign=True)
        draft.change(settings=replace(settings, **changes))
        values = {name: value for name, value in changes.items() if name not in _NOT_SHOWN}
        draft.data |= {"changed": list(changes), "values": values}
        session.apply(draft)


def is_steered_since(session: Session, step: int) -> bool:
    """Whether the person has changed a managed prompt after that step."""
    return session.layout.truth.is_managed and any(
        event.kind not in ("compaction", "epoch")
        or event.data.get("trigger") == "manual"
        or event.data.get("reason") == _CARRIED_OVER
        for event in session.ledger.marks(*_CHANGES, first=step + 1)
    )


def adopt_steering(branch: Session, source: Session, step: int) -> None:
    """Going back to `step` of the source takes back the client's turns, but not what the person has changed since.

    Any draft has the strikes and rules of all branches. Summaries come along if they cover only what both share,
    even those that nobody asked for: a client that edits its last message in every call would pay for them each time.
    """
    if not source.layout.truth.is_managed:
        return
    steered, shared = source.view(), source.ledger.event(step).position
    can_share = all(summary.last <= shared for summary in steered.summaries)
    is_folded_further = can_share and steered.layout.summaries != branch.layout.summaries
    if not (is_folded_further or is_steered_since(source, step)):
        return
    draft = Draft(branch.view(), "epoch")
    draft.change(pins=tuple(position for position in steered.layout.pins if position <= shared))
    if can_share:
        draft.dag.unsaved |= {summary.id: summary for summary in steered.dag.walk(steered.summaries)}
        draft.set_summaries(steered.summaries)
        draft.set_stand_ins({at: each for at, each in steered.layout.stand_ins.items() if at <= shared})
        notes.carry_over(draft, steered.layout)
    draft.data["reason"] = _CARRIED_OVER
    branch.apply(draft)


def adopt_summary(session: Session, last: int, text: str, kept: Collection[int]) -> None:
    """The client's summary of the messages up to `last`, beside which those in `kept` stayed. 0 is its own place."""
    if not session.layout.truth.is_managed:
        recorded.record_compaction(session, last, text or None, kept)
        return
    # The prompt is still ours to make, so the task, the pins and the person's words outlive this summary too.
    draft = Draft(session.view(), "compaction")
    draft.data["trigger"] = "recorded"
    draft.set_summaries([summary for summary in draft.summaries if summary.last <= last])
    if covered := [item for item in draft.context if item.last <= last]:
        draft.put(draft.make_summary(covered, Written(text, RECORDED) if text else _SEALED))
        session.apply(draft)


# A client's history and the session that holds it.

NO_POSITION = 0
"""Of a part that is no message of the session: the client's own summary, and the words around it."""


class Conversation:
    """All that it knows comes from the ledger, so after a fault it is dropped and made again."""

    def __init__(self, ledger: Ledger) -> None:
        self.session = Session(ledger)
        self.ledger = ledger
        self.driver = Driver(self.session)
        self.preparing = threading.Lock()
        self.splitter = Splitter()
        self.call: object | None = None
        """The call that is under way."""
        self.left: Breakpoints | None = None
        """Of the session that its client left for this branch, until a call has waited for them to follow."""
        self.history: History | None = None
        self.has_flags = False
        """Whether this proxy's flags have been applied to it."""
        self.summary = ""
        """What the client last had its model write as a summary."""
        self.used = time.monotonic()
        self._withdraw: Callable[[], None] | None = None
        self._injected: list[int] = []
        self._load()

    def _load(self) -> None:
        self.name = self.agent = ""
        info = catalog.info(self.ledger)
        self.truth, self.is_child = info.truth, info.relation == "subagent"
        self.marks: list[str] = []
        """Of the firm parts that the client holds, in its order."""
        self.positions: list[int] = []
        self._loose: dict[str, int] = {}
        self._compacted_at = 0
        for event in self.ledger.events():
            if event.kind == "client":
                self.name, self.agent = event.data["conversation"], event.data["agent"]
            if "line" in event.data:
                self.marks = [mark for mark, _ in event.data["line"]]
                self.positions = [position for _, position in event.data["line"]]
                self._compacted_at = event.step
            if "summary_mark" in event.data:
                self._loose[event.data["summary_mark"]] = NO_POSITION
            self._note(event.data.get("marks", ()), event.position)
            self._count = event.position

    def _note(self, marks: Sequence[str], position: int) -> None:
        for mark in marks:
            if is_loose(mark):
                self._loose[mark] = position
            else:
                self.marks.append(mark)
                self.positions.append(position)

    @property
    def has_tools(self) -> bool:
        return bool(self.session.settings.tools)

    def refresh(self) -> None:
        """Take in what another proxy has added."""
        if self.ledger.head().position != self._count:
            self._load()

    def announce(self) -> None:
        """Raises Busy if another proxy serves the session."""
        self.used = time.monotonic()
        self._withdraw = self._withdraw or processes.announce(self.ledger)

    def withdraw(self) -> None:
        if withdraw := self._withdraw:
            self._withdraw = None
            withdraw()

    def introduce(self, caller: Caller, history: History, data: EventData | None = None) -> None:
        self.name, self.agent = caller.conversation, caller.agent
        known: EventData = {"agent": caller.agent, "conversation": self.name, "opening": "".join(history.firm[:1])}
        self.session.record("client", **(known | (data or {})))

    def match(self, history: History, caller: Caller) -> Match:
        is_named = bool(self.name) and self.name == caller.conversation
        found = match(self.marks, history, is_named=is_named, summary=self.summary)
        if found.kind < Kind.COMPACTED and self.marks and self.marks[-1][0] == REPLY and self.positions[-1]:
            reply = self.ledger.message(self.ledger.entry(self.positions[-1])).prose
            found = match(self.marks, history, is_named=is_named, summary=self.summary, last_reply=reply)
        if found.kind is Kind.REPEATED and history.system != self.session.settings.system:
            return Match(Kind.REWOUND if has_reply(history.firm) else Kind.UNRELATED, found.shared)
        if found.summary is not None and self.locate(history.parts, found.shared)[found.summary] is not None:
            return Match(Kind.REWOUND, found.shared)  # That summary is the one that it had before.
        return found

    def step_after(self, shared: int) -> int:
        """The step at which the session held no more than the first `shared` firm parts; 1 if there is none."""
        while 0 < shared < len(self.positions) and self.positions[shared - 1] == self.positions[shared]:
            shared -= 1
        step = self.ledger.entry(position).step if shared and (position := self.positions[shared - 1]) else 1
        return step if step > self._compacted_at else 1

    def step_before_call(self, step: int) -> int:
        """Back from a step, to before the calls and errors that ended there."""
        while self.ledger.event(step).kind in ("call", "error", "cancelled", "aside"):
            step -= 1
        return step

    def locate(self, parts: Sequence[Part], shared: int) -> list[int | None]:
        """The position of each part that the session has. The first `shared` firm ones are known to be its own."""
        found: list[int | None] = []
        firm = after = 0
        for part in parts:
            if not part.is_firm:
                found.append(self._loose.get(f"{part.mark}@{after}"))
                continue
            if firm == shared:
                break
            found.append(after := self.positions[firm])
            firm += 1
        return found + [None] * (len(parts) - len(found))

    def take(self, history: History, parts: Sequence[Part], found: Match, caller: Caller) -> list[int | None]:
        """Store what is new among the parts of a history that continues or compacts this one. Gives their positions."""
        if found.kind is Kind.COMPACTED:
            self._take_compaction(history, found, caller)
        elif found.cleared:
            self._take_clearing(history, found.cleared)
        positions = self.locate(parts, len(self.marks))
        last_reply = max((at for at, part in enumerate(parts) if part.mark[0] == REPLY and positions[at]), default=0)
        new = [(at, part) for at, part in enumerate(parts) if positions[at] is None]
        for group in as_messages(new):
            before = reversed(range(group[0][0]))
            after = next((positions[at] for at in before if parts[at].is_firm), 0)
            marks = [part.mark if part.is_firm else f"{part.mark}@{after}" for _, part in group]
            position = self._loose.get(marks[0]) or self._append(self._message([p for _, p in group]), None, marks, {})
            for at, _ in group:
                positions[at] = position
        layout = self.session.layout
        if layout.truth.is_managed:
            self._name_standing(parts, [position or NO_POSITION for position in positions], layout.settings.limit)
            is_foreign = any(at < last_reply or _has_thinking(part) for at, part in new)
            is_changed = layout.summaries or layout.stand_ins or layout.position
            if is_foreign and is_changed and layout.settings.thinking_is_bound:
                self.driver.new_epoch("the client's history changed outside the proxy")
        return positions

    def take_reply(self, message: Message, usage: Usage | None, data: EventData) -> None:
        mark = reply_mark(message)
        after = self.positions[-1] if self.positions else 0
        self._append(message, usage, [f"{mark}@{after}" if is_loose(mark) else mark], data)

    def _append(self, message: Message, usage: Usage | None, marks: list[str], data: EventData) -> int:
        self._count = self.session.append(message, usage, data={**data, "marks": marks}).position
        self._note(marks, self._count)
        return self._count

    def _message(self, parts: Sequence[Part]) -> Message:
        whole, blocks = parts[0].turn.message, [block for part in parts for block in part.blocks]
        if self.is_child and parts[0].turn.items[0].get("type") == "agent_message":
            catalog.rename(self.ledger, as_text(parts[0].turn.items[0].get("recipient")), only_if_untitled=True)
        if whole.role != "user" or whole.origin == "injected":
            return whole
        message = authored(blocks)
        if not (self.is_child and message.typed):
            return message
        # Its task must outlive compaction as a person's request does, but another agent wrote it.
        catalog.rename(self.ledger, message.typed, only_if_untitled=True)
        return replace(message, said="", origin=message.origin if self.truth.is_managed else "injected")

    def _name_standing(self, parts: Sequence[Part], positions: list[int], limit: int) -> None:
        injected = [1, *(position for part, position in zip(parts, positions, strict=True) if not part.is_firm)]
        if injected != self._injected:
            self._injected, standing = injected, standing_positions(parts, positions, limit)
            named = self.ledger.marks("standing")
            if standing != (named[-1].data["positions"] if named else []):
                self.session.record("standing", positions=standing)

    def _take_clearing(self, history: History, cleared: Sequence[int]) -> None:
        firm = [part for part in history.parts if part.is_firm]
        for at in cleared:
            self.marks[at] = firm[at].mark
        if not self.truth.is_managed:
            recorded.record_masks(self.session, {firm[at].blocks[0]["tool_use_id"] for at in cleared})

    def _take_compaction(self, history: History, found: Match, caller: Caller) -> None:
        (was, now, count), parts = found.kept, history.parts
        firm = [at for at, part in enumerate(parts) if part.is_firm]
        head = now if count else sum(at <= (found.summary or 0) for at in firm)
        older = dict(zip(self.marks[:was], self.positions, strict=False))
        line = [(mark, older.get(mark, NO_POSITION)) for mark in history.firm[:head]]
        line += zip(history.firm[now : now + count], self.positions[was : was + count], strict=True)
        unknown = [at for at, (_, position) in zip(firm, line[:head], strict=False) if not position]
        text = "\n\n".join(parts[at].text for at in (unknown if found.summary is None else [found.summary]))
        self.marks, self.positions = [mark for mark, _ in line], [position for _, position in line]

        last = min(filter(None, self.positions[head:]), default=self._count + 1) - 1
        sent = [NO_POSITION if at == found.summary else each for at, each in enumerate(self.locate(parts, len(line)))]
        adopt_summary(self.session, last, text, list(dict.fromkeys(at for at in sent if at is not None and at <= last)))
        data: EventData = {"line": line}
        if found.summary is not None and not parts[found.summary].is_firm:
            before = sum(at < found.summary for at in firm)
            data["summary_mark"] = f"{parts[found.summary].mark}@{self.positions[before - 1] if before else 0}"
            self._loose[data["summary_mark"]] = NO_POSITION
        self.introduce(caller, history, data)
        self.summary, self._compacted_at = "", self.ledger.head().step


def _has_thinking(part: Part) -> bool:
    return any(block["type"] in THINKING for block in part.blocks)
