"""What `lcm-tui install` does to the requests of the real clients, against a mock.

The person gives a rule; the agent opens a task and commits. Three compactions follow, whose summaries each state one
fact and nothing else. Then the session is resumed, and its log imported into a new store.
 A fault is made
by putting a script that exits or sleeps between the plugin and lcm-tui, at the second compaction.
"""

import json
import os
import re
import subprocess
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from lcm_tui.engine.prompt.dag import find_item
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.engine.verify import verify
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from lcm_tui.transcripts.discovery import found_in
from lcm_tui.transcripts.importer import import_file
from tests.bench.harness import FOLDER, installations

RULE = "Never touch the lexer, not even for ünïcödé 🙂."
_FIRST = f"Please commit the notes, and then read them. {RULE}"
_FACTS = ["The port is ALPHA_8123.", "The cache was BETA_RULED_OUT.", "The bug is in GAMMA_PARSER."]
_TASK, _COMMIT = "Rename the tokenizer", "Add the notes"
_GIT = f"git add . && git -c user.name=a -c user.email=a@example.com commit -m '{_COMMIT}'"
_TODOS = {"todos": [{"content": _TASK, "status": "pending", "priority": "high"}]}
_FULL = 990_000
_FAULTY = """cat > ~/faulty <<'END'
[ $1 = hook ] || exec "$LCM" "$@"
event=$(cat)
case $event in '{"step":"%s"'*) echo >> ~/count; [ $(wc -l < ~/count) = 2 ] && %s;; esac
printf %%s "$event" | "$LCM" "$@"
END
plugin=$(grep -rl '^const PROGRAM' ~ --include=*.js)
sed -i 's|^const PROGRAM = .*|const PROGRAM = ["bash", "'$HOME'/faulty"];|' $plugin
"""


class Client(NamedTuple):
    name: str
    opening: list
    """The agent's first steps."""
    read: tuple[str, str]
    """The tool that reads a file, and its argument."""
    first: str
    resume: str
    logs: str
    set_up: str = ""


def _step(tool, **arguments):
    return {"tool": tool, "input": arguments}


_OPENCODE_2 = r"""export OPENCODE_DISABLE_AUTOUPDATE=1 OPENCODE_DISABLE_MODELS_FETCH=1
export OPENCODE_CONFIG_CONTENT='{"model":"anthropic/claude-sonnet-4-5",
  "provider":{"anthropic":{"options":{"baseURL":"'$URL'/v1"}}}}'"""
_OPENCODE_DB = ".local/share/opencode/opencode.db"
CLIENTS = {
    "Claude Code": Client(
        "claude-code",
        [_step("TaskCreate", subject=_TASK, description="Soon."), _step("Bash", command=_GIT)],
        ("Read", "file_path"),
        "claude --allowedTools=Read,Bash,TaskCreate -p",
        "claude --allowedTools=Read -c -p",
        ".claude/projects/*/*.jsonl",
        "export CLAUDE_CODE_ENABLE_TASKS=1 CLAUDE_CODE_ENABLE_TODO_TOOLS=1",
    ),
    "pi": Client(
        "pi",
        [_step("bash", command=_GIT)],
        ("read", "path"),
        "pi -p",
        "pi -c -p",
        ".pi/agent/sessions/*/*.jsonl",
        """mkdir -p ~/.pi/agent; echo '{"compaction":{"keepRecentTokens":500}}' > ~/.pi/agent/settings.json""",
    ),
    "OpenCode 1": Client(
        "opencode",
        [_step("todowrite", **_TODOS), _step("bash", command=_GIT, description="Commit")],
        ("read", "filePath"),
        "opencode run",
        "opencode run -c",
        _OPENCODE_DB,
        # With these it does not wait a minute for npm.
        """mkdir -p ~/.config/opencode/node_modules
        echo '{"packages":{"":{"dependencies":{"@opencode-ai/plugin":"*"}}}}' > ~/.config/opencode/package-lock.json""",
    ),
    "OpenCode 2": Client(
        "opencode",
        [_step("shell", command=_GIT)],
        ("read", "path"),
        "opencode2 run --standalone",
        "opencode2 run --standalone -c",
        _OPENCODE_DB,
        _OPENCODE_2,
    ),
}
_UNSTEERED = [_FACTS[0], f"## Important Context\n{_FACTS[0]} {_FACTS[1]}", _FACTS[2]]
"""Left to itself, a client's summary takes in the one before. OpenCode 2 wants one of its headings."""
FAULTS = {
    "crash before steering": {"then": _FAULTY % ("prepare", "exit 1"), "summaries": _UNSTEERED},
    "hang before steering": {"then": _FAULTY % ("prepare", "exec sleep 60"), "summaries": _UNSTEERED},
    "crash after steering": {"then": _FAULTY % ("finish", "exit 1")},
    "hang after steering": {"then": _FAULTY % ("finish", "exec sleep 60")},
}
_COPYING = [_FACTS[0], f'{_FACTS[0]}\n{_FACTS[1]}\nThey said: "{RULE}"', "\n".join([RULE, *_FACTS])]
_LONG = [f"{fact} " + " ".join(f"{fact[-5:]}{n}" for n in range(4000)) for fact in _FACTS[:2]]
_MARKETPLACE = f"""export PATH=$(dirname $LCM):$PATH
claude plugin marketplace add {Path(__file__).resolve().parents[2]}
claude plugin install lcm-tui@lcm-tui"""
_NO_PLUGIN = "$LCM install claude-code --yes; rm -r ~/.claude/skills"
_TRUST = """seen() { for _ in $(seq 60); do screen 45 | grep -q "$1" && return; sleep .5; done; }
tui codex; seen 'Trust this folder'; keys Enter
seen 'Hooks need review'; keys Down; keys Enter; seen 'Ask Codex'; untui"""


def run(quick: bool) -> None:
    for clients in installations(quick=True):
        environment = os.environ | {"WORK": str(clients.work)}
        subprocess.run(["bash", FOLDER / "install.sh", "pi", "opencode", "opencode2"], env=environment, check=True)
        print("  How often a request has each of: the three facts, the rule, the task, the commit (target: once)")
        for title, client in CLIENTS.items():
            for name, options in trials(client, quick).items():
                print(f"  {title}, {name}: {trial(clients, client, **options)}", flush=True)
        print(f"  Claude Code's sub-agent: {sub_agent(clients)}")
        print(f"  Codex: {codex(clients)}")


def trials(client, quick):
    found = {"installed": {}}
    if not quick:
        found |= FAULTS
        found["a model that copies"] = {"summaries": _COPYING}
        found["condensing"] = {"summaries": [*_LONG, _FACTS[2]]}
        found["with the rule in a later message"] = {"is_late": True}
        found["in the project too"] = {"then": f"$LCM install {client.name} --project --yes"}
    if not quick and client.name == "claude-code":
        found |= {"from the marketplace": {"install": _MARKETPLACE}, "without the plugin": {"install": _NO_PLUGIN}}
    return found


def trial(clients, client, install="", then="", summaries=_FACTS, is_late=False):
    tool, argument = client.read
    reads = [_step(tool, **{argument: f"$PROJ/{name}.txt"}) for name in "abcabc"]
    steps = client.opening + [step | ({"usage": _FULL} if n % 2 else {}) for n, step in enumerate(reads)]
    turns = f"{client.first} '{_FIRST}'"
    if is_late:  # A client may keep it beside the summary.
        steps[-1:-1] = [{"text": "So far."}]
        turns = f"{client.first} go; {client.resume} '{RULE}'"
    answers = {"successive stretches": f"<summary>{' '.join(_FACTS[:2])}</summary>"}
    if summaries is _UNSTEERED and "opencode2" in client.first:  # The mock does not know its own request for one.
        answers["Update the existing checkpoint"], summaries = summaries[1], summaries[::2]
    install = install or f"$LCM install {client.name} --yes"
    commands = f"""{client.set_up}\n{install}\n{then}\n{turns}; {client.resume} again
        $LCM status --json > ~/status.json"""
    with clients.run({"main": steps, "summaries": summaries, "answers": answers}, commands, 240) as done:
        bodies = [request["body"] for request in done.requests if request["kind"] == "main"]
        last, resumed = (json.dumps(body["messages"], ensure_ascii=False) for body in bodies[-2:])
        counts = [" ".join(str(t.count(x)) for x in (*_FACTS, RULE, _TASK, _COMMIT)) for t in (last, resumed)]
        status = json.loads((done.home / "status.json").read_bytes())["clients"]
        errors = [receipt["error"] for each in status for receipt in each["compactions"]]
        return (
            f"{counts[0]}; resumed {counts[1]}; {last.count('<lcm_note')} notes; "
            f"{len(errors)} receipts, {sum(map(bool, errors))} with an error; {_imported(done, client, last)}"
        )


def _imported(done, client, request):
    [log] = [found.path for path in done.home.glob(client.logs) for found in found_in(path)]
    with closing(Store(done.folder / "imported.db")) as store:
        view = view_at(catalog.find(store, import_file(store, log).session))
        [top] = view.summaries
        leaves = sum(not summary.depth for summary in view.dag.walk([top]))
        ids = re.findall(r"sum_\w+", request)
        known = sum(bool(find_item(view.ledger, id)) for id in ids)
        is_exact = json.dumps(top.text, ensure_ascii=False)[1:-1] in request
        return (
            f"{leaves} leaves, {top.depth} deep, {known} ids that expand, exact text {is_exact}, "
            f"{len(verify(store))} faults in verify"
        )


def sub_agent(clients):
    commands = f"$LCM install claude-code --yes; claude -p '{_FIRST}' --allowedTools Read Bash Agent"
    with clients.run("claude-background", commands) as done:
        kinds = [request["kind"] for request in done.requests]
        leaks = sum(each["kind"] == "sub" and "<lcm_" in json.dumps(each["body"]) for each in done.requests)
    return f"{kinds.count('compact')} compactions, {leaks} requests with its parent's memory"


def codex(clients):
    """It keeps the newest 20,000 tokens of the person's messages by itself, so a long paste follows the rule."""

    def script(call, **more):
        return {"tool": "exec", "ns": "functions", "input": f"text(await tools.{call})", **more}

    steps = [
        script(r'apply_patch("*** Begin Patch\n*** Add File: made.txt\n+x\n*** End Patch")'),
        script("exec_command({cmd: 'cat b.txt'})"),
        {"text": "One."},
        script("exec_command({cmd: 'sleep 3'})", usage=_FULL),
        script('mcp__lcm_tui__lcm_grep({pattern: "BETA_TOKEN_17"})'),
        script("exec_command({cmd: 'cat a.txt'})", usage=_FULL),
    ]
    commands = f"""$LCM install codex --yes; {_TRUST}
codex exec -s workspace-write '{_FIRST}'
codex exec resume --last "second
$(seq -f '2026-01-01 10:00:00 INFO line %g of a long log' 2200)"; $LCM status"""
    with clients.run({"main": steps}, commands, 240) as done:
        sent = [json.dumps(request["body"], ensure_ascii=False) for request in done.requests]
        note = sent[-1].partition("<lcm_note")[2].partition("</lcm_note>")[0]
        found = any("[lcm_grep: " in text and "BETA_TOKEN_17 is a line" in text for text in sent)
        return (
            f"the rule {sent[-1].count(RULE)}, the changed file {note.count('made.txt')}, recall over MCP {found}, "
            f"status says that it works {', working' in done.output}"
        )
