"""A comparison's columns and what they mean, for the command line and the app."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypedDict

from lcm_tui.analysis.carry import CAVEAT
from lcm_tui.analysis.compare import RECORDED, Run
from lcm_tui.analysis.prices import dollars
from lcm_tui.core.strings import compact_number
from lcm_tui.engine.compaction.strategies import STRATEGIES


class RunJson(TypedDict):
    """Those of a Run's fields that scripts may rely on."""

    strategy: str
    window: int
    session: str
    carry: float | None
    words_kept: int
    words: int
    instructions_kept: int
    instructions: int
    mean_tokens: int
    peak_tokens: int
    compactions: int
    summarizer_tokens: int
    cacheable: float
    cost: float | None
    caveat: str


class Column(NamedTuple):
    heading: str
    value: Callable[[Run], str]
    merit: Callable[[Run], float] | None = None
    """For a column in which more is better."""

    def is_best(self, run: Run, runs: Sequence[Run]) -> bool:
        merits = list(map(self.merit, runs)) if self.merit else []
        return self.merit is not None and min(merits) < self.merit(run) == max(merits)


def _share(kept: int, total: int) -> str:
    return "–" if not total else f"{kept}/{total}" if total < 1000 else f"{kept / total:.0%}"


COLUMNS = (
    Column("window", lambda run: compact_number(run.window)),
    Column("words", lambda run: _share(run.words_kept, run.words), lambda run: run.words_kept),
    Column("rules", lambda run: _share(run.instructions_kept, run.instructions), lambda run: run.instructions_kept),
    Column("carry", lambda run: "–" if run.carry is None else f"{run.carry:.0%}", lambda run: run.carry or 0),
    Column("mean", lambda run: compact_number(run.mean_tokens)),
    Column("peak", lambda run: compact_number(run.peak_tokens)),
    Column("folds", lambda run: f"{run.compactions:,}"),
    Column("cached", lambda run: f"{run.cacheable:.0%}"),
    Column("cost", lambda run: "–" if run.cost is None else dollars(run.cost)),
)


def row(run: Run) -> RunJson:
    return {
        "strategy": run.strategy,
        "window": run.window,
        "session": run.session,
        "carry": run.carry,
        "words_kept": run.words_kept,
        "words": run.words,
        "instructions_kept": run.instructions_kept,
        "instructions": run.instructions,
        "mean_tokens": run.mean_tokens,
        "peak_tokens": run.peak_tokens,
        "compactions": run.compactions,
        "summarizer_tokens": run.summarizer_tokens,
        "cacheable": run.cacheable,
        "cost": run.cost,
        "caveat": f"{CAVEAT} {run.note}".strip(),
    }


def description(run: Run) -> str:
    return "The session as it happened" if run.strategy == RECORDED else STRATEGIES[run.strategy].description


def legend(runs: Sequence[Run]) -> list[str]:
    lines = [
        "words, rules: sentences of yours that the last prompt holds word for word.",
        "carry: of the older names that tool calls used, the share in the prompt.",
        CAVEAT,
        "mean, peak: prompt tokens. folds: compactions. A replay's figures are estimates.",
    ]
    if any(run.is_encrypted for run in runs):
        lines.append("The recorded summary is encrypted, so it may hold more than is counted.")
    return [*lines, *dict.fromkeys(run.note for run in runs if run.note)]
