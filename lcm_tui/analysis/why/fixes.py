"""What can be done about a complaint: a line for the memory file, or a rule that makes the client ask first."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from lcm_tui.analysis.why.statements import Statement, words_of, written_statements
from lcm_tui.analysis.why.wishes import bare, signatures_of
from lcm_tui.clients import client_named
from lcm_tui.clients.client import Client
from lcm_tui.clients.permissions import ASK_RULES, Target
from lcm_tui.core.ids import digest
from lcm_tui.core.strings import displayable, one_line, without_escapes
from lcm_tui.store.corrections import Applied, text_of
from lcm_tui.text.ranking import stem_of

_LONGEST_LINE = 1000
_OBJECTION = re.compile(r"^(?:(?:no|nope|oh|wait|again|i (?:said|told you))\b[,.:!]* +(?=\S+ \S+ \S))+", re.IGNORECASE)
_COURTESY = re.compile(r",? \b(?:please|pls)\b", re.IGNORECASE)
_BANNED_PROGRAM = re.compile(r"(?:\bnot|\bnever|n['’]t)(?: use| run)? `?([\w-]+)`?(?=[.,;!]|$)")
_WITH_SUBCOMMANDS = {"gh": 3, "glab": 3}


class Fix(NamedTuple):
    project: str
    """Its folder, if the log names one."""
    file: str
    line: str
    """Or the rule, if it goes into a JSON file."""
    keys: tuple[str, ...]
    """Where in that file."""
    signatures: list[str]
    """Digests by which the same complaint is known again."""
    is_rule: bool = False

    @property
    def path(self) -> Path:
        return Path(self.project, self.file)

    @property
    def can_be_written(self) -> bool:
        return os.path.isabs(self.project) and os.path.isdir(self.project)

    def reworded(self, text: str) -> "Fix":
        """With the person's own line."""
        return self._replace(line=f"- {one_line(text, _LONGEST_LINE).removeprefix('- ')}")

    def applied(self, time: float) -> Applied:
        return Applied(str(self.path), digest(self.line), self.signatures, time)


class Project(NamedTuple):
    """Where a session ran, and in which client."""

    root: str
    folder: str
    """The session's own, which may be a worktree."""
    format: str

    @property
    def memory_file(self) -> str:
        return (client_named(self.format) or Client("", "", "")).memory_file

    def memory(self) -> list[Statement]:
        """What its memory file says today. The time is the file's."""
        path = Path(self.root, self.memory_file)
        if not os.path.isabs(self.root) or not (text := text_of(path)):
            return []
        changed = path.stat().st_mtime
        return [each._replace(time=changed) for each in written_statements(text, "memory_file", str(path))]

    def line_for(self, wish: str, signatures: Iterable[str] = ()) -> Fix:
        text = _COURTESY.sub("", bare(_OBJECTION.sub("", displayable(one_line(without_escapes(wish), _LONGEST_LINE)))))
        text = f"Do {text}" if text.startswith("not ") else text  # It followed "can we".
        line = f"- {text[:1].upper()}{text[1:].rstrip('?!.: ')}."
        return Fix(self.root, self.memory_file, line, (), sorted({*signatures, *digests_of(wish)}))

    def rule_for(self, target: Target) -> Fix | None:
        client = client_named(self.format)
        if not client or not (rules := client.part(ASK_RULES)) or not (rule := rules.rule_for(target)):
            return None
        return Fix(self.root, rules.file, rule.text, rule.keys, [digest(target)], is_rule=True)

    def inside(self, target: Target) -> Target | None:
        """With a path counted from the project's folder; None if it lies outside."""
        if target.kind != "path":
            return target
        path = target.name.removeprefix(f"{self.root}/" if _is_below(self.folder, self.root) else f"{self.folder}/")
        return None if path.startswith("/") or ".." in path else Target("path", path.removeprefix("./"))


def named_by(rule: str, targets: Iterable[Target]) -> Target | None:
    """The command or path that a rule is about, up to the last of its parts that the rule names."""
    stems = {stem_of(word) for word in words_of(rule)}
    banned, found = _BANNED_PROGRAM.findall(rule.lower()), []
    for kind, name in targets:
        parts = re.findall(r"[^/]+/?" if kind == "path" else r"\S+ ?", name)
        named = [at for at, part in enumerate(parts, 1) if _is_named(part, stems)]
        if named and (kind != "command" or named[-1] >= min(len(parts), 2) or parts[0].strip() in banned):
            found.append((len(named), Target(kind, "".join(parts[: named[-1]]).strip())))
    return max(found)[1] if found else None


def _is_below(folder: str, root: str) -> bool:
    """Whether it is a plain folder of the repository, and no worktree that is kept inside it."""
    return folder.startswith(f"{root}/") and "worktree" not in folder.removeprefix(root)


def _is_named(part: str, stems: set[str]) -> bool:
    words = words_of(os.path.splitext(part)[0])
    return bool(words) and stems.issuperset(map(stem_of, words))


def in_general(target: Target) -> Target:
    """A command without its arguments, so that its refusals add up."""
    if target.kind != "command":
        return target
    words = [word for word in target.name.split() if not word.startswith("-")]
    return Target("command", " ".join(words[: _WITH_SUBCOMMANDS.get(words[0], 2)]))


def digests_of(wish: str, is_rule: bool = True) -> set[str]:
    return {digest(signature)[:16] for signature in signatures_of(wish, is_rule)}
