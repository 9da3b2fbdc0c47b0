"""One small recorded session with something of everything that the screen shows. Its times and costs are fixed."""

import random

from lcm_tui.core.messages import Usage
from lcm_tui.core.session_kind import SessionKind
from lcm_tui.core.settings import Settings
from lcm_tui.engine.recorded import record_compaction
from lcm_tui.engine.session import Session
from tests.support.sessions import call, filler, human, reply, result

RULE = "Never edit the files in vendor/, because they are overwritten on every release."
REQUESTS = [
    f"The checkout page charges shipping twice for split orders. {RULE}",
    "ok, now add a test for an order with three parcels",
    "Can you make the invoice show each parcel on a line of its own?",
    "The totals are a cent off in Danish kroner, so find out why",
    "Write the release notes for all of this",
]
SUMMARY = """## Goal
Stop the checkout from charging shipping twice.

## Progress
- shipping.py now charges once for each order, not for each parcel.
- A test covers an order with three parcels."""
BEGAN = 1_772_445_600  # 2 March 2026, 10:00 UTC
_PAUSE_BEFORE = 4


def recorded_story(store):
    """It compacts after the second request and loses the rule; a pause before the last makes the cache expire."""
    rng, now, cached = random.Random(0), BEGAN, 0
    settings = Settings(window=60_000, model="claude-fictional", compacts_at=50_000)
    session = Session.create(store, settings, "Shipping is charged twice", SessionKind.RECORDED, time=now)

    def answer(message):
        nonlocal now, cached
        now += 40
        prompt = max(9000, session.record("call", now, model=settings.model).meter.tokens)
        usage = Usage(prompt, 80, cached, prompt - cached).with_receipt(dollars=(prompt - cached * 0.9) / 200_000)
        session.append(message, usage, now + 5)
        cached = prompt

    for number, request in enumerate(REQUESTS):
        now, cached = (now + 1200, 0) if number == _PAUSE_BEFORE else (now + 60, cached)
        session.append(human(request), time=now)
        for part in range(2):
            name, path = ("read_file", "edit_file")[part], f"shop/part_{number}.py"
            answer(call(f"call_{number}_{part}", name, path=path))
            session.append(result(f"call_{number}_{part}", filler(rng, (5000, 10)[part])), time=now + 6)
        answer(reply(f"Done with step {number + 1}, and the tests pass."))
        if number == 1:
            record_compaction(session, session.ledger.head().position, SUMMARY, time=now + 20)
            cached = 0
    return session
