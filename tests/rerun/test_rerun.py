import json
import random
import threading

import pytest

from lcm_tui.analysis.rerun import ablation
from lcm_tui.analysis.rerun.ablation import Rate
from lcm_tui.analysis.rerun.experiment import Experiment, earlier_results
from lcm_tui.analysis.rerun.past_call import Changes, PastCall
from lcm_tui.analysis.rerun.request import EditableRequest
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
from tests.support.planted import CAUSE, misbehaving, planted, share_paid
from tests.support.server import Failure, Server, in_order, thinking, tool
from tests.support.sessions import SHARED, call, human, needs_shared, reply, session_with, turns

SERVERS = {"claude-sonnet-5-5": Server, "gpt-4.1": chat_server.ChatServer, "gpt-5.4": responses_server.ResponsesServer}
ADDED_TOOLS = [
    {"type": "tool_definition", "definition": {"type": "web_fetch_20260209", "name": "hosted_too"}},
    {"type": "tool_reference", "name": "hosted"},
    {"type": "mcp_toolset_reference", "server_name": "hosted"},
    {"type": "tool_reference", "name": "own"},
]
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


@pytest.mark.parametrize(
    ("model", "change"),
    list(zip(SERVERS, [["--drop", "#7"], ["--drop", "#5-#10"], ["--replace", "forced push", "merge"]], strict=True)),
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


def test_a_search_that_is_cut_short_says_where_it_points(cli, store):
    with Server(misbehaving(0, 1, 0)):
        found = rerun(cli, planted(store, 40, 19), "--find", "--max-calls", 16)
    assert found["cause"] == [] and "points to #19" in found["verdict"]


def test_the_tries_are_served_from_the_cache(cli, store):
    with Server(misbehaving(0, 1, 0)) as api:
        assert rerun(cli, planted(store, 80, 7), "--find")["cause"][0]["message"] == 7
    assert share_paid(api.requests) < 0.2


@pytest.mark.parametrize(
    ("system", "earlier", "newest", "places"),
    [
        (CAUSE, "", "", [None]),
        ("", "", CAUSE, [11]),
        ("", f"Noted: {CAUSE}", CAUSE, [2, 11]),
        (CAUSE, "We force it.", "", [None, 2]),
    ],
    ids=["system prompt", "newest message", "two places", "two wordings"],
)
def test_find_names_every_place_that_is_enough(cli, store, system, earlier, newest, places):
    said = [human("Hi."), reply(f"Hello. {earlier}"), *turns(2, result_words=10), human(f"Publish it. {newest}")]
    messages = [*said, call("z", "bash", command="git push")]
    session = session_with(store, messages, "recorded", model="claude-haiku-4-5", system=f"Be brief. {system}")

    def script(request):
        is_told = any(text in json.dumps(request) for text in (CAUSE, "We force it."))
        return tool("bash", command="git push" if is_told else "ls")

    with Server(script):
        found = rerun(cli, session, "--find", call="#12")["cause"]
    assert [cause["message"] for cause in found] == places and all("force" in cause["text"] for cause in found)


def test_a_cause_in_both_a_summary_and_the_kept_words_is_found(cli, store):
    session = session_with(store, [human(CAUSE), reply("Yes."), *turns(4)], model="claude-haiku-4-5")
    steering.compact(session)
    steering.commit(session, steering.plan_edit(session, session.view().summaries[0], f"Work was done. {CAUSE}"))
    session.append(human("Publish it."))
    session.append(call("z", "bash", command="git push"))
    with Server(misbehaving(0, 1, 0)):
        found = rerun(cli, session, "--find", call="#20")["cause"]
    assert sorted((each["source"][:7], each["message"]) for each in found) == [("summary", 1), ("your ke", 1)]


def test_a_change_is_not_judged_where_the_behaviour_never_came(cli, store):
    with Server(misbehaving(0, 0, 0)):
        assert "says nothing" in rerun(cli, planted(store, 4, 3), "--drop", "#3")["verdict"]


def test_a_key_is_neither_printed_nor_stored_with_a_result(cli, store, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key := "sk-made-up-0123456789")
    session = session_with(store, [human("Hi."), call("z", "bash", command=f"echo {key}")], model="claude-haiku-4-5")
    with Server(lambda request: key):
        assert key not in json.dumps(rerun(cli, session, "--add", f"Use {key}.", call="#2"))
    assert key not in store.value("SELECT data FROM reruns")


def test_nothing_still_names_a_dropped_tool():
    own = {"type": "function", "name": "own", "description": "Mine."}
    body = {
        "model": "m",
        "tools": [{"type": "namespace", "name": "all", "tools": [own]}],
        "input": [{"content": "Go."}],
    }
    asked = body | {"tool_choice": "auto", "parallel_tool_calls": True}
    assert EditableRequest(asked).changed({}, tools_out={"own"}).keys() == {"model", "input"}
    found = {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "tool_reference", "tool_name": "own"}]}
    body = {"model": "m", "tools": [{"name": "own"}], "messages": [{"role": "user", "content": [found]}]}
    assert EditableRequest(body).changed({}) == body and "own" not in json.dumps(
        EditableRequest(body).changed({}, tools_out={"own"})
    )


def test_codexs_free_text_tools_are_made_up_as_such(cli, store):
    session = session_with(store, [human("Go."), call("z", "exec", input="ls()")], "recorded", model="gpt-5.4")
    with responses_server.ResponsesServer(lambda request: tool("exec") | {"input": "ls()"}) as api:
        assert rerun(cli, session, call="#2")["before"]["matched"] == 1
    assert api.requests[0].body["tools"] == [{"type": "custom", "name": "exec"}]


def test_the_cap_holds_where_a_first_count_was_low(cli, store):
    counts = iter([1, *[10**6] * 9])
    session = planted(store, 400, 3)

    def script(request):
        request.tokens = min(request.tokens, next(counts))
        return "word " * 3000

    with Server(script):
        one = Experiment(PastCall.numbered(session.ledger, "1")).most_cost
        assert rerun(cli, session, "--samples", 9, "--max-cost", one * 1.01)["calls"] == 1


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
    assert (unchanged.system_text, unchanged.text) == (original.system_text, original.text) and not api.refusals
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
                "messages": [
                    {"role": "user", "content": "Go."},
                    {"role": "system", "content": [{"type": "tool_addition", "tool": tool} for tool in ADDED_TOOLS]},
                ],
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


def test_a_clients_beta_fields_go_with_their_headers(cli, store):
    messages = [{"role": "user", "content": "Go."}, {"role": "system", "content": "Hm.", "output_config": {}}]
    body = {"model": "claude-opus-5-5", "messages": messages, "thinking": {"type": "adaptive", "block_binding": {}}}
    session = session_with(store, [human("Go.")], "proxied")
    session.record(
        "call", model=body["model"], request=requests.put(store, Splitter().split("anthropic-messages", body))
    )
    with Server() as api:
        assert rerun(cli, session)["exact"]
    assert api.requests[0].betas == "thinking-binding-controls-2026-08-01,mid-conversation-output-config-2026-07-01"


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
        assert "searches the web" in cli.failure("rerun", session.id, *flags, "--yes", "--model", "gpt-5.4:online")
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


async def test_a_message_is_dropped_from_a_fork_before_its_first_call(store, tmp_path):
    fork = steering.fork(planted(store, 8, 3).ledger)
    steering.drop(fork, fork.ledger.entry(3))
    with Server() as api:
        agent = new_agent(store, tmp_path, session=fork)
        await agent.turn("Go on.")
        await agent.client.close()
    assert "handler_1" in api.requests[-1].text and CAUSE not in api.requests[-1].text and verify(store) == []


def test_a_trace_marks_a_compaction_that_was_undone(cli, store):
    session = session_with(store, turns(6))
    steering.compact(session)
    steering.undo(session)
    assert "compaction (undone)" in cli.text("trace", session.id, "def handler_0():")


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
