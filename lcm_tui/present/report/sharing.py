"""A report's files, each written whole or not at all.

Its Markdown has nothing that a forge would act on: no link, tag, mention or issue number.
"""

import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import count
from pathlib import Path

from lcm_tui.analysis.report.facts import facts_of_ledger, scratch_import
from lcm_tui.analysis.report.gathering import is_stored
from lcm_tui.analysis.report.report import Report, combine
from lcm_tui.analysis.why.answers import with_patterns
from lcm_tui.core.errors import BadInput
from lcm_tui.core.strings import displayable
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.present.document import (
    Advice,
    Block,
    Card,
    Document,
    Figures,
    Listing,
    More,
    Paragraph,
    Quotation,
    Section,
    Table,
    Text,
    aside,
    joined,
    plain,
    spans,
)
from lcm_tui.present.privacy import Privacy
from lcm_tui.present.report import contents
from lcm_tui.present.report.page import page
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger
from lcm_tui.store.reports import is_another_database

_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LITERAL = re.compile(r"(`[^`]+`|(?<!\w)(?:@[\w/-]+|#\d+(?:–\d+)?)|(?:\b\w{1,10}://|www\.)[^\s`”]+)")


def markdown(document: Document) -> str:
    parts = [f"# {_text(document.title)}", _text(document.subtitle), *_blocks(document.blocks, count(1))]
    return "\n\n".join(filter(None, parts)) + "\n"


def _blocks(blocks: Iterable[Block], numbers: Iterator[int]) -> Iterator[str]:
    for block in blocks:
        match block:
            case Section():
                yield f"## {_text(block.title)}"
                yield from _blocks(block.blocks, numbers)
            case Card():
                where = f"at #{block.moment.position}" if block.moment and block.moment.position else ""
                yield f"### {next(numbers)}. {_text(joined([block.title, block.badge, where]))}"
                yield from _blocks(
                    [*block.blocks, *([More("Evidence", block.details)] if block.details else [])], numbers
                )
            case Paragraph():
                yield _text(block.text)
            case Quotation():
                yield f"> {_text([block.label, [': “', block.quoted, '”'] if block.quoted else ''])}"
            case Advice():
                yield f"**What to do:** {_text(block.text)}"
            case Listing():
                text = displayable("".join(span.text for span in spans(block.text, "code")))
                fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
                yield f"{fence}\n{text}\n{fence}"
            case Figures():
                yield f"**{_text(joined(f'{each.value} {each.unit}' for each in block.figures))}**"
            case Table():
                header = _row(heading.removeprefix(">") for heading in block.headings)
                rule = "".join("|--:" if heading.startswith(">") else "|---" for heading in block.headings) + "|"
                yield "\n".join([header, rule, *(_row(row.cells) for row in block.rows)])
            case More():
                yield f"<details><summary>{displayable(block.label).translate(_ENTITIES)}</summary>"
                yield from _blocks(block.blocks, numbers)
                yield "</details>"


def _row(cells: Iterable[Text]) -> str:
    """A bar ends a table's cell even inside code."""
    return f"| {' | '.join(_escaped(plain(cell).replace('|', '¦')) for cell in cells)} |"


def _text(text: Text) -> str:
    return _escaped(plain(text))


def _escaped(text: str) -> str:
    pieces = _LITERAL.split(" ".join(displayable(text).split()))
    return "".join(
        f"`{piece.strip('`')}`" if index % 2 else _MARKUP.sub(r"\\\g<0>", piece).translate(_ENTITIES)
        for index, piece in enumerate(pieces)
    )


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
