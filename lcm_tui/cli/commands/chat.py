"""`chat` and `run`: the live agent, with a screen and without."""

import sys
from collections.abc import Mapping
from typing import Any

import click

from lcm_tui.agent import events
from lcm_tui.agent.options import ChatOptions
from lcm_tui.cli import flags, output
from lcm_tui.cli.config import configured, read_text
from lcm_tui.cli.flags import command
from lcm_tui.cli.invocation import Invocation
from lcm_tui.core.errors import BadInput, LcmError
from lcm_tui.core.messages import content_text
from lcm_tui.core.settings import settings_among
from lcm_tui.core.strings import displayable, one_line
from lcm_tui.engine.session import Session
from lcm_tui.present.shapes import TurnJson
from lcm_tui.store.processes import driving

# What `run` shows while the agent works.


class Narrator:
    """Progress goes to stderr. A terminal sees replies as they stream; a pipe or a file gets the answer alone."""

    def __init__(self, session: str, only_warnings: bool) -> None:
        self._session = session
        self._only_warnings = only_warnings
        self._streams = sys.stdout.isatty() and not only_warnings
        self._said = self._thought = ""
        """Of the reply under way."""
        self._in_line = False

    def tell(self, event: events.AgentEvent) -> None:
        if isinstance(event, events.Notice | events.Waiting):
            is_void = isinstance(event, events.Retrying) and event.session == self._session and self._streams
            void = " The unfinished reply above is dropped." if is_void and self._said else ""
            self.end_line()
            output.warn(event.message + void)
        elif self._only_warnings:
            return
        elif event.session == self._session:
            self._tell_own(event)
        elif isinstance(event, events.ToolStarted):
            self._note(f"  ↳ {_call(event)}")

    def answer(self, text: str) -> None:
        if text and not self._streams:
            self._write(displayable(text))
        self.end_line()

    def end_line(self) -> None:
        if self._in_line:
            self._write("\n")

    def _tell_own(self, event: events.AgentEvent) -> None:
        if isinstance(event, events.CallStarted):
            self.end_line()
            self._said = self._thought = ""
        elif isinstance(event, events.ThinkingDelta):
            self._thought += event.text
        elif isinstance(event, events.TextDelta):
            self._tell_thought()
            self._said += event.text
            if self._streams:
                self._write(displayable(event.text))
        elif isinstance(event, events.ToolStarted):
            self._tell_thought()
            remark, self._said = self._said.strip(), ""
            if remark and not self._streams:
                self._note(one_line(remark, 500))
            self._note(f"→ {_call(event)}")

    def _tell_thought(self) -> None:
        """Claude's remarks between tool calls come as thinking."""
        thought, self._thought = self._thought.strip(), ""
        if thought:
            self._note(f"· {one_line(thought, 200)}")

    def _note(self, text: str) -> None:
        self.end_line()
        output.note((text, "dim"))

    def _write(self, text: str) -> None:
        self._in_line = not text.endswith("\n")
        sys.stdout.write(text)
        sys.stdout.flush()


def _call(event: events.ToolStarted) -> str:
    return one_line(content_text([{"type": "tool_use", "name": event.name, "input": event.input}]), 100)


# The live agent's options, from flags and settings.


def chat_options(chosen: Mapping[str, object], *, resuming: bool = False) -> ChatOptions:
    """A resumed session keeps its own settings, unless a flag changes them."""
    defaults = configured()
    kept = settings_among(defaults) if resuming else {}
    values: dict[str, Any] = {name: value for name, value in defaults.items() if name not in kept}
    values |= {name: value for name, value in chosen.items() if value is not None}
    if "system" in values:
        values["system"] = read_text(values["system"])
    return ChatOptions(max_rounds=values.pop("max_turns", None), **values)


def resumed(invocation: Invocation, session: str | None) -> Session | None:
    return None if session is None else Session(invocation.source(session))


# `chat` and `run`: the live agent, with a screen and without.


@command("run")
@click.argument("prompt")
@flags.agent
def run(invocation: Invocation, prompt: str, session: str | None, **chosen: object) -> None:
    """Run one turn of the built-in agent without a screen.

    The answer goes to stdout, and progress to stderr. Tools that ask first are refused unless --yes is given.

    JSON: `{session, reply}`
    """
    import asyncio

    from lcm_tui.agent.loop import Agent
    from lcm_tui.agent.setup import open_chat, takeover_notice

    if not prompt.strip():
        raise BadInput("The prompt is empty; say what the agent should do.")
    options = chat_options(chosen, resuming=session is not None)
    earlier = resumed(invocation, session)
    if earlier and (notice := takeover_notice(earlier, options.model)):
        output.note(notice)
    live = open_chat(invocation.store, options, earlier)
    narrator = Narrator(live.id, only_warnings=invocation.json)

    async def turn() -> str:
        agent = Agent(live, options, narrator.tell)
        try:
            return await agent.turn(prompt)
        finally:
            narrator.end_line()
            await agent.finish()

    with driving(live.ledger):
        before = live.ledger.head().position
        try:
            reply = asyncio.run(turn())
        except (LcmError, KeyboardInterrupt) as error:
            if live.ledger.head().position == before:
                raise
            live.store.check_file()
            raise LcmError(f"{str(error) or 'Stopped.'} The prompt is kept in session {live.id}.") from error
    if invocation.json:
        output.print_json(TurnJson(session=live.id, reply=reply))
    else:
        narrator.answer(reply)
        output.note((f"Carry on with --session {live.id}.", "dim"))


@command("chat")
@click.argument("prompt", default="")
@click.option("-c", "--continue", "continues", is_flag=True, help="Carry on in this folder's last chat.")
@flags.agent
def chat(invocation: Invocation, prompt: str, continues: bool, session: str | None, **chosen: object) -> None:
    """Talk to a live agent in the current folder. PROMPT is sent at once."""
    if continues and session is not None:
        raise click.UsageError("Give --continue or --session, not both.")
    invocation.need_screen("use `lcm-tui run PROMPT` for one turn without a screen")
    from lcm_tui.agent.setup import chats_in
    from lcm_tui.ui import app

    options = chat_options(chosen, resuming=continues or session is not None)
    chats = chats_in(invocation.existing_store, options.folder) if continues else []
    if continues and not (session := next((info.id for info in chats), None)):
        raise BadInput("There is no earlier chat in this folder; leave out --continue to start one.")
    earlier = resumed(invocation, session)
    app.chat(invocation.store, options, earlier, prompt)
