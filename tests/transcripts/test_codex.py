import json
from pathlib import Path

import pytest

from lcm_tui.analysis.report.facts import facts_of_file
from lcm_tui.engine import steering
from lcm_tui.engine.driver import Driver
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.engine.verify import verify
from lcm_tui.store import catalog
from lcm_tui.ui.screens.listing import listings
from tests.support.transcripts import children, followed, imported, lines, prompt, said, typed
from tests.support.validity import assert_valid

IDS = [f"00000000-0000-4000-8000-00000000000{number}" for number in range(4)]
TOOLS = {"type": "additional_tools", "role": "developer", "tools": [{"tools": [{"type": "function", "name": "run"}]}]}
SUMMARY = "Another language model started to solve this.\nIt found two tables."


def record(type, /, **payload):
    return {"type": type, "payload": payload}


def item(**payload):
    return record("response_item", **payload)


def says(role, *texts, **fields):
    return item(type="message", role=role, content=[{"type": "input_text", "text": text} for text in texts], **fields)


def meta(number=0, **fields):
    return record("session_meta", id=IDS[number], base_instructions={"text": "Be brief."}, **fields)


def counted(prompt, total=None):
    info = {"last_token_usage": {"input_tokens": prompt}, "model_context_window": 258_400}
    return record("event_msg", type="token_count", info=info | {"total_token_usage": {"input_tokens": total or prompt}})


def turn(name, tokens=100):
    return [says("user", f"{name.upper()}."), says("assistant", f"{name}."), counted(tokens)]


def texts(ledger):
    return [text for _, text in prompt(ledger)]


def today(compaction):
    """Instructions and tools as items, usage told twice, and a compaction that brings new context."""
    standing = [item(**TOOLS), says("developer", "Be brief."), says("developer", "Sandbox.")]
    kept = [*standing, says("user", "<environment_context>new</environment_context>"), says("user", "A.")]
    writing = [says("assistant", "It found two tables.") | {"metadata": {"compaction_output": True}}]
    paid = [record("token_usage_record", usage={"input_tokens": 150}), counted(150, 250)]
    if compaction == "encrypted":
        writing, paid, summary, last = [], paid[:1], "", item(type="compaction", encrypted_content="x")
    else:
        summary, last = SUMMARY, says("user", SUMMARY)
    if compaction == "unmarked":
        writing, paid = [says("assistant", "It found two tables.")], paid[1:]
    history = [each["payload"] for each in [*kept, last]]
    return [
        *[meta(), *standing, says("user", "<environment_context>old</environment_context>")],
        *[*turn("a")[:2], record("token_usage_record", usage={"input_tokens": 100}), counted(100)],
        *[*writing, *paid, record("compacted", message=summary, replacement_history=history), *turn("b", 90)],
    ]


@pytest.mark.parametrize("compaction", ["plain", "unmarked", "encrypted"])
def test_the_prompt_after_a_compaction_is_codex_s_own(store, tmp_path, compaction):
    report, ledger = imported(store, tmp_path / "r.jsonl", today(compaction))
    settings = view_at(ledger).layout.settings
    assert prompt(ledger) == [
        ("system", "Sandbox."),
        ("user", "<environment_context>new</environment_context>"),
        ("user", "A."),
        ("user", "compaction" if compaction == "encrypted" else SUMMARY),
        ("user", "B."),
        ("assistant", "b."),
    ]
    assert (settings.system, [tool["name"] for tool in settings.tools], settings.limit) == (
        "Be brief.",
        ["run"],
        244_800,
    )
    assert [call.usage.prompt for call in ledger.calls()] == [100, 90]
    assert [spent[0] for spent in ledger.find_events("compaction")[0].data["spent"]] == [150]
    assert (report.warnings, typed(ledger), verify(store)) == ([], ["A.", "B."], [])


def test_a_fork_of_it_is_ours_again(store, tmp_path):
    driver = Driver(steering.fork(imported(store, tmp_path / "r.jsonl", today("encrypted"))[1]))
    driver.prepare()
    assert_valid(driver.begin_call().request)
    assert verify(store) == []


def test_a_call_without_an_output_is_answered_as_codex_does_once_it_has_gone_on(store, tmp_path):
    call = item(type="function_call", call_id="c", name="spawn_agent", arguments="{}")
    _, ledger = imported(store, tmp_path / "r.jsonl", [meta(), call, says("developer", "You are new."), *turn("a")[1:]])
    assert texts(ledger) == ["spawn_agent", "aborted", "You are new.", "a."]
    assert prompt(ledger, ledger.calls()[1].step) == prompt(ledger)[:3]
    assert prompt(ledger, ledger.entry(1).step) == [("assistant", "spawn_agent")]


def test_usage_that_is_told_again_is_not_the_next_call_s(store, tmp_path):
    log = [meta(), *turn("a"), *turn("b")[:2], counted(100), counted(130, 230)]
    assert [call.usage.prompt for call in imported(store, tmp_path / "r.jsonl", log)[1].calls()] == [100, 130]


def test_only_what_the_person_typed_is_theirs(store, tmp_path):
    marked = {"internal_chat_message_metadata_passthrough": {"content_item_kinds": ["plugins.hint", "user.text"]}}
    log = [
        meta(),
        says("user", "<next_year_s_context>x</next_year_s_context>", "# AGENTS.md instructions for /srv"),
        says("user", "Try the calendar.", "<my_rule>Be kind.</my_rule>", **marked),
        says("developer", '<lcm_note by="lcm-tui">[#2] Be kind.</lcm_note>'),
        item(type="agent_message", content=[{"type": "input_text", "text": "One fault."}]),
    ]
    _, ledger = imported(store, tmp_path / "r.jsonl", log)
    assert typed(ledger) == [catalog.info(ledger).title] == ["<my_rule>Be kind.</my_rule>"]
    assert prompt(ledger)[-1] == ("user", "One fault.")


@pytest.mark.parametrize("follow", [False, True])
@pytest.mark.parametrize(
    ("rollbacks", "after", "expected"),
    [([1], "c", "A a C c"), ([1], "", "A a"), ([1, 1], "c", "C c"), ([9], "", ""), ([0], "", "A a Update B b")],
)
def test_turns_that_were_rolled_back_leave_the_prompt_and_stay_stored(
    store, tmp_path, follow, rollbacks, after, expected
):
    log = [meta(), says("developer", "Sandbox."), *turn("a"), says("developer", "Update."), *turn("b", 120)]
    log += [record("event_msg", type="thread_rolled_back", num_turns=count) for count in rollbacks]
    log += turn(after, 140) if after else []
    path = tmp_path / "r.jsonl"
    ledger = followed(store, path, log) if follow else imported(store, path, log)[1]
    assert texts(ledger) == [f"{word}." for word in ["Sandbox", *expected.split()]]
    assert any(("agent", "b.") in said(catalog.find(store, info.id)) for info in catalog.sessions(store))
    assert verify(store) == []


def rollout(folder, number, records, first=0):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"rollout-2026-{IDS[number]}.jsonl"
    path.write_bytes(lines(each | {"ordinal": ordinal} for ordinal, each in enumerate(records, first)))
    return path


def base(number, end):
    return {"history_base": {"thread_id": IDS[number], "end_ordinal_exclusive": end}}


def test_a_fork_of_a_fork_begins_with_the_history_that_it_names(store, tmp_path):
    rollout(tmp_path / "archived_sessions", 0, [meta(), *turn("a"), *turn("left", 110)])
    rollout(tmp_path / "sessions/2026/01/31", 1, [meta(1, **base(0, 4)), *turn("b", 120), *turn("too", 130)], 4)
    path = rollout(tmp_path / "sessions/2026/02/01", 2, [meta(2, **base(1, 8)), *turn("c", 140)], 8)
    report, ledger = imported(store, path)
    assert (texts(ledger), report.warnings) == (["A.", "a.", "B.", "b.", "C.", "c."], [])
    assert [call.usage.copied for call in ledger.calls()] == [1, 1, 0]
    path.write_bytes(path.read_bytes() + lines(turn("d", 150)))
    assert imported(store, path)[0].session == ledger.id and texts(ledger)[5:] == ["c.", "D.", "d."]
    assert len(catalog.sessions(store)) == 1


@pytest.mark.parametrize(("named", "warnings"), [(3, 1), (1, 0)], ids=["missing", "a circle"])
def test_a_history_that_cannot_be_had_leaves_the_rest(store, tmp_path, named, warnings):
    rollout(tmp_path, 1, [meta(1, **base(0, 9))])
    report, ledger = imported(store, rollout(tmp_path, 0, [meta(0, **base(named, 9)), *turn("a")]))
    assert (texts(ledger), len(report.warnings)) == (["A.", "a."], warnings)


@pytest.mark.parametrize("nested", [False, True])
def test_subagents_and_theirs_are_found_by_their_activity(store, tmp_path, nested):
    def spawning(number):
        activity = {"agent_thread_id": IDS[number], "agent_path": f"/root/helper{number}", "kind": "started"}
        event = {"type": "sub_agent_activity", "event_id": "s", **activity}
        event = (
            {"type": "item_completed", "item": {"type": "SubAgentActivity", "id": "s", **activity}} if nested else event
        )
        call = item(type="function_call", call_id="s", name="spawn_agent", arguments=json.dumps({"task_name": "x"}))
        return [call, record("event_msg", **event), item(type="function_call_output", call_id="s", output="{}")]

    task = item(type="agent_message", content=[{"type": "input_text", "text": "Lint it."}])
    for number, spawned in [(1, 2), (2, 0)]:
        rollout(tmp_path, number, [meta(number, source={"subagent": {}}), task, *spawning(spawned)])
    _, ledger = imported(store, rollout(tmp_path, 0, [meta(), says("user", "Split it."), *spawning(1)]))
    [(info, child)] = children(ledger)
    [(inner, grandchild)] = children(child)
    assert (info.title, info.parent_step, inner.title) == ("helper1", ledger.entry(2).step, "helper2")
    assert said(child)[0] == ("injected", "Lint it.") and not children(grandchild)


def test_subagents_belong_to_their_session_before_it_is_imported(store):
    def put(day, id, parent, *records):
        source = {"subagent": {"thread_spawn": {"parent_thread_id": parent}}} if parent else "cli"
        path = Path.home() / f".codex/sessions/2026/{day}/rollout-2026-{id}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(lines([record("session_meta", id=id, source=source), *turn("a"), *records]))
        return path

    def started(id):
        return record("event_msg", type="sub_agent_activity", kind="started", event_id="x", agent_thread_id=id)

    child, inner = (f"01a2ae3f-10ab-7382-b76f-00000000000{number}" for number in (1, 2))  # Of 25 December.
    parent = put("11/30", IDS[0], None, started(child))
    below = {str(put("12/25", child, IDS[0], started(inner))), str(put("12/25", inner, child))}
    orphan = put("12/25", IDS[1], IDS[2])
    rows = {row.source: row.found for row in listings(store, {})}
    assert set(rows) == {str(parent), str(orphan)}
    assert {each.location for each in rows[str(parent)].subagents} == set(facts_of_file(parent).parts) == below
    [(_, stored)] = children(imported(store, parent)[1])
    assert len(children(stored)) == 1


def test_usage_that_is_told_twice_is_not_charged_to_the_compaction_that_follows(store, tmp_path):
    twice = [record("token_usage_record", usage={"input_tokens": 100}), counted(100)]
    log = [meta(), *turn("a")[:2], *twice, record("compacted", message=SUMMARY)]
    _, ledger = imported(store, tmp_path / "r.jsonl", log)
    assert [call.usage.prompt for call in ledger.calls()] == [100]
    assert not ledger.find_events("compaction")[0].data.get("spent")


@pytest.mark.parametrize(("own_turn", "second"), [("two", "02"), ("01a2ae3f-10ac-7000", "00")], ids=["time", "id"])
def test_a_fork_s_own_calls_are_told_from_those_that_it_copied(store, tmp_path, own_turn, second):
    fork = record("session_meta", id="01a2ae3f-10ab-7382", forked_from_id=IDS[0])
    copied = [fork, record("turn_context", turn_id="01a2ae3f-10aa-7000"), *turn("a")]
    own = [record("turn_context", turn_id=own_turn), *turn("b", 120)]
    log = [each | {"timestamp": "2026-03-01T10:00:00Z"} for each in copied]
    log += [each | {"timestamp": f"2026-03-01T10:00:{second}Z"} for each in own]
    assert [call.usage.copied for call in imported(store, tmp_path / "r.jsonl", log)[1].calls()] == [1, 0]


def test_a_subagent_without_a_name_is_titled_by_its_task(store, tmp_path):
    _, ledger = imported(store, tmp_path / "r.jsonl", [meta(source={"subagent": {}}), *turn("a"), *turn("b", 120)])
    assert (catalog.info(ledger).title, typed(ledger)) == ("A.", [])


def test_cached_tokens_are_part_of_the_prompt(store, tmp_path):
    paid = record("token_usage_record", usage={"input_tokens": 100, "cached_input_tokens": 80, "output_tokens": 7})
    _, ledger = imported(store, tmp_path / "r.jsonl", [meta(), *turn("a")[:2], paid])
    assert [call.usage.counts for call in ledger.calls()] == [(100, 7, 80, 0)]
