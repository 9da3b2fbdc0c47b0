"""One call of a map, from its arguments to its report."""

import asyncio
import json
import tempfile
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import Protocol, TypeVar

from lcm_tui.agent.map_job import (
    DEFAULT_WORKERS,
    Item,
    Items,
    Job,
    estimate,
    find_map,
    report_on,
)
from lcm_tui.agent.schemas import Checker, InvalidOutput
from lcm_tui.agent.spending import Allowance, SharedCapReached
from lcm_tui.agent.subagents import start_child
from lcm_tui.agent.tools.base import Arguments, ToolContext, ToolError
from lcm_tui.agent.workspace import write_atomically
from lcm_tui.core.errors import LcmError, StoreError
from lcm_tui.core.events import EventData
from lcm_tui.core.messages import Usage
from lcm_tui.core.strings import counted, sendable
from lcm_tui.engine.session import Session
from lcm_tui.llm.credentials import redact
from lcm_tui.llm.replies import ModelError, ModelRequest, OutOfCredit, PromptTooLong, RateLimited
from lcm_tui.store import maps
from lcm_tui.store.database import Store
from lcm_tui.store.maps import ItemResult

# Slows a pool of workers down when the server says that it is busy, and speeds it up again.

T = TypeVar("T")
_FIRST_WAIT = 0.25
_LONGEST_GUESS = 8.0
PATIENCE = 300.0
"""Seconds of nothing but rate limits, after which they count as failures."""


class Throttle:
    """Each burst of rate limits pauses all calls and halves how many may overlap. Each success allows one more."""

    def __init__(self, workers: int) -> None:
        self.limit = self._most = workers
        self._active = 0
        self._bursts = 0
        self._guess = _FIRST_WAIT
        self._resume_at = 0.0
        self._limited_since: float | None = None
        self._freed = asyncio.Event()

    async def call(self, send: Callable[[], Awaitable[T]]) -> T:
        while True:
            await self._wait_for_room()
            burst = self._bursts
            self._active += 1
            try:
                result = await send()
            except RateLimited as error:
                self._slow_down(error, is_new_burst=burst == self._bursts)
            else:
                self.limit, self._guess, self._limited_since = min(self._most, self.limit + 1), _FIRST_WAIT, None
                return result
            finally:
                self._active -= 1
                self._freed.set()

    async def _wait_for_room(self) -> None:
        while True:
            if (pause := self._resume_at - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            elif self._active < self.limit:
                return
            else:
                self._freed.clear()
                await self._freed.wait()

    def _slow_down(self, error: RateLimited, *, is_new_burst: bool) -> None:
        now = time.monotonic()
        self._limited_since = self._limited_since or now
        wait = self._guess if error.retry_after is None else max(0.02, error.retry_after)
        if now + wait > self._limited_since + PATIENCE:
            raise error
        if is_new_burst or error.retry_after is not None:
            self._resume_at = max(self._resume_at, now + wait)
        if is_new_burst:
            self._bursts += 1
            self.limit = max(self.limit // 2, self._most // 4, 1)
            self._guess = min(2 * self._guess, _LONGEST_GUESS)


# The two ways to work on an item: plain model calls, or a sub-agent.

OnSpent = Callable[[Usage], None]


class Worker(Protocol):
    """The conversation about one item."""

    async def answer(self) -> str:
        """May be called again after it fails."""

    def correct(self, complaint: str) -> None:
        """Say what was wrong with the last answer."""


class StatelessCalls:
    """Makes the workers of one `llm_map`, whose calls in flight count against the cap before they are paid for."""

    def __init__(self, context: ToolContext, job: Job, on_spent: OnSpent) -> None:
        self.job = job
        self._server = context.agent.client.of(context.session.settings.provider, job.model)
        self._store = context.session.store
        self._spend = Allowance(context.agent.spend, None, on_spent)
        self._fixed = {"model": job.model, "max_tokens": context.session.settings.reserve}
        self._in_flight = 0

    async def send(self, messages: list[dict[str, str]], tokens: int) -> str:
        self._store.check_file()
        self._spend.check(self._in_flight + tokens)
        self._in_flight += tokens
        try:
            arguments = {**self._fixed, "system": sendable(self.job.contract), "messages": messages}
            reply = await self._server.create(ModelRequest(arguments, schema=self.job.schema))
        finally:
            self._in_flight -= tokens
        self._spend.add(reply.usage if reply.usage.prompt else Usage(tokens, reply.usage.output))
        if not reply.is_finished:
            raise InvalidOutput(f"The reply ended early ({reply.stop_reason}).")
        return redact(reply.text)


class ModelWorker:
    def __init__(self, calls: StatelessCalls, item: str, tokens: int) -> None:
        self._calls = calls
        self._tokens = calls.job.overhead + tokens
        self._messages = [_turn("user", calls.job.message(item))]
        self._said = ""

    async def answer(self) -> str:
        self._said = ""
        self._said = await self._calls.send(self._messages, self._tokens)
        return self._said

    def correct(self, complaint: str) -> None:
        self._messages += [_turn("assistant", self._said.strip() or "(no answer)"), _turn("user", complaint)]


class AgentWorker:
    def __init__(self, context: ToolContext, job: Job, on_spent: OnSpent, item: str, number: int) -> None:
        title = f"Item {number}: {redact(item[:1000])}"
        self._child = start_child(context, title, "map", read_only=job.read_only, model=job.model, on_spent=on_spent)
        self._unsaid: str | None = f"{job.contract}\n\n{job.message(item)}"

    async def answer(self) -> str:
        text, self._unsaid = self._unsaid, None
        return await self._child.answer(text)

    def correct(self, complaint: str) -> None:
        self._unsaid = complaint


def _turn(role: str, text: str) -> dict[str, str]:
    return {"role": role, "content": sendable(text)}


# Works through a map's items, storing each as it finishes.

ATTEMPTS = 3
MOST_UNANSWERED = 50
"""So many items in a row without any reply mean that the fault is not the items'."""
RETRY_SECONDS = 0.25
_STAGGER_SECONDS = 0.006
"""Workers that start together stay in step, and then each waits for the CPU time of all."""


class Pool:
    def __init__(self, context: ToolContext, job: Job, id: str, items: Items, checker: Checker) -> None:
        self.stopped = ""
        """Why the map cannot go on, if it cannot."""
        self._context, self._job, self._id, self._items, self._checker = context, job, id, items, checker
        self._unsaved: deque[Usage] = deque()  # A sub-agent's summarizer adds to it from another thread.
        self._calls = StatelessCalls(context, job, self._unsaved.append)
        self._throttle = Throttle(job.workers)
        self._unanswered = 0

    async def run(self, pending: list[Item]) -> None:
        queue = iter(pending)
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(min(self._job.workers, len(pending))):
                    group.create_task(self._work(queue))
                    await asyncio.sleep(_STAGGER_SECONDS)
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            self._save()

    async def _work(self, queue: Iterator[Item]) -> None:
        while not self.stopped and (item := next(queue, None)):
            try:
                self._save(ItemResult(item.number, item.fingerprint, True, await self._output(self._worker(item))))
            except (SharedCapReached, OutOfCredit) as error:
                self.stopped = str(error)
            except StoreError:
                raise
            except LcmError as error:
                self._save(ItemResult(item.number, item.fingerprint, False, str(error)))
                self._unanswered += isinstance(error, ModelError) and not isinstance(error, PromptTooLong)
                if self._unanswered >= MOST_UNANSWERED:
                    self.stopped = f"{MOST_UNANSWERED} items in a row got no reply. {error}"

    def _worker(self, item: Item) -> Worker:
        text = self._items.text(item)
        if self._job.is_agentic:
            return AgentWorker(self._context, self._job, self._unsaved.append, text, item.number)
        return ModelWorker(self._calls, text, item.tokens)

    async def _output(self, worker: Worker) -> object:
        for attempt in range(1, ATTEMPTS):
            try:
                return await self._attempt(worker)
            except InvalidOutput as error:
                worker.correct(f"{error} Answer again, with the corrected JSON alone.")
            except (OutOfCredit, PromptTooLong, RateLimited):
                raise
            except ModelError:
                await asyncio.sleep(RETRY_SECONDS * attempt)
        return await self._attempt(worker)

    async def _attempt(self, worker: Worker) -> object:
        answer = await self._throttle.call(worker.answer)
        self._unanswered = 0
        return self._checker.output(answer)

    def _save(self, *results: ItemResult) -> None:
        """One short commit on the event loop: a worker takes no new item until its last is safe."""
        spent = [self._unsaved.popleft() for _ in range(len(self._unsaved))]
        maps.save(self._context.session.store, self._id, results, spent)


# One call of a map, from its arguments to its report.

_FAILURES_REPORTED = 5


async def run_map(context: ToolContext, arguments: Arguments) -> str:
    session, job = context.session, _job(context, arguments)
    checker = await asyncio.to_thread(Checker, job.schema)
    with tempfile.TemporaryFile() as spool:
        items = await asyncio.to_thread(Items, job.folder / job.input, job.input, spool)
        earlier = _resumable(session, job)
        finished = maps.successes(session.store, earlier) if earlier else {}
        pending = [item for item in items.all if not item.error and item.fingerprint not in finished]
        if not context.agent.options.yes:
            await _ask(context, job, items, pending)
        id = maps.new_id()
        with maps.running(session.store, id):
            _begin(session, job, id, items, earlier, finished)
            pool = Pool(context, job, id, items, checker)
            try:
                await pool.run(pending)
                if not pool.stopped:
                    # The folder may have changed while the map ran, so the path is checked again.
                    target = context.workspace().writable(job.output)
                    await asyncio.to_thread(_write_output, session.store, id, target)
            finally:
                tally = maps.tally(session.store, id)
                session.record("map_end", id=id, done=tally.done, failed=tally.failed, stopped=not tally.complete)
    report = report_on(find_map([session.ledger], id), _FAILURES_REPORTED)
    if pool.stopped:
        raise ToolError(f"{pool.stopped}\n{report}")
    return report


def _job(context: ToolContext, arguments: Arguments) -> Job:
    workspace = context.workspace()
    source, target = workspace.resolve(arguments["input_path"]), workspace.writable(arguments["output_path"])
    if source == target:
        raise ToolError("The output would overwrite the input; choose another output_path.")
    return Job(
        context.tool,
        arguments["prompt"],
        arguments["output_schema"],
        arguments.get("model") or context.session.settings.model,
        arguments.get("read_only", False),
        int(arguments.get("workers", DEFAULT_WORKERS[context.tool])),
        workspace.root,
        workspace.shown(source),
        workspace.shown(target),
    )


def _resumable(session: Session, job: Job) -> str | None:
    """The run whose results this one takes over. To repeat one that wholly succeeded is to ask for new results,
    unless it is this session's `llm_map`, whose report may have been lost in a crash."""
    if (id := maps.newest(session.store, job.recipe)) is None:
        return None
    tally = maps.tally(session.store, id)
    is_own = any(event.data["id"] == id for event in session.ledger.find_events("map"))
    return id if not tally.complete or tally.failed or (is_own and not job.is_agentic) else None


async def _ask(context: ToolContext, job: Job, items: Items, pending: list[Item]) -> None:
    """Allowing small maps for the session does not allow large ones."""
    settings, scale = context.session.settings, context.session.ledger.head().meter.scale
    is_large, figures = await asyncio.to_thread(estimate, job, pending, settings, scale)
    bad = sum(bool(item.error) for item in items.all)
    reused = len(items.all) - len(pending) - bad
    lines = [
        f"{'Overwrites' if (job.folder / job.output).exists() else 'Writes'} {job.output}.",
        f"{counted(reused, 'item')} done in an earlier run will not be redone." if reused else "",
        f"{counted(bad, 'line')} of the input cannot be used." if bad else "",
        "Its sub-agents may ask to change files and run commands." if job.is_agentic and not job.read_only else "",
        figures,
        f"\n{job.prompt}",
    ]
    title = f"Run {job.operator} on {counted(len(pending), 'item')} of {job.input}"
    tool = f"large {job.operator}" if is_large else job.operator
    detail = "\n".join(filter(None, lines))
    await context.approve(title, detail, "text", tool=tool)


def _begin(session: Session, job: Job, id: str, items: Items, earlier: str | None, finished: dict[str, int]) -> None:
    store = session.store
    with store.transaction():
        maps.create(store, id, job.recipe)
        if earlier:
            numbers = {item.number: finished[item.fingerprint] for item in items.all if item.fingerprint in finished}
            maps.reuse(store, id, earlier, numbers)
        maps.save(store, id, [ItemResult(item.number, "", False, item.error) for item in items.all if item.error])
        about: EventData = {"operator": job.operator, "model": job.model, "input": job.input, "output": job.output}
        about |= {"id": id, "total": len(items.all), "prompt": job.prompt}
        session.record("map", **about)


def _write_output(store: Store, id: str, target: Path) -> None:
    lines = [
        json.dumps({"index": number, "ok": ok, "output" if ok else "error": value}, ensure_ascii=False) + "\n"
        for page in maps.pages(store, id)
        for number, _, ok, value in page
    ]
    write_atomically(target, sendable("".join(lines)).encode())
    maps.mark_complete(store, id)
