import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from lcm_tui.analysis.report import gathering
from lcm_tui.core.parallel import cores
from lcm_tui.present.findings import CLEAN
from lcm_tui.store import catalog
from tests.support.costs import Work, troubled
from tests.support.more_agents import copilot_event
from tests.support.transcripts import followed, text

DAY = 86_400


@pytest.fixture
def logs():
    """Three sessions in Claude Code's usual folder: of today, yesterday and last month."""
    folder, now = Path.home() / ".claude" / "projects" / "p", time.time() - 3600
    clean = Work("c", folder="/srv/blog", time=now - 30 * DAY, model="claude-opus-4-5")
    clean.turn("Write the zebra post.")
    works = [troubled("a", time=now), troubled("b", folder="/srv/shop/web", time=now - DAY), clean]
    return [work.save(folder / f"{work.name}.jsonl") for work in works]


@pytest.fixture
def reads(monkeypatch):
    paths, read = [], gathering.facts_of_file
    monkeypatch.setattr(gathering, "facts_of_file", lambda path: paths.append(path) or read(path))
    return paths


def test_it_covers_every_session_on_disk_and_imports_none(cli, store, logs):
    report = cli.json("report")
    assert [session["session"] for session in report["sessions"]] == list(map(str, logs))
    assert [session["compactions"] for session in report["sessions"]] == [1, 1, 0]
    for part in ("sessions", "days", "projects", "models"):
        assert sum(row["cost"] for row in report[part]) == pytest.approx(report["cost"])
    assert report["findings"][0].keys() >= {"kind", "session", "step", "tokens", "cost", "text"}
    assert catalog.sessions(store) == []
    shown = cli.text("report")
    assert all(part in shown for part in ("By day", "By project", "By model", "in 2 sessions", "lcm-tui open "))


def test_an_imported_file_counts_once_under_its_id(cli, logs):
    before, id = cli.json("report"), cli.json("import", logs[0])["session"]
    after = cli.json("report")
    assert (after["cost"], after["sessions"][0]["session"], len(after["sessions"])) == (before["cost"], id, 3)
    logs[0].unlink()
    assert cli.json("report")["cost"] == pytest.approx(before["cost"])


def test_a_clean_session_and_an_empty_disk_say_so(cli, tmp_path):
    assert "No sessions were found" in cli.text("report")
    assert cli.json("report").items() >= {"cost": 0, "sessions": [], "findings": []}.items()
    work = Work()
    work.chat(2)
    assert CLEAN in cli.text("report", work.save(tmp_path / "log.jsonl"))


def test_copilot_s_own_total_is_the_cost_but_shows_no_cache_miss(cli, tmp_path):
    metrics = {"m": {"totalNanoAiu": 25 * 10**9, "tokenDetails": {"input": {"tokenCount": 9000}}}}
    log = [
        copilot_event("user.message", content="Go"),
        copilot_event("assistant.message", content="Gone", model="m"),
        copilot_event("session.shutdown", modelMetrics=metrics),
    ]
    (path := tmp_path / "events.jsonl").write_text("".join(f"{json.dumps(event)}\n" for event in log))
    assert cli.json("report", path)["cost"] == pytest.approx(0.25)
    assert "cache misses cannot be seen" in cli.text("report", path)


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        (["--since", "7d"], "ab"),
        (["--since", "12h"], "a"),
        (["--since", "2001-01-01"], "abc"),
        (["--project", "shop"], "ab"),
        (["--project", "/srv/shop/web"], "b"),
        (["--project", "BLO"], "c"),
        (["--project", "/srv/sh"], ""),
    ],
)
def test_it_narrows_by_time_and_project(cli, logs, flags, names):
    assert "".join(Path(each["session"]).stem for each in cli.json("report", *flags)["sessions"]) == names


def test_since_counts_only_the_later_calls_of_a_long_session(cli, tmp_path):
    work = troubled(time=time.time() - 10 * DAY)
    work.time = time.time() - 600
    work.turn(miss=True)
    report = cli.json("report", work.save(tmp_path / "log.jsonl"), "--since", "1d")
    assert (report["sessions"][0]["calls"], [each["kind"] for each in report["findings"]]) == (1, ["cache_miss"])


def test_a_bad_file_is_named_and_skipped_unless_it_is_all_there_is(cli, logs):
    (bad := logs[0].with_name("bad.jsonl")).write_text("no JSON\n")
    result = cli("report")
    assert (result.exit_code, "3 sessions" in result.stdout, str(bad) in result.stderr) == (0, True, True)
    assert "not a transcript" in cli.failure("report", bad)
    assert cli.failure("report", "")
    assert "There is no file" in cli.failure("report", bad.with_name("missing.jsonl"))


def test_only_what_changed_is_read_again(cli, store, logs, reads):
    first = cli.json("report")
    assert (cli.json("report"), len(reads)) == (first, 3)
    with logs[2].open("a") as file:
        file.write("\n")
    store.execute("UPDATE facts SET calls = x'00' WHERE source = ?", [os.fsencode(logs[1])])
    assert (cli.json("report"), sorted(reads[3:])) == (first, logs[1:])
    assert gathering.known(store, [str(logs[2]), "/no/such.jsonl"])[str(logs[2])].preview == "Write the zebra post."


def test_an_interrupted_report_carries_on(cli, store, logs, reads):
    def interrupt(done, total):
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gathering.gather(store, list(map(str, logs)), interrupt)
    assert len(cli.json("report")["sessions"]) == len(reads) == 3


@pytest.mark.skipif(not hasattr(os, "killpg") or cores() < 2, reason="needs process groups and two cores")
@pytest.mark.parametrize("waits_for_workers", [False, True])
def test_ctrl_c_however_often_ends_all_workers_without_a_traceback(waits_for_workers):
    script = f"""if True:
        import os, signal, threading, time
        from lcm_tui.core.parallel import processes

        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            with processes(2) as pool:
                if {waits_for_workers}:
                    pool.submit(os.getpid).result()
                slow = pool.submit(time.sleep, 0.6)
                while not slow.running():
                    time.sleep(0.01)
                threading.Timer(0.2, os.killpg, [0, signal.SIGINT]).start()
                os.killpg(0, signal.SIGINT)
                time.sleep(60)
        except KeyboardInterrupt:
            print("stopped")
    """
    # The pipes stay open for as long as any worker lives.
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, start_new_session=True, timeout=30)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"stopped\n", b"")


def test_workers_give_the_same_facts(logs):
    locations = list(map(str, logs))
    assert dict(gathering.read_all(locations, 1 << 30)) == dict(gathering.read_all(locations, 0))


def test_forgetting_a_session_or_deleting_its_file_leaves_no_facts(cli, store, logs):
    cli.json("report")
    logs[0].unlink()
    cli.json("report")
    assert store.value("SELECT count(*) FROM facts") == 2
    cli.json("forget", cli.json("import", logs[2])["session"], "--yes")
    assert store.value("SELECT count(*) FROM facts") == 0


def test_our_own_export_can_be_reported_on(cli, logs, tmp_path):
    (export := tmp_path / "export.jsonl").write_text(cli.text("export", logs[0]))
    assert cli.json("report", export)["cost"] == pytest.approx(cli.json("report", logs[0])["cost"])


def test_findings_lead_to_their_steps_in_a_log_that_was_stored_while_it_grew(cli, store, tmp_path):
    work, log = troubled(), tmp_path / "log.jsonl"
    work.insert(
        3,
        work[2]
        | {"uuid": "late", "parentUuid": work[2]["uuid"], "message": work[2]["message"] | {"content": [text("Also.")]}},
    )
    work[4]["parentUuid"] = "late"
    whole = cli.json("report", work.save(tmp_path / "whole.jsonl"))["findings"]
    work[0]["uuid"] = work[1]["parentUuid"] = "another"
    followed(store, log, work)
    events = {each["step"]: each for each in cli.json("events", log)}
    found = cli.json("report", log)["findings"]
    assert [each["step"] for each in found] != [each["step"] for each in whole]
    kinds = {each["kind"]: events[each["step"]]["kind"] for each in found}
    assert kinds == {"cache_miss": "call", "lost_words": "compaction", "reread": "message", "dead_weight": "message"}


def test_a_finding_is_opened_at_its_message_unless_the_prompt_changed_after_that(cli, tmp_path):
    log = troubled().save(tmp_path / "log.jsonl")
    steps = {each["kind"]: each["step"] for each in cli.json("report", log)["findings"]}
    places = re.findall(r"--at '?([#\d]+)", cli.text("report", log))
    assert [at for at in places if not at.startswith("#")] == [str(steps["lost_words"])]
    prompts = [cli.json("prompt", log, "--at", at)["request"] for at in places]
    assert all(cli.json("prompt", log, "--at", step)["request"] in prompts for step in steps.values())
