"""Sessions in other programs' databases, and in compressed files."""

import copy
import random
import time
from pathlib import Path

import pytest
import zstandard

from lcm_tui.core.errors import BadInput, NotFound
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.engine.verify import verify
from lcm_tui.store import catalog
from lcm_tui.transcripts.discovery import discover, found_in
from lcm_tui.transcripts.importer import Follower
from tests.support.databases import Database, LosslessClawDatabase, OpenClawDatabase, OpenCodeDatabase
from tests.support.more_agents import opencode, opencode_child, opencode_text, opencode_user
from tests.support.transcripts import codex, encoded, imported, lines, pi, prompt, said


@pytest.fixture
def opencode_home():
    return OpenCodeDatabase(Path.home() / ".local/share/opencode/opencode.db")


@pytest.fixture
def claw():
    """Three leaves, of which two are condensed, and a turn that is not summarized."""
    database = LosslessClawDatabase(Path.home() / ".openclaw/lcm.db")
    for number in range(3):
        database.turn(number)
    database.summarize("a", range(1, 5))
    database.summarize("b", range(5, 9))
    database.turn(3)
    database.summarize("c", range(9, 13))
    database.summarize("top", summaries=["a", "b"])
    return database


def dag(ledger):
    view = view_at(ledger)
    return sorted((each.text, each.depth, each.first, each.last) for each in view.dag.walk(view.summaries))


def test_an_opencode_session_is_found_with_its_subagent_and_is_the_same_as_its_export(store, tmp_path, opencode_home):
    path = opencode_home.save(opencode())
    opencode_home.save(opencode_child())
    [found] = discover()
    assert (found.path, found.agent, found.title, found.folder) == (path, "OpenCode", "Slow invoices", "/srv/billing")
    _, ledger = imported(store, path)
    [child] = catalog.children(ledger)
    assert (child.title, child.messages, ledger.event(child.parent_step).position) == ("Find it", 2, 5)
    assert imported(store, opencode_home.path)[1].id == ledger.id
    assert said(imported(store, tmp_path / "export.json", encoded(opencode()))[1]) == said(ledger)


def revisions(export):
    """The states that OpenCode's rows go through."""
    messages = copy.deepcopy(export["messages"])
    pruned = messages[1]["parts"][2]["state"].pop("time")
    for count, message in enumerate(messages):
        if count == 3:
            messages[1]["parts"][2]["state"]["time"] = pruned
            messages[0]["info"]["summary"] = {"diffs": ["tax.py"]}
        info = message["info"]
        for parts in range(len(message["parts"]) if info["role"] == "assistant" else 0):
            begun = {"type": message["parts"][parts]["type"], "text": "hal", "state": {"status": "pending"}}
            running = {"info": info | {"time": {"created": info["time"]["created"]}, "tokens": {}}}
            yield export | {"messages": [*messages[:count], running | {"parts": [*message["parts"][:parts], begun]}]}
        yield export | {"messages": messages[: count + 1]}


def test_opencode_is_followed_as_one_session_however_it_revises_its_rows(store, opencode_home):
    follower = Follower(store, opencode_home.session("ses_1"))
    assert follower.poll() is None and "no session 'ses_1'" in follower.problem
    for export in revisions(opencode()):
        opencode_home.save(export)
        follower.poll()
    [info] = catalog.sessions(store)
    ledger = catalog.find(store, info.id)
    assert follower.poll() is None and verify(store) == []
    assert [call.usage.prompt for call in ledger.calls()] == [1000, 1000, 2000, 900]
    assert "hal" not in str(said(ledger)) and said(ledger)[-1] == ("agent", "All done.")
    assert [event.kind for event in ledger.find_events("compaction", "microcompaction")] == [
        "microcompaction",
        "compaction",
    ]


def test_a_followed_reply_is_stored_whole_once_the_model_has_written_it(store, tmp_path, opencode_home, monkeypatch):
    export, now = opencode(), time.time()
    monkeypatch.setattr(time, "time", lambda: now)
    request, reply = export["messages"][:2]
    call = next(part for part in reply["parts"] if part["type"] == "tool")
    call["state"].pop("time")
    calls = [call | {"id": f"p{number}", "callID": f"c{number}"} for number in range(3)]
    running = [each | {"state": {"status": "running", "input": call["state"]["input"]}} for each in calls]
    begun = {"info": reply["info"] | {"time": {"created": reply["info"]["time"]["created"]}}}
    follower = Follower(store, opencode_home.session("ses_1"))
    pending = calls[1] | {"state": {"status": "pending"}}
    for parts, wait in [(running[:1], 0), ([running[0], pending], 5), (running[:2], 0), (running, 0)]:
        opencode_home.save(export | {"messages": [request, begun | {"parts": parts}]}, now * 1000)
        opencode_home.save(opencode_child())
        now += wait + 0.1
        follower.poll()
    ledger = catalog.find(store, follower.session)
    assert len(said(ledger)) == 1
    now += 3
    assert follower.poll() and ledger.entry(2).calls == 3  # While its tools run.
    assert [child.parent_step for child in catalog.children(ledger)] == [ledger.entry(2).step]
    export["messages"] = [request, reply | {"parts": calls}]
    opencode_home.save(export, now * 1000)
    follower.poll()
    assert said(ledger) == said(imported(store, tmp_path / "export.json", encoded(export))[1])


def test_a_request_waits_until_its_parts_are_written(store, opencode_home, monkeypatch):
    export, now = opencode(), time.time()
    monkeypatch.setattr(time, "time", lambda: now)
    export["messages"].append(opencode_user("m10", 20, opencode_text("One more thing.")))
    follower = Follower(store, opencode_home.save(export, now * 1000))
    ledger = catalog.find(store, follower.poll())
    assert said(ledger)[-1] == ("agent", "All done.")
    now += 3
    assert follower.poll() == ledger.id and said(ledger)[-1] == ("human", "One more thing.")


def test_a_database_is_only_read_whether_or_not_it_is_in_use(store, opencode_home):
    def files():
        return {file.name: file.read_bytes() for file in path.parent.iterdir() if not file.name.endswith("-shm")}

    path = opencode_home.save(opencode())
    opencode_home.db.execute("BEGIN IMMEDIATE")
    opencode_home.db.execute("DELETE FROM part")
    before = files()
    assert imported(store, path)[0].messages == 10 and files() == before
    opencode_home.db.close()
    before = files()
    assert imported(store, path)[0].messages == 10 and files() == before
    assert [file.name for file in path.parent.iterdir()] == ["opencode.db"]


def test_a_database_that_names_no_one_session_says_what_to_do(store, tmp_path, opencode_home):
    with pytest.raises(BadInput, match="OpenCode that has no sessions yet"):
        imported(store, opencode_home.path)
    opencode_home.save(opencode())
    other = opencode_child()
    other["info"] |= {"parentID": None, "id": "a/b#c"}
    opencode_home.save(other)
    with pytest.raises(BadInput, match=r"holds 2 sessions of OpenCode.*opencode\.db#ses_1"):
        imported(store, opencode_home.path)
    assert [imported(store, found.path)[0].messages for found in found_in(opencode_home.path)] == [10, 2]
    with pytest.raises(NotFound, match="has no session 'nope'"):
        imported(store, opencode_home.session("nope"))
    unknown = Database(tmp_path / "shop.db")
    unknown.db.execute("CREATE TABLE orders (id)")
    with pytest.raises(BadInput, match="SQLite database of an unknown format"):
        imported(store, unknown.path)


def test_openclaw_reads_as_its_lines_did(store, tmp_path):
    database = OpenClawDatabase(Path.home() / ".openclaw/agents/main/agent/openclaw-agent.sqlite")
    follower = Follower(store, database.save("s1", pi()[:4]))
    session = follower.poll()
    database.save("s1", pi())
    database.save("s2", [record | {"cwd": "/elsewhere"} for record in pi()[:4]], spawned_by="key:s1")
    follower.poll()
    assert [(found.agent, found.title) for found in discover()] == [("OpenClaw", "Rename the flag.")]
    assert imported(store, tmp_path / "lines.jsonl", pi())[1].id == follower.session
    assert "subagent" in [info.relation for info in catalog.sessions(store) if info.id != session]


def test_lossless_claw_opens_with_its_own_dag(store, claw):
    [found] = discover()
    report, ledger = imported(store, found.path)
    assert (found.agent, found.title, report.warnings, verify(store)) == ("lossless-claw", "Read chapter 0.", [], [])
    assert (report.format, report.messages, report.tool_calls, report.tool_results) == ("lossless-claw", 16, 4, 4)
    assert dag(ledger) == [
        ("Summary a.", 0, 1, 4),
        ("Summary b.", 0, 5, 8),
        ("Summary c.", 0, 9, 12),
        ("Summary top.", 1, 1, 8),
    ]
    assert [event.position for event in ledger.find_events("compaction")] == [12, 12, 16, 16]
    assert said(ledger)[1:3] == [("agent", "Open it.\nread\npath: 0.md"), ("tool", "Chapter 0 is long.")]


def test_a_lossless_claw_reply_keeps_reasoning_that_came_beside_its_content(store, claw):
    claw.say("assistant", {"type": "text", "text": "Four."}, topLevelReasoningContent="Count them.")
    assert said(imported(store, claw.session(1))[1])[-1] == ("agent", "Count them.\nFour.")


def test_lossless_claw_is_followed_and_shown_as_it_stands(store, claw):
    follower = Follower(store, claw.session(1))
    session = follower.poll()
    claw.turn(4)
    claw.summarize("d", range(13, 17))
    assert follower.poll() == session and ("Summary d.", 0, 13, 16) in dag(catalog.find(store, session))
    claw.db.executescript("""UPDATE context_items SET summary_id = 'a' WHERE summary_id = 'top';
        INSERT INTO context_items VALUES (1, NULL, 'b'); DELETE FROM context_items WHERE summary_id = 'c'""")
    claw.turn(5)
    view = view_at(catalog.find(store, follower.poll()))
    assert [(each.first, each.method) for each in view.summaries] == [
        (1, "recorded"),
        (5, "recorded"),
        (9, "opaque"),
        (13, "recorded"),
    ]


def test_lossless_claw_s_log_of_its_compactions_is_no_part_of_the_conversation(store, claw):
    _, before = imported(store, claw.session(1))
    summaries = dag(before)
    claw.log_compaction()
    claw.turn(4)
    report, ledger = imported(store, claw.session(1))
    assert (ledger.id, report.messages, dag(ledger)) == (before.id, 20, summaries)


def test_what_lossless_claw_drops_for_a_new_session_leaves_the_prompt_and_keeps_its_summaries(store, claw):
    follower = Follower(store, claw.session(1))
    ledger = catalog.find(store, follower.poll())
    summaries = dag(ledger)
    claw.db.execute("DELETE FROM context_items WHERE summary_id IS NOT 'top'")
    for number in (4, 5):
        assert follower.poll() == ledger.id and set(summaries) < set(dag(ledger))
        spans = [(each.first, each.last, each.method) for each in view_at(ledger).summaries]
        assert spans == [(1, 8, "recorded"), (9, 16, "opaque")]
        claw.turn(number)
    claw.summarize("e", range(17, 21))
    claw.summarize("all", summaries=["top", "e"])
    assert follower.poll() == ledger.id and verify(store) == []
    assert [(each.first, each.last) for each in view_at(ledger).summaries] == [(1, 20)]


def test_a_lossless_claw_message_waits_until_it_has_its_parts_and_its_place(store, claw):
    follower = Follower(store, claw.session(1))
    ledger = catalog.find(store, follower.poll())
    claw.put("messages", 17, 1, 17, "assistant", "One more.", claw.now())
    follower.poll()
    assert len(said(ledger)) == 16
    call = {"type": "toolCall", "id": "c9", "name": "read", "arguments": {}}
    claw.say("assistant", {"type": "text", "text": "One more."}, call)
    assert follower.poll() == ledger.id and said(ledger)[16:] == [("agent", "One more.\nread")]


ODD_CELLS = [None, -1, 1e300, 2, "", "a", "top", "{", "[]", '{"role": "user"}', '{"type": []}', b"\xff\x00"]


@pytest.mark.parametrize("program", ["opencode", "openclaw", "lossless-claw"])
def test_a_mutated_database_is_imported_or_refused(store, tmp_path, claw, program, seeds=range(30)):
    source = {"opencode": OpenCodeDatabase, "openclaw": OpenClawDatabase}.get(program)
    source = source(tmp_path / "whole.db") if source else claw
    if program != "lossless-claw":
        source.save(*([opencode()] if program == "opencode" else ["s1", pi()]))
    tables = [name for (name,) in source.db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    accepted = 0
    for seed in seeds:
        rng, mutant = random.Random(seed), Database(tmp_path / f"{seed}.db")
        source.db.backup(mutant.db)
        for table in rng.choices(tables, k=4):
            column = rng.choice([row[1] for row in mutant.db.execute(f"PRAGMA table_info({table})") if not row[5]])
            sql = f"UPDATE {table} SET {column} = ? WHERE rowid % 3 = ?"
            mutant.db.execute(sql, [rng.choice(ODD_CELLS), rng.randrange(3)])
        mutant.db.close()
        if seed % 5 == 0:
            data = bytearray(mutant.path.read_bytes())
            for at in rng.sample(range(100, len(data)), 100):
                data[at] = rng.randrange(256)
            mutant.path.write_bytes(data)
        try:
            accepted += sum(bool(found.title and imported(store, found.path)) for found in found_in(mutant.path))
        except (BadInput, NotFound):
            continue
    assert accepted > len(seeds) // 3 and verify(store) == []


def test_a_rollout_stays_the_same_session_once_it_is_compressed(store, tmp_path):
    _, ledger = imported(store, tmp_path / "rollout-1.jsonl", codex())
    packed = zstandard.compress(lines(codex()[:3])) + zstandard.compress(lines(codex()[3:]))
    path = Path.home() / ".codex/sessions/2026/03/01/rollout-1.jsonl.zst"
    assert imported(store, path, packed)[1].id == ledger.id
    assert [(found.path, found.title) for found in discover()] == [(path, "List the routes.")]
    with pytest.raises(BadInput, match="compressed, and cut off"):
        imported(store, path, packed[:-9])


@pytest.mark.parametrize("name", ["file_0a.txt", "secret.txt"])
def test_lossless_claw_s_large_output_is_stored_and_its_stand_in_is_sent(store, claw, tmp_path, name):
    (tmp_path / name).write_text("Every line of it.")
    claw.db.execute("CREATE TABLE large_files (file_id, conversation_id INTEGER, storage_uri)")
    claw.put("large_files", "file_0a", 1, str(tmp_path / name))
    claw.say("tool", {"type": "text", "text": "[LCM Tool Output: file_0a | tool=exec]"})
    _, ledger = imported(store, claw.session(1))
    assert said(ledger)[-1][1].endswith("Every line of it.") == (name == "file_0a.txt")
    assert prompt(ledger)[-1][1] == "[LCM Tool Output: file_0a | tool=exec]"
