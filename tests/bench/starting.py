"""How long the command takes to start, against Python's own start. CPU time, the median of interleaved runs."""

import resource
import statistics
import subprocess
import sys
from pathlib import Path


def run(quick: bool) -> None:
    program = str(Path(sys.executable).with_name("lcm-tui"))
    commands = {
        "python -c pass": [sys.executable, "-c", "pass"],
        "--version (target 5×)": [program, "--version"],
        "--help": [program, "--help"],
        "sessions": [program, "sessions"],
    }
    rounds = [[_seconds(command) for command in commands.values()] for _ in range(5 if quick else 21)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for name, seconds in zip(commands, medians, strict=True):
        print(f"{name:24} {1000 * seconds:5.0f} ms {seconds / medians[0]:5.1f}×")


def _seconds(command: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
