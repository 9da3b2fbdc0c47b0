"""Stored sessions, and those that other agents left in their usual folders."""

import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Set
from datetime import date, datetime
from functools import partial
from pathlib import Path
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import Input

from lcm_tui.agent.options import SMALL_WINDOW
from lcm_tui.analysis.prices import dollars
from lcm_tui.analysis.report.gathering import glances
from lcm_tui.analysis.search import not_imported
from lcm_tui.core.errors import LcmError
from lcm_tui.core.events import Entry
from lcm_tui.core.progress import Progress
from lcm_tui.core.strings import compact_number, counted, duration, one_line
from lcm_tui.present.hits import around
from lcm_tui.store import catalog
from lcm_tui.store.ledger import Ledger
from lcm_tui.transcripts import samples
from lcm_tui.ui.look.lines import MATCH, Line, fit, joined, key_hints, width_of, wrap
from lcm_tui.ui.screens import listing as finding
from lcm_tui.ui.screens.listing import ListedSession, SaidIn, flattened, listings, worked_on
from lcm_tui.ui.state import Navigation
from lcm_tui.ui.widgets.canvas import Bar, Canvas, Caption
from lcm_tui.ui.widgets.rows import Rows
from lcm_tui.ui.work import Guarded, Latest, tell

# The picker's list, and the preview below it.

_ROOMY, _WIDE = 100, 150
_ROOM_FOR_PREVIEW = 24
_WEEK = 7 * 86_400
_LEAD_IN = 24
"""Characters of a snippet before its match."""


class Start(NamedTuple):
    title: str
    about: str
    preview: str


class Heading(NamedTuple):
    title: str
    is_first: bool


NEW_CHAT = Start("New chat", "a live agent in this folder", "Talk to a model, and watch its memory as you go.")
SMALL_CHAT = Start(
    "New chat, small window",
    f"{compact_number(SMALL_WINDOW)} tokens: see summaries within minutes",
    "The same, in a window so small that the first summaries come after a few turns.",
)
DEMO = Start("Play the demo", "a scripted session; needs no key", "See a rule get lost in a compaction, and find it.")
Choice = Start | ListedSession | SaidIn
Row = Choice | Heading


def all_rows(roots: list[ListedSession], unfolded: Set[str]) -> list[Row]:
    running = [root for root in roots if root.is_running]
    rows: list[Row] = [*under("Running now", running, unfolded, True), *[Heading("", False)] * bool(running)]
    rows += [NEW_CHAT, SMALL_CHAT, DEMO]
    today, period = date.today(), ""
    for root in roots[len(running) :]:
        if (name := _period(worked_on(root), today)) != period:
            rows.append(Heading(period := name, len(rows) == 3))
        rows += [root, *root.derived] if root.source in unfolded else [root]
    return rows


def under(title: str, choices: Iterable[ListedSession | SaidIn], unfolded: Set[str], is_first: bool) -> Iterator[Row]:
    for index, choice in enumerate(choices):
        yield from [Heading(title, is_first)] if not index else []
        yield choice
        yield from choice.derived if isinstance(choice, ListedSession) and choice.source in unfolded else []


def listing_of(row: Row | None) -> ListedSession | None:
    return row.listing if isinstance(row, SaidIn) else row if isinstance(row, ListedSession) else None


class Choices(Rows, can_focus=False):
    empty = "Nothing matches."

    def __init__(self, moved: Callable[[], object], chosen: Callable[[Choice], object]) -> None:
        super().__init__()
        self.rows: list[Row] = [NEW_CHAT, SMALL_CHAT, DEMO]
        self.unfolded: set[str] = set()
        self.cursor = 0
        self._moved_cursor, self._chosen = moved, chosen

    @property
    def count(self) -> int:
        return len(self.rows)

    @property
    def current(self) -> Row | None:
        return self.rows[self.cursor] if self.cursor is not None and self.cursor < self.count else None

    def in_sight(self) -> list[ListedSession]:
        """With a page beyond, starting from the cursor."""
        cursor, height = self.cursor or 0, self.size.height
        top = self._shown[0] if self._shown else 0
        near = [*self.rows[cursor : cursor + 1], *self.rows[top : top + 2 * height], *self.rows[cursor:][:height]]
        return list(dict.fromkeys(filter(None, map(listing_of, near))))

    def key(self, index: int) -> Hashable:
        row = self.rows[index]
        if not (listing := listing_of(row)):
            return row, index == 0
        said = row.match.snippet if isinstance(row, SaidIn) else ""
        return listing, said, listing.title, listing.glance, _age(listing), listing.source in self.unfolded

    def can_rest_on(self, index: int) -> bool:
        return not isinstance(self.rows[index], Heading)

    def lay_out(self, index: int, width: int) -> list[Line]:
        row = self.rows[index]
        if isinstance(row, Start):
            return [[("   + ", "accent"), (f"{row.title:<25}", "bold"), (row.about, "dim")]]
        if isinstance(row, Heading):
            names = _columns(width, "project", "messages", "compactions", "cost")
            right: Line = [(text, "faint") for text, _ in names if row.is_first]
            line = [*fit([(f" {row.title}", "bold dim")], width - width_of(right)), *right]
            return [[], line] if index and row.title and (row.is_first or width >= _ROOMY) else [line]
        if isinstance(row, ListedSession):
            return [self._session(row, width)]
        before, matched, after = around(row.match)
        before = before if len(before) <= _LEAD_IN else "…" + before[-_LEAD_IN:]
        said: Line = [(" " * 9, ""), (before, "dim"), (matched, MATCH), (after, "dim")]
        return [self._session(row.listing, width), fit(said, width)]

    def _session(self, listing: ListedSession, width: int) -> Line:
        glance, info = listing.glance, listing.info
        messages = glance.messages if glance else info.messages if info else 0
        right = _columns(
            width,
            "" if listing.lineage else listing.project,
            f"{messages:,}" if messages else "",
            str(glance.compactions or "–") if glance else "",
            ("–" if glance.cost is None else dollars(glance.cost)) if glance else "",
        )
        colour = "tool" if listing.found or not info else info.session_kind
        left: Line = [
            ("●" if listing.is_active else " ", "good"),
            (f"{_age(listing):>6}  ", "good" if listing.is_active else "dim"),
            *fit([("" if listing.lineage else listing.maker, colour)], 14 if width >= _ROOMY else 11),
            (" ", ""),
        ]
        room = width - width_of(left) - width_of(right)
        if listing.lineage:
            return [*left, *fit([("↳ ", "faint"), (listing.lineage, "dim")], room), *right]
        title: Line = [("…", "faint") if listing.title is None else (listing.title or "(untitled)", "")]
        if listing.derived:
            title.insert(0, (f"{'▾' if listing.source in self.unfolded else '▸'}{len(listing.derived)} ", "accent"))
        if glance and room - width_of(title) > _ROOM_FOR_PREVIEW and glance.preview[:40] != (listing.title or "")[:40]:
            title.append((f"   {glance.preview}", "faint"))
        return [*left, *fit(title, room), *right]

    def moved_to(self, index: int) -> None:
        self._moved_cursor()

    def scroll_lines(self, lines: int) -> None:
        super().scroll_lines(lines)
        self._moved_cursor()

    def entered(self, index: int) -> None:
        if not isinstance(row := self.rows[index], Heading):
            self._chosen(row)


class Peek(Canvas):
    DEFAULT_CSS = "Peek { height: 16%; min-height: 4; max-height: 7; }"

    def __init__(self, choices: Choices) -> None:
        super().__init__()
        self._choices = choices

    def draw(self, width: int, height: int) -> list[Line]:
        row, rule = self._choices.current, [("─" * width, "line")]
        if not (listing := listing_of(row)):
            return [rule, [(f" {row.preview}", "dim")] if isinstance(row, Start) else []]
        glance, info = listing.glance, listing.info
        facts = [listing.maker, datetime.fromtimestamp(listing.time).strftime("%a %d %b %Y, %H:%M")]
        if glance:
            facts += [counted(glance.compactions, "compaction") if glance.compactions else ""]
            facts += [counted(glance.messages, "message"), duration(glance.active) if glance.active else ""]
        where = [one_line(listing.folder), f"session {info.id}" if info else "not imported yet"]
        said = [("Last typed: ", "dim"), (glance.preview, "human")] if glance and glance.preview else []
        lines = [
            [(listing.title or "", "bold")],
            *(joined([[(fact, "dim")] for fact in each]) for each in ([facts, where] if height > 4 else [facts])),
            *(wrap(said, width - 1) if height > 6 else [said]),
        ]
        return [rule, *(fit([(" ", ""), *line], width) for line in lines)]


def _columns(width: int, project: str, messages: str, compactions: str, cost: str) -> Line:
    return [
        ("  ", ""),
        *fit([(project, "dim")], 20 if width >= _WIDE else 14 if width >= _ROOMY else 12),
        (f"{messages:>9}" if width >= _WIDE else "", "dim"),
        (f"{compactions:>12}" if width >= _ROOMY else "", "faint" if compactions == "–" else "summary"),
        (f"{cost:>8} ", "faint" if cost == "–" else ""),
    ]


def _period(when: float, today: date) -> str:
    day = date.fromtimestamp(when)
    days, weeks = (today - day).days, ((today - day).days - today.weekday() + 6) // 7
    if days < 2:
        return "Yesterday" if days == 1 else "Today"
    return ("This week", "Last week")[weeks] if weeks < 2 else day.strftime("%B %Y")


def _age(listing: ListedSession) -> str:
    when = worked_on(listing)
    if (seconds := time.time() - when) >= _WEEK:
        return datetime.fromtimestamp(when).strftime("%d %b").lstrip("0")
    for size, unit in [(86_400, "d"), (3600, "h"), (60, "min")]:
        if seconds >= size:
            return f"{int(seconds // size)} {unit}"
    return "now"


# The screen.

_RELISTING_SECONDS = 5


class Picker(Guarded, Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)"),
        Binding("down", "move(1)"),
        Binding("pageup", "move(-15)"),
        Binding("pagedown", "move(15)"),
        Binding("tab", "fold"),
        Binding("escape", "back"),
    ]

    def __init__(self, navigator: Navigation) -> None:
        super().__init__()
        self._navigator, self._store = navigator, navigator.store
        self._filter = Input(placeholder="Type to search titles, projects and all that was said", compact=True)
        self.list = Choices(self._moved, self.choose)
        self._peek, self._status = Peek(self.list), Bar()
        self._unread, self._problems = Caption(), list[str]()
        self._roots: list[ListedSession] | None = None
        self._words: list[str] = []
        """Those that the list is shown for."""
        self._titled: list[ListedSession] = []
        self._mentions: list[SaidIn] = []
        self._is_searching = self._is_enter_waiting = self._has_moved = False
        self._listing, self._glancing = Latest(self), Latest(self)
        self._filtering = Latest(self, partial(self._show_progress, "Reading titles"))
        self._searching = Latest(self, partial(self._show_progress, "Searching what was said"))
        self._opening = Latest(self, partial(self._show_progress, "Importing"))

    def compose(self) -> ComposeResult:
        yield Bar([("lcm-tui", "bold accent"), ("  a debugger for an agent's memory", "dim")])
        yield from (self._filter, self.list, self._unread, self._peek, self._status)

    def on_mount(self) -> None:
        self.set_interval(_RELISTING_SECONDS, lambda: self._list() if self.is_active and not self._typed else None)

    def on_screen_resume(self) -> None:
        self._list()

    def on_screen_suspend(self) -> None:
        self._glancing.drop()
        self._searching.drop()

    def on_resize(self) -> None:
        self.call_after_refresh(self._glance)

    @property
    def _typed(self) -> list[str]:
        return self._filter.value.lower().split()

    def _list(self) -> None:
        earlier = {each.found: each for each in flattened(self._roots or []) if each.found}
        self._listing.run(time.monotonic(), lambda _: listings(self._store, earlier, self._warn), self._listed)

    def _warn(self, problem: str) -> None:
        if problem not in self._problems:
            self._problems.append(problem)
            self.call_later(self._unread.set, *([(f"⚠ {each}", "warn")] for each in self._problems[:3]))

    def _listed(self, roots: list[ListedSession]) -> None:
        known = {(each.info, len(each.parts)): each.glance for each in flattened(self._roots or []) if not each.found}
        for listing in flattened(roots):
            listing.glance = listing.glance or known.get((listing.info, len(listing.parts)))
        self._roots = roots
        self._filtering.drop()
        self.on_input_changed()

    def on_input_changed(self) -> None:
        if (roots := self._roots) is not None:
            words = self._typed
            self._filtering.run(
                tuple(words),
                lambda progress: finding.by_title(roots, words, progress) if words else [],
                partial(self._filtered, roots, words),
            )

    def _filtered(self, roots: list[ListedSession], words: list[str], titled: list[ListedSession]) -> None:
        mentions: list[SaidIn] = []
        self._has_moved &= words == self._words
        self._words, self._titled, self._mentions, self._is_searching = words, titled, mentions, bool(words)

        def search(progress: Progress) -> None:
            for mention in finding.by_content(self._store, roots, words, progress):
                mentions.append(mention)
                self.call_later(self._show)

        def searched(_: None) -> None:
            self._is_searching &= mentions is not self._mentions
            self._show()

        self._searching.drop()
        if words:
            self._searching.run(time.monotonic(), search, searched)
        self._show()

    def _show(self) -> None:
        choices, unfolded = self.list, self.list.unfolded
        old = _identity(choices.current) if self._has_moved else None
        if self._words:
            said = under("In what was said", list(self._mentions), unfolded, not self._titled)
            choices.rows = [*under("By title or project", self._titled, unfolded, True), *said]
        else:
            choices.rows = all_rows(self._roots or [], unfolded)
        able = [index for index in range(choices.count) if choices.can_rest_on(index)]
        first = next((index for index in able if listing_of(choices.rows[index])), able[0] if able else None)
        cursor = next((index for index in able if _identity(choices.rows[index]) == old), first)
        if not self._has_moved:
            choices.rewind()
        elif cursor != choices.cursor:
            choices.reveal(cursor or 0)
        choices.cursor, choices.empty = cursor, "" if self._is_searching else "Nothing matches."
        self._repaint()
        self._glance()
        if self._is_enter_waiting:
            self.on_input_submitted()

    def _repaint(self) -> None:
        self.list.repaint()
        self._peek.repaint()
        count = len(self._titled) + len(self._mentions) if self._words else len(self._roots or [])
        listing = listing_of(self.list.current)
        folding = [("tab", "forks and replays")] if listing and (listing.derived or listing.lineage) else []
        hints = key_hints(
            *folding, ("⏎", "open"), *[("esc", "back")] * (len(self.app.screen_stack) > 2), ("ctrl+q", "quit")
        )
        self._status.set([(counted(count, "session") + " so far…" * self._is_searching, "dim")], hints)

    def _moved(self) -> None:
        self._has_moved = True
        self._repaint()
        self._glance()

    def _glance(self) -> None:
        """Titles, costs and compactions are read only for the rows in sight."""
        wanted = {each.source: each for each in self.list.in_sight() if not each.glance}

        def read(progress: Progress) -> None:
            for listing in wanted.values():
                listing.read_title()
            self.call_later(self._repaint)
            for source, glance in glances(self._store, wanted):
                wanted[source].learn(glance)
                self.call_later(self._repaint)
                progress(0, 0)

        if wanted and self.is_active:
            self._glancing.run(frozenset(wanted.values()), read, lambda _: self._repaint())

    def _show_progress(self, doing: str, count: int, total: int) -> None:
        self._status.set([(f"{doing}… {count / max(1, total):.0%}", "accent")])

    def on_input_submitted(self) -> None:
        """Enter can come before the list has caught up with the filter."""
        self._is_enter_waiting = self._words != self._typed or (self._is_searching and not self.list.rows)
        if not self._is_enter_waiting:
            self.list.action_enter()

    def action_move(self, rows: int) -> None:
        self.list.action_move(rows)

    def action_fold(self) -> None:
        listing = listing_of(self.list.current)
        if root := next((root for root in self._roots or [] if listing is root or listing in root.derived), None):
            self.list.unfolded ^= {root.source}
            if root in self.list.rows:
                self.list.put_cursor(self.list.rows.index(root))
            self._show()

    def action_back(self) -> None:
        if self._filter.value:
            self._filter.clear()
        elif len(self.app.screen_stack) > 2:
            self.app.pop_screen()

    def choose(self, choice: Choice) -> None:
        navigator, now = self._navigator, time.monotonic()
        self._has_moved = True
        if choice is DEMO:
            self._opening.run(now, lambda progress: self._import(samples.demo_path(), progress), navigator.open)
        elif not isinstance(choice, Start):
            self._opening.run(
                now, partial(self._stored, choice), lambda found: navigator.open(found[0], selection=found[1])
            )
        else:
            try:
                navigator.new_chat(SMALL_WINDOW if choice is SMALL_CHAT else None)
            except LcmError as error:
                tell(self, str(error), failed=True)

    def _stored(self, choice: ListedSession | SaidIn, progress: Progress) -> tuple[Ledger, Entry | None]:
        """The session to open, brought up to date, and the message to select."""
        listing = choice.listing if isinstance(choice, SaidIn) else choice
        found, info = listing.found, listing.info
        # Only the file says which of its branches is the one that went on.
        has_branches = any(part.relation == "branch" for part in listing.parts)
        if info and not (found and (has_branches or not_imported(self._store, [found]))):
            ledger = catalog.find(self._store, info.id)
        else:
            ledger = self._import(Path(listing.source), progress)
        if isinstance(choice, SaidIn):
            sessions = [catalog.info(ledger), *(info for info in catalog.children(ledger) if info.is_part)]
            if match := finding.in_stored(self._store, [*sessions, *listing.parts], choice.query):
                ledger = catalog.find(self._store, match.places[0].session)
                return ledger, ledger.entry(match.position)
        return ledger, None

    def _import(self, path: Path, progress: Progress) -> Ledger:
        from lcm_tui.transcripts.importer import import_file

        report = import_file(self._store, path, progress)
        if report.warnings:
            self.app.call_from_thread(tell, self, "\n".join(report.warnings[:3]), failed=True)
        return catalog.find(self._store, report.session)


def _identity(row: Row | None) -> object:
    return listing.source if (listing := listing_of(row)) else row
