"""The delay that the proxy adds to a call, beside cliffcompaction 0.1.0's.

One client sends a conversation that grows to 700 kB over 400 streamed Anthropic calls, with a system prompt and tools
of 45 kB and a cache mark that moves. The upstream answers at once and parses nothing. Each call goes straight to it and
through each proxy, in an order that rotates, and a proxy's delay is its time to the reply's end less the direct one's.
Calls are 20 ms apart, so that what a proxy does after its reply does not slow the next; CPU time counts that too.
Every proxy is a process of its own with its default settings. The rival is installed from PyPI into the benchmarks'
cache. A second conversation starts at 5 MB.
"""

import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from lcm_tui.core.messages import content_text
from lcm_tui.engine.verify import verify
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from tests.bench import workload
from tests.support.proxied import proxy_process, until
from tests.support.server import Answer, _events

RIVAL = "cliffcompaction"
_PAUSE = 0.02


class _Upstream(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        size = len(self.rfile.read(int(self.headers["content-length"])))
        usage = {"input_tokens": size // 4, "output_tokens": 100}
        message = {"role": "assistant", "content": self.server.reply, "stop_reason": "end_turn", "usage": usage}
        message["stop_details"] = None
        data = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in _events(message, Answer(""))).encode()
        head = f"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {len(data)}\r\n\r\n"
        self.wfile.write(head.encode() + data)


@contextmanager
def _rival(upstream):
    folder = workload.scratch() / RIVAL
    if not (folder / "bin/cliff").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "-q", f"{RIVAL}==0.1.0"], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = [
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--anthropic-upstream",
        upstream,
        "--openai-upstream",
        upstream,
    ]

    def is_up():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(
        [folder / "bin/cliff", "serve", *flags], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            until(is_up)
            yield process, f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def _calls(count, first_size, last_size):
    """Each request's body, with the reply to it. Results are cut so that the history grows evenly."""
    source = workload.messages(10**6)
    prose = " ".join(message.text for message in workload.messages(200, seed=1))
    tools = [{"name": f"t{n}", "description": prose[n * 3000 :][:3000], "input_schema": {}} for n in range(12)]
    body = {"model": "claude-test", "max_tokens": 8000, "stream": True, "system": prose[-8000:], "tools": tools}
    history, size, made = [], len(json.dumps(body)), 0
    while made < count:
        asked, reply = next(source), next(source)
        if asked.origin == "tool" and size >= first_size:
            room = first_size + (last_size - first_size) * (made + 1) // count - size
            asked.content[0]["content"] = content_text(asked.content)[: max(50, room)]
        turns = [{"role": each.role, "content": each.content} for each in (asked, reply)]
        if (size := size + len(json.dumps(turns))) >= first_size:
            marked = {"role": "user", "content": [asked.content[0] | {"cache_control": {"type": "ephemeral"}}]}
            yield json.dumps(body | {"messages": [*history, marked]}).encode(), reply.content
            made += 1
        history += turns


def _cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _measure(server, count, first_size, last_size):
    """Each proxy's delays and CPU time per call, in milliseconds."""
    upstream = f"http://127.0.0.1:{server.server_port}"
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        proxies = {
            "recording": stack.enter_context(proxy_process(Path(folder, "r.db"), upstream)),
            "managing": stack.enter_context(proxy_process(Path(folder, "m.db"), upstream, "--manage")),
            RIVAL: stack.enter_context(_rival(upstream)),
        }
        urls = {name: urlsplit(url) for name, (_, url) in [("direct", (None, upstream)), *proxies.items()]}
        connections = {name: HTTPConnection(url.netloc) for name, url in urls.items()}
        times, names, cpu = {name: [] for name in urls}, list(urls), {}
        for number, (body, server.reply) in enumerate(_calls(count, first_size, last_size)):
            for name in names[number % 4 :] + names[: number % 4]:
                if number == 0 or first_size:  # A long wait may have closed the connection.
                    connections[name].close()
                time.sleep(_PAUSE * (10 if first_size else 1))
                began = time.perf_counter()
                connections[name].request(
                    "POST", f"{urls[name].path}/v1/messages", body, {"content-type": "application/json"}
                )
                assert b"message_stop" in connections[name].getresponse().read()
                times[name].append((time.perf_counter() - began) * 1000)
            cpu = cpu or {name: _cpu_seconds(process) for name, (process, _) in proxies.items()}
        cpu = {name: (_cpu_seconds(process) - cpu[name]) * 1000 / (count - 1) for name, (process, _) in proxies.items()}
        stack.close()
        print(f"{count} calls, the last of {len(body) / 1000:,.0f} kB:")
        for name in ("r.db", "m.db"):
            [info] = catalog.sessions(store := Store(Path(folder, name)))
            ledger = catalog.find(store, info.id)
            assert len(ledger.calls()) == count and not ledger.find_events("error") and not verify(store)
            compactions = len(ledger.find_events("compaction"))
            store.close()
            size = store.path.stat().st_size // 1000
            print(f"  the {info.session_kind} session: {compactions} compactions, a store of {size:,} kB")
    return {name: [a - b for a, b in zip(times[name], times["direct"], strict=True)] for name in proxies}, cpu


def _with_notes(server, count):
    """A client that ends each request with a note that it does not keep. Prints what its calls leave in the store."""
    with tempfile.TemporaryDirectory() as folder:
        with proxy_process(Path(folder, "s.db"), f"http://127.0.0.1:{server.server_port}") as (_, url):
            connection, history = HTTPConnection(urlsplit(url).netloc), []
            for number in range(count):
                history.append({"role": "user", "content": f"Do step {number}."})
                server.reply, note = [{"type": "text", "text": f"Did {number}."}], f"It is minute {number}."
                body = {"model": "m", "stream": True, "messages": [*history, {"role": "user", "content": note}]}
                connection.request("POST", f"{urlsplit(url).path}/v1/messages", json.dumps(body))
                connection.getresponse().read()
                history.append({"role": "assistant", "content": server.reply})
        [info] = catalog.sessions(store := Store(Path(folder, "s.db")))
        store.close()
        print(f"{count} calls with a passing note: {info.messages} messages, {store.path.stat().st_size // 1000:,} kB")


def run(quick: bool) -> None:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Upstream) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for sizes in [(100 if quick else 400, 0, 700_000), (10 if quick else 40, 5_000_000, 5_050_000)]:
            delays, cpu = _measure(server, *sizes)
            for name, each in delays.items():
                median, mean, worst = (
                    statistics.median(each),
                    statistics.mean(each[1:]),
                    statistics.quantiles(each[1:], n=20)[-1],
                )
                target = {"recording": " (target: 0.5)", "managing": " (target: 1)"}.get(name, "") * (not sizes[1])
                ratios = median / statistics.median(delays[RIVAL]), mean / statistics.mean(delays[RIVAL][1:])
                print(
                    f"  {name}: median {median:.1f} ms, mean {mean:.1f}, 95th percentile {worst:.1f}, first call "
                    f"{each[0]:.0f}, CPU {cpu[name]:.1f}; "
                    f"median and mean ÷ the rival's {ratios[0]:.2f}, {ratios[1]:.2f}{target}"
                )
        for count in (300, 600):
            _with_notes(server, count)
        server.shutdown()
