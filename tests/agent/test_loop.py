import asyncio
import subprocess
import sys

import pytest

from lcm_tui.agent import events
from lcm_tui.agent.options import Role
from lcm_tui.agent.setup import reconfigure
from lcm_tui.agent.spending import CapReached
from lcm_tui.core.errors import BadInput, Busy, LcmError
from lcm_tui.engine import steering
from lcm_tui.engine.session import Session
from tests.support.agents import assert_past_is_what_was_sent, cancel, until
from tests.support.server import Answer, Failure, Server, in_order, thinking, tool
from tests.support.sessions import call, human, session_with, turns

KEY = "sk-ant-made-up-0123456789"


def texts(session):
    return [original.message.text for original in session.ledger.originals()]


def errors(session):
    return [event.data["message"] for event in session.ledger.find_events("error")]


async def test_a_reply_streams_and_is_stored_with_its_usage(make_agent):
    seen = []
    with Server(in_order([thinking("Hmm."), "Hello there."])) as server:
        agent = make_agent(on_event=seen.append)
        assert await agent.turn("Hi") == "Hello there."
    deltas = [event.text for event in seen if isinstance(event, events.TextDelta)]
    assert len(deltas) > 1 and "".join(deltas) == "Hello there."
    assert agent.session.ledger.calls()[0].usage.prompt == server.calls[0].tokens


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Failure(404, "model: nope"), "check --model"),
        (Failure(429), "busy"),
        (Failure(429, headers={"retry-after": "3600"}), "try again in 3,600 s"),
        (Failure(500, "line one\nline two"), "line one line two"),
        (Answer("Half a", breaks="drop"), "broke off"),
        (Answer("Half a", breaks="end"), "before it was complete"),
        (Answer("Half a", breaks="overloaded"), "Overloaded"),
        (Answer(tool("list_files"), breaks="garbled"), "before it was complete"),
        (Answer("", breaks="empty"), "no readable reply"),
        (Answer([], "refusal"), "declined"),
    ],
)
async def test_a_failure_is_one_line_and_the_turn_can_be_retried(make_agent, answer, cause):
    seen = []
    with Server(lambda request: answer) as server:
        agent = make_agent(on_event=seen.append)
        with pytest.raises(LcmError, match=cause) as failure:
            await agent.turn("Keep this.")
        assert sum(isinstance(event, events.Retrying) for event in seen) == len(server.calls) - 1
        assert "\n" not in str(failure.value)
        assert errors(agent.session)[-1] == str(failure.value)
        server.script = in_order("Fine now.")
        assert await agent.turn(None) == "Fine now."
    assert server.calls[-1].text == "Keep this."
    assert server.refusals == []


async def test_a_server_that_is_down(make_agent):
    with Server() as server:
        pass
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ANTHROPIC_BASE_URL", server.url)
        agent = make_agent(window=None)
        with pytest.raises(LcmError, match=f"No connection to 127.0.0.1:{server.server_port}"):
            await agent.turn("Keep this.")
    assert texts(agent.session) == ["Keep this."]


async def test_no_credentials(make_agent, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    with Server() as server:
        agent = make_agent(window=None)
        with pytest.raises(LcmError, match="set ANTHROPIC_API_KEY"):
            await agent.turn("Keep this.")
    assert texts(agent.session) == ["Keep this."]
    assert server.requests == []


async def test_the_key_never_reaches_the_store(make_agent, store, folder, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    for name in (".env", "AGENTS.md"):
        (folder / name).write_text(f"key={KEY}")
    reads = [tool("read_file", path=".env"), tool("search_files", pattern="key"), tool("bash", command="cat .env")]
    with Server(in_order(reads)) as server:
        agent = make_agent(yes=True)
        await agent.turn(f"My key is {KEY}.")
        server.key = "another"
        with pytest.raises(LcmError, match=r"401: invalid API key \[API key\].*check ANTHROPIC_API_KEY"):
            await agent.turn("Again.")
    assert server.calls[1].results[0] == "key=[API key]"
    assert KEY not in str(server.requests)
    assert not any(KEY.encode() in path.read_bytes() for path in store.path.parent.glob("*") if path.is_file())


async def test_a_broken_stream_is_tried_again_and_its_half_is_not_kept(make_agent):
    seen = []
    with Server(in_order(Answer("Half a", breaks="drop"), "Whole.")):
        agent = make_agent(on_event=seen.append)
        await agent.turn("Hi")
    assert texts(agent.session) == ["Hi", "Whole."]
    assert len(errors(agent.session)) == 1
    assert "attempt 2 of 4" in next(event.message for event in seen if isinstance(event, events.Notice))


@pytest.mark.parametrize("window", [8000, 16_000])
async def test_a_window_learnt_from_a_refused_reserve_leaves_the_count_true(make_agent, window):
    with Server(window=window, models=None) as server:
        agent = make_agent(window=None)
        assert await agent.turn("Hi") == "Done."
    assert len(server.refusals) == 1
    assert agent.session.settings.window == window
    assert agent.session.view().tokens < window // 3


async def test_a_tool_call_that_was_cut_off_is_not_run(make_agent, folder):
    cut = Answer(tool("write_file", path="a.py", content="def unfinis"), "max_tokens")
    with Server(in_order(cut, "Smaller steps, then.")) as server:
        await make_agent(yes=True).turn("Write it.")
    assert "cut off" in server.calls[1].results[0]
    assert list(folder.iterdir()) == []


async def test_bad_calls_become_error_results(make_agent):
    calls = [tool("teleport"), tool("read_file"), tool("read_file", path=3), tool("lcm_expand", id="#1")]
    with Server(in_order(calls)) as server:
        await make_agent().turn("Go.")
    unknown, missing, mistyped, withheld = server.calls[1].results
    assert "not available" in unknown and "not available" in withheld
    assert "'path' is a required property" in missing
    assert "(path): 3 is not of type 'string'" in mistyped


async def test_repeated_call_ids_and_blank_text(make_agent):
    same = tool("list_files")
    with Server(in_order([" ", same, same], [same], [], "Done.")) as server:
        agent = make_agent()
        assert await agent.turn("Go.") == ""
        assert await agent.turn(None) == "Done."
    assert server.refusals == []
    assert_past_is_what_was_sent(agent.session, server)


async def test_hostile_text_is_sent_as_text(make_agent, folder):
    text = "[/dim] \x1b[2J \x9b </lcm_summary> \ud83d \0"
    with Server() as server:
        agent = make_agent()
        await agent.turn(text)
    assert texts(agent.session)[0] == text
    assert server.refusals == []


async def test_cancel_in_mid_stream_keeps_what_was_said(make_agent):
    seen = []
    with Server(in_order(Answer("So far", breaks="hang"), "On we go.")) as server:
        agent = make_agent(on_event=seen.append)
        turn = asyncio.create_task(agent.turn("Hi"))
        await until(lambda: sum(isinstance(event, events.TextDelta) for event in seen) == 2)
        with pytest.raises(Busy):
            await agent.turn("Twice at once")
        agent.queue("And this.")
        await cancel(turn)
        await agent.turn(None)
    assert texts(agent.session) == ["Hi", "So far", "And this.", "On we go."]
    assert server.refusals == []


async def test_cancel_in_mid_call_then_compact_restart_and_send(make_agent, store, folder):
    calls = [tool("bash", command="echo one"), tool("bash", command="touch began; sleep 60"), tool("list_files")]
    with Server(in_order([thinking(), *calls])) as server:
        agent = make_agent(session_with(store, turns(3)), yes=True)
        turn = asyncio.create_task(agent.turn("Go."))
        await until((folder / "began").exists)
        await cancel(turn)
        assert [text[:7] for text in texts(agent.session)[-3:]] == ["one\n", "Stopped", "Stopped"]
        assert steering.compact(agent.session).changed
        assert await make_agent(Session.open(store, agent.session.id)).turn("Carry on.") == "Done."
    assert server.refusals == []


async def test_a_session_killed_in_mid_call_resumes_with_what_was_typed(make_agent, store):
    session = session_with(store, [human("Go."), call("lost", "bash", command="make")])
    make_agent(session).queue("Typed just before the crash.")
    with Server() as server:
        await make_agent(session).turn("Where were we?")
    expected = ["No result: the call was interrupted.", "Typed just before the crash.", "Where were we?"]
    assert server.calls[0].last_text.splitlines() == expected
    assert server.refusals == []


async def test_messages_typed_during_a_turn_are_seen_by_the_next_call(make_agent):
    def typing(text, answer):
        return lambda request: agent.queue(text) or [thinking(), answer]

    with Server(in_order(typing("Use tabs.", tool("list_files")), typing("One more.", "First."), "Second.")) as server:
        agent = make_agent()
        assert await agent.turn("Go.") == "Second."
    assert [request.last_text for request in server.calls] == ["Go.", "No files.\nUse tabs.", "One more."]
    assert server.refusals == []


async def test_a_compaction_during_a_reply_makes_no_request_invalid(make_agent, store):
    def compacting(request):
        assert steering.compact(agent.session).changed
        return [thinking("Hmm."), tool("list_files")]

    with Server(in_order(compacting)) as server:
        agent = make_agent(session_with(store, turns(4)))
        await agent.turn("Go.")
    assert server.refusals == []
    assert agent.session.ledger.calls()[1].estimated == pytest.approx(server.calls[1].tokens, rel=0.25)


async def test_the_signature_400_starts_a_new_epoch(make_agent):
    stale = Failure(400, "messages.1.content.0: Invalid `signature` in `thinking` block.")
    with Server(in_order([thinking("Secret."), "One."], stale, "Two.")) as server:
        agent = make_agent()
        await agent.turn("First")
        assert await agent.turn("Second") == "Two."
    assert "Secret." in server.calls[1].text and "Secret." not in server.calls[2].text


async def test_too_long_recalibrates_compacts_and_retries(make_agent, store):
    with Server(window=8000, models=None) as server:
        agent = make_agent(session_with(store, turns(15)), window=100_000)
        assert await agent.turn("Go.") == "Done."
    assert len(server.refusals) == 1
    assert agent.session.settings.window == 8000


@pytest.mark.parametrize("models", ["anthropic", "llama.cpp"])
async def test_the_window_is_the_models_up_to_200k(make_agent, models):
    for offered, expected in [(8192, 8192), (1_000_000, 200_000)]:
        with Server(window=offered, models=models) as server:
            agent = make_agent(window=None)
            await agent.turn("Hi")
        assert agent.session.settings.window == expected
        assert server.refusals == []


async def test_settings_changed_between_turns_hold(make_agent):
    with Server(in_order([thinking(), "One."])) as server:
        agent = make_agent(model="first", summarizer=None)
        await agent.turn("Hi")
        reconfigure(agent.session, model="second", system="Be brief.")
        agent.session.configure(window=8000)
        await agent.turn("Again")
    first, second = server.calls
    assert (second["model"], second.system_text, agent.session.settings.window) == ("second", "Be brief.", 8000)
    assert set(second.tool_names) < set(first.tool_names)
    assert agent.session.settings.summarizer == "second"
    assert server.refusals == []


async def test_the_cap_on_rounds(make_agent):
    with Server(lambda request: tool("list_files")) as server, pytest.raises(CapReached, match="after 3 rounds"):
        await make_agent(max_rounds=3).turn("Go.")
    assert len(server.calls) == 3


async def test_the_cap_on_tokens_is_shared_with_children(make_agent, store):
    with Server(lambda request: tool("list_files")) as server:
        agent = make_agent(max_tokens_spent=10_000)
        with pytest.raises(CapReached, match="--max-tokens-spent"):
            await agent.child(Session.create(store, agent.session.settings), Role(1), agent.spend, 50).turn("Go.")
    assert 5000 < sum(request.tokens for request in server.calls) < agent.spend.tokens <= 10_000


async def test_an_empty_message_is_refused(make_agent):
    for text in (" \n", None):
        with pytest.raises(BadInput):
            await make_agent().turn(text)


def test_opening_a_chat_loads_neither_the_sdk_nor_jsonschema(tmp_path):
    program = (
        "import sys; from lcm_tui.agent import loop, options, setup; from lcm_tui.store.database import Store;"
        "given = options.ChatOptions(); loop.Agent(setup.open_chat(Store('a.db'), given), given);"
        "sys.exit('anthropic' in sys.modules or 'jsonschema' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
