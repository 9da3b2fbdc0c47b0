"""Import at one and at ten times the size: CPU time, memory and the store's size.

The shared workload is written as plain JSON Lines and as a Claude Code log (a line for each block of a reply, with
usage). Each import runs in a process of its own, into an empty store. Memory is the growth of that process's peak
resident size. The last figure is the CPU time in which a follower of the whole file stores one more line.
The Claude Code log has a compaction every 400 messages, from the last of which a later import reads on.
"""

import json
import multiprocessing
import re
import tempfile
from pathlib import Path

from lcm_tui.store.database import Store
from lcm_tui.transcripts.importer import Follower, import_file
from tests.bench import workload
from tests.support.transcripts import ClaudeLog, lines


def _plain(count: int) -> list[dict]:
    return [{"role": message.role, "content": message.content} for message in workload.messages(count)]


def _claude_code(count: int) -> list[dict]:
    log = ClaudeLog()
    for number, message in enumerate(workload.messages(count)):
        if number % 400 == 399:
            log.add("system", None, subtype="compact_boundary", logicalParentUuid=log[-1]["uuid"])
            log.user(f"Summary {number}.", isCompactSummary=True)
        if message.role == "user":
            log.user(message.content)
            continue
        for block in message.content:
            log.part(f"msg_{number}", block, prompt=20_000 + number % 500 * 300)
    return log


def _peak_megabytes() -> float:
    """Linux's own figure, since getrusage carries over the parent's peak."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def _measure(path: Path, more: list[dict]) -> tuple[float, ...]:
    store, before = Store(path.with_suffix(".db")), _peak_megabytes()
    seconds = workload.cpu_seconds(lambda: import_file(store, path))
    memory = _peak_megabytes() - before
    text = store.value("SELECT sum(length(text)) FROM messages")
    store.close()
    size = store.path.stat().st_size / text
    with path.open("a") as file:
        print(json.dumps(more[0]), file=file)
    again = workload.cpu_seconds(lambda: import_file(store, path))
    follower, polls = Follower(store, path), []
    follower.poll()
    for record in more[1:]:
        with path.open("a") as file:
            print(json.dumps(record), file=file)
        polls.append(workload.cpu_seconds(follower.poll))
    return seconds, memory, size, again, sorted(polls)[len(polls) // 2]


def run(quick: bool) -> None:
    small = 800 if quick else 4000
    for name, build in [("plain", _plain), ("Claude Code", _claude_code)]:
        results = []
        for count in (small, small * 10):
            with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1) as pool:
                path, records = Path(folder) / "transcript.jsonl", build(count)
                megabytes = path.write_bytes(lines(records[:-9])) / 1e6
                seconds, memory, size, again, poll = pool.apply(_measure, (path, records[-9:]))
            results.append((seconds, memory, again))
            print(
                f"{name}, {count:,} messages, {megabytes:.0f} MB: {seconds:.2f} s, {memory:.0f} MB of memory, "
                f"store {size:.2f}x the text (target 2.2), grown {again * 1000:.0f} ms, "
                f"one more line {poll * 1000:.1f} ms"
            )
        time, memory, grown = (large / little for little, large in zip(*results, strict=True))
        print(f"{name}, ten times the size: {time:.1f}x the time, {memory:.1f}x the memory (target: about 10 at most)")
        print(f"{name}, ten times the size: {grown:.1f}x the time to import it again once it has grown")
