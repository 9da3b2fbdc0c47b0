import asyncio
import re
import subprocess
import sys
import threading

import anthropic
import openai
import pytest

import lcm_tui
from lcm_tui import RECALL_TOOLS, LcmError, Store
from lcm_tui.engine.verify import verify
from lcm_tui.store import catalog
from tests.support.chat_server import ChatServer
from tests.support.commands import DOCS, Cli, driven_elsewhere, examples
from tests.support.proxied import Running
from tests.support.server import Failure, Server, thinking, tool
from tests.support.sessions import replayed, turns

TOOLS = [{"name": "look", "description": "Looks.", "input_schema": {"type": "object"}}]


@pytest.fixture
def api(store):
    with Store(store.path) as opened:
        yield opened


def filled(session, count):
    for message in turns(count):
        session.append(message.role, message.content)
    return session


def test_the_exports_are_few_and_light():
    script = """
import sys, lcm_tui.core.strings
assert "lcm_tui.engine" not in sys.modules
from lcm_tui import *
assert not {"textual", "anthropic", "openai"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert dir(lcm_tui) == ["LcmError", "RECALL_TOOLS", "Session", "Store"]


def recalling(request):
    if request.results:
        return re.search(r"My name is (\w+)", request.results[0])[1]
    return [tool("lcm_grep", pattern="name is"), tool("lcm_describe")] if "?" in request.last_text else "Hello."


def test_the_manuals_example_runs(capsys):
    with Server(recalling) as server:
        exec(examples("api.md", "python")[0], {})
    assert capsys.readouterr().out.splitlines() == ["Hello.", "Ada"] and server.refusals == []


def test_recall_takes_openais_json_text_and_answers_a_mistake(api):
    session = api.create(provider="openai", tools=RECALL_TOOLS)
    session.append({"role": "user", "content": "My name is Ada."})
    assert "Ada" in session.recall("lcm_grep", '{"pattern": "name is"}')
    assert session.recall("lcm_describe", "{}") == "Error: lcm_describe needs a string 'id'."


def test_the_manuals_framework_runs_through_the_proxy(tmp_path, monkeypatch, capsys):
    (tmp_path / "chapter").write_text("It was a dark and stormy night. " * 60)
    reads = iter(range(12))

    def script(request):
        if "?" in request.last_text:
            return re.search(r"My name is (\w+)", request.text)[1]
        is_reading = request.results or "chapters" in request.last_text
        return tool("read", path=str(tmp_path / "chapter")) if is_reading and next(reads, None) is not None else "Done."

    with (
        ChatServer(script, 4000) as server,
        Running(tmp_path / "a.db", server.base_url, manage=True, window=4000) as proxy,
    ):
        monkeypatch.setattr(sys, "argv", ["agent.py", proxy.url])
        exec(examples("api.md", "python")[1], {})
        [ledger] = proxy.sessions()
    assert capsys.readouterr().out.endswith("Ada\n")
    assert server.refusals == [] and ledger.find_events("compaction")


def test_the_manual_has_every_method():
    manual = (DOCS / "api.md").read_text("utf-8")
    names = [name for kind in (Store, lcm_tui.Session) for name in vars(kind) if not name.startswith("_")]
    assert [name for name in names if f".{name}" not in manual and f"`{name}(" not in manual] == []


def test_a_long_tool_loop_with_the_sdks_objects_is_never_refused(api, store):
    session = api.create(model="m", system="Work.", tools=TOOLS, window=4000)
    session.append("user", "Look at everything.")
    with Server(lambda request: [thinking("Next."), "Looking.", tool("look")], window=4000) as server:
        client = anthropic.Anthropic()
        for round in range(20):
            with client.messages.stream(**session.request()) as stream:
                reply = stream.get_final_message()
            session.record(reply)
            seen = f"sight_{round} " + "a long view of the valley " * 40
            session.append("user", [{"type": "tool_result", "tool_use_id": reply.content[-1].id, "content": seen}])
    assert server.refusals == []
    [hit] = session.search("sight_0 ")
    under = session.expand(hit["covered_by"])
    assert under[1]["content"][1] == {"type": "text", "text": "Looking."}
    assert hit["id"] == under[2]["id"]
    cli = Cli(store)
    assert cli.json("prompt", session.id, "--call", 20)["request"] == server.requests[-1].prompt
    assert [call["recorded"] for call in cli.json("calls", session.id)] == [r.tokens for r in server.requests]
    assert verify(store) == []


def test_a_long_tool_loop_with_the_openai_sdk_is_never_refused(api, store):
    own = {"type": "function", "function": {"name": "look", "strict": True, "parameters": {"type": "object"}}}
    session = api.create(provider="openai", model="m", system="Work.", tools=[own], window=4000)
    session.append({"role": "user", "content": "Look at everything."})
    with ChatServer(lambda _: [thinking("Next."), tool("look"), tool("look")], 4000, like="openrouter") as server:
        client = openai.OpenAI()
        for round in range(12):
            completion = client.chat.completions.create(**session.request())
            session.record(completion)
            for call in completion.choices[0].message.tool_calls:
                session.append({"role": "tool", "tool_call_id": call.id, "content": f"sight_{round} " + "hills " * 150})
    assert server.refusals == [] and server.requests[-1].body["tools"] == [own]
    assert server.requests[1].body["messages"][2]["reasoning"] == "Next."
    assert all(hit["covered_by"] for hit in session.search("sight_0 "))
    assert [call["recorded"] for call in Cli(store).json("calls", session.id)] == [r.tokens for r in server.requests]
    assert verify(store) == []


def test_an_openai_message_keeps_its_calls_and_images_for_either_provider(api):
    session = api.create()
    call = {"id": "a", "type": "function", "function": {"name": "look", "arguments": '{"at": 1}'}}
    session.append("user", [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}])
    session.record({"content": None, "tool_calls": [call], "usage": {"prompt_tokens": 1700}})
    asked, replied, _ = session.request()["messages"]
    assert asked["content"][0]["source"]["data"] == "AAAA"
    assert replied["content"] == [{"type": "tool_use", "id": "a", "name": "look", "input": {"at": 1}}]
    session.configure(provider="openai")
    assert session.request()["messages"][1]["tool_calls"] == [call]


def test_an_openai_reply_may_be_silent_and_its_tools_are_known_by_name(api):
    tools = [{"type": "function", "function": {"name": tool["name"]}} for tool in RECALL_TOOLS]
    session = filled(api.create(provider="openai", tools=tools, window=4000), 1)
    assert session.expand(session.append({"role": "assistant", "content": None}))[0]["content"] == []
    session.append({"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "look"}}]})
    session.append({"role": "tool", "tool_call_id": "c", "content": "A long line.\n" * 2000})
    assert "lcm_describe" in session.request()["messages"][-1]["content"]


def test_recall_pages_through_a_large_result_without_becoming_a_reference(api):
    session, text = api.create(tools=RECALL_TOOLS, window=4000), "".join(f"line {n}\n" for n in range(1500))

    def exchange(name, arguments, result):
        call = tool(name, **arguments)
        session.append("assistant", [call])
        id = session.append("user", [{"type": "tool_result", "tool_use_id": call["id"], "content": result}])
        return id, session.request()["messages"][-1]["content"][0]["content"]

    session.append("user", "Read it.")
    id, shown = exchange("look", {}, text)
    assert "lcm_describe" in shown and len(shown) < len(text)
    pages, offset = [], 0
    while offset is not None:
        arguments = {"id": id, "offset": offset}
        heading, _, page = exchange("lcm_describe", arguments, session.recall("lcm_describe", arguments))[1].partition(
            "\n"
        )
        pages.append(page)
        offset = int(found[1]) if (found := re.search(r"Next: offset (\d+)", heading)) else None
    assert "".join(pages) == text


def test_steering_and_looking_match_the_commands(api, store):
    session, cli = api.create(window=16_000, summarizer=lambda prompt: "Some work."), Cli(store)
    session.append("user", "Start.")
    said = session.append("assistant", "The moon is made of quince.")
    filled(session, 6)
    assert session.compact()["changed"] and "quince" not in str(session.fork().request())
    assert session.trace("quince") == cli.json("trace", session.id, "quince")
    audits = session.audit()
    assert audits == cli.json("audit", session.id) and session.audit(audits[0]["id"]) == audits[:1]
    assert session.pin(said)["changed"] and "quince" in str(session.request())
    assert session.unpin(said)["changed"] and "quince" not in str(session.request())
    assert session.undo()["changed"] and "quince" in str(session.request())
    budget, prompt = session.budget(), cli.json("prompt", session.id)
    assert budget == {name: prompt[name] for name in ("tokens", "limit", "parts")} | {"compacts_at": 7800}
    assert len(session.fork(at=3).request()["messages"]) == 3


def test_a_change_of_settings_holds_from_the_next_call(api, store):
    session = filled(api.create(system="One.", window=16_000), 6)
    assert "lcm_summary" not in str(session.request())
    session.configure(system="Two.", tools=TOOLS, threshold=0.2)
    request = session.request()
    assert (request["system"][0]["text"], request["tools"]) == ("Two.", TOOLS) and "lcm_summary" in str(request)
    assert Cli(store).json("prompt", session.id, "--call", 1)["request"]["system"][0]["text"] == "One."


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize(
    ("function", "failure"),
    [
        (lambda prompt: "Our own words." * ("Request" in prompt), None),
        (lambda prompt: 1 / 0, "ZeroDivisionError"),
        (lambda prompt: None, "NoneType"),
    ],
)
def test_a_function_can_summarize_and_can_fail(api, store, by_hand, function, failure):
    session = filled(api.create(window=4000, summarizer=function), 8)
    session.compact() if by_hand else session.request()
    first = min(Cli(store).json("dag", session.id)["summaries"], key=lambda node: (node["depth"], node["first"]))
    assert failure in first["failures"][0] if failure else first["text"] == "Our own words."


def test_a_prompt_that_is_too_long_is_mended_and_other_errors_are_not(api):
    session = filled(api.create(model="m"), 12)
    with Server(lambda request: Failure(429, "waited too long"), window=4000) as server:
        client = anthropic.Anthropic(max_retries=0)
        for mendable in (True, False):
            with pytest.raises(anthropic.APIStatusError) as refused:
                client.messages.create(**session.request())
            assert session.record_error(refused.value) is mendable
    assert len(server.refusals) == 1


def test_stale_thinking_is_not_sent_again(api):
    session = api.create()
    session.append("user", "Hi")
    session.record(
        {"content": [{"type": "thinking", "thinking": "Hm.", "signature": "s"}, {"type": "text", "text": "Yes"}]}
    )
    assert "Hm." in str(session.request())
    assert session.record_error("Invalid `signature` in `thinking` block.")
    assert "Hm." not in str(session.request())


async def test_a_slow_summarizer_holds_up_no_event_loop_and_can_be_cancelled(api):
    asked, answer = threading.Event(), threading.Event()

    def summarize(request):
        asked.set()
        answer.wait(30)
        return "The user asked for fixes."

    session = filled(api.create(window=4000, summarizer="slow"), 8)
    with Server(summarize):
        waiting = asyncio.create_task(session.arequest())
        await asyncio.to_thread(asked.wait, 30)
        session.append("user", "Typed meanwhile.")
        assert not waiting.done()
        waiting.cancel()
        await asyncio.gather(waiting, return_exceptions=True)
        answer.set()
        request = str(await session.arequest())
        assert "The user asked for fixes." in request
        assert "Typed meanwhile." in request
        assert (await session.acompact()).keys() == {"changed", "reason", "before", "after"}


def test_a_session_is_held_from_its_first_change_until_it_is_closed(api, store):
    with api.create() as session:
        session.append("user", "Hi")
    with driven_elsewhere(store, session.id):
        assert len(session.search("Hi")) == 1
        for change in (session.request, session.compact, lambda: session.append("user", "Hi")):
            with pytest.raises(LcmError, match="Another process is driving"):
                change()
    session.append("user", "Hi")
    assert len(api.resume(session.id[:6]).search("Hi")) == 2


def test_resuming_a_replay_forks_it(api, store):
    replay = replayed(store, turns(3))
    session = api.resume(replay.id)
    assert catalog.info(catalog.find(store, session.id)).parent == replay.id
    assert session.request()["messages"][0]["content"][0]["text"].startswith("Request 0")


def cyclic():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    "misuse",
    [
        lambda session: session.append("system", "Hi"),
        lambda session: session.append("user", None),
        lambda session: session.append("user", [{"type": "text", "text": b"bytes"}]),
        lambda session: session.append("user", [{"type": "x", "value": float("nan")}]),
        lambda session: session.append("user", cyclic()),
        lambda session: session.append({"role": "system", "content": "Hi"}),
        lambda session: session.append({"role": "tool", "content": "Whose?"}),
        lambda session: session.append({"role": "assistant", "content": "", "tool_calls": ["look"]}),
        lambda session: session.append({"role": "user", "content": "", "tool_calls": [{"id": "a"}]}),
        lambda session: session.append(["user", "Hi"]),
        lambda session: session.record({"choices": []}),
        lambda session: session.configure(threshold="high"),
        lambda session: session.configure(provider="other"),
        lambda session: session.configure(summarizer=asyncio.sleep),
        lambda session: session.configure(system="word " * 400_000),
        lambda session: session.pin("msg_0"),
        lambda session: session.trace(None),
        lambda session: session.record("just text"),
        lambda session: session.record({"content": "Hi", "usage": {"input_tokens": "many"}}),
        lambda session: session.search("x", mode="fuzzy"),
        lambda session: session.expand("sum_0"),
    ],
)
def test_misuse_is_an_lcm_error_and_stores_nothing(api, store, misuse):
    with pytest.raises(LcmError):
        misuse(api.create())
    assert [info.steps for info in catalog.sessions(store)] == [1]


@pytest.mark.parametrize(
    "wrong",
    [{"window": 9000.0}, {"window": "9000"}, {"title": None}, {"model": None}, {"summarizer": 3}, {"tools": None}],
)
def test_a_setting_of_the_wrong_type_is_refused_and_not_stored(api, store, wrong):
    with pytest.raises(LcmError, match=f"The {next(iter(wrong))} must be"):
        api.create(**wrong)
    assert catalog.sessions(store) == []


@pytest.mark.parametrize("count", ["input_tokens", "output_tokens"])
def test_a_usage_that_cannot_be_this_prompts_does_not_end_the_session(api, store, count):
    session = api.create(window=32_000, system="Be brief.")
    session.append("user", "Search the web.")
    session.request()
    session.record({"content": "Found it.", "usage": {"input_tokens": 20} | {count: 90_000}})
    session.append("user", "Thanks.")
    assert len(session.request()["messages"]) == 3
    assert Cli(store).json("calls", session.id)[0]["recorded"] == (90_000 if count == "input_tokens" else 20)


def test_a_high_usage_that_compaction_can_answer_is_believed(api, store):
    session = filled(api.create(window=32_000), 10)
    session.append("user", "Go on.")
    session.request()
    session.record({"content": "Done.", "usage": {"input_tokens": 60_000}})
    session.append("user", "Thanks.")
    session.request()
    assert Cli(store).json("dag", session.id)["summaries"]
