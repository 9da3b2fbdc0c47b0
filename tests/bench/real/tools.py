"""Our own agent's tool loop, with its usual system prompt and tools, in a window of 8,192 tokens.

Five times it is asked for a fact that is in a named file. Five times it is told to search for a fact that the agent
stated before a truncation, so that only `lcm_grep` can find it. A turn may take four calls.
"""

import asyncio
import random
from contextlib import suppress

from lcm_tui.core.errors import LcmError
from lcm_tui.engine import steering
from lcm_tui.engine.verify import verify
from lcm_tui.store.database import Store
from tests.bench.real.planted import chore, facts, report
from tests.support.agents import new_agent
from tests.support.sessions import human, prompt_holds, reply


def measure(folder, model, quick):
    store, project = Store(folder / "lcm.db"), folder / "project"
    project.mkdir()
    for name, setup in [("read_file", _in_a_file), ("lcm_grep", _in_the_past)]:
        trials = [asyncio.run(_trial(store, project, model, setup, fact)) for fact in facts()[: 1 if quick else 5]]
        called, found, right = map(sum, zip(*trials, strict=True))
        print(f"{name}: of {len(trials)}, {called} called a tool, {found} got the fact, {right} answered", flush=True)
    assert verify(store) == []


def _in_a_file(agent, fact):
    (agent.options.folder / "notes.txt").write_text(fact.statement)
    return f"Read the file notes.txt. {fact.question}"


def _in_the_past(agent, fact):
    rng, session = random.Random(0), agent.session
    for text in [fact.statement, report(rng, 20), report(rng, 20), "Done."]:
        session.append(human(chore(rng)))
        session.append(reply(text))
    steering.compact(session)
    assert not prompt_holds(session.view(), fact.value)
    subject = fact.question.removeprefix("What is our ").removesuffix("?").removesuffix(" called")
    return f'Search the earlier messages for "{subject}" with lcm_grep. {fact.question}'


async def _trial(store, project, model, setup, fact):
    agent = new_agent(store, project, provider="openai", model=model, window=8192, strategy="truncate", max_rounds=4)
    question, answer = setup(agent, fact), ""
    with suppress(LcmError):
        answer = await agent.turn(question)
    await agent.finish()
    results = [message.text for entry, message in agent.session.ledger.originals() if entry.results]
    print(f"  {question} -> {answer[:100]!r}", flush=True)
    return bool(results), any(map(fact.is_in, results)), fact.is_in(answer)
