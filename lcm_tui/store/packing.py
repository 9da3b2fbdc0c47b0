"""A message as two columns, so that its text is stored once and can still be scanned as it is.

`text` is what search sees. `shape` is the content with that text taken out, and where each piece lies in `text`.
"""

import json

from lcm_tui.core.messages import Block, map_text

to_json = json.JSONEncoder(separators=(",", ":")).encode


def pack(content: list[Block]) -> tuple[str, str]:
    pieces: list[str] = []
    lengths: list[int] = []

    def take(label: str, text: str) -> str:
        pieces.append(label + text)
        lengths.append(len(text))
        return ""

    skeleton = map_text(content, take)
    return "\n".join(pieces), to_json([skeleton, lengths])


def unpack(text: str, shape: str) -> list[Block]:
    skeleton, lengths = json.loads(shape)
    remaining = iter(lengths)
    offset = 0

    def put(label: str, _: str) -> str:
        nonlocal offset
        start = offset + len(label)
        end = start + next(remaining)
        offset = end + 1
        return text[start:end]

    return map_text(skeleton, put)
