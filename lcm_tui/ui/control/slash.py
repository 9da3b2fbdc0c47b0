"""What the person sends from the chat box: a message, or a command that never reaches the model."""

from typing import assert_never

from lcm_tui.core.errors import BadInput, LcmError
from lcm_tui.core.events import Entry
from lcm_tui.ui.chat import Command, command_in
from lcm_tui.ui.control.controls import Controls
from lcm_tui.ui.keys import show_help


def submit(controls: Controls, text: str) -> None:
    """What fails goes back into the box."""
    try:
        if found := command_in(text):
            _run(controls, *found)
        else:
            controls.chat.send(text.strip())
    except LcmError:
        controls.chat.give_back(text)
        raise


def _run(controls: Controls, command: Command, argument: str) -> None:
    if argument and not command.value[0]:
        raise BadInput(f"{command.typed} takes nothing after it.")
    match command:
        case Command.COMPACT:
            controls.steering.compact(argument)
        case Command.FORK:
            controls.sessions.fork()
        case Command.HELP:
            show_help(controls)
        case Command.MODEL:
            controls.settings.use_model(argument) if argument else controls.settings.edit()
        case Command.PIN:
            controls.steering.keep(_message(controls, argument.removeprefix("#")))
        case Command.PLAN:
            controls.settings.toggle_plan()
        case Command.QUIT:
            controls.sessions.quit()
        case Command.UNDO:
            controls.steering.undo()
        case _:
            assert_never(command)


def _message(controls: Controls, number: str) -> Entry:
    ledger = controls.screen.ledger
    if number.isdecimal() and len(number) < 12:
        return ledger.entry(int(number))
    if number or (entry := ledger.newest_human()) is None:
        raise BadInput("Give a message's number, as in /pin 12. To add a rule in your own words, press esc and then w.")
    return entry
