"""Explicit state: exact values that the agent records by key. They are ledger events, so they follow forks."""

from msgspec import Struct

from lcm_tui.core.errors import BadInput, NotFound
from lcm_tui.core.ids import make_id
from lcm_tui.core.layout import Note
from lcm_tui.core.strings import one_line
from lcm_tui.engine.prompt.view import View
from lcm_tui.store.ledger import END, Ledger

_KEYS_LISTED = 30


class Version(Struct, frozen=True):
    key: str
    value: str
    reason: str
    step: int

    @property
    def pointer(self) -> str:
        return make_id("state", self.key, self.value)


class State(Struct, frozen=True):
    versions: list[Version]
    """Oldest first."""
    swapped_in: list[Version]

    @property
    def current(self) -> dict[str, Version]:
        return {version.key: version for version in self.versions}

    def history(self, key: str) -> list[Version]:
        return [version for version in self.versions if version.key == key]

    def find(self, name: str) -> Version:
        """The version whose pointer starts with `name`, or the newest of the key `name`."""
        found = {v.pointer: v for v in self.versions if name.startswith("state_") and v.pointer.startswith(name)}
        if len(found) == 1:
            return found.popitem()[1]
        if name in self.current:
            return self.current[name]
        if found:
            raise BadInput(f"More than one pointer starts with {name!r}; give more of it.")
        keys = one_line(", ".join(reversed(self.current)), 600) or "none yet"
        raise NotFound(f"No state has the pointer or key {one_line(name, 60)!r}. The keys are: {keys}.")


def state_at(ledger: Ledger, step: int = END) -> State:
    """Read from `state` events {key, value, reason} and `swap` events {pointer, held}."""
    versions: list[Version] = []
    held: dict[str, bool] = {}
    for event in ledger.find_events("state", "swap", last=step):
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
        lines.append(f"and {len(current) - _KEYS_LISTED} older keys, which swap_in takes by name")
    lines += [f"\n{version.pointer} {one_line(version.key, 60)} =\n{version.value}" for version in state.swapped_in]
    return Note.of("state", "\n".join(lines))


# Which messages are a managed client's standing text. The proxy names them in `standing` events.


def standing_at(view: View) -> list[int]:
    named = view.ledger.find_events("standing", last=view.step) if view.layout.session_kind.is_managed else []
    return named[-1].data["positions"] if named else []
