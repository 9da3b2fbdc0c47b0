import json
import os
import re
import sys
from pathlib import Path

from mcp import Client

from lcm_tui.server.recall import create_server
from lcm_tui.store import catalog
from lcm_tui.transcripts.importer import import_file
from lcm_tui.transcripts.samples import DEMO_RULE, demo_path
from tests.support.commands import examples
from tests.support.sessions import human, replayed, session_with, turns


async def ask(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.content[0].text


def test_the_manuals_example_runs_over_stdio(monkeypatch, capfd):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(sys, "argv", ["example.py", str(demo_path())])
    exec(examples("api.md", "python")[-1], {})
    assert re.search(rf"msg_\w+.*{DEMO_RULE}", capfd.readouterr().out)


async def test_pages_give_back_all_under_a_summary_and_change_nothing(store):
    session = replayed(store, [human("Cut \ud83d emoji"), *turns(30)], window=4000)
    before, top = catalog.sessions(store), session.view().summaries[0]
    async with Client(create_server(session.ledger)) as client:
        tools = (await client.list_tools()).tools
        assert {tool.name: tool.annotations.read_only_hint for tool in tools} == dict.fromkeys(
            ["lcm_grep", "lcm_describe", "lcm_expand"], True
        )
        assert top.id in await ask(client, "lcm_grep", pattern="module_0.py")
        assert top.children[0] in await ask(client, "lcm_describe", id=top.id)
        pages, onward = [], ["", "0"]
        while onward:
            heading, _, page = (await ask(client, "lcm_expand", id=top.id, offset=int(onward[1]))).partition("\n")
            pages.append(page)
            onward = re.search(r"offset (\d+)", heading)
    assert len(pages) > 1
    assert all(original.message.text in "".join(pages) for original in session.ledger.originals(2, top.last))
    assert catalog.sessions(store) == before


async def test_other_sessions_are_out_of_reach_and_mistakes_are_explained(store):
    secret = session_with(store, [human("A secret")]).ledger.entry(1)
    async with Client(create_server(session_with(store, [human("Mine")]).ledger)) as client:
        assert "no message matches" in await ask(client, "lcm_grep", pattern="secret")
        for tool, arguments, cause in [
            ("lcm_describe", {"id": secret.id}, "Nothing in this history"),
            ("lcm_expand", {"id": secret.id}, "Nothing in this history"),
            ("lcm_grep", {"pattern": "(", "mode": "regex"}, "Bad regular expression"),
            ("lcm_describe", {"id": "#1", "offset": 10**30}, "offset"),
        ]:
            result = await client.call_tool(tool, arguments)
            assert result.is_error
            assert cause in result.content[0].text


async def test_it_follows_the_file(store, tmp_path):
    def line(role, text):
        return json.dumps({"role": role, "content": text}) + "\n"

    path = tmp_path / "running.jsonl"
    path.write_text(line("user", "First") + line("assistant", "Yes"))
    async with Client(create_server(catalog.find(store, import_file(store, path).session), path)) as client:
        assert "no message matches" in await ask(client, "lcm_grep", pattern="Later")
        with path.open("a") as file:
            file.write(line("user", "Later on") + '{"role": "assi')
        assert "Later on" in await ask(client, "lcm_grep", pattern="Later")
        path.unlink()
        assert "Later on" in await ask(client, "lcm_grep", pattern="Later")
