"""The command that `wrap` runs: pointed at the proxy, and with the terminal, its signals and its exit status."""

import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from lcm_tui.clients import parts
from lcm_tui.clients.wrapping import ANTHROPIC, OPENAI, RECIPE, Launch, Recipe, exemption
from lcm_tui.core.errors import NotFound

_FROM_KEYS = ("SIGINT", "SIGQUIT")
_PASSED_ON = ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", *_FROM_KEYS)


def calls_no_model(arguments: Sequence[str]) -> bool:
    return "".join(arguments[1:2]) in _recipe(arguments[0]).without_model.split()


def point_at_proxy(run: Launch) -> None:
    _recipe(run.arguments[0]).point(run)
    run.environment |= exemption(run.environment)


def _recipe(program: str) -> Recipe:
    known = (recipe for recipe in parts(RECIPE).values() if Path(program).stem.lower() in recipe.programs)
    return next(known, Recipe((), _point_any_program, ""))


def _point_any_program(run: Launch) -> None:
    """By the variables of the official SDKs. A program that loads a `.env` file would take ours in place of those."""
    files = {str(path): path.read_text("utf-8-sig", "replace") for path in run.project_files(".env")}
    for name, default, url_for in [("ANTHROPIC", ANTHROPIC, run.anthropic_url), ("OPENAI", OPENAI, run.openai_url)]:
        variable, others = f"{name}_BASE_URL", (f"{name}_API_BASE", f"{name}_API_URL")  # LiteLLM's and LangChain's.
        line = re.compile(rf"^(?:export)?\s*({variable}|{'|'.join(others)})\s*=\s*['\"]?([^\s'\"]+)", re.MULTILINE)
        unsure: dict[str, object] = {f"${each}": run.environment.get(each) for each in others}
        unsure |= {f"{each} in {path}": url for path, text in files.items() for each, url in line.findall(text)}
        run.environment[variable] = url_for(run.certain(default, run.variable(variable), unsure))


def find_program(name: str) -> str:
    if (program := shutil.which(name)) is None:
        raise NotFound(f"There is no command {name!r}; check its name and your PATH.")
    return program


def run_child(arguments: Sequence[str], environment: Mapping[str, str]) -> int:
    """Its exit status, or minus the signal that ended it."""
    program = find_program(arguments[0])
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, _frame: object) -> None:
        if child is None:
            early.append(number)
        elif signal.Signals(number).name not in _FROM_KEYS or not _has_keyboard():
            with suppress(OSError):
                os.kill(child.pid, number)

    numbers = [getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)]
    before = {
        number: signal.signal(number, pass_on) for number in numbers if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        child = subprocess.Popen([program, *arguments[1:]], env=environment, close_fds=False)
        for number in early:
            child.send_signal(number)
        return _wait(child)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def exit_as(status: int) -> NoReturn:
    if status < 0:
        sys.stdout.flush()
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status if status >= 0 else 128 - status)


def _wait(child: "subprocess.Popen[bytes]") -> int:
    if sys.platform == "win32":
        return child.wait()
    while os.WIFSTOPPED(status := os.waitpid(child.pid, os.WUNTRACED)[1]):
        if _has_keyboard():  # It suspended itself, and the shell sees only us.
            os.kill(os.getpid(), signal.SIGTSTP)
            os.kill(child.pid, signal.SIGCONT)
    child.returncode = os.waitstatus_to_exitcode(status)
    return child.returncode


def _has_keyboard() -> bool:
    """Whether the terminal sends the signals of its keys to the child as well as to us."""
    if sys.platform == "win32":
        return True
    for stream in (0, 1, 2):
        with suppress(OSError):
            return os.tcgetpgrp(stream) == os.getpgrp()
    return False
