import pytest

from lcm_tui.engine.prompt.assembly import fidelity
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.engine.replay import Replay
from lcm_tui.engine.verify import verify
from lcm_tui.present import shapes
from tests.support.claude_requests import RULE, LogWithRequests, with_requests
from tests.support.sessions import prompt_holds
from tests.support.transcripts import children, followed, imported, prompt, text


def prompts(ledger):
    return [shapes.prompt(view_at(ledger, call.step)) for call in ledger.calls()]


@pytest.mark.parametrize("way", ["at once", "in two parts", "followed"])
def test_each_call_shows_the_request_that_was_sent(store, tmp_path, way):
    log, path = with_requests(), tmp_path / "s.jsonl"
    if way == "in two parts":
        imported(store, path, log[:12])
    ledger = followed(store, path, log) if way == "followed" else imported(store, path, log)[1]
    assert [shown["request"] for shown in prompts(ledger)] == log.sent
    assert {(shown["exact"], shown["limit"]) for shown in prompts(ledger)} == {(True, 367_000)}
    settings = [view_at(ledger, call.step).layout.settings for call in ledger.calls()]
    assert [(each.system, len(each.tools)) for each in settings] == [("You code.", count) for count in (1, 2, 2, 2)]
    assert not children(ledger) and verify(store) == []


def test_the_budget_and_the_title_follow_the_requests(store, tmp_path):
    report, ledger = imported(store, tmp_path / "s.jsonl", with_requests())
    call = view_at(ledger, ledger.calls()[1].step)
    assert report.warnings == []
    assert set(call.totals) == {"system", "tools", "message", "tool_result"} and prompt_holds(call, "Use tabs")
    assert (fidelity(call), fidelity(view_at(ledger))) == ("exact prompt", "exact at each call")
    assert prompt(ledger, ledger.entry(3).step) == [("user", "Read both."), ("user", RULE), ("system", "It is May.")]


def test_a_request_that_names_what_the_log_lacks_is_not_called_exact(store, tmp_path):
    log = with_requests()
    del log[next(n for n, record in enumerate(log) if record["type"] == "api-request-blob")]
    report, ledger = imported(store, tmp_path / "s.jsonl", log)
    assert [shown["exact"] for shown in prompts(ledger)] == [False, False, False, True]
    assert report.warnings == ["The log lacks parts of some requests, so those prompts are reconstructed."]


@pytest.mark.parametrize(
    ("model", "sizes", "automatic", "limit"),
    [
        ("claude-sonnet-4-6", [], 0, 167_000),
        ("claude-sonnet-4-5", [], 0, 180_000),
        ("claude-opus-5-6", [], 68_000, 68_000),
        ("claude-opus-5-6", [], 371_000, 367_000),
        ("claude-opus-5-6", [450_000, 460_000], 0, 980_000),
    ],
)
def test_the_limit_is_where_the_client_compacts_if_the_log_bears_that_out(
    store, tmp_path, model, sizes, automatic, limit
):
    log = with_requests(model)
    for size in sizes:
        log.call([log.blob("user", "More.")], text("Yes."), prompt=size)
    log.add("system", None, subtype="compact_boundary", compactMetadata={"trigger": "auto", "preTokens": automatic})
    _, ledger = imported(store, tmp_path / "s.jsonl", log)
    assert view_at(ledger).layout.settings.limit == limit
    assert Replay.start(ledger).session.settings.limit == 180_000


def test_a_request_may_be_the_first_to_name_a_row_from_before_the_last_one(store, tmp_path):
    log = LogWithRequests()
    log.shape("You code.", "Read")
    log.user("One.")
    reply = log.call([log.blob("user", [text(RULE), text("One.")])], text("Yes."))
    log.user("Two.")
    log.call([{"role": "user", "content": "One."}, reply, {"role": "user", "content": "Two."}], text("Yes."))
    report, ledger = imported(store, tmp_path / "s.jsonl", log)
    assert ([shown["request"] for shown in prompts(ledger)], report.warnings) == (log.sent, [])
