"""Changing the prompt by hand. Each change is a new event after the newest step."""

from collections.abc import Callable

from lcm_tui.core.events import Entry
from lcm_tui.core.strings import span_label
from lcm_tui.core.summaries import Summary
from lcm_tui.engine import steering
from lcm_tui.engine.compaction.draft import Draft
from lcm_tui.engine.session import Outcome
from lcm_tui.present.changes import last_change
from lcm_tui.store import catalog
from lcm_tui.ui.control.base import Controller
from lcm_tui.ui.work import tell

FORKED_TO_STEER = "a fork: the transcript stays as it was"


class Steering(Controller):
    def compact(self, focus: str = "") -> None:
        if self.screen.scene.range_start and self.screen.scene.span:
            self.preview()
        elif "compacting" not in self.screen.doing:
            self._apply("compacting", lambda: steering.compact(self.session, focus))

    def preview(self) -> None:
        from lcm_tui.ui.dialogs.base import Answers, Field, Form

        scene, session = self.screen.scene, self.session
        span = scene.span if scene.range_start else None

        def plan(answers: Answers) -> Draft | Outcome:
            return steering.plan_compaction(session, answers.texts["focus"].strip(), span)

        self.screen.playback.pause()
        fields = [Field("focus", "Focus", "", "Optional: what the summary must keep")]
        heading = f"Compact {span_label(*span) if span else 'the oldest messages'}"
        self.screen.app.push_screen(Form(heading, fields, plan, "Preview"), self._offer)

    def mark_range(self) -> None:
        scene = self.screen.scene
        if scene.range_start is None and scene.span is None:
            tell(self.screen, "Select the message or summary at which the range starts.")
        else:
            self.screen.change(range_start=None if scene.range_start else scene.span)

    def undo(self) -> None:
        self._apply("undoing", lambda: steering.undo(self.session))

    def unfold(self) -> None:
        if summary := self._summary():
            self._apply("unfolding", lambda: steering.unfold(self.session, summary))

    def edit(self) -> None:
        from lcm_tui.ui.dialogs.base import Field, Form

        if summary := self._summary():
            fields = [Field("text", "", summary.text, is_long=True)]
            form = Form(
                f"Edit {summary.id}",
                fields,
                lambda answers: steering.plan_edit(self.session, summary, answers.texts["text"]),
                "Preview",
            )
            self.screen.app.push_screen(form, self._offer)

    def redo(self) -> None:
        from lcm_tui.ui.dialogs.base import Answers, Field, Form

        if not (summary := self._summary()):
            return

        def plan(answers: Answers) -> Draft | Outcome:
            return steering.plan_redo(
                self.session, summary, answers.texts["focus"].strip(), answers.texts["summarizer"].strip() or None
            )

        fields = [
            Field("focus", "Focus", summary.focus, "Optional: what the summary must keep"),
            Field("summarizer", "Summarizer", self.session.settings.summarizer, "offline, or a model id"),
        ]
        self.screen.app.push_screen(Form(f"Redo {summary.id}", fields, plan, "Preview"), self._offer)

    def redo_all(self) -> None:
        self.screen.playback.pause()
        self.attempt("summarizing", lambda: steering.plan_redo(self.session), self._offer)

    @property
    def to_pin(self) -> Entry | None:
        """The selected message, or else the source of the traced text."""
        selection = self.screen.scene.selection
        trace = self.screen.panes.trace
        entry = selection if isinstance(selection, Entry) else None
        return (trace.source or entry) if trace.has_focus else (entry or trace.source)

    def pin(self) -> None:
        if (entry := self.to_pin) is None:
            self._give_up("Select a message to pin, or press t to trace a text to its source.")
            return

        def toggle() -> Outcome:
            return (steering.unpin if entry.position in self.session.layout.pins else steering.pin)(self.session, entry)

        self._apply("pinning", toggle, entry)

    def keep(self, entry: Entry) -> None:
        self._apply("pinning", lambda: steering.pin(self.session, entry), entry)

    def words(self) -> None:
        from lcm_tui.ui.dialogs.words import WordsDialog

        screen, step = self.screen, self.screen.ledger.head().step

        def closed(sentence: str | None) -> None:
            if screen.ledger.head().step != step:
                screen.go_to(None)
            if sentence:
                screen.trace(sentence)

        screen.playback.pause()
        selection = screen.scene.selection
        start = selection.first if isinstance(selection, Entry | Summary) else 0
        screen.app.push_screen(WordsDialog(self.session, start), closed)

    def _summary(self) -> Summary | None:
        self.screen.playback.pause()
        scene = self.screen.scene
        subject = scene.subject
        summary = scene.view.covering(subject.position) if isinstance(subject, Entry) else subject
        if not isinstance(summary, Summary):
            self._give_up("Select a summary first.")
        elif summary not in self.session.view().path(summary.first):
            tell(self.screen, "That summary has been replaced since. Press f to fork here, and change it in the fork.")
        else:
            return summary
        return None

    def _offer(self, plan: Draft | Outcome | None) -> None:
        from lcm_tui.ui.dialogs.preview import Preview

        def decided(draft: Draft | None) -> None:
            if draft:
                self._apply("applying", lambda: steering.commit(self.session, draft))
            else:
                self._give_up()

        if isinstance(plan, Draft):
            self.screen.app.push_screen(Preview(plan), decided)
        else:
            self._give_up(plan.reason if plan else "")

    def _give_up(self, why: str = "") -> None:
        """Nothing was changed. So a fork that was made only to take the change is closed and deleted."""
        screen = self.screen
        if why:
            tell(screen, why)

        async def leave() -> None:
            if screen.is_active and screen.remark == FORKED_TO_STEER and catalog.info(screen.ledger).is_unused_fork:
                await screen.app.pop_screen()
                catalog.drop_if_unused(screen.ledger)

        screen.app.call_later(leave)

    def _apply(self, doing: str, change: Callable[[], Outcome], select: Entry | None = None) -> None:
        screen = self.screen

        def report(outcome: Outcome) -> None:
            if not outcome.changed:
                self._give_up(outcome.reason)
                return
            screen.go_to(None)
            made = screen.scene.view.event.data.get("summaries")
            screen.change(selection=select or (screen.scene.view.dag.get(made[-1]) if made else None), range_start=None)
            is_resized = outcome.before != outcome.after
            items = last_change(screen.ledger) if is_resized else []
            said = "\n".join([outcome.reason, *map(str, items if len(items) > 1 else ())])
            tell(screen, said, title=f"{outcome.before:,} → {outcome.after:,} tokens" * is_resized)

        screen.playback.pause()
        self.attempt(doing, change, report)
