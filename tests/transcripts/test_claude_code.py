import json

import pytest

from lcm_tui.core.summaries import RECORDED
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.engine.verify import verify
from lcm_tui.store import catalog
from tests.support.sessions import prompt_holds
from tests.support.transcripts import ClaudeLog, children, claude_code, imported, lines, prompt, said, text, typed, use


def test_the_live_path_has_whole_replies_beside_their_results(store, tmp_path):
    report, ledger = imported(store, tmp_path / "s.jsonl", claude_code())
    assert said(ledger) == [
        ("human", "Fix the café's cart\u2028total."),
        ("injected", "The following skills are available for use with the Skill tool:\n\n- deploy: ships it"),
        ("agent", "\nRead\npath: cart.py\nRead\npath: tax.py"),
        ("tool", "def total(): ..."),
        ("tool", "RATE = 0.2"),
        ("human", "Keep the API."),
        ("agent", "Fixed."),
        ("human", "Add a test instead."),
        ("agent", "Added."),
    ]
    assert (report.messages, report.tool_calls, report.tool_results, report.compactions) == (11, 2, 2, 1)
    assert [call.usage.as_list()[:2] for call in ledger.calls()] == [[20_000, 90], [20_200, 1], [19_900, 1]]
    assert (catalog.info(ledger).session_kind, catalog.info(ledger).folder) == ("recorded", "/srv/shop")


def test_an_abandoned_branch_opens_where_it_began(store, tmp_path):
    _, ledger = imported(store, tmp_path / "s.jsonl", claude_code())
    [(info, branch)] = children(ledger)
    assert (info.relation, info.title, info.parent_step) == ("branch", "Try the abandoned idea.", ledger.entry(7).step)
    assert said(branch) == [*said(ledger)[:7], ("human", "Try the abandoned idea."), ("agent", "Tried it.")]


def test_compactions_become_nodes_and_microcompactions_masks(store, tmp_path):
    _, ledger = imported(store, tmp_path / "s.jsonl", claude_code())
    masked = view_at(ledger, ledger.steps_of_kind("microcompaction")[0])
    assert prompt_holds(masked, "RATE") and not prompt_holds(masked, "def total")
    [summary] = view_at(ledger).summaries
    assert (summary.first, summary.last, summary.method) == (1, 8, RECORDED)
    assert summary.text == "Summary: the cart is fixed."


def test_history_from_before_the_file_is_unseen_until_it_is_compacted(store, tmp_path):
    log = ClaudeLog()
    log.user("Go on.", parent="elsewhere")
    log.part("m1", text("Going."), prompt=250_000)
    log.add("system", None, subtype="compact_boundary")
    log.user("All so far.", isCompactSummary=True)
    _, ledger = imported(store, tmp_path / "s.jsonl", log)
    assert view_at(ledger, ledger.entry(2).step).totals["unseen"] > 249_000
    assert view_at(ledger).totals["unseen"] == 20_000
    assert view_at(ledger).layout.settings.window == 1_000_000


def test_a_compaction_keeps_its_preserved_segment(store, tmp_path):
    log = ClaudeLog()
    log.user("Old.")
    before = log.part("m1", text("Old reply."))
    head, tail = log.user("Recent."), log.part("m2", text("Recent reply."))
    segment = {"preservedSegment": {"headUuid": head, "tailUuid": tail}}
    log.add("system", None, subtype="compact_boundary", logicalParentUuid=before, compactMetadata=segment)
    log.user("The old part.", isCompactSummary=True)
    log.user("Next.", parent=tail)
    _, ledger = imported(store, tmp_path / "s.jsonl", log)
    assert [(item.first, item.last) for item in view_at(ledger).context] == [(1, 2), (3, 3), (4, 4), (5, 5)]
    assert not children(ledger)


def test_a_summary_of_nothing_in_the_file_is_kept_as_a_message(store, tmp_path):
    log = ClaudeLog()
    log.add("system", subtype="compact_boundary")
    log.user("What came before.", isCompactSummary=True)
    assert said(imported(store, tmp_path / "s.jsonl", log)[1]) == [("injected", "What came before.")]


def test_only_what_a_person_typed_is_human(store, tmp_path):
    log = ClaudeLog()
    log.user(
        "<command-name>/model</command-name><command-message>model</command-message><command-args>x</command-args>"
    )
    log.user(
        "<command-message>plan</command-message>\n<command-name>/plan</command-name><command-args>a logo</command-args>"
    )
    log.user("The skill's body.", isMeta=True)
    log.user([text("[Request interrupted by user]")])
    log.user([text("<ide_opened_file>a.py</ide_opened_file>"), text("Explain it.")])
    log.part("m0", text("No response requested."), model="<synthetic>")
    _, ledger = imported(store, tmp_path / "s.jsonl", log)
    assert [origin for origin, _ in said(ledger)] == ["injected", "human", "injected", "injected", "human", "agent"]
    assert catalog.info(ledger).title == "/plan a logo"
    assert not ledger.calls()


def test_the_chain_runs_through_unknown_records_which_are_counted(store, tmp_path):
    log = ClaudeLog()
    log.user("One.")
    log.add("hologram")
    log.part("m1", text("Two."))
    report, ledger = imported(store, tmp_path / "s.jsonl", log)
    assert len(said(ledger)) == 2 and report.unknown_records == 1
    assert report.warnings == ["Kept 1 unknown record in the original only: hologram (1)."]


def test_history_that_a_resumed_session_wrote_again_is_not_repeated(store, tmp_path):
    log = claude_code()
    once = imported(store, tmp_path / "once.jsonl", log)[1]
    report, twice = imported(store, tmp_path / "twice.jsonl", log[1:8] + log[1:])
    assert said(twice) == said(once)
    assert (report.messages, report.tool_calls, len(children(twice))) == (11, 2, 1)


def delegating():
    log = ClaudeLog()
    log.user("Survey the code.")
    log.part("m1", use("t1", "Task", prompt="Read every module."))
    return log


def test_subagent_files_open_from_the_call_that_started_them(store, tmp_path):
    log, agent = delegating(), ClaudeLog()
    log.result("t1", "Nine modules.", toolUseResult={"agentId": "a1"})
    log.part("m2", text("There are nine."))
    agent.user("Read every module, please.", isSidechain=True)
    agent.part("s1", text("Nine modules."), isSidechain=True)
    folder = tmp_path / "s" / "subagents"
    folder.mkdir(parents=True)
    (folder / "agent-a1.jsonl").write_bytes(lines(agent))
    (folder / "agent-a1.meta.json").write_text(json.dumps({"description": "Survey"}))
    (folder / "agent-broken.jsonl").write_text("not JSON")
    for _ in range(2):
        report, ledger = imported(store, tmp_path / "s.jsonl", log)
        [(info, child)] = children(ledger)
        assert (info.relation, info.title, info.parent_step) == ("subagent", "Survey", ledger.entry(2).step)
        assert said(child) == [("injected", "Read every module, please."), ("agent", "Nine modules.")]
        assert report.messages == 4 and "agent-broken.jsonl is not a transcript" in report.warnings[0]


def test_a_sidechain_in_the_main_file_is_a_subagent(store, tmp_path):
    log = delegating()
    call = log[-1]["uuid"]
    log.user("Read every module.", parent=None, isSidechain=True)
    log.part("s1", text("Nine."), isSidechain=True)
    log.result("t1", "Nine.", parent=call)
    _, ledger = imported(store, tmp_path / "s.jsonl", log)
    [(info, child)] = children(ledger)
    assert [origin for origin, _ in said(ledger)] == ["human", "agent", "tool"]
    assert (info.relation, info.parent_step, len(said(child))) == ("subagent", ledger.entry(2).step, 2)


def test_very_many_branches_do_not_each_copy_the_history(store, tmp_path, monkeypatch):
    monkeypatch.setattr("lcm_tui.transcripts.writing._STEPS_FOR_BRANCHES", 0)
    log = ClaudeLog()
    tip = [log.user(f"Step {number}.") for number in range(30)][-1]
    for number in range(30):
        log.user(f"Attempt {number}.", parent=tip)
    _, ledger = imported(store, tmp_path / "s.jsonl", log)
    branches = children(ledger)
    assert [said(branch)[-1][1] for _, branch in branches] == [f"Attempt {number}." for number in range(29)]
    assert {info.parent_step for info, _ in branches} == {ledger.entry(30).step}
    assert (branches[0][0].messages, branches[-1][0].messages) == (31, 1)
    assert verify(store) == []


def test_a_subagent_opens_from_its_reply_when_other_results_were_written_first(store, tmp_path):
    log, agent = ClaudeLog(), ClaudeLog()
    log.user("Survey the shop.")
    log.part("m1", use("t1", path="cart.py"))
    log.result("t1", "def total(): ...")
    log.part("m1", use("t2", prompt="Read every module."))
    log.result("t2", "Nine modules.", toolUseResult={"agentId": "a1"})
    agent.user("Read every module.", isSidechain=True)
    (folder := tmp_path / "s" / "subagents").mkdir(parents=True)
    (folder / "agent-a1.jsonl").write_bytes(lines(agent))
    _, ledger = imported(store, tmp_path / "s.jsonl", log)
    [(info, _)] = children(ledger)
    assert (ledger.entry(2).calls, info.parent_step) == (2, ledger.entry(2).step)


def test_a_workflow_s_subagents_are_found(store, tmp_path):
    agent = ClaudeLog()
    agent.user("Check the links.", isSidechain=True)
    (folder := tmp_path / "s" / "subagents" / "workflows" / "wf_1").mkdir(parents=True)
    (folder / "agent-a1.jsonl").write_bytes(lines(agent))
    [(info, child)] = children(imported(store, tmp_path / "s.jsonl", delegating())[1])
    assert (info.relation, info.title, typed(child)) == ("subagent", "Check the links.", [])


def test_words_typed_around_tool_calls_are_the_person_s(store, tmp_path):
    log = ClaudeLog()
    log.user("<ide_opened_file>a.py</ide_opened_file>\nRound to cents.")
    for id in "abc":
        log.part("m1", use(id))
    refusal = (
        "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\nNot that."
    )
    log.user([{"type": "tool_result", "tool_use_id": "a", "is_error": True, "content": refusal}])
    log.user([{"type": "tool_result", "tool_use_id": "b", "content": "ok"}, text("And hurry.")])
    questions = [{"options": [{"label": "Red"}, {"label": "Blue"}]}]
    details = {"questions": questions, "answers": {"Which?": "Red", "And?": "Blue, never green"}}
    log.result("c", "Answered.", toolUseResult=details)
    log.user("Another agent's message.", origin={"kind": "peer"})
    note = {"type": "hook_additional_context", "content": ['<lcm_note by="lcm-tui">[#1] Round.</lcm_note>']}
    log.add("attachment", attachment=note)
    _, ledger = imported(store, tmp_path / "s.jsonl", log)
    assert typed(ledger) == ["Round to cents.", "Not that.", "And hurry.", "never green"]
    assert (catalog.info(ledger).title, len(ledger.calls()), children(ledger)) == ("Round to cents.", 1, [])


@pytest.mark.parametrize(
    ("operations", "expected"),
    [
        (["remove"], ["Also this."]),
        (["remove", "attachment"], ["Also this."]),
        (["attachment", "remove"], ["Also this."]),
        (["dequeue", "row"], ["Also this."]),
        (["popAll"], []),
        ([], []),
    ],
)
def test_a_queued_prompt_counts_once_if_it_was_sent(store, tmp_path, operations, expected):
    log = delegating()
    log.append({"type": "queue-operation", "operation": "enqueue", "content": "Also this."})
    log.result("t1", "Nine.")
    for operation in operations:
        if operation == "attachment":
            log.add("attachment", attachment={"type": "queued_command", "prompt": "Also this."})
        elif operation == "row":
            log.user("Also this.")
        else:
            log.append({"type": "queue-operation", "operation": operation})
    log.part("m2", text("Done."))
    _, ledger = imported(store, tmp_path / "s.jsonl", log)
    assert typed(ledger)[1:] == expected
    assert [text for _, text in said(ledger)[2:]] == ["Nine.", *expected, "Done."]


def test_a_queued_prompt_is_placed_by_its_time_when_rows_are_written_late(store, tmp_path):
    log = ClaudeLog()
    log.user("Start.")
    log.append({"type": "queue-operation", "operation": "enqueue", "content": "Also this."})
    log.append({"type": "queue-operation", "operation": "remove", "timestamp": "2026-03-01T10:00:04Z"})
    log.part("m1", use("t1"))
    log.result("t1", "Nine.")
    log.part("m2", text("Done."))
    assert [text for _, text in said(imported(store, tmp_path / "s.jsonl", log)[1])[2:4]] == ["Nine.", "Also this."]


def test_each_queued_prompt_goes_before_the_first_reply_that_saw_it(store, tmp_path):
    log = ClaudeLog()
    log.user("Start.")
    log += [{"type": "queue-operation", "operation": "enqueue", "content": said} for said in ("One.", "Two.")]
    for time in ("09:00:00", "11:00:00"):
        log.append({"type": "queue-operation", "operation": "remove", "timestamp": f"2026-03-01T{time}Z"})
    log.part("m1", use("t1"))
    log.result("t1", "Nine.")
    log.part("m2", text("Done."))
    log[-1]["timestamp"] = "2026-03-01T12:00:00Z"
    texts = [text for _, text in said(imported(store, tmp_path / "s.jsonl", log)[1])]
    assert (texts[:2], texts[3:]) == (["Start.", "One."], ["Nine.", "Two.", "Done."])


def compacted(log, summary, kept, **fields):
    """`kept` are uuids. The anchor is the summary, unless `anchor` says that it is the boundary."""
    anchor = f"u{len(log) + (not fields.pop('anchor', False))}"
    details = {"preservedMessages": {"anchorUuid": anchor, "uuids": kept}}
    log.add("system", None, subtype="compact_boundary", compactMetadata=details, **fields)
    return log.user(summary, isCompactSummary=True)


def two_turns():
    log = ClaudeLog()
    return log, [log.user("A."), log.part("m1", text("a.")), log.user("B."), log.part("m2", text("b."))]


@pytest.mark.parametrize(
    ("kept", "expected"), [([2, 3], ["B.", "b."]), ([0, 3], ["A.", "b."]), ([0, 1], ["A.", "a."]), ([], [])]
)
def test_a_compaction_keeps_just_its_preserved_messages(store, tmp_path, kept, expected):
    log, rows = two_turns()
    compacted(log, "Summary.", [rows[index] for index in kept], logicalParentUuid=rows[-1])
    log.user("C.")
    _, ledger = imported(store, tmp_path / "s.jsonl", log)
    assert [text for _, text in prompt(ledger)] == ["Summary.", *expected, "C."]
    assert not children(ledger) and verify(store) == []


def test_summarizing_from_a_message_keeps_what_came_before(store, tmp_path):
    log, rows = two_turns()
    compacted(log, "Summary.", rows[:2], anchor=True, logicalParentUuid=rows[1])
    _, ledger = imported(store, tmp_path / "s.jsonl", log)
    assert prompt(ledger) == [("user", "A."), ("assistant", "a."), ("user", "Summary.")]
    assert [(summary.first, summary.last) for summary in view_at(ledger).summaries] == [(3, 4)]
    assert not children(ledger)


@pytest.mark.parametrize("keeps", [True, False])
def test_a_second_compaction_after_repeated_rows_continues_the_one_history(store, tmp_path, keeps):
    log, rows = two_turns()
    compacted(log, "One.", rows[3:])
    log.user("C.")
    last = log.part("m3", text("c."))
    log += log[:3]
    hook = log.add("system", subtype="stop_hook_summary")
    compacted(log, "Two.", [last, hook] * keeps, logicalParentUuid=hook)
    _, ledger = imported(store, tmp_path / "s.jsonl", log)
    view = view_at(ledger)
    assert [summary.text for summary in view.dag.walk(view.summaries)] == ["Two.", "One."]
    assert (len(said(ledger)), prompt(ledger)[1:], children(ledger)) == (6, [("assistant", "c.")] * keeps, [])


def test_context_between_a_boundary_and_its_summary_stays_in_the_prompt(store, tmp_path):
    log, _ = two_turns()
    log.add("system", None, subtype="compact_boundary")
    log.add("attachment", attachment={"type": "instructions", "files": [{"content": "A rule."}]})
    log.user("Summary.", isCompactSummary=True)
    assert prompt(imported(store, tmp_path / "s.jsonl", log)[1]) == [("user", "Summary."), ("user", "A rule.")]


def test_the_prompt_s_size_is_that_of_one_pass(store, tmp_path):
    log, _ = two_turns()
    passes = [("message", 900, {}), ("advisor_message", 950, {"model": "wise"}), ("message", 1000, {})]
    iterations = [{"type": kind, "input_tokens": count, **more} for kind, count, more in passes]
    log[-1]["message"]["usage"] = {"input_tokens": 1900, "iterations": iterations}
    _, ledger = imported(store, tmp_path / "s.jsonl", log)
    call = ledger.calls()[-1]
    assert call.usage.prompt == 1000
    assert ledger.event(call.step).data["also"] == [["claude-opus-4-5", [900, 0, 0, 0]], ["wise", [950, 0, 0, 0]]]


def test_an_error_of_the_api_and_an_unknown_attachment_are_not_passed_off_as_prompt(store, tmp_path):
    log, _ = two_turns()
    log.part("e", text("API Error: 529"), model="<synthetic>", isApiErrorMessage=True)
    log.add("attachment", attachment={"type": "horoscope", "sign": "Leo"})
    report, ledger = imported(store, tmp_path / "s.jsonl", log)
    assert (said(ledger)[-1][1], prompt(ledger)[-1][1]) == ("API Error: 529", "b.")
    assert report.warnings == ["Kept 1 unknown record in the original only: horoscope (1)."]
