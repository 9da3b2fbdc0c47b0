import pytest

from lcm_tui.analysis.carry import RECENT_CHARACTERS, Miss, Need, measure, needs_of
from lcm_tui.engine.compaction.strategies import STRATEGIES
from lcm_tui.engine.prompt.assembly import row_text
from lcm_tui.text.names import names_in
from tests.support.sessions import call, human, replayed, reply, result, session_with, turns


def revisiting(count):
    """Each turn ends with a call that uses names from twelve turns before."""
    for index, message in enumerate(turns(count)):
        yield message
        if index % 4 == 3 and (old := index // 4 - 12) >= 0:
            yield call(f"again_{old}", "grep", pattern=f"handler_{old}", path=f"module_{old}.py")
            yield result(f"again_{old}", "1 match")


@pytest.mark.parametrize(("further", "needs"), [(0, []), (len("load_config"), [Need(3, ("load_config",))])])
def test_a_name_is_needed_once_it_has_left_the_recent_characters(store, further, needs):
    padding = reply("x" * (RECENT_CHARACTERS - len("load_config") + further))
    messages = [human("see load_config"), padding, call("a", pattern="load_config never_seen")]
    assert needs_of(session_with(store, messages).ledger) == needs


def test_the_names_of_tools_and_arguments_do_not_count(store):
    use = call("a", "read_file", file_path="x")
    assert needs_of(session_with(store, [use, reply("x " * RECENT_CHARACTERS), use]).ledger) == []


def test_an_uncompacted_session_carries_all_and_an_empty_one_has_no_figure(store):
    assert measure(session_with(store, revisiting(15)).ledger).share == 1
    assert measure(session_with(store, []).ledger).share is None


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_misses_agree_with_reading_each_whole_prompt(store, strategy):
    session = replayed(store, revisiting(30), strategy=strategy)
    expected = []
    for position, names in needs_of(session.ledger):
        view = session.view(session.ledger.entry(position).step - 1)
        held = names_in("\n".join(row_text(view, row) for row in view.rows))
        expected += [Miss(name, view.step, position) for name in names if name not in held]
    carry = measure(session.ledger)
    assert (carry.needed, list(carry.misses)) == (36, expected)
