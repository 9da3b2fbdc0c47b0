"""Our prompts against the wire: the real Claude Code and Codex talk to a mock, and we import the logs that they write.

A request counts if some call of the imported sessions gives it. For Claude Code that means equal system prompt, tools,
messages and cache marks, apart from the billing line, which its log leaves out. Codex's log holds no requests, so there
it means the same texts, tool calls and results in the same roles and order, and the same names of tools.
"""

import json
from contextlib import closing

from lcm_tui.engine.prompt.view import view_at
from lcm_tui.engine.verify import verify
from lcm_tui.present import shapes
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from lcm_tui.transcripts.importer import import_file
from tests.bench.harness import Run, installations

_ALLOWED = "--allowedTools Read Bash Agent"
_CLAUDE = f"claude -p first {_ALLOWED} MORE; claude -c -p second {_ALLOWED} MORE"
_CODEX = "codex exec first; codex exec resume --last second"
_FIRST_THREAD = "$(ls ~/.codex/sessions/*/*/*/ | head -1 | grep -oE '[0-9a-f-]{36}[.]jsonl' | cut -c1-36)"
_READ = {"tool": "Read", "input": {"file_path": "$PROJ/a.txt"}}
_CHANGING = {"main": [{"tool": "ToolSearch", "input": {"query": "select:NotebookEdit"}}, _READ | {"extra": [_READ]}]}
_CHANGES = f"claude -p first {_ALLOWED}; claude -c -p /compact; claude -c -p second --model claude-sonnet-4-6"
_SPAWN = {"task_name": "reader", "message": "SUBTASK: read c.txt", "fork_turns": "all"}
_INHERITING = {
    "main": [
        {"tool": "spawn_agent", "ns": "collaboration", "input": _SPAWN},
        {"tool": "wait_agent", "ns": "collaboration", "input": {"timeout_ms": 10_000}},
    ]
}
SCENARIOS = {
    "Claude Code, a sub-agent and a resume": ("claude-loop", _CLAUDE.replace("MORE", "")),
    "Claude Code, a compaction": ("claude-compact", _CLAUDE.replace("MORE", "")),
    "Claude Code, a sub-agent that compacts": ("claude-background", _CLAUDE.replace("MORE", "")),
    "Claude Code, new tools, /compact and a new model": (_CHANGING, _CHANGES),
    "Claude Code, an older model": ("claude-loop", _CLAUDE.replace("MORE", "--model claude-sonnet-4-6")),
    "Codex, a sub-agent and a resume": ("codex-loop", _CODEX),
    "Codex, a compaction": ("codex-compact", _CODEX),
    "Codex, an encrypted compaction": ("codex-compact", _CODEX.replace("codex ", "codex_builtin ")),
    "Codex, a sub-agent that inherits the history": (_INHERITING, _CODEX),
    "Codex, a fork": ("codex-loop", f"codex exec first; codex exec fork {_FIRST_THREAD} second"),
}


def _as_blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _exactly(body):
    system = [block for block in body["system"] if not block["text"].startswith("x-anthropic-billing-header")]
    messages = [message | {"content": _as_blocks(message["content"])} for message in body["messages"]]
    return json.dumps([system, body["tools"], messages], sort_keys=True)


def _texts(content):
    return [part.get("text", "[encrypted]") for part in _as_blocks(content)]


def _in_substance_ours(request):
    said = [("system", block["text"]) for block in request["system"]]
    for message in request["messages"]:
        for block in message["content"]:
            if block["type"] == "tool_use":
                said.append((block["id"], block["name"], block["input"]))
            elif block["type"] == "tool_result":
                said.append((block["tool_use_id"], _texts(block["content"])))
            else:
                said.append((message["role"], block.get("text", block["type"])))
    return json.dumps([[tool.get("name") for tool in request["tools"]], said])


def _in_substance_sent(body):
    tools, said = list(body.get("tools") or []), [("system", text) for text in [body.get("instructions")] if text]
    for item in body["input"]:
        kind = item["type"]
        if kind == "additional_tools":
            tools += [inner for tool in item["tools"] for inner in tool.get("tools") or [tool]]
        elif kind.endswith("_call"):
            arguments = {"input": item["input"]} if "input" in item else json.loads(item["arguments"])
            said.append((item["call_id"], item["name"], arguments))
        elif kind.endswith("_output"):
            said.append((item["call_id"], _texts(item["output"])))
        elif kind != "reasoning":
            role = item.get("role", "user").replace("developer", "system")
            said += [(role, text) for text in _texts(item.get("content", kind))]
    return json.dumps([[tool.get("name") for tool in tools], said])


def compare(run: Run) -> tuple[int, int, str]:
    """How many of the agent's requests we show, out of how many, and what else there is to say."""
    is_codex = any(run.home.glob(".codex/sessions"))
    ours, theirs = (_in_substance_ours, _in_substance_sent) if is_codex else (_exactly, _exactly)
    sent = [theirs(request["body"]) for request in run.requests if request["kind"] in ("main", "sub")]
    with closing(Store(run.folder / "imported.db")) as store:
        remarks = [warning for log in run.logs for warning in import_file(store, log).warnings] + verify(store)
        ledgers = [catalog.find(store, info.id) for info in catalog.sessions(store)]
        prompts = [shapes.prompt(view_at(ledger, call.step)) for ledger in ledgers for call in ledger.calls()]
        typed = {text for ledger in ledgers for _, text in ledger.typed()}
    shown = {ours(prompt["request"]) for prompt in prompts}
    remarks += [f"{len(shown - set(sent))} prompts were never sent."] * bool(shown - set(sent))
    remarks += [f"Typed, wrongly or not at all: {sorted(typed ^ {'first', 'second'})}."] * (
        typed != {"first", "second"}
    )
    limits = ", ".join(f"{limit:,}" for limit in sorted({prompt["limit"] for prompt in prompts}))
    return sum(request in shown for request in sent), len(sent), " ".join([f"limit {limits}.", *remarks])


def run(quick: bool) -> None:
    for clients in installations(quick):
        for name, (script, commands) in SCENARIOS.items():
            with clients.run(script, commands) as done:
                equal, total, remarks = compare(done)
            print(f"  {name}: {equal} of {total} requests as on the wire (target: all), {remarks}", flush=True)
