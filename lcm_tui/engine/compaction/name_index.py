"""The name index: a map of the project's files and identifiers, from compacted history.

Each compaction reads only the messages that it folded. What earlier ones learnt travels in the note's data, so the
index follows restarts, forks and undo.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Literal, TypedDict

from lcm_tui.core.events import Entry, Original
from lcm_tui.core.layout import Note
from lcm_tui.core.messages import Block, content_text
from lcm_tui.core.tokens import text_tokens
from lcm_tui.engine.compaction.draft import Draft
from lcm_tui.engine.prompt.view import shown_message
from lcm_tui.store import catalog
from lcm_tui.text.actions import FileUse, Use, action_of, file_uses
from lcm_tui.text.names import base_name, folder_of, is_file, is_library_path, own_names_in, shared_folder

# What the name index knows: the files that the agent used, where they are now, and the names seen in them.

_WEIGHTS = {"human": 1000, "agent": 1000, "tool": 300, "injected": 100}
_FILE_WEIGHTS: dict[Use, int] = {"changed": 6000, "moved": 3000, "read": 2000, "deleted": 0}
_CROWD = 150
"""A mention counts half in a message that has this many names."""
_HALF_LIFE = 3
"""In limits of compacted text."""
_MOST_READ = 16_000
"""Tokens of one compaction's newest tool results, and half as much prose. They hold more names than the index can."""


@dataclass(slots=True)
class File:
    use: Use
    position: int
    """The message in which that last happened."""
    score: float
    was: str = ""
    """Its name before it was renamed."""


class Packed(TypedDict):
    """In columns, which compresses best."""

    version: Literal[2]
    files: list[tuple[str, Use, int, int, str]]
    names: str
    scores: list[int]
    homes: list[int]
    """For each name, the number of its file; -1 for none."""


def newest_within(entries: Sequence[Entry], tokens: int) -> int:
    """The position of the oldest of the last messages that it takes to reach so many tokens."""
    for entry in reversed(entries):
        if (tokens := tokens - (entry.stand_in or entry).tokens) <= 0:
            return entry.position
    return 0


class Memory:
    def __init__(self, packed: Packed | None, folder: str) -> None:
        """Paths in the project's `folder` are kept relative to it."""
        packed = packed or {"version": 2, "files": [], "names": "", "scores": [], "homes": []}
        self._folder = folder.rstrip("/") + "/" if folder.strip("/") else ""
        self.files = {path: File(*about) for path, *about in packed["files"]}  # type: ignore[arg-type]
        names, paths = packed["names"].split(), [*self.files, ""]
        self.scores: dict[str, float] = dict(zip(names, packed["scores"], strict=True))
        """Of identifiers, and of files that were only mentioned."""
        self.homes: dict[str, str] = dict(zip(names, map(paths.__getitem__, packed["homes"]), strict=True))
        """The file in which each was last seen."""

    def packed(self, paths: list[str], names: list[str]) -> Packed:
        numbers = {path: number for number, path in enumerate(paths)}
        files = [(path, self.files[path]) for path in paths]
        return {
            "version": 2,
            "files": [(path, file.use, file.position, round(file.score), file.was) for path, file in files],
            "names": " ".join(names),
            "scores": [round(self.scores[name]) for name in names],
            "homes": [numbers.get(self.homes.get(name, ""), -1) for name in names],
        }

    def learn(self, messages: Sequence[Original], limit: int) -> None:
        """Each mention adds to a name's score, and all scores fade as more text is compacted."""
        sizes = [min(entry.tokens, limit // 4) / (_HALF_LIFE * limit) for entry, _ in messages]
        age = sum(sizes)
        fading = 0.5**age
        self.scores = {name: score * fading for name, score in self.scores.items()}
        for file in self.files.values():
            file.score *= fading
        read_from = newest_within([entry for entry, _ in messages if entry.results], _MOST_READ)
        said_from = newest_within([entry for entry, _ in messages if not entry.results], _MOST_READ // 2)
        waiting: dict[str, tuple[list[FileUse], list[str], int]] = {}
        for (entry, message), size in zip(messages, sizes, strict=True):
            age -= size
            weight = _WEIGHTS[entry.origin] * 0.5**age
            for block in message.content:
                if block["type"] == "text" and entry.position >= said_from:
                    self._count(block["text"], weight)
                elif block["type"] == "tool_use":
                    names = self._count(content_text([block]).partition("\n")[2], weight)
                    waiting[block["id"]] = file_uses(block, action_of(block)), names, entry.position
                elif block["type"] == "tool_result":
                    call = waiting.pop(block["tool_use_id"], ([], [], 0))
                    self._answered(block, *call, weight if entry.position >= read_from else 0, 0.5**age)
        # Whatever is only ever seen after a dot, like `startsWith`, belongs to a library.
        for member in [name for name in self.scores if name[0] == "#"]:
            score = self.scores.pop(member)
            if member[1:] in self.scores:
                self.scores[member[1:]] += score

    def _count(self, text: str, weight: float) -> list[str]:
        names, scores = own_names_in(text), self.scores
        gain = weight / (1 + len(names) / _CROWD)
        for name in names:
            scores[name] = scores.get(name, 0) + gain
        return names

    def _answered(
        self, result: Block, uses: list[FileUse], written: list[str], position: int, weight: float, freshness: float
    ) -> None:
        paths = {self._relative(use.path) for use in uses}
        if any(map(is_library_path, paths)):
            return
        shown = self._count(content_text([result]), weight) if weight else []
        if result.get("is_error"):
            return
        for use, path, to in uses:
            self._take(
                FileUse(use, self._relative(path), self._relative(to)),
                position,
                _FILE_WEIGHTS[use] * freshness / len(uses) ** 0.5,
            )
        if len(paths) == 1 and uses[0].use in ("read", "changed") and uses[-1].use in ("read", "changed"):
            self.homes.update(dict.fromkeys(written if uses[0].use == "changed" else shown, paths.pop()))

    def _take(self, use: FileUse, position: int, gain: float) -> None:
        if use.use in ("moved", "deleted"):
            self._move(use, position, gain)
            return
        file = self.files.setdefault(use.path, File(use.use, position, 0))
        file.score += gain
        if use.use == "changed" or file.use in ("read", "deleted"):
            file.use, file.position = use.use, position

    def _move(self, use: FileUse, position: int, gain: float) -> None:
        if use.use == "moved" and "*" not in use.path and is_file(base_name(use.path)):
            self.files.setdefault(use.path, File("moved", position, 0))
        present = [path for path, file in self.files.items() if file.use != "deleted"]
        moves = {path: to for path in present if (to := use.after(path)) is not None}
        for path, to in moves.items():
            file = self.files.pop(path)
            if use.use == "deleted":
                self.files[path] = File("deleted", position, file.score / 4)
            else:
                was = file.was if base_name(to) == base_name(path) else base_name(path)
                self.files[to] = File("moved", position, file.score + gain, was)
                if file.use == "changed":
                    self.files[to].use, self.files[to].position = "changed", file.position
        for name in self._living_in(moves):
            self.homes[name] = moves[self.homes[name]] if use.use == "moved" else ""

    def _living_in(self, paths: Iterable[str]) -> list[str]:
        wanted = set(paths)
        return [name for name, home in self.homes.items() if home in wanted] if wanted else []

    def _relative(self, path: str) -> str:
        return path.removeprefix(self._folder).removeprefix("./")


# The name index: a map of the project's files and identifiers, from compacted history.

KIND = "names"
_HEADING = "Files of the summarized messages: where each ended up, what was done to it and when, and names in it."
_OTHER_FILES, _OTHER_NAMES = "Other files mentioned", "Other names"
_FILE_BONUS = 2
_FILE_LINE_TOKENS = 4
_REMEMBERED_PER_TOKEN = 0.6
"""More names than can be listed, since those that the prompt holds anyway are not."""
_TAIL_READ = 4000
_SEED_MESSAGES = 400


def refresh(draft: Draft, most_tokens: int) -> None:
    """Take in what the draft has folded, and list as many of the best files and names as fit."""
    previous, budget, summaries = draft.layout.note(KIND), draft.budget, draft.summaries
    packed: Packed | None = previous.data if previous and "version" in (previous.data or ()) else None
    memory = Memory(packed, catalog.info(draft.ledger).folder)
    memory.learn(_folded(draft, seed=packed is None), max(1, budget.limit))
    best = _best(memory)[: int(budget.names * _REMEMBERED_PER_TOKEN)]
    data = memory.packed([key for key, is_path in best if is_path], [key for key, is_path in best if not is_path])
    search = draft.layout.settings.tool_named("lcm_grep")
    heading = f"{_HEADING} {search} finds any of them." if search else _HEADING
    shown = _shown(draft)
    wanted = [(key, is_path) for key, is_path in best if is_path or key not in shown] if summaries else []
    listed = _affordable(wanted, most_tokens - _tokens(heading))
    while (note := Note.of(KIND, _text(heading, listed, memory), data)).tokens > most_tokens and listed:
        # The last are the cheapest, so more than their share has to go.
        del listed[-2 - len(listed) * (note.tokens - most_tokens) * 5 // (4 * note.tokens) :]
    draft.set_note(note if best else Note.of(KIND, ""))


_Listed = tuple[str, bool]
"""A name, or a path if the second is set."""


def _best(memory: Memory) -> list[_Listed]:
    """By score for the tokens that they take. Mentions of a file's name count for the files that have it."""
    namesakes: dict[str, list[str]] = defaultdict(list)
    for path, file in memory.files.items():
        namesakes[base_name(path)].append(path)
        namesakes.setdefault(file.was, [])
    for name in namesakes.keys() & memory.scores.keys():
        score = memory.scores.pop(name)
        for path in namesakes[name]:
            memory.files[path].score += score / len(namesakes[name])
    values = {(name, False): score * _value(name) for name, score in memory.scores.items()}
    values |= {(path, True): file.score * _value(base_name(path)) / 2 for path, file in memory.files.items()}
    return sorted(values, key=values.__getitem__, reverse=True)


@lru_cache(maxsize=50_000)
def _tokens(text: str) -> int:
    return text_tokens(text)


@lru_cache(maxsize=50_000)
def _value(name: str) -> float:
    return (_FILE_BONUS if is_file(name) else 1) / (_tokens(name) + 1)


def _folded(draft: Draft, seed: bool) -> list[Original]:
    """With `seed`, also the end of what was folded before there was an index."""
    earlier = draft.basis.summaries if seed else []
    spans = [(max(summary.first, earlier[-1].last - _SEED_MESSAGES), summary.last) for summary in earlier]
    staying = {*draft.standing, *(entry.position for entry in draft.messages)}
    folded = [item for item in draft.basis.context if isinstance(item, Entry) and item.position not in staying]
    return draft.originals([entry for span in spans for entry in draft.ledger.entries(*span)] + folded)


def _shown(draft: Draft) -> set[str]:
    """Names that the prompt holds anyway, and will until the next compaction."""
    parts = []
    first = newest_within(draft.messages, _TAIL_READ)
    for entry, message in draft.originals([entry for entry in draft.messages if entry.position >= first]):
        is_whole = not (entry.thinking or entry.stand_in or entry.position in draft.layout.stand_ins)
        parts.append((message if is_whole else shown_message(draft.ledger, draft.layout, entry)).text)
    return _names_of("\n".join(parts)).union(*(_names_of_summary(summary.text) for summary in draft.summaries))


def _names_of(text: str) -> set[str]:
    return {name.lstrip("#") for name in own_names_in(text)}


_names_of_summary = lru_cache(maxsize=64)(_names_of)


def _affordable(ranked: list[_Listed], room: float) -> list[_Listed]:
    """A first guess, on the generous side."""
    for count, (key, is_path) in enumerate(ranked):
        if (room := room - (_tokens(base_name(key)) + _FILE_LINE_TOKENS if is_path else _tokens(key) - 0.4)) < 0:
            return ranked[:count]
    return ranked


def _text(heading: str, listed: list[_Listed], memory: Memory) -> str:
    paths = sorted((key for key, is_path in listed if is_path), key=lambda path: (folder_of(path), path))
    inside: dict[str, list[str]] = {path: [] for path in (*paths, _OTHER_FILES, _OTHER_NAMES)}
    for name in (key for key, is_path in listed if not is_path):
        home = _OTHER_FILES if is_file(name) else memory.homes.get(name, "")
        inside.get(home, inside[_OTHER_NAMES]).append(name)
    others = [f"{label}: {' '.join(inside[label])}" for label in (_OTHER_FILES, _OTHER_NAMES) if inside[label]]
    return "\n".join([heading, *_file_lines(paths, inside, memory), *others]) if listed else ""


def _file_lines(paths: list[str], inside: dict[str, list[str]], memory: Memory) -> Iterator[str]:
    """A tree, in which each folder is given from the one above it."""
    folders = sorted({folder_of(path) for path in paths})
    forks = {shared_folder(pair) for pair in pairwise(folders)} - {"/"}
    by_folder: dict[str, list[str]] = {folder: [] for folder in sorted({*folders, *forks})}
    for path in paths:
        by_folder[folder_of(path)].append(path)
    above: list[str] = []
    for folder, files in by_folder.items():
        while above and not folder.startswith(above[-1]):
            above.pop()
        if folder:
            yield " " * len(above) + folder.removeprefix(above[-1] if above else "")
            above.append(folder)
        alike: dict[str, list[str]] = defaultdict(list)
        for path in files:
            file = memory.files[path]
            was = f", was {file.was}" if file.was else ""
            names = ": " + " ".join(inside[path]) if inside[path] else ""
            alike[f"{file.use} #{file.position}{was}{names}"].append(base_name(path))
        yield from (f"{' ' * len(above)}{', '.join(names)} {about}" for about, names in alike.items())
