"""Stand-ins for content that is stored whole but is too large for the prompt."""

from lcm_tui.core.layout import StandIn
from lcm_tui.core.messages import Message, content_text
from lcm_tui.core.settings import Settings
from lcm_tui.core.tokens import block_tokens, clip
from lcm_tui.text.names import frequent_names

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
