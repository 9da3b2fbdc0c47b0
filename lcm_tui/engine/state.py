"""Explicit state: exact values that the agent records by key. They are ledger events, so they follow forks."""

from dataclasses import dataclass

from lcm_tui.core.ids import make_id
from lcm_tui.core.layout import Note
from lcm_tui.core.text import one_line
from lcm_tui.store.ledger import END, Ledger

_KEYS_LISTED = 30


@dataclass(frozen=True, slots=True)
class Version:
    key: str
    value: str
    reason: str
    step: int

    @property
    def pointer(self) -> str:
        return make_id("state", self.key, self.value)


@dataclass(frozen=True, slots=True)
class State:
    versions: list[Version]
    """Oldest first."""
    swapped_in: list[Version]

    @property
    def current(self) -> dict[str, Version]:
        return {version.key: version for version in self.versions}


def state_at(ledger: Ledger, step: int = END) -> State:
    """Read from `state` events {key, value, reason} and `swap` events {pointer, held}."""
    versions: list[Version] = []
    held: dict[str, bool] = {}
    for event in ledger.marks("state", "swap", last=step):
        if event.kind == "state":
            versions.append(Version(event.data["key"], event.data["value"], event.data["reason"], event.step))
        else:
            held[event.data["pointer"]] = event.data["held"]
    by_pointer = {version.pointer: version for version in versions} if held else {}
    return State(versions, [by_pointer[pointer] for pointer, is_held in held.items() if is_held])


def state_note(state: State) -> Note:
    """The directory of keys, and the values that are swapped in."""
    current = sorted(state.current.values(), key=lambda version: version.step)
    lines = [f"{v.pointer} {one_line(v.key, 60)}: {one_line(v.reason, 60)}" for v in current[-_KEYS_LISTED:]]
    if len(current) > _KEYS_LISTED:
        lines.append(f"and {len(current) - _KEYS_LISTED} older keys")
    lines += [f"\n{version.pointer} {one_line(version.key, 60)} =\n{version.value}" for version in state.swapped_in]
    return Note.of("state", "\n".join(lines))
