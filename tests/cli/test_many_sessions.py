"""Importing and searching many sessions at once, and how old each is."""

import io
import json
from pathlib import Path

import pytest

from lcm_tui.analysis import search
from lcm_tui.analysis.search import ALL_WORDS, Query
from lcm_tui.core.settings import Settings
from lcm_tui.engine import steering
from lcm_tui.engine.session import Session
from tests.support.transcripts import ClaudeLog, claude_code, codex, lines, pi, text


def put(name, records):
    path = Path.home() / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(records if isinstance(records, bytes) else lines(records))
    return path


def chat(name, day, *texts):
    log = ClaudeLog()
    for number, said in enumerate(texts):
        log.part(f"m{number}", text(said)) if number % 2 else log.user(said)
    return put(f".claude/projects/shop/{name}.jsonl", [r | {"timestamp": f"2026-03-{day:02}T12:00:00Z"} for r in log])


def test_import_takes_files_and_folders_and_skips_a_bad_one(cli):
    put("logs/a/s.jsonl", claude_code())
    put("logs/a/s/subagents/agent-1.jsonl", claude_code()[:2])
    put("logs/b/rollout.jsonl", codex())
    bad, other = put("logs/package.json", b'{"name": "x"}'), put("pi.txt", pi())
    result = cli("import", Path.home() / "logs", other, "missing.jsonl", "--json")
    rows = json.loads(result.stdout)
    assert (result.exit_code, [row["format"] for row in rows]) == (0, ["claude-code", "codex", "pi"])
    assert f"{bad} is not a transcript: it is JSON of an unknown format" in result.stderr
    assert "There is no file" in result.stderr
    assert cli.json("import", other) | {"file": str(other)} == rows[2]
    assert "Imported 2 sessions, and skipped 1 file." in cli.text("import", Path.home() / "logs")
    (Path.home() / "empty").mkdir()
    assert "no session to import" in cli.failure("import", Path.home() / "empty")


def test_a_sessions_age_is_that_of_its_last_message(cli):
    new, old = (cli.json("import", chat(day, day, f"Day {day}.", "Yes."))["session"] for day in (9, 2))
    cli.text("compact", old)
    assert [(row["session"], row["updated"][:10]) for row in cli.json("sessions")] == [
        (new, "2026-03-09"),
        (old, "2026-03-02"),
    ]
    assert cli.json("forget", "--older-than", "1d", "--yes")["forgotten"] == []


@pytest.mark.parametrize("command", ["messages", "dag", "prompt", "calls", "events", "audit", "export"])
def test_a_command_that_reads_takes_a_file(cli, command):
    path = put("log.jsonl", claude_code())
    assert cli.json(command, path) == cli.json(command, cli.json("import", path)["session"])


@pytest.mark.parametrize("is_large", [False, True])
def test_all_searches_files_without_storing_them(cli, store, monkeypatch, is_large):
    monkeypatch.setattr(search, "_WORTH_PROCESSES", 0 if is_large else 1 << 30)
    old, new = chat("old", 2, "Plan.", 'The "café" is shut.'), chat("new", 9, 'Is the "café" open?')
    child = put(".claude/projects/shop/other/subagents/agent-1.jsonl", old.read_bytes().replace(b"shut", b"far"))
    chat("other", 5, "Nothing here.")
    put(".claude/projects/shop/bad.jsonl", 'the "café" is no JSON'.encode())
    result = cli("grep", '"café"', "--all", "--json")
    hits = json.loads(result.stdout)["hits"]
    assert [hit["session"] for hit in hits] == [str(new), str(old), str(child)] and "bad.jsonl" in result.stderr
    assert [hits[1][key] for key in ("title", "project", "position", "imported")] == ["Plan.", "/srv/shop", 2, False]
    assert store.value("SELECT count(*) FROM sessions") == 0
    assert cli.json("expand", hits[1]["session"], hits[1]["id"])[0]["content"] == [text('The "café" is shut.')]


def test_a_search_that_finds_nothing_points_to_the_sessions_on_disk(cli):
    cli.text("import", chat("stored", 1, "Hello."))
    chat("old", 2, "Zebra.")
    assert "Add --all to search the 1 session on disk" in cli.text("grep", "Zebra")


def test_a_message_that_sessions_share_is_one_hit(cli, store):
    path = chat("a", 2, "Find the zebra.", "No.")
    source = cli.json("import", path)["session"]
    forks = {steering.fork(Session.open(store, source).ledger).id for _ in range(5)}
    chat("a", 2, "Find the zebra.", "No.", "That zebra!")
    [shared, unstored] = sorted(cli.json("grep", "zebra", "--all")["hits"], key=lambda hit: hit["position"])
    assert (shared["session"], set(shared["sessions"])) == (source, {source, str(path), *forks})
    assert unstored["sessions"] == [str(path)]
    listed = cli.text("grep", "zebra")
    assert f"Find the zebra.  shop · 2026-03-02  {source}" in listed and "and 2 more" in listed


@pytest.mark.parametrize("flags", [[], ["--all"]])
def test_words_rank_across_sessions(cli, flags):
    cli.text("import", chat("new", 9, "One retry, among many other things that we did."))
    best = chat("old", 2, "Retries time out.", "Fine.", "Other.", "Words.")
    if not flags:
        cli.text("import", best)
    hits = cli.json("grep", "retrying timed", "--mode", "words", *flags)["hits"]
    assert [hit["snippet"][:7] for hit in hits] == ["Retries", "One ret"]


def test_summaries_and_system_prompts_are_searched(cli, store, compacted):
    session = Session.create(store, Settings(system="Answer in Basque."))
    session.configure(system="Answer in Basque or Welsh.")
    found = cli.json("grep", "Basque")
    assert [(hit["kind"], hit["step"]) for hit in found["hits"]] == [("system", 1), ("system", 2)]
    assert "2 hits." in cli.text("grep", "Basque")
    summary = compacted.view().summaries[0]
    hits = cli.json("grep", summary.text[2:80], "--session", compacted.id)["hits"]
    assert ("summary", summary.id) in [(hit["kind"], hit["id"]) for hit in hits]


@pytest.mark.parametrize("mode", ["text", "words", ALL_WORDS])
@pytest.mark.parametrize("pattern", ['say "hi"', "a/b<c>", "Ünï 日本語", "😀", "line\nbreak", "back\\slash", "Running"])
def test_skimming_a_file_never_hides_a_match(mode, pattern):
    query, escaped = Query(pattern, mode), json.dumps(f"x {pattern} y")
    spellings = [escaped, json.dumps(f"x {pattern} y", ensure_ascii=False), escaped.replace("/", "\\/")]
    for spelling in [*spellings, escaped.replace("<", "\\u003c")]:
        assert query.might_match(io.BytesIO(spelling.encode()))
    assert not Query("zebra", mode).might_match(io.BytesIO(escaped.replace("\\u00", "").encode()))


@pytest.mark.parametrize("word", ["running", "resume", "happy", "probably", "hope", "generalize", "re-run", "Łódź"])
def test_a_file_and_its_stored_session_have_the_same_hits(cli, word):
    texts = ["It runs.", "A runner ran.", "Rerun runes.", "Mon résumé", "Happiness, happily", "Probability", "Hoping."]
    texts += ["In general, generalizations", "łódź", "run_tests", "probable"]
    logs = [chat(day, day, said) for day, said in enumerate(texts, 1)]
    on_disk = {hit["id"] for hit in cli.json("grep", "--all", "--mode", "words", word)["hits"]}
    cli.json("import", *logs)
    assert on_disk and on_disk == {hit["id"] for hit in cli.json("grep", "--all", "--mode", "words", word)["hits"]}
