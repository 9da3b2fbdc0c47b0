"""Audit and trace against one exact search.

The analyses run on the largest shared transcript as it was recorded, and on the workload of `workload.py`, replayed.
Each starts from a newly opened session, so nothing is cached. The audit is of the summary that covers most, and the
trace is of a name from the first message. A result meets the target if it takes at most 4 times an exact search for a
text that is nowhere; otherwise it must report progress, and the longest stretch between two reports is given. The
stall is the longest that a second thread, waking every millisecond as a screen's would, was kept waiting meanwhile;
it alone is wall-clock time, and it includes the waits that other processes cause.
"""

import tempfile
import threading
import time
from itertools import pairwise
from pathlib import Path

from lcm_tui.analysis.audit import audit
from lcm_tui.analysis.trace import trace
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.engine.search.finding import find
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from lcm_tui.text.names import paths_in
from lcm_tui.transcripts.importer import import_file
from tests.bench.workload import cpu_seconds, stored_session
from tests.support.sessions import SHARED

ABSENT = "a text that is nowhere"


def run(quick: bool) -> None:
    if transcripts := list(SHARED.glob("transcripts/*/*.jsonl")):
        largest = max(transcripts, key=lambda path: path.stat().st_size)
        with tempfile.TemporaryDirectory() as folder:
            store = Store(Path(folder) / "lcm.db")
            _analyses(f"{largest.parent.name}/{largest.name}", store, import_file(store, largest).session)
            store.close()
    for count in [4000] if quick else [4000, 40_000]:
        path, id = stored_session(count)
        store = Store(path)
        _analyses(f"{count:,} messages", store, id)
        store.close()


def _analyses(title, store, id):
    ledger = catalog.find(store, id)
    search = cpu_seconds(lambda: find(ledger, ABSENT), 5)
    name = paths_in(ledger.message(ledger.entry(1)).text + " README.md")[0]
    top = max(view_at(ledger).summaries, key=lambda summary: summary.last - summary.first)
    print(f"{title}: an exact search takes {search * 1000:.1f} ms (target: at most 4×, or progress)")
    jobs = {
        "trace": lambda progress: trace(catalog.find(store, id), name, progress=progress),
        f"audit of {top.last - top.first + 1:,}": lambda tell: audit(view_at(catalog.find(store, id)), top, tell),
    }
    for label, job in jobs.items():
        seconds, reports, silence, stall = _watched(job)
        print(
            f"  {label:<16} {seconds * 1000:7.1f} ms = {seconds / search:5.1f}×; {reports} reports, at most "
            f"{silence * 1000:.0f} ms apart; stall {stall * 1000:.0f} ms"
        )


def _watched(job):
    """CPU time, the number of reports, the longest CPU time without one, and the longest stall of another thread."""
    wakings, finished = [time.perf_counter()], threading.Event()

    def tick():
        while not finished.wait(0.001):
            wakings.append(time.perf_counter())
        wakings.append(time.perf_counter())

    ticker = threading.Thread(target=tick)
    ticker.start()
    times = [time.thread_time()]
    job(lambda done, total: times.append(time.thread_time()))
    times.append(time.thread_time())
    finished.set()
    ticker.join()
    return times[-1] - times[0], len(times) - 2, _longest_gap(times), _longest_gap(wakings)


def _longest_gap(times):
    return max(later - earlier for earlier, later in pairwise(times))
