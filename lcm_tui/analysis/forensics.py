"""What fills a prompt's budget."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from lcm_tui.analysis.outlook import compaction_outlook
from lcm_tui.analysis.tool_calls import FileRead, call_label, file_read, tool_group
from lcm_tui.core.events import Entry
from lcm_tui.core.messages import Block
from lcm_tui.core.progress import Progress
from lcm_tui.core.strings import one_line, span_label
from lcm_tui.core.summaries import Summary
from lcm_tui.core.tokens import block_tokens
from lcm_tui.engine.prompt.view import Row, View, shown_message

_HEAVIEST = 10
_ROWS_AT_A_TIME = 200
_UNKNOWN_CALL: Block = {"type": "tool_use", "name": "(unknown tool)"}
_FIXED_LABELS = {
    "system": "system prompt",
    "tools": "tool definitions",
    "names": "name index",
    "unseen": "not in the log (system prompt, tools)",
    "earlier": "earlier messages",
}


class Heavy(NamedTuple):
    row: Row
    label: str
    share: float
    """Of the prompt."""


class ToolTotal(NamedTuple):
    tool: str
    calls: int
    input_tokens: int
    result_tokens: int

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.result_tokens


class RepeatedRead(NamedTuple):
    path: str
    positions: list[int]
    """Of the results."""
    wasted: int
    """The tokens of those that a later read of the same lines makes redundant."""


@dataclass(frozen=True, slots=True)
class Forensics:
    """Each list has the largest first."""

    heaviest: list[Heavy]
    by_tool: list[ToolTotal]
    repeated_reads: list[RepeatedRead]
    outlook: str
    """Why compaction is or is not due."""


class _ToolEvent(NamedTuple):
    """A tool call, or a result with its call."""

    row: Row
    position: int
    call: Block
    is_result: bool
    failed: bool
    tokens: int


def forensics(view: View, progress: Progress | None = None) -> Forensics:
    uses = list(_tool_uses(view, progress))
    rows = heapq.nlargest(_HEAVIEST, view.rows, key=lambda row: row.tokens)
    heaviest = [Heavy(row, _label(view, row, uses), row.tokens / view.tokens) for row in rows if row.tokens]
    return Forensics(heaviest, _by_tool(uses), _repeated_reads(uses), compaction_outlook(view).text)


def _tool_uses(view: View, progress: Progress | None) -> Iterator[_ToolEvent]:
    """Each row's tokens are shared out among its blocks, so that the totals agree with the gauge."""
    calls: dict[str, Block] = {}
    for index, row in enumerate(view.rows):
        if progress and index % _ROWS_AT_A_TIME == 0:
            progress(index, len(view.rows))
        entry = row.source
        if not isinstance(entry, Entry) or not (entry.calls or entry.results) or row.kind == "task":
            continue
        if entry.calls or row.kind != "tool_result":
            asker = entry if entry.calls else view.ledger.entry(max(1, entry.position - 1))
            calls |= {call["id"]: call for call in view.ledger.message(asker).blocks("tool_use")}
        content = shown_message(view.ledger, view.layout, entry).content
        sizes = [block_tokens(block) for block in content] if len(content) > 1 else [1] * len(content)
        for block, size in zip(content, sizes, strict=True):
            if (is_result := block["type"] == "tool_result") or block["type"] == "tool_use":
                call = calls.get(block["tool_use_id" if is_result else "id"], _UNKNOWN_CALL)
                tokens = row.tokens * size // sum(sizes)
                yield _ToolEvent(row, entry.position, call, is_result, bool(block.get("is_error")), tokens)


def _by_tool(uses: list[_ToolEvent]) -> list[ToolTotal]:
    grouped: dict[str, list[_ToolEvent]] = defaultdict(list)
    for use in uses:
        grouped[tool_group(use.call)].append(use)
    totals = []
    for tool, group in grouped.items():
        inputs = [use.tokens for use in group if not use.is_result]
        totals.append(ToolTotal(tool, len(inputs), sum(inputs), sum(use.tokens for use in group) - sum(inputs)))
    return sorted(totals, key=lambda total: -total.tokens)


def _repeated_reads(uses: list[_ToolEvent]) -> list[RepeatedRead]:
    reads: dict[str, list[tuple[FileRead, _ToolEvent]]] = defaultdict(list)
    for use in uses:
        if use.is_result and not use.failed and (read := file_read(use.call)):
            reads[read.path].append((read, use))
    repeated = []
    for path, group in reads.items():
        newest = {read.part: use for read, use in group}
        positions, wasted = set(), 0
        for read, use in group:
            whole = newest.get("", use)
            if (later := whole if whole.position > use.position else newest[read.part]) is not use:
                positions |= {use.position, later.position}
                wasted += use.tokens
        if positions:
            repeated.append(RepeatedRead(path, sorted(positions), wasted))
    return sorted(repeated, key=lambda read: -read.wasted)


def _label(view: View, row: Row, uses: list[_ToolEvent]) -> str:
    source = row.source
    if isinstance(source, Summary):
        return f"summary of {span_label(source.first, source.last)}"
    if not isinstance(source, Entry):
        return _FIXED_LABELS.get(row.kind, row.kind)
    if own := [use for use in uses if use.row is row]:
        largest = max(own, key=lambda use: use.tokens)
        others = f" and {len(own) - 1} more" if len(own) > 1 else ""
        return f"#{source.position} {'result of' if largest.is_result else 'call'} {call_label(largest.call)}{others}"
    author = "you" if source.origin == "human" else source.origin
    return f"#{source.position} {author}: {one_line(view.ledger.message(source).text, 80)}"
