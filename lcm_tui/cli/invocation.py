"""One run of the program: its store, its settings and the form of its output."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from lcm_tui.cli import output
from lcm_tui.core.errors import BadInput, NotFound, StoreError
from lcm_tui.core.settings import SettingChanges, Settings, settings_among
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger
from lcm_tui.store.location import default_path

if TYPE_CHECKING:
    from lcm_tui.present.document import Document
    from lcm_tui.transcripts.importer import ImportReport


class Invocation:
    def __init__(self) -> None:
        self.db: str | None = None
        self.json = False
        self._scratch = ExitStack()

    @property
    def store_path(self) -> Path:
        return Path(self.db or default_path())

    @cached_property
    def store(self) -> Store:
        return Store(self.store_path)

    @property
    def named_store(self) -> str | None:
        return self.db or os.environ.get("LCM_DB")

    def _absence(self) -> str:
        """Says so if a store was named and is not there, which is most likely a slip."""
        name = self.named_store
        if not name or "store" in vars(self) or os.path.lexists(os.path.expanduser(name)):
            return ""
        return f"There is no store {name}; check {'--db' if self.db else 'LCM_DB'}."

    @property
    def existing_store(self) -> Store:
        """For commands that need a stored session."""
        if absence := self._absence():
            raise StoreError(absence)
        return self.store

    def store_or_empty(self, *, keep: bool = False) -> Store:
        """For commands that list. A script may ask before its first import, so a missing store is only a warning.

        An empty one stands in for it, and is gone afterwards unless the command has something to `keep`.
        """
        if absence := self._absence():
            output.warn(absence + " Starting one, for what is read now." * keep)
            if not keep:
                from tempfile import TemporaryDirectory

                self.store = Store(Path(self._scratch.enter_context(TemporaryDirectory()), "lcm.db"))
        return self.store

    def close(self) -> None:
        with self._scratch:
            if "store" in vars(self):
                self.store.close()

    def ledger(self, session: str) -> Ledger:
        return catalog.find(self.existing_store, session)

    @staticmethod
    def is_file(name: str) -> bool:
        """Whether SESSION|FILE is meant as a file. Session ids are letters and digits alone."""
        return bool(name) and (os.path.isfile(name) or not name.isalnum())

    def source(self, name: str) -> Ledger:
        """The session that SESSION|FILE names. A file is imported first, or brought up to date."""
        if not self.is_file(name):
            try:
                return self.ledger(name)
            except NotFound:
                raise NotFound(
                    f"No session starts with {name[:60]!r}, and it is no file; `lcm-tui sessions` lists them."
                ) from None
        return self.ledger(self.import_file(Path(name)).session)

    def import_file(self, path: Path) -> "ImportReport":
        from lcm_tui.clients.sources.opening import stamp_of
        from lcm_tui.transcripts.importer import import_file

        stamp_of(path.expanduser().absolute())  # A file that is not there must not start a store.
        with output.progress(f"Reading {path.name}") as progress:
            report = import_file(self.store, path, progress)
        if not self.json:
            output.warn(*report.warnings)
        return report

    @staticmethod
    def settings(flags: Mapping[str, object], flag_only: tuple[str, ...] = ()) -> SettingChanges:
        """Checked Settings fields for a new session: the flags, over the environment, over the configuration file."""
        from lcm_tui.cli.config import configured
        from lcm_tui.engine.compaction.strategies import strategy_named

        defaults = {name: value for name, value in configured().items() if name not in flag_only}
        settings = settings_among(defaults) | settings_among(flags)
        strategy_named(Settings(**settings).strategy)
        return settings

    def replay_settings(self, flags: Mapping[str, object]) -> SettingChanges:
        """Only a flag can make a replay spend on a model."""
        return self.settings(flags, flag_only=("model", "summarizer"))

    def report(self, value: object, for_people: Callable[[], Iterable[output.Line]]) -> None:
        if self.json:
            output.print_json(value)
        else:
            output.print_lines(for_people())

    def answer(self, value: object, document: Callable[[], "Document"]) -> None:
        from lcm_tui.cli import terminal

        self.report(value, lambda: terminal.lines(document()))

    @property
    def has_screen(self) -> bool:
        return not self.json and sys.stdout.isatty() and sys.stdin.isatty()

    def need_screen(self, instead: str) -> None:
        if not self.has_screen:
            cause = "--json opens no screen" if self.json else "This needs a terminal"
            raise BadInput(f"{cause}; {instead}.")
