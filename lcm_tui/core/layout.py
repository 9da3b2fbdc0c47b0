"""What one epoch does to the history. With the messages, a layout decides the prompt at each of its steps."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypedDict

from lcm_tui.core.errors import BadInput
from lcm_tui.core.messages import THINKING, Block, text_block
from lcm_tui.core.session_kind import STORED_NAME, SessionKind, as_stored
from lcm_tui.core.settings import Settings
from lcm_tui.core.stored import added, checked, stored_fields
from lcm_tui.core.tokens import MESSAGE_FRAME, content_tokens, text_tokens

VERSION = 3
"""The version of wording and assembly that new epochs take."""
SYSTEM_NOTES = ("memory", "skills", "mode")
"""Kinds of note that extend the system prompt. Other notes follow the summaries."""
STRATEGY_NOTES = ("names", "retrieved", "words", "working")
"""Kinds of note that a strategy makes, and that go when it does."""
DROPPED = "[The user removed this from the conversation.]"


class StandInJson(TypedDict):
    kind: str
    texts: list[str | None]
    tokens: int


@dataclass(frozen=True, slots=True)
class StandIn:
    """Shorter text that the prompt shows in place of some of a message's blocks."""

    kind: str
    """`reference`, `clip`, `mask` or `prune`; `unsent` or `edited` for what another agent did to a whole message;
    `dropped` or `reworded` for what the person did."""
    texts: tuple[str | None, ...]
    """One per block; None keeps the block."""
    tokens: int

    @classmethod
    def of(cls, kind: str, content: list[Block], texts: list[str | None]) -> "StandIn":
        # Thinking is sent unchanged or not at all.
        kept = tuple(None if block["type"] in THINKING else text for block, text in zip(content, texts, strict=True))
        return cls(kind, kept, content_tokens(cls(kind, kept, 0).apply(content)))

    @classmethod
    def instead(cls, content: list[Block], text: str | None) -> "StandIn":
        """One text in place of the whole message, or with None nothing at all."""
        if text is None or not content:
            return cls("unsent", ("",) * len(content), 0)
        texts = (text, *[""] * (len(content) - 1))
        return cls("edited", texts, content_tokens(cls("edited", texts, 0).apply(content)))

    @classmethod
    def by_hand(cls, content: list[Block], text: str | None) -> "StandIn":
        """The person's text in place of a message's, or with None a notice. Calls and results keep their ids."""
        if text is None:
            return cls.of("dropped", content, [DROPPED] * len(content))
        texts: list[str | None] = [None if block["type"] in (*THINKING, "tool_use") else "" for block in content]
        if "" not in texts:
            raise BadInput("This message has no text to replace, only tool calls; drop it instead.")
        texts[texts.index("")] = text
        return cls.of("reworded", content, texts)

    @property
    def is_whole(self) -> bool:
        """Whether it stands for all of the message, thinking included."""
        return self.kind in ("unsent", "edited")

    @classmethod
    def from_json(cls, data: StandInJson) -> "StandIn":
        return cls(data["kind"], tuple(data["texts"]), data["tokens"])

    def to_json(self) -> StandInJson:
        return {"kind": self.kind, "texts": list(self.texts), "tokens": self.tokens}

    def apply(self, content: list[Block]) -> list[Block]:
        if self.is_whole:
            first = content[0] if content and content[0]["type"] == "tool_result" else text_block("")
            return [_replaced(first, self.texts[0] or "")] if self.kind == "edited" else []
        pairs = zip(content, self.texts, strict=True)
        return [block if text is None else _replaced(block, text) for block, text in pairs]


def _replaced(block: Block, text: str) -> Block:
    if block["type"] == "tool_result":
        return {**block, "content": text}
    if block["type"] == "tool_use":
        return {**block, "input": {"omitted": text}}
    return text_block(text)


@dataclass(frozen=True, slots=True)
class Quote:
    """A message shown beside the summary that covers it."""

    position: int
    kind: str
    """`task` (the newest human message), `pin`, `retrieved`, or `kept` (by another agent's compaction)."""
    tokens: int


@dataclass(frozen=True, slots=True)
class Note:
    """Engine text with a budget row of its own, such as the name index."""

    kind: str
    text: str
    tokens: int
    data: Any = None
    """JSON that its maker needs in the next epoch. Never shown to the model."""

    @classmethod
    def of(cls, kind: str, text: str, data: object = None) -> "Note":
        return cls(kind, text, text_tokens(text) + 3 * MESSAGE_FRAME if text else 0, data)


class Frame(NamedTuple):
    """Another agent's own wording around its summary."""

    before: str = ""
    after: str = ""
    question: str = ""
    """A user's turn that it makes up, so that the summary is a reply."""
    acceptance: str = ""
    """A reply that it makes up to follow the summary."""

    def around(self, summary: str) -> str:
        return self.before + summary + self.after


@dataclass(frozen=True)
class Layout:
    settings: Settings
    session_kind: SessionKind
    step: int = 1
    """The step that began the epoch."""
    position: int = 0
    """How many messages there were then. Their thinking is never sent again."""
    summaries: tuple[str, ...] = ()
    """The top-level summaries, in order. Messages that none covers are in the context themselves."""
    pins: tuple[int, ...] = ()
    quotes: tuple[Quote, ...] = ()
    stand_ins: dict[int, StandIn] = field(default_factory=dict)
    notes: tuple[Note, ...] = ()
    as_text_from: int | None = None
    """Where the tool loop that this epoch interrupted began. Without its thinking it can only be sent as text."""
    undo_step: int | None = None
    """The step whose layout an undo restores."""
    held_at: int | None = None
    """Soft compaction waits for a human message after this position."""
    version: int = added(1)
    """The frozen wording and assembly that turn it into a request."""
    order: tuple[int, ...] = added(())
    """How another agent arranged its summary, which is 0 here, and the positions that it kept beside it."""
    frame: tuple[str, ...] = added(())
    """The fields of that agent's `Frame`."""

    @property
    def is_theirs(self) -> bool:
        """Whether the prompt is shown as another agent sent it. Version 1 dressed it as one of ours."""
        return self.version >= 2 and not self.session_kind.is_ours

    @property
    def dropped(self) -> dict[int, StandIn]:
        """What the person took out or reworded. It stays so under a summary: nothing of ours reads the original."""
        return {at: each for at, each in self.stand_ins.items() if each.kind in ("dropped", "reworded")}

    def note(self, kind: str) -> Note | None:
        return next((note for note in self.notes if note.kind == kind), None)

    @cached_property
    def fixed_tokens(self) -> int:
        notes = sum(note.tokens for note in self.notes if note.kind in SYSTEM_NOTES)
        return self.settings.system_tokens + self.settings.tools_tokens + notes

    def to_json(self) -> dict[str, object]:
        return {
            **as_stored(stored_fields(self)),
            "settings": self.settings.to_json(),
            "quotes": [stored_fields(quote) for quote in self.quotes],
            "stand_ins": {str(position): stand_in.to_json() for position, stand_in in self.stand_ins.items()},
            "notes": [[note.kind, note.text, note.tokens, note.data] for note in self.notes],
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Layout":
        notes = [dict(zip(("kind", "text", "tokens", "data"), note, strict=False)) for note in data["notes"]]
        read = {"settings": Settings.from_json(data["settings"]), "session_kind": data[STORED_NAME], "notes": notes}
        return checked(data | read, cls, "layout")
