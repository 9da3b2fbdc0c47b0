"""Token estimates from text alone. They are in *base* units, which a session's Meter scales to its provider's."""

import base64
import json
import math
import struct
from contextlib import suppress
from string import ascii_lowercase, ascii_uppercase, digits

from lcm_tui.core.messages import THINKING, Block, Message, content_text, is_text_document, result_blocks
from lcm_tui.core.strings import to_bytes

MESSAGE_FRAME = 6
TOOL_CALL_FRAME = 45
TOOL_RESULT_FRAME = 15
IMAGE = 1600
"""What an image is taken to cost when its size is not known."""
_LARGEST_IMAGE = 4784
_LONGEST_EDGE = 2576
"""The newest models scale an image down to these tokens and pixels."""
_PIXELS_PER_TOKEN = 750
_IMAGE_HEAD = 200_000
_JPEG_FRAMES = (0xC0, 0xC1, 0xC2)
_TOOL_DEFINITION = 600
_TOKENS_PER_SIGNATURE_CHARACTER = 0.2
_TOKENS_PER_ENCODED_DOCUMENT_CHARACTER = 0.03


def _table(values: dict[str, int], other: int = 0) -> bytes:
    """For bytes.translate: a value for each ASCII character, and 0 for the bytes of all others."""
    chosen = {ord(member): value for members, value in values.items() for member in members}
    return bytes(chosen.get(byte, other) for byte in range(128)).ljust(256, b"\0")


# Counting the set bits of one large integer is three times as fast as counting each class of character.
_TOKENS_PER_BIT = 0.11
_BITS = _table({ascii_lowercase: 0b11, ascii_uppercase: 0b11111, digits: 0b1111111, " ": 0b1, "\n": 0}, other=0b111)
_NEWLINE = 1.5
# A token begins where a small letter follows a sign or a digit, or a capital follows a small letter. That is what
# makes hashes and base64 dear. Bits 0 and 1 mark the first of such a pair, and bits 2 and 3 the second.
_PAIRS = _table({ascii_lowercase: 0b0110, ascii_uppercase: 0b1000, " \n": 0}, other=0b0001)
_PAIR = 0.8
_UTF8_LENGTHS = bytes(192) + b"2" * 32 + b"3" * 16 + b"4" * 16
_WIDE_WEIGHTS = {b"2": 0.8, b"3": 1.4, b"4": 3.0}
"""Accented and Cyrillic letters, CJK, emoji."""


def text_tokens(text: str) -> int:
    data = to_bytes(text)
    pairs = int.from_bytes(data.translate(_PAIRS), "little")
    tokens = int.from_bytes(data.translate(_BITS)).bit_count() * _TOKENS_PER_BIT
    tokens += (pairs << 10 & pairs).bit_count() * _PAIR + data.count(b"\n") * _NEWLINE
    if len(data) > len(text):
        lengths = data.translate(_UTF8_LENGTHS)
        tokens += sum([lengths.count(length) * weight for length, weight in _WIDE_WEIGHTS.items()])
    return math.ceil(tokens)


def block_tokens(block: Block) -> int:
    kind = block["type"]
    if kind == "text":
        return text_tokens(block["text"])
    if is_text_document(block):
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
    """By its area, if it is a PNG or a JPEG; never by the length of its data."""
    data = source.get("data") if isinstance(source, dict) else None
    with suppress(ValueError, struct.error):
        if isinstance(data, str) and (size := _image_size(data)):
            shrunk = _LONGEST_EDGE / max(*size, _LONGEST_EDGE)
            return min(_LARGEST_IMAGE, MESSAGE_FRAME + int(size[0] * size[1] * shrunk**2) // _PIXELS_PER_TOKEN)
    return IMAGE


def _image_size(data: str) -> tuple[int, ...]:
    if data.startswith("iVBORw0KGgo"):
        return struct.unpack(">16xII", base64.b64decode(data[:32]))
    if not data.startswith("/9j/"):
        return ()
    head, at = base64.b64decode(data[:_IMAGE_HEAD]), 2
    while head[at : at + 1] == b"\xff":
        marker, length, height, width = struct.unpack_from(">xBHxHH", head, at)
        if marker in _JPEG_FRAMES:
            return width, height
        at += 2 + length
    return ()


def content_tokens(content: list[Block]) -> int:
    return MESSAGE_FRAME + sum(map(block_tokens, content))


def message_tokens(message: Message) -> int:
    """Kept with the message, since both reading a file and storing it need that."""
    kept: dict[str, int] = message.__dict__
    if "tokens" not in kept:
        kept["tokens"] = content_tokens(message.content)
    return kept["tokens"]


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
