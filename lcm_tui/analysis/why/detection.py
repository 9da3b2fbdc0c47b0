"""Finds the messages in which a person probably corrects the agent, and what each objects to.

No one sign is enough: people correct politely, and agents say "you're right" to anything. So each sign has a weight,
and the weights are added up. The wording is English; in other languages only refusals and interruptions count.
"""

import re
import string
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lcm_tui.analysis.history import History
from lcm_tui.clients.authorship import is_interruption
from lcm_tui.core.messages import Block, Message
from lcm_tui.core.strings import translation
from lcm_tui.text.actions import action_of, bare_command, steps_of
from lcm_tui.text.commands import Output, is_check, only_looks
from lcm_tui.text.passages import key_words
from lcm_tui.text.ranking import Counted, Ranked, rank, stem_of
from lcm_tui.text.typed import sentences_of


class Sign(NamedTuple):
    weight: float
    words: str
    """What a reader is told of it."""
    pattern: re.Pattern[str] | None = None


def _sign(weight: float, words: str, pattern: str) -> Sign:
    """In the pattern a line break stands for nothing, and an apostrophe may be missing."""
    return Sign(weight, words, re.compile(re.sub(r"\n\s*", "", pattern).replace("'", "'?")))


_CLAUSE = r"(?:^|[.!?,;:\n-] ?|\b(?:and|but|also|so|just|please|pls) )"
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
    r"""(?<!that )(?<!would )(?<!we )\bstill\b(?! (?:need|want|have to|be|fit|running|valid|relevant|needed|
    works|working as))|\byet again\b|\b(?:same (?:error|issue|problem)|you\b[^.?!]{1,40}\bagain|not (?:fixed|resolved)|
    didn't (?:fix|help|work|change))""",
)
_IN_WORDS = (
    _SAID_BEFORE,
    _STILL,
    _sign(
        2.1,
        "you begin by objecting",
        r"""^\W*(?:(?:oh|ah|hm+|ok|uh+|um+)\W+)?(?:no+\b(?! (?:problem|worries|need|idea|rush))
        (?!.{0,20}\b(?:good|fine|thanks)\b)|nope|nah\b|wait\b|
        stop\b|hold on|hang on|not (?:quite|really|that|like)|wrong|dude|bro\b|ugh|wtf|huh|what\?|whoa|woah|
        let's pause)""",
    ),
    _sign(
        2.0,
        "you question what it did",
        r"""\b(?:why (?:(?:did|do|are|were|would|have)(?:n't)? (?:you|u)|(?:did|didn't|aren't|don't) we|
        are we not)|what (?:are|were) you doing|what did you (?:just )?do|who (?:told|asked|said)|i (?:never|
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
        are you sure""",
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
        i misjudged)\b|^(?:fair|agreed|ah|oh|oops|got it)\b""",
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
_BETWEEN_WORDS = translation(string.punctuation + string.whitespace, " ")
_MESSAGE = re.compile(r" -\w*m | --body|<<")
"""A commit's message tells of the changes, which are the better answer."""
_MOST_REPLIES = 150
_WORTH_OF_ACTION = {"command": 1.0, "change": 0.9, "prose": 0.45, "other": 0.3, "read": 0.2}
_CLEAR_MATCH = 0.04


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
    def refers_back(self) -> bool:
        """Whether it says that the wish is not new."""
        return any(sign in (_SAID_BEFORE, _STILL, _REPEATS) for sign in self.signs)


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
    return "\n".join(each.text for each in sentences_of(text[: 4 * _LONGEST_TYPED]) if each.kind == "typed")


def _plain(text: str) -> str:
    return text.lower().replace("’", "'").replace("_", "").replace("*", "")


def _matching(signs: tuple[Sign, ...], text: str) -> list[Sign]:
    return [sign for sign in signs if sign.pattern and sign.pattern.search(text)]


def _asks_again(text: str, earlier: str) -> bool:
    if len(earlier) > _HEAD:
        return False
    now, before = set(key_words(text)), set(key_words(earlier))
    return len(now & before) >= max(2, 0.5 * len(now))


def _has_run(history: History, first: int, last: int, word: str) -> bool:
    """Whether a command between two messages has the word among its first."""
    start, end = (bisect_left(history.tool_uses, at, key=lambda use: use.call[0]) for at in (first, last))
    commands = (
        use.action.subjects[0] for use in history.tool_uses[start:end][-_MOST_REPLIES:] if use.kind == "command"
    )
    openings = (" ".join(bare_command(step).split()[:4]) for command in commands for step in steps_of(command))
    return bool(_ranked([word], openings))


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


def is_refusal(message: Message) -> bool:
    return any(result.get("is_error") and Output.of(result).was_refused for result in message.blocks("tool_result"))


def action_before(history: History, position: int, words: list[str]) -> int:
    """The reply that a message most likely objects to: a refused one, one that it names, or else the last deed."""
    replies = _last_replies(history, position)
    if not replies:
        return 0
    if any(is_refusal(history.read(at)) for at in range(replies[0] + 1, position + 1)):
        return replies[0]
    messages = [(at, history.read(at)) for at in replies]
    calls = [(at, *_described(call)) for at, reply in messages for call in reply.blocks("tool_use")]
    prose = [(at, "prose", reply.prose[:_LONGEST_TYPED]) for at, reply in messages if reply.prose]
    # Each is ranked by itself, since a reply that reports a call would make the call's words seem common.
    scores = [
        (found.coverage * _WORTH_OF_ACTION[deeds[found.place][1]], deeds[found.place][0])
        for deeds in (calls, prose)
        for found in _ranked(words, [text for _, _, text in deeds])
    ]
    score, best = max(scores, default=(0.0, 0))
    if score >= _CLEAR_MATCH:
        return best
    # "Revert that" is about what was done, and not about the words that closed the turn.
    deeds = [at for at, kind, _ in calls if kind in ("change", "command")]
    return max(deeds or [at for at, _, _ in [*calls, *prose]], default=replies[0])


def _ranked(words: list[str], texts: Iterable[str]) -> list[Ranked]:
    """A word matches any that begins with its stem. That is rough, but a report asks it for every correction."""
    openings = [f" {stem}{' ' * (len(stem) < 3)}" for stem in dict.fromkeys(map(stem_of, words))]
    spaced = (f" {text.lower().translate(_BETWEEN_WORDS)} " for text in texts)
    return rank([Counted(tuple([int(each in text) for each in openings]), len(text)) for text in spaced])


def _last_replies(history: History, position: int) -> list[int]:
    """Newest first, back to the request that they answer."""
    typed, replies = {at for at, _ in history.typed}, list[int]()
    for at in range(position - 1, 0, -1):
        if history.message(at).origin == "agent":
            replies.append(at)
        if (replies and at in typed) or len(replies) == _MOST_REPLIES:
            break
    return replies


def _described(call: Block) -> tuple[str, str]:
    """Its kind and its text."""
    kind, subjects = action_of(call)
    text = f"{call['name']} {_MESSAGE.split(' '.join(subjects)[:_HEAD])[0]}"
    if kind == "change":
        return kind, f"{text} {str(call.get('input'))[:_LONGEST_TYPED]}"
    return "read" if kind == "command" and (only_looks(subjects[0]) or is_check(subjects[0])) else kind, text
