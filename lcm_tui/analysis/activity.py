"""What an agent did outside its prompt, as of one step: its maps and its large files. Cheap enough to poll."""

from dataclasses import dataclass
from typing import Literal

from lcm_tui.analysis import prices
from lcm_tui.core.events import Event
from lcm_tui.core.messages import Usage
from lcm_tui.store import files, maps
from lcm_tui.store.files import FileVersion
from lcm_tui.store.ledger import END, Ledger

_FAILURES_LISTED = 50

MapStatus = Literal["running", "finished", "stopped"]


@dataclass(frozen=True, slots=True)
class MapProgress:
    id: str
    step: int
    operator: str
    """`llm_map` or `agentic_map`."""
    prompt: str
    input_path: str
    output_path: str
    model: str
    status: MapStatus
    """`stopped` means cancelled, killed or at a cap, with no output written; the same call resumes it."""
    total: int
    done: int
    failed: int
    reused: int
    """The part of `done` that an earlier run had finished."""
    calls: int
    usage: Usage
    """The sum over its `calls`."""
    failures: list[tuple[int, str]]
    """The index and error of the first failed items."""

    @property
    def cost(self) -> float | None:
        """In US dollars; None if the price is unknown. Prices depend on a prompt's size, so the mean call's is used."""
        prompt, output, read, write = (round(count / max(1, self.calls)) for count in self.usage.counts)
        mean = prices.cost(self.model, Usage(prompt, output, read, write))
        return None if mean is None else mean * self.calls


@dataclass(frozen=True, slots=True)
class FileHistory:
    path: str
    versions: list[FileVersion]
    """Oldest first. A new one begins wherever the agent found the content changed."""

    @property
    def newest(self) -> FileVersion:
        return self.versions[-1]


def maps_at(ledger: Ledger, step: int = END) -> list[MapProgress]:
    """The maps begun by that step, oldest first, each with the progress that it has now."""
    ended = {event.data["id"] for event in ledger.find_events("map_end")}
    return [_progress(ledger, start, start.data["id"] in ended) for start in ledger.find_events("map", last=step)]


def _progress(ledger: Ledger, start: Event, has_ended: bool) -> MapProgress:
    data, store = start.data, ledger.store
    is_running = not has_ended and maps.is_running(store, data["id"])
    tally = maps.tally(store, data["id"])
    return MapProgress(
        data["id"], start.step, data["operator"], data["prompt"], data["input"], data["output"], data["model"],
        "finished" if tally.complete else "running" if is_running else "stopped",
        data["total"], tally.done, tally.failed, tally.reused, tally.calls, tally.usage,
        maps.failures(store, data["id"], _FAILURES_LISTED) if tally.failed else [],
    )  # fmt: skip


def files_at(ledger: Ledger, step: int = END) -> list[FileHistory]:
    """The files that had entered the prompt as an id by that step, in the order of their first reading."""
    by_path: dict[str, list[FileVersion]] = {}
    for version in files.versions(ledger, step):
        known = by_path.setdefault(version.path, [])
        if not known or known[-1].id != version.id:
            known.append(version)
    return [FileHistory(path, versions) for path, versions in by_path.items()]
