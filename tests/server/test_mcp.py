import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from lcm_tui.server.mcp import FolderSessions, ListedSessions, OneFile, OneSession, serve
from lcm_tui.store import catalog
from lcm_tui.transcripts.samples import DEMO_RULE, demo_path
from tests.support.commands import PROGRAM, examples
from tests.support.sessions import call, human, replayed, result, session_with, turns


def exchange(reach, *lines):
    out = io.BytesIO()
    serve(reach, [line if isinstance(line, bytes) else json.dumps(line).encode() for line in lines], out)
    return [json.loads(line) for line in out.getvalue().splitlines()]


def request(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def ask(reach, tool, fails=False, **arguments):
    [reply] = exchange(reach, request("tools/call", name=tool, arguments=arguments))
    assert reply["result"]["isError"] == fails, reply
    return reply["result"]["content"][0]["text"]


def write_log(name, folder, text, days_ago):
    """As Claude Code would, in a folder whose name does not tell the projects apart."""
    path = Path.home() / ".claude" / "projects" / "all" / f"{name}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    message = {"role": "user", "content": text}
    path.write_text(
        json.dumps({"type": "user", "uuid": name, "parentUuid": None, "cwd": str(folder), "message": message}) + "\n"
    )
    os.utime(path, (path.stat().st_mtime - days_ago * 86_400,) * 2)
    return path


def test_the_manuals_example_runs_over_stdio(monkeypatch, capfd):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(sys, "argv", ["example.py", str(demo_path())])
    exec(examples("api.md", "python")[-1], {})
    assert re.search(rf"msg_\w+.*{DEMO_RULE}", capfd.readouterr().out)


def test_pages_give_back_all_under_a_summary_and_change_nothing(store):
    session = replayed(store, [human("Cut \ud83d emoji"), *turns(30)], window=4000)
    before, top, reach = catalog.sessions(store), session.view().summaries[0], OneSession(session.ledger)
    tools = exchange(reach, request("tools/list"))[0]["result"]["tools"]
    read_only = [tool["name"] for tool in tools if tool["annotations"]["readOnlyHint"]]
    assert read_only == ["lcm_grep", "lcm_describe", "lcm_expand"]
    assert top.id in ask(reach, "lcm_grep", pattern="module_0.py")
    assert top.children[0] in ask(reach, "lcm_describe", id=top.id)
    pages, onward = [], ["", "0"]
    while onward:
        heading, _, page = ask(reach, "lcm_expand", id=top.id, offset=onward[1]).partition("\n")
        pages.append(page)
        onward = re.search(r"offset (\d+)", heading)
    assert len(pages) > 1
    assert all(original.message.text in "".join(pages) for original in session.ledger.originals(2, top.last))
    assert catalog.sessions(store) == before


def test_other_sessions_are_out_of_reach_and_mistakes_are_explained(store):
    secret = session_with(store, [human("A secret")]).ledger.entry(1)
    reach = OneSession(session_with(store, [human("Mine")]).ledger)
    assert "no message matches" in ask(reach, "lcm_grep", pattern="secret")
    for tool, arguments, cause in [
        ("lcm_describe", {"id": secret.id}, "Nothing in this history"),
        ("lcm_expand", {"id": secret.id}, "Nothing in this history"),
        ("lcm_grep", {"pattern": "(", "mode": "regex"}, "Bad regular expression"),
        ("lcm_grep", {"pattern": 5}, "needs a string 'pattern'"),
        ("lcm_describe", {"id": "#1", "offset": 10**30}, "offset"),
        ("lcm_describe", {"id": "#1", "offset": [1]}, "offset"),
        ("lcm_forget", {}, "no tool"),
    ]:
        assert cause in ask(reach, tool, fails=True, **arguments)


@pytest.mark.parametrize(
    ("line", "code"),
    [(b"\xff{", -32700), (b"[" * 100_000, -32700), (b"[]", -32600), (request("server/discover"), -32601)],
    ids=["bytes", "deep", "empty", "unknown"],
)
def test_it_carries_on_after_a_bad_line_and_answers_no_notification(store, line, code):
    reach = OneSession(session_with(store, []).ledger)
    notification = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    refusal, [pong] = exchange(reach, line, b"\r\n", notification, [notification, request("ping")])
    assert (refusal["error"]["code"], pong["result"]) == (code, {})


def test_a_search_does_not_find_itself_however_the_agent_called_it(store):
    reach = OneSession((session := session_with(store, [human("A needle")])).ledger)
    first = ask(reach, "lcm_grep", pattern="needle")
    session.append(call("a", "mcp__lcm-tui__lcm_grep", "Let me look.", pattern="needle"))
    session.append(result("a", first))
    session.append(call("b", "exec", input="text(await tools.mcp__lcm_tui__lcm_grep({pattern: 'needle'}))"))
    session.append(result("b", f"Script completed\nOutput:\n{json.dumps({'text': first})}"))
    assert ask(reach, "lcm_grep", pattern="needle") == first
    session.append(call("c", "lcm_grep", "The needle is blue.", pattern="needle"))
    assert "2 matches" in ask(reach, "lcm_grep", pattern="needle")


def test_it_waits_for_a_file_and_follows_it(store, tmp_path):
    def line(role, text):
        return json.dumps({"role": role, "content": text}) + "\n"

    path = tmp_path / "running.jsonl"
    reach = OneFile(store, path, None)
    assert "There is no file" in ask(reach, "lcm_grep", fails=True, pattern="Later")
    path.write_text(line("user", "First") + line("assistant", "Yes"))
    assert "no message matches" in ask(reach, "lcm_grep", pattern="Later")
    with path.open("a") as file:
        file.write(line("user", "Later on") + '{"role": "assi')
    assert "Later on" in ask(reach, "lcm_grep", pattern="Later")
    path.unlink()
    assert "Later on" in ask(reach, "lcm_grep", pattern="Later")


def test_a_project_is_served_newest_first_from_before_its_first_session_and_alone(store, tmp_path):
    here, other = tmp_path / "my-app", tmp_path / "my" / "app"
    reach = FolderSessions(lambda: store, here)
    assert "no message matches" in ask(reach, "lcm_grep", pattern="word")
    old = write_log("a", here, "old word", 2)
    write_log("b", other, "secret word", 1)
    write_log("c", here, "new word", 0)
    write_log("d", here, "unasked for", 3)
    old.with_name("damaged.jsonl").write_text("{")
    secret = re.search(r"msg_\w+", ask(FolderSessions(lambda: store, other), "lcm_grep", pattern="word"))[0]
    assert re.findall(r"user: (\w+) word", ask(reach, "lcm_grep", pattern="word")) == ["new", "old"]
    assert "Nothing in this history" in ask(reach, "lcm_describe", fails=True, id=secret)
    assert "Bad regular expression" in ask(reach, "lcm_grep", fails=True, pattern="(", mode="regex")
    assert "unasked for" not in [info.title for info in catalog.sessions(store)]
    old.unlink()
    found = ask(FolderSessions(lambda: store, here), "lcm_grep", pattern="old word")
    assert "old word" in ask(reach, "lcm_describe", id=re.search(r"msg_\w+", found)[0])


def test_a_wrapped_agents_sessions_are_served_as_they_are_listed(store, tmp_path):
    mine, _ = (session_with(store, [human(f"{whose} word")]) for whose in ("my", "their"))
    reach = ListedSessions(lambda: store, listing := tmp_path / "ids")
    assert "no message matches" in ask(reach, "lcm_grep", pattern="word")
    listing.write_text(f"forgotten\n{mine.id}\n{mine.id}\n")
    assert re.findall(r"user: (\w+) word", ask(reach, "lcm_grep", pattern="word")) == ["my"]


def test_it_starts_without_a_session_a_store_or_the_sdk(tmp_path):
    hello = json.dumps(request("initialize", protocolVersion="2025-06-18"))
    command = [PROGRAM[0], "-X", "importtime", *PROGRAM[1:], "--db", tmp_path / "none.db", "mcp"]
    done = subprocess.run(command, input=hello, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["result"]["protocolVersion"] == "2025-06-18"
    assert not re.search(r" (mcp|pydantic|textual)$", done.stderr, re.MULTILINE) and not list(tmp_path.iterdir())
