"""Ways of working that a person asks for, and which of them say the same."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from lcm_tui.analysis.history import History
from lcm_tui.analysis.why.statements import Statement, forbids, stems_in, typed_statements, words_of
from lcm_tui.text.passages import is_rule
from lcm_tui.text.ranking import stem_of

_LONGEST_MESSAGE, _LONGEST_RULE, _MOST_WISHES = 1500, 240, 150


def _stems(words: str) -> frozenset[str]:
    return frozenset(map(stem_of, words.split()))


WORK = _stems("""commit push pr prs branch merge test tests issue ticket bug improvement task plan docs readme review
    version release deploy""")
_MEANS = _stems("linear jira beads worktree squash subagent bg")
"""Words that say how work is done, where "commit and push" only says that it is."""
_MANNER = _stems("draft conventional separate atomic signed worker pnpm yarn bun uv poetry")
"""These say so only beside a word for the work, or after one of `_CHOOSING`."""
_CHOOSING = _stems("spawn install")
_MAKING = _stems("add create file launch log make open raise run spawn start submit write")
_ROUTINE = WORK | _MAKING | _stems("""pull main master origin remote change changes rerun fix check lint files code
    implement continue read next last current latest both everything comment comments address respond reply ci fail
    failing pass github git conflict conflicts resolve delete remove show find finish ahead proceed
    thanks accordingly above below""")  # fmt: skip
PLAIN = _MAKING | _stems("ask use touch edit change modify follow file code directly unless until instead prefer")
"""Any rule may have these, so they do not say which it is."""
_LEAD = re.compile(
    r"\W*(?:(?:and|also|then|now|oh|ok|okay|yes|yeah|so|but|just|please|pls|let['’]?s|(?:can|could|would) (?:you|we|u)"
    r"|(?:we|you) (?:should|need to|have to|must)|i(?:['’]d| would)? (?:like|want|prefer)(?: you)? to|make sure to"
    r"|ensure to|remember to)\b\W*)*",
    re.IGNORECASE,
)
_ORDER = re.compile(
    r"(?:add|bump|commit|create|do|file|implement|keep|launch|link|log|make|merge|open|push|put|raise|rebase|run"
    r"|spawn|squash|start|submit|track|update|use|work|write)\b(?! (?:we|you|i|they|not)\b)",
    re.IGNORECASE,
)
_HOLD_BACK = re.compile(r"(?:don['’]?t|do not|not|never|no need to) (commit|push|merge|amend|deploy)\b", re.IGNORECASE)
_TEST_FIRST = re.compile(
    r"\btdd\b|\btests? first\b|\bfirst (?:write|add|create|craft|set ?up) [\w ]{0,20}tests?\b", re.I
)
_CHOICE = re.compile(
    r"(?:(?:we|always) )*(?:use|prefer) (?!(?:the|an?|my|our|your|it|th\w+|option|same|both)\b)([a-z][\w.-]+)"
    r"|(?:always )?use the ([\w.-]+) (?:cli|skill|mcp|tool)\b",
    re.IGNORECASE,
)
_BAN = re.compile(
    r"(?:(?:don['’]?t|do not|never) (?:use|add|include)|stop (?:using|adding)|avoid|no(?= \w+s .*please)) (.+)",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(r"[,;:()]| - | -> |\.\. | (?=(?:and|then|but|so|because|can you) )")
_COMMANDING = re.compile(
    r"(?:never|always|don['’]?t|do not|not \w+|avoid|make sure|be sure|ensure|remember|only|keep|leave|prefer|stick"
    r"|stop \w+ing|no (?!wait|\w+ing\b)\w+|use|ask|check with|tell me"
    r"|i (?:do not|don['’]?t) want)\b(?! (?:we|you|i)\b)",
    re.IGNORECASE,
)
_OBLIGING = re.compile(
    r"\b(?:must|frozen|forbidden|off.limits|not allowed|from now on|going forward|we (?:never|always|only)"
    r"|(?:you|we) should(?:n['’]?t| not| never| always| only))\b",
    re.IGNORECASE,
)
_NEAR, _MOST_OF_A_RULE, _MOST_CLAUSES = 4, 12, 3

Mark = tuple[str, ...]


def wishes_in(history: History) -> list[Statement]:
    found = [
        each._replace(message=position, time=history.message(position).time)
        for position, text in history.typed
        for each in wishes_of(text)
    ]
    return sorted(found, key=lambda each: not each.is_rule)[:_MOST_WISHES]


def wishes_of(text: str) -> list[Statement]:
    """Rules, and requests about how the work is done. A long message is a plan or a paste, whose rules end with it."""
    sentences = typed_statements(text, "earlier_session") if len(text) <= _LONGEST_MESSAGE else ()
    judged = (
        each._replace(is_rule=each.is_rule and len(each.text) <= _LONGEST_RULE and _commands(each.text))
        for each in sentences
    )
    return [each for each in judged if each.is_rule or marks_of(each.text, False)]


def gist_of(statement: Statement) -> frozenset[str]:
    """The stems that say how to work: all of a rule's, and none of a request that only says what to do next."""
    text = statement.text
    is_kept = statement.source == "memory_file"  # There an order is for good, but most lines only describe.
    if (_commands(text) and (is_kept or statement.is_rule or is_rule(text))) or (is_kept and _ORDER.match(text)):
        return stems_in(text)
    return frozenset(stem for _, *stems in marks_of(text, False) for stem in stems)


def _commands(rule: str) -> bool:
    """Whether it tells the agent what to do. "The date never changes" only has a rule's wording."""
    opening = _CLAUSE_END.split(bare(rule))[:_MOST_CLAUSES]
    is_english = rule.replace("’", "'").isascii()
    return bool(not is_english or _OBLIGING.search(rule) or any(_COMMANDING.match(bare(each)) for each in opening))


def best_wording(wishes: Sequence[Statement]) -> str:
    """A rule if there is one, and else the shortest clause that asks for it, which has least of its occasion."""
    clauses = (bare(clause) for each in wishes for clause in _CLAUSE_END.split(each.text))
    rules = [each.text for each in wishes if each.is_rule]
    return min(rules or [clause.strip() for clause in clauses if any(_marks_of_clause(clause))], key=len)


def marks_of(text: str, is_rule: bool) -> set[Mark]:
    """Two wishes that share a mark say the same. A rule is marked by all its words, and by all but any one."""
    marks = {mark for clause in _CLAUSE_END.split(text) for mark in _marks_of_clause(bare(clause))}
    stems = sorted(set(_stems_of(text))) if is_rule else []
    if 1 < len(stems) <= _MOST_OF_A_RULE and (forbids(text) or "always" in text.lower() or set(stems) - _ROUTINE):
        sense = "no" if forbids(text) else "do"
        marks.add((sense, *stems))
        marks.update((sense, *some) for some in combinations(stems, len(stems) - 1) if len(some) > 1)
    return marks


def _marks_of_clause(clause: str) -> Iterator[Mark]:
    if held := _HOLD_BACK.match(clause):
        yield "no", held[1].lower()
    elif _TEST_FIRST.search(clause):
        yield "do", "tdd"
    elif found := _CHOICE.match(clause) or _BAN.match(clause):
        sense, named = "no" if found.re is _BAN else "do", _stems_of(found[found.lastindex or 0])
        yield from ((sense, stem) for stem in named[:1] if stem not in _ROUTINE)
    elif _ORDER.match(clause) and not forbids(clause):
        near = set(_stems_of(clause)[:_NEAR])
        is_about_work = clause.lower().startswith("use ") or near & (WORK | _CHOOSING)
        yield from (("do", stem) for stem in near & (_MEANS | _MANNER if is_about_work else _MEANS))


def _stems_of(text: str) -> list[str]:
    return [stem_of(word) for word in words_of(text) if not word.isdigit()]


def bare(text: str) -> str:
    """Without the "ok, can you please" that leads up to it."""
    return _LEAD.sub("", text, count=1)


def by_mark(wishes: Sequence[Statement]) -> dict[Mark, list[Statement]]:
    holders: dict[Mark, list[Statement]] = defaultdict(list)
    for wish in wishes:
        for mark in marks_of(wish.text, wish.is_rule):
            holders[mark].append(wish)
    return holders


def alike(holders: dict[Mark, list[Statement]]) -> Iterator[list[Statement]]:
    """Groups that were typed in several sessions, the largest first. Each wish is in one at most."""
    taken: set[tuple[str, int]] = set()
    for _, group in sorted(holders.items(), key=lambda pair: (-len({each.session for each in pair[1]}), pair[0])):
        left = {(each.session, each.message): each for each in group if (each.session, each.message) not in taken}
        if len({session for session, _ in left}) > 1:
            taken.update(left)
            yield sorted(left.values(), key=lambda each: each.time)
