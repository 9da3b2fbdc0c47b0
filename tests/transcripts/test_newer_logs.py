"""Shapes that today's clients write, and whose words and dollars are in them."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from lcm_tui.analysis.costs import spending
from lcm_tui.clients.authorship import typed_text
from lcm_tui.clients.standing import pieces
from lcm_tui.core.errors import BadInput
from lcm_tui.core.messages import Usage
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.store import catalog
from tests.support import transcripts
from tests.support.commands import Cli
from tests.support.transcripts import ClaudeLog, children, imported, lines, prompt, said, text, typed, use

REFUSED = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\n"


def paid(ledger):
    return [
        Usage(*values).prompt for event in ledger.events() if event.kind == "aside" for values in event.data["spent"]
    ]


def test_only_the_person_s_own_answers_count_and_each_once(store, tmp_path):
    questions = [{"question": "Where?", "options": [{"label": "On disk"}]}]
    log = ClaudeLog()
    log.part("m1", use("a", "AskUserQuestion", questions=questions))
    details = {"answers": {"Where?": "in the vault"}, "annotations": {"Where?": {"notes": "in the vault"}}}
    log.result("a", "Answered.", toolUseResult=details)
    log.part("m2", use("b", "AskUserQuestion", questions=questions))
    asked = 'Questions asked:\n- "Where?"\n  Answer: On disk\n- "When?"\n  Answer: at dawn\n- "Why?"\n  (No answer)'
    result = f"{REFUSED}The user wants to clarify these questions.\n{asked}"
    log.user([{"type": "tool_result", "tool_use_id": "b", "is_error": True, "content": result}])
    log.user("Operation stopped by hook: busy.")
    assert typed(imported(store, tmp_path / "s.jsonl", log)[1]) == ["in the vault", "at dawn"]


@pytest.mark.parametrize("logged_as", ["queue", "text"])
def test_a_message_behind_a_notification_is_the_person_s(store, tmp_path, logged_as):
    notice = "<task-notification>It did stop.</task-notification>\nRead the output file to retrieve the result: /o"
    log = ClaudeLog()
    log.part("m1", text("Working."))
    if logged_as == "queue":
        queue = {"type": "queue-operation", "timestamp": "2026-03-01T10:00:01Z"}
        log += [queue | {"operation": "enqueue", "content": content} for content in (notice, "stop")]
        log += [queue | {"operation": "remove"}]
    log.user(notice if logged_as == "queue" else f"{notice}\nstop")
    log.part("m2", text("Stopped."))
    assert typed(imported(store, tmp_path / "s.jsonl", log)[1]) == ["stop"]


def compacted_by_a_plugin(*rows):
    """A row is the index of one to copy, or the content of one of the plugin's."""
    log = ClaudeLog()
    log.user("Read it.")
    log.part("m1", use("t"))
    log.result("t", "A long file.")
    last = log.part("m2", text("Done."), prompt=150_000)
    metadata = {"trigger": "auto", "preTokens": 30_000}
    log.add("system", None, subtype="compact_boundary", logicalParentUuid=last, compactMetadata=metadata)
    for row in rows:
        if isinstance(row, int):
            log.add(log[row]["type"], message=log[row]["message"], copyOf=log[row]["uuid"])
        else:
            log.user(row, rowSource="hook")
    log.user("Next.")
    log.part("m3", text("Yes."))
    return log


def test_a_plugin_s_text_is_the_summary_and_its_estimate_is_no_limit(store, tmp_path):
    _, ledger = imported(store, tmp_path / "s.jsonl", compacted_by_a_plugin("All was read.", 3))
    assert [text for _, text in prompt(ledger)] == ["All was read.", "Done.", "Next.", "Yes."]
    assert (typed(ledger), len(ledger.calls())) == (["Read it.", "Next."], 3)
    assert view_at(ledger).layout.settings.compacts_at == 150_000


def test_a_plugin_s_stub_replaces_a_result_and_repeats_nothing(store, tmp_path):
    stub = [{"type": "tool_result", "tool_use_id": "t", "content": "[gone]"}]
    _, ledger = imported(store, tmp_path / "s.jsonl", compacted_by_a_plugin(0, 1, stub))
    assert [text for _, text in prompt(ledger)] == ["Read it.", "Read", "[gone]", "Next.", "Yes."]
    assert (len(said(ledger)), len(ledger.calls()), view_at(ledger).summaries) == (6, 3, [])


@pytest.mark.parametrize("has_file", [False, True])
def test_a_sub_agent_s_calls_in_progress_rows_count_once(store, tmp_path, has_file):
    log, child = ClaudeLog(), ClaudeLog()
    log.part("m1", use("t", "Task"))
    for output in (1, 50):
        child.part("c1", use(f"c{output}"), prompt=700, output=output, isSidechain=True)
        log.add("progress", parentToolUseID="t", data={"agentId": "a1", "message": child[-1]})
    log.result("t", "Found.")
    if has_file:
        (tmp_path / "agent-a1.jsonl").write_bytes(lines(child))
    _, ledger = imported(store, tmp_path / "s.jsonl", log)
    assert (paid(ledger), len(children(ledger)), len(ledger.calls())) == ([] if has_file else [700], has_file, 1)


def test_pi_s_spending_beside_its_calls_and_its_nested_sub_agents(store, tmp_path):
    log = transcripts.pi()
    log[3]["message"]["usage"] = {"input": 5000}
    log += [
        {"type": "usage", "usage": {"input": 60}},
        {"type": "branch_summary", "summary": "B.", "usage": {"input": 7}},
    ]
    for number, name in enumerate(["s/a/run-0/child.jsonl", "s/a/run-0/child/b/grandchild.jsonl"]):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(lines([{"type": "session", "id": number}, *transcripts.pi()[1:3]]))
    (tmp_path / "s" / "events.jsonl").write_text('{"role": "user", "content": "No session."}\n')
    report, ledger = imported(store, tmp_path / "s.jsonl", log)
    [(info, child)] = children(ledger)
    assert (paid(ledger), report.warnings, len(children(child))) == ([5000, 60, 7], [], 1)
    assert (info.title, typed(child)) == ("Rename the flag.", [])


def test_openclaw_s_own_turns_are_neither_the_person_s_nor_a_title(store, tmp_path):
    texts = ["[OpenClaw heartbeat poll]", "System: [2026-03-01 10:00:00 UTC] Ran.\n\nRead HEARTBEAT.md if it exists."]
    texts += ["System: [2026-03-01 10:00:00 UTC] Ran.\n\n[Sun 2026-03-01 10:01 UTC] Water the ferns."]
    rows = [{"type": "message", "message": {"role": "user", "content": each}} for each in texts]
    _, ledger = imported(store, tmp_path / "s.jsonl", [{"type": "session", "id": "p"}, *rows])
    assert typed(ledger) == [catalog.info(ledger).title] == ["Water the ferns."]


def test_codex_s_tier_and_its_approval_reviews(store, tmp_path):
    parent, review = (f"01a19b7c-a68{digit}-75b2-8ebf-f4d7a011c817" for digit in "01")
    log = transcripts.codex()
    log[0]["payload"]["id"] = parent
    settings = {"type": "thread_settings_applied", "thread_settings": {"service_tier": "priority"}}
    log.insert(-2, {"timestamp": "2026-11-02T10:00:00Z", "type": "event_msg", "payload": settings})
    log[-2]["timestamp"] = "2026-11-02T10:00:00Z"
    meta = {"id": review, "source": {"subagent": {"other": "guardian"}}, "long": "x" * 9000, "parent_thread_id": parent}
    (tmp_path / f"rollout-1-{review}.jsonl").write_bytes(lines([{"type": "session_meta", "payload": meta}, *log[3:6]]))
    _, ledger = imported(store, tmp_path / f"rollout-0-{parent}.jsonl", log)
    assert [call.usage.tier for call in ledger.calls()] == ["", "priority"]
    assert [(info.title, typed(child)) for info, child in children(ledger)] == [("Approval review", [])]


def copilot(*events):
    turn = [("user.message", {"content": "Go."}), ("assistant.message", {"content": "Gone.", "model": "m"})]
    return [{"type": kind, "data": data} for event in events for kind, data in [*turn, event]]


def shutdown(calls, tokens, **more):
    metrics = {"requests": {"count": calls}, "usage": {"inputTokens": tokens}, **more}
    return "session.shutdown", {"modelMetrics": {"m": metrics}, **more}


@pytest.mark.parametrize("second", [shutdown(1, 300), shutdown(2, 400)], ids=["starts again", "counts on"])
def test_copilot_s_tokens_without_credits_are_spent_once(store, tmp_path, second):
    assert paid(imported(store, tmp_path / "s.jsonl", copilot(shutdown(1, 100), second))[1]) == [100, 300]


def test_copilot_s_sum_is_not_priced_as_one_long_prompt(store, tmp_path):
    shares = paid(imported(store, tmp_path / "s.jsonl", copilot(shutdown(20, 1_000_003)))[1])
    assert (sum(shares), len(shares), max(shares)) == (1_000_003, 20, 50_001)


def test_copilot_s_last_checkpoint_counts_after_a_resume(store, tmp_path):
    log = copilot(shutdown(1, 100, totalNanoAiu=10**11), ("session.usage_checkpoint", {"totalNanoAiu": 3 * 10**11}))
    _, ledger = imported(store, tmp_path / "s.jsonl", log)
    assert (
        sum(Usage(*bill).own_cost for bill in ledger.find_events("bill")[-1].data["bills"].values()),
        paid(ledger),
    ) == (
        3,
        [],
    )
    assert spending(ledger).total.cost == 3 and spending(ledger, 1).total.cost is None


def test_cline_s_results_are_not_the_person_s(store, tmp_path):
    details = text("<environment_details>\nACT MODE\n</environment_details>")
    turns = [
        ['<task>\nRaise it.\n</task>\n\n<file_content path="a.xml">\n<task>Build.</task>\n</file_content>'],
        ["[read_file for 'a.xml'] Result:", "<answer>Never.</answer>"],
        ["[ask_followup_question for 'To\nwhat?'] Result:", "<answer>\ntwenty\n</answer>"],
        ["[write_to_file for 'a'] Result:\nThe user denied this, with this feedback:\n<feedback>\nNot a.\n</feedback>"],
        ["[apply_diff for 'b'] Result:", '{"status":"denied","feedback":"Not \\"b\\"."}'],
        ["[ERROR] You did not use a tool."],
    ]
    messages = [{"role": "user", "content": [*map(text, turn), details]} for turn in turns]
    report, ledger = imported(store, tmp_path / "s.json", json.dumps(messages).encode())
    assert (report.format, typed(ledger)) == ("cline", ["Raise it.", "twenty", "Not a.", 'Not "b".'])
    assert [origin for origin, _ in said(ledger)] == ["human", *["tool"] * 4, "injected"]


def test_cline_s_newer_sessions_are_found_with_their_words_costs_and_folder(store):
    metrics = {"inputTokens": 9000, "outputTokens": 20, "cacheReadTokens": 8000, "cost": 0.25}
    result = {"type": "tool_result", "tool_use_id": "t", "content": [{"query": "ls", "result": "<task>No.</task>"}]}
    messages = [
        {"role": "user", "content": '<user_input mode="act">Raise it.</user_input>', "ts": 1793610007000},
        {"role": "assistant", "content": [use("t", "run_commands")], "metrics": metrics, "modelInfo": {"id": "m"}},
        {"role": "user", "content": [result]},
    ]
    path = Path.home() / ".cline/data/sessions/a/a.messages.json"
    report, ledger = imported(store, path, json.dumps({"version": 1, "messages": messages}).encode())
    assert (report.warnings, typed(ledger)) == ([], ["Raise it."]) and "No." in said(ledger)[-1][1]
    path.with_name("a.json").write_text('{"cwd": "/srv/shop"}')
    [row] = Cli(store).json("report")["sessions"]
    assert (row["cost"], row["input"], row["project"], row["started"][:10]) == (0.25, 1000, "/srv/shop", "2026-11-02")


def test_qwen_code_is_read_with_its_compaction(store, tmp_path):
    log = ClaudeLog()
    log.add("user", message={"parts": [{"text": "Which port?"}]})
    call = {"functionCall": {"id": "c", "name": "read", "args": {}}}
    log.add("assistant", message={"parts": [call]}, usageMetadata={"promptTokenCount": 900})
    log.add("tool_result", message={"parts": [{"functionResponse": {"id": "c", "response": {"output": "7311"}}}]})
    log.add("user", message={"parts": [{"text": "A job ended."}]}, subtype="notification")
    log.add("user", message={"parts": [{"text": "Change it."}]})
    history = [{"role": "user", "parts": [{"text": each}]} for each in ("It is 7311.", "Got it.", "Change it.")]
    log.add("system", subtype="chat_compression", systemPayload={"compressedHistory": history})
    report, ledger = imported(store, tmp_path / "s.jsonl", log)
    assert (report.format, typed(ledger)) == ("qwen-code", ["Which port?", "Change it."])
    assert [text for _, text in prompt(ledger)] == ["It is 7311.", "Got it.", "Change it."]
    assert [call.usage.prompt for call in ledger.calls()] == [900]


def qwen_call(log, prompt_id, prompt):
    event = {"event.name": "qwen-code.api_response", "model": "claude-sonnet-4-5", "prompt_id": prompt_id}
    log.add("system", subtype="ui_telemetry", systemPayload={"uiEvent": event | {"input_token_count": prompt}})


def qwen_reply(log, prompt, *parts, **fields):
    log.add("assistant", message={"parts": parts}, usageMetadata={"promptTokenCount": prompt}, **fields)


def qwen_compression(log, *turns):
    history = [{"role": ("user", "model")[at % 2], "parts": [part]} for at, part in enumerate(turns)]
    log.add("system", subtype="chat_compression", systemPayload={"compressedHistory": history})


@pytest.mark.parametrize("has_file", [True, False])
def test_qwen_code_s_summaries_and_sub_agents_are_paid_for_once(store, tmp_path, has_file):
    log, child = ClaudeLog(), ClaudeLog()
    log.add("user", message={"parts": [{"text": "Which port?"}]})
    qwen_call(log, "s########0", 1000)
    qwen_call(log, "s#helper#0", 2000)
    qwen_reply(log, 1000, {"text": "7311."}, model="claude-sonnet-4-5")
    for prompt_id in ("compress-1", "s########1"):
        qwen_call(log, prompt_id, 4000)
        qwen_compression(log, {"text": f"Summary {prompt_id}."}, {"text": "Got it."})
    child.add("user", message={"parts": [{"text": "Look."}]}, isSidechain=True, agentId="helper")
    qwen_reply(child, 2000, {"text": "Seen."}, isSidechain=True, agentId="helper")
    if has_file:
        (tmp_path / "subagents" / "s").mkdir(parents=True)
        (tmp_path / "subagents" / "s" / "agent-helper.jsonl").write_bytes(lines(child))
    _, ledger = imported(store, path := tmp_path / "chats" / "s.jsonl", log)
    for source in (path, ledger.id):
        report = Cli(store).json("report", source)
        assert (report["cost"], report["caveats"]) == (pytest.approx(11_000 * 3e-6), [])


def test_qwen_code_clears_results_or_restores_files_and_keeps_an_open_call(store, tmp_path):
    log, call = ClaudeLog(), {"functionCall": {"id": "c", "name": "read", "args": {}}}
    log.add("user", message={"parts": [{"text": "Which port?"}]})
    qwen_reply(log, 900, call)
    log.add("tool_result", message={"parts": [{"functionResponse": {"id": "c", "response": {"output": "7311"}}}]})
    cleared = {"functionResponse": {"id": "c", "response": {"output": "[Old tool result content cleared]"}}}
    qwen_compression(log, {"text": "Which port?"}, call, cleared)
    report, ledger = imported(store, tmp_path / "a.jsonl", log)
    assert report.compactions == 0 and "7311" not in str(prompt(ledger)) and "Which port?" in str(prompt(ledger))
    qwen_reply(log, 900, call := {"functionCall": {"id": "d", "name": "grep", "args": {}}})
    qwen_compression(log, {"text": "A port."}, {"text": "Got it."}, {"text": "Files: a.toml"}, call)
    _, ledger = imported(store, tmp_path / "b.jsonl", log)
    assert all(text in str(prompt(ledger)) for text in ("A port.", "Files: a.toml", "grep"))
    assert typed(ledger) == ["Which port?"]


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ("[Mon 2026-11-02 09:00:07 GMT+1] Follow the heartbeat monitor scratch context when provided.", ""),
        ("Run the following periodic tasks (only those due):\n- inbox", ""),
        ("[OpenClaw session event]", ""),
        ("[Subagent Context] You are running as a subagent.", ""),
        ('Sender: ⟦openclaw:ctx⟧\n```json\n{"id": 1}\n```\n\nWater the ferns.', "Water the ferns."),
        ("Recent chat: ⟦openclaw:ctx⟧\nbob: never water\n\nWater the ferns.", "Water the ferns."),
        ("<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>\nA task ended.\n<<<END_OPENCLAW_INTERNAL_CONTEXT>>>", ""),
        ("[Queued messages while agent was busy]\n\n---\nQueued #1 (from Bob)\nWater them.", "Water them."),
    ],
)
def test_openclaw_s_own_messages_and_headings_are_not_the_person_s(message, words):
    assert typed_text(message) == words


def test_an_unknown_format_in_a_known_envelope_is_refused(store, tmp_path):
    log = ClaudeLog([{"type": "mode"}])
    log.add("system")
    log.add("user", message={"segments": ["Hello."]})
    with pytest.raises(BadInput, match="holds no message that can be read"):
        imported(store, tmp_path / "s.jsonl", log)


def test_opencode_2_s_tables_come_before_the_stale_old_ones(store, tmp_path):
    state = {"status": "completed", "input": {}, "content": [text("None.")]}
    reply = {"content": [{"type": "tool", "id": "t", "name": "subagent", "state": state}], "tokens": {"input": 40}}
    rows = [("a", "user", {"text": "Why slow?"}), ("a", "assistant", reply), ("child", "user", {"text": "Look."})]
    rows += [("a", "compaction", {"status": "failed", "error": {"type": "x"}, "tokens": {"input": 9}})]
    rows += [
        ("a", "compaction", {"status": "completed", "summary": "No index."}),
        ("a", "synthetic", {"text": "Go on."}),
    ]
    with closing(sqlite3.connect(tmp_path / "opencode.db")) as db, db:
        for table in ("session", "session_v2"):
            db.execute(f"CREATE TABLE {table} (id, parent_id, title, directory, time_created, time_updated)")
            db.execute(f"INSERT INTO {table} VALUES ('a', NULL, '', '', 1, 1), ('child', 'a', 'Look', '', 1, 1)")
        for table in ("message", "part", "session_message"):
            db.execute(f"CREATE TABLE {table} (id, session_id, type, seq, time_created, time_updated, data)")
        db.execute("INSERT INTO message VALUES ('msg_0', 'a', '', 0, 1, 1, '{}')")
        for seq, (session, kind, data) in enumerate(rows):
            data = json.dumps(data | {"time": {"created": 1, "completed": 1}})
            db.execute(
                "INSERT INTO session_message VALUES (?, ?, ?, ?, 1, 1, ?)", [f"msg_{seq}", session, kind, seq, data]
            )
    report, ledger = imported(store, tmp_path / "opencode.db")
    assert (typed(ledger), paid(ledger), len(children(ledger)), report.warnings) == (["Why slow?"], [9], 1, [])
    assert "<summary>\nNo index.\n</summary>" in prompt(ledger)[0][1] and prompt(ledger)[1:] == [("user", "Go on.")]


@pytest.mark.parametrize(
    ("standing", "expected"),
    [
        (
            "<system-reminder>\nContents of /p/CLAUDE.md (project instructions):\n\nBe kind.\n</system-reminder>\n"
            "The following skills are available:\n\n- a:b: Ships.\n- c\n\nSessionStart:compact hook success: Hi.",
            [("memory_file", "/p/CLAUDE.md"), ("skill", "a:b"), ("skill", "c"), ("hook", "SessionStart:compact")],
        ),
        (
            "The following deferred tools are now available:\nCron\nmcp__p_x__get\n\n"
            "# MCP Server Instructions\n## p:x\nUse.",
            [("tool", "Cron"), ("mcp_server", "p_x"), ("mcp_server", "p_x")],
        ),
        (
            "# AGENTS.md instructions for /p\n\n<INSTRUCTIONS>\nMine.\n\n--- project-doc ---\n\nOurs.\n</INSTRUCTIONS>",
            [("memory_file", "~/.codex/AGENTS.md"), ("memory_file", "/p/AGENTS.md")],
        ),
        (
            "# AGENTS.md instructions for /p\n\n<INSTRUCTIONS>\nOurs.\n</INSTRUCTIONS>",
            [("memory_file", "/p/AGENTS.md")],
        ),
    ],
)
def test_standing_text_is_told_apart(standing, expected):
    found = pieces(standing)
    assert "".join(piece.text for piece in found) == standing
    assert [(piece.kind, piece.name) for piece in found if piece.kind != "system"] == expected
