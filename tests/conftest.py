import gc
import os

import pytest

from lcm_tui.store.database import Store

_SETTINGS = ("ANTHROPIC_", "OPENAI_", "CLAUDE", "CODEX_", "LCM_", "XDG_")
_AGENT_FOLDERS = ("PI_", "GEMINI_", "COPILOT_", "OPENCLAW_", "QWEN_", "CLINE_")
_TERMINAL = ("NO_COLOR", "COLUMNS", "LINES")

# As the command does. At the default, the app's tests spend over a quarter of their time collecting.
gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def private_environment(tmp_path_factory, monkeypatch):
    """No test sees a real key, home folder, server or terminal size."""
    home = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(_SETTINGS + _AGENT_FOLDERS) or name in _TERMINAL:
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    monkeypatch.setattr("lcm_tui.llm.replies.FIRST_WAIT", 0.001)


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "store" / "lcm.db")
    yield store
    store.close()
