"""How much of what real agents needed after a compaction the offline prompt states.

For each compaction in the public logs, a model read what the agent did next and listed what it knew only from before.
The messages that the client summarized are replayed and compacted, in the largest window that leaves a prompt no
larger than the client's summary plus 4,000 tokens. An encrypted summary counts as 3,500. A need is stated if its
patterns match, which is generous to lists of names. `SHOW=folder` saves the prompts, and lists the tuned set's misses.
"""

import lzma
import os
import re
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

from lcm_tui.core.messages import content_text
from lcm_tui.core.summaries import OPAQUE
from lcm_tui.engine.compaction.draft import Draft
from lcm_tui.engine.compaction.planning import plan_automatic
from lcm_tui.engine.prompt.assembly import build_request
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.engine.replay import Replay
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from lcm_tui.transcripts.importer import import_file
from tests.support.sessions import SHARED

ALLOWANCE, ENCRYPTED, NEAR = 4000, 3500, 300


def run(quick: bool) -> None:
    if not SHARED.is_dir():
        print("Skipped: the public transcripts are not beside the checkout.")
        return
    for name in ["tuned"] if quick else ["tuned", "blind"]:
        counts = Counter()
        lines = (Path(__file__).parent / "needs_labels" / f"{name}.txt").read_text().splitlines()
        for file, position, needs in (line.split(None, 2) for line in lines if not line.startswith("#")):
            with tempfile.TemporaryDirectory() as folder, closing(Store(Path(folder) / "lcm.db")) as store:
                ledger = catalog.find(store, import_file(store, _log(file, Path(folder))).session)
                counts += _measure(ledger, file, int(position), needs.split(" ; "), name == "tuned")
        print(
            f"{name}: ours states {counts['ours']} of {counts['needs']} ({counts['ours'] / counts['needs']:.0%}; "
            f"target: 85%) in {counts['size'] / counts['room']:.0%} of the room; {counts['in context']} without "
            f"the name index. Where the client's summary can be read, "
            f"it states {counts['theirs']} of {counts['readable']}, and ours {counts['ours there']}."
        )


def _log(name, folder):
    path = max(SHARED.glob(f"**/{name}.json*"), key=lambda path: path.stat().st_size)
    if path.suffix != ".xz":
        return path
    (folder / path.stem).write_bytes(lzma.decompress(path.read_bytes()))
    return folder / path.stem


def _measure(ledger, file, position, needs, is_tuned):
    step = next(event.step for event in ledger.find_events("compaction") if event.position == position)
    summary = view_at(ledger, step).summaries[-1]
    room = (ENCRYPTED if summary.method == OPAQUE else summary.tokens) + ALLOWANCE
    history = [original.message.text for original in ledger.originals(1, position)]
    needs = [need for need in needs if _states("\n".join(history), need)]
    kept = "\n".join(history[summary.last :])  # What the client left in place counts for both.
    size, prompt = _our_prompt(ledger, summary.last, room)
    missed = [need for need in needs if not _states(prompt + kept, need)]
    if (folder := os.environ.get("SHOW")) and is_tuned:
        (Path(folder) / f"{file}-{position}.txt").write_text(prompt)
        print(f"{file} {position}: {size} of {room} tokens; missed {missed}")
    counts = Counter(needs=len(needs), ours=len(needs) - len(missed), size=size, room=room)
    without_index = re.sub(r"<lcm_names.*?</lcm_names>", "", prompt, flags=re.DOTALL) + kept
    counts["in context"] = sum(_states(without_index, need) for need in needs)
    if summary.method != OPAQUE:
        theirs = sum(_states(summary.text + kept, need) for need in needs)
        counts.update({"readable": len(needs), "theirs": theirs, "ours there": counts["ours"]})
    return counts


def _our_prompt(ledger, last, room):
    window = 5 * room + ledger.head().meter.unseen
    while True:
        replay = Replay.start(ledger, window=window, system="", tools=[])
        while replay.position < last:
            replay.advance(last - replay.position)
        draft = plan_automatic(Draft(replay.session.view(), "compaction"))
        if draft.size <= room:
            turns = build_request(draft.preview())["messages"]
            return draft.size, "\n".join(content_text(turn["content"]) for turn in turns)
        window = int(window * min(0.95, max(0.8, room / draft.size)))


def _states(text, need):
    first, *others = (re.compile(pattern, re.IGNORECASE) for pattern in need.split(" & "))
    windows = (text[max(0, match.start() - NEAR) : match.end() + NEAR] for match in first.finditer(text))
    return any(all(other.search(window) for other in others) for window in windows)
