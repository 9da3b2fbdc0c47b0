import re

import click

from lcm_tui.cli.config import KEYS
from lcm_tui.cli.program import program
from tests.support.commands import DOCS

MANUAL = (DOCS / "commands.md").read_text("utf-8")


def test_every_command_is_in_the_manual():
    assert [name for name in program.commands if not re.search(rf"`{name}[ `]", MANUAL)] == []


def test_the_manual_has_every_flag_and_no_other():
    options = [
        each for command in program.commands.values() for each in command.params if isinstance(each, click.Option)
    ]
    flags = {
        flag
        for option in options
        if not option.hidden
        for flag in option.opts + option.secondary_opts
        if flag[1] == "-"
    }
    assert set(re.findall(r"--[a-z][a-z-]+", MANUAL)) == flags
    assert all(option.help for option in options)


def test_every_setting_is_in_the_manual():
    assert [name for name in KEYS if f"| `{name}` |" not in MANUAL] == []
