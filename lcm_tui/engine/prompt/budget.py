"""How a window is shared out, and the stand-ins for content that is too large for its share."""

from msgspec import Struct

from lcm_tui.core.layout import Layout, StandIn
from lcm_tui.core.messages import Message, content_text
from lcm_tui.core.meter import Meter
from lcm_tui.core.settings import Settings
from lcm_tui.core.tokens import block_tokens, clip
from lcm_tui.text.names import frequent_names

LONGEST_SUMMARY = 4_000
_ROOM_FOR_NEWER = 500
"""What the oldest summary leaves of the summaries' room, so that two short ones fit beside it."""
_LARGEST_LEAF = 20_000
_LARGEST_RESULT = 25_000
_LARGEST_INDEX = 600
_LARGEST_STATE = 1_200
_MOST_WORDS = 12_000
"""Four times the most typed in a public session. More would be paid for in every call, and stored with each epoch."""


class Budget(Struct, frozen=True):
    limit: int
    fixed: int
    """System prompt and tools, which no compaction can shrink."""
    threshold: float

    @classmethod
    def in_tokens(cls, layout: Layout, meter: Meter) -> "Budget":
        fixed = round(layout.fixed_tokens * meter.ratio) + meter.unseen
        return cls(layout.settings.limit, fixed, layout.settings.threshold)

    @classmethod
    def in_base(cls, layout: Layout, meter: Meter) -> "Budget":
        """In the units of our estimates, which planning uses."""
        limit = int((layout.settings.limit - meter.unseen) / meter.ratio)
        return cls(limit, layout.fixed_tokens, layout.settings.threshold)

    @property
    def room(self) -> int:
        return max(0, self.limit - self.fixed)

    @property
    def working(self) -> int:
        """The room below the soft threshold."""
        return int(self.room * self.threshold)

    @property
    def soft(self) -> int:
        return min(self.limit, self.fixed + self.working)

    @property
    def tail(self) -> int:
        """Recent messages that compaction leaves alone while it can."""
        return self.working // 5

    @property
    def summaries(self) -> int:
        """Above this, summaries are condensed even if few stand side by side."""
        return self.working // 6

    @property
    def names(self) -> int:
        """The name index."""
        return min(self.working // 20, _LARGEST_INDEX)

    @property
    def state(self) -> int:
        """The working state."""
        return min(self.working // 10, _LARGEST_STATE)

    @property
    def words(self) -> int:
        """What the person typed in compacted history."""
        return min(self.limit // 5, self.working // 3, _MOST_WORDS)

    @property
    def retrieved(self) -> int:
        return self.working // 4

    @property
    def goal(self) -> int:
        """The size that a strategy which drops only as much as it must comes down to."""
        return self.fixed + self.working * 3 // 5

    @property
    def worth_compacting(self) -> int:
        """Folding less than this would cost the cached prefix and free next to nothing."""
        return self.working // 5

    @property
    def leaf(self) -> int:
        return max(500, min(_LARGEST_LEAF, self.room // 2))

    def summary_target(self, source_tokens: int) -> int:
        return max(160, min(source_tokens // 8, self.working // 18, 1500))

    def condensed_target(self, source_tokens: int, all_source_tokens: int) -> int:
        """The more of the summarized history one summary stands for, the more of the summaries' room it gets."""
        most = min(self.summaries * 3 // 4, self.summaries - _ROOM_FOR_NEWER, LONGEST_SUMMARY)
        share = most * source_tokens // max(1, all_source_tokens)
        return max(self.summary_target(source_tokens), min(share, source_tokens // 8))


def largest_result(limit: int) -> int:
    """A tool result or file above this enters the prompt as a reference."""
    return min(_LARGEST_RESULT, limit // 4)


_LARGEST_OUTLINE = 400
_MOST_NAME_TOKENS = 700


def reference(message: Message, id: str, largest: int, settings: Settings) -> StandIn | None:
    """Each tool result above `largest` tokens as the message's id and an outline; None if there is none."""
    texts: list[str | None] = []
    reader = settings.tool_named("lcm_describe")
    advice = f" Read it with {reader}." if reader else " To see part of it, ask for less."
    for block in message.content:
        if block["type"] == "tool_result" and (tokens := block_tokens(block)) > largest:
            from lcm_tui.text.outlines import outline_text

            text = content_text([block])
            lines = text.count("\n") + 1
            heading = f"[Stored whole as {id}: {lines:,} lines, about {tokens:,} tokens.{advice}]"
            outline = outline_text(text, min(_LARGEST_OUTLINE, largest // 3)).text
            names = frequent_names(text, min(_MOST_NAME_TOKENS, largest // 8), besides=outline)
            texts.append(f"{heading}\n{outline}" + (f"\nOther names in it: {' '.join(names)}" if names else ""))
        else:
            texts.append(None)
    return StandIn.of("reference", message.content, texts) if any(texts) else None


def head_and_tail(message: Message, id: str, budget: int) -> StandIn:
    """What a person said, in any number of blocks, as one text of about `budget` tokens. Tool results stay."""
    gap = f"\n[… {{count:,}} characters left out: too large for the prompt. Stored whole as {id} …]\n"
    said = [block for block in message.content if block["type"] != "tool_result"]
    whole = "\n".join(content_text([block]) or f"[{block['type']} stored as {id}]" for block in said)
    texts = [None if block["type"] == "tool_result" else "" for block in message.content]
    if said:
        texts[texts.index("")] = clip(whole, budget, gap)
    return StandIn.of("clip", message.content, texts)
