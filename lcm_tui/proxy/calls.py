"""One request to a model, from its arrival to its reply."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

from lcm_tui.core.events import EventData
from lcm_tui.core.messages import Usage
from lcm_tui.core.session_kind import SessionKind
from lcm_tui.core.strings import one_line
from lcm_tui.dialects.dialect import Answer, stale_thinking, too_long
from lcm_tui.dialects.fields import Json
from lcm_tui.proxy.callers import Caller, Purpose
from lcm_tui.proxy.conversation import Conversation, adopt_settings, adopt_steering, is_steered_since
from lcm_tui.proxy.directory import Directory
from lcm_tui.proxy.encodings import encoded
from lcm_tui.proxy.history import History, Kind, Match, reply_mark
from lcm_tui.proxy.rewriting import changes_anything, rewritten
from lcm_tui.store import requests

_LONGEST_ERROR = 600
_REPEATED = "repeated request"


@dataclass(frozen=True, slots=True)
class Failure:
    status: int
    """200 if the error came inside a stream; 0 if the connection failed."""
    message: str
    is_ours: bool = False
    """Whether the client got its reply, and only we could not read it."""

    @property
    def sizes(self) -> tuple[int | None, int | None] | None:
        """If the prompt was too long: the server's count and its window, where it gave them."""
        if self.status not in (200, 400, 413, 422, 500):
            return None
        return too_long(self.message) or ((None, None) if self.status == 413 else None)

    @property
    def is_stale_thinking(self) -> bool:
        return self.status == 400 and stale_thinking(self.message)

    def __str__(self) -> str:
        said = one_line(self.message, _LONGEST_ERROR)
        return f"The upstream answered {self.status}: {said}" if self.status > 200 else said


@dataclass(eq=False)
class Call:
    """`prepare` may take long, and runs on a thread of its own. The other methods are quick, and run on the desk's."""

    directory: Directory
    body: Json
    history: History
    caller: Caller
    purpose: Purpose
    truth: SessionKind
    conversation: Conversation | None = None
    positions: Sequence[int | None] = ()
    interrupted: threading.Event = field(default_factory=threading.Event)
    is_given_up: bool = False
    """After a fault, nothing more of it is stored."""
    _is_taken: bool = False
    """Whether its history is the session's newest."""
    _repeats: int = 0
    """If it was answered before: the step just before that reply."""
    _sent: Json | None = None

    def arrive(self) -> None:
        directory, history, caller = self.directory, self.history, self.caller
        best, found = directory.best(history, caller, self.truth)
        if self.purpose == "turn" and not best and not history.tools and caller.conversation and len(history.firm) == 1:
            main = directory.latest(caller.conversation, self.truth)
            self.purpose = "side request" if main and main.has_tools else "turn"
        if self.purpose != "turn":
            return self._arrive_aside(best, found)
        conversation, found = directory.settle(best, found, history, caller, self.truth)
        self.conversation, conversation.call, conversation.history = conversation, self, history
        if found.kind is Kind.REPEATED:
            self._repeats = conversation.ledger.entry(conversation.positions[-1]).step - 1
            self.positions = conversation.locate(history.parts, found.shared)
            return None
        adopt_settings(conversation.session, directory.settings_for(conversation, history, caller))
        self.positions, self._is_taken = conversation.take(history, history.parts, found, caller), True
        return None

    def _arrive_aside(self, best: Conversation | None, found: Match) -> None:
        """Its last part is the client's own request. Those before may hold a result that no turn will ever send."""
        self.conversation = best or self.directory.latest(self.caller.conversation, self.truth)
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
            is_ours = self.truth.is_managed and self._is_taken
            if is_ours and self.purpose == "turn":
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
        if self.truth.is_managed and any(self.positions):
            if self._is_current and conversation.ledger.head().meter.tokens > conversation.session.settings.limit:
                conversation.driver.settle(may_pause=False)
            at = self._repeats or None
            if changes_anything(conversation.ledger.layout(conversation.ledger.event(at))):
                changed = rewritten(self.body, self.history, self.positions, conversation.session.view(at))
        self._sent, data = changed or self.body, encoded(changed) if changed else None
        if self._is_current and self._is_taken:
            self._record_call(conversation)
        return data

    @property
    def _is_current(self) -> bool:
        """False for a side request, and once the client has sent the same request anew."""
        return self.conversation is not None and self.conversation.call is self

    def _branch(self, source: Conversation) -> tuple[Conversation, int]:
        """Go on in a branch that lacks the first answer to this request. Also gives the step at which it parts."""
        step = source.step_before_call(self._repeats)
        self.conversation = self.directory.branch(source, step, self.history, self.caller)
        return self.conversation, step

    def _record_call(self, conversation: Conversation) -> None:
        sent = conversation.splitter.split(self.history.dialect.NAME, self._sent or self.body)
        conversation.session.record("call", model=self.history.model, request=requests.put(self.directory.store, sent))

    def answered(self, answer: Answer, latency: float) -> None:
        usage = answer.usage and answer.usage.with_receipt(answer.id)
        if not (conversation := self.conversation) or not self._is_current:
            return self._answered_aside(answer, usage, latency)
        data: EventData = {"stop_reason": answer.stop, "latency": latency}
        conversation.call = None
        if self._repeats and reply_mark(answer.message) == conversation.marks[-1]:
            conversation.session.record("aside", **self._spending(_REPEATED, usage, latency))
            return None
        source, step = conversation, 0
        if self._repeats:
            conversation, step = self._branch(source)
            self._record_call(conversation)
        conversation.take_reply(answer.message, usage, data)
        if step:
            adopt_steering(conversation.session, source.session, step)
        if conversation.is_child and not answer.message.blocks("tool_use"):
            conversation.withdraw()
        return None

    def _answered_aside(self, answer: Answer, usage: Usage | None, latency: float) -> None:
        spending = self._spending(_REPEATED if self.purpose == "turn" else self.purpose, usage, latency)
        conversation = self.directory.note_aside(self.conversation, self.caller, self.truth, spending)
        if conversation and self.purpose == "summary":
            conversation.summary = answer.message.prose

    def _spending(self, reason: str, usage: Usage | None, latency: float) -> EventData:
        spent = [usage.as_list()] if usage else []
        return {"reason": reason, "model": self.history.model, "spent": spent, "latency": latency}

    def cure(self, failure: Failure) -> bool:
        """Do what might make the upstream take a managed request that it refused. False if there is nothing to do."""
        if not (self.conversation and self.truth.is_managed and self._is_current and self._is_taken):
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
