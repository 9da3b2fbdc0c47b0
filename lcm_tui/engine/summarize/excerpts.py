"""The passages that the offline summarizer chooses from, each with a heading and a worth."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from lcm_tui.core.events import Original
from lcm_tui.core.messages import Block, content_text
from lcm_tui.core.summaries import OPAQUE, POINTER, Summary
from lcm_tui.engine.summarize.protocol import Brief
from lcm_tui.text import actions, passages
from lcm_tui.text.actions import FileUse, action_of, bare_command, file_uses
from lcm_tui.text.names import folder_of
from lcm_tui.text.passages import NOTHING, WORTHWHILE, Statement, cut, is_layout, passages_of, standing
from lcm_tui.text.typed import sentences_of

FOCUS = "On the focus"
GOAL = "Goal"
REQUESTS = "Requests and constraints"
DECISIONS = "Decisions and findings"
STATE = "State of the work"
ANSWERS = "Answers given"
NOTES = "Found on the way"
CHANGED = "Files changed"
READ = "Files read"
COMMANDS = "Commands"
ERRORS = "Errors"
OTHER = "Other"
NEXT = "Next, at that point"
HEADINGS = (GOAL, REQUESTS, FOCUS, DECISIONS, STATE, ANSWERS, NOTES, CHANGED, COMMANDS, ERRORS, READ, OTHER, NEXT)
PROSE = (REQUESTS, DECISIONS, STATE, ANSWERS, NOTES, NEXT)
HEADLINE, LAYOUT = 2.0, 6.0
"""The worth of a reply's first passage that says something, and of a tree of folders."""
FIRST_REQUEST = "See the user's first request."
NOTHING_OPEN = "The agent had answered, and named no step as open. It was the user's turn."
GAP = " … "
"""Between passages of one message."""


class Excerpt(NamedTuple):
    heading: str
    position: int
    """The message that it comes from; 0 if that is not known."""
    rank: int
    """Its place in its source."""
    text: str
    worth: float
    """Comparable under one heading only."""


# Excerpts of tool calls and their results.

LONGEST_ERROR = 260
_LONGEST_LINE = 130
_TRAPPINGS = re.compile(
    r"""^(?:#.*\n)+|^git add [^&\n]{1,500}&& (?=git commit)|\$\(cat <<'?EOF'?\n| 2>&1| \| (?:head|tail) -(?:n )?\d+"""
)
_OPENS_TEXT = re.compile(r"""(?:<<-? ?['"]?\w+['"]?|^.{,60} -[cme] ['"])$""")


class Work:
    """What the tool calls came to: files where they are now, each command's last run, and errors not since mended."""

    def __init__(self) -> None:
        self._calls: dict[str, tuple[Block, int]] = {}
        self._files: dict[str, Excerpt] = {}
        self._commands: dict[str, Excerpt] = {}
        self._errors: dict[str, Excerpt] = {}
        self._others: list[Excerpt] = []
        self._plan: list[Excerpt] = []

    def take_in(self, turn: list[Original]) -> bool:
        """Returns whether the turn did more than look."""
        did_something = False
        for entry, message in turn:
            for block in message.content if entry.calls or entry.results else ():
                if block["type"] == "tool_use":
                    self._calls[block["id"]] = block, entry.position
                elif block["type"] == "tool_result" and (call := self._calls.pop(block["tool_use_id"], None)):
                    did_something |= self._answered(*call, block, entry.position, bool(message.typed))
        return did_something

    def excerpts(self) -> list[Excerpt]:
        for call, position in self._calls.values():
            self._others.append(_other(call, action_of(call).subjects[0], position))
        return [*self._files.values(), *self._commands.values(), *self._errors.values(), *self._others, *self._plan]

    def _answered(self, call: Block, position: int, result: Block, result_position: int, is_typed_on: bool) -> bool:
        action, failed = action_of(call), bool(result.get("is_error"))
        if failed and is_typed_on:
            return False  # The person refused it.
        uses = [] if failed else file_uses(call, action)
        for use in uses:
            self._use(use)
        line = _command_line(action.subjects[0]) if action.kind == "command" else ""
        worth = actions.command_worth(line) if line else 0
        if action.kind == "other":
            self._others.append(_other(call, action.subjects[0], position))
            self._plan = _open_steps(call, position, self._plan)
        # What was only looked at may be full of the word "error".
        text = content_text([result]) if failed or worth >= WORTHWHILE else ""
        key = " ".join(line.split()[:3]) or action.subjects[0]
        if line:
            outcome = (actions.outcome(text) or "failed" * failed) if worth >= WORTHWHILE else ""
            run = Excerpt(COMMANDS, position, 0, f"{line} → {outcome}" if outcome else line, worth)
            self._commands[line if "commit" in key else key] = run
        self._errors.pop(key, None)
        if error := actions.error_line(text) or (actions.first_telling_line(text) if failed else ""):
            is_slip = worth < WORTHWHILE
            error = cut(error, LONGEST_ERROR)
            self._errors[key] = Excerpt(ERRORS, result_position, 0, error, 0.5 if is_slip else 1 + failed)
        elif worth >= actions.CHECKING and not failed:
            self._errors.clear()
        return worth >= WORTHWHILE or any(use.use != "read" for use in uses)

    def _use(self, use: FileUse) -> None:
        if use.use in ("moved", "deleted"):
            for path in [path for path in self._files if use.after(path) is not None]:
                excerpt = self._files.pop(path)
                if use.use == "moved" and (to := use.after(path)):
                    self._files[to] = excerpt._replace(text=to)
        elif ", " not in use.path:
            known = self._files.get(use.path)
            heading = CHANGED if use.use == "changed" or (known and known.heading == CHANGED) else READ
            self._files[use.path] = Excerpt(heading, 0, 0, use.path, known.worth + 0.2 if known else WORTHWHILE)


def _other(call: Block, subject: str, position: int) -> Excerpt:
    return Excerpt(OTHER, position, 0, _first_line(f"{call['name']} {subject}"), 0.5)


def _open_steps(call: Block, position: int, earlier: list[Excerpt]) -> list[Excerpt]:
    """What is unfinished in the agent's list of things to do, if this call writes that list."""
    arguments = call.get("input")
    steps = (arguments.get("todos") or arguments.get("plan")) if isinstance(arguments, dict) else None
    if not isinstance(steps, list):
        return earlier
    unfinished = [step for step in steps if isinstance(step, dict) and step.get("status") in ("pending", "in_progress")]
    texts = [_first_line(str(step.get("content") or step.get("step") or "")) for step in unfinished]
    return [Excerpt(NEXT, position, rank, text, 3 - rank / 10) for rank, text in enumerate(texts)]


def _command_line(command: str) -> str:
    return _first_line(_TRAPPINGS.sub("", bare_command(command)[:1000]))


def _first_line(text: str) -> str:
    line, _, rest = map(str.strip, text.strip().partition("\n"))
    if rest and _OPENS_TEXT.search(line):
        # What matters in a commit or a script is in the text that the first line opens.
        line = (cut(line, _LONGEST_LINE // 2).removesuffix("…") + GAP + rest.partition("\n")[0]).strip()
    return cut(line, _LONGEST_LINE) if len(line) > _LONGEST_LINE or not rest else line + "…"


# Excerpts of messages. What a turn's closing reply reports counts for more than what the agent said on the way.

_LONGEST_REQUEST = 300
_LONGEST_REPLY = 6000
_FOCUS_LINES_PER_SOURCE = 8
_LONGEST_ASIDE = 400
_SHORTEST_ANSWER, _SHORTEST_PASSAGE = 200, 40
_LONG_TURN = 8
"""Messages. What the agent says after looking for so long is a finding, and not just an answer."""
_OPENING = 12
"""The requests up to this message set the goal."""
_LEAST_WORDS_OF_GOAL = 6
_STATED_GOAL = re.compile(f"{GOAL}:\n.+\n- ")


def excerpts_of_messages(messages: Sequence[Original], brief: Brief, focus: frozenset[str]) -> Iterator[Excerpt]:
    turns: list[list[Original]] = [[]]
    for source in messages:
        if source.entry.origin == "human":
            turns.append([])
        turns[-1].append(source)
    work = Work()
    ahead: list[Excerpt] = []
    for turn, following in zip(turns, [*turns[1:], None], strict=True):
        did_something = work.take_in(turn)
        answer = following[0].message.typed if following else brief.answer
        said = list(_of_replies(turn, did_something, passages.reception(answer)))
        yield from (excerpt for excerpt in said if excerpt.heading != NEXT)
        # An offer ends with its answer, and a list of what is left with the next piece of work.
        left = [one for one in said if one.heading == NEXT and not (answer and passages.is_offer(one.text))]
        ahead = left[-2:] or ([] if did_something else ahead)
        if brief.has_words and turn and turn[0].entry.position <= _OPENING:
            yield from _goal(turn, brief.beside)
    yield from ahead or ([] if brief.is_followed or not turns[-1] else _last_intent(turns[-1]))
    yield from work.excerpts()
    first = turns[1][0].entry.position if len(turns) > 1 and brief.has_words else 0
    if 0 < first <= _OPENING and not any(FIRST_REQUEST in other for other in brief.beside):
        yield Excerpt(GOAL, first, 0, FIRST_REQUEST, 9)
    for entry, message in messages:
        if typed := message.typed:
            yield from _of_typed(typed, entry.position, brief.has_words)
        elif entry.origin == "injected":
            yield from (Excerpt(OTHER, entry.position, 0, text, -1) for text in passages_of(message.prose[:400])[:1])
        if focus and not typed:
            yield from _on_focus(message.text, entry.position, focus)


def request_worth(standing: float, place: int) -> float:
    return max(0.0, 2 + standing + (1.5 / (1 + place) if standing > -2 else 0))


def _of_typed(typed: str, position: int, has_words: bool) -> Iterator[Excerpt]:
    if "\n" in typed and (error := actions.error_line(typed)) and len(typed) > 500:
        yield Excerpt(ERRORS, position, 0, cut(error, LONGEST_ERROR), WORTHWHILE)
    for sentence in () if has_words else sentences_of(typed):
        if sentence.kind == "typed" and (text := cut(" ".join(sentence.text.split()), _LONGEST_REQUEST)):
            worth = request_worth(sentence.worth, sentence.place) + (2 / (1 + sentence.place) if position == 1 else 0)
            yield Excerpt(REQUESTS, position, sentence.place, text, worth)


def _goal(turn: list[Original], beside: Sequence[str]) -> Iterator[Excerpt]:
    """The request is quoted elsewhere, so what the agent undertook in answer to it stands for it."""
    if not turn[0].message.typed and any(_STATED_GOAL.match(other) for other in beside):
        return
    asked = frozenset(passages.key_words(turn[0].message.typed[:1000]))
    replies = ((entry, prose) for entry, message in turn if entry.origin == "agent" and (prose := message.prose))
    for entry, prose in islice(replies, 1):
        for text in filter(passages.is_undertaking, passages_of(prose[:1000])[:3]):
            if len(words := passages.key_words(text)) >= _LEAST_WORDS_OF_GOAL:
                yield Excerpt(GOAL, entry.position, 0, text, 2 + len(asked.intersection(words)) / 2)
                return


def _of_replies(turn: list[Original], did_something: bool, reception: int) -> Iterator[Excerpt]:
    replies = [(entry, prose) for entry, message in turn if entry.origin == "agent" and (prose := message.prose)]
    is_closed = bool(replies) and not replies[-1][0].calls
    is_cut = bool(turn) and turn[0].entry.origin != "human"
    for entry, prose in replies:
        if not entry.calls and (entry is replies[-1][0] or len(prose) > _LONGEST_ASIDE):
            texts = passages_of(cut(prose, _LONGEST_REPLY))
            is_proposal, is_short = prose.endswith("?"), len(prose) < _SHORTEST_ANSWER
            is_agreed = reception > 0 and (is_proposal or len(prose) > _LONGEST_ASIDE)
            if did_something or (is_cut and not is_short and _reads_as_report(texts)):
                heading, bonus = STATE, -1.5 if is_short and is_agreed else -0.8 * (reception < 0)
            else:
                heading = DECISIONS if is_agreed or is_cut or len(turn) >= _LONG_TURN else ANSWERS
                bonus = -1.5 if is_short and not passages.may_matter(prose) else 0.5 * is_agreed
            if reception < 0 and (is_proposal or heading != STATE):
                bonus = -LAYOUT
            yield from _of_report(texts, entry.position, heading, bonus)
        elif not is_closed:
            yield from _on_the_way(prose, entry.position)


def _reads_as_report(texts: list[str]) -> bool:
    """For a turn whose work, if it had any, lies before these messages."""
    opening = Statement(" ".join(texts[:2]), 0)
    return opening.reports or not opening.explains


def _of_report(texts: list[str], position: int, heading: str, bonus: float) -> Iterator[Excerpt]:
    """An agent puts the outcome first. Of the rest, only causes, choices and further work done are taken."""
    more: list[Excerpt] = []
    has_headline, opening = False, ""
    for index, text in enumerate(texts):
        if passages.is_ahead(text):
            yield Excerpt(NEXT, position, index, text, 1.5 if passages.is_offer(text) else 2.5)
        elif passages.is_layout(text):
            yield Excerpt(DECISIONS, position, index, text, LAYOUT + bonus - 2)
        elif not index and len(texts) > 1 and passages.only_announces(text):
            opening = f"{text} " * passages.retracts(text)
        elif not has_headline or passages.may_matter(text):
            statement = Statement(text, index if has_headline else 0)
            if statement.worth < 0.7 or text.startswith("(") or (has_headline and statement.is_tentative):
                continue
            concludes = passages.may_conclude(opening + text) and not (has_headline and statement.reports)
            if concludes or not has_headline:
                under = DECISIONS if concludes and not statement.is_tentative else heading
                doubt = 1.2 * (statement.is_tentative and heading != STATE)
                yield Excerpt(under, position, index, opening + text, HEADLINE + max(bonus, -2) - doubt)
            elif statement.reports if heading == STATE else statement.explains:
                more.append(Excerpt(heading, position, index, text, min(1.7, statement.worth) + bonus))
            has_headline, opening = True, ""
    yield from _best_of_reply(more, 2 if heading == STATE else 1)


def _on_the_way(prose: str, position: int) -> list[Excerpt]:
    """Before its report an agent says what it means to try, and much of that is given up."""
    said = []
    for index, text in enumerate(passages_of(cut(prose, _LONGEST_REPLY))):
        if not index or "`" in text or passages.may_matter(text):
            statement = Statement(text, index)
            is_weak = statement.is_tentative or (len(text) < _SHORTEST_PASSAGE and text.isascii())
            said.append(Excerpt(NOTES, position, index, text, statement.worth - (3 if is_weak else 0.4)))
    return _best_of_reply(said, 2)


def _last_intent(turn: list[Original]) -> list[Excerpt]:
    """What the agent last said that it was about to do, if it was still at work."""
    entry, message = next((source for source in reversed(turn) if source.entry.origin == "agent"), turn[0])
    texts = passages_of(message.prose.rstrip(":")) if entry.calls else []
    return [Excerpt(NEXT, entry.position, 0, text, 2) for text in texts[-1:]]


def _best_of_reply(said: list[Excerpt], count: int) -> list[Excerpt]:
    """Each further passage counts for less, so that one long reply does not crowd out the others."""
    best = sorted(said, key=attrgetter("worth"), reverse=True)[:count]
    return best[:1] + [Excerpt(*one[:-1], one.worth - 0.4 * place) for place, one in enumerate(best[1:], 1)]


def _on_focus(text: str, position: int, focus: frozenset[str]) -> list[Excerpt]:
    lowered = text.lower()
    if not (present := frozenset(word for word in focus if word in lowered)):
        return []
    found: dict[str, int] = {}
    lines = text.split("\n")
    for number in _lines_with(lowered, present):
        for sentence in passages.split_sentences(lines[number].strip()):
            if relevance := passages.relevance(sentence := cut(sentence, _LONGEST_REQUEST), present):
                found[sentence] = relevance
    best = sorted(found, key=found.__getitem__, reverse=True)[:_FOCUS_LINES_PER_SOURCE]
    return [Excerpt(OTHER, position, 0, sentence, 0) for sentence in best]


def _lines_with(lowered: str, words: frozenset[str]) -> list[int]:
    """The numbers of the lines that have the most of the words, whole or not."""
    lines = lowered.split("\n")
    counts = Counter(number for word in sorted(words) for number, line in enumerate(lines) if word in line)
    return sorted(number for number, _ in counts.most_common(3 * _FOCUS_LINES_PER_SOURCE))


# Excerpts of a summary that is being condensed, whether we, a model or another agent wrote it.

_OWN_HEADING = re.compile(f"({'|'.join(HEADINGS)})(?: in (.+/))?:")
_OWN_LINE = re.compile(r"- (?:#(\d{1,12}) )?(.+)")
_FOREIGN_HEADING = re.compile(r"#+ .{1,60}|(?:\d+\. )?\*\*[^*]{1,60}\*\*:?|(?:\d+\. )?[A-Z][\w ,&/-]{1,40}:")
_ABOUT = {
    REQUESTS: re.compile(r"constraint|request|intent|preference|user|instruction", re.IGNORECASE),
    GOAL: re.compile(r"goal|objective", re.IGNORECASE),
    NEXT: re.compile(r"next|open|pending|remaining", re.IGNORECASE),
    STATE: re.compile(r"state|done|complete|progress|current", re.IGNORECASE),
}


def excerpts_of_summary(summary: Summary, is_newest: bool, has_words: bool) -> Iterator[Excerpt]:
    """What was next, and what had failed, holds only if nothing is known to have happened since."""
    if summary.method in (POINTER, OPAQUE):
        return
    for excerpt in _excerpts(summary.text):
        if excerpt.heading in (NEXT, ERRORS) and not is_newest:
            continue
        if not (has_words and excerpt.heading == REQUESTS and excerpt.position):
            yield excerpt


def _excerpts(text: str) -> Iterator[Excerpt]:
    heading, root, is_own = DECISIONS, "", False
    for number, line in enumerate(filter(None, map(str.strip, text.split("\n")))):
        if is_own and heading in (CHANGED, READ) and line.startswith("- "):
            first, *siblings = (root + line[2:]).split(", ")
            paths = [first, *(folder_of(first) + name for name in siblings)]
            yield from (Excerpt(heading, 0, 0, path, 1) for path in paths)
        elif is_own and (own := _OWN_LINE.fullmatch(line)):
            yield from _of_line(heading, int(own[1] or 0), own[2], 1000 * number)
        elif title := _OWN_HEADING.fullmatch(line):
            heading, root, is_own = title[1], title[2] or "", True
        elif _FOREIGN_HEADING.fullmatch(line):
            heading, is_own = next((name for name, about in _ABOUT.items() if about.search(line)), DECISIONS), False
        elif line != NOTHING:
            # Whoever wrote a summary has already judged its lines to matter.
            yield from _of_line(
                heading if heading in _ABOUT else DECISIONS, 0, GAP.join(passages_of(line)), 1000 * number
            )


def _of_line(heading: str, position: int, text: str, start: int) -> list[Excerpt]:
    pieces = list(enumerate(text.split(GAP)))
    if heading == REQUESTS:
        opening = 2 if position == 1 else 0
        return [
            Excerpt(heading, position, start + at, piece, request_worth(standing(piece), at) + opening / (1 + at))
            for at, piece in pieces
        ]
    if heading in (DECISIONS, STATE, ANSWERS, NOTES, FOCUS):
        under = DECISIONS if heading == FOCUS else heading
        return [Excerpt(under, position, start + at, piece, _worth(under, position, piece, at)) for at, piece in pieces]
    if heading == COMMANDS:
        return [Excerpt(heading, position, start, text, actions.command_worth(text))]
    if text == FIRST_REQUEST:
        return [Excerpt(heading, position, start, text, 9)]
    worth = 2 if heading in (GOAL, NEXT) else 1 + actions.is_error(text) if heading == ERRORS else 0.5
    return [Excerpt(heading, position, start, text, worth)]


def _worth(heading: str, position: int, piece: str, at: int) -> float:
    if heading == NOTES or not position:
        return Statement(piece, at).worth + (-0.4 if heading == NOTES else 1)
    return LAYOUT if is_layout(piece) else HEADLINE - 0.45 * at
