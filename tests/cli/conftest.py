import json

import pytest

from lcm_tui.cli.invocation import Invocation
from tests.support.commands import Cli
from tests.support.sessions import replayed, session_with, turns


@pytest.fixture
def cli(store):
    return Cli(store)


@pytest.fixture
def compacted(store):
    """Eighty messages with summaries over the older ones."""
    return replayed(store, turns(20), window=4000)


@pytest.fixture
def plain(store):
    """A live session of 24 messages that has not been compacted."""
    return session_with(store, turns(6))


@pytest.fixture
def transcript(tmp_path):
    path = tmp_path / "my café session.jsonl"
    path.write_text("".join(json.dumps({"role": m.role, "content": m.content}) + "\n" for m in turns(12)))
    return path


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setattr(Invocation, "has_screen", property(lambda invocation: not invocation.json))
