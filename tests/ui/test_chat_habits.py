"""The chat box and the conversation, as people are used to them."""

import re
import shutil
import sys
import threading

import pytest
from textual.events import Key

from lcm_tui.agent.events import SubagentChanged, ToolOutput
from lcm_tui.ui.chat import completed
from lcm_tui.ui.control.chat import TurnInProgress
from lcm_tui.ui.look.highlight import rendered
from lcm_tui.ui.look.lines import plain, width_of
from tests.support.app import chatting, viewing
from tests.support.server import Server, in_order, tool
from tests.support.sessions import human, reply, session_with, turns


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "project" / "src").mkdir(parents=True)
    for name in ("src/retry.py", "src/render.py", "secret.txt", ".gitignore"):
        (tmp_path / "project" / name).write_text("secret.txt\n")
    return tmp_path / "project"


async def test_slash_commands_act_and_never_reach_the_model(store, folder):
    session = session_with(store, turns(6), model="first")
    with Server() as server:
        async with viewing(session, folder=folder) as person:
            await person.press("i", "slash", "c")
            assert "/compact [focus] Summarize" in person.sees("#offers")
            await person.press("tab")
            await person.say("the worker")
            await person.say("/pin 1")
            await person.say("/model second")
            await person.say("/nonsense")
            assert "no command /nonsense" in person.toasts and person.screen.chat.box.text == "/nonsense"
            await person.press("ctrl+u")
            await person.say("/help")
            assert "What went wrong?" in person.sees()
            await person.press("escape")
            await person.say("/fork")
            assert person.screen.state.info.parent == session.id
    assert server.requests == [] and session.ledger.head().position == 24
    assert (session.layout.pins, session.settings.model) == ((1,), "second")
    assert session.ledger.find_events("compaction")[0].data["focus"] == "the worker"


async def test_fast_input_keeps_its_order_and_a_path_is_a_message(store, folder):
    keys = [*"/a/b", "ctrl+j", *"cx", "backspace", "d", "enter", "e", "enter", "f", "space", "s", "tab", "f"]
    with Server() as server:
        async with chatting(store, folder) as person:
            for key in keys:
                person.app.post_message(Key(key, " " if key == "space" else key if len(key) == 1 else None))
            await person.until(lambda: person.screen.chat.box.text == "f src/f")
            await person.until(lambda: server.calls and "e" in server.calls[-1].text.split())
            await person.until_the_turn_ends()
            assert [text for _, text in person.screen.state.ledger.typed()] == ["/a/b\ncd", "e"]


async def test_up_recalls_earlier_input_and_down_brings_back_the_draft(store, folder):
    async with viewing(session_with(store, [human("One"), reply("."), human("Two")]), folder=folder) as person:
        await person.press("i", "x")
        seen = []
        for key in ("up", "up", "up", "down", "down"):
            await person.press(key)
            seen.append(person.screen.chat.box.text)
    assert seen == ["Two", "One", "One", "Two", "x"]


@pytest.mark.parametrize(
    ("line", "added", "offered"),
    [
        ("read s", "rc/", ""),
        ("read @src/r", "e", "render.py  retry.py"),
        ("`src/ret", "ry.py ", ""),
        ("../", "", ""),
        ("/p", "", ""),
        ("/mo", "del ", ""),
    ],
)
def test_tab_completes_commands_and_the_paths_that_the_agent_may_read(folder, line, added, offered):
    addition, offers = completed(line, True, folder)
    assert (addition, "".join(map(plain, offers))) == (added, offered)


async def test_an_approval_can_wait_allow_one_program_and_take_a_reason(store, folder):
    waits = "import os, time; print('half' + 'way', flush=True)\nwhile not os.path.exists('go'): time.sleep(0.01)"
    (folder / "waits.py").write_text(waits)
    script = in_order(
        tool("bash", command="echo one"),
        tool("bash", command="echo two"),
        tool("bash", command="echo three; touch made"),
        tool("bash", command=f"{sys.executable} waits.py"),
    )
    with Server(script) as server:
        async with chatting(store, folder) as person:
            await person.say("Go")
            await person.until_seeing("Always allow echo")
            await person.press("l")
            await person.until_seeing("Press i to give it")
            await person.press("J", "i")
            await person.until_seeing("Always allow echo")
            await person.press("p")
            await person.until(lambda: "touch" in getattr(getattr(person.screen, "approval", 0), "detail", ""))
            await person.until_seeing("No, and say why")
            await person.press("p", "r")
            await person.say("Make no files")
            await person.until(lambda: "waits" in getattr(getattr(person.screen, "approval", 0), "detail", ""))
            await person.until_seeing("Allow once")
            await person.press("y")
            await person.until_seeing("halfway")
            (folder / "go").touch()
            await person.until_the_turn_ends()
    assert "Make no files" in server.calls[3].results[0] and not (folder / "made").exists()


async def test_what_was_typed_is_kept_when_the_store_is_deleted(store, folder):
    with Server() as server:
        async with chatting(store, folder) as person:
            box = person.screen.chat.box
            await person.type("A long thought")
            store.path.unlink()
            box._send()
            await person.until(lambda: box.text == "A long thought")
            await person.until_seeing("nothing more is saved", "#status")
            await person.until(lambda: "deleted or moved" in person.toasts)
    assert server.requests == []


async def test_unanswered_messages_come_back_when_the_store_is_replaced_during_a_turn(store, folder):
    may_answer = threading.Event()
    with Server(lambda _: may_answer.wait(60) and "Too late") as server:
        async with chatting(store, folder) as person:
            await person.say("First")
            await person.until(lambda: server.calls)
            await person.say("Second")
            shutil.copy(store.path, folder / "backup").replace(store.path)
            may_answer.set()
            await person.until(lambda: person.screen.chat.box.text == "First\nSecond")
            await person.until(lambda: "waiting" not in person.sees("#status"))
            await person.until_seeing("replaced by another file", "#chat")
            assert "ctrl+r" not in person.sees() and "waiting" not in person.sees("#status")


@pytest.mark.parametrize("keys", [["h"], ["escape", "slash"]], ids=["a message", "a search"])
async def test_an_approval_waits_for_typing_to_end_so_that_no_letter_answers_it(store, folder, keys):
    may_answer = threading.Event()
    with Server(lambda _: may_answer.wait(60) and tool("bash", command="touch made")):
        async with chatting(store, folder) as person:
            await person.say("Go")
            chat = person.screen.chat
            await person.press(*keys)
            chat.approvals.typed_at = 0  # However long ago the last letter was.
            may_answer.set()
            await person.until(lambda: chat.turn.notice)
            await person.press("a", "y", "escape")
            await person.until_seeing("Allow once")
    assert not (folder / "made").exists()


async def test_sub_agents_keep_their_state_and_cost_after_the_turn(store, folder):
    with Server(in_order(tool("task", prompt="Count the geese"), "Nine.")):
        async with chatting(store, folder) as person:
            await person.say("Go")
            await person.until_the_turn_ends()
            await person.press("escape", "S")
            await person.until(lambda: re.search(r"» Count the geese done · <?\$0\.0", person.sees("#work")))


async def test_a_reply_has_the_whole_width_of_the_conversation(store, folder):
    line = "word " * 12 + "last"
    async with viewing(session_with(store, [human("Go"), reply(line)]), (80, 24), folder=folder) as person:
        assert any(line in strip.text for strip in person.screen._compositor.render_strips())


def test_sub_agents_show_their_state_and_cost_and_a_progress_bar_its_last_state():
    turn = TurnInProgress("own")
    turn.take(SubagentChanged("child", "Count the geese", 1, "working", 1, 900, None))
    turn.take(SubagentChanged("child", "Count the geese", 1, "done", 2, 1800, 0.25))
    turn.take(ToolOutput("own", "id", "\x1b[32mok\x1b[0m\n10%\r90%"))
    assert turn.pending == [("output", "ok\n90%"), ("done", "✓ Count the geese · done · 2 calls · 1.8k tokens · $0.25")]


def test_a_reply_is_rendered_as_markdown():
    text = (
        "## Plan\n\nEdit **two** files, `a.py` and __init__.py, as [said](http://x.test).\n\n"
        "1. First\n   - <b>nested</b>\n2. Second\n\n> Note\n\n```py\nx = 1\n```\n\n| a | b |\n|-|-|\n| long cell | 2 |"
    )
    assert [plain(line).rstrip() for line in rendered(text, 70) if line] == [
        "Plan",
        "Edit two files, a.py and __init__.py, as said (http://x.test).",
        "1. First",
        "   • <b>nested</b>",
        "2. Second",
        "▎ Note",
        "▏ x = 1",
        "a          b",
        "─────────  ─",
        "long cell  2",
    ]


@pytest.mark.parametrize("text", ["*" * 3000 + "a" + "*" * 3000, "&#x202e;&#155;x", "- " * 9 + "word " * 50])
def test_odd_markdown_stays_printable_and_inside_its_width(text):
    lines = rendered(text, 40)
    assert lines and all(plain(line).isprintable() and width_of(line) <= 40 for line in lines)
