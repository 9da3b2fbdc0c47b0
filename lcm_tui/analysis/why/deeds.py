"""What the agent did in a reply, and which reply a complaint objects to."""

import re
import string
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from typing import NamedTuple

from lcm_tui.analysis.history import History
from lcm_tui.analysis.tool_calls import name_of, shortened
from lcm_tui.clients.permissions import Target
from lcm_tui.core.messages import Block, Message
from lcm_tui.core.strings import translation
from lcm_tui.text.actions import action_of, bare_command, steps_of
from lcm_tui.text.commands import Output, is_check, only_looks
from lcm_tui.text.passages import passages_of
from lcm_tui.text.ranking import Counted, Ranked, rank, stem_of

MOST_REPLIES, MOST_FOLDERS = 150, 3
_LONGEST_READ, _LONGEST_SHOWN = 3000, 200
_BETWEEN_WORDS = translation(string.punctuation + string.whitespace, " ")
_MESSAGE = re.compile(r" -\w*m | --(?:body|description)|<<")
"""A commit's message tells of the changes, which are the better answer."""
_HERE_DOCUMENT = re.compile(r"""\$\(cat <<'?EOF'?\s*|\s*EOF\s*\)(?=")""")
_INCIDENTAL = re.compile(r"(?:cd|mkdir|sleep|sort|uniq|cut|tr|true)(?!\S)")
_ROUTINE = re.compile(r"git (?:add|commit|push)\b(?!.* (?:--amend|--force|-f\b|--no-verify))")
_RUN_OF_WORDS = re.compile(r"\b(?=((?:[A-Za-z]+ ){5}[A-Za-z]+))")
_MOST_RUNS, _SHORTEST_RUN = 12, 32
_WORTHS = {"command": 1.0, "change": 0.9, "closing": 0.6, "prose": 0.4, "other": 0.3, "read": 0.15}
"""How likely a person is to object to each kind of deed. They read the words that close a turn, and skim the rest."""
_CLEAR_MATCH = 0.04
_NEW_TEXT = ("new_string", "newString", "newText", "content")
_PLAIN_COMMAND = re.compile(r"[a-z][\w.+-]*(?: [a-z][a-z-]*(?![^\s])){0,2}(?: --?[a-z][a-z-]*(?![^\s]))?")
_PLAIN_PATH = re.compile(r"[\w./@+-]+")
_GIT_OPTIONS = re.compile(r"^git(?: -[Cc] \S+| --no-pager)+")


class Deed(NamedTuple):
    """What the agent did in one reply."""

    position: int
    step: int
    time: float
    text: str
    """Its calls by name, or else what it said on the subject."""
    targets: list[Target]
    """What a permission rule could name. Paths are as the call gave them."""


def deed_of(history: History, position: int, reply: Message, words: list[str]) -> Deed:
    calls, info = reply.blocks("tool_use"), history.message(position)
    shown = [call for call in calls if _kind_of(call) != "read"] or ([] if reply.prose else calls)
    passages = [] if shown else passages_of(reply.prose[: 4 * _LONGEST_READ])
    said = next((passages[found.place] for found in ranked(words, passages)), reply.prose)
    text = ", ".join(dict.fromkeys(map(_named, shown[:3]))) or shortened(said, 2 * _LONGEST_SHOWN)
    targets = list(dict.fromkeys(target for call in calls for target in targets_of(call)))
    return Deed(position, info.step, info.time, text, targets)


def _named(call: Block) -> str:
    kind, subjects = action_of(call)
    if kind == "change":
        return f"{call['name']} {', '.join('/'.join(path.split('/')[-MOST_FOLDERS:]) for path in subjects[:3])}"
    if kind != "command":
        return name_of(call).strip("`")
    steps = _telling_steps(subjects[0])
    return shortened(_HERE_DOCUMENT.sub("", "; ".join(steps) or bare_command(subjects[0])), _LONGEST_SHOWN)


def _steps_that_act(command: str) -> list[str]:
    steps = (_GIT_OPTIONS.sub("git", bare_command(each)) for each in steps_of(command))
    return [step for step in steps if not (only_looks(step) or is_check(step) or _INCIDENTAL.match(step))]


def _telling_steps(command: str) -> list[str]:
    steps = _steps_that_act(command)
    return [step for step in steps if not step.startswith("git add")] or steps


def _kind_of(call: Block) -> str:
    kind, subjects = action_of(call)
    is_search = call["name"].lower() in ("grep", "glob")
    return "read" if is_search or (kind == "command" and only_looks(bare_command(subjects[0]))) else kind


def targets_of(call: Block) -> Iterator[Target]:
    """Only names that are plain, since they may go into a settings file."""
    kind, subjects = action_of(call)
    if kind == "change":
        yield from (Target("path", path) for path in subjects if _PLAIN_PATH.fullmatch(path))
    elif kind == "command":
        plain = filter(None, map(_PLAIN_COMMAND.match, _steps_that_act(subjects[0])))
        yield from (Target("command", each[0]) for each in plain)
    elif call["name"].startswith("mcp__") and _PLAIN_PATH.fullmatch(call["name"]):
        yield Target("tool", call["name"])


def written_in(reply: Message) -> str:
    """The new text of its changes to files."""
    return "\n".join(map(_new_text, reply.blocks("tool_use")))


def _new_text(call: Block) -> str:
    given = call.get("input")
    return next((str(given[key]) for key in _NEW_TEXT if key in given), "") if isinstance(given, dict) else ""


def is_refusal(message: Message) -> bool:
    return any(result.get("is_error") and Output.of(result).was_refused for result in message.blocks("tool_result"))


def action_before(history: History, position: int, typed: str, words: list[str]) -> int:
    """The reply that a message objects to: one that it refused, quotes or names, or else the last deed."""
    if not (replies := _last_turn(history, position)):
        return 0
    last = replies[0][0]
    calls = [(at, *_described(call)) for at, reply in replies for call in reply.blocks("tool_use")]
    # To refuse a test or a search is mostly a way to get a word in.
    is_refused = any(is_refusal(history.read(at)) for at in range(last + 1, position + 1))
    if is_refused and any(at == last and kind != "read" for at, kind, _ in calls):
        return last
    if quoted := _quoted(history, position, typed):
        return quoted
    prose = [(at, "closing" if at == last else "prose", reply.prose) for at, reply in replies if reply.prose]
    # Each is ranked by itself, since a reply that reports a call would make the call's words seem common.
    scores = [
        (found.coverage * _WORTHS[deeds[found.place][1]], deeds[found.place][0])
        for deeds in (calls, prose)
        for found in ranked(words, [text[:_LONGEST_READ] for _, _, text in deeds])
    ]
    score, best = max(scores, default=(0.0, 0))
    if score >= _CLEAR_MATCH or is_refused:
        return best or last
    # "Revert that" is about what was done, and neither about its commit nor the words that closed the turn.
    deeds = [(not _ROUTINE.match(text), at) for at, kind, text in calls if kind in ("change", "command")]
    return max(deeds, default=(False, last))[1]


def _replies(history: History, position: int) -> Iterator[tuple[int, Message]]:
    """Newest first. One that was interrupted before its first word did nothing."""
    for at in range(position - 1, 0, -1):
        if (info := history.message(at)).origin == "agent" and (info.uses_tools or history.read(at).prose.strip()):
            yield at, history.read(at)


def _last_turn(history: History, position: int) -> list[tuple[int, Message]]:
    replies = islice(_replies(history, position), MOST_REPLIES)
    if not (last := next(replies, None)):
        return []
    request = max((at for at, _ in history.typed if at < last[0]), default=0)
    return [last, *takewhile(lambda reply: reply[0] > request, replies)]


def _quoted(history: History, position: int, typed: str) -> int:
    """The last reply that has a run of the message's words, in any turn, unless the person had said them first."""
    runs = [run for run in _RUN_OF_WORDS.findall(typed[:_LONGEST_READ]) if len(run) >= _SHORTEST_RUN]
    own = [text[:_LONGEST_READ] for at, text in history.typed if at < position][-MOST_REPLIES:]
    runs = [run for run in runs[:: len(runs) // _MOST_RUNS + 1] if not any(run in text for text in own)]
    for at, reply in islice(_replies(history, position), MOST_REPLIES if runs else 0):
        text = reply.prose.replace("*", "").replace("`", "") + written_in(reply)[: 4 * _LONGEST_READ]
        if any(run in text for run in runs):
            return at
    return 0


def _described(call: Block) -> tuple[str, str]:
    """Its kind and its text."""
    kind, subjects = action_of(call)
    if kind == "change":
        text = f"{call['name']} {' '.join(subjects)} {(_new_text(call) or str(call.get('input')))[:_LONGEST_READ]}"
        return "prose" if subjects[0].endswith(".md") else kind, text  # Notes on the work have all its words.
    if kind == "command" and (steps := _telling_steps(subjects[0][: _LONGEST_READ // 2])):
        return kind, " ".join(_MESSAGE.split(step)[0] for step in steps)
    return "read" if kind == "command" else _kind_of(call), f"{call['name']} {subjects[0][:_LONGEST_SHOWN]}"


def ranked(words: list[str], texts: Iterable[str]) -> list[Ranked]:
    """A word matches any that begins with its stem. That is rough, but a report asks it for every correction."""
    openings = [f" {stem}{' ' * (len(stem) < 3)}" for stem in dict.fromkeys(map(stem_of, words))]
    spaced = (f" {text.lower().translate(_BETWEEN_WORDS)} " for text in texts)
    return rank([Counted(tuple([int(each in text) for each in openings]), len(text)) for text in spaced])
