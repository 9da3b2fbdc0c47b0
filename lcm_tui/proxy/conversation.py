"""A client's history and the session that holds it."""

import re
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from msgspec import structs

from lcm_tui.clients.authorship import authored, typed_in
from lcm_tui.core.errors import LcmError
from lcm_tui.core.events import EventData, EventKind
from lcm_tui.core.messages import THINKING, Message, Usage, content_text, result_blocks
from lcm_tui.core.requests import Splitter
from lcm_tui.core.settings import SettingChanges
from lcm_tui.core.summaries import OPAQUE, RECORDED
from lcm_tui.dialects.fields import as_text
from lcm_tui.engine import recorded
from lcm_tui.engine.breakpoints import Breakpoints
from lcm_tui.engine.compaction import notes
from lcm_tui.engine.compaction.draft import Draft
from lcm_tui.engine.session import Session
from lcm_tui.engine.summarize.protocol import Written
from lcm_tui.proxy.callers import Caller
from lcm_tui.proxy.history import (
    REPLY,
    ClientHistory,
    HistoryPart,
    Kind,
    Overlap,
    as_messages,
    has_reply,
    is_loose,
    match,
    reply_fingerprint,
)
from lcm_tui.proxy.standing import standing_positions
from lcm_tui.proxy.summarizing import ProxyDriver
from lcm_tui.store import catalog, processes
from lcm_tui.store.ledger import Ledger

_SEALED = Written("(The client's own summary of these messages is not shown here.)", OPAQUE)
_LONGEST_NOTE = 4000
_NOTE_OPENING = 24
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
    return session.layout.session_kind.is_managed and any(
        event.kind not in ("compaction", "epoch")
        or event.data.get("trigger") == "manual"
        or event.data.get("reason") == _CARRIED_OVER
        for event in session.ledger.find_events(*_CHANGES, first=step + 1)
    )


def adopt_steering(branch: Session, source: Session, step: int) -> None:
    """Going back to `step` of the source takes back the client's turns, but not what the person has changed since.

    Any draft has the strikes and rules of all branches. Summaries come along if they cover only what both share,
    even those that nobody asked for: a client that edits its last message in every call would pay for them each time.
    """
    if not source.layout.session_kind.is_managed:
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
    if not session.layout.session_kind.is_managed:
        recorded.record_compaction(session, last, text or None, kept)
        return
    # The prompt is still ours to make, so the task, the pins and the person's words outlive this summary too.
    draft = Draft(session.view(), "compaction")
    draft.data["trigger"] = "recorded"
    draft.set_summaries([summary for summary in draft.summaries if summary.last <= last])
    if covered := [item for item in draft.context if item.last <= last]:
        draft.put(draft.make_summary(covered, Written(text, RECORDED) if text else _SEALED))
        session.apply(draft)


NO_POSITION = 0
"""Of a part that is no message of the session: the client's own summary, and the words around it."""


class Conversation:
    """All that it knows comes from the ledger, so after a fault it is dropped and made again."""

    def __init__(self, ledger: Ledger) -> None:
        self.session = Session(ledger)
        self.ledger = ledger
        self.driver = ProxyDriver(self.session)
        self.preparing = threading.Lock()
        self.splitter = Splitter()
        self.call: object | None = None
        """The call that is under way."""
        self.left: Breakpoints | None = None
        """Of the session that its client left for this branch, until a call has waited for them to follow."""
        self.history: ClientHistory | None = None
        self.has_flags = False
        """Whether this proxy's flags have been applied to it."""
        self.limits: SettingChanges = {}
        """Those of its model that were applied last."""
        self.summary = ""
        """What the client last had its model write as a summary."""
        self.used = time.monotonic()
        self.connection: object = None
        """The one on which its newest turn came; None until it has had one through this proxy."""
        self._last_part: HistoryPart | None = None
        self._note_opening = ""
        """How the note begins with which this client ends a request, and which it does not keep."""
        self._withdraw: Callable[[], None] | None = None
        self._injected: list[int] = []
        self._load()

    def _load(self) -> None:
        self.name = self.agent = ""
        info = catalog.info(self.ledger)
        self.session_kind, self.is_child = info.session_kind, info.relation == "subagent"
        self.fingerprints: list[str] = []
        """Of the firm parts that the client holds, in its order."""
        self.positions: list[int] = []
        self._loose: dict[str, int] = {}
        self._compacted_at = 0
        self.folder = info.folder
        self.withheld: set[int] = set()
        """The replies whose thinking the client was not given."""
        self.taken_back: set[int] = set()
        """The messages that the client sent only once."""
        self._unsaved: EventData = {}
        for event in self.ledger.events():
            if event.kind == "client":
                self.name, self.agent = event.data["conversation"], event.data["agent"]
            if "line" in event.data:
                self.fingerprints = [fingerprint for fingerprint, _ in event.data["line"]]
                self.positions = [position for _, position in event.data["line"]]
                self._compacted_at = event.step
            if "summary_mark" in event.data:
                self._loose[event.data["summary_mark"]] = NO_POSITION
            if "revised" in event.data:
                self._revise(*event.data["revised"])
            if "withheld" in event.data:
                self.withheld.add(event.position)
            self._note(event.data.get("marks", ()), event.position)
            self._count = event.position

    def _note(self, fingerprints: Sequence[str], position: int) -> None:
        for fingerprint in fingerprints:
            if is_loose(fingerprint):
                self._loose[fingerprint] = position
            else:
                self.fingerprints.append(fingerprint)
                self.positions.append(position)

    def _revise(self, shared: int, line: Sequence[tuple[str, int]]) -> None:
        before = set(self.positions[shared:])
        self.fingerprints[shared:] = [fingerprint for fingerprint, _ in line]
        self.positions[shared:] = [position for _, position in line]
        self.taken_back |= before - set(self.positions[max(shared - 1, 0) :])
        self.withheld.clear()  # That thinking followed what is gone.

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

    def wind_up(self, hurry: threading.Event) -> None:
        """Before it is let go. Its session may have been forgotten, and its summary may have failed."""
        with self.preparing, suppress(LcmError):
            self.driver.wind_up(hurry)

    def introduce(self, caller: Caller, history: ClientHistory, data: EventData | None = None) -> None:
        self.name, self.agent = caller.conversation, caller.agent
        known: EventData = {"agent": caller.agent, "conversation": self.name, "opening": "".join(history.firm[:1])}
        self.session.record("client", **(known | (data or {})))

    def match(self, history: ClientHistory, caller: Caller) -> Overlap:
        is_named = bool(self.name) and self.name == caller.conversation
        found = match(self.fingerprints, history, is_named=is_named, summary=self.summary)
        may_be_revised = is_named or has_reply(history.firm[: found.shared]) or self.has_system_of(history)
        if found.kind < Kind.REPEATED and may_be_revised and (line := self._revision(history, found.shared)):
            return Overlap(Kind.CONTINUED, found.shared, found.cleared, revised=line)
        if (
            found.kind < Kind.COMPACTED
            and self.fingerprints
            and self.fingerprints[-1][0] == REPLY
            and self.positions[-1]
        ):
            reply = self.ledger.message(self.ledger.entry(self.positions[-1])).prose
            found = match(self.fingerprints, history, is_named=is_named, summary=self.summary, last_reply=reply)
        if found.kind is Kind.REPEATED and not self.has_system_of(history):
            return Overlap(Kind.REWOUND if has_reply(history.firm) else Kind.UNRELATED, found.shared)
        if found.summary is not None and self.locate(history.parts, found.shared)[found.summary] is not None:
            return Overlap(Kind.REWOUND, found.shared)  # That summary is the one that it had before.
        return found

    def has_system_of(self, history: ClientHistory) -> bool:
        return history.system == self.session.settings.system

    def _revision(self, history: ClientHistory, shared: int) -> list[tuple[str, int]]:
        """If the history has our last reply, but only some of what that answered: its line from `shared` to there."""
        was = list(zip(self.fingerprints[shared:], self.positions[shared:], strict=True))
        if not was or has_reply(self.fingerprints[shared:-1]):
            return []
        line: list[tuple[str, int]] = []
        for part in [part for part in history.parts if part.is_firm][shared:]:
            if part.fingerprint[0] == REPLY:
                return [*line, was[-1]] if part.fingerprint == was[-1][0] and (shared or line) else []
            text = part.text.strip()
            holders = (at for known, at in was[:-1] if known == part.fingerprint or (text and text in self._text(at)))
            if (position := next(holders, None)) is None:
                break
            line.append((part.fingerprint, position))
        return []

    def _text(self, position: int) -> str:
        return self.ledger.message(self.ledger.entry(position)).text if position else ""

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

    def locate(self, parts: Sequence[HistoryPart], shared: int) -> list[int | None]:
        """The position of each part that the session has. The first `shared` firm ones are known to be its own."""
        found: list[int | None] = []
        firm = after = 0
        for part in parts:
            if not part.is_firm:
                found.append(self._loose.get(f"{part.fingerprint}@{after}"))
                continue
            if firm == shared:
                break
            found.append(after := self.positions[firm])
            firm += 1
        return found + [None] * (len(parts) - len(found))

    def take(
        self, history: ClientHistory, parts: Sequence[HistoryPart], found: Overlap, caller: Caller
    ) -> list[int | None]:
        """Store what is new among the parts of a history that continues or compacts this one. Gives their positions."""
        if found.kind is Kind.COMPACTED:
            self._take_compaction(history, found, caller)
        elif found.cleared:
            self._take_clearing(history, found.cleared)
        if found.revised:
            self._take_revision(history, found)
            if not found.shared:
                self.introduce(caller, history)  # It is looked up by its opening.
        positions = self.locate(parts, len(self.fingerprints))
        last_reply = max(
            (at for at, part in enumerate(parts) if part.fingerprint[0] == REPLY and positions[at]), default=0
        )
        new = [(at, part) for at, part in enumerate(parts) if positions[at] is None]
        self._last_part = last = parts[-1] if parts else None
        is_note = sum(part.is_firm for _, part in new) > 1 and self._note_opening == _opening(parts[-1]) != ""
        for group in [*as_messages(new[:-1]), new[-1:]] if is_note else as_messages(new):
            before = reversed(range(group[0][0]))
            after = next((positions[at] for at in before if parts[at].is_firm), 0)
            fingerprints = [part.fingerprint if part.is_firm else f"{part.fingerprint}@{after}" for _, part in group]
            message = self._message([part for _, part in group])
            if is_note and group[0][1] is last:
                message = structs.replace(message, said="", origin="injected")
            position = self._loose.get(fingerprints[0]) or self._append(message, None, fingerprints, {})
            for at, _ in group:
                positions[at] = position
        layout = self.session.layout
        if layout.session_kind.is_managed:
            self._name_standing(parts, [position or NO_POSITION for position in positions], layout.settings.limit)
            is_foreign = any(at < last_reply or _has_thinking(part) for at, part in new)
            is_changed = layout.summaries or layout.stand_ins or layout.position
            if is_foreign and is_changed and layout.settings.thinking_is_bound:
                self.driver.new_epoch("the client's history changed outside the proxy")
        return positions

    def take_reply(self, message: Message, usage: Usage | None, data: EventData) -> None:
        fingerprint = reply_fingerprint(message)
        after = self.positions[-1] if self.positions else 0
        self._append(message, usage, [f"{fingerprint}@{after}" if is_loose(fingerprint) else fingerprint], data)

    def _append(self, message: Message, usage: Usage | None, fingerprints: list[str], data: EventData) -> int:
        data, self._unsaved = {**data, **self._unsaved, "marks": fingerprints}, {}
        self._count = self.session.append(message, usage, data=data).position
        if "withheld" in data:
            self.withheld.add(self._count)
        self._note(fingerprints, self._count)
        return self._count

    def _message(self, parts: Sequence[HistoryPart]) -> Message:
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
        return structs.replace(message, said="", origin=message.origin if self.session_kind.is_managed else "injected")

    def _name_standing(self, parts: Sequence[HistoryPart], positions: list[int], limit: int) -> None:
        injected = [1, *(position for part, position in zip(parts, positions, strict=True) if not part.is_firm)]
        if injected != self._injected:
            self._injected, standing = injected, standing_positions(parts, positions, limit)
            named = self.ledger.find_events("standing")
            if standing != (named[-1].data["positions"] if named else []):
                self.session.record("standing", positions=standing)

    def _take_revision(self, history: ClientHistory, found: Overlap) -> None:
        line, last = list(found.revised), self._last_part
        is_shorter = found.shared + len(line) < len(self.fingerprints)
        if is_shorter and last and last.fingerprint not in dict(line):
            self._note_opening = _opening(last)
        revised = sorted(set(self.positions[found.shared : -1]) - {NO_POSITION})
        self._revise(found.shared, line)
        self._unsaved = {"revised": (found.shared, line)}
        if retyped := list(self._retyped(history, revised)):
            self._unsaved["retyped"] = retyped

    def _retyped(self, history: ClientHistory, positions: Sequence[int]) -> Iterator[tuple[int, str]]:
        """What the client did not keep of these messages was never the person's."""
        firm = [part for part in history.parts if part.is_firm]
        for position in positions:
            kept = (part for part, at in zip(firm, self.positions, strict=False) if at == position)
            typed = typed_in([block for part in kept for block in part.blocks])
            if len(typed) < len(self.ledger.message(self.ledger.entry(position)).typed):
                yield position, typed

    def _take_clearing(self, history: ClientHistory, cleared: Sequence[int]) -> None:
        firm = [part for part in history.parts if part.is_firm]
        for at in cleared:
            self.fingerprints[at] = firm[at].fingerprint
        emptied = [firm[at] for at in cleared if not self._only_lost_a_note(firm[at], self.positions[at])]
        if emptied and not self.session_kind.is_managed:
            recorded.record_masks(self.session, {part.blocks[0]["tool_use_id"] for part in emptied})

    def _only_lost_a_note(self, result: HistoryPart, position: int) -> bool:
        now = content_text(result_blocks(result.blocks[0]))
        blocks = self.ledger.message(self.ledger.entry(position)).blocks("tool_result") if position else []
        texts = [content_text(result_blocks(each)) for each in blocks]
        return bool(now) and any(text.startswith(now) and len(text) - len(now) < _LONGEST_NOTE for text in texts)

    def _take_compaction(self, history: ClientHistory, found: Overlap, caller: Caller) -> None:
        (was, now, count), parts = found.kept, history.parts
        firm = [at for at, part in enumerate(parts) if part.is_firm]
        head = now if count else sum(at <= (found.summary or 0) for at in firm)
        older = dict(zip(self.fingerprints[:was], self.positions, strict=False))
        line = [(fingerprint, older.get(fingerprint, NO_POSITION)) for fingerprint in history.firm[:head]]
        line += zip(history.firm[now : now + count], self.positions[was : was + count], strict=True)
        unknown = [at for at, (_, position) in zip(firm, line[:head], strict=False) if not position]
        text = "\n\n".join(parts[at].text for at in (unknown if found.summary is None else [found.summary]))
        self.fingerprints, self.positions = [fingerprint for fingerprint, _ in line], [position for _, position in line]

        last = min(filter(None, self.positions[head:]), default=self._count + 1) - 1
        sent = [NO_POSITION if at == found.summary else each for at, each in enumerate(self.locate(parts, len(line)))]
        adopt_summary(self.session, last, text, list(dict.fromkeys(at for at in sent if at is not None and at <= last)))
        data: EventData = {"line": line}
        if found.summary is not None and not parts[found.summary].is_firm:
            before = sum(at < found.summary for at in firm)
            data["summary_mark"] = f"{parts[found.summary].fingerprint}@{self.positions[before - 1] if before else 0}"
            self._loose[data["summary_mark"]] = NO_POSITION
        self.introduce(caller, history, data)
        self.summary, self._compacted_at = "", self.ledger.head().step


def _opening(part: HistoryPart) -> str:
    return re.sub(r"\d", "", part.text)[:_NOTE_OPENING]


def _has_thinking(part: HistoryPart) -> bool:
    return any(block["type"] in THINKING for block in part.blocks)
