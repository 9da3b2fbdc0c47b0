import pytest

from lcm_tui.analysis.trace import trace
from lcm_tui.engine import steering
from lcm_tui.engine.driver import Driver
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.engine.replay import Replay
from lcm_tui.engine.verify import verify
from tests.support.transcripts import imported, pi, prompt, said, text, typed
from tests.support.validity import assert_valid

CALL = {"type": "toolCall", "id": "c", "name": "read", "arguments": {}}
THINKING = {"type": "thinking", "thinking": "Hm. " * 50, "thinkingSignature": "c2ln"}


def message(role, content, **fields):
    return {"type": "message", "message": {"role": role, "content": content, **fields}}


def reply(*content, **fields):
    usual = {"api": "anthropic-messages", "usage": {"input": 900, "output": 300}, "stopReason": "stop"}
    return message("assistant", list(content), **usual | fields)


def session(*entries):
    linked = [{"id": f"e{n}", "parentId": f"e{n - 1}" if n else None, **entry} for n, entry in enumerate(entries)]
    return [{"type": "session", "id": "p"}, *linked]


def assert_can_go_live(ledger):
    driver = Driver(steering.fork(ledger))
    driver.prepare()
    assert_valid(driver.begin_call().request)
    assert verify(ledger.store) == []


@pytest.mark.parametrize("reason", ["aborted", "error"])
def test_a_failed_reply_is_a_call_that_is_never_sent_again(store, tmp_path, reason):
    log = session(
        message("user", "Go."), reply(THINKING, text("Half"), CALL, stopReason=reason), message("user", "Again.")
    )
    _, ledger = imported(store, tmp_path / "p.jsonl", log)
    assert prompt(ledger) == [("user", "Go."), ("user", "Again.")]
    assert "Half" in said(ledger)[1][1] and ledger.calls()[0].usage.output == 300
    assert view_at(ledger, ledger.entry(2).step).tokens == 900
    assert trace(ledger, "Half").moments[0].words.endswith("#2, which the agent kept out of its prompt.")
    assert_can_go_live(ledger)


@pytest.mark.parametrize("strategy", ["mask"])
def test_a_replay_leaves_out_what_was_never_sent(store, tmp_path, strategy):
    def omit(target):
        return {"type": "context_edit", "targetId": target, "replacement": None}

    start = [message("user", "Go."), reply(THINKING, text("Half zebra_cut.py"), CALL, stopReason="aborted")]
    start += [reply(text("Overflowed zebra_over.py")), omit("e2")]
    start += [reply(text("Sent once.")), reply(text("On.")), omit("e4")]
    filler = [entry for _ in range(30) for entry in [message("user", "Go on. " * 90), reply(text("Yes. " * 90))]]
    _, ledger = imported(store, tmp_path / "p.jsonl", session(*start, *filler))
    replay = Replay.start(ledger, window=8000, strategy=strategy)
    replay.run()
    ours = replay.session.ledger
    assert "Sent once." in str(prompt(ours, ours.entry(6).step))
    assert not any("zebra" in str(prompt(ours, call.step)) for call in ours.calls())
    assert said(ours) == said(ledger) and ours.find_events("compaction") and verify(store) == []


def test_a_private_command_is_not_in_the_prompt(store, tmp_path):
    runs = [
        message("bashExecution", None, command=name, output="x", excludeFromContext=name == "env")
        for name in ("env", "ls")
    ]
    _, ledger = imported(store, tmp_path / "p.jsonl", session(*runs))
    assert (prompt(ledger), typed(ledger)) == ([("user", "Ran `ls`\n```\nx\n```")], [])


def test_edits_change_the_prompt_from_then_on(store, tmp_path):
    def edit(target, content):
        return {"type": "context_edit", "targetId": target, "replacement": content and {"content": content}}

    history = [message("user", "Go."), reply(CALL), message("toolResult", [text("Long.")], toolCallId="c")]
    history += [reply(THINKING, text("One."), text("Two.")), message("user", "Secret.")]
    edits = [
        edit("e2", "First."),
        edit("e2", "Short."),
        edit("e3", [text("Both.")]),
        edit("e4", None),
        edit("no", None),
    ]
    _, ledger = imported(store, tmp_path / "p.jsonl", session(*history, *edits))
    assert [text for _, text in prompt(ledger)] == ["Go.", "read", "Short.", "Both."]
    assert prompt(ledger, ledger.entry(5).step)[-1] == ("user", "Secret.")
    assert trace(ledger, "Long.").departure.words.endswith("#3 was replaced by the agent.")
    assert len(ledger.find_events("microcompaction")) == 1
    assert_can_go_live(ledger)


def test_system_messages_are_the_system_prompt_and_tools_of_their_time(store, tmp_path):
    first = message(
        "system", "", sections={"a": "Trams.", "b": "Metric."}, toolsAdded=[{"name": "read"}, {"name": "rm"}]
    )
    later = message("system", "More.", sections={"b": None}, toolsRemoved=[{"name": "rm"}])
    log = session(first, message("user", "Go."), reply(text("Yes.")), later, reply(text("Still.")))
    report, ledger = imported(store, tmp_path / "p.jsonl", log)
    settings = [view_at(ledger, call.step).layout.settings for call in ledger.calls()]
    assert [(each.system, [tool["name"] for tool in each.tools]) for each in settings] == [
        ("Trams.\n\nMetric.", ["read", "rm"]),
        ("More.\n\nTrams.", ["read"]),
    ]
    assert report.warnings == []


def test_what_openclaw_delivered_is_neither_a_call_nor_in_the_prompt(store, tmp_path):
    mirrors = [
        reply(text(words), provider="openclaw", model="delivery-mirror") for words in ("Tuesday.", "A reminder.")
    ]
    _, ledger = imported(
        store, tmp_path / "p.jsonl", session(message("user", "When?"), reply(text("Tuesday.")), *mirrors)
    )
    assert (prompt(ledger), len(ledger.calls())) == ([("user", "When?"), ("assistant", "Tuesday.")], 1)
    assert [text for _, text in said(ledger)] == ["When?", "Tuesday.", "A reminder."]


def test_a_summary_is_sent_in_pi_s_words_and_one_made_by_hand_in_ours(store, tmp_path):
    _, ledger = imported(store, tmp_path / "p.jsonl", pi())
    sent = prompt(ledger)[0][1]
    assert sent.startswith("The conversation history") and sent.endswith("<summary>\nRead the flags.\n</summary>")
    assert "lcm_" not in str(prompt(ledger))
    log = session(*(entry for _ in range(9) for entry in [message("user", "Go on. " * 90), reply(text("Yes. " * 90))]))
    _, long = imported(store, tmp_path / "long.jsonl", log)
    steering.compact(steering.Session(long))
    assert prompt(long)[0][1].startswith("<lcm_summary")
