import asyncio
import subprocess
import sys
import threading

import anthropic
import pytest

import lcm_tui
from lcm_tui import LcmError, Store
from lcm_tui.engine.verify import verify
from lcm_tui.store import catalog
from tests.support.commands import DOCS, Cli, driven_elsewhere, examples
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
import sys, lcm_tui.core.text
assert "lcm_tui.engine" not in sys.modules
from lcm_tui import *
assert not {"textual", "anthropic"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert dir(lcm_tui) == ["LcmError", "Session", "Store"]


def test_the_manuals_examples_run(capsys):
    plain, asynchronous, _ = examples("api.md", "python")
    with Server(lambda request: "Hello, Ada.") as server:
        exec(plain, {})
        exec(asynchronous, {})
    searched, expanded = capsys.readouterr().out.splitlines()
    assert "'snippet': 'My name is Ada.'" in searched
    assert "Hello, Ada." in expanded
    assert [len(request["messages"]) for request in server.requests] == [1, 3, 1]


def test_the_manual_has_every_method():
    manual = (DOCS / "api.md").read_text("utf-8")
    names = [name for kind in (Store, lcm_tui.Session) for name in vars(kind) if not name.startswith("_")]
    assert [name for name in names if f".{name}" not in manual and f"`{name}`" not in manual] == []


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
