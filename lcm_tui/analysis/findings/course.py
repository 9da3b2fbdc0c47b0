"""How a session went, in the few facts that findings need. It is made from a ledger, or straight from a file."""

import posixpath
import re
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from lcm_tui.core.events import Call
from lcm_tui.core.messages import THINKING, Block, Message, Origin
from lcm_tui.core.requests import HISTORY_FIELD, Exact
from lcm_tui.core.strings import one_line
from lcm_tui.core.tokens import content_tokens
from lcm_tui.dialects.fields import as_dict
from lcm_tui.text.actions import Action, Kind, action_of, bare_command, program_of

# A tool call as forensics needs it: its label, and the part of a file that it read.

_READING_COMMAND = re.compile(r"(?:cat|nl -ba|sed -n '?(\d+,\d+)p'?) ([\w./~@-]+)(?: \| sed -n '?(\d+,\d+)p'?)?")
_CODEX_SHELLS = ("exec_command", "exec", "shell", "shell_command", "local_shell")


class FileRead(NamedTuple):
    path: str
    part: str
    """Which lines were asked for; empty for the whole file."""


def call_label(call: Block) -> str:
    return one_line(" ".join([call["name"], *action_of(call).subjects]), 100)


def tool_group(call: Block) -> str:
    """The tool's name. Codex does nearly everything through its shell, so there the program is added."""
    if call["name"] in _CODEX_SHELLS and (action := action_of(call)).kind == "command":
        return f"{call['name']}: {program_of(action.subjects[0]) or 'script'}"
    return call["name"]


def file_read(call: Block) -> FileRead | None:
    kind, (subject, *_) = action_of(call)
    if kind == "command" and (match := _READING_COMMAND.fullmatch(bare_command(subject))):
        return FileRead(posixpath.normpath(match[2]), match[1] or match[3] or "")
    if kind != "read":
        return None
    arguments = as_dict(call.get("input"))
    part = sorted(f"{key}={value}" for key, value in arguments.items() if value and not isinstance(value, str))
    return FileRead(posixpath.normpath(subject), " ".join(part))


# What a tool call was about, for matching one call with another and for naming it in a sentence.

_WORD_BREAK = re.compile(r"""[\s'"`;|&<>(),:=]+""")
_FILE_NAME = re.compile(r"[\w@-][\w.@-]*\.[A-Za-z]\w{0,7}")
_LONGEST = 70


def files_in(action: Action) -> list[str]:
    """The last parts of the paths that it names, since one file goes by several paths."""
    kind, subjects = action
    if kind in ("read", "change"):
        return [_last_part(path) for path in subjects]
    words = [word for word in _WORD_BREAK.split(subjects[0][:600]) if "." in word] if kind == "command" else []
    return list(dict.fromkeys(name for name in map(_last_part, words) if _FILE_NAME.fullmatch(name)))


def name_of(call: Block) -> str:
    """A file by the end of its path; anything else by its command, or its tool and main argument."""
    if read := file_read(call):
        return shortened("/".join(read.path.replace("\\", "/").split("/")[-2:]))
    kind, (subject, *_) = action_of(call)
    text = bare_command(subject) if kind == "command" else f"{call['name']} {subject}".strip()
    return f"`{shortened(text)}`"


def shortened(text: str, width: int = _LONGEST) -> str:
    """Cut between words where there is room, so that no part of a key or an address escapes being masked."""
    line = one_line(text, width * 4)
    if len(line) <= width:
        return line
    head = line[:width].rpartition(" ")[0]
    return (head if len(head) > width // 4 else line[: width - 1]) + "…"


def _last_part(path: str) -> str:
    return path.rpartition("/")[2].rpartition("\\")[2]


# How a session went, in the few facts that findings need.


class Line(NamedTuple):
    """A message without its content."""

    position: int
    step: int
    time: float
    origin: Origin
    most_tokens: int
    """A generous guess, for choosing the messages that are worth weighing."""
    uses_tools: bool
    """Whether it holds a call or a result."""


class Cut(NamedTuple):
    """A compaction, or the clearing of old results."""

    step: int
    is_compaction: bool
    gone: Sequence[int]
    """The messages that left the prompt."""
    summary: Callable[[], str | None]
    """All summaries in the prompt from now on; None if the agent encrypted one."""
    notes: Callable[[], str] = str
    """What the engine keeps word for word beside them."""


class Change(NamedTuple):
    """How one request differs from the one before, other than at its end."""

    part: str
    """`tools`, `system`, `edit`, or `steering` for a change that the person made in lcm-tui."""
    message: int = 0
    """Its number in the request."""


Place = tuple[int, int]
"""A block, by its message's position and its index there."""


@dataclass(slots=True)
class ToolUse:
    name: str
    kind: Kind
    files: list[str]
    call: Place
    result: Place | None = None
    """None if it failed or never came."""


@dataclass
class Course:
    lines: list[Line] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    cuts: list[Cut] = field(default_factory=list)
    other_calls: list[Call] = field(default_factory=list)
    """Paid for, but off this path: abandoned branches, summarizers and maps."""
    typed: list[tuple[int, str]] = field(default_factory=list)
    """What the person wrote, by position."""
    tools: Sequence[Mapping[str, object]] = ()
    is_weighed: bool = False
    """Whether each line's guess is the estimate itself, as in the store."""
    read: Callable[[int], Message] = field(kw_only=True)
    change: Callable[[Call, Call], Change | None] = field(kw_only=True)

    def line(self, position: int) -> Line:
        return self.lines[position - 1]

    def position_at(self, step: int) -> int:
        return bisect_right(self.lines, step, key=lambda line: line.step)

    def tokens(self, position: int) -> int:
        if self.is_weighed:
            return self.line(position).most_tokens
        return content_tokens([block for block in self.read(position).content if block["type"] not in THINKING])

    @cached_property
    def left(self) -> dict[int, Cut]:
        """The cut at which each message first left the prompt."""
        return {position: cut for cut in reversed(self.cuts) for position in cut.gone}

    def is_gone(self, position: int, step: int) -> bool:
        return position in self.left and self.left[position].step < step

    @cached_property
    def tool_uses(self) -> list[ToolUse]:
        """Each call with its result. Only their places are kept, since a whole session's are held at once."""
        uses: list[ToolUse] = []
        waiting: dict[str, int] = {}
        for line in self.lines:
            for index, block in enumerate(self.read(line.position).content if line.uses_tools else ()):
                if block["type"] == "tool_use":
                    action, waiting[block["id"]] = action_of(block), len(uses)
                    uses.append(ToolUse(block["name"], action.kind, files_in(action), (line.position, index)))
                elif block["type"] == "tool_result" and block["tool_use_id"] in waiting:
                    at = waiting.pop(block["tool_use_id"])
                    uses[at].result = None if block.get("is_error") else (line.position, index)
        return uses

    def block(self, place: Place) -> Block:
        return self.read(place[0]).content[place[1]]


# Where one exact request stops being the beginning of the next.

_BILLING_LINE = "x-anthropic-billing-header"
"""Claude Code's first system block changes by itself, and is not part of the cached prefix."""


def change_between(before: Exact, now: Exact) -> Change | None:
    """In the order in which providers cache: tools, system prompt, messages."""
    for part, key in [("tools", "tools"), ("system", "system"), ("system", "instructions")]:
        if _plain(before.body.get(key)) != _plain(now.body.get(key)):
            return Change(part)
    old, new = (each.body.get(HISTORY_FIELD[each.dialect]) for each in (before, now))
    if not isinstance(old, list) or not isinstance(new, list):
        return None
    changed = (number for number, pair in enumerate(zip(old, new, strict=False), 1) if _differ(*pair))
    return Change("edit", number) if (number := next(changed, 0)) else None


def _differ(old: object, new: object) -> bool:
    return old != new and _plain(old) != _plain(new)


def _plain(value: object) -> object:
    """Without cache marks, and with a lone text block as its text."""
    if isinstance(value, dict):
        if value.get("type") == "text":
            return value.get("text")
        return {key: _plain(item) for key, item in value.items() if key != "cache_control"}
    if isinstance(value, list):
        items = [item for item in map(_plain, value) if not (isinstance(item, str) and item.startswith(_BILLING_LINE))]
        return items[0] if len(items) == 1 and isinstance(items[0], str) else items
    return value
