"""Ways of working that a person asks for, and which of them say the same."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from lcm_tui.analysis.history import History
from lcm_tui.analysis.why.evidence import Statement, forbids, typed_statements, words_of
from lcm_tui.text.ranking import stem_of

_LONGEST_MESSAGE, _LONGEST_WISH, _MOST_WISHES = 1500, 240, 150


def _stems(words: str) -> frozenset[str]:
    return frozenset(map(stem_of, words.split()))


_WORK = _stems("""commit push pr prs branch merge test tests issue ticket bug improvement task plan docs readme review
    version release deploy""")
_MEANS = _stems("linear jira beads worktree squash changelog subagent bg")
"""Words that say how work is done, where "commit and push" only says that it is."""
_MANNER = _stems("draft conventional bump e2e separate atomic signed worker pnpm yarn bun uv poetry")
"""These say so only beside a word for the work, or after one of `_CHOOSING`."""
_CHOOSING = _stems("spawn install")
_MAKING = _stems("add create file launch log make open raise run spawn start submit write")
_ROUTINE = _WORK | _MAKING | _stems("""pull main master origin remote change changes rerun fix check lint files code
    implement continue read next last current latest both everything comment comments address respond reply ci fail
    failing pass github git conflict conflicts resolve delete remove show find finish ahead proceed
    thanks accordingly above below""")  # fmt: skip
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
_CLAUSE_END = re.compile(r"[,;:()]| - | -> | (?=(?:and|then|but|so|because) )")
_COMMANDING = re.compile(
    r"(?:never|always|don['’]?t|do not|not \w+|avoid|make sure|be sure|ensure|remember|only|keep|leave|prefer|stick"
    r"|stop \w+ing|no (?!wait)\w+|use|ask|check with|tell me|i (?:do not|don['’]?t) want)\b(?! (?:we|you|i)\b)",
    re.IGNORECASE,
)
_OBLIGING = re.compile(
    r"\b(?:must|frozen|forbidden|off.limits|not allowed|from now on|going forward|we (?:never|always|only)"
    r"|(?:you|we) should(?:n['’]?t| not| never| always| only))\b",
    re.IGNORECASE,
)
_NEAR, _MOST_OF_A_PHRASE, _MOST_OF_A_RULE, _MOST_CLAUSES = 4, 5, 12, 3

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
    short = (each for each in sentences if len(each.text) <= _LONGEST_WISH)
    judged = (each._replace(is_rule=each.is_rule and _commands(each.text)) for each in short)
    return [each for each in judged if each.is_rule or marks_of(each.text, False)]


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
    if is_rule and 1 < len(stems := sorted(set(_stems_of(text)))) <= _MOST_OF_A_RULE:
        sense = "no" if forbids(text) else "do"
        marks.add((sense, *stems))
        marks.update((sense, *some) for some in combinations(stems, len(stems) - 1) if len(some) > 1)
    return marks


def _marks_of_clause(clause: str) -> Iterator[Mark]:
    if held := _HOLD_BACK.match(clause):
        yield "no", held[1].lower()
    elif _TEST_FIRST.search(clause):
        yield "do", "tdd"
    elif _ORDER.match(clause) and not forbids(clause):
        stems = _stems_of(clause)
        near = set(stems[:_NEAR])
        is_about_work = clause.lower().startswith("use ") or near & (_WORK | _CHOOSING)
        yield from (("do", stem) for stem in near & (_MEANS | _MANNER if is_about_work else _MEANS))
        if len(stems) <= _MOST_OF_A_PHRASE and _WORK.intersection(stems) and len(set(stems) - _ROUTINE) > 1:
            yield "do", *sorted(set(stems) - _MAKING)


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
