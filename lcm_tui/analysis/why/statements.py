"""The sentences that the model was told, and the words that say what each is about."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from lcm_tui.text.passages import key_words, split_sentences
from lcm_tui.text.ranking import stem_of
from lcm_tui.text.typed import Sentence, sentences_of

Source = Literal["message", "memory_file", "skill", "hook", "system", "earlier_session"]

LONGEST_QUOTE = 400
_MOST_WORDS = 40
_LINE_MARK = re.compile(r"^\s*(?:\d+[→\t]\s*)?(?:[-*•>](?= )|#+|\d+[.)])? *|\*\*")
_HEADING = re.compile(r"\s*(?:\d+[→\t]\s*)?#+ ")
_PULL_REQUEST = re.compile(r"[Pp](?<!\w.)(?:ull [Rr]equests?|[Rr]s)\b")
_HUMP = re.compile(r"[A-Z](?<=[a-z].)(?<!Git.)(?<!Java.)(?<!Type.)")
_ADDRESS = re.compile(r"https?://\S+")
_TALK = """actually again already always another anything back because before being better bit check could didn doesn
don done double else even ever every fine first give going good guess here hmm isn issue keep know let ll look looking
lot maybe mean meant might much must need never new nice okay only other pls problem question re really right said same
say see seem seems shouldn since something still sure take tell thing things think though thought told too tried try
using ve very wait want wanted wasn way well while without won wonder wondering work working wrong yeah yet"""
_IS_TALK = frozenset(_TALK.split()).__contains__
_FORBIDS = re.compile(
    r"\b(?:no|not|never|avoid|without|stop|frozen|forbidden|off.limits)\b|n['’]t\b|\bdont\b", re.IGNORECASE
)


class Statement(NamedTuple):
    source: Source
    message: int
    """0 for the system prompt, and for a file that was read from the disk."""
    text: str
    is_rule: bool
    name: str = ""
    """A memory file's path, or a skill's name."""
    session: str = ""
    """Empty for the session at hand."""
    time: float = 0.0


def words_of(text: str) -> list[str]:
    """Those that say what a text is about. A name in code counts as the words that it is made of."""
    text = _ADDRESS.sub(" ", _PULL_REQUEST.sub("pr", text)).replace("_", " ")
    words = key_words(_HUMP.sub(lambda hump: f" {hump[0]}", text))
    return [word for word in words if not _IS_TALK(word)][:_MOST_WORDS]


@lru_cache(maxsize=8192)
def stems_in(statement: str) -> frozenset[str]:
    """Each complaint is held against the same statements."""
    return frozenset(map(_stem_of, words_of(statement)))


def forbids(text: str) -> bool:
    return _FORBIDS.search(text) is not None


_stem_of = lru_cache(maxsize=8192)(stem_of)


@lru_cache(maxsize=256)
def typed_sentences(text: str) -> list[Sentence]:
    return [each for each in sentences_of(text) if each.kind == "typed"]


def typed_statements(text: str, source: Source) -> list[Statement]:
    return [Statement(source, 0, each.text[:LONGEST_QUOTE], each.is_rule) for each in typed_sentences(text)]


def written_statements(text: str, source: Source, name: str = "") -> list[Statement]:
    """Of a document. Which of them are rules is left to `_matching`, since it is slow to tell and few will match."""
    prose = "\n".join(text.split("```")[::2])
    lines = filter(None, (_LINE_MARK.sub("", line).strip() for line in prose.splitlines() if not _is_heading(line)))
    return [Statement(source, 0, each[:LONGEST_QUOTE], False, name) for line in lines for each in split_sentences(line)]


def _is_heading(line: str) -> bool:
    """One such as "Commit trailers" reads like an order."""
    return _HEADING.match(line) is not None and not forbids(line)
