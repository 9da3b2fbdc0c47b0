import pytest

from lcm_tui.engine import steering
from lcm_tui.engine.prompt.state import state_at
from tests.support.server import Server, in_order, tool
from tests.support.sessions import prompt_holds, turns

VALUE = "pg://db-7:5432/ledger?timeout=0.250\n\ttab and ünïcode"


@pytest.fixture
async def agent(make_agent):
    return make_agent()


@pytest.fixture
def use(agent):
    with Server() as server:

        async def use(name, **arguments):
            server.script = in_order(tool(name, **arguments), "Done.")
            await agent.turn("Go.")
            assert not server.refusals
            return server.calls[-1].results[0]

        yield use


def compact(session):
    for message in turns(6):
        session.append(message)
    assert steering.compact(session).changed


def note(session):
    return session.layout.note("state").text


async def test_a_swapped_in_value_survives_compactions_until_it_is_swapped_out(agent, use):
    session = agent.session
    pointer = (await use("commit_state", key="dsn", value=VALUE, reason="the test database")).split()[0]
    assert session.layout.note("state") is None
    compact(session)
    assert note(session) == f"{pointer} dsn: the test database"
    assert (await use("swap_in", pointer=pointer)).endswith(VALUE)
    for _ in range(3):
        compact(session)
        assert note(session).endswith(VALUE) and prompt_holds(session.view(), VALUE)
    await use("swap_out", pointer="dsn")
    compact(session)
    assert VALUE not in note(session)
    assert "was not swapped in" in await use("swap_out", pointer=pointer)


async def test_old_versions_stay_reachable_and_state_follows_time_and_forks(agent, use):
    ledger = agent.session.ledger
    old = (await use("commit_state", key="plan", value={"step": 1}, reason="first")).split()[0]
    step = ledger.head().step
    assert old in await use("commit_state", key="plan", value="two", reason="second")
    assert (await use("lcm_describe", id=old)).endswith('{"step": 1}')
    assert (await use("swap_in", pointer="plan")).endswith("two")
    assert [version.reason for version in state_at(ledger).history("plan")] == ["first", "second"]
    fork = steering.fork(ledger, step)
    assert state_at(fork.ledger) == state_at(ledger, step)
    assert state_at(ledger, step).current["plan"].pointer == old and not state_at(ledger, step).swapped_in
    assert "The keys are: plan" in await use("swap_in", pointer="state_0000")


async def test_a_swap_that_cannot_fit_is_refused_with_the_numbers(agent, use):
    for key in "abc":
        agent.session.record("state", key=key, value=key + " word" * 900, reason="")
    results = [await use("swap_in", pointer=key) for key in "abc"]
    assert "stays in the prompt" in results[0] and "there is room to hold" in results[2]
    assert "c" not in [version.key for version in state_at(agent.session.ledger).swapped_in]
    await use("swap_out", pointer="a")
    assert "stays in the prompt" in await use("swap_in", pointer="c")
