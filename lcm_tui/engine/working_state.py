"""The working state: where the work stands, read from tool calls and their results and never guessed.

It is a fold over the messages, and small enough to store. So whoever keeps it reads each message once.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import msgspec

from lcm_tui.core.events import Entry
from lcm_tui.core.layout import Layout
from lcm_tui.core.messages import Block, Message
from lcm_tui.core.strings import one_line, regex
from lcm_tui.core.tokens import text_tokens
from lcm_tui.engine.prompt.view import originals_for_prompt
from lcm_tui.store import catalog
from lcm_tui.store.ledger import Ledger
from lcm_tui.text.actions import FileUse, Use, action_of, bare_command, file_uses, folder_of_call, steps_of
from lcm_tui.text.commands import Output, acts_outside, git_folder, git_verb, is_check, outside_effects
from lcm_tui.text.names import base_name, folder_of, is_library_path
from lcm_tui.text.passages import cut

KIND = "working"
HEADING = "Where the work stood at message #{}, read from tool calls and their results. Later messages override it."
_MOST_FILES, _MOST_FACTS, _MOST_BRANCHES, _MOST_OUTDATED_CHECKS = 200, 40, 3, 4
_SHORTEST_STRUCK = 8
"""Characters. Anything shorter is in a line by chance."""
_LONGEST_WAIT = 50
"""Messages, after which a call is taken to have got no result."""
_LONGEST_LINE, _LONGEST_COMMAND, _LONGEST_QUOTE, _LONGEST_PLAN = 160, 140, 130, 1500
_BRANCH = regex(
    r"^(?:Switched to (?:a new )?branch '|Already on '|On branch |## (?=\S+$|\S+\.\.\.))"
    r"([^\s']+?)(?:['\s]|\.\.\.|$)",
    re.MULTILINE,
)
_COMMIT = regex(r"^\[(detached HEAD|\S+)(?: \(root-commit\))? ([0-9a-f]{7,40})\] (.*)", re.MULTILINE)
_RESETS_COMMITS = regex(r"reset .*(?:--soft|--hard|[~^])")
_COMMITTING = ("commit", "cherry-pick", "revert")
_QUIET = regex(r"^[^\"'\n]* (?:-a?q\w*|--quiet)\b|\s(?:-q|--quiet)(?: 2>\S+)?$")
_LOGGED = regex(r"^([0-9a-f]{7,40}) (?:\(HEAD[^)]*\) )?(.+)", re.MULTILINE)
_WHERE = regex(r" \(in \S+\)$")
_NO_COMMIT = regex(r"^(?:nothing (?:added )?to commit|no changes added to commit)", re.MULTILINE)
_ADDRESS = regex(
    # An author's own page is shorter than that of anything made.
    r"""^https://\S+$|(?<="html_url":")https:/(?:/[^"/]+){4,}|(?<="url":")https://(?!api\.)[^"]+""",
    re.MULTILINE,
)
_WENT_THROUGH = regex(rf"^[ +*-]+(?:\w+\.\.+\w+|\[new|\[deleted)|^Everything up-to-date|{_ADDRESS.pattern}", re.M)
_TASK_LIST = regex(r"todo|update_plan", re.IGNORECASE)
_TASK_NUMBER = regex(r"#(\w+)")
_PLAN_FILE = regex(r"saved to: (\S+)")
_PLAN_HANDED_OVER = "Implement the following plan:"
"""How Claude Code opens a fresh context once a plan is approved."""
_NO_END = "no end seen"
_FINISHED = ("completed", "done", "cancelled", "deleted")


class Fact(NamedTuple):
    position: int
    """The message with the call."""
    text: str


class Topic(NamedTuple):
    title: str
    lines: list[str]
    """The most important first."""


class WorkingState(msgspec.Struct, omit_defaults=True):
    """Each list and mapping has its newest last, and forgets its oldest beyond a limit."""

    folder: str = ""
    """The project's. Paths in it are kept relative."""
    position: int = 0
    """The last message that was read."""
    tasks: dict[str, tuple[str, str]] = {}
    """The status and text of each open one."""
    plan: Fact | None = None
    files: dict[str, tuple[Use, int]] = {}
    """Where each is now, with the last change, or else the last reading."""
    workplace: str = ""
    """The folder that the last command named, if any."""
    branches: dict[str, Fact] = {}
    """By the folder of each repository; the project's own is ""."""
    commits: list[Fact] = []
    outside: list[Fact] = []
    tried: list[Fact] = []
    """What would be outside, if its result showed that it went through."""
    checks: dict[str, Fact] = {}
    refused: list[Fact] = []
    waiting: dict[str, tuple[int, Any]] = {}
    """Calls that have no result yet."""
    running: dict[str, tuple[int, str, str]] = {}
    """Commands that have not ended, with their folders, by the id of their process."""

    def to_json(self) -> dict[str, Any]:
        data: dict[str, Any] = msgspec.to_builtins(self)
        return data

    @classmethod
    def from_json(cls, data: object) -> "WorkingState":
        return msgspec.convert(data, cls)

    def read(self, messages: Iterable[tuple[int, Message]]) -> "WorkingState":
        """Take in the next messages, each with its position."""
        for self.position, message in messages:
            if message.origin == "human" and message.prose.startswith(_PLAN_HANDED_OVER):
                self.plan = Fact(self.position, _outline(message.prose.removeprefix(_PLAN_HANDED_OVER)))
            for block in message.content:
                if block["type"] == "tool_use":
                    self.waiting[block["id"]] = self.position, block
                elif block["type"] == "tool_result" and (found := self.waiting.pop(block["tool_use_id"], None)):
                    self._answered(*found, Output.of(block))
        self.waiting = {id: call for id, call in self.waiting.items() if call[0] > self.position - _LONGEST_WAIT}
        self.files = _newest(self.files, _MOST_FILES, keep=lambda file: file[0] != "read")
        self.checks, self.running = _newest(self.checks, _MOST_FACTS), _newest(self.running, _MOST_FACTS)
        for facts in (self.commits, self.outside, self.tried, self.refused):
            del facts[:-_MOST_FACTS]
        return self

    def catch_up(self, ledger: Ledger, layout: Layout, last: int) -> None:
        """Take in a session's messages up to a position."""
        entries = list(filter(draws_on, ledger.entries(self.position + 1, last)))
        self.read((entry.position, message) for entry, message in originals_for_prompt(ledger, layout, entries))
        self.position = last

    def _answered(self, position: int, call: Block, output: Output) -> None:
        action, arguments = action_of(call), call.get("input")
        named = arguments if isinstance(arguments, dict) else {}
        if output.was_refused or (self.refused and not output.never_ran):
            what = "a plan" if "plan" in named else self._local(bare_command(action.subjects[0]))
            text = _line(f"{call['name']}: {what}")
            # What is done after all is refused no longer.
            others = [fact for fact in self.refused if _gist(fact.text) != _gist(text)]
            self.refused = [*self.refused, Fact(position, text)] if output.was_refused else others
        if output.never_ran:
            return
        if not output.failed:
            for use in file_uses(call, action):
                self._used(FileUse(use.use, self._local(use.path), self._local(use.to)), position)
        if action.kind == "command":
            folder = folder_of_call(call, action)
            self.workplace = "" if "Shell cwd was reset" in output.text else folder
            self._ran(position, action.subjects[0], folder, output)
        elif started := self.running.pop(str(named.get("session_id")), None):
            self._ran(*started, output)
        elif action.kind == "other" and not output.failed:
            self._planned(position, call["name"], named, output.text)
            self.outside += [Fact(position, _line(effect) + _address(output)) for effect in outside_effects(call)]

    def _local(self, path: str) -> str:
        return path.removeprefix(self.folder.rstrip("/") + "/").removeprefix("./") if self.folder.strip("/") else path

    def _used(self, use: FileUse, position: int) -> None:
        if use.use in ("read", "changed"):
            was = self.files.get(use.path, ("read", 0))
            if (use.use == "changed" or was[0] in ("read", "deleted")) and not is_library_path(use.path):
                self.files.pop(use.path, None)
                self.files[use.path] = use.use, position
            return
        moves = {
            path: to
            for path, (was, _) in self.files.items()
            if was != "deleted" and (to := use.after(path)) is not None
        }
        if not moves and "*" not in use.path and use.use == "moved":
            moves = {use.path: use.to}
        for path, to in moves.items():
            self.files.pop(path, None)
            self.files[to if use.use == "moved" else path] = use.use, position

    def _planned(self, position: int, tool: str, named: dict[str, Any], result: str) -> None:
        if isinstance(steps := named.get("todos", named.get("plan")), list) and _TASK_LIST.search(tool):
            self.tasks = {}
            for number, step in enumerate(steps):
                if isinstance(step, dict):
                    text = step.get("content") or step.get("step") or step.get("description")
                    self._set_task(f"step {number}", step.get("status"), text)
        elif tool.lower().replace("_", "") == "exitplanmode":
            saved = f"Saved in {file[1]}\n" if (file := _PLAN_FILE.search(result)) else ""
            plan = steps if isinstance(steps, str) else result.partition("Approved Plan")[2].partition("\n")[2]
            self.plan = Fact(position, saved + _outline(plan))
            self.refused = [fact for fact in self.refused if not fact.text.startswith(f"{tool}:")]
        elif tool == "TaskCreate" and (number_given := _TASK_NUMBER.search(result)):
            self._set_task(number_given[1], "pending", f"task {number_given[1]}: {named.get('subject')}")
        elif tool == "TaskUpdate":
            status, text = self.tasks.get(id := str(named.get("taskId")), ("", f"task {id}"))
            if status := named.get("status", status):
                self._set_task(id, status, f"task {id}: {named['subject']}" if "subject" in named else text)

    def _set_task(self, id: str, status: object, text: object) -> None:
        if status in _FINISHED or not text:
            self.tasks.pop(id, None)
        else:
            self.tasks[id] = str(status or "pending").replace("_", " "), _line(str(text))

    def _ran(self, position: int, command: str, folder: str, output: Output) -> None:
        steps = steps_of(command)
        checks, verbs = list(filter(is_check, steps)), set(map(git_verb, steps)) - {""}
        effects = list(filter(acts_outside, steps))
        if not (checks or verbs or effects):
            return
        if output.process:
            self.running[output.process] = position, command, folder
        if checks:
            key = " && ".join(_plain(bare_command(step)) for step in checks)
            again = set(key.split(" && "))
            self.checks = {old: fact for old, fact in self.checks.items() if not again.issuperset(old.split(" && "))}
            self.checks[key] = Fact(position, _verdict(command, key, output))
        if verbs:
            self._ran_git(position, command, self._elsewhere(git_folder(steps) or folder), output)
        for step in effects:
            text, doubt = _line(_plain(bare_command(step))), _doubt(command, step, output, _WENT_THROUGH)
            self.tried = [fact for fact in self.tried if not fact.text.startswith(f"{text} (")]
            if doubt:
                self.tried.append(Fact(position, text + doubt))
            else:
                self.outside.append(
                    Fact(position, text + _address(output) * (effects == [step] and not git_verb(step)))
                )

    def _ran_git(self, position: int, command: str, folder: str, output: Output) -> None:
        steps = steps_of(command)
        verbs, where = set(map(git_verb, steps)), f" (in {folder})" * bool(folder)
        moves = not verbs.isdisjoint(("checkout", "switch"))
        if (moves or "status" in verbs) and (branches := _BRANCH.findall(output.text)):
            self._saw_branch(folder, Fact(position, branches[-1]))
        elif moves and not output.failed and not any(" -- " in step for step in steps):
            self.branches.pop(folder, None)  # It may have changed without a word.
        # A command that was still running may have ended now.
        self.commits = [fact for fact in self.commits if fact.position != position or _NO_END not in fact.text]
        is_new = all(fact.position != position for fact in self.commits)
        printed = _COMMIT.findall(output.text)
        committing = [step for step in steps if git_verb(step) in _COMMITTING and not _QUIET.search(step)]
        for step in steps:
            made = []
            if step in committing:
                # One step may make several, as a loop does.
                count = len(printed) if step == committing[-1] else 1
                for branch, id, subject in printed[:count]:
                    made.append(_line(f"{id} {subject}"))
                    self._saw_branch(folder, Fact(position, branch))
                del printed[:count]
                if output.process and is_new and not made:
                    made = [f"tried {_line(step)} ({_NO_END})"]
            elif git_verb(step) == "commit":
                made = _quiet_commit(command, step, output)
            elif git_verb(step) == "reset" and _RESETS_COMMITS.search(step) and not (output.failed or output.process):
                made = [f"ran {_line(step)}, which may have undone earlier ones"]
            last = self.commits[-1].text if made and "--amend" in step and self.commits else ""
            if _LOGGED.match(last) and _LOGGED.match(made[0]) and "".join(_WHERE.findall(last)) == where:
                self.commits.pop()
            self.commits += [Fact(position, text + where) for text in made]

    def _saw_branch(self, folder: str, branch: Fact) -> None:
        self.branches.pop(folder, None)
        self.branches = _newest(self.branches | {folder: branch}, _MOST_BRANCHES)

    def _elsewhere(self, folder: str) -> str:
        return "" if folder.rstrip("/") in (self.folder.rstrip("/"), ".") else folder

    def sections(self) -> list[Topic]:
        """All that is known, in the order in which it is shown."""
        changed = {path: file for path, file in reversed(self.files.items()) if file[0] != "read"}
        edited = max((position for _, position in changed.values()), default=0)
        outdated = [
            Fact(at, f"{text} (files were changed after it)") for at, text in self.checks.values() if at < edited
        ]
        checks = outdated[-_MOST_OUTDATED_CHECKS:] + [fact for fact in self.checks.values() if fact.position >= edited]
        branches = [Fact(at, name + f" (in {folder})" * bool(folder)) for folder, (at, name) in self.branches.items()]
        plan = self.plan.text.split("\n") if self.plan and self.plan.text else []
        found = [
            Topic("Open tasks", [f"[{status}] {text}" for status, text in self.tasks.values()]),
            Topic(f"Plan approved in #{self.plan.position if self.plan else 0}", plan),
            Topic("The user refused", _dated(self.refused)),
            Topic("Branch, as last seen", _dated(branches)),
            Topic("Folder of the last command", [self.workplace] if self._elsewhere(self.workplace) else []),
            Topic("Commits", _dated(self.commits)),
            Topic("Already done outside; do not repeat", _dated(self.outside)),
            Topic("Tried outside, and not seen to succeed", _dated(self.tried)),
            Topic("Last run of each check", _dated(checks)),
            Topic(
                "Files changed",
                by_folder({path: "" if use == "changed" else use for path, (use, _) in changed.items()}),
            ),
        ]
        return [section for section in found if section.lines]

    def text(self, room: int, measure: Callable[[str], int] = text_tokens, struck: Sequence[str] = ()) -> str:
        """At most `room` by `measure`, without lines that hold a `struck` sentence. The sections take turns."""
        struck = [sentence.rstrip(".!") for sentence in struck if len(sentence) >= _SHORTEST_STRUCK]
        sections = [
            Topic(title, kept)
            for title, lines in self.sections()
            if (kept := [line for line in lines if not any(text in line for text in struck)])
        ]
        heading = HEADING.format(self.position)
        taken, left = [0] * len(sections), room - measure(heading)
        for rank in range(max((len(lines) for _, lines in sections), default=0)):
            for index, (title, lines) in enumerate(sections):
                if taken[index] == rank < len(lines):
                    cost = measure(f"\n- {lines[rank]}") + (0 if rank else measure(f"\n{title}:\n- and 10 more"))
                    if cost <= left:
                        taken[index], left = rank + 1, left - cost
        parts = [
            "\n- ".join([f"{title}:", *lines[:count], *[f"and {len(lines) - count} more"] * (count < len(lines))])
            for (title, lines), count in zip(sections, taken, strict=True)
            if count
        ]
        return "\n".join([heading, *parts]) if parts else ""


def draws_on(entry: Entry) -> bool:
    return bool(entry.calls or entry.results) or entry.origin == "human"


def by_folder(files: dict[str, str], per_line: int = 6) -> list[str]:
    """`src/{a.py, b.py (moved)}`, for paths with a remark each."""
    folders: dict[str, list[str]] = {}
    for path, remark in files.items():
        folders.setdefault(folder_of(path), []).append(base_name(path) + f" ({remark})" * bool(remark))
    lines = []
    for folder, names in folders.items():
        for start in range(0, len(names), per_line):
            some = names[start : start + per_line]
            lines.append(folder + ("{" + ", ".join(some) + "}" if folder and len(some) > 1 else ", ".join(some)))
    return lines


def _newest(items: dict[str, Any], most: int, keep: Callable[[Any], bool] = bool) -> dict[str, Any]:
    gone = set(sorted(items, key=lambda key: keep(items[key]))[:-most]) if len(items) > most else set()
    return {key: item for key, item in items.items() if key not in gone} if gone else items


def _dated(facts: Sequence[Fact]) -> list[str]:
    """Newest first, and each once."""
    places: dict[str, list[str]] = {}
    for position, text in reversed(facts):
        places.setdefault(text, []).append(f"#{position}")
    return [f"{' '.join(positions[:5])} {text}" for text, positions in places.items()]


def _line(text: str, width: int = _LONGEST_LINE) -> str:
    return cut(" ".join(text[: 4 * width].split()), width) or one_line(text, width)


def _outline(plan: str) -> str:
    """Its lines without code. Of a long one, the headings, each with its first line."""
    lines = [line.strip() for line in "".join(plan.split("```")[::2]).split("\n") if line.strip()]
    if sum(map(len, lines)) > _LONGEST_PLAN and any(line.startswith("#") for line in lines):
        pairs = pairwise([*lines, "#"])
        lines = [f"{line}: {below}" if below[0] != "#" else line for line, below in pairs if line[0] == "#"]
    return cut("\n".join(_line(line.lstrip("#- ")) for line in lines), _LONGEST_PLAN)


def _plain(command: str) -> str:
    return command.replace(" 2>&1", "")


def _gist(call: str) -> str:
    """What two tries at the same thing have in common."""
    return "git commit" if "git commit" in call else re.sub(r" -C \S+", "", _plain(call))


def _address(output: Output) -> str:
    return f" → {found[0][:_LONGEST_LINE]}" if (found := _ADDRESS.search(output.text)) else ""


def _ending(output: Output) -> str:
    if output.process or output.was_stopped:
        return _NO_END if output.process else "stopped before its end"
    return f"exit code {output.exit_code}" if output.exit_code is not None else "failed" * output.failed


def _doubt(command: str, step: str, output: Output, proof: re.Pattern[str] | None = None) -> str:
    """Why the result does not show that one step of a command succeeded; nothing if it does."""
    if output.failed or output.was_stopped or output.process:
        return f" ({_ending(output)})"
    rest = command.partition(step)[2].strip()
    is_hidden = rest and (not rest.startswith("&&") or re.search(r"\|\||[;\n]", rest))
    is_shown = proof and proof.search(output.text)
    if output.error_line() and (is_hidden or not is_shown):
        return " (an error was printed)"
    return " (its exit code was hidden)" if is_hidden and not is_shown else ""


def _quiet_commit(command: str, step: str, output: Output) -> list[str]:
    """Git prints nothing for it, but a log often follows."""
    if _NO_COMMIT.search(output.text):
        return []
    for id, subject in _LOGGED.findall(output.text):
        if re.search(rf"[\"'\n]{re.escape(subject)}[\"'\n]", step):
            return [_line(f"{id} {subject}")]
    doubt = _doubt(command, step, output)
    return [] if output.failed else [f"{'tried' if doubt else 'ran'} {_line(step)}{doubt}"]


def _verdict(command: str, checks: str, output: Output) -> str:
    """An exit code belongs to the whole command, pipes and all, so it stands only beside the whole command."""
    whole = " ".join(_plain(bare_command(command)).replace("\n", "; ").split())
    shown = whole if len(whole) <= _LONGEST_COMMAND or whole == checks else f"a longer command with {checks}"
    is_masked = not output.failed and re.search(r"[|;]", whole) is not None
    if output.process or output.was_stopped:
        return f"{_line(shown)} → {_ending(output)}"
    if is_masked:
        output = Output("\n".join(output.lines()), False)
    quotes = [f"“{_line(line, _LONGEST_QUOTE)}”" for line in output.telling_lines()]
    last = [f"last line “{_line(line, _LONGEST_QUOTE)}”" for line in output.lines()[-1:]] or ["no output"]
    facts = [_ending(output), f"printed {', '.join(quotes)}" if quotes else last[0]]
    return f"{_line(shown)} → {'; '.join(filter(None, facts))}"


_CHECKPOINT = 500
_checkpoints: WeakKeyDictionary[Ledger, dict[tuple[object, ...], dict[str, Any]]] = WeakKeyDictionary()


def working_state_at(ledger: Ledger, step: int | None = None, since: WorkingState | None = None) -> WorkingState:
    """The state just after a step. It reads only the messages after `since`, an earlier state of this session.

    Without that it starts from the one that our last compaction kept, or from one that this process has passed.
    """
    event = ledger.event(step)
    layout = ledger.layout(event)
    known = _checkpoints.setdefault(ledger, {})
    key = ledger.store.rollbacks, *layout.dropped.items()
    start = since.to_json() if since and since.position <= event.position else stored_state(layout)
    for position in range(event.position - event.position % _CHECKPOINT, start.get("position", 0), -_CHECKPOINT):
        if (*key, position) in known:
            start = known[*key, position]
            break
    state = WorkingState.from_json(start)
    state.folder = catalog.info(ledger).folder
    while state.position < event.position:
        last = min(event.position, state.position - state.position % _CHECKPOINT + _CHECKPOINT)
        state.catch_up(ledger, layout, last)
        if not last % _CHECKPOINT:
            known[*key, last] = state.to_json()
    return state


def stored_state(layout: Layout) -> dict[str, Any]:
    note = layout.note(KIND)
    return note.data if note and note.data else {}
