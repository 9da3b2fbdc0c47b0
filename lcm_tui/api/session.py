"""The public `Store` and `Session`, and the recall tools that a session answers."""

import asyncio
import copy
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Literal, Self, overload
from weakref import WeakSet

from lcm_tui.analysis import recall
from lcm_tui.api import conversation
from lcm_tui.api.conversation import DrivenSession
from lcm_tui.core.errors import BadInput, NotFound
from lcm_tui.core.settings import DEFAULT_WINDOW, OFFLINE, Settings
from lcm_tui.core.stored import checked
from lcm_tui.core.strings import sendable
from lcm_tui.core.summaries import Summary
from lcm_tui.dialects.fields import arguments_of, as_dict
from lcm_tui.engine import session as engine
from lcm_tui.engine import steering
from lcm_tui.engine.prompt.dag import find_item
from lcm_tui.engine.summarize.escalation import Summarize
from lcm_tui.present import shapes
from lcm_tui.present.hits import HitJson
from lcm_tui.store import catalog, database
from lcm_tui.store.location import default_path
from lcm_tui.store.processes import driving

if TYPE_CHECKING:
    from lcm_tui.present.audit import AuditJson, TraceJson

RECALL_TOOLS: list[dict[str, Any]] = [dict(tool) for tool in copy.deepcopy(recall.TOOLS)]
"""Definitions of `lcm_grep`, `lcm_describe` and `lcm_expand`, for a session's `tools`. `Session.recall` runs them."""


class Session:
    """One conversation, from `Store.create` or `Store.resume`. Any thread may use it.

    From its first change until `close`, this process alone may add to it. Others can still watch and steer it.
    """

    def __init__(self, _session: engine.Session, _open: "WeakSet[Session]", _function: Summarize | None = None) -> None:
        self._session, self._open, self._function = _session, _open, _function
        self._conversation = DrivenSession(_session)
        self._conversation.summarize_with(_function)
        self._claiming = threading.Lock()
        self._claim: ExitStack | None = None
        _open.add(self)

    @property
    def id(self) -> str:
        return self._session.id

    @overload
    def append(self, role: Literal["user", "assistant"], content: str | Iterable[object]) -> str: ...

    @overload
    def append(self, role: object, /) -> str: ...

    def append(self, role: object, content: object = None) -> str:
        """Store a message, and return its id. Give a role and its content, or a whole message of either SDK."""
        content = list(content) if isinstance(content, Iterator) else content
        given = {"role": role, "content": content} if isinstance(role, str) or content is not None else role
        message = conversation.message(given, self._session.settings.provider)
        return self._held().append(message).id

    def request(self) -> dict[str, Any]:
        """Compact if it is due, record the next call, and return its arguments for the provider's SDK."""
        return self._held().request()

    async def arequest(self) -> dict[str, Any]:
        """As `request`, without holding up the event loop. Cancelling it ends a wait for a summarizer."""
        cancelled = threading.Event()
        try:
            return await asyncio.to_thread(lambda: self._held().request(cancelled))
        finally:
            cancelled.set()

    def record(self, reply: object) -> str:
        """Store what either SDK returned, or the same as a dict, with its usage. Returns the message's id."""
        message, usage = conversation.reply(reply, self._session.settings.provider)
        return self._held().append(message, usage).id

    def record_error(self, error: BaseException | str) -> bool:
        """Note a failed call. True if the server refused the prompt for a reason that the next `request` mends."""
        return self._held().record_error(error)

    def recall(self, name: str, arguments: Mapping[str, object] | str) -> str:
        """Run one of `RECALL_TOOLS`. The text is a page that fits the prompt, or tells the model of its mistake."""
        try:
            budget = recall.page_tokens(self._session.ledger)
            return sendable(recall.answer([self._session.ledger], name, as_dict(arguments_of(arguments)), budget))
        except (BadInput, NotFound) as error:
            return sendable(f"Error: {error}")

    def configure(
        self,
        *,
        provider: str | None = None,
        model: str | None = None,
        system: str | None = None,
        tools: Iterable[object] | None = None,
        window: int | None = None,
        threshold: float | None = None,
        strategy: str | None = None,
        words: bool | None = None,
        summarizer: str | Callable[[str], str] | None = None,
    ) -> None:
        """Change any of `Store.create`'s settings from the next call on."""
        name, function = (None, self._function) if summarizer is None else conversation.summarizer(summarizer)
        chosen: dict[str, object] = {"provider": provider, "model": model, "system": system, "tools": tools}
        chosen |= {"window": window, "threshold": threshold, "strategy": strategy, "words": words, "summarizer": name}
        changes = conversation.settings({key: value for key, value in chosen.items() if value is not None})
        self._held().session.configure(**changes)
        self._function = function
        self._conversation.summarize_with(function)

    def compact(self, *, focus: str = "") -> shapes.OutcomeJson:
        """Compact now. Like `undo`, `pin` and `unpin`, it returns `{changed, reason, before, after}`."""
        return self._held().compact(focus)

    async def acompact(self, *, focus: str = "") -> shapes.OutcomeJson:
        """As `compact`, without holding up the event loop."""
        return await asyncio.to_thread(self.compact, focus=focus)

    def undo(self) -> shapes.OutcomeJson:
        """Take back the last compaction, pin or edit."""
        return shapes.outcome(steering.undo(self._session))

    def pin(self, id: str) -> shapes.OutcomeJson:
        """Keep a message verbatim in every prompt."""
        return shapes.outcome(steering.pin(self._session, self._conversation.message_named(id)))

    def unpin(self, id: str) -> shapes.OutcomeJson:
        return shapes.outcome(steering.unpin(self._session, self._conversation.message_named(id)))

    def fork(self, *, at: int | None = None) -> "Session":
        """A new session with the same history, up to the step `at`."""
        return Session(steering.fork(self._session.ledger, at), self._open, self._function)

    def search(self, pattern: str, *, mode: str = "text", limit: int | None = None) -> list[HitJson]:
        """Hits in the originals, each `{session, id, step, snippet, covered_by}`. The modes are `lcm-tui grep`'s."""
        return self._conversation.search(pattern, mode, limit)

    def expand(self, id: str) -> list[shapes.MessageJson]:
        """The originals under a summary, or one message, each `{id, step, role, tokens, content}`."""
        return shapes.expansion(self._session.ledger, id)

    def budget(self) -> shapes.BudgetJson:
        """The prompt's size now: `{tokens, compacts_at, limit, parts}`, as `lcm-tui prompt --json` has the parts."""
        return shapes.budget(self._session.view())

    def trace(self, text: str) -> "TraceJson":
        """When a text entered the prompt, and when and why it left, as `lcm-tui trace --json` gives it."""
        from lcm_tui.analysis.trace import trace
        from lcm_tui.present.audit import trace_json

        return trace_json(trace(self._session.ledger, checked(text, str, "text")))

    def audit(self, id: str | None = None) -> "list[AuditJson]":
        """What each summary, or the one with that id, kept and lost, as `lcm-tui audit --json` gives it."""
        from lcm_tui.analysis.audit import audit, audit_all
        from lcm_tui.present.audit import audit_json

        view = self._session.view()
        if id is None:
            return [audit_json(each) for each in audit_all(view)]
        if not isinstance(item := find_item(view.ledger, id), Summary):
            raise BadInput(f"{item.id} is a message, and audits are of summaries.")
        return [audit_json(audit(view, item))]

    def close(self) -> None:
        """Wait for a summary that is under way, then let other processes add to the session."""
        with self._claiming:
            claim, self._claim = self._claim, None
        if claim:
            with claim:
                self._conversation.finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _held(self) -> DrivenSession:
        with self._claiming:
            if self._claim is None:
                claim = ExitStack()
                claim.enter_context(driving(self._session.ledger))
                self._claim = claim
        return self._conversation


# The public `Store`.


class Store:
    """A store of sessions: the file at `path`, or the one that `lcm-tui` opens by default."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self._store = database.Store(default_path() if path is None else os.fspath(path))
        self._sessions: WeakSet[Session] = WeakSet()

    def create(
        self,
        *,
        provider: str = "anthropic",
        model: str = "",
        system: str = "",
        tools: Iterable[object] = (),
        window: int = DEFAULT_WINDOW,
        threshold: float = Settings.threshold,
        strategy: str = "lcm",
        words: bool = True,
        summarizer: str | Callable[[str], str] = OFFLINE,
        title: str = "",
    ) -> Session:
        """Start a session. `window` is in tokens. `summarizer` is `offline`, a model id, or a function of a prompt."""
        name, function = conversation.summarizer(summarizer)
        chosen = {"provider": provider, "model": model, "system": system, "tools": tools, "window": window}
        chosen |= {"threshold": threshold, "strategy": strategy, "words": words, "summarizer": name}
        inner = engine.Session.create(
            self._store, Settings(**conversation.settings(chosen)), checked(title, str, "title")
        )
        return Session(inner, self._sessions, function)

    def resume(self, session: str) -> Session:
        """Open a session by its id, or a unique prefix. Of a transcript or a replay, it gives a new fork."""
        return Session(steering.live_session(catalog.find(self._store, session)), self._sessions)

    def close(self) -> None:
        """Close its sessions too."""
        with ExitStack() as closing:
            closing.callback(self._store.close)
            for session in list(self._sessions):
                closing.callback(session.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
