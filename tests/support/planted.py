"""Sessions with one planted cause, and a scripted model that misbehaves because of it."""

import json
import random

from lcm_tui.core.messages import Message, Usage
from lcm_tui.engine.session import Session
from tests.support.server import blocks, tool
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


def share_paid(requests):
    """What Anthropic's cache, which serves only marked prefixes, leaves of the price of the first prompt each time."""
    cached, paid, sizes = set(), 0.0, []
    for request in requests:
        prefix, size, marks = 0, 0, []
        for block in [
            *blocks(request.get("system", [])),
            *(b for m in request["messages"] for b in blocks(m["content"])),
        ]:
            text = json.dumps({key: value for key, value in block.items() if key != "cache_control"})
            prefix, size = hash((prefix, text)), size + len(text)
            marks += [(size, prefix)] * ("cache_control" in block)
        read = max((at for at, key in marks if key in cached), default=0)
        cached |= {key for at, key in marks if at > read}
        paid, sizes = paid + 0.1 * read + 1.25 * (size - read), [*sizes, size]
    return paid / (sizes[0] * len(sizes))
