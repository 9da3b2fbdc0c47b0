import subprocess

import pytest
from click.testing import CliRunner

from lcm_tui.cli.commands import viewing
from lcm_tui.cli.program import program
from tests.support.commands import DOCS, PROGRAM
from tests.support.server import Server
from tests.support.sessions import human, session_with

DEMO = DOCS.parent / "sample_sessions" / "forgotten-rule.json"
HUGE = str(10**40)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["messages", "nobody"], "No session starts with 'nobody'"),
        (["messages", ""], "No session"),
        (["dag", "\x1b[2J\udcff"], "There is no file"),
        (["grep", "x", "--session", ""], "No session"),
        (["dag", "S", "--at", "0"], "steps 1 to 25"),
        (["prompt", "S", "--at", HUGE], "steps 1 to 25"),
        (["fork", "S", "--at", "-" + HUGE], "steps 1 to 25"),
        (["prompt", "S", "--call", HUGE], "0 model calls"),
        (["expand", "S", "sum_0"], "No message or summary"),
        (["expand", "S", "msg_"], "More than one"),
        (["pin", "S", "#" + HUGE], "No message"),
        (["grep", "(a"], "Bad regular expression"),
        (["grep", ""], "empty"),
        (["trace", "S", " "], "empty"),
        (["audit", "S", "#1"], "is a message"),
        (["run", " "], "empty"),
        (["run", "Hi", "--system", "absent.md"], "absent.md"),
        (["run", "Hi", "--window", "100"], "too small"),
        (["import", "absent\n.jsonl"], "absent"),
        (["replay", "absent.jsonl"], "absent.jsonl"),
        (["replay", "absent"], "and it is no file"),
        (["replay", "S", "--window", "100"], "too small"),
        (["replay", "S", "--window", HUGE], "too large"),
        (["replay", "S", "--threshold", "nan"], "threshold"),
        (["replay", "S", "--strategy", "best"], "no strategy 'best'"),
        (["compare", "S", "--strategy", "lcm", "--strategy", "best"], "no strategy 'best'"),
        (["export", "S", "--original"], "import"),
        ([], "needs a terminal"),
        (["chat"], "needs a terminal"),
        (["chat", "--json"], "opens no screen"),
        (["open", "S"], "needs a terminal"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(cli, plain, arguments, cause):
    arguments = [plain.id if argument == "S" else argument for argument in arguments]
    line = cli.failure(*arguments, *(["--mode", "regex"] if "(a" in arguments else []))
    assert cause in line
    assert line.isprintable()
    assert [(row["session"], row["steps"]) for row in cli.json("sessions")] == [(plain.id, 25)]


@pytest.mark.parametrize(
    "arguments",
    [
        ["nonsense"],
        ["dag"],
        ["sessions", "--db", ""],
        ["dag", "s", "--at", "x"],
        ["dag", "s", "--at", "9" * 5000],
        ["prompt", "s", "--at", "1", "--call", "1"],
        ["events", "s", "--since", "yesterday"],
        ["grep", "x", "--limit", "0"],
        ["grep", "x", "--mode", "fuzzy"],
        ["forget"],
        ["forget", "s", "--older-than", "1d"],
        ["forget", "--older-than", "soon"],
        ["export", "s", "--original", "--json"],
        ["serve", "--port", "70000"],
    ],
)
def test_wrong_usage_exits_with_2(cli, arguments):
    result = cli(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")


def test_a_file_that_is_no_store_is_left_alone(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("my notes " * 100)
    result = CliRunner().invoke(program, ["sessions", "--db", str(path)])
    assert (result.exit_code, len(result.stderr.splitlines())) == (1, 1)
    assert "not an lcm-tui store" in result.stderr
    assert path.read_text() == "my notes " * 100


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (KeyboardInterrupt(), "Stopped"),
        (OSError(28, "No space left"), "The disk is full"),
        (MemoryError(), "not enough memory"),
        (KeyError("x"), "LCM_DEBUG"),
    ],
)
def test_no_failure_is_a_traceback(cli, monkeypatch, error, words):
    def fail(store):
        raise error

    monkeypatch.setattr(viewing.catalog, "sessions", fail)
    result = cli("sessions")
    assert (result.exit_code, len(result.stderr.splitlines())) == (1, 1)
    assert words in result.stderr


@pytest.mark.parametrize("named_by", ["--db", "LCM_DB"])
@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        *((words.split(), 0) for words in ["sessions", "--json", "grep x", "grep x --all"]),
        (["report", str(DEMO)], 0),
        *((words.split(), 1) for words in ["verify", "dag abc", "report abc", "forget abc", "run hi --session abc"]),
    ],
)
def test_a_mistyped_store_is_named_and_not_created(tmp_path, named_by, arguments, status):
    path = str(tmp_path / "no" / "such.db")
    flags, env = (["--db", path], {}) if named_by == "--db" else ([], {"LCM_DB": path})
    result = CliRunner().invoke(program, [*arguments, *flags], env=env)
    assert result.exit_code == status and f"There is no store {path}; check {named_by}." in result.stderr
    assert not (tmp_path / "no").exists()


@pytest.mark.parametrize("words", ["dag", "prompt --at #2", "messages", "audit", "note", "trace x"])
def test_reading_a_file_gives_the_same_answer_and_starts_no_store(cli, tmp_path, transcript, words):
    name, *rest = words.split()
    result = CliRunner().invoke(program, [name, str(transcript), *rest, "--json", "--db", str(tmp_path / "typo.db")])
    assert "There is no store" in result.stderr and not list(tmp_path.glob("typo*"))
    assert result.stdout == cli.text(name, transcript, *rest, "--json")


def test_a_mistyped_file_starts_no_store(tmp_path):
    result = CliRunner().invoke(program, ["dag", "no-such.jsonl", "--db", str(tmp_path / "new.db")])
    assert "There is no file" in result.stderr and not (tmp_path / "new.db").exists()


@pytest.mark.parametrize("arguments", [["report"], ["report", "."], ["dag", "last"], [], ["open", str(DEMO)]])
def test_a_mistyped_store_is_not_started(tmp_path, monkeypatch, terminal, arguments):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("lcm_tui.ui.app.pick", lambda *_: None)
    assert CliRunner().invoke(program, [*arguments, "--db", "typo.db"]).stderr and not list(tmp_path.iterdir())


def test_an_import_says_that_it_starts_a_store(tmp_path, transcript):
    result = CliRunner().invoke(program, ["import", str(transcript), "--db", str(tmp_path / "new.db")])
    assert "Starting a new store" in result.stderr and (tmp_path / "new.db").exists()


@pytest.mark.parametrize(
    ("target", "arguments"),
    [
        ("lcm_tui.analysis.report.gathering.facts_of_file", ["report", __file__]),
        ("lcm_tui.store.packing._coders.decompress", ["grep", "line"]),
        ("lcm_tui.store.packing._coders.decompress", ["verify"]),
    ],
)
def test_lack_of_memory_is_not_taken_for_damage(cli, store, monkeypatch, target, arguments):
    def fail(_):
        raise MemoryError

    session_with(store, [human("a line\n" * 1000)])
    monkeypatch.setattr(target, fail)
    result = cli(*arguments)
    assert result.exit_code == 1 and "not enough memory" in result.stderr


def test_run_does_not_say_that_a_deleted_store_keeps_the_prompt(cli, store):
    with Server(lambda _: store.path.unlink() or "Too late"):
        result = cli("run", "Hello")
    assert "deleted or moved" in result.stderr and "is kept" not in result.stderr


@pytest.mark.parametrize(
    ("shell", "words"),
    [
        ('exec "$@" >&-', "Standard output is closed"),
        ('ulimit -f 0; exec "$@" >out.jsonl', "The disk is full"),
        ('ulimit -f 0; exec "$1" "$2" "$3" --help >out.txt', "The disk is full"),
    ],
)
def test_output_that_cannot_be_written_is_one_line(store, plain, tmp_path, shell, words):
    command = ["sh", "-c", shell, "sh", *PROGRAM, "export", plain.id, "--db", store.path]
    result = subprocess.run(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1) and words in result.stderr


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_a_closed_pipe_ends_quietly(store, form):
    session = session_with(store, [human("a line\n" * 100)] * 300)
    command = [*PROGRAM, "messages", session.id, "--db", store.path, *form]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(10)
        process.stdout.close()
        assert process.stderr.read() == b""


def test_comparing_a_file_starts_no_store(tmp_path, transcript):
    result = CliRunner().invoke(program, ["compare", str(transcript), "--db", str(tmp_path / "typo.db")])
    assert "recorded" in result.stdout and "There is no store" in result.stderr and not list(tmp_path.glob("typo*"))
