"""The live agent from the command line: its options, and one turn without a screen."""

import sys
from typing import TYPE_CHECKING, Any

import click

from lcm_tui.agent.options import ChatOptions
from lcm_tui.cli import flags, output
from lcm_tui.cli.config import configured, read_text, session_settings
from lcm_tui.cli.flags import command
from lcm_tui.cli.invocation import Invocation, given
from lcm_tui.core.errors import BadInput, LcmError
from lcm_tui.core.messages import content_text
from lcm_tui.core.text import displayable, one_line
from lcm_tui.engine.session import Session
from lcm_tui.store.locks import driving

if TYPE_CHECKING:
    from lcm_tui.agent.events import AgentEvent


def chat_options(chosen: dict[str, Any], *, resuming: bool = False) -> ChatOptions:
    """A resumed session keeps its own settings, unless a flag changes them."""
    defaults = configured()
    kept = session_settings(defaults) if resuming else {}
    values = {name: value for name, value in defaults.items() if name not in kept} | given(chosen)
    if "system" in values:
        values["system"] = read_text(values["system"])
    return ChatOptions(max_rounds=values.pop("max_turns", None), **values)


def resumed(invocation: Invocation, session: str | None) -> Session | None:
    return None if session is None else Session(invocation.ledger(session))


@command("run")
@click.argument("prompt")
@flags.agent
def run(invocation: Invocation, prompt: str, session: str | None, **chosen: Any) -> None:
    """Run one turn of the agent without a screen.

    Tools that ask first are refused unless --yes is given.
    """
    import asyncio

    from lcm_tui.agent.loop import Agent
    from lcm_tui.agent.setup import open_chat

    if not prompt.strip():
        raise BadInput("The prompt is empty; say what the agent should do.")
    options = chat_options(chosen, resuming=session is not None)
    live = open_chat(invocation.store, options, resumed(invocation, session))
    narrator = _Narrator(live.id, only_warnings=invocation.json)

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
            raise LcmError(f"{str(error) or 'Stopped.'} The prompt is kept in session {live.id}.") from error
    if invocation.json:
        output.print_json({"session": live.id, "reply": reply})
    else:
        output.note((f"Carry on with --session {live.id}.", "dim"))


class _Narrator:
    """Streams the agent's words to stdout, and tells of its tools on stderr."""

    def __init__(self, session: str, only_warnings: bool) -> None:
        self._session = session
        self._only_warnings = only_warnings
        self._in_line = False

    def tell(self, event: "AgentEvent") -> None:
        from lcm_tui.agent import events

        if self._only_warnings and not isinstance(event, events.Notice):
            return
        own = event.session == self._session
        if isinstance(event, events.TextDelta) and own and event.text:
            self._write(displayable(event.text))
        elif isinstance(event, events.CallStarted) and own:
            self.end_line()
        elif isinstance(event, events.ToolStarted):
            self.end_line()
            call = content_text([{"type": "tool_use", "name": event.name, "input": event.input}])
            output.note((f"{'→' if own else '  ↳'} {one_line(call, 100)}", "dim"))
        elif isinstance(event, events.Notice):
            self.end_line()
            output.note(("Warning: ", "yellow"), event.message)

    def end_line(self) -> None:
        if self._in_line:
            self._write("\n")

    def _write(self, text: str) -> None:
        self._in_line = not text.endswith("\n")
        sys.stdout.write(text)
        sys.stdout.flush()
