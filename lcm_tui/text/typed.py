"""What a person wrote, as sentences, with what they pasted set apart. It goes by shape, so any language will do."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Literal, NamedTuple

from lcm_tui.core.strings import counted, regex, translation
from lcm_tui.core.tokens import text_tokens
from lcm_tui.text.rules import RULE, is_rule, standing

Kind = Literal["typed", "pasted", "cut", "pinned", "added"]
"""`pasted` is a short paste, whole. `cut` is our mark in place of a long one. The last two are the person's edits."""


class Sentence(NamedTuple):
    """They sort in the order in which they were written."""

    position: int
    """Its message's."""
    place: int
    """Its number in the message, from 0."""
    text: str
    lead: str
    """The white space and list mark between it and the sentence before."""
    kind: Kind
    worth: float
    """Where there is no room for all, the lowest go first."""
    tokens: int
    is_last: bool
    question: str = ""
    """What the agent had asked, if its message opens with an answer such as "yes"."""
    was_answered: bool = False
    """Whether the agent finished its reply to the message before the person wrote again."""

    @property
    def is_rule(self) -> bool:
        return self.worth >= RULE


_LONGEST_PASTE_KEPT, _LONGEST_FIGURE_KEPT = 500, 1500
"""A block in fences, a table or a tree of folders was put there to be followed, more often than a log was."""
_SHORTEST_PROSE, _SHORTEST_PARAGRAPH, _LONGEST_SENTENCE = 40, 120, 600
_OPENING, _CLOSE = 1200, 600
"""Characters. What lies between them in a longer message is taken for a pasted plan or document."""
_LONGEST_READ = 100_000
"""Of a message's text, at each end."""
_MOST_SENTENCES = 1500
_WORTH_OF_PASTE, _WORTH_OF_MIDDLE, _WORTH_OF_CRUMB = -6.0, -4.0, -2.5
_LABELLED_LINES, _NUMBERED_LINES, _LINES_BRIDGED = 3, 12, 4

_SENTENCE_END = regex(
    r"""[.!?。！？।؟](?:(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!vs\.)(?<!\.\.)["')*]{0,2}(?=\s)"""
    r"|(?<![.!?])[。！？।؟]*[」』）]?)"
)
_LIST_MARK = regex(r"\s*(?:(?:[-*•]|\d{1,2}[.)]) +)?")
_MACHINE = regex(
    r"""\s*(?:[$❯➜│├└┌╭╰⎿⏺✻✓✗✕×{}\]]|>>>|@@|\+\+\+|[+-](?:\t|\ {3})|</?[a-zA-Z][\w:-]*[\s>/]|"[^"]{1,80}":|//|/\*
    |\[?\d{4}[-/]\d\d[-/]\d\d[T\ ]\d|\[?\d\d:\d\d:\d\d|\[?(?:DEBUG|INFO|WARN|WARNING|ERROR|FATAL|FAIL|FAILED|PASS)\b
    |at\ \S+(?:\ \S+)?\ \(|at\ \S+:\d|File\ ".*",\ line|Traceback\ \(|diff\ --git|npm\ (?:ERR|WARN|error)
    |[\w.]*(?:Error|Exception)(?:\ \[\w+\])?:|(?:error|warning|fatal|panic|remote)(?:\[\w+\])?:|\S+:\d+:
    |(?:def|class|func|fn|function)\ \w+[(:<]|(?:const|let|var)\ \w+\ =|import\ [\w.]+$|from\ [\w.]+\ import\b
    |\w+=\S+\ \w+=|[=_*~^-]{5}|exit\ (?:status|code)\ \d|[\w.]+\ =\ \S*[(\["])""",
    re.VERBOSE,
)
_NESTED_ITEM = regex(r"\s+(?:[-*•]|\d{1,2}[.)])(?: \S+){5}")
_LABEL = regex(r"[a-z][\w-]{1,20}:(?= |$)")
_CODE_ENDS = ("{", "}", ");", "):", " \\", "],", "},")
_NOT_OF_WORDS = translation('0123456789{}[]()<>=|\\/_:;"$%&*+#@^~\t', "")
_DIGITS = translation("0123456789", "")


def sentences_of(text: str, position: int = 0, was_answered: bool = False) -> list[Sentence]:
    """Each one's `text` is in the message word for word, unless its kind is `cut`."""
    parts = list(_parts(text))
    typed = sum([len(part) for _, part, kind in parts if kind == "typed"])
    found, done = [], 0
    for place, (lead, part, kind) in enumerate(parts):
        worth = _WORTH_OF_PASTE if kind == "pasted" else _WORTH_OF_CRUMB
        if kind == "typed":
            worth = _worth(part, in_middle=_OPENING < done < typed - _CLOSE - len(part))
            done += len(part)
        is_last = place == len(parts) - 1
        found.append(Sentence(position, place, part, lead, kind, worth, text_tokens(part), is_last, "", was_answered))
    if len(found) > _MOST_SENTENCES:
        return sorted(sorted(found, key=lambda sentence: -sentence.worth)[:_MOST_SENTENCES])
    return found


def rules_in(text: str) -> list[str]:
    """The typed sentences that tell the agent how to work, each once."""
    return list(dict.fromkeys(sentence.text for sentence in sentences_of(text) if sentence.is_rule))


def _worth(sentence: str, in_middle: bool) -> float:
    worth = standing(sentence)
    if in_middle:
        return RULE if worth >= RULE else _WORTH_OF_MIDDLE + worth / 2
    if worth < RULE and (sentence.endswith(":") or sentence.startswith(("**", "#"))):
        return worth - 1  # A heading says little without what follows it.
    return _WORTH_OF_CRUMB if worth <= 0 and len(sentence) < 12 and sentence.isascii() else worth


def _parts(text: str) -> Iterator[tuple[str, str, Kind]]:
    """Each sentence or paste, after what leads up to it."""
    if len(text) > 2 * _LONGEST_READ:
        yield from list(_parts(text[:_LONGEST_READ]))[:-1]
        yield "\n", f"[pasted: over {len(text) - 2 * _LONGEST_READ:,} characters]", "cut"
        yield from list(_parts(text[-_LONGEST_READ:]))[1:]
        return
    end = 0
    for start, stop, is_paste in _joined(text, _spans(text)):
        lead, part, end = text[end:start], text[start:stop], stop
        lead = lead if len(lead) < 40 else "\n"
        longest = _LONGEST_FIGURE_KEPT if part.startswith(("```", "├", "|")) else _LONGEST_PASTE_KEPT
        if not is_paste or len(part) <= longest:
            yield lead, part, "pasted" if is_paste else "typed"
        else:
            lines = part.count("\n") + 1
            yield lead, f"[pasted: {counted(lines, 'line') if lines > 1 else counted(len(part), 'character')}]", "cut"


def _joined(text: str, spans: Iterator[tuple[int, int, bool]]) -> Iterator[tuple[int, int, bool]]:
    """Pastes that follow each other are one, and so is a sentence that was wrapped over lines."""
    held: tuple[int, int, bool] | None = None
    for start, stop, is_paste in spans:
        if held and held[2] == is_paste and (is_paste or _is_wrapped(text, held[0], held[1], start, stop)):
            held = held[0], stop, is_paste
            continue
        if held:
            yield held
        held = start, stop, is_paste
    if held:
        yield held


def _is_wrapped(text: str, first: int, end: int, start: int, stop: int) -> bool:
    if text[end:start] not in ("\n", "\r\n") or stop - first > _LONGEST_SENTENCE:
        return False
    width = end - text.rfind("\n", max(0, end - 200), end)
    return 60 < width < 125 and text[start].islower() and (text[end - 1].isalpha() or text[end - 1] == ",")


def _spans(text: str) -> Iterator[tuple[int, int, bool]]:
    lines, start = text.split("\n"), 0
    for line, is_paste in zip(lines, _pasted(lines), strict=True):
        if stop := len(line.rstrip()):
            if is_paste and stop <= _LONGEST_SENTENCE:
                yield start + len(line) - len(line.lstrip()), start + stop, True
            else:
                yield from ((start + a, start + b, pasted) for a, b, pasted in _of_line(line[:stop], is_paste))
        start += len(line) + 1


def _of_line(line: str, is_paste: bool) -> Iterator[tuple[int, int, bool]]:
    """A long line can hold a paste between a typed opening and close."""
    start = mark.end() if (mark := _LIST_MARK.match(line)) else 0
    for stop in [*(end.end() for end in _SENTENCE_END.finditer(line, start)), len(line)]:
        start = stop - len(line[start:stop].lstrip())
        if stop - start > _LONGEST_SENTENCE:
            yield from _of_long_sentence(line, start, stop, is_paste)
        elif start < stop:
            yield start, stop, is_paste and (stop < len(line) or not _is_prose(line[start:stop]))
        start = stop


def _of_long_sentence(line: str, start: int, stop: int, is_paste: bool) -> Iterator[tuple[int, int, bool]]:
    colon = line.find(": ", start, start + _LONGEST_SENTENCE) + 1
    if colon and not is_paste and _is_prose(line[start:colon]):
        yield start, colon, False
        start = colon + 1
    while start < stop:
        end = min(stop, start + _LONGEST_SENTENCE // 2)
        end = end if end == stop else max(line.rfind(" ", start + 1, end), 0) or end
        yield start, end, is_paste or not _is_worded(line[start:end])
        start = end + line.startswith(" ", end)


def _is_prose(text: str) -> bool:
    is_spaced = 15 * text.count(" ") > len(text) - 15 or not text.isascii()
    return is_spaced and len(text.translate(_NOT_OF_WORDS)) > 0.9 * len(text)


def _is_worded(text: str) -> bool:
    """Prose, even if it is full of numbers and names."""
    words = text.split()
    return _is_prose(text) or (len(words) > 5 and sum(map(str.isalpha, words)) >= 0.6 * len(words))


def _pasted(lines: list[str]) -> list[bool]:
    """Whether each line is code, a log or a terminal's output. In doubt, it is not."""
    if not any(looks := _looks_pasted(lines)):
        return looks
    marks: list[bool] = []
    for is_paste, group in groupby(zip(looks, lines, strict=True), itemgetter(0)):
        run = [line for _, line in group]
        marks += [is_paste and not _is_long_prose(run)] * len(run)
    return marks


def _is_long_prose(lines: list[str]) -> bool:
    """People also write in tags, under labels and in numbered steps. Unlike a log, they do not repeat themselves."""
    if (size := sum(map(len, lines))) + len(lines) <= _LONGEST_PASTE_KEPT:
        return False
    prose = {line.translate(_DIGITS) for line in lines if len(line) > _SHORTEST_PROSE and _is_prose(line)}
    return sum(map(len, prose)) > 0.75 * size


def _looks_pasted(lines: list[str]) -> list[bool]:
    marks = list(map(_is_machine, lines))
    if len(lines) < 3:
        return marks
    labels = [match[0] if (match := _LABEL.match(line)) else "" for line in lines]
    counts = Counter(filter(None, labels))
    for index, label in enumerate(labels):
        marks[index] = marks[index] or (counts[label] >= _LABELLED_LINES and not _reads_as_rule(lines[index]))
    for opening, group in groupby(range(len(lines)), lambda index: _numbered_opening(lines[index])):
        if opening and len(alike := list(group)) >= _NUMBERED_LINES:
            marks[alike[0] : alike[-1] + 1] = [True] * len(alike)
    # A paste has lines that read like prose. They are told by having it close on both sides, with no blank line.
    for before, after in pairwise([index for index, is_machine in enumerate(marks) if is_machine]):
        between = lines[before + 1 : after]
        if len(between) <= _LINES_BRIDGED and all(map(_may_be_pasted, between)):
            marks[before:after] = [True] * (after - before)
    fences = [index for index, line in enumerate(lines) if line.lstrip().startswith("```") and line.count("```") == 1]
    for first, last in zip(fences[::2], fences[1::2], strict=False):
        marks[first : last + 1] = [True] * (last + 1 - first)
    return marks


def _is_machine(line: str) -> bool:
    if _MACHINE.match(line):
        return not (line.lstrip().startswith("<") and _reads_as_rule(line))
    if not (line.startswith(("    ", "\t", "|")) or line.rstrip().endswith(_CODE_ENDS)):
        return False
    return not (_is_prose(line.strip()) or _NESTED_ITEM.match(line))


def _may_be_pasted(line: str) -> bool:
    is_paragraph = len(line) > _SHORTEST_PARAGRAPH and not line[0].isspace() and _is_prose(line)
    return bool(line.strip()) and not is_paragraph and not _reads_as_rule(line)


def _reads_as_rule(line: str) -> bool:
    return len(line) < _LONGEST_SENTENCE and _is_prose(line) and is_rule(line.strip())


def _numbered_opening(line: str) -> str:
    """What the lines of a log begin with, but for their numbers."""
    words = line.split(None, 2)
    is_numbered = len(words) > 1 and words[0][-1] not in "-*•.)" and line.translate(_DIGITS) != line
    return " ".join(words[:2]).translate(_DIGITS) if is_numbered else ""
