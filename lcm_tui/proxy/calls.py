"""One request to a model, from its arrival to its reply.

A managed one is rewritten: the client's own items, with the engine's text in place of those that it folded.
"""

import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from lcm_tui.clients.wrapping import Purpose, nested
from lcm_tui.core.events import Entry, EventData
from lcm_tui.core.layout import Layout, StandIn
from lcm_tui.core.messages import THINKING, Block, Message, Usage, is_blank
from lcm_tui.core.meter import claude_version
from lcm_tui.core.requests import HISTORY_FIELD
from lcm_tui.core.session_kind import SessionKind
from lcm_tui.core.summaries import Summary
from lcm_tui.core.tokens import content_tokens
from lcm_tui.dialects.dialect import Answer
from lcm_tui.dialects.fields import Json, as_dict
from lcm_tui.engine.prompt.assembly import row_blocks
from lcm_tui.engine.prompt.view import View, shown_message, stand_in_for
from lcm_tui.engine.prompt.wording import wording_of
from lcm_tui.proxy.callers import Caller
from lcm_tui.proxy.conversation import NO_POSITION, Conversation, adopt_settings, adopt_steering, is_steered_since
from lcm_tui.proxy.directory import Directory
from lcm_tui.proxy.encodings import encoded
from lcm_tui.proxy.history import ClientHistory, HistoryPart, Kind, Overlap, has_reply, reply_fingerprint
from lcm_tui.proxy.replies import Failure
from lcm_tui.proxy.summarizing import AgentsModel
from lcm_tui.store import requests
from lcm_tui.store.ledger import END


def changes_anything(layout: Layout) -> bool:
    return bool(layout.summaries or layout.stand_ins or layout.position or any(note.text for note in layout.notes))


def rewritten(
    body: Json, history: ClientHistory, positions: Sequence[int | None], conversation: Conversation, step: int | None
) -> Json | None:
    """None if the engine has nothing to change. A part without a position is sent as it is."""
    view = conversation.session.view(step)
    layout, held = view.layout, {position for position in positions if position}
    plan, out = _Plan(view, held, conversation.taken_back), history.dialect.Splicer()

    def add_ours(before: int) -> None:
        if blocks := plan.take_before(before):
            out.add_ours(history.dialect.write(Message("user", blocks, "injected")))

    # A part that the client put into an old message has a late position, so ours go by the firm part that follows.
    places, following = [0] * len(positions), END
    for at in reversed(range(len(positions))):
        places[at] = min(following, END if (position := positions[at]) is None else position)
        following = places[at] if history.parts[at].is_firm and position != NO_POSITION else following
    counts: Counter[int | None] = Counter()
    chosen = [
        (part, position, place)
        for part, position, place in zip(history.parts, positions, places, strict=True)
        if position is None or position in plan.passing or part.is_sealed_summary
    ]
    for turn, group in groupby(chosen, lambda each: each[0].turn):
        members, texts = list(group), []
        for _, position, _ in members:
            stand_in = plan.passing.get(position or 0)
            texts.append(stand_in.texts[counts[position]] if stand_in and stand_in.texts else None)
            counts[position] += 1
        position = members[0][1]
        if turn.message.role != "assistant":
            items = _user_items([part for part, _, _ in members], texts)
        elif position and plan.passing[position]:
            shown = shown_message(view.ledger, layout, view.ledger.entry(position))
            items = out.shortened(turn.items, history.dialect.write(shown), shown)
        elif position and position <= layout.position:
            items = out.reply_with(turn.items, None)
        elif position in conversation.withheld:
            items = out.reply_with(turn.items, view.ledger.message(view.ledger.entry(position)))
        else:
            items = list(turn.items)
        add_ours(members[-1][2])
        for item in items:
            out.add_clients(item, is_moved=all(position in plan.standing for _, position, _ in members))
    add_ours(END)
    items = out.finish(body, history.items[: history.lead])
    return None if items == history.items else body | {HISTORY_FIELD[history.dialect.NAME]: items}


class _Plan:
    """The prompt's rows, parted into those that the client's items give and those that we write."""

    def __init__(self, view: View, held: set[int], taken_back: set[int]) -> None:
        layout, wording = view.layout, wording_of(view.layout)
        self.passing: dict[int, StandIn | None] = {}
        self.standing: set[int] = set()
        self._ours: list[tuple[int, list[Block]]] = []
        newest, after, can_answer = max(held, default=0), 0, False
        for row in view.estimated_rows():
            if (source := row.source) is None:
                continue
            if isinstance(source, Summary):
                after, can_answer = source.last, False
            is_message = isinstance(source, Entry) and row.kind in ("message", "tool_result")
            if not isinstance(source, Entry) or not (is_message or row.kind == "standing"):
                self._ours.append((after, row_blocks(view, row)))
                continue
            if not is_message:
                self.standing.add(source.position)
                self.passing[source.position] = None
                continue
            after, is_reply = source.position, source.role == "assistant"
            in_old_loop = layout.as_text_from is not None and layout.as_text_from <= after <= layout.position
            passes = after in held and (not in_old_loop if is_reply else can_answer or not source.results)
            can_answer = passes if is_reply else can_answer
            if passes:
                self.passing[after] = stand_in_for(layout, source)
            elif source.origin != "injected" and after <= newest and after not in taken_back:
                self._ours.append((after, wording.as_text(shown_message(view.ledger, layout, source))))
        self._ours.reverse()

    def take_before(self, position: int) -> list[Block]:
        blocks: list[Block] = []
        while self._ours and self._ours[-1][0] < position:
            blocks += self._ours.pop()[1]
        return [block for block in blocks if not is_blank(block) and block["type"] not in THINKING]


def _user_items(parts: Sequence[HistoryPart], texts: Sequence[str | None]) -> list[Json]:
    """The turn's item with only these parts, each replaced by its text if it has one."""
    [item], content = parts[0].turn.items, parts[0].turn.message.content
    if (parts[0].index is None or len(parts) == len(content)) and all(text is None for text in texts):
        return [item]
    if "output" in item or item.get("role") in ("tool", "function"):
        return [item | {"output" if "output" in item else "content": texts[0]}]
    if not isinstance(blocks := item.get("content"), list):
        return [item | {"content": texts[0]}] if isinstance(blocks, str) else [item]
    shown = [_block(blocks[part.index or 0], text) for part, text in zip(parts, texts, strict=True) if text != ""]
    return [item | {"content": shown}] if shown else []


def _block(block: Json, text: str | None) -> Json:
    if text is None:
        return block
    if block["type"] == "tool_result":
        return block | {"content": text}
    return {"type": "input_text" if block["type"].startswith("input_") else "text", "text": text}


_BINDING_FROM = (5, 0)
"""No earlier Claude binds its thinking to the prompt."""
_REPEATED = "repeated request"


@dataclass(eq=False)
class ProxiedCall:
    """`prepare` may take long, and runs on a thread of its own. The others are quick, and run on the recorder's."""

    directory: Directory
    body: Json
    history: ClientHistory
    caller: Caller
    purpose: Purpose
    session_kind: SessionKind
    conversation: Conversation | None = None
    positions: Sequence[int | None] = ()
    interrupted: threading.Event = field(default_factory=threading.Event)
    is_given_up: bool = False
    """After a fault, nothing more of it is stored."""
    agents_model: AgentsModel | None = None
    withholds: bool = False
    """Whether the reply's thinking is kept from the client, with whose own history it would not be valid."""
    _is_taken: bool = False
    """Whether its history is the session's newest."""
    _repeats: int = 0
    """If it was answered before: the step just before that reply."""
    _sent: Json | None = None

    def arrive(self) -> None:
        directory, history, caller = self.directory, self.history, self.caller
        best, found = self._best()
        if self.purpose != "turn":
            return self._arrive_aside(best, found)
        conversation, found = directory.settle(best, found, history, caller, self.session_kind)
        self.conversation, conversation.call, conversation.history = conversation, self, history
        if found.kind is Kind.REPEATED:
            self._repeats = conversation.ledger.entry(conversation.positions[-1]).step - 1
            self.positions = conversation.locate(history.parts, found.shared)
            return None
        adopt_settings(conversation.session, directory.settings_for(conversation, history, caller))
        self.positions, self._is_taken = conversation.take(history, history.parts, found, caller), True
        return None

    def _best(self) -> tuple[Conversation | None, Overlap]:
        best, found = self.directory.best(self.history, self.caller, self.session_kind)
        if self.purpose == "turn" and not (found.shared or found.revised) and self._is_side_request():
            self.purpose = "side request"
            return None, found
        return best, found

    def _is_side_request(self) -> bool:
        """Of one that shares nothing with a session: whether it only asks a question on an agent's behalf."""
        history, name = self.history, self.caller.conversation
        if history.tools and as_dict(self.body.get("tool_choice")).get("type") not in ("tool", "function"):
            return False
        main = self.directory.latest(name, self.session_kind)
        is_beside = bool(main and main.has_tools and not (history.tools and main.has_system_of(history)))
        if name and is_beside:
            return True
        # With only one of those signs, it is enough to keep us from cutting a long question short.
        if not (name or is_beside) or not self.session_kind.is_managed or has_reply(history.firm):
            return False
        settings = self.directory.settings_of_new(history, self.caller)
        return sum(content_tokens(part.blocks) for part in history.parts) > settings.limit * settings.threshold / 2

    def _arrive_aside(self, best: Conversation | None, found: Overlap) -> None:
        """Its last part is the client's own request. Those before may hold a result that no turn will ever send."""
        self.conversation = best or self.directory.latest(self.caller.conversation, self.session_kind)
        if best is None:
            return
        if found.kind is Kind.CONTINUED and best.call is None and best.name == self.caller.conversation:
            self.positions = [*best.take(self.history, self.history.parts[:-1], found, self.caller), None]
            self._is_taken = True
        else:
            self.positions = best.locate(self.history.parts, found.shared)

    def prepare(self) -> None:
        """Compact if that is due, and wait at a breakpoint."""
        if not (conversation := self.conversation) or not (self._is_taken or self._repeats):
            return
        with conversation.preparing:
            driver = conversation.driver
            driver.interrupted = self.interrupted
            if left := conversation.left:
                driver.breakpoints.wait_for_handover(left, self.interrupted)
                conversation.left = None
            is_ours = self.session_kind.is_managed and self._is_taken
            if is_ours and self.purpose == "turn":
                driver.agents_model = self.agents_model
                driver.prepare()
            elif is_ours:
                driver.settle(may_pause=False)
            elif self.purpose == "turn":
                driver.breakpoints.at_call(self.interrupted)

    def depart(self) -> bytes | None:
        """Record the call. Returns the body to send, or None if that is the client's own."""
        if not (conversation := self.conversation):
            return None
        if self._repeats and self._is_current and is_steered_since(conversation.session, self._repeats):
            conversation.call, source = None, conversation
            conversation, step = self._branch(source)
            adopt_steering(conversation.session, source.session, step)
            conversation.call, self._repeats, self._is_taken = self, 0, True
        changed = None
        if self.session_kind.is_managed and any(self.positions):
            if self._is_current and conversation.ledger.head().meter.tokens > conversation.session.settings.limit:
                conversation.driver.settle(may_pause=False)
            changed = self._rewritten(conversation, self._repeats or None)
        self._sent, data = changed or self.body, encoded(changed) if changed else None
        if self._is_current and self._is_taken:
            self._record_call(conversation)
        return data

    def depart_unrecorded(self) -> bytes | None:
        """The body to send if nothing can be written. What the session lacks goes as it came."""
        best, found = self._best()
        if not (self.session_kind.is_managed and best and found.kind >= Kind.REPEATED):
            return None
        self.positions = best.locate(self.history.parts, found.shared)
        at = best.ledger.entry(best.positions[-1]).step - 1 if found.kind is Kind.REPEATED else None
        changed = self._rewritten(best, at)
        return encoded(changed) if changed else None

    def _rewritten(self, conversation: Conversation, step: int | None) -> Json | None:
        changed = None
        if changes_anything(conversation.ledger.layout(conversation.ledger.event(step))):
            changed = rewritten(self.body, self.history, self.positions, conversation, step)
        self.withholds = bool(changed) and self.purpose == "turn" and self._would_be_stuck
        return changed

    @property
    def _would_be_stuck(self) -> bool:
        """Whether the client, run without us, would be refused for good over thinking that is bound to our prompts."""
        asks_to_drop = nested(self.body, "thinking", "block_binding", "prefix_mismatch_behavior") == "drop_block"
        is_bound = (
            self.history.dialect.BINDS_THINKING and not (0, 0) < claude_version(self.history.model) < _BINDING_FROM
        )
        return is_bound and not (asks_to_drop or self.caller.wire.drops_stale_thinking)

    @property
    def _is_current(self) -> bool:
        """False for a side request, and once the client has sent the same request anew."""
        return self.conversation is not None and self.conversation.call is self

    def _branch(self, source: Conversation) -> tuple[Conversation, int]:
        """Go on in a branch that lacks the first answer to this request. Also gives the step at which it parts."""
        step = source.step_before_call(self._repeats)
        self.conversation = self.directory.branch(source, step, self.history, self.caller)
        return self.conversation, step

    def _record_call(self, conversation: Conversation, model: str = "") -> None:
        sent = conversation.splitter.split(self.history.dialect.NAME, self._sent or self.body)
        conversation.session.record(
            "call", model=model or self.history.model, request=requests.put(self.directory.store, sent)
        )

    def answered(self, answer: Answer, latency: float) -> None:
        usage = answer.usage and answer.usage.with_receipt(answer.id)
        for model, more in answer.other_passes:
            spending = self._spending("further pass", more, latency) | {"model": model}
            self.directory.note_aside(self.conversation, self.caller, self.session_kind, spending)
        if not (conversation := self.conversation) or not self._is_current:
            return self._answered_aside(answer, usage, latency)
        data: EventData = {"stop_reason": answer.stop, "latency": latency}
        if self.withholds:
            data["withheld"] = True
        conversation.call = None
        if self._repeats and reply_fingerprint(answer.message) == conversation.fingerprints[-1]:
            conversation.session.record("aside", **self._spending(_REPEATED, usage, latency))
            return None
        source, step = conversation, 0
        if self._repeats:
            conversation, step = self._branch(source)
            self._record_call(conversation, answer.model if answer.is_fallback else "")
        elif answer.is_fallback:
            self._record_call(conversation, answer.model)  # A call of its own, since it has that model's price.
        conversation.take_reply(answer.message, usage, data)
        if step:
            adopt_steering(conversation.session, source.session, step)
        if conversation.is_child and not answer.message.blocks("tool_use"):
            conversation.withdraw()
        return None

    def _answered_aside(self, answer: Answer, usage: Usage | None, latency: float) -> None:
        spending = self._spending(_REPEATED if self.purpose == "turn" else self.purpose, usage, latency)
        conversation = self.directory.note_aside(self.conversation, self.caller, self.session_kind, spending)
        if conversation and self.purpose == "summary":
            conversation.summary = answer.message.prose

    def _spending(self, reason: str, usage: Usage | None, latency: float) -> EventData:
        spent = [usage.as_list()] if usage else []
        return {"reason": reason, "model": self.history.model, "spent": spent, "latency": latency}

    def cure(self, failure: Failure) -> bool:
        """Do what might make the upstream take a managed request that it refused. False if there is nothing to do."""
        if not (self.conversation and self.session_kind.is_managed and self._is_current and self._is_taken):
            return False
        if sizes := failure.sizes:
            self.conversation.driver.overflowed(str(failure), *sizes)
        elif failure.is_stale_thinking:
            self.conversation.session.record("error", message=str(failure))
            self.conversation.driver.new_epoch("the upstream refused earlier thinking")
        return bool(sizes) or failure.is_stale_thinking

    def failed(self, failure: Failure | None, latency: float) -> None:
        """Without a failure, the client hung up."""
        if (conversation := self.conversation) and self._is_current:
            conversation.call = None
            if failure:
                conversation.session.record("error", message=str(failure), latency=latency)
            else:
                conversation.session.record("cancelled", reason="The client hung up.")
