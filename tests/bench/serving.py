"""How quickly the HTTP server answers on a session of about a million tokens.

`lcm-tui serve` runs in its own process, on a copy of the workload's 4,000 messages replayed in a 200k window. One
client on one kept-alive connection asks for each route in turn, 200 times, and reads the whole body. Figures are
wall time at the 95th percentile. The empty route is the cheapest that there is: an unknown path, which passes the
token check and the router. The prompt is the latest, and also the session's largest. The target is 10 times the empty
route or 50 ms, whichever is more.
"""

import json
import shutil
import statistics
import tempfile
import time
from http.client import HTTPConnection
from pathlib import Path

from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from tests.bench.workload import stored_session
from tests.support.commands import PROGRAM, started

_SEARCHES = {
    "search, no hit": "q=not-in-this-session",
    "search, a file name": "q=lib/argparse.py",
    "search, a common word": "q=return",
    "search, a common word, limit 20": "q=return&limit=20",
    "search, regex": "q=def+_%5Cw%2B_init&mode=regex",
    "search, words": "q=socket+timeout&mode=words",
}


def run(quick: bool) -> None:
    source, session = stored_session(4000)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(shutil.copy(source, folder))
        ledger = catalog.find(Store(path), session)
        largest = max(ledger.calls(), key=lambda call: call.estimated)
        routes = {
            "empty route": "/nothing",
            "prompt, latest": f"/sessions/{session}/prompt",
            "prompt, largest": f"/sessions/{session}/prompt?at={largest.step}",
            **{name: f"/sessions/{session}/search?{query}" for name, query in _SEARCHES.items()},
        }
        print(f"{sum(entry.tokens for entry in ledger.entries()):,} tokens in the session")
        with started(*PROGRAM, "serve", "--port", "0", "--json", "--db", path) as server:
            times, replies = _measure(json.loads(server.stdout.readline()), routes, 30 if quick else 200)
    slow = {name: statistics.quantiles(values, n=20)[-1] for name, values in times.items()}
    target = max(50, 10 * slow["empty route"])
    for name, reply in replies.items():
        size = f"{len(reply['hits']):,} hits" if "hits" in reply else f"{reply.get('tokens', 0):,} tokens"
        verdict = f"target {target:.0f} ms: {'met' if slow[name] <= target else 'MISSED'}  ({size})"
        figures = f"median {statistics.median(times[name]):5.1f} ms  p95 {slow[name]:5.1f} ms"
        print(f"{name:32} {figures}  {'' if name == 'empty route' else verdict}")


def _measure(address, routes, rounds):
    connection = HTTPConnection(address["url"].removeprefix("http://"))
    times, replies = {name: [] for name in routes}, {}
    for _ in range(1 + rounds):
        for name, route in routes.items():
            start = time.perf_counter()
            connection.request("GET", route, headers={"Authorization": f"Bearer {address['token']}"})
            response = connection.getresponse()
            replies[name] = response.read()
            times[name].append((time.perf_counter() - start) * 1000)
            assert response.status == (404 if name == "empty route" else 200), replies[name]
    connection.close()
    warm = {name: values[1:] for name, values in times.items()}
    return warm, {name: json.loads(body) for name, body in replies.items()}
