"""Ways of working that a person asks for, and which of them say the same."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations

from lcm_tui.analysis.history import History
from lcm_tui.analysis.why.statements import Statement, forbids, stems_in, typed_statements, words_of
from lcm_tui.text.ranking import stem_of
from lcm_tui.text.rules import is_rule

_LONGEST_MESSAGE, _LONGEST_RULE, _MOST_WISHES = 1500, 240, 150


def _stems(words: str) -> frozenset[str]:
    return frozenset(map(stem_of, words.split()))


WORK = _stems("""commit push pr prs branch merge test tests issue ticket bug improvement task plan docs readme review
    version release deploy""")
_MAKING = _stems("add create file launch log make open raise run spawn start submit write")
ROUTINE = WORK | _MAKING | _stems("""pull main master origin remote change changes rerun fix check lint files code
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
_WISHING = re.compile(
    r"\b(?:please|pls|let['’]?s|(?:can|could|would|will)(?:n?['’]?t)? (?:you|u|we)|should|shall|needs?|ha(?:ve|s) to"
    r"|we (?:can|could)|want|(?:i|we)(?:['’]d| would) like|prefer|expect\w*"
    r"|how about|instead|did(?: not|n['’]?t) (?:ask|say|tell))\b",
    re.IGNORECASE,
)
_NOT = r"(?:(?:not|don'?t|didn'?t|never)(?: (?:ask|say|said|tell|told|want|need)(?: you)?(?: to)?)?|no need to|stop)"
_ENDS = r"(?= ?(?:$|[^\w ](?!\w)|yet|until|unless|without|before|just|or |and ))"
_HABITS = {
    "Open pull requests as drafts.": r"draft (?:prs?|pull|mrs?)\b|(?:prs?|pull requests?)\b.{0,25} (?:as|in|a) draft",
    "Write a failing test first.": r"""tdd\b|test.driven|tests? first|(?:write|add|with) a failing test|
        first (?:write|add|create|craft|set ?up) [\w ]{0,20}test""",
    "File issues in {}.": r"(?:create|file|log|open|add|raise|track|put)\b.{0,30}\b(linear|jira|beads)\b(?! (?:pr|se))",
    "Work in a git worktree.": r"""(?:use|create|(?:work|do|implement|push|fix)\b.{0,20} (?:in|from))
        (?: (?:a|new|separate|git))* worktree(?= ?(?:$|[,.]|and|for|to))""",
    "Delegate the work to sub-agents.": r"""(?:spawn|use|launch|kick off|dispatch|delegate|(?:implement|do|run) in)
        \b.{0,20} (?:sub.?agent|(?:bg|background|parallel) agent)|spawn (?:\w+ )?worker""",
    "Test it end to end yourself.": r"""(?:do|perform) (?:\w+ )?(?:e2e|end.to.end)|
        test (?:it|this) (?:yourself|manually|end.to.end|in the browser)""",
    "Update the plan as you go.": r"update the plan (?:accordingly|as you|when|with (?:the |your )?progress)",
    "Update the changelog with each change.": r"(?:update|add\b.{0,20}) (?:the |a )?changelog",
    "Do not {} unless I ask.": rf"""{_NOT} (commit|push|merge|deploy)(?:t?ing)?
        (?: (?:it|this|that|anything|the changes))?{_ENDS}""",
    "Never amend commits.": rf"{_NOT} amend",
    "Never force-push.": rf"{_NOT} force.push",
    "Never commit to main.": rf"{_NOT} (?:commit|push|work)\w*(?: \w+)? (?:to|on) (?:the )?(?:main|master)\b",
    "Do not commit plans or notes.": rf"{_NOT} commit (?:\w+ ){{0,2}}(?:plan|doc|design|spec|note)s?\b",
    "Make small commits.": r"(?:atomic|small|separate|logical)(?:er)? commits|commit (?:after each|as you go)",
    "Run the checks before you commit.": r"(?:lint|test|fmt|format|check)\w*\b.{0,25} before (?:you )?(?:commit|push)",
    "Watch CI after each push.": r"(?:watch|monitor|wait for|babysit) (?:the )?(?:ci|checks|pipeline)\b",
    "Review your own changes.": r"(?:audit|review|double.check) (?:yourself|your (?:own )?(?:changes|work))",
    "Do not name yourself as a co-author.": rf"(?:{_NOT}|no|remove)\b.{{0,25}}co.?author",
    "Do not keep backward compatibility.": rf"(?:{_NOT}|no|without|drop)\b.{{0,25}} back(?:wards?)?.?compat",
    "Do not add needless comments.": rf"(?:{_NOT} add\w*|too many|unnecessary|useless|needless) comments",
    "Read files in full.": r"read\b.{0,80} in full|read the (?:whole|entire|full) file",
    "Do not change anything until I agree.": rf"""(?:{_NOT}|without)
        \s(?:(?:mak|do|writ)\w* (?:any )?(?:code )?(?:changes|code)|
        (?:chang|implement|edit|cod)\w* (?:anything|yet)){_ENDS}""",
    "Ask me when something is unclear.": r"ask (?:me )?(?:\w+ ){0,2}questions|ask me (?:if|when)",
    "Be concise.": r"be (?:more )?(?:concise|brief)|(?:less|too) verbose",
}
"""Ways of working that many people ask for, each as a line for a memory file, with the words in which they ask."""
_HABIT = re.compile(r"[ (](?:" + re.sub(r"\n +", "", "|".join(f"(?:{each})()" for each in _HABITS.values())) + ")")
_LINES = [line for line in _HABITS for _ in range(1 + line.count("{}"))]
"""By the number of a group in `_HABIT`."""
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
    r"|stop \w+ing|no (?!wait|\w+ing\b|\w+ (?:found|is|are|was|were)\b)\w+|use|ask|check with|tell me"
    r"|i (?:do not|don['’]?t) want)\b(?! (?:we|you|i)\b)",
    re.IGNORECASE,
)
_OBLIGING = re.compile(
    r"\b(?:must|frozen|forbidden|off.limits|not allowed|from now on|going forward|we (?:never|always|only)"
    r"|(?:you|we) should(?:n['’]?t| not| never| always| only))\b",
    re.IGNORECASE,
)
_FOREIGN = re.compile(r"[^\W\x00-\x7f]")
_QUESTION = re.compile(r"(?:why|what|where|which|how(?! about)|(?:do|does|did|is|are) (?:we|you|it|th\w+))\b", re.I)
_DESCRIBING = re.compile(
    r"^(?:i|we|you|it|he|she|they|the|this|that|there|an?|my|our)\b"
    r"|\b(?:is|are|was|were|has|does|did|found)(?:n['’]?t)?\b",
    re.IGNORECASE,
)
_MOST_OF_A_RULE, _MOST_CLAUSES = 12, 3

Signature = tuple[str, ...]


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
    judged = (each._replace(is_rule=is_command(each)) for each in sentences)
    return [each for each in judged if each.is_rule or signatures_of(each.text, False)]


def is_command(said: Statement) -> bool:
    """Whether a typed sentence is a rule for the agent. "The date never changes" only has a rule's wording."""
    return said.is_rule and len(said.text) <= _LONGEST_RULE and _commands(said.text)


def gist_of(statement: Statement) -> frozenset[str]:
    """The stems that say how to work: all of a rule's, and none of a request that only says what to do next."""
    text = statement.text
    is_kept = statement.source == "memory_file"  # There an order is for good, but most lines only describe.
    if (_commands(text) and (is_kept or statement.is_rule or is_rule(text))) or (is_kept and _ORDER.match(text)):
        return stems_in(text)
    return frozenset(stem for clause in _CLAUSE_END.split(text) for stem in _choice_in(bare(clause))[1:])


def _commands(rule: str) -> bool:
    opening = _CLAUSE_END.split(bare(rule))[:_MOST_CLAUSES]
    is_english = rule.isascii() or not _FOREIGN.search(rule)
    return bool(not is_english or _OBLIGING.search(rule) or any(_COMMANDING.match(bare(each)) for each in opening))


def asks(text: str) -> bool:
    """Whether a sentence asks for something, where a question, a description or a pasted line does not."""
    clauses = [bare(clause) for clause in _CLAUSE_END.split(bare(text))]
    is_order = not _DESCRIBING.search(clauses[0]) or any(map(_ORDER.match, clauses))
    return not _QUESTION.match(clauses[0]) and bool(is_order or _WISHING.search(text) or _commands(text))


@lru_cache(maxsize=4096)
def habits_in(sentence: str) -> list[str]:
    lines = []
    for found in _HABIT.finditer(lowered := " " + sentence.lower().replace("’", "'")):
        line, name = _LINES[(found.lastindex or 0) - 1], next(filter(None, found.groups()), "")
        if forbids(line) or not forbids(_CLAUSE_END.split(lowered[: found.start()])[-1]):
            lines.append(line.format(name.title() if line.endswith("{}.") else name))
    return lines if lines and asks(sentence) else []


def best_wording(wishes: Sequence[Statement]) -> str:
    """A habit's line, a rule, or else the shortest clause that asks for it, which has least of its occasion."""
    habits = Counter(line for each in wishes for line in habits_in(each.text))
    clauses = (bare(clause).strip() for each in wishes for clause in _CLAUSE_END.split(each.text))
    own = [each.text for each in wishes if each.is_rule] or [clause for clause in clauses if _choice_in(clause)]
    return habits.most_common(1)[0][0] if habits else min(own, key=len, default="")


def signatures_of(text: str, is_rule: bool) -> set[Signature]:
    """Two wishes that share a signature say the same. A rule's are all its words, and all but any one."""
    signatures: set[Signature] = {("habit", line) for line in habits_in(text)}
    signatures = signatures or {
        signature for clause in _CLAUSE_END.split(text) if (signature := _choice_in(bare(clause)))
    }
    stems = sorted(set(_stems_of(text))) if is_rule else []
    if 1 < len(stems) <= _MOST_OF_A_RULE and (forbids(text) or "always" in text.lower() or set(stems) - ROUTINE):
        sense = "no" if forbids(text) else "do"
        signatures.add((sense, *stems))
        signatures.update((sense, *some) for some in combinations(stems, len(stems) - 1) if len(some) > 1)
    return signatures


def _choice_in(clause: str) -> Signature:
    """Such as "use pnpm" or "no emojis, please"."""
    if not (found := _CHOICE.match(clause) or _BAN.match(clause)):
        return ()
    named = _stems_of(found[found.lastindex or 0])[:1]
    return ("no" if found.re is _BAN else "do", *named) if named and named[0] not in ROUTINE else ()


def _stems_of(text: str) -> list[str]:
    return [stem_of(word) for word in words_of(text) if not word.isdigit()]


def bare(text: str) -> str:
    """Without the "ok, can you please" that leads up to it."""
    return _LEAD.sub("", text, count=1)


def by_signature(wishes: Sequence[Statement]) -> dict[Signature, list[Statement]]:
    holders: dict[Signature, list[Statement]] = defaultdict(list)
    for wish in wishes:
        for signature in signatures_of(wish.text, wish.is_rule):
            holders[signature].append(wish)
    return holders


def alike(holders: dict[Signature, list[Statement]]) -> Iterator[list[Statement]]:
    """Groups that were typed in several sessions, the largest first. Each wish is in one at most."""
    taken: set[tuple[str, int]] = set()
    for _, group in sorted(holders.items(), key=lambda pair: (-len({each.session for each in pair[1]}), pair[0])):
        left = {(each.session, each.message): each for each in group if (each.session, each.message) not in taken}
        if len({session for session, _ in left}) > 1:
            taken.update(left)
            yield sorted(left.values(), key=lambda each: each.time)
