"""What a shell command does, and what its output shows. Nothing here infers a verdict."""

import posixpath
import re
from typing import NamedTuple

from lcm_tui.core.messages import Block, content_text
from lcm_tui.core.strings import regex
from lcm_tui.text.actions import action_of, bare_command, steps_of

_LOOKING = regex(
    r"(?:ls|cat|head|tail|grep|rg|find|sed|nl|wc|pwd|echo|which|tree|awk|stat|file|sleep|printf|for|jq|test"
    r"|git (?:status|diff|log|show|branch|rev-parse|reflog|ls-\w+|blame)|gh (?:pr|issue) (?:view|list))(?!\S)"
    r"|.* --help"
)
_WRITING = regex(r"sed -i|(?:cat|echo|printf) [^|;&]*(?<!2)> ?(?!/dev/)")
_CHECKERS = (
    r"pytest|tox|nox|jest|vitest|mocha|rspec|phpunit|tsc|tsgo|mypy|pyright|ruff|eslint|biome|golangci-lint|unittest"
)
_RUNNERS = (
    r"npm|pnpm|yarn|bunx?|npx|deno|go|cargo|make|just|mise|task|uvx?|poetry|python[\d.]*|mvnw?|gradlew?|dotnet|swift"
)
_CHECK = regex(
    rf"(?:timeout \S+ )?(?:\S*/)?(?:(?:{_CHECKERS})(?!\S)|make$|(?:{_RUNNERS})(?: (?!install|add)[^\s\"']+){{0,4}}? "
    rf"(?:{_CHECKERS}|test|lint|build|check|typecheck|compile|fmt|format|vet|clippy|verify)s?(?![\w./]))"
)
_GIT = regex(r"git(?: -[Cc] \S+| --no-pager)* (\w[\w-]*)")
_ELSEWHERE = regex(r"""(?:cd|git -C) ["']?([^\s"']+)""")
_OUTSIDE = regex(
    r"git(?: -[Cc] \S+)* push(?!.* (?:--dry-run|-n)\b)"
    r"|(?:gh|glab) \w+ (?:create|comment|note|merge|close|reopen|edit|review|ready|delete|upload|rerun)\b"
    r"|gh workflow run|gh api graphql.*\bmutation\b"
    r"|gh api(?! graphql)(?!.* (?:-X|--method)[ =]?GET).* (?:(?:-X|--method)[ =]?[PD]|-[fF] |--(?:raw-)?field|--input)"
    r"|curl(?!.*(?:localhost|127\.0\.0\.1| -G\b| --get\b)).* (?:(?:-X|--request) ?[PD]|-[dFT] |--(?:data|json|form))"
    r"|(?:npm|pnpm|yarn|bun|cargo|uv|poetry) publish(?!.* --dry-run)|twine upload|docker push"
    r"|(?:kubectl|terraform) (?:apply|delete|destroy)(?!.* --dry-run)|helm (?:install|upgrade)",
    re.DOTALL,
)
_POSTING_TOOL = regex(
    r"mcp__.+__(?!get|list|search|read)(?:\w*_)?(?:create|update|save|add|post|send|reply|merge|close|delete|publish)(?![a-z])"
)


def only_looks(step: str) -> bool:
    return _LOOKING.match(step) is not None and not _WRITING.match(step)


def is_check(step: str) -> bool:
    """Whether it runs tests, a linter or a build."""
    return _CHECK.match(bare_command(step), 0, 300) is not None and " --help" not in step and " --version" not in step


def git_verb(step: str) -> str:
    return found[1] if (found := _GIT.match(bare_command(step))) else ""


def git_folder(steps: list[str]) -> str:
    """Where a script goes to run git, if it says."""
    entered = folder = ""
    for found in filter(None, map(_ELSEWHERE.match, steps)):
        folder = posixpath.normpath(found[1] if found[1][0] in "~$" else posixpath.join(entered, found[1]))
        entered = folder if found[0].startswith("cd") else entered
    return folder


def acts_outside(step: str) -> bool:
    return _OUTSIDE.match(bare_command(step), 0, 2000) is not None and " --help" not in step


def outside_effects(call: Block) -> list[str]:
    """What a call does that others can see, such as a push or a comment: each command, or the tool with its input."""
    if _POSTING_TOOL.match(call["name"]):
        arguments = call.get("input")
        pairs = (f"{key}={value}" for key, value in arguments.items()) if isinstance(arguments, dict) else ()
        return [" ".join([call["name"], *pairs])]
    action = action_of(call)
    steps = steps_of(action.subjects[0]) if action.kind == "command" else []
    return [bare_command(step) for step in steps if acts_outside(step)]


_ERROR = regex(
    r"(?:Error|Exception)(?::| TS\d|\[)|^(?:error|fatal|panic)(?::|\[)|: (?:fatal )?error\b|^(?:--- )?FAIL(?:ED)?\b"
    r"|^ERROR\b|: undefined:|command not found|No such file or directory|Permission denied|\[rejected\]|\(HTTP [45]\d\d"
)
_ERROR_HINTS = ("rror", "xception", "FAIL", "ERROR", "fatal", "panic", "undefined:", "not found", "No such", "denied")
_TALLY = regex(r"\b\d+ (?:pass(?:ed|ing)?|fail(?:ed|ing)?|errors?|issues?|problems?)\b(?!/)")
_NO_TESTS = regex(r"no tests (?:to run|ran|found)|\b(?:collected|running|ran) 0 (?:items|tests)", re.IGNORECASE)
_SOME_TESTS = regex(r"^(?:--- (?:PASS|FAIL).*|ok\s+\S+\s+\S+$|running [1-9].*)", re.MULTILINE)
"""Go and Cargo say of each package that it had none."""
_NOTICE = regex(
    r"(?:Error: )?Exit code|Process |Command exited|Wall time|Chunk ID|Original token|Output:$|Shell cwd was reset"
    r"|\((?:Bash completed with )?no output\)$"
)
_EXIT = regex(r"^(?:Error: )?(?:Exit code:?|(?:Process|Command) exited with code) (-?\d+)", re.MULTILINE)
_RUNNING = regex(r"^(?:Process running with session ID|Command running in background with ID:) (\w+)", re.M)
_REFUSED = regex(
    r"The user (?:doesn't want to|refused|rejected)|Permission for this tool use was denied"
    r"|\w+ command rejected by user"
)
_NOT_RUN = regex(r"<tool_use_error>|Refused: |No result: |Permission to use |Tool call was cancel")
_STOPPED = regex(r"(?:interrupted|aborted) by user|^Command (?:aborted|timed out)", re.M)
_ESCAPE = regex(r"\x1b\[[\d;?]*[A-Za-z]")
_HEAD, _ENDS = 200, 3000


def is_error(line: str) -> bool:
    return _ERROR.search(line) is not None


def _is_complaint(line: str) -> bool:
    """Go's compiler never says "error"."""
    return is_error(line) or re.match(r"\S+\.go:\d+:\d+: ", line) is not None


def may_have_error(output: str) -> bool:
    return any(hint in output for hint in _ERROR_HINTS)


class Output(NamedTuple):
    """A tool's result."""

    text: str
    is_flagged: bool
    """As an error, by the client."""

    @classmethod
    def of(cls, result: Block) -> "Output":
        return cls(content_text([result]), bool(result.get("is_error")))

    @property
    def was_refused(self) -> bool:
        """By the person."""
        return _REFUSED.match(self.text) is not None

    @property
    def never_ran(self) -> bool:
        return self.was_refused or (self.is_flagged and _NOT_RUN.match(self.text) is not None)

    @property
    def was_stopped(self) -> bool:
        return _STOPPED.search(f"{self.text[:_HEAD]}\n{self.text[-_HEAD:]}") is not None

    @property
    def process(self) -> str:
        """Its id, if the command is still running."""
        return found[1] if (found := _RUNNING.search(self.text, 0, _HEAD)) else ""

    @property
    def exit_code(self) -> int | None:
        found = _EXIT.search(self.text, 0, _HEAD) or (self.is_flagged and _EXIT.search(self.text[-_HEAD:]))
        return int(found[1]) if found else None

    @property
    def failed(self) -> bool:
        return self.is_flagged or bool(self.exit_code)

    def lines(self) -> list[str]:
        """Those near either end, without the client's own."""
        text = self.text
        if len(text) > 2 * _ENDS:
            text = text[:_ENDS].rpartition("\n")[0] + "\n" + text[-_ENDS:].partition("\n")[2]
        lines = (line.strip("= \t") for line in _ESCAPE.sub("", text).splitlines())
        return [line for line in lines if line and not _NOTICE.match(line)]

    def error_line(self) -> str:
        return next(filter(is_error, self.lines()), "")

    def telling_lines(self) -> list[str]:
        """Whether any test ran if some output says not, the first error, and the closing tally."""
        lines = self.lines()
        empty = [line for line in lines if _NO_TESTS.search(line)]
        if empty and (some := _SOME_TESTS.search(self.text)):
            empty = [some[0]]
        # A passing suite may print the errors that it provokes.
        errors = [] if self.exit_code == 0 and not self.is_flagged else list(filter(_is_complaint, lines))
        tally = [line for line in lines[-8:] if _TALLY.search(line)]
        return list(dict.fromkeys(empty[:1] + errors[:1] + tally[-2:]))
