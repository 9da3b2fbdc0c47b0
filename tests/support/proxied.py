"""Agents made of the official SDKs, and a proxy between them and a strict server."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx2

from lcm_tui.engine.verify import verify
from lcm_tui.proxy.directory import Options
from lcm_tui.proxy.server import Proxy
from lcm_tui.proxy.upstream import Upstream
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from tests.support.chat_server import ChatServer
from tests.support.responses_server import ResponsesServer
from tests.support.server import Server, thinking, tool

KEY = "sk-test-7f3a9c51d2e8"
SYSTEM = "You are a careful agent."
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
HTTP = httpx2.Client(trust_env=False, timeout=60)
"""Shared, since making a client loads the system's certificates."""


def file_text(path, lines=40):
    return "\n".join(f"line {number} of {path} says nothing much about the weather today" for number in range(lines))


def reader(files_per_turn):
    """A script that thinks, reads so many files after each request of the person's, and then answers."""
    count = 0

    def script(request):
        nonlocal count
        count += 1
        if count % (files_per_turn + 1) == 0:
            return [thinking(f"Thought {count}."), f"Finished, after call {count}."]
        return [thinking(f"Thought {count}."), f"Reading file {count}.", tool("read", path=f"src/part_{count}.py")]

    return script


class Agent:
    """Keeps its whole history and sends it with every call, as real ones do."""

    def __init__(self, url, *, stream=True, headers=None, read=file_text, **options):
        self.history, self.stream, self.headers, self.read, self.options = [], stream, headers or {}, read, options
        self.connect(url)

    def say(self, content):
        """A whole turn."""
        self.history.append({"role": "user", "content": content})
        while self.step():
            pass

    def step(self):
        """One call. Says whether it asked for tools."""
        calls = self.call()
        self.history += self.results([(id, self.read(path)) for id, path in calls]) if calls else []
        return bool(calls)


class AnthropicAgent(Agent):
    serves, route = Server, ""

    def connect(self, url):
        import anthropic

        self.sdk = anthropic
        options = {"max_retries": 0} | self.options
        self.client = anthropic.Anthropic(base_url=url, api_key=KEY, http_client=HTTP, **options)

    def call(self):
        tools = [{"name": "read", "input_schema": SCHEMA}]
        asked = {"model": "claude-test", "max_tokens": 500, "system": SYSTEM, "tools": tools, "messages": self.history}
        if self.stream:
            with self.client.messages.stream(**asked, extra_headers=self.headers) as stream:
                reply = stream.get_final_message()
        else:
            reply = self.client.messages.create(**asked, extra_headers=self.headers)
        content = [block.to_dict() for block in reply.content]
        self.history.append({"role": "assistant", "content": content})
        return [(block["id"], block["input"]["path"]) for block in content if block["type"] == "tool_use"]

    def results(self, results):
        content = [{"type": "tool_result", "tool_use_id": id, "content": text} for id, text in results]
        return [{"role": "user", "content": content}]


class ChatAgent(Agent):
    serves, route = ChatServer, "/v1"

    def connect(self, url):
        import openai

        self.sdk = openai
        self.client = openai.OpenAI(
            base_url=url + "/v1", api_key=KEY, http_client=HTTP, **{"max_retries": 0} | self.options
        )

    def call(self):
        tools = [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}]
        messages = [{"role": "system", "content": SYSTEM}, *self.history]
        asked = {"model": "gpt-test", "tools": tools, "messages": messages, "extra_headers": self.headers}
        if self.stream:
            with self.client.chat.completions.stream(**asked, stream_options={"include_usage": True}) as stream:
                reply = stream.get_final_completion().choices[0].message
        else:
            reply = self.client.chat.completions.create(**asked).choices[0].message
        calls = [
            {"id": call.id, "type": "function", "function": {"name": "read", "arguments": call.function.arguments}}
            for call in reply.tool_calls or []
        ]
        self.history.append({"role": "assistant", "content": reply.content} | ({"tool_calls": calls} if calls else {}))
        return [(call["id"], json.loads(call["function"]["arguments"])["path"]) for call in calls]

    def results(self, results):
        return [{"role": "tool", "tool_call_id": id, "content": text} for id, text in results]


class ResponsesAgent(ChatAgent):
    serves = ResponsesServer

    def call(self):
        tools = [{"type": "function", "name": "read", "parameters": SCHEMA}]
        asked = {"model": "gpt-test", "instructions": SYSTEM, "tools": tools, "input": self.history, "store": False}
        reply = self.client.responses.create(**asked, stream=self.stream, extra_headers=self.headers)
        if self.stream:
            [reply] = [event.response for event in reply if event.type == "response.completed"]
        items = [item.to_dict() for item in reply.output]
        self.history += items
        return [(item["call_id"], json.loads(item["arguments"])["path"]) for item in items if "call_id" in item]

    def results(self, results):
        return [{"type": "function_call_output", "call_id": id, "output": text} for id, text in results]


AGENTS = [AnthropicAgent, ChatAgent, ResponsesAgent]


class Running:
    """A proxy in this process. `settled` waits until all that it has seen is stored."""

    def __init__(self, path, upstream, *, manage=False, asks=False, folder="", **settings):
        self.path, self.warnings = path, []
        self.proxy = Proxy(path, Options(manage, settings, folder, asks_agents_model=asks), self.warnings.append)
        self.url = self.proxy.mount(Upstream(upstream))

    def __enter__(self):
        self.proxy.__enter__()
        return self

    def __exit__(self, *error):
        self.proxy.__exit__(*error)

    def settled(self):
        self.proxy.recorder._thread.submit(int).result()
        return Store(self.path)

    def sessions(self):
        """Oldest first, from a store that is sound."""
        store = self.settled()
        assert verify(store) == []
        infos = sorted(catalog.sessions(store), key=lambda info: info.created)
        return [catalog.find(store, info.id) for info in infos]

    def post(self, body, path="/v1/messages", headers=None):
        return HTTP.post(
            self.url + path, content=body if isinstance(body, bytes) else json.dumps(body), headers=headers
        )


@contextmanager
def proxy_process(path, upstream, *flags):
    """`lcm-tui proxy`, and its URL."""
    command = [sys.executable, "-m", "lcm_tui", "proxy", "--db", str(path), "--json", "--upstream", upstream, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield process, json.loads(process.stdout.readline())["url"]
        finally:
            process.terminate()


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def texts(ledger):
    return [message.text for _, message in ledger.originals()]
