import re

import pytest

from lcm_tui.core.summaries import POINTER
from lcm_tui.engine import steering
from lcm_tui.engine.compaction.strategies import STRATEGIES
from lcm_tui.engine.prompt.assembly import build_request, row_blocks, row_text
from lcm_tui.engine.prompt.budget import Budget
from lcm_tui.engine.search.matching import best_matches
from tests.support.sessions import call, human, prompt_holds, replayed, reply, result, session_with, turns

FACT = [human("Which port does staging use?"), reply("Staging listens on 8443, behind the gateway.")]
QUESTION = [human("Remind me about the staging gateway."), reply("One moment.")]


def rows_of(view, kind):
    return [row for row in view.rows if row.kind == kind]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_each_compaction_frees_a_useful_amount(store, strategy):
    session = replayed(store, turns(80), strategy=strategy)
    events = [event.data for event in session.ledger.find_events("compaction") if event.data["trigger"] != "turn"]
    assert events
    assert min(event["before"] - event["after"] for event in events) > session.view().budget.working / 5


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_compacting_by_hand_works_below_the_threshold(store, strategy):
    outcome = steering.compact(session_with(store, turns(6), strategy=strategy))
    assert outcome.changed
    assert outcome.after < outcome.before


@pytest.mark.parametrize("strategy", ["flat", "truncate"])
def test_one_summary_rolls_forward_and_stays_shallow(store, strategy):
    session = replayed(store, turns(200), window=4000, strategy=strategy)
    view = session.view()
    [summary] = view.summaries
    assert len(session.ledger.find_events("compaction")) > 64
    assert summary.depth <= 4
    leaves = [node for node in view.dag.walk([summary]) if not node.children]
    assert [p for leaf in leaves for p in range(leaf.first, leaf.last + 1)] == list(range(1, summary.last + 1))
    assert (summary.method == POINTER) == (strategy == "truncate")
    assert ("Request 0:" in summary.text) == (strategy == "flat")


def test_mask_hides_old_results_and_keeps_the_conversation(store):
    view = replayed(store, turns(10, result_words=500), strategy="mask").view()
    results = [row_text(view, row) for row in rows_of(view, "tool_result")]
    assert results[0] == f"[Old result, stored as {view.ledger.entry(3).id}]"
    assert results[-1].startswith("def handler_9")
    assert prompt_holds(view, "Request 0:")


def test_verbatim_keeps_errors_and_names_word_for_word(store):
    noise = ["still waiting for it"] * 40
    output = ["$ make", *noise, "  def open_socket():", *noise, "OSError: port in use", *noise]
    messages = [human("Build it."), call("a", "bash", command="make"), result("a", "\n".join(output)), *turns(7)]
    view = replayed(store, messages, strategy="verbatim").view()
    shown = row_text(view, rows_of(view, "tool_result")[0]).split("\n")
    assert shown[:-1] == ["$ make", "[…]", "  def open_socket():", "[…]", "OSError: port in use", "[…]"]


def test_retrieve_brings_back_the_turn_that_matches(store):
    session = replayed(store, [*FACT, *turns(30), *QUESTION], strategy="retrieve")
    view = session.view()
    assert [row.source.position for row in rows_of(view, "retrieved")] == [1, 2]
    assert {summary.method for summary in view.summaries} == {POINTER}
    assert not prompt_holds(session.view(view.step - 4), "8443")
    chosen_at = [e.position for e in session.ledger.find_events("compaction") if e.data["trigger"] == "turn"]
    assert len(chosen_at) == len(set(chosen_at))
    assert {session.ledger.entry(position).origin for position in chosen_at} == {"human"}


def test_the_model_is_told_what_the_retrieved_turns_are(store):
    quoted = replayed(store, [*FACT, *turns(30), *QUESTION], strategy="retrieve").view()
    assert row_blocks(quoted, rows_of(quoted, "retrieved")[0])[0]["text"] == (
        f'<lcm_note id="{quoted.ledger.entry(1).id}" by="context engine">'
        "Next is an earlier message that may be relevant, word for word.</lcm_note>"
    )


def test_retrieve_summarizes_a_turn_that_is_too_long_with_the_request_as_focus(store):
    log = "\n".join([*["nothing new"] * 150, "staging gateway port 8443", *["nothing new"] * 150])
    long_turn = [human("Read the log."), call("log", path="a.log"), result("log", log), reply("Done.")]
    view = replayed(store, [*long_turn, *turns(30), *QUESTION], strategy="retrieve").view()
    [row] = rows_of(view, "retrieved")
    assert "#3 tool output: staging gateway port 8443" in row.source.text
    assert row_text(view, row).startswith(
        '<lcm_retrieved by="context engine">\nA summary of earlier turns that may be relevant (#1–4).\n'
    )


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("prefix", [None, "", "mcp__lcm-tui__"])
def test_a_tool_is_named_only_if_the_agent_has_it_and_as_the_agent_knows_it(store, strategy, prefix):
    names = ["bash", "calcm_grep"] if prefix is None else [f"{prefix}lcm_grep", f"{prefix}lcm_describe"]
    messages = [*turns(8), *turns(1, result_words=3000)]
    view = replayed(store, messages, 3000, strategy=strategy, tools=[{"name": name} for name in names]).view()
    named = set(re.findall(r"[\w-]*lcm_(?:grep|describe|expand)", str(build_request(view)["messages"])))
    assert not named if prefix is None else named and named <= set(names)


def test_retrieve_archives_old_turns_into_the_dag(store):
    view = replayed(store, turns(60), strategy="retrieve", archive_after=15).view()
    *archive, pointer = view.summaries
    assert pointer.method == POINTER
    assert {summary.method for summary in archive} == {"offline"}
    assert 4 * 35 < archive[-1].last <= 4 * 45


def test_matches_depend_on_nothing_later_and_on_no_other_session(store):
    past = [human("alpha one"), human("omega one"), human("omega two"), human("other")]
    ledger = session_with(store, [*past, *[human("alpha")] * 30]).ledger
    session_with(store, [human(f"alpha {index}") for index in range(50)])
    assert best_matches(ledger, "alpha or omega", last=4) == [1, 3, 2]
    assert best_matches(ledger, "do it", last=4) == []


def test_a_rare_word_is_found_behind_any_number_of_common_ones(store):
    ledger = session_with(store, [human("gateways"), *[human("staging")] * 400]).ledger
    assert best_matches(ledger, "staging gateway", last=401)[:2] == [1, 401]


def test_the_dag_stays_shallow_where_the_prompt_has_room_for_one_summary(store):
    view = replayed(store, turns(200), window=2000).view()
    nodes = list(view.dag.walk(view.summaries))
    assert len(view.ledger.find_events("compaction")) > 64
    assert max(node.depth for node in nodes) <= 10
    assert max(len(node.children) for node in nodes) <= 32
    covered = [p for leaf in nodes if not leaf.children for p in range(leaf.first, leaf.last + 1)]
    assert covered == list(range(1, view.summaries[-1].last + 1))


def test_a_summary_of_most_of_the_history_gets_most_of_the_room():
    budget = Budget(limit=24_000, fixed=0, threshold=0.65)
    assert budget.condensed_target(500_000, 500_000) == budget.summaries * 3 // 4
    assert budget.condensed_target(50_000, 500_000) == budget.summary_target(50_000)


def test_retrieve_brings_back_four_of_the_turns_that_match(store):
    facts = [said for n in range(6) for said in (human(f"Staging gateway {n}?"), reply(f"Port {n}."))]
    view = replayed(store, [*facts, *turns(60), *QUESTION], window=16_000, strategy="retrieve").view()
    assert [row.source.origin for row in rows_of(view, "retrieved")] == ["human", "agent"] * 4


def test_retrieved_turns_stay_within_their_room(store):
    facts = [said for n in range(6) for said in (human(f"Staging gateway {n}?"), *[reply("Yes.")] * 4)]
    view = replayed(store, [*facts, *turns(30), *QUESTION], window=4000, strategy="retrieve").view()
    assert 0 < view.totals["retrieved"] <= view.budget.retrieved
