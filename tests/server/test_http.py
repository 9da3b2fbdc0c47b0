import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from lcm_tui.engine.prompt.view import view_at
from lcm_tui.engine.verify import verify
from lcm_tui.server.web import MAX_BODY
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from tests.support.commands import DOCS, PROGRAM, Cli, driven_elsewhere, examples, serving, started
from tests.support.sessions import session_with, turns
from tests.support.validity import assert_valid

HELLO = {"role": "user", "content": "Hello"}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("served") / "lcm.db")
    with serving(store) as client:
        yield store, client


@pytest.fixture
def store(served):
    return served[0]


@pytest.fixture
def client(served):
    return served[1]


def create(client, **body):
    return client.post("/sessions", json=body).raise_for_status().json()["session"]


def post(client, session, message):
    body = {"role": message.role, "content": message.content}
    return client.post(f"/sessions/{session}/messages", json=body).raise_for_status().json()


def test_replies_have_the_shapes_of_the_commands(client, store):
    session, cli = create(client, title="Mine", window=4000, system="Be brief."), Cli(store)
    acknowledged = [post(client, session, message) for message in turns(10)]
    assert acknowledged == [{"id": row["id"], "step": row["step"]} for row in cli.json("messages", session)]

    def get(path, **query):
        return client.get(f"/sessions/{session[:8]}/{path}", params=query).raise_for_status().json()

    top = get("dag")["summaries"][0]["id"]
    assert client.get("/sessions").json() == cli.json("sessions")
    assert get("prompt") == cli.json("prompt", session)
    assert get("dag", at=9) == cli.json("dag", session, "--at", 9)
    assert get(f"expand/{top}") == cli.json("expand", session, top)
    assert client.get(f"/sessions/{session}/expand/{top}?at=2").status_code == 404
    found = get("search", q=r"module_\d", mode="regex", limit=3)
    assert found == cli.json("grep", session, r"module_\d", "--mode", "regex", "--limit", 3)
    assert client.post(f"/sessions/{session}/compact").json().keys() == {"changed", "reason", "before", "after"}


@pytest.mark.parametrize("body", [{}, {"words": False}])
def test_the_kept_words_can_be_turned_off(client, body):
    session = create(client, window=4000, **body)
    for message in turns(10):
        post(client, session, message)
    assert ("<lcm_words" in client.get(f"/sessions/{session}/prompt").text) == (not body)


@pytest.mark.parametrize("role", ["user", "assistant"])
def test_the_latest_prompt_always_fits(client, role):
    session = create(client, window=2000)
    for content in ("Hello", "many words " * 5000):
        client.post(f"/sessions/{session}/messages", json={"role": role, "content": content}).raise_for_status()
    prompt = client.get(f"/sessions/{session}/prompt").json()
    assert prompt["tokens"] <= prompt["limit"] == 1500
    assert_valid(prompt["request"])


def test_a_reported_usage_anchors_the_count(client):
    session = create(client)
    client.post(f"/sessions/{session}/messages", json=HELLO)
    reply = {"id": "msg_1", "role": "assistant", "content": "Hi", "usage": {"input_tokens": 30, "output_tokens": 20}}
    client.post(f"/sessions/{session}/messages", json=reply)
    assert client.get(f"/sessions/{session}/prompt").json()["tokens"] == 50


def test_a_lone_surrogate_survives(client):
    session = client.post("/sessions").json()["session"]
    id = client.post(f"/sessions/{session}/messages", content=rb'{"role":"user","content":"a\ud800\u0000"}').json()[
        "id"
    ]
    assert client.get(f"/sessions/{session}/expand/{id}").json()[0]["content"][0]["text"] == "a\ud800\0"
    assert client.get(f"/sessions/{session}/search?q=a").json()["hits"][0]["id"] == id


def test_every_route_is_described_documented_and_needs_the_token(client, store):
    session, manual = create(client), (DOCS / "api.md").read_text("utf-8")
    before = catalog.sessions(store)
    described = client.get("/openapi.json").json()["paths"]
    routes = [(method.upper(), path) for path, methods in described.items() for method in methods]
    assert len(routes) == 10
    for method, path in [*routes, ("GET", "/openapi.json")]:
        assert f"`{method} {path}`" in manual
        for token in (None, b"Bearer wrong", b"Bearer", b"Basic test-token", b"Bearer caf\xe9"):
            request = client.build_request(method, path.format(session=session, id="x"), json=HELLO)
            del request.headers["authorization"]
            request.headers.update({b"authorization": token} if token else {})
            reply = client.send(request)
            assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")
            assert "LCM_TOKEN" in reply.json()["error"]
    assert catalog.sessions(store) == before


def nested(depth):
    return b'{"role":"user","content":[{"type":"x","y":' + b"[" * depth + b"]" * depth + b"}]}"


@pytest.mark.parametrize(
    ("request_line", "body", "status"),
    [
        ("POST /sessions/S/messages", b"{not json", 400),
        ("POST /sessions/S/messages", b"", 400),
        ("POST /sessions/S/messages", b"\xff\xfe\xfd", 400),
        ("POST /sessions/S/messages", b"[]", 400),
        ("POST /sessions/S/messages", b'{"role":"user"}', 400),
        ("POST /sessions/S/messages", rb'{"role":"\ud800","content":"x"}', 400),
        ("POST /sessions/S/messages", b'{"role":"user","content":[{"type":"text"}]}', 400),
        ("POST /sessions/S/messages", b'{"role":"user","content":[{"type":"x","y":NaN}]}', 400),
        ("POST /sessions/S/messages", b'{"role":"assistant","content":"x","usage":{"input_tokens":-1}}', 400),
        pytest.param("POST /sessions/S/messages", nested(200), 400, id="deep"),
        pytest.param("POST /sessions/S/messages", nested(100_000), 400, id="deeper"),
        ("POST /sessions/nobody/messages", json.dumps(HELLO), 404),
        ("POST /sessions", b'{"window":0}', 400),
        ("POST /sessions", b'{"window":"big"}', 400),
        ("POST /sessions", b'{"window":1000000000000000000000000}', 400),
        ("POST /sessions", b'{"windw":4000}', 400),
        pytest.param("POST /sessions", json.dumps({"window": 2000, "system": "word " * 5000}), 422, id="system"),
        ("POST /sessions/nobody/compact", b"", 404),
        ("GET /sessions/S/prompt?at=99999999999999999999999", b"", 404),
        ("GET /sessions/S/dag?at=x", b"", 400),
        ("GET /sessions/S/expand/sum_0", b"", 404),
        ("GET /sessions/S/search", b"", 400),
        ("GET /sessions/S/search?q=(&mode=regex", b"", 400),
        ("GET /sessions/S/search?q=x&limit=0", b"", 400),
        ("GET /docs", b"", 404),
        ("DELETE /sessions", b"", 405),
    ],
)
def test_a_refusal_is_json_and_changes_nothing(client, store, request_line, body, status):
    method, path = request_line.replace("/S/", f"/{create(client)}/").split()
    before = catalog.sessions(store)
    reply = client.request(method, path, content=body)
    assert (reply.status_code, list(reply.json())) == (status, ["error"])
    assert catalog.sessions(store) == before


@pytest.mark.parametrize("chunked", [False, True])
def test_an_oversized_body_is_refused(client, store, chunked):
    session = create(client)
    pieces = [json.dumps(HELLO).encode(), *[b" " * 2**20] * (MAX_BODY // 2**20)]
    reply = client.post(f"/sessions/{session}/messages", content=iter(pieces) if chunked else b"".join(pieces))
    assert (reply.status_code, "16 MiB" in reply.json()["error"]) == (413, True)
    assert catalog.find(store, session).head().step == 1
    assert client.post(f"/sessions/{session}/messages", content=iter(pieces[:2])).status_code == 200


def test_a_transcript_is_read_as_recorded_and_never_changed(client, store):
    session = session_with(store, turns(10), "recorded", window=2000)
    assert client.post(f"/sessions/{session.id}/messages", json=HELLO).status_code == 409
    assert len(client.get(f"/sessions/{session.id}/prompt").json()["parts"]) == 40
    assert session.view().step == 41


def test_a_session_that_another_process_drives_is_read_only(client, store):
    session = create(client)
    with driven_elsewhere(store, session):
        for reply in (client.post(f"/sessions/{session}/{route}", json=HELLO) for route in ("messages", "compact")):
            assert (reply.status_code, "Another process" in reply.json()["error"]) == (409, True)
        assert client.get(f"/sessions/{session}/prompt").status_code == 200
    assert client.post(f"/sessions/{session}/messages", json=HELLO).status_code == 200


def test_eight_clients_write_while_another_process_writes_and_a_reader_watches(client, store):
    def write(seed):
        session = create(client, window=4000)
        return session, [post(client, session, message)["id"] for message in turns(8, seed)]

    script = "import sys, lcm_tui; s = lcm_tui.Store(sys.argv[1]).create(); print(s.id); input()\n"
    script += "for n in range(200): s.append('user', str(n))"
    with started(sys.executable, "-u", "-c", script, str(store.path)) as other, ThreadPoolExecutor(8) as pool:
        own = other.stdout.readline().strip()
        writers = [pool.submit(write, seed) for seed in range(8)]
        print(file=other.stdin, flush=True)
        while not all(writer.done() for writer in writers):
            for info in catalog.sessions(store)[:2]:
                view = view_at(catalog.find(store, info.id))
                assert sum(item.last - item.first + 1 for item in view.context) == view.position
        assert other.wait() == 0
    assert catalog.find(store, own).head().position == 200
    for seed, (session, acknowledged) in enumerate(writer.result() for writer in writers):
        stored = list(catalog.find(store, session).originals())
        assert [original.entry.id for original in stored] == acknowledged
        assert [original.message for original in stored] == list(turns(8, seed))
    assert verify(store) == []


@pytest.mark.skipif(not shutil.which("curl"), reason="the example needs curl")
def test_the_manuals_example_runs_against_the_command_and_outlives_a_kill(tmp_path):
    with started(*PROGRAM, "serve", "--port", "0", "--json", "--db", tmp_path / "own.db") as server:
        address = json.loads(server.stdout.readline())
        assert address["url"].startswith("http://127.0.0.1:")
        script = examples("api.md", "sh")[0].replace("http://127.0.0.1:8765", address["url"])
        environment = {**os.environ, "LCM_TOKEN": address["token"], "no_proxy": "127.0.0.1"}
        done = subprocess.run(["bash", "-ec", script], env=environment, capture_output=True, text=True, check=True)
    assert '"snippet":"My name is Ada."' in done.stdout
    assert [(info.title, info.messages) for info in catalog.sessions(Store(tmp_path / "own.db"))] == [("My agent", 1)]


def test_a_port_in_use_is_named(client, store):
    assert "choose another --port" in Cli(store).failure("serve", "--port", client.base_url.port)


@pytest.mark.parametrize("steered", [False, True])
def test_thinking_is_sent_back_unless_the_prompt_changed_while_the_model_answered(client, steered):
    session = create(client)
    for message in list(turns(6))[:-1]:
        post(client, session, message)
    client.post(f"/sessions/{session}/calls").raise_for_status()
    if steered:
        assert client.post(f"/sessions/{session}/compact").json()["changed"]
    content = [{"type": "thinking", "thinking": "Pondering.", "signature": "s"}, {"type": "text", "text": "Done."}]
    body = {"role": "assistant", "content": content, "usage": {"input_tokens": 9000}}
    client.post(f"/sessions/{session}/messages", json=body).raise_for_status()
    prompt = client.get(f"/sessions/{session}/prompt")
    assert ("Pondering." in prompt.text) == (prompt.json()["tokens"] > 9000) == (not steered)
