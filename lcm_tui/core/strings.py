"""Small operations on untrusted text."""

import re
from typing import cast


class _Uncompiled:
    def __init__(self, pattern: str, flags: int) -> None:
        self._arguments = pattern, flags

    def __getattr__(self, name: str) -> object:
        setattr(self, name, value := getattr(re.compile(*self._arguments), name))
        return value


def regex(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Compiled at its first use. A hook loads a hundred patterns and needs few, and an agent waits for it."""
    return cast(re.Pattern[str], _Uncompiled(pattern, flags))


_SURROGATE = regex("[\ud800-\udfff]")
_UNSAFE = regex("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_ESCAPE = regex(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])")


def to_bytes(text: str) -> bytes:
    """UTF-8 that keeps lone surrogates, which JSON can hold."""
    return text.encode("utf-8", "surrogatepass")


def from_bytes(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def translation(characters: str, replacement: str) -> dict[int, int | None]:
    """For `str.translate`, which takes twice as long over a table that lacks the other ASCII characters."""
    return {code: code for code in range(128)} | dict.fromkeys(
        map(ord, characters), ord(replacement) if replacement else None
    )


def sendable(text: str) -> str:
    """Text that strict UTF-8 can encode."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def displayable(text: str) -> str:
    """Text that cannot steer a terminal: every control character but newline and tab becomes a visible sign."""
    return _UNSAFE.sub(_sign, text.replace("\r\n", "\n"))


def without_escapes(text: str) -> str:
    """A program's output without its colours, titles and cursor movements."""
    return _ESCAPE.sub("", text)


def _sign(match: re.Match[str]) -> str:
    code = ord(match[0])
    return chr(0x2400 + code) if code < 0x20 else "\ufffd"


def one_line(text: str, width: int = 200) -> str:
    """The start of a text on one line, of at most `width` characters."""
    head = text.lstrip()[: width * 4]
    line = " ".join(head.split())
    return line if len(line) <= width and len(head) < width * 4 else line[: width - 1] + "…"


def span_label(first: int, last: int) -> str:
    return f"#{first}" if first == last else f"#{first}–{last}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def duration(seconds: float) -> str:
    """In at most two units, such as `45 s`, `6 min` or `3 h 10 min`."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours >= 48:
        return f"{round(hours / 24)} days"
    return " ".join(f"{count} {unit}" for count, unit in [(hours, "h"), (minutes, "min")] if count)


def compact_number(count: float) -> str:
    """1234 as 1.2k."""
    if abs(count) < 1000:
        return str(round(count))
    value, unit = (count / 1000, "k") if abs(count) < 999_500 else (count / 1_000_000, "M")
    return (f"{value:.1f}".removesuffix(".0") if abs(value) < 100 else f"{value:.0f}") + unit
