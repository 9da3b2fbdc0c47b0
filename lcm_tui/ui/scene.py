"""The one point in time and the one selection that every pane draws."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from textual.message import Message

from lcm_tui.core.events import Entry, Event, EventKind, SessionInfo
from lcm_tui.core.strings import counted, one_line
from lcm_tui.core.summaries import OPAQUE, Summary
from lcm_tui.engine.breakpoints import Breakpoints
from lcm_tui.engine.prompt.view import Row, View
from lcm_tui.engine.replay import Replay
from lcm_tui.store.ledger import Ledger

if TYPE_CHECKING:
    from lcm_tui.analysis.findings.finding import Finding
    from lcm_tui.analysis.findings.review import Review
    from lcm_tui.present.findings import Headline

# What is known of a session as a whole, whichever step is shown: its compactions, and what hurt.

COMPACTIONS: tuple[EventKind, ...] = ("compaction", "microcompaction")
_MOST_FLAGGED = 3
"""Findings of one headline."""


@dataclass(frozen=True, eq=False)
class Story:
    compactions: Sequence[Event] = ()
    review: "Review | None" = None
    """It takes a while, so it comes later, and may lag behind a session that grows."""
    reviewed_step: int = 0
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
        flags: dict[str | int, str] = {}
        for event in self.compactions:
            if lost := self.lost.get(event.step):
                flags |= dict.fromkeys(event.data.get("summaries", ())[-1:], f"{len(lost)} possibly lost")
        for headline in self.headlines:
            for finding in headline.findings if headline.kind.endswith("_words") else [headline.lead]:
                flags.setdefault(finding.position, headline.title.lower())
        for finding, title in self.marked:
            if finding.kind in ("reread", "repeated_words") and (cause := self.compaction_by(finding.step)):
                for id in cause.data.get("summaries", ())[-1:]:
                    flags.setdefault(id, title.lower())
        return flags

    def loss_at(self, event: Event) -> tuple[str, str]:
        """What a compaction lost, in a sentence, and its tone."""
        if OPAQUE in event.data.get("methods", ()):
            return "Its summary is encrypted, so we cannot tell what it lost.", "dim"
        if (lost := self.lost.get(event.step)) is None:
            return "", "dim"
        if not lost:
            return "No instruction of yours seems lost.", "dim"
        more = f" and {counted(len(lost) - 1, 'more instruction')}" if len(lost) > 1 else ""
        return f"Possibly lost: “{one_line(lost[0], 140)}”{more}", "warn"


# The one point in time and the one selection that every pane draws.

Selection = Summary | Entry | Row
"""A Row only for the parts of a prompt that are neither summary nor message."""


@dataclass(frozen=True)
class Scene:
    view: View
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
    story: Story = field(default_factory=Story)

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


class Select(Message):
    """A pane's request to change the selection. `enter` also drills into it."""

    def __init__(self, selection: Selection, needle: str | None = None, *, enter: bool = False) -> None:
        super().__init__()
        self.selection = selection
        self.needle = needle
        self.enter = enter


class Seek(Message):
    def __init__(self, step: int) -> None:
        super().__init__()
        self.step = step


class ShowPane(Message):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name


class OpenSession(Message):
    def __init__(self, id: str) -> None:
        super().__init__()
        self.id = id


class ChooseSession(Message):
    def __init__(self, sessions: list[SessionInfo]) -> None:
        super().__init__()
        self.sessions = sessions


# Whether a screen is playing, how fast, and the replay that it computes on the way.

_STEPS_PER_MESSAGE = 1.5


class Playback:
    def __init__(self, ledger: Ledger, replay: Replay | None) -> None:
        self.replay = replay
        self.breakpoints = replay.driver.breakpoints if replay else Breakpoints(ledger)
        self.speed = 8
        """Messages a second."""
        self.is_playing = False
        self.pauses = 0
        """A seek that is still computing gives up when this changes."""

    @property
    def has_more(self) -> bool:
        return self.replay is not None and not self.replay.done

    def length(self, newest: int, position: int) -> int:
        """The steps that there will be, roughly, when the replay has ended."""
        return newest + round((self.replay.total - position) * _STEPS_PER_MESSAGE) if self.replay else newest

    def pause(self) -> None:
        self.is_playing = False
        self.pauses += 1

    def close(self) -> None:
        self.pause()
        self.breakpoints.close()
        if self.replay:
            self.replay.driver.interrupted.set()
