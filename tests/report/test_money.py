import json
from copy import deepcopy

import pytest

from lcm_tui.analysis.costs import Tariff, spending
from lcm_tui.analysis.findings.review import review
from lcm_tui.analysis.tool_calls import tool_group
from lcm_tui.cli.config import config_path
from lcm_tui.core.messages import Usage
from lcm_tui.dialects import anthropic
from lcm_tui.engine import steering
from lcm_tui.transcripts.samples import demo_path
from tests.support.costs import INPUT, OUTPUT, READ, WRITE, Work, source, troubled
from tests.support.sessions import SHARED, human, needs_shared, reply, session_with
from tests.support.transcripts import imported, lines, pi, text, use


def cost_of(work):
    usages = {each["message"]["id"]: each["message"]["usage"] for each in work if each["type"] == "assistant"}
    rates = {"cache_read_input_tokens": READ, "cache_creation_input_tokens": WRITE, "output_tokens": OUTPUT}
    return sum(usage[name] * rate for usage in usages.values() for name, rate in rates.items())


def chatted(count=3, **options):
    work = Work(**options)
    work.chat(count)
    return work


def test_a_stored_usage_of_four_keeps_its_meaning_and_its_form():
    assert Usage(*[900, 10, 800, 50]).as_list() == [900, 10, 800, 50]
    full = Usage(900, 10, 800, 50, 20, copied=1).with_receipt("msg_1", 0.25)
    assert (Usage(*full.as_list()), Usage(*full.as_list()).id, full.own_cost) == (full, full.id, 0.25)


@pytest.mark.parametrize("dollars", [None, 0, -1, "3", float("nan"), float("inf"), 1e300])
def test_a_useless_cost_is_ignored(dollars):
    assert Usage(5).with_receipt(7, dollars).as_list() == [5, 0, 0, 0]


@pytest.mark.parametrize(("for_an_hour", "rate"), [(False, WRITE), (True, 2 * INPUT)])
def test_calls_give_their_counts_and_cost(cli, tmp_path, for_an_hour, rate):
    work = chatted(2, for_an_hour=for_an_hour)
    first, second = cli.json("calls", work.save(tmp_path / "log.jsonl"))
    assert (first["time"], first["model"]) == ("2026-03-02T12:00:04.000+00:00", work.model)
    assert (first["input"], first["cache_read"], second["cache_read"]) == (0, 0, first["cache_write"])
    assert first["cost"] == pytest.approx(first["cache_write"] * rate + first["output"] * OUTPUT)


def test_a_files_own_costs_come_first(cli, tmp_path):
    records = pi()
    for record in records:
        if usage := record.get("message", {}).get("usage"):
            usage["cost"] = {"total": usage["input"] / 1000}
    (path := tmp_path / "pi.jsonl").write_bytes(lines(records))
    assert cli.json("report", path)["cost"] == pytest.approx(1.9)


def test_the_agents_own_bill_prices_an_unknown_model_and_its_unlogged_calls(cli, store, tmp_path):
    work = chatted(model="claude-next")
    counts = {"outputTokens": 500, "cacheReadInputTokens": 60_000, "cacheCreationInputTokens": 21_000}
    for dollars in (0.1, 0.75):
        work.append({"type": "cost-state", "modelUsage": {"claude-next": counts | {"costUSD": dollars}}})
    path = work.save(tmp_path / "log.jsonl")
    from_file = cli.json("report", path)
    assert (from_file["cost"], from_file["caveats"]) == (pytest.approx(0.75), [])
    ledger = imported(store, path)[1]
    assert cli.json("report", ledger.id)["cost"] == pytest.approx(0.75)
    assert 0.5 < sum(call["cost"] for call in cli.json("calls", ledger.id)) < 0.75
    assert imported(store, path)[1].steps_of_kind("bill") == [ledger.head().step]


def test_an_unknown_price_and_impossible_counts_are_said_beside_the_total(cli, tmp_path):
    work = chatted(1)
    for _ in range(3):
        work.user("More.")
        work.reply(text(source("long", 30)), output=1)
    work.model = "homemade"
    work.turn()
    line = "higher: no price for homemade; the log undercounts the tokens of 3 calls"
    assert line in cli.text("report", work.save(tmp_path / "log.jsonl"))


@pytest.mark.parametrize(
    ("model", "extras", "dollars", "unpriced"),
    [
        ("claude-opus-4-8", {"tier": "fast"}, 1.0, []),
        ("claude-opus-4-8", {"tier": "fast us"}, 1.1, []),
        ("claude-opus-4-6", {"tier": "fast"}, 3.0, []),
        ("claude-opus-4-7", {"tier": "fast us"}, 3.3, []),
        ("claude-opus-4-8", {"searches": 3}, 0.53, []),
        ("claude-opus-4-8", {"tier": "priority"}, 0.5, ["the priority tier of claude-opus-4-8"]),
        ("claude-opus-4-8", {"fee": "code execution"}, 0.5, ["code execution"]),
        ("gpt-5.5", {"tier": "priority"}, 1.25, []),
        ("gpt-5.5", {"tier": "flex"}, 0.25, []),
        ("global.anthropic.claude-sonnet-4-5-20250929-v1:0", {}, 0.3, []),
        ("arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-sonnet-4-5-20250929-v1:0", {}, 0.33, []),
        ("deepseek/deepseek-chat:free", {}, 0, []),
    ],
)
def test_tiers_fees_and_hosts_have_their_price_or_are_named(model, extras, dollars, unpriced):
    total = Tariff().tally(model, Usage(*Usage(100_000, **extras).as_list()))
    assert (total.dollars, sorted(total.unpriced)) == (pytest.approx(dollars), unpriced)


def test_a_total_over_many_is_too_low_if_one_sessions_is(cli, tmp_path):
    work = Work("short")
    work.user("More.")
    work.reply(text(source("long", 30)), output=1)
    work.save(tmp_path / "short.jsonl")
    chatted(20).save(tmp_path / "whole.jsonl")
    assert cli.json("report", tmp_path)["caveats"] == ["the log undercounts the tokens of 1 call"]


def test_a_sub_agents_call_that_its_parents_log_repeats_counts_once(store, tmp_path):
    work, child = Work(), chatted(2, name="child")
    work.user("Delegate.")
    work.reply(use("t1", "Task", prompt="Step 0."))
    for record in child:
        early = deepcopy(record)
        early["message"].get("usage", {})["output_tokens"] = 1
        for row in (early, record):
            work.add("progress", data={"type": "agent_progress", "agentId": "a1", "message": row}, parentToolUseID="t1")
    ledger = imported(store, work.save(tmp_path / "log.jsonl"))[1]
    assert spending(ledger).total.cost == pytest.approx(cost_of(work) + cost_of(child)) == review(ledger).total.cost


def test_a_repositorys_worktrees_are_one_project(cli, tmp_path):
    for name, folder in enumerate(["/srv/shop", "/srv/shop-worktrees/1"]):
        chatted(name=str(name), folder=folder).save(tmp_path / f"{name}.jsonl")
    report = cli.json("report", tmp_path, "--project", "/srv/shop")
    assert [(each["project"], each["calls"]) for each in report["projects"]] == [("/srv/shop", 6)]


def test_a_price_in_the_settings_replaces_a_cached_cost(cli, tmp_path):
    path = chatted(1, model="homemade").save(tmp_path / "log.jsonl")
    assert cli.json("report", path)["cost"] is None
    config_path().parent.mkdir(parents=True)
    config_path().write_text('[prices."homemade"]\ninput = 100\noutput = 0\n')
    assert cli.json("report", path)["cost"] == pytest.approx(2, abs=0.01)


def test_a_resumed_session_pays_only_for_its_own_calls(cli, tmp_path):
    first = chatted()
    first.time += 600
    first.turn(miss=True)
    resumed = deepcopy(first)
    for record in resumed:
        record |= {"sessionId": "t", "timestamp": record["timestamp"].replace("03-02", "03-03")}
    resumed.time += 86_400
    resumed.chat(2)
    paths = [resumed.save(tmp_path / "a.jsonl"), first.save(tmp_path / "b.jsonl")]
    report = cli.json("report", *paths)
    assert report["cost"] == pytest.approx(cost_of(resumed))
    assert [session["calls"] for session in report["sessions"]] == [2, 4]
    assert [finding["session"] for finding in report["findings"]] == [str(paths[1])]


def test_a_resumed_session_and_a_period_have_only_their_own_figures(cli, tmp_path):
    first = troubled()
    resumed = deepcopy(first)
    resumed.time += 86_400
    resumed.chat(2)
    paths = [resumed.save(tmp_path / "a.jsonl"), first.save(tmp_path / "b.jsonl")]
    both, period = cli.json("report", *paths), cli.json("report", paths[0], "--since", "2026-03-03")
    for own in (both["sessions"][0], period["sessions"][0]):
        assert (own["calls"], own["messages"], own["compactions"], own["started"][:10]) == (2, 4, 0, "2026-03-03")
    assert period["input_cost"] == pytest.approx(period["cost"] - period["models"][0]["output"] * OUTPUT)
    assert both["input_cost"] == pytest.approx(cli.json("report", paths[0])["input_cost"])


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_wrapped_run_is_listed_and_charged_once(cli, store, tmp_path, has_ids):
    work = chatted()
    replies = [record["message"] for record in work if record["type"] == "assistant"]
    proxied = session_with(store, [], "proxied")
    for message in replies:
        proxied.append(human("Go on."), time=work.time)
        proxied.record("call", work.time, model=work.model)
        usage = anthropic.usage(message["usage"]).with_receipt(has_ids and message["id"])
        proxied.append(reply("Done."), usage, work.time)
    cost = cost_of(work)
    work.append({"type": "cost-state", "modelUsage": {work.model: {"outputTokens": 9000, "costUSD": 5}}})
    report = cli.json("report", work.save(tmp_path / "log.jsonl"), proxied.id)
    assert ([each["session"] for each in report["sessions"]], report["cost"]) == ([proxied.id], pytest.approx(cost))


def test_wrapped_runs_that_look_alike_are_each_charged_once(cli, store, tmp_path):
    logs, wrapped = [], []
    for number in range(4):
        work = Work(f"run{number}")
        work.time += 20 * number
        work.turn()
        logs.append(work.save(tmp_path / f"{number}.jsonl"))
        if number:
            wrapped.append(proxied := session_with(store, [], "proxied"))
            proxied.append(human("Go on."), time=work.time)
            proxied.record("call", work.time, model=work.model)
            proxied.append(reply("Done."), anthropic.usage(work[-1]["message"]["usage"]), work.time)
    ids = [each.id for each in wrapped]
    assert {each["session"] for each in cli.json("report", *logs, *ids)["sessions"]} == {str(logs[0]), *ids}


def test_the_demo_stays_out_of_the_report(cli):
    cli.json("demo")
    assert cli.json("report")["sessions"] == []
    assert len(cli.json("report", demo_path())["sessions"]) == 1


def test_a_finding_leads_to_its_step_in_a_log_that_was_stored_as_it_grew(cli, store, tmp_path):
    work = chatted()
    work.append({"type": "cost-state", "modelUsage": {work.model: {"outputTokens": 9, "costUSD": 0.1}}})
    imported(store, work.save(path := tmp_path / "log.jsonl"))
    work.time += 600
    work.turn(miss=True)
    [miss] = cli.json("report", work.save(path))["findings"]
    assert miss["step"] == imported(store, path)[1].calls()[-1].step


def test_sessions_that_only_look_alike_each_pay(cli, tmp_path):
    paths = [chatted(name=name).save(tmp_path / f"{name}.jsonl") for name in "ab"]
    assert cli.json("report", *paths)["cost"] == pytest.approx(2 * cost_of(chatted()))


def test_branches_and_sub_agents_are_paid_for_and_our_forks_are_not(cli, store, tmp_path):
    work = Work()
    start = work.turn()
    work.turn("An abandoned idea.")
    work.user("Delegate instead.", parent=start)
    work.reply(use("t1", "Task", prompt="Look around."))
    child = Work("child", time=work.time)
    child.turn("Look around.")
    child.time += 600
    child.turn(miss=True)
    for record in child:
        record["isSidechain"] = True
    child.save(tmp_path / "log" / "subagents" / "agent-a1.jsonl")
    path, expected = work.save(tmp_path / "log.jsonl"), pytest.approx(cost_of(work) + cost_of(child))
    report = cli.json("report", tmp_path)
    assert (report["cost"], len(report["sessions"])) == (expected, 1)
    ledger = imported(store, path)[1]
    [finding] = report["findings"]
    assert finding["text"].startswith("In a sub-agent: A call") and finding["step"] == ledger.calls()[-1].step
    steering.fork(ledger)
    assert cli.json("report", ledger.id)["cost"] == cli.json("report")["cost"] == expected


def rollout(meta, *turns):
    """Each turn is its id, its second and its prompt's tokens."""
    records, total = [{"timestamp": "2026-03-01T10:00:30Z", "type": "session_meta", "payload": meta}], 0
    for id, second, prompt in turns:
        total += prompt
        info = {"last_token_usage": {"input_tokens": prompt}, "total_token_usage": {"input_tokens": total}}
        reply = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
        parts = [
            ("turn_context", {"turn_id": id, "model": "gpt-5"}),
            ("response_item", {"type": "message", "role": "user", "content": [{"type": "input_text", "text": id}]}),
            ("response_item", reply),
            ("event_msg", {"type": "token_count", "info": info}),
        ]
        records += [{"timestamp": f"2026-03-01T10:00:{second}Z", "type": kind, "payload": each} for kind, each in parts]
    return lines(records)


def test_a_codex_forks_copy_of_its_parent_is_not_charged(cli, tmp_path):
    (tmp_path / "fork.jsonl").write_bytes(
        rollout({"id": "f", "forked_from_id": "p"}, ("one", 30, 100_000), ("two", 40, 120_000))
    )
    assert cli.json("report", tmp_path)["sessions"][0]["input"] == 120_000
    assert [call["cost"] > 0 for call in cli.json("calls", tmp_path / "fork.jsonl")] == [False, True]
    assert "Only 1 of its 2 calls count" in cli.text("report", tmp_path)
    (tmp_path / "parent.jsonl").write_bytes(rollout({"id": "p"}, ("one", 35, 100_000)))
    assert cli.json("report", tmp_path)["models"][0]["input"] == 220_000


@pytest.mark.parametrize(
    ("call", "group"),
    [
        (use("c", "exec_command", cmd="cd /srv && CI=1 /usr/bin/git status"), "exec_command: git"),
        (use("c", "shell", command=["bash", "-lc", "rg -n total"]), "shell: rg"),
        (use("c", "exec", input='await tools.exec_command({"cmd":"sed -n \\"1,9p\\" a.py"})'), "exec: sed"),
        (use("c", "exec_command", cmd="for f in *; do wc $f; done"), "exec_command: script"),
        (use("c", "Bash", command="git status"), "Bash"),
    ],
)
def test_codex_shell_calls_are_grouped_by_program(call, group):
    assert tool_group(call) == group


@needs_shared
def test_a_real_sessions_costs_add_up_to_its_own_and_to_the_price_list(cli, tmp_path):
    path = SHARED / "transcripts/pi/v1-compact.jsonl"
    records = [json.loads(line) for line in path.read_bytes().splitlines()]
    usages = [usage for record in records if (usage := record.get("message", {}).get("usage"))]
    own = sum(usage.pop("cost")["total"] for usage in usages)
    (tmp_path / "bare.jsonl").write_bytes(lines(records))
    assert cli.json("report", path)["cost"] == pytest.approx(own)
    assert cli.json("report", tmp_path / "bare.jsonl")["cost"] == pytest.approx(own, rel=0.01)
