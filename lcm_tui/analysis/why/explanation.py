"""Why the agent did one thing, and all that a session adds to the question of what recurs."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from lcm_tui.analysis.history import History
from lcm_tui.analysis.tool_calls import shortened
from lcm_tui.analysis.why.deeds import MOST_FOLDERS, Deed, action_before, deed_of, is_refusal, written_in
from lcm_tui.analysis.why.detection import LIKELY, TypedMessage, turn_at, turns
from lcm_tui.analysis.why.evidence import Sayings, Subject, Told, Verdict, best, convincing, verdict_of
from lcm_tui.analysis.why.fixes import Fix
from lcm_tui.analysis.why.statements import Statement, forbids, words_of
from lcm_tui.analysis.why.wishes import best_wording, habits_in, wishes_in, wishes_of
from lcm_tui.clients.permissions import Target
from lcm_tui.core.errors import BadInput
from lcm_tui.core.ids import digest
from lcm_tui.core.messages import Message
from lcm_tui.text.commands import Output

_LONGEST_TEXT = 400
_MOST_EXPLAINED = 200
_OF_GIT = re.compile(r"(?:commit|push|merg)[a-z]*")


class Explanation(NamedTuple):
    message: int
    """The one that was asked about."""
    step: int
    time: float
    text: str
    """The complaint or the subject, if there is one."""
    signs: list[str]
    """Why it was taken for a correction."""
    deed: Deed
    subject: Subject
    told: list[Told]
    """Best first."""
    searched: list[str]
    """The kinds of source."""
    key: str
    """The same for a message in any copy of its session."""
    wish: str
    """What a memory file could say about it, if the words are fit for that."""
    session: str = ""
    fix: Fix | None = None
    earlier_sessions: int = 0
    """How many were searched."""
    lacks: str = ""
    """What of the prompt cannot be read, in words."""

    @property
    def action(self) -> int:
        return self.deed.position

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.told)

    @property
    def decisive(self) -> Told | None:
        """The statement that the verdict rests on."""
        verdict = self.verdict
        return next((each for each in convincing(self.told) if verdict_of([each]) == verdict != "not_found"), None)

    @property
    def contrary(self) -> list[Told]:
        """What the prompt also said on the subject, where one of the two forbids and the other does not."""
        if not (decisive := self.decisive) or not decisive.statement.is_rule or self.verdict != "in_prompt":
            return []
        rule = decisive.statement
        words = set(words_of(rule.text))
        others = (each for each in self.told if each.presence.is_there and each.statement.message != rule.message)
        opposed = (each for each in others if forbids(each.statement.text) != forbids(rule.text))
        return [
            each for each in opposed if len(words.intersection(words_of(each.statement.text))) >= max(2, len(words) / 3)
        ]

    def with_told(self, told: Iterable[Told]) -> "Explanation":
        """With what was said outside the session."""
        return self._replace(told=best([*self.told, *told]))


class Refusal(NamedTuple):
    deed: Deed
    key: str


class Remarks(NamedTuple):
    """Of one session, with nothing that depends on another."""

    corrections: list[Explanation]
    wishes: list[Statement]
    """The ways of working that the person asked for."""
    refusals: list[Refusal]

    @property
    def needs_other_sessions(self) -> bool:
        """Whether a correction has found no evidence here, and so may find it there."""
        return any(each.verdict == "not_found" for each in self.corrections)


def remarks_of(
    history: History, is_correction: Callable[[TypedMessage], bool] = lambda turn: turn.score >= LIKELY
) -> Remarks:
    sayings = Sayings(history)
    likely = list(filter(is_correction, turns(history)))[-_MOST_EXPLAINED:]
    corrections = [explain(history, turn.position, sayings=sayings, turn=turn) for turn in likely]
    return Remarks(corrections, wishes_in(history), list(_refusals(history)))


def explain(
    history: History,
    position: int,
    about: str = "",
    *,
    sayings: Sayings | None = None,
    turn: TypedMessage | None = None,
) -> Explanation:
    """`position` is a complaint's, a reply's or a tool result's."""
    typed = history.typed_at(position)
    turn = turn or (turn_at(history, position) if typed else None)
    words = words_of(about or typed[:2000])
    if about and not words:
        raise BadInput("--about needs a word that says what it is about, such as a command or a file.")
    action = action_before(history, position, typed, words) if turn else _reply_at(history, position)
    if not action:
        raise BadInput(f"The agent had done nothing before #{position}; name a complaint, a reply or a tool call.")
    reply = history.read(action)
    deed = deed_of(history, action, reply, words)
    turn = turn or _complaint_about(history, action)
    subject = _subject(about, turn, deed, reply)
    sayings = sayings or Sayings(history)
    told, sources = sayings.told(subject, action)
    info, text = history.message(position), shortened(about or (turn.text if turn else ""), _LONGEST_TEXT)
    signs = [sign.words for sign in turn.signs if sign.words] if turn else []
    key = _key(history, position, reply)
    wish = about or best_wording([each for each in wishes_of(turn.text) if each.text in turn.objection] if turn else [])
    return Explanation(position, info.step, info.time, text, signs, deed, subject, told, sources, key, wish)


def _subject(about: str, turn: TypedMessage | None, deed: Deed, reply: Message) -> Subject:
    names = words_of(" ".join(_ending(target) for target in deed.targets))
    written = words_of(written_in(reply)[:_LONGEST_TEXT])
    if about:
        return Subject(words_of(about), [], [], "given", habits_in(about))
    if not turn:
        return Subject(words_of(f"{' '.join(names)} {reply.prose} {deed.text}"), names, written, "action", [])
    objection = turn.objection
    habits = [line for each in objection.splitlines() for line in habits_in(each)]
    return Subject(words_of(objection), names, written, turn.kind, habits)


def _ending(target: Target) -> str:
    """To edit `commits.go` is not to commit."""
    if target.kind != "path":
        return target.name
    return _OF_GIT.sub(" ", "/".join(posixpath.splitext(target.name)[0].split("/")[-MOST_FOLDERS:]))


def _reply_at(history: History, position: int) -> int:
    """The reply itself, the one whose call this answers, or else the last before it."""
    calls = (use.call[0] for use in history.tool_uses if use.answered == position)
    replies = (at for at in range(position, 0, -1) if history.message(at).origin == "agent")
    return next(calls, 0) or next(replies, 0)


def _complaint_about(history: History, action: int) -> TypedMessage | None:
    """The person's next message, if it objects to this."""
    for position, text in history.typed:
        if position > action:
            turn, words = turn_at(history, position), words_of(text[:2000])
            return turn if turn.score >= LIKELY and action_before(history, position, text, words) == action else None
    return None


def _key(history: History, position: int, reply: Message) -> str:
    """A log without times gets other ones at each reading, so it goes by the words and by the reply before them."""
    calls = [call["id"] for call in reply.blocks("tool_use")]
    return digest([history.read(position).typed, reply.prose, calls])[:24]


def _refusals(history: History) -> Iterator[Refusal]:
    for use in history.tool_uses:
        if use.answered and not use.result and is_refusal(answer := history.read(use.answered)):
            own = (result for result in answer.blocks("tool_result") if result["tool_use_id"] == use.block["id"])
            if any(Output.of(result).was_refused for result in own):
                deed = deed_of(history, use.call[0], Message("assistant", [use.block], "agent"), [])
                yield Refusal(deed, digest(use.block["id"])[:24])
