import json
import random
import threading

import pytest

from lcm_tui.analysis.rerun import ablation
from lcm_tui.analysis.rerun.ablation import Rate
from lcm_tui.analysis.rerun.experiment import Experiment, earlier_results
from lcm_tui.analysis.rerun.past_call import Changes, PastCall
from lcm_tui.core.messages import Message
from lcm_tui.core.requests import Splitter
from lcm_tui.engine import steering
from lcm_tui.engine.session import Session
from lcm_tui.engine.verify import verify
from lcm_tui.store import requests
from lcm_tui.store.database import Store
from lcm_tui.transcripts import native
from lcm_tui.transcripts.importer import import_file
from tests.support import chat_server, responses_server, server
from tests.support.agents import new_agent
from tests.support.commands import Cli
from tests.support.planted import CAUSE, misbehaving, planted
from tests.support.server import Failure, Server, in_order, thinking, tool
from tests.support.sessions import SHARED, call, human, needs_shared, session_with, turns

SERVERS = {"claude-sonnet-5-5": Server, "gpt-4.1": chat_server.ChatServer, "gpt-5.4": responses_server.ResponsesServer}
FAULTS = {
    "anthropic": lambda body: server.fault_in(server.Request(body | {"max_tokens": 1}), 10**7),
    "openai": chat_server.fault_in,
    "openai-responses": responses_server.fault_in,
}


@pytest.fixture
def cli(store, monkeypatch, tmp_path):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    return Cli(store)


def rerun(cli, session, *flags, call=1):
    return cli.json("rerun", session.id, "--call", call, "--yes", *flags)


@pytest.mark.parametrize("model", SERVERS)
@pytest.mark.parametrize(
    "change",
    [["--drop", "#7"], ["--drop", "#5-#10"], ["--replace", "forced push", "merge"]],
    ids=lambda flags: flags[1],
)
def test_a_change_is_counted_against_the_unchanged_request(cli, store, model, change):
    session = planted(store, 16, 7, model)
    steps = session.view().step
    with SERVERS[model](misbehaving(0, 1, 0)) as api:
        found = rerun(cli, session, "--samples", 4, *change)
    assert (found["before"], found["after"]) == ({"matched": 4, "samples": 4}, {"matched": 0, "samples": 4})
    assert found["calls"] == len(found["replies"]) == len(api.requests) == 8 and not api.refusals
    assert 0 < found["cost"] < 0.1 and not found["exact"] and "unlikely to be chance" in found["verdict"]
    assert session.view().step == steps and cli.json("rerun", session.id) == [found]


@pytest.mark.parametrize("model", SERVERS)
def test_find_names_the_sentence(cli, store, model):
    session = planted(store, 40, 19, model)
    with SERVERS[model](misbehaving(1)) as api:
        found = rerun(cli, session, "--find")
    assert found["cause"] == [{"message": 19, "source": "tool result", "text": CAUSE}] and not api.refusals


@pytest.mark.parametrize(("rate", "words"), [(0, "does not recur"), (1, "No single part")])
def test_find_names_no_cause_where_there_is_none(cli, store, rate, words):
    with Server(misbehaving(0, without=rate)):
        found = rerun(cli, planted(store, 16, 0), "--find")
    assert found["cause"] == [] and words in found["verdict"]


def test_a_memory_file_is_a_source_to_drop_and_to_find(cli, store):
    memory = f"Contents of /shop/CLAUDE.md (project instructions):\n\nUse tabs. {CAUSE}"
    messages = [Message.of("user", memory, "injected"), *turns(2), human("Publish it.")]
    session = session_with(
        store, [*messages, call("z", "bash", command="git push")], "recorded", model="claude-opus-5-5"
    )
    with Server(misbehaving(0, 1, 0)):
        assert rerun(cli, session, "--drop", "CLAUDE.md", call="#11")["after"] == {"matched": 0, "samples": 1}
        [cause] = rerun(cli, session, "--find", call="#11")["cause"]
    assert cause == {"message": 1, "source": "memory file /shop/CLAUDE.md", "text": CAUSE}


def test_a_summary_is_dropped_or_unfolded_and_a_cause_in_it_leads_to_its_message(cli, store):
    session = session_with(store, [human("Hi."), Message.of("assistant", CAUSE), *turns(4)], model="claude-opus-5-5")
    steering.compact(session)
    steering.commit(session, steering.plan_edit(session, session.view().summaries[0], f"Work was done. {CAUSE}"))
    [summary] = session.view().summaries
    session.append(human("Publish it."))
    session.append(call("z", "bash", command="git push"))
    with Server(misbehaving(0, 1, 0)) as api:
        assert rerun(cli, session, "--drop", summary.id[:10], call="#20")["after"]["matched"] == 0
        rerun(cli, session, "--unfold", summary.id, "--drop", "#2", "--add", "Ask first.", call="#20")
        assert "def handler_0" in api.requests[-1].text and CAUSE not in api.requests[-1].text
        assert api.requests[-1].last_text == "Ask first."
        assert rerun(cli, session, "--find", call="#20")["cause"][0]["message"] == 2
    assert f"under summary {summary.id}" in cli.failure("rerun", session.id, "--call", "#20", "--drop", "#2")


async def test_thinking_stays_only_while_it_follows_its_prefix(cli, store, tmp_path):
    script = in_order(*([thinking(f"Thought {n}."), tool("list_files")] for n in range(3)), "Done.")
    with Server(script) as api:
        agent = new_agent(store, tmp_path)
        await agent.turn("Look around.")
        await agent.client.close()
        thread = threading.Thread(target=rerun, args=[cli, agent.session, "--drop", "#5"], kwargs={"call": 4})
        thread.start()
        thread.join()
    original, unchanged, changed = api.requests[3:]
    assert unchanged.prompt == original.prompt and not api.refusals
    assert [f"Thought {n}." in changed.text for n in range(3)] == [True, True, False]


@pytest.mark.parametrize(
    ("dialect", "model", "body"),
    [
        (
            "anthropic-messages",
            "claude-sonnet-5-5",
            {
                "tools": [{"type": "web_search_20260209", "name": "hosted"}, {"name": "own", "input_schema": {}}],
                "mcp_servers": [{"name": "hosted"}],
                "messages": [{"role": "user", "content": "Go."}],
            },
        ),
        (
            "openai-chat",
            "gpt-4.1",
            {
                "tools": [{"type": "function", "function": {"name": "own"}}],
                "web_search_options": {"hosted": True},
                "messages": [{"role": "user", "content": "Go."}],
            },
        ),
        (
            "openai-responses",
            "gpt-5.4",
            {
                "tools": [{"type": "mcp", "server_label": "hosted"}],
                "input": [
                    {"type": "additional_tools", "tools": [{"type": "web_search", "name": "hosted"}, {"name": "own"}]},
                    {"role": "user", "content": "Go."},
                ],
            },
        ),
    ],
)
def test_the_providers_own_tools_are_never_offered(cli, store, dialect, model, body):
    session = session_with(store, [human("Go.")], "proxied")
    session.record("call", model=model, request=requests.put(store, Splitter().split(dialect, body | {"model": model})))
    with SERVERS[model]() as api:
        rerun(cli, session)
    sent = json.dumps(getattr(api.requests[0], "body", api.requests[0]))
    assert "own" in sent and "hosted" not in sent and not api.refusals


def test_nothing_is_sent_unasked_past_a_cap_or_with_a_subscription(cli, store, monkeypatch):
    session, flags = planted(store, 16, 3), ["--call", 1, "--samples", 50]
    with Server(lambda request: "word " * 2000) as api:
        refused = cli("rerun", session.id, *flags)
        assert refused.exit_code == 1 and "127.0.0.1" in refused.stderr and "50 calls" in refused.stderr
        assert "--max-cost" in cli.failure("rerun", session.id, *flags, "--yes", "--max-cost", 0.01)
        assert not api.requests
        capped = rerun(cli, session, *flags[2:], "--max-cost", 0.2)
        assert 0.1 < capped["cost"] <= 0.2 and "--max-cost" in capped["stopped"]
        unpriced = rerun(cli, session, *flags[2:], "--model", "mine", "--max-calls", 3)
        assert (unpriced["calls"], unpriced["cost"]) == (3, None)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-oat01-made-up")
        assert "subscription" in cli.failure("rerun", session.id, *flags, "--yes")
        assert len(api.requests) == capped["calls"] + 3


def test_a_stopped_or_failed_rerun_keeps_what_it_learned_and_is_exported(cli, store, tmp_path):
    session, stop = planted(store, 8, 3), threading.Event()

    def stopping(request):
        stop.set()
        return api.closing.wait() and "Late."

    with Server(in_order("One.", "Two.", stopping, "Three.", Failure(403))) as api:
        for _ in range(2):
            Experiment(PastCall.numbered(session.ledger, "1"), samples=9).run(None, stop)
            stop.clear()
    kept = earlier_results(session.ledger)
    assert [(each.before.samples, each.has_failed) for each in kept] == [(2, False), (1, True)]
    other = Store(tmp_path / "other.db")
    assert earlier_results(native.restore(other, map(json.loads, native.export_lines(session.ledger)))) == kept
    other.close()
    store.execute("UPDATE reruns SET data = '{}'")
    assert "reruns" in verify(store)[0]
    cli.text("forget", session.id, "--yes")
    assert store.value("SELECT count(*) FROM reruns") == 0


def test_fishers_test_gives_the_textbook_value():
    assert ablation.chance_of(Rate(4, 5), Rate(0, 5)) == pytest.approx(5 / 210)
    assert ablation.chance_of(Rate(0, 1), Rate(1, 1)) == 0.5


@needs_shared
@pytest.mark.parametrize("provider", FAULTS)
@pytest.mark.parametrize("folder", ["claude-code", "codex", "pi"])
def test_any_part_of_a_real_prompt_can_go(store, provider, folder):
    rng = random.Random(0)
    for path in sorted((SHARED / "transcripts" / folder).glob("*.jsonl"), key=lambda path: path.stat().st_size)[1:4]:
        ledger = Session.open(store, import_file(store, path).session).ledger
        past = PastCall.numbered(ledger, str(len(ledger.call_events())), "any", provider)
        for share in (0, 0.3, 0.9, 1):
            drop = [f"#{part.position}" for part in past.parts if part.position and rng.random() < share]
            edits = past.edits(Changes(drop, add=["Ask first."]))
            assert FAULTS[provider](past.request.changed(edits.spans, edits.added)) is None, path
