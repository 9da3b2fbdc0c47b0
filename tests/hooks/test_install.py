import json
import os
import shlex
import stat
import subprocess
import tomllib
from pathlib import Path

import pytest

from lcm_tui.clients import claude_code
from tests.support.commands import Cli

THEIRS = {"type": "command", "command": "say-hello"}
CLAUDE_SETTINGS = {"model": "opus", "hooks": {"SessionStart": [{"matcher": "compact", "hooks": [THEIRS]}], "Stop": []}}
CODEX_CONFIG = '# Mine.\nmodel = "x"  # and why\n\n[mcp_servers.docs]\ncommand = "docs"\n\n[tui]\ntheme = "dark"\n'
INLINE_HOOK = '\n[[hooks.SessionStart]]\n[[hooks.SessionStart.hooks]]\ntype = "command"\ncommand = "say-hello"\n'


@pytest.fixture
def cli(store, tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return Cli(store)


def put(name, content):
    path = Path.home() / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def everything(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def commands(settings):
    return [hook["command"] for group in settings["hooks"]["SessionStart"] for hook in group["hooks"]]


@pytest.mark.parametrize("agent", ["claude-code", "codex", "pi", "opencode"])
@pytest.mark.parametrize("project", [[], ["--project"]])
def test_it_can_be_run_twice_and_uninstall_leaves_nothing(cli, agent, project):
    changed, untouched = (Path.cwd(), Path.home()) if project else (Path.home(), Path.cwd())
    assert cli.json("install", agent, *project, "--yes")["changed"]
    installed = everything(changed)
    assert installed and not everything(untouched)
    assert [each["client"] for each in cli.json("status")["clients"] if each["installed"]] == [agent]
    assert not cli.json("install", agent, *project)["changed"] and everything(changed) == installed
    assert cli.json("uninstall", agent, *project, "--yes")["changed"] and not everything(changed)
    assert "not installed" in cli.text("uninstall", agent, *project)


@pytest.mark.parametrize(("indent", "newline"), [(2, "\n"), ("\t", "\r\n")])
def test_claude_codes_other_settings_stay_as_they_are(cli, store, indent, newline):
    settings = put(".claude/settings.json", (json.dumps(CLAUDE_SETTINGS, indent=indent) + "\n").replace("\n", newline))
    state = put(".claude.json", '{\n  "said": "café \\ud83d",\n  "mcpServers": {\n    "docs": {}\n  }\n}')
    state.chmod(0o600)
    before = everything(Path.home())
    cli.text("install", "claude-code", "--yes")
    theirs, ours = commands(json.loads(settings.read_bytes()))
    assert (theirs, shlex.split(ours)[-4:]) == ("say-hello", ["--db", str(store.path), "hook", "claude-code"])
    assert json.loads(state.read_bytes())["mcpServers"]["lcm-tui"]["args"][-1] == "mcp"
    assert stat.S_IMODE(state.stat().st_mode) == 0o600
    cli.text("uninstall", "claude-code", "--yes")
    assert everything(Path.home()) == before


@pytest.mark.parametrize(
    "config",
    [
        CODEX_CONFIG,
        CODEX_CONFIG + INLINE_HOOK,
        INLINE_HOOK.lstrip()
        + "\n"
        + CODEX_CONFIG
        + '\n[hooks.state.a]\ntrusted_hash = "1"\n\n[mcp_servers.b]\nx = 1\n',
        'mcp_servers = { d = { command = "d" } }\nhooks.SessionStart = [{ hooks = [{ command = "say-hello" }] }]\n',
        'mcp_servers.d.command = "d"  # Mine.\nmodel = "x"\nmcp_servers.e = { url = "u" }\n\n[mcp_servers.f]\nx = 1\n',
        'hooks.Stop = [{ hooks = [{ command = "say-hello" }] }]\nmodel = "x"\n',
        INLINE_HOOK.rstrip(),
    ],
    ids=["plain", "with hooks", "scattered", "inline", "dotted", "dotted hooks", "no last newline"],
)
def test_codexs_settings_keep_their_comments_and_their_hooks_stay_in_one_file(cli, config):
    path, hooks_file = put(".codex/config.toml", config), Path.home() / ".codex" / "hooks.json"
    assert "trust" in cli.text("install", "codex", "--yes")
    assert not cli.json("install", "codex")["changed"]
    settings = tomllib.loads(path.read_text())
    assert settings["mcp_servers"].pop("lcm-tui")["args"][-1] == "mcp"
    assert hooks_file.exists() != ("say-hello" in config)
    assert commands(json.loads(hooks_file.read_text()) if hooks_file.exists() else settings)[-1].endswith("hook codex")
    assert settings | {"hooks": 0} == {"mcp_servers": {}} | tomllib.loads(config) | {"hooks": 0}
    cli.text("uninstall", "codex", "--yes")
    assert path.read_text() == config and not hooks_file.exists()


def test_a_comment_after_our_table_outlives_it(cli):
    cli.text("install", "codex", "--yes")
    path, theirs = Path.home() / ".codex" / "config.toml", '# Why it is dark.\n[tui]\ntheme = "dark"\n'
    path.write_text(f"{path.read_text()}\n{theirs}")
    cli.text("uninstall", "codex", "--yes")
    assert path.read_text() == theirs


def test_it_shows_the_change_and_makes_none_unasked(cli):
    result = cli("install", "claude-code")
    assert result.exit_code == 1 and "--yes" in result.stderr and "hook claude-code" in result.stdout
    assert not everything(Path.home())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"a": 1, // mine\n}', "not valid JSON"),
        ("[]", "does not hold an object"),
        ('{"mcpServers": []}', "mcpServers is not a table"),
        ('{"a": "é"}'.encode("utf-16"), "not UTF-8"),
    ],
)
def test_one_unfit_file_stops_it_before_any_is_changed(cli, content, cause):
    put(".claude.json", content)
    before = everything(Path.home())
    assert cause in cli.failure("install", "claude-code", "--yes")
    assert everything(Path.home()) == before


def test_the_first_releases_hook_is_upgraded_and_a_linked_file_stays_linked(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    old = {"hooks": {"SessionStart": [{"hooks": [{"command": "/old/python -P -m lcm_tui hook claude-code"}, THEIRS]}]}}
    real = put("dotfiles/settings.json", "\ufeff" + json.dumps(old | {"disableAllHooks": True}))
    (tmp_path / "settings.json").symlink_to(real)
    assert "The plugin is missing" in cli.text("status")
    assert "Hooks are turned off" in cli.text("install", "claude-code", "--yes")
    assert (tmp_path / "skills/lcm-tui/hooks/compaction.js").exists()
    ours, theirs = commands(json.loads(real.read_bytes()))
    assert "/old/" not in ours and theirs == "say-hello" and (tmp_path / ".claude.json").exists()
    cli.text("uninstall", "claude-code", "--yes")
    assert commands(json.loads(real.read_bytes())) == ["say-hello"]


def test_what_the_agent_saves_while_the_person_decides_is_kept(cli, monkeypatch):
    state = put(".claude.json", '{"starts": 1}')
    monkeypatch.setattr("click.confirm", lambda *_, **__: state.write_text('{"starts": 2}'))
    monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda _: True)
    cli.text("install", "claude-code")
    assert json.loads(state.read_text()).keys() == {"starts", "mcpServers"} and '"starts": 2' in state.read_text()


@pytest.mark.parametrize(
    "settings",
    [
        "",
        "{}",
        '{ "hooks": {"SessionStart": [ ]}, "mcpServers": {}, "env": {"KEY": "sk-secret key"}, "a": [1, 2] }',
        '\ufeff{\r\n "hooks": {},\r\n\r\n "name": "caf\\u00e9"\r\n}\r\n\r\n',
        json.dumps({"hooks": {"SessionStart": [{"hooks": [{"command": "lcm-tui --db mine hook claude-code"}]}]}}),
        json.dumps({"mcpServers": {"lcm-tui": {"command": "python", "args": ["-m", "lcm_tui", "mcp", "abc"]}}}),
    ],
    ids=["empty", "no settings", "laid out by hand", "from Windows", "their own hook", "their own server"],
)
def test_uninstall_gives_back_every_byte(cli, settings):
    paths = put(".claude/settings.json", settings), put(".claude.json", settings)
    before = everything(Path.home())
    cli.text("install", "claude-code", "--yes")
    assert len(commands(json.loads(paths[0].read_bytes()))) == 1
    assert "secret" not in (Path.home() / ".claude/lcm-tui-install.json").read_text()
    cli.text("uninstall", "claude-code", "--yes")
    assert everything(Path.home()) == before


def test_a_read_only_file_or_a_failed_write_leaves_everything_as_it_was(cli, monkeypatch):
    put(".claude/settings.json", json.dumps(CLAUDE_SETTINGS))
    (state := put(".claude.json", "{}")).chmod(0o444)
    before, replace = everything(Path.home()), os.replace
    assert "read-only" in cli("install", "claude-code", "--yes").stderr
    state.chmod(0o644)

    def on_a_full_disk(draft, path):
        if path == state:
            raise OSError(28, "No space left on device")
        replace(draft, path)

    monkeypatch.setattr(os, "replace", on_a_full_disk)
    assert "No space left on device. Nothing was changed." in cli("install", "claude-code", "--yes").stderr
    assert everything(Path.home()) == before


@pytest.mark.skipif(os.name != "posix" or os.geteuid(), reason="only root can give files away")
def test_root_takes_nothing_over(cli):
    for path in (put(".claude.json", "{}"), Path.home()):
        os.chown(path, 1234, 1234)
    cli.text("install", "claude-code", "--yes")
    assert {path.stat().st_uid for path in Path.home().rglob("*")} == {1234}


def test_a_plugin_of_the_persons_own_is_neither_replaced_nor_removed(cli):
    (Path.home() / ".pi/agent").mkdir(parents=True)
    theirs = put(".pi/agent/extensions/lcm-tui.js", "// Mine.")
    assert "did not write" in cli.failure("install", "pi", "--yes")
    assert not cli.json("uninstall", "pi", "--yes")["changed"] and theirs.read_text() == "// Mine."


def test_after_a_move_it_starts_the_program_on_the_path_and_else_status_says_so(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.executable", str(tmp_path / "gone" / "python"))
    monkeypatch.setenv("PATH", str(tmp_path))
    cli.text("install", "claude-code", "--yes")
    assert "cannot start lcm-tui" in cli.text("status")
    (tmp_path / "lcm-tui").write_text('#!/bin/sh\necho "$@"')
    (tmp_path / "lcm-tui").chmod(0o755)
    [hook] = commands(json.loads((Path.home() / ".claude/settings.json").read_bytes()))
    assert subprocess.check_output(hook, shell=True, text=True).split()[::2] == ["--db", "hook"]
    assert cli.json("status")["clients"][0]["working"]


@pytest.mark.skipif(os.name == "nt", reason="needs sh")
@pytest.mark.parametrize("place", [[], ["--project"]])
def test_the_marketplaces_hook_gives_no_second_note(cli, tmp_path, place):
    hooks = Path(claude_code.__file__).with_name("plugin") / "hooks/hooks.json"
    [command] = commands(json.loads(hooks.read_bytes()))
    (fake := tmp_path / "lcm-tui").write_text("#!/bin/sh\necho a note")
    fake.chmod(0o700)
    env = {"HOME": str(Path.home()), "PATH": f"{tmp_path}:{os.defpath}", "CLAUDE_PROJECT_DIR": str(Path.cwd())}
    assert subprocess.check_output(command, shell=True, env=env) == b"a note\n"
    cli.json("install", "claude-code", *place, "--yes")
    assert subprocess.check_output(command, shell=True, env=env) == b""
