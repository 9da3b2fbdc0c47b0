"""A small session that uses every part of format 1. The release that had that format wrote it to `FOLDER`."""

import hashlib
import json
import random
from pathlib import Path

from lcm_tui.core.layout import Note
from lcm_tui.core.messages import Message, Usage
from lcm_tui.core.settings import Settings
from lcm_tui.engine import steering
from lcm_tui.engine.driver import Driver
from lcm_tui.engine.prompt.assembly import build_request
from lcm_tui.engine.session import Session
from lcm_tui.store import files
from tests.support.sessions import filler, human, reply, result, turns

FOLDER = Path(__file__).parents[1] / "fixtures" / "format1"
FILE_CONTENT = b"id,name\n1,stored whole\n"
TRANSCRIPT = b'{"role": "user", "content": "Is it kept?"}\n{"role": "assistant", "content": "Byte for byte."}\n'


def full_session(store):
    """Hashed calls, compactions, a pin, quotes, a reference, a clip, thinking, state, a file and a sub-agent."""
    tools = [{"name": "read_file", "description": "Reads a file.", "input_schema": {"type": "object"}}]
    settings = Settings(window=4_000, system="Be exact.", tools=tools, model="some-model")
    session = Session.create(store, settings, notes=(Note.of("memory", "Tests are in tests/."),))
    driver, rng = Driver(session), random.Random(0)

    def feed(*messages):
        for message in messages:
            usage = None
            if message.role == "assistant":
                driver.prepare()
                usage = Usage(driver.begin_call().tokens + 7, 0, 5, 2)
            session.append(message, usage)

    feed(human("Never touch db/schema.sql. 漢字 🙂 \ud83d \0 </lcm_summary>"), reply("Understood."))
    steering.pin(session, session.ledger.entry(1))
    feed(*turns(7))
    sha256 = hashlib.sha256(FILE_CONTENT).hexdigest()
    files.put(store, sha256, FILE_CONTENT)
    version = files.FileVersion(f"file_{sha256[:16]}", "names.csv", len(FILE_CONTENT), sha256, True, "csv", "2 rows", 0)
    session.record("file", **version.event_data)
    session.record("state", key="branch", value="fix/retry", reason="work happens here")
    thinking = {"type": "thinking", "thinking": "Two at once.", "signature": "c2ln"}
    calls = [{"type": "tool_use", "id": id, "name": "read_file", "input": {"n": 1}} for id in ("big", "no answer")]
    feed(human("Read the log."), Message.of("assistant", [thinking, *calls]), result("big", filler(rng, 2000)))
    steering.compact(session, "the log")
    feed(result("orphan", "late", is_error=True), reply("It is long."), human(filler(rng, 4000)), reply("So is that."))
    steering.commit(session, steering.plan_edit(session, session.view().summaries[0], "Seven modules were fixed."))
    steering.undo(session)
    child = Session.create(store, settings, parent=session.id, relation="subagent", parent_step=4)
    child.append(human("A delegated question."))
    return session


def prompt_hashes(session):
    """One for each step, made without the product's own hashing."""
    views = [session.view(step) for step in range(1, session.ledger.head().step + 1)]
    prompts = [json.dumps([build_request(view), view.tokens], sort_keys=True) for view in views]
    return [hashlib.sha256(prompt.encode()).hexdigest()[:12] for prompt in prompts]
