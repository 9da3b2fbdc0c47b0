import asyncio
import threading

import pytest

from lcm_tui.agent import subagents
from lcm_tui.agent.spending import CapReached
from lcm_tui.agent.tools import base
from lcm_tui.engine import steering
from lcm_tui.store import catalog
from tests.support.agents import cancel, until
from tests.support.server import Answer, Failure, Server, in_order, tool
from tests.support.sessions import human, session_with, turns

SCOPE = {"delegated_scope": "read the parser", "kept_work": "compare it with the lexer"}


def is_child(request):
    return "lcm_expand" in request.tool_names


def echo(request):
    return request.results[-1]


def depth_below(ledger):
    below = [catalog.find(ledger.store, child.id) for child in catalog.children(ledger)]
    return max((1 + depth_below(child) for child in below), default=0)


async def test_only_the_answer_returns(make_agent, folder):
    (folder / "notes.txt").write_text("a long and private detour")
    script = in_order(tool("task", prompt="Read the notes."), tool("read_file", path="notes.txt"), "They ramble.", echo)
    with Server(script) as server:
        agent = make_agent()
        assert await agent.turn("What do the notes say?") == "They ramble."
    assert [is_child(request) for request in server.calls] == [False, True, True, False] and not server.refusals
    assert "detour" in server.calls[2].text and "detour" not in server.calls[3].text
    assert "What do the notes say?" not in server.calls[1].text
    [child] = catalog.children(agent.session.ledger)
    assert (child.relation, child.title) == ("subagent", "Read the notes.")
    assert child.parent_step == agent.session.ledger.entry(2).step
    assert agent.spend.tokens > sum(request.tokens for request in server.calls)


async def test_a_sub_agent_expands_its_ancestors_history_and_nobody_elses(make_agent, store):
    stranger = session_with(store, [human("the stranger's secret")]).ledger.entry(1).id
    agent = make_agent()
    for message in turns(8):
        agent.session.append(message)
    steering.compact(agent.session)
    summary = agent.session.view().summaries[0].id
    reads = [
        tool("lcm_expand", id=summary),
        tool("lcm_expand", id=stranger),
        tool("lcm_grep", pattern="strange[r]", mode="regex"),
    ]
    with Server(in_order(tool("lcm_expand", id=summary), tool("task", prompt="Look."), reads, "Seen.")) as server:
        await agent.turn("Go.")
    assert "not available" in server.calls[1].results[0]
    own, foreign, search = server.calls[3].results
    assert "def handler_0" in own and "Nothing in this history" in foreign
    assert "no message matches" in search


async def test_tasks_overlap_and_one_failure_spares_the_rest(make_agent):
    all_running = threading.Barrier(3, timeout=30)

    def script(request):
        if not is_child(request):
            return echo(request) if request.results else tool("tasks", prompts=["one", "two", "three"])
        all_running.wait()
        return Failure(400, "no") if request.last_text == "two" else request.last_text.upper()

    with Server(script):
        first, second, third = (await make_agent().turn("Go.")).split("\n\n")
    assert (first, third) == ("Task 1:\nONE", "Task 3:\nTHREE") and second.startswith("Task 2 failed")


@pytest.mark.parametrize(
    "delegation",
    [
        lambda: tool("task", prompt="Do it."),
        lambda: tool("task", prompt="Do it.", **SCOPE),
        lambda: tool("tasks", prompts=["Do it."] * 3, **SCOPE),
    ],
)
async def test_an_agent_that_always_delegates_stops(make_agent, monkeypatch, delegation):
    monkeypatch.setattr(base, "MOST_IN_A_TURN", 9)
    with Server(lambda request: delegation()) as server:
        agent = make_agent()
        with pytest.raises(CapReached, match="kept delegating"):
            await agent.turn("Go.")
        assert len(server.calls) <= 9 + 10 * base.MOST_REFUSALS and not server.refusals
        assert len(catalog.sessions(agent.session.store)) == 10 and depth_below(agent.session.ledger) <= 3
        server.script = in_order(tool("task", prompt="Once more."), "Fine.", echo)
        assert await agent.turn("Try again.") == "Fine."


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"delegated_scope": "the parser"},
        {"kept_work": "the lexer"},
        *(SCOPE | {"kept_work": kept} for kept in ["", " ", "-", "None.", "N/A", "I keep nothing", "Read the parser."]),
        SCOPE | {"delegated_scope": "The entire task"},
    ],
)
def test_a_sub_agent_that_keeps_nothing_is_refused(arguments):
    with pytest.raises(base.NotAdmitted, match="kept_work"):
        base.Guard(1, base.AgentTurn(1)).admit(1, arguments)


@pytest.mark.parametrize("kept", ["merge the results", "nothing but the final check", "结果汇总"])
def test_a_sub_agent_that_keeps_work_may_delegate(kept):
    turn = base.AgentTurn(1)
    base.Guard(1, turn).admit(2, SCOPE | {"kept_work": kept})
    assert turn.started == 2


@pytest.mark.parametrize(
    ("cap", "value", "cause"), [("MOST_ROUNDS", 3, "3 rounds"), ("MOST_TOKENS", 6000, "6,000 tokens")]
)
async def test_a_sub_agent_that_never_answers_stops_and_its_caller_goes_on(make_agent, monkeypatch, cap, value, cause):
    monkeypatch.setattr(subagents, cap, value)

    def script(request):
        if is_child(request):
            return tool("list_files")
        return echo(request) if request.results else tool("task", prompt="Wander.")

    with Server(script) as server:
        assert cause in await make_agent().turn("Go.")
    assert len(server.calls) <= 6


async def test_a_read_only_sub_agent_cannot_get_more_rights_by_delegating(make_agent, folder):
    script = in_order(
        tool("task", prompt="Look.", read_only=True),
        tool("task", prompt="Write.", read_only=False, **SCOPE),
        tool("write_file", path="new.txt", content="x"),
        *[echo] * 3,
    )
    with Server(script):
        assert "not available" in await make_agent(yes=True).turn("Go.")
    assert not (folder / "new.txt").exists()


async def test_refusals_in_one_reply_leave_room_to_correct_them(make_agent):
    unscoped = [tool("task", prompt="Part.") for _ in range(base.MOST_REFUSALS)]
    script = in_order(
        tool("task", prompt="All."), unscoped, tool("task", prompt="Part.", **SCOPE), "Found.", echo, echo
    )
    with Server(script) as server:
        assert await make_agent().turn("Go.") == "Found."
    assert all("must state delegated_scope and kept_work" in result for result in server.calls[2].results)


async def test_stopping_the_turn_stops_its_sub_agents(make_agent, store):
    with Server(lambda r: Answer("…", breaks="hang") if is_child(r) else tool("tasks", prompts=["a", "b"])) as server:
        agent = make_agent()
        turn = asyncio.create_task(agent.turn("Go."))
        await until(lambda: len(server.calls) == 3)
        await cancel(turn)
    ledgers = [catalog.find(store, child.id) for child in catalog.children(agent.session.ledger)]
    assert [ledger.head().kind for ledger in ledgers] == ["cancelled"] * 2
