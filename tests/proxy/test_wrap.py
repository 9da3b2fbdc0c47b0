"""Default upstreams are checked as values. Only mocks on loopback are ever called."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import tomllib
from contextlib import closing
from pathlib import Path

import pytest

from lcm_tui.clients.claude_code import wrap as claude
from lcm_tui.clients.codex import wrap as codex
from lcm_tui.clients.opencode import wrap as opencode
from lcm_tui.clients.wrapping import ANTHROPIC, OPENAI, Launch
from lcm_tui.core.errors import BadInput
from lcm_tui.proxy.command import calls_no_model, point_at_proxy
from lcm_tui.proxy.upstream import Upstream
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from tests.support.proxied import texts
from tests.support.server import Server, in_order

RECALL = ["python", "-m", "lcm_tui", "mcp"]
posix = pytest.mark.skipif(os.name != "posix", reason="signals")


@pytest.fixture
def pointed(tmp_path, monkeypatch):
    """The run as its recipe leaves it. A URL of the proxy's reads `via(upstream)`."""
    monkeypatch.setattr(claude, "MANAGED_FOLDER", tmp_path / "machine")
    monkeypatch.setattr(codex, "MACHINE_FOLDER", tmp_path / "machine")
    monkeypatch.setattr(opencode, "MANAGED_FOLDERS", ())

    def point(*arguments, files=None, upstream="", recall=(), is_second=False, **environment):
        monkeypatch.setattr(opencode, "_is_second_version", lambda run: is_second)
        for name, text in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text if isinstance(text, str) else json.dumps(text), "utf-8")
        before = {path: path.read_bytes() for path in tmp_path.glob("*/**/*") if path.is_file()}
        folders = tmp_path / "project/src", tmp_path / "home", tmp_path
        run = Launch(list(arguments), environment, *folders, lambda url, _: f"via({url})", upstream, recall)
        point_at_proxy(run)
        assert before == {path: path.read_bytes() for path in tmp_path.glob("*/**/*") if path.is_file()}
        return run

    return point


def named_file(run, flag):
    assert run.arguments.count(flag) == 1
    return Path(run.arguments[run.arguments.index(flag) + 1]).read_text("utf-8")


def overrides(run):
    pairs = (word.partition("=") for flag, word in zip(run.arguments, run.arguments[1:], strict=False) if flag == "-c")
    return {name: tomllib.loads(f"v={value}")["v"] for name, _, value in pairs if value[0] in '"[t0123456789'}


@pytest.mark.parametrize(
    ("given", "anthropic", "openai"),
    [
        ({}, f"via({ANTHROPIC})", f"via({OPENAI})"),
        (
            {"ANTHROPIC_BASE_URL": "http://a.test", "OPENAI_BASE_URL": "http://o.test/x"},
            "via(http://a.test)",
            "via(http://o.test/x)",
        ),
        ({"upstream": "http://u.test/"}, "via(http://u.test)", "via(http://u.test)/v1"),
        ({"upstream": "http://u.test/api/v1"}, "via(http://u.test/api)", "via(http://u.test/api)/v1"),
        ({"upstream": "http://u.test/openai"}, "via(http://u.test/openai)", "via(http://u.test/openai)"),
    ],
)
def test_any_program_gets_the_sdks_variables(pointed, given, anthropic, openai):
    run = pointed("python", "agent.py", HTTP_PROXY="http://office.test", NO_PROXY="a.test", **given)
    assert (run.environment["ANTHROPIC_BASE_URL"], run.environment["OPENAI_BASE_URL"]) == (anthropic, openai)
    assert run.arguments == ["python", "agent.py"] and run.environment["NO_PROXY"] == "a.test,127.0.0.1"


def test_claudes_own_settings_choose_the_upstream_and_its_flag_is_kept(pointed):
    files = {
        "home/.claude/settings.json": "\ufeff" + json.dumps({"env": {"ANTHROPIC_BASE_URL": "http://gateway.test"}})
    }
    own = json.dumps({"env": {"A": "1"}, "permissions": {"allow": ["Read"]}})
    run = pointed("/bin/claude", "fix it", "--settings", own, files=files, recall=RECALL)
    assert json.loads(named_file(run, "--settings")) == {
        "env": {"A": "1", "ANTHROPIC_BASE_URL": "via(http://gateway.test)"},
        "permissions": {"allow": ["Read", "mcp__lcm-tui"]},
    }
    assert json.loads(named_file(run, "--mcp-config"))["mcpServers"]["lcm-tui"]["args"] == RECALL[1:]
    assert run.arguments[1::2] == ["--mcp-config", "--settings", "fix it"]


def test_a_client_does_not_reach_us_through_the_companys_proxy(pointed):
    office = {"HTTPS_PROXY": "http://office.test"}
    assert pointed("agent", **office).environment["no_proxy"] == "127.0.0.1"
    assert pointed("agent", NO_PROXY="*", **office).environment["NO_PROXY"] == "*"
    run = pointed("claude", files={"home/.claude/settings.json": {"env": office | {"NO_PROXY": "a.test"}}})
    assert json.loads(named_file(run, "--settings"))["env"]["NO_PROXY"] == "a.test,127.0.0.1"
    assert run.network == office | {"NO_PROXY": "a.test"}


def test_codex_keeps_its_provider(pointed):
    assert overrides(pointed("codex", "exec", "go")) == {"openai_base_url": f"via({OPENAI})"}
    config = (
        'model_provider = "a"\n[model_providers.a]\nbase_url = "http://a.test/v1"\n[profiles.p]\nmodel_provider = "b"'
    )
    files = {"home/.codex/config.toml": config}
    assert overrides(pointed("codex", files=files))["model_providers.a.base_url"] == "via(http://a.test/v1)"
    run = pointed("codex", "exec", "-p", "p", "-c", 'model_providers.b={base_url="http://b.test"}', "go", recall=RECALL)
    assert overrides(run)["model_providers.b.base_url"] == "via(http://b.test)" and run.arguments[-1] == "go"
    assert overrides(run)["mcp_servers.lcm-tui.args"] == RECALL[1:] and run.arguments[5].startswith(
        "model_providers.b="
    )


def test_a_chatgpt_login_goes_to_its_own_host():
    upstream = Upstream(OPENAI, codex.BY_LOGIN)
    assert str(upstream.address("/responses", {})) == f"{OPENAI}/responses"
    assert (
        str(upstream.address("/responses", {"chatgpt-account-id": "a"}))
        == "https://chatgpt.com/backend-api/codex/responses"
    )


def test_pi_gets_an_extension_for_each_provider_that_we_can_read(pointed):
    local, other = (
        {"baseUrl": "http://l.test/v1", "api": "openai-completions"},
        {"baseUrl": "http://g.test", "api": "google"},
    )
    text = named_file(
        pointed("pi", files={"home/.pi/agent/models.json": {"providers": {"local": local, "g": other}}}), "-e"
    )
    assert all(f"via({url})" in text for url in (ANTHROPIC, OPENAI, "http://l.test/v1")) and "g.test" not in text


def test_opencode_keeps_its_configuration(pointed):
    config = '{"provider": {"anthropic": {"options": {"baseURL": "{env:GATE}/v1", /* ours */ }}}, // why\n}'
    variables = {"GATE": "http://gate.test", "OPENCODE_CONFIG_CONTENT": '{"share": "disabled"}'}
    run = pointed("opencode", files={"home/.config/opencode/opencode.jsonc": config}, recall=RECALL, **variables)
    assert json.loads(run.environment["OPENCODE_CONFIG_CONTENT"]) == {
        "share": "disabled",
        "provider": {"anthropic": {"options": {"baseURL": "via(http://gate.test/v1)"}}},
        "mcp": {"lcm-tui": {"type": "local", "command": RECALL}},
    }


@pytest.mark.parametrize(
    ("program", "file"), [("claude", "project/.claude/settings.json"), ("codex", "home/.codex/config.toml")]
)
def test_settings_that_cannot_be_read_are_not_guessed_at(pointed, program, file):
    with pytest.raises(BadInput, match=Path(file).name):
        pointed(program, files={file: "{ broken"})


ELSEWHERE = "http://else.test"
CLAUDE_ELSEWHERE = {"env": {"ANTHROPIC_BASE_URL": ELSEWHERE}}
OPENCODE_ELSEWHERE = {"provider": {"anthropic": {"options": {"baseURL": ELSEWHERE}}}}
WORKTREE = {"project/.git": "gitdir: ../main/.git/worktrees/project\n"}


@pytest.mark.parametrize(
    ("command", "files", "variables"),
    [
        ("claude", {"project/src/.claude/settings.json": CLAUDE_ELSEWHERE}, {}),
        ("claude --setting-sources user", {"project/src/.claude/settings.json": CLAUDE_ELSEWHERE}, {}),
        ("claude", {"project/.claude/settings.local.json": CLAUDE_ELSEWHERE}, {}),
        ("claude", {"main/.claude/settings.local.json": CLAUDE_ELSEWHERE} | WORKTREE, {}),
        ("claude --restricted", {"home/.claude/settings.json": CLAUDE_ELSEWHERE}, {}),
        ("claude", {"home/.claude.json": CLAUDE_ELSEWHERE}, {"ANTHROPIC_BASE_URL": "http://a.test"}),
        ("claude", {"home/.claude.json": {"env": {"ANTHROPIC_BASE_URL": ""}}}, {"ANTHROPIC_BASE_URL": ELSEWHERE}),
        ("opencode", {"home/.opencode/opencode.json": OPENCODE_ELSEWHERE}, {}),
        ("aider", {}, {"OPENAI_API_BASE": ELSEWHERE}),
        ("python agent.py", {"project/.env": f"ANTHROPIC_API_URL={ELSEWHERE}"}, {}),
        ("codex", {}, {"OPENAI_BASE_URL": ELSEWHERE}),
        ("codex", {"project/.codex/config.toml": f'openai_base_url = "{ELSEWHERE}"'}, {}),
        ("codex -C ../../other", {"other/.codex/config.toml": 'model_provider = "else.test"'}, {}),
        ("opencode", {"project/opencode.json": OPENCODE_ELSEWHERE}, {}),
        ("opencode", {}, {"ANTHROPIC_BASE_URL": ELSEWHERE, "is_second": True}),
        ("python agent.py", {"project/.env": f'export OPENAI_BASE_URL="{ELSEWHERE}/secret"'}, {}),
    ],
)
def test_an_upstream_that_is_not_certain_is_asked_for(pointed, command, files, variables):
    with pytest.raises(BadInput, match=r"else\.test.*--upstream") as refusal:
        pointed(*command.split(), files=files, **variables)
    assert Path(next(iter(files or variables))).name in str(refusal.value) and "secret" not in str(refusal.value)
    run = pointed(*command.split(), files=files, upstream="http://u.test", **variables)
    assert "via(http://u.test)" in str(run) and f"via({ELSEWHERE}" not in str(run)


def test_sources_that_agree_are_certain(pointed):
    files = dict.fromkeys(["home/.claude.json", "project/.claude/settings.json"], CLAUDE_ELSEWHERE)
    assert pointed("claude", files=files).environment["ANTHROPIC_BASE_URL"] == f"via({ELSEWHERE})"


@pytest.mark.parametrize(
    ("command", "files", "variables", "reason"),
    [
        ("claude", {}, {"CLAUDE_CODE_USE_BEDROCK": "1"}, "Bedrock"),
        ("claude", {"home/.claude/settings.json": {"env": {"CLAUDE_CODE_USE_VERTEX": True}}}, {}, "Vertex"),
        ("claude", {"project/.claude/settings.json": {"env": {"CLAUDE_CODE_USE_FOUNDRY": "1"}}}, {}, "Foundry"),
        ("claude", {"home/.claude/remote-settings.json": {"permissions": {}}}, {}, "managed settings"),
        ("claude", {"machine/managed-settings.json": CLAUDE_ELSEWHERE}, {}, "managed settings"),
        ("claude --bg", {}, {}, "outlives"),
        ("codex exec --oss", {}, {}, "--oss"),
        ("codex -cmodel_provider=amazon-bedrock", {}, {}, "bedrock"),
        ("opencode", {"home/.local/share/opencode/auth.json": {"openai": {"type": "oauth"}}}, {}, "ChatGPT"),
        ("opencode run -m amazon-bedrock/claude", {}, {}, "bedrock"),
        ("pi --provider google-vertex", {}, {}, "vertex"),
    ],
)
def test_it_refuses_where_it_would_not_see_the_calls_or_would_take_something(
    pointed, command, files, variables, reason
):
    with pytest.raises(BadInput, match=f"Nothing was started.*{reason}"):
        pointed(*command.split(), files=files, upstream="http://u.test", **variables)


def test_a_chatgpt_login_is_found_in_the_second_opencodes_database(pointed, tmp_path):
    (folder := tmp_path / "home/.local/share/opencode").mkdir(parents=True)
    with closing(sqlite3.connect(folder / "opencode.db")) as db, db:
        db.execute("CREATE TABLE credential (integration_id, value, active)")
        db.execute("INSERT INTO credential VALUES ('openai', ?, 1)", ['{"type": "oauth"}'])
    with pytest.raises(BadInput, match="ChatGPT"):
        pointed("opencode", is_second=True)
    assert "openai" not in str(pointed("opencode", "-m", "anthropic/claude", is_second=True).environment).lower()


def test_nothing_of_ours_is_left_with_a_service_or_given_to_an_installer(pointed):
    assert pointed("opencode", "run", "--", "hi", is_second=True).arguments[1:] == ["run", "--standalone", "--", "hi"]
    assert calls_no_model(["/bin/pi", "install", "x"]) and not calls_no_model(["pi", "-p", "install"])


def wrapping(tmp_path, upstream, *command, **streams):
    flags = ["--db", str(tmp_path / "s.db"), "--upstream", upstream]
    return subprocess.Popen([sys.executable, "-m", "lcm_tui", "wrap", *flags, "--", *command], text=True, **streams)


AGENT = """
import json, os, sys, urllib.request
body = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": input()}]}
with urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", json.dumps(body).encode()) as reply:
    print(json.load(reply)["content"][0]["text"], sys.argv[1])
sys.exit(7)
"""


def test_the_command_keeps_its_streams_arguments_and_status(tmp_path):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with (
        Server(in_order("Hi.")) as server,
        wrapping(tmp_path, server.url, sys.executable, "-c", AGENT, "--json", **pipes) as process,
    ):
        out, err = process.communicate("Hello.\n")
    assert (out, process.returncode) == ("Hi. --json\n", 7)
    assert err.count("\n") == 1 and f"go to {server.url}," in err and "to watch, run `lcm-tui --db" in err
    [info] = catalog.sessions(store := Store(tmp_path / "s.db"))
    assert texts(catalog.find(store, info.id)) == ["Hello.", "Hi."] and info.folder == os.getcwd()
    assert catalog.find(store, info.id).find_events("client")[0].data["agent"] == os.path.basename(sys.executable)


@posix
@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 3), (signal.SIGTERM, -signal.SIGTERM)])
def test_signals_reach_the_command_and_its_death_is_ours(tmp_path, sent, status):
    code = "import signal, sys, time; signal.signal(2, lambda *_: sys.exit(3)); print(flush=True); time.sleep(60)"
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "start_new_session": True}
    streams["stderr"] = subprocess.PIPE
    streams["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # A background job ignores it.
    with wrapping(tmp_path, "http://127.0.0.1:1", sys.executable, "-c", code, **streams) as process:
        process.stdout.readline()
        process.send_signal(sent)
        assert "made no model call" in process.stderr.read()
    assert process.returncode == status
