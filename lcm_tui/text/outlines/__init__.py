"""Short descriptions of text that is too large for a prompt. Each reads a stream once, in bounded memory."""

import io
from pathlib import PurePath
from typing import NamedTuple, TextIO

from lcm_tui.core.tokens import clip
from lcm_tui.text.outlines import data, writing
from lcm_tui.text.outlines.lines import WrongKind

_HEAD = 64 * 1024
_PROSE_SUFFIXES = (".md", ".markdown", ".rst", ".adoc", ".tex")


class Outline(NamedTuple):
    kind: str
    """`json`, `jsonl`, `csv`, `code`, `prose`, `text`; for files also `sqlite` and `binary`."""
    text: str


def outline(stream: TextIO, name: str, budget: int) -> Outline:
    """About `budget` tokens on a seekable stream. Its content decides the kind; the name only settles doubts."""
    head, suffix = stream.read(_HEAD), PurePath(name).suffix.lower()
    is_code, is_prose = suffix in writing.SUFFIXES, suffix in _PROSE_SUFFIXES
    has_records, is_one_line = data.looks_like_json_lines(head), "\n" not in head.strip()
    guesses = [
        ("jsonl", data.outline_json_lines, has_records and not is_one_line),
        ("json", data.outline_json, head.lstrip().startswith(("[", "{"))),
        ("jsonl", data.outline_json_lines, has_records and is_one_line),
        ("csv", data.outline_table, suffix in data.SUFFIXES or (not is_prose and data.looks_like_table(head))),
        ("prose", writing.outline_prose, is_prose or writing.looks_like_prose(head)),
    ]
    for kind, describe, likely in [("code", writing.outline_code, True)] if is_code else guesses:
        if likely:
            stream.seek(0)
            try:
                return Outline(kind, clip(describe(stream, budget), budget))
            except WrongKind:
                continue
    stream.seek(0)
    if not is_code and not suffix and writing.looks_like_code(head):
        return Outline("code", clip(writing.outline_code(stream, budget), budget))
    return Outline("text", clip(writing.outline_log(stream, budget), budget))


def outline_text(text: str, budget: int) -> Outline:
    return outline(io.StringIO(text.removeprefix("\ufeff"), newline=None), "", budget)
