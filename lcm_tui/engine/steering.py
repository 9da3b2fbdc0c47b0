"""Changes that a person asks for. `plan_*` functions return a draft to preview; `commit` applies one.

Each is one transaction, so any process may make it while another drives the session, whose next call sees it.
"""

from collections.abc import Callable
from dataclasses import replace

from lcm_tui.core.errors import BadInput, OverBudget
from lcm_tui.core.events import Entry, Event, EventData, EventKind
from lcm_tui.core.layout import STRATEGY_NOTES, Note, StandIn
from lcm_tui.core.session_kind import SessionKind
from lcm_tui.core.strings import counted, one_line, span_label
from lcm_tui.core.summaries import EDITED, POINTER, Summary
from lcm_tui.engine import words
from lcm_tui.engine.compaction import notes, planning
from lcm_tui.engine.compaction.draft import OWN_QUOTES, Draft
from lcm_tui.engine.session import Outcome, Session
from lcm_tui.engine.summarize.escalation import summarizer_for
from lcm_tui.engine.summarize.protocol import Summarizer, Written
from lcm_tui.store import catalog
from lcm_tui.store.ledger import END, Ledger
from lcm_tui.text.kept_words import Edit

_LONGEST_RULE = 2000
_EDIT_VERBS = {"struck": "Struck", "pinned": "Pinned", "added": "Added the rule", "plain": "Reset"}


def plan_compaction(
    session: Session, focus: str = "", span: tuple[int, int] | None = None, summarizer: str | Summarizer | None = None
) -> Draft | Outcome:
    """A draft, or an Outcome that says why there is nothing to do."""
    view = session.view()
    settings = view.layout.settings
    if view.layout.session_kind.is_proxied and not view.layout.session_kind.is_managed:
        return _unchanged(session, "The proxy only records this agent; run it with --manage, or compact a fork.")
    draft = Draft(view, "compaction", summarizer_for(settings, summarizer), focus)
    size = draft.size
    planning.plan_manual(draft, span)
    if draft.size >= size:
        what = span_label(*span) if span else "what is older than the newest exchange"
        why = f"no summary would be shorter than {what}" if view.position else "the session has no messages"
        return _unchanged(session, f"Nothing to compact: {why}.")
    folded = len(view.context) - len(view.summaries) - len(draft.messages)
    reason = f"Folded {counted(folded, 'message')} and wrote {counted(len(draft.created), 'summary', 'summaries')}."
    if failures := [failure for summary in draft.created for failure in summary.failures]:
        reason += f" The summarizer failed and a fallback was used ({one_line(failures[0]).removesuffix('.')})."
    draft.data |= {"trigger": "manual", "strategy": settings.strategy, "focus": focus}
    draft.data["reason"] = reason if draft.created else f"Shortened old messages by the {settings.strategy} strategy."
    return draft


def compact(session: Session, focus: str = "", summarizer: str | Summarizer | None = None) -> Outcome:
    plan = plan_compaction(session, focus, summarizer=summarizer)
    return plan if isinstance(plan, Outcome) else commit(session, plan)


def edit(draft: Draft, summary: Summary, text: str) -> Summary:
    """Replace a summary's text in a draft with the person's."""
    if not text.strip():
        raise BadInput("A summary cannot be empty.")
    return draft.rewrite(summary, Written(text.strip(), EDITED))


def plan_edit(session: Session, summary: Summary, text: str) -> Draft:
    draft = Draft(session.view(), "rewrite")
    draft.data |= {"replaced": {summary.id: edit(draft, summary, text).id}, "reason": f"Edited {summary.id}."}
    return draft


def plan_redo(
    session: Session, summary: Summary | None = None, focus: str = "", summarizer: str | None = None
) -> Draft | Outcome:
    """Write a summary again from its children; by default, every fallback and every stale summary."""
    view = session.view()
    draft = Draft(view, "rewrite", summarizer_for(view.layout.settings, summarizer), focus)
    chosen = [summary] if summary else [s for s in view.dag.walk(view.summaries) if s.is_fallback or s.stale]
    if not chosen:
        return _unchanged(session, "Nothing to redo: no summary is a fallback or stale.")
    draft.path_to(chosen[0])
    _write_again(draft, chosen)
    draft.data["reason"] = f"Rewrote {counted(len(chosen), 'summary', 'summaries')}."
    return draft


def _write_again(draft: Draft, chosen: list[Summary]) -> None:
    def current(old: Summary) -> Summary:
        # Rewriting a summary gives all above it new ids.
        return next(s for s in draft.dag.path(draft.summaries, old.first) if s.depth == old.depth)

    for old in sorted(chosen, key=lambda summary: summary.depth):
        target = min(draft.budget.summary_target(old.source_tokens), old.source_tokens // 2)
        draft.rewrite(current(old), draft.write(draft.dag.children(current(old)), target))
    draft.data["replaced"] = {old.id: current(old).id for old in chosen}


def drop(session: Session, entry: Entry, text: str | None = None) -> Outcome:
    """Take a message out of the prompt, or put `text` in its place. Summaries that cover it are written again."""
    view, label = session.view(), f"message #{entry.position}"
    if not (view.layout.session_kind.is_ours or catalog.info(session.ledger).session_kind.can_carry_on):
        raise BadInput(
            f"This agent makes its own prompt, so {label} cannot leave it. Try it with `lcm-tui rerun --drop`, "
            "or run the agent with `lcm-tui wrap --manage`."
        )
    if text is not None and not text.strip():
        raise BadInput("The new text is empty; drop the message instead.")
    stand_in = StandIn.by_hand(session.ledger.message(entry).content, text)
    if view.layout.stand_ins.get(entry.position) == stand_in:
        return _unchanged(session, f"{label.capitalize()} is already {stand_in.kind}.")
    draft = Draft(view, "drop", summarizer_for(view.layout.settings))
    pins = tuple(position for position in view.layout.pins if position != entry.position)
    draft.change(pins=pins, stand_ins=view.layout.stand_ins | {entry.position: stand_in})
    draft.data |= {"id": entry.id, "reason": f"{stand_in.kind.capitalize()} {label}; the original stays in the store."}
    if above := [summary for summary in view.path(entry.position) if summary.method != POINTER]:
        _write_again(draft, above)
    notes.forget(draft, entry)
    return commit(session, draft)


def commit(session: Session, draft: Draft) -> Outcome:
    """Apply a draft, or refuse with the numbers if it would take the prompt over the limit."""
    with session.store.transaction():
        if draft.catch_up(session.view()):
            _check_fits(draft)
        return session.apply(draft)


def undo(session: Session) -> Outcome:
    if edited := words.undoable_edit(session.ledger):
        return _take_back(session, edited)
    if session.layout.undo_step is None:
        return _unchanged(session, "Nothing to undo: no compaction or edit of ours is left to take back.")

    def restore(draft: Draft) -> None:
        step = draft.layout.undo_step or 1
        before, undone = session.ledger.events(step, step + 1)
        old = session.ledger.layout(before)
        draft.set_summaries([draft.dag.get(id) for id in old.summaries])
        draft.change(pins=old.pins, stand_ins=old.stand_ins, undo_step=old.undo_step, held_at=draft.basis.position)
        for kind in STRATEGY_NOTES:
            draft.set_note(old.note(kind) or Note.of(kind, ""))
        draft.extra_quotes = {q.position: q.kind for q in old.quotes if q.kind not in OWN_QUOTES}
        if not (old.session_kind.is_ours or draft.layout.session_kind.is_ours) and old.undo_step is None:
            draft.foreign, draft.task = True, None
            draft.change(position=old.position, as_text_from=old.as_text_from, version=old.version)
        if before.position == draft.basis.position and old.session_kind == draft.layout.session_kind:
            draft.meter = before.meter
            if old.session_kind.is_replay:
                # A replay's prompt is never sent, so its thinking can come back, and with it a tool loop's form.
                draft.foreign = True
                draft.change(position=old.position, as_text_from=old.as_text_from, version=old.version)
        draft.data |= {"undone": undone.step, "reason": f"Took back the {undone.kind} after #{undone.position}."}

    return _at_once(session, "undo", restore)


def undone_steps(ledger: Ledger, last: int = END) -> set[int]:
    """Those of the compactions and edits that have been taken back."""
    return {event.data["undone"] for event in ledger.find_events("undo", last=last)}


def unfold(session: Session, summary: Summary) -> Outcome:
    """Put a summary's children into the prompt in its place. Any summaries above it are unfolded too."""

    def open_path(draft: Draft) -> None:
        for node in draft.path_to(summary):
            others = [other for other in draft.summaries if other != node]
            draft.set_summaries(sorted(others + draft.dag.below(node), key=lambda other: other.first))
        draft.change(held_at=draft.basis.position)
        draft.data |= {"id": summary.id, "reason": f"Unfolded {summary.id}."}

    return _at_once(session, "unfold", open_path)


def pin(session: Session, entry: Entry) -> Outcome:
    return _set_pin(session, entry, "pin")


def unpin(session: Session, entry: Entry) -> Outcome:
    return _set_pin(session, entry, "unpin")


def _set_pin(session: Session, entry: Entry, kind: EventKind) -> Outcome:
    if (entry.position in session.layout.pins) == (kind == "pin"):
        return _unchanged(session, f"Message #{entry.position} is {'already' if kind == 'pin' else 'not'} pinned.")

    if kind == "pin" and entry.position in session.layout.dropped:
        raise BadInput(f"Message #{entry.position} was dropped or reworded; `undo` brings it back.")

    def toggle(draft: Draft) -> None:
        draft.change(pins=tuple(sorted(set(draft.layout.pins) ^ {entry.position})))
        if kind == "pin":
            planning.check_room(draft)
        draft.data |= {"id": entry.id, "reason": f"{kind.capitalize()}ned message #{entry.position}."}

    return _at_once(session, kind, toggle)


def edit_words(session: Session, edit: Edit) -> Outcome:
    """Strike or pin a sentence, add a rule, or make any of them plain again."""
    edit = edit._replace(text=edit.text.strip())
    if edit.mark == "added" and not 0 < len(edit.text) <= _LONGEST_RULE:
        raise BadInput(f"A rule must have between 1 and {_LONGEST_RULE:,} characters.")
    was = next((old for old in words.edits_at(session.ledger) if old.text == edit.text), edit._replace(mark="plain"))
    quoted = f"“{one_line(edit.text, 80)}”"
    if was.mark == edit.mark and (edit.mark != "struck" or was.position >= edit.position):
        state = "neither struck nor pinned" if edit.mark == "plain" else f"already {edit.mark}"
        return _unchanged(session, f"{quoted} is {state}.")
    if was.mark == "added" and edit.mark == "pinned":
        return _unchanged(session, f"{quoted} is an added rule, which always stays.")
    if was.mark == "added":
        edit = edit._replace(mark="plain")
    verb = "Removed the rule" if was.mark == "added" else _EDIT_VERBS[edit.mark]
    return _set_words(session, "words", edit, {"reason": f"{verb} {quoted}"})


def _take_back(session: Session, event: Event) -> Outcome:
    made = Edit(**event.data["edit"])
    earlier = (old for old in words.edits_at(session.ledger, event.step - 1) if old.text == made.text)
    reason = f"Took back the edit of “{one_line(made.text, 80)}”."
    return _set_words(
        session, "undo", next(earlier, made._replace(mark="plain")), {"undone": event.step, "reason": reason}
    )


def _set_words(session: Session, kind: EventKind, edit: Edit, data: EventData) -> Outcome:
    data["edit"] = words.to_json(edit)
    if not session.layout.session_kind.is_ours:
        # Another agent's prompt is not ours to change. The edit shapes the note that it is given.
        tokens = session.record(kind, **data).meter.tokens
        return Outcome(True, data["reason"], tokens, tokens)

    def change(draft: Draft) -> None:
        if undone := data.get("undone"):
            before = session.ledger.layout(session.ledger.event(undone - 1))
            for note in STRATEGY_NOTES:
                draft.set_note(before.note(note) or Note.of(note, ""))
        draft.edits = words.standing([*draft.edits, edit])
        if edit.mark == "struck":
            notes.strike(draft, edit.text)
        if kind == "words" and edit.mark in ("pinned", "added"):
            planning.check_room(draft)
        draft.data |= data

    return _at_once(session, kind, change)


def fork(ledger: Ledger, step: int | None = None) -> Session:
    """A new session with the same history up to a step. It goes live with its first model call."""
    source = catalog.info(ledger)
    info = replace(catalog.new_info(source.title, SessionKind.LIVE), folder=source.folder, relation="fork")
    return Session(catalog.branch(ledger, ledger.event(step).step, info))


def live_session(ledger: Ledger) -> Session:
    """The session itself if an agent may carry on in it; a fork if it is a transcript or a replay."""
    return Session(ledger) if catalog.info(ledger).session_kind.can_carry_on else fork(ledger)


def _at_once(session: Session, kind: EventKind, change: Callable[[Draft], None]) -> Outcome:
    with session.store.transaction():
        draft = Draft(session.view(), kind)
        change(draft)
        return commit(session, draft)


def _check_fits(draft: Draft) -> None:
    limit = draft.layout.settings.limit
    if draft.layout.session_kind.is_ours and draft.after > max(limit, draft.before):
        raise OverBudget(
            f"This {draft.kind} would take the prompt from {draft.before:,} to {draft.after:,} tokens, over the limit "
            f"of {limit:,}; compact first, or use a larger window."
        )


def _unchanged(session: Session, reason: str) -> Outcome:
    tokens = session.ledger.head().meter.tokens
    return Outcome(False, reason, tokens, tokens)
