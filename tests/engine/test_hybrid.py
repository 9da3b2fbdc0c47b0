import subprocess
import sys
import threading

import pytest

from lcm_tui.core.errors import BadInput, Interrupted
from lcm_tui.engine import steering
from lcm_tui.engine.search import finding
from lcm_tui.engine.search.finding import find, hits
from lcm_tui.llm import embedding
from lcm_tui.store.forget import forget
from tests.support.sessions import call, human, replayed, reply, result, session_with, turns

TOPICS = [("car", "automobile"), ("slow", "latency")]


class TinyEmbedder:
    """One dimension for each topic, and one for everything else."""

    name = "tiny"

    def __init__(self):
        self.seen = []

    def embed(self, text):
        self.seen.append(text)
        found = [any(word in text for word in topic) for topic in TOPICS]
        return bytes(127 * is_on for is_on in [*found, not any(found)])


@pytest.fixture
def model(monkeypatch):
    embedder = TinyEmbedder()
    monkeypatch.setattr(embedding, "load", lambda: embedder)
    return embedder


def chatter(count):
    return [reply(f"note {number}") for number in range(count)]


def wait_for_background():
    for thread in threading.enumerate():
        if thread.name == "embedding":
            thread.join()


def test_it_finds_by_meaning_by_words_and_then_by_neighbours(store, model):
    messages = [*chatter(8), human("my automobile broke"), *chatter(8), human("ticket 4711"), *chatter(8)]
    session = session_with(store, messages)
    assert find(session.ledger, "car", "words") == []
    assert find(session.ledger, "car", "hybrid", limit=3) == [9, 8, 10]
    assert find(session.ledger, "4711", "hybrid", limit=1) == [18]
    assert max(find(session.ledger, "4711", "hybrid", last=12)) == 12
    assert hits(session.view(), [9], "car", "hybrid")[0].snippet == "my automobile broke"


def test_later_messages_do_not_change_an_earlier_ranking(store, model):
    session = session_with(store, [*chatter(4), human("apples"), *chatter(4), human("pears"), *chatter(4)])
    before = find(session.ledger, "apples pears", "hybrid")
    for _ in range(5):
        session.append(human("apples"))
    assert find(session.ledger, "apples pears", "hybrid", last=14) == before


def test_nothing_is_embedded_until_asked_for_and_then_new_messages_are(store, model):
    session, other = session_with(store, chatter(3)), session_with(store, [human("elsewhere")])
    finding.keep_up(session.ledger)
    wait_for_background()
    assert model.seen == []
    find(session.ledger, "query", "hybrid")
    model.seen.clear()
    for each in (session, other):
        each.append(human(f"new in {each.id}"))
        finding.keep_up(each.ledger)
    wait_for_background()
    find(steering.fork(session.ledger).ledger, "query", "hybrid")
    assert model.seen == [f"new in {session.id}", "query"]


def test_an_interrupted_search_keeps_what_it_embedded(store, model):
    ledger = session_with(store, chatter(20)).ledger

    def stop(done, total):
        if done >= 8:
            raise Interrupted("Stopped.")

    with pytest.raises(Interrupted):
        find(ledger, "query", "hybrid", progress=stop)
    reports = []
    find(ledger, "query", "hybrid", progress=lambda *pair: reports.append(pair))
    assert (reports[0], reports[-1], len(model.seen)) == ((0, 12), (12, 12), 21)


def test_a_long_message_counts_by_its_best_passage_at_a_bounded_cost(store, model):
    long = "a line of output\n" * 50_000 + "high latency"
    ledger = session_with(store, [*chatter(5), call("a"), result("a", long), reply(" ")]).ledger
    found = find(ledger, "slow", "hybrid")
    assert found[0] == 7 and 8 not in found and len(model.seen) < 15


def test_passages_lose_nothing_of_a_text_that_fits():
    text = "\n".join(f"Line {number} says something." for number in range(100))
    pieces = finding.passages(text, 16)
    assert "\n".join(pieces) == text and len(pieces) > 2


def test_an_empty_session_and_a_query_without_words(store, model):
    assert find(session_with(store, []).ledger, "car", "hybrid") == []
    assert find(session_with(store, chatter(2)).ledger, "?!", "hybrid") == [1, 2]


def test_retrieve_can_rank_by_it_inside_a_replay(store, model):
    session = replayed(store, turns(20), strategy="retrieve", hybrid=True)
    assert model.seen and "retrieved" in session.view().totals


def test_forget_leaves_no_vectors(store, model):
    ledger = session_with(store, chatter(3)).ledger
    find(ledger, "query", "hybrid")
    forget(store, [ledger])
    assert store.value("SELECT (SELECT count(*) FROM vectors) + (SELECT count(*) FROM hybrid_sessions)") == 0


def test_without_the_extra_it_says_what_to_install(store, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(BadInput, match=r'pip install "\.\[semantic\]"'):
        find(session_with(store, chatter(1)).ledger, "query", "hybrid")


def test_a_folder_without_the_model_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv(embedding.FOLDER_VARIABLE, str(tmp_path))
    with pytest.raises(BadInput, match=tmp_path.name):
        embedding.load()


def test_importing_search_loads_none_of_the_extra():
    code = "import sys, lcm_tui.engine.search.finding; sys.exit(bool({'numpy', 'onnxruntime'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
