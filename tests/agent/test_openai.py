"""The agent, its summarizer, sub-agents and maps on servers that speak OpenAI Chat."""

import asyncio

import pytest

from lcm_tui.agent import events
from lcm_tui.agent.setup import reconfigure
from lcm_tui.core.errors import BadInput, LcmError
from lcm_tui.engine import steering
from lcm_tui.engine.verify import verify
from tests.support.chat_server import SERVERS, ChatServer
from tests.support.maps import MAP, SCHEMA, output_of, right_answer, write_tickets
from tests.support.responses_server import ResponsesServer
from tests.support.server import Answer, Failure, Server, in_order, thinking, tool
from tests.support.sessions import session_with, turns

KEY = "sk-proj-made-up-0123456789"


@pytest.fixture
def make_agent(make_agent):
    return lambda *session, **options: make_agent(*session, **{"provider": "openai", "model": "local"} | options)


@pytest.mark.parametrize("like", SERVERS)
async def test_a_tool_loop_with_reasoning_and_parallel_calls(make_agent, folder, like):
    (folder / "a.txt").write_text("alpha")
    seen, calls = [], [tool("read_file", path="a.txt"), tool("list_files")]
    with ChatServer(in_order([thinking("Look first."), *calls], "It says alpha."), like=like) as server:
        agent = make_agent(on_event=seen.append)
        assert await agent.turn("Read it.") == "It says alpha."
    assert server.calls[1].results == ["alpha", "a.txt"]
    assert "".join(event.text for event in seen if isinstance(event, events.TextDelta)) == "It says alpha."
    thought = "".join(event.text for event in seen if isinstance(event, events.ThinkingDelta))
    assert ("Look first." in str(server.calls[1].body)) == (thought == "Look first.") == (like != "openai")
    usage = agent.session.ledger.calls()[1].usage
    assert (usage.prompt, usage.cache_read) == (server.calls[1].tokens, server.calls[1].tokens // 2)
    assert ["max_completion_tokens" in refusal for refusal in server.refusals] == [True] * (like == "openai")


async def test_arguments_that_are_not_json_go_back_as_an_error(make_agent):
    with ChatServer(in_order(tool("list_files") | {"input": '{"path": "sr'}), like="vllm") as server:
        assert await make_agent().turn("Go.") == "Done."
    assert "not a valid JSON object" in server.calls[1].results[0]


@pytest.mark.parametrize("like", SERVERS)
async def test_each_servers_window_is_learnt_from_its_refusal_or_its_list(make_agent, store, like):
    models = "listed" if like == "ollama" else None
    with ChatServer(window=8000, like=like, models=models) as server:
        agent = make_agent(session_with(store, turns(15)), window=100_000)
        assert await agent.turn("Go.") == await agent.turn("On.") == "Done."
    assert agent.session.settings.window == 8000
    assert server.calls[-1].tokens <= 6000


@pytest.mark.parametrize("history", [0, 15])
async def test_a_refusal_without_figures_far_below_the_limit_lowers_the_window(make_agent, store, history):
    refusal = Failure(400, "Your input exceeds the context window of this model.", "invalid_request_error")
    with ChatServer(in_order(refusal), like="ollama") as server:
        agent = make_agent(session_with(store, turns(history)), window=200_000)
        assert await agent.turn("Go.") == "Done."
    refused, taken = server.calls
    assert taken.tokens < refused.tokens and agent.session.settings.window <= max(4096, refused.tokens)


@pytest.mark.parametrize("like", ["openrouter", "vllm", "llama.cpp"])
async def test_a_listed_window_is_known_before_the_first_call(make_agent, like):
    with ChatServer(window=8000, like=like) as server:
        agent = make_agent(window=None)
        await agent.turn("Hi")
    assert (agent.session.settings.window, server.refusals) == (8000, [])


async def test_a_local_server_needs_no_key_and_need_not_count(make_agent, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    with ChatServer(like="ollama", usage=False) as server:
        agent = make_agent()
        await agent.turn("Hi")
    assert agent.session.ledger.calls()[0].usage is None
    assert agent.spend.tokens == pytest.approx(server.calls[0].tokens, rel=0.3)


async def test_what_is_missing_is_named(make_agent, monkeypatch):
    with pytest.raises(BadInput, match="--model"):
        make_agent(model=None)
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name)
    with pytest.raises(LcmError, match="set OPENAI_API_KEY"):
        await make_agent().turn("Hi")


async def test_a_models_cap_on_its_reply_is_learnt_once(make_agent):
    def script(request):
        capped = "max_tokens is too large: 4000. This model supports at most 1024 completion tokens."
        return Failure(400, capped) if request["max_tokens"] > 1024 else "Fine."

    with ChatServer(script, like="vllm") as server:
        agent = make_agent()
        assert await agent.turn("One") == await agent.turn("Two") == "Fine."
    assert [request["max_tokens"] for request in server.calls] == [4000, 1024, 1024]


@pytest.mark.parametrize(
    ("answer", "cause", "calls"),
    [
        (Failure(429, "You exceeded your current quota.", "insufficient_quota"), "add credit", 1),
        (Failure(404, "model 'local' not found"), "OPENAI_BASE_URL", 1),
        (Failure(503, "Loading model"), "busy", 4),
        (Answer("Half a", breaks="drop"), "broke off", 4),
        (Answer("Half a", breaks="overloaded"), "Overloaded", 4),
        (Answer("Half a", breaks="garbled"), "before it was complete", 4),
        (Answer("", "refusal"), "declined", 1),
    ],
)
async def test_failures(make_agent, answer, cause, calls):
    with ChatServer(lambda request: answer, like="vllm") as server, pytest.raises(LcmError, match=cause):
        await make_agent().turn("Hi")
    assert len(server.calls) == calls


async def test_the_key_stays_out_of_commands_and_the_store(make_agent, store, folder, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    (folder / ".env").write_text(KEY)
    with ChatServer(in_order(tool("bash", command="env | grep OPENAI; cat .env")), like="vllm", key=KEY) as server:
        agent = make_agent(yes=True)
        await agent.turn(f"My key is {KEY}.")
        server.key = "another"
        with pytest.raises(LcmError, match=r"\[API key\].*check OPENAI_API_KEY"):
            await agent.turn("Again.")
    assert server.calls[1].results == ["[API key]"]
    assert KEY not in str([original.message for original in agent.session.ledger.originals()])
    assert not any(KEY.encode() in path.read_bytes() for path in store.path.parent.glob("*") if path.is_file())


@pytest.mark.parametrize("summarizer", [None, "anthropic:claude-haiku-5-5"])
async def test_the_summarizer_uses_the_agents_provider_unless_it_names_another(make_agent, store, summarizer):
    with ChatServer(like="llama.cpp") as ours, Server() as other:
        agent = make_agent(session_with(store, turns(5)), summarizer=summarizer)
        await agent.turn("Go.")
        assert steering.compact(agent.session).changed
    used, unused = (other, ours) if summarizer else (ours, other)
    assert {request["model"] for request in used.requests if request.is_summary} == {
        "claude-haiku-5-5" if summarizer else "local"
    }
    assert not any(request.is_summary for request in unused.requests)
    assert {summary.method for summary in agent.session.view().summaries} == {"model"}


async def test_a_session_changes_provider_with_its_summarizer_and_without_its_thinking(make_agent, store):
    with Server(in_order([thinking("Signed."), tool("list_files")])), ChatServer(like="vllm") as server:
        agent = make_agent(provider="anthropic", summarizer="claude-haiku-5-5")
        await agent.turn("One")
        reconfigure(agent.session, provider="openai", model="qwen3:8b")
        await agent.turn("Two")
    assert agent.session.settings.summarizer == "qwen3:8b"
    assert "Signed." not in str(server.calls[0].body) and server.refusals == []
    assert verify(store) == []


@pytest.mark.parametrize("schemas", [True, False])
async def test_a_map_asks_for_structured_output_where_there_is_some(make_agent, folder, schemas):
    def script(request):
        if not request.tool_names:
            return right_answer(request)
        return "Done." if request.results else tool("llm_map", **MAP, workers=1)

    refunds = write_tickets(folder, 3)
    with ChatServer(script, like="vllm", schemas=schemas) as server:
        await make_agent(yes=True).turn("Map.")
    assert [line["output"]["refund"] for line in output_of(folder)] == refunds
    asked = [request.body.get("response_format") for request in server.requests if not request.tool_names]
    assert [form and form["json_schema"]["schema"] for form in asked] == [SCHEMA if schemas else None] * 3
    assert len(server.refusals) == (not schemas)


async def test_a_sub_agent_uses_the_same_provider(make_agent):
    with ChatServer(in_order(tool("task", prompt="Count."), "Three."), like="vllm") as server:
        await make_agent().turn("Delegate.")
    assert server.calls[2].results == ["Three."]


async def test_a_model_that_needs_responses_uses_tools_and_gets_its_reasoning_back(make_agent, folder, store):
    (folder / "a.txt").write_text("alpha")
    script = in_order([thinking("Look first."), tool("read_file", path="a.txt")], "It says alpha.", "Yes.")
    with ResponsesServer(script) as server:
        agent = make_agent(model="gpt-5.6", summarizer="gpt-5.6")
        assert await agent.turn("Read it.") == "It says alpha."
        for message in turns(4):
            agent.session.append(message)
        await asyncio.to_thread(steering.compact, agent.session)
        assert await agent.turn("Sure?") == "Yes."
    second = server.calls[1]
    assert second.results == ["alpha"] and not second.body["store"] and "read_file" in second.tool_names
    assert [item["type"] for item in second.body["input"]] == [
        "message",
        "reasoning",
        "function_call",
        "function_call_output",
    ]
    assert agent.session.view().summaries[0].method == "model" and not server.refusals and verify(store) == []


@pytest.mark.parametrize("fails_in_stream", [False, True])
async def test_responses_says_too_long_and_the_agent_compacts(make_agent, store, fails_in_stream):
    with ResponsesServer(in_order("Fits."), window=9000, fails_in_stream=fails_in_stream) as server:
        agent = make_agent(session_with(store, turns(16), window=32_000), model="gpt-6.3-astra", window=32_000)
        assert await agent.turn("Go on.") == "Fits."
    assert server.refusals and agent.session.view().summaries
