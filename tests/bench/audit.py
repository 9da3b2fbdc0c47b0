"""How much the audit flags on real compactions, and how its cost grows with their number.

The real ones are every compaction in the shared transcripts. For growth, the workload of `workload.py` is compacted in
two ways: replayed in a window of 32,000, and as another agent would, every 200 messages into one rolling summary that
quotes its last messages and makes up three names. The figure is the CPU time of the whole command, less that of
starting it; the lesser of two runs.
"""

import resource
import subprocess
import tempfile
from pathlib import Path

from lcm_tui.analysis.audit import audit_all
from lcm_tui.core.errors import LcmError
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.engine.recorded import record_compaction
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from lcm_tui.transcripts.discovery import found_in
from lcm_tui.transcripts.importer import import_file
from tests.bench.workload import messages
from tests.support.commands import PROGRAM
from tests.support.sessions import SHARED, replayed, session_with

_MESSAGES_PER_COMPACTION = 200


def run(quick: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder) / "lcm.db")
        if SHARED.is_dir():
            _flagged(store)
        start = min(command_seconds(store.path, "sessions", "--json") for _ in range(3))
        for label, build in {"replayed": lambda s, m: replayed(s, m, 32_000), "rolling": _rolling}.items():
            few, many = (build(store, list(messages(count))) for count in ((600, 6000) if quick else (2000, 20_000)))
            counts = [len(session.ledger.steps_of_kind("compaction")) for session in (few, many)]
            for flags in ([], ["--json"]):
                pairs = [[command_seconds(store.path, "audit", s.id, *flags) for s in (few, many)] for _ in range(2)]
                small, large = (min(times) - start for times in zip(*pairs, strict=True))
                print(
                    f"  {label:<9}{' '.join(flags):<7}{counts[0]} compactions {small:.2f} s, {counts[1]} {large:.2f} s"
                    f" = {large / small:.1f}× (target: 15×)"
                )
        store.close()


def real_sessions(store):
    """Those of the shared transcripts that were compacted."""
    for found in [*found_in(SHARED / "transcripts"), *found_in(SHARED / "more-transcripts")]:
        try:
            ledger = catalog.find(store, import_file(store, found.path).session)
        except LcmError:
            continue
        if view_at(ledger).summaries:
            yield found.path, ledger


def command_seconds(db, *arguments, given=None):
    def spent():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = spent()
    subprocess.run([*PROGRAM, "--db", db, *arguments], input=given, stdout=subprocess.DEVNULL, text=True, check=True)
    return spent() - before


def _flagged(store):
    audits = [each for _, ledger in real_sessions(store) for each in audit_all(view_at(ledger))]
    readable = [each for each in audits if each.is_readable]
    lost = [finding.text for each in readable for finding in each.instructions.lost]
    print(f"  {len(readable)} readable and {len(audits) - len(readable)} encrypted real compactions")
    print(f"  possibly lost: {len(lost)} = {len(lost) / len(readable):.2f} for each readable one (target: at most 1)")
    print("".join(f"    {text[:150]}\n" for text in lost), end="")
    print(f"  names used later: {sum(len(each.used_later) for each in readable)}")
    print(f"  names called unsupported: {[finding.text for each in readable for finding in each.unsupported]}")


def _rolling(store, history):
    session = session_with(store, [], "recorded")
    with store.transaction():
        for position, message in enumerate(history, 1):
            session.append(message)
            if position % _MESSAGES_PER_COMPACTION == 0:
                quoted = "\n".join(each.prose for each in history[position - 40 : position])
                made_up = " ".join(f"made_up_{position}_{number}" for number in range(3))
                record_compaction(session, position, f"{quoted}\n{made_up}")
    return session
