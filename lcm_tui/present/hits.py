"""The hits of a search over many sessions, as JSON and in words."""

from datetime import datetime
from pathlib import PurePath
from typing import Literal, TypedDict

from lcm_tui.analysis import search
from lcm_tui.analysis.search import Match, Place, Query
from lcm_tui.present.shapes import timestamp
from lcm_tui.store import catalog
from lcm_tui.store.ledger import END, Ledger


class HitJson(TypedDict):
    session: str
    id: str
    step: int | None
    snippet: str
    covered_by: str | None
    kind: Literal["message", "summary", "system"]
    position: int | None
    time: str
    title: str
    project: str
    imported: bool
    sessions: list[str]


def in_messages(ledger: Ledger, pattern: str, mode: str, limit: int | None) -> list[HitJson]:
    """Those in one session's messages, all of which can be expanded."""
    most = END if limit is None else max(0, min(limit, END - 1))
    matches = search.in_messages(ledger, search.place_of(catalog.info(ledger)), Query(pattern, mode), most, alone=True)
    return [as_json(match) for match in matches]


def as_json(match: Match) -> HitJson:
    place = match.places[0]
    return {
        "session": place.session,
        "id": match.id,
        "step": match.step,
        "snippet": match.snippet,
        "covered_by": match.covered_by,
        "kind": match.kind,
        "position": match.position or None,
        "time": timestamp(match.time),
        "title": place.title,
        "project": place.project,
        "imported": place.is_stored,
        "sessions": [each.session for each in match.places],
    }


def about(place: Place) -> str:
    """Its project and date."""
    day = datetime.fromtimestamp(place.time).strftime("%Y-%m-%d")
    return " · ".join(filter(None, [PurePath(place.project).name, day]))


def around(match: Match) -> tuple[str, str, str]:
    """The snippet on one line: before the match, the match, and after it."""
    snippet, matched = " ".join(match.snippet.split()), " ".join(match.matched.split())
    return snippet.partition(matched) if matched else (snippet, "", "")
