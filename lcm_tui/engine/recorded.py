"""Another agent's own compactions, written into the ledger as they happened."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from lcm_tui.core.events import Entry, EventData, EventKind
from lcm_tui.core.layout import VERSION, Frame, StandIn
from lcm_tui.core.messages import Usage
from lcm_tui.core.summaries import OPAQUE, RECORDED
from lcm_tui.engine.compaction.draft import Draft
from lcm_tui.engine.leaves import make_leaves
from lcm_tui.engine.prompt.view import stand_in_for
from lcm_tui.engine.session import Session
from lcm_tui.engine.summarize.protocol import Written

_OPAQUE_TEXT = "(The agent stored this summary encrypted, or not at all.)"
_MASK_TEXT = "[Old tool result cleared]"
_LARGEST_PREAMBLE = 50_000
_USUAL_PREAMBLE = 20_000
"""Tokens of system prompt and tools. An unseen part far above this is history from before the file began."""
_LONGEST_WAIT_FOR_USAGE = 500


def record_compaction(
    session: Session,
    last: int,
    text: str | None,
    kept: Collection[int] = (),
    time: float | None = None,
    *,
    first: int | None = None,
    frame: Frame | None = None,
    data: EventData | None = None,
) -> None:
    """A summary of the messages from `first` to `last`, beside which those at the positions in `kept` stayed.

    Without `first` it is all that the agent has of the history so far, so summaries of later messages go.
    `kept` is in the order of sending, with 0 for the summary unless that came first. `data` may say what the
    summary cost.
    """
    draft = _draft(session, "compaction")
    draft.data |= data or {}
    is_whole, first = first is None, first or 1
    if is_whole and any(summary.last > last for summary in draft.summaries):
        draft.set_summaries([summary for summary in draft.summaries if summary.last <= last])
    if covered := [item for item in draft.context if first <= item.first and item.last <= last]:
        below = (make_leaves(draft, text, last) if text and is_whole else None) or covered
        draft.put(draft.make_summary(below, Written(text, RECORDED) if text else Written(_OPAQUE_TEXT, OPAQUE)))
    earlier = {position: kind for position, kind in draft.extra_quotes.items() if position < first}
    draft.extra_quotes = earlier | dict.fromkeys(filter(None, kept), "kept")
    draft.change(order=tuple(kept) if 0 in kept else (), frame=tuple(frame or ()))
    if is_whole and draft.meter.unseen > _LARGEST_PREAMBLE:
        is_held = draft.layout.settings.system and draft.layout.settings.tools
        _shrink_unseen(draft, draft.meter.unseen - (0 if is_held else _USUAL_PREAMBLE))
    session.apply(draft, time)


def record_masks(session: Session, call_ids: Collection[str], time: float | None = None, saved: int = 0) -> None:
    """A microcompaction: the results of these calls left the prompt, with no summary, which `saved` some tokens."""
    draft = _draft(session, "microcompaction")
    for entry in draft.messages:
        if entry.results and not ((shown := stand_in_for(draft.layout, entry)) and shown.is_whole):
            content = session.ledger.message(entry).content
            earlier = old.texts if (old := draft.layout.stand_ins.get(entry.position)) else (None,) * len(content)
            pairs = zip(content, earlier, strict=True)
            texts = [_MASK_TEXT if block.get("tool_use_id") in call_ids else text for block, text in pairs]
            if any(texts):
                draft.set_stand_ins({entry.position: StandIn.of("mask", content, texts)})
    # The rest of the saving was made on results from before the file began.
    _shrink_unseen(draft, saved - (draft.before - draft.after))
    session.apply(draft, time)


def record_edits(session: Session, texts: Mapping[int, str | None], time: float | None = None) -> None:
    """The agent put other text in the place of the messages at these positions, or with None left them out."""
    draft, ledger = _draft(session, "microcompaction"), session.ledger
    for position, text in texts.items():
        if not (entry := ledger.entry(position)).stand_in:
            draft.set_stand_ins({position: StandIn.instead(ledger.message(entry).content, text)})
    session.apply(draft, time)


def record_late_usage(session: Session, usage: Usage, time: float | None = None) -> None:
    """The usage of the newest call, reported after its reply was stored."""
    head = session.ledger.head()
    for event in reversed(session.ledger.events(head.step - _LONGEST_WAIT_FOR_USAGE)):
        if event.usage or event.layout_key != head.layout_key:
            return
        if event.kind == "call":
            meter = event.meter.anchored(usage.prompt, whole=False).grown(head.meter.base - event.meter.base)
            session.record("usage", time, meter, usage=usage.as_list())
            return


def positions_saying(session: Session, texts: Collection[str | None]) -> list[int]:
    """The messages of the prompt that have these texts, in that order; of several, the newest. None gives 0."""
    wanted, found = Counter(filter(None, texts)), defaultdict[str, list[int]](list)
    for row in reversed(session.view().rows if wanted else []):
        if isinstance(entry := row.source, Entry) and not entry.results and not entry.calls:
            text = session.ledger.message(entry).prose
            if wanted[text] > 0:
                wanted[text] -= 1
                found[text].append(entry.position)
    return [0 if text is None else found[text].pop() for text in texts if text is None or found[text]]


def _shrink_unseen(draft: Draft, tokens: int) -> None:
    meter = draft.meter
    tokens = min(max(tokens, 0), meter.unseen)
    draft.meter = replace(meter, tokens=meter.tokens - tokens, unseen=meter.unseen - tokens)


def _draft(session: Session, kind: EventKind) -> Draft:
    draft = Draft(session.view(), kind, foreign=True)
    draft.data["trigger"] = "recorded"
    draft.change(version=VERSION)
    return draft
