import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx2
import pytest

from lcm_tui.analysis.costs import spending
from lcm_tui.analysis.history import history_of_ledger
from lcm_tui.core.summaries import OPAQUE, RECORDED
from lcm_tui.dialects import anthropic
from lcm_tui.engine import steering
from lcm_tui.engine.session import Session
from lcm_tui.proxy.callers import Caller
from lcm_tui.proxy.directory import Options
from lcm_tui.proxy.recorder import Recorder
from lcm_tui.store import catalog, requests
from lcm_tui.store.database import Store
from lcm_tui.store.processes import running
from lcm_tui.transcripts.discovery import Found
from lcm_tui.ui.screens import listing
from tests.support.proxied import AGENTS, AnthropicAgent, ResponsesAgent, Running, file_text, reader, texts
from tests.support.responses_server import ResponsesServer
from tests.support.server import Failure, Server, blocks, in_order, tool

CLAUDE = {"x-claude-code-session-id": "one", "user-agent": "claude-cli/2.1"}
TOOLS = [{"name": "read", "input_schema": {"type": "object"}}]
SUMMARY = "The user wants the parser fixed. Three files were read, and none of them was changed."


def turns(*said):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(said)]


def ask(proxy, messages, headers=None, **body):
    response = proxy.post({"model": "m", "max_tokens": 50, "messages": messages, **body}, headers=headers)
    assert response.status_code == 200, response.text


def lineage(ledger):
    info = catalog.info(ledger)
    return info.relation, info.parent


@pytest.fixture
def echoing(tmp_path):
    """Its model answers `x` with `re x`."""
    with (
        Server(lambda request: f"re {request.last_text[:40]}") as server,
        Running(tmp_path / "s.db", server.url) as proxy,
    ):
        proxy.server = server
        yield proxy
    assert proxy.warnings == []


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("kind", AGENTS)
def test_each_call_is_stored_exactly_and_the_history_once(tmp_path, kind, stream):
    with kind.serves(reader(2)) as server, Running(tmp_path / "s.db", server.url) as proxy:
        agent = kind(proxy.url, stream=stream)
        agent.say("Fix the parser.")
        agent.say("And the lexer.")
        [ledger] = proxy.sessions()
        assert running(ledger.store) == {ledger.id}
    assert running(ledger.store) == set()
    assert [entry.origin for entry in ledger.entries()] == ["human", *["agent", "tool"] * 2, "agent"] * 2
    assert texts(ledger)[2] == file_text("src/part_1.py") and catalog.info(ledger).title == "Fix the parser."
    for call, request in zip(ledger.calls(), server.requests, strict=True):
        sent = requests.get(ledger.store, ledger.event(call.step).data["request"])
        assert sent.body == getattr(request, "body", request) and call.usage.prompt == request.tokens
        assert 0 <= call.latency < 60
    assert ledger.store.value("SELECT count(*) FROM request_links") <= len(agent.history) + 1
    assert "--manage" in steering.compact(Session(ledger)).reason
    settings = ledger.layout(ledger.head()).settings
    assert (settings.system, [tool["name"] for tool in settings.tools]) == ("You are a careful agent.", ["read"])


@pytest.mark.parametrize("headers", [None, CLAUDE])
def test_marks_forms_reminders_and_a_restart_do_not_part_a_session(tmp_path, headers):
    marked = [{"type": "text", "text": "one", "cache_control": {"type": "ephemeral"}}]
    reminder = "<system-reminder>It is late.</system-reminder>"
    with Server(lambda request: "fine") as server:
        with Running(tmp_path / "s.db", server.url) as proxy:
            ask(proxy, turns(marked), headers)
            ask(proxy, turns("one", blocks("fine\n"), blocks(["two", reminder])), headers)
        with Running(tmp_path / "s.db", server.url) as proxy:
            ask(proxy, turns(blocks("one"), "fine", "two", "fine", "three"), headers, model="other")
            [ledger] = proxy.sessions()
    assert texts(ledger) == ["one", "fine", "two", reminder, "fine", "three", "fine"]
    assert [text for _, text in ledger.typed()] == ["one", "two", "three"]
    assert [call.model for call in ledger.calls()] == ["m", "m", "other"]


@pytest.mark.parametrize("kind", AGENTS)
def test_a_retry_adds_no_message(tmp_path, kind):
    with (
        kind.serves(in_order(Failure(529, "Overloaded"), "Hi.")) as server,
        Running(tmp_path / "s.db", server.url) as proxy,
    ):
        kind(proxy.url, max_retries=1).say("Hello.")
        [ledger] = proxy.sessions()
    assert texts(ledger) == ["Hello.", "Hi."] and len(ledger.calls()) == 2
    assert ledger.find_events("error")[0].data["message"].startswith("The upstream answered 529: Overloaded")


def test_an_answered_request_again_branches_only_if_the_reply_differs(echoing):
    for messages in (turns("a"), turns("a", "re a", "b"), turns("a", "re a", "b")):
        ask(echoing, messages)
    [first] = echoing.sessions()
    echoing.server.script = lambda request: "otherwise"
    ask(echoing, turns("a", "re a", "b"))
    ask(echoing, turns("a", "re a", "b", "otherwise", "c"))
    first, second = echoing.sessions()
    assert texts(first) == ["a", "re a", "b", "re b"] and len(first.find_events("aside")) == 1
    assert texts(second) == ["a", "re a", "b", "otherwise", "c", "otherwise"]
    assert lineage(second) == ("branch", first.id) and all(call.usage for call in second.calls())


@pytest.mark.parametrize("headers", [None, CLAUDE])
def test_a_rewind_is_a_branch_and_both_can_go_on(echoing, headers):
    for said in (
        ["a"],
        ["a", "re a", "b"],
        ["a", "re a", "c"],
        ["a", "re a", "b", "re b", "d"],
        ["a", "re a", "c", "re c", "e"],
    ):
        ask(echoing, turns(*said), headers)
    first, second = echoing.sessions()
    assert (texts(first)[::2], texts(second)[::2]) == (["a", "b", "d"], ["a", "c", "e"])
    assert lineage(second) == ("branch", first.id)


def test_words_added_to_an_interrupted_turn_carry_it_on(echoing):
    echoing.server.script = in_order(Failure(500), "Done.")
    assert echoing.post({"model": "m", "max_tokens": 9, "messages": turns("a")}, headers=CLAUDE).status_code == 500
    ask(echoing, turns(blocks(["a", "[Request interrupted by user]", "b"])), CLAUDE)
    [ledger] = echoing.sessions()
    assert [text for _, text in ledger.typed()] == ["a", "b"]


def test_runs_that_only_begin_alike_are_sessions_of_their_own(echoing):
    for name in ("one", "two"):
        ask(echoing, turns("a"), {"x-session-id": name})
    for name in ("one", "two"):
        ask(echoing, turns("a", "re a", name), {"x-session-id": name})
    ask(echoing, turns("a"))
    assert [(texts(each)[::2], lineage(each)[0]) for each in echoing.sessions()] == [
        (["a", "one"], ""),
        (["a", "two"], ""),
        (["a"], ""),
    ]


@pytest.mark.parametrize(
    ("parent", "child"),
    [
        (CLAUDE, CLAUDE | {"x-claude-code-agent-id": "a1"}),
        (CLAUDE, CLAUDE),
        ({"session-id": "r", "thread-id": "r"}, {"session-id": "r", "thread-id": "c", "x-codex-parent-thread-id": "r"}),
        ({"x-opencode-session-id": "p"}, {"x-opencode-session-id": "c", "x-opencode-parent-session-id": "p"}),
    ],
)
def test_a_subagent_is_a_child_and_its_task_is_not_the_persons(echoing, parent, child):
    ask(echoing, turns("a"), parent, tools=TOOLS, system="Lead.")
    ask(echoing, turns("look around"), child, tools=TOOLS, system="Explore.")
    ask(echoing, turns("a", "re a", "b"), parent, tools=TOOLS, system="Lead.")
    main, sub = echoing.sessions()
    assert lineage(sub) == ("subagent", main.id) and catalog.info(sub).parent_step == main.entry(2).step
    assert (texts(main)[::2], catalog.info(sub).title, list(sub.typed())) == (["a", "b"], "look around", [])
    assert running(main.store) == {main.id}


def test_an_unknown_side_request_that_comes_first_is_not_taken_for_the_parent(echoing):
    ask(echoing, turns("Is this a new topic?"), CLAUDE, system="Classify.")
    ask(echoing, turns("a"), CLAUDE, tools=TOOLS)
    ask(echoing, turns("Search the web."), CLAUDE, tools=TOOLS, system="Search.")
    ask(echoing, turns("look around"), CLAUDE | {"x-claude-code-agent-id": "a1"}, tools=TOOLS)
    _, main, *children = echoing.sessions()
    assert [lineage(each) for each in (main, *children)] == [("", None), *[("subagent", main.id)] * 2]


def test_the_gauge_knows_where_claude_code_compacts(echoing):
    ask(echoing, turns("a"), CLAUDE, model="claude-opus-5-6")
    assert Session(echoing.sessions()[0]).settings.limit == 367_000


def test_the_same_words_under_another_system_prompt_are_no_retry(echoing):
    ask(echoing, turns("a"), system="Name this chat.")
    ask(echoing, turns("a"), system="Help.")
    assert [Session(each).settings.system for each in echoing.sessions()] == ["Name this chat.", "Help."]


def test_side_requests_stay_out_of_the_history_but_are_paid_for(echoing):
    ask(echoing, turns("a"), CLAUDE, system="You are a title generator.")
    ask(echoing, turns("a"), CLAUDE, tools=TOOLS)
    ask(echoing, turns("a", "re a", "[SUGGESTION MODE: what next?]"), CLAUDE, tools=TOOLS)
    ask(echoing, turns("Is this command safe?"), CLAUDE)
    ask(echoing, turns("a", "re a", "b"), CLAUDE, tools=TOOLS)
    [ledger] = echoing.sessions()
    assert texts(ledger) == ["a", "re a", "b", "re b"] and len(ledger.calls()) == 2
    asides = ledger.find_events("aside")
    assert [event.data["reason"] for event in asides] == ["title", "suggestion", "side request"]
    spent = spending(ledger)
    assert (spent.agent.calls, spent.side.calls, spent.summarizer.calls, spent.total.calls) == (2, 3, 0, 5)


@pytest.mark.parametrize(
    ("headers", "opening", "kept"),
    [
        (CLAUDE, [f"This session is being continued from a previous conversation.\n{SUMMARY}"], 2),
        (None, [f"The conversation history before this point was compacted:\n{SUMMARY}"], 4),
        ({"x-opencode-session-id": "s"}, ["What did we do so far?", SUMMARY, "Go on."], 0),
        (None, [f"Earlier: {SUMMARY}"], 4),
    ],
)
def test_the_clients_own_compaction_is_a_summary_in_the_dag(tmp_path, headers, opening, kept):
    with Server(in_order(*(tool("read", path=name) for name in "abcd"))) as server:
        with Running(tmp_path / "s.db", server.url) as proxy:
            agent = AnthropicAgent(proxy.url, headers=headers)
            agent.history = turns("Never touch the billing tables.")
            for _ in range(4):
                agent.step()
            agent.history = turns(*opening) + agent.history[len(agent.history) - kept :]
            agent.step()
        with Running(tmp_path / "s.db", server.url) as proxy:
            agent.connect(proxy.url)
            agent.say("More.")
            [ledger] = proxy.sessions()
    [summary] = [ledger.summaries.get(id) for id in ledger.layout(ledger.head()).summaries]
    assert (summary.method, summary.first, summary.last) == (RECORDED, 1, 9 - (kept or 1))
    assert (
        SUMMARY in summary.text and SUMMARY not in "".join(texts(ledger)) and texts(ledger)[-2:] == ["More.", "Done."]
    )


def test_an_encrypted_compaction_keeps_the_result_that_only_its_request_held(tmp_path):
    with ResponsesServer(reader(5)) as server, Running(tmp_path / "s.db", server.url) as proxy:
        agent = ResponsesAgent(proxy.url, headers={"thread-id": "t"})
        agent.history = turns("Fix it.")
        agent.step()
        ask_for = {"model": "m", "input": [*agent.history, {"type": "compaction_trigger"}]}
        assert proxy.post(ask_for, "/v1/responses", {"thread-id": "t"}).status_code == 200
        agent.history = [*turns("Fix it."), {"type": "compaction", "encrypted_content": "sealed"}]
        agent.step()
        [ledger] = proxy.sessions()
    layout = ledger.layout(ledger.head())
    assert [ledger.summaries.get(id).method for id in layout.summaries] == [OPAQUE]
    assert [quote.position for quote in layout.quotes] == [1] and texts(ledger)[2] == file_text("src/part_1.py")


def test_results_that_the_client_cleared_are_a_microcompaction(tmp_path):
    with (
        Server(in_order(tool("read", path="a"), tool("read", path="b"))) as server,
        Running(tmp_path / "s.db", server.url) as proxy,
    ):
        agent = AnthropicAgent(proxy.url)
        agent.say("Read.")
        agent.history[2]["content"][0]["content"] = "[Old tool result content cleared]"
        agent.say("More.")
        [ledger] = proxy.sessions()
    assert list(ledger.layout(ledger.head()).stand_ins) == [3] and texts(ledger)[2] == file_text("a")


@pytest.mark.parametrize("manage", [False, True])
def test_a_history_that_the_upstream_keeps_is_recorded_and_left_alone(tmp_path, manage):
    with (
        ResponsesServer(lambda request: f"re {request.last_text}") as server,
        Running(tmp_path / "s.db", server.url, manage=manage) as proxy,
    ):
        body = {"model": "m"}
        for said in "abc":
            body |= {"previous_response_id": proxy.post(body | {"input": said}, "/v1/responses").json()["id"]}
        ledger = proxy.sessions()[-1]
    assert texts(ledger) == ["a", "re a", "b", "re b", "c", "re c"] and server.requests[-1].body["input"] == "c"
    assert len(proxy.warnings) == manage


@pytest.mark.parametrize("manage", [False, True])
def test_several_agents_share_one_proxy_at_once(tmp_path, manage):
    together, numbers = threading.Barrier(6, timeout=60), iter(range(1000))

    def script(request):
        together.wait()
        return f"Reply {next(numbers)}."

    def run(name):
        history = turns("The same opening.")
        for turn in range(4):
            reply = proxy.post({"model": "m", "max_tokens": 9, "messages": history}).json()
            history += [
                {"role": "assistant", "content": reply["content"]},
                {"role": "user", "content": f"{name}{turn}"},
            ]
        return [message["content"][0]["text"] for message in history[1::2]]

    with (
        Server(script) as server,
        Running(tmp_path / "s.db", server.url, manage=manage) as proxy,
        ThreadPoolExecutor(6) as pool,
    ):
        seen = list(pool.map(run, "abcdef"))
        assert sorted(texts(ledger)[1::2] for ledger in proxy.sessions()) == sorted(seen)
    assert proxy.warnings == [] and "lcm_" not in json.dumps(server.requests)


@pytest.mark.parametrize("order", ["ab", "ba"])
@pytest.mark.parametrize("sign", ["folder", "system", "connection"])
def test_two_agents_that_got_the_same_greeting_keep_their_own_sessions(echoing, sign, order):
    systems = {"folder": "At {1}. <cwd>\n/{0}\n</cwd>", "system": "You are {0}.", "connection": "Help."}
    with httpx2.Client(trust_env=False) as a, httpx2.Client(trust_env=False) as b:

        def say(name, *said):
            body = {"model": "m", "max_tokens": 9, "system": systems[sign].format(name, len(said))}
            client = b if (sign, name) == ("connection", "b") else a
            client.post(f"{echoing.url}/v1/messages", json=body | {"messages": turns(*said)})

        for name in "ab":
            say(name, "hi")
        for name in order:
            say(name, "hi", "re hi", "go")
        for name in order:
            say(name, "hi", "re hi", "go", "re go", name)
    assert [(texts(each)[::2], lineage(each)[0]) for each in echoing.sessions()] == [
        (["hi", "go", name], "") for name in "ab"
    ]


def test_runs_in_two_folders_never_share_a_session(tmp_path):
    with Server(lambda request: "Hello.") as server:
        for folder, said in [("/a", ["hi"]), ("/b", ["hi", "Hello.", "b"]), ("/a", ["hi", "Hello.", "a"])]:
            with Running(tmp_path / "s.db", server.url, folder=folder) as proxy:
                ask(proxy, turns(*said))
                sessions = proxy.sessions()
    assert [(catalog.info(each).folder, texts(each)[2]) for each in sessions] == [("/a", "a"), ("/b", "b")]


@pytest.mark.parametrize(
    "noted",
    [
        lambda said, note: [*turns(said), *turns(note)],
        lambda said, note: [*turns(note), *turns(said)],
        lambda said, note: turns(blocks([said, note])),
        lambda said, note: turns(f"{said}\n\n{note}"),
    ],
    ids=["after", "before", "block", "text"],
)
def test_a_note_that_the_client_does_not_keep_adds_only_itself(tmp_path, noted):
    history = []
    with Server(lambda request: f"Reply {len(request['messages'])}.") as server:
        for numbers in (range(4), range(4, 8)):
            with Running(tmp_path / "s.db", server.url) as proxy:
                for number in numbers:
                    messages = history + noted(f"Step {number}.", f"It is {number} o'clock.")
                    ask(proxy, messages)
                    history += turns(f"Step {number}.", f"Reply {len(messages)}.")
                [ledger] = proxy.sessions()
    assert len(ledger.calls()) == 8 and ledger.head().position <= 3 * 8 and not ledger.layout(ledger.head()).summaries
    # Only the next request shows what the newest one's note was.
    for typed in (ledger.typed(), history_of_ledger(ledger).typed):
        assert [text for _, text in typed][:7] == [f"Step {number}." for number in range(7)]


def test_a_note_on_a_tool_result_is_no_clearing(tmp_path):
    with Server() as server, Running(tmp_path / "s.db", server.url) as proxy:
        agent = AnthropicAgent(proxy.url, read=lambda path: f"{file_text(path)}\nIt is late.")
        agent.history = turns("Read.")
        server.script = lambda request: tool("read", path=str(len(server.requests)))
        for _ in range(4):
            agent.step()
            for item in agent.history[2:-1:2]:
                item["content"][0]["content"] = item["content"][0]["content"].removesuffix("\nIt is late.")
        [ledger] = proxy.sessions()
    assert not ledger.layout(ledger.head()).stand_ins


def test_a_fallback_and_an_advisor_are_charged_to_their_own_models(tmp_path):
    passes = [("advisor_message", "advisor", 7), ("message", "m", 0), ("fallback_message", "other", 5)]
    iterations = [{"type": kind, "model": model, "input_tokens": 9, "output_tokens": n} for kind, model, n in passes]
    answer = anthropic.reply({"content": "Hi.", "usage": {"speed": "fast", "iterations": iterations}})
    with closing(Recorder(tmp_path / "s.db", Options(), pytest.fail)) as recorder:
        body = json.dumps({"model": "m", "messages": turns("a")}).encode()
        recorder.finish(recorder.arrive(anthropic, Caller.of({}), body, ahead=True), answer, 0)
    ledger = catalog.find(store := Store(tmp_path / "s.db"), catalog.sessions(store)[0].id)
    assert [(call.model, call.usage.tier) for call in ledger.calls() if call.usage] == [("other", "fast")]
    assert [event.data["model"] for event in ledger.find_events("aside")] == ["advisor"]


@pytest.mark.parametrize(("minutes_later", "rows"), [(0, [["the agent's own log"]]), (10, [[], []])])
def test_a_wrapped_run_is_listed_once_unless_it_went_on_without_us(echoing, monkeypatch, minutes_later, rows):
    id = "01a2c6ba-2421-7393-84f2-c8c3be90c10b"
    ask(echoing, turns("a"), {"thread-id": id})
    location = echoing.path.with_name(f"rollout-2026-12-30T11-33-00-{id}.jsonl")
    monkeypatch.setattr(
        listing, "discover", lambda warn: [Found(str(location), "Codex", 0, time.time() + minutes_later * 60)]
    )
    assert [[each.lineage for each in root.derived] for root in listing.listings(echoing.settled(), {})] == rows


@pytest.mark.parametrize(("is_same", "rows"), [(True, [["the agent's own log"]]), (False, [[], []])])
def test_a_run_without_a_session_id_is_known_by_its_replies(echoing, monkeypatch, is_same, rows):
    reply = echoing.post({"model": "m", "max_tokens": 50, "messages": turns("a")}).json()
    log = echoing.path.with_name("pi.jsonl")
    size = log.write_text(json.dumps({"message": {"responseId": reply["id"] if is_same else "msg_other"}}))
    monkeypatch.setattr(listing, "discover", lambda warn: [Found(str(log), "pi", size, time.time())])
    assert [[each.lineage for each in root.derived] for root in listing.listings(echoing.settled(), {})] == rows
