"""What the model had been told on a subject, whether it could still see that, and the verdict that follows."""

import math
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import chain
from typing import Literal, NamedTuple

from lcm_tui.analysis.history import Cut, History
from lcm_tui.clients.billing import things_used
from lcm_tui.clients.standing import pieces
from lcm_tui.text.overlap import SAME, Sentences
from lcm_tui.text.passages import is_rule, key_words, split_sentences
from lcm_tui.text.ranking import rarity, stem_of
from lcm_tui.text.typed import sentences_of

Verdict = Literal["in_prompt", "compacted", "earlier_session", "not_found"]
Source = Literal["message", "memory_file", "skill", "hook", "system", "earlier_session"]

CONVINCING = 1.0
"""The strength from which a statement decides the verdict."""
_NEAR_THE_BEST, _WORTH_SHOWING = 0.8, 0.3
_MOST_TOLD, _MOST_OF_ONE_MESSAGE = 5, 2
_LEAST_FROM_AFAR = 0.3
"""Among all that was ever said in a project, something always shares a word or two."""
_TYPED = ("message", "earlier_session")
_LINE_MARK = re.compile(r"^\s*(?:\d+[→\t]\s*)?(?:[-*•>]|#+|\d+[.)])? *|\*\*")
_ONLY_ASKS = re.compile(
    r"(?:^\W*|, )(?:(?:but|so|and) )?(?:why|what|where|which|who|how|is|does)\b(?! about| if).*\?$|\bis it because\b"
    r"|^\W*(?:why|what|where|how)\b(?! about| if)",
    re.IGNORECASE,
)
"""A plain question states no wish."""
_MOST_WORDS = 40
_LONGEST_QUOTE = 400
_MOST_READ = 400
"""Messages of each kind, counted back from the action."""
_SMALLEST_SKILL = 200
_FEWEST_TEXTS = 60
"""Among fewer, no word would seem rare."""
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|_|https?://\S+")
_TALK = """actually again already always another anything back because before being better bit check could didn doesn
don done double else even ever every fine first give going good guess here hmm isn issue keep know let ll look looking
lot maybe mean meant might much must need never new nice okay only other pls problem question re really right said same
say see seem seems shouldn since something still sure take tell thing things think though thought told too tried try
using ve very wait want wanted wasn way well while without won wonder wondering work working wrong yeah yet"""
_IS_TALK = frozenset(_TALK.split()).__contains__
_FORBIDS = re.compile(
    r"\b(?:no|not|never|avoid|without|stop|frozen|forbidden|off.limits)\b|n['’]t\b|\bdont\b", re.IGNORECASE
)


class Subject(NamedTuple):
    words: list[str]
    """Of the complaint, of what was given by hand, or else of the action."""
    names: list[str]
    """The words of the commands and paths that the action was about."""
    kind: Literal["complaint", "repeat", "rule", "given", "action"]
    """`repeat` is a complaint which says that the wish is not new, and `rule` one that speaks of a broken rule."""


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


class Presence(NamedTuple):
    in_prompt: bool | None
    """None if that cannot be known."""
    through: str = ""
    """The summary's sentence, if the statement was there only in other words."""
    dropped_at: int = 0
    """The last message before the compaction that removed it."""
    closest: str = ""
    """That summary's closest sentence."""


class Told(NamedTuple):
    statement: Statement
    strength: float
    presence: Presence


def words_of(text: str) -> list[str]:
    """Those that say what a text is about. A name in code counts as the words that it is made of."""
    return [word for word in key_words(_HUMP.sub(" ", text)) if not _IS_TALK(word)][:_MOST_WORDS]


@lru_cache(maxsize=8192)
def _stems_in(statement: str) -> frozenset[str]:
    """Each complaint is held against the same statements."""
    return frozenset(map(_stem_of, words_of(statement)))


def forbids(text: str) -> bool:
    return _FORBIDS.search(text) is not None


def convincing(told: Sequence[Told]) -> list[Told]:
    """Those that are strong enough, and about as strong as the best."""
    least = max([CONVINCING, *(each.strength * _NEAR_THE_BEST for each in told if each.presence[:3] != (None, "", 0))])
    return [each for each in told if each.strength >= least]


def verdict_of(told: Sequence[Told]) -> Verdict:
    """What was in the prompt comes first, since then memory was not the fault, wherever else it had been said."""
    told = convincing(told)
    if any(each.presence.in_prompt for each in told):
        return "in_prompt"
    if any(each.presence.dropped_at for each in told):
        return "compacted"
    return "earlier_session" if any(each.statement.source == "earlier_session" for each in told) else "not_found"


def best(told: Iterable[Told]) -> list[Told]:
    """Best first. Of a text that was said twice, the saying that the model could see."""
    found: dict[str, Told] = {}
    for each in sorted(told, key=lambda each: -each.strength):
        statement, other = each.statement, found.get(each.statement.text)
        beside = [
            one for one in found.values() if (one.statement[:2], one.statement[4:6]) == (statement[:2], statement[4:6])
        ]
        if other and each.presence.in_prompt and not other.presence.in_prompt:
            found[statement.text] = each._replace(strength=other.strength)
        elif not other and len(beside) < _MOST_OF_ONE_MESSAGE:
            found[statement.text] = each
    return list(found.values())[:_MOST_TOLD]


class Index:
    """Statements from outside a session. Every correction of a project is held against them."""

    def __init__(self, statements: Sequence[Statement]) -> None:
        self.statements = statements
        self.holding: dict[str, list[int]] = {}
        for place, each in enumerate(statements):
            for stem in _stems_in(each.text):
                self.holding.setdefault(stem, []).append(place)

    def told(self, subject: Subject, presence: Presence, counts: Callable[[Statement], bool] = bool) -> list[Told]:
        """Of those that share two words with it, or one that names what the action was about."""
        stems = [*set(map(stem_of, subject.words)), *[*set(map(stem_of, subject.names))] * 2]
        shared = Counter(chain.from_iterable(self.holding.get(stem, ()) for stem in stems))
        places = sorted(place for place, count in shared.items() if count >= min(2, len(stems)))
        near = [each for place in places if counts(each := self.statements[place])]
        return [Told(statement, strength, presence) for statement, strength in _matching(subject, near, among=self)]


def _matching(
    subject: Subject,
    statements: Sequence[Statement],
    turns_back: Callable[[Statement], int] = lambda _: 0,
    among: Index | None = None,
) -> list[tuple[Statement, float]]:
    """Those worth showing, each with its strength. `turns_back` is 1 for the request that led to the action."""
    said, named = ({stem_of(word) for word in words} for words in (subject.words, subject.names))
    asked = said | named
    shares = [asked & _stems_in(each.text) for each in statements]
    total = max(_FEWEST_TEXTS, len(among.statements if among else statements))
    holders = Counter(chain.from_iterable(shares))
    if among:
        holders = Counter({stem: len(among.holding[stem]) for stem in holders})
    worth = {stem: rarity(count, total) / rarity(1, total) for stem, count in holders.items()}
    found = []
    for statement, shared in zip(statements, shares, strict=True):
        back = turns_back(statement)
        if statement.source not in _TYPED:
            if len(shared) < min(2, len(said)) and shared.isdisjoint(named):
                continue
            statement = statement._replace(is_rule=is_rule(statement.text))
        if (shared or back == 1) and (statement.is_rule or statement.source != "system"):
            of_words = [worth[stem] for stem in sorted(shared & said)]
            of_names = [worth[stem] / (1 + (stem in said)) for stem in sorted(shared & named)]
            found.append((statement, _strength(subject, statement, of_words, of_names, back)))
    found.sort(key=lambda pair: (-pair[1], -pair[0].time, -pair[0].message))
    return [pair for pair in found[: 4 * _MOST_TOLD] if pair[1] >= _WORTH_SHOWING]


def _strength(subject: Subject, statement: Statement, words: list[float], names: list[float], back: int) -> float:
    """`words` and `names` are the worths of those that the statement shares."""
    size = max(4, len(_stems_in(statement.text)))
    if subject.kind == "given":
        return 1.6 * sum(words) / len(subject.words) * (0.8 + 0.2 * statement.is_rule + 0.2 / size)
    likeness = sum(words) / math.sqrt(size * min(12, max(4, len(subject.words))))
    strength = 1.8 * likeness * (1 if len(words) > 1 else 0.6)
    if not statement.is_rule and _ONLY_ASKS.search(statement.text):
        return min(strength + 0.3 * (back == 1), 0.9 * CONVINCING)
    if statement.source == "earlier_session" and (len(words) < 2 or likeness < _LEAST_FROM_AFAR):
        return min(strength, _WORTH_SHOWING * 2)
    is_own = statement.source in _TYPED
    if statement.is_rule:
        strength += 0.1
        if names and (words or subject.kind != "complaint") and forbids(statement.text):
            strength += min(0.8, 0.7 * sum(names)) * (1 if is_own else 0.5)
    if subject.kind == "action":
        return strength if statement.is_rule else min(0.9, strength + 0.3 * (back == 1))
    if subject.kind == "rule":
        return strength + 0.5 * statement.is_rule
    # A request is mostly complained of at once, but a rule does not age.
    nearness = max(1 / math.sqrt(back) if back else 0, 0.5 * statement.is_rule * is_own)
    return strength + (0.9 if subject.kind == "repeat" else 0.35) * nearness * (1 if words else 0.9)


# What one session holds.


class Sayings:
    """All that a session told the model, which is read only when a question needs it."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._typed = [position for position, _ in history.typed]
        self._injected = [each.position for each in history.messages if each.origin == "injected"]
        self._read: dict[int, list[Statement]] = {}

    def told(self, subject: Subject, action: int) -> tuple[list[Told], list[str]]:
        """With the kinds of source that were searched."""
        last = bisect_left(self._typed, action)

        def turns_back(statement: Statement) -> int:
            return last - bisect_left(self._typed, statement.message) if statement.source == "message" else 0

        statements = self._before(action)
        found = _matching(subject, statements, turns_back)
        step = self._history.message(action).step
        told = best(Told(statement, strength, self._presence(statement, step)) for statement, strength in found)
        return told, sorted({each.source for each in statements})

    def _before(self, action: int) -> list[Statement]:
        history = self._history
        call = bisect_right(history.calls, history.message(action).step, key=lambda call: call.step)
        system = history.requests[call - 1].preamble.system if call else ""
        positions = (
            at
            for each in (self._typed, self._injected, sorted(self._skills))
            for at in each[: bisect_left(each, action)][-_MOST_READ:]
        )
        statements = [each for at in sorted(set(positions)) for each in self._at(at)]
        # Standing text comes again after every compaction, and would make its own words seem common.
        standing = {each.text: each for each in statements if each.source != "message"}
        return [
            *_standing(system, True),
            *standing.values(),
            *(each for each in statements if each.source == "message"),
        ]

    def _presence(self, statement: Statement, step: int) -> Presence:
        history = self._history
        if not statement.message or not history.is_gone(statement.message, step):
            return Presence(True)
        left = history.left[statement.message]
        *earlier, last = [cut for cut in history.cuts if left.step <= cut.step < step and cut.is_compaction] or [left]
        if (now := self._after(last, statement.text, step)).in_prompt:
            return now
        lacking = (self._after(cut, statement.text, cut.step) for cut in earlier)
        return next((then for then in lacking if not then.in_prompt), now)

    def _after(self, cut: Cut, text: str, step: int) -> Presence:
        """In a compaction's summary, or in what the client added between it and a step."""
        history, summary = self._history, cut.summary()
        first, last = history.position_at(cut.step), history.position_at(step)
        added = self._injected[bisect_right(self._injected, first) : bisect_right(self._injected, last)]
        if any(text in each for each in (summary or "", cut.notes(), *(history.read(at).prose for at in added))):
            return Presence(True)
        if summary is None:
            return Presence(None, dropped_at=first)
        sentence, overlap = _sentences(summary).closest(text)
        sentence = sentence[:_LONGEST_QUOTE]
        return Presence(True, sentence) if overlap >= SAME else Presence(False, "", first, sentence)

    @cached_property
    def _skills(self) -> dict[int, str]:
        """By position, the text of those that were loaded: the result of the call, or what the client then added."""
        history, found = self._history, {}
        calls = ((use.answered, use.block) for use in history.tool_uses if use.result)
        for position, kind, name in things_used(calls, history.typed):
            for each in history.messages[position - 1 : position + 1] if kind == "skill" else ():
                if each.origin in ("tool", "injected") and each.size > _SMALLEST_SKILL:
                    found[each.position] = name
        return found

    def _at(self, position: int) -> list[Statement]:
        if position not in self._read:
            history, index = self._history, bisect_left(self._typed, position)
            if self._typed[index : index + 1] == [position]:
                found = typed_statements(history.typed[index][1], "message")
            else:
                found = []
            if position in self._skills:
                found += written_statements(history.read(position).text, "skill", self._skills[position])
            elif (message := history.read(position)).prose != message.typed:
                found += _standing(message.prose, False)
            time = history.message(position).time
            self._read[position] = [each._replace(message=position, time=time) for each in found]
        return self._read[position]


_stem_of = lru_cache(maxsize=8192)(stem_of)
_sentences_of = lru_cache(maxsize=256)(sentences_of)
_sentences = lru_cache(maxsize=8)(Sentences)


def typed_statements(text: str, source: Source) -> list[Statement]:
    typed = (each for each in _sentences_of(text) if each.kind == "typed")
    return [Statement(source, 0, each.text[:_LONGEST_QUOTE], each.is_rule) for each in typed]


def written_statements(text: str, source: Source, name: str = "") -> list[Statement]:
    """Of a document. Which of them are rules is left to `_matching`, since it is slow to tell and few will match."""
    prose = "\n".join(text.split("```")[::2])
    lines = filter(None, (_LINE_MARK.sub("", line).strip() for line in prose.splitlines()))
    return [
        Statement(source, 0, each[:_LONGEST_QUOTE], False, name) for line in lines for each in split_sentences(line)
    ]


@lru_cache(maxsize=32)
def _standing(text: str, is_system: bool) -> list[Statement]:
    """A list of skills only offers them, and what a client adds between messages is mostly news."""
    found: list[Statement] = []
    for kind, name, part in pieces(text):
        if kind == "memory_file" or kind == "hook" or (kind == "system" and is_system):
            found += written_statements(part, kind, name)
    return found
