"""What `lcm_grep`, `lcm_describe` and `lcm_expand` tell a model, a page at a time.

`ledgers` are the sessions that the caller may read, its own first. `budget` is a page's size in base tokens.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TypedDict

from lcm_tui.analysis.search import Query
from lcm_tui.core.errors import BadInput, NotFound
from lcm_tui.core.events import Entry
from lcm_tui.core.messages import THINKING, Block, Message, content_text
from lcm_tui.core.strings import counted, one_line, span_label
from lcm_tui.core.summaries import Summary
from lcm_tui.core.tokens import text_tokens
from lcm_tui.engine.prompt.budget import largest_result
from lcm_tui.engine.prompt.dag import Dag, Item, find_item
from lcm_tui.engine.prompt.view import View, view_at
from lcm_tui.engine.search import finding
from lcm_tui.store import catalog
from lcm_tui.store.ledger import Ledger
from lcm_tui.store.search import exact, texts

PAGE_TOKENS = 5000
_HEADING_TOKENS = 90
_MOST_CHARACTERS_PER_TOKEN = 13
_HITS_PER_PAGE = 20
_GREP_MARK = "[lcm_grep: "
_SEARCH_RESULT = re.compile(r"\[lcm_grep: (?:no message matches|(?:at least )?[\d,]+ match)")
_SCRIPTED_SEARCH = re.compile(r"\btools\.\w*lcm_grep\(")
_SPEAKERS = {"human": "user", "agent": "assistant", "tool": "tool result", "injected": "client"}
_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,40}(?:\.0)?")
"""Models also write one as a string, or with a point."""

Reach = Iterable[Ledger]
"""A sequence is searched whole. Any other iterable is read only until a page is full."""
Whose = Callable[[Ledger], str]
"""Names a session to the model, or gives an empty string."""


class ToolSchema(TypedDict):
    name: str
    description: str
    input_schema: dict[str, object]


def _tool(name: str, description: str, subject: str, **more: object) -> ToolSchema:
    offset = {"type": "integer", "minimum": 0, "description": "As the page before gave it."}
    properties = {subject: {"type": "string"}, **more, "offset": offset}
    schema: dict[str, object] = {"type": "object", "properties": properties, "required": [subject]}
    return {"name": name, "description": description, "input_schema": schema}


TOOLS = [
    _tool(
        "lcm_grep",
        "Search every original message, summarized ones too. Each hit has an id for lcm_describe.",
        "pattern",
        mode={
            "type": "string",
            "enum": list(finding.MODES),
            "description": "text (the default) is an exact substring, regex is RE2, and words is ranked.",
        },
    ),
    _tool("lcm_describe", "Read one message (msg_…), or a summary (sum_…) with its children, a page at a time.", "id"),
    _tool("lcm_expand", "Read all the original messages under a summary, a page at a time.", "id"),
]


def page_tokens(ledger: Ledger) -> int:
    """A size that stays well clear of that at which a page would itself enter the prompt as a reference."""
    head = ledger.head()
    return min(PAGE_TOKENS, int(largest_result(ledger.layout(head).settings.limit) / head.meter.scale) * 2 // 3)


def lineage(ledger: Ledger) -> list[Ledger]:
    """The session, then those of the agents that delegated to it."""
    ledgers = [ledger]
    with suppress(NotFound):
        while (info := catalog.info(ledgers[-1])).relation in ("subagent", "map") and info.parent:
            ledgers.append(catalog.find(ledger.store, info.parent))
    return ledgers


def answer(
    reach: Reach, name: str, arguments: Mapping[str, object], budget: int = PAGE_TOKENS, whose: Whose | None = None
) -> str:
    """Runs one of `TOOLS` on the arguments that a model gave. Its mistakes raise BadInput or NotFound."""
    if name not in (names := [tool["name"] for tool in TOOLS]):
        raise NotFound(f"There is no tool {one_line(name, 60)!r}; choose from {', '.join(names)}.")
    key = "pattern" if name == "lcm_grep" else "id"
    subject, mode, offset = arguments.get(key), arguments.get("mode") or "text", arguments.get("offset") or 0
    if not isinstance(subject, str) or not isinstance(mode, str):
        raise BadInput(f"{name} needs a string '{'mode' if isinstance(subject, str) else key}'.")
    if not _WHOLE_NUMBER.fullmatch(str(offset)):
        raise BadInput("The offset must be a whole number, as the last page gave it.")
    start = int(str(offset).partition(".")[0])
    if name == "lcm_grep":
        return grep(reach, subject, mode, start, budget, whose)
    return (describe if name == "lcm_describe" else expand)(reach, subject, start, budget)


def grep(
    ledgers: Reach,
    pattern: str,
    mode: str = "text",
    offset: int = 0,
    budget: int = PAGE_TOKENS,
    whose: Whose | None = None,
) -> str:
    """The matching messages after the first `offset`, under the summaries that cover them."""
    found, is_all = _found(ledgers, pattern, mode, offset + _HITS_PER_PAGE)
    if not found:
        advice = " The mode `text` is exact and case-sensitive; `words` is looser." if mode == "text" else ""
        return f"{_GREP_MARK}no message matches.{advice}]"
    _check_offset(offset, len(found) - 1)
    page = found[offset : offset + _HITS_PER_PAGE]
    views = {ledger: view_at(ledger, most_messages=1) for ledger in dict(page)}
    groups: dict[str, list[str]] = {}
    room, end = budget - _HEADING_TOKENS, offset
    for ledger, position in page:
        [hit] = finding.hits(views[ledger], [position], pattern, mode)
        group = _group_heading(views[ledger], position, whose(ledger) if whose else _if_parent(ledgers, ledger))
        line = _hit_line(ledger, hit, budget)
        room -= text_tokens(line if group in groups else group + line) + 3
        if room < 0 and groups:
            break
        groups.setdefault(group, []).append(line)
        end += 1
    onward = f" Next: offset {end}." if end < len(found) else ""
    count = ("" if is_all else "at least ") + counted(len(found), "match", "matches")
    heading = f"{_GREP_MARK}{count}, showing {offset + 1} to {end}.{onward}]"
    return "\n".join([heading, *(line for group, lines in groups.items() for line in [group, *lines])])


def describe(ledgers: Reach, id: str, offset: int = 0, budget: int = PAGE_TOKENS) -> str:
    """A message's text, or a summary's with the list of its children."""
    ledger, item = _find(ledgers, id)
    if isinstance(item, Entry):
        covering = view_at(ledger, most_messages=1).covering(item.position)
        about = _message_label(item) + (f", under {covering.id}" if covering else "")
        return page(about, ledger.message(item).text or "(no text)", offset, budget)
    children = [_child_line(ledger, child) for child in Dag(ledger).children(item)]
    files = [f"Files: {' '.join(item.files)}"] if item.files else []
    return page(_summary_label(item), "\n".join([item.text, *files, "", "Made from:", *children]), offset, budget)


def expand(ledgers: Reach, id: str, offset: int = 0, budget: int = PAGE_TOKENS) -> str:
    """All the original messages under a summary."""
    ledger, item = _find(ledgers, id)
    pieces: list[str] = []
    skipped = held = 0
    for text in _labelled_texts(ledger, item):
        if not pieces and skipped + len(text) <= offset:
            skipped += len(text)
            continue
        pieces.append(text)
        held += len(text)
        if skipped + held - offset > budget * _MOST_CHARACTERS_PER_TOKEN:
            break
    return page(f"{item.id}, messages {span_label(item.first, item.last)}", "".join(pieces), offset, budget, skipped)


def page(about: str, text: str, offset: int, budget: int, text_start: int = 0) -> str:
    """One line of heading, then the text from character `offset`. Without their headings, pages join exactly."""
    _check_offset(offset, text_start + len(text))
    room = max(budget - _HEADING_TOKENS, budget // 2, 4)
    piece = text[offset - text_start : offset - text_start + room * _MOST_CHARACTERS_PER_TOKEN]
    while (tokens := text_tokens(piece)) > room:
        piece = piece[: max(1, int(len(piece) * room / tokens * 0.98))]
    end = offset + len(piece)
    onward = f"Next: offset {end}." if end < text_start + len(text) else "This is the end."
    return f"[{about}. Characters {offset} to {end}. {onward}]\n{piece}"


def _check_offset(offset: int, most: int) -> None:
    if not 0 <= offset <= most:
        raise BadInput(f"The offset must be between 0 and {most}.")


def _find(ledgers: Reach, id: str) -> tuple[Ledger, Item]:
    for ledger in ledgers:
        with suppress(NotFound):
            return ledger, find_item(ledger, id.strip())
    raise NotFound(f"Nothing in this history has the id {one_line(id, 60)!r}; lcm_grep gives ids.")


def _found(ledgers: Reach, pattern: str, mode: str, enough: int) -> tuple[list[tuple[Ledger, int]], bool]:
    """The matches, and whether they are all."""
    if isinstance(ledgers, Sequence):
        return [(ledger, position) for ledger in ledgers for position in _matches(ledger, pattern, mode)], True
    found: dict[str, tuple[Ledger, int]] = {}
    for ledger in ledgers:
        for position in _matches(ledger, pattern, mode):
            found.setdefault(ledger.entry(position).id, (ledger, position))  # A resumed session repeats its past.
        if len(found) > enough:
            return list(found.values()), False
    return list(found.values()), True


def _matches(ledger: Ledger, pattern: str, mode: str) -> list[int]:
    """Without earlier searches, which would match themselves and grow with every page."""
    positions = finding.find(ledger, pattern, mode)
    suspects = set(positions) & set(exact(ledger, "lcm_grep")) if positions else set()
    query = Query(pattern, mode)
    echoes = {p for p in suspects if not _matches_besides_searches(ledger.message(ledger.entry(p)), query)}
    return [position for position in positions if position not in echoes]


def _matches_besides_searches(message: Message, query: Query) -> bool:
    rest = [block for block in message.content if not _is_search(block)]
    said = [block for block in rest if block["type"] not in THINKING]
    return len(rest) == len(message.content) or query.matches(content_text(said))


def _is_search(block: Block) -> bool:
    """Codex calls a tool from a script, and puts a few lines of its own before the result."""
    if block["type"] == "tool_use":
        return block["name"].endswith("lcm_grep") or _SCRIPTED_SEARCH.search(content_text([block])) is not None
    return block["type"] == "tool_result" and _SEARCH_RESULT.search(content_text([block]), 0, 300) is not None


def _if_parent(ledgers: Reach, ledger: Ledger) -> str:
    return "" if isinstance(ledgers, Sequence) and ledger is ledgers[0] else f"parent session {ledger.id}"


def _group_heading(view: View, position: int, session: str) -> str:
    whose = f" (in {session})" if session else ""
    if summary := view.covering(position):
        return f"Under {summary.id}, {span_label(summary.first, summary.last)}{whose}:"
    return f"Not summarized{whose}:"


def _hit_line(ledger: Ledger, hit: finding.Hit, budget: int) -> str:
    where = ""
    if hit.match and hit.entry.tokens > budget:
        where = f", at offset {ledger.message(hit.entry).text.find(hit.match)}"
    return f"  {_message_label(hit.entry)}{where}: {one_line(hit.snippet, min(330, budget // 4))}"


def _message_label(entry: Entry) -> str:
    return f"{entry.id} #{entry.position} {_SPEAKERS[entry.origin]}"


def _summary_label(summary: Summary) -> str:
    span = span_label(summary.first, summary.last)
    return f"{summary.id}, a depth {summary.depth} summary of {span} ({summary.source_tokens:,} tokens)"


def _child_line(ledger: Ledger, child: Item) -> str:
    if isinstance(child, Summary):
        return f"{_summary_label(child)}: {one_line(child.text, 80)}"
    return f"{_message_label(child)} ({child.tokens:,} tokens): {one_line(ledger.message(child).text, 80)}"


def _labelled_texts(ledger: Ledger, item: Item) -> Iterator[str]:
    for first in range(item.first, item.last + 1, 200):
        last = min(item.last, first + 199)
        for entry, (_, text) in zip(ledger.entries(first, last), texts(ledger, first, last), strict=True):
            yield f"--- {_message_label(entry)}\n{text}\n"
