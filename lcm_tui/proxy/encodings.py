"""A request's bytes: those of a compressed one, which is passed on as it came, and those of one that we changed."""

import gzip
import io
import json
import zlib
from collections.abc import Mapping

from lcm_tui.core.errors import BadInput
from lcm_tui.dialects.fields import Json

MAX_BODY = 64 * 2**20
TOO_LARGE = f"A request or a reply is over the limit of {MAX_BODY // 2**20} MiB."


def encoded(body: Json) -> bytes:
    """A lone surrogate goes back to the escape that it came as."""
    text = json.dumps(body, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    return text.encode(errors="backslashreplace")


def body_of(data: bytes, headers: Mapping[str, str]) -> Json:
    try:
        body = json.loads(_decoded(data, headers.get("content-encoding", "")))
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise BadInput("The request is not a JSON object.")
    return body


def _decoded(data: bytes, encoding: str) -> bytes:
    if (encoding := encoding.strip().lower()) in ("", "identity"):
        return data
    import zstandard

    if encoding not in ("gzip", "zstd"):
        raise BadInput("The request is compressed with neither gzip nor zstd.")
    try:
        with (gzip.open if encoding == "gzip" else zstandard.open)(io.BytesIO(data), "rb") as file:
            plain: bytes = file.read(MAX_BODY + 1)
    except (OSError, EOFError, zlib.error, zstandard.ZstdError):
        raise BadInput(f"The request is not valid {encoding}.") from None
    if len(plain) > MAX_BODY:
        raise BadInput(TOO_LARGE)
    return plain
