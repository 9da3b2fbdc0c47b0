import sys
import threading

import pytest

from lcm_tui.agent.options import SMALL_WINDOW
from lcm_tui.engine.prompt.assembly import build_request
from tests.support.app import chatting, viewing
from tests.support.commands import driven_elsewhere
from tests.support.server import Answer, Failure, Server, in_order, tool
from tests.support.sessions import human, reply, session_with
from tests.support.terminal import Terminal


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "project").mkdir()
    return folder


async def test_a_reply_streams_can_be_stopped_and_a_message_typed_meanwhile_is_kept(store, folder):
    with Server(in_order(Answer("Half an answer", breaks="hang"), "All done")) as server:
        async with chatting(store, folder) as person:
            await person.say("First")
            await person.until_seeing("Half an answer▌", "#chat")
            await person.say("Second")
            assert "Second" in person.sees("#chat")
            await person.press("ctrl+c")
            await person.until_the_turn_ends()
            assert "Stopped" in person.sees("#chat")
            await person.press("ctrl+r")
            await person.until_the_turn_ends()
            assert "All done" in person.sees("#chat") and "Second" in server.requests[-1].last_text
            await person.press("escape", "left", "J")
            assert "Exactly what was sent" in person.sees("#request")


async def test_a_wrong_key_gets_one_line_and_loses_nothing(store, folder):
    with Server(in_order(Failure(401, "invalid key", "authentication_error"))):
        async with chatting(store, folder) as person:
            await person.say("Keep these words")
            await person.until_the_turn_ends()
            assert "Keep these words" in person.sees("#chat") and "ANTHROPIC_API_KEY" in person.sees("#chat")


async def test_without_credentials_the_box_says_how_to_connect_and_keeps_the_text(store, folder, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    async with chatting(store, folder) as person:
        await person.until_seeing("set ANTHROPIC_API_KEY", "ChatBox")
        await person.say("Hello")
        assert person.screen.chat.box.text == "Hello" and person.scene.view.position == 0


async def test_the_preset_the_model_and_the_system_prompt_reach_the_server(store, folder):
    with Server(in_order("Yes"), window=SMALL_WINDOW) as server:
        async with chatting(store, folder) as person:
            assert "F2 for a small window" in person.sees("#chat")
            await person.press("f2", "f4")
            person.screen.query_one("#model").value = "other-model"
            person.screen.query_one("#system").text = "Be brief."
            await person.press("ctrl+s")
            await person.say("Hello")
            await person.until_the_turn_ends()
            assert person.scene.view.layout.settings.window == SMALL_WINDOW
    assert (server.requests[0]["model"], server.requests[0].system_text) == ("other-model", "Be brief.")


async def test_an_agent_fixes_a_failing_test_across_compactions_with_approvals(store, folder):
    (folder / "sums.py").write_text("def add(a, b):\n    return a - b\n")
    (folder / "check.py").write_text("from sums import add\nassert add(2, 2) == 4\nprint('1 passed')\n")
    for number in range(14):
        (folder / f"notes_{number}.txt").write_text(f"note {number} about the sums module\n" * 150)
    check = {"command": f"{sys.executable} -B check.py"}
    script = in_order(
        tool("bash", **check),
        tool("write_file", path="check.py", content="print('1 passed')\n"),
        *(tool("read_file", path=f"notes_{number}.txt") for number in range(14)),
        tool("edit_file", path="sums.py", old_string="a - b", new_string="a + b"),
        tool("bash", **check),
        lambda request: f"Result: {request.results[0]}",
    )
    with Server(script, window=16_000) as server:
        async with chatting(store, folder, window=16_000, summarizer="offline") as person:
            await person.say("Make check.py pass")
            for shown, answer in [("-B check.py", "a"), ("-assert add(2, 2) == 4", "n"), ("+ return a + b", "y")]:
                await person.until(lambda: hasattr(person.screen, "approval"))
                await person.until_seeing(shown)
                await person.press(answer)
            await person.until_the_turn_ends()
            assert "Result: 1 passed" in person.sees("#chat")
            assert len(person.screen.state.ledger.steps_of_kind("compaction")) >= 3
    assert "assert add" in (folder / "check.py").read_text() and not server.refusals


async def test_plan_mode_writes_nothing_until_the_plan_is_accepted(store, folder):
    script = in_order(tool("submit_plan", plan="1. Write a.txt"), tool("write_file", path="a.txt", content="a"), "Done")
    with Server(script) as server:
        async with chatting(store, folder) as person:
            await person.press("f3")
            assert "plan mode" in person.sees("#title")
            await person.say("Go")
            await person.until_seeing("Accept the plan")
            await person.press("y")
            await person.until_seeing("Allow once")
            await person.press("y")
            await person.until_the_turn_ends()
    assert "write_file" not in server.requests[0].tool_names and (folder / "a.txt").read_text() == "a"


async def test_sub_agents_maps_and_state_are_listed_and_a_child_opens(store, folder):
    (folder / "in.jsonl").write_text('{"n": 1}\nnot json\n')
    release = threading.Event()
    main = in_order(
        tool("task", prompt="Count the geese"),
        "Seven geese",
        tool("commit_state", key="geese", value="5", reason="counted"),
        tool("llm_map", input_path="in.jsonl", prompt="Echo", output_schema={"type": "object"}, output_path="o.jsonl"),
    )
    with Server(lambda request: main(request) if request.tool_names else release.wait(60) and "{}"):
        async with chatting(store, folder, yes=True) as person:
            await person.say("Go")
            await person.press("escape", "S")
            await person.until_seeing("running", "#work")
            release.set()
            await person.until_the_turn_ends()
            await person.until_seeing("2/2 · 1 failed", "#work")
            assert "geese #" in person.sees("#work")
            await person.press("enter")
            assert person.screen.state.info.relation == "subagent" and "Seven geese" in person.sees("#chat")
            await person.press("escape")
            assert person.screen.state.info.relation == ""


async def test_a_fork_from_the_past_goes_live_and_leaves_the_original_alone(store, folder):
    original = session_with(store, [human("One"), reply("Two"), human("Three"), reply("Four")], "recorded")
    before = build_request(original.view())
    with Server(in_order("Another way")) as server:
        async with viewing(original, folder=folder) as person:
            await person.press("left", "left", "f")
            await person.say("Instead")
            await person.until_the_turn_ends()
            assert "Another way" in person.sees("#chat") and "live" in person.sees("#title")
            await person.press("escape", "o", "down", "down", "down", "tab")
            assert "↳ fork" in person.sees()
    assert server.requests[0].text.split() == ["One", "Two", "Instead"]
    assert build_request(original.view()) == before


async def test_a_session_that_another_process_drives_is_read_only(store, folder):
    session = session_with(store, [human("One")])
    async with viewing(session, folder=folder) as person:
        with driven_elsewhere(store, session.id):
            await person.press("i")
            assert "Read-only" in person.sees("ChatBox") and "Another process is driving" in person.toasts
            session.append(reply("Still visible"))
            await person.until_seeing("Still visible", "#chat")
        await person.press("i")
        assert person.screen.chat.has_focus


async def test_going_back_to_an_open_session_never_closes_a_working_agent(store, folder):
    original = session_with(store, [human("One"), reply("Two")], "recorded")
    with Server(in_order(Answer("Still going", breaks="hang"))):
        async with viewing(original, folder=folder) as person:
            await person.press("f")
            await person.say("Go")
            await person.until_seeing("Still going", "#chat")
            person.app.navigator.open(original.ledger)
            await person.settle()
            assert person.screen.chat.is_working and "stop it first" in person.toasts


def test_unsent_text_is_printed_on_quitting(store):
    with Terminal("lcm_tui", "--db", store.path, "chat") as terminal:
        terminal.press("", "ctrl+q")
        terminal.press("\x1b[200~half a thought\x1b[201~", "half a thought")
        terminal.press("\x11", "Not sent in session")
        terminal.read_until(lambda: terminal.output.rstrip().endswith(b"half a thought"))
