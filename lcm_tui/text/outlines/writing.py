"""Outlines of prose, logs and source code. They select from the text and never rewrite it."""

import math
import re
from collections import Counter, deque
from typing import TextIO

from lcm_tui.core.strings import counted, one_line
from lcm_tui.text.outlines.lines import EvenSample, WrongKind, bounded_lines, leading, spread, tokens_of

# Outlines of prose and of logs. Both select from the text and never rewrite it.

_HEADING = re.compile(r"#{1,3} \S|(?i:chapter|part|section|appendix) [\dIVXLC]+\b.{0,80}$")
_SENTENCE = re.compile(r".{20,}?(?:[.!?](?=\s|$)|[。！？])")
_SENTENCE_END = re.compile(r"[^\W\d_]{2}[.!?](?:\s|$)|[。！？]")
_WORD = re.compile(r"[^\W\d_]{5,}")
_TROUBLE = re.compile(r"error|Error|ERROR|Exception|FAIL|failed|FATAL|fatal|panic|Traceback")
_WIDTH = 220
_ENDS = 60
_MOST_TROUBLES = 200


def looks_like_prose(head: str) -> bool:
    words = head.split()
    plain = sum(word.strip(".,;:!?\"'()“”’").isalpha() for word in words)
    return plain > 0.85 * len(words) and len(_SENTENCE_END.findall(head)) > len(head) / 400


def outline_prose(stream: TextIO, budget: int) -> str:
    """The headings, and from each stretch the opening sentence that is most typical of the whole."""
    headings: EvenSample[tuple[int, str]] = EvenSample(400)
    openings: EvenSample[list[str]] = EvenSample(600)
    paragraph: list[str] = []
    number = words = 0
    is_fenced = False
    for number, line in enumerate(bounded_lines(stream), 1):
        text = line.strip()
        words += text.count(" ") + bool(text)
        is_fenced ^= text.startswith("```")
        if is_fenced or not text or text.startswith(("```", "|", "<")):
            paragraph = []
        elif _HEADING.match(text):
            headings.add((number, one_line(text, 80)))
            paragraph = []
        elif not paragraph or len(paragraph) > 12:
            paragraph = [str(number), text[:_WIDTH]]
            openings.add(paragraph)
        else:
            paragraph.append(text[:_WIDTH])
    if not openings.count:
        raise WrongKind
    titles = spread([f"{at}: {text}" for at, text in headings.items], budget // 3)
    sentences = [f"{at}: {_first_sentence(' '.join(lines))}" for at, *lines in openings.items]
    chosen = titles + _typical(sentences, budget - 40 - tokens_of(titles))
    heading = f"Prose: {counted(number, 'line')}, {counted(words, 'word')}. Extracts, by line:"
    return "\n".join([heading, *sorted(chosen, key=lambda line: int(line.partition(":")[0]))])


def _first_sentence(paragraph: str) -> str:
    match = _SENTENCE.match(paragraph[:_WIDTH])
    return one_line(match[0] if match else paragraph, _WIDTH)


def _typical(sentences: list[str], budget: int) -> list[str]:
    words = {sentence: set(_WORD.findall(sentence.lower())) for sentence in sentences}
    frequency = Counter(word for found in words.values() for word in found)

    def score(sentence: str) -> float:
        return math.fsum(math.log(frequency[word]) for word in words[sentence]) / math.sqrt(len(sentence))

    count = max(1, min(len(sentences), len(sentences) * budget // tokens_of(sentences)))
    while True:
        stretches = [sentences[i * len(sentences) // count : (i + 1) * len(sentences) // count] for i in range(count)]
        chosen = [sentences[0], *(max(stretch, key=score) for stretch in stretches[1:])]
        if count == 1 or tokens_of(chosen) <= budget:
            return chosen
        count -= 1


def outline_log(stream: TextIO, budget: int) -> str:
    """The first and last lines, and between them each kind of line that reports trouble."""
    head: list[tuple[int, str]] = []
    tail: deque[tuple[int, str]] = deque(maxlen=_ENDS)
    troubles: dict[str, tuple[int, str]] = {}
    number = 0
    for number, line in enumerate(bounded_lines(stream), 1):
        if line.isspace():
            continue
        kept = (number, line if len(line) <= _WIDTH else f"{line[: _WIDTH // 2]} … {line[-_WIDTH // 2 :]}")
        (head if len(head) < _ENDS else tail).append(kept)
        if len(troubles) < _MOST_TROUBLES and _TROUBLE.search(kept[1]):
            troubles.setdefault(re.sub(r"\d+", "", kept[1]), kept)
    room, chosen = budget - 30, set[str]()
    for lines, share in [(list(troubles.values()), 3), (head, 2), ([*head, *tail][::-1], 1)]:
        shown = (f"{at}: {text.rstrip()}" for at, text in lines)
        taken = leading([line for line in shown if line not in chosen], room // share)
        chosen.update(taken)
        room -= tokens_of(taken)
    if not chosen and head:
        chosen.add(f"{head[0][0]}: {head[0][1]}")
    ordered = sorted(chosen, key=lambda line: int(line.partition(":")[0]))
    return "\n".join([f"Text: {counted(number, 'line')}. Its ends and any errors, by line:", *ordered])


# Outlines of source code: its definitions, found by their wording so that broken code has one too.

SUFFIXES = (
    ".py", ".pyi", ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".go", ".rs", ".java", ".kt", ".scala", ".swift",
    ".c", ".h", ".cc", ".cpp", ".hpp", ".cs", ".rb", ".php", ".lua", ".pl", ".sh", ".ex", ".zig", ".dart", ".sql",
)  # fmt: skip
_MODIFIERS = (
    r"(?:export|default|pub(?:\(\w+\))?|public|private|protected|internal|static|abstract|final|async|unsafe|local"
    r"|override|open|data|sealed|const|typedef)"
)
_KEYWORDS = r"(?:defp?|defmodule|class|function\*?|func|fun|fn|sub|struct|enum|trait|impl|interface|module|namespace)"
_NOT_A_NAME = r"(?!(?:if|else|for|while|switch|catch|return|do|new|throw|await|with|elif|assert|yield|raise|case)\b)"
_DEFINITION = re.compile(
    rf"""(?:{_MODIFIERS}\ )*{_KEYWORDS}(?:<[^>]*>)?\ (?:\(|[\w$.:]+\ ?(?:[(<\[:{{]|$|(?:extends|implements|for)\ ))
    | (?:export\ |pub\ )?type\ \w+\ (?:=|struct|interface)
    | (?:export\ )?(?:const|let|var)\ [\w$]+\ =\ (?:async\ )?(?:function\b|\([^()]*\)[^=]*=>)
    | (?:public|private|protected)\ [\w<>\[\],.?\ ]+\(
    | {_NOT_A_NAME}(?:[\w:<>,*&\[\]]+\ )*[*&]*[\w:~$]+\([^;()]*\)[^;(){{}}=]*\{{$
    | CREATE\ (?:TABLE|VIEW|FUNCTION|PROCEDURE)\b""",
    re.VERBOSE,
)
_C_FUNCTION = re.compile(rf"{_NOT_A_NAME}(?:[\w:<>,*&]+ )+[*&]*[\w:~]+\([^;]*[,)]$")
_LONGEST = 160
_MOST = 4000


def _is_definition(line: str) -> bool:
    text = line.strip()
    return len(text) <= 2 * _LONGEST and bool(_DEFINITION.match(text) or _C_FUNCTION.match(line.rstrip()))


def looks_like_code(head: str) -> bool:
    lines = head.split("\n")
    return sum(map(_is_definition, lines)) >= max(3, len(lines) / 60)


def outline_code(stream: TextIO, budget: int) -> str:
    found: EvenSample[list[str]] = EvenSample(_MOST)
    signature: list[str] = []
    number = open_brackets = 0
    for number, line in enumerate(bounded_lines(stream), 1):
        if open_brackets > 0 and len(signature) < 12:
            signature.append(line.strip()[:_LONGEST])
        elif _is_definition(line):
            signature, open_brackets = [f"{number}: {'  ' * line[0].isspace()}", line.strip()], 0
            found.add(signature)
        else:
            continue
        open_brackets += line.count("(") - line.count(")")
    if not found.count:
        raise WrongKind
    shown = _fitting([(signature[0], _joined(signature[1:])) for signature in found.items], budget - 40)
    part = f", of which {len(shown):,} follow" if len(shown) < found.count else ""
    return "\n".join([f"Code: {counted(number, 'line')}, {counted(found.count, 'definition')}{part}.", *shown])


def _joined(lines: list[str]) -> str:
    return one_line(" ".join(lines).replace("( ", "(").replace(", )", ")").rstrip("{: "), _LONGEST)


def _fitting(definitions: list[tuple[str, str]], budget: int) -> list[str]:
    """All of them; else those at the top level and a spread of the rest; else a spread of the top level."""
    lines = [place + text for place, text in definitions]
    outer = [place + text for place, text in definitions if not place.endswith("  ")]
    if tokens_of(outer) > budget:
        return spread(outer, budget)
    inner = [place + text for place, text in definitions if place.endswith("  ")]
    chosen = {*outer, *spread(inner, budget - tokens_of(outer))}
    return [line for line in lines if line in chosen]
