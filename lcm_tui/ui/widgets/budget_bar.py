"""The window as a stacked bar, with a legend in the same order."""

from lcm_tui.analysis.outlook import compaction_outlook, thresholds
from lcm_tui.core.strings import compact_number
from lcm_tui.engine.prompt.view import View
from lcm_tui.present.kinds import in_gauge_order, kind_colour, kind_name
from lcm_tui.ui.look.lines import Line, fit, joined, merged, spread, width_of
from lcm_tui.ui.widgets.canvas import Canvas

_LOOK_BACK = 12
_SHORT_NAMES = {"unseen": "unlogged", "system": "system", "tool_result": "results", "task": "request", "kept": "kept"}


class BudgetBar(Canvas):
    DEFAULT_CSS = "BudgetBar { height: 2; padding: 0 1; }"

    def __init__(self, view: View) -> None:
        super().__init__()
        self._view = view

    def show(self, view: View) -> None:
        if view is not self._view:
            self._view = view
            self.repaint()

    def draw(self, width: int, height: int) -> list[Line]:
        view = self._view
        totals = in_gauge_order(view.totals)
        figures = self._figures(wide=width >= 140)
        # In coarse steps, so that the bar does not change length with every figure.
        room = next((room for room in (36, 44, 52, 62) if width_of(figures) < room), width // 2)
        gauge = spread(_gauge(view, totals, max(4, width - room)), figures, width)
        legend = _legend(totals, width)
        reserve: Line = [("╌ kept for the reply ", "faint"), (compact_number(view.layout.settings.reserve), "dim")]
        has_room = width_of(legend + reserve) + 2 < width and view.layout.truth.is_ours
        return [gauge, spread(legend, reserve, width) if has_room else fit(legend, width)]

    def _figures(self, wide: bool) -> Line:
        view, outlook = self._view, compaction_outlook(self._view)
        ours = view.layout.truth.is_ours
        words = "bad" if ours and view.tokens > view.budget.limit else "warn" if outlook.is_near else ""
        used = ("≈" if view.event.meter.pending else "") + compact_number(view.tokens)
        most = view.budget.limit if ours else view.layout.settings.window
        parts: list[Line] = [
            [(used, f"bold {words}"), (f" / {compact_number(most)}", "dim")],
            [(outlook.brief, words or "dim")],
        ]
        recent = view.ledger.events(view.step - _LOOK_BACK, view.step) if wide else []
        if (usage := next((event.usage for event in reversed(recent) if event.usage), None)) and usage.prompt:
            parts.append([(f"{usage.cache_read / usage.prompt:.0%} cached", "dim")])
        if took := next((event.data["latency"] for event in reversed(recent) if "latency" in event.data), 0):
            parts.append([(f"took {took:.1f} s", "dim")])
        return joined(parts)


def _legend(totals: dict[str, int], width: int) -> Line:
    """Where room is short it is set closer, and then loses its smallest parts."""
    shown, is_tight = dict(totals), False
    while True:
        parts: list[Line] = []
        for kind, tokens in shown.items():
            words, name = kind_colour(kind), (is_tight and _SHORT_NAMES.get(kind)) or kind_name(kind)
            parts.append([("■" if is_tight else "■ ", words), (f"{name} ", "dim"), (compact_number(tokens), "")])
        legend = joined(parts, (" " if is_tight else "   ", ""))
        if width_of(legend) <= width or len(shown) < 2:
            return legend
        if is_tight:
            del shown[min(shown, key=shown.__getitem__)]
        is_tight = True


def _gauge(view: View, totals: dict[str, int], width: int) -> Line:
    budget = view.budget
    per_cell = max(view.layout.settings.window, view.tokens) / width
    cells: Line = []
    running = 0
    for kind, tokens in totals.items():
        running += tokens
        cells += [("▇", kind_colour(kind))] * max(1, round(running / per_cell) - len(cells))
    limit = round(budget.limit / per_cell) if view.layout.truth.is_ours else width
    cells += [("▇", "resting")] * (limit - len(cells))
    cells += [("╌", "faint")] * (width - len(cells))
    for name, tokens in thresholds(view):
        if name != "window":
            cells[min(round(tokens / per_cell), width - 1)] = ("│", "bad") if name == "limit" else ("┊", "warn")
    return merged(cells[:width])
