"""Where the person types to the agent."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.message import Message
from textual.widgets import TextArea


class ChatBox(TextArea):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "send", priority=True),
        Binding("ctrl+j,shift+enter", "newline", priority=True),
    ]

    class Sent(Message):
        pass

    def __init__(self) -> None:
        super().__init__(compact=True, highlight_cursor_line=False, placeholder="Message the agent")
        self.cursor_blink = False

    def action_send(self) -> None:
        self.post_message(self.Sent())

    def action_newline(self) -> None:
        self.replace("\n", *self.selection, maintain_selection_offset=False)
