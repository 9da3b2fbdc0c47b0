"""Token estimates from text alone. They are in *base* units, which a session's Meter scales to its provider's."""

import base64
import json
import math
import string
import struct
from contextlib import suppress

from lcm_tui.core.messages import THINKING, Block, content_text, is_text_document, result_blocks
from lcm_tui.core.text import to_bytes

MESSAGE_FRAME = 6
TOOL_CALL_FRAME = 45
TOOL_RESULT_FRAME = 15
IMAGE = 1600
"""What an image costs at the size to which providers scale larger ones down."""
_PIXELS_PER_TOKEN = 750
_PNG_START = "iVBORw0KGgo"
_TOOL_DEFINITION = 600
_TOKENS_PER_SIGNATURE_CHARACTER = 0.2
_TOKENS_PER_ENCODED_DOCUMENT_CHARACTER = 0.03


def _byte_classes() -> bytes:
    table = bytearray(b"." * 128 + b"_" * 64 + b"2" * 32 + b"3" * 16 + b"4" * 16)
    for members, sign in [(string.ascii_lowercase, "a"), (string.ascii_uppercase, "A"), (string.digits, "0")]:
        for member in members:
            table[ord(member)] = ord(sign)
    table[ord(" ")], table[ord("\n")] = b" \n"
    return bytes(table)


_CLASSES = _byte_classes()
# Tokens for each character, and for each change of class: hashes and base64 split far more often than words do.
_ASCII_WEIGHTS = {
    b"a": 0.22, b"A": 0.55, b"0": 0.8, b".": 0.35, b" ": 0.08, b"\n": 1.5, b".a": 0.8, b"aA": 0.8, b"0a": 0.7,
}  # fmt: skip
# By length in UTF-8: accented and Cyrillic letters, CJK, emoji.
_WIDE_WEIGHTS = {b"2": 0.8, b"3": 1.4, b"4": 3.0}


def text_tokens(text: str) -> int:
    classes = to_bytes(text).translate(_CLASSES)
    weights = _ASCII_WEIGHTS if text.isascii() else _ASCII_WEIGHTS | _WIDE_WEIGHTS
    return math.ceil(sum([classes.count(pattern) * weight for pattern, weight in weights.items()]))


def block_tokens(block: Block) -> int:
    kind = block["type"]
    if kind == "text" or is_text_document(block):
        return text_tokens(content_text([block]))
    if kind == "tool_use":
        return TOOL_CALL_FRAME + text_tokens(content_text([block]))
    if kind == "tool_result":
        return TOOL_RESULT_FRAME + sum(map(block_tokens, result_blocks(block)))
    if kind in THINKING:
        # Hidden thinking travels encrypted in the signature, and still costs tokens.
        sealed = len(str(block.get("signature") or block.get("data") or "")) * _TOKENS_PER_SIGNATURE_CHARACTER
        return max(text_tokens(str(block.get("thinking", ""))), round(sealed))
    if kind == "image":
        return _image_tokens(block.get("source"))
    if kind == "tool_reference":
        return _TOOL_DEFINITION  # The provider puts the whole definition in its place.
    if kind == "document":
        return IMAGE + round(len(json.dumps(block)) * _TOKENS_PER_ENCODED_DOCUMENT_CHARACTER)
    return text_tokens(json.dumps(block, ensure_ascii=False))


def _image_tokens(source: object) -> int:
    """By its area where that is plain to see, as in a screenshot; never by the length of its data."""
    data = source.get("data") if isinstance(source, dict) else None
    if isinstance(data, str) and data.startswith(_PNG_START):
        with suppress(ValueError, struct.error):
            width, height = struct.unpack(">16xII", base64.b64decode(data[:32]))
            return min(IMAGE, MESSAGE_FRAME + int(width * height) // _PIXELS_PER_TOKEN)
    return IMAGE


def content_tokens(content: list[Block]) -> int:
    return MESSAGE_FRAME + sum(map(block_tokens, content))


def thinking_tokens(content: list[Block]) -> int:
    return sum(block_tokens(block) for block in content if block["type"] in THINKING)


def clip(text: str, budget: int, gap: str = "\n[… {count:,} characters left out …]\n") -> str:
    """The text if it fits `budget` tokens, else its head and tail around `gap`."""
    tokens = text_tokens(text)
    keep, clipped = len(text), text
    while tokens > budget and keep:
        keep = max(0, int(keep * budget / tokens * 0.97))
        tail = keep // 3
        clipped = text[: keep - tail] + gap.format(count=len(text) - keep) + text[len(text) - tail :]
        tokens = text_tokens(clipped)
    return clipped
