"""Where the real clients' requests go under `wrap`, against a mock that each source of settings gives another path.

A case holds if `wrap` says the expected words, and the mock was reached only under the expected path, or not at all.
pi and OpenCode are tried if they are among the clients in LCM_CLIENTS.
"""

from tests.bench.harness import installations

_SETUP = """
export CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 PI_OFFLINE=1 PI_TELEMETRY=0 OPENCODE_DISABLE_AUTOUPDATE=1
export OPENCODE_DISABLE_MODELS_FETCH=1 OPENCODE_DISABLE_LSP_DOWNLOAD=1 OPENCODE_DISABLE_DEFAULT_PLUGINS=1
put() { mkdir -p "$(dirname "$1")"; echo "${2//MOCK/$URL}" > "$1"; }
claude_env() { put "$1" '{"env": {"ANTHROPIC_BASE_URL": "MOCK/'$2'"}}'; }
opencode_url() { put "$1" '{"provider": {"anthropic": {"options": {"baseURL": "MOCK/'$2'/v1"}}}}'; }
put ~/.codex/config.toml 'openai_base_url = "MOCK/own/v1"'
put ~/.pi/agent/models.json '{"providers": {"anthropic": {"baseUrl": "MOCK/own"}}}'
opencode_url ~/.config/opencode/opencode.json own
claude_env ~/.claude.json own
export ANTHROPIC_BASE_URL=$URL/own
wrap() { $LCM wrap --db $R/s.db "$@"; }
"""
_PROJECT = "claude_env .claude/settings.local.json project; mkdir sub; cd sub;"
_CODEX = 'codex "${CODEX_QUIET[@]}" exec'
_PI = "pi --provider anthropic --model claude-sonnet-4-5 -p hi"
_MOVE = 'export default (pi) => pi.registerProvider("anthropic", {baseUrl: "MOCK/moved"})'
_MOVED = f"put ~/.pi/agent/extensions/a.ts '{_MOVE}';"
_RUN = "run -m anthropic/claude-sonnet-4-5 hi"
_ASKS, _REFUSES, _SEEN, _UNSEEN = "--upstream URL", "Nothing was started:", "will be recorded", "made no model call"
CASES = [
    ("claude", "the address in ~/.claude.json", "ANTHROPIC_BASE_URL= wrap -- claude -p hi", "own", _SEEN),
    ("claude", "a file at the git root", f"{_PROJECT} wrap -- claude --setting-sources user -p hi", "", _ASKS),
    ("claude", "the same, with --upstream", f"{_PROJECT} wrap --upstream $URL/given -- claude -p hi", "given", _SEEN),
    ("claude", "--restricted", "claude_env ~/.claude.json other; wrap -- claude --restricted -p hi", "", _ASKS),
    ("claude", "Bedrock", "CLAUDE_CODE_USE_BEDROCK=1 wrap -- claude -p hi", "", _REFUSES),
    ("claude", "no call", "wrap -- claude --version", "", _UNSEEN),
    ("codex", "a stray variable", f"OPENAI_BASE_URL=$URL/stray wrap -- {_CODEX} hi", "own", _SEEN),
    ("codex", "--oss", f"wrap -- {_CODEX} --oss hi", "", _REFUSES),
    ("pi", "models.json", f"wrap -- {_PI}", "own", _SEEN),
    ("pi", "an extension's address", f"{_MOVED} wrap -- {_PI}", "moved", _UNSEEN),
    ("pi", "the same, with --upstream", f"{_MOVED} wrap --upstream $URL/given -- {_PI}", "given", _SEEN),
    ("pi", "install", "put ext/index.ts 'export default () => {}'; wrap -- pi install ./ext", "", "Installed"),
    ("opencode", "the person's file", f"wrap -- opencode {_RUN}", "own", _SEEN),
    ("opencode", "a project's file", f"opencode_url opencode.json project; wrap -- opencode {_RUN}", "", _ASKS),
    ("opencode2", "no service left", f"wrap -- opencode2 {_RUN}; opencode2 service status", "own", "stopped"),
]


def run(quick: bool) -> None:
    for clients in installations(quick):
        for client, name, commands, path, words in CASES:
            if not (clients.work / "bin" / client).exists():
                continue
            with clients.run({}, _SETUP + commands, 240) as done:
                paths = {request["path"].split("/")[1] for request in done.requests}
                holds = paths == {path} - {""} and words in done.output
                holds = holds and (_UNSEEN in done.output) == (words == _UNSEEN)
                print(f"  {'yes' if holds else 'NO '} {client}: {name}")
                if not holds:
                    print(paths, done.output)
