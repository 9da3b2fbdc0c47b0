"""Changing the prompt by hand. Each change is a new event after the newest step."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from lcm_tui.core.errors import BadInput
from lcm_tui.core.events import Entry
from lcm_tui.core.strings import counted, sendable, span_label
from lcm_tui.core.summaries import Summary
from lcm_tui.engine import steering
from lcm_tui.engine.compaction.draft import Draft
from lcm_tui.engine.session import Outcome
from lcm_tui.engine.words import edits_at
from lcm_tui.present.words import FOR_THE_NOTE
from lcm_tui.store import catalog
from lcm_tui.text.composed import leaves_in
from lcm_tui.text.kept_words import Edit, Mark
from lcm_tui.text.typed import sentences_of
from lcm_tui.ui.dialogs.base import Answers, Confirm, Field, Form
from lcm_tui.ui.scene import Perform, TraceText
from lcm_tui.ui.state import SessionState

if TYPE_CHECKING:
    from lcm_tui.analysis.rerun.past_call import Changes
    from lcm_tui.analysis.why.fixes import Fix

_THEIR_PROMPT = "This agent makes its own prompt. To try a change, press ! on a reply and mark rows in its Prompt tab."
FORKED_TO_STEER = "a fork: the transcript stays as it was"


class Steering:
    def __init__(self, state: SessionState) -> None:
        self.state = state

    def compact(self, focus: str = "") -> None:
        if self.state.scene.range_start and self.state.scene.span:
            self.preview()
        elif "compacting" not in self.state.doing:
            self._apply("compacting", lambda: steering.compact(self.state.session, focus))

    def preview(self) -> None:
        scene, session = self.state.scene, self.state.session
        span = scene.span if scene.range_start else None

        def plan(answers: Answers) -> Draft | Outcome:
            return steering.plan_compaction(session, answers.texts["focus"].strip(), span)

        self.state.playback.pause()
        fields = [Field("focus", "Focus", "", "Optional: what the summary must keep")]
        heading = f"Compact {span_label(*span) if span else 'the oldest messages'}"
        self.state.screen.app.push_screen(Form(heading, fields, plan, "Preview"), self._offer)

    def mark_range(self) -> None:
        scene = self.state.scene
        if scene.range_start is None and scene.span is None:
            self.state.tell("Select the message or summary at which the range starts.")
        else:
            self.state.change(range_start=None if scene.range_start else scene.span)

    def undo(self) -> None:
        self._apply("undoing", lambda: steering.undo(self.state.session))

    def unfold(self) -> None:
        if summary := self._summary():
            self._apply("unfolding", lambda: steering.unfold(self.state.session, summary))

    def edit(self) -> None:
        entry, state = self.state.scene.selection, self.state
        # Our plugin hands an edited summary to its agent, so that edit needs no fork.
        reaches_agent = any(leaves_in(each.text) for each in state.scene.view.summaries)
        if isinstance(entry, Entry) and not state.scene.view.covering(entry.position):
            self._edit_message(entry)
        elif not (state.info.session_kind.is_ours or reaches_agent):
            state.post(Perform("steering.edit", in_fork=True))
        elif summary := self._summary():
            fields = [Field("text", "", summary.text, is_long=True)]
            plan = Form(
                f"Edit the summary of {span_label(summary.first, summary.last)}",
                fields,
                lambda answers: steering.plan_edit(self.state.session, summary, answers.texts["text"]),
                "Preview",
            )
            self.state.screen.app.push_screen(plan, self._offer)

    def _edit_message(self, entry: Entry) -> None:
        state = self.state
        if not state.info.session_kind.is_ours:
            state.tell(_THEIR_PROMPT)
            return
        fields = [Field("text", "", state.ledger.message(entry).text, is_long=True)]
        form = Form(f"Edit #{entry.position}", fields, lambda answers: answers.texts["text"], "Put in the prompt")
        state.ask(form, lambda text: self._apply("editing", lambda: steering.drop(state.session, entry, text), entry))

    def redo(self) -> None:
        if not (summary := self._summary()):
            return

        def plan(answers: Answers) -> Draft | Outcome:
            return steering.plan_redo(
                self.state.session, summary, answers.texts["focus"].strip(), answers.texts["summarizer"].strip() or None
            )

        fields = [
            Field("focus", "Focus", summary.focus, "Optional: what the summary must keep"),
            Field("summarizer", "Summarizer", self.state.session.settings.summarizer, "offline, or a model id"),
        ]
        self.state.screen.app.push_screen(Form(f"Redo {summary.id}", fields, plan, "Preview"), self._offer)

    def redo_all(self) -> None:
        self.state.playback.pause()
        self.state.attempt("summarizing", lambda: steering.plan_redo(self.state.session), self._offer)

    def pin(self, entry: Entry | None, marked: str = "") -> None:
        """`marked` is the text in it that is meant, if any."""
        state = self.state
        if entry is None:
            self._give_up("Select a message to pin, or press t to trace a text to its source.")
        elif not state.info.session_kind.is_ours and (texts := self._typed(entry, marked)):
            state.attempt("pinning", lambda: self._pin_for_the_note(entry, texts), state.tell)
        elif state.info.session_kind.is_imported:
            state.post(Perform("pin", in_fork=True))
        else:
            self._apply("pinning", lambda: self._toggle_pin(entry), entry)

    def _toggle_pin(self, entry: Entry) -> Outcome:
        session = self.state.session
        return (steering.unpin if entry.position in session.layout.pins else steering.pin)(session, entry)

    def _typed(self, entry: Entry, marked: str) -> list[str]:
        texts = [each.text for each in sentences_of(self.state.ledger.message(entry).typed) if each.kind != "cut"]
        return [text for text in texts if marked and (text in marked or marked in text)] or texts

    def _pin_for_the_note(self, entry: Entry, texts: list[str]) -> str:
        ledger = self.state.ledger
        pinned = {edit.text for edit in edits_at(ledger) if edit.mark == "pinned"}
        mark: Mark = "plain" if pinned.issuperset(texts) else "pinned"
        with ledger.store.transaction():
            for text in texts:
                steering.edit_words(self.state.session, Edit(mark, text, entry.position))
        verb = "Pinned" if mark == "pinned" else "Unpinned"
        return f"{verb} {counted(len(texts), 'sentence')} of #{entry.position}. {FOR_THE_NOTE}"

    def copy_note(self) -> None:
        from lcm_tui.ui.dialogs.words import NoteDialog, forms_of

        state, ledger = self.state, self.state.ledger
        state.attempt("writing the note", lambda: forms_of(ledger), lambda forms: state.ask(NoteDialog(ledger, forms)))

    def drop(self) -> None:
        if not self.state.info.session_kind.is_ours:
            self.state.tell(_THEIR_PROMPT)
        elif isinstance(entry := self.state.scene.selection, Entry):
            about = "From its next call on, the agent sees only a short note in its place. u takes that back."
            self.state.ask(
                Confirm(f"Leave #{entry.position} out of the prompt?", about, "Leave it out"),
                lambda _: self._apply("dropping", lambda: steering.drop(self.state.session, entry), entry),
            )
        else:
            self._give_up("Select a message to leave out.")

    def keep(self, number: str) -> None:
        """Pin the message of that number, or else the person's last."""
        ledger, is_number = self.state.ledger, number.isdecimal() and len(number) < 12
        entry = ledger.entry(int(number)) if is_number else None if number else ledger.newest_human()
        if entry is None:
            raise BadInput(
                "Give a message's number, as in /pin 12. To add a rule in your own words, press esc, then w."
            )
        self._apply("pinning", lambda: steering.pin(self.state.session, entry), entry)

    def rerun(self, position: int, changes: "Changes") -> None:
        from lcm_tui.ui.dialogs.rerun import RerunDialog, rerun_form

        state = self.state
        form = rerun_form(state.ledger, position, changes)
        state.ask(form, lambda experiment: state.ask(RerunDialog(experiment), lambda keeping: self._keep(*keeping)))

    def _keep(self, how: str, text: str) -> None:
        state = self.state
        if how == "memory":
            from lcm_tui.analysis.why.answers import memory_line

            state.attempt("preparing", lambda: memory_line(state.ledger, text), self.offer)
            return
        edit = Edit("added", text, state.newest.position)
        note = "" if state.info.session_kind.is_ours else f" {FOR_THE_NOTE}"
        state.attempt("pinning", lambda: steering.edit_words(state.session, edit).reason + note, state.tell)

    def offer(self, fix: "Fix") -> None:
        from lcm_tui.hooks import fixes
        from lcm_tui.ui.dialogs.fix import FixDialog

        state = self.state

        def write(agreed: "Fix") -> None:
            said = f"Added to {agreed.path}. Later reports say whether it helped."
            state.attempt("writing", lambda: fixes.apply(state.ledger.store, agreed), lambda _: state.tell(said))

        if fix.can_be_written:
            state.ask(FixDialog(fix), write)
        else:
            state.screen.app.copy_to_clipboard(sendable(fix.line))
            state.tell(f"The project is not on this machine, so the line for {fix.file} is copied instead.")

    def words(self) -> None:
        from lcm_tui.ui.dialogs.words import WordsDialog

        state, step = self.state, self.state.ledger.head().step

        def closed(sentence: str | None) -> None:
            if state.ledger.head().step != step:
                state.go_to(None)
            if sentence:
                state.post(TraceText(sentence))

        state.playback.pause()
        selection = state.scene.selection
        start = selection.first if isinstance(selection, Entry | Summary) else 0
        state.screen.app.push_screen(WordsDialog(self.state.session, start), closed)

    def _summary(self) -> Summary | None:
        self.state.playback.pause()
        scene = self.state.scene
        subject = scene.subject
        summary = scene.view.covering(subject.position) if isinstance(subject, Entry) else subject
        if not isinstance(summary, Summary):
            self._give_up("Select a summary first.")
        elif summary not in self.state.session.view().path(summary.first):
            self.state.tell("That summary has been replaced since. Press f to fork here, and change it in the fork.")
        else:
            return summary
        return None

    def _offer(self, plan: Draft | Outcome | None) -> None:
        from lcm_tui.ui.dialogs.preview import Preview

        def decided(draft: Draft | None) -> None:
            if draft:
                self._apply("applying", lambda: steering.commit(self.state.session, draft))
            else:
                self._give_up()

        if isinstance(plan, Draft):
            self.state.screen.app.push_screen(Preview(plan), decided)
        else:
            self._give_up(plan.reason if plan else "")

    def _give_up(self, why: str = "") -> None:
        """Nothing was changed. So a fork that was made only to take the change is closed and deleted."""
        state = self.state
        if why:
            state.tell(why)

        async def leave() -> None:
            if state.screen.is_active and state.remark == FORKED_TO_STEER and catalog.info(state.ledger).is_unused_fork:
                await state.screen.app.pop_screen()
                catalog.drop_if_unused(state.ledger)

        state.screen.app.call_later(leave)

    def _apply(self, doing: str, change: Callable[[], Outcome], select: Entry | None = None) -> None:
        state = self.state

        def report(outcome: Outcome) -> None:
            if not outcome.changed:
                self._give_up(outcome.reason)
                return
            state.go_to(None)
            made = state.scene.view.event.data.get("summaries")
            state.change(selection=select or (state.scene.view.dag.get(made[-1]) if made else None), range_start=None)
            is_resized = outcome.before != outcome.after
            title = f"{outcome.before:,} → {outcome.after:,} tokens · d shows what changed"
            later = "" if state.info.session_kind.is_ours else " The agent gets it at its next compaction."
            state.tell(outcome.reason + later * (doing == "applying"), title=title * is_resized)

        state.playback.pause()
        self.state.attempt(doing, change, report)
