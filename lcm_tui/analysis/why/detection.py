"""Finds the messages in which a person probably corrects the agent.

No one sign is enough: people correct politely, and agents say "you're right" to anything. So each sign has a weight,
and the weights are added up. The wording is English; in other languages only refusals and interruptions count.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import Literal, NamedTuple

from lcm_tui.analysis.history import History
from lcm_tui.analysis.why.deeds import MOST_REPLIES, is_refusal, ranked
from lcm_tui.analysis.why.statements import typed_sentences, words_of
from lcm_tui.clients.authorship import is_interruption
from lcm_tui.text.actions import bare_command, steps_of
from lcm_tui.text.passages import key_words, split_sentences

Kind = Literal["complaint", "repeat", "rule", "unfixed", "clarification"]
"""A `repeat` says that the wish is not new, `rule` that one was broken, `unfixed` that a fault is still there, and a
`clarification` what the person had meant."""


class Sign(NamedTuple):
    weight: float
    words: str
    """What a reader is told of it."""
    pattern: re.Pattern[str] | None = None


def _sign(weight: float, words: str, pattern: str) -> Sign:
    """In the pattern a line break stands for nothing, and an apostrophe may be missing."""
    pattern = re.sub(r"\n\s*", "", pattern).replace("'", "'?")
    # A search skips to a character much sooner than it finds a word's beginning. So each text is given a leading space.
    return Sign(weight, words, re.compile(re.sub(r"^\\b", r"[\\x00-/:-@]", pattern)))


_CLAUSE = r"(?:^ |[.!?,;:\n-] ?|\b(?:and|but|also|so|just|please|pls) )"
_SAID_BEFORE = _sign(
    2.1,
    "you refer to what you had said",
    r"""\b(?:(?:i|we)(?:'ve| have| had| already| just| explicitly| clearly)* (?:said|told (?:you|u)|asked|
    specified|mentioned|agreed|instructed|requested)\b|(?:like|as) (?:i|we) (?:said|discussed)|
    we(?:'ve)? (?:talked about|been over) th|i (?:meant|
    wanted)\b|not what i|(?:rule|instructions?) i gave|how many times|(?:second|third) time|remember(?:,|:| that)|
    (?:as in|per|according to|follow|read|says in) (?:the |your |our |my )?(?:skill|instructions|rules|(?:claude|
    agents)\.md))""",
)
_STILL = _sign(
    1.6,
    "you say that it is still not right",
    r"""\b(?:(?<!that )(?<!would )(?<!will )(?<!we )still\b(?! (?:need|want|have to|be|fit|running|valid|relevant|
    works|working as))|still (?:does|is|did|wo|ca)n't\b|yet again\b|same (?:error|issue|problem)|
    you\b[^.?!]{1,40}\bagain|not (?:fixed|resolved)|
    didn't (?:fix|help|work|change)|(?<![^.!?] )(?:(?:it|that|this)(?:'s)? )?(?:does ?n.?t|is ?n.?t|not) work)""",
)
_IN_WORDS = (
    _SAID_BEFORE,
    _STILL,
    _sign(
        2.1,
        "you begin by objecting",
        r"""^\W*(?:(?:oh|ah|hm+|ok|uh+|um+)\W+)?(?:no+\b(?! (?:problem|worries|need|idea|rush))
        (?!.{0,20}\b(?:good|fine|thanks)\b)|nope|nah\b|wait\b|
        stop\b|hold on|hang on|not (?!sure|yet|now|bad|a problem)|revert|undo|wrong|dude|bro\b|ugh|wtf|huh|what\?|
        whoa|woah|let's pause)""",
    ),
    _sign(
        2.0,
        "you question what it did",
        r"""\b(?:why (?:(?:did|do|are|were|would|have)(?:n't)? (?:you|u)|(?:did|didn't|aren't|don't) we|
        are we not)|what (?:are|were|did|have) you (?:just )?do(?:ing|ne)?|who (?:told|asked|said)|i (?:never|
        didn't|did not) (?:say|said|ask|tell|told|want)\w*|(?:you|u)(?:'ve| have| just| also| only| are|
        're)* (?:didn't|did not|haven't|not|never|forgot|missed|broke|ignored|skipped|removed|deleted|dropped|
        changed|left|keep|wrote|said|marked|claimed|assumed|mis\w+|should(?:n't| not)? have|shouldn't|should not|
        were (?:supposed|meant)))\b""",
    ),
    _sign(
        1.5,
        "you call it wrong",
        r"""\b(?:wrong(?! with)|incorrect|inaccurate|(?:not|isn't|doesn't (?:seem|look)(?: to be)?) (?:\w+ly |
        quite |the )?(?:correct|right|true|accurate|good|ideal|needed|necessary|enough)|(?:doesn't|does not) make|
        makes no sense|worse|ugly|yuck|gross|horrible|terrible|awful|stupid|silly|weird|confusing|misleading|
        hacky?|smells?|anti-?pattern|overkill|over-?(?:engineer|complicat)\w+|unnecessary|useless|too (?:much|
        many|long|verbose|compl\w+|big|broad)|i (?:don't|do not) (?:like|want|agree|think)|i (?:doubt|disagree|
        hate)|the (?:inverse|opposite)|other way a?round|backwards(?! compat)|shit|fuck\w*|damn)\b""",
    ),
    _sign(
        1.2,
        "you tell it not to",
        rf"""{_CLAUSE}(?:don't|do not|never|stop \w+ing|no need)\b(?! (?:we|you|i|know|worry|mind|forget)\b)|
        \b(?:let's not|can (?:we|you) not|(?:should|must) not|shouldn't (?!we|it|the|this|that)|(?:we|
        you) (?:don't|do not) need)""",
    ),
    _sign(
        1.2,
        "you ask to take it back",
        r"\b(?:revert|undo|roll ?back|(?:put|change|add|bring|move|switch) (?:\S+ ){0,4}back|go back to)\b",
    ),
    _sign(
        0.9,
        "you had expected something else",
        r"""\b(?:i (?:thought|expected|mean\b|was expecting|would have|'d have|'m expecting)|supposed to|surely|
        (?:it|this|that|they|there) should(?! (?:work|be (?:fine|ok)))|should (?:be|have|only|still)\b)""",
    ),
    _sign(
        1.0,
        "you begin with a doubt",
        r"^\W*(?:(?:yeah|yes|ok|okay)\W+)?(?:but|h?m+h?|actually|well|uh+|um+|sorry)\b",
    ),
    _sign(
        0.8,
        "you ask whether it should not be otherwise",
        rf"""{_CLAUSE}(?:isn|aren|shouldn|couldn|wouldn|can|didn|doesn|don)'t (?:we|you|it|this|that|there|the)\b|
        are you sure|what(?:'s| is) the point""",
    ),
    _sign(
        0.8,
        "you prefer another way",
        r"\b(?:instead|rather|prefer\w*|simply|(?:can|could)(?:n't)? (?:we|you) just)\b|, not ",
    ),
    _sign(
        1.0,
        "you speak of what it did",
        r"\b(?:you(?:'ve| have| just)* (?!need)\w+ed|(?:should|could)(?:n't| not)? have (?:been|\w+ed))\b",
    ),
    _sign(0.8, "you ask why", r"\bwhy\b"),
    _sign(
        0.6,
        "",
        r"""\b(?:(?:doesn't|does not|do not|isn't|not) (?:seem to )?(?:work|happen|show|open)|broken?\b|
        the (?:issue|problem) is)""",
    ),
    _sign(0.5, "", r"\b(?:not|never|nothing|(?:do|does|did|is|are|was|ca|wo|have|should)n't)\b"),
    _sign(1.1, "", r"\?\?|!!|\?!|\.\.\.\?|:[(/|](?!\S)|[😬😭🙄🤦😡😤]"),
    _sign(-0.9, "", r"^\W*(?:yes|yep|yeah|y|ok|okay|sure|nice|great|good|cool|perfect|thanks|\d)\b(?!\W+but)"),
)
_IN_REPLY = (
    _sign(
        1.9,
        "the agent admitted a mistake",
        r"""\b(?:sorry|apolog\w+|my (?:mistake|bad|error|fault|oversight)|i (?:was (?:wrong|\w+ing it wrong|
        conflating)|mis(?:understood|read|interpreted|sed)|should(?:n't| not)? have|forgot|overlooked|jumped|
        over\w+ed|had it|incorrectly|broke|won't)|(?:the|that|for) correction|that was (?:wrong|a mistake)|
        going forward)\b""",
    ),
    _sign(1.5, "the agent agreed", r"\b(?:you(?:'re| are| were)|user is) (?:\w+ )?(?:right|correct)\b"),
    _sign(
        0.7,
        "the agent gave way",
        r"""\b(?:(?:good|fair|great|excellent|valid|important) (?:point|catch)|fair enough|understood|
        i misjudged)\b|^ (?:fair|agreed|ah|oh|oops|got it)\b""",
    ),
    _sign(
        1.1,
        "the agent took it as an objection",
        r"""\b(?:user|they)(?: is| are|'re| seems)? (?:pointing out|frustrat|annoyed|upset|correct(?:ing|ed)|
        clarifying|questioning|pushing back|saying|confused|expressing|(?:doesn't|didn't|don't|does not) (?:like|
        want))""",
    ),
    _sign(
        0.9,
        "the agent took it back",
        r"""\b(?:revert\w*|undo(?:ing)?|restor(?:e|ing)|(?:add|put)(?:ing|ting)? (?:it|that|them) back|
        git (?:checkout --|reset))""",
    ),
)
_REFUSED = Sign(2.3, "you refused a tool call")
_INTERRUPTED = Sign(0.9, "you interrupted it")
_FORBIDS_DEED = Sign(0.8, "you forbid what it had just done")
_REPEATS = Sign(0.6, "you ask for the same again")
_PASTED = Sign(-1.5, "")
_LONG = Sign(-0.8, "")
"""A long message has more words that happen to be signs."""
_ANSWERS = Sign(-0.5, "")
LIKELY = 1.75
"""The sum of weights from which a message is a likely correction."""

_HEAD, _TAIL, _REPLY_HEAD = 600, 300, 300
_LONGEST_TYPED = 1500
_PERSONAL = re.compile(r"\b(?:i|we|you|u|me|my|our|us|let'?s|please|pls)\b|\?")
_FORBIDDEN = re.compile(r"\b(?:don'?t|do not|never|stop|(?:we|you|let'?s) not) (?:ever |use |run )?([a-z][\w-]{2,})")
_LONGEST_IMPERSONAL = 200
_ONLY_ASKS = re.compile(r"(?:is|are|do|does) (?!not)", re.IGNORECASE)
_CLARIFYING = re.compile(r"(?:\w+\W+){0,2}i meant?\b", re.IGNORECASE)
_OF_A_RULE = re.compile(
    r"\b(?:rules?|instructions?|(?:claude|agents)\.md|at the (?:very )?(?:start|beginning))\b", re.IGNORECASE
)
_NEXT_TASK = re.compile(r"(?:and )?(?:also|then|now|next|btw|after that|(?:can|could) (?:you|u|we))\b")


class TypedMessage(NamedTuple):
    """A typed message, with what happened around it."""

    position: int
    text: str
    """Without what was pasted into it."""
    signs: list[Sign]

    @property
    def score(self) -> float:
        return sum(sign.weight for sign in self.signs)

    @property
    def kind(self) -> Kind:
        if _CLARIFYING.match(self.text):
            return "clarification"
        if _SAID_BEFORE in self.signs:
            return "rule" if _OF_A_RULE.search(self.text) else "repeat"
        if _STILL in self.signs and not _ONLY_ASKS.match(self.text):
            return "unfixed"
        return "repeat" if _REPEATS in self.signs else "complaint"

    @property
    def objection(self) -> str:
        """Without the next task, which often follows in the same message."""
        sentences = [each for line in self.text[:_LONGEST_TYPED].splitlines() for each in split_sentences(line)]
        kept: list[str] = []
        for each in sentences:
            is_next = _NEXT_TASK.match(plain := _plain(each)) and not _matching(_IN_WORDS, plain)
            if not (is_next and len(words_of(" ".join(kept))) > 1):
                kept.append(each)
        return "\n".join(kept)


def turns(history: History) -> Iterator[TypedMessage]:
    """Those that follow something that the agent did."""
    first = next((each.position for each in history.messages if each.origin == "agent"), len(history.messages))
    return (turn_at(history, position) for position, _ in history.typed if position > first)


def turn_at(history: History, position: int) -> TypedMessage:
    index = bisect_left(history.typed, (position,))
    whole = history.typed[index][1]
    before, earlier = history.typed[index - 1] if index else (0, "")
    text = own_words(whole)
    lowered = _plain(text if len(text) <= _HEAD + _TAIL else f"{text[:_HEAD]}\n{text[-_TAIL:]}")
    signs = [*_matching(_IN_WORDS, lowered), *_matching(_IN_REPLY, _reaction(history, position))]
    signs += _signs_before(history, position, before)
    if (forbidden := _FORBIDDEN.search(lowered)) and _has_run(history, before, position, forbidden[1]):
        signs.append(_FORBIDS_DEED)
    # A review or a report that someone else wrote names many faults, and addresses nobody.
    if len(text) > _LONGEST_TYPED or (len(lowered) > _LONGEST_IMPERSONAL and not _PERSONAL.search(lowered)):
        signs.append(_PASTED)
    elif position - before > 2 and _asks_again(text, earlier):
        signs.append(_REPEATS)
    signs += [_LONG] * (len(text) > _LONGEST_IMPERSONAL)
    return TypedMessage(position, text, signs)


def own_words(text: str) -> str:
    if "\n" not in text and len(text) < _HEAD:
        return text
    return "\n".join(each.text for each in typed_sentences(text[: 4 * _LONGEST_TYPED]))


def _plain(text: str) -> str:
    return text.lower().replace("’", "'").replace("_", "").replace("*", "")


def _matching(signs: tuple[Sign, ...], text: str) -> list[Sign]:
    spaced = f" {text}"
    return [sign for sign in signs if sign.pattern and sign.pattern.search(spaced)]


def _asks_again(text: str, earlier: str) -> bool:
    if len(earlier) > _HEAD:
        return False
    now, before = set(key_words(text)), set(key_words(earlier))
    return len(now & before) >= max(2, 0.5 * len(now))


def _has_run(history: History, first: int, last: int, word: str) -> bool:
    """Whether a command between two messages has the word among its first."""
    start, end = (bisect_left(history.tool_uses, at, key=lambda use: use.call[0]) for at in (first, last))
    commands = (use.action.subjects[0] for use in history.tool_uses[start:end][-MOST_REPLIES:] if use.kind == "command")
    openings = (" ".join(bare_command(step).split()[:4]) for command in commands for step in steps_of(command))
    return bool(ranked([word], openings))


def _reaction(history: History, position: int) -> str:
    """How the agent's next reply begins, with its thinking."""
    following = history.messages[position : position + 6]
    if not (reply := next((history.read(each.position) for each in following if each.origin == "agent"), None)):
        return ""
    thinking = "".join(block["thinking"] for block in reply.blocks("thinking")[:1])
    return _plain(f"{reply.prose[:_REPLY_HEAD]}\n{thinking[:_REPLY_HEAD]}")


def _signs_before(history: History, position: int, typed_before: int) -> list[Sign]:
    """From what lies between the agent's last reply and the message."""
    is_interrupted = False
    for at in range(position, typed_before, -1):
        message = history.read(at)
        if message.origin == "agent":
            if is_interrupted:
                return [_INTERRUPTED] if message.prose or message.blocks("tool_use") else []
            return [_ANSWERS] if message.prose.rstrip().endswith("?") else []
        if is_refusal(message):
            return [_REFUSED]
        is_interrupted = is_interrupted or is_interruption(message.prose)
    return []
