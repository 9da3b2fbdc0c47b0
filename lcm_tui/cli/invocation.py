"""One run of the program: its store, its settings and the form of its output."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from lcm_tui.cli import output
from lcm_tui.core.errors import BadInput, LcmError, NotFound, StoreError
from lcm_tui.core.events import SessionInfo
from lcm_tui.core.settings import SettingChanges, Settings, settings_among
from lcm_tui.core.strings import displayable, one_line
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger
from lcm_tui.store.location import default_path

if TYPE_CHECKING:
    from lcm_tui.present.document import Document
    from lcm_tui.transcripts.importer import ImportReport

LAST = "last"
_LOGS_COMPARED = 10
"""They are listed by when their files changed, which need not be when their last message came."""


class Invocation:
    def __init__(self) -> None:
        self.db: str | None = None
        self.json = False
        self.only_reads = False
        self._scratch = ExitStack()
        self._imported: dict[str, str] = {}

    @property
    def store_path(self) -> Path:
        return Path(self.db or default_path())

    @cached_property
    def store(self) -> Store:
        """Only for a command that was asked to store something, since it starts a store that is not there."""
        if self._absence():
            output.note((f"Starting a new store, {self.named_store}.", "dim"))
        return Store(self.store_path)

    @property
    def named_store(self) -> str | None:
        return self.db or os.environ.get("LCM_DB")

    def _absence(self) -> str:
        """Says so if a store was named and is not there, which is most likely a slip."""
        name = self.named_store
        if not name or "store" in vars(self) or os.path.lexists(os.path.expanduser(name)):
            return ""
        return f"There is no store {name}; check {'--db' if self.db else 'LCM_DB'}. `lcm-tui import` starts one."

    def need_store(self) -> None:
        if absence := self._absence():
            raise StoreError(absence)

    @property
    def existing_store(self) -> Store:
        """For commands that need a stored session."""
        self.need_store()
        return self.store

    def store_or_empty(self) -> Store:
        """For commands that only read. A script may ask before its first import, so a missing store is a warning.

        An empty one stands in for it, and is gone afterwards.
        """
        if absence := self._absence():
            from tempfile import TemporaryDirectory

            output.warn(absence)
            self.store = Store(Path(self._scratch.enter_context(TemporaryDirectory()), "lcm.db"))
        return self.store

    @contextmanager
    def store_if_used(self) -> Iterator[Store]:
        """For the app, which may be left before it stores anything. A named store that it started is then removed."""
        is_new, store = bool(self._absence()), self.store
        yield store
        if is_new and not catalog.sessions(store):
            import shutil

            store.close()
            if not os.path.exists(f"{store.path}-wal"):  # Else another process has it open.
                store.path.unlink()
                shutil.rmtree(store.lock_folder, ignore_errors=True)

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
        if name not in self._imported:
            self._imported[name] = self.import_file(Path(name)).session
        return self.ledger(self._imported[name])

    def meant(self, name: str) -> str:
        """The name itself, or for `last` the log or the id of the newest session in the current project."""
        if name != LAST:
            return name
        from lcm_tui.transcripts.discovery import discover, with_subagents_inside

        here = Path.cwd()
        project = next((folder for folder in [here, *here.parents] if (folder / ".git").exists()), here)

        def is_here(folder: str) -> bool:
            return bool(folder) and Path(os.path.realpath(folder)).is_relative_to(project)

        logs = (each for each in with_subagents_inside(discover()) if is_here(each.folder))
        found = [(log.last_active, log.location) for log in islice(logs, _LOGS_COMPARED)]
        found += [(info.last_active, info.id) for info in self._main_sessions() if is_here(info.folder)]
        if not found:
            raise NotFound(f"No session has run in {project}, so `last` names none; `lcm-tui` lists all sessions.")
        return max(found, key=lambda pair: pair[0])[1]

    def session_names(self) -> dict[str, str]:
        """For a shell to complete, each with what it is."""
        try:
            titles = {info.id: displayable(one_line(info.title, 60)) for info in self._main_sessions()}
        except LcmError:
            titles = {}
        return {LAST: "the newest session in this project", **titles}

    def _main_sessions(self) -> list[SessionInfo]:
        stored = catalog.sessions(self.store) if self.store_path.expanduser().exists() else []
        return [info for info in stored if info.relation in ("", "fork")]

    def import_file(self, path: Path) -> "ImportReport":
        from lcm_tui.clients.sources.opening import stamp_of
        from lcm_tui.transcripts.importer import import_file

        stamp_of(path.expanduser().absolute())  # A file that is not there must not start a store.
        store = self.store_or_empty() if self.only_reads else self.store
        with output.progress(f"Reading {path.name}") as progress:
            report = import_file(store, path, progress)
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

    def report(self, value: object, for_people: Callable[[], Iterable[output.Line]], next: str = "") -> None:
        """`next` is what the person may want to do now."""
        if self.json:
            output.print_json(value)
        else:
            output.print_lines(chain(for_people(), [[], [(f"Next: {next}", "dim")]] if next else []))

    def answer(self, value: object, document: Callable[[], "Document"], next: str = "") -> None:
        from lcm_tui.cli import terminal

        self.report(value, lambda: terminal.lines(document()), next)

    @property
    def has_screen(self) -> bool:
        return not self.json and sys.stdout.isatty() and sys.stdin.isatty()

    def need_screen(self, instead: str) -> None:
        if not self.has_screen:
            cause = "--json opens no screen" if self.json else "This needs a terminal"
            raise BadInput(f"{cause}; {instead}.")
