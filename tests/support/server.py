"""A loopback Messages server that refuses what Claude's API refuses, and answers from a script.

    with Server(lambda request: "Hello", window=16_000) as server:   # sets ANTHROPIC_BASE_URL while it is open
        ...
    server.requests, server.refusals

A script gets a Request and returns a string, a block, a list of either, an Answer or a Failure. It runs on the
connection's own thread, so it may sleep or wait. `python -m tests.support.server PORT [WINDOW]` serves a small script.
"""

import hashlib
import itertools
import json
import os
import re
import socket
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from lcm_tui.core.messages import THINKING, content_text
from lcm_tui.core.tokens import text_tokens

STRICTNESS = 1.2
_call_ids = itertools.count(1)


def tool(tool_name, /, **arguments):
    return {"type": "tool_use", "id": f"toolu_{next(_call_ids):06}", "name": tool_name, "input": arguments}


def thinking(text=""):
    """The server signs it."""
    return {"type": "thinking", "thinking": text}


@dataclass
class Answer:
    content: object
    stop_reason: str | None = None
    breaks: str | None = None
    """After the first block: `drop`, `end`, `overloaded`, `garbled` or `hang`. `empty` sends no events at all."""
    delay: float = 0
    """Seconds between pieces."""
    stop_details: dict | None = None


@dataclass
class Failure:
    status: int
    message: str = "scripted failure"
    type: str = "api_error"
    headers: dict = field(default_factory=lambda: {"retry-after-ms": "1"})


class Request(dict):
    """The JSON body."""

    @property
    def is_summary(self):
        return not self.get("tools") and "<lcm_history>" in self.last_text

    @property
    def tool_names(self):
        return [item["name"] for item in self.get("tools", [])]

    @property
    def system_text(self):
        return content_text(blocks(self.get("system", [])))

    @property
    def text(self):
        """Of all messages."""
        return "\n".join(content_text(blocks(message["content"])) for message in self["messages"])

    @property
    def last_text(self):
        return content_text(blocks(self["messages"][-1]["content"]))

    @property
    def results(self):
        """The texts of the last message's tool results."""
        return [content_text([b]) for b in blocks(self["messages"][-1]["content"]) if b["type"] == "tool_result"]

    @property
    def prompt(self):
        """In the shape that `build_request` gives."""
        return {name: self.get(name, []) for name in ("system", "tools", "messages")}

    @cached_property
    def tokens(self):
        tools = json.dumps(self["tools"]) if self.get("tools") else ""
        return count(blocks(self.get("system", [])) + blocks(tools)) + sum(
            8 + count(blocks(message["content"])) for message in self["messages"]
        )


def blocks(content):
    items = content if isinstance(content, list) else [content]
    return [{"type": "text", "text": item} if isinstance(item, str) else item for item in items]


def count(content):
    """Stricter than the product's estimate on all text, and more so outside ASCII."""
    text = content_text(content)
    frames = sum({"tool_use": 48, "tool_result": 24, "image": 1800}.get(block["type"], 0) for block in content)
    return frames + _text_count(text)


@lru_cache(maxsize=512)
def _text_count(text):
    return round(text_tokens(text) * STRICTNESS + (len(text.encode()) - len(text)) * 0.1)


def in_order(*answers):
    """A script that gives the answers one after another, calling those that are functions. It also summarizes."""
    remaining = iter(answers)

    def script(request):
        if request.is_summary:
            return "Goal and constraints: as the user asked. Work done: some."
        answer = next(remaining, "Done.")
        return answer(request) if callable(answer) else answer

    return script


def _signatures(request):
    """For each message, and one more, the hash of all that comes before it. Thinking and cache markers do not count."""

    def plain(content):
        kept = [block for block in blocks(content) if block["type"] not in THINKING]
        return [{key: value for key, value in block.items() if key != "cache_control"} for block in kept]

    tools = sorted(request.get("tools", []), key=lambda item: item["name"])
    running = hashlib.sha256(json.dumps([plain(request.get("system", [])), tools], sort_keys=True).encode())
    found = [running.hexdigest()]
    for message in request["messages"]:
        running.update(json.dumps([message["role"], plain(message["content"])], sort_keys=True).encode())
        found.append(running.hexdigest())
    return found


def fault_in(request, window):
    """Why the API would refuse the request, if it would."""
    messages = request.get("messages")
    if not messages or not request.get("model") or request.get("max_tokens", 0) < 1:
        return "model, max_tokens and at least one message are required"
    if messages[0]["role"] != "user" or messages[-1]["role"] not in ("user", "system"):
        return "messages must begin and end with a user message; this model does not support prefill"
    try:
        json.dumps(request, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        return "the request body is not valid JSON: lone surrogate"
    parts = [blocks(request.get("system", [])), *(blocks(message["content"]) for message in messages)]
    every = [block for part in parts for block in part]
    if sum("cache_control" in item for item in [request, *request.get("tools", []), *every]) > 4:
        return "a maximum of 4 blocks with cache_control may be provided"
    nested = [inner for b in every if isinstance(b.get("content"), list) for inner in b["content"]]
    if not all(parts[1:]) or any(b["type"] == "text" and not b["text"].strip() for b in every + nested):
        return "messages and text content blocks must be non-empty"
    ids = [block["id"] for block in every if block["type"] == "tool_use"]
    if len(ids) != len(set(ids)) or not all(re.fullmatch(r"[\w-]+", id, re.ASCII) for id in ids):
        return "tool_use ids must be unique and match ^[a-zA-Z0-9_-]+$"
    if fault := _pairing_fault(parts[1:]) or _thinking_fault(request, parts[1:]):
        return fault
    tokens = request.tokens
    if tokens > window:
        return f"prompt is too long: {tokens} tokens > {window} maximum"
    if tokens + request["max_tokens"] > window:
        return f"input length and `max_tokens` exceed context limit: {tokens} + {request['max_tokens']} > {window}"
    return None


def _pairing_fault(contents):
    awaited = []
    for index, content in enumerate(contents):
        answered = [block["tool_use_id"] for block in content if block["type"] == "tool_result"]
        if sorted(answered) != sorted(awaited):
            return f"messages.{index}: each tool_use needs its tool_result in the next message, and no others"
        if any(block["type"] != "tool_result" for block in content[: len(answered)]):
            return f"messages.{index}: tool_result blocks must come first"
        awaited = [block["id"] for block in content if block["type"] == "tool_use"]
    return None


def _thinking_fault(request, contents):
    thoughts = [(i, j, b) for i, content in enumerate(contents) for j, b in enumerate(content) if b["type"] in THINKING]
    signatures = _signatures(request) if thoughts else []
    for index, place, block in thoughts:
        if block.get("signature") != _sign(signatures[index], block):
            where = f"messages.{index}.content.{place}"
            return f"{where}: Invalid `signature` in `thinking` block. The block is bound to a different conversation."
    return None


def _sign(prefix, block):
    return hashlib.sha256((prefix + block.get("thinking", "")).encode()).hexdigest()


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, script=None, window=200_000, *, key=None, models="anthropic", port=0, record=True):
        """With `key`, others get a 401. `models` is how the window is told: `anthropic`, `llama.cpp` or None."""
        super().__init__(("127.0.0.1", port), _Handler)
        self.script = script or in_order()
        self.window, self.key, self.models, self.record = window, key, models, record
        self.requests = []
        """Every request, refused or not."""
        self.refusals = []
        """The reason for each request that broke a rule."""
        self.closing = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"

    @property
    def calls(self):
        """The requests that were not a summarizer's."""
        return [request for request in self.requests if not request.is_summary]

    def __enter__(self):
        self._earlier_url = os.environ.get("ANTHROPIC_BASE_URL", "http://127.0.0.1:1")
        os.environ["ANTHROPIC_BASE_URL"] = self.url
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        os.environ["ANTHROPIC_BASE_URL"] = self._earlier_url
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        server, path = self.server, self.path.partition("?")[0]
        if server.models == "anthropic" and path.startswith("/v1/models/"):
            self._json(200, {"id": path.rpartition("/")[2], "type": "model", "max_input_tokens": server.window})
        elif server.models == "llama.cpp" and path == "/v1/models":
            self._json(200, {"data": [{"id": "local", "meta": {"n_ctx": server.window}}]})
        else:
            self._fail(Failure(404, "not found", "not_found_error"))

    def do_POST(self):
        server, size = self.server, int(self.headers["content-length"])
        if len(body := self.rfile.read(size)) < size:
            raise ConnectionError
        request = Request(json.loads(body))
        request.betas = self.headers.get("anthropic-beta", "")
        if server.record:
            server.requests.append(request)
        given = self.headers.get("authorization", "").removeprefix("Bearer ")
        if server.key and given != server.key:
            return self._fail(Failure(401, f"invalid API key {given}", "authentication_error"))
        if fault := fault_in(request, server.window):
            server.refusals.append(fault)
            return self._fail(Failure(400, fault, "invalid_request_error"))
        answer = server.script(request)
        if isinstance(answer, Failure):
            return self._fail(answer)
        answer = answer if isinstance(answer, Answer) else Answer(answer)
        message = _message(request, answer)
        return self._stream(message, answer) if request.get("stream") else self._json(200, message)

    def _fail(self, failure):
        body = {"type": "error", "error": {"type": failure.type, "message": failure.message}}
        self._json(failure.status, body, failure.headers)

    def _json(self, status, value, headers=None):
        body = json.dumps(value).encode()
        self._head(status, {"content-type": "application/json", "content-length": len(body), **(headers or {})})
        self.wfile.write(body)

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _stream(self, message, answer):
        self._head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        events = [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in _events(message, answer)]
        for piece in events if answer.delay else filter(None, ["".join(events)]):
            self.wfile.write(f"{len(piece):x}\r\n{piece}\r\n".encode())
            time.sleep(answer.delay)
        if answer.breaks == "hang":
            self.server.closing.wait()
        if answer.breaks in ("drop", "hang"):
            self.connection.shutdown(socket.SHUT_RDWR)
            raise ConnectionError
        self.wfile.write(b"0\r\n\r\n")


def _message(request, answer):
    content = [
        {**block, "signature": _sign(_signatures(request)[-1], block)} if block["type"] == "thinking" else block
        for block in blocks(answer.content)
    ]
    stop_reason = answer.stop_reason or ("tool_use" if any(b["type"] == "tool_use" for b in content) else "end_turn")
    usage = {"input_tokens": request.tokens, "output_tokens": count(content)}
    return {
        "id": "msg_scripted",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": content,
        "stop_reason": stop_reason,
        "stop_details": answer.stop_details,
        "usage": usage,
    }


def _events(message, answer):
    if answer.breaks == "empty":
        return
    opening = {**message, "content": [], "stop_reason": None, "usage": {**message["usage"], "output_tokens": 1}}
    yield {"type": "message_start", "message": opening}
    for index, block in enumerate(message["content"]):
        empty, deltas = _deltas(block, 12 if answer.delay else None, answer.breaks == "garbled")
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        if answer.breaks == "overloaded":
            yield {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
        if answer.breaks:
            return
        yield {"type": "content_block_stop", "index": index}
    usage = {"output_tokens": message["usage"]["output_tokens"]}
    yield {
        "type": "message_delta",
        "delta": {name: message[name] for name in ("stop_reason", "stop_details")},
        "usage": usage,
    }
    yield {"type": "message_stop"}


def _deltas(block, size, garbled):
    def pieces(kind, name, text):
        step = size or len(text) // 2 + 1
        return [{"type": kind, name: text[start : start + step]} for start in range(0, len(text), step)]

    if block["type"] == "tool_use":
        return {"input": {}}, pieces(
            "input_json_delta", "partial_json", "{]" if garbled else json.dumps(block["input"])
        )
    if block["type"] == "thinking":
        signature = {"type": "signature_delta", "signature": block["signature"]}
        return {"thinking": "", "signature": ""}, [*pieces("thinking_delta", "thinking", block["thinking"]), signature]
    return {"text": ""}, pieces("text_delta", "text", block["text"])


def obedient(request):
    """Makes the call that a message spells out, as in `read_file {"path": "a.py"}`, and otherwise talks."""
    if request.is_summary:
        asked = re.findall(r"\[user\]\n(.{1,60})", request.last_text)[:3]
        return f"Scripted summary. The user asked: {'; '.join(asked) or 'nothing new'}."
    if request.results:
        return Answer(f"The result has {len(request.results[-1]):,} characters. (Scripted reply.)", delay=0.03)
    said = content_text(blocks(request["messages"][-1]["content"])[-1:])
    if match := re.fullmatch(r"(\w+) (\{.*\})\s*", said, re.DOTALL):
        with suppress(ValueError):
            return Answer([f"Calling `{match[1]}`.", tool(match[1], **json.loads(match[2]))], delay=0.03)
    hint = 'To make me call a tool, send its name and arguments:\n\n```\nread_file {"path": "README.md"}\n```'
    return Answer(f"This is a scripted server, not a model. You said: {said[:300]}\n\n{hint}", delay=0.03)


if __name__ == "__main__":
    port, window = [*map(int, sys.argv[1:]), 200_000][:2]
    Server(obedient, window, port=port, record=False).serve_forever()
