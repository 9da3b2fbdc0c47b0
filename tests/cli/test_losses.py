import pytest

from lcm_tui.engine.recorded import record_compaction
from tests.support.sessions import call, human, replayed, result, session_with, turns

BURIED = "the vault code is 4471"


@pytest.fixture
def forgetful(store):
    start = [human("Read the notes."), call("c", path="notes.txt"), result("c", f"{'filler ' * 200}\n{BURIED}\nend")]
    return replayed(store, [*start, *turns(16)], window=4000)


def test_audit_covers_each_summary_or_the_one_named(cli, forgetful):
    audits = cli.json("audit", forgetful.id)
    summaries = cli.json("dag", forgetful.id)["summaries"]
    assert [audit["id"] for audit in audits] == [summary["id"] for summary in summaries]
    top = audits[0]
    assert cli.json("audit", forgetful.id, top["id"][:10]) == [top]
    assert top["unsupported"] == []
    assert top["dropped"]
    assert not set(top["kept"]) & set(top["dropped"])
    assert top["dropped"][0] in cli.text("audit", forgetful.id, top["id"])
    assert top["id"] in cli.text("audit", forgetful.id)


def test_trace_tells_when_a_text_left_and_how_to_get_it_back(cli, forgetful):
    life = cli.json("trace", forgetful.id, BURIED)
    assert (life["in_prompt"], life["first_step"]) == (False, 5)
    assert life["covered_by"] == forgetful.view().summaries[0].id
    assert forgetful.view(life["left_at_step"]).event.kind == "compaction"
    assert cli.json("trace", forgetful.id, BURIED, "--at", life["left_at_step"] - 1)["in_prompt"]
    cli.text(*cli.text("trace", forgetful.id, BURIED).rpartition("lcm-tui")[2].split())
    assert cli.json("trace", forgetful.id, BURIED)["in_prompt"]


def test_compare_has_a_row_for_each_strategy_and_window(cli, transcript):
    chosen = ["--strategy", "lcm", "--strategy", "truncate", "--window", 4000]
    rows = cli.json("compare", transcript, *chosen, "--window", 100_000)
    assert [(row["strategy"], row["compactions"] > 0) for row in rows] == [
        ("lcm", True),
        ("truncate", True),
        ("lcm", False),
        ("truncate", False),
        ("recorded", False),
    ]
    assert all("carry" in row and 0 < row["mean_tokens"] <= row["peak_tokens"] <= row["window"] for row in rows)
    assert "not that the task would succeed" in cli.text("compare", transcript, *chosen)


def test_the_audits_sentence_counts_a_file_once_and_its_json_each_spelling(cli, store):
    session = session_with(store, [human("Compare src/tax/rates.py with src/cart.py, then fix rates.py.")], "recorded")
    record_compaction(session, 1, "We looked at src/cart.py.")
    [audit] = cli.json("audit", session.id)
    assert {"src/tax/rates.py", "rates.py"} <= set(audit["dropped"]) and audit["retention"] != 1 / 2
    assert "It keeps 1 of the 2 names" in cli.text("audit", session.id)
