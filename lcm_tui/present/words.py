"""The person's sentences and what has become of them, for the command line and the app."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypedDict

from lcm_tui.analysis.note import Handover
from lcm_tui.core.strings import counted
from lcm_tui.engine.prompt.view import View
from lcm_tui.engine.words import Fate, Place
from lcm_tui.text.kept_words import Mark

FOR_THE_NOTE = "With `lcm-tui install`, edits reach the agent at its next compaction; `lcm-tui note` has them now."


class SentenceJson(TypedDict):
    position: int
    text: str
    place: Place
    mark: Mark
    is_rule: bool


class Status(NamedTuple):
    label: str
    tone: Literal["good", "edited", "lost", "quiet"]


_STATUSES: dict[Place, Status] = {
    "message": Status("in prompt", "quiet"),
    "words": Status("kept", "good"),
    "summary": Status("in summary", "good"),
    "out": Status("left out", "lost"),
}


def sentence(fate: Fate) -> SentenceJson:
    said = fate.sentence
    return {
        "position": said.position,
        "text": said.text,
        "place": fate.place,
        "mark": fate.mark,
        "is_rule": said.is_rule,
    }


def status(fate: Fate) -> Status:
    if fate.mark != "plain":
        return Status("added rule" if fate.mark == "added" else fate.mark, "edited")
    return _STATUSES[fate.place]


def headline(view: View, fates: Sequence[Fate]) -> str:
    """Of the sentences whose messages were compacted, how many are kept."""
    if not fates:
        return "You have typed nothing in this session yet."
    compacted = [fate for fate in fates if fate.place != "message" and fate.mark not in ("added", "struck")]
    kept, total = sum(fate.place != "out" for fate in compacted), counted(len(compacted), "sentence")
    if not compacted:
        return "Nothing that you typed has been lost to a compaction."
    if not view.layout.session_kind.is_ours:
        return f"Of {total} in compacted messages, this agent's summary has {kept:,} word for word."
    if not view.layout.settings.keeps_words:
        return f"Of {total} in compacted messages, the prompt has {kept:,}. These settings do not keep your words."
    room = f"{view.totals.get('words', 0):,} of {view.budget.words:,} tokens"
    return f"Of {total} in compacted messages, the prompt keeps {kept:,} word for word, in {room}."


# The note for another agent, described to the person and as JSON.


class NoteJson(TypedDict):
    text: str
    state: str
    messages: list[int]
    pins: list[str]
    rules: list[str]
    files: list[str]
    left_out: int


def about(note: Handover) -> str:
    lacking = f" There was no room for {counted(note.left_out, 'sentence')}." if note.left_out else ""
    if not note.text:
        return lacking.strip() or "Nothing that you typed has left the prompt, and you have pinned and added nothing."
    counts = {
        ("message of yours", "messages of yours"): len({sentence.position for sentence in note.words}),
        ("pin or rule", "pins and rules"): len(note.held),
        ("changed file", "changed files"): len(note.files),
    }
    parts = ", ".join(counted(count, *nouns) for nouns, count in counts.items() if count) or "The working state"
    return f"{parts}; {len(note.text):,} characters.{lacking}"


def memory_lines(note: Handover) -> str:
    """For CLAUDE.md or AGENTS.md."""
    return "".join(f"- {' '.join(rule.split())}\n" for rule in note.rules)


def as_json(note: Handover) -> NoteJson:
    return {
        "text": note.text,
        "state": note.state,
        "messages": sorted({sentence.position for sentence in note.words}),
        "pins": [sentence.text for sentence in note.held if sentence.kind == "pinned"],
        "rules": [sentence.text for sentence in note.held if sentence.kind == "added"],
        "files": note.files,
        "left_out": note.left_out,
    }
