"""Another agent's own compactions, written into the ledger as they happened."""

from collections.abc import Collection

from lcm_tui.core.layout import StandIn
from lcm_tui.core.summaries import OPAQUE, RECORDED
from lcm_tui.engine.draft import Draft
from lcm_tui.engine.session import Session
from lcm_tui.engine.summarizing import Written

_OPAQUE_TEXT = "(The agent stored this summary encrypted, or not at all.)"
_MASK_TEXT = "[Old tool result cleared]"


def record_compaction(
    session: Session, last: int, text: str | None, kept: Collection[int] = (), time: float | None = None
) -> None:
    """A summary of the messages up to `last`, beside which those at the positions in `kept` stayed."""
    draft = _draft(session, "compaction")
    draft.set_summaries([summary for summary in draft.summaries if summary.last <= last])
    if covered := [item for item in draft.context if item.last <= last]:
        draft.put(draft.make_summary(covered, Written(text, RECORDED) if text else Written(_OPAQUE_TEXT, OPAQUE)))
    draft.extra_quotes = dict.fromkeys(kept, "kept")
    session.apply(draft, time)


def record_masks(session: Session, call_ids: Collection[str], time: float | None = None) -> None:
    """A microcompaction: the results of these calls left the prompt, with no summary."""
    draft = _draft(session, "microcompaction")
    for entry in draft.messages:
        if entry.results:
            content = session.ledger.message(entry).content
            earlier = getattr(draft.layout.stand_ins.get(entry.position), "texts", [None] * len(content))
            pairs = zip(content, earlier, strict=True)
            texts = [_MASK_TEXT if block.get("tool_use_id") in call_ids else text for block, text in pairs]
            if any(texts):
                draft.set_stand_ins({entry.position: StandIn.of("mask", content, texts)})
    session.apply(draft, time)


def _draft(session: Session, kind: str) -> Draft:
    draft = Draft(session.view(), kind, foreign=True)
    draft.data["trigger"] = "recorded"
    return draft
