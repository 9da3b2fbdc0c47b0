"""Long turns against the strict server: no request is refused, and the ledger holds exactly what was sent."""

import asyncio
import base64
import itertools
import random
import threading

import pytest

from lcm_tui.core.ids import digest
from lcm_tui.engine import steering
from lcm_tui.engine.prompt.dag import Dag
from lcm_tui.engine.verify import verify
from tests.support.agents import assert_past_is_what_was_sent, cancel, until
from tests.support.server import Answer, Failure, Server, in_order, thinking, tool
from tests.support.sessions import filler, session_with, turns

TASK = "Read every module, and never touch db/schema.sql."
FAILING_SUMMARIZERS = {
    "empty": (lambda request: [], "was empty"),
    "thinking only": (lambda request: thinking("Hmm."), "only thinking"),
    "echo": (lambda request: request.last_text, "echoed"),
    "cut off": (lambda request: Answer("Goal and", "max_tokens"), "cut off"),
    "refused": (lambda request: Answer("No.", "refusal"), "refused"),
    "one token shorter": (lambda request: request.last_text.partition("\n")[2].rpartition("</lcm")[0][4:], "too long"),
    "401": (lambda request: Failure(401), "401"),
    "429": (lambda request: Failure(429), "429"),
    "529": (lambda request: Failure(529), "529"),
    "hang": (lambda request: Answer("Goal", breaks="hang"), "timed out"),
}


def reading(folder, rounds, summarize=None, thinks=False, words=150):
    rng, numbers = random.Random(0), itertools.count()
    for index in range(10):
        (folder / f"module_{index}.py").write_text(f"def handler_{index}():\n{filler(rng, words)}")

    def script(request):
        if request.is_summary:
            return summarize(request) if summarize else "Goal: read the modules. Work done: read some."
        if (number := next(numbers)) >= rounds:
            return "All read."
        return [*[thinking(f"Step {number}.")] * thinks, tool("read_file", path=f"module_{number % 10}.py")]

    return script


def summaries(session):
    return list(Dag(session.ledger).walk(session.view().summaries))


@pytest.mark.parametrize(("thinks", "rounds", "words"), [(False, 40, 750), (True, 200, 150)])
async def test_a_long_turn_in_16k(make_agent, folder, thinks, rounds, words):
    with Server(reading(folder, rounds, thinks=thinks, words=words), 16_000) as server:
        agent = make_agent(summarizer="small")
        assert await agent.turn(TASK) == "All read."
        await agent.finish()
    assert server.refusals == []
    assert len(server.calls) == rounds + 1
    assert_past_is_what_was_sent(agent.session, server)
    assert all(TASK in request.text for request in server.calls)
    assert "model" in {summary.method for summary in summaries(agent.session)}
    assert max(summary.depth for summary in summaries(agent.session)) >= 1
    rewrites = sum(b["messages"][: len(a["messages"])] != a["messages"] for a, b in itertools.pairwise(server.calls))
    assert 3 < rewrites <= len(agent.session.ledger.find_events("compaction")) < 40
    assert all((r["system"], r["tools"]) == (server.calls[0]["system"], server.calls[0]["tools"]) for r in server.calls)


@pytest.mark.parametrize("fault", FAILING_SUMMARIZERS)
async def test_a_turn_outlasts_a_failing_summarizer(make_agent, folder, fault):
    summarize, cause = FAILING_SUMMARIZERS[fault]
    with Server(reading(folder, 20, summarize, words=700), 16_000) as server:
        agent = make_agent(summarizer="small", summarizer_timeout=0.3 if fault == "hang" else None)
        assert await agent.turn(TASK) == "All read."
        await agent.finish()
    assert server.refusals == []
    # As strict as rebuilding each prompt, and far quicker: `verify` checks the rebuilt prompts against these hashes.
    hashes = [agent.session.ledger.event(call.step).data["hash"] for call in agent.session.ledger.calls()]
    assert hashes == [digest(request.prompt) for request in server.calls]
    assert len(hashes) == 21 and verify(agent.session.store) == []
    leaves = [summary for summary in summaries(agent.session) if summary.depth == 0]
    assert len(leaves) > 2 and all(leaf.is_fallback for leaf in leaves)
    assert cause in leaves[0].failures[0]


async def test_the_smallest_window(make_agent, folder):
    with Server(reading(folder, 30, thinks=True), 8000) as server:
        assert await make_agent(window=8000, summarizer="small").turn(TASK) == "All read."
    assert server.refusals == []


@pytest.mark.parametrize(("size", "calls"), [(2_000_000, 1), (70_000, 16), (6_000, 16)])
async def test_large_results_fit(make_agent, size, calls):
    commands = [tool("bash", command=f"yes 'line of output {index}' | head -c {size}") for index in range(calls)]
    with Server(in_order(commands, "Seen."), 16_000) as server:
        agent = make_agent(yes=True)
        assert await agent.turn("Run them.") == "Seen."
    assert server.refusals == []
    assert len(agent.session.ledger.message(agent.session.ledger.entry(3)).text) == size


@pytest.mark.parametrize(
    "text",
    ["漢字かな交じり文" * 90, "🙂🚀" * 150, base64.b64encode(random.Random(0).randbytes(900)).decode()],
    ids=["cjk", "emoji", "base64"],
)
async def test_dense_text_against_a_stricter_tokenizer(make_agent, folder, text):
    (folder / "dense.txt").write_text(text)
    with Server(in_order(*[tool("read_file", path="dense.txt") for _ in range(15)]), 16_000) as server:
        assert await make_agent().turn("Read it again and again.") == "Done."
    assert server.refusals == []


async def test_a_session_five_windows_long_resumes(make_agent, store):
    recorded = session_with(store, turns(160), "recorded")
    assert recorded.view().tokens > 5 * 16_000
    with Server(window=16_000) as server:
        agent = make_agent(recorded, summarizer="small")
        assert await agent.turn("What next?") == "Done."
    assert server.refusals == []
    assert recorded.ledger.head().position == 640


async def test_a_message_larger_than_the_window_is_clipped_and_kept(make_agent):
    text = "START " + filler(random.Random(0), 30_000) + " END"
    with Server(window=16_000) as server:
        agent = make_agent()
        await agent.turn(text)
    assert server.refusals == []
    assert "START" in server.calls[0].text and "END" in server.calls[0].text
    assert agent.session.ledger.message(agent.session.ledger.entry(1)).text == text


async def test_a_watch_holds_the_agent_until_a_pin_saves_the_text(make_agent, folder):
    rule = "codeword PELICAN-7"
    (folder / "notes.txt").write_text(f"{filler(random.Random(1), 100)}\n{rule}\n{filler(random.Random(2), 100)}")
    first, rest = [tool("read_file", path="notes.txt")], reading(folder, 40)
    with Server(lambda request: first.pop() if first else rest(request), 16_000) as server:
        agent = make_agent(summarizer="small", names=False)
        breakpoints = agent.driver.breakpoints
        breakpoints.watches.append(rule)
        turn = asyncio.create_task(agent.turn(TASK))
        await until(lambda: breakpoints.paused)
        held = len(server.calls)
        assert breakpoints.paused.watched == rule
        assert steering.pin(agent.session, agent.session.ledger.entry(3)).changed
        breakpoints.resume()
        await turn
    assert len(server.calls) > held
    assert all(rule in request.text for request in server.calls[1:])
    assert agent.session.view().covering(3)
    assert server.refusals == []


async def test_a_message_typed_at_a_breakpoint_is_in_the_call_that_was_held(make_agent):
    with Server() as server:
        agent = make_agent()
        agent.driver.breakpoints.before_call = True
        turn = asyncio.create_task(agent.turn("Hello"))
        await until(lambda: agent.driver.breakpoints.paused)
        agent.queue("Wait.")
        agent.driver.breakpoints.resume()
        await turn
    assert [request.text for request in server.calls] == ["Hello\nWait."]


async def test_cancel_at_a_breakpoint(make_agent):
    with Server() as server:
        agent = make_agent()
        agent.driver.breakpoints.before_call = True
        turn = asyncio.create_task(agent.turn("Hello"))
        await until(lambda: agent.driver.breakpoints.paused)
        await cancel(turn)
        assert server.requests == []
        agent.driver.breakpoints.before_call = False
        assert await agent.turn(None) == "Done."


async def test_the_person_is_answered_while_a_slow_summary_is_written(make_agent, folder):
    release = threading.Event()
    with Server(reading(folder, 16, lambda request: release.wait() and "A summary."), 16_000) as server:
        agent = make_agent(summarizer="small", threshold=0.3)
        await agent.turn(TASK)
        assert await agent.turn("Still there?") == "All read."
        assert agent.driver.is_compacting
        release.set()
        await agent.finish()
    assert summaries(agent.session)[0].text == "A summary."
    reported = [usage for event in agent.session.ledger.find_events("compaction") for usage in event.data["spent"]]
    own = sum(call.usage.prompt + call.usage.output for call in agent.session.ledger.calls())
    assert agent.spend.tokens == own + sum(prompt + output for prompt, output, *_ in reported)
    assert server.refusals == []
