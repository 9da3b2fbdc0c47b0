"""Carry of each strategy on the long public transcripts, with the offline summarizer and a window of 32,000 tokens.

A transcript is long if its messages hold more than twice the limit. Figures are pooled: names carried over names
needed, and prompt tokens over calls, across all of them. For the baseline at equal size, `truncate`'s threshold is
found by bisection as the lowest at which its mean prompt is no smaller than that of `lcm`.
"""

import tempfile
from contextlib import closing
from pathlib import Path

from lcm_tui.analysis.carry import CAVEAT
from lcm_tui.analysis.compare import ALL, compare
from lcm_tui.core.settings import Settings
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from lcm_tui.transcripts.importer import import_file
from tests.support.sessions import SHARED

WINDOW = 32_000


def run(quick: bool) -> None:
    with_long_transcripts(lambda _, ledgers: _report(ledgers, quick))


def with_long_transcripts(measure):
    """Calls it with a scratch store and the sessions in it, by file name."""
    if not SHARED.is_dir():
        print("Skipped: the public transcripts are not beside the checkout.")
        return
    with tempfile.TemporaryDirectory() as folder, closing(Store(Path(folder) / "lcm.db")) as store:
        measure(store, _long_transcripts(store))


def _long_transcripts(store):
    root, found = SHARED / "transcripts", {}
    for path in sorted(root.glob("*/*.json*")):
        ledger = catalog.find(store, import_file(store, path).session)
        if sum(entry.tokens for entry in ledger.entries()) > 2 * Settings(WINDOW).limit:
            found[path.relative_to(root).as_posix()] = ledger
    return found


def _report(ledgers, quick):
    def replay(strategy, **settings):
        return {name: compare(ledger, [strategy], [WINDOW], **settings)[0] for name, ledger in ledgers.items()}

    lcm = replay("lcm")
    threshold, baseline = _at_equal_size(replay, _mean(lcm.values()), 4 if quick else 7)
    print(f"{'':34}{'needed':>7}{'lcm':>8}{'truncate':>10}")
    groups = {name: [name] for name in ledgers} | {"pooled": ledgers}
    for label, names in groups.items():
        ours, theirs = [lcm[name] for name in names], [baseline[name] for name in names]
        print(f"{label:34}{sum(run.names_needed for run in ours):7,}{_carry(ours):8.1%}{_carry(theirs):10.1%}")
    lead = 100 * (_carry(lcm.values()) - _carry(baseline.values()))
    print(f"\nlcm carries {_carry(lcm.values()):.1%},")
    print(f"{lead:.1f} points more than truncate at equal size.")

    rows = {"lcm": lcm, f"truncate, threshold {threshold:.3f}": baseline}
    rows["lcm without the index"] = replay("lcm", names=False)
    if not quick:
        rows["lcm without the words"] = replay("lcm", words=False)
        rows |= {strategy: replay(strategy) for strategy in ALL if strategy != "lcm"}
    print(f"\n{'':28}{'carry':>7}{'words':>10}{'rules':>8}{'mean tokens':>13}{'compactions':>13}{'cacheable':>11}")
    for label, by_name in rows.items():
        runs = by_name.values()
        kept = f"{sum(run.instructions_kept for run in runs)}/{sum(run.instructions for run in runs)}"
        words = f"{sum(run.words_kept for run in runs)}/{sum(run.words for run in runs)}"
        cacheable = sum(run.cacheable * sum(run.curve) for run in runs) / sum(sum(run.curve) for run in runs)
        compactions = sum(run.compactions for run in runs)
        figures = f"{_carry(runs):7.1%}{words:>10}{kept:>8}{_mean(runs):13,.0f}{compactions:13}{cacheable:11.0%}"
        print(f"{label:28}{figures}")
    print(CAVEAT)


def _at_equal_size(replay, mean, rounds):
    low, high, best = 0.4, 0.9, None
    for _ in range(rounds):
        runs = replay("truncate", threshold=(middle := (low + high) / 2))
        if _mean(runs.values()) >= mean:
            high, best = middle, runs
        else:
            low = middle
    return high, best or replay("truncate", threshold=high)


def _carry(runs):
    return 1 - sum(len(run.missed) for run in runs) / max(1, sum(run.names_needed for run in runs))


def _mean(runs):
    return sum(sum(run.curve) for run in runs) / sum(len(run.curve) for run in runs)
