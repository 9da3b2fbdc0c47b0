"""Follows the transcript of an agent that is still running."""

import threading
from collections.abc import Callable
from pathlib import Path

from lcm_tui.core.errors import BadInput, NotFound
from lcm_tui.store.database import Store
from lcm_tui.transcripts.mirror import Mirror

_QUIET_MS = 20
_LONGEST_BURST_MS = 80
_RECHECK_MS = 500


class Follower:
    def __init__(self, store: Store, path: Path | str) -> None:
        self.path = Path(path).expanduser().absolute()
        self.session: str | None = None
        """The session to show. It changes when the file is replaced, or when its agent goes back to an earlier turn."""
        self.problem = ""
        """Why the file cannot be read just now."""
        self._mirror = Mirror(store, self.path)
        self._lock = threading.Lock()

    @property
    def warnings(self) -> list[str]:
        transcript = self._mirror.transcript
        return (transcript.warnings if transcript else []) + self._mirror.notes

    def poll(self) -> str | None:
        """Store what is new. Returns the session to show if anything changed, else None.

        A file that is missing, empty or half written is waited for.
        """
        with self._lock:
            try:
                changed = self._mirror.sync(growing=True)
            except (BadInput, NotFound) as error:
                self.problem = str(error)
                return None
            ledger, shown, self.problem = self._mirror.ledger, self.session, ""
            self.session = ledger.id if ledger else None
            return self.session if changed or self.session != shown else None

    def run(self, stop: threading.Event, on_change: Callable[[str], object]) -> None:
        """Block until `stop` is set, calling `on_change` with the session to show after each change."""
        from watchfiles import watch

        target = self.path.resolve()
        while not stop.is_set():
            if session := self.poll():
                on_change(session)
            if not target.parent.is_dir():
                stop.wait(_RECHECK_MS / 1000)
                continue
            # The folder, since a watch on the file ends when it is replaced. The timeout finds sub-agents' lines.
            for _ in watch(
                target.parent,
                watch_filter=None,
                debounce=_LONGEST_BURST_MS,
                step=_QUIET_MS,
                stop_event=stop,
                rust_timeout=_RECHECK_MS,
                yield_on_timeout=True,
                recursive=False,
            ):
                if session := self.poll():
                    on_change(session)
