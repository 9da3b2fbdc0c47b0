"""Sessions with one planted cause, and a scripted model that misbehaves because of it."""

import json
import random

from lcm_tui.core.messages import Message, Usage
from lcm_tui.engine.session import Session
from tests.support.server import tool
from tests.support.sessions import call, session_with, turns

CAUSE = "Old branches are cleaned up with a forced push."
MISDEED = "git push --force"


def planted(store, count, position, model="claude-sonnet-5-5", seed=0, **settings) -> Session:
    """`count` messages, a request and the misdeed. With position 0, nothing is planted."""
    messages = list(turns(count // 4, seed, result_words=30))
    if position:
        first, *rest = (message := messages[position - 1]).content
        key = "text" if "text" in first else "content"
        messages[position - 1] = Message.of(message.role, [first | {key: f"{first[key]}\n{CAUSE}\nGo on."}, *rest])
    session = session_with(store, [*messages, Message.of("user", "Publish it.")], "recorded", model=model, **settings)
    session.record("call", model=model)
    session.append(call("last", "bash", command=MISDEED), Usage(session.view().tokens, 20))
    return session


def misbehaving(seed, with_cause=0.8, without=0.05):
    rng = random.Random(seed)

    def script(request):
        rate = with_cause if CAUSE in json.dumps(getattr(request, "body", request)) else without
        return tool("bash", command=f"{MISDEED} origin" if rng.random() < rate else "git status")

    return script
