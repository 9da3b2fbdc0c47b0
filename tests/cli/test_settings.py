import pytest
from click.testing import CliRunner

from lcm_tui.analysis import prices
from lcm_tui.cli.commands.chat import chat_options
from lcm_tui.cli.config import config_path
from lcm_tui.cli.program import program
from lcm_tui.engine.session import Session
from lcm_tui.store.location import default_path
from tests.support.commands import examples


@pytest.fixture
def configure():
    def write(text, encoding="utf-8"):
        config_path().parent.mkdir(parents=True, exist_ok=True)
        config_path().write_bytes(text.encode(encoding))

    yield write
    prices.set_overrides({})


def test_a_flag_beats_the_environment_which_beats_the_file(cli, store, plain, configure, monkeypatch):
    def settings(*flags):
        return Session.open(store, cli.json("replay", plain.id, *flags)["session"]).settings

    configure("\ufeffwindow = 9000\r\nnames = false\r\nthreshold = 1\r\n")
    assert (settings().window, settings().names, settings().threshold) == (9000, False, 1)
    monkeypatch.setenv("LCM_WINDOW", "8000")
    monkeypatch.setenv("LCM_NAMES", "yes")
    assert (settings().window, settings().names) == (8000, True)
    chosen = settings("--window", 7000, "--no-names", "--archive-after", 3)
    assert (chosen.window, chosen.names, chosen.archive_after) == (7000, False, 3)


def test_only_a_flag_makes_a_replay_spend(cli, store, plain, configure):
    configure('summarizer = "some-model"')
    assert Session.open(store, cli.json("replay", plain.id)["session"]).settings.summarizer == "offline"
    assert chat_options({}).summarizer == "some-model"


def test_a_resumed_session_takes_caps_but_not_settings_from_the_file(configure):
    configure('window = 9000\nmodel = "a"\nmax_turns = 7')
    options = chat_options({"model": "b"}, resuming=True)
    assert (options.window, options.model, options.max_rounds) == (None, "b", 7)


def test_the_manuals_example_is_read(configure):
    configure(examples("commands.md", "toml")[0])
    assert chat_options({}).max_tokens_spent == 2_000_000
    assert prices.price("my-local-model") == (0.5, 1.5, 0.05, 0.5, 1.0)


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        ("window = ", "utf-8", "not valid TOML"),
        ("window = 9000", "utf-16", "not UTF-8"),
        ("windw = 9000", "utf-8", "unknown setting 'windw'"),
        ('window = "9k"', "utf-8", "window must be a whole number"),
        ("window = true", "utf-8", "window must be a whole number"),
        ("window = 100", "utf-8", "too small"),
        ("max_turns = 0", "utf-8", "max_turns must be"),
        ("summarizer_timeout = inf", "utf-8", "above 0"),
        ("prices = 3", "utf-8", "prices must be a table"),
        ("[prices.m]\ninput = 1", "utf-8", "needs `input` and `output`"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(cli, plain, configure, text, encoding, cause):
    configure(text, encoding)
    line = cli.failure("replay", plain.id)
    assert cause in line
    assert str(config_path()) in line


def test_a_bad_variable_is_named(cli, plain, monkeypatch):
    monkeypatch.setenv("LCM_WINDOW", "big")
    assert "In LCM_WINDOW: The window must be a whole number" in cli.failure("replay", plain.id)


def test_the_store_is_the_flags_then_the_variables_then_the_data_folders(store, plain, tmp_path, monkeypatch):
    def listed(*arguments):
        return CliRunner().invoke(program, arguments).stdout

    assert listed("sessions", "--json") == "[]\n"
    assert default_path().is_file()
    monkeypatch.setenv("LCM_DB", str(store.path))
    assert plain.id in listed("--json", "sessions")
    other = str(tmp_path / "other.db")
    assert listed("--db", other, "sessions", "--json") == listed("--json", "sessions", "--db", other) == "[]\n"
