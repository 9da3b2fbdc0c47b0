"""An agent in another process is held, steered and let go."""

import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from lcm_tui.core.errors import Busy
from lcm_tui.engine import steering
from lcm_tui.engine.breakpoints import Breakpoints
from lcm_tui.engine.driver import Driver
from tests.support.commands import PROGRAM, started
from tests.support.sessions import prompt_holds, session_with, turns

AGENT = """
import json, sys, lcm_tui
session = lcm_tui.Store(sys.argv[1]).resume(sys.argv[2])
for line in sys.stdin:
    print(json.dumps(session.request()), flush=True)
"""


def soon(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def test_a_pin_made_at_a_breakpoint_is_in_the_call_that_was_held(store):
    session = session_with(store, turns(12), window=5000)
    watched = session.ledger.message(session.ledger.entry(3)).text[-200:]
    with closing(Breakpoints(session.ledger)) as points:
        points.watches = [watched]
        points.share()
        with started(sys.executable, "-c", AGENT, str(store.path), session.id) as agent:
            print(file=agent.stdin, flush=True)
            pause = soon(lambda: points.paused)
            assert pause is points.paused and pause.watched == watched
            assert not prompt_holds(pause.draft.preview(), watched)
            assert steering.pin(session, session.ledger.entry(3)).changed and session.ledger.calls() == []
            points.resume()
            assert json.dumps(watched)[1:-1] in agent.stdout.readline()
    assert session.view().covering(3)


def test_the_agent_goes_on_when_whoever_held_it_dies(store, plain):
    points, stop = Driver(plain).breakpoints, threading.Event()
    command = [*PROGRAM, "--db", str(store.path), "break", plain.id, "--json"]
    with ThreadPoolExecutor() as pool, started(*command) as watcher:
        soon(lambda: points.armed)
        other = Breakpoints(plain.ledger)
        other.before_call = True
        with pytest.raises(Busy, match="Another lcm-tui has breakpoints"):
            other.share()
        for let_go in (lambda: print(file=watcher.stdin, flush=True), watcher.kill):
            call = pool.submit(points.at_call, stop)
            assert json.loads(watcher.stdout.readline())["reason"] == "before a model call" and not call.done()
            let_go()
            assert call.result(60)
    assert not points.armed and not points.at_call(stop)


def test_a_session_without_an_agent_cannot_be_held(cli, compacted):
    assert "No agent runs" in cli.failure("break", compacted.id)
