"""Finds the conversation that a request belongs to, or begins one."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from lcm_tui.analysis.prices import window_of
from lcm_tui.core.errors import Busy, NotFound
from lcm_tui.core.events import EventData, Lineage
from lcm_tui.core.session_kind import SessionKind
from lcm_tui.core.settings import MAX_WINDOW, MIN_WINDOW, SettingChanges, Settings
from lcm_tui.dialects.dialect import Dialect
from lcm_tui.dialects.fields import Json
from lcm_tui.engine.session import Session
from lcm_tui.proxy.callers import Caller
from lcm_tui.proxy.conversation import Conversation, adopt_steering
from lcm_tui.proxy.history import REPLY, ClientHistory, Kind, Overlap, has_reply
from lcm_tui.store import catalog
from lcm_tui.store.database import Store

_MOST_IN_MEMORY = 64
_MOST_LOADED = 12
_NO_MATCH = Overlap(Kind.UNRELATED, 0)


@dataclass
class Options:
    manage: bool = False
    settings: SettingChanges = field(default_factory=SettingChanges)
    folder: str = ""
    on_session: Callable[[str], None] = lambda id: None
    """Told the session of each turn."""
    command: str = ""
    """The name of the one that is wrapped."""
    window: int = 0
    """The one that its settings give."""
    asks_agents_model: bool = False
    """Whether the agent's own model writes the summaries, if its requests carry an API key."""


class Directory:
    def __init__(self, store: Store, options: Options) -> None:
        self.store = store
        self._options = options
        self._open: dict[str, Conversation] = {}
        """Those used last come last."""
        self._early: deque[tuple[Caller, EventData]] = deque(maxlen=_MOST_IN_MEMORY)

    def close(self) -> None:
        for conversation in list(self._open.values()):
            self.drop(conversation)

    def drop(self, conversation: Conversation) -> None:
        if self._open.get(conversation.ledger.id) is conversation:
            del self._open[conversation.ledger.id]
        conversation.withdraw()

    def drop_idle(self) -> None:
        """After a fault, which may have left any of them ahead of its ledger."""
        for conversation in [each for each in self._open.values() if each.call is None]:
            self.drop(conversation)

    def note_aside(
        self, conversation: Conversation | None, caller: Caller, session_kind: SessionKind, spending: EventData
    ) -> Conversation | None:
        """Record what a side request cost. A title is often asked for before its session has begun."""
        conversation = conversation or self.latest(caller.conversation, session_kind)
        if not conversation and caller.wire.titles_apart:
            conversation = next((each for each in self._of(session_kind) if each.agent == caller.agent), None)
        if conversation:
            conversation.session.record("aside", **spending)
        else:
            self._early.append((caller, spending))
        return conversation

    def retire(self, idle_seconds: float) -> None:
        """Let go of those whose client has been silent. They are read again if it comes back."""
        for conversation in list(self._open.values()):
            if conversation.call is None and time.monotonic() - conversation.used > idle_seconds:
                self._let_go(conversation)

    def _let_go(self, conversation: Conversation) -> None:
        """Keeps a summary that is ready, and does not wait for one."""
        (at_once := threading.Event()).set()
        conversation.wind_up(at_once)
        self.drop(conversation)

    @property
    def is_summarizing(self) -> bool:
        return any(conversation.driver.is_compacting for conversation in self._open.values())

    def wind_up(self, hurry: threading.Event) -> None:
        for conversation in self._open.values():
            conversation.wind_up(hurry)

    def earlier(self, dialect: Dialect, items: list[Json], caller: Caller) -> ClientHistory | None:
        """The history read before that is most like these items."""

        def likeness(history: ClientHistory) -> int:
            return sum(history.items[at : at + 1] == items[at : at + 1] for at in (0, 1, 2, len(history.items) - 3))

        read = [c.history for c in reversed(self._open.values()) if c.history and c.name == caller.conversation]
        return max((history for history in read if history.dialect == dialect), key=likeness, default=None)

    def latest(self, name: str, session_kind: SessionKind) -> Conversation | None:
        """The conversation of that name that was used last, and the main one if side work shares the name."""
        found = [each for each in self._of(session_kind) if each.name == name]
        found = found or (self._load(catalog.named(self.store, session_kind, name, _MOST_LOADED)) if name else [])
        return min(found, key=lambda each: (each.is_child, not each.has_tools), default=None)

    def best(
        self, history: ClientHistory, caller: Caller, session_kind: SessionKind
    ) -> tuple[Conversation | None, Overlap]:
        best = self._best(self._of(session_kind), history, caller)
        if best[1].kind < Kind.REPEATED or not (best[0] and _is_surely(best[0], history, caller)):
            ids = catalog.opening_with(self.store, session_kind, history.firm[0], _MOST_LOADED) if history.firm else []
            if caller.conversation or history.summary_at is not None:
                ids += catalog.named(self.store, session_kind, caller.conversation, _MOST_LOADED)
            if self._load(ids):
                best = self._best(self._of(session_kind), history, caller)
        return best

    def settle(
        self,
        best: Conversation | None,
        found: Overlap,
        history: ClientHistory,
        caller: Caller,
        session_kind: SessionKind,
    ) -> tuple[Conversation, Overlap]:
        """The conversation in which a turn goes on: the `best` one, a branch of it, or a new one."""
        if best and found.kind >= Kind.COMPACTED and best.name == caller.conversation:
            is_retry = bool(best.name) and history.firm == best.fingerprints
            with suppress(Busy):
                if best.call is None or is_retry:
                    best.announce()
                    return self._use(best, caller), found
        is_fork = has_reply(history.firm[: found.shared]) and not (
            caller.parent and best and best.name != caller.conversation
        )
        if best and not (caller.conversation or best.has_system_of(history) or best.connection == caller.connection):
            is_fork = _replies(history.firm[: found.shared]) > 1  # Two agents can get the same greeting.
        if best and (is_fork or (best.name and best.name == caller.conversation)):
            conversation = self.branch(best, step := best.step_after(found.shared), history, caller)
            adopt_steering(conversation.session, best.session, step)
        else:
            conversation = self._begin(history, caller, session_kind)
        return conversation, conversation.match(history, caller)

    def branch(self, source: Conversation, step: int, history: ClientHistory, caller: Caller) -> Conversation:
        known = catalog.info(source.ledger)
        info = catalog.new_info(known.title, known.session_kind, folder=known.folder, relation="branch")
        conversation = Conversation(catalog.branch(source.ledger, step, info))
        if source.call is None:
            source.withdraw()
            conversation.left = source.driver.breakpoints
        return self._introduced(conversation, history, caller)

    def _begin(self, history: ClientHistory, caller: Caller, session_kind: SessionKind) -> Conversation:
        lineage: Lineage = {"folder": history.folder or self._options.folder}
        if (name := caller.parent or caller.conversation) and (parent := self.latest(name, session_kind)):
            # Under one name, another first message is the person's new start or, with other instructions, an agent's.
            if not caller.parent and parent.session.settings.system == history.system:
                return self.branch(parent, 1, history, caller)
            if caller.parent or parent.has_tools:
                step = parent.ledger.entry(parent.positions[-1]).step if any(parent.positions[-1:]) else 1
                lineage |= {"parent": parent.ledger.id, "relation": "subagent", "parent_step": step}
        session = Session.create(self.store, self.settings_of_new(history, caller), "", session_kind, **lineage)
        return self._introduced(Conversation(session.ledger), history, caller)

    def settings_of_new(self, history: ClientHistory, caller: Caller) -> Settings:
        return Settings(**self._options.settings | self._limits(history.model, caller) | self._told(history))

    def settings_for(self, conversation: Conversation, history: ClientHistory, caller: Caller) -> SettingChanges:
        """Flags and a model's limits count once, so that what the person or the upstream changes later stays so."""
        flags: SettingChanges = {} if conversation.has_flags else self._options.settings
        limits = self._limits(history.model, caller)
        is_new = limits != conversation.limits
        conversation.has_flags, conversation.limits = True, limits
        return flags | (limits if is_new else {}) | self._told(history)

    def _told(self, history: ClientHistory) -> SettingChanges:
        """The settings that a request decides."""
        told: SettingChanges = {"model": history.model, "system": history.system, "tools": history.tools}
        return told | {"thinking_is_bound": history.dialect.BINDS_THINKING}

    def _limits(self, model: str, caller: Caller) -> SettingChanges:
        """The client's window counts before the model's, since it would compact by itself past that."""
        if "window" in self._options.settings:
            return {}
        window, compacts_at = caller.wire.limits(model, caller.headers)
        window = self._options.window or window or window_of(model)
        if not MIN_WINDOW <= window <= MAX_WINDOW:
            return {}
        return {"window": window, "compacts_at": 0 if self._options.manage else compacts_at}

    def _introduced(self, conversation: Conversation, history: ClientHistory, caller: Caller) -> Conversation:
        conversation.introduce(caller, history)
        for early in [early for early in self._early if early[0] == caller]:
            self._early.remove(early)
            conversation.session.record("aside", **early[1])
        conversation.announce()
        return self._use(conversation, caller)

    def _use(self, conversation: Conversation, caller: Caller) -> Conversation:
        conversation.connection = caller.connection
        self._open.pop(conversation.ledger.id, None)
        self._open[conversation.ledger.id] = conversation
        idle = [each for each in self._open.values() if each.call is None and each is not conversation]
        for each in idle[:-_MOST_IN_MEMORY]:
            self._let_go(each)
        return conversation

    def _of(self, session_kind: SessionKind) -> list[Conversation]:
        return [each for each in reversed(self._open.values()) if each.session_kind is session_kind]

    def _load(self, ids: Iterable[str]) -> list[Conversation]:
        loaded = {id: Conversation(catalog.find(self.store, id)) for id in dict.fromkeys(ids) if id not in self._open}
        self._open = dict(reversed(loaded.items())) | self._open
        return list(loaded.values())

    def _best(
        self, among: list[Conversation], history: ClientHistory, caller: Caller
    ) -> tuple[Conversation | None, Overlap]:
        best: tuple[Conversation | None, Overlap] = (None, _NO_MATCH)
        top: tuple[int, ...] = ()
        folder = history.folder or self._options.folder
        for each in among:
            is_own = each.name == caller.conversation
            if not is_own and each.fingerprints[:1] != history.firm[:1]:
                continue
            if not (is_own and each.name) and folder and each.folder and folder != each.folder:
                continue
            try:
                each.refresh()
                found = each.match(history, caller)
            except NotFound:
                self.drop(each)  # It was forgotten.
                continue
            if not _may_belong(each, found, history, caller):
                continue
            if (rank := _rank(each, found, history, caller)) > top:
                best, top = (each, found), rank
            is_next = found.kind is Kind.CONTINUED and each.call is None and len(history.firm) - found.shared < 2
            if is_own and is_next and _is_surely(each, history, caller):
                break
        return best


def _is_surely(conversation: Conversation, history: ClientHistory, caller: Caller) -> bool:
    """Whether more than its history says that a request is of this conversation."""
    return bool(caller.conversation) or (
        conversation.connection == caller.connection and conversation.has_system_of(history)
    )


def _may_belong(conversation: Conversation, found: Overlap, history: ClientHistory, caller: Caller) -> bool:
    if found.kind is Kind.UNRELATED:
        return False
    if found.revised or has_reply(history.firm[: found.shared]):
        return True
    if conversation.name != caller.conversation:
        return False
    # Any agent may open with these words. They are a retry if they got no answer, or came on the same connection.
    is_unanswered = found.kind is Kind.CONTINUED and conversation.has_system_of(history)
    return is_unanswered or found.kind is Kind.COMPACTED or _is_surely(conversation, history, caller)


def _rank(conversation: Conversation, found: Overlap, history: ClientHistory, caller: Caller) -> tuple[int, ...]:
    shared = found.shared + len(found.revised)
    signs: tuple[int, ...] = ()
    if not caller.conversation:
        # What the person says next may be the same in two sessions, so only replies count before the other signs.
        theirs, ours = history.system, conversation.session.settings.system
        signs = (
            _replies(history.firm[:shared]),
            theirs == ours,
            found.kind >= Kind.COMPACTED,
            conversation.connection == caller.connection,
            0 if theirs == ours else -len(set(theirs.split()) ^ set(ours.split())),
            conversation.connection is not None,
            found.kind is Kind.CONTINUED and not found.revised,
        )
    # An unanswered opening of another run must not outbid the conversation that the history really follows.
    is_fresh = found.kind is Kind.CONTINUED and shared == len(history.firm)
    is_own, kept = conversation.name == caller.conversation, found.kind is Kind.COMPACTED and found.kept[2]
    return is_own, kept, *signs, shared, not found.revised, is_fresh, found.kind, conversation.call is None


def _replies(fingerprints: Iterable[str]) -> int:
    return sum(each[0] == REPLY for each in fingerprints)
