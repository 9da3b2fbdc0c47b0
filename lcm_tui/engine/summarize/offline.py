"""The summarizer that needs no model. It quotes what the agent found, decided and did, in order and with its source.

It gives no verdict and no next step of its own: those go stale in a summary, and the working state has them.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby, takewhile
from operator import attrgetter
from typing import NamedTuple

from lcm_tui.core.events import Original
from lcm_tui.core.settings import OFFLINE
from lcm_tui.core.strings import one_line, regex, span_label
from lcm_tui.core.summaries import OPAQUE, POINTER, Summary
from lcm_tui.core.tokens import text_tokens
from lcm_tui.engine.summarize.protocol import Brief, Written
from lcm_tui.text import passages, rules
from lcm_tui.text.actions import action_of, bare_command
from lcm_tui.text.composed import inert
from lcm_tui.text.names import base_name
from lcm_tui.text.passages import CODE_NAME, SECOND_THOUGHT, cut, passages_of, worth_of
from lcm_tui.text.typed import sentences_of

NOTHING = "(Nothing to quote.)"
_GAP = " … "
"""Between passages of one message."""
_USER, _REPLY, _ASIDE, _CALL, _OUTPUT = "user", "agent's reply", "agent, while working", "tool call", "tool output"
_OWN_LINE = regex(
    rf"- (#(\d{{1,12}})(?:–\d+)? ({_USER}|{_REPLY}|{_ASIDE}|{_CALL}|{_OUTPUT}|summary)[^:]{{0,90}}): (.+)"
)
_HEADING = regex(r"#+ .{1,60}|(?:\d+\. )?\*\*[^*]{1,60}\*\*:?|(?:\d+\. )?[A-Z][\w ,&/-]{1,40}:")
_GOES_STALE = regex(r"\b(?:next|open|pending|remaining|current|in progress|state)\b|^commands|^errors$", re.I)
_OF_THE_USER = regex(r"constraint|request|intent|preference|user|instruction|goal", re.IGNORECASE)
_LONGEST_REPLY, _LONGEST_REQUEST, _LONGEST_CALL = 8000, 300, 100
_LONGEST_WAITING = 600
_MOST_FOCUS_WORDS, _FOCUS_LINES = 24, 6
_WORTHWHILE, _WORTH_OF_UNDOING = 1.0, 4.0
_RECENCY = 0.6
_MISFITS_TOLERATED = 8
_EDIT_REACH = 10
_SAME = 0.7
"""A passage adds nothing if a better one has this share of its key words."""
_RETRACTION_REACH, _SAME_SUBJECT = 40, 3
"""A retraction takes back the diagnoses within so many messages, and older ones that share so many words with it."""
_THIN = 0.2
"""A summary that fills less of its target than this also takes passages of little worth."""


class Excerpt(NamedTuple):
    position: int
    rank: int
    """Its place in its source."""
    label: str
    """Where it comes from, such as `#14 agent's reply to #12`."""
    text: str
    worth: float
    """Below 0, it is never quoted."""


class OfflineSummarizer:
    model = ""

    def write(self, brief: Brief) -> Written:
        focus = frozenset(passages.key_words(brief.focus)[:_MOST_FOCUS_WORDS])
        messages = [source for source in brief.sources if isinstance(source, Original)]
        found = list(_of_messages(messages, brief, focus))
        for source in brief.sources:
            if isinstance(source, Summary) and source.method not in (POINTER, OPAQUE):
                found += _of_summary(source, brief.has_words)
        ranked = _ranked(found, focus, brief.after)
        chosen = _in_context(_choose(ranked, brief.target, brief.beside))
        if not chosen:
            chosen = _choose(list(_of_calls(messages)), brief.target, ())
        while chosen and text_tokens(inert(text := _written(chosen))) > brief.target:
            chosen.pop()
        if not chosen:
            text = NOTHING if text_tokens(NOTHING) <= brief.target else "…"
        return Written(text, OFFLINE)


def _of_messages(messages: Sequence[Original], brief: Brief, focus: frozenset[str]) -> Iterator[Excerpt]:
    request = f" to #{brief.request}" if brief.request else ""
    aside: list[Excerpt] = []
    known = [*messages, *brief.after]
    for index, (entry, message) in enumerate(messages):
        at = entry.position
        if typed := message.typed:
            request = f" to #{at}"
            if not brief.has_words:
                yield from _of_typed(typed, at)
        elif entry.origin == "agent" and (prose := message.prose):
            yield from () if passages.gives_up(prose) else aside
            prose, following = cut(prose, _LONGEST_REPLY), known[index + 1 : index + 4]
            # A short reply that a notice follows is said while a job or a sub-agent runs.
            if entry.calls or (len(prose) < _LONGEST_WAITING and following and following[0].entry.origin == "injected"):
                aside = _of_aside(at, passages_of(SECOND_THOUGHT.split(prose)[-1]), known[index : index + _EDIT_REACH])
            else:
                aside = []
                yield from _of_reply(at, f"#{at} {_REPLY}{request}", passages_of(prose), following)
                request = ""  # A further reply is to a command or a notice.
        elif focus and entry.results:
            lines = (cut(line.strip(), _LONGEST_REQUEST) for line in message.text.split("\n"))
            hits = [(passages.relevance(line, focus), rank, line) for rank, line in enumerate(lines)]
            best = sorted((hit for hit in hits if hit[0]), key=lambda hit: -hit[0])[:_FOCUS_LINES]
            yield from (Excerpt(at, rank, f"#{at} {_OUTPUT}", line, 0) for _, rank, line in best)
    yield from aside


def _of_reply(position: int, label: str, texts: list[str], following: Sequence[Original]) -> Iterator[Excerpt]:
    """What was done stands. A conclusion stands unless the person disputed it, and a proposal if they took it up."""
    answer = following[0].message.typed if following else ""
    replies = (message.prose for entry, message in following if entry.origin == "agent")
    if answer and (passages.objects(answer) or any(map(passages.concedes, replies))):
        texts = [text if passages.reports(text) else "" for text in texts]
        yield Excerpt(position, -1, label, "", -1)  # It still ends its turn.
    elif answer and not passages.opens_with_answer(answer):
        texts = ["" if passages.proposes(text) else text for text in texts]
    yield from _of_agent(position, label, texts)


def _of_aside(position: int, texts: list[str], onwards: Sequence[Original]) -> list[Excerpt]:
    """What the agent sets out to do is a decision if an edit follows, and else soon over."""
    if not any(worth_of(text) > -1 or passages.undoes(text) for text in texts):
        return []
    edit = _next_edit(onwards)
    texts = texts if edit else list(map(passages.without_intent, texts))
    return list(_of_agent(position, f"#{position} {_ASIDE}{edit}", texts))


def _failed_calls(messages: Sequence[Original]) -> set[str]:
    results = (result for _, message in messages for result in message.blocks("tool_result"))
    return {result["tool_use_id"] for result in results if result.get("is_error")}


def _next_edit(messages: Sequence[Original]) -> str:
    """What the agent says of the code just before it edits it holds only until then."""
    failed = _failed_calls(messages)
    for _, message in takewhile(lambda original: original.entry.origin != "human", messages):
        for call in message.blocks("tool_use"):
            if call["id"] not in failed and (action := action_of(call)).kind == "change":
                return f", before an edit to {one_line(base_name(action.subjects[0]), 60).replace(':', ' ')}"
    return ""


def _of_typed(typed: str, position: int) -> Iterator[Excerpt]:
    for sentence in sentences_of(typed):
        if sentence.kind == "typed" and (text := cut(" ".join(sentence.text.split()), _LONGEST_REQUEST)):
            worth = _request_worth(text, sentence.worth, sentence.place, position)
            yield Excerpt(position, sentence.place, f"#{position} {_USER}", text, worth)


def _request_worth(text: str, standing: float, rank: int, position: int) -> float:
    """Rules outlast all else, and the first message sets the task."""
    if passages.is_bare_answer(text):
        return -1
    return max(0, 1.5 + 1.5 * standing + (3 if position == 1 else 1) / (1 + rank))


def _of_agent(position: int, label: str, texts: list[str]) -> Iterator[Excerpt]:
    """A reply puts its outcome first. What is said on the way to it counts only for its findings."""
    start, lead = (0.4, 0.3) if _ASIDE in label else (0.6, 1.0)
    taken = 0
    for rank, whole in enumerate(texts):
        text = passages.without_pleasantry(whole)
        if passages.undoes(text) and (_ASIDE in label or passages.reports(text)):
            # What it takes back may stand in an earlier summary.
            yield Excerpt(position, rank, label, text, _WORTH_OF_UNDOING)
        elif text and (worth := worth_of(text)) > -1 and not (_ASIDE in label and passages.is_under_way(text)):
            taken += 1
            yield Excerpt(position, rank, label, text, max(0, start + worth + lead / taken - 0.04 * taken))


def _of_calls(messages: Sequence[Original]) -> Iterator[Excerpt]:
    """For a stretch in which nothing was said. A call that failed or was refused would read as done."""
    failed = _failed_calls(messages)
    for entry, message in reversed(messages):
        for rank, call in enumerate(call for call in message.blocks("tool_use") if call["id"] not in failed):
            subject = bare_command(action_of(call).subjects[0]).partition("\n")[0]
            text = cut(f"{call['name']} {subject}".strip(), _LONGEST_CALL)
            yield Excerpt(entry.position, rank, f"#{entry.position} {_CALL}", text, 0)


def _of_summary(summary: Summary, has_words: bool) -> Iterator[Excerpt]:
    """Ours, a model's or another agent's."""
    heading = ""
    for number, line in enumerate(filter(None, map(str.strip, summary.text.split("\n")))):
        if own := _OWN_LINE.fullmatch(line):
            label, position, source, texts = own[1], int(own[2]), own[3], own[4].split(_GAP)
        elif _HEADING.fullmatch(line):
            heading = line.strip("#*: 0123456789.").replace(":", "")
            continue
        elif line == NOTHING or _GOES_STALE.search(heading) or (has_words and "user messages" in heading.lower()):
            continue
        else:
            label = f"{span_label(summary.first, summary.last)} summary" + f", {heading}" * bool(heading)
            position, source, texts = summary.first, "summary", passages_of(line)
        if source in (_REPLY, _ASIDE):
            yield from _of_agent(position, label, texts)
        elif not (source == _USER and has_words):
            for rank, text in enumerate(texts):
                yield Excerpt(
                    position, 1000 * number + rank, label, text, _kept_worth(source, label, text, rank, position)
                )


def _kept_worth(source: str, label: str, text: str, rank: int, position: int) -> float:
    if source == _USER or (source == "summary" and _OF_THE_USER.search(label)):
        return _request_worth(text, rules.standing(text), rank, position)
    # Whoever wrote a summary has already judged its lines to matter.
    return 2 + worth_of(text) if source == "summary" else 0


def _ranked(found: list[Excerpt], focus: frozenset[str], after: Sequence[Original]) -> list[Excerpt]:
    """Best first. Without what was later taken back or changed, or guesses on the way to a reply."""
    positions = [excerpt.position for excerpt in found]
    first, last = min(positions, default=0), max(positions, default=0)
    retractions = [(one.position, passages.telling_words(one.text)) for one in found if passages.retracts(one.text)]
    replies = [(e.position, one.prose[:_LONGEST_REPLY]) for e, one in after if e.origin == "agent" and not e.calls]
    said = sorted((one.position, one.text) for one in found if _REPLY in one.label)
    said += [(at, line) for at, prose in replies for line in prose.split("\n") if worth_of(line) > -1]
    asked = [entry.position for entry, _ in after if entry.origin == "human"]
    last_reply = max((at for at, _ in said if not asked or at < asked[0]), default=0)
    changed = {name: at for at, text in said if passages.reports(text, None) for name in CODE_NAME.findall(text)}
    ranked = []
    for position, rank, label, text, worth in found:
        if position < last_reply and _ASIDE in label and not (focus or _outlasts_its_turn(text)):
            continue
        is_outdated = " agent" in label and any(changed.get(name, 0) > position for name in CODE_NAME.findall(text))
        if is_outdated and not (passages.reports(text, None) or passages.gives_reason(text)):
            continue
        if worth >= 0 and not (retractions and " agent" in label and _is_taken_back(position, text, retractions)):
            worth += 4 * passages.relevance(text, focus) if focus else 0
            worth += _RECENCY * (position - first) / (last - first + 1) * (worth >= _WORTHWHILE) - len(text) / 1500
            ranked.append(Excerpt(position, rank, label, text, worth))
    return sorted(ranked, key=attrgetter("worth", "position"), reverse=True)


def _outlasts_its_turn(aside: str) -> bool:
    """The reply has the last word on what was wrong, but often leaves out why a thing was done as it was."""
    is_settled = passages.gives_reason(aside) or passages.reports(aside)
    return passages.undoes(aside) or (is_settled and not passages.diagnoses(aside))


def _is_taken_back(position: int, text: str, retractions: list[tuple[int, set[str]]]) -> bool:
    return passages.diagnoses(text) and any(
        at - position < _RETRACTION_REACH or len(words & passages.telling_words(text)) >= _SAME_SUBJECT
        for at, words in retractions
        if at > position
    )


def _choose(ranked: list[Excerpt], target: int, beside: Sequence[str]) -> list[Excerpt]:
    """Without what is said already, here or in the summaries `beside` this one."""
    elsewhere = frozenset[str]().union(*map(_quoted, beside))
    chosen: list[Excerpt] = []
    said: list[set[str]] = []
    labels: set[str] = set()
    left, misfits = target, 0
    for excerpt in ranked:
        if misfits > _MISFITS_TOLERATED or (excerpt.worth < _WORTHWHILE and target - left > _THIN * target):
            break
        if excerpt.text in elsewhere:
            continue
        cost = text_tokens(excerpt.text if excerpt.label in labels else f"\n- {excerpt.label}: {excerpt.text}") + 1
        if cost > left:
            misfits += 1
        elif not _is_said(words := passages.telling_words(excerpt.text), said):
            chosen.append(excerpt)
            said.append(words)
            labels.add(excerpt.label)
            left -= cost
    return chosen


def _in_context(chosen: list[Excerpt]) -> list[Excerpt]:
    """Without the agent's passages that lean on one that is left out."""
    kept = set[tuple[int, int]]()
    for position, rank, label, text, _ in sorted(chosen):
        if not (" agent" in label and passages.leans_back(text)) or (position, rank - 1) in kept:
            kept.add((position, rank))
    return [excerpt for excerpt in chosen if excerpt[:2] in kept]


def _is_said(words: set[str], said: list[set[str]]) -> bool:
    return max(map(len, map(words.intersection, said)), default=0) > _SAME * len(words)


@lru_cache(maxsize=64)
def _quoted(summary: str) -> frozenset[str]:
    return frozenset(text for line in summary.split("\n") for text in line.partition(": ")[2].split(_GAP))


def _written(chosen: list[Excerpt]) -> str:
    lines = groupby(sorted(chosen), attrgetter("label"))
    return "\n".join(f"- {label}: {_GAP.join(excerpt.text for excerpt in group)}" for label, group in lines)
