"""The note, the hook that delivers it, and the start of the MCP server.

Held: of the messages of under 600 characters that were typed before the last compaction of a shared transcript, those
that the agent's prompt has word for word just after it, and those that prompt and note have together.

Time: whole processes, on a Claude Code log of 10 MB. It is the shared one with two compactions, repeated under new ids,
or else one of plain turns. "Seen before" has grown by its last twentieth since the hook last ran. The figures are the
least of three runs, beside `json.loads` of every line in a process of its own.

Killed: a hook that is storing the new end of a log gets SIGKILL at a seeded SQL statement. It must have printed
nothing and left a record, `verify` must pass, and the next hook must give the whole note.
"""

import json
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from lcm_tui.analysis.note import note_of
from lcm_tui.engine.prompt.presence import Prompt
from lcm_tui.store.database import Store
from tests.bench.audit import real_sessions
from tests.support.commands import PROGRAM
from tests.support.hooks import claude_log, command, event, kill_trial
from tests.support.sessions import SHARED

_SIZE = 10_000_000
_SHORT = 600
_REAL = SHARED / "more-transcripts" / "claude-code-two-compactions.jsonl"
_ID = re.compile(rb'("(?:\w*[uU]uid|id|requestId|tool_use_id)": ?")')


def run(quick: bool) -> None:
    with tempfile.TemporaryDirectory() as name:
        if SHARED.is_dir():
            _held(Store(Path(name) / "real.db"))
        _times(Path(name), 1 if quick else 3)
        count = 4 if quick else 50
        for seed in range(count):
            (folder := Path(name) / str(seed)).mkdir()
            kill_trial(folder, seed)
        print(f"  killed {count} times, and recovered whole each time (target: all)")


def _held(store):
    rows = []
    for path, ledger in real_sessions(store):
        view = Prompt.after(ledger, ledger.mark_steps("compaction")[-1]).view
        short = [text.strip() for _, text in ledger.typed(1, view.position) if len(text) < _SHORT]
        prompt, note = Prompt(view).text, note_of(ledger).text
        rows.append([len(short), sum(t in prompt for t in short), sum(t in prompt or t in note for t in short)])
        print(f"  {path.name:<36} of {rows[-1][0]:2}: prompt {rows[-1][1]:2}, with the note {rows[-1][2]:2}")
    total, alone, together = map(sum, zip(*rows, strict=True))
    print(f"  of {total} in all: prompt {alone / total:.0%}, with the note {together / total:.0%} (target: 90%)")
    store.close()


def _times(folder, repeats):
    lines, log = _large_log(folder), folder / "log.jsonl"
    parse = [sys.executable, "-c", "import json, sys; all(json.loads(line) for line in open(sys.argv[1], 'rb'))", log]
    hello = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {}})
    runs = {"json.loads": [], "new (target: 3 s)": [], "seen before (target: 1 s)": [], "MCP's first answer": []}
    floor, new, seen, mcp = runs.values()
    for number in range(repeats):
        log.write_bytes(b"".join(lines[: len(lines) * 19 // 20]))
        _timed(command(folder / f"seen-{number}.db"), event(log), "lcm_note")
        log.write_bytes(b"".join(lines))
        seen.append(_timed(command(folder / f"seen-{number}.db"), event(log), "lcm_note"))
        new.append(_timed(command(folder / f"new-{number}.db"), event(log), "lcm_note"))
        floor.append(_timed(parse, "", ""))
        mcp.append(_timed([*PROGRAM, "mcp"], hello, "lcm-tui"))
    print(f"  a log of {log.stat().st_size / 1e6:.1f} MB in {len(lines):,} lines:")
    for label, times in runs.items():
        cpu, wall = map(min, zip(*times, strict=True))
        print(f"    {label:<26} {cpu:.2f} s of CPU = {cpu / min(floor)[0]:4.1f}×, {wall:.2f} s on the clock")


def _large_log(folder):
    if not _REAL.exists():
        turns = [f"Now look at thing {number}." for number in range(1500)]
        return claude_log(folder / "made.jsonl", turns, _SIZE // 1500).read_bytes().splitlines(keepends=True)
    lines, tip = [], None
    while sum(map(len, lines)) < _SIZE:
        copy = _ID.sub(rb"\g<1>%d-" % len(lines), _REAL.read_bytes().rstrip() + b"\n").splitlines(keepends=True)
        linked = [index for index, line in enumerate(copy) if json.loads(line).get("uuid")]
        copy[linked[0]] = json.dumps(json.loads(copy[linked[0]]) | {"parentUuid": tip}).encode() + b"\n"
        lines, tip = lines + copy, json.loads(copy[linked[-1]])["uuid"]
    while sum(map(len, lines[:-10])) > _SIZE:
        del lines[-10:]
    return lines


def _timed(arguments, given, expected):
    """Seconds of CPU, and on the clock."""

    def now():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()

    before = now()
    done = subprocess.run(arguments, input=given, capture_output=True, text=True, check=True)
    assert expected in done.stdout, done.stderr
    return tuple(after - start for start, after in zip(before, now(), strict=True))
