import json
import tomllib

import pytest

from lcm_tui.analysis.findings.review import review
from lcm_tui.clients import client_named
from lcm_tui.clients.billing import REMEDIES, things_used
from lcm_tui.core.messages import Usage
from tests.support.costs import BEGINNING, INPUT, OUTPUT, PREAMBLE, READ, WRITE, Work, source, troubled
from tests.support.sessions import human, reply, session_with
from tests.support.transcripts import use

DAY = 86_400
WORDS = "Use this when the person asks about it. "


def listed(name, skills=("deploy", "charts"), repeats=100, **options):
    work = Work(name, **options)
    work.user("Go.")
    listing = "\n".join(f"- {skill}: {WORDS * repeats}" for skill in skills)
    work.add("attachment", attachment={"type": "skill_listing", "content": listing})
    work.size += len(listing) // 4
    work.chat(2)
    return work


def saved(folder, works):
    for work in works:
        work.save(folder / "logs" / f"{work.name}.jsonl")
    return folder / "logs"


def by_name(report):
    return {item["name"]: item for item in report["bill"]}


def test_the_items_add_up_to_the_inputs_cost(cli, tmp_path):
    report = cli.json("report", troubled().save(tmp_path / "log.jsonl"))
    [model], bill = report["models"], by_name(report)
    assert sum(item["cost"] for item in bill.values()) == pytest.approx(report["cost"] - model["output"] * OUTPUT)
    assert [item["tokens"] for item in bill.values() if item["kind"] == "unknown"] == [
        pytest.approx(PREAMBLE, rel=0.01)
    ]
    assert (bill["Read"]["uses"], bill["Bash"]["uses"], bill["summaries"]["calls"]) == (2, 1, 5)
    assert bill["Bash"]["calls"] == 15  # From its result to the compaction.


def test_an_item_costs_one_write_and_then_a_read_for_every_call(cli, tmp_path):
    skill = by_name(cli.json("report", saved(tmp_path, [listed("a")])))["deploy"]
    assert (skill["kind"], skill["calls"], skill["uses"], skill["remedy"]) == ("skill", 2, 0, None)
    assert skill["tokens"] == pytest.approx(len(WORDS) * 100 / 4, rel=0.02)
    assert skill["cost"] == pytest.approx(skill["tokens"] * (WRITE + READ), rel=0.01)


def test_a_whole_prompt_is_shared_out_among_tools_and_servers(store):
    names = ["deploy", "mcp__tickets__find", "mcp__tickets__file"]
    tools = [{"name": name, "description": WORDS * 100} for name in names]
    tools.append({"name": "later", "description": WORDS * 100, "defer_loading": True})
    session = session_with(store, [human("Go.")], "recorded", system=WORDS * 100, tools=tools)
    session.record("call", model="claude-sonnet-4-5")
    session.append(reply("Done."), Usage(5000, 5))
    bill = {item.source: item for item in review(session.ledger).bill}
    sizes = {("system", "system prompt"): 1250, ("tool", "deploy"): 1250, ("mcp_server", "tickets"): 2500}
    assert {key: item.tokens for key, item in bill.items() if item.tokens > 20} == pytest.approx(sizes, rel=0.02)
    assert sum(item.cost for item in bill.values()) == pytest.approx(5000 * INPUT)


def test_only_what_enough_sessions_never_used_gets_a_remedy(cli, tmp_path):
    works = [listed(name) for name in "abc"]
    older = Work("older")  # Its log has no list of skills.
    older.user("Go.")
    older.tool("Skill", "Loaded.", skill="charts")
    folder = saved(tmp_path, [*works, older])
    bill = by_name(cli.json("report", folder))
    setting = '{"skillOverrides": {"deploy": "user-invocable-only"}}'
    assert bill["deploy"]["remedy"] == f"In .claude/settings.local.json: {setting}"
    assert (bill["charts"]["uses"], bill["charts"]["remedy"]) == (1, None)
    assert setting in cli.text("report", folder)
    assert "deploy" not in cli.text("report", folder, "--markdown", "-")
    assert "deploy" not in cli.text("report", folder, "--no-text", "--json")


@pytest.mark.parametrize(
    ("call", "typed", "used"),
    [
        (use("c", "mcp__tickets__find"), "", ("mcp_server", "tickets")),
        (use("c", "exec", input="await tools.mcp__tickets__find({})"), "", ("mcp_server", "tickets")),
        (use("c", "exec_command", cmd="cat ~/.agents/skills/deploy/SKILL.md"), "", ("skill", "deploy")),
        (use("c", "Bash"), "/deploy staging", ("skill", "deploy")),
        (use("c", "Bash"), "Use $deploy.", ("skill", "deploy")),
    ],
)
def test_a_use_is_seen_however_the_client_makes_it(call, typed, used):
    assert used in [each[1:] for each in things_used([(1, call)], [(2, typed)])]


def test_a_name_stays_text_in_a_setting():
    name = 'a"}\n[b'
    claude, codex = (client_named(client).part(REMEDIES).turn_off("skill", name) for client in ("claude-code", "codex"))
    assert list(json.loads(claude)["skillOverrides"]) == [name]
    assert tomllib.loads(codex)["skills"]["config"] == [{"name": name, "enabled": False}]


def test_no_table_is_offered_for_a_server_whose_name_codex_may_have_changed():
    turn_off = client_named("codex").part(REMEDIES).turn_off
    assert tomllib.loads(turn_off("mcp_server", "tickets")) == {"mcp_servers": {"tickets": {"enabled": False}}}
    assert tomllib.loads(turn_off("mcp_server", "my_tickets")) == {"enabled": False}


def test_opencode_is_denied_one_tool_or_skill_and_never_a_pattern():
    turn_off = client_named("opencode").part(REMEDIES).turn_off
    assert json.loads(turn_off("tool", "webfetch")) == {"permission": {"webfetch": "deny"}}
    assert json.loads(turn_off("skill", "deploy")) == {"permission": {"skill": {"deploy": "deny"}}}
    assert turn_off("tool", "edit") is turn_off("skill", "de*") is None


def test_it_says_what_grew_and_when(cli, tmp_path):
    days = [("deploy",)] * 3 + [("deploy", "charts")] * 3
    works = [listed(f"s{day}", skills, 300, time=BEGINNING + day * DAY) for day, skills in enumerate(days)]
    [grown] = cli.json("report", folder := saved(tmp_path, works))["growth"]
    assert (grown["name"], grown["since"][:10]) == ("charts", "2026-03-05")
    assert grown["tokens"] == pytest.approx(3000, rel=0.02)
    assert "Since 5 Mar every call in shop carries 3,0" in cli.text("report", folder)


def test_what_a_newer_client_only_began_to_log_has_not_grown(cli, tmp_path):
    works = [listed(f"s{day}", ("deploy",), 300, time=BEGINNING + day * DAY) for day in range(3, 6)]
    for day in range(3):
        works.append(work := Work(f"old{day}", time=BEGINNING + day * DAY))
        work.size += 3000
        work.chat(2)
    assert cli.json("report", saved(tmp_path, works))["growth"] == []


def with_breaks(pause, result_lines=0, miss=True, **options):
    work = Work(**options)
    work.chat(12)
    work.tool("Bash", source("log", result_lines), command="make")
    work.chat(1)
    for _ in range(3):
        work.time += pause
        work.turn(miss=miss)
    return work


def test_the_one_hour_cache_saves_what_the_same_work_costs_with_it(cli, tmp_path):
    report = cli.json("report", with_breaks(600).save(tmp_path / "short.jsonl"))
    work = with_breaks(600, miss=False, for_an_hour=True)
    cheaper = cli.json("report", work.save(tmp_path / "long.jsonl"))["cost"]
    assert report["savings"]["one_hour_cache"] == pytest.approx(report["cost"] - cheaper)
    assert '`{"promptCacheTtl": "1h"}`' in report["findings"][0]["remedy"]


@pytest.mark.parametrize(("lines", "advice"), [(0, "Nothing to change"), (9000, "Ask for a hand-off note")])
def test_after_long_breaks_only_a_large_prompt_is_worth_restarting(cli, tmp_path, lines, advice):
    report = cli.json("report", with_breaks(7200, lines).save(tmp_path / "log.jsonl"))
    assert report["savings"]["one_hour_cache"] < 0
    assert {each["remedy"].startswith(advice) for each in report["findings"] if each["cause"] == "idle"} == {True}
