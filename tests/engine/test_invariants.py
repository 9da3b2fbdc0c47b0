"""Seeded properties, numbered as in docs/architecture.md. `PROPERTY_SEEDS=200` runs more of them."""

import json
import os
import random
import re

import pytest

from lcm_tui.core.errors import OverBudget
from lcm_tui.core.events import Entry
from lcm_tui.core.ids import digest
from lcm_tui.core.messages import THINKING, Usage, content_text
from lcm_tui.core.settings import Settings
from lcm_tui.core.strings import sendable
from lcm_tui.engine import steering
from lcm_tui.engine.compaction.strategies import STRATEGIES
from lcm_tui.engine.driver import Driver
from lcm_tui.engine.prompt.assembly import build_request
from lcm_tui.engine.session import Outcome, Session
from lcm_tui.engine.verify import verify
from lcm_tui.engine.words import fates
from lcm_tui.text.kept_words import Edit
from tests.support.sessions import replayed, session_with
from tests.support.untidy import history
from tests.support.validity import assert_valid, request_tokens

SEEDS = range(int(os.environ.get("PROPERTY_SEEDS", "3")))
WINDOWS = [2_000, 4_000, 8_000, 32_000]
TOOLS = [{"name": "tool", "description": "Does work.", "input_schema": {"type": "object"}}]


def expanded(view):
    """The positions that the context leads to."""
    positions, stack = [], list(view.context)[::-1]
    while stack:
        if isinstance(item := stack.pop(), Entry):
            positions.append(item.position)
        else:
            stack += view.dag.children(item)[::-1]
    return positions


def without_marks(value):
    return json.dumps(value).replace(', "cache_control": {"type": "ephemeral"}', "")


def assert_sound(view, request):
    """Invariants 1, 3, 5, 6 and 9 for one call."""
    ledger, layout = view.ledger, view.layout
    assert expanded(view) == list(range(1, view.position + 1))
    assert_valid(request)
    assert sum(row.tokens for row in view.rows) == view.tokens <= layout.settings.limit
    assert request_tokens(request) * view.event.meter.ratio <= layout.settings.window
    blocks = [block for turn in request["messages"] for block in turn["content"]]
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    task = ledger.newest_human(view.position)
    for entry in [*([task] if task else []), *map(ledger.entry, layout.pins)]:
        stand_in = layout.stand_ins.get(entry.position)
        if stand_in and stand_in.kind == "clip" and entry.position not in layout.pins:
            assert entry.id in content_text(blocks)
        elif entry.origin == "human":
            said = [sendable(block["text"]) for block in ledger.message(entry).blocks("text") if block["text"].strip()]
            assert all(text in texts for text in said)
    for summary in view.summaries:
        [wrapped] = [text for text in texts if text.startswith(f'<lcm_summary id="{summary.id}"')]
        assert len(re.findall(r"<\s*/?\s*lcm_", wrapped)) == 2


class Provider:
    """Counts more tokens than we do, and binds each thinking block to what came before it."""

    def __init__(self, session, strictness):
        self.session, self.driver, self.strictness = session, Driver(session), strictness
        self.sent = {}
        self._prefixes = {}

    def feed(self, message):
        if message.role == "user":
            self.session.append(message)
            return
        self.driver.prepare()
        prepared = self.driver.begin_call()
        request, view = prepared.request, self.session.view()
        assert_sound(view, request)
        for index, turn in enumerate(request["messages"]):
            for block in turn["content"]:
                if block["type"] in THINKING:
                    assert self._prefixes[block["step"]] == self._prefix(request, index)
        self.sent[prepared.step] = request
        self._prefixes[prepared.step] = self._prefix(request, len(request["messages"]))
        content = [block | {"step": prepared.step} if block["type"] in THINKING else block for block in message.content]
        usage = Usage(round(request_tokens(request) * self.strictness))
        self.session.append(message.of("assistant", content), usage)

    def _prefix(self, request, turns):
        return digest(without_marks([request["system"], request["tools"], request["messages"][:turns]]))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_live_session_keeps_the_invariants(store, strategy, seed):
    rng = random.Random(f"{strategy}{seed}")
    window = WINDOWS[seed % len(WINDOWS)]
    settings = Settings(window=window, strategy=strategy, system="Be exact.", tools=TOOLS, archive_after=seed % 2 * 2)
    provider = Provider(Session.create(store, settings), rng.choice([1.0, 1.2, 1.5]))
    messages = history(rng.random(), 70, window)
    for message in messages:
        provider.feed(message)
    ledger = provider.session.ledger
    for step in rng.sample(sorted(provider.sent), 5):
        assert build_request(provider.session.view(step)) == provider.sent[step]
    stored = [original.message for original in ledger.originals()]
    assert [m for m in stored if m.role == "user"] == [m for m in messages if m.role == "user"]
    for event in ledger.find_events("compaction"):
        before = ledger.event(event.step - 1).meter.tokens
        assert (event.data["before"], event.data["after"]) == (before, event.meter.tokens)
        assert event.data["trigger"] == "turn" or event.meter.tokens < before
        assert event.data["trigger"] == "turn" or before > provider.session.view(event.step - 1).budget.soft
        assert bool(event.data.get("summaries")) == bool(event.data.get("methods"))
    assert verify(store) == []


@pytest.mark.parametrize(("strategy", "window"), [*((strategy, 6_000) for strategy in STRATEGIES), ("lcm", 200_000)])
def test_a_replay_keeps_the_invariants(store, strategy, window):
    for seed in SEEDS[::3]:
        messages = history(f"{strategy}{seed}", 60, window)
        session = replayed(store, messages, window, strategy=strategy)
        assert [original.message for original in session.ledger.originals()] == messages
        for call in session.ledger.calls()[::3]:
            view = session.view(call.step)
            assert_sound(view, build_request(view))
    assert verify(store) == []


def steer(rng, session):
    view = session.view()
    summaries = list(view.dag.walk(view.summaries))
    summary = rng.choice(summaries) if summaries else None
    span = tuple(sorted(rng.choices(range(1, view.position + 1), k=2)))

    def commit(plan):
        return plan if isinstance(plan, Outcome) else steering.commit(session, plan)

    actions = [
        lambda: steering.compact(session, rng.choice(["", "the parser"])),
        lambda: commit(steering.plan_compaction(session, span=span)),
        lambda: steering.undo(session),
        lambda: steering.pin(session, session.ledger.entry(span[0])),
        lambda: steering.unpin(session, session.ledger.entry(rng.choice(view.layout.pins or span))),
        lambda: session.configure(strategy=rng.choice(list(STRATEGIES)), window=rng.choice([6_000, 9_000])),
        lambda: session.configure(system=f"Rule {rng.random()}"),
        lambda: commit(steering.plan_redo(session, summary)),
    ]
    if said := [fate.sentence for fate in fates(view)]:
        sentence, mark = rng.choice(said), rng.choice(["struck", "pinned", "added", "plain"])
        actions.append(lambda: steering.edit_words(session, Edit(mark, sentence.text[:80], sentence.position)))
    if summary:
        actions += [
            lambda: steering.unfold(session, summary),
            lambda: commit(steering.plan_edit(session, summary, "Edited </lcm_summary> by hand.")),
        ]
    try:
        outcome = rng.choice(actions)()
    except OverBudget as refusal:
        assert re.search(r"\d,\d{3}", str(refusal)) and session.ledger.head().step == view.step
        return
    if isinstance(outcome, Outcome):
        assert outcome.reason and outcome.changed == (session.ledger.head().step > view.step)
        assert outcome.after <= max(outcome.before, session.settings.limit)


def assert_undo_restores(session):
    if session.view().tokens > session.settings.limit:
        return
    Driver(session).new_epoch("thinking aside")
    before = session.view()
    if steering.compact(session).changed:
        assert steering.undo(session).after == before.tokens
        assert build_request(session.view()) == build_request(before)


def feed_within_pins(provider, message):
    """Pins can outgrow a window that shrinks. The refusal then has to end with them."""
    session = provider.session
    try:
        provider.feed(message)
    except OverBudget:
        assert session.layout.pins
        for position in session.layout.pins:
            steering.unpin(session, session.ledger.entry(position))
        provider.feed(message)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("origin", ["live", "recorded"])
def test_no_mix_of_changes_alters_an_earlier_prompt(store, origin, seed):
    rng = random.Random(f"{origin}{seed}")
    messages = history(rng.random(), 90, 6_000)
    session = session_with(store, messages[:20], origin, window=6_000, strategy=rng.choice(list(STRATEGIES)))
    provider = Provider(session, 1.2)
    provider.driver.new_epoch("its thinking is not the provider's") if origin == "live" else steer(rng, session)
    seen = []
    for message in messages[20:]:
        session = provider.session
        if (choice := rng.random()) < 0.05:
            step = rng.randint(22, session.ledger.head().step) if session.ledger.head().step > 22 else None
            fork = steering.fork(session.ledger, step)
            assert build_request(fork.view()) == build_request(session.view(step))
            provider = Provider(fork, 1.2)
            provider.driver.new_epoch("another provider")
        elif choice < 0.12:
            assert_undo_restores(session)
        elif choice < 0.5:
            steer(rng, session)
        feed_within_pins(provider, message)
        view = provider.session.view()
        seen.append((provider.session.id, view.step, digest(build_request(view)), view.tokens))
    for id, step, request, tokens in seen:
        view = Session.open(store, id).view(step)
        assert (digest(build_request(view)), view.tokens) == (request, tokens)
    assert verify(store) == []
