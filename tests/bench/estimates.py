"""How well the meter predicts the next prompt of the public Claude Code and pi transcripts.

Each file is imported, and each call's `estimated` is compared with its `recorded`, leaving out the first call and the
first after a recorded compaction. Growth is counted from the previous recorded prompt, where it is 200 tokens or more.
The estimator's weights were fitted on these same files, so the figures are not those of a held-out set.
"""

import json
import statistics
import tempfile
from bisect import bisect
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger
from tests.support.sessions import SHARED
from tests.support.transcripts import imported

FOLDER = SHARED / "transcripts"


class Error(NamedTuple):
    of_prompt: float
    of_growth: float | None


def expected() -> dict:
    return json.loads((FOLDER / "expected.json").read_bytes())["files"] if FOLDER.is_dir() else {}


def errors(ledger: Ledger) -> Iterator[Error]:
    compactions = ledger.steps_of_kind("compaction")
    for before, call in pairwise(call for call in ledger.calls() if call.usage):
        if bisect(compactions, before.step) == bisect(compactions, call.step):
            miss, growth = abs(call.estimated - call.usage.prompt), call.usage.prompt - before.usage.prompt
            yield Error(miss / call.usage.prompt, miss / growth if growth >= 200 else None)


def _line(name: str, found: list[Error]) -> str:
    close = statistics.mean(error.of_prompt <= 0.02 for error in found)
    growth = statistics.median([error.of_growth for error in found if error.of_growth is not None] or [0])
    return f"{name[-44:]:<44} {len(found):>4} calls  within 2%: {close:>6.1%}  median error of growth: {growth:>5.1%}"


def run(quick: bool) -> None:
    pooled: list[Error] = []
    for name, facts in expected().items():
        if facts["format"] in ("claude-code", "pi"):
            with tempfile.TemporaryDirectory() as folder:
                found = list(errors(imported(Store(Path(folder) / "lcm.db"), FOLDER / name)[1]))
            pooled += found
            print(_line(name, found))
    print(_line("pooled (targets: 95% and 15%)", pooled) if pooled else "The public transcripts are not here.")
