"""Live agents for tests."""

import asyncio

from lcm_tui.agent.loop import Agent
from lcm_tui.agent.options import ChatOptions
from lcm_tui.agent.setup import open_chat
from lcm_tui.agent.tools.base import ToolContext
from lcm_tui.agent.tools.registry import TOOLS, dispatch
from lcm_tui.engine.prompt.assembly import build_request
from lcm_tui.engine.prompt.view import view_at


def new_agent(store, folder, session=None, on_event=None, approve=None, **options):
    options = ChatOptions(folder, **{"window": 16_000, "summarizer": "offline"} | options)
    return Agent(open_chat(store, options, session), options, on_event, approve)


async def use(agent, tool, /, **arguments):
    """A tool's result, without a model."""
    return (await dispatch(ToolContext(agent, "call", tool), TOOLS, arguments))["content"]


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


async def cancel(task):
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()


def assert_past_is_what_was_sent(session, server):
    rebuilt = [build_request(view_at(session.ledger, call.step)) for call in session.ledger.calls()]
    assert rebuilt == [request.prompt for request in server.calls]
