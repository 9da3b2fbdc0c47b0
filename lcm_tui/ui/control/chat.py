"""Talking to the live agent."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from textual.widgets import Input, TextArea

from lcm_tui.agent import events
from lcm_tui.agent.approvals import Answer, Approval
from lcm_tui.agent.options import SMALL_WINDOW, ChatOptions
from lcm_tui.analysis.prices import dollars
from lcm_tui.core.errors import BadInput, Busy, StoreError
from lcm_tui.core.events import SessionInfo
from lcm_tui.core.strings import compact_number, counted, one_line
from lcm_tui.llm.credentials import has_credentials, how_to_connect
from lcm_tui.store import catalog
from lcm_tui.store.processes import driving
from lcm_tui.ui.panes.conversation import ConversationPane
from lcm_tui.ui.process import explained
from lcm_tui.ui.scene import ShowPane
from lcm_tui.ui.state import Navigation, SessionState
from lcm_tui.ui.work import Latest, in_thread, start_worker

if TYPE_CHECKING:
    from lcm_tui.agent.loop import Agent
    from lcm_tui.ui.chat import ChatBox
    from lcm_tui.ui.dialogs.approval import Choice

# What shows of a turn under way, until the ledger holds it.

_OUTPUT_CHARACTERS = 4000
_OUTPUT_LINES = 8
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_SIGNS = {"working": "●", "done": "✓", "failed": "✗", "stopped": "■"}


@dataclass
class TurnInProgress:
    session: str
    activity: str = ""
    """What the agent is doing; empty between turns."""
    queued: list[str] = field(default_factory=list)
    notice: list[tuple[str, str]] = field(default_factory=list)
    """How it ended, or the question that it waits on."""
    _thinking: str = ""
    _reply: str = ""
    _output: str = ""
    _children: dict[str, events.SubagentChanged] = field(default_factory=dict)

    def take(self, event: events.AgentEvent) -> None:
        if isinstance(event, events.SubagentChanged):
            self._children[event.session] = event
        if event.session != self.session:
            self.activity = self.activity if self.activity == "waiting for you" else "waiting for sub-agents"
        elif isinstance(event, events.TextDelta):
            self.activity, self._reply = "replying", self._reply + event.text
        elif isinstance(event, events.ThinkingDelta):
            self.activity, self._thinking = "thinking", self._thinking + event.text
        elif isinstance(event, events.ToolStarted):
            self.activity = f"running {event.name}"
        elif isinstance(event, events.ToolOutput):
            self._output = (self._output + event.text)[-_OUTPUT_CHARACTERS:]
        elif isinstance(event, events.Retrying):
            self._drop_streamed()
        elif isinstance(event, events.CallStarted):
            self.activity, self.queued = "waiting for the model", []
            self._drop_streamed()
        elif isinstance(event, events.Stored):
            self._drop_streamed()
            self.queued = self.queued if event.role == "assistant" or self.activity.startswith("running") else []
        elif isinstance(event, events.Waiting):
            self.activity = "waiting for the model, which is silent"
        elif isinstance(event, events.Preparing):
            self.activity = "preparing the prompt"

    def end(self) -> None:
        self.activity, self.queued = "", []
        self._drop_streamed()

    def _drop_streamed(self) -> None:
        self._thinking = self._reply = self._output = ""

    @property
    def pending(self) -> list[tuple[str, str]]:
        """(origin, text) of each row to show after the messages."""
        rows = [("agent", self._reply) if self._reply else ("thinking", self._thinking), ("output", self._last_output)]
        children = sorted(self._children.values(), key=lambda child: child.state == "working")
        if len(children) > _OUTPUT_LINES:
            rows.append(("done", f"{counted(len(children) - _OUTPUT_LINES, 'more sub-agent')}: press S to list them"))
        rows += [(child.state, _described(child)) for child in children[-_OUTPUT_LINES:]]
        rows += [("queued", f"(queued) {text}") for text in self.queued]
        return [row for row in rows if row[1]] + self.notice

    @property
    def _last_output(self) -> str:
        """A progress bar writes over its line, so only what follows the last return counts."""
        lines = _COLOUR.sub("", self._output).rstrip().split("\n")[-_OUTPUT_LINES:]
        return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


def _described(child: events.SubagentChanged) -> str:
    cost = [] if child.cost is None else [dollars(child.cost)]
    facts = [child.state, counted(child.calls, "call"), f"{compact_number(child.tokens)} tokens", *cost]
    return f"{'  ' * (child.depth - 1)}{_SIGNS[child.state]} {one_line(child.title, 40)} · {' · '.join(facts)}"


# Asking the person whether the agent may act, at a moment when they can answer.

_TYPING_PAUSE_SECONDS = 1.0


class ApprovalAsker:
    def __init__(
        self, state: SessionState, box: "ChatBox | None", turn: Callable[[], TurnInProgress], redraw: Callable[[], None]
    ) -> None:
        self._box = box
        self.state = state
        self._turn, self._redraw = turn, redraw
        self._is_back = asyncio.Event()
        self._is_back.set()
        self.typed_at = 0.0

    def come_back(self) -> None:
        """Ask again what was put off."""
        self._is_back.set()

    @property
    def has_question(self) -> bool:
        """Whether the person put an approval off, to look around."""
        return not self._is_back.is_set()

    async def approve(self, approval: Approval) -> Answer:
        self._turn().activity = "waiting for you"
        try:
            await self._let_typing_end(approval)
            while (choice := await self._ask(approval)) == "later":
                self._is_back.clear()
                self._turn().notice = [("stopped", f"Waiting for your answer: {approval.title}. Press i to give it.")]
                self.state.post(ShowPane("chat"))
                self._redraw()
                await self._is_back.wait()
            return choice
        finally:
            self._is_back.set()
            self._turn().activity, self._turn().notice = f"running {approval.tool}", []

    @property
    def _is_typing(self) -> bool:
        focused = self.state.screen.app.focused
        if (box := self._box) and focused is box:
            return bool(box.text) or time.monotonic() - self.typed_at < _TYPING_PAUSE_SECONDS
        return isinstance(focused, Input | TextArea)

    async def _let_typing_end(self, approval: Approval) -> None:
        """The next letter of a message or a search would count as the answer, and `a` allows everything."""
        waiting = f"Waiting for your answer: {approval.title}."
        if self._is_typing and self.state.screen.focused is not self._box:
            self.state.tell(waiting)
        while self._is_typing:
            self._turn().notice = [("stopped", f"{waiting} Send your message, or press esc, to give it.")]
            self._redraw()
            await asyncio.sleep(0.1)
        self._turn().notice = []
        self._redraw()

    async def _ask(self, approval: Approval) -> "Choice":
        from lcm_tui.ui.dialogs.approval import ApprovalDialog

        answer: asyncio.Future[Choice | None] = asyncio.get_running_loop().create_future()
        dialog = ApprovalDialog(approval)
        self.state.screen.app.clear_notifications()  # They would cover its buttons.
        self.state.screen.app.push_screen(dialog, lambda result: None if answer.done() else answer.set_result(result))
        try:
            return await answer or "no"
        finally:
            if answer.cancelled():
                dialog.close(None)


# The chat itself.

_READ_ONLY = "Read-only: another process is driving this session. f forks it."
_WELCOME = (
    "Type below to talk to the agent. It can read this folder, and asks before it changes anything.\n\n"
    f"First time? Press F2 for a small window ({compact_number(SMALL_WINDOW)} tokens) and ask it to read a few files: "
    "the graph will grow within minutes."
)
_FRAME_SECONDS = 0.06
_RECALLED_MESSAGES = 5000


class Chat:
    def __init__(self, state: SessionState, navigator: Navigation, conversation: ConversationPane) -> None:
        self.state = state
        self.box = _box_for(state.info)
        self._conversation, self._unsent = conversation, navigator.unsent
        self.agent: Agent | None = None
        self.turn = TurnInProgress(state.ledger.id)
        self._options = navigator.options
        self._held = ExitStack()
        self._task: asyncio.Task[str] | None = None
        self._early: list[str] = []
        """Sent while the agent was still being made."""
        self._is_redraw_due = False
        self._can_connect = True
        self._pause: object = None
        self.approvals = ApprovalAsker(state, self.box, lambda: self.turn, self.redraw)
        state.after_change.append(self.redraw)
        state.after_poll.append(self._leave_box_at_a_pause)

    @property
    def activity(self) -> str:
        return self.turn.activity

    @property
    def is_working(self) -> bool:
        return bool(self.activity)

    @property
    def has_focus(self) -> bool:
        return self.box is not None and self.state.screen.focused is self.box

    @property
    def _provider(self) -> str:
        """A fork takes the chosen one when it goes live."""
        layout = self.state.session.layout
        return layout.settings.provider if layout.session_kind.can_carry_on else self._options.provider or "anthropic"

    def start(self) -> None:
        """Until `focus`, the session is only watched, so it stays free for another process to drive."""
        if self.box:
            self.box.text = self._unsent.pop(self.state.ledger.id, "")
            self.box.folder, self.box.earlier = self._options.folder, self._typed_before
            self._conversation.empty = _WELCOME
            self._conversation.is_brief = False

    def close(self) -> None:
        if self.box and self.box.text.strip():
            self._unsent[self.state.ledger.id] = self.box.text
        if self.agent:
            self.agent.driver.interrupted.set()
        self._held.close()

    def focus(self) -> None:
        if self.box is None:
            self.state.tell("This session is not live. Press f to fork it from this step and carry on.")
            return
        self.approvals.come_back()
        if self._claim():
            self.box.focus()
            self._say_who_answers()
            Latest(self.state.screen).run(
                "credentials", lambda _: has_credentials(self._provider), self._knows_credentials
            )

    def _say_who_answers(self) -> None:
        from lcm_tui.agent.setup import takeover_notice

        if not self.is_working and (notice := takeover_notice(self.state.session, self._options.model)):
            self.turn.notice = [("stopped", notice)]
            self.redraw()

    def _leave_box_at_a_pause(self) -> None:
        """So that the keys of a breakpoint are not typed into it."""
        if self.state.pause is not self._pause:
            self._pause = self.state.pause
            if self._pause and self.box and self.has_focus and not self.box.text:
                self.state.screen.set_focus(self._conversation)

    def _claim(self) -> bool:
        """Hold the session until the screen closes."""
        assert self.box
        try:
            self._held.enter_context(driving(self.state.ledger))
        except (Busy, StoreError) as error:
            self.box.placeholder = _READ_ONLY if isinstance(error, Busy) else "Read-only."
            self.state.tell(str(error), failed=True)
            return False
        self.box.placeholder = "Message the agent, or / for commands"
        return True

    def _knows_credentials(self, found: bool) -> None:
        self._can_connect = found
        if self.box and not found:
            self.box.placeholder = how_to_connect(self._provider)
            self.box.add_class("explaining")

    def make_agent(self) -> "Agent":
        """Slow, so call it in a thread. A fork goes live here."""
        from lcm_tui.agent.loop import Agent
        from lcm_tui.agent.setup import open_chat

        if self.agent is None:
            # The settings of a session that is live already are its own, whatever the defaults for new ones are.
            is_live = self.state.session.layout.session_kind.can_carry_on
            given = ChatOptions(self._options.folder) if is_live else replace(self._options, window=None)
            agent = Agent(
                open_chat(self.state.session.store, given, self.state.session),
                self._options,
                self._on_event,
                self.approvals.approve,
            )
            agent.driver.breakpoints = self.state.playback.breakpoints
            self.agent = agent
        return self.agent

    def send(self, text: str) -> None:
        """Raises an LcmError if the text was not taken."""
        self.state.ledger.store.check_file()
        self._held.enter_context(driving(self.state.ledger))
        self.approvals.typed_at = 0.0
        if not self._can_connect:
            raise BadInput(how_to_connect(self._provider))
        if not self.is_working:
            self._begin(text)
            return
        if self.agent and self.agent.is_working:
            self.agent.queue(text)
        else:
            self._early.append(text)
        self.turn.queued.append(text)
        self.redraw()

    def give_back(self, text: str) -> None:
        if self.box:
            self.box.give_back(text)

    def retry(self) -> None:
        if self.box and not self.is_working and self._claim():
            self._begin(None)

    def stop(self) -> None:
        if self._task and not self._task.done():
            self._task.cancel()
        elif self.box and self.has_focus and self.box.selected_text:
            self.box.action_copy()
        else:
            self.state.tell("The agent is not working. Press ctrl+q to quit.")

    def _begin(self, text: str | None) -> None:
        self.turn = TurnInProgress(self.state.ledger.id, "starting")
        self.state.change(selection=None, needle="", range_start=None)
        self.state.go_to(None)
        self._conversation.at_end = True
        start_worker(self.state.screen, partial(self._run, text), group="agent")

    async def _run(self, text: str | None) -> None:
        before, is_lost = self.state.ledger.head().position, False

        async def turn() -> str:
            return await (await in_thread(self.make_agent)).turn(text)

        self._task = asyncio.create_task(turn())
        try:
            await self._task
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            self.turn.notice = [("stopped", "Stopped. ctrl+r carries on.")]
        except Exception as error:
            self.state.poll()
            is_lost = bool(self.state.why_lost)
            self.turn.notice = [("error", explained(error) + " (ctrl+r tries again.)" * (not is_lost))]
            if is_lost:
                self._early = self.turn.queued
        finally:
            self.turn.end()
        unsent = [text] if text and (is_lost or self.state.ledger.head().position == before) else []
        if unsent := unsent + self._early:
            self._early = []
            self.give_back("\n".join(unsent))
        self.redraw()
        self.state.poll()

    def _on_event(self, event: events.AgentEvent) -> None:
        self.turn.take(event)
        if isinstance(event, events.Preparing) and self.agent:
            while self._early:
                self.agent.queue(self._early[0])
                del self._early[0]
        elif isinstance(event, events.Notice) and event.session == self.turn.session:
            self.state.tell(event.message, failed=True)
        elif isinstance(event, events.Stored):
            self.state.poll_soon()
        if not self._is_redraw_due:
            self._is_redraw_due = True
            self.state.screen.set_timer(_FRAME_SECONDS, self.redraw)

    def redraw(self) -> None:
        self._is_redraw_due = False
        self._conversation.set_pending(self.turn.pending if self.state.is_at_newest else [])

    def _typed_before(self) -> list[str]:
        """In this session, and before that in the last other one of its folder."""
        from lcm_tui.agent.setup import chats_in

        ledger = self.state.ledger
        others = (info for info in chats_in(ledger.store, self._options.folder) if info.id != ledger.id)
        ledgers = [*(catalog.find(ledger.store, info.id) for info in islice(others, 1)), ledger]
        return [text for each in ledgers for _, text in each.typed(each.head().position - _RECALLED_MESSAGES)]


def _box_for(info: SessionInfo) -> "ChatBox | None":
    if not info.session_kind.can_carry_on or info.is_part:
        return None
    from lcm_tui.ui.chat import ChatBox

    return ChatBox()
