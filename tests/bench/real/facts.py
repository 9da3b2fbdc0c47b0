"""Does the model use what survives compaction?

In each of 30 turns the person states a fact and sets a chore, and a scripted agent reports on the chore. Twelve more
turns follow, without facts. The engine compacts this in a window of 4,096 tokens. Each fact is then asked for alone,
as the next message, with no tools. An answer is right if its first 24 tokens hold the fact's value.
"""

import random

import openai

from lcm_tui import Store
from lcm_tui.store import catalog, database
from tests.bench.real.planted import chore, facts, report

WINDOW = 4096
_SYSTEM = "You are a coding assistant. Answer questions about this conversation in one short sentence."
_PLACE = "The question goes here."


def measure(folder, model, quick):
    planted, client = facts()[: 6 if quick else 30], openai.OpenAI(timeout=3600, max_retries=0)
    offline = [(strategy, "offline", WINDOW) for strategy in ("lcm", "flat", "truncate")]
    whole, by_model = ("lcm", "offline", 200_000), [(strategy, model, WINDOW) for strategy in ("lcm", "flat")]
    for strategy, summarizer, window in [*offline, whole, *by_model]:
        with Store(folder / "lcm.db") as store:
            settings = {"window": window, "strategy": strategy, "summarizer": summarizer}
            session = store.create(provider="openai", model=model, system=_SYSTEM, **settings)
            *before, last = _buried(session, planted)["messages"]
        name = f"{strategy}, summaries by {summarizer}" if window == WINDOW else "the whole history"
        try:
            replies = [_ask(client, model, before, last, fact) for fact in planted]
        except openai.BadRequestError as error:
            print(f"{name}: refused; {error.message}", flush=True)
            continue
        right = sum(
            fact.is_in(one.choices[0].message.content or "") for fact, one in zip(planted, replies, strict=True)
        )
        present = sum(fact.is_in(" ".join(item["content"] for item in [*before, last])) for fact in planted)
        compactions = catalog.find(database.Store(folder / "lcm.db"), session.id).find_events("compaction")
        methods = [method for event in compactions for method in event.data.get("methods", [])]
        size = replies[-1].usage.prompt_tokens
        print(
            f"{name}: {right} of {len(planted)} right; {present} in a prompt of {size:,} tokens; "
            f"{len(compactions)} compactions { ({method: methods.count(method) for method in sorted(set(methods))}) }",
            flush=True,
        )


def _ask(client, model, before, last, fact):
    asked = last | {"content": last["content"].replace(_PLACE, fact.question)}
    return client.chat.completions.create(model=model, messages=[*before, asked], max_tokens=24, temperature=0)


def _buried(session, planted):
    rng = random.Random(1)
    session._session.configure(summarizer_timeout=3600)  # A CPU may be silent for minutes while it reads a prompt.
    for statement in [fact.statement for fact in planted] + [""] * 12:
        session.append("user", f"{statement} {chore(rng)}".strip())
        session.request()
        session.close()  # It waits for the summary, so that the result does not depend on the model's speed.
        session.append("assistant", report(rng, 13))
    session.append("user", _PLACE)
    return session.request()
