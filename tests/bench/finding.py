"""`grep --all` over 500 sessions of 1 MB that are not imported, against `json.loads` of every line.

The sessions are those of the `report` topic, in Claude Code's folder. CPU time counts the command's start and its
workers. The last figure is what the store has gained.
"""

import json
import os
import resource
import subprocess
import tempfile
from pathlib import Path

from lcm_tui.store.database import Store
from tests.bench.report import floor, write_workload
from tests.support.commands import PROGRAM

_SEARCHES = {
    "text that one session has": ["a needle in one session"],
    "words, for which a third of the files are parsed": ["needles haystacks", "--mode", "words"],
    "a pattern, for which every file is parsed": ["needle in (one|two)", "--mode", "regex"],
}


def run(quick: bool) -> None:
    with tempfile.TemporaryDirectory() as home:
        folder, db = Path(home, ".claude", "projects", "shop"), Path(home, "lcm.db")
        folder.mkdir(parents=True)
        write_workload(folder, 50 if quick else 500)
        message = {"role": "user", "content": "There is a needle in one session."}
        with (folder / "7.jsonl").open("a") as file:
            file.write(json.dumps({"type": "user", "uuid": "last", "message": message}) + "\n")
        parsing = floor(folder)
        Store(db).close()
        for label, arguments in _SEARCHES.items():
            used = _children_seconds()
            command = [*PROGRAM, "--db", db, "--json", "grep", "--all", *arguments]
            hits = json.loads(subprocess.check_output(command, env=os.environ | {"HOME": home}))["hits"]
            assert any("a needle in one" in hit["snippet"] for hit in hits)
            print(f"{label}: {(_children_seconds() - used) / parsing:.2f}× the CPU of parsing")
        print(f"The store afterwards: {db.stat().st_size / 1000:.0f} kB")


def _children_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
