"""Claude Code logs whose usage follows a cache, with a clock that the test moves."""

from datetime import UTC, datetime

from lcm_tui.core.tokens import content_tokens
from tests.support.transcripts import ClaudeLog, lines, text, use

BEGINNING = datetime(2026, 3, 2, 12, tzinfo=UTC).timestamp()
PREAMBLE = 20_000
SONNET = "claude-sonnet-4-5"
INPUT, OUTPUT, READ, WRITE = 3e-6, 15e-6, 0.3e-6, 3.75e-6


def source(name, count=300):
    return "\n".join(f"def {name}_{number}(cart): return cart.total * {number}" for number in range(count))


class Work(ClaudeLog):
    """Every call finds the last one's prompt in the cache, unless it is told to miss."""

    def __init__(self, name="s", folder="/srv/shop", time=BEGINNING, model=SONNET, for_an_hour=False):
        super().__init__()
        self.name, self.folder, self.time, self.model, self.for_an_hour = name, folder, time, model, for_an_hour
        self.size, self.cached = PREAMBLE, 0

    def add(self, type, parent="", **fields):
        self.time += 2
        stamp = datetime.fromtimestamp(self.time, UTC).isoformat()
        return super().add(type, parent, **{"timestamp": stamp, "cwd": self.folder, "sessionId": self.name} | fields)

    def user(self, content, parent="", **fields):
        self.size += content_tokens([text(content)] if isinstance(content, str) else content)
        return super().user(content, parent, **fields)

    def reply(self, *blocks, miss=False, output=None, parent=""):
        blocks = blocks or [text("Done.")]
        read, size = 0 if miss else min(self.cached, self.size), content_tokens(blocks)
        usage = {
            "input_tokens": 0,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": self.size - read,
            "cache_creation": {"ephemeral_1h_input_tokens": (self.size - read) * self.for_an_hour},
            "output_tokens": output or size,
        }
        id, self.cached, self.size = f"{self.name}_{len(self)}", self.size, self.size + size
        for block in blocks:
            message = {"id": f"msg_{id}", "role": "assistant", "model": self.model, "content": [block], "usage": usage}
            uuid, parent = self.add("assistant", parent, message=message, requestId=f"req_{id}"), ""
        return uuid

    def turn(self, words="Go on.", **how):
        self.user(words)
        return self.reply(**how)

    def tool(self, name, result, **arguments):
        id = f"toolu_{self.name}_{len(self)}"
        self.reply(use(id, name, **arguments))
        self.result(id, result)

    def chat(self, count):
        for number in range(count):
            self.turn(f"Step {number}.")

    def compact(self, summary="The cart was discussed."):
        self.add("system", None, subtype="compact_boundary", logicalParentUuid=self[-1]["uuid"])
        self.size = self.cached = PREAMBLE
        self.user(summary, isCompactSummary=True)

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(lines(self))
        return path


def troubled(name="s", **options):
    """A finding of most kinds, and a correction."""
    work = Work(name, **options)
    work.turn("Fix the cart. Never edit the generated client by hand. Always write money amounts in integer cents.")
    work.tool("Read", source("cart"), file_path="/srv/shop/cart.py")
    work.tool("Bash", source("log", 900), command="cd /srv/shop && cat build.log | tail -n 900")
    work.chat(14)
    work.time += 1200
    work.turn(miss=True)
    work.compact()
    work.tool("Read", source("cart"), file_path="/srv/shop/cart.py")
    work.turn("I told you: always write money amounts in integer cents.")
    work.chat(3)
    return work
