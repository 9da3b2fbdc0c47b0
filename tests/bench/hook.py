"""The note, the hook and the plugin at a compaction, and the status line.

Held: of the messages of under 600 characters that were typed before the last compaction of a shared transcript, those
that the agent's prompt has word for word just after it, and those that prompt and note have together.

Time: CPU of whole processes, the least of several runs, on stored Claude Code logs of 2 and 200 MB. They are the shared
one with two compactions, repeated under new ids, or else plain turns. Before each run the log grows by 0.5 MB. The
release is `fa4c264`, taken from git.

Killed: a hook that is storing the new end of a log gets SIGKILL at a seeded SQL statement. It must have printed
nothing and left a record, `verify` must pass, and the next hook must give the whole note.
"""

import json
import re
import resource
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

from lcm_tui.analysis.note import note_of
from lcm_tui.engine.prompt.presence import Prompt
from lcm_tui.store.database import Store
from tests.bench.audit import real_sessions
from tests.support.commands import PROGRAM
from tests.support.hooks import claude_compaction, claude_log, command, event, kill_trial
from tests.support.sessions import SHARED

_SMALL, _LARGE, _GROWTH = 2_000_000, 200_000_000, 500_000
_RELEASE = "fa4c264"
_SHORT = 600
_REAL = SHARED / "more-transcripts" / "claude-code-two-compactions.jsonl"
_ID = re.compile(rb'("(?:\w*[uU]uid|id|requestId|tool_use_id)": ?")')


def run(quick: bool) -> None:
    with tempfile.TemporaryDirectory() as name:
        if SHARED.is_dir():
            _held(Store(Path(name) / "real.db"))
        _times(Path(name), _LARGE // 10 if quick else _LARGE, 2 if quick else 5)
        kills = 4 if quick else 50
        for seed in range(kills):
            (folder := Path(name) / str(seed)).mkdir()
            kill_trial(folder, seed)
        print(f"  killed {kills} times, and recovered whole each time (target: all)")


def _held(store):
    rows = []
    for path, ledger in real_sessions(store):
        view = Prompt.after(ledger, ledger.steps_of_kind("compaction")[-1]).view
        short = [text.strip() for _, text in ledger.typed(1, view.position) if len(text) < _SHORT]
        prompt, note = Prompt(view).text, note_of(ledger).text
        rows.append([len(short), sum(t in prompt for t in short), sum(t in prompt or t in note for t in short)])
        print(f"  {path.name:<36} of {rows[-1][0]:2}: prompt {rows[-1][1]:2}, with the note {rows[-1][2]:2}")
    total, alone, together = map(sum, zip(*rows, strict=True))
    print(f"  of {total} in all: prompt {alone / total:.0%}, with the note {together / total:.0%} (target: 90%)")
    store.close()


def _times(folder, large, repeats):
    (release := folder / "release").mkdir()
    subprocess.run(f"git archive {_RELEASE} lcm_tui | tar -xC {release}", shell=True, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", release, "lcm_tui"], check=True)
    small, big = _Log(folder / "small", _SMALL), _Log(folder / "large", large)
    old = _Log(folder / "old", _SMALL, release)
    runs = {"the first hook": [small.hook, big.hook], "a later hook": [small.hook, big.hook, old.hook]}
    runs["the plugin, both steps"] = [small.plugin, big.plugin]
    for label, jobs in runs.items():
        rounds = [[job() for job in jobs] for _ in range(1 if "first" in label else repeats)]
        first, second, *third = map(min, zip(*rounds, strict=True))
        versus = "".join(f"; {time / first:.1f}× as fast as the release (target: 2)" for time in third)
        print(f"  {label}: {first:.2f} s; on {large / 1e6:.0f} MB {second / first:.2f}× (target: 1.5){versus}")
    jobs = [sys.executable, "-c", "pass"], [*PROGRAM, "status", "--line"]
    bare, line = (min(_timed(job, "{}")[0] for _ in range(10)) for job in jobs)
    print(f"  the status line: {line / bare:.1f}× `python -c pass` (target: 5)")


class _Log:
    """Stored, and growing."""

    def __init__(self, folder, size, code=None):
        folder.mkdir()
        self._path, self._db, self._code, self._lines = folder / "log.jsonl", folder / "lcm.db", code, _lines(folder)
        self._grow(size)
        _timed([*PROGRAM, "--db", self._db, "import", self._path], "", code)

    def _grow(self, size):
        with self._path.open("ab") as file:
            while size > 0:
                size -= file.write(next(self._lines))

    def hook(self):
        self._grow(_GROWTH)
        time, output = _timed(command(self._db), event(self._path), self._code)
        assert "lcm_note" in output
        return time

    def plugin(self):
        self._grow(_GROWTH)
        before, plan = _timed(command(self._db), json.dumps({"step": "prepare", "session": str(self._path)}))
        finishing = {"step": "finish", "plan": json.loads(plan), "summary": "The work went on."}
        after, output = _timed(command(self._db), json.dumps(finishing))
        assert "lcm_memory" in output
        return before + after


def _lines(folder):
    """Without end."""
    turns = [f"Now look at thing {number}." for number in range(100)]
    source = _REAL if _REAL.exists() else claude_compaction(claude_log(folder / "made.jsonl", turns, 5000), "Work.")
    data, tip = source.read_bytes().rstrip() + b"\n", None
    for number in count():
        copy = _ID.sub(rb"\g<1>%d-" % number, data).splitlines(keepends=True)
        linked = [index for index, line in enumerate(copy) if json.loads(line).get("uuid")]
        copy[linked[0]] = json.dumps(json.loads(copy[linked[0]]) | {"parentUuid": tip}).encode() + b"\n"
        tip = json.loads(copy[linked[-1]])["uuid"]
        yield from copy


def _timed(arguments, given, folder=None):
    """Seconds of CPU, and the output."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(arguments, input=given, cwd=folder, capture_output=True, text=True, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, done.stdout
