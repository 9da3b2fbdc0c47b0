"""`report` over 330 MB of real Claude Code logs: its time, its memory, and its totals beside ccusage's.

The logs are copies of the public ones, each with ids of its own. The floor is `json.loads` of every line in one
process, the mean of a run before and one after. CPU time counts the workers too. Memory is the peak of the
proportional set sizes of the command and its workers together. Set CCUSAGE to that program to compare with it.
"""

import compileall
import json
import lzma
import os
import re
import resource
import subprocess
import tempfile
import time
from contextlib import suppress
from functools import cache
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import lcm_tui
from tests.bench import workload
from tests.bench.estimates import FOLDER
from tests.support.commands import PROGRAM
from tests.support.costs import BEGINNING, Work
from tests.support.transcripts import lines

_SIZE = 1_000_000
_PROJECT = ".claude/projects/one"


def _session(messages, compacts: bool) -> bytes:
    work, size = Work("NAME"), 0
    for number, message in enumerate(messages):
        before = len(work)
        if message.role == "assistant":
            work.reply(*message.content, miss=number == 101)
        else:
            if compacts and number == 300:
                work.compact()
            work.user(message.content)
        if (size := size + len(lines(work[before:]))) >= _SIZE:
            break
    return lines(work)


def write_workload(folder: Path, count: int) -> None:
    messages = list(workload.messages(6 * 1000))
    kinds = [_session(messages[index * 1000 :], index % 3 == 0) for index in range(6)]
    month = time.strftime("%Y-%m-%d", time.gmtime(BEGINNING)).encode()
    for number, data in zip(range(count), cycle(kinds), strict=False):
        data = data.replace(b"NAME", b"s%d" % number).replace(month, b"2026-03-%02d" % (number % 28 + 1))
        (folder / f"{number}.jsonl").write_bytes(data)


@cache
def real_logs() -> dict[str, bytes]:
    files = [*FOLDER.glob("claude-code/*.jsonl"), *FOLDER.parent.glob("corrections/sessions/*.xz")]
    logs = {
        path.name: (lzma.decompress if path.suffix == ".xz" else bytes)(path.read_bytes()) for path in sorted(files)
    }
    return {name: data for name, data in logs.items() if b'"parentUuid"' in data}


def write_real(folder: Path, size: int) -> None:
    folder.mkdir(parents=True)
    for number, data in enumerate(cycle(real_logs().values())):
        if (size := size - len(data)) < 0:
            break
        (folder / f"{number}.jsonl").write_bytes(re.sub(rb'"(msg|req)_', rb'"\1_%d' % number, data))


def _megabytes(pid: int) -> float:
    with suppress(OSError, TypeError):
        own = int(re.search(r"Pss:\s*(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1]) / 1000
        children = [
            pid for task in Path(f"/proc/{pid}/task").iterdir() for pid in (task / "children").read_text().split()
        ]
        return own + sum(map(_megabytes, children))
    return 0


class _Run(NamedTuple):
    cpu: float
    megabytes: float
    output: Any


def _run(command: list, home: Path) -> _Run:
    used, peak = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), 0.0
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(command, stdout=output, env=os.environ | {"HOME": str(home)}) as process:
            while process.poll() is None:
                peak = max(peak, _megabytes(process.pid))
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.1)
        assert process.returncode == 0
        output.seek(0)
        return _Run(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used, peak, json.load(output))


def _report(home: Path) -> _Run:
    return _run([*PROGRAM, "report", "--json"], home)


def _ccusage(home: Path) -> _Run:
    return _run([os.environ["CCUSAGE"], "claude", "daily", "--json", "--offline"], home)


def floor(folder: Path) -> float:
    used = time.process_time()
    for path in folder.iterdir():
        with path.open("rb") as file:
            for line in file:
                try:  # noqa: SIM105 (a context manager would be a tenth of the time)
                    json.loads(line)
                except ValueError:
                    pass
    return time.process_time() - used


def _totals(scratch: Path) -> None:
    """Each log by itself, so that a difference can be traced."""
    ours = theirs = 0.0
    for name, data in real_logs().items():
        (folder := scratch / name / _PROJECT).mkdir(parents=True)
        (folder / "log.jsonl").write_bytes(data)
        one, other = _report(scratch / name).output["cost"] or 0, _ccusage(scratch / name).output["totals"]["totalCost"]
        ours, theirs = ours + one, theirs + other
        if abs(one - other) > other / 100:
            print(f"    {name}: ${one:.2f}, and ${other:.2f} by ccusage")
    print(f"  totals        ${ours:.2f}, and ${theirs:.2f} by ccusage, over {len(real_logs())} logs (target within 1%)")


def run(quick: bool) -> None:
    if not real_logs():
        print("The public logs are not here.")
        return
    compileall.compile_dir(Path(lcm_tui.__file__).parent, quiet=1)  # As an installer does.
    with tempfile.TemporaryDirectory() as scratch:
        home, tenth, size = Path(scratch, "all"), Path(scratch, "tenth"), (60 if quick else 330) * _SIZE
        write_real(home / _PROJECT, size)
        write_real(tenth / _PROJECT, size // 10)
        before, first, after = floor(home / _PROJECT), _report(home), floor(home / _PROJECT)
        cpu, second, small = (before + after) / 2, _report(home), _report(tenth)
        stored = sum(path.stat().st_size for path in home.rglob("*.db"))
        print(f"{len(first.output['sessions'])} sessions, {size / 1e6:.0f} MB; json.loads takes {cpu:.1f} s of CPU")
        print(f"  first report  {first.cpu / cpu:.1f}× that (target 2.5×); the next {second.cpu / cpu:.2f}×")
        print(f"  peak memory   {first.megabytes:.0f} MB, and {small.megabytes:.0f} MB for a tenth of the logs")
        print(f"  the store     {stored / 1e6:.1f} MB, {stored / size:.1%} of the logs")
        if "CCUSAGE" in os.environ:
            rival = _ccusage(home).cpu
            print(
                f"  ÷ ccusage     {first.cpu / rival:.1f}× (target 5×); the next {second.cpu / rival:.2f}× (below 1×)"
            )
            _totals(Path(scratch))
