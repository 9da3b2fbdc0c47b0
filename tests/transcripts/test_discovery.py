import os
from pathlib import Path

from lcm_tui.store import originals
from lcm_tui.transcripts.discovery import discover, found_in
from lcm_tui.transcripts.importer import import_file
from tests.support import transcripts as samples
from tests.support.transcripts import lines


def put(name, data, modified=0):
    path = Path.home() / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    os.utime(path, (modified, modified))
    return path


def test_sessions_are_listed_newest_first_with_title_and_project(monkeypatch):
    monkeypatch.delenv("PI_CODING_AGENT_DIR", raising=False)
    assert discover() == []
    put(".claude/projects/-srv-shop/a.jsonl", lines(samples.claude_code()), 4)
    put(".claude/projects/-srv-shop/a/subagents/agent-1.jsonl", lines(samples.claude_code()))
    put(".codex/sessions/2026/03/01/rollout-1.jsonl", lines(samples.codex()), 5)
    put(".pi/agent/sessions/--srv-flags--/b.jsonl", lines(samples.pi()), 3)
    put(".openclaw/agents/main/sessions/damaged.jsonl", b"\xff", 2)
    assert [(found.agent, found.title, found.folder) for found in discover()] == [
        ("Codex", "List the routes.", "/srv/api"),
        ("Claude Code", "Fix the café's cart total.", "/srv/shop"),
        ("pi", "Rename the flag.", "/srv/flags"),
        ("OpenClaw", "damaged", ""),
    ]


def test_a_file_is_read_only_when_its_title_is_wanted(monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(Path.home() / "elsewhere"))
    path = put("elsewhere/archived_sessions/r.jsonl", b"not yet")
    [found] = discover()
    meta, *rest = samples.codex()
    path.write_bytes(lines([meta, *rest]))
    assert (found.path, found.size, found.title) == (path, 7, "List the routes.")


def test_a_log_that_links_lead_to_is_one_session(store):
    log = put(".claude/projects/a/s.jsonl", lines(samples.claude_code()))
    log.parent.with_name("b").symlink_to(log.parent)
    log.with_name("t.jsonl").symlink_to(log)
    assert [found.path for found in discover()] == [found.path for found in found_in(log.with_name("t.jsonl"))] == [log]
    import_file(store, log.parent.with_name("b") / "t.jsonl")
    assert list(originals.paths(store)) == [log]


def test_a_folder_that_cannot_be_read_is_named(store, monkeypatch):
    def scandir(path, real=os.scandir):
        if Path(path).name in ("locked", "subagents"):
            raise PermissionError(13, "Permission denied", str(path))
        return real(path)

    log = put(".claude/projects/a/s.jsonl", lines(samples.claude_code()))
    put(".claude/projects/a/s/subagents/agent-1.jsonl", b"{}")
    locked, problems = put(".claude/projects/locked/s.jsonl", b"{}").parent, []
    monkeypatch.setattr(os, "scandir", scandir)
    assert len(discover(problems.append)) == 1
    assert problems == [f"Left out {locked}, which cannot be read: Permission denied."]
    assert ["subagents: Permission denied" in warning for warning in import_file(store, log).warnings] == [True]


def test_only_a_sub_agent_s_file_is_left_out_by_its_name():
    for name in ("agent-swarm-01", "agent-a2271d1", "agent-acompact-0c1d2e"):
        folder = put(f"logs/{name}.jsonl", b"{}").parent
    assert [found.path.stem for found in found_in(folder)] == ["agent-swarm-01"]
