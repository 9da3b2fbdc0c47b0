import json
import subprocess
import sys
from unittest.mock import Mock

import pytest

from lcm_tui.agent.setup import open_chat
from lcm_tui.engine.session import Session
from tests.support.server import Failure, Server, in_order, tool
from tests.support.sessions import human

WATCHED = """
import json, sys
connections = []
sys.addaudithook(lambda event, _: event.startswith("socket.") and connections.append(event))
from lcm_tui.cli.program import program
for arguments in json.loads(sys.argv[1]):
    assert not program(arguments, standalone_mode=False)
print(json.dumps([connections, [name for name in ("textual", "anthropic", "aiohttp") if name in sys.modules]]))
"""


def test_a_replay_is_a_new_session_within_its_window(cli, transcript):
    result = cli.json("replay", transcript, "--window", 4000)
    assert result.keys() == {"session", "steps", "summaries", "peak_tokens", "caveat"}
    assert result["summaries"] > 0
    assert result["steps"] == len(cli.json("events", result["session"]))
    assert result["peak_tokens"] == max(call["estimated"] for call in cli.json("calls", result["session"])) <= 3000
    assert "Replayed 48 messages" in cli.text("replay", result["session"])


def test_the_demo_reaches_depth_two_without_a_screen(cli):
    assert max(summary["depth"] for summary in cli.json("dag", cli.json("demo")["session"])["summaries"]) >= 2


def test_working_offline_makes_no_connection_and_loads_nothing_heavy(cli, transcript, compacted):
    commands = [["--help"], ["open", str(transcript), "--json"], ["replay", str(transcript), "--window", "4000"]]
    commands += [["compare", str(transcript), "--window", "4000"], ["sessions"], ["grep", "x"], ["verify"]]
    commands += [[name, compacted.id] for name in ("messages", "dag", "prompt", "calls", "events", "audit", "export")]
    arguments = json.dumps([["--db", cli.db, *command] for command in commands])
    done = subprocess.run([sys.executable, "-c", WATCHED, arguments], capture_output=True, text=True, check=True)
    assert json.loads(done.stdout.splitlines()[-1]) == [[], []]


def test_in_a_terminal_each_command_opens_its_screen(cli, transcript, plain, terminal, monkeypatch):
    launch = Mock()
    monkeypatch.setitem(sys.modules, "lcm_tui.ui.app", launch)
    monkeypatch.setattr("lcm_tui.ui.app", launch, raising=False)
    cli.text()
    launch.pick.assert_called_once()
    cli.text("chat", "--session", plain.id, "--plan", "--window", 9000)
    _, options, session, _ = launch.chat.call_args.args
    assert (options.plan, options.window, session.id) == (True, 9000, plain.id)
    assert "no earlier chat in this folder" in cli.failure("chat", "--continue")
    cli.text("chat", "Hello")
    store, options, session, prompt = launch.chat.call_args.args
    assert (session, prompt) == (None, "Hello")
    (earlier := open_chat(store, options)).append(human(prompt))
    open_chat(store, options)
    cli.text("chat", "-c")
    assert launch.chat.call_args.args[2].id == earlier.id
    cli.text("open", transcript, "--follow")
    assert launch.inspect.call_args.args[3] == transcript
    cli.text("open", plain.id, "--follow")
    assert launch.inspect.call_args.args[3] is None
    cli.text("replay", plain.id, "--strategy", "mask")
    replay = launch.play.call_args.args[2]
    assert (replay.position, replay.total, replay.session.settings.strategy) == (0, 24, "mask")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


def test_run_streams_for_people_and_resumes(cli, store, folder):
    (folder / "system.md").write_text("\ufeffBe brief.\r\n")
    with Server(in_order(["Looking.", tool("list_files")], "One \x1b[2Jfile.", "Still one.")) as server:
        first = cli("run", "What is here?", "--system", "system.md")
        [row] = cli.json("sessions")
        second = cli.json("run", "And now?", "--session", row["session"])
    assert first.stdout == "One ␛[2Jfile.\n"
    assert "Looking.\n→ list_files" in first.stderr
    assert second == {"session": row["session"], "reply": "Still one."}
    assert Session.open(store, row["session"]).settings.system == "Be brief.\n"
    rebuilt = [cli.json("prompt", row["session"], "--call", number)["request"] for number in (1, 2, 3)]
    assert rebuilt == [request.prompt for request in server.calls]
    assert [call["recorded"] for call in cli.json("calls", row["session"])] == [r.tokens for r in server.calls]


@pytest.mark.parametrize("consent", [[], ["--yes"]])
def test_run_changes_files_only_with_yes(cli, folder, consent):
    with Server(in_order(tool("bash", command="touch made"))):
        cli.json("run", "Make it.", *consent)
    assert (folder / "made").exists() == bool(consent)


@pytest.mark.parametrize(
    ("script", "cause"),
    [(lambda _: Failure(401), "ANTHROPIC_API_KEY"), (lambda _: tool("list_files"), "--max-turns")],
)
def test_a_failed_run_keeps_the_prompt(cli, folder, script, cause):
    with Server(script):
        line = cli.failure("run", "A long thought.", "--max-turns", 2, "--json")
    [row] = cli.json("sessions")
    assert cause in line
    assert row["session"] in line
    assert cli.json("messages", row["session"])[0]["content"] == [{"type": "text", "text": "A long thought."}]
