"""Unexpected errors. Each is one line, without the values of any variable, and the app stays up."""

import traceback
from pathlib import PurePath

from textual.message import Message
from textual.message_pump import MessagePump

from lcm_tui.core.errors import NO_MEMORY, LcmError
from lcm_tui.core.strings import one_line

_dispatch = MessagePump._dispatch_message


def explained(error: BaseException) -> str:
    if isinstance(error, LcmError):
        return str(error)
    if isinstance(error, MemoryError):
        return NO_MEMORY
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if "lcm_tui" in PurePath(frame.filename).parts and frame.filename != __file__]
    where = "".join(f" in {PurePath(frame.filename).name}:{frame.lineno}" for frame in (ours or frames)[-1:])
    return f"Unexpected {type(error).__name__}{where}: {one_line(str(error), 120)}".removesuffix(": ")


def keep_handlers_alive() -> None:
    """Textual stops a widget for good when one of its handlers raises, and has no public way to prevent that."""

    async def dispatch(self: MessagePump, message: Message) -> None:
        try:
            await _dispatch(self, message)
        except Exception as error:
            self.app._handle_exception(error)

    MessagePump._dispatch_message = dispatch  # type: ignore[method-assign]
