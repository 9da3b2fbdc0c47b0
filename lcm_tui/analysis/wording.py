"""The exact names in a text, by kind: what a paraphrase cannot stand in for."""

import re
import shlex
from collections.abc import Iterator
from typing import Any, Literal

from lcm_tui.core.messages import Message
from lcm_tui.core.names import is_file, names_and_paths_in

Kind = Literal["path", "identifier", "command", "url", "error", "quantity", "instruction"]
Names = dict[str, Kind]
"""In order of appearance within each kind."""

_PIECE = 32_000
"""A regular expression holds the interpreter for a whole call, so longer texts are read in pieces."""
_LONGEST = 160
_URL = re.compile(r"""https?://[^\s<>"'`()\[\]{}|\\…]+""")
_ERROR_WORD = re.compile(r"rror[: \[]|xception: |ERROR: |FATAL: |FAILED |fatal: |panic: ")
_ERROR_LINE = re.compile(
    r"""(?:^E?\s*|`|:\ )((?:[a-z_.]*[A-Z]\w*(?:Error|Exception)|Error|ERROR|FATAL):\ \S+\ [^`]+)
    | (?:^|`|:\ |\ -\ )((?:error(?:\[\w+\]|\ [A-Z]+\d+)?|fatal|panic):\ \S+\ [^`]+)
    | ^(FAILED\ \S+)""",
    re.VERBOSE,
)
_CODE_SIGNS = re.compile(r"[;,{(]$|=>|\$\{| \| |\\n")
_UNITS = r"ms|s|secs?|seconds?|min|minutes?|hours?|days?|[kKMGT]i?B|bytes|px|[kMG]?Hz|tokens|rps|fps"
_QUANTITY = re.compile(rf"[0-9](?<![\w.,:#/%-].)[0-9,]{{0,15}}(?:\.[0-9]{{1,6}})?(?: ?(?:{_UNITS})\b|%(?!\w))")
_SHOWN_COMMAND = re.compile(r"`([a-z./][^`\n]{3,160})`")
_PROGRAMS = """alembic apt apt-get aws brew bun bundle cargo cmake curl deno docker dotnet gcc gcloud gh git go gradle
helm java kubectl make mvn mypy node npm npx pip pnpm poetry psql pytest python python3 rake ruff ssh systemctl
terraform tox tsc uv yarn"""
_IS_PROGRAM = frozenset(_PROGRAMS.split()).__contains__
_LOOKING = """[ awk cat cd cut do done echo else fi find for grep head if ls nl printf pwd rg sed sleep sort stat tail
then tree true uniq wc which while xargs"""
_ONLY_LOOKS = frozenset(_LOOKING.split()).__contains__
_QUOTED_OR_SEPARATOR = re.compile(r"""("[^"]*"|'[^']*')|&&|\|\||;""")
_PLUMBING = re.compile(r""" (?:\||\d?>|<)[^"']*$| \| .*""")
_COMMAND_KEYS = ("command", "cmd")
_ENGINE_ID = re.compile(r"(?:msg|sum|file|state|map)_[0-9a-f]{6,16}|lcm_[a-z]+")


def names_of(text: str) -> Names:
    names: Names = {}
    for piece in pieces(text):
        if "://" in piece:
            names |= dict.fromkeys((url.rstrip(".,;:!?*")[: 2 * _LONGEST] for url in _URL.findall(piece)), "url")
        for name in names_and_paths_in(_URL.sub(" ", piece) if "://" in piece else piece):
            if name not in names and not _ENGINE_ID.fullmatch(name):
                names[name] = "path" if is_file(name) else "identifier"
        names |= dict.fromkeys(_error_lines(piece), "error")
        names |= dict.fromkeys(_QUANTITY.findall(piece), "quantity")
        if "`" in piece:
            shown = _SHOWN_COMMAND.findall(piece)
            names |= {line: "command" for line in map(str.strip, shown) if " " in line and _runs_a_program(line)}
    return names


def written_names(message: Message) -> tuple[Names, Names]:
    """The names that a person or an agent chose to say, and those that are merely in the code that it wrote."""
    said, in_code = names_of(message.prose), Names()
    for call in message.blocks("tool_use"):
        for key, text in _strings(call.get("input")):
            if key in _COMMAND_KEYS:
                line, _, text = text.strip().partition("\n")
                said |= dict.fromkeys(_commands(line), "command")
                said |= names_of(line)
                in_code |= names_of(text)
            else:
                (in_code if "\n" in text else said).update(names_of(text))
    return said, in_code


def pieces(text: str) -> Iterator[str]:
    start = 0
    while len(text) - start > _PIECE:
        end = start + _PIECE
        end = text.rfind("\n", start, end) + 1 or text.rfind(" ", start, end) + 1 or end
        yield text[start:end]
        start = end
    yield text[start:]


def has_whole(text: str, name: str) -> bool:
    """Whether the name is in the text other than as part of a longer word."""
    start = text.find(name)
    while start >= 0:
        end = start + len(name)
        joined_left = _is_word(text[start - 1 : start]) and _is_word(name[0]) and text[start - 2 : start] != "\\n"
        if not joined_left and not (_is_word(text[end : end + 1]) and _is_word(name[-1])):
            return True
        start = text.find(name, start + 1)
    return False


def _is_word(character: str) -> bool:
    return character.isascii() and (character.isalnum() or character == "_")


def _error_lines(text: str) -> Iterator[str]:
    end = 0
    while word := _ERROR_WORD.search(text, end):
        start = text.rfind("\n", end, word.start()) + 1 or end
        end = text.find("\n", word.end()) + 1 or len(text)
        line = text[max(start, word.start() - _LONGEST) : min(end, word.end() + _LONGEST)].rstrip()
        if (match := _ERROR_LINE.search(line)) and not _CODE_SIGNS.search(error := match[match.lastindex or 0]):
            yield error[:_LONGEST].rstrip()


def _runs_a_program(line: str) -> bool:
    return _IS_PROGRAM(line.partition(" ")[0]) or line.startswith("./")


def _commands(line: str) -> Iterator[str]:
    """The steps of a shell line that do something, without their pipes and redirections."""
    for step in _QUOTED_OR_SEPARATOR.sub(lambda match: match[1] or "\n", line[: 8 * _LONGEST]).split("\n"):
        step = _PLUMBING.sub("", step).strip()
        is_whole = step.count('"') % 2 == step.count("'") % 2 == 0 and not step.endswith("\\")
        if 3 < len(step) <= _LONGEST and is_whole and step[0] != "#" and not _ONLY_LOOKS(step.partition(" ")[0]):
            yield step


def _strings(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for inner_key, item in value.items():
            yield from _strings(item, inner_key)
    elif isinstance(value, list) and key in _COMMAND_KEYS and value and all(isinstance(word, str) for word in value):
        yield key, value[-1] if value[-2:-1] in (["-c"], ["-lc"]) else shlex.join(value)
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, key)
