"""Builders of messages and sessions."""

import random
from pathlib import Path

import pytest

from lcm_tui.core.messages import Message
from lcm_tui.core.session_kind import SessionKind
from lcm_tui.core.settings import Settings
from lcm_tui.engine.prompt.presence import Prompt
from lcm_tui.engine.replay import Replay
from lcm_tui.engine.session import Session

SHARED = Path(__file__).parents[3] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the public transcripts are not beside the checkout")
WORDS = ["retry", "backoff", "socket", "cache", "parser", "queue", "worker", "timeout", "the", "a", "of", "returns"]


def human(text):
    return Message.of("user", text)


def reply(text):
    return Message.of("assistant", text)


def call(id, name="read_file", text="", **arguments):
    said = [{"type": "text", "text": text}] if text else []
    return Message.of("assistant", [*said, {"type": "tool_use", "id": id, "name": name, "input": arguments}])


def result(id, text, **extra):
    return Message.of("user", [{"type": "tool_result", "tool_use_id": id, "content": text, **extra}])


def filler(rng, words):
    return "\n".join(" ".join(rng.choices(WORDS, k=10)) for _ in range(words // 10))


def turns(count, seed=0, result_words=300):
    """Four messages a turn: a request, a tool call, its result and a closing reply."""
    rng = random.Random(seed)
    for turn in range(count):
        yield human(f"Request {turn}: look at module_{turn}.py and fix the {rng.choice(WORDS)}.")
        yield call(f"call_{turn}", text=f"Reading module_{turn}.py.", path=f"src/module_{turn}.py")
        yield result(f"call_{turn}", f"def handler_{turn}():\n{filler(rng, result_words)}")
        yield reply(f"Fixed handler_{turn}. {filler(rng, 20)}")


def session_with(store, messages, session_kind="live", **settings):
    """A session that holds the messages, with no compaction."""
    session = Session.create(store, Settings(**settings), session_kind=SessionKind(session_kind))
    with store.transaction():
        for message in messages:
            session.append(message)
    return session


def replayed(store, messages, window=8000, **settings):
    """A session in which the engine has compacted the messages."""
    replay = Replay.start(session_with(store, messages, "recorded").ledger, window=window, **settings)
    replay.run()
    return replay.session


def prompt_holds(view, text):
    return text in Prompt(view)
