"""A report's files, each written whole or not at all."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from lcm_tui.analysis.report.facts import facts_of_ledger, scratch_import
from lcm_tui.analysis.report.gathering import is_stored
from lcm_tui.analysis.report.report import Report, combine
from lcm_tui.analysis.why.answers import with_patterns
from lcm_tui.core.errors import BadInput
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.present.document import (
    aside,
)
from lcm_tui.present.markdown import markdown
from lcm_tui.present.privacy import Privacy
from lcm_tui.present.report import contents
from lcm_tui.present.report.page import page
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger
from lcm_tui.store.reports import is_another_database

_OF_SESSIONS = (".jsonl", ".json", ".traj", ".zst")


def privacy_for(report: Report, store: Store, has_text: bool, is_masked: bool) -> Privacy:
    """A report keeps only excerpts, which can lack the name that gives a secret away. So sessions are read whole."""
    privacy = Privacy(has_text=has_text, is_masked=is_masked)
    privacy.learn(text for session in report.sessions for text in _texts_at(store, session.source))
    return privacy


def _ledger_at(store: Store, source: str) -> AbstractContextManager[Ledger]:
    """A file is imported, but not into the person's store."""
    return nullcontext(catalog.find(store, source)) if is_stored(source) else scratch_import(Path(source))


def _texts_at(store: Store, source: str) -> Iterator[str]:
    with _ledger_at(store, source) as ledger:
        yield from _texts_in(ledger)


def _texts_in(ledger: Ledger) -> Iterator[str]:
    view = view_at(ledger)
    yield view.layout.settings.system
    yield from (summary.text for summary in view.dag.walk(view.summaries))
    yield from (message.text for _, message in ledger.originals())
    for child in catalog.children(ledger):
        if child.is_part:
            yield from _texts_in(catalog.find(ledger.store, child.id))


def as_page(report: Report, privacy: Privacy, store: Store) -> str:
    if len(report.sessions) != 1:
        return page(report, privacy)
    with _ledger_at(store, report.sessions[0].source) as ledger:
        return page(report, privacy, ledger)


def as_markdown(report: Report, privacy: Privacy) -> str:
    document = privacy.document(contents.document(report))
    return markdown(replace(document, blocks=[*document.blocks, aside(f"Written by lcm-tui. {privacy.notice}")]))


def save_session(ledger: Ledger, path: Path, is_page: bool, has_text: bool, is_masked: bool) -> str:
    """Returns what was left out or masked."""
    check_target(path)
    report = with_patterns(ledger.store, combine({ledger.id: facts_of_ledger(ledger)}, {}))
    privacy = privacy_for(report, ledger.store, has_text, is_masked)
    save_text(path, as_page(report, privacy, ledger.store) if is_page else as_markdown(report, privacy))
    return privacy.notice


def check_target(path: Path) -> None:
    """`report --html session.jsonl` is an easy slip, and must not cost a session or the store."""
    if path.exists() and not path.is_file():
        raise BadInput(f"{path} is not a regular file; give the name of a file to write.")
    if path.is_file() and (path.suffix in _OF_SESSIONS or is_another_database(path)):
        raise BadInput(f"{path} looks like a session or a database, so it is not overwritten; choose another name.")
    if not path.absolute().parent.is_dir():
        raise BadInput(f"There is no folder {path.parent}; create it, or choose another name.")


def save(path: Path, write: Callable[[Path], object]) -> None:
    check_target(path)
    target = path.resolve()
    try:
        with tempfile.TemporaryDirectory(prefix=".lcm-tui-", dir=target.parent) as folder:
            write(draft := Path(folder, "report"))
            os.replace(draft, target)
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}.") from error


def save_text(path: Path, text: str) -> None:
    save(path, lambda draft: draft.write_bytes(text.encode(errors="replace")))
