"""All that a pane is given, and all that it can ask for."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from textual import events

from lcm_tui.core.events import Entry, Event, EventKind, SessionInfo
from lcm_tui.core.strings import counted, one_line
from lcm_tui.core.summaries import OPAQUE, Summary
from lcm_tui.engine.prompt.view import Row, View
from lcm_tui.present.document import Moment

if TYPE_CHECKING:
    from lcm_tui.analysis.findings.finding import Finding
    from lcm_tui.analysis.findings.review import Review
    from lcm_tui.analysis.why.explanation import Explanation
    from lcm_tui.present.findings import Headline

COMPACTIONS: tuple[EventKind, ...] = ("compaction", "microcompaction")
_MOST_FLAGGED = 3
"""Findings of one headline."""


@dataclass(frozen=True, eq=False)
class Overview:
    """What is known of a session as a whole, whichever step is shown."""

    compactions: Sequence[Event] = ()
    undone: Set[int] = frozenset()
    """The steps of those that have been taken back."""
    children: Mapping[int, list[SessionInfo]] = field(default_factory=dict)
    """Sub-agents and branches, by the position of the message at which they began."""
    review: "Review | None" = None
    """It takes a while, so it comes later, and may lag behind a session that grows."""
    reviewed_step: int = 0
    corrections: "Sequence[Explanation]" = ()
    headlines: "Sequence[Headline]" = ()
    lost: Mapping[int, Sequence[str]] = field(default_factory=dict)
    """By a compaction's step, the instructions that it possibly lost; absent while that is not known."""

    @cached_property
    def steps(self) -> list[int]:
        return [event.step for event in self.compactions]

    @cached_property
    def compactions_after(self) -> dict[int, list[Event]]:
        """By the position of the last message before them."""
        found: dict[int, list[Event]] = {}
        for event in self.compactions:
            found.setdefault(event.position, []).append(event)
        return found

    @cached_property
    def correction_at(self) -> "dict[int, Explanation]":
        return {each.message: each for each in self.corrections}

    def compaction_by(self, step: int) -> Event | None:
        """The newest at or before a step."""
        index = bisect_right(self.steps, step)
        return self.compactions[index - 1] if index else None

    @cached_property
    def marked(self) -> "list[tuple[Finding, str]]":
        """The findings to point out in other panes, each with its title."""
        return [(finding, line.title) for line in self.headlines for finding in line.findings[:_MOST_FLAGGED]]

    @cached_property
    def flags(self) -> dict[str | int, str]:
        """A few words for the graph, by summary id and by message position."""
        flags: dict[str | int, str] = {each.message: "correction" for each in self.corrections}
        for event in self.compactions:
            if lost := self.lost.get(event.step):
                flags |= dict.fromkeys(event.data.get("summaries", ())[-1:], f"{len(lost)} possibly lost")
        for headline in self.headlines:
            for finding in headline.findings if headline.kind.endswith("_words") else [headline.lead]:
                flags.setdefault(finding.position, headline.title.lower())
        for finding, title in self.marked:
            if finding.kind == "reread" and (cause := self.compaction_by(finding.step)):
                for id in cause.data.get("summaries", ())[-1:]:
                    flags.setdefault(id, title.lower())
        return flags

    def loss_at(self, event: Event) -> tuple[str, str]:
        """What a compaction lost, in a sentence, and its tone."""
        if event.step in self.undone:
            return "", "dim"
        if OPAQUE in event.data.get("methods", ()):
            return "Its summary is encrypted, so we cannot tell what it lost.", "dim"
        if (lost := self.lost.get(event.step)) is None:
            return "", "dim"
        if not lost:
            return "No instruction of yours seems lost.", "dim"
        more = f" and {counted(len(lost) - 1, 'more instruction')}" if len(lost) > 1 else ""
        return f"Possibly lost: “{one_line(lost[0], 140)}”{more}", "warn"


Selection = Summary | Entry | Row
"""A Row only for the parts of a prompt that are neither summary nor message."""


@dataclass(frozen=True)
class Scene:
    """The one point in time and the one selection that every pane draws."""

    view: View
    reply: Entry | None = None
    """What the model wrote for the prompt that is shown, if it comes next."""
    selection: Selection | None = None
    needle: str = ""
    """Text to highlight."""
    range_start: tuple[int, int] | None = None
    """The span at which the person began to mark a range."""
    diff_from: int | None = None
    """The step that the person chose to compare with."""
    upcoming: View | None = None
    """At a breakpoint, what the compaction that comes next would leave."""
    coming: tuple[tuple[int, int], ...] = ()
    """The spans that are being summarized, or that the next step summarizes."""
    overview: Overview = field(default_factory=Overview)
    reviewing: str = "Reading the session…"
    """What to say while there is no review."""

    @property
    def span(self) -> tuple[int, int] | None:
        """The positions that the selection, and any marked range, cover."""
        ends = [*(self.range_start or ())]
        if isinstance(self.selection, Summary | Entry):
            ends += [self.selection.first, self.selection.last]
        # A range can have been marked at a later step than the one shown.
        last = min(max(ends, default=0), self.view.position)
        return (min(ends), last) if ends and min(ends) <= last else None

    @property
    def newest_summary(self) -> Summary | None:
        return self.view.summaries[-1] if self.view.summaries else None

    @property
    def subject(self) -> Selection | None:
        """The selection; without one, the newest summary or message."""
        view = self.view
        return self.selection or self.newest_summary or (view.ledger.entry(view.position) if view.position else None)


class PaneMessage(events.Event, bubble=False):
    """What a pane or a key asks of the screen. As an event, it passes through `Guarded`."""


@dataclass
class Select(PaneMessage):
    selection: Selection
    needle: str | None = None
    enter: bool = False
    """Whether to drill into it."""


@dataclass
class Seek(PaneMessage):
    step: int


@dataclass
class Visit(PaneMessage):
    """Go to a moment, and show its prompt. Escape comes back."""

    moment: Moment


@dataclass
class ShowPane(PaneMessage):
    name: str
    focus: bool = True


@dataclass
class TraceText(PaneMessage):
    text: str


@dataclass
class Explain(PaneMessage):
    position: int


@dataclass
class Traced(PaneMessage):
    stretches: Sequence[tuple[int, int]]


@dataclass
class OpenSession(PaneMessage):
    """With several ids, the person chooses."""

    ids: Sequence[str]


@dataclass
class Perform(PaneMessage):
    action: str
    """As in the table of keys."""
    in_fork: bool = False
    """Whether another agent's session is forked first, so that it stays as it was."""
