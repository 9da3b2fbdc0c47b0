"""What is read of the sessions of OpenCode, Gemini CLI and Copilot CLI."""

import copy

import pytest

from lcm_tui.engine.prompt.assembly import build_request
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.engine.verify import verify
from lcm_tui.store import catalog
from tests.support import more_agents as samples
from tests.support.more_agents import gemini_reply, gemini_response, gemini_user
from tests.support.sessions import SHARED, needs_shared
from tests.support.transcripts import encoded, imported, lines, said

TAKEN = "Got it. Thanks for the additional context!"


def typed(ledger):
    return [text for _, text in ledger.typed()]


def summaries(ledger):
    return [(summary.first, summary.last, summary.text) for summary in view_at(ledger).summaries]


def prompts(ledger):
    return [call.usage.prompt for call in ledger.calls()]


def turns(ledger):
    messages = build_request(view_at(ledger))["messages"]
    return [(message["role"], message["content"][-1].get("text")) for message in messages]


def subagents(ledger):
    """What each said, and the position of the message that started it."""
    return [
        ([text for _, text in said(catalog.find(ledger.store, info.id))], ledger.event(info.parent_step).position)
        for info in catalog.children(ledger)
        if info.relation == "subagent"
    ]


def test_opencode(store, tmp_path):
    report, ledger = imported(store, tmp_path / "export.json", encoded(samples.opencode()))
    info = catalog.info(ledger)
    assert (report.format, report.warnings, info.title, info.folder) == (
        "opencode",
        [],
        "Slow invoices",
        "/srv/billing",
    )
    assert typed(ledger) == ["Speed up the café's invoices.", "Never run make.", "Add an index."]
    assert [origin for origin, _ in said(ledger)] == (
        ["human", "agent", "tool", "tool", "agent", "tool", "human", "agent", "injected", "agent"]
    )
    assert summaries(ledger) == [(1, 6, "The slow query is in db.py.")]
    assert turns(ledger)[:2] == [("user", "What did we do so far?"), ("assistant", "The slow query is in db.py.")]
    assert prompts(ledger) == [1000, 1000, 2000, 900]
    assert (ledger.calls()[0].usage.output, ledger.calls()[0].usage.own_cost) == (25, 0.25)
    [compaction], [pruning] = ledger.find_events("compaction"), ledger.find_events("microcompaction")
    assert compaction.data["spent"][0][0] == 700
    assert (pruning.position, list(ledger.layout(pruning).stand_ins)) == (6, [3])


@pytest.mark.parametrize(("total", "output"), [(1025, 25), (1020, 20)])
def test_opencode_s_reasoning_is_counted_once(store, tmp_path, total, output):
    export = samples.opencode()
    export["messages"][1]["info"]["tokens"]["total"] = total
    assert imported(store, tmp_path / "export.json", encoded(export))[1].calls()[0].usage.output == output


def test_an_opencode_session_that_died_in_a_call_shows_that_call(store, tmp_path):
    export = samples.opencode()
    del export["messages"][3:], export["messages"][2]["info"]["time"]["completed"]
    export["messages"][2]["parts"][1]["state"]["status"] = "running"
    _, ledger = imported(store, tmp_path / "export.json", encoded(export))
    assert said(ledger)[-1] == ("agent", "task\nprompt: Find the query.")


@pytest.mark.parametrize("rewrites_all", [False, True])
def test_gemini(store, tmp_path, rewrites_all):
    child = [{"sessionId": "x", "projectHash": "abc", "kind": "subagent"}, gemini_user("q", "Count the tiles.")]
    (tmp_path / "chat-1").mkdir()
    (tmp_path / "chat-1" / "x.jsonl").write_bytes(lines(child))
    report, ledger = imported(store, tmp_path / "session-1.jsonl", samples.gemini(rewrites_all))
    info = catalog.info(ledger)
    assert (report.format, report.warnings, info.title, info.folder) == (
        "gemini-cli",
        [],
        "Cache @tiles.py",
        "/srv/maps",
    )
    assert typed(ledger) == ["Cache @tiles.py", "Now the roads.", "And rivers."]
    assert (report.messages, report.tool_calls, report.tool_results) == (9, 1, 1)
    assert summaries(ledger) == [(1, 5, samples.GEMINI_SUMMARY)]
    assert turns(ledger)[:3] == [("user", samples.GEMINI_SUMMARY), ("assistant", TAKEN), ("user", "Now the roads.")]
    assert [quote.position for quote in view_at(ledger).layout.quotes] == [1]
    assert prompts(ledger) == [1000, 1200, 1300, 800] and ledger.calls()[0].usage.output == 40
    assert subagents(ledger) == [(["Count the tiles."], 3)]
    assert typed(catalog.find(store, catalog.children(ledger)[0].id)) == []


def test_a_gemini_document_reads_as_its_lines_do_while_it_is_revised(store, tmp_path):
    path, whole = tmp_path / "chats" / "session-1.json", samples.gemini_document()
    early = copy.deepcopy(whole) | {"messages": copy.deepcopy(whole["messages"][:2])}
    del early["messages"][1]["toolCalls"], early["messages"][1]["tokens"]
    (tmp_path / ".project_root").write_text("/srv/maps\n")
    first, _ = imported(store, path, encoded(early))
    report, ledger = imported(store, path, encoded(whole))
    assert (report.session, catalog.info(ledger).folder) == (first.session, "/srv/maps")
    _, of_lines = imported(store, tmp_path / "lines.jsonl", samples.gemini()[:10])
    assert "\n".join(text for _, text in said(ledger)) == "\n".join(text for _, text in said(of_lines)[1:])
    assert prompts(ledger) == prompts(of_lines)


@pytest.mark.parametrize("back", [{"$rewindTo": "u2"}, {"$patch": {"removeIds": ["u2", "g3"]}}])
def test_a_gemini_turn_that_was_taken_back_is_a_branch(store, tmp_path, back):
    _, ledger = imported(store, tmp_path / "s", [*samples.gemini()[:10], back, gemini_user("u9", "No, the rails.")])
    [branch] = catalog.children(ledger)
    assert (typed(ledger), branch.relation) == (["Cache @tiles.py", "No, the rails."], "branch")
    assert said(catalog.find(store, branch.id))[-1] == ("agent", "Roads too.")


def test_a_gemini_subagent_writes_its_summaries_over_its_first_messages(store, tmp_path):
    def patch(removed, **texts):
        updates = [{"id": id, "content": [{"text": text}]} for id, text in texts.items()]
        return {"$patch": {"updates": updates, "removeIds": removed}}

    log = [{"sessionId": "x", "projectHash": "abc", "kind": "subagent"}]
    for number in range(3):
        log += [gemini_user(f"u{number}", f"Tile {number}."), gemini_reply(f"g{number}", "Counted.", 900)]
    log.append(patch(["u2", "g2"], u0="Two are done.", g0=TAKEN, u1="Tile 2."))
    _, ledger = imported(store, tmp_path / "x.jsonl", log)
    assert [text for _, text in turns(ledger)] == ["Two are done.", TAKEN, "Tile 2.", "Counted."]
    _, ledger = imported(store, tmp_path / "x.jsonl", [*log, patch(["u1", "g1"], u0="All are done.")])
    assert (summaries(ledger), catalog.children(ledger)) == ([(1, 6, "All are done.")], [])


def test_a_resumed_gemini_chat_goes_on_and_its_masked_results_leave(store, tmp_path):
    masked = {"id": "r1", "content": [gemini_response("k1", "<tool_output_masked>…")]}
    more = [{"$set": {"sessionId": "chat-1"}}, gemini_user("u9", "Back again."), gemini_reply("g9", "Hello.", 1400)]
    _, ledger = imported(store, tmp_path / "s", [*samples.gemini()[:10], *more, {"$patch": {"updates": [masked]}}])
    assert said(ledger)[-2:] == [("human", "Back again."), ("agent", "Hello.")]
    assert (summaries(ledger), list(view_at(ledger).layout.stand_ins)) == ([], [4])


def test_gemini_s_own_words_are_not_the_person_s_and_its_summary_is_the_title(store, tmp_path):
    more = [gemini_user("u9", "System: The shell was closed.", "Go on."), {"$set": {"summary": "Tile cache"}}]
    _, ledger = imported(store, tmp_path / "s", [*samples.gemini()[:10], *more])
    assert (typed(ledger)[-1], catalog.info(ledger).title) == ("Go on.", "Tile cache")


def test_a_gemini_result_that_is_written_again_as_it_was_is_not_masked(store, tmp_path):
    same = {"id": "r1", "content": [gemini_response("k1", "12 tiles")]}
    _, ledger = imported(store, tmp_path / "s", [*samples.gemini()[:10], {"$patch": {"updates": [same]}}])
    assert not view_at(ledger).layout.stand_ins


def test_a_copy_that_a_gemini_compaction_kept_is_no_new_message_when_it_is_written_again(store, tmp_path):
    log = [*samples.gemini(), gemini_user("u2-copy", "Now the roads.")]
    assert typed(imported(store, tmp_path / "s", log)[1]) == ["Cache @tiles.py", "Now the roads.", "And rivers."]


@pytest.mark.parametrize(("tool", "is_typed"), [("ask_user", True), ("bash", False)])
def test_only_copilot_s_question_is_answered_by_the_person(store, tmp_path, tool, is_typed):
    event, answer = samples.copilot_event, {"content": "User responded: Use tabs."}
    asked = event("assistant.message", toolRequests=[{"toolCallId": "q", "name": tool}])
    log = [*samples.copilot()[:2], asked, event("tool.execution_complete", toolCallId="q", result=answer)]
    assert ("Use tabs." in typed(imported(store, tmp_path / "events.jsonl", log)[1])) == is_typed


def test_copilot(store, tmp_path):
    report, ledger = imported(store, tmp_path / "events.jsonl", samples.copilot())
    info, view = catalog.info(ledger), view_at(ledger)
    assert (report.format, report.warnings, info.title, info.folder) == (
        "copilot-cli",
        [],
        "Mend the build.",
        "/srv/ci",
    )
    assert typed(ledger) == ["Mend the build.", "Leave the logs alone."]
    assert (view.layout.settings.system, view.layout.settings.window) == ("You mend builds.", 128_000)
    assert summaries(ledger) == [(1, 4, "macOS is broken.")]
    assert [quote.position for quote in view.layout.quotes] == [1]
    assert prompts(ledger) == [1000, 1500, 700]
    assert [info.title for info in catalog.children(ledger)] == ["Check Linux.", "Check macOS."]
    assert [(texts[-1], position) for texts, position in subagents(ledger)] == [
        ("Linux is fine.", 2),
        ("macOS is broken.", 2),
    ]


@needs_shared
@pytest.mark.parametrize(
    ("name", "messages", "calls", "compactions", "requests"),
    [
        ("opencode-short.json", 7, 3, 0, 1),
        ("opencode-compact.json", 144, 72, 1, 3),
        ("gemini-document.json", 6, 2, 0, 1),
        ("gemini-compact.jsonl", 5, 0, 1, 2),
        ("copilot-compact.jsonl", 4, 0, 1, 2),
        ("copilot-tool.jsonl", 4, 1, 0, 1),
    ],
)
def test_real_files(store, name, messages, calls, compactions, requests):
    report, ledger = imported(store, SHARED / "more-transcripts" / name)
    assert (report.messages, report.tool_calls, report.tool_results) == (messages, calls, calls)
    assert (report.compactions, len(typed(ledger)), report.warnings, verify(store)) == (compactions, requests, [], [])


def test_copilot_s_request_is_what_it_sent_and_the_person_s_words_are_what_they_typed(store, tmp_path):
    _, ledger = imported(store, tmp_path / "events.jsonl", samples.copilot())
    assert said(ledger)[0] == ("human", "<current_datetime>noon</current_datetime>\n\nMend the build.")
    assert typed(ledger)[0] == "Mend the build."


def test_gemini_can_go_back_twice(store, tmp_path):
    log = [{"sessionId": "chat-1", "projectHash": "abc"}]
    for name in "abc":
        log += [gemini_user(f"u{name}", f"Do {name}."), gemini_reply(f"g{name}", "Done.")]
    log += [{"$rewindTo": "uc"}, {"$patch": {"removeIds": ["ub", "gb"]}}, gemini_user("ud", "Do d.")]
    assert typed(imported(store, tmp_path / "session-1.jsonl", log)[1]) == ["Do a.", "Do d."]
