import random

import pytest

from lcm_tui.analysis import prices
from lcm_tui.analysis.costs import spending
from lcm_tui.analysis.forensics import forensics
from lcm_tui.analysis.outlook import compaction_outlook
from lcm_tui.core.errors import BadInput
from lcm_tui.core.messages import Message, Usage
from lcm_tui.core.settings import Settings
from lcm_tui.engine import steering
from lcm_tui.engine.driver import Driver
from lcm_tui.engine.session import Session
from tests.support.sessions import call, filler, human, reply, result, session_with, turns

TEXT = filler(random.Random(0), 200)


@pytest.fixture(autouse=True)
def own_prices():
    prices.set_overrides({"big": {"input": 10, "output": 50, "cache_read": 1}, "small": {"input": 1, "output": 2}})
    yield
    prices.set_overrides({})


def answer(session, model, usage):
    session.record("call", model=model)
    session.append(reply("OK."), usage)


def test_parallel_results_are_counted_under_their_own_tools(store):
    calls = call("a", "bash", command="make").content + call("b", path="big.py").content
    results = result("b", TEXT * 3).content + result("a", TEXT).content
    view = session_with(store, [human("Go."), Message.of("assistant", calls), Message.of("user", results)]).view()
    found = forensics(view)
    read, bash = found.by_tool
    assert (read.tool, read.calls, bash.tool) == ("read_file", 1, "bash")
    assert read.result_tokens == pytest.approx(3 * bash.result_tokens, rel=0.1)
    assert read.result_tokens + bash.result_tokens == pytest.approx(view.totals["tool_result"], abs=2)
    assert found.heaviest[0].label == "#3 result of read_file big.py and 1 more"


def test_only_reads_of_the_same_lines_are_repeats(store):
    reads = [
        ("read_file", {"path": "a.py", "offset": 10}),
        ("Read", {"file_path": "b.py", "offset": 1}),
        ("Read", {"file_path": "b.py", "offset": 200}),
        ("edit_file", {"path": "a.py"}),
        ("bash", {"command": "cat ./a.py"}),
    ]
    pairs = [(call(str(n), name, **given), result(str(n), TEXT)) for n, (name, given) in enumerate(reads)]
    view = session_with(store, [message for pair in pairs for message in pair]).view()
    assert forensics(view).repeated_reads == [("a.py", [2, 10], view.rows[1].tokens)]


def test_cost_counts_the_agent_the_summarizer_and_sub_agents_up_to_the_step(store):
    session = session_with(store, [human("Go.")])
    with store.transaction():
        for _ in range(250):
            answer(session, "big", Usage(1000, 100, 800))
    session.record("discarded", model="small", spent=[[1_000_000, 0, 0, 0]])
    lineage = {"parent": session.id, "relation": "subagent", "parent_step": session.ledger.head().step}
    answer(Session.create(store, Settings(), **lineage), "small", Usage(0, 1_000_000))
    each = (200 * 10 + 100 * 50 + 800 * 1) / 1e6
    spent = spending(session.ledger)
    assert (spent.agent.cached_share, spent.summarizer.cost, spent.delegated.cost) == (0.8, 1, 2)
    assert spent.total.cost == pytest.approx(250 * each + 3)
    for calls in (0, 99, 100, 210):
        assert spending(session.ledger, 2 + 2 * calls).total.dollars == pytest.approx(calls * each)


def test_an_unknown_price_stays_unknown(store):
    session = session_with(store, [human("Go.")])
    assert spending(session.ledger).total.cost is None
    answer(session, "big", Usage(100_000))
    answer(session, "homemade", Usage(100))
    total = spending(session.ledger).total
    assert (total.cost, total.known_cost, total.caveats) == (None, pytest.approx(1), ["no price for homemade"])


@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "claude-opus-4-5", "gpt-5.1"])
@pytest.mark.parametrize("prompt", [50_000, 200_000, 200_001])
def test_bundled_prices_agree_with_the_library(model, prompt):
    import genai_prices

    counts = {"input_tokens": prompt, "output_tokens": 700, "cache_read_tokens": 30_000, "cache_write_tokens": 900}
    expected = genai_prices.calc_price(genai_prices.Usage(**counts), model).total_price
    assert prices.cost(model, Usage(*counts.values())) == pytest.approx(float(expected))


@pytest.mark.parametrize("fields", [3, {"input": 1}, {"input": -1, "output": 1}, {"input": 1, "output": "2"}])
def test_a_bad_price_is_refused(fields):
    with pytest.raises(BadInput, match="price of"):
        prices.set_overrides({"m": fields})


def test_the_outlook_says_due_exactly_when_the_engine_compacts(store):
    session = session_with(store, [], window=8000)
    driver, verdicts = Driver(session), set()
    for message in turns(20):
        session.append(message)
        verdict, step = compaction_outlook(session.view()).text, session.ledger.head().step
        assert verdict.startswith("Due") == (driver.settle(wait=True).step > step)
        verdicts.add(verdict.partition(":")[0])
    assert verdicts >= {"Due", "Not due"}


def test_the_outlook_explains_a_wait(store):
    session = session_with(store, turns(7), window=8000)
    steering.compact(session)
    steering.undo(session)
    assert compaction_outlook(session.view()).text.startswith("Held")
    assert compaction_outlook(session_with(store, [human(TEXT * 17)], window=8000).view()).text.startswith("Put off")
    assert "does not say" in compaction_outlook(session_with(store, turns(1), "recorded").view()).text
