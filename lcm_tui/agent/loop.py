"""The agent: call the model, run the tools that it asks for, and go round until it has answered."""

import asyncio
from asyncio import sleep
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from typing import Protocol, TypeVar

from lcm_tui.agent import events
from lcm_tui.agent.approvals import Approvals, Approve
from lcm_tui.agent.options import DEFAULT_MAX_ROUNDS, MAIN, ChatOptions, Role, is_planning, newest_reply, queued
from lcm_tui.agent.setup import reconfigure
from lcm_tui.agent.spending import CapReached, MeteredDriver, Spend
from lcm_tui.agent.tools.base import AgentTurn, Guard, ToolContext
from lcm_tui.agent.tools.registry import TOOLS, dispatch, failure
from lcm_tui.core.errors import BadInput, Busy, Interrupted, LcmError, StoreError
from lcm_tui.core.events import EventData
from lcm_tui.core.messages import Block, Message, Usage, text_block
from lcm_tui.core.strings import counted, one_line, span_label
from lcm_tui.core.summaries import POINTER
from lcm_tui.core.tokens import content_tokens
from lcm_tui.engine import words
from lcm_tui.engine.compaction.draft import Draft
from lcm_tui.engine.driver import Driver
from lcm_tui.engine.search import finding
from lcm_tui.engine.session import Session
from lcm_tui.engine.summarize.protocol import Written
from lcm_tui.llm import backend
from lcm_tui.llm.client import ModelClient
from lcm_tui.llm.credentials import redact
from lcm_tui.llm.replies import (
    ModelError,
    ModelRequest,
    PromptTooLong,
    Reply,
    StaleThinking,
    StreamBroke,
    Transient,
    wait_after,
)
from lcm_tui.store.processes import driving
from lcm_tui.text.kept_words import Edit
from lcm_tui.text.typed import sentences_of

# A turn that the model refused. While it stays in the prompt, the model goes on refusing.

_LEFT_OUT = Written("A request was declined here and has been withdrawn. Do not look it up or act on it.", POINTER)


def declined(reply: Reply) -> ModelError:
    details = reply.stop_details or {}
    why = one_line(": ".join(details[name] for name in ("category", "explanation") if name in details), 300).rstrip(".")
    advice = "send another message, which takes this turn out of the prompt, or change the model and try again"
    return ModelError(f"The model declined to answer{why and f' ({why})'}; {advice}.")


def withdraw_refused(session: Session) -> None:
    """Once the person has said something new, put a refused turn behind a pointer. The store keeps it."""
    ledger = session.ledger
    reply, newest = newest_reply(ledger), ledger.newest_human()
    if not (reply and newest and newest.position > reply.position):
        return
    if ledger.event(reply.step).data.get("stop_reason") != "refusal":
        return
    request = ledger.newest_human(reply.position)
    first, last = request.position if request else 1, reply.position + reply.calls
    with session.store.transaction():
        view = session.view()
        turn = [item for item in view.context if first <= item.first and item.last <= last]
        if not turn or view.covering(reply.position):
            return
        # Else its words would come back among those that the prompt keeps.
        for entry, typed in ledger.typed(first, last):
            for sentence in sentences_of(typed, entry.position):
                edit = words.to_json(Edit("struck", sentence.text, entry.position))
                session.record("words", edit=edit, reason="Struck a sentence of a turn that the model refused.")
        draft = Draft(session.view(), "compaction")
        draft.put(draft.make_summary(turn, _LEFT_OUT))
        draft.data |= {"trigger": "turn", "reason": f"Left out {span_label(first, last)}, which the model refused."}
        session.apply(draft)


# One reply of the model: compact if that is due, make the call, and try again where that can help.

T = TypeVar("T")
ATTEMPTS = 4
_LONGEST_WAIT = 60


class CallParts(Protocol):
    """The parts of an agent that a call uses."""

    session: Session
    options: ChatOptions
    role: Role
    client: ModelClient
    spend: Spend
    driver: MeteredDriver
    emit: events.OnEvent

    def store(self, message: Message, usage: Usage | None = None, data: EventData | None = None) -> None: ...

    def store_typed(self, text: str | None = None) -> None: ...


async def next_reply(agent: CallParts, *, hurried: bool = False) -> Reply:
    """It is stored. A `hurried` model is asked to think less, and gets all the room that the window has."""
    session = agent.session
    for attempt in range(1, ATTEMPTS):
        try:
            return await _attempt(agent, hurried)
        except StaleThinking:
            agent.driver.new_epoch("the server refused earlier thinking")
        except PromptTooLong as error:
            _make_room(agent, error)
            window = session.settings.window
            agent.emit(events.Notice(session.id, f"{error} Sending it again, made to fit a window of {window:,}."))
        except Transient as error:
            if (wait := wait_after(error, attempt)) > _LONGEST_WAIT:
                raise
            message = f"{error.cause}. Trying again in {wait:.0f} s (attempt {attempt + 1} of {ATTEMPTS})."
            session.record("error", message=message)
            agent.emit(events.Retrying(session.id, message))
            await sleep(wait)
    return await _attempt(agent, hurried)


async def off_loop(driver: Driver, work: Callable[[], T]) -> T:
    """On a cancel the thread is waited for, so that it writes nothing after the turn has ended."""
    task = asyncio.create_task(asyncio.to_thread(work))
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        driver.interrupted.set()
        await asyncio.gather(task, return_exceptions=True)
        raise


def _make_room(agent: CallParts, error: PromptTooLong) -> None:
    session = agent.session
    if error.window and error.window < session.settings.window:
        # The window was wrong, not our count. A smaller one may also mean fewer tools.
        meter = session.ledger.head().meter.anchored(error.tokens or 0, whole=True)
        session.record("error", meter=meter, message=str(error))
        reconfigure(session, agent.options.folder, agent.role, window=error.window)
    else:
        agent.driver.overflowed(str(error), error.tokens, error.window)


async def _attempt(agent: CallParts, hurried: bool) -> Reply:
    session = agent.session
    agent.store_typed()
    agent.emit(events.Preparing(session.id))
    await _fit_window(agent)
    await off_loop(agent.driver, lambda: _prepare(agent))
    agent.store_typed()  # What was typed at a breakpoint, or during a compaction.
    agent.driver.count_manual_summaries()
    agent.spend.check(session.ledger.head().meter.tokens)
    call = await off_loop(agent.driver, lambda: agent.driver.begin_call(roomy=hurried))
    agent.emit(events.CallStarted(session.id, call.step, call.tokens))
    said: list[str] = []

    def listen(kind: str, piece: str) -> None:
        if kind == "silence":
            agent.emit(events.Waiting(session.id, f"The model has sent nothing for {backend.QUIET_SECONDS:.0f} s."))
        elif kind == "thinking":
            agent.emit(events.ThinkingDelta(session.id, piece))
        else:
            said.append(piece)
            agent.emit(events.TextDelta(session.id, piece))

    try:
        server = agent.client.of(session.settings.provider, call.model)
        reply = await server.stream(ModelRequest(call.arguments, "brief" if hurried else "shown"), listen)
    except (asyncio.CancelledError, StreamBroke) as error:
        agent.spend.add(Usage(call.tokens))
        if isinstance(error, asyncio.CancelledError) and "".join(said).strip():
            agent.store(Message("assistant", [text_block("".join(said))], "agent"), data={"stop_reason": "cancelled"})
        raise
    message, usage = Message.of("assistant", reply.content), reply.usage if reply.usage.prompt else None
    agent.spend.add(usage or Usage(call.tokens, content_tokens(message.content)))
    details: EventData = {"stop_details": reply.stop_details} if reply.stop_details else {}
    agent.store(message, usage, {"stop_reason": reply.stop_reason, **details})
    return reply


async def _fit_window(agent: CallParts) -> None:
    """Lower a window that is larger than the model's. Claude may allow more than it tells, so a given one holds."""
    settings = agent.session.settings
    if settings.window == agent.options.window and settings.provider == "anthropic":
        return
    known = await agent.client.of(settings.provider, settings.model).window(settings.model)
    if known and known < settings.window:
        await off_loop(agent.driver, lambda: reconfigure(agent.session, agent.options.folder, agent.role, window=known))


def _prepare(agent: CallParts) -> None:
    agent.driver.count_manual_summaries()
    agent.spend.check()
    reconfigure(agent.session, role=agent.role)
    withdraw_refused(agent.session)
    finding.keep_up(agent.session.ledger)
    agent.driver.prepare()


# The agent: call the model, run the tools that it asks for, and go round until it has answered.

_STOPPED = "Stopped by the user before it finished."
_CUT_OFF = "Not run: the reply was cut off inside this call. Do it in smaller steps."


class Agent:
    def __init__(
        self,
        session: Session,
        options: ChatOptions,
        on_event: events.OnEvent | None = None,
        approve: Approve | None = None,
    ) -> None:
        """`session` comes from `open_chat`. Without `approve` or `options.yes`, tools that ask are refused."""
        self.session = session
        self.options = options
        self.emit: events.OnEvent = on_event or (lambda event: None)
        self.approvals = Approvals(approve, options.yes)
        self.client = ModelClient()
        self.spend = Spend(options.max_tokens_spent)
        self.driver = MeteredDriver(session, self.spend)
        self.role = MAIN
        self.guard = Guard(0, AgentTurn(0))
        self.is_working = False
        self.halt: str | None = None

    def child(self, session: Session, role: Role, spend: Spend, max_rounds: int) -> "Agent":
        """A sub-agent that shares this one's events, approvals and connections."""
        child = Agent(session, replace(self.options, max_rounds=max_rounds), self.emit)
        child.role, child.guard = role, Guard(role.depth, self.guard.turn)
        child.approvals, child.client, child.spend = self.approvals, self.client, spend
        child.driver = MeteredDriver(session, spend)
        return child

    def queue(self, text: str) -> None:
        """Keep a message typed during a turn. The next call sees it, even after a crash."""
        if text.strip():
            self.session.record("queued", text=redact(text))

    async def turn(self, text: str | None) -> str:
        """Answer `text`, or with None carry on from where the session stands. Cancel the task to stop.

        A failure is recorded as an `error` event and raised as an LcmError. Only Busy leaves `text` unstored.
        """
        if self.is_working:
            raise Busy("The agent is still working; wait for it, or stop it.")
        if not (text.strip() if text is not None else self.session.ledger.head().position):
            raise BadInput("The message is empty; say what the agent should do.")
        with driving(self.session.ledger):
            self.store_typed(text)
            self.driver.interrupted.clear()
            self.is_working, self.halt = True, None
            try:
                # Memory and skills are read once a turn.
                await off_loop(self.driver, lambda: reconfigure(self.session, self.options.folder, self.role))
                return await self._rounds()
            except asyncio.CancelledError:
                self.driver.interrupted.set()
                self.session.record("cancelled", reason="Stopped by the user.")
                raise
            except StoreError:
                raise
            except LcmError as error:
                self.session.record("error", message=str(error))
                raise
            finally:
                self.is_working = False
                self.store_typed()

    async def finish(self) -> None:
        """Before a program ends: keep a summary that is under way, and close the connections."""
        try:
            # After a cancel the person does not want to wait.
            with suppress(Interrupted):
                await off_loop(self.driver, self.driver.finish)
        finally:
            if not self.role.depth:
                await self.client.close()

    def store(self, message: Message, usage: Usage | None = None, data: EventData | None = None) -> None:
        entry = self.session.append(message, usage, data=data)
        self.emit(events.Stored(self.session.id, entry.step, message.role))

    def store_typed(self, text: str | None = None) -> None:
        """What is queued, and then `text`."""
        with self.session.store.transaction():
            texts = [*queued(self.session.ledger), *([] if text is None else [redact(text)])]
            entries = [self.session.append(Message.of("user", text)) for text in texts]
        for entry in entries:
            self.emit(events.Stored(self.session.id, entry.step, "user"))

    async def _rounds(self) -> str:
        most = self.options.max_rounds or DEFAULT_MAX_ROUNDS
        cut_off = 0
        for _ in range(most):
            reply = await self._reply()
            calls = [block for block in reply.content if block["type"] == "tool_use"]
            if calls and reply.stop_reason in ("tool_use", "end_turn"):
                cut_off = 0
                await self._run_tools(calls)
                if self.halt:
                    raise CapReached(self.halt)
                continue
            for call in calls:
                self._store_result(failure(call["id"], _CUT_OFF))
            if reply.stop_reason == "refusal":
                raise declined(reply)
            if calls and (cut_off := cut_off + 1) == ATTEMPTS:
                raise ModelError("The model's tool calls keep being cut off; use a larger window.")
            if calls or reply.stop_reason == "pause_turn" or queued(self.session.ledger):
                continue
            if not reply.is_finished:
                self._notice(f"The reply was cut off ({reply.stop_reason}); ask the agent to go on.")
            elif not reply.text.strip():
                self._notice("The model ended its turn without a word.")
            return reply.text
        raise CapReached(f"Stopped after {counted(most, 'round')} in one turn; say to go on, or raise --max-turns.")

    async def _reply(self) -> Reply:
        """Thinking counts against a reply's length, and in a small window it can use all of that up."""
        if not _is_spent_on_thinking(reply := await next_reply(self)):
            return reply
        self._notice("The model used up its reply on thinking. Asking again, with more room and less effort.")
        self.driver.new_epoch("thinking used up the reply")
        if _is_spent_on_thinking(reply := await next_reply(self, hurried=True)):
            raise ModelError("The model used up its reply on thinking again, and gave no answer; use a larger window.")
        return reply

    async def _run_tools(self, calls: list[Block]) -> None:
        """Each result is stored as soon as those before it are, so a crash loses no finished work."""
        offered = {definition["name"] for definition in self.session.settings.tools}
        tools = [tool for tool in TOOLS if tool.name in offered and not (tool.writes and is_planning(self.session))]
        contexts = [ToolContext(self, call["id"], call["name"]) for call in calls]

        def start(number: int) -> asyncio.Task[Block]:
            context = contexts[number]
            arguments = calls[number].get("input", {})
            self.emit(events.ToolStarted(self.session.id, context.call_id, context.tool, arguments))
            return asyncio.create_task(dispatch(context, tools, arguments))

        together = {call["name"] for call in calls} <= {tool.name for tool in tools if tool.parallel}
        tasks = [start(number) for number in range(len(calls))] if together else []
        done = 0
        try:
            for context in contexts:
                if not together:
                    tasks.append(start(done))
                self._store_result(await tasks[done], context.typed)
                done += 1
        finally:
            for task in tasks:
                task.cancel()
            outcomes = await asyncio.gather(*tasks[done:], return_exceptions=True)
            for context, outcome in zip_longest(contexts[done:], outcomes):
                stopped = failure(context.call_id, f"{_STOPPED}\n{context.so_far}".rstrip())
                self._store_result(stopped if isinstance(outcome, BaseException | None) else outcome)

    def _store_result(self, result: Block, typed: str = "") -> None:
        self.store(Message("user", [result], "tool", typed or None))

    def _notice(self, message: str) -> None:
        self.session.record("error", message=message)
        self.emit(events.Notice(self.session.id, message))


def _is_spent_on_thinking(reply: Reply) -> bool:
    """Some servers hide thinking, so a reply that ran out with nothing at all in it counts too."""
    has_substance = reply.text.strip() or any(block["type"] == "tool_use" for block in reply.content)
    return reply.stop_reason in ("max_tokens", "model_context_window_exceeded") and not has_substance
