"""What a compaction made the agent forget: a standing rule of the person's, or something that it had already done."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from lcm_tui.analysis.findings.finding import SUBJECT, Evidence, Finding
from lcm_tui.analysis.history import Cut, History, ToolUse
from lcm_tui.analysis.instructions import Instruction, judged
from lcm_tui.analysis.tool_calls import name_of, shortened
from lcm_tui.analysis.why.deeds import targets_of
from lcm_tui.analysis.why.fixes import named_by
from lcm_tui.analysis.why.statements import forbids, words_of
from lcm_tui.analysis.why.wishes import bare, wishes_of
from lcm_tui.clients.permissions import Target
from lcm_tui.core.strings import counted
from lcm_tui.core.tokens import text_tokens
from lcm_tui.text.commands import Output, outside_effects
from lcm_tui.text.overlap import content_words

_FOR_GOOD = re.compile(r"(?:never|always)\b|.*\b(?:from now on|going forward|at all times)\b", re.IGNORECASE)
_OF_THE_MOMENT = re.compile(r"\b(?:this|these|here|yet|for now)\b|\?", re.IGNORECASE)
_MOST_CALLS = 300
_MOSTLY_THERE = 0.7
"""A summary with this share of a rule's words has most likely spread it over several sentences."""
_KEEP_WORDS = (
    "`lcm-tui note` gives your words back now, and `lcm-tui install` keeps them through every compaction. "
    "A rule that always holds belongs in the project's memory file."
)


def lost_rules(history: History, harm: float) -> Iterator[Finding]:
    """Each once, at the compaction that lost it.

    Most instructions are carried out before they are lost. So a rule counts only if it says that it is for good, or
    if the agent went on to do what it forbids.
    """
    waiting: dict[int, list[Instruction]] = defaultdict(list)
    sayings: dict[str, list[int]] = defaultdict(list)
    for position, text in history.typed if history.cuts else ():
        for wish in wishes_of(text):
            if wish.is_rule and not _OF_THE_MOMENT.search(wish.text):
                sayings[wish.text].append(position)
                if position in history.left:
                    waiting[history.left[position].step].append(Instruction(wish.text, position))

    def is_said_since(each: Instruction, cut: Cut) -> bool:
        later = sayings[each.text][bisect_right(sayings[each.text], each.position) :][:1]
        return any(history.message(position).step < cut.step for position in later)

    held: list[Instruction] = []
    for cut in history.cuts:
        held = [each for each in held + waiting[cut.step] if not is_said_since(each, cut)]
        if not held or not cut.is_compaction or (summary := cut.summary()) is None:
            continue
        lost = _missing(history, cut, summary, held)
        texts = {each.text for each in lost}
        held = [each for each in held if each.text not in texts]
        for each in lost:
            if (breach := _breach(history, cut, each.text)) or _FOR_GOOD.match(bare(each.text)):
                yield _lost(history, cut, each, breach, harm)


def _missing(history: History, cut: Cut, summary: str, instructions: list[Instruction]) -> list[Instruction]:
    """Those that neither the summary says, nor what came with it: a client's instruction files, or our note."""
    following = map(history.message, range(history.position_at(cut.step) + 1, len(history.messages) + 1))
    added = (line for line in takewhile(lambda line: line.origin != "agent", following) if line.origin == "injected")
    verbatim = "\n".join([summary, cut.notes(), *(history.read(line.position).prose for line in added)])
    reworded = judged([each for each in instructions if each.text not in verbatim], summary)
    missing = [(each, content_words(each.text)) for each in reworded if not each.is_kept]
    has = content_words(summary if missing else "")
    return [each for each, words in missing if len(words & has) < _MOSTLY_THERE * len(words)]


def _breach(history: History, cut: Cut, rule: str) -> ToolUse | None:
    """The first later call whose command or path a prohibition names."""
    if not forbids(rule):
        return None
    first = bisect_right(history.tool_uses, history.position_at(cut.step), key=lambda use: use.call[0])
    later = (use for use in history.tool_uses[first : first + _MOST_CALLS] if use.kind in ("change", "command"))
    return next((use for use in later if named_by(rule, map(_near_end, targets_of(use.block)))), None)


def _near_end(target: Target) -> Target:
    """The folders above a project have its name in them, which its rules often mention."""
    return target._replace(name="/".join(target.name.split("/")[-3:]))


def _lost(history: History, cut: Cut, lost: Instruction, breach: ToolUse | None, harm: float) -> Finding:
    closest = Evidence("The summary's closest sentence", shortened(lost.closest, 300))
    evidence = [
        Evidence(f"You wrote it in #{lost.position}", lost.text, lost.position),
        closest if lost.closest else Evidence("Nothing in the summary is close to it"),
    ]
    if breach:
        evidence.append(
            Evidence(f"The agent then, in #{breach.call[0]}", name_of(breach.block).strip("`"), breach.call[0])
        )
    wording = f"The compaction after #{history.position_at(cut.step)} possibly lost your rule “{SUBJECT}”"
    place, harm = (cut.step, lost.position), harm * (1 - lost.overlap) * (2 if breach else 1)
    tokens = text_tokens(lost.text)
    return Finding("lost_words", "lost", *place, tokens, None, harm, wording, lost.text, tuple(evidence), _KEEP_WORDS)


# What others can see, done once before a compaction and again after it.

_MAY_POST = re.compile("gh |glab |curl ")
_HARMLESS_TWICE = re.compile(
    r"(?!gh |glab |curl |mcp__)|(?:gh|glab) \w+ (?:edit|ready|close|reopen|merge|rerun|run|upload|delete)\b"
    r"|.*(?:-X|--method|--request)[ =]?(?:PATCH|PUT|DELETE)|mcp__\S*(?:update|save|close|delete|merge)"
)
_THREAD = re.compile(
    r"comments/(\d+)/replies|in_reply_to\w*[\"']?[=:] ?(\d+)|addPullRequestReviewThreadReply.*?(PRRT_[\w-]+)", re.S
)
_TITLE = re.compile(r"""(\S+ \S+ create) .*?--title[ =](["'])(.+?)\2|(mcp__\S+) (?:.* )?title=(.+?)(?= \w+=|$)""", re.S)
_FROM_ELSEWHERE = re.compile(r"\$(?!\(cat <<)|-file\b|--input|--fill|[ =]@")
_FEWEST_WORDS = 8
"""A shorter comment is most often a command to a bot, and meant to be repeated."""
_ALIKE = 0.6
_CHECK_FIRST = (
    "Look whether the second should be deleted. `lcm-tui install` keeps a list of what was posted through every "
    "compaction."
)


class _Effect(NamedTuple):
    use: ToolUse
    text: str

    @property
    def position(self) -> int:
        return self.use.call[0]


def done_twice(history: History, harm: float) -> Iterator[Finding]:
    """One finding for each compaction."""
    seen: dict[str, _Effect] = {}
    pairs: dict[int, list[tuple[_Effect, _Effect]]] = defaultdict(list)
    for now in _effects(history) if history.cuts else ():
        if identity := _identity(now.text):
            first = seen.get(identity)
            if first and history.is_gone(first.position, history.message(now.position).step):
                pairs[history.left[first.position].step].append((first, now))
            seen[identity] = now
    for step, group in pairs.items():
        # One more reply in a thread may be a new one, unless it says the same.
        if len(group) > 1 or _is_alike(*group[0]):
            yield _twice(history, step, group, harm)


def _effects(history: History) -> Iterator[_Effect]:
    for use in history.tool_uses:
        may_post = use.kind == "command" and _MAY_POST.search(use.action.subjects[0], 0, 2000)
        if use.result and (may_post or use.name.startswith("mcp__")):
            texts = [text for text in outside_effects(use.block) if not _HARMLESS_TWICE.match(text)]
            if texts and not (output := Output.of(history.block(use.result))).failed and not output.error_line():
                yield from (_Effect(use, text) for text in texts)


def _identity(effect: str) -> str:
    """The thread that it replies in, the title that it creates, or else all of it. Empty if that cannot be told."""
    if found := _THREAD.search(effect) or _TITLE.match(effect):
        return " ".join(filter(None, found.groups()))
    is_telling = not _FROM_ELSEWHERE.search(effect) and len(words_of(effect)) >= _FEWEST_WORDS
    return " ".join(effect.split()) if is_telling else ""


def _is_alike(first: _Effect, second: _Effect) -> bool:
    one, other = (content_words(each.text) for each in (first, second))
    return not _THREAD.search(first.text) or len(one & other) >= _ALIKE * len(one | other)


def _twice(history: History, step: int, pairs: list[tuple[_Effect, _Effect]], harm: float) -> Finding:
    first, second = pairs[0]
    evidence = (
        Evidence(f"First in #{first.position}", shortened(first.text, 400), first.position),
        Evidence(f"Again in #{second.position}", shortened(second.text, 400), second.position),
    )
    things = counted(len(pairs), "thing") if len(pairs) > 1 else "something"
    wording = f"After the compaction at #{history.position_at(step)} the agent posted {things} a second time: {SUBJECT}"
    place, subject = (history.message(second.position).step, second.position), f"`{shortened(second.text)}`"
    return Finding(
        "done_twice", "twice", *place, 0, None, harm * len(pairs) ** 0.5, wording, subject, evidence, _CHECK_FIRST
    )
