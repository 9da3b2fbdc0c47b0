"""Looking around: search, trace, audit, diff and copy."""

import os
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from lcm_tui.core.errors import BadInput
from lcm_tui.core.events import Entry
from lcm_tui.core.progress import Progress
from lcm_tui.core.strings import counted, sendable
from lcm_tui.engine import steering
from lcm_tui.engine.search import finding
from lcm_tui.engine.words import edits_at
from lcm_tui.present.words import FOR_THE_NOTE
from lcm_tui.store.ledger import Ledger
from lcm_tui.text.kept_words import Edit, Mark
from lcm_tui.text.typed import sentences_of
from lcm_tui.ui.control.base import Controller
from lcm_tui.ui.control.chat import Chat
from lcm_tui.ui.panes.detail import text_of
from lcm_tui.ui.panes.prompt import Request, whole_json
from lcm_tui.ui.scene import Story
from lcm_tui.ui.screens.stage import Stage
from lcm_tui.ui.widgets.rows import Report
from lcm_tui.ui.work import Latest, tell

if TYPE_CHECKING:
    from lcm_tui.ui.dialogs.search import Results


class Finder(Controller):
    def __init__(self, screen: Stage, chat: Chat) -> None:
        super().__init__(screen)
        self._chat = chat
        self._results: Results | None = None

    def search(self) -> None:
        from lcm_tui.ui.dialogs.search import Results, Search

        self.screen.playback.pause()
        self.screen.app.push_screen(Search(self.screen.scene.view, self._results or Results()), self._go_to_hit)

    def next_hit(self, by: int = 1) -> None:
        if results := self._results:
            self._go_to_hit(results._replace(chosen=(results.chosen + by) % len(results.positions)))
        else:
            self.search()

    def previous_hit(self) -> None:
        self.next_hit(-1)

    def _go_to_hit(self, results: "Results | None") -> None:
        if results:
            self._results, screen = results, self.screen
            [hit] = finding.hits(screen.scene.view, [results.positions[results.chosen]], results.pattern, results.mode)
            screen.select(hit.entry, hit.match)
            screen.panes.show("detail", focus=screen.panes.has_tabs)
            screen.remark = f"hit {results.chosen + 1:,} of {len(results.positions):,} · n next"

    def trace(self) -> None:
        from lcm_tui.ui.dialogs.search import TraceDialog

        screen = self.screen
        screen.playback.pause()
        screen.app.push_screen(TraceDialog(screen.scene.view, screen.scene.needle), screen.trace)

    def audit(self) -> None:
        self.screen.panes.show("loss")

    def diff(self) -> None:
        self.screen.panes.show("diff")

    def mark_step(self) -> None:
        scene = self.screen.scene
        self.screen.change(diff_from=None if scene.diff_from == scene.view.step else scene.view.step)
        self.diff()

    def toggle_brief(self) -> None:
        conversation = self.screen.panes.conversation
        conversation.is_brief = not conversation.is_brief
        if conversation.cursor is not None:
            conversation.reveal(conversation.cursor)
        conversation.repaint()

    def toggle_zoom(self) -> None:
        screen = self.screen
        is_on = not screen.is_zoomed
        screen.set_class(is_on and screen.chart.has_focus, "zoomed-chart")
        screen.set_class(is_on and not screen.chart.has_focus, "zoomed")
        screen.panes.zoom(screen.has_class("zoomed"))

    def toggle_cost(self) -> None:
        self.screen.chart.shows_cost = not self.screen.chart.shows_cost
        self.screen.chart.repaint()

    def copy(self) -> None:
        screen = self.screen
        focused, scene = screen.focused, screen.scene
        if isinstance(focused, Request):
            self.attempt("copying", lambda: whole_json(scene.view), self._copy)
        elif isinstance(focused, Report):
            self._copy(focused.text)
        else:
            self._copy(text_of(scene.view, scene.subject) if scene.subject else "")

    def _copy(self, text: str) -> None:
        self.screen.app.copy_to_clipboard(sendable(text))
        tell(self.screen, f"Copied {counted(len(text), 'character')}.")

    def escape(self) -> None:
        screen, scene = self.screen, self.screen.scene
        if self._chat.has_focus:
            screen.panes.conversation.focus()
        elif screen.is_zoomed:
            self.toggle_zoom()
        elif scene.selection or scene.needle or scene.range_start:
            screen.remark = ""
            screen.change(selection=None, needle="", range_start=None)
        elif len(screen.app.screen_stack) > 2:
            if self._chat.is_working:
                tell(screen, "The agent is working. Stop it with ctrl+c first, or press o to leave it running.")
            else:
                screen.app.pop_screen()


# What goes back to another agent: the note, and the pins that shape it.


class Notes(Controller):
    def copy(self) -> None:
        from lcm_tui.ui.dialogs.words import NoteDialog, forms_of

        screen, ledger = self.screen, self.screen.ledger
        screen.playback.pause()
        self.attempt(
            "writing the note",
            lambda: forms_of(ledger),
            lambda forms: screen.app.push_screen(NoteDialog(ledger, forms)),
        )

    def pin(self, entry: Entry | None) -> bool:
        """Pins or unpins what the person typed in another agent's session. False if this is no such message."""
        screen, ledger = self.screen, self.screen.ledger
        if entry is None or screen.info.truth.is_ours:
            return False
        texts = [s.text for s in sentences_of(ledger.message(entry).typed) if s.kind != "cut"]
        trace = screen.panes.trace
        if marked := trace.traced if trace.has_focus else screen.scene.needle:
            texts = [text for text in texts if text in marked or marked in text] or texts

        def toggle() -> str:
            pinned = {edit.text for edit in edits_at(ledger) if edit.mark == "pinned"}
            mark: Mark = "plain" if pinned.issuperset(texts) else "pinned"
            with ledger.store.transaction():
                for text in texts:
                    steering.edit_words(self.session, Edit(mark, text, entry.position))
            verb = "Pinned" if mark == "pinned" else "Unpinned"
            return f"{verb} {counted(len(texts), 'sentence')} of #{entry.position}. {FOR_THE_NOTE}"

        if texts:
            self.attempt("pinning", toggle, lambda said: tell(screen, said))
        return bool(texts)


# Saves the session's report as a file to send to somebody.

Suffix = Literal["html", "md"]


class Sharing(Controller):
    def save(self, suffix: Suffix) -> None:
        from lcm_tui.ui.dialogs.base import Field, Form

        ledger = self.screen.ledger
        fields = [
            Field("file", "File", f"report-{ledger.id}.{suffix}"),
            Field("has_text", "Text", False, "Include the session's text, and not only numbers"),
            Field("is_masked", "Mask", True, "Keys, tokens, e-mail addresses and home folders"),
        ]
        heading = "Save the report as a page" if suffix == "html" else "Save the findings as Markdown"
        form = Form(
            heading, fields, lambda answers: _save(ledger, suffix, answers.texts["file"], **answers.ticks), "Save"
        )
        self.screen.app.push_screen(form, self._saved)

    def _saved(self, receipt: str | None) -> None:
        if receipt:
            tell(self.screen, receipt)


def _save(ledger: Ledger, suffix: Suffix, file: str, has_text: bool, is_masked: bool) -> str:
    from lcm_tui.present.report.sharing import save_session

    if not file.strip():
        raise BadInput("Give the file a name.")
    path = Path(os.path.expanduser(file.strip())).absolute()
    return f"Wrote {path}. {save_session(ledger, path, suffix == 'html', has_text, is_masked)}"


# Keeps the Story current. The review reads the whole session, so it runs in the background, and not too often.

_REVIEWED_UNASKED = 20_000
"""Messages. A longer session is reviewed once its findings or costs are looked at."""
_LEAST_REST_SECONDS = 2.0
_LULL_SECONDS, _LONGEST_WAIT_FOR_LULL = 1.5, 30
"""A review would delay the lines that an agent is writing, so it waits for a pause in them."""
_REST_PER_SECOND_OF_WORK = 10
_KEY_SECONDS = 0.15


class Reviewer(Controller):
    def __init__(self, screen: Stage) -> None:
        super().__init__(screen)
        self._job = Latest(screen, screen.panes.findings.show_progress, screen.panes.findings.show_failure)
        self._due = 0.0
        self._grown = (0, 0.0)
        """The newest step, and when it came."""
        screen.after_poll.append(self.keep_current)

    def keep_current(self) -> None:
        screen, now = self.screen, time.monotonic()
        newest, story = screen.newest, screen.scene.story
        is_asked_for = screen.panes.is_shown("findings") or screen.chart.shows_cost
        is_wanted = is_asked_for or (newest.position <= _REVIEWED_UNASKED and not screen.playback.is_playing)
        if newest.step != self._grown[0]:
            self._grown = (newest.step, now)
        is_lull = now - self._grown[1] > _LULL_SECONDS
        due = self._due if is_lull or story.review is None else self._due + _LONGEST_WAIT_FOR_LULL
        if is_wanted and screen.is_active and story.reviewed_step < newest.step and now >= due:
            self._due = float("inf")
            self._job.run(newest.step, partial(self._review, story, newest.step), partial(self._take, now))

    def _review(self, story: Story, step: int, progress: Progress) -> Story:
        """It rests while keys are coming, since it shares the interpreter with their drawing."""

        def giving_way(count: int, total: int) -> None:
            progress(count, total)
            while (left := self.screen.pressed_at + _KEY_SECONDS - time.monotonic()) > 0:
                time.sleep(left)

        return _reviewed(self.screen.ledger, story, step, giving_way)

    def _take(self, began: float, reviewed: Story) -> None:
        now, story = time.monotonic(), self.screen.scene.story
        self._due = now + max(_LEAST_REST_SECONDS, (now - began) * _REST_PER_SECOND_OF_WORK)
        self.screen.change(story=replace(reviewed, compactions=story.compactions, lost={**story.lost, **reviewed.lost}))


def _reviewed(ledger: Ledger, story: Story, step: int, progress: Progress) -> Story:
    from lcm_tui.analysis.findings.review import review
    from lcm_tui.present.findings import SHOWN, headlines

    found = review(ledger, progress)
    lost: dict[int, list[str]] = {event.step: [] for event in story.compactions if event.kind == "compaction"}
    for each in found.findings:
        if each.kind == "lost_words":
            lost.setdefault(each.step, []).append(each.subject)
    return replace(story, review=found, reviewed_step=step, headlines=headlines(found.findings)[:SHOWN], lost=lost)
