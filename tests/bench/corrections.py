"""Corrections, their evidence and repeated wishes, against the labels in `corrections.tsv`.

The sessions are the shared folder's: its `corrections`, on whose project `cli` the weights were set, and `FURTHER`.
"""

import csv
import lzma
import os
import shutil
import subprocess
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from lcm_tui.analysis.report import gathering
from lcm_tui.analysis.report.facts import history_of_file
from lcm_tui.analysis.report.report import combine
from lcm_tui.analysis.why import answers
from lcm_tui.analysis.why.explanation import remarks_of
from lcm_tui.analysis.why.recurring import patterns_in
from lcm_tui.clients.reader import Said
from lcm_tui.clients.sources.opening import opened
from lcm_tui.store.database import Store
from lcm_tui.transcripts.transcript import Transcript
from lcm_tui.transcripts.tree import merged
from tests.support.commands import PROGRAM
from tests.support.sessions import SHARED

LABELS = Path(__file__).with_suffix(".tsv")
FURTHER = [
    "transcripts/claude-code/*.jsonl",
    "transcripts/codex/forked.jsonl",
    "transcripts/pi/v1-compact.jsonl",
    "more-transcripts/opencode-*.json",
]
"""The other real sessions with a person in them, less the copies of those in `corrections`."""


def lines_of(path):
    """The line on which each message begins."""
    with opened(path) as file:
        live, *_ = Transcript(file, path=path).tree.paths()
    return [step.node.number for step in merged(live) if isinstance(step.act, Said)]


def labels_in(folder):
    """By file and position. A typed message that is not listed is no correction."""
    rows = list(csv.DictReader((line for line in LABELS.open() if not line.startswith("#")), delimiter="\t"))
    lines = {name: lines_of(folder / name) for name in {row["file"] for row in rows}}

    def position(row, column):
        return lines[row["file"]].index(int(row[column])) + 1 if row[column] else 0

    def actions(row):
        spans = [[int(end) for end in span.split("-")] for span in row["action"].split(",") if span]
        return {at for at, line in enumerate(lines[row["file"]], 1) if any(a[0] <= line <= a[-1] for a in spans)}

    places = ({"line": position(row, "line"), "told": position(row, "told"), "action": actions(row)} for row in rows)
    return {(str(folder / row["file"]), at["line"]): row | at for row, at in zip(rows, places, strict=True)}


def run(quick: bool) -> None:
    packed = sorted((SHARED / "corrections" / "sessions").glob("*.xz"))
    if not packed:
        print("  The shared folder has no corrections.")
        return
    with tempfile.TemporaryDirectory() as home, closing(Store(Path(home, "lcm.db"))) as store:
        folder = Path(home).resolve()
        for each in packed:
            (folder / each.stem).write_bytes(lzma.decompress(each.read_bytes()))
        further = [each.relative_to(SHARED) for pattern in FURTHER for each in sorted(SHARED.glob(pattern))]
        for each in further:
            (folder / each).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(SHARED / each, folder / each)
        labels = labels_in(folder)
        for title, names in {
            "cli": [each.stem for each in packed if each.name.startswith("cli")],
            "the three other projects": [each.stem for each in packed if not each.name.startswith("cli")],
            "further sessions": further,
        }.items():
            files = [str(folder / name) for name in names]
            print(f"{title}, {len(files)} sessions")
            _measure(store, files, {key: row for key, row in labels.items() if key[0] in files})
        _time_why(folder)


def _time_why(folder):
    """The whole command, on a new wish, for which all of the project's other sessions are searched."""
    Store(folder / "why.db").close()
    for title in ("the first time, reading the project's 30 logs", "afterwards"):
        before = sum(os.times()[2:4])
        command = [*PROGRAM, "--db", folder / "why.db", "why", folder / "cli-06.jsonl", "#142"]
        subprocess.run(command, check=True, capture_output=True)
        print(f"why, {title}: {sum(os.times()[2:4]) - before:.1f} s of CPU (target: about 1)")


def _measure(store, files, labels):
    sessions = answers.sessions_of(store, combine(gathering.gather(store, files), {}))
    found = patterns_in(store, sessions)
    true = {key for key, row in labels.items() if row["label"] == "correction"}
    flagged = {(each.session, each.message) for each in found.corrections}
    unsure = {key for key in flagged if labels.get(key, {}).get("label") == "unsure"}
    right = len(flagged & true)
    print(f"  precision {_share(right, len(flagged - unsure))} (target: 0.6); {len(unsure)} more are unsure")
    print(f"  recall {_share(right, len(true))} (target: 0.5)")

    def labelled(session):
        remarks = remarks_of(history_of_file(Path(session.name)), lambda turn: (session.name, turn.position) in true)
        return session._replace(remarks=remarks)

    explained = patterns_in(store, list(map(labelled, sessions))).corrections
    named = [each.action in actions for each in explained if (actions := labels[each.session, each.message]["action"])]
    print(f"  the right action: {_share(sum(named), len(named))}")
    stated = [(each, told) for each in explained if (told := labels[each.session, each.message]["told"])]
    new = [each for each in explained if not labels[each.session, each.message]["told"]]
    in_three = sum(told in [one.statement.message for one in each.told[:3]] for each, told in stated)
    print(f"  stated wishes with their evidence in the first three: {_share(in_three, len(stated))} (target: 0.75)")
    agreeing = sum(each.verdict == labels[each.session, each.message]["cause"] for each, _ in stated)
    print(f"  and with the right verdict: {_share(agreeing, len(stated))}")
    blamed = sum(each.verdict != "not_found" for each in new)
    print(f"  new wishes blamed on something told: {_share(blamed, len(new))} (target: at most 0.2)")
    repeated = [each for each in found.recurring if each.kind == "repeated"]
    known = {row["wish"] for row in labels.values()} - {""}
    real = sum(_is_real(each, labels) for each in repeated)
    print(f"  repeated wishes that are real: {_share(real, len(repeated))} (target: 0.9), of {len(known)} labelled")


def _is_real(repeated, labels):
    sessions = defaultdict(set)
    for each in repeated.at:
        sessions[labels.get((each.session, each.message), {}).get("wish")].add(each.session)
    return any(wish and len(names) > 1 for wish, names in sessions.items())


def _share(part, whole):
    return f"{part}/{whole} = {part / max(1, whole):.2f}"
