"""One request to a model, from its arrival to its reply."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

from lcm_tui.clients.wrapping import Purpose, nested
from lcm_tui.core.events import EventData
from lcm_tui.core.messages import Usage
from lcm_tui.core.meter import claude_version
from lcm_tui.core.session_kind import SessionKind
from lcm_tui.core.tokens import content_tokens
from lcm_tui.dialects.dialect import Answer
from lcm_tui.dialects.fields import Json, as_dict
from lcm_tui.proxy.callers import Caller
from lcm_tui.proxy.conversation import Conversation, adopt_settings, adopt_steering, is_steered_since
from lcm_tui.proxy.directory import Directory
from lcm_tui.proxy.encodings import encoded
from lcm_tui.proxy.history import History, Kind, Match, has_reply, reply_fingerprint
from lcm_tui.proxy.replies import Failure
from lcm_tui.proxy.rewriting import changes_anything, rewritten
from lcm_tui.proxy.summarizing import AgentsModel
from lcm_tui.store import requests

_BINDING_FROM = (5, 0)
"""No earlier Claude binds its thinking to the prompt."""
_REPEATED = "repeated request"


@dataclass(eq=False)
class Call:
    """`prepare` may take long, and runs on a thread of its own. The others are quick, and run on the recorder's."""

    directory: Directory
    body: Json
    history: History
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

    def _best(self) -> tuple[Conversation | None, Match]:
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

    def _arrive_aside(self, best: Conversation | None, found: Match) -> None:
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
