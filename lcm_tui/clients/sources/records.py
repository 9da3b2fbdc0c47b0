"""A JSON record from any source, and the limits on it."""

import codecs

from lcm_tui.core.errors import BadInput
from lcm_tui.core.messages import MAX_NESTING
from lcm_tui.dialects.fields import DECODER, Json, is_too_deep

MAX_FILE = 2 << 30
MAX_RECORD = 64 << 20
Record = Json

BLANK = codecs.BOM_UTF8 + b" \t\r\n"


class Unreadable(BadInput):
    """The file is no transcript. The message gives the cause alone."""


class OverLimit(BadInput):
    """The file is past a stated limit. The message gives the cause alone."""


def parsed(line: bytes, where: str) -> object:
    try:
        value = DECODER.decode(line.removeprefix(codecs.BOM_UTF8).decode())
    except ValueError:
        return None
    except RecursionError:
        raise too_deep(where) from None
    if line.count(b"{") + line.count(b"[") >= MAX_NESTING and is_too_deep(value):
        raise too_deep(where)
    return value


def too_deep(where: str) -> OverLimit:
    return OverLimit(f"{where} is nested deeper than the limit of {MAX_NESTING} levels")
