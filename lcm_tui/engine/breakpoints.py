"""Holds the thread that drives a session, so that a person can look and steer before it goes on.

The person may be in this process or, once they `share` their breakpoints, in another.
"""

import secrets
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from lcm_tui.core.errors import Interrupted, OverBudget
from lcm_tui.core.settings import OFFLINE
from lcm_tui.engine.compaction import planning
from lcm_tui.engine.compaction.draft import Draft
from lcm_tui.engine.prompt.presence import Prompt
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.store.ledger import Ledger
from lcm_tui.store.processes import Held, Mailbox, Orders

_POLL_SECONDS = 0.05
_FOLLOWING_SECONDS = 5
_BEFORE_CALL = "before a model call"


@dataclass(frozen=True, slots=True)
class Pause:
    reason: str
    draft: Draft | None = None
    """The compaction that comes next, unless the person changes the prompt first."""
    watched: str = ""


class Breakpoints:
    def __init__(self, ledger: Ledger) -> None:
        self.before_call = False
        self.before_compaction = False
        self.watches: list[str] = []
        self._ledger = ledger
        self._mailbox = Mailbox(ledger)
        self._stepping = False
        self._round = secrets.token_hex(4)
        self._here: Pause | None = None
        self._elsewhere: tuple[Held, Pause] | None = None
        self._resumed = threading.Event()

    @property
    def is_set(self) -> bool:
        return self.before_call or self.before_compaction or bool(self.watches) or self._stepping

    @property
    def armed(self) -> bool:
        """Whether a driver may be held, from this process or another."""
        return self.is_set or self._mailbox.orders() is not None

    @property
    def paused(self) -> Pause | None:
        """The same object for as long as one pause lasts."""
        if self._here or not self._mailbox.is_watcher:
            return self._here
        if (held := self._mailbox.held()) is None or held["round"] != self._round:
            return None
        if self._elsewhere is None or self._elsewhere[0] != held:
            draft = _coming_compaction(self._ledger) if held["is_compaction"] else None
            self._elsewhere = held, Pause(held["reason"], draft, held["watched"])
        return self._elsewhere[1]

    def share(self) -> None:
        """Make them hold an agent in another process too, until `close` or this process's death."""
        if self.is_set:
            self._mailbox.give(self._orders())
        else:
            self.close()

    def close(self) -> None:
        """Let go of an agent in another process."""
        self._mailbox.withdraw()

    def hand_over(self, branch: "Breakpoints") -> None:
        """Move them to the branch in which the agent goes on. They are set there before they are cleared here."""
        if self.is_set:
            branch.before_call, branch.before_compaction = self.before_call, self.before_compaction
            branch.watches, branch._stepping = self.watches, self._stepping
            branch.share()
        self.before_call = self.before_compaction = self._stepping = False
        self.watches = []
        self.close()

    def wait_for_handover(self, left: "Breakpoints", interrupted: threading.Event) -> None:
        """Give whoever watches the session that the agent has left the time to follow it here."""
        deadline = time.monotonic() + _FOLLOWING_SECONDS
        while left.armed and not self.armed and time.monotonic() < deadline:
            if interrupted.wait(_POLL_SECONDS):
                raise Interrupted("Stopped at a breakpoint.")

    def resume(self, *, step: bool = False) -> None:
        """With `step`, pause again before the next model call."""
        self._stepping, self._here, self._round = step, None, secrets.token_hex(4)
        self._resumed.set()
        if self._mailbox.is_watcher:
            self.share()

    def at_call(self, interrupted: threading.Event) -> bool:
        """Returns whether it held the call, during which the prompt may have changed."""
        if self.before_call or self._stepping:
            self._hold(Pause(_BEFORE_CALL), interrupted)
        elif (orders := self._mailbox.orders()) and orders["before_call"]:
            self._hold_for(orders, Pause(_BEFORE_CALL), interrupted)
        else:
            return False
        return True

    def at_compaction(self, draft: Draft, interrupted: threading.Event) -> None:
        if pause := _pause_before(draft, self._orders()):
            self._hold(pause, interrupted)
        elif (orders := self._mailbox.orders()) and (pause := _pause_before(draft, orders)):
            self._hold_for(orders, pause, interrupted)

    def _orders(self) -> Orders:
        return {
            "before_call": self.before_call or self._stepping,
            "before_compaction": self.before_compaction,
            "watches": list(self.watches),
            "round": self._round,
        }

    def _hold(self, pause: Pause, interrupted: threading.Event) -> None:
        self._resumed.clear()
        self._here = pause
        while not self._resumed.wait(_POLL_SECONDS):
            if interrupted.is_set():
                self._here, self._stepping = None, False
                raise Interrupted("Stopped at a breakpoint.")

    def _hold_for(self, orders: Orders, pause: Pause, interrupted: threading.Event) -> None:
        can_redo = bool(pause.draft and not pause.draft.summarizer.model)
        held = Held(reason=pause.reason, watched=pause.watched, is_compaction=can_redo, round=orders["round"])
        if not self._mailbox.report(held):
            return
        try:
            while (current := self._mailbox.orders()) and current["round"] == orders["round"]:
                if interrupted.wait(_POLL_SECONDS):
                    raise Interrupted("Stopped at a breakpoint.")
        finally:
            self._mailbox.report(None)


def _pause_before(draft: Draft, orders: Orders) -> Pause | None:
    now = Prompt(draft.basis)
    for text in orders["watches"]:
        if text in now and text not in Prompt(draft.preview()):
            return Pause("before a watched text leaves", draft, text)
    return Pause("before a compaction", draft) if orders["before_compaction"] else None


def _coming_compaction(ledger: Ledger) -> Draft | None:
    """Offline summaries are the same in any process, so the other one's draft can be made again here."""
    view = view_at(ledger)
    with suppress(OverBudget):
        if view.layout.settings.summarizer == OFFLINE:
            return planning.plan_automatic(Draft(view, "compaction"))
    return None
