"""A past call sent again: what to try, what it will cost, and the replies side by side."""

import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar, Literal

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from lcm_tui.analysis.prices import dollars
from lcm_tui.analysis.rerun.experiment import Experiment, Result
from lcm_tui.analysis.rerun.past_call import Changes, PastCall, model_at
from lcm_tui.core.errors import BadInput, LcmError
from lcm_tui.core.strings import counted, one_line
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.present import rerun as present
from lcm_tui.store.ledger import Ledger
from lcm_tui.ui.dialogs.base import Answers, Dialog, Field, Form
from lcm_tui.ui.look.highlight import BLANK, Body, Section
from lcm_tui.ui.look.lines import Line, joined, key_hints
from lcm_tui.ui.widgets.canvas import Caption
from lcm_tui.ui.widgets.rows import TextView
from lcm_tui.ui.work import in_thread, start_worker

Keeping = tuple[Literal["pin", "memory"], str]
_MOST_SAMPLES = 50


def rerun_form(ledger: Ledger, position: int, marked: Changes) -> Form[Experiment]:
    """It checks everything, and sends nothing."""

    def experiment(answers: Answers) -> Experiment:
        texts = {name: text.strip() for name, text in answers.texts.items()}
        if texts["samples"] not in map(str, range(1, _MOST_SAMPLES + 1)):
            raise BadInput(f"Give a number of tries from 1 to {_MOST_SAMPLES}.")
        changes = replace(marked, add=[texts["add"]] * bool(texts["add"]))
        if answers.ticks["find"] and changes:
            raise BadInput("The search makes its own changes; clear yours, or untick it.")
        try:
            call, samples = PastCall.numbered(ledger, f"#{position}", texts["model"]), int(texts["samples"])
            return Experiment(call, changes, match=texts["match"] or None, samples=samples, **answers.ticks)
        except BadInput as error:
            raise BadInput(
                str(error).replace("--model", "the Model field").replace("--match", "the field Look for")
            ) from None

    model = model_at(view_at(ledger, ledger.entry(position).step - 1))
    fields = [
        Field("add", "Add", "", "Optional: a rule to put at the end of the prompt"),
        Field("samples", "Tries of each", "5"),
        Field("match", "Look for", "", "A regex; by default the same tool and target"),
        Field("find", "Find the cause", False, "search the prompt, in place of your changes"),
    ]
    fields.insert(len(fields) - 1 if model else 0, Field("model", "Model", model, "A model's id"))
    counts = {"left out": marked.drop, "unfolded": marked.unfold, "edited": marked.replace}
    changed = ", ".join(f"{counted(len(rows), 'row')} {how}" for how, rows in counts.items() if rows)
    about = f"With {changed}." if changed else "No row is changed. In the prompt, X leaves one out and e edits it."
    about += " The prompt is tried both unchanged and changed. Nothing is sent yet."
    if not model:
        about = f"This log names no model. Give one that you have a key or a local server for. {about}"
    return Form(f"Rerun #{position}", fields, experiment, "Next", about)


class RerunDialog(Dialog[Keeping]):
    """Sends only after a yes. It closes with a text to keep, and how."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "send"),
        Binding("p", "keep('pin')"),
        Binding("m", "keep('memory')"),
        Binding("ctrl+c", "cancel"),
    ]
    buttons = ()

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(f"Rerun #{experiment.result.position}", "large")
        self._experiment, self._result = experiment, experiment.result
        self._stage: Literal["asking", "running", "done"] = "asking"
        self._stop = threading.Event()
        self._about, self._keys, self._sides = Caption(id="about"), Caption(), [TextView("first"), TextView("second")]

    def body(self) -> ComposeResult:
        yield from (self._about, Container(*self._sides, id="sides"), self._keys)

    def on_mount(self) -> None:
        self._show([(present.plan(self._experiment), "bold")], ("y", "Send it"), ("esc", "Cancel"))

    def on_unmount(self) -> None:
        self._stop.set()

    def action_send(self) -> None:
        if self._stage == "asking":
            self._stage = "running"
            self._show_progress()
            start_worker(self, self._run, group="rerun")

    def action_cancel(self) -> None:
        """The first time, it stops the calls and keeps what they showed."""
        if self._stage == "running":
            self._stop.set()
        else:
            self.close(None)

    def action_keep(self, how: Literal["pin", "memory"]) -> None:
        if self._stage == "done" and self._to_keep:
            self.close((how, self._to_keep))

    @property
    def _to_keep(self) -> str:
        """The person's own new words, if they changed the behaviour."""
        changes = self._result.changes
        written = [*changes.add, *(new for _, new in changes.replace if new.strip())]
        return one_line(" ".join(written), 1000) if present.has_worked(self._result) else ""

    async def _run(self) -> None:
        def progress(count: int, total: int) -> None:
            self.call_later(self._show_progress)

        try:
            await in_thread(lambda: self._experiment.run(progress, self._stop))
        except LcmError as error:
            self._result.stopped = str(error)
        finally:
            self._stage = "done"
        result = self._result
        keeping = [("p", "Pin your words"), ("m", "Put them in the memory file")] * bool(self._to_keep)
        verdict = (present.verdict(result), "bold good" if present.has_worked(result) else "bold")
        self._show([verdict, (f" {result.stopped}", "warn")], *keeping, ("tab", "Other side"), ("esc", "Close"))

    def _show_progress(self) -> None:
        if self._stage == "running":
            said = f"Asking the model… {self._result.calls:,} of at most {self._experiment.most_calls:,} calls"
            self._show([(said, "accent")], ("esc", "Stop, and keep the replies so far"))

    def _show(self, headline: Line, *keys: tuple[str, str]) -> None:
        result = self._result
        spent = f"{counted(result.calls, 'call')}, {dollars(result.cost)}" if result.calls and result.cost else ""
        facts = [
            result.behaviour and f"“Did it” means: {one_line(result.behaviour, 60)}",
            spent,
            present.inexactness(result),
        ]
        causes: list[Line] = [
            [(f"It stops without this, in {each.source}{f' #{each.message}' * bool(each.message)}: ", "warn"),
             (one_line(each.text, 300), "")]
            for each in result.cause
        ]  # fmt: skip
        self._about.set(headline, *causes, joined([[(fact, "dim")] for fact in facts]))
        self._keys.set(key_hints(*keys))
        original: list[Section] = [[("The original", "bold")], Body(result.original), BLANK]
        self._sides[0].set_sections([*original, *_replies(result, is_changed=False)], keep_place=True)
        self._sides[1].set_sections([*_changes(result.changes), *_replies(result, is_changed=True)], keep_place=True)


def _changes(changes: Changes) -> list[Section]:
    lines = [*(f"- {name}" for name in changes.drop), *(f"unfolded: {name}" for name in changes.unfold)]
    lines += [f"- {one_line(old)}\n+ {one_line(new)}" for old, new in changes.replace]
    lines += [f"+ {one_line(text)}" for text in changes.add]
    return [[("Your change", "bold")], Body("\n".join(lines), "diff"), BLANK] if lines else []


def _replies(result: Result, is_changed: bool) -> Iterator[Section]:
    rate = result.after if is_changed else result.before
    if replies := Counter(each for each in result.replies if each.is_changed == is_changed):
        title = "Unchanged" if not is_changed else "Without it" if result.cause else "Changed"
        yield [(title, "bold"), (f"  did it {rate.matched} of {rate.samples} times" * bool(result.behaviour), "dim")]
    for reply, count in replies.most_common():
        did = ("✗ did it", "bad") if reply.matched else ("✓ did not", "good")
        label = [did if result.behaviour else ("reply", "dim"), (f" ×{count}" * (count > 1), "dim")]
        yield from (BLANK, [*label, (" cut off" * reply.is_cut, "warn")], Body(reply.text or "(nothing)"))
