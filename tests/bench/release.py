"""Whether what we ship works outside the checkout. It needs a package index, and takes a minute or two.

The committed tree is cloned. A wheel built from the clone, and then its git URL, are each installed without extras
into a new virtual environment. There, from an empty folder, `demo`, `replay`, `report` and `wrap` must run,
the store must verify, and the Python API must import with its `py.typed`.
`install` must put each client's files into a scratch home, the program that they name must give a note and a plan,
and `uninstall` must leave nothing.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from lcm_tui.clients.installing import program_in
from tests.support.hooks import claude_log, event
from tests.support.server import Server, in_order
from tests.support.sessions import turns

_CHECKOUT = Path(__file__).parents[2]
_CLIENT = """
import anthropic
asked = {"model": "claude-test", "max_tokens": 50, "messages": [{"role": "user", "content": "Hello"}]}
print(anthropic.Anthropic().messages.create(**asked).content[0].text)
"""
_PLUGINS = {
    "claude-code": [
        f".claude/skills/lcm-tui/{name}"
        for name in ("hooks/compaction.js", "hooks/hooks.json", ".claude-plugin/plugin.json")
    ],
    "pi": [".pi/agent/extensions/lcm-tui.js"],
    "opencode": [".config/opencode/plugins/lcm-tui.js"],
    "codex": [".codex/hooks.json"],
}


def run(quick: bool) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _output(folder, "git", "clone", "--quiet", _CHECKOUT, "clone")
        _output(folder, sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", "./clone")
        [wheel] = folder.glob("dist/*.whl")
        print(f"{wheel.name}: {wheel.stat().st_size / 1000:.0f} kB")
        sources = {"wheel": wheel} | ({} if quick else {"git URL": f"git+{(folder / 'clone').as_uri()}"})
        for label, source in sources.items():
            print(f"from the {label}: {_try(Path(tempfile.mkdtemp(dir=folder)), source)}", flush=True)


def _try(folder, source):
    _output(folder, sys.executable, "-m", "venv", "venv")
    python, program = folder / "venv/bin/python", [folder / "venv/bin/lcm-tui", "--json", "--db", "lcm.db"]
    _output(folder, python, "-m", "pip", "install", "--no-compile", source)
    lines = (json.dumps({"role": message.role, "content": message.content}) + "\n" for message in turns(30))
    (folder / "session.jsonl").write_text("".join(lines))
    demo = json.loads(_output(folder, *program, "demo"))
    replay = json.loads(_output(folder, *program, "replay", "session.jsonl", "--window", "8000"))
    assert demo["summaries"] and replay["summaries"]
    report = json.loads(_output(folder, *program, "report", demo["session"], "session.jsonl"))
    _output(folder, *program, "report", "session.jsonl", "--html", "report.html")
    assert len(report["sessions"]) == 2 and "<style" in (folder / "report.html").read_text()
    with Server(in_order("Wrapped and managed.")) as server:
        wrap = [program[0], "--db", "lcm.db", "wrap", "--manage", "--upstream", server.url, "--"]
        assert _output(folder, *wrap, python, "-c", _CLIENT) == "Wrapped and managed.\n"
    assert "managed" in [session["truth"] for session in json.loads(_output(folder, *program, "sessions"))]
    assert json.loads(_output(folder, *program, "verify"))["ok"]
    package = Path(_output(folder, python, "-c", "import lcm_tui.api, lcm_tui.ui.app; print(lcm_tui.__file__, end='')"))
    assert package.is_relative_to(folder.resolve()) and package.with_name("py.typed").is_file()
    _try_plugins(folder, program)
    return f"demo made {demo['summaries']} summaries and replay {replay['summaries']}; the other checks passed"


def _try_plugins(folder, program):
    (home := folder / "home").mkdir()
    only = {"HOME": str(home), "PATH": os.defpath}
    for client in _PLUGINS:
        _output(folder, *program, "install", client, "--yes", env=only)
    statuses = json.loads(_output(folder, *program, "status", env=only))["clients"]
    # Codex's hook waits for the person's trust.
    assert {each["client"] for each in statuses if each["working"]} == _PLUGINS.keys() - {"codex"}, statuses
    assert all((home / name).stat().st_size for names in _PLUGINS.values() for name in names)
    hook = [*program_in((home / _PLUGINS["claude-code"][0]).read_text()), "hook", "claude-code"]
    log = claude_log(folder / "log.jsonl", ["Never touch the lexer."])
    for given in event(log), json.dumps({"step": "prepare", "session": str(log)}):
        assert "Never touch the lexer." in _output(folder, *hook, env=only, input=given)
    for client in _PLUGINS:
        _output(folder, *program, "uninstall", client, "--yes", env=only)
    assert not list(home.iterdir())


def _output(folder, *command, **options):
    options.setdefault("env", {name: value for name, value in os.environ.items() if name != "PYTHONPATH"})
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900, **options)
    assert not done.returncode, done.stderr
    return done.stdout
