"""Small transcripts in other agents' formats, with the quirks of real ones."""

import json

from lcm_tui.clients.sources.records import Lines
from lcm_tui.core.messages import content_text
from lcm_tui.engine.prompt.assembly import shown_request
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.store import catalog
from lcm_tui.transcripts.importer import Follower, import_file
from tests.support import more_agents


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()


def imported(store, path, content=None):
    """The report and the ledger. `content`, as bytes or as records, is first written to `path`."""
    if content is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else lines(content))
    report = import_file(store, path)
    return report, catalog.find(store, report.session)


def said(ledger):
    return [(message.origin, message.text) for _, message in ledger.originals()]


def text(value):
    return {"type": "text", "text": value}


def use(id, name="Read", **arguments):
    return {"type": "tool_use", "id": id, "name": name, "input": arguments}


class ClaudeLog(list):
    """Each method adds a record, by default under the one before, and returns its uuid."""

    def add(self, type, parent="", **fields):
        uuid = f"u{len(self)}"
        before = next((record["uuid"] for record in reversed(self) if "uuid" in record), None)
        common = {"sessionId": "s", "cwd": "/srv/shop", "timestamp": f"2026-03-01T10:00:{len(self) % 60:02}Z"}
        self.append({"type": type, "uuid": uuid, "parentUuid": before if parent == "" else parent, **common, **fields})
        return uuid

    def user(self, content, parent="", **fields):
        return self.add("user", parent, message={"role": "user", "content": content}, **fields)

    def part(self, id, block, prompt=20_000, output=1, parent="", model="claude-opus-4-5", **fields):
        usage = {"input_tokens": 3, "cache_read_input_tokens": prompt - 3, "output_tokens": output}
        message = {"id": id, "role": "assistant", "model": model, "content": [block], "usage": usage}
        return self.add("assistant", parent, message=message, **fields)

    def result(self, id, content, parent="", **fields):
        return self.user([{"type": "tool_result", "tool_use_id": id, "content": content}], parent, **fields)


def claude_code():
    log = ClaudeLog([{"type": "permission-mode", "permissionMode": "default"}])
    log.user("Fix the café's cart\u2028total.")
    log.add("attachment", attachment={"type": "skill_listing", "content": "- deploy: ships it"})
    log.part("m1", {"type": "thinking", "thinking": "", "signature": "c2ln"})
    first = log.part("m1", use("t1", path="cart.py"))
    log.result("t1", "def total(): ...", toolUseResult={"copy": "never seen by the model"})
    log.part("m1", use("t2", path="tax.py"), output=90, parent=first)
    log.result("t2", "RATE = 0.2")
    log.add("attachment", attachment={"type": "queued_command", "commandMode": "prompt", "prompt": "Keep the API."})
    log.add("system", subtype="microcompact_boundary", microcompactMetadata={"compactedToolIds": ["t1"]})
    done = log.part("m2", text("Fixed."), prompt=20_200)
    log.user("Try the abandoned idea.")
    log.part("m3", text("Tried it."), prompt=20_300)
    tip = log.user("Add a test instead.", parent=done)
    log.add("system", None, subtype="compact_boundary", logicalParentUuid=tip)
    log.user("Summary: the cart is fixed.", isCompactSummary=True)
    log.part("m4", text("Added."), prompt=19_900)
    return log


def codex():
    def item(**payload):
        return {"timestamp": "2026-03-01T10:00:00Z", "type": "response_item", "payload": payload}

    def message(role, value):
        return item(type="message", role=role, content=[{"type": "input_text", "text": value}])

    def count(prompt, total):
        last = {"input_tokens": prompt, "cached_input_tokens": 100, "output_tokens": 20}
        info = {"last_token_usage": last, "total_token_usage": {"input_tokens": total}, "model_context_window": 120_000}
        return {"type": "event_msg", "payload": {"type": "token_count", "info": info}}

    request = message("user", "List the routes.")
    return [
        {"type": "session_meta", "payload": {"id": "c", "cwd": "/srv/api", "base_instructions": {"text": "Be brief."}}},
        message("developer", "Sandbox rules."),
        message("user", "<environment_context>zsh</environment_context>"),
        request,
        {"type": "event_msg", "payload": {"type": "user_message", "message": "List the routes."}},
        item(type="reasoning", summary=[], encrypted_content="xx"),
        item(type="function_call", call_id="a", name="shell", arguments='{"cmd": "rg route"}'),
        item(type="custom_tool_call", call_id="b", name="apply_patch", input="*** Begin Patch"),
        item(type="function_call_output", call_id="a", output="GET /cart"),
        item(type="custom_tool_call_output", call_id="b", output=[{"type": "input_text", "text": "Done"}]),
        count(5000, 5000),
        count(5000, 5000),
        {"type": "compacted", "payload": {"message": "", "replacement_history": [request["payload"]]}},
        count(0, 5001),
        message("assistant", "One route."),
        count(4800, 9800),
    ]


def pi(version=3):
    def reply(content, prompt):
        usage = {"input": prompt, "output": 10, "cacheRead": prompt, "cacheWrite": 0}
        message = {"role": "assistant", "content": content, "model": "m", "usage": usage, "stopReason": "stop"}
        return {"type": "message", "message": message}

    def message(role, **fields):
        return {"type": "message", "message": {"role": role, **fields}}

    kept = {"firstKeptEntryId": "e5"} if version > 1 else {"firstKeptEntryIndex": 5}
    entries = [
        message("user", content=[text("Rename the flag.")]),
        reply([{"type": "toolCall", "id": "c|1", "name": "read", "arguments": {"path": "flags.ts"}}], 1000),
        message("toolResult", toolCallId="c|1", content=[text("const OLD_FLAG")], details={"copy": "unseen"}),
        {"type": "model_change", "modelId": "m"},
        message("user", content="Carry on."),
        reply([], 0),
        message("bashExecution", command="ls", output="flags.ts"),
        {"type": "compaction", "summary": "Read the flags.", **kept},
        reply([text("Renamed.")], 900),
    ]
    if version > 1:
        for number, entry in enumerate(entries, 1):
            entry.update(id=f"e{number}", parentId=f"e{number - 1}" if number > 1 else None)
    return [{"type": "session", "id": "p", "cwd": "/srv/flags"}, *entries]


def openai_chat():
    def calls(arguments):
        function = {"name": "find", "arguments": arguments}
        return {"role": "assistant", "content": None, "tool_calls": [{"id": "same", "function": function}]}

    return {
        "tools": [{"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}],
        "messages": [
            {"role": "system", "content": "You book flights."},
            {
                "role": "user",
                "content": [
                    text("To Oslo."),
                    {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
                ],
            },
            calls('{"to": "OSL"}'),
            {"role": "tool", "tool_call_id": "same", "content": ""},
            calls('{"to": "OS'),
            {"role": "tool", "tool_call_ids": ["same"], "content": "SK 123"},
            {
                "role": "assistant",
                "content": "Booked.",
                "reasoning_content": "It fits.",
                "extra": {"response": {"model": "r1", "usage": {"prompt_tokens": 700, "completion_tokens": 9}}},
            },
        ],
    }


def anthropic_messages():
    answer = {"type": "tool_result", "tool_use_id": "t", "content": [text("42 rows")]}
    return {
        "system": [text("You query.")],
        "messages": [
            {"role": "user", "content": "Count the rows."},
            {"role": "assistant", "content": [use("t", "sql", query="SELECT 1")]},
            {"role": "user", "content": [answer, text("And the columns.")]},
            {"role": "assistant", "content": "Three."},
        ],
    }


def atif():
    call = {"tool_call_id": "k", "function_name": "sh", "arguments": {"cmd": "make"}}
    return {
        "schema_version": "ATIF-v1.7",
        "agent": {"name": "a", "model_name": "m"},
        "steps": [
            {"source": "user", "message": "Build it."},
            {
                "source": "agent",
                "message": "(no assistant text)",
                "tool_calls": [call],
                "observation": {"results": [{"source_call_id": "k", "content": "ok"}]},
                "metrics": {"prompt_tokens": 900, "completion_tokens": 12},
            },
            {"source": "agent", "message": '{"run": "ls"}', "observation": {"results": [{"content": "a.out"}]}},
            {"source": "system", "message": "Summarized.", "extra": {"context_management": {"type": "compaction"}}},
            {"source": "user", "message": "Hand-over.", "is_copied_context": True},
        ],
    }


def plain_lines():
    return [*anthropic_messages()["messages"], *openai_chat()["messages"][1:4]]


SAMPLES = {
    "claude-code": claude_code,
    "codex": codex,
    "pi": pi,
    "messages-jsonl": plain_lines,
    "gemini-cli": more_agents.gemini,
    "copilot-cli": more_agents.copilot,
    "gemini-document": more_agents.gemini_document,
    "opencode": more_agents.opencode,
    "openai-chat": openai_chat,
    "anthropic-messages": anthropic_messages,
    "atif": atif,
}
LINE_FORMATS = list(SAMPLES)[:6]


def encoded(sample):
    return lines(sample) if isinstance(sample, list) else json.dumps(sample, ensure_ascii=False).encode()


def typed(ledger):
    return [text for _, text in ledger.typed()]


def prompt(ledger, step=None):
    """The request as (role, text) for each block."""
    request = shown_request(view_at(ledger, step)).body
    return [
        (turn["role"], content_text([block]) or block["type"])
        for turn in request["messages"]
        for block in turn["content"]
    ]


def children(ledger):
    return [(info, catalog.find(ledger.store, info.id)) for info in catalog.children(ledger)]


def followed(store, path, records):
    """The session that a follower ends with when the records arrive one at a time."""
    follower = Follower(store, path)
    for record in records:
        with path.open("ab") as file:
            file.write(lines([record]))
        follower.poll()
    return catalog.find(store, follower.session)


def spy_on_lines(monkeypatch):
    """A list that gets each line of a log that is parsed from now on."""
    parsed, parse = [], Lines._record
    monkeypatch.setattr(Lines, "_record", lambda self, line: parsed.append(line) or parse(self, line))
    return parsed
