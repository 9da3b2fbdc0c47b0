import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from lcm_tui.analysis.costs import spending
from lcm_tui.engine import steering
from lcm_tui.engine.session import Session
from lcm_tui.proxy import recorder
from lcm_tui.store import requests
from lcm_tui.text.kept_words import Edit
from tests.support.proxied import (
    AGENTS,
    KEY,
    AnthropicAgent,
    ChatAgent,
    ResponsesAgent,
    Running,
    file_text,
    reader,
    texts,
    until,
)
from tests.support.responses_server import ResponsesServer
from tests.support.server import Server, blocks, in_order, thinking, tool

WINDOW = 8000
CLAUDE = {"x-claude-code-session-id": "one", "user-agent": "claude-cli/2.1"}
RULES = (
    "<system-reminder>\nProject instructions from CLAUDE.md:\nIndent with tabs.\nShip on Fridays.\n</system-reminder>"
)


def without_marks(value):
    if isinstance(value, dict):
        return {key: without_marks(item) for key, item in value.items() if key != "cache_control"}
    return [without_marks(item) for item in value] if isinstance(value, list) else value


def sent_items(request):
    body = getattr(request, "body", request)
    return without_marks(body.get("messages") or body["input"])


@pytest.mark.parametrize("kind", AGENTS)
def test_a_history_of_several_windows_is_never_refused(tmp_path, kind):
    with (
        kind.serves(reader(7), WINDOW) as server,
        Running(tmp_path / "s.db", server.url, manage=True, window=WINDOW) as proxy,
    ):
        agent = kind(proxy.url)
        for said in ("Never touch the billing tables.", "Now look at the cache.", "Last, tidy the imports."):
            agent.stream = not agent.stream
            agent.say(said)
        [ledger] = proxy.sessions()
    assert (server.refusals, proxy.warnings) == ([], [])
    assert len(texts(ledger)) == 3 * 16 and file_text("src/part_1.py") in texts(ledger)
    last = server.requests[-1]
    assert "<lcm_summary" in last.text and file_text("src/part_1.py") not in last.text
    assert "Never touch the billing tables." in last.text and "Last, tidy the imports." in last.text
    assert "lcm_grep" not in last.text and "lcm_describe" not in last.text
    calls = [ledger.event(call.step) for call in ledger.calls()]
    assert 2 < len({call.layout_key for call in calls}) < len(calls) / 2
    for index, (call, request) in enumerate(zip(calls, server.requests, strict=True)):
        assert requests.get(ledger.store, call.data["request"]).body == getattr(request, "body", request)
        if index and calls[index - 1].layout_key == call.layout_key:
            before = sent_items(server.requests[index - 1])
            assert json.dumps(sent_items(request)[: len(before)]) == json.dumps(before)


def test_encrypted_reasoning_in_the_tail_passes_as_it_came(tmp_path):
    with (
        ResponsesServer(reader(12), WINDOW) as server,
        Running(tmp_path / "s.db", server.url, manage=True, window=WINDOW) as proxy,
    ):
        agent = ResponsesAgent(proxy.url)
        agent.say("Read it all.")
    first_folded = next(request for request in server.requests if "<lcm_summary" in request.text)
    tail = first_folded.body["input"][1:]
    assert tail[0]["type"] == "reasoning" and all(item in agent.history for item in tail)


@pytest.mark.parametrize(
    ("kind", "strategy"),
    [
        *((kind, "verbatim") for kind in AGENTS),
        *zip([*AGENTS, AnthropicAgent], ["retrieve", "flat", "mask", "truncate"], strict=True),
    ],
)
def test_every_strategy_makes_requests_that_are_taken(tmp_path, kind, strategy):
    flags = {"manage": True, "window": WINDOW, "strategy": strategy}
    with kind.serves(reader(4), WINDOW) as server, Running(tmp_path / "s.db", server.url, **flags) as proxy:
        agent = kind(proxy.url, stream=False)
        for turn in range(3):
            agent.say(f"Do part {turn}.")
        assert len(proxy.sessions()) == 1
    assert (server.refusals, proxy.warnings) == ([], [])
    assert "Do part 2." in server.requests[-1].text


def test_standing_text_stays_in_its_current_version_and_is_not_the_task(tmp_path):
    def environment(folder):
        return {"role": "developer", "content": f"<environment_context>\n<cwd>{folder}</cwd>\n</environment_context>"}

    with (
        ResponsesServer(reader(6), WINDOW) as server,
        Running(tmp_path / "s.db", server.url, manage=True, window=WINDOW) as proxy,
    ):
        agent = ResponsesAgent(proxy.url)
        rules = {"role": "user", "content": "# AGENTS.md instructions for /old\n\nIndent with tabs."}
        agent.history = [rules, environment("/old")]
        agent.say("Fix the parser.")
        agent.history += [{"role": "user", "content": "<turn_aborted>Stopped.</turn_aborted>"}, environment("/new")]
        agent.history += [{"role": "user", "content": "Now fix the lexer."}, environment("/newest")]
        for _ in range(13):
            agent.step()
        [ledger] = proxy.sessions()
    items = server.requests[-1].body["input"]
    assert items[:2] == [rules, environment("/newest")]
    assert environment("/old") not in items and environment("/new") not in items
    assert ledger.message(ledger.newest_human()).typed == "Now fix the lexer."
    assert server.requests[-1].text.count("AGENTS.md") == 1, "the name index repeats it"
    assert "Now fix the lexer." in server.requests[-1].text and not server.refusals


def test_rules_beside_the_first_request_stay_once_and_follow_an_edit(tmp_path):
    with (
        Server(reader(9), WINDOW) as server,
        Running(tmp_path / "s.db", server.url, manage=True, window=WINDOW) as proxy,
    ):
        agent = AnthropicAgent(proxy.url)
        agent.say(blocks([RULES, "Fix the parser."]))
        assert "<lcm_summary" in server.requests[-1].text and server.requests[-1].text.count(RULES) == 1
        agent.history[0]["content"][0]["text"] = edited = RULES.replace("tabs", "spaces")
        agent.say("Carry on.")
        assert len(proxy.sessions()) == 1
    for request in server.requests[10:]:
        assert request["messages"][0]["content"][0]["text"] == edited and RULES not in request.text
    assert not server.refusals


def test_files_that_a_client_attached_are_history_and_a_list_of_changes_is_not(tmp_path):
    listings = [f"<system-reminder>\nThese tools are now available:\n{name}\n</system-reminder>" for name in "AB"]
    attached = f"<system-reminder>\nThe file a.py:\n{file_text('a.py', 150)}\n</system-reminder>"
    with (
        Server(reader(4), WINDOW) as server,
        Running(tmp_path / "s.db", server.url, manage=True, window=WINDOW) as proxy,
    ):
        agent = AnthropicAgent(proxy.url)
        for said in ([RULES, attached, listings[0], "One."], [listings[1], "Two."], ["Three."]):
            agent.say(blocks(said))
    sent = server.requests[-1].text
    assert [sent.count(text) for text in (RULES, *listings, attached)] == [1, 1, 1, 0] and not server.refusals


@pytest.mark.parametrize("marked", [0, 1, 2])
def test_a_folded_prompt_has_cache_marks_and_keeps_unknown_fields(tmp_path, marked):
    mark = {"type": "ephemeral", "ttl": "1h"}
    history = []
    for number in range(14):
        history += [{"role": "user", "content": file_text(number)}, {"role": "assistant", "content": f"Seen {number}."}]
    history.append({"role": "user", "content": "And now?", "novel": 1})
    for item in history[len(history) - marked :]:
        item["content"] = [{"type": "text", "text": item["content"], "cache_control": mark}]
    system = [{"type": "text", "text": text, "cache_control": mark} for text in ("One.", "Two.")]
    body = {"model": "m", "max_tokens": 9, "system": system, "messages": history, "novel": {"big": 2**70, "é": 1.5}}
    with Server(window=WINDOW) as server, Running(tmp_path / "s.db", server.url, manage=True, window=WINDOW) as proxy:
        assert proxy.post(body).status_code == 200
    [sent] = server.requests
    assert sent | {"messages": None} == body | {"messages": None} and sent["messages"][-1]["novel"] == 1
    ours = [block for block in sent["messages"][0]["content"] if "cache_control" in block]
    assert [block["cache_control"] for block in ours] == [mark if marked else {"type": "ephemeral"}]
    assert sent["messages"][-1] == history[-1]


@pytest.mark.parametrize("kind", AGENTS)
def test_a_new_result_goes_whole_if_it_fits_and_else_names_no_tool(tmp_path, kind):
    script = in_order(*(tool("read", path=path) for path in ("200", "210", "2000")), "Done.")
    with (
        kind.serves(script, WINDOW) as server,
        Running(tmp_path / "s.db", server.url, manage=True, window=WINDOW) as proxy,
    ):
        kind(proxy.url, read=lambda lines: file_text("big", int(lines))).say("Read them.")
        [ledger] = proxy.sessions()
    assert [request.results for request in server.requests[1:3]] == [[file_text("big", 200)], [file_text("big", 210)]]
    [reference] = server.requests[3].results
    assert "2,000 lines" in reference and "lcm_" not in reference and file_text("big", 2000) in texts(ledger)
    assert not server.refusals


@pytest.mark.parametrize(
    ("kind", "options"), [*((kind, {}) for kind in AGENTS), (ResponsesAgent, {"fails_in_stream": True})]
)
def test_a_prompt_that_is_too_long_is_compacted_and_sent_once_more(tmp_path, kind, options):
    with (
        kind.serves(reader(11), WINDOW, **options) as server,
        Running(tmp_path / "s.db", server.url, manage=True) as proxy,
    ):
        kind(proxy.url).say("Read it all.")
        [ledger] = proxy.sessions()
    assert len(server.refusals) == 1 and len(server.requests) == 13
    assert [event.kind for event in ledger.find_events("error", "compaction")][:2] == ["error", "compaction"]


def test_a_second_refusal_reaches_the_client(tmp_path):
    with Server(window=100) as server, Running(tmp_path / "s.db", server.url, manage=True) as proxy:
        agent = AnthropicAgent(proxy.url)
        with pytest.raises(agent.sdk.BadRequestError, match="context limit"):
            agent.say("Hello.")
    assert len(server.requests) <= 2


@pytest.mark.parametrize("kind", [AnthropicAgent, ChatAgent])
def test_steering_from_outside_takes_effect_before_the_next_call(tmp_path, kind):
    with kind.serves(reader(9)) as server, Running(tmp_path / "s.db", server.url, manage=True) as proxy:
        agent = kind(proxy.url)
        agent.history.append({"role": "user", "content": "Read it all."})
        for _ in range(4):
            agent.step()
        session, first = Session(proxy.sessions()[0]), file_text("src/part_1.py")

        def is_sent_after(change):
            assert change.changed
            agent.step()
            return first in server.requests[-1].text

        assert not is_sent_after(steering.compact(session))
        assert is_sent_after(steering.pin(session, session.ledger.entry(3)))
        assert not is_sent_after(steering.undo(session))
        assert is_sent_after(steering.undo(session)) and "<lcm_summary" not in server.requests[-1].text
        assert len(proxy.sessions()) == 1
    assert (server.refusals, proxy.warnings) == ([], [])


@pytest.mark.parametrize("again", ["Go on.", "Go on, but with care."], ids=["repeated", "rewound"])
def test_steering_holds_when_the_client_goes_back(tmp_path, again):
    replies = [[thinking("Hm."), tool("read", path=name)] for name in ("a.py", "b.py")]
    with (
        Server(in_order(*replies, "Read.", "First.", "Second.", "Third.")) as server,
        Running(tmp_path / "s.db", server.url, manage=True) as proxy,
    ):
        agent = AnthropicAgent(proxy.url)
        agent.say("Read it all. Answer in French.")
        agent.say("Go on.")
        session = Session(proxy.sessions()[0])
        steering.commit(session, steering.plan_compaction(session, span=(1, 5)))
        steering.pin(session, session.ledger.entry(3))
        steering.edit_words(session, Edit("added", "Never guess.", 0))
        for said in (again, "Or else stop."):
            del agent.history[-2:]
            agent.say(said)
            sent = server.requests[-1].text
            assert "Never guess." in sent and file_text("a.py") in sent and file_text("b.py") not in sent
        assert [texts(ledger)[-1] for ledger in proxy.sessions()] == ["First.", "Second.", "Third."]
    assert (server.refusals, proxy.warnings) == ([], [])


def test_a_note_that_the_client_does_not_keep_is_sent_once_and_is_not_the_task(tmp_path):
    with ChatAgent.serves() as server, Running(tmp_path / "s.db", server.url, manage=True, window=WINDOW) as proxy:
        agent = ChatAgent(proxy.url)
        for number in range(14):
            agent.history.append({"role": "user", "content": file_text(f"part_{number}.py")})
            agent.say(f"The state is now {number}.")
            del agent.history[-2]
        [ledger] = proxy.sessions()
    assert {each.text.count("The state is now") for each in server.requests if "<lcm_" not in each.text} == {1}
    assert "<lcm_summary" in server.requests[-1].text and "The state is now 12." not in server.requests[-1].text
    assert "part_13.py" in ledger.message(ledger.newest_human()).typed
    assert (server.refusals, proxy.warnings) == ([], [])


def test_a_restarted_proxy_sends_the_same_prefix(tmp_path):
    with Server(reader(8), WINDOW) as server:
        with Running(tmp_path / "s.db", server.url, manage=True, window=WINDOW) as proxy:
            agent = AnthropicAgent(proxy.url)
            agent.say("Read it all.")
        before = sent_items(server.requests[-1])
        server.script = in_order([thinking("Hm."), "Yes."])
        with Running(tmp_path / "s.db", server.url, manage=True, window=WINDOW, threshold=1.0) as proxy:
            agent.connect(proxy.url)
            agent.say("Is that all?")
            assert len(proxy.sessions()) == 1
    assert "<lcm_summary" in json.dumps(before) and sent_items(server.requests[-1])[: len(before)] == before
    assert not server.refusals


@pytest.mark.parametrize(("kind", "stream"), [*((kind, True) for kind in AGENTS), (AnthropicAgent, False)])
def test_a_client_can_leave_with_no_step_by_hand_and_come_back(tmp_path, kind, stream):
    with kind.serves(reader(8)) as server, Running(tmp_path / "s.db", server.url, manage=True, window=WINDOW) as proxy:
        agent = kind(proxy.url, stream=stream)
        agent.say("Read it all.")
        assert "<lcm_" in server.requests[-1].text and "<lcm_" not in json.dumps(agent.history)
        server.script = lambda request: [thinking("Hm."), f"Answer {len(server.requests)}."]
        agent.connect(server.url)
        agent.say("Alone now.")
        assert file_text("src/part_1.py") in server.requests[-1].text
        agent.connect(proxy.url)
        agent.say("Back again.")
        [ledger] = proxy.sessions()
    assert not server.refusals and "Alone now." in texts(ledger) and "<lcm_summary" in server.requests[-1].text


def test_the_clients_own_compaction_keeps_the_persons_words(tmp_path):
    summary = "The user wants the parser fixed. Nine files were read, and none of them was changed."
    with (
        Server(reader(9), WINDOW) as server,
        Running(tmp_path / "s.db", server.url, manage=True, window=WINDOW) as proxy,
    ):
        agent = AnthropicAgent(proxy.url, headers={"x-claude-code-session-id": "one"})
        agent.say(blocks([RULES, "Never touch the billing tables."]))
        server.script = in_order(f"<summary>{summary}</summary>", "Going on.")
        agent.say("CRITICAL: Respond with TEXT ONLY. Summarize.")
        agent.history = []
        agent.say(
            blocks([RULES, f"This session is being continued from a previous conversation.\n\n{summary}", "Go on."])
        )
        [ledger] = proxy.sessions()
    sent = server.requests[-1].text
    assert (sent.count(summary), sent.count(RULES)) == (1, 1) and "Never touch the billing tables." in sent
    assert not server.refusals and "CRITICAL" not in "".join(texts(ledger))


def long_history(count=14):
    said = [
        [{"role": "user", "content": file_text(n)}, {"role": "assistant", "content": f"Seen {n}."}]
        for n in range(count)
    ]
    return [*(item for pair in said for item in pair), {"role": "user", "content": "And now?"}]


@pytest.mark.parametrize(("headers", "is_given"), [(None, False), (CLAUDE, True)])
def test_the_model_keeps_its_thinking_whether_or_not_the_client_is_given_it(tmp_path, headers, is_given):
    with Server(reader(3)) as server, Running(tmp_path / "s.db", server.url, manage=True, window=WINDOW) as proxy:
        agent = AnthropicAgent(proxy.url, headers=headers)
        agent.history = long_history()[:-1]
        agent.say("Read it all.")
    assert "Thought 3." in json.dumps(server.requests[-1]) and not server.refusals
    assert ("Thought 3." in json.dumps(agent.history)) == is_given


@pytest.mark.parametrize(
    ("model", "headers", "window"),
    [
        ("claude-opus-5-6", CLAUDE, 400_000),
        ("claude-sonnet-4-5", CLAUDE | {"anthropic-beta": "context-1m-2025-08-07"}, 1_000_000),
        ("claude-opus-5-6", {}, 1_000_000),
        ("gpt-6.3-astra", {"user-agent": "codex_exec/0.177"}, 272_000),
        ("unheard-of", {}, 200_000),
    ],
)
def test_the_window_is_the_one_that_the_client_has(tmp_path, model, headers, window):
    with Server() as server, Running(tmp_path / "s.db", server.url, manage=True) as proxy:
        proxy.post({"model": model, "max_tokens": 9, "messages": long_history(0)}, headers=headers)
        assert Session(proxy.sessions()[0]).settings.window == window


def test_the_newest_change_of_effort_outlives_folding(tmp_path):
    low, high = ({"type": "configuration_update", "reasoning": {"effort": effort}} for effort in ("low", "high"))
    items = long_history()
    items[2:2], items[5:5] = [low], [high]
    with ResponsesServer() as server, Running(tmp_path / "s.db", server.url, manage=True, window=WINDOW) as proxy:
        proxy.post({"model": "m", "input": items, "store": False}, "/v1/responses")
        [ledger] = proxy.sessions()
    sent = requests.get(ledger.store, ledger.event(ledger.calls()[0].step).data["request"]).body["input"]
    assert high in sent and low not in sent and items[3] not in sent


@pytest.mark.parametrize("follows_the_agent", [True, False])
@pytest.mark.parametrize(
    "extra", [{}, {"tools": [{"name": "judge"}], "tool_choice": {"type": "tool", "name": "judge"}}]
)
def test_a_long_side_request_goes_on_untouched(tmp_path, follows_the_agent, extra):
    messages = [{"role": "user", "content": blocks([file_text(number)])} for number in range(20)]
    body = {"model": "m", "max_tokens": 9, "system": "Is the last action safe?", "messages": messages, **extra}
    with Server() as server, Running(tmp_path / "s.db", server.url, manage=True, window=WINDOW) as proxy:
        if follows_the_agent:
            AnthropicAgent(proxy.url, headers=CLAUDE).say("Hello.")
        assert proxy.post(body, headers=CLAUDE).status_code == 200
        assert len(proxy.sessions()) == follows_the_agent
    assert server.requests[-1] == body


def test_a_call_that_cannot_go_without_the_store_waits_for_it(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "_PATIENCE", 0.05)
    with (
        Server(window=WINDOW) as server,
        Running(tmp_path / "s.db", server.url, manage=True, window=WINDOW) as proxy,
        ThreadPoolExecutor() as pool,
    ):
        proxy.settled().close()
        with closing(sqlite3.connect(proxy.path)) as other:
            other.execute("BEGIN IMMEDIATE")
            reply = pool.submit(proxy.post, {"model": "m", "max_tokens": 9, "messages": long_history(20)})
            until(lambda: server.refusals)
        assert reply.result().status_code == 200 and texts(proxy.sessions()[0])[-1] == "Done."


@pytest.mark.parametrize("kind", AGENTS)
def test_the_agents_own_model_writes_the_summaries_with_its_key(tmp_path, kind):
    def script(request):
        return "The model's own summary." if "<lcm_history>" in request.text else "Done."

    with (
        kind.serves(script, key=KEY) as server,
        Running(tmp_path / "s.db", server.url, manage=True, asks=True, window=WINDOW) as proxy,
    ):
        agent = kind(proxy.url)
        agent.history = long_history()[:-1]
        agent.say("And now?")
        [ledger] = proxy.sessions()
    assert "The model's own summary." in server.requests[-1].text and (server.refusals, proxy.warnings) == ([], [])
    assert len({getattr(request, "body", request)["model"] for request in server.requests}) == 1
    assert spending(ledger).summarizer.calls == len(server.requests) - 1
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "headers",
    [
        {"authorization": "Bearer sk-ant-oat01-dummy"},
        {"x-api-key": "dummy", "anthropic-beta": "oauth-2025-04-20"},
        {"authorization": "Bearer eyJhbGciOi.dummy.dummy"},
        {"authorization": "Bearer dummy", "chatgpt-account-id": "a"},
        {},
    ],
)
def test_a_subscription_is_never_used_for_a_summary(tmp_path, headers):
    with Server() as server, Running(tmp_path / "s.db", server.url, manage=True, asks=True, window=WINDOW) as proxy:
        proxy.post({"model": "m", "max_tokens": 9, "messages": long_history()}, headers=headers)
    [request] = server.requests
    assert "<lcm_summary" in request.text and "lcm-tui install" in proxy.warnings[0]


@pytest.mark.parametrize("kind", AGENTS)
def test_a_dropped_or_reworded_message_leaves_the_next_request(tmp_path, kind):
    with kind.serves(reader(2)) as server, Running(tmp_path / "s.db", server.url, manage=True) as proxy:
        agent = kind(proxy.url)
        agent.say("Answer in French.")
        agent.say("Carry on.")
        session = Session(proxy.sessions()[0])
        for position, text in [(1, "Answer in Dutch."), (3, None), (4, None), (6, "All is well.")]:
            assert steering.drop(session, session.ledger.entry(position), text).changed
        agent.say("Once more.")
        sent = json.dumps(sent_items(server.requests[-1]))
        assert steering.undo(session).changed
        agent.say("And again.")
    assert "Answer in Dutch." in sent and "All is well." in sent and not server.refusals
    gone = ["French", "line 3 of src/part_1.py", "Reading file 2.", '"src/part_2.py', "after call 3."]
    assert [text for text in gone if text in sent] == [] and "after call 3." in server.requests[-1].text


@pytest.mark.parametrize("comes_in_time", [True, False])
def test_a_summary_under_way_at_exit_is_kept_or_else_named_in_the_total(tmp_path, monkeypatch, comes_in_time):
    def script(request):
        if "<lcm_history>" in request.text:
            asked.set()
            until(lambda: has_left.is_set() or (comes_in_time and proxy.warnings))
            return "The model's own summary."
        return "Done."

    asked, has_left = threading.Event(), threading.Event()
    monkeypatch.setattr("lcm_tui.proxy.server._LONGEST_WIND_UP", 60 if comes_in_time else 0)
    with Server(script, key=KEY) as server:
        with Running(tmp_path / "s.db", server.url, manage=True, asks=True, window=4 * WINDOW, threshold=0.3) as proxy:
            agent = AnthropicAgent(proxy.url)
            agent.history = long_history()[:-1]
            agent.say("And now?")
            assert asked.wait(60)
            [ledger] = proxy.sessions()
        has_left.set()
    paid = spending(ledger).summarizer
    assert bool(ledger.layout(ledger.head()).summaries) == bool(paid.prompt) == comes_in_time
    assert ("cut off" in " ".join(paid.caveats)) != comes_in_time
