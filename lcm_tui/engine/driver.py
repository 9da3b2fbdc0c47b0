"""The control loop: before each model call, compact if it is due, then record exactly what is sent."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any

from lcm_tui.core.errors import Busy, Interrupted, OverBudget
from lcm_tui.core.events import Event, Trigger
from lcm_tui.core.ids import digest
from lcm_tui.core.layout import Layout
from lcm_tui.core.meter import Meter, expected_scale
from lcm_tui.core.session_kind import SessionKind
from lcm_tui.core.settings import MIN_WINDOW, Settings
from lcm_tui.engine import background
from lcm_tui.engine.breakpoints import Breakpoints
from lcm_tui.engine.compaction import planning
from lcm_tui.engine.compaction.draft import Draft
from lcm_tui.engine.compaction.strategies import strategy_named
from lcm_tui.engine.prompt.assembly import Request, build_request
from lcm_tui.engine.prompt.budget import Budget
from lcm_tui.engine.session import Session
from lcm_tui.engine.summarize.escalation import summarizer_for
from lcm_tui.engine.summarize.protocol import Summarizer
from lcm_tui.store import catalog
from lcm_tui.store.processes import driving

_DOUBT = 0.4
"""How far off an estimate may be until the provider has counted the text."""


@dataclass(frozen=True, slots=True)
class Prepared:
    """A call that is in the ledger and ready to send."""

    step: int
    tokens: int
    request: Request
    model: str
    max_tokens: int

    @property
    def arguments(self) -> dict[str, Any]:
        """For `client.messages.create`. The top-level marker caches up to the end without changing the prefix."""
        parts = {name: part for name, part in self.request.items() if part}
        model = {"model": self.model} if self.model else {}
        return {**model, "max_tokens": self.max_tokens, "cache_control": {"type": "ephemeral"}, **parts}


class Driver:
    """Use it from one thread at a time. `interrupted` and `breakpoints` may be used from any."""

    def __init__(self, session: Session, summarizer: Summarizer | None = None) -> None:
        self.session = session
        self.ledger = session.ledger
        self.breakpoints = Breakpoints(session.ledger)
        self.interrupted = threading.Event()
        """Set it to make a wait raise Interrupted; clear it before the next turn."""
        self._given_summarizer = summarizer
        self._summarizers: dict[tuple[str, str, int, float], Summarizer] = {}
        self._job: Future[Draft | None] | None = None
        self._turn_handled = 0
        self._futile = (0, 0)
        """An epoch in which soft compaction freed too little, and the size at which to try it again."""

    @property
    def is_compacting(self) -> bool:
        return (job := self._job) is not None and not job.done()

    def summarizer(self, settings: Settings) -> Summarizer:
        key = (settings.provider, settings.summarizer, settings.window, settings.summarizer_timeout)
        if key not in self._summarizers:
            self._summarizers[key] = self._given_summarizer or summarizer_for(settings)
        return self._summarizers[key]

    def prepare(self) -> None:
        """Get ready for a real call. May block on a summarizer or a breakpoint."""
        self.go_live()
        self.settle()
        self.breakpoints.at_call(self.interrupted)

    def begin_call(self, *, roomy: bool = False) -> Prepared:
        """Record the next call. After `prepare`, this blocks only if the prompt has grown since.

        A `roomy` call may use what the prompt leaves of the window for its reply, up to three times the reserve.
        """
        while True:
            with self.ledger.store.transaction():
                view = self.session.view()
                settings = view.layout.settings
                if view.tokens <= settings.limit:
                    request, most = build_request(view, for_call=True), _max_tokens(settings, view.event.meter, roomy)
                    event = self.session.record("call", model=settings.model, max_tokens=most, hash=digest(request))
                    return Prepared(event.step, view.tokens, request, settings.model, most)
            self.settle()

    def go_live(self) -> None:
        """Make the prompt our own, if it is still that of the session which this one was forked from."""
        if self._is_inherited(self.session.layout.session_kind):
            self.new_epoch("the session went live")

    def _is_inherited(self, session_kind: SessionKind) -> bool:
        return not session_kind.is_sent or (
            session_kind.is_managed and catalog.info(self.ledger).session_kind.can_carry_on
        )

    def new_epoch(self, reason: str) -> None:
        """Stop sending the thinking so far. A fork that is not live yet becomes so."""
        with self.ledger.store.transaction():
            draft = Draft(self.session.view(), "epoch")
            if self._is_inherited(draft.layout.session_kind):
                settings = replace(draft.layout.settings, compacts_at=0, thinking_is_bound=True)
                # What was learnt about another agent's tokenizer may be too generous for this model's.
                draft.meter = Meter(scale=max(draft.meter.scale, expected_scale(settings.model)))
                draft.standing = []
                draft.change(session_kind=SessionKind.LIVE, settings=settings, position=draft.basis.position)
            draft.data["reason"] = reason
            self.session.apply(draft)

    def overflowed(self, message: str, tokens: int | None, window: int | None) -> None:
        """Take a server's word that the prompt is too long, so that the next `prepare` compacts."""
        head, settings = self.ledger.head(), self.session.settings
        reported = tokens or round(head.meter.tokens * 1.25)
        if window is None and reported * 2 <= settings.limit:
            # No tokenizer is that much stricter than our estimate, so it is the window that is wrong.
            reported, fixed = tokens or head.meter.tokens, Budget.in_tokens(self.session.layout, head.meter).fixed
            window = max(reported, 2 * fixed, MIN_WINDOW)
        smaller = window is not None and MIN_WINDOW <= window < settings.window
        reported = reported if smaller else max(reported, settings.limit + 1)
        self.session.record("error", meter=head.meter.anchored(reported, whole=True), message=message)
        if smaller and window:
            self.session.configure(window=window)

    def settle(self, *, wait: bool = False, may_pause: bool = True) -> Event:
        """Apply the compactions that are due, until the prompt fits, and return the newest event.

        Below the limit a model's summary is left to finish in the background, unless `wait` is set.
        Inside a transaction, turn off `may_pause`: nobody could steer at the breakpoint.
        """
        while True:
            head = self.ledger.head()
            if (draft := self._next_change(head, wait)) is None:
                return head
            if draft.data["trigger"] == "soft" and _frees_too_little(draft):
                self._futile = (draft.basis.event.layout_key, draft.before + draft.basis.budget.worth_compacting)
                self.session.discard(draft, "This compaction freed too little to be worth a new epoch.")
                continue
            try:
                if may_pause and self.breakpoints.armed and draft.catch_up(self.session.view()):
                    self.breakpoints.at_compaction(draft, self.interrupted)
                with driving(self.ledger):
                    self.session.apply(draft)
            except (Interrupted, Busy):
                self._job = _finished(draft)  # Its summaries may have been paid for.
                raise

    def may_be_due(self) -> bool:
        """A cheap look at whether `settle` could have anything to do."""
        head = self.ledger.head()
        layout = self.ledger.layout(head)
        task = self.ledger.newest_human() if strategy_named(layout.settings.strategy).acts_each_turn else None
        if task and task.position > max(layout.position, self._turn_handled):
            return True
        return self._job is not None or head.meter.tokens > Budget.in_tokens(layout, head.meter).soft

    def finish(self) -> None:
        """Wait for a summary that is under way and apply it, so that what it cost is not lost."""
        if self._job:
            self.settle(wait=True)

    def _next_change(self, head: Event, wait: bool) -> Draft | None:
        layout = self.ledger.layout(head)
        budget, tokens = Budget.in_tokens(layout, head.meter), head.meter.tokens
        if self._job is None and self._is_new_turn(layout):
            draft = self._draft(layout, "turn")
            self._start(draft, lambda: planning.plan_turn(draft))
            if change := self._take(wait=True):
                return change
        over = tokens > budget.limit
        if self._job is None:
            if tokens <= budget.soft or not (over or self._may_compact(head, layout)):
                return None
            draft = self._draft(layout, "hard" if over else "soft")
            # An epoch that starts at a human turn costs the model none of its reasoning.
            can_wait = tokens < (budget.soft + budget.limit) / 2 and draft.thinking_loop_start() is not None
            if not over and (can_wait or not planning.is_worth_compacting(draft)):
                return None
            self._start(draft, lambda: _plan(draft))
        change = self._take(wait=over or wait)
        return self._next_change(self.ledger.head(), wait) if change is None and over else change

    def _is_new_turn(self, layout: Layout) -> bool:
        if not strategy_named(layout.settings.strategy).acts_each_turn:
            return False
        handled, task = max(layout.position, self._turn_handled), self.ledger.newest_human()
        self._turn_handled = task.position if task else 0
        return self._turn_handled > handled

    def _may_compact(self, head: Event, layout: Layout) -> bool:
        if head.layout_key == self._futile[0] and head.meter.tokens <= self._futile[1]:
            return False
        if layout.held_at is None:
            return True
        return (request := self.ledger.newest_human()) is not None and request.position > layout.held_at

    def _draft(self, layout: Layout, trigger: Trigger) -> Draft:
        draft = Draft(self.session.view(), "compaction", self.summarizer(layout.settings))
        draft.data |= {"trigger": trigger, "strategy": layout.settings.strategy}
        return draft

    def _start(self, draft: Draft, plan: Callable[[], Draft | None]) -> None:
        self._job = background.start(plan) if draft.summarizer.model else _finished(plan())

    def _take(self, wait: bool) -> Draft | None:
        job = self._job
        if job and wait:
            background.wait_for(job, self.interrupted)
        if job is None or not job.done():
            return None
        self._job = None
        return job.result()


def _finished(draft: Draft | None) -> Future[Draft | None]:
    job: Future[Draft | None] = Future()
    job.set_result(draft)
    return job


def _plan(draft: Draft) -> Draft:
    planning.plan_automatic(draft)
    if draft.after > draft.layout.settings.limit:
        raise OverBudget(f"The prompt of {draft.after:,} tokens cannot fit; use a larger window.")
    return draft


def _frees_too_little(draft: Draft) -> bool:
    return draft.before - draft.after <= draft.basis.budget.worth_compacting // 4


def _max_tokens(settings: Settings, meter: Meter, roomy: bool) -> int:
    """The reserve, less what a stricter tokenizer might take from it."""
    spare = settings.window - meter.tokens - round(meter.pending * meter.scale * _DOUBT)
    return max(settings.reserve // 4, min(settings.reserve * (3 if roomy else 1), spare))
