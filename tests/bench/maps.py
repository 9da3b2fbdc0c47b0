"""`llm_map` over 2,000 items, against a loopback server in another process that takes 100 ms for each.

The time is that of the whole tool call, from its start to its stored result, with the default 16 workers. The ideal is
items × 100 ms ÷ 16. Meanwhile a task on the same event loop asks to wake every 10 ms and polls the map's progress five
times a second, as the screen does; its lateness is the delay that a key press would meet.
"""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from lcm_tui.agent import events
from lcm_tui.analysis.activity import maps_at
from lcm_tui.store.database import Store
from tests.support.agents import new_agent
from tests.support.maps import MAP, WORKERS, output_of, right_answer, write_tickets
from tests.support.server import Server, tool

LATENCY = 0.1
TICK = 0.01


def run(quick: bool) -> None:
    count = 480 if quick else 2000
    command = [sys.executable, "-m", "tests.bench.maps"]
    with tempfile.TemporaryDirectory() as home, subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            folder = Path(home, "project")
            folder.mkdir()
            refunds = write_tickets(folder, count, words=50)
            with patch.dict(os.environ, ANTHROPIC_BASE_URL=server.stdout.readline().strip()):
                seconds, cpu, lags = asyncio.run(_measure(Store(Path(home, "lcm.db")), folder))
        finally:
            server.kill()
        assert [line["output"]["refund"] for line in output_of(folder)] == refunds
    ideal = count * LATENCY / WORKERS
    print(f"{count:,} items: {seconds:.2f} s, {seconds / ideal:.2f}× the ideal {ideal:.2f} s (target: at most 1.3×)")
    print(f"CPU time: {cpu / count * 1000:.1f} ms an item")
    median, slow, worst = (
        1000 * lag for lag in (statistics.median(lags), sorted(lags)[len(lags) * 99 // 100], max(lags))
    )
    print(f"Loop lag: median {median:.0f} ms, 99th percentile {slow:.0f} ms (target: under 100), worst {worst:.0f} ms")


async def _measure(store, folder):
    marks, lags = [], []

    def on_event(event):
        if isinstance(event, events.ToolStarted) or (len(marks) == 1 and isinstance(event, events.Stored)):
            marks.append((time.perf_counter(), time.process_time()))

    agent = new_agent(store, folder, on_event=on_event, yes=True)
    turn = asyncio.create_task(agent.turn("Map the tickets."))
    while not turn.done():
        asked = time.perf_counter()
        await asyncio.sleep(TICK)
        if len(marks) == 1:
            if len(lags) % 20 == 0:
                maps_at(agent.session.ledger)
            lags.append(time.perf_counter() - asked - TICK)
    await turn
    await agent.finish()
    return marks[1][0] - marks[0][0], marks[1][1] - marks[0][1], lags


def _script(request):
    if request.tool_names:
        return "Done." if request.results else tool("llm_map", **MAP)
    time.sleep(LATENCY)
    return right_answer(request)


if __name__ == "__main__":
    server = Server(_script, record=False)
    print(server.url, flush=True)
    server.serve_forever()
