"""A scripted aggregation through `llm_map` and `bash`, and a trial that kills it in the middle."""

import json
import random
import re
import shlex
import subprocess
import sys
import threading
from collections import Counter
from contextlib import chdir

from lcm_tui.analysis.activity import maps_at
from lcm_tui.engine.verify import verify
from lcm_tui.store import catalog, maps
from lcm_tui.store.database import Store
from tests.support.commands import PROGRAM, Cli
from tests.support.server import Failure, Server, tool
from tests.support.sessions import filler

SCHEMA = {"type": "object", "properties": {"refund": {"type": "integer"}}, "required": ["refund"]}
MAP = {"input_path": "in.jsonl", "prompt": "Find the refund.", "output_schema": SCHEMA, "output_path": "out.jsonl"}
BUSY = Failure(429, "slow down", "rate_limit_error", {"retry-after": "0.02"})
WORKERS = 16
_ADD_UP = "import json; print('total', sum(json.loads(line)['output']['refund'] for line in open('out.jsonl')))"


def write_tickets(folder, count, words=0, seed=0):
    """Returns each ticket's refund."""
    rng = random.Random(seed)
    refunds, padding = [rng.randrange(1000) for _ in range(count)], filler(rng, words)
    tickets = [{"ticket": number, "text": f"{padding} refund={refund}"} for number, refund in enumerate(refunds)]
    (folder / "in.jsonl").write_text("".join(json.dumps(ticket) + "\n" for ticket in tickets))
    return refunds


def ticket_in(request):
    return int(re.search(r'"ticket": (\d+)', request.text)[1])


def right_answer(request):
    return json.dumps({"refund": int(re.search(r"refund=(\d+)", request.text)[1])})


def output_of(folder):
    return [json.loads(line) for line in (folder / "out.jsonl").read_text().splitlines()]


def aggregating(request):
    """The main agent: it looks at the file, maps it, adds up with bash, and says what bash printed."""
    last = request.results[-1] if request.results else ""
    if "file_" not in request.text:
        return tool("read_file", path="in.jsonl")
    if last.startswith("map_"):
        return tool("bash", command=shlex.join([sys.executable, "-c", _ADD_UP]))
    return total[0] if (total := re.search(r"total \d+", last)) else tool("llm_map", **MAP)


class UnreliableModel:
    """A script in which a tenth of the items first get an invalid answer, and calls meet bursts of 429."""

    def __init__(self, count, seed=0):
        rng = random.Random(seed)
        self.invalid = set(rng.sample(range(count), count // 10))
        self.busy = {start + offset for start in rng.sample(range(count), 2) for offset in range(8)}
        self.asked = Counter()
        self.main_tokens = []
        self.on_item_call = lambda number: None
        self._lock = threading.Lock()

    def __call__(self, request):
        if request.tool_names:
            self.main_tokens.append(request.tokens)
            return aggregating(request)
        ticket = ticket_in(request)
        with self._lock:
            number = self.asked.total()
            self.asked[ticket] += 1
        self.on_item_call(number)
        if number in self.busy:
            return BUSY
        if ticket in self.invalid and len(request["messages"]) == 1:
            return '{"refund": "some"}' if ticket % 2 else "It is hard to say."
        return right_answer(request)


def crash_trial(folder, seed, count=120, words=100):
    """Kill `lcm-tui run` during a map, at a call that the seed chooses, and run it again. Returns the script."""
    rng = random.Random(seed)
    project, path = folder / "project", folder / "lcm.db"
    project.mkdir(parents=True)
    refunds = write_tickets(project, count, words, seed)
    model = UnreliableModel(count, seed)
    fatal_call = rng.randrange(count // 2, count * 3 // 4)

    run = ["run", "Add up the refunds.", "--yes", "--window", "24000", "--max-turns", "10"]
    with Server(model, record=False) as server:
        model.on_item_call = lambda number: number == fatal_call and first.kill()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([*PROGRAM, "--db", path, *run], cwd=project, **quiet) as first:
            assert first.wait(120) == -9
        store = Store(path)
        ledger = catalog.find(store, catalog.sessions(store)[0].id)
        [killed] = maps_at(ledger)
        finished = set(maps.successes(store, killed.id).values())
        assert killed.status == "stopped" and 0 < killed.done == len(finished) < count
        assert not (project / "out.jsonl").exists()
        asked_before = model.asked.copy()
        assert len(set(asked_before) - finished) <= WORKERS

        with chdir(project):  # In this process, since a new one spends most of its time importing the SDK.
            reply = Cli(store).json(*run, *(["--session", ledger.id] if seed % 2 == 0 else []))["reply"]
    assert reply == f"total {sum(refunds)}"
    assert output_of(project) == [{"index": i, "ok": True, "output": {"refund": r}} for i, r in enumerate(refunds)]
    assert not finished & set(model.asked - asked_before)
    assert not server.refusals and verify(store) == []
    store.close()
    return model
