"""Cuts an agent's prose into passages and judges them by their wording.

The cues are English; other text is judged by its place.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from lcm_tui.core.strings import regex, translation

_LONGEST_PASSAGE = 420
_LONGEST_LIST, _LONGEST_ITEM = 600, 220
_LONGEST_HEADING, _LONGEST_REMARK = 60, 100
_FEWEST_FOLDERS = 3


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_CONCLUDING = _words("cause caused culprit decided decision chose agreed verdict conclusion ruled")
_EXPLAINING = _CONCLUDING | _words(
    """because instead found turns means bug reason missing confirmed confirms problem issue why since rather
    doesn't don't isn't can't cannot won't never only"""
)
_DONE = _words("fixed added removed renamed moved changed implemented created replaced split reverted updated")
_REPORTING = _DONE | _words("fix fixes")
_DIAGNOSING = _words("cause caused culprit bug issue problem")
_SUPPOSING = _words("would could should might maybe probably perhaps option options pros cons")
_INTENDING = _words("let let's i i'll i'm now")
_CHECKING = _words("""pass passes passed passing fail fails failed failing green clean cleanly dirty succeeds succeeded
    successful successfully running progress committed uncommitted pushed""")
_UNFINISHED = _words("yet haven't current")
"""The next three patterns are tried only on passages that have one of these words."""
_CUES = _EXPLAINING | _REPORTING | _SUPPOSING | _INTENDING | _CHECKING | _UNFINISHED
_NOT_YET = regex(r"(?:n't|not)\b[^.;]{0,60}\byet\b|haven't (?:committed|pushed|run)|current stat")
_INTENT = regex(
    r"let's|let me|\bi(?:'ll| will| need to|'m (?:now |also )?(?:going to|\w+ing)| should)\b"
    r"|^now (?:i |we |add|update|fix|run|try|check|for )"
)
_AHEAD = regex(
    r"\W*(?:next\b|remaining|still (?:to|open|needed)|to ?do\b|open (?:items|questions)|not (?:yet )?done|follow-up"
    r"|what(?:'s| is) (?:left|next)|what remains|left to|pending|current (?:state|status|work)|in progress"
    r"|what [\w ']{0,20}(?:not done|still|missing)[\w ]{0,30}:"
    r"|ready to|the next (?:\w+ )?(?:task|step)"
    r"|waiting (?:for|on)|want me|would you|if you want|should i|do you want|shall )"
)
_STATUS = regex(
    r"\b(?:tests?|lint\w*|build|suite|checks?|typecheck|ci|compil\w+)\b"
    r"[^.;]{0,40}?\b(?:pass|fail|green|clean|succe|running)"
    r"|(?:tree|checkout|status) is (?:\w+ )?(?:clean|dirty)"
    r"|\b(?:all green|still running|in progress|(?:un|not )committed|not pushed)\b"
)
_SAYS_NOTHING = regex(
    r"(?:now )?i (?:can |think i )?(?:see|found|understand|have) [\w ]{,22}[.!]$"
    r"|[a-d]\) |(?:options?|pros|cons)\b|(?:yes|no) \(|[^.:]* (?:might|options|whether|would you)\b[^.:]*:|api error"
)
"""An announcement, one of several options, an answer in a list, or the client's own error."""
_PLEASANTRY = regex(
    r"(?:(?:yes|no|yep|yeah|right|ok|okay|good|great|perfect|excellent|done|all done|got it|exactly|correct|agreed|sure"
    r"|thanks|ah(?: yes)?|ha|i see|you['’]re (?:\w+ )?right|(?:good|great|fair) \w+)(?:[.,!:]|\ [-—–])\s*)+",
    re.IGNORECASE,
)
_LEANS_BACK = regex(
    r"(?:This|That|These|Those|It|They|So|But|However|Instead|Otherwise|Then|Which|Without|Both|Here['’]s why)\b"
)
_FRAGMENT = regex(r"(?:not|or|and)\b|\.\.\.|…", re.IGNORECASE)
_UNDER_WAY = regex(
    r"\b(?:(?:is|are|(?<=t)['’]s) (?:now|still|active|(?:\w+ly )?(?!\w*thing|string)\w{2,}ing)\b"
    r"|(?:so far|right now|yet|let me)\b|(?:now|next)\.|^(?:now|starting|continuing)\b|(?<=m) about to"
    r"|(?:cause|problem|issue|bug) is (?:likely|probably)|(?<=likely) cause)",
    re.IGNORECASE,
)
"""All behind one `\\b`, so that nothing is tried inside words."""
_TRAILING_INTENT = regex(r"[,;] (?:(?:so|but|and|then|which) )?I(?:['’]ll |['’]m (?:\w+ )?\w+ing ).*")
SECOND_THOUGHT = regex(r"\s(?=(?:Actually|Wait|But wait)\b)")
_PROPOSAL = regex(r"\b(?:I['’]d\b|[Rr]ecommend|^Either\b|(?:[Ww]e|I) could\b|I can\b|could be\b)")
_PROPOSAL_HINTS = regex("'d|’d|ecommend|Either|could|I can")
_REASONING = _words("because since instead rather decided decision chose ruled")
_CONCEDING = regex(
    r"you(?:['’]re| are| were) (?:\w+ )?(?:right|correct)|valid point|the correction|\bI (?:was wrong|assumed)", re.I
)
_UNDOING = regex(r" (?:me|I['’]ll|I['’]ve|I) (?:revert(?:ed)?|undo|undid) (?:\S+ ){3}")
_OFFER = regex(r"\b(?:recommend|suggest|propose|I can|I could|I['’]d|let me know|if you|say the word)\b", re.I)
_OBJECTION = regex(r"\W*(?:no\b|nope|wait\b|actually\b|wtf|revert|undo\b|that's not|.{,20}\bwrong\b)", re.I)
_ANSWER = regex(
    r"\W*(?:(?:yes|yeah|yep|yup|sure|agreed|exactly|do it|go ahead|sounds good|option \w|both|neither)\b"
    r"|(?:\w+,? ){0,2}let['’]?s (?:do\w? (?:it|that|this)|go)\b"
    r"|(?:no|nope)[,.!]|(?:\w+,? ){1,3}(?:it|that|them)\W*$)",
    re.IGNORECASE,
)
_CHOICE = regex(
    r"\W*(?:(?:ok|okay|yes|i like|let['’]?s|do|go|with|try|option),? )*"
    r"(\d(?:[ ,+&]+(?:and )?\d)*(?!\.?\w)|[a-d](?=\)))",
    re.IGNORECASE,
)
_NUMBERED = regex(r"\n(\d|[a-d])[.)] ", re.IGNORECASE)
_OPTION = regex(r"[#\s-]*(?:option )?(\d|[a-d])(?:[.):]| [-—–]) ", re.IGNORECASE)
_ANSWERING = _words(
    """y yes yeah yep yup ya sure ok okay k alright fine good great perfect cool nice sounds looks lgtm agreed exactly
    right correct n no nope nah not yet go ahead on do it that this them so let lets s us please thanks thank you
    for with try option options a b c d and or both all either neither the first second third last one former
    latter proceed ja nein oui non sí si sim não да нет はい いいえ 好 好的 是 可以"""
)
_LONGEST_ANSWER = 50
_NUMBERS = translation("0123456789", " ")
_GIVING_UP = regex(r" (?:me|I['’]ll) (?:revert|undo|(?:try|take) a (?:different|simpler))")
_RETRACTING = regex(r"al (?:(?<=actual )|(?<=real ))(?:root )?(?:bug|cause|issue|problem)")
_COMMON = _words("""a about after all also am an and any are as at be been but by can could did do does for from get go
    had has have how i if in into is it its just let like make me more my no not now of ok on one or our out please
    should so some than that the their them then there these they this to up us use was we were what when where which
    who why will with would yes you your""")

_PUNCTUATION = translation('.,;:!?()"*`', " ")
_WORD = regex(r"\w+")
_HEADING = regex(r"#+ ")
_BOLD_TITLE = regex(r"^\*\*(?=[^*\n]{1,60}[^*.!?:\n]\*\*$)", re.MULTILINE)
CODE_NAME = regex(r"`(?:[^`\s]*/)?([\w.]{4,})[^`]*`")
_LIST_MARK = regex(r"(?:[-*•>]|\d{1,2}[.)]) +")
_SENTENCE_END = regex(r"[.!?。！？](?:(?<!e\.g\.)(?<!i\.e\.)(?<!vs\.)(?<!etc\.)(?<!\.\.) +|(?<=[。！？]))")
_FOLDER_IN_TREE = regex(r"([\s│├└─]*)([\w.@/-]+/)(?:\s|$)")
_LINK = regex(r"\[([^\]\n]{1,200})\]\( ?/[^)\n]{1,400}\)")
_LAST_BREAK = regex(r".*(?:(?=\s)|(?<=[\u3000-\u9fff]))", re.DOTALL)


def cut(text: str, width: int) -> str:
    """At most `width` characters, ending between words, so that no name is cut into another."""
    if len(text) <= width:
        return text
    head = _LAST_BREAK.match(text, 0, width)
    return head[0].rstrip() + "…" if head and head[0].strip() else ""


def passages_of(text: str) -> list[str]:
    """The paragraphs of prose, without code blocks and tables. A list is one passage with the line that leads to it."""
    found: list[str] = []
    lead = title = ""
    items: list[str] = []
    for line, below in pairwise([*_prose_lines(text), "", ""]):
        if mark := _LIST_MARK.match(line):
            if lead := lead or title:
                items.append(cut(line[mark.end() :].rstrip(".:"), _LONGEST_ITEM))
                continue
            line = line[mark.end() :]
        title = "" if line or items else title  # It reaches over code to a list.
        if items:
            found.append(_listed(lead, items))
        elif lead and line and len(lead) < _LONGEST_HEADING and not _HEADING.match(line):
            line = f"{lead} {line}"
        elif lead:
            found.append(lead)
        lead, items = "", []
        if _HEADING.match(line):
            lead = title = line.strip("#: ") + ":"
        elif line:
            found += _standing_alone(split_sentences(line))
            lead = found.pop() if line.endswith(":") and not mark else ""
            # A list also belongs to a line that is no sentence, such as "Files: a.py".
            if not (lead or mark or _SENTENCE_END.search(f"{line} ")) and _LIST_MARK.match(below):
                lead = found.pop() + ":"
    return list(filter(None, found))


def _standing_alone(sentences: list[str]) -> list[str]:
    """A sentence often takes its subject from the one before, so a paragraph is parted only at what is never quoted."""
    joined: list[str] = []
    for before, sentence in pairwise(["", *filter(None, sentences)]):
        if not (before and (leans_back(sentence) or retracts(before) or min(map(worth_of, (before, sentence))) > -1)):
            joined.append(cut(sentence, _LONGEST_PASSAGE))
        elif len(joined[-1]) + len(sentence) < _LONGEST_PASSAGE and not joined[-1].endswith("…"):
            joined[-1] += f" {sentence}"
        else:
            joined[-1] = joined[-1].rstrip(".…") + "…"
    return joined


def _listed(lead: str, items: list[str]) -> str:
    text = f"{lead} {'; '.join(items)}"
    if len(text) > _LONGEST_LIST and (end := text.rfind("; ", len(lead), _LONGEST_LIST - 2)) > 0:
        return f"{text[:end].removesuffix('…')}…"
    return cut(text, _LONGEST_LIST)


def _prose_lines(text: str) -> Iterator[str]:
    """Without Markdown's emphasis and links to files. A table or code is an empty line; a tree, a list item."""
    code: list[str] | None = None
    text = _BOLD_TITLE.sub("# ", text) if "**" in text else text
    for whole in (_LINK.sub(r"\1", text) if "](" in text else text).replace("**", "").split("\n"):
        if (line := whole.strip()).startswith("```"):
            if code is not None:
                yield f"- {folders}" if (folders := _folders_of(code)) else ""
            code = [] if code is None else None
        elif code is not None:
            code.append(whole)
        elif line:
            yield "" if line.startswith(("|", "---")) else line


def _folders_of(lines: list[str]) -> str:
    """Those of a drawn tree, on one line: `src/{core/{tools/}, utils/}`."""
    found = list(filter(None, map(_FOLDER_IN_TREE.match, lines))) if any("├─" in line for line in lines) else []
    text, indents = "", list[int]()
    for folder in found if len(found) >= _FEWEST_FOLDERS else ():
        while len(indents) > 1 and len(folder[1]) < indents[-1]:
            text += "}"
            indents.pop()
        if not indents or len(folder[1]) > indents[-1]:
            text += "{" * bool(indents) + folder[2]
            indents.append(len(folder[1]))
        else:
            text += f", {folder[2]}"
    return text + "}" * (len(indents) - 1)


def split_sentences(line: str) -> list[str]:
    ends = [end.end() for end in _SENTENCE_END.finditer(line)]
    return [line[start:end].rstrip() for start, end in pairwise([0, *ends, len(line)])] if ends else [line]


def _plain_words(text: str) -> list[str]:
    return text.lower().translate(_PUNCTUATION).split()


def without_pleasantry(passage: str) -> str:
    """Without "Yes," or "Good point." at its start. Nothing, if the rest makes no sense without the question."""
    if not (found := _PLEASANTRY.match(passage)):
        return passage
    rest = passage[found.end() :]
    return "" if _LEANS_BACK.match(rest[:10].capitalize()) else rest


@lru_cache(maxsize=4096)  # Condensing asks again.
def worth_of(passage: str) -> float:
    """Causes and choices count most, then work done. Below 0 is what soon goes stale: intents, offers and status."""
    lowered = passage.lower().replace("’", "'")
    words = lowered.translate(_PUNCTUATION).split()
    is_layout, has_name = "/{" in passage, "`" in passage or "_" in passage
    is_short = len(words) < 5 and max(filter(str.isalpha, passage), default="") < "\u0e00"
    is_crumb = is_short and not (is_layout or (has_name and not _REPORTING.isdisjoint(words)))
    is_partial = passage.endswith(("?", ":")) or "?;" in passage or _FRAGMENT.match(passage)
    if is_partial or is_crumb or _AHEAD.match(lowered) or _SAYS_NOTHING.match(lowered):
        return -1
    worth = 0.0
    if cues := _CUES.intersection(words):
        worth = 0.7 * min(2, len(cues & _EXPLAINING)) + 0.5 * min(2, len(cues & _REPORTING))
        if not cues.isdisjoint(_INTENDING) and _INTENT.search(lowered, 0, 60):
            return -1
        if not cues.isdisjoint(_UNFINISHED) and _NOT_YET.search(lowered):
            return -1
        if not (worth or cues.isdisjoint(_CHECKING)) and _STATUS.search(lowered):
            return -1
        worth += 0.8 * (not cues.isdisjoint(_CONCLUDING)) - 0.6 * (not cues.isdisjoint(_SUPPOSING))
    return worth + 0.5 * has_name + 3 * is_layout - 0.6 * leans_back(passage)


def leans_back(passage: str) -> bool:
    """Whether it needs the passage before it, as "That explains the delay" does."""
    return _LEANS_BACK.match(passage) is not None


def is_under_way(passage: str) -> bool:
    """Whether, said between tool calls, it tells how far the work or a guess has got. A bare remark does no more."""
    is_remark = len(passage.encode(errors="replace")) < _LONGEST_REMARK and worth_of(passage) <= 0
    return is_remark or _UNDER_WAY.search(passage) is not None


def without_intent(passage: str) -> str:
    """Without a closing "…, so I'm reading the log". Nothing, if the rest only led up to that."""
    if not (found := _TRAILING_INTENT.search(passage)):
        return passage
    return "" if passage.startswith(("Because", "Since", "If")) else passage[: found.start()] + "…"


def proposes(passage: str) -> bool:
    return bool(_PROPOSAL_HINTS.search(passage) and _PROPOSAL.search(passage))


def gives_reason(passage: str) -> bool:
    return not _REASONING.isdisjoint(_plain_words(passage))


def reports(passage: str, within: int | None = 4) -> bool:
    """Whether it tells of work that was done, within so many words of its start."""
    return not _DONE.isdisjoint(_plain_words(passage)[:within])


def diagnoses(passage: str) -> bool:
    return not _DIAGNOSING.isdisjoint(_plain_words(passage))


def retracts(passage: str) -> bool:
    """Whether it says that an earlier finding was wrong."""
    return _RETRACTING.search(passage) is not None or "misdiagnos" in passage or "I was wrong" in passage


def gives_up(text: str) -> bool:
    """Whether it takes back what the agent had just set out to do."""
    return text.startswith(("Wait", "Actually")) or _GIVING_UP.search(f" {text[:300]}") is not None


def undoes(passage: str) -> bool:
    """Whether it says which earlier work the agent takes back."""
    return ("revert" in passage or " und" in passage) and _UNDOING.search(f" {passage}") is not None


def concedes(reply: str) -> bool:
    """Whether it opens by granting that the person was right, and so that the reply before was not."""
    return _CONCEDING.search(reply, 0, 80) is not None


def objects(answer: str) -> bool:
    """Whether the person's message opens by turning down the reply before it."""
    return _OBJECTION.match(answer) is not None


def is_bare_answer(typed: str) -> bool:
    """Such as "yeah, let's do it" or "1+2", which means nothing without the question."""
    return len(typed) < _LONGEST_ANSWER and _ANSWERING.issuperset(_WORD.findall(typed.lower().translate(_NUMBERS)))


def opens_with_answer(typed: str) -> bool:
    return bool(_ANSWER.match(typed) or _CHOICE.match(typed)) or is_bare_answer(typed)


def question_in(reply: str, answer: str) -> str:
    """What the person answered: the options that they chose, or else the reply's last questions or its offer."""
    if choice := _CHOICE.match(answer):
        # Of several numbered lists, the last is taken, unless one calls its items options.
        lines = sorted(_prose_lines(reply), key=lambda line: line.lstrip("#- ").lower().startswith("option "))
        options = {found[1].lower(): line for line in lines if (found := _OPTION.match(line))}
        labels = "".join([choice[1], *_NUMBERED.findall(answer)]).lower()
        if chosen := [options[label] for label in dict.fromkeys(labels) if label in options]:
            return " … ".join(cut(line.lstrip("#- "), _LONGEST_PASSAGE // min(2, len(chosen))) for line in chosen)
    # A line that led to code or a table would seem to lead to the question.
    last = [passage for passage in passages_of(reply)[-3:] if not passage.endswith(":")]
    asked = [index for index, passage in enumerate(last) if "?" in passage or "？" in passage]
    if not asked and "```" in reply and not _OFFER.search("".join(last[-1:])):
        return ""  # "Run it" means the code.
    start = asked[0] if asked else len(last) - 1
    # "Shall I do that?" leans on what came before it.
    start -= start > 0 and len(last[start]) < _LONGEST_ANSWER
    return cut(" ".join(last[start : asked[-1] + 1 if asked else None]), _LONGEST_PASSAGE)


def telling_words(text: str) -> set[str]:
    """A quicker and rougher `key_words`."""
    return set(_plain_words(text)) - _COMMON


def key_words(text: str) -> list[str]:
    """The words that say what a text is about, in lower case, each once."""
    return [word for word in dict.fromkeys(_WORD.findall(text.lower())) if len(word) > 1 and word not in _COMMON]


def relevance(passage: str, focus: frozenset[str]) -> int:
    """How many of the words it has whole, as a plural, or as part of a snake_case or CamelCase name."""
    lowered = passage.lower()
    cased = passage if len(lowered) == len(passage) else lowered
    return sum([_has_word(cased, lowered, word) for word in focus if word in lowered])


def _has_word(text: str, lowered: str, word: str) -> bool:
    start = lowered.find(word)
    while start >= 0:
        end = start + len(word)
        if _is_break(text, start) and (_is_break(text, end) or (lowered[end] == "s" and _is_break(text, end + 1))):
            return True
        start = lowered.find(word, start + 1)
    return False


def _is_break(text: str, at: int) -> bool:
    """Scripts that are written without spaces can break anywhere."""
    if not 0 < at < len(text):
        return True
    before, after = text[at - 1], text[at]
    is_joined = before.isalnum() and after.isalnum() and max(before, after) < "\u0e00"
    return not is_joined or (after.isupper() and not before.isupper())
