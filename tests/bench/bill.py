"""The bill against the wire, with the real Claude Code and Codex and a mock that counts four bytes as a token.

Three sessions run with memory files, skills, a hook and an MCP server, and use none. Then each remedy that the report
gives is pasted where it says, and each memory file and hook is removed, to see how far the next request shrinks.
"""

import json
import shlex

from tests.bench.harness import Clients, installations

_SERVER = """
import json, sys
tool = {"description": "Finds a ticket. " * 40, "inputSchema": {"type": "object"}}
greeting = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "instructions": "For tickets. " * 90}
answers = {
    "initialize": greeting | {"serverInfo": {"name": "tickets", "version": "1"}},
    "tools/list": {"tools": [tool | {"name": f"op{number}"} for number in range(8)]},
}
for line in sys.stdin:
    if "id" in (asked := json.loads(line)):
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": answers.get(asked["method"], {})}), flush=True)
"""
_SKILL = f"---\nname: deploy\ndescription: {'Use this to deploy to staging. ' * 20}\n---\nDeploy.\n"
_HOOK = {"type": "command", "command": "seq -f 'Line %g tells the state of the build' 1 50"}
_FILES = {
    "~/server.py": _SERVER,
    "~/.claude/skills/deploy/SKILL.md": _SKILL,
    "~/.agents/skills/deploy/SKILL.md": _SKILL,
    "~/.claude/CLAUDE.md": "Answer briefly, please.\n" * 60,
    "~/.claude/settings.json": json.dumps({"hooks": {"SessionStart": [{"hooks": [_HOOK]}]}}),
    "CLAUDE.md": "Keep every function short, and name it after what it does.\n" * 60,
    "AGENTS.md": "Keep every function short, and name it after what it does.\n" * 60,
    ".claude/settings.local.json": "{}",
}
_SETUP = "".join(
    f"mkdir -p $(dirname {path}); printf %s {shlex.quote(text)} > {path}\n" for path, text in _FILES.items()
)
_SETUP += r"""
echo "{\"mcpServers\": {\"tickets\": {\"command\": \"$PY\", \"args\": [\"$HOME/server.py\"]}}}" > ~/.claude.json
mkdir -p ~/.codex
printf '[mcp_servers.tickets]\ncommand = "%s"\nargs = ["%s"]\nrequired = true\n' $PY ~/server.py > ~/.codex/config.toml
"""
_COMMANDS = {"Claude Code": "claude -p go", "Codex": "codex exec go"}


def _change(item) -> str | None:
    """The shell command that takes an item out of the prompt."""
    if item["kind"] == "memory_file":
        return f"echo | tee AGENTS.md > {item['name']}"  # Claude Code falls back on that one.
    if item["kind"] == "hook":
        return "rm ~/.claude/settings.json"
    if not item["remedy"]:
        return None
    where, text = item["remedy"].removeprefix("In ").split(": ", 1)
    if text.startswith("[mcp_servers"):  # The table is there already.
        text = text.partition("\n")[2]
    return f"echo {shlex.quote(text)} {'>>' if where.endswith('.toml') else '>'} {where}"


def measure(clients: Clients, command: str) -> list[tuple[dict, int]]:
    """Each item, with the tokens by which the next request shrank."""
    with clients.run("empty", f"{_SETUP}{command}; {command}; {command}; $LCM report --json > $R/report") as done:
        bill = json.loads((done.folder / "report").read_text().replace(str(done.folder), "$R"))["bill"]
    changed = [(item, change) for item in bill if (change := _change(item))]
    steps = [f"setup; {change}\n{command}\n" for change in ["true", *(change for _, change in changed)]]
    with clients.run("empty", f"setup() {{\n{_SETUP}}}\n" + "".join(steps), seconds=300) as done:
        before, *after = (request["usage"] for request in done.requests if request["kind"] == "main")
    return [(item, before - size) for (item, _), size in zip(changed, after, strict=True)]


def run(quick: bool) -> None:
    for clients in installations(quick):
        for name, command in _COMMANDS.items():
            measured = measure(clients, command)
            off = [(item, shrank) for item, shrank in measured if abs(item["tokens"] - shrank) > shrank / 10]
            print(f"  {name}: {len(measured) - len(off)} of {len(measured)} items within 10% (target: all)")
            for item, shrank in off:
                print(f"    {item['kind']} {item['name']}: {item['tokens']} tokens, and the request shrank by {shrank}")
