"""The manual against the program. `python -m tests.cli.test_manual` writes the command reference again."""

import inspect
import re
import shlex
import time
from pathlib import Path

import click
import pytest

from lcm_tui.cli.config import KEYS
from lcm_tui.cli.program import COMMANDS, program
from tests.support.commands import DOCS
from tests.support.costs import troubled

REFERENCE = DOCS / "commands.md"
GENERATED = re.compile(r"(?<=<!-- Generated: python -m tests.cli.test_manual -->\n).*(?=<!-- End -->)", re.DOTALL)
PAGES = sorted([*DOCS.glob("*.md"), *DOCS.parent.glob("*.md")])
SHARED = ("db", "json", "at")
NEEDS_MORE = ("wrap", "proxy", "serve", "chat", "run", "rerun")
"""Commands that need an agent or a key. Their lines are only parsed."""


def entry(name, described):
    """A flag is explained where it first comes."""
    command, context = program.commands[name], click.Context(program)
    arguments = [each.make_metavar(context) for each in command.params if isinstance(each, click.Argument)]
    options = [each for each in command.params if isinstance(each, click.Option) and not each.hidden]
    assert all(option.help for option in options), name
    own = [option for option in options if option.name not in (*SHARED, *KEYS)]
    flags = {option.get_help_record(context)[0]: option.help for option in own}
    arguments += [f"[{flag}]" for flag in flags if (flag, flags[flag]) in described]
    arguments += ["[--at]"] * any(option.name == "at" for option in options)
    settings = ["--" + option.name.replace("_", "-") for option in options if option.name in KEYS]
    arguments += ["[SETTINGS]"] if len(settings) > 2 else [f"[{flag}]" for flag in settings]
    text = " ".join(inspect.cleandoc(command.help).replace("\b", "").split())
    listed = "".join(f"- `{flag}` {help}\n" for flag, help in flags.items() if (flag, help) not in described)
    described.update(flags.items())
    return f"**`{' '.join([name, *arguments])}`** {text}\n\n" + listed + "\n" * bool(listed)


def reference():
    described = set()
    sections = (
        f"## {title}\n\n" + "".join(entry(name, described) for name in names) for title, names in COMMANDS.items()
    )
    text = "\n" + "".join(sections)
    return GENERATED.sub(lambda _: text, REFERENCE.read_text("utf-8"))


def test_the_reference_is_what_the_code_says():
    assert REFERENCE.read_text("utf-8") == reference(), "Run: python -m tests.cli.test_manual"


def test_every_setting_is_in_the_manual():
    assert [name for name in KEYS if f"| `{name}` |" not in reference()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_its_page_and_heading(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (file or page.name)
        assert target.is_file()
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], file


def command_lines(page):
    blocks = re.findall(r"```(?:sh|console)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    lines = (
        line for block in blocks for line in re.findall(r"(?m)(?:^(?:\$ )?|bin/|uvx .*? )lcm-tui(?: (.*))?$", block)
    )
    return [shlex.split(re.split(r" (?:\||>|&&) ", line)[0], comments=True) for line in lines]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_in_the_manual_has_its_arguments_right(page):
    for arguments in command_lines(page):
        if name := next((word for word in arguments if word in program.commands), None):
            program.commands[name].make_context(name, arguments[arguments.index(name) + 1 :])
        else:
            assert not arguments or arguments[0].startswith("-")


@pytest.mark.parametrize("page", [DOCS.parent / "README.md", DOCS / "tutorial.md"], ids=lambda page: page.name)
def test_the_first_pages_commands_run(page, cli, terminal, tmp_path, monkeypatch):
    """In a project with one log, which stands for any that the page names. The app is not opened."""
    (logs := Path.home() / ".claude" / "projects" / "shop").mkdir(parents=True)
    log = troubled(folder=str(tmp_path), time=time.time() - 86_400).save(logs / "log.jsonl")
    (tmp_path / "sample_sessions").symlink_to(DOCS.parent / "sample_sessions")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("textual.app.App.run", lambda app, **_: None)
    lines = [arguments for arguments in command_lines(page) if not set(arguments[:1]) & set(NEEDS_MORE)]
    assert lines
    for arguments in lines:
        consent = ["--yes"] * any(word in ("install", "uninstall") for word in arguments)
        result = cli(*(log if word.startswith("SESSION") else word for word in arguments), *consent)
        assert result.exit_code == 0, (arguments, result.stderr)


if __name__ == "__main__":
    REFERENCE.write_text(reference(), "utf-8")
