"""The MCP server: another agent's read-only way into one session's history."""

from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from lcm_tui.analysis import recall
from lcm_tui.core.errors import LcmError
from lcm_tui.core.text import sendable
from lcm_tui.store import catalog
from lcm_tui.store.ledger import Ledger
from lcm_tui.transcripts.follow import Follower

_INSTRUCTIONS = (
    "The whole history of one agent session, including what compaction dropped from its prompt. Before you guess at "
    "or redo anything from earlier, find it with lcm_grep and read it with lcm_describe or lcm_expand."
)


def create_server(ledger: Ledger, transcript: Path | None = None) -> MCPServer[Any]:
    """With the `transcript` that the session came from, each answer first takes in what is new there."""
    server: MCPServer[Any] = MCPServer(
        "lcm-tui", instructions=_INSTRUCTIONS, version=version("lcm-tui"), log_level="WARNING"
    )
    tool = server.tool(annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False), structured_output=False)
    follower = Follower(ledger.store, transcript) if transcript else None

    def answer(read: Callable[..., str], *arguments: object) -> str:
        try:
            if follower:
                follower.poll()
            current = catalog.find(ledger.store, (follower and follower.session) or ledger.id)
            return sendable(read([current], *arguments))
        except LcmError as error:
            raise ToolError(sendable(str(error))) from error

    @tool
    def lcm_grep(pattern: str, mode: Literal["text", "regex", "words", "hybrid"] = "text", offset: int = 0) -> str:
        """Search every original message. `text` is an exact substring, `regex` is RE2, and `words` is ranked."""
        return answer(recall.grep, pattern, mode, offset)

    @tool
    def lcm_describe(id: str, offset: int = 0) -> str:
        """Read one message (msg_…), or a summary (sum_…) with its children. Each page gives the next offset."""
        return answer(recall.describe, id, offset)

    @tool
    def lcm_expand(id: str, offset: int = 0) -> str:
        """Read all the original messages under a summary. Each page gives the next offset."""
        return answer(recall.expand, id, offset)

    return server
