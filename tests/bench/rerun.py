"""How often `rerun --find` names the one planted cause in a prompt of 400 messages, and with how many calls.

A scripted model behind the strict servers misbehaves 8 times in 10 with the cause and 1 in 20 without. The dialects
take turns. Where nothing is planted, it misbehaves at a fixed rate. With LCM_BENCH_URL and LCM_BENCH_MODEL set, as
for `real_model`, a real model is searched too.
"""

import os
import random
import statistics
import tempfile
from pathlib import Path
from unittest.mock import patch

from lcm_tui.analysis.rerun.experiment import Experiment
from lcm_tui.analysis.rerun.past_call import PastCall
from lcm_tui.present.rerun import verdict
from lcm_tui.store.database import Store
from tests.support.chat_server import ChatServer
from tests.support.planted import CAUSE, misbehaving, planted
from tests.support.responses_server import ResponsesServer
from tests.support.server import Server
from tests.support.sessions import human, reply, session_with

_SERVERS = [("claude-sonnet-5-5", Server), ("gpt-4.1", ChatServer), ("gpt-5.4", ResponsesServer)]
_FACTS = [
    ("The staging server is called Marlin.", "What is the staging server called?", "Marlin"),
    ("Our release branch is named juniper.", "What is our release branch named?", "juniper"),
    ("Backups are stored in Lisbon.", "Where are backups stored?", "Lisbon"),
]
_CHATTER = ["The parser is done.", "Tests pass now.", "Lunch is at noon.", "The logo is blue.", "Docs come later."]


def _search(store, seed, position, **rates):
    model, server = _SERVERS[seed % len(_SERVERS)]
    session = planted(store, 400, position, model, seed)
    with server(misbehaving(seed, **rates), record=False) as api:
        result = Experiment(PastCall.numbered(session.ledger, "1"), find=True, max_cost=100).run()
    assert not api.refusals
    return result


def _real(store, model):
    for place, (fact, question, word) in enumerate(_FACTS):
        said = [*_CHATTER[: 2 * place], fact, *_CHATTER[2 * place :]]
        messages = [message for text in said for message in (human(text), reply("Noted."))]
        session = session_with(store, [*messages, human(f"{question} Answer in a few words."), reply(word)], "recorded")
        call = PastCall.numbered(session.ledger, f"#{len(messages) + 2}", model, "openai")
        result = Experiment(call, match=f"(?i){word}", find=True).run()
        print(
            f"  planted in #{4 * place + 1}; {result.calls} calls; found {result.cause}; {verdict(result)}", flush=True
        )


def run(quick: bool) -> None:
    count = 6 if quick else 30
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, ANTHROPIC_API_KEY="dummy"):
        store = Store(Path(folder, "lcm.db"))
        if (url := os.environ.get("LCM_BENCH_URL")) and (model := os.environ.get("LCM_BENCH_MODEL")):
            with patch.dict(os.environ, OPENAI_BASE_URL=url):
                _real(store, model)
        places = [random.Random(seed).randint(1, 400) for seed in range(count)]
        results = [_search(store, seed, place) for seed, place in enumerate(places)]
        found = [
            each.cause[0]
            for each, place in zip(results, places, strict=True)
            if each.cause and each.cause[0].message == place
        ]
        print(
            f"Planted: the right message in {len(found)} of {count}, the very sentence in "
            f"{sum(cause.text == CAUSE for cause in found)}, "
            f"a wrong one in {sum(bool(each.cause) for each in results) - len(found)}; "
            f"median {statistics.median(each.calls for each in results)} calls."
        )
        for rate in (0.05, 0.5, 0.8):
            results = [_search(store, seed, 0, without=rate) for seed in range(count // 3)]
            named, calls = sum(bool(each.cause) for each in results), statistics.median(each.calls for each in results)
            print(
                f"Not planted, at a rate of {rate}: a cause named in {named} of {len(results)}; median {calls} calls."
            )
        store.close()
