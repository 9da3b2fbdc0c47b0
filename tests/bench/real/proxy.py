"""A plain OpenAI client that always sends its whole history, behind `lcm-tui proxy --manage --window 4096`.

In each of ten turns the person states a fact and asks for a report, which the model fetches with a tool. Then the
person asks for each fact in turn.
"""

import os
import random

import openai

from lcm_tui.engine.verify import verify
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from tests.bench.real.planted import facts, report
from tests.support.proxied import proxy_process

_TOOL = {"name": "get_report", "description": "Fetch the newest work report.", "parameters": {"type": "object"}}
_SYSTEM = "You are a coding assistant. Answer in one short sentence."


def measure(folder, model, quick):
    planted, rng = facts()[: 3 if quick else 10], random.Random(0)
    history, sizes = [{"role": "system", "content": _SYSTEM}], []
    flags = ["--manage", "--window", "4096"]
    with proxy_process(folder / "lcm.db", os.environ["OPENAI_BASE_URL"], *flags) as (_, url):
        client = openai.OpenAI(base_url=url, timeout=3600, max_retries=0)

        def say(text):
            history.append({"role": "user", "content": text})
            for _ in range(3):
                tools = [{"type": "function", "function": _TOOL}]
                reply = client.chat.completions.create(model=model, messages=history, tools=tools, max_tokens=40)
                message = reply.choices[0].message
                history.append(message.to_dict())
                sizes.append(reply.usage.prompt_tokens)
                for call in message.tool_calls or []:
                    history.append({"role": "tool", "tool_call_id": call.id, "content": report(rng, 40)})
                if not message.tool_calls:
                    break
            return message.content or ""

        for fact in planted:
            say(f"{fact.statement} Now call get_report to fetch the newest work report.")
        right = sum(fact.is_in(say(fact.question)) for fact in planted)
    store = Store(folder / "lcm.db")
    [info] = catalog.sessions(store)
    ledger = catalog.find(store, info.id)
    assert verify(store) == [] and not ledger.find_events("error")
    print(
        f"{len(sizes)} calls, {sum(item['role'] == 'tool' for item in history)} tool results, none refused; "
        f"{len(ledger.find_events('compaction'))} compactions; "
        f"history of about {sum(e.tokens for e in ledger.entries()):,} "
        f"tokens, largest prompt {max(sizes):,}; {right} of {len(planted)} facts right",
        flush=True,
    )
