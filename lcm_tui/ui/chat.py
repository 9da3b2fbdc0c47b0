"""Where the person types to the agent."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from pathlib import Path

from textual import events
from textual.binding import Binding
from textual.message import Message
from textual.widget import Widget
from textual.widgets import TextArea

from lcm_tui.agent.workspace import Workspace
from lcm_tui.core.errors import BadInput
from lcm_tui.core.strings import displayable
from lcm_tui.ui.look.lines import Line, joined
from lcm_tui.ui.widgets.canvas import Caption

# Slash commands, and what Tab makes of a command or a path.

_COMMAND = re.compile(r"/([\w?-]*)(?:\s+(.*))?", re.DOTALL)
_WORD = re.compile(r"[^\s@`'\"(=]*$")
_MOST_PATHS = 24
_MOST_CHECKED = 500


class Command(Enum):
    """The value is its argument, and what it does."""

    COMPACT = ("[focus]", "Summarize the older messages now")
    FORK = ("", "Carry on in a copy of this session")
    HELP = ("", "List the keys")
    MODEL = ("[id]", "Change the model, or open the settings")
    PIN = ("[number]", "Keep a message word for word; by default your last")
    PLAN = ("", "Plan mode on or off")
    QUIT = ("", "Close lcm-tui")
    UNDO = ("", "Take back the last compaction or pin")

    @property
    def typed(self) -> str:
        return "/" + self.name.lower()


def command_in(text: str) -> tuple[Command, str] | None:
    """With its argument. None for a message, which a path such as /etc/hosts begins too."""
    if not (match := _COMMAND.fullmatch(text.rstrip())):
        return None
    name = "/help" if match[1] in ("", "?") else f"/{match[1].lower()}"
    if len(found := _starting(name)) != 1:
        raise BadInput(f"There is no command {name[:30]}. Type / for the list, or a space first to send it as text.")
    return found[0], match[2] or ""


def command_offers(text: str) -> list[Line]:
    found = _starting(text.split()[0]) if len(text) < 200 and _COMMAND.fullmatch(text) else []
    return [
        [(f"{each.typed:<9}", "bold accent"), (f"{each.value[0]:<10}", "faint"), (each.value[1], "dim")]
        for each in found
    ]


def completed(line: str, is_first: bool, folder: Path) -> tuple[str, list[Line]]:
    """What to add to a line, and the choices that are left."""
    if is_first and line.startswith("/") and (commands := _starting(line)):
        return _shared([command.typed + " " for command in commands])[len(line) :], []
    word = _WORD.search(line[-1000:])
    parent, _, start = (word[0] if word else "").rpartition("/")
    names = _names(folder, parent + "/" * (word is not None and "/" in word[0]), start)
    listed: list[Line] = [[(name.strip(), "accent" if name.endswith("/") else "dim")] for name in names[:_MOST_PATHS]]
    more: Line = [(f"  and {len(names) - _MOST_PATHS} more", "faint")] if len(names) > _MOST_PATHS else []
    return _shared(names)[len(start) :], [joined(listed, ("  ", "")) + more] if len(names) > 1 else []


def _starting(prefix: str) -> list[Command]:
    return [command for command in Command if command.typed.startswith(prefix)]


def _shared(names: list[str]) -> str:
    return os.path.commonprefix(names)  # noqa: RUF071


def _names(folder: Path, parent: str, start: str) -> list[str]:
    """Those that the agent may read. A folder's ends in a slash and a file's in a space."""
    workspace, names = Workspace(folder), []
    with suppress(OSError, BadInput):
        inside = workspace.resolve(parent or ".")
        matching = (name for name in os.listdir(inside) if name.startswith(start) and name.isprintable())
        for name in sorted(name for name in matching if start or not name.startswith("."))[:_MOST_CHECKED]:
            with suppress(BadInput):
                names.append(name + ("/" if workspace.resolve(parent + name).is_dir() else " "))
    return names


# The box.

_EDITING = {binding.key: binding.action for binding in Binding.make_bindings(TextArea.BINDINGS)}


class ChatBox(TextArea):
    class Sent(Message):
        def __init__(self, text: str) -> None:
            super().__init__()
            self.text = text

    def __init__(self) -> None:
        super().__init__(compact=True, highlight_cursor_line=False, placeholder="Press i to message the agent")
        self.cursor_blink = False
        self.folder = Path()
        self.earlier: Callable[[], list[str]] = list
        """Gives what was typed before this box was made, oldest first."""
        self._offers = Caption(id="offers")
        self._sent: list[str] = []
        self._recalled: list[str] = []
        """While the person goes through earlier input: all of it, and last what they were writing."""
        self._place = 0

    def on_mount(self) -> None:
        assert isinstance(self.parent, Widget)
        self._offers.display = False
        self.parent.mount(self._offers, before=self)

    def give_back(self, text: str) -> None:
        """What could not be sent, ahead of what has been typed since."""
        self._show(f"{text}\n{self.text}" if self.text else text)

    async def on_key(self, event: events.Key) -> None:
        # A binding runs on the app's queue, and so before or after letters that wait in this one.
        if event.key == "enter":
            self._send()
        elif event.key in ("ctrl+j", "shift+enter"):
            self.replace("\n", *self.selection, maintain_selection_offset=False)
        elif event.key in ("tab", "shift+tab"):
            self._complete()
        elif event.key == "up" and self.navigator.is_first_wrapped_line(self.cursor_location):
            self._recall(-1)
        elif event.key == "down" and self.navigator.is_last_wrapped_line(self.cursor_location):
            self._recall(1)
        elif editing := _EDITING.get(event.key):
            await self.run_action(editing)
        else:
            return
        event.stop()
        event.prevent_default()

    def update_suggestion(self) -> None:
        if self.is_mounted:
            self._offer(command_offers(self.text))

    def _send(self) -> None:
        if (text := self.text).strip():
            self._sent, self._recalled = [*self._sent, text], []
            self.clear()
            self.post_message(self.Sent(text))

    def _complete(self) -> None:
        row, column = self.cursor_location
        addition, offers = completed(self.document[row][:column], row == 0, self.folder)
        self.insert(addition)
        if offers:
            self._offer(offers)

    def _offer(self, lines: list[Line]) -> None:
        if lines or self._offers.display:
            self._offers.display = bool(lines)
            self._offers.set(*lines)

    def _recall(self, by: int) -> None:
        if not self._recalled:
            newest_first = dict.fromkeys(displayable(text).strip() for text in [*self.earlier(), *self._sent][::-1])
            self._recalled = [*reversed(newest_first), ""]
            self._place = len(self._recalled) - 1
        if 0 <= self._place + by < len(self._recalled):
            self._recalled[self._place] = self.text
            self._place += by
            self._show(self._recalled[self._place])

    def _show(self, text: str) -> None:
        self.text = text
        self.move_cursor(self.document.end)
