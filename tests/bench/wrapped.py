"""The real Claude Code and Codex under `wrap --manage`, against a mock.

Each reads 300,000 tokens of command output in a window of 60,000, and then searches for a line of the first file with
our MCP tool. The mock counts four bytes as a token. Then each is resumed without the proxy; the mock refuses Claude
Code's first request there, as a server would whose thinking is bound to its prefix.
"""

import json

from lcm_tui.engine.verify import verify
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from tests.bench.harness import installations

WINDOW = 60_000
RULE = "Never touch the billing tables."
EARLY_LINE = "ALPHA_TOKEN_17 is a line of notes"
_WRAP = f"$LCM wrap --db $R/s.db --upstream $URL --manage --summarizer offline --window {WINDOW} --"
_STALE = (
    "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation."
)


def _pads(count):
    return [
        f'seq -f "Part {n}, line %g of a long file that pads the context with plain words" 1 300' for n in range(count)
    ]


def _claude(count):
    steps = [{"tool": "Read", "input": {"file_path": "$PROJ/a.txt"}}]
    steps += [{"tool": "Bash", "input": {"command": command}} for command in _pads(count)]
    steps += [{"tool": "mcp__lcm-tui__lcm_grep", "input": {"pattern": "ALPHA_TOKEN_17"}}, {"text": "Found."}]
    commands = f"{_WRAP} claude -p '{RULE}' --allowedTools Read 'Bash(seq:*)'; claude -c -p Alone"
    return [*steps, {"error": {"message": _STALE}}, {"text": "Resumed alone."}], commands


def _codex(count):
    code = [f"(await tools.exec_command({{cmd: '{command}'}})).output" for command in ["cat a.txt", *_pads(count)]]
    code += ["await tools.mcp__lcm_tui__lcm_grep({pattern: 'ALPHA_TOKEN_17'})"]
    steps = [{"tool": "exec", "ns": "functions", "input": f"text({each})"} for each in code]
    commands = f"""{_WRAP} codex "${{CODEX_QUIET[@]}}" exec '{RULE}'; codex_builtin exec resume --last Alone"""
    return [*steps, {"text": "Found."}, {"text": "Resumed alone."}], commands


def run(quick: bool) -> None:
    count = 12 if quick else 56
    for clients in installations(quick):
        for name, (steps, commands) in {"Claude Code": _claude(count), "Codex": _codex(count)}.items():
            with clients.run({"main": steps}, commands, 600) as done:
                sent = done.requests[: count + 3]
                [info] = catalog.sessions(store := Store(done.folder / "s.db"))
                ledger = catalog.find(store, info.id)
                read = sum(len(message.text) for entry, message in ledger.originals() if entry.results) // 4
                before, last = (json.dumps(request["body"]) for request in sent[-2:])
                facts = {
                    "the rule and the project's file in every request": all(
                        RULE in text and "RULE_MARKER_7" in text for text in (json.dumps(each["body"]) for each in sent)
                    ),
                    "the early line gone, then recalled": EARLY_LINE not in before and EARLY_LINE in last,
                    "no compaction of its own": all(request["kind"] == "main" for request in sent),
                    "a sound store": not verify(store) and not ledger.find_events("error"),
                    "resumed without us": "Resumed alone." in done.output,
                }
                print(
                    f"  {name}: read {read:,} tokens in {len(ledger.calls())} calls, "
                    f"{len(ledger.find_events('compaction'))} "
                    f"compactions, largest prompt {max(each['usage'] for each in sent):,} of {WINDOW:,}"
                )
                print("".join(f"    {'yes' if holds else 'NO '} {fact}\n" for fact, holds in facts.items()), end="")
                store.close()
