"""What the model had been told on a subject, whether it could still see that, and the verdict that follows."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import chain
from typing import Literal, NamedTuple

from lcm_tui.analysis.history import Cut, History
from lcm_tui.analysis.why.detection import Kind
from lcm_tui.analysis.why.statements import (
    LONGEST_QUOTE,
    Statement,
    forbids,
    stems_in,
    typed_statements,
    written_statements,
)
from lcm_tui.analysis.why.wishes import PLAIN, ROUTINE, WORK, asks, gist_of, habits_in, is_command
from lcm_tui.clients.billing import things_used
from lcm_tui.clients.standing import pieces
from lcm_tui.engine.prompt.presence import Presence, between, in_summary
from lcm_tui.text.ranking import rarity, stem_of
from lcm_tui.text.rules import is_rule

Verdict = Literal["in_prompt", "compacted", "earlier_session", "not_found"]

CONVINCING = 1.0
"""The strength from which a statement decides the verdict."""
_NEAR_THE_BEST, _WORTH_SHOWING, _SAME_HABIT = 0.8, 0.3, 1.5
_MOST_TOLD, _MOST_OF_ONE_MESSAGE, _RECENT = 5, 2, 4
_OF_A_RULE, _MUCH_OF_A_RULE, _FEW_WORDS = 0.3, 0.4, 4
_MOST_OF_A_REQUEST, _LONGEST_ROUTINE, _LONGEST_WHOLE = 0.6, 40, 300
_TYPED = ("message", "earlier_session")
_MOST_READ = 400
"""Messages of each kind, counted back from the action."""
_SMALLEST_SKILL = 200
_FEWEST_TEXTS = 60
"""Among fewer, no word would seem rare."""


class Subject(NamedTuple):
    words: list[str]
    """Of the complaint, of what was given by hand, or else of the action."""
    names: list[str]
    """The words of the commands and paths that the action was about."""
    written: list[str]
    """The words of what it wrote into a file."""
    kind: Literal[Kind, "given", "action"]
    habits: list[str]
    """The well-known ways of working that it asks for."""


class Told(NamedTuple):
    statement: Statement
    strength: float
    presence: Presence


def convincing(told: Sequence[Told]) -> list[Told]:
    """Those that are strong enough. Beside the best, they must be about as strong and say much the same."""
    known = [each for each in told if each.presence.state != "unknown" or each.presence.dropped_at] or told
    if not (top := max(known, key=lambda each: each.strength, default=None)):
        return []
    least, stems = max(CONVINCING, top.strength * _NEAR_THE_BEST), stems_in(top.statement.text)
    strong = (each for each in told if each.strength >= least)
    return [each for each in strong if len(stems & stems_in(each.statement.text)) >= len(stems) * _OF_A_RULE]


def verdict_of(told: Sequence[Told]) -> Verdict:
    """What was in the prompt comes first, since then memory was not the fault, wherever else it had been said."""
    told = convincing(told)
    if any(each.presence.is_there for each in told):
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
        if other and each.presence.is_there and not other.presence.is_there:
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
            for stem in stems_in(each.text):
                self.holding.setdefault(stem, []).append(place)

    def told(self, subject: Subject, presence: Presence, counts: Callable[[Statement], bool] = bool) -> list[Told]:
        stems = set(map(stem_of, [*subject.words, *subject.names])) - PLAIN
        places = sorted({place for stem in stems for place in self.holding.get(stem, ())})
        near = list(filter(counts, self.statements if subject.habits else [self.statements[at] for at in places]))
        return [Told(statement, strength, presence) for statement, strength in _matching(subject, near, among=self)]


def _matching(
    subject: Subject,
    statements: Sequence[Statement],
    turns_back: Callable[[Statement], int] = lambda _: 0,
    among: Index | None = None,
) -> list[tuple[Statement, float]]:
    """Those worth showing, each with its strength. `turns_back` is 1 for the request that led to the action."""
    said, named, written = (set(map(stem_of, words)) for words in (subject.words, subject.names, subject.written))
    asked = said | named | written
    shares = [asked & stems_in(each.text) for each in statements]
    total = max(_FEWEST_TEXTS, len(among.statements if among else statements))
    holders = Counter(chain.from_iterable(shares))
    if among:
        holders = Counter({stem: len(among.holding[stem]) for stem in holders})
    worth = {stem: rarity(count, total) / rarity(1, total) for stem, count in holders.items()}
    found = []
    for statement, shared in zip(statements, shares, strict=True):
        back = turns_back(statement)
        is_own = statement.source in _TYPED
        if subject.habits and (is_own or shared) and set(subject.habits).intersection(habits_in(statement.text)):
            found.append((statement._replace(is_rule=True), _SAME_HABIT))
            continue
        if shared.isdisjoint(said) and shared.isdisjoint(named) and back != 1 and len(shared) < 2:
            continue
        strength = _as_rule(subject, statement, {stem: worth[stem] for stem in sorted(shared)}, said, named)
        is_faint = not strength and len(shared & said) < min(2, len(said)) and shared.isdisjoint(named)
        if is_faint and not (0 < back <= _RECENT or (is_own and statement.is_rule)):
            continue
        statement = statement._replace(is_rule=is_command(statement) if is_own else is_rule(statement.text))
        if statement.is_rule or statement.source != "system":
            of_words = [worth[stem] for stem in sorted(shared & said)]
            of_names = [worth[stem] / (1 + (stem in said)) for stem in sorted(shared & named)]
            by_likeness = _strength(subject, statement, of_words, of_names, back)
            found.append((statement._replace(is_rule=statement.is_rule or strength > 0), max(strength, by_likeness)))
    found.sort(key=lambda pair: (-pair[1], -pair[0].time, -pair[0].message))
    return [pair for pair in found[: 4 * _MOST_TOLD] if pair[1] >= _WORTH_SHOWING]


def _as_rule(subject: Subject, statement: Statement, shared: dict[str, float], said: set[str], done: set[str]) -> float:
    """A rule is short, as a complaint about it is, so "use pnpm, not npm" and "why npm?" have one word in common.

    So it convinces if the complaint and the action have a third of its words between them, unless that may be chance.
    """
    telling = stems_in(statement.text) - PLAIN
    worths = {stem: worth for stem, worth in shared.items() if stem in telling}
    share = sum(worths.values()) / max(1, len(telling))
    if subject.kind == "given" or share < _OF_A_RULE or not (gist := gist_of(statement)):
        return 0
    complained = set() if subject.kind == "action" else worths.keys() & said & gist
    broken = sum(worth for stem, worth in worths.items() if stem in done) / len(telling)
    is_wordless = len(said) <= _FEW_WORDS // 2 or subject.kind == "action"
    if broken and forbids(statement.text) and (complained or (is_wordless and broken >= _MUCH_OF_A_RULE)):
        return CONVINCING + share / 2
    # "Always run the tests" does not explain every complaint about a test.
    is_near = len(said) <= _FEW_WORDS or (len(complained) > 1 and share >= _MUCH_OF_A_RULE)
    is_clear = complained - WORK and is_near and subject.kind != "clarification"
    return CONVINCING + share / 2 if is_clear else 0


def _strength(subject: Subject, statement: Statement, words: list[float], names: list[float], back: int) -> float:
    """`words` and `names` are the worths of those that the statement shares."""
    size = max(4, len(stems_in(statement.text)))
    if subject.kind == "given":
        return 1.6 * sum(words) / len(subject.words) * (0.8 + 0.2 * statement.is_rule + 0.2 / size)
    likeness = sum(words) / math.sqrt(size * min(12, max(4, len(subject.words))))
    strength = 1.8 * likeness * (1 if len(words) > 1 else 0.6)
    is_own = statement.source in _TYPED
    is_wish = statement.is_rule or bool(asks(statement.text) if is_own else gist_of(statement))
    is_said_again = len(words) >= max(2, _MOST_OF_A_REQUEST * len(stems_in(statement.text)))
    # A report or a fact asks for something too, if the person has to come back to it.
    is_open = is_wish or (is_own and (subject.kind == "unfixed" or (subject.kind == "repeat" and is_said_again)))
    if not is_open or (subject.kind == "clarification" and not statement.is_rule):
        return min(strength + 0.3 * (back == 1), 0.9 * CONVINCING)
    if statement.source == "earlier_session" and not is_said_again:
        return min(strength, _WORTH_SHOWING * 2)  # Among all that was ever said, something always shares a few words.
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
    is_clear = words or len(subject.words) <= 2 * _FEW_WORDS  # "Still broken" needs no word of the request.
    if subject.kind == "unfixed" and back == 1 and is_clear and stems_in(statement.text) - ROUTINE:
        return CONVINCING + strength + 0.1 * is_wish
    pull = 0.9 if is_said_again or subject.kind in ("repeat", "unfixed") else 0.45
    return strength + pull * nearness * (1 if words and is_wish else 0.8)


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
        last = bisect_left(self._requests, action)

        def turns_back(statement: Statement) -> int:
            return last + 1 - bisect_right(self._requests, statement.message) if statement.source == "message" else 0

        statements = self._before(action)
        found = _matching(subject, statements, turns_back)
        step = self._history.message(action).step
        told = (Told(statement, strength, self._presence(statement, step)) for statement, strength in found)
        return best(self._in_full(each, step) for each in told), sorted({each.source for each in statements})

    @cached_property
    def _requests(self) -> list[int]:
        """A "yes" or a "commit and push" does not put the request before it into the past."""
        return [at for at, text in self._history.typed if len(text) > _LONGEST_ROUTINE or stems_in(text) - ROUTINE]

    def _in_full(self, told: Told, step: int) -> Told:
        """A rule stands by itself, but one sentence of a request says little without the others."""
        said, history = told.statement, self._history
        if said.source != "message" or said.is_rule or history.is_gone(said.message, step):
            return told
        whole = history.typed_at(said.message)
        return told._replace(statement=said._replace(text=whole)) if len(whole) <= _LONGEST_WHOLE else told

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
            return Presence("verbatim")
        left = history.left[statement.message]
        *earlier, last = [cut for cut in history.cuts if left.step <= cut.step < step and cut.is_compaction] or [left]
        if (now := self._after(last, statement.text, step)).is_there:
            return now
        lacking = (self._after(cut, statement.text, cut.step) for cut in earlier)
        return next((then for then in lacking if not then.is_there), now)

    def _after(self, cut: Cut, text: str, step: int) -> Presence:
        """In a compaction's summary, or in what the client added between it and a step."""
        history, summary = self._history, cut.summary()
        first, last = history.position_at(cut.step), history.position_at(step)
        added = between(self._injected, first + 1, last)
        if any(text in each for each in (cut.notes(), *(history.read(at).prose for at in added))):
            return Presence("verbatim")
        found = Presence("unknown") if summary is None else in_summary(text, summary)
        return Presence(found.state, found.detail[:LONGEST_QUOTE], 0 if found.is_there else first)

    @cached_property
    def _skills(self) -> dict[int, str]:
        """By position, the text of those that were loaded: the result of the call, or what the client then added."""
        history, found = self._history, {}
        uses = (use for use in history.tool_uses if "skill" in use.name.lower() or "SKILL.md" in use.action.subjects[0])
        calls = ((use.answered, use.block) for use in uses if use.result)
        for position, kind, name in things_used(calls, history.typed):
            for each in history.messages[position - 1 : position + 1] if kind == "skill" else ():
                if each.origin in ("tool", "injected") and each.size > _SMALLEST_SKILL:
                    found[each.position] = name
        return found

    def _at(self, position: int) -> list[Statement]:
        if position not in self._read:
            history = self._history
            found = typed_statements(typed, "message") if (typed := history.typed_at(position)) else []
            if position in self._skills:
                found += written_statements(history.read(position).text, "skill", self._skills[position])
            elif (message := history.read(position)).prose != message.typed:
                found += _standing(message.prose, False)
            time = history.message(position).time
            self._read[position] = [each._replace(message=position, time=time) for each in found]
        return self._read[position]


@lru_cache(maxsize=32)
def _standing(text: str, is_system: bool) -> list[Statement]:
    """A list of skills only offers them, and what a client adds between messages is mostly news."""
    found: list[Statement] = []
    for kind, name, part in pieces(text):
        if kind == "memory_file" or kind == "hook" or (kind == "system" and is_system):
            found += written_statements(part, kind, name)
    return found
