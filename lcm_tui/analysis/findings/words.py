"""The person's words: instructions that a compaction possibly lost, and what they then had to say again."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain, groupby, takewhile
from typing import NamedTuple

from lcm_tui.analysis.findings.finding import SUBJECT, Evidence, Finding
from lcm_tui.analysis.history import Cut, History
from lcm_tui.analysis.instructions import Instruction, given_in, judged
from lcm_tui.analysis.tool_calls import shortened
from lcm_tui.core.tokens import text_tokens
from lcm_tui.text.overlap import content_words
from lcm_tui.text.typed import Sentence, sentences_of

_FEWEST_WORDS, _FEWEST_WORDS_OF_A_RULE = 6, 3
_ALIKE, _RULES_ALIKE = 0.75, 0.6
_MOST_COMPARED = 40
_LONGEST_RULE, _OF_THE_MOMENT, _PARTICULAR_WEIGHT = 160, ("this ", "that ", "these ", "it "), 0.1
"""A long instruction, or one about the thing at hand, has often been carried out by the time that it is lost."""
_REMEDY = (
    "`lcm-tui note` gives your words back now; in Claude Code and Codex, `lcm-tui install` does so after every "
    "compaction. A rule that always holds belongs in CLAUDE.md or AGENTS.md."
)


class _Saying(NamedTuple):
    position: int
    text: str
    words: frozenset[str]
    is_rule: bool


def forgotten_words(history: History, harm_of_lost: float, harm_of_repeated: float) -> Iterator[Finding]:
    if any(cut.is_compaction for cut in history.cuts):
        typed = [(position, text, sentences_of(text, position)) for position, text in history.typed]
        with_rules = [(position, text) for position, text, sentences in typed if any(s.is_rule for s in sentences)]
        yield from _lost_words(history, with_rules, harm_of_lost)
        yield from _repeated_words(history, {position: sentences for position, _, sentences in typed}, harm_of_repeated)


def _lost_words(history: History, typed: list[tuple[int, str]], harm: float) -> Iterator[Finding]:
    """Each instruction once, at the compaction that lost it."""
    given = [each for message in typed for each in given_in([message])]
    waiting: dict[int, list[Instruction]] = defaultdict(list)
    sayings: dict[str, list[int]] = defaultdict(list)
    for each in given:
        sayings[each.text].append(each.position)
        if each.position in history.left:
            waiting[history.left[each.position].step].append(each)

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
        yield from (_lost(cut, each, harm) for each in lost)


def _missing(history: History, cut: Cut, summary: str, instructions: list[Instruction]) -> list[Instruction]:
    """Those that neither the summary says, nor what came with it: a client's instruction files, or our note."""
    following = map(history.message, range(history.position_at(cut.step) + 1, len(history.messages) + 1))
    added = (line for line in takewhile(lambda line: line.origin != "agent", following) if line.origin == "injected")
    verbatim = "\n".join([summary, cut.notes(), *(history.read(line.position).prose for line in added)])
    reworded = judged([each for each in instructions if each.text not in verbatim], summary)
    return [each for each in reworded if not each.is_kept]


def _lost(cut: Cut, lost: Instruction, harm: float) -> Finding:
    closest = Evidence("The summary's closest sentence", shortened(lost.closest, 300))
    evidence = (
        Evidence(f"You wrote it in message #{lost.position}", lost.text, lost.position),
        closest if lost.closest else Evidence("Nothing in the summary is close to it"),
    )
    wording = f"The compaction at step {cut.step} possibly lost your instruction “{SUBJECT}”"
    is_general = len(lost.text) <= _LONGEST_RULE and not lost.text.lower().startswith(_OF_THE_MOMENT)
    place, harm = (cut.step, lost.position), harm * (1 - lost.overlap) * (1 if is_general else _PARTICULAR_WEIGHT)
    tokens = text_tokens(lost.text)
    return Finding("lost_words", "lost", *place, tokens, None, harm, wording, lost.text, evidence, _REMEDY)


def _repeated_words(history: History, typed: dict[int, list[Sentence]], harm: float) -> Iterator[Finding]:
    """At most one for each message."""
    compactions = [cut for cut in history.cuts if cut.is_compaction]

    def passed(pair: tuple[_Saying, _Saying]) -> int:
        return bisect_right(compactions, history.message(pair[1].position).step, key=lambda cut: cut.step)

    for count, group in groupby(_said_again(history, typed), passed):
        cut, pairs = compactions[max(0, count - 1)], list(group)
        said = [Instruction(first.text, first.position) for first, _ in pairs]
        lost = {each.text for each in _missing(history, cut, cut.summary() or "", said)}
        by_message = {now.position: (first, now) for first, now in reversed(pairs) if first.text in lost}
        yield from (_repeated(history, first, now, harm) for first, now in by_message.values())


def _said_again(history: History, typed: dict[int, list[Sentence]]) -> Iterator[tuple[_Saying, _Saying]]:
    """A sentence that has left the prompt, with a later one like it. What is said out of habit does not count."""
    by_word: dict[str, list[_Saying]] = defaultdict(list)
    for position, sentences in typed.items():
        step, sayings = history.message(position).step, list(_sayings(sentences))
        for now in sorted(sayings, key=lambda saying: not saying.is_rule) if step > history.cuts[0].step else ():
            sharing = Counter(chain.from_iterable(by_word[word][-_MOST_COMPARED:] for word in now.words))
            compared = (saying for saying, count in sharing.items() if count >= _FEWEST_WORDS_OF_A_RULE)
            alike = sorted(saying for saying in compared if _is_alike(saying, now))
            is_habit = len(alike) > 1 and not now.is_rule
            if alike and not is_habit and all(history.is_gone(each.position, step) for each in alike):
                yield alike[-1], now
        for saying in sayings:
            for word in saying.words:
                by_word[word].append(saying)


def _sayings(sentences: list[Sentence]) -> Iterator[_Saying]:
    for sentence in sentences:
        if sentence.kind == "typed" and (sentence.is_rule or not sentence.text.endswith(("?", "？"))):
            words = content_words(sentence.text)
            if len(words) >= _FEWEST_WORDS_OF_A_RULE:
                yield _Saying(sentence.position, sentence.text, words, sentence.is_rule)


def _is_alike(first: _Saying, second: _Saying) -> bool:
    shared = len(first.words & second.words)
    fewer, more = sorted([len(first.words), len(second.words)])
    if first.is_rule or second.is_rule:
        return shared >= max(_FEWEST_WORDS_OF_A_RULE, _RULES_ALIKE * fewer, more / 3)
    return shared >= max(_FEWEST_WORDS, _ALIKE * fewer, more / 2)


def _repeated(history: History, first: _Saying, now: _Saying, harm: float) -> Finding:
    left = history.left[first.position].step
    evidence = (
        Evidence(f"You first wrote it in message #{first.position}", first.text, first.position),
        Evidence(f"That message left the prompt at step {left}"),
        Evidence(f"You wrote it again in message #{now.position}", now.text, now.position),
    )
    wording = f"You had to say again what the compaction at step {left} had dropped: “{SUBJECT}”"
    place = (history.message(now.position).step, now.position)
    tokens = text_tokens(now.text)
    return Finding("repeated_words", "repeated", *place, tokens, None, harm, wording, now.text, evidence, _REMEDY)
