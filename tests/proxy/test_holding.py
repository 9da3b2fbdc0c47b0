"""Breakpoints that another process sets on an agent behind the proxy."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from lcm_tui.engine import steering
from lcm_tui.engine.breakpoints import Breakpoints
from lcm_tui.engine.session import Session
from lcm_tui.proxy import relay
from tests.support.commands import PROGRAM, started
from tests.support.proxied import AGENTS, AnthropicAgent, ResponsesAgent, Running, reader, texts, until
from tests.support.responses_server import ResponsesServer
from tests.support.server import Failure, Server, in_order


def holding(proxy):
    breakpoints = Breakpoints(proxy.sessions()[0])
    breakpoints.before_call = True
    breakpoints.share()
    return breakpoints


@pytest.fixture
def fillers(monkeypatch):
    """What is sent to clients while they wait, which here is at once and often."""
    sent, write = [], relay.Downstream.write

    async def noting(self, data):
        sent.append(data)
        await write(self, data)

    monkeypatch.setattr(relay, "_LONGEST_SILENCE", 0.02)
    monkeypatch.setattr(relay.Downstream, "write", noting)
    return sent


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("kind", AGENTS)
def test_a_held_client_is_kept_alive_and_then_answered(tmp_path, fillers, kind, stream):
    with (
        kind.serves(in_order("One.", "Two.")) as server,
        Running(tmp_path / "s.db", server.url) as proxy,
        ThreadPoolExecutor() as pool,
    ):
        agent = kind(proxy.url, stream=stream)
        agent.say("First.")
        breakpoints = holding(proxy)
        turn = pool.submit(agent.say, "Second.")
        until(lambda: breakpoints.paused)
        fillers.clear()
        until(lambda: len(fillers) > 2)
        assert len(server.requests) == 1 and texts(proxy.sessions()[0])[-1] == "Second."
        breakpoints.close()
        turn.result(60)
        assert texts(proxy.sessions()[0])[-1] == "Two." and "Two." in str(agent.history[-1])


def test_codex_is_kept_alive_by_events_since_it_ignores_comments(tmp_path, fillers):
    with ResponsesServer() as server, Running(tmp_path / "s.db", server.url) as proxy, ThreadPoolExecutor() as pool:
        agent = ResponsesAgent(proxy.url, headers={"user-agent": "codex_exec/0.177"})
        agent.say("First.")
        breakpoints = holding(proxy)
        turn = pool.submit(agent.say, "Second.")
        until(lambda: any(filler.startswith(b"event: keepalive\ndata: {") for filler in fillers))
        breakpoints.close()
        turn.result(60)


def test_a_change_made_at_a_breakpoint_is_in_the_held_request(tmp_path):
    with (
        Server(reader(3)) as server,
        Running(tmp_path / "s.db", server.url, manage=True) as proxy,
        ThreadPoolExecutor() as pool,
    ):
        agent = AnthropicAgent(proxy.url)
        agent.say("Read them.")
        breakpoints = holding(proxy)
        turn = pool.submit(agent.say, "Again.")
        until(lambda: breakpoints.paused)
        assert steering.compact(Session(proxy.sessions()[0])).changed
        breakpoints.close()
        turn.result(60)
    assert "<lcm_summary" in server.requests[4].text and not server.refusals


@pytest.mark.parametrize(("status", "raised"), [(400, "APIStatusError"), (529, "APIConnectionError")])
def test_an_error_after_a_long_hold_is_still_an_error(tmp_path, fillers, status, raised):
    with (
        Server(in_order("One.", Failure(status))) as server,
        Running(tmp_path / "s.db", server.url) as proxy,
        ThreadPoolExecutor() as pool,
    ):
        agent = AnthropicAgent(proxy.url)
        agent.say("First.")
        breakpoints = holding(proxy)
        fillers.clear()
        turn = pool.submit(agent.say, "Second.")
        until(lambda: breakpoints.paused and fillers)
        breakpoints.close()
        assert isinstance(turn.exception(60), getattr(agent.sdk, raised))


def test_a_client_that_gives_up_at_a_breakpoint_is_never_sent_on(tmp_path):
    with Server() as server, Running(tmp_path / "s.db", server.url) as proxy:
        history = [{"role": "user", "content": "First."}]
        proxy.post(body := {"model": "m", "max_tokens": 9, "messages": history})
        breakpoints = holding(proxy)
        history += [{"role": "assistant", "content": "Done."}, {"role": "user", "content": "Second."}]
        with socket.create_connection(("127.0.0.1", proxy.proxy.port)) as client:
            data, secret = json.dumps(body), proxy.url.rpartition("/")[2]
            head = f"POST /{secret}/v1/messages HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n\r\n"
            client.sendall((head + data).encode())
            until(lambda: breakpoints.paused)
        until(lambda: not breakpoints.paused and proxy.sessions()[0].find_events("cancelled"))
        breakpoints.close()
        assert proxy.post(body).status_code == 200
        assert len(proxy.sessions()) == 1 and len(server.requests) == 2


def test_the_break_command_follows_the_agent_into_a_branch(tmp_path):
    with Server() as server, Running(tmp_path / "s.db", server.url) as proxy, ThreadPoolExecutor() as pool:
        agent = AnthropicAgent(proxy.url)
        agent.say("First.")
        agent.say("Second.")
        [first] = proxy.sessions()
        with started(*PROGRAM, "--db", str(proxy.path), "break", first.id, "--json") as watcher:
            until(lambda: Breakpoints(first).armed)
            del agent.history[-2:]
            turn = pool.submit(agent.say, "Other.")
            branch = until(lambda: proxy.sessions()[1:])[0]
            until(lambda: Breakpoints(branch).armed and not Breakpoints(first).armed)
            assert len(server.requests) == 2
            assert json.loads(watcher.stdout.readline())["session"] == branch.id
        turn.result(60)


def test_a_branch_goes_on_if_the_breakpoints_do_not_follow_it(tmp_path, monkeypatch):
    monkeypatch.setattr("lcm_tui.engine.breakpoints._FOLLOWING_SECONDS", 0.1)
    with Server() as server, Running(tmp_path / "s.db", server.url) as proxy:
        agent = AnthropicAgent(proxy.url)
        agent.say("First.")
        agent.say("Second.")
        breakpoints = holding(proxy)
        del agent.history[-2:]
        agent.say("Other.")
        breakpoints.close()
        assert len(server.requests) == 3 and len(proxy.sessions()) == 2


def test_a_message_that_is_edited_at_a_breakpoint_goes_out_edited(tmp_path):
    with Server() as server, Running(tmp_path / "s.db", server.url, manage=True) as proxy, ThreadPoolExecutor() as pool:
        agent = AnthropicAgent(proxy.url)
        agent.say("First.")
        breakpoints = holding(proxy)
        turn = pool.submit(agent.say, "Delete it all.")
        until(lambda: breakpoints.paused)
        session = Session(proxy.sessions()[0])
        steering.drop(session, session.ledger.entry(3), "List it all.")
        breakpoints.close()
        turn.result(60)
    assert "List it all." in server.requests[-1].text and "Delete" not in server.requests[-1].text
