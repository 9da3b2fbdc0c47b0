"""Sessions and their parts as lines for people."""

import json
from collections.abc import Container, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import groupby
from typing import TYPE_CHECKING

from lcm_tui.analysis.costs import Charge
from lcm_tui.cli.output import Line, indented, table
from lcm_tui.core.events import Call, Entry, Event, Original, SessionInfo
from lcm_tui.core.ids import short
from lcm_tui.core.messages import Block, Origin, content_text
from lcm_tui.core.strings import compact_number, counted, one_line, span_label
from lcm_tui.core.summaries import Summary
from lcm_tui.engine.prompt.assembly import fidelity, row_text
from lcm_tui.engine.prompt.view import Row, View, item_tokens
from lcm_tui.present.changes import SizeChange, signed
from lcm_tui.present.kinds import SPEAKERS, kind_name
from lcm_tui.store.ledger import Ledger

if TYPE_CHECKING:
    from lcm_tui.engine.session import Outcome

ID = "cyan"
_SPEAKER_STYLES = {"human": "bold green", "agent": "bold blue", "tool": "bold yellow", "injected": "dim"}
_DEEPEST_INDENT = 12
_GAUGE_CELLS = 30

_OPAQUE_KEYS = ("hash", "summaries", "conversation", "opening", "line", "summary_mark")


def main_sessions(found: Sequence[SessionInfo]) -> Iterable[Line]:
    """A replay for each strategy would bury the rest, so they are only counted."""
    if not found:
        return [["No sessions yet. Try `lcm-tui demo`, `lcm-tui import FILE` or `lcm-tui chat`."]]
    replays = sum(info.relation == "replay" for info in found)
    more: list[Line] = [[(f"And {counted(replays, 'replay')}, which --json lists.", "dim")]] if replays else []
    return [*sessions([info for info in found if info.relation != "replay"]), *more]


def sessions(found: Sequence[SessionInfo]) -> Iterable[Line]:
    rows: list[Line] = [
        [
            (info.id, ID),
            _clock(info.last_active)[:-3],
            info.relation or info.session_kind,
            f"{info.messages:,}",
            info.title,
        ]
        for info in found
        if info.relation != "map"  # There is one for each item.
    ]
    return table(["session", "updated", "kind", ">messages", "title"], rows)


def messages(originals: Iterable[Original]) -> Iterator[Line]:
    for entry, message in originals:
        facts = f" · {counted(entry.tokens, 'token')}"
        yield [f"#{entry.position} ", speaker(entry.origin), " ", (entry.id, ID), (facts, "dim")]
        for block in message.content:
            yield from _block(block)
        yield []


def _block(block: Block) -> Iterator[Line]:
    text = content_text([block])
    if block["type"] == "tool_use":
        yield ["  ", (f"→ {one_line(block['name'])}", "magenta")]
        yield from indented(text.removeprefix(block["name"]).lstrip("\n"), margin="    ")
    elif text:
        yield from indented(text, "dim italic" if block["type"] == "thinking" else "")
    else:
        yield ["  ", (f"({one_line(block['type'])} without text)", "dim")]


def dag(view: View) -> Iterator[Line]:
    yield from gauge(view)
    rows: list[Line] = []
    for is_summary, items in groupby(view.context, lambda item: isinstance(item, Summary)):
        run = list(items)
        if is_summary:
            rows += _tree(view, [item for item in run if isinstance(item, Summary)])
        else:
            tokens = compact_number(view.scaled(sum(item_tokens(view.layout, item) for item in run)))
            about = (f"{counted(len(run), 'message')}, not summarized", "dim")
            rows.append([f"● {span_label(run[0].first, run[-1].last)}", tokens, tokens, "", about])
    if rows:
        yield from table(["messages", ">tokens in", ">out", "summary", "topic"], rows)
    if any(summary.children for summary in view.summaries):
        yield from [[], [("● is in the prompt. Under a summary are those that it was made from.", "dim")]]


def _tree(view: View, roots: list[Summary]) -> Iterator[Line]:
    from lcm_tui.present.audit import summary_warning
    from lcm_tui.present.turns import topic

    stack = [(root, "● ", "") for root in reversed(roots)]
    while stack:
        summary, branch, trunk = stack.pop()
        sizes = _sizes(view, summary)
        name, warning = topic(view.dag, summary), summary_warning(summary)
        about = (f"⚠ {warning} · {name}", "yellow") if warning else name
        yield [branch + span_label(summary.first, summary.last), *sizes, (summary.id, ID), about]
        for rank, child in enumerate(reversed(view.dag.below(summary))):
            fork, under = ("├─ ", "│  ") if rank else ("└─ ", "   ")
            stack.append((child, f"  {trunk}{fork}", (trunk + under)[: 3 * _DEEPEST_INDENT]))


def _sizes(view: View, summary: Summary) -> list[str]:
    return [compact_number(view.scaled(summary.source_tokens)), compact_number(view.size_of(summary))]


def summary_heading(view: View, summary: Summary) -> Line:
    from lcm_tui.present.audit import how_written, summary_warning

    sizes = " → ".join(_sizes(view, summary)) + " tokens"
    warning = f"  ⚠ {summary_warning(summary)}" * (summary.is_fallback or summary.stale)
    name = f"Summary of {span_label(summary.first, summary.last)}"
    return [(name, "bold"), (f" · {sizes} · {how_written(summary)} · ", "dim"), (summary.id, ID), (warning, "yellow")]


def gauge(view: View) -> Iterator[Line]:
    limit = view.layout.settings.limit
    used = min(_GAUGE_CELLS, round(_GAUGE_CELLS * view.tokens / limit))
    whose = view.layout.session_kind if view.layout.session_kind.is_ours else f"as recorded, {fidelity(view)}"
    bar: Line = [("█" * used, "blue" if view.tokens <= limit else "red"), ("░" * (_GAUGE_CELLS - used), "dim")]
    yield [
        *bar,
        (f"  {view.tokens:,} / {limit:,} tokens", "bold"),
        (f" · after #{view.position} · {whose}", "dim"),
    ]
    yield []


def prompt(view: View) -> Iterator[Line]:
    yield from gauge(view)
    yield from table(["part", "id", "messages", ">tokens", "text"], (_prompt_row(view, row) for row in view.rows))


def _part_name(kind: str) -> str:
    return kind if kind == "summary" else kind_name(kind)


def _prompt_row(view: View, row: Row) -> Line:
    from lcm_tui.present.turns import topic

    source = row.source
    text = topic(view.dag, source) if isinstance(source, Summary) else one_line(row_text(view, row))
    if not isinstance(source, Summary | Entry):
        return [_part_name(row.kind), "", "", f"{row.tokens:,}", (text, "dim")]
    part = (
        speaker(source.origin)
        if isinstance(source, Entry) and row.kind in ("message", "tool_result")
        else _part_name(row.kind)
    )
    return [part, (short(row.id), ID), span_label(source.first, source.last), f"{row.tokens:,}", text]


def calls(ledger: Ledger, found: Sequence[tuple[Call, Charge]]) -> Iterable[Line]:
    if not found:
        return [["This session has no model calls."]]
    is_timed = any(call.latency is not None for call, _ in found)
    return table(
        [
            ">call",
            ">after",
            "time",
            ">estimated",
            ">recorded",
            ">error",
            ">cached",
            ">output",
            ">cost",
            *[">took"] * is_timed,
            "model",
        ],
        [_call_row(call, charge, ledger.event(call.step).position, is_timed) for call, charge in found],
    )


def _call_row(call: Call, charge: Charge, position: int, is_timed: bool) -> Line:
    reported = ["–"] * 5
    if call.usage and (size := call.usage.prompt):
        reported = [f"{size:,}", f"{call.estimated / size - 1:+.1%}", f"{call.usage.cache_read / size:.0%}"]
        cost = "copy" if call.usage.copied else "–" if charge.cost is None else f"${charge.cost:.3f}"
        reported += [f"{call.usage.output:,}", cost]
    reported += ["–" if call.latency is None else f"{call.latency:.1f} s"] * is_timed
    return [
        str(call.number),
        f"#{position}",
        (_clock(charge.time)[-8:-3], "dim"),
        f"{call.estimated:,}",
        *reported,
        (one_line(call.model), "dim"),
    ]


def events(found: Sequence[Event], undone: Container[int]) -> Iterable[Line]:
    return table(
        [">step", "time", "kind", ">tokens", "details"], (_event_row(each, each.step in undone) for each in found)
    )


def _event_row(event: Event, is_undone: bool) -> Line:
    routine = event.kind in ("message", "call")
    shown = {name: value for name, value in event.data.items() if value and name not in _OPAQUE_KEYS}
    details = "  ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in shown.items())
    details = f"#{event.position}" if event.kind == "message" else one_line(details)
    kind = (f"{event.kind} (undone)", "dim") if is_undone else (event.kind, "" if routine else "bold magenta")
    return [str(event.step), (_clock(event.time), "dim"), kind, f"{event.meter.tokens:,}", details]


def outcome(outcome: "Outcome", items: Sequence[SizeChange] = ()) -> Iterator[Line]:
    yield [outcome.reason]
    if outcome.before != outcome.after:
        yield ["Prompt: ", (f"{outcome.before:,} → {outcome.after:,}", "bold"), " tokens."]
    for item in items if len(items) > 1 else ():
        yield [f"{signed(item.tokens):>12}  ", (item.what, "dim")]


def speaker(origin: Origin) -> tuple[str, str]:
    return SPEAKERS[origin], _SPEAKER_STYLES[origin]


def _clock(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).strftime("%Y-%m-%d %H:%M:%S")
