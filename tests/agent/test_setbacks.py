"""Replies that are refused, late, all thinking or not to be had, and what is paid for on the side."""

import asyncio

import pytest

from lcm_tui.agent import events, loop
from lcm_tui.agent.spending import CapReached
from lcm_tui.core.errors import LcmError, StoreError
from lcm_tui.engine import steering
from lcm_tui.engine.prompt.assembly import build_request
from lcm_tui.engine.verify import verify
from lcm_tui.llm import backend, replies
from lcm_tui.llm.client import AnthropicBackend
from tests.support.agents import cancel, until
from tests.support.maps import MAP, write_tickets
from tests.support.server import Answer, Failure, Server, in_order, thinking, tool
from tests.support.sessions import session_with, turns

ALL_THINKING = Answer(thinking("Hmm " * 50), "max_tokens")


def of_kind(seen, kind):
    return [event for event in seen if isinstance(event, kind)]


@pytest.mark.parametrize(
    ("model", "asked"), [("claude-sonnet-5-5", True), ("claude-haiku-4-5", False), ("local", False)]
)
async def test_thinking_is_shown_where_the_model_has_it(make_agent, model, asked):
    with Server() as server:
        await make_agent(model=model).turn("Hi")
    assert server.calls[0].get("thinking") == ({"type": "adaptive", "display": "summarized"} if asked else None)


async def test_a_server_that_refuses_thinking_is_asked_for_it_once(make_agent):
    refusal = Failure(400, "adaptive thinking is not supported on this model")
    with Server(lambda request: refusal if "thinking" in request else "Fine.") as server:
        agent = make_agent()
        assert await agent.turn("One") == await agent.turn("Two") == "Fine."
    assert ["thinking" in request for request in server.calls] == [True, False, False]


async def test_a_reply_spent_on_thinking_is_asked_for_again_with_more_room(make_agent):
    with Server(in_order(ALL_THINKING, "Four."), window=8000) as server:
        assert await make_agent(window=8000).turn("2 + 2?") == "Four."
    first, second = server.calls
    assert second["max_tokens"] > 2 * first["max_tokens"] and second["output_config"] == {"effort": "low"}
    assert server.refusals == []


async def test_a_second_reply_spent_on_thinking_is_a_failure(make_agent):
    with Server(lambda request: ALL_THINKING), pytest.raises(LcmError, match=r"no answer.*larger window"):
        await make_agent().turn("2 + 2?")


async def test_a_refused_turn_leaves_the_prompt_for_good_and_stays_in_the_store(make_agent, store):
    details = {"type": "refusal", "category": "cyber", "explanation": "It could do harm."}

    def script(request):
        if "forbidden" not in request.text:
            return "Gladly."
        return Answer("Well", "refusal", stop_details=details) if request.results else tool("list_files")

    with Server(script) as server:
        agent = make_agent(session_with(store, turns(3)))
        await agent.turn("Always use tabs.")
        with pytest.raises(LcmError, match=r"declined to answer \(cyber: It could do harm\)"):
            await agent.turn("Do the forbidden thing.")
        refused = agent.session.ledger.entry(agent.session.ledger.head().position)
        assert await agent.turn("Something else, then.") == "Gladly."
        assert steering.compact(agent.session).changed
        assert await agent.turn("And on.") == "Gladly."
    assert "Always use tabs." in server.calls[-2].text and server.refusals == []
    assert agent.session.ledger.event(refused.step).data["stop_details"] == details
    assert "forbidden" in str(build_request(agent.session.view(refused.step)))
    assert verify(store) == []


async def test_retries_wait_longer_each_time_and_are_told_before_they_wait(make_agent, monkeypatch):
    seen = []

    async def sleep(seconds):
        seen.append(seconds)

    monkeypatch.setattr(replies, "FIRST_WAIT", 1)
    monkeypatch.setattr(loop, "sleep", sleep)
    busy = Answer("Half", breaks="overloaded")
    with Server(in_order(busy, busy, Failure(529, headers={"retry-after": "7"}), "Whole.")):
        await make_agent(on_event=seen.append).turn("Hi")
    told = [getattr(item, "message", item) for item in seen if isinstance(item, events.Retrying | int | float)]
    assert told[1::2] == [1, 2, 7]
    assert told[4].endswith("Trying again in 7 s (attempt 4 of 4).")


async def test_a_silence_is_told_and_a_stall_is_tried_again(make_agent, monkeypatch):
    monkeypatch.setattr(backend, "QUIET_SECONDS", 0.01)
    monkeypatch.setattr(AnthropicBackend, "stall_seconds", 0.3)
    seen = []
    with Server(in_order(Answer("Half", breaks="hang"), "Whole.")):
        assert await make_agent(on_event=seen.append).turn("Hi") == "Whole."
    assert of_kind(seen, events.Waiting) and "stalled" in of_kind(seen, events.Retrying)[0].message


@pytest.mark.parametrize(
    "failure",
    [
        Failure(400, "Your credit balance is too low to access the Anthropic API."),
        Failure(400, "You have reached your specified API usage limits. You will regain access on 2027-01-01."),
        Failure(402, "Payment required", "billing_error"),
        Failure(429, "This organization has reached its monthly spend limit.", "rate_limit_error"),
    ],
)
async def test_a_lack_of_money_is_named_and_not_tried_again(make_agent, failure):
    with Server(lambda request: failure) as server, pytest.raises(LcmError, match="add credit, or raise the limit"):
        await make_agent().turn("Hi")
    assert len(server.calls) == 1


async def test_one_overload_does_not_cost_a_summary_its_model(make_agent, store):
    answers = iter([Failure(529), Answer("Half", breaks="overloaded")])
    with Server(lambda request: next(answers, "Goal: as asked.")):
        session = make_agent(session_with(store, turns(5)), summarizer="claude-haiku-5-5").session
        steering.compact(session)
    assert {(summary.method, summary.failures) for summary in session.view().summaries} == {("model", ())}


async def test_a_compaction_by_hand_counts_against_the_cap(make_agent, store):
    with Server() as server:
        agent = make_agent(session_with(store, turns(8)), summarizer="claude-haiku-5-5", max_tokens_spent=3000)
        steering.compact(agent.session)
        with pytest.raises(CapReached):
            await agent.turn("Go.")
    assert server.calls == [] and agent.spend.tokens > sum(request.tokens for request in server.requests)


async def test_a_commands_output_streams_without_the_key_and_outlives_a_stop(make_agent, folder, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-made-up-0123456789")
    command = r"printf 'caf\xc3'; sleep 0.05; printf '\xa9 sk-made-'; sleep 0.05; echo up-0123456789; sleep 60"
    seen = []
    with Server(in_order(tool("bash", command=command))):
        agent = make_agent(yes=True, on_event=seen.append)
        turn = asyncio.create_task(agent.turn("Go."))
        await until(lambda: any("\n" in event.text for event in of_kind(seen, events.ToolOutput)))
        await cancel(turn)
    assert "".join(event.text for event in of_kind(seen, events.ToolOutput)) == "café [API key]\n"
    *_, result = agent.session.ledger.originals()
    assert result.message.text == "Stopped by the user before it finished.\ncafé [API key]"


async def test_sub_agents_tell_their_state_and_cost(make_agent):
    def script(request):
        if "You are a sub-agent" in request.system_text:
            return Failure(403) if request.last_text == "two" else "One."
        return "Done." if request.results else tool("tasks", prompts=["one", "two"])

    seen = []
    with Server(script) as server:
        await make_agent(on_event=seen.append, model="claude-haiku-4-5").turn("Go.")
    changes = of_kind(seen, events.SubagentChanged)
    last = {event.title: event for event in changes}
    assert changes[0].state == "working"
    assert [(last[title].state, last[title].calls) for title in ("one", "two")] == [("done", 1), ("failed", 0)]
    [asked] = [request for request in server.calls if request.last_text == "one"]
    assert last["one"].cost == pytest.approx((asked.tokens + 5 * (last["one"].tokens - asked.tokens)) / 1e6)


@pytest.mark.parametrize("during", ["a reply", "a sub-agent", "a map", "a summary"])
async def test_no_model_is_called_once_the_store_is_deleted(make_agent, store, folder, during):
    first = {"a sub-agent": tool("task", prompt="Look."), "a map": tool("llm_map", **MAP, workers=1)}.get(during)

    def script(request):
        if first and len(server.requests) == 1:
            return first
        store.path.unlink()
        return "Not JSON." if request.is_summary or not request.tool_names else tool("list_files")

    write_tickets(folder, 5)
    earlier = session_with(store, turns(40 if during == "a summary" else 0))
    with Server(script) as server:
        agent = make_agent(earlier, yes=True, summarizer="local")
        with pytest.raises(StoreError, match="deleted"):
            await agent.turn("Go.")
        with pytest.raises(StoreError, match="deleted"):
            await agent.turn("Again.")
    assert len(server.requests) == (2 if first else 1)
