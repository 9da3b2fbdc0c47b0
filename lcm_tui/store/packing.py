"""How values are packed into columns.

A large one gets Zstandard, and then begins with a byte that neither UTF-8 nor deflate can. A message is two columns,
so that its text is stored once and can still be scanned as it is: `text` is what search sees, and `shape` is the
content with that text taken out, and where each piece lies in `text`, deflated.
"""

import json
import threading
import zlib
from functools import lru_cache

import zstandard

from lcm_tui.core.messages import Block, map_text, text_block
from lcm_tui.core.strings import from_bytes, to_bytes

MARK = b"\xff"
_SMALLEST = 2048
"""Below this, unpacking would cost a search more than the space is worth."""
_LARGEST = 2**31
"""A header that claims more is damaged. Below it, lack of memory must not be mistaken for damage."""


class _Coders(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_coders = _Coders()


def packed(data: bytes) -> bytes:
    """Short values stay as they are, and SQL can scan them so."""
    return data if len(data) < _SMALLEST else MARK + _coders.compress(data)


def unpacked(value: bytes) -> bytes:
    """Raises ValueError if it is damaged."""
    if value[:1] != MARK:
        return value
    try:
        if zstandard.frame_content_size(frame := value[1:]) > _LARGEST:
            raise ValueError("a packed value is damaged")
        return _coders.decompress(frame)
    except zstandard.ZstdError as error:
        raise ValueError("a packed value is damaged") from error


def unpacked_in_sql(column: str) -> str:
    return f"(CASE WHEN {column} < x'ff' THEN {column} ELSE unpacked({column}) END)"


def packed_whole(data: bytes) -> bytes:
    """For megabytes of a log, in which the same file is often read again much later."""
    parameters = zstandard.ZstdCompressionParameters.from_level(3, window_log=23, write_checksum=True)
    return MARK + zstandard.ZstdCompressor(compression_params=parameters).compress(data)


to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
# Most shapes are little more than these, so deflate starts from them. They are part of the store's format.
_USUAL = (
    b'[[{"type":"thinking","thinking":"","signature":"},{"type":"image","source":{"type":"base64","media_type":"image/'
    b'png","data":"","is_error":true}[[{"type":"tool_result","tool_use_id":"call_","content":[{"type":"text","text":""}'
    b'],"is_error":false}],[[[{"type":"tool_result","tool_use_id":"toolu_01","content":""}],[[[{"type":"text","text":""'
    b'},{"type":"tool_use","id":"toolu_01","name":"read_file","input":{"command":"","path":""}}],[[[{"type":"text",'
    b'"text":""}],['
)
_ONE_TEXT = b'[[{"type":"text","text":""}],[%d]]'
"""The shape of about half of all messages."""
_WINDOW_BITS = -10
_LARGE_SHAPE = 4096
"""Such a shape holds an image or sealed thinking, on which deflate is many times slower."""
_PLAIN_SHAPE = 40
"""A message of one text block has a shorter shape than this, which differs from others only in a length."""


def pack(content: list[Block]) -> tuple[bytes, bytes]:
    pieces: list[str] = []
    lengths: list[int] = []

    def take(label: str, text: str) -> str:
        pieces.append(label + text)
        lengths.append(len(text))
        return ""

    skeleton = map_text(content, take)
    shape = to_json([skeleton, lengths])
    text = packed(to_bytes("\n".join(pieces)))
    if len(shape) > _LARGE_SHAPE:
        return text, packed(shape.encode())
    return text, (_deflated_often if len(shape) < _PLAIN_SHAPE else _deflated)(shape)


def _deflated(shape: str) -> bytes:
    deflate = zlib.compressobj(wbits=_WINDOW_BITS, memLevel=3, zdict=_USUAL)
    return deflate.compress(shape.encode()) + deflate.flush()


_deflated_often = lru_cache(maxsize=2048)(_deflated)


def unpack_text(stored: bytes) -> str:
    return from_bytes(unpacked(stored))


def unpack(stored: bytes, shape: bytes) -> list[Block]:
    text = unpack_text(stored)
    shape = unpacked(shape) if shape[:1] == MARK else zlib.decompressobj(_WINDOW_BITS, _USUAL).decompress(shape)
    if shape == _ONE_TEXT % len(text):
        return [text_block(text)]
    skeleton, lengths = json.loads(shape.decode())
    remaining = iter(lengths)
    offset = 0

    def put(label: str, _: str) -> str:
        nonlocal offset
        start = offset + len(label)
        end = start + next(remaining)
        offset = end + 1
        return text[start:end]

    return map_text(skeleton, put)
