"""What goes through the proxy unchanged, whatever happens to us."""

import gzip
import json
import queue
import random
import shutil
import socket
import sqlite3
import ssl
import subprocess
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest
import zstandard

from lcm_tui.core.errors import BadInput
from lcm_tui.engine.verify import verify
from lcm_tui.proxy import calls, recorder, relay
from lcm_tui.proxy.upstream import Upstream
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from lcm_tui.store.processes import running
from tests.support.proxied import AGENTS, HTTP, KEY, AnthropicAgent, Running, proxy_process, reader, texts, until
from tests.support.server import Answer, Failure, Server, in_order

BODY = '{ "messages":[{"content":"caf\\u00e9 é \\ud83d","role":"user"}] ,\n"model":"m","x":1.50e0}'.encode()
REPLY = b'{"content": [{"type": "text", "text": "Hi."}],  "usage": {"input_tokens": 9}}'


@contextmanager
def raw_server(respond=None, tls=None):
    """Keeps each request as it came. `respond` gets the handler."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def serve(self):
            self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
            seen.append(self)
            self.close_connection = True
            respond(self) if respond else self.answer(200, REPLY)

        def answer(self, status, body=None, **headers):
            self.send_response(status)
            for name, value in ({"content_length": len(body)} if body else {}).items() | headers.items():
                self.send_header(name.replace("_", "-"), str(value))
            self.send_header("connection", "close")
            self.end_headers()
            self.wfile.write(body or b"")

        do_GET = do_POST = do_DELETE = do_CONNECT = serve

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}", seen
        server.shutdown()


@pytest.mark.parametrize("manage", [False, True])
@pytest.mark.parametrize(
    ("encoding", "pack"), [("identity", bytes), ("gzip", gzip.compress), ("zstd", zstandard.compress)]
)
def test_a_body_goes_on_byte_for_byte(tmp_path, manage, encoding, pack):
    headers = {"x-api-key": KEY, "anthropic-beta": "a,b", "content-encoding": encoding}
    with raw_server() as (url, seen), Running(tmp_path / "s.db", f"{url}/base/?v=1", manage=manage) as proxy:
        assert proxy.post(body := pack(BODY), "/v1/messages?beta=true", headers).content == REPLY
        [ledger] = proxy.sessions()
    assert (seen[0].body, seen[0].path) == (body, "/base/v1/messages?v=1&beta=true")
    assert {name: seen[0].headers[name] for name in headers} == headers and seen[0].headers["host"] in url
    assert texts(ledger) == ["café é \ud83d", "Hi."]


@pytest.mark.parametrize(
    ("method", "path"),
    [("GET", "/v1/models?a=%2F"), ("POST", "/v1/messages/count_tokens"), ("DELETE", "/v1/files/a%20b")],
)
def test_other_routes_pass_through_with_their_status_and_encoding(tmp_path, method, path):
    def respond(handler):
        handler.answer(307, gzip.compress(b"moved"), content_encoding="gzip", location=f"{url}/elsewhere")

    with raw_server(respond) as (url, seen), Running(tmp_path / "s.db", url) as proxy:
        response = HTTP.request(method, proxy.url + path, content=BODY)
        assert proxy.sessions() == []
    assert (response.status_code, response.content, response.headers["content-encoding"]) == (307, b"moved", "gzip")
    assert [(each.command, each.path, each.body) for each in seen] == [(method, path, BODY)]


@pytest.mark.parametrize("manage", [False, True])
def test_a_stream_is_not_held_back_and_a_hang_up_reaches_the_upstream(tmp_path, manage):
    first, ended = b'event: message_start\ndata: {"type": "message_start"}\n\n', queue.Queue()

    def respond(handler):
        handler.answer(200, content_type="text/event-stream")
        handler.wfile.write(first)
        ended.put(handler.rfile.read())

    with raw_server(respond) as (url, _), Running(tmp_path / "s.db", url, manage=manage) as proxy:
        with HTTP.stream("POST", f"{proxy.url}/v1/messages", content=BODY) as response:
            assert next(response.iter_raw()) == first
        assert ended.get(timeout=60) == b""
        until(lambda: proxy.sessions()[0].find_events("cancelled"))


@pytest.mark.parametrize("kind", AGENTS)
def test_an_error_keeps_its_status_and_headers_and_a_broken_stream_stays_broken(tmp_path, kind):
    script = in_order(Failure(429, "Slow down", headers={"retry-after": "7"}), Answer("Half", breaks="drop"), "Whole.")
    with kind.serves(script) as server, Running(tmp_path / "s.db", server.url, manage=True) as proxy:
        agent = kind(proxy.url)
        with pytest.raises(agent.sdk.RateLimitError, match="Slow down") as caught:
            agent.say("Hello.")
        assert caught.value.response.headers["retry-after"] == "7"
        with pytest.raises((agent.sdk.APIConnectionError, httpx2.TransportError)):
            agent.step()
        agent.step()
        [ledger] = proxy.sessions()
    assert texts(ledger) == ["Hello.", "Whole."] and len(ledger.find_events("error")) == 2


def test_an_upstream_that_is_down_is_a_502_that_names_it(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with Running(tmp_path / "s.db", url := f"http://127.0.0.1:{closed.getsockname()[1]}") as proxy:
            responses = [proxy.post(BODY, f"/v1/messages?key={KEY}"), HTTP.get(f"{proxy.url}/v1/models?key={KEY}")]
    assert all(each.status_code == 502 and url in each.text and KEY not in each.text for each in responses)


@pytest.mark.skipif(not shutil.which("openssl"), reason="It makes the certificate.")
def test_an_https_upstream_needs_a_certificate_that_the_client_would_trust(tmp_path, monkeypatch):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=mock"
    subprocess.run([*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with raw_server(tls=tls) as (url, seen):
        with Running(tmp_path / "s.db", url) as proxy:
            assert "certificate of https://127.0.0.1" in proxy.post(BODY).text and not seen
        monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(tmp_path / "cert"))
        with Running(tmp_path / "s.db", url) as proxy:
            assert proxy.post(BODY).content == REPLY and seen[0].body == BODY


@pytest.mark.parametrize(("exempt", "is_used"), [("a.test", True), ("127.0.0.1", False)])
def test_a_companys_proxy_is_used_and_netrc_is_not(tmp_path, monkeypatch, exempt, is_used):
    (tmp_path / "netrc").write_text("default login me password mine")
    with raw_server() as (url, seen), raw_server() as (office, seen_by_office):
        for name, value in {"http_proxy": office, "no_proxy": exempt, "NETRC": str(tmp_path / "netrc")}.items():
            monkeypatch.setenv(name, value)
        with Running(tmp_path / "s.db", url) as proxy:
            assert proxy.post(BODY).content == REPLY and ("through" in proxy.proxy.routes) == is_used
    [request] = seen + seen_by_office
    assert (request.path == f"{url}/v1/messages") == bool(seen_by_office) == is_used
    assert "authorization" not in request.headers


def test_a_secure_upstream_is_asked_for_by_a_tunnel_that_shows_no_key(tmp_path, monkeypatch):
    with raw_server() as (url, direct), raw_server(lambda handler: handler.answer(403)) as (office, seen):
        monkeypatch.setenv("https_proxy", office.replace("//", "//me:mine@"))
        monkeypatch.setenv("no_proxy", "")
        with Running(tmp_path / "s.db", url.replace("http:", "https:")) as proxy:
            response = proxy.post(BODY, headers={"x-api-key": KEY})
    assert (seen[0].command, direct) == ("CONNECT", []) and KEY not in str(seen[0].headers)
    assert "proxy-authorization" in seen[0].headers and "answered 403" in response.text and "mine" not in response.text


def test_a_proxy_that_we_cannot_use_is_not_gone_round(monkeypatch):
    monkeypatch.setenv("https_proxy", "socks5://office.test")
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(BadInput, match="no HTTP proxy"):
        _ = Upstream("https://a.test").route


@pytest.mark.parametrize("status", [400, 401])
def test_credentials_are_not_stored_even_if_the_upstream_repeats_them(tmp_path, status):
    with (
        Server(in_order("Hi.", Failure(status, f"bad key {KEY}"))) as server,
        Running(tmp_path / "s.db", server.url) as proxy,
    ):
        agent = AnthropicAgent(proxy.url)
        agent.say("Hello.")
        with pytest.raises(agent.sdk.APIStatusError, match=KEY):
            agent.say("Again.")
        assert len(proxy.sessions()[0].find_events("error")) == 1
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_only_its_own_url_is_served_and_never_to_a_web_page(tmp_path):
    with raw_server() as (url, seen), Running(tmp_path / "s.db", url) as proxy:
        root, _, secret = proxy.url.rpartition("/")
        assert root.startswith("http://127.0.0.1:") and len(secret) == 32
        for wrong in ("", f"/{secret[:-1]}", f"/{secret}0", "/é"):
            assert HTTP.post(f"{root}{wrong}/v1/messages", content=BODY).status_code == 404
        for headers in ({"origin": "null"}, {"sec-fetch-site": "cross-site"}, {"host": "page.test"}):
            assert proxy.post(BODY, headers=headers).status_code == 403
        assert HTTP.get(f"{proxy.url}/v1/responses", headers={"upgrade": "websocket"}).status_code == 426
    assert seen == []


@pytest.mark.parametrize(
    "url", ["", "localhost:80", "ftp://a.test", "http://", "http://a.test:x", "http://me:pw@a.test"]
)
def test_an_upstream_must_be_a_plain_web_address(url):
    with pytest.raises(BadInput, match="upstream"):
        Upstream(url)


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[1]", b"\xff", b'{"messages": 3}', b'{"messages": [{"role": "x"}]}', b"[" * 5000]
)
def test_a_body_that_we_cannot_read_goes_on_and_is_told_of_once(tmp_path, body):
    with raw_server() as (url, seen), Running(tmp_path / "s.db", url, manage=True) as proxy:
        assert [proxy.post(each).content for each in (body, body, BODY)] == [REPLY] * 3
        [ledger] = proxy.sessions()
    assert [each.body for each in seen] == [body, body, BODY]
    assert [event.data["message"] for event in ledger.find_events("error")] == proxy.warnings and len(
        proxy.warnings
    ) == 1


def test_a_body_past_the_limit_goes_on_unrecorded(tmp_path, monkeypatch):
    monkeypatch.setattr(relay, "MAX_BODY", len(BODY) - 1)
    with raw_server() as (url, seen), Running(tmp_path / "s.db", url) as proxy:
        assert proxy.post(BODY).content == REPLY and proxy.sessions() == []
    assert seen[0].body == BODY and "over the limit" in proxy.warnings[0]


def test_the_login_of_a_remote_tool_is_sent_and_not_stored(tmp_path):
    tool = {"type": "mcp", "server_label": "docs", "authorization": KEY, "headers": {"x-key": KEY}}
    with raw_server() as (url, seen), Running(tmp_path / "s.db", url) as proxy:
        proxy.post({"input": "Hello.", "tools": [tool]}, "/v1/responses")
        [ledger] = proxy.sessions()
    [stored] = ledger.layout(ledger.head()).settings.tools
    assert json.loads(seen[0].body)["tools"] == [tool] and stored["server_label"] == "docs" and KEY not in str(stored)


@contextmanager
def locked(proxy, monkeypatch):
    with closing(sqlite3.connect(proxy.path)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield "long write"


@contextmanager
def full(proxy, monkeypatch):
    def allow(pages):
        proxy.proxy.recorder._thread.submit(
            lambda: proxy.proxy.recorder._opened().store.execute(f"PRAGMA max_page_count = {pages}")
        ).result()

    allow(1)
    yield "disk is full"
    allow(10**6)


@contextmanager
def read_only(proxy, monkeypatch):
    proxy.proxy.recorder._thread.submit(
        lambda: proxy.proxy.recorder._opened().store.execute("PRAGMA query_only = 1")
    ).result()
    yield "read-only"


@contextmanager
def mistaken(proxy, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(calls, "rewritten", lambda *arguments: 1 / 0)
        yield "ZeroDivisionError"


@contextmanager
def deleted(proxy, monkeypatch):
    proxy.path.unlink()
    yield "deleted"


@pytest.mark.parametrize("fault", [locked, full, read_only, mistaken, deleted])
def test_a_fault_of_ours_never_fails_the_agent_and_managing_resumes(tmp_path, monkeypatch, fault):
    monkeypatch.setattr(recorder, "_PATIENCE", 0.05)
    with Server(reader(8)) as server, Running(tmp_path / "s.db", server.url, manage=True, window=8000) as proxy:
        agent = AnthropicAgent(proxy.url)
        agent.say("Read it all.")
        proxy.settled().close()
        with fault(proxy, monkeypatch) as words:
            agent.history.append({"role": "user", "content": random.Random(1).randbytes(6000).hex()})
            sent, before = json.loads(json.dumps(agent.history)), len(server.requests)
            agent.step()
        request = server.requests[before]
        assert request["messages"] == sent if fault in (mistaken, deleted) else "<lcm_summary" in request.text
        assert request["messages"][-1] == sent[-1] and words in proxy.warnings[0]
        refused = len(server.refusals)
        while agent.step():
            pass
        [ledger] = proxy.sessions()
    assert len(server.refusals) == refused and "<lcm_summary" in server.requests[-1].text
    assert len(texts(ledger)) == len(agent.history) and words in ledger.find_events("error")[0].data["message"]


def test_it_starts_and_serves_without_a_store(tmp_path):
    (path := tmp_path / "s.db").write_text("This is no database, and it must stay as it is.")
    with raw_server() as (url, _), Running(path, url, manage=True) as proxy:
        assert proxy.post(BODY).content == REPLY
    assert "not an lcm-tui store" in proxy.warnings[0] and path.read_text().startswith("This is no")


@pytest.mark.parametrize("kind", AGENTS)
def test_killed_in_mid_stream_it_carries_on_under_the_same_url(tmp_path, kind):
    working, streaming = reader(9), threading.Event()

    def script(request):
        if "<lcm_summary" in request.text and not streaming.is_set():
            streaming.set()
            return Answer("Half a rep", breaks="hang")
        return working(request)

    def kill():
        streaming.wait(60)
        process.kill()

    with socket.create_server(("127.0.0.1", 0)) as free:
        flags = ["--port", str(free.getsockname()[1]), "--manage", "--window", "8000", "--summarizer", "offline"]
    with kind.serves(script, 8000) as server:
        with proxy_process(tmp_path / "s.db", server.url, *flags) as (process, url):
            threading.Thread(target=kill, daemon=True).start()
            agent = kind(url)
            with pytest.raises((agent.sdk.APIConnectionError, httpx2.TransportError)):
                agent.say("Read it all.")
        store, cut_off = Store(tmp_path / "s.db"), len(server.requests)
        assert verify(store) == [] and running(store) == set()
        with proxy_process(tmp_path / "s.db", server.url, *flags) as (process, again):
            while agent.step():
                pass
    [info] = catalog.sessions(store)
    assert (again, process.returncode, info.messages, verify(store), server.refusals) == (url, 0, 20, [], [])
    assert server.requests[cut_off] == server.requests[cut_off - 1]
