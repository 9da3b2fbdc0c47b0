"""The exact names in a text, by kind: what a paraphrase cannot stand in for."""

import re
from collections.abc import Iterator
from typing import Literal

from lcm_tui.core.messages import THINKING, Message, content_text
from lcm_tui.text.actions import action_of, input_text
from lcm_tui.text.commands import only_looks
from lcm_tui.text.names import base_name, is_file, names_and_paths_in

Kind = Literal["path", "identifier", "command", "url", "error", "quantity", "instruction"]
Names = dict[str, Kind]
"""In order of appearance within each kind."""

_PIECE = 32_000
"""A regular expression holds the interpreter for a whole call, so longer texts are read in pieces."""
_LONGEST = 160
_ERROR_HEAD = 60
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
_SHELL_GRAMMAR = re.compile(r"[#[({]|(?:cd|do|done|else|fi|for|if|then|true|while)\b")
_QUOTED_OR_SEPARATOR = re.compile(r"""("[^"]*"|'[^']*')|&&|\|\||;""")
_PLUMBING = re.compile(r""" (?:\||\d?>|<)[^"']*$| \| .*""")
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
    """The names that a person or an agent chose to say, and all those in its tool inputs, code included."""
    said = names_of(message.prose)
    for kind, subjects in map(action_of, message.blocks("tool_use")):
        lines = [subject.partition("\n")[0] for subject in subjects]
        said |= dict.fromkeys(_commands(lines[0]) if kind == "command" else (), "command")
        said |= names_of("\n".join(lines))
    return said, names_of(input_text(message))


def shown_names(message: Message) -> Names:
    """The names anywhere in a message but its thinking. Those of tools and their arguments do not count."""
    parts = [block for block in message.content if block["type"] not in (*THINKING, "tool_use")]
    return names_of(f"{content_text(parts)}\n{input_text(message)}")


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
        does_something = not _SHELL_GRAMMAR.match(step) and not only_looks(step)
        if 3 < len(step) <= _LONGEST and is_whole and does_something:
            yield step


class NameFinder:
    """A text, ready to be asked for many names."""

    def __init__(self, text: str) -> None:
        self._text = " ".join(text.split())
        self._names = names_of(text)
        paths = [name.removeprefix("./") for name, kind in self._names.items() if kind == "path"]
        self._relative = tuple("/" + path.lstrip("~/") for path in paths if "/" in path)
        self._endings = {path.split("/", cut)[-1] for path in paths for cut in range(path.count("/") + 1)}

    def has(self, name: str, kind: Kind) -> bool:
        if name in self._names:
            return True
        if kind == "path":
            return self._has_path(name.removeprefix("./"))
        if kind == "identifier":
            return "://" in self._text and has_whole(self._text, name)
        name = " ".join(name.split())
        if kind == "instruction":
            return name.rstrip(".!") in self._text
        return name[:_ERROR_HEAD] in self._text if kind == "error" else has_whole(self._text, name)

    def _has_path(self, path: str) -> bool:
        """With more or less of its start, or as a bare file name when its folder is there too."""
        folder, _, file = path.rpartition("/")
        if path in self._endings or path.endswith(self._relative):
            return True
        return file in self._names and has_whole(self._text, base_name(folder) + "/")
