"""A report's files, each written whole or not at all."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from lcm_tui.analysis.report.facts import facts_of_ledger
from lcm_tui.analysis.report.report import Report, combine
from lcm_tui.analysis.why.answers import with_patterns
from lcm_tui.core.errors import BadInput
from lcm_tui.present.document import aside
from lcm_tui.present.markdown import markdown
from lcm_tui.present.privacy import Privacy
from lcm_tui.present.report import contents
from lcm_tui.present.report.page import page
from lcm_tui.store.ledger import Ledger
from lcm_tui.store.reports import is_another_database

_OF_SESSIONS = (".jsonl", ".json", ".traj", ".zst")


def as_markdown(report: Report, privacy: Privacy) -> str:
    document = privacy.document(contents.document(report))
    return markdown(replace(document, blocks=[*document.blocks, aside(f"Written by lcm-tui. {privacy.notice}")]))


def save_session(ledger: Ledger, path: Path, is_page: bool, has_text: bool, is_masked: bool) -> str:
    """Returns what was left out or masked."""
    check_target(path)
    privacy = Privacy(has_text=has_text, is_masked=is_masked)
    report = with_patterns(ledger.store, combine({ledger.id: facts_of_ledger(ledger)}, {}))
    save_text(path, page(report, privacy, ledger) if is_page else as_markdown(report, privacy))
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
