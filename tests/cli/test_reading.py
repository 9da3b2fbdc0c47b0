import re
import subprocess
from pathlib import Path

import pytest

import lcm_tui
from lcm_tui.engine.driver import Driver
from tests.support.commands import PROGRAM
from tests.support.costs import Work
from tests.support.sessions import call, human, reply, result, session_with, turns

HOSTILE = "[/dim] list[int] [@click=app.quit]x \x1b]0;title\x1b\\ \x9b2J \x00 \ud800 \u202e </summary>"


def test_sessions_are_listed_newest_first(cli, store, plain):
    newer = session_with(store, [human("Second")])
    rows = [(row["session"], row["messages"]) for row in cli.json("sessions")]
    assert rows == [(newer.id, 1), (plain.id, 24)]
    assert re.search(rf"{newer.id} .* live +1  Second\n", cli.text("sessions"))


def test_replays_are_counted_below_the_sessions_and_listed_only_in_the_json(cli, plain):
    cli.json("replay", plain.id)
    [replay] = [row["session"] for row in cli.json("sessions") if row["relation"] == "replay"]
    assert replay not in cli.text("sessions") and "And 1 replay" in cli.text("sessions")


def test_an_empty_store_says_how_to_begin(cli):
    assert cli.json("sessions") == cli.json() == []
    assert "lcm-tui demo" in cli.text("sessions")


def test_messages_are_the_originals(cli, plain):
    rows = cli.json("messages", plain.id[:6])
    assert [(row["role"], row["content"]) for row in rows] == [(m.role, m.content) for m in turns(6)]
    assert [row["step"] for row in rows] == list(range(2, 26))
    assert all(row["id"].startswith("msg_") and row["tokens"] > 0 for row in rows)
    assert "→ read_file\n    path: src/module_0.py\n" in cli.text("messages", plain.id)


def test_the_dag_leads_to_every_message_once(cli, compacted):
    dag = cli.json("dag", compacted.id)
    children = {summary["id"]: summary["children"] for summary in dag["summaries"]}

    def leaves(ids):
        return [leaf for id in ids for leaf in (leaves(children[id]) if id in children else [id])]

    assert leaves(dag["context"]) == [row["id"] for row in cli.json("messages", compacted.id)]
    top = dag["summaries"][0]
    assert top["depth"] > 0
    assert {"tokens", "source_tokens", "method", "text"} <= top.keys()
    assert [row["id"] for row in cli.json("expand", compacted.id, top["id"][:12])] == leaves([top["id"]])
    tree = cli.text("dag", compacted.id)
    assert all(id in tree for id in children)
    assert cli.json("dag", compacted.id, "--at", 2)["summaries"] == []


def test_a_prompt_adds_up_and_fits(cli, compacted):
    prompt = cli.json("prompt", compacted.id)
    assert prompt["request"].keys() == {"system", "tools", "messages"}
    assert sum(part["tokens"] for part in prompt["parts"]) == prompt["tokens"] <= prompt["limit"] == 3000
    assert f"{prompt['tokens']:,} / 3,000 tokens" in cli.text("prompt", compacted.id)


def test_a_past_call_is_rebuilt_and_checked(cli, store, plain):
    plain.append(human("Go on."))
    sent = Driver(plain).begin_call()
    plain.append(reply("Done."))
    cli.json("compact", plain.id)
    assert cli.json("prompt", plain.id, "--call", 1)["request"] == sent.request
    [call] = cli.json("calls", plain.id)
    assert call.items() >= {"call": 1, "step": sent.step, "estimated": sent.tokens, "recorded": None}.items()
    store.execute("UPDATE messages SET text = CAST('Stop!!' AS BLOB) WHERE text = CAST('Go on.' AS BLOB)")
    assert "not the one that was sent" in cli.failure("prompt", plain.id, "--call", 1)


def test_events_are_filtered_by_kind_and_time(cli, plain):
    plain.record("error", time=4_000_000_000.0014, message="late")
    everything = cli.json("events", plain.id)
    assert [event["step"] for event in everything] == list(range(1, 27))
    assert [event["step"] for event in cli.json("events", plain.id, "--kind", "start")] == [1]
    assert cli.json("events", plain.id, "--since", everything[-1]["time"]) == everything[-1:]
    assert cli.json("events", plain.id, "--since", "2001-01-01") == everything
    assert "message, start" in cli.text("events", plain.id, "--kind", "mesage")


def test_grep_covers_all_sessions_unless_told(cli, store, compacted):
    hits = cli.json("grep", "src/module_")["hits"]
    assert [len(hit["sessions"]) for hit in hits if hit["kind"] == "message"] == [2] * 20
    assert cli.json("grep", "src/module_", "--limit", 15)["hits"] == hits[:15]
    assert cli.json("grep", "src/module_", "--limit", 10**30)["hits"] == hits
    [hit, *_] = cli.json("grep", r"src/module_0\.\w+", "--mode", "regex", "--session", compacted.id)["hits"]
    assert hit["covered_by"] == cli.json("dag", compacted.id)["context"][0]
    assert "src/module_0.py" in hit["snippet"]
    assert cli.json("grep", "HANDLER", "--mode", "words")["hits"]
    assert cli.text("grep", "HANDLER") == "No hits.\n"


@pytest.mark.parametrize(
    "arguments",
    [
        ["sessions"],
        ["messages", "S"],
        ["expand", "S", "#1"],
        ["prompt", "S"],
        ["events", "S"],
        ["grep", "list[int]"],
        ["compact", "S", "--dry-run"],
        ["trace", "S", "list[int] \x1b"],
        ["audit", "S"],
        ["calls", "S"],
    ],
)
def test_stored_text_stays_text(cli, store, arguments):
    messages = [human(HOSTILE), call("c", HOSTILE, text=HOSTILE, path=HOSTILE), result("c", HOSTILE)]
    messages += [reply(f"The cause is {HOSTILE}"), *turns(4)]
    session = session_with(store, messages, model=HOSTILE)
    session.record("error", message=HOSTILE)
    Driver(session).begin_call()
    if arguments[0] == "audit":
        cli.json("compact", session.id)
    arguments = [session.id if argument == "S" else argument for argument in arguments]
    printed = cli.text(*arguments)
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", printed)
    assert "[/dim] list[int]" in printed or arguments[0] in ("trace", "audit")
    cli.json(*arguments)


def test_json_keeps_what_cannot_be_shown(cli, store):
    [row] = cli.json("messages", session_with(store, [human(HOSTILE)]).id)
    assert row["content"][0]["text"] == HOSTILE


def test_at_takes_a_message(cli, compacted):
    step = cli.json("messages", compacted.id)[40]["step"]
    assert step > 42 and cli.json("dag", compacted.id, "--at", "#41") == cli.json("dag", compacted.id, "--at", step)
    assert "no message #999" in cli.failure("prompt", compacted.id, "--at", "#999")
    assert "neither a message" in cli("dag", compacted.id, "--at", "#x").stderr


def test_last_is_the_newest_session_of_this_project(cli, tmp_path, monkeypatch):
    logs = Path.home() / ".claude" / "projects" / "any"
    for folder in (logs, tmp_path / "shop" / ".git", tmp_path / "shop" / "src", tmp_path / "empty"):
        folder.mkdir(parents=True)
    for day, (name, project) in enumerate([("older", "shop"), ("newer", "shop"), ("elsewhere", "shopping")]):
        work = Work(name, folder=str(tmp_path / project), time=1.7e9 + day * 86_400)
        work.turn(f"The {name} request.")
        work.save(logs / f"{name}.jsonl")
    monkeypatch.chdir(tmp_path / "shop" / "src")
    assert [Path(each["session"]).stem for each in cli.json("report", "last")["sessions"]] == ["newer"]
    assert [hit["snippet"] for hit in cli.json("grep", "last", "request")["hits"]] == ["The newer request."]
    assert cli.json("pin", "last", "#1")["changed"]
    monkeypatch.chdir(tmp_path / "empty")
    assert "`last` names none" in cli.failure("messages", "last")


@pytest.mark.parametrize(("typed", "offered"), [("rep", "report"), ("dag la", "last"), ("dag --a", "--at")])
def test_a_shell_completes_commands_sessions_and_flags(cli, typed, offered):
    assert "_LCM_TUI_COMPLETE" in cli.text("--completion", "bash")
    words = {"COMP_WORDS": f"lcm-tui {typed}", "COMP_CWORD": str(len(typed.split()))}
    assert f"plain,{offered}" in cli(env={"_LCM_TUI_COMPLETE": "bash_complete", **words}).stdout.split()


def test_the_version_imports_next_to_nothing():
    done = subprocess.run([PROGRAM[0], "-X", "importtime", *PROGRAM[1:], "--version"], capture_output=True, text=True)
    assert done.stdout == f"lcm-tui, version {lcm_tui.__version__}\n" and "click" not in done.stderr
