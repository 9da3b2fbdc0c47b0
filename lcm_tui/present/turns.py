"""A session as the person's turns: what they typed, and what the agent did about it."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import PurePath
from typing import NamedTuple

from lcm_tui.core.events import Entry
from lcm_tui.core.settings import OFFLINE
from lcm_tui.core.strings import counted, one_line
from lcm_tui.core.summaries import Summary
from lcm_tui.core.tokens import text_tokens
from lcm_tui.engine.prompt.dag import Dag
from lcm_tui.present.shapes import pictureless
from lcm_tui.store.ledger import Ledger
from lcm_tui.text.actions import action_of
from lcm_tui.text.typed import sentences_of

_PAGE = 256
_LONGEST_TEXT = 600
_MOST_READ = 120
"""Messages of one turn, to say what was done in it."""


class UserTurn(NamedTuple):
    """The messages from one that the person typed up to their next."""

    first: int
    last: int
    text: str
    """Empty where a span begins in the middle of a turn."""


class Turns:
    """It reads a page at a time and remembers the last few, so that walking a long session stays cheap."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = pictureless(ledger)
        self._typed = lru_cache(maxsize=256)(self._read_typed)
        self._entries = lru_cache(maxsize=32)(ledger.entries)
        self.work = lru_cache(maxsize=512)(self._work)
        self.said = lru_cache(maxsize=512)(self._said)

    def between(self, first: int, last: int) -> list[UserTurn]:
        typed = [pair for page in _pages(first, last) for pair in self._typed(*page)]
        starts = typed if typed and typed[0][0] == first else [(first, ""), *typed]
        ends = [position - 1 for position, _ in starts[1:]] + [last]
        return [UserTurn(position, end, text) for (position, text), end in zip(starts, ends, strict=True)]

    def opening(self, position: int) -> str:
        """The start of a message's text, whoever wrote it."""
        message = self.ledger.message(self.entries(position, position)[0])
        return one_line(message.prose or message.text) or "(no text)"

    def entries(self, first: int, last: int) -> list[Entry]:
        return [entry for page in _pages(first, last) for entry in self._entries(*page)]

    def _read_typed(self, first: int, last: int) -> list[tuple[int, str]]:
        return [(entry.position, text.strip()[:_LONGEST_TEXT]) for entry, text in self.ledger.typed(first, last)]

    def _work(self, first: int, last: int) -> str:
        """Such as `changed tax.py, invoices.py · ran 4 commands · read 2 files`."""
        if last - first >= _MOST_READ:
            calls = sum(entry.calls for entry in self.entries(first, last))
            return f"made {counted(calls, 'tool call')}" if calls else ""
        kinds: Counter[str] = Counter()
        changed: dict[str, None] = {}
        for entry in self.entries(first, last):
            for action in map(action_of, self.ledger.message(entry).blocks("tool_use") if entry.calls else ()):
                kinds[action.kind] += 1
                if action.kind == "change":
                    changed |= dict.fromkeys(PurePath(path).name for path in action.subjects)
        files = ", ".join(changed) if len(changed) <= 2 else counted(len(changed), "file")
        parts = [
            f"changed {files}" * bool(changed),
            f"ran {counted(kinds['command'], 'command')}" * bool(kinds["command"]),
            f"read {counted(kinds['read'], 'file')}" * bool(kinds["read"]),
            f"made {counted(kinds['other'], 'tool call')}" * (set(kinds) == {"other"}),
        ]
        return " · ".join(filter(None, parts))

    def _said(self, first: int, last: int) -> list[tuple[int, str]]:
        """What the agent wrote on the way, by position. Of a long turn, an even sample."""
        replies = [entry for entry in self.entries(first, last) if entry.origin == "agent"]
        sample = replies[:: -(len(replies) // _MOST_READ + 1)][::-1]
        texts = [(entry.position, one_line(self.ledger.message(entry).prose)) for entry in sample]
        return [(position, text) for position, text in texts if text]


turns_of = lru_cache(maxsize=4)(Turns)


def _pages(first: int, last: int) -> list[tuple[int, int]]:
    starts = range(first - (first - 1) % _PAGE, last + 1, _PAGE)
    return [(max(first, start), min(last, start + _PAGE - 1)) for start in starts]


# What a summary is about, in a few words taken from it or from the person's own.

_LONGEST = 90
_READ_WHOLE, _SAMPLE = 600, 48
"""Messages. Of a longer span, only a sample at its start, middle and end is read."""
_MOST_TURNS = 5
_FULL_SENTENCE_TOKENS = 10
_LEAST_FULLNESS = 0.2
_LABEL = r"^[#*\d. -]*(?:{})\b[\w ]{{0,16}}(?:[*:]+|$)[*:\s-]*(.+)"
_GOAL = re.compile(_LABEL.format("goal|objective|(?:initial|primary) request|topic"), re.IGNORECASE | re.MULTILINE)
_CURRENT = re.compile(_LABEL.format("current (?:task|work)"), re.IGNORECASE | re.MULTILINE)
_SENTENCE_END = re.compile(r"(?<=[.!?。！？])\s+")
_RUN_UP = re.compile(
    r"""(?:(?:ok(?:ay)?|alright|right|yes|yeah|yep|no|so|now|next|then|and|also|well|hm+|oh|good|great|cool|nice|thanks
    |please|just|let'?s|btw|actually|perfect|how\ about(?:\ you)?|let\ me|i['’]ll|i\ will|make\ it\ so
    |(?:can|could|would|will)\ (?:you|we)|i\ (?:\w+ly\ )?(?:want|need|would\ like)\ (?:you\ )?to
    |(?:the\ )?user(?:'s\ \w+\ \w+\ (?:is|was)|\ (?:\w+ly\ )?(?:asked|wants|wanted|requested|is\ asking))(?:\ me)?
    (?:\ to|\ about|\ for)?|i\ was)\b[\s,.:!-]*)+""",
    re.IGNORECASE | re.VERBOSE,
)
_FOLDERS = re.compile(r"(?<!\S)(?:[@~]?[\w.:-]*/){2,}(?=[\w.-])")


def topic(dag: Dag, summary: Summary) -> str:
    parts = topics(dag, summary)
    return " → ".join(one_line(part, _LONGEST // len(parts)) for part in parts)


def topics(dag: Dag, summary: Summary) -> list[str]:
    """One topic; or for a summary of summaries, that of its first child and that of its last."""
    if len(summary.children) < 2:
        return [_own_topic(dag, summary)]
    ends = [dag.get(summary.children[0]), dag.get(summary.children[-1])]
    return list(dict.fromkeys(_own_topic(dag, end) for end in ends))


def _own_topic(dag: Dag, summary: Summary) -> str:
    """A summary that rolls an earlier one forward restates the goal, so it is named by the work that it adds."""
    rolls_on = len(summary.children) == 1
    if summary.method != OFFLINE and (stated := _stated(summary.text, _CURRENT if rolls_on else _GOAL)):
        return stated
    first = dag.get(summary.children[0]).last + 1 if rolls_on else summary.first
    return span_topic(dag.ledger, first if first <= summary.last else summary.first, summary.last)


@lru_cache(maxsize=1024)
def span_topic(ledger: Ledger, first: int, last: int) -> str:
    """The request that led to most of the span's work; without one, what the agent set out to do."""
    turns = turns_of(ledger)
    asked = [turn for start, end in _samples(first, last) for turn in turns.between(start, end) if turn.text]
    # The first request sets the goal of those that follow, so a share of the whole span's work is put down to it.
    work = {turn: turn.last - turn.first + 1 for turn in asked}
    if asked:
        work[asked[0]] += (last - asked[0].first) // 4
    requests = {_request(turn.text): work[turn] for turn in sorted(asked, key=work.__getitem__)[-_MOST_TURNS:]}
    best = max(requests, key=lambda text: requests[text] * _fullness(text), default="")
    if _fullness(best) > _LEAST_FULLNESS:
        return best
    end = min(last, first + _SAMPLE)
    said = [_request(text) for _, text in turns.said(first, end)[:3]]
    best = max([best, *said], key=_fullness)
    return best or _tidied(turns.work(first, end)) or one_line(turns.opening(first), _LONGEST)


@lru_cache(maxsize=256)
def _stated(text: str, label: re.Pattern[str]) -> str:
    found = label.search(text)
    stated = _tidied(found[1]) if found and not found[1].endswith(":") else ""
    return stated if " " in stated else ""


def _samples(first: int, last: int) -> Iterator[tuple[int, int]]:
    if last - first < _READ_WHOLE:
        yield first, last
        return
    for start in (first, (first + last - _SAMPLE) // 2, last - _SAMPLE + 1):
        yield start, start + _SAMPLE - 1


def _request(text: str) -> str:
    """Its first sentence that says something, since people often open with a word or two of assent."""
    sentences = [_tidied(each.text) for each in sentences_of(text)[:4] if each.kind == "typed"]
    return next((each for each in sentences if _fullness(each) > _LEAST_FULLNESS), max(sentences, key=len, default=""))


def _fullness(sentence: str) -> float:
    """From 0 to 1. It goes by tokens, which works for scripts without spaces too."""
    return min(1.0, text_tokens(sentence) / _FULL_SENTENCE_TOKENS) ** 3


def _tidied(text: str) -> str:
    text = _SENTENCE_END.split(one_line(text.replace("**", "").replace("`", ""), 400))[0].lstrip("#-*> ")
    text = _FOLDERS.sub("", text[run_up.end() :] if (run_up := _RUN_UP.match(text)) else text).rstrip(".:")
    is_word = re.match(r"[a-z']+(?:[ ,]|$)", text)
    return one_line(text[0].upper() + text[1:] if is_word else text, _LONGEST)
