import copy
import json
import zlib

import pytest

from lcm_tui.core import requests as core
from lcm_tui.core.errors import StoreError
from lcm_tui.core.requests import Splitter
from lcm_tui.core.session_kind import SessionKind
from lcm_tui.core.settings import Settings
from lcm_tui.engine import steering
from lcm_tui.engine.prompt.assembly import fidelity
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.engine.session import Session
from lcm_tui.engine.verify import verify
from lcm_tui.present import shapes
from lcm_tui.store import requests
from lcm_tui.store.database import Store
from lcm_tui.store.forget import forget
from lcm_tui.transcripts import native

MARK = {"cache_control": {"type": "ephemeral"}}
TABLES = ("requests", "request_links", "request_parts")


def anthropic(turns):
    """The mark moves, and the message that loses it goes back to being a string."""
    messages = [{"role": "user", "content": f"Turn {number} \ud83d 漢"} for number in range(turns)]
    messages[-1]["content"] = [{"type": "text", "text": messages[-1]["content"], **MARK}]
    tools = [{"name": "read", "input_schema": {"properties": MARK}, **MARK}]
    return {
        "model": "m",
        "system": [{"type": "text", "text": "Be brief.", **MARK}],
        "tools": tools,
        "messages": messages,
    }


def chat(turns):
    messages = [{"role": "assistant", "content": None, "tool_calls": [{"id": str(n)}]} for n in range(turns)]
    return {"messages": [{"role": "system", "content": ""}, *messages], "tools": [], "stream": True}


def responses(turns):
    items = [{"type": "reasoning", "encrypted_content": str(number)} for number in range(turns)]
    return {"instructions": "Be brief.", "input": items if turns > 1 else "A bare string."}


BODIES = {"anthropic-messages": anthropic, "openai-chat": chat, "openai-responses": responses}


def recorded(store, bodies, dialect="anthropic-messages"):
    session, splitter = Session.create(store, Settings(), session_kind=SessionKind.RECORDED), Splitter()
    for body in bodies:
        with store.transaction():
            session.record("call", request=requests.put(store, splitter.split(dialect, body)))
    return session


def sent(ledger):
    return [shapes.prompt(view_at(ledger, call.step))["request"] for call in ledger.calls()]


def counts(store):
    return [store.value(f"SELECT count(*) FROM {table}") for table in TABLES]


@pytest.mark.parametrize("dialect", BODIES)
def test_requests_come_back_as_sent_also_from_a_fork_and_an_export(store, tmp_path, dialect):
    bodies = [BODIES[dialect](turns) for turns in (1, 2, 5, 5, 3, 6)]
    expected = copy.deepcopy(bodies)
    session = recorded(store, bodies, dialect)
    export = [json.loads(line) for line in native.export_lines(session.ledger)]
    other = Store(tmp_path / "other.db")
    restored = [native.restore(other, export) for _ in range(2)]
    assert bodies == sent(session.ledger) == sent(steering.fork(session.ledger).ledger) == sent(restored[1]) == expected
    assert restored[0].id == restored[1].id and counts(other) == counts(store)
    shown = shapes.prompt(session.view())
    assert (shown["exact"], shown["dialect"], fidelity(session.view())) == (True, dialect, "exact prompt")
    assert verify(store) == verify(other) == []


def test_a_call_stores_and_hashes_only_what_is_new(store, monkeypatch):
    hashed, digest = [], core.digest
    monkeypatch.setattr(core, "digest", lambda value: hashed.append(value) or digest(value))
    recorded(store, map(anthropic, range(1, 101)))
    assert counts(store) == [100, 199, 103]
    assert len(hashed) < 100 * 7
    recorded(store, [anthropic(100)])
    assert counts(store) == [100, 199, 103]


def test_a_splitter_outlives_a_failed_transaction(store):
    splitter = Splitter()
    with pytest.raises(ZeroDivisionError), store.transaction():
        requests.put(store, splitter.split("openai-chat", chat(3)))
        raise ZeroDivisionError
    assert requests.get(store, requests.put(store, splitter.split("openai-chat", chat(4)))).body == chat(4)


def test_forget_takes_what_no_other_session_sent(store):
    short, long = recorded(store, [anthropic(2)]), recorded(store, [anthropic(2), anthropic(9)])
    forget(store, [long.ledger])
    assert counts(store) == [1, 2, 5] and sent(short.ledger) == [anthropic(2)] and verify(store) == []
    forget(store, [short.ledger])
    assert counts(store) == [0, 0, 0]


def test_the_login_of_a_remote_tool_server_is_not_stored(store):
    body = chat(1) | {"mcp_servers": [{"authorization_token": "secret"}], "tools": [{"headers": {"a": "secret"}}]}
    assert "secret" not in json.dumps(sent(recorded(store, [body]).ledger))


@pytest.mark.parametrize("table", TABLES)
def test_a_missing_row_is_found(store, table):
    session = recorded(store, [anthropic(3)])
    store.execute(f"DELETE FROM {table} WHERE id = (SELECT min(id) FROM {table})")
    assert "request" in verify(store)[0]
    with pytest.raises(StoreError, match="damaged"):
        sent(session.ledger)


def test_a_changed_part_is_found(store):
    recorded(store, [anthropic(3)])
    store.execute("UPDATE request_parts SET data = ? WHERE rowid = 1", [zlib.compress(b"{}")])
    assert "not those that were sent" in verify(store)[0]
