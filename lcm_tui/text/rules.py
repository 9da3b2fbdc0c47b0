"""Whether a sentence tells the agent how to work, judged by its wording.

Cues find only the plainer rules, so nothing may depend on them alone: they decide what goes last when the person's
words do not all fit, and what the audit shows first.
"""

from lcm_tui.core.strings import regex, translation

RULE = 2.0
"""The standing at which a sentence counts as a rule."""


def _weights(by_weight: dict[float, str]) -> dict[str, float]:
    return {word: weight for weight, words in by_weight.items() for word in words.split()}


_RULE_CUES = _weights(
    {
        2.2: """never always must mustn't avoid ensure remember forbidden prohibited banned frozen off-limits
            mandatory whenever prefer henceforth
            nie niemals immer stets jamais toujours nunca siempre sempre mai nooit altijd nigdy zawsze
            никогда всегда нельзя обязательно""",
        1.0: """only keep should shouldn't unless without every stick stay stays leave rule rules policy convention
            important allowed required require requires instead rather stop anymore longer until except cannot untouched
            nicht kein keine nur muss müssen pas uniquement doit doivent solo sólo debe deben não apenas deve non
            не только должен должны""",
        0.5: """no not nothing none any anything all each everything before after when use using want ask confirm
            approval permission limit under within least most max maximum exactly ever may need needs has write
            reply respond answer treat assume ours our me my prefix style format""",
        -0.5: """this that these those here there now again still just seems looks think guess maybe was were did
            didn't got had tried failed failing fails broken error why wow thanks ok okay alright yes yeah let's""",
    }
)
_PHRASES = regex(
    r"\b(?:(?<!\bi )(?<!\bthey )(?<!\bthat )(?:do not|don'?t)(?! (?:know|think|see|get|understand|worry|have|care)\b)"
    r"|i (?:do not|don'?t) (?:want|like)|make sure|be sure|from (?:now|here) on|going forward|for the rest of"
    r"|under no|not allowed|hands off|off limits|(?:only use|use only)|(?:ask|check with|tell) me (?:first|be)"
    r"|leave (?:\S+ ){1,5}(?:alone|untouched|as it is)|should (?:not|only)|at all times|ab jetzt|désormais|a partir de)"
)
_PHRASE_HINTS = frozenset(
    "not don't dont sure on forward rest no off only me leave times jetzt désormais partir".split()  # noqa: SIM905
)
_OPENING_CUES = frozenset(("keep", "only", "no", "stick", "stop", "important"))
_GOING_ON = frozenset(("going", "just", "i", "it", "that", "this", "we", "you", "problem", "need", "idea"))
_UNSPACED_CUES = regex(
    "不要|不得|不准|不能|禁止|必须|必須|务必|始终|永远|一律|只能|ないで|必ず|絶対|常に|지 마|반드시|항상|절대"
)
_TOLD_OF = regex(
    r"\b(?:i|it|that|this|they|you)(?:'ve| have| has)? (?:never|always|remember)\b|never mind|must have been"
)
_ENGLISH = frozenset("the and is are to of it that this for with on you we i be not".split())  # noqa: SIM905
_UNREAD = 1.0
"""In a language that the cues cannot read, their silence is no evidence."""
_OBLIGING = regex(r", so (?!(?:i|it|the|that|this|we|they)\b)|\b(?:ha(?:s|ve) to|can't|(?:if|when|before) you)\b")
_POLITE = ("can you", "could you", "would you", "will you", "can we", "could we", "please")
_SIGNS = translation('.,;:!?()"*`', " ") | {ord("’"): ord("'")}


def standing(sentence: str) -> float:
    """How much a sentence reads like something that holds from then on, rather than a report or a single request."""
    words = (lowered := sentence.lower()).translate(_SIGNS).split()
    cued = _RULE_CUES.keys() & words
    score = sum([_RULE_CUES[word] for word in cued])
    if not _ENGLISH.isdisjoint(words):
        score += _OBLIGING.search(lowered) is not None
    elif not sentence.isascii() or (len(words) > 3 and sentence.endswith(".")):
        score = max(score, _UNREAD)
    plain = max(-1.0, min(RULE - 0.1, score))
    is_rule = any(_RULE_CUES[word] > RULE for word in cued) and not _TOLD_OF.search(" ".join(words))
    if not is_rule:
        is_rule = (
            (
                len(words) > 2
                and words[0] in _OPENING_CUES
                and sentence[len(words[0])] != ","
                and words[1] not in _GOING_ON
            )
            or (not _PHRASE_HINTS.isdisjoint(words) and _PHRASES.search(" ".join(words)) is not None)
            or (not sentence.isascii() and _UNSPACED_CUES.search(sentence) is not None)
        )
    if sentence.endswith(("?", "？")) and not (is_rule and " ".join(words[:3]).startswith(_POLITE)):
        return plain / 2 - 1
    return RULE + 0.5 + plain / 4 if is_rule else plain


def is_rule(sentence: str) -> bool:
    return standing(sentence) >= RULE
