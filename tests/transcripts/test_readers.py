import json

import pytest

from lcm_tui.core.summaries import OPAQUE
from lcm_tui.engine import steering
from lcm_tui.engine.prompt.assembly import build_request
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.engine.verify import verify
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from lcm_tui.transcripts import native
from lcm_tui.transcripts.importer import original_chunks
from tests.support import transcripts as samples
from tests.support.transcripts import SAMPLES, encoded, imported, said
from tests.support.validity import assert_valid


@pytest.mark.parametrize("format", SAMPLES)
def test_each_format_is_detected_kept_and_can_go_live(store, tmp_path, format):
    data = encoded(SAMPLES[format]())
    report, ledger = imported(store, tmp_path / "no extension", data)
    assert (report.format, report.warnings) == (format.replace("-document", "-cli"), [])
    assert b"".join(original_chunks(ledger)) == data
    assert_valid(build_request(steering.fork(ledger).view(), for_call=True))
    assert verify(store) == []


def test_codex(store, tmp_path):
    _, ledger = imported(store, tmp_path / "r.jsonl", samples.codex())
    assert said(ledger) == [
        ("injected", "Sandbox rules."),
        ("injected", "<environment_context>zsh</environment_context>"),
        ("human", "List the routes."),
        ("agent", "shell\ncmd: rg route\napply_patch\ninput: *** Begin Patch"),
        ("tool", "GET /cart"),
        ("tool", "Done"),
        ("agent", "One route."),
    ]
    assert [call.usage.prompt for call in ledger.calls()] == [5000, 4800]
    view = view_at(ledger)
    assert (view.layout.settings.system, view.layout.settings.window) == ("Be brief.", 120_000)
    assert [(summary.method, summary.last) for summary in view.summaries] == [(OPAQUE, 6)]
    assert [(quote.kind, quote.position) for quote in view.layout.quotes] == [("kept", 3)]


def test_codex_without_envelopes(store, tmp_path):
    items = [record["payload"] for record in samples.codex() if record["type"] == "response_item"]
    report, ledger = imported(store, tmp_path / "r.jsonl", [{"id": "c", "instructions": None}, *items])
    assert (report.format, report.warnings) == ("codex", [])
    assert said(ledger) == said(imported(store, tmp_path / "new.jsonl", samples.codex())[1])


@pytest.mark.parametrize("version", [1, 3])
def test_pi_keeps_the_entries_before_its_compaction_record(store, tmp_path, version):
    _, ledger = imported(store, tmp_path / "p.jsonl", samples.pi(version))
    assert [origin for origin, _ in said(ledger)] == ["human", "agent", "tool", "human", "injected", "agent"]
    assert [(item.first, item.last) for item in view_at(ledger).context] == [(1, 3), (4, 4), (5, 5), (6, 6)]
    assert [call.usage.prompt for call in ledger.calls()] == [2000, 1800]


def test_the_live_path_of_pi_ends_at_its_last_entry(store, tmp_path):
    back = {"type": "branch_summary", "id": "b", "parentId": "e3", "summary": "Renaming failed."}
    _, ledger = imported(store, tmp_path / "p.jsonl", [*samples.pi(), back])
    [(origin, text)] = said(ledger)[3:]
    assert origin == "injected" and text.endswith("<summary>\nRenaming failed.</summary>")
    assert [(child.relation, child.messages) for child in catalog.children(ledger)] == [("branch", 6)]


def test_openai_chat(store, tmp_path):
    report, ledger = imported(store, tmp_path / "run.traj", encoded(samples.openai_chat()))
    request = build_request(view_at(ledger))
    assert (report.tool_calls, report.tool_results) == (2, 2)
    assert request["system"][0]["text"] == "You book flights."
    assert request["tools"] == [{"name": "find", "description": "", "input_schema": {"type": "object"}}]
    assert request["messages"][0]["content"][1]["source"]["media_type"] == "image/png"
    assert [turn["content"][0]["input"] for turn in request["messages"][1:4:2]] == [
        {"to": "OSL"},
        {"input": '{"to": "OS'},
    ]
    assert request["messages"][4]["content"][0]["content"] == "SK 123"
    assert (ledger.calls()[-1].model, ledger.calls()[-1].usage.prompt) == ("r1", 700)


def test_anthropic_messages_stay_verbatim_with_or_without_a_body(store, tmp_path):
    body = samples.anthropic_messages()
    _, whole = imported(store, tmp_path / "body.json", encoded(body | {"title": "Rows"}))
    _, bare = imported(store, tmp_path / "bare.json", json.dumps(body["messages"]).encode())
    assert said(whole) == said(bare)
    assert whole.message(whole.entry(3)).content == body["messages"][2]["content"]
    assert (view_at(whole).layout.settings.system, catalog.info(whole).title) == ("You query.", "Rows")


def test_atif(store, tmp_path):
    report, ledger = imported(store, tmp_path / "t.json", encoded(samples.atif()))
    assert said(ledger) == [
        ("human", "Build it."),
        ("agent", "sh\ncmd: make"),
        ("tool", "ok"),
        ("agent", '{"run": "ls"}'),
        ("tool", "a.out"),
        ("injected", "Hand-over."),
    ]
    assert report.compactions == 1 and view_at(ledger).summaries[0].last == 5


def test_atif_reads_subagents_only_from_its_own_folder(store, tmp_path):
    run = samples.atif()
    references = [{"trajectory_path": name} for name in ("sub.json", "../outside.json", "missing.json")]
    run["steps"][2]["observation"]["results"].append({"subagent_trajectory_ref": references})
    (tmp_path / "run").mkdir()
    for path in (tmp_path / "run" / "sub.json", tmp_path / "outside.json"):
        path.write_bytes(encoded(samples.atif()))
    _, ledger = imported(store, tmp_path / "run" / "t.json", encoded(run))
    assert [child.relation for child in catalog.children(ledger)] == ["subagent"]


@pytest.mark.parametrize("as_array", [False, True])
def test_our_own_export_is_restored(store, tmp_path, as_array):
    _, ledger = imported(store, tmp_path / "s.jsonl", samples.claude_code())
    export = "".join(native.export_lines(ledger)).encode()
    if as_array:
        export = json.dumps([json.loads(line) for line in export.splitlines()], indent=1).encode()
    report, restored = imported(Store(tmp_path / "other.db"), tmp_path / "export", export)
    assert (report.format, report.compactions) == ("lcm-tui", 1)
    assert said(restored) == said(ledger)


def test_a_codex_subagent_is_found_in_the_next_day_s_folder(store, tmp_path):
    id = "00000000-0000-7000-8000-000000000001"
    spawn = [
        {"type": "function_call", "call_id": "s", "name": "spawn_agent", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "s", "output": json.dumps({"agent_id": id, "nickname": "Scout"})},
    ]
    child = samples.codex()
    child[0]["payload"] |= {"id": id, "source": {"subagent": {}}}
    (tmp_path / "02").mkdir()
    (tmp_path / "02" / f"rollout-1-{id}.jsonl").write_bytes(encoded(child))
    parent = [*samples.codex(), *({"type": "response_item", "payload": item} for item in spawn)]
    _, ledger = imported(store, tmp_path / "01" / "rollout-0.jsonl", parent)
    [info] = catalog.children(ledger)
    assert (info.relation, info.title, info.parent_step) == ("subagent", "Scout", ledger.entry(8).step)
    assert "human" not in dict(said(catalog.find(store, info.id)))
