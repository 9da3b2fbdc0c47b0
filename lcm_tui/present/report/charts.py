"""The page's charts. Shapes are SVG that stretches, and labels are HTML beside it, so that a phone can read them."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta

from lcm_tui.analysis.prices import dollars
from lcm_tui.analysis.report.report import Covered, Report
from lcm_tui.core.strings import compact_number, counted
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.engine.steering import undone_steps
from lcm_tui.present.kinds import in_gauge_order, kind_colour, kind_name
from lcm_tui.present.privacy import Privacy
from lcm_tui.present.report.contents import day
from lcm_tui.present.report.markup import Content, Html, Pin, html, legend_key, percent, pin_row, tag, tint
from lcm_tui.store.ledger import Ledger

_SAMPLES = 240
_MOST_MESSAGES = 2000
_COLUMNS = 160
_FEW_MARKS, _MOST_MARKS = 10, 40
_MOST_BARS = 92
_MODEL_COLOURS = ("blue", "purple", "cyan", "green", "pink")


def prompt_over_time(ledger: Ledger, session: Covered, pins: Sequence[Pin]) -> Html:
    """The prompt by kind of content at each step, the findings above it and the cost of the calls below."""
    last, cuts = ledger.head().step, sorted({*ledger.steps_of_kind("compaction")} - undone_steps(ledger))
    sharp = [step for cut in cuts for step in (cut - 1, cut)] if len(cuts) <= _MOST_MARKS else []
    steps = sorted({*sharp, *(1 + (last - 1) * index // _SAMPLES for index in range(_SAMPLES + 1))})
    totals = [view_at(ledger, step, _MOST_MESSAGES).totals for step in steps]
    layout = ledger.layout(ledger.head())
    peak, limit = max(sum(each.values()) for each in totals), layout.settings.limit
    has_limit = (
        layout.session_kind.is_ours or layout.settings.compacts_at
    ) and limit < 1.5 * peak  # Else it is a guess.
    top = 1.06 * max(1, peak, limit if has_limit else 0)

    def x(step: int) -> float:
        return (step - 1) / max(1, last - 1)

    largest = {kind: max(each.get(kind, 0) for each in totals) for kind in {kind for each in totals for kind in each}}
    kinds = list(in_gauge_order(largest))
    areas, floor = [], [0.0] * len(steps)
    for kind in kinds:
        roof = [below + each.get(kind, 0) / top for below, each in zip(floor, totals, strict=True)]
        edge = [*zip(map(x, steps), roof, strict=True), *reversed([*zip(map(x, steps), floor, strict=True)])]
        areas.append(tag("polygon", tag("title", kind_name(kind)), points=_points(edge), style=tint(kind_colour(kind))))
        floor = roof
    plot = tag(
        "div.plot",
        _grid(top, compact_number),
        _stretched(areas, "The prompt's size at each step, by kind of content"),
        tag("div.limit", tag("span", f"limit {compact_number(limit)}"), style=f"bottom:{percent(limit / top)}")
        if has_limit
        else None,
        (
            tag(
                "div.cut.many" if len(cuts) > _FEW_MARKS else "div.cut",
                title=f"Compaction after #{ledger.event(cut).position}",
                style=f"left:{percent(x(cut))}",
            )
            for cut in sharp[1::2]
        ),
    )
    legend = [legend_key(kind_name(kind), kind_colour(kind)) for kind in kinds if largest[kind] > peak / 200]
    legend += [tag("li.dashed", "compaction")] if sharp else []
    above = pin_row(pins, lambda pin: x(pin.step), "c")
    return tag("figure", above, plot, _costs(session, x), _clock(ledger, last), tag("ul.legend", legend))


def _costs(session: Covered, x: Callable[[int], float]) -> Html | None:
    calls = [call for call in session.calls() if call.number and call.cost]
    if len(calls) < 2:
        return None
    missed = {finding.step for finding in session.findings if finding.kind == "cache_miss" and not finding.is_delegated}
    columns = min(_COLUMNS, 2 * len(calls))
    ranked = sorted(calls, key=lambda call: (call.step in missed, call.cost or 0))
    dearest = {min(columns - 1, int(x(call.step) * columns)): call for call in ranked}
    top = max(call.cost or 0 for call in calls)
    bars = (
        tag(
            "a.warn" if call.step in missed else "i",
            href=f"#call{call.number}" if call.step in missed else None,
            title=f"Call {call.number}: {dollars(call.cost)}" + ", a cache miss" * (call.step in missed),
            style=f"left:{percent(column / columns)};height:{percent((call.cost or 0) / top)}",
        )
        for column, call in sorted(dearest.items())
    )
    caption = tag("span.caption", "Cost of each call", [", ", tag("b", "cache misses"), " marked"] if missed else None)
    scale = tag("div.rule", tag("span", dollars(top)), style="bottom:100%")
    return html(caption, tag("div.costs", scale, bars, style=f"--bar:{percent(0.7 / columns)}"))


def _clock(ledger: Ledger, last: int) -> Html:
    steps = [1 + (last - 1) * quarter // 4 for quarter in range(5)]
    # The first step has the time of the file's header, which a fork writes last.
    moments = [datetime.fromtimestamp(ledger.event(min(last, max(2, step))).time) for step in steps]
    is_one_day = moments[0].date() == moments[-1].date()
    is_timed = moments[-1] - moments[0] >= timedelta(minutes=2)  # A replay is not.
    times = (f"{moment:%H:%M}" if is_one_day else f"{moment.day} {moment:%b %H:%M}" for moment in moments)
    labels = (
        tag("span", f"#{max(1, ledger.event(step).position)}", tag("small", time) if is_timed else None)
        for time, step in zip(times, steps, strict=True)
    )
    return tag("div.axis", labels)


def spending_over_time(report: Report, privacy: Privacy) -> Html | None:
    """By model, for each day; over a long time, for several days at once. In tokens where nothing has a price."""
    if not report.by_day:
        return None
    first, last = min(report.by_day), max(report.by_day)
    span = math.ceil(((last - first).days + 1) / _MOST_BARS)
    starts = [first + timedelta(days) for days in range(0, (last - first).days + 1, span)]
    is_priced = bool(report.total.dollars)
    label = dollars if is_priced else compact_number
    named = [model for model, tally in report.by_model.items() if tally.dollars or not is_priced]
    colours = dict(zip(named, _MODEL_COLOURS, strict=False))
    bars: dict[date, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for (when, model), tally in report.by(lambda _, spell: (date.fromtimestamp(spell.time), spell.model)).items():
        bars[starts[bisect_right(starts, when) - 1]][colours.get(model, "faint")] += (
            tally.dollars if is_priced else tally.prompt
        )
    top = 1.06 * max(sum(bar.values()) for bar in bars.values()) or 1
    more_days = f" and the next {counted(span - 1, 'day')}" if span > 1 else ""
    columns = (
        tag(
            "div",
            (
                tag("i", style=f"{tint(colour)};height:{percent(size / top)}")
                for colour in [*_MODEL_COLOURS, "faint"]
                if (size := bars[start].get(colour))
            ),
            title=f"{day(start)}{more_days}: {label(sum(bars[start].values()))}",
        )
        for start in starts
    )
    ticks = dict.fromkeys([starts[0], starts[len(starts) // 2], starts[-1]] if len(starts) > 4 else starts)
    legend = [legend_key(privacy.masked(model) or "unnamed", colour) for model, colour in colours.items()]
    legend += [legend_key("others", "faint")] if len(named) > len(colours) else []
    legend += [tag("li", f"A bar is {span} days")] if span > 1 else []
    plot = tag("div.plot", _grid(top, lambda value: label(value).removesuffix(".00")), tag("div.days", columns))
    axis = tag("div.axis" if len(starts) > 4 else "div.axis.centred", (tag("span", day(tick)) for tick in ticks))
    return tag("figure", plot, axis, tag("ul.legend", legend))


def sparkline(curve: Sequence[int]) -> Content:
    if len(curve) < 2:
        return None
    top = max(curve) or 1
    edge = [(0.0, 0.0), *((index / (len(curve) - 1), size / top) for index, size in enumerate(curve)), (1.0, 0.0)]
    label = f"The prompt's size, up to {compact_number(top)} tokens"
    return tag("span.spark", _stretched(tag("polygon", points=_points(edge), style=tint("chart")), label), title=label)


def _grid(top: float, label: Callable[[float], str]) -> Iterator[Html]:
    unit = 10 ** math.floor(math.log10(top / 4))
    gap = next(unit * factor for factor in (1, 2, 5, 10) if top / (unit * factor) < 5)
    for value in (gap * index for index in range(int(top / gap) + 1)):
        yield tag("div.rule", tag("span", label(value)), style=f"bottom:{percent(value / top)}")


def _stretched(shapes: Content, label: str) -> Html:
    return tag("svg", shapes, viewBox="0 0 1000 1000", preserveAspectRatio="none", role="img", aria_label=label)


def _points(edge: Iterable[tuple[float, float]]) -> str:
    return " ".join(f"{1000 * x:.0f},{1000 * (1 - y):.0f}" for x, y in edge)
