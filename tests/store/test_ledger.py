from itertools import product

import pytest

from lcm_tui.core.errors import BadInput, NotFound
from lcm_tui.core.messages import Message
from lcm_tui.engine.prompt.dag import find_item
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.store import search
from lcm_tui.store.database import Store
from tests.support.sessions import call, human, session_with, turns
from tests.support.untidy import history


def test_every_message_comes_back_as_it_came(store):
    document = {"type": "document", "source": {"type": "text", "data": "plain"}}
    odd = [human([document, {"type": "unheard of", "z": 1, "a": [2.5]}]), call("c", deep={"": [[""], "\n", True]})]
    messages = [*odd, *history(0, 150, 2000)]
    stored = [original.message for original in session_with(store, messages).ledger.originals()]
    assert repr(stored) == repr(messages)


def test_a_tail_is_right_whichever_was_read_before_and_after_a_rollback(store):
    session = session_with(store, [human(f"message {n}") for n in range(6)])
    ledger, spans = session.ledger, list(product(range(1, 8), repeat=2))
    for before, span in product(spans, repeat=2):
        ledger.tail(*before).clear()
        assert ledger.tail(*span) == ledger.entries(*span)
    with pytest.raises(BadInput), store.transaction():
        session.append(human("taken back"))
        ledger.tail(1, 7)
        raise BadInput("no")
    kept = session.append(human("kept"))
    assert ledger.tail(1, 7)[-1] == kept


def test_postings_are_a_sessions_own_among_those_of_another(store):
    ours, other = (session_with(store, [human(name)]) for name in ("one", "two"))
    for n in range(12):
        ours.append(human(f"walrus {n}" if n % 2 else "seal"))
        for _ in range(4):
            other.append(human(f"walrus elsewhere {n}"))
    asked = search.Postings(3)
    found = [asked.holding(ours.ledger, "walrus", last) for last in (4, 8, 13, 5)]
    assert found == [[3], [7, 5, 3], [13, 11, 9], [5, 3]]


def test_equal_messages_get_ids_of_their_own(store):
    ledger = session_with(store, [human("again")] * 5).ledger
    assert [find_item(ledger, entry.id[4:14]).position for entry in ledger.entries()] == [1, 2, 3, 4, 5]
    with pytest.raises(BadInput, match="More than one"):
        find_item(ledger, "msg_")
    with pytest.raises(NotFound):
        find_item(ledger, "%")


@pytest.mark.parametrize("value", [b"bytes", ("a", "tuple"), {1: "key"}, object()])
def test_content_that_json_would_change_is_refused(value):
    with pytest.raises(BadInput, match="must be JSON"):
        Message.of("assistant", [{"type": "tool_use", "id": "c", "name": "n", "input": {"value": value}}])


def test_the_word_index_ranks_messages_on_both_sides_of_a_batch(store):
    ledger = session_with(store, [human(f"note\0number{n} \ud83d") for n in range(search._BATCH + 3)]).ledger
    assert [hit.position for hit in search.ranked(ledger, f"number0 number{search._BATCH + 2}")] == [
        1,
        search._BATCH + 3,
    ]


def test_reading_the_end_takes_no_more_work_in_a_long_session(store):
    def work(count):
        ledger, ticks = session_with(store, turns(count, result_words=10), "recorded").ledger, []
        store.connection.set_progress_handler(lambda: ticks.append(1), 10)
        view = view_at(ledger, ledger.head().step - 1, most_messages=20)
        assert sum(row.tokens for row in view.rows) == ledger.sizes([view.step])[view.step]
        assert (ledger.steps_of_kind("compaction"), ledger.newest_human().position) == ([], count * 4 - 3)
        store.connection.set_progress_handler(None, 0)
        return len(ticks)

    assert work(250) < 1.2 * work(10)


@pytest.mark.parametrize(
    "look_up",
    [
        lambda ledger: search.ranked(ledger, "request"),
        lambda ledger: search.holding(ledger, "request", 10_000),
        lambda ledger: search.Postings(10_000).holding(ledger, "request", 10_000),
        lambda ledger: ledger.entries_with_prefix(ledger.entry(ledger.head().position).id),
    ],
)
def test_work_from_a_match_to_its_session_grows_linearly(tmp_path, look_up):
    def work(count):
        store, ticks = Store(tmp_path / f"{count}.db"), []
        ledger = session_with(store, turns(count, result_words=10), "recorded").ledger
        search.catch_up(store)
        store.connection.set_progress_handler(lambda: ticks.append(1), 10)
        assert look_up(ledger)
        store.close()
        return len(ticks)

    assert work(200) < 12 * work(20)
