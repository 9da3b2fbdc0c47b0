"""Does the proxy's work on the store, off the thread that moves bytes. No fault in that work reaches a client."""

import asyncio
import os
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from lcm_tui.core.errors import Interrupted, LcmError, StoreError
from lcm_tui.core.session_kind import SessionKind
from lcm_tui.core.strings import one_line
from lcm_tui.dialects.dialect import Answer, Dialect
from lcm_tui.dialects.fields import Json, as_text
from lcm_tui.proxy.callers import Caller, purpose_of
from lcm_tui.proxy.calls import ProxiedCall
from lcm_tui.proxy.directory import Directory, Options
from lcm_tui.proxy.encodings import body_of
from lcm_tui.proxy.history import ClientHistory, items_of
from lcm_tui.proxy.replies import Failure
from lcm_tui.store import processes
from lcm_tui.store.database import Store

T = TypeVar("T")
_PATIENCE = 2.0
"""Seconds for which a request waits for another writer of the store."""
_PATIENCE_AFTER_FAULT = 0.05
_MOST_HELD = 256
_MOST_CHAINS = 64
_IDLE_SECONDS = 1800


class Recorder:
    """One thread takes requests and replies in the order of their coming, so a reply is stored before its echo."""

    def __init__(self, path: Path, options: Options, warn: Callable[[str], None]) -> None:
        self.options = options
        self.calls = 0
        self.is_store_locked = False
        self._path = path
        self._warn = warn
        self._thread = ThreadPoolExecutor(1, "recorder")
        self._waiting_room = ThreadPoolExecutor(_MOST_HELD, "held")
        self._directory: Directory | None = None
        self._is_store_failing = False
        self._told: set[str] = set()
        self._said: set[str] = set()
        self._untold: list[str] = []
        """Warnings that no session has taken yet."""
        self._chains: dict[str, list[Json]] = {}
        """By response id, the histories that a Responses server keeps for its client."""
        self._thread.submit(self._guarded, None, self._opened)

    def close(self) -> None:
        def finish() -> None:
            if self._directory:
                self._directory.close()
                self._directory.store.close()

        self._waiting_room.shutdown(wait=False, cancel_futures=True)
        self._thread.submit(finish)
        self._thread.shutdown()

    def wind_up(self, hurry: threading.Event) -> "Future[None]":
        """Store the summaries that are under way, since they are paid for."""

        def work() -> None:
            if directory := self._directory:
                if directory.is_summarizing:
                    self._warn("Waiting for a summary that the model is writing; ctrl+c gives it up.")
                directory.wind_up(hurry)

        return self._thread.submit(self._guarded, None, work)

    def may_hold(self) -> bool:
        """Whether a request might be changed or stopped at a breakpoint."""
        directory = self._directory
        return self.options.manage or directory is None or processes.has_orders(directory.store)

    def arrive(self, dialect: Dialect, caller: Caller, data: bytes, *, ahead: bool) -> "Future[ProxiedCall | None]":
        """`ahead` if the request has been sent on already."""
        return self._thread.submit(self._guarded, None, lambda: self._arrive(dialect, caller, data, ahead))

    def unrecorded(self, dialect: Dialect, caller: Caller, data: bytes) -> "Future[tuple[bytes | None, bool]]":
        """After a fault: the body with the summaries so far, and whether to withhold thinking. It only reads."""

        def work() -> tuple[bytes | None, bool]:
            with suppress(Exception):  # The fault has been told of.
                call = self._read(dialect, caller, data)
                return call.depart_unrecorded(), call.withholds
            return None, False

        return self._thread.submit(work)

    async def prepare(self, call: ProxiedCall) -> bool:
        """False after a fault."""

        def prepare() -> None:
            call.directory.store.wait_at_most(_PATIENCE)
            call.prepare()

        try:
            await asyncio.wrap_future(self._waiting_room.submit(prepare))
        except Exception as error:
            self._thread.submit(self._fault, call, error)
            return False
        return True

    def do(self, call: ProxiedCall, work: Callable[[], T]) -> "Future[tuple[T] | None]":
        """In one transaction. The result is None after a fault."""

        def transact() -> tuple[T]:
            with call.directory.store.transaction():
                return (work(),)

        return self._thread.submit(self._guarded, call, transact)

    def finish(self, arrival: "Future[ProxiedCall | None]", outcome: Answer | Failure | None, latency: float) -> None:
        """Without an outcome, the client hung up."""

        def work(call: ProxiedCall) -> None:
            call.interrupted.set()
            with call.directory.store.transaction():
                if isinstance(outcome, Answer):
                    call.answered(outcome, latency)
                    self._chain(call, outcome)
                else:
                    call.failed(outcome, latency)

        def after_arrival() -> None:
            if isinstance(outcome, Failure) and outcome.is_ours and outcome.message not in self._told:
                self._told.add(outcome.message)
                self._warn(outcome.message)
            if (call := arrival.result()) and not call.is_given_up:
                self._guarded(call, lambda: work(call))

        self._thread.submit(after_arrival)

    def _chain(self, call: ProxiedCall, answer: Answer) -> None:
        if answer.id and (dialect := call.history.dialect).KEEPS_HISTORY and call.body.get("store") is not False:
            self._chains[answer.id] = [*call.history.items, *dialect.write(answer.message)]
            if len(self._chains) > _MOST_CHAINS:
                del self._chains[next(iter(self._chains))]

    def warn(self, message: str) -> None:
        self._thread.submit(self._tell, message)

    def say_once(self, news: str) -> None:
        """Unlike a warning, it is no error in the session."""
        if news not in self._said:
            self._said.add(news)
            self._warn(news)

    def retire_idle(self) -> None:
        if directory := self._directory:
            self._thread.submit(directory.retire, _IDLE_SECONDS)

    def _opened(self) -> Directory:
        if self._directory is None:
            store = Store(self._path, patience=_PATIENCE_AFTER_FAULT if self._is_store_failing else _PATIENCE)
            self._directory = Directory(store, self.options)
        return self._directory

    def _read(self, dialect: Dialect, caller: Caller, data: bytes) -> ProxiedCall:
        body = body_of(data, caller.headers)
        directory, items = self._opened(), items_of(dialect, body)
        is_whole = not (body.get("previous_response_id") or body.get("conversation"))
        if not is_whole:
            items = [*self._chains.get(as_text(body.get("previous_response_id")), ()), *items]
            if self.options.manage:
                self._tell("The upstream keeps this client's history, so it is recorded but cannot be managed.")
        history = ClientHistory(dialect, body, items, directory.earlier(dialect, items, caller))
        session_kind = SessionKind.MANAGED if self.options.manage and is_whole else SessionKind.PROXIED
        return ProxiedCall(directory, body, history, caller, purpose_of(body, history, caller), session_kind)

    def _arrive(self, dialect: Dialect, caller: Caller, data: bytes, ahead: bool) -> ProxiedCall:
        call = self._read(dialect, caller, data)
        directory = call.directory
        try:
            with directory.store.transaction():
                call.arrive()
                if conversation := call.conversation:
                    for message in self._untold:
                        conversation.session.record("error", message=message)
                if ahead:
                    call.depart()
        except BaseException:
            if call.conversation:
                directory.drop(call.conversation)
            directory.drop_idle()
            raise
        if call.conversation:
            self._untold = []
            if call.purpose == "turn":
                self.options.on_session(call.conversation.ledger.id)
        if self._is_store_failing:
            self._is_store_failing = self.is_store_locked = False
            self._told.clear()
            directory.store.wait_at_most(_PATIENCE)
        return call

    def _guarded(self, call: ProxiedCall | None, work: Callable[[], T]) -> T | None:
        try:
            return work()
        except Exception as error:
            self._fault(call, error)
            return None

    def _fault(self, call: ProxiedCall | None, error: Exception) -> None:
        if call and call.conversation:
            call.is_given_up = True
            call.directory.drop(call.conversation)
        if isinstance(error, Interrupted):
            return
        if os.environ.get("LCM_DEBUG"):
            traceback.print_exception(error)
        cause = str(error) if isinstance(error, LcmError) else f"Unexpected {type(error).__name__} in lcm-tui."
        if isinstance(error, OSError):
            cause = f"Cannot write beside the store {self._path}: {error.strerror}."
        if isinstance(error, StoreError):
            self._is_store_failing, self.is_store_locked = True, _sqlite_name(error).startswith("SQLITE_BUSY")
            cause = self._check_store(error) or cause
        self._tell(f"{one_line(cause, 400)} The call goes on unrecorded.")

    def _check_store(self, error: StoreError) -> str:
        """Stop waiting for a locked store. Open anew one that is read-only or gone; of the latter, say so."""
        if not (directory := self._directory):
            return ""
        news = ""
        try:
            directory.store.check_file()
            directory.store.wait_at_most(_PATIENCE_AFTER_FAULT)
        except StoreError:
            news = f"The store {self._path} was deleted or replaced; the next call opens it anew."
        # A connection that was opened for reading stays so, whatever becomes of the file.
        if news or _sqlite_name(error).startswith("SQLITE_READONLY"):
            self._directory = None
            directory.close()
            with suppress(StoreError):
                directory.store.close()
        return news

    def _tell(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            self._untold.append(message)
            self._warn(message)


def _sqlite_name(error: StoreError) -> str:
    return getattr(error.__cause__, "sqlite_errorname", "")
