"""Stored sessions and those in other agents' folders as one list, in which each comes once."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, islice
from pathlib import PureWindowsPath
from typing import NamedTuple

from lcm_tui.analysis import search
from lcm_tui.analysis.projects import project_of
from lcm_tui.analysis.report.facts import Glance
from lcm_tui.analysis.search import ALL_WORDS, Match, Query, not_imported
from lcm_tui.core.events import SessionInfo
from lcm_tui.core.progress import Progress
from lcm_tui.core.strings import compact_number
from lcm_tui.engine.session import Session
from lcm_tui.store import catalog, originals
from lcm_tui.store.database import Store
from lcm_tui.store.processes import running
from lcm_tui.transcripts import samples
from lcm_tui.transcripts.discovery import Found, discover, with_subagents_inside
from lcm_tui.ui.look.labels import BADGES

_ACTIVE_SECONDS = 120
_LAST_STEPS = 20
_ID_IN_LOCATION = re.compile(r"([0-9a-f-]{36})\.jsonl|#(\w+)$")


@dataclass(eq=False)
class ListedSession:
    """A session that is stored, or in its agent's folder, or both."""

    info: SessionInfo | None
    found: Found | None
    time: float
    """Of its last message."""
    title: str | None = None
    """None until it is read."""
    folder: str = ""
    agent: str = ""
    conversation: str = ""
    """Of a run through the proxy: the key of what its client calls it."""
    glance: Glance | None = None
    is_running: bool = False
    lineage: str = ""
    """How it came from the session that it is listed under."""
    derived: list["ListedSession"] = field(default_factory=list)
    parts: list[SessionInfo] = field(default_factory=list)
    """Its stored branches and sub-agents."""

    @property
    def source(self) -> str:
        """Its path if it has one, else its id."""
        return self.found.location if self.found else self.info.id if self.info else ""

    @property
    def maker(self) -> str:
        """The agent. Of a file outside the agents' folders, only the format is known."""
        is_elsewhere = self.info and self.info.session_kind.is_imported and not self.found
        return (is_elsewhere and self.glance and self.glance.format) or self.agent

    @property
    def is_active(self) -> bool:
        return self.is_running or (self.found is not None and abs(time.time() - self.time) < _ACTIVE_SECONDS)

    @property
    def project(self) -> str:
        """A worktree goes by its repository's name."""
        return _project_name(self.folder)

    def read_title(self) -> None:
        if self.title is None and self.found:
            self.folder, self.title = self.found.folder, self.found.title

    def learn(self, glance: Glance) -> None:
        self.glance, self.folder = glance, self.folder or glance.project
        if self.found:
            self.title, self.time = glance.title or self.title, glance.ended or self.time


@cache
def _project_name(folder: str) -> str:
    return PureWindowsPath(project_of(folder) if folder else "").name


def listings(
    store: Store, earlier: Mapping[Found, ListedSession], warn: Callable[[str], None] = lambda _: None
) -> list[ListedSession]:
    """Running agents first, then the newest. What was read for the `earlier` ones is not read again."""
    everything = {info.id: info for info in catalog.sessions(store)}
    paths, live = originals.sources(store), running(store)
    by_id = {
        id: _stored(store, info)
        for id, info in everything.items()
        if not info.is_part and (info.messages or id in live)
    }
    for info in everything.values():
        if owner := by_id.get(_ancestor(info, everything, while_part=True).id):
            owner.is_running |= info.id in live
            owner.parts += [info] if info.is_part else []
            owner.time = max(owner.time, info.last_active)
    newest = {str(path): by_id[id] for id, path in paths.items() if id in by_id}
    subagents = {str(path) for id, path in paths.items() if id in everything and everything[id].is_part}
    roots = []
    for found in with_subagents_inside(discover(warn)):
        if found.location in newest:
            _join(newest[found.location], found, earlier.get(found))
        elif found.location not in subagents:
            roots.append(_join(ListedSession(None, None, 0), found, earlier.get(found)))
    for id, listing in by_id.items():
        info, origin = everything[id], _ancestor(everything[id], everything).id
        is_sample = origin in paths and samples.is_sample(paths[origin])
        # A fork in which nothing happened adds nothing, and the demo has a row of its own.
        if info.is_unused_fork or (is_sample and info.relation != "fork"):
            continue
        source = newest.get(str(paths.get(origin))) or by_id.get(origin, listing)
        if source is listing or is_sample or listing.is_running:
            roots.append(listing)
        else:
            listing.lineage = _lineage(store, info)
            source.derived.append(listing)
    once = _without_wrapped_logs(store, roots)
    return sorted(once, key=lambda each: (each.is_running, worked_on(each)), reverse=True)


def _without_wrapped_logs(store: Store, roots: list[ListedSession]) -> Iterator[ListedSession]:
    """An agent's own log of a run through the proxy goes under that run, unless the agent went on without us."""
    runs = {each.conversation: each for each in roots if each.conversation}
    # Of a client that sends no session id, the replies' ids are compared, in logs that ended at about the same time.
    unnamed = [
        (run.info, run) for run in roots if run.info and run.info.session_kind.is_proxied and not run.conversation
    ]
    by_reply = {id: run for info, run in unnamed for id in _last_reply_ids(store, info)}
    periods = {run.time // _ACTIVE_SECONDS + near for _, run in unnamed for near in (-1, 0, 1)}
    for each in roots:
        id = each.found and runs and _ID_IN_LOCATION.search(each.found.location)
        run = runs.get(catalog.conversation_key(id[1] or id[2])) if id else None
        if not run and each.found and each.time // _ACTIVE_SECONDS in periods:
            run = next((by_reply[id] for id in each.found.last_ids if id in by_reply), None)
        if run and each.time < run.time + _ACTIVE_SECONDS:
            each.lineage = "the agent's own log"
            run.derived += [each, *each.derived]
        else:
            yield each


def _last_reply_ids(store: Store, info: SessionInfo) -> list[int]:
    ledger = catalog.find(store, info.id)
    return [event.usage.id for event in ledger.events(ledger.head().step - _LAST_STEPS) if event.usage]


def worked_on(listing: ListedSession) -> float:
    """The time by which it is listed: a fork in which the talk went on counts, and a replay does not."""
    forks = (each.info for each in listing.derived if each.info and each.info.relation == "fork")
    return max([listing.time, *(fork.last_message for fork in forks)])


def flattened(roots: Iterable[ListedSession]) -> Iterator[ListedSession]:
    for root in roots:
        yield from (root, *root.derived)


def _stored(store: Store, info: SessionInfo) -> ListedSession:
    clients = catalog.find(store, info.id).find_events("client") if info.session_kind.is_proxied else []
    agent = next((event.data.get("agent") for event in clients), "") or BADGES[info.session_kind]
    conversation = next((event.data.get("conversation", "") for event in clients), "")
    return ListedSession(info, None, info.last_active, info.title, info.folder, agent, conversation)


def _join(listing: ListedSession, found: Found, earlier: ListedSession | None) -> ListedSession:
    listing.found, listing.agent = earlier.found if earlier else found, found.agent
    if earlier:
        listing.time, listing.title, listing.folder = earlier.time, earlier.title, earlier.folder
        listing.glance = earlier.glance
    else:
        listing.time = max(listing.time, found.last_active)
    return listing


def _ancestor(info: SessionInfo, everything: Mapping[str, SessionInfo], while_part: bool = False) -> SessionInfo:
    seen = {info.id}
    while info.parent in everything and info.parent not in seen and (info.is_part or not while_part):
        info = everything[info.parent or ""]
        seen.add(info.id)
    return info


def _lineage(store: Store, info: SessionInfo) -> str:
    if info.relation == "replay":
        settings = Session.open(store, info.id).settings
        return f"replay under {settings.strategy}, window {compact_number(settings.window)}"
    return "fork" if info.relation == "fork" else "as it was when imported before"


# What is typed in the picker is looked for in titles first, and then in what was said.

_SHORTEST = 3
"""Fewer letters than this are in every session."""
_SPEAKERS = ("human", "agent", "tool")
_MOST_WEIGHED = 200


class SaidIn(NamedTuple):
    listing: ListedSession
    query: Query
    match: Match


def by_title(roots: Sequence[ListedSession], words: Sequence[str], progress: Progress) -> list[ListedSession]:
    """The closest first. A fork or a replay is listed by itself only where its source does not match."""
    matching = []
    for count, root in enumerate(roots):
        progress(count, len(roots))
        root.read_title()
        matching += [root] if not _lacking(root, words) else [e for e in root.derived if not _lacking(e, words)]
    return sorted(matching, key=lambda listing: _distance(listing, words))


def _distance(listing: ListedSession, words: Sequence[str]) -> tuple[bool, bool, bool]:
    title, typed = " ".join((listing.title or "").lower().split()), " ".join(words)
    is_named = typed in (title, listing.info.id if listing.info else "")
    return not is_named, typed not in title, not all(word in title for word in words)


def by_content(
    store: Store, roots: Sequence[ListedSession], words: Sequence[str], progress: Progress
) -> Iterator[SaidIn]:
    """For each session, a message with those of the words that its title and project lack."""
    unread = set(not_imported(store, [root.found for root in roots if root.found]))
    for count, root in enumerate(roots):
        progress(count, len(roots))
        for listing in flattened([root]):
            if len(pattern := " ".join(_lacking(listing, words))) < _SHORTEST:
                break
            query = Query(pattern, ALL_WORDS)
            if listing.found and listing.found in unread:
                match = _most_telling(search.in_file(query, listing.found).matches)
            elif listing.info and listing.info.relation != "replay":
                match = in_stored(store, [listing.info, *listing.parts], query)
            else:
                continue
            if match:
                yield SaidIn(listing, query, match)
                break


def in_stored(store: Store, sessions: Sequence[SessionInfo], query: Query) -> Match | None:
    found = (search.in_messages(catalog.find(store, info.id), search.place_of(info), query) for info in sessions)
    return _most_telling(islice(chain.from_iterable(found), _MOST_WEIGHED))


def _most_telling(matches: Iterable[Match]) -> Match | None:
    """What a client adds by itself is the same in all its sessions, so it tells none apart."""
    said = [match for match in matches if match.origin in _SPEAKERS]
    return min(said, key=lambda match: _SPEAKERS.index(match.origin), default=None)


def _lacking(listing: ListedSession, words: Sequence[str]) -> list[str]:
    about = [listing.title or "", listing.folder, listing.project, listing.agent, listing.lineage]
    text, id = " ".join(about).lower(), listing.info.id if listing.info else ""
    return [word for word in words if word not in text and not (len(word) >= _SHORTEST and id.startswith(word))]
